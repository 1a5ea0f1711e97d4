"""One linear model, fitted to many responses at once."""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.batch_solver import Observations
from glminteract.fitting.many.noise import block_members, largest_block


@dataclass(frozen=True)
class Batch:
    """The fits of G responses in a basis of r columns."""

    coefficients: Array  # (r, G), of minimum norm where deficient
    root: Array  # (r, r, G), or (r, r, 1) if shared; root @ root.T is the unscaled covariance
    variance: Array  # of the residuals; NaN where df is 0
    df: Array
    mean: Array  # of the observed values, unweighted
    constant: Array  # whether the residual variance is 0, as when the fit is perfect
    deficient: Array  # the indices of the B responses whose observed samples lose rank
    null: Array  # (r, r, B), the projector on each one's null space


def fit_batch(
    basis: Array, values: Array, weights: Array | None = None, blocks: Array | None = None, correlation: float = 0.0
) -> Batch:
    """Fit each row of ``values`` on the orthonormal columns of ``basis``, by generalized least squares.

    A NaN or a weight of 0 marks a missing value. Samples with one code in ``blocks`` share ``correlation``.
    """
    if blocks is not None:
        _check_correlation(correlation, largest_block(blocks))
    responses = Observations(basis, values, weights, None if blocks is None else block_members(blocks), correlation)
    rank, n_responses = basis.shape[1], len(values)
    coefficients = np.empty((rank, n_responses))
    squares, totals, n_observed, n_lost = np.empty((4, n_responses))
    root = responses.shared.root if responses.shared else np.empty((rank, rank, n_responses))
    nulls = [np.empty((rank, rank, 0))]
    for rows, chunk, solver in responses.chunks():
        coefficients[:, rows], _, squares[rows] = solver.solve(chunk)
        totals[rows], n_observed[rows] = chunk.sum(axis=0), solver.noise.observed.sum(axis=0)
        n_lost[rows] = solver.n_lost
        nulls.append(np.broadcast_to(solver.null, (rank, rank, int(np.count_nonzero(n_lost[rows])))))
        if not responses.shared:
            root[:, :, rows] = solver.root
    df = n_observed - rank + n_lost
    variance, mean = _divide(squares, df), _divide(totals, n_observed)
    deficient = np.flatnonzero(n_lost)
    return Batch(coefficients, root, variance, df, mean, variance == 0, deficient, np.dstack(nulls))


def _check_correlation(correlation: float, size: int) -> None:
    lowest = -1 / max(size - 1, 1)
    if not lowest < correlation < 1:
        raise GlmInteractError(
            f"correlation={correlation} is impossible when the largest block has {size} samples. "
            f"Give a value above {lowest:.3g} and below 1, or leave it out to have it estimated."
        )


def _divide(totals: Array, counts: Array) -> Array:
    return totals / np.where(counts > 0, counts, np.nan)
