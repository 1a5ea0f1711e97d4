"""Wald intervals of means, which are made on the link scale however near a bound they lie."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glminteract as gi

INVERSES = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
}


def means_at(link, eta):
    """Return the mean, on both scales, of a model whose predictor there is `eta` with an error of 2."""
    model = gi.from_coefficients(
        "y ~ x", pd.Series({"Intercept": 0.0, "x": eta}), family="binomial", link=link, cov=np.diag([2.0, 2.0])
    )
    return [gi.means(model, "x", at={"x": 1}, scale=scale).table.iloc[0] for scale in ("link", "response")]


@pytest.mark.parametrize(("link", "eta"), [("logit", -60), ("probit", -12), ("cloglog", -42), ("loglog", -4)])
def test_a_tiny_mean_has_the_interval_of_its_predictor(link, eta):
    on_link, mean = means_at(link, eta)
    ends = ["conf_low", "conf_high"]
    assert_allclose(mean[ends].astype(float), INVERSES[link](on_link[ends].astype(float)), rtol=1e-9)
    assert_allclose(mean["statistic"], on_link["statistic"], rtol=1e-9)


@pytest.mark.parametrize(("link", "eta"), [("logit", 40), ("probit", 9), ("probit", -30), ("cloglog", 4)])
def test_a_mean_that_rounding_has_put_on_its_bound_has_no_interval(link, eta):
    mean = means_at(link, eta)[1]
    assert mean[["statistic", "conf_low", "conf_high"]].isna().all()
    assert 'scale="link"' in mean["reason"]
