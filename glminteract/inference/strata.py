"""The design-based covariance of sums over a survey's units, from a matrix with a row of totals for each unit."""

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.fitting.data.sampling import Sampling

_CHUNK_ENTRIES = 1 << 19  # 4 MB
_MOSTLY_ZERO = 0.2  # the share of nonzero entries below which a sparse product is the faster
_NO_VARIANCE = 1e-13  # of the largest eigenvalue: cross-products round a 0 to less


def membership(groups: Array) -> Matrix:
    """Return the matrix that sums things into their groups, such as units into their strata."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def about_strata(totals: Array, sampling: Sampling) -> Array:
    """Turn the units' totals into rows whose cross-product is the design-based covariance of their sum.

    One more row for each stratum stands for its units that have no rows in the fit, and so have totals of zero.
    """
    strata, drawn = sampling.stratum_of_unit, sampling.n_drawn
    means = (membership(strata) @ totals) / drawn[:, None]
    factors = np.sqrt(drawn / (drawn - 1))
    present = (totals - means[strata]) * factors[strata, None]
    absent = means * (factors * np.sqrt(drawn - np.bincount(strata)))[:, None]
    return np.vstack([present, absent])


def covariance_of_sums(left: Matrix, right: Matrix, sampling: Sampling) -> Array:
    """Return ``about_strata(left).T @ about_strata(right)``. Centring would fill in the zeros, so it comes last."""
    strata, drawn = sampling.stratum_of_unit, sampling.n_drawn
    members = membership(strata)
    sums = members @ left
    between = _products(sums, sums if right is left else members @ right, 1 / (drawn - 1))
    return _products(left, right, (drawn / (drawn - 1))[strata]) - between


def _products(left: Matrix, right: Matrix, weights: Array) -> Array:
    """Return ``left.T @ diag(weights) @ right``, a run of rows at a time."""
    order, n_entries = np.arange(len(weights)), max(left.size, right.size, 1)
    if sparse.issparse(left) and left.nnz:  # rows that start in the same column mostly share the others too
        order = np.argsort(left.indices.take(left.indptr[:-1], mode="clip"), kind="stable")
    products = np.zeros((left.shape[1], right.shape[1]))
    for rows in np.array_split(order, min(n_entries // _CHUNK_ENTRIES + 1, len(order))):
        ones, columns = _compact(left[rows])
        others, other_columns = (ones, columns) if right is left else _compact(right[rows])
        products[np.ix_(columns, other_columns)] += dense(ones.T @ (others * weights[rows, None]))
    return products


def _compact(rows: Matrix) -> tuple[Matrix, Array]:
    """Return the columns that have entries, as a dense array if they are full enough, and their numbers."""
    if not sparse.issparse(rows):
        return rows, np.arange(rows.shape[1])
    columns = np.flatnonzero(np.bincount(rows.indices))
    rows = rows[:, columns]
    return dense(rows) if rows.nnz >= _MOSTLY_ZERO * rows.shape[0] * len(columns) else rows, columns


def root_and_inverse(covariance: Array, scales: Array) -> tuple[Array, Array]:
    """Return a root of a covariance, and its left inverse. Subtraction has rounded it in proportion to `scales`."""
    scales = np.where(scales > 0, scales, 1)[:, None]
    values, vectors = np.linalg.eigh(covariance / scales / scales.T)
    kept = values > _NO_VARIANCE * values.max(initial=1)
    vectors, sizes = vectors[:, kept], np.sqrt(values[kept])
    return vectors * sizes * scales, (vectors / sizes / scales).T
