"""One linear model, fitted to many responses at once."""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.solving.noise import largest_block
from glminteract.fitting.many.solving.solver import Observations
from glminteract.limits import check_limit


@dataclass(frozen=True)
class BatchFit:
    """The fits of G responses in a basis of r columns."""

    coefficients: Array  # (r, G), of minimum norm where deficient
    root: Array  # (r, r, G), or (r, r, 1) if shared; root @ root.T is the unscaled covariance
    variance: Array  # of the residuals; 0 where the fit is exact, and NaN where df is 0
    df: Array
    mean: Array  # of the observed values, unweighted
    deficient: Array  # the indices of the B responses whose observed samples lose rank
    null: Array  # (r, r, B), the projector on each one's null space

    def take(self, places: Array) -> "BatchFit":
        """Keep some of the responses."""
        deficient = np.flatnonzero(np.isin(places, self.deficient))
        return BatchFit(
            coefficients=self.coefficients[:, places],
            root=self.root if self.root.shape[2] == 1 else self.root[..., places],
            variance=self.variance[places],
            df=self.df[places],
            mean=self.mean[places],
            deficient=deficient,
            null=self.null[..., np.searchsorted(self.deficient, places[deficient])],
        )


def fit_batch(
    basis: Array, values: Array, weights: Array | None = None, blocks: Array | None = None, correlation: float = 0.0
) -> BatchFit:
    """Fit each row of ``values`` on the orthonormal columns of ``basis``, by generalized least squares.

    A NaN or a weight of 0 marks a missing value. Samples with one code in ``blocks`` share ``correlation``.
    """
    if blocks is not None:
        _check_correlation(correlation, largest_block(blocks))
    responses = Observations(basis, values, weights, blocks, correlation)
    rank, n_responses = basis.shape[1], len(values)
    if responses.shared:
        root = responses.shared.root
    else:
        check_limit(
            "matrix entries",
            rank**2 * n_responses,
            f"A covariance of {rank:,} coefficients for each response",
            "If the formula has a term for the subjects, pass them as block= instead.",
        )
        root = np.empty((rank, rank, n_responses))

    coefficients = np.empty((rank, n_responses))
    squares, mean, df, n_lost = np.empty((4, n_responses))
    nulls = [np.empty((rank, rank, 0))]
    for rows, chunk, solver in responses.chunks():
        coefficients[:, rows], _, squares[rows] = solver.solve(chunk)
        mean[rows] = _divide(np.ones(len(chunk)) @ chunk, solver.noise.observed.sum(axis=0))
        df[rows] = solver.df
        n_lost[rows] = solver.n_lost
        n_deficient = int(np.count_nonzero(n_lost[rows]))
        nulls.append(np.broadcast_to(solver.null, (rank, rank, n_deficient)))
        if not responses.shared:
            root[:, :, rows] = solver.root
    return BatchFit(coefficients, root, _divide(squares, df), df, mean, np.flatnonzero(n_lost), np.dstack(nulls))


def _check_correlation(correlation: float, size: int) -> None:
    lowest = -1 / max(size - 1, 1)
    if not lowest < correlation < 1:
        raise GlmInteractError(
            f"correlation={correlation} is impossible when the largest block has {size} samples. "
            f"Give a value above {lowest:.3g} and below 1, or leave it out to have it estimated."
        )


def _divide(totals: Array, counts: Array) -> Array:
    return totals / np.where(counts > 0, counts, np.nan)
