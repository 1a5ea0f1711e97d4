"""Seeded data, and comparisons that the tests share."""

import contextlib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
import statsmodels.formula.api as smf

import glminteract as gi

ENGINES = ["patsy", "formulaic"] if hasattr(statsmodels.formula, "options") else ["patsy"]
NUMBERS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def public(name):
    return pd.read_csv(Path(__file__).parent / "reference" / "data" / f"{name}.csv")


def make_data(seed=1, n=240):
    """Unbalanced A, B, a uniform x, and a response for every family."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "A": rng.choice(["a", "b", "c"], n, p=[0.45, 0.3, 0.25]).astype(object),
            "B": rng.choice(["u", "v"], n).astype(object),
            "x": rng.uniform(1, 5, n),
            "w": rng.normal(size=n),
            "t": rng.uniform(0.5, 3, n),
            "g": rng.integers(30, size=n),
            "f": rng.integers(1, 4, n),
            "trials": rng.integers(5, 12, n),
        }
    )
    eta = 0.25 * (data.x - 3) * (1 + (data.A == "b")) + 0.5 * ((data.A == "c") & (data.B == "v")) + 0.1 * data.w
    return data.assign(
        y=eta + rng.normal(size=n),
        z=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        k=rng.poisson(data.t * np.exp(1 + eta / 2)),
        positive=rng.gamma(8, np.exp(1 + eta / 4) / 8),
        spread=rng.negative_binomial(2, 2 / (2 + np.exp(1.5 + eta / 2))),
        hits=rng.binomial(data.trials, 1 / (1 + np.exp(1 - eta / 2))),
    ).eval("misses = trials - hits")


def without_cell(data):
    return data[~((data.A == "c") & (data.B == "v"))]


def zero_cell(data, column, value=0):
    return data.assign(**{column: data[column].where(~((data.A == "c") & (data.B == "v")), value)})


@contextlib.contextmanager
def quiet():
    """Silence statsmodels, which warns of the very faults under test."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@contextlib.contextmanager
def using(engine):
    with pytest.MonkeyPatch.context() as patch, quiet():
        if len(ENGINES) > 1:
            patch.setattr(statsmodels.formula.options, "formula_engine", engine)
        yield


def glm(*args, **options):
    """Fit without the warning of a design fault. Any other warning still fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gi.DesignWarning)
        return gi.glm(*args, **options)


def fit_with(engine, formula, data, family="gaussian", *, cov_type="nonrobust", cluster=None, **sides):
    """Fit one model by gi.glm, or by smf.glm under a formula engine."""
    if engine == "gi":
        return glm(formula, data, family, cov_type=cov_type, cluster=cluster, **sides)
    families = {"gaussian": "Gaussian", "binomial": "Binomial", "poisson": "Poisson"}
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data[cluster]}} if cluster else {"cov_type": cov_type}
    with using(engine):
        family = getattr(statsmodels.genmod.families, families[family])()
        model = smf.glm(formula, data, family=family, **{role: data[name] for role, name in sides.items()})
        return model.fit(tol=1e-12, **options)


def assert_same(one, other, columns=NUMBERS, rtol=1e-7, atol=1e-11):
    one, other = (getattr(result, "table", result) for result in (one, other))
    np.testing.assert_allclose(one[columns].to_numpy(float), other[columns].to_numpy(float), rtol=rtol, atol=atol)
    assert one["status"].tolist() == other["status"].tolist()
