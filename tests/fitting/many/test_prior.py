import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.nonparametric.smoothers_lowess import lowess as exact_lowess

from glminteract.fitting.many.solving.batch import fit_batch
from glminteract.fitting.many.variances.prior import Prior, estimate_prior, moderate
from glminteract.fitting.many.variances.smoothers import lowess

REFERENCE = Path(__file__).parents[2] / "reference"
each_method = pytest.mark.parametrize(("trend", "robust"), [(False, False), (True, False), (False, True), (True, True)])


def simulate(size, prior_df=6.0, dfs=(4,)):
    """Return variances around s0^2 = 0.3, their df, a mask of all of them, and unrelated means."""
    rng = np.random.default_rng(5)
    df = rng.choice(dfs, size).astype(float)
    return 0.3 * rng.f(df, prior_df), df, np.ones(size, bool), rng.uniform(4, 12, size)


@pytest.mark.parametrize(
    ("case", "values", "trend", "robust", "rtol"),
    [
        ("leukaemia", "values", False, False, 1e-8),
        ("leukaemia_gaps", "gaps", False, False, 1e-8),
        ("leukaemia_trend", "values", True, False, 1e-8),
        ("leukaemia_robust", "values", False, True, 1e-3),
        ("leukaemia_trend_robust", "values", True, True, 1e-3),
    ],
)
def test_moderated_t_matches_limma(case, values, trend, robust, rtol):
    samples = pd.read_csv(REFERENCE / "data" / "leukaemia.csv")
    responses = pd.read_csv(REFERENCE / "data" / f"leukaemia_{values}.csv.gz", index_col=0)
    a, b = samples["mol.biol"] == "BCR/ABL", samples["sex"] == "M"
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(len(a)), a, b, a & b]))
    batch = fit_batch(basis, responses.to_numpy())
    usable = batch.df > 0
    covariate = batch.mean if trend else None
    prior = estimate_prior(batch.variance, batch.df, usable, covariate=covariate, robust=robust)
    posterior, _ = moderate(batch.variance, batch.df, usable, prior)
    t = np.sign(triangle[3, 3]) * batch.coefficients[3] / np.sqrt(posterior * (batch.root[3] ** 2).sum(axis=0))
    rows = pd.DataFrame(json.loads((REFERENCE / "cases" / f"{case}.json").read_text())["checks"][0]["rows"])
    assert_allclose(t[responses.index.get_indexer(rows["response"])], rows["statistic"], rtol=rtol)


@each_method
@pytest.mark.parametrize("dfs", [(4,), (2, 3, 10)])
def test_simulation_recovers_the_prior(trend, robust, dfs):
    variance, df, usable, mean = simulate(30_000, dfs=dfs)
    shape = np.exp(-mean / 4) if trend else 1
    prior = estimate_prior(variance * shape, df, usable, covariate=mean if trend else None, robust=robust)
    assert np.median(prior.df) == pytest.approx(6, rel=0.1)
    assert_allclose(prior.variance, 0.3 * shape, rtol=0.08)
    assert (np.ndim(prior.df), np.ndim(prior.variance)) == (robust, trend)


def test_robust_prior_resists_outliers_and_barely_moderates_them():
    variance, df, usable, _ = simulate(10_000, prior_df=10)
    variance[:100] *= 1e4
    plain, robust = (estimate_prior(variance, df, usable, robust=robust) for robust in (False, True))
    assert plain.df < 4 and 8 < robust.df.max() < 12
    assert robust.df[:100].max() < 0.5
    assert (np.diff(robust.df[np.argsort(variance)]) <= 0).all()


@each_method
def test_equal_variances_give_infinite_df(trend, robust):
    variance, df, usable, mean = np.full(50, 2.0), np.full(50, 400.0), np.ones(50, bool), np.arange(50.0)
    prior = estimate_prior(variance, df, usable, covariate=mean if trend else None, robust=robust)
    posterior, total_df = moderate(variance, df, usable, prior)
    assert np.isinf(prior.df).all()
    assert_allclose(posterior, 2, rtol=0.01)
    assert_array_equal(total_df, 50 * 400)


def test_an_outlier_among_equal_variances_keeps_its_own():
    variance, df, usable = np.append(np.ones(999), 500), np.full(1000, 4.0), np.ones(1000, bool)
    prior = estimate_prior(variance, df, usable, robust=True)
    assert np.isinf(prior.df[:-1]).all()
    assert moderate(variance, df, usable, prior)[0][-1] == pytest.approx(500, rel=0.05)


@each_method
def test_unusable_responses_get_a_prior_but_do_not_shape_it(trend, robust):
    variance, df, usable, mean = simulate(300)
    alone = estimate_prior(variance, df, usable, covariate=mean if trend else None, robust=robust)
    variance, df = np.append(variance, [0, np.nan, np.nan]), np.append(df, [9, 0, 0])
    usable, mean = np.append(usable, [False] * 3), np.append(mean, [-1e9, 8, np.nan])
    prior = estimate_prior(variance, df, usable, covariate=mean if trend else None, robust=robust)
    prior_df, prior_variance, _ = np.broadcast_arrays(prior.df, prior.variance, df)
    assert_allclose(prior_df[:300], alone.df)
    assert_allclose(prior_variance[:300], alone.variance)
    assert_allclose(prior_variance[300:], 0.3, rtol=0.5)
    posterior, total_df = moderate(variance, df, usable, prior)
    assert_array_equal(posterior[-2:], prior_variance[-2:])
    assert_array_equal(total_df[-2:], prior_df[-2:])


def test_moderation_weighs_by_df_and_caps_their_total():
    variance, df, usable = np.array([1.0, 4, 7, 0]), np.array([2.0, 2, 6, 6]), np.array([True] * 3 + [False])
    posterior, total_df = moderate(variance, df, usable, Prior(6.0, 2.0))
    assert_allclose(posterior, [14 / 8, 20 / 8, 54 / 12, 1])
    assert_array_equal(total_df, [8, 8, 10, 10])


def test_one_tiny_variance_does_not_collapse_the_prior():
    variance, df, usable, _ = simulate(2000)
    variance[0] = 1e-200
    assert estimate_prior(variance, df, usable).df == pytest.approx(6, rel=0.3)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("size", [3, 6, 10, 31, 3000])
@pytest.mark.parametrize("n_distinct", [1, 2, 3, 5])
def test_trend_copes_with_few_responses_and_tied_means(n_distinct, size, robust):
    variance, df, usable, _ = simulate(size)
    mean = (np.arange(size) % n_distinct).astype(float)
    prior = estimate_prior(variance, df, usable, covariate=mean, robust=robust)
    assert np.min(prior.df) > 0
    assert_allclose(np.log(prior.variance), np.log(0.3), atol=0.15 if size > 100 else 2.5)


def test_a_trend_in_equal_means_is_no_trend():
    variance, df, usable, _ = simulate(200)
    plain, trend = (estimate_prior(variance, df, usable, covariate=mean) for mean in (None, np.ones(200)))
    assert trend.df == pytest.approx(plain.df)
    assert_allclose(trend.variance, plain.variance)


@pytest.mark.parametrize("size", [80, 2500])
def test_binned_lowess_matches_the_exact_one(size):
    rng = np.random.default_rng(2)
    x = 1e6 + rng.gamma(3, size=size)
    y = np.sin(x) + rng.standard_t(3, size)
    assert_allclose(lowess(x, y, 0.4)(x), exact_lowess(y, x - 1e6, frac=0.4, return_sorted=False), atol=0.01)
