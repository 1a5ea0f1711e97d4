"""Factors of wide designs, found by blocks, equal LAPACK's."""

import numpy as np
import pytest

from glminteract.cells.triangles import cholesky, invert_upper, pivoted_cholesky, solve_cholesky


def gram_of(n_levels, n_numbers, *, intercept=False):
    """Return the cross-products of a factor's dummies, and then some numbers."""
    rng = np.random.default_rng(0)
    dummies = np.tile(np.eye(n_levels), (3, 1))
    numbers = rng.normal(size=(len(dummies), n_numbers))
    design = np.hstack([dummies, numbers, np.ones((len(dummies), int(intercept)))])
    return design.T @ design


@pytest.mark.parametrize("shape", [(5, 2), (200, 0), (200, 7), (100, 100)])
def test_a_factor_and_its_inverse_equal_numpys(shape):
    gram = gram_of(*shape)
    factor, is_exact = cholesky(gram)
    assert is_exact
    np.testing.assert_allclose(factor, np.linalg.cholesky(gram).T, atol=1e-10)
    np.testing.assert_allclose(invert_upper(factor), np.linalg.inv(factor), atol=1e-10)
    for right in (gram[0], gram[:, :3]):
        np.testing.assert_allclose(solve_cholesky(factor, right), np.linalg.solve(gram, right), atol=1e-10)


@pytest.mark.parametrize("place", [0, 50, -1])
def test_a_singular_matrix_is_reported(place):
    gram = gram_of(200, 7)
    gram[place] = gram[:, place] = 0
    assert not cholesky(gram)[1]


@pytest.mark.parametrize("shape", [(5, 2), (200, 7), (30, 150)])
def test_pivoting_finds_the_rank_in_any_order(shape):
    gram = gram_of(*shape, intercept=True)
    shuffle = np.random.default_rng(1).permutation(len(gram))
    gram = gram[np.ix_(shuffle, shuffle)]
    factor, order = pivoted_cholesky(gram, 1e-8)
    assert len(factor) == np.linalg.matrix_rank(gram) < len(gram) and not np.tril(factor, -1).any()
    np.testing.assert_allclose(factor.T @ factor, gram[np.ix_(order, order)], atol=1e-9)
