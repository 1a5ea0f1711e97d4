"""One data set gives one model, as rows or as counts."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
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
    "I(x - sum(x) / len(x)) + I(w / w.size) + I(t - t.unique().mean())",
    "pd.qcut(x, 3) + w.rank() + I(t - t.groupby(g).transform('mean'))",
    "0 + cr(x, df=4) + offset(w - sum(w) / w.count())",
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


def test_what_is_learned_from_repeated_rows_is_kept_for_new_ones(data):
    fit = glm("y ~ I(x - sum(x) / len(x))", data, freq_weights="f")
    at_mean = fit.predict(pd.DataFrame({"x": [np.average(data.x, weights=data.f)]}))
    np.testing.assert_allclose(at_mean, np.average(data.y, weights=data.f))


def test_a_term_that_follows_the_order_of_rows_takes_them_as_given(data):
    fit = glm("cbind(hits, misses) ~ np.arange(len(x)) + x.cumsum()", data, "binomial")
    np.testing.assert_allclose(fit.model.exog[:, 1:], np.column_stack([np.arange(len(data)), data.x.cumsum()]))


def test_counts_too_large_to_write_out_are_taken_or_refused(data):
    data = data.assign(f=data.f * 10**9)
    fit = glm("y ~ I(x - x.mean())", data, freq_weights="f")
    np.testing.assert_allclose(fit.model.exog[:, 1], data.x - np.average(data.x, weights=data.f))
    with pytest.raises(gi.GlmInteractError, match="too many observations"):
        glm("y ~ I(x - sum(x) / len(x))", data, freq_weights="f")


def test_sampling_weights_count_in_the_response_as_in_the_terms(data):
    fit = glm("center(y) ~ center(x)", data, sampling_weights="t")
    assert fit.params["Intercept"] == pytest.approx(0, abs=1e-12)


def test_a_summary_by_numbered_groups_is_not_weighted_as_rows_are(data):
    fit = glm("y ~ factor(f) + I(x - x.groupby(f).max().mean())", data, sampling_weights="t")
    np.testing.assert_allclose(fit.model.exog[:, -1], data.x - data.x.groupby(data.f).max().mean())


def test_the_values_that_a_report_shows_count_each_observation(data):
    data = data.assign(f=np.where(data.x > 4, 9, 1))
    found = []
    for fit in (glm("y ~ x", data, freq_weights="f"), glm("y ~ x", data.loc[data.index.repeat(data.f)])):
        rows = gi.as_model(fit).rows
        found.append(rows.quantiles(rows.design.variables["x"], [0, 0.1, 0.5, 0.9, 1]))
    np.testing.assert_array_equal(*found)


def test_weights_that_are_shares_keep_the_spread_of_a_moderator(data):
    table = gi.slopes(glm("y ~ w * x", data), "w", by="x", weights=np.full(len(data), 1 / len(data))).table
    np.testing.assert_allclose(table["x"], data.x.mean() + data.x.std() * np.array([-1, 0, 1]))
