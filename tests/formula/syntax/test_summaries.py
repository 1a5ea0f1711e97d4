"""One data set gives one model, as rows or as counts."""

import numpy as np
import pandas as pd
import pytest

from tests.data import glm

TERMS = [
    "ns(x, 3)",
    "bs(x, df=6)",
    "ns(x, 3, Boundary.knots=quantile(x, c(0.1, 0.9)))",
    "poly(x, 3)",
    "scale(x) + center(w) + standardize(t)",
    "scale(x, center=FALSE)",
    "I((x - mean(x)) / sd(x))",
    "I((x - x.mean()) / x.std()) + I(w / w.var(ddof=0)) + I(t / t.sum())",
    "I((x - np.median(x)) / np.std(x)) + I(w - w.median()) + I(t - np.percentile(t, 30))",
    "I(x - x.quantile([0.2, 0.7])[0.7]) + I(w - w[A == 'a'].mean()) + I(t - mean(t > 1))",
    "cut(x, quantile(x), include.lowest=TRUE)",
    "I(day - day.mean())",
    "I(x - np.nanmean(x, axis=0)) + I(w - np.average(w)) + I(t - t.sort_values().mean(skipna=True))",
    "np.sum(cbind(x, w), axis=1) + I(t - t.groupby(g).max().mean())",
]


@pytest.mark.parametrize("terms", TERMS)
def test_what_a_formula_learns_counts_each_observation(data, terms):
    data = data[:60].assign(day=pd.Timestamp("2020") + pd.to_timedelta(data.g, "D"))
    data.loc[7, ["trials", "hits", "misses"]] = 0
    outcomes = pd.concat([data.assign(z=1, count=data.hits), data.assign(z=0, count=data.misses)], ignore_index=True)
    expected = glm(f"z ~ {terms}", outcomes.loc[outcomes.index.repeat(outcomes["count"])], "binomial").params
    for fit in (
        glm(f"z ~ {terms}", outcomes, "binomial", freq_weights="count"),
        glm(f"cbind(hits, misses) ~ {terms}", data, "binomial"),
        glm(f"I(hits / trials) ~ {terms}", data, "binomial", var_weights="trials"),
    ):
        np.testing.assert_allclose(fit.params, expected, rtol=1e-6)


def test_precision_weights_count_for_nothing(data):
    fit = glm("y ~ center(x)", data, var_weights="t")
    np.testing.assert_allclose(fit.model.exog[:, 1], data.x - data.x.mean())
