import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

from glminteract.errors import GlmInteractError
from glminteract.fitting.many.solving.batch import fit_batch
from glminteract.fitting.many.variances.correlation import consensus_correlation, response_correlations

REFERENCE = Path(__file__).parents[2] / "reference"
GROUP = np.repeat([0, 1, 2], 6)
BLOCKS = np.array([7, 1, 2, 3, 9, 9, 7, 1, 2, 3, 4, 5, 7, 1, 2, 4, 7, 0])
DESIGN = np.column_stack([np.eye(3)[GROUP], np.sin(np.arange(18))])
BASIS = np.linalg.qr(DESIGN)[0]


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def dense_whitening(y, weights, blocks, correlation):
    """Return one response's whitened basis and values, and its covariance's factor, by the textbook."""
    seen = ~np.isnan(y) & (weights > 0)
    together = np.eye(len(y)) if blocks is None else np.equal.outer(blocks, blocks)
    matrix = (correlation * together + (1 - correlation) * np.eye(len(y)))[np.ix_(seen, seen)]
    factor = np.linalg.cholesky(matrix) / np.sqrt(weights[seen])[:, None]
    x, z = (linalg.solve_triangular(factor, part[seen], lower=True) for part in (BASIS, y))
    return x, z, factor


def assert_matches_dense_fits(values, weights=None, blocks=None, correlation=0.0):
    batch = fit_batch(BASIS, values, weights, blocks, correlation)
    weights = np.broadcast_to(1.0 if weights is None else weights, values.shape)
    roots = np.broadcast_to(batch.root, (4, 4, len(values)))
    nulls = dict(zip(batch.deficient, np.moveaxis(batch.null, -1, 0), strict=True))
    for g, (y, w) in enumerate(zip(values, weights, strict=True)):
        x, z, _ = dense_whitening(y, w, blocks, correlation)
        inverse = linalg.pinv(x, rtol=1e-11)
        df = len(z) - round(np.trace(inverse @ x))
        assert batch.df[g] == df
        assert_allclose(batch.coefficients[:, g], inverse @ z, rtol=1e-9, atol=1e-9)
        covariance = inverse @ inverse.T
        assert_allclose(roots[:, :, g] @ roots[:, :, g].T, covariance, atol=1e-10 * covariance.max())
        assert_allclose(batch.variance[g], np.sum((z - x @ inverse @ z) ** 2) / df, rtol=1e-9)
        assert_allclose(nulls.get(g, 0), np.eye(4) - inverse @ x, atol=1e-9)
        assert_allclose(batch.mean[g], np.nanmean(y[w > 0]))
    return batch


@pytest.mark.parametrize(("blocks", "correlation"), [(None, 0.0), (BLOCKS, 0.8), (BLOCKS, -0.3)])
@pytest.mark.parametrize("weight_shape", [None, (18,), (12, 18)])
@pytest.mark.parametrize("gaps", [False, True])
def test_each_response_gets_its_exact_fit(rng, gaps, weight_shape, blocks, correlation):
    values = rng.normal(5, 1, (12, 18))
    weights = weight_shape and rng.lognormal(size=weight_shape) * (rng.random(weight_shape) > 0.1)
    if gaps:
        values[rng.random(values.shape) < 0.15] = np.nan
        values[3, GROUP == 0] = values[8, GROUP > 0] = np.nan
    batch = assert_matches_dense_fits(values, weights, blocks, correlation)
    assert list(batch.deficient) == ([3, 8] if gaps else [])
    assert batch.root.shape[2] == (12 if gaps or weight_shape == (12, 18) else 1)
    assert not (batch.variance == 0).any()


def test_sample_weights_of_zero_can_cost_every_response_a_rank(rng):
    batch = assert_matches_dense_fits(rng.normal(size=(3, 18)), (GROUP != 1) * 2.0)
    assert list(batch.deficient) == [0, 1, 2]


@pytest.mark.parametrize("smallest", [1e-5, 1e-8, 1e-10])
def test_tiny_weights_cost_neither_rank_nor_digits(rng, smallest):
    weights = np.where(GROUP == 1, smallest, 1) * rng.lognormal(size=(5, 18))
    assert not len(assert_matches_dense_fits(rng.normal(size=(5, 18)), weights).deficient)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_the_weights_only_scales_the_variance(rng, unit):
    values, weights = rng.normal(size=(5, 18)), rng.lognormal(size=(5, 18))
    values[0, GROUP == 2] = np.nan
    plain, scaled = fit_batch(BASIS, values, weights), fit_batch(BASIS, values, unit * weights)
    assert_allclose(scaled.coefficients, plain.coefficients, atol=1e-12)
    assert_allclose(scaled.variance, unit * plain.variance)


def test_a_large_offset_leaves_the_variance(rng):
    values, weights = rng.normal(size=(20, 18)), 10 ** rng.uniform(-2, 2, (20, 18))
    expected = fit_batch(BASIS, values, weights).variance
    assert_allclose(fit_batch(BASIS, values + 1e9, weights).variance, expected, rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_constant_and_perfectly_fitted_responses_are_flagged(rng, weighted):
    noise = rng.normal(size=18)
    values = np.array([np.zeros(18), np.full(18, 1e9 / 7), DESIGN @ [1, 2, 3, 4], 1e-30 * noise, 1e10 + noise])
    batch = fit_batch(BASIS, values, 10 ** rng.uniform(-4, 4, values.shape) if weighted else None)
    assert list(batch.variance == 0) == [True, True, True, False, False]
    assert_array_equal(batch.variance[:3], 0)


@pytest.mark.parametrize("blocks", [None, BLOCKS])
def test_responses_with_no_residual_df_stay_finite(blocks):
    values = np.full((2, 18), np.nan)
    values[1, [0, 6]] = 3, 5
    batch = fit_batch(BASIS, values, None, blocks, 0.5)
    assert_array_equal([batch.df, batch.variance, batch.mean], [[0, 0], [np.nan, np.nan], [np.nan, 4]])
    assert_allclose(BASIS[[0, 6]] @ batch.coefficients, [[0, 3], [0, 5]])
    assert_allclose(batch.null[:, :, 0], np.eye(4))
    assert_array_equal(batch.root[:, :, 0], 0)
    assert not (batch.variance == 0).any()


def test_a_column_that_is_zero_to_rounding_where_observed_is_lost():
    batch = fit_batch(np.array([[1e-17], [-1e-17], [1.0]]), np.array([[1, 2, np.nan]]))
    assert (list(batch.deficient), batch.df[0], batch.variance[0]) == ([0], 2, 2.5)


@pytest.mark.parametrize("order", "CF")
def test_chunks_join_up_and_the_input_is_untouched(rng, order):
    values = rng.normal(size=(8, 18))
    values[5, GROUP == 0] = np.nan
    many = np.array(np.tile(values, (2000, 1)), order=order)
    many.flags.writeable = False
    small, large = fit_batch(BASIS, values), fit_batch(BASIS, many)
    assert_array_equal(large.deficient, np.arange(5, 16_000, 8))
    for field in ("coefficients", "root", "variance", "df", "mean", "null"):
        assert_allclose(getattr(large, field), np.tile(getattr(small, field), 2000), atol=1e-12)


@pytest.mark.parametrize("correlation", [-1 / 3, 1.0, np.nan])
def test_an_impossible_correlation_is_refused(correlation):
    with pytest.raises(GlmInteractError, match="largest block has 4 samples.*above -0.333"):
        fit_batch(BASIS, np.ones((1, 18)), None, BLOCKS, correlation)


def correlated(rng, n_responses, blocks, correlation):
    shared = rng.normal(size=(n_responses, blocks.max() + 1))[:, blocks]
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=shared.shape)


def dense_reml_deviance(correlation, y, weights):
    x, z, factor = dense_whitening(y, weights, BLOCKS, correlation)
    span, singular, _ = np.linalg.svd(x, full_matrices=False)
    span, singular = span[:, singular > 1e-9], singular[singular > 1e-9]
    squares = z @ z - np.sum((z @ span) ** 2)
    return (len(z) - len(singular)) * np.log(squares) + 2 * np.log([*np.diag(factor), *singular]).sum()


def test_each_correlation_maximises_the_restricted_likelihood(rng):
    weights = rng.lognormal(size=(12, 18))
    values = correlated(rng, 12, BLOCKS, 0.6) / np.sqrt(weights)
    values[:3, BLOCKS == 1] = values[3:6, GROUP == 2] = values[6:9, 0] = np.nan
    estimates = response_correlations(BASIS, values, weights, BLOCKS)
    for estimate, y, w in zip(estimates, values, weights, strict=True):
        nearby = max(estimate - 0.1, -1 / 3 + 0.01), min(estimate + 0.1, 0.99)
        best = optimize.minimize_scalar(dense_reml_deviance, bounds=nearby, args=(y, w))
        assert estimate == pytest.approx(best.x, abs=3e-4)


def test_consensus_recovers_the_correlation_and_ignores_empty_responses(rng):
    blocks, basis = np.arange(60) // 3, np.linalg.qr(rng.normal(size=(60, 3)))[0]
    values = correlated(rng, 3000, blocks, 0.4)
    consensus = consensus_correlation(basis, values, None, blocks)
    assert consensus == pytest.approx(0.4, abs=0.02)
    padded = np.vstack([values, np.zeros((50, 60)), np.full((50, 60), np.nan)])
    assert consensus_correlation(basis, padded, None, blocks) == pytest.approx(consensus)


def test_correlations_stop_short_of_singular_blocks(rng):
    blocks, basis = np.arange(18) // 2, np.full((18, 1), 18**-0.5)
    same = rng.normal(size=9)[blocks]
    values = np.array([same, same * np.tile([1, -1], 9)])
    assert_allclose(response_correlations(basis, values, None, blocks), [0.99, -0.99])


@pytest.mark.parametrize("case", ["leukaemia_consensus", "leukaemia_consensus_uneven"])
def test_consensus_matches_limma(case):
    expected = json.loads((REFERENCE / "cases" / f"{case}.json").read_text())
    samples = pd.read_csv(REFERENCE / "data" / f"{case}.csv")
    files = expected["matrices"].values()
    values, weights, *_ = *(pd.read_csv(REFERENCE / "data" / f, index_col=0).to_numpy() for f in files), None
    basis = np.linalg.qr(pd.get_dummies(samples["mol.biol"] + samples["sex"], dtype=float))[0]
    consensus = consensus_correlation(basis, values, weights, pd.factorize(samples.iloc[:, -1])[0])
    assert consensus == pytest.approx(expected["checks"][0]["value"], rel=expected["checks"][0]["rtol"])


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (np.arange(18), "Every block holds one sample"),
        (GROUP, "already gives each block a mean"),
        (np.zeros(18, int), "already gives each block a mean"),
        (np.minimum(np.arange(18), 16), "No response can tell"),
    ],
)
def test_a_correlation_that_cannot_be_estimated_is_refused(rng, blocks, message):
    with pytest.raises(GlmInteractError, match=message):
        consensus_correlation(BASIS, rng.normal(size=(5, 18)), rng.lognormal(size=18), blocks)
