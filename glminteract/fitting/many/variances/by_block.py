"""The variance of some estimates, read from how each block's own share in them varies.

In a response's whitened design U, with orthonormal columns, q estimates are A'y. Block i adds A_i'y_i to them, and the
same product with its residuals is its score u_i. The model expects scores i and j to have the covariance

    A_i'A_i (if i = j) - H_i H_j',  with H_i = A_i'U_i

So each score is stretched until its expected square is that of the block's share, which in a balanced design is the
CR2 sandwich (Bell and McCaffrey 2002). The same covariances give the df of the sum of squares, and what to expect of
its sphericity (Huynh and Feldt 1976).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.solving.solver import Observations

_LEAST_LEFT = 0.1  # of a block's share; residuals that keep less show other directions than the estimates' own


class BlockVariance(NamedTuple):
    """What the blocks' scores say of V, the covariance of some estimates. It is NaN where no block has a score."""

    total: Array  # tr(V)
    df: Array  # Satterthwaite's, under the model
    log_df: Array  # of the chi-square whose logarithm varies as much; greater, where the blocks' shares differ
    concentration: Array  # tr(V V) / tr(V)^2, which is 1 / q if q estimates are uncorrelated and vary alike


def block_variances(responses: Observations, blocks: Array, sets: Sequence[Array]) -> list[BlockVariance]:
    """Find each response's variance of each set of estimates.

    A set holds gradients in the basis, as (responses or 1, q, r), with rows of 0 where a response has fewer than q.
    """
    members = [np.flatnonzero(blocks == code) for code in np.unique(blocks)]
    found = np.empty((len(sets), len(BlockVariance._fields), len(responses.values)))
    for rows, values, solver in responses.chunks():
        root = np.ascontiguousarray(np.moveaxis(solver.root, 2, 0))
        design = np.ascontiguousarray(solver.noise.whiten(solver.basis)) @ root
        residuals = solver.noise.whiten_values(solver.solve(values)[1]).T
        by_block = [(design[:, samples], residuals[:, samples]) for samples in members]
        for place, gradients in enumerate(sets):
            loadings = (gradients if len(gradients) == 1 else gradients[rows]) @ root
            with np.errstate(all="ignore"):
                found[place, :, rows] = np.broadcast_arrays(*_from_scores(loadings, by_block))
    return [BlockVariance(*each) for each in found]


def _from_scores(loadings: Array, by_block: list[tuple[Array, Array]]) -> BlockVariance:
    """Arrays have the responses first, and then the blocks."""
    shares = [loadings @ design.swapaxes(1, 2) for design, _ in by_block]  # A_i'
    pairs = list(zip(shares, by_block, strict=True))
    scores = np.stack([np.einsum("gqn,gn->gq", share, residuals) for share, (_, residuals) in pairs], axis=1)
    fitted = np.stack([share @ design for share, (design, _) in pairs], axis=1)  # H_i
    whole = np.stack([share @ share.swapaxes(1, 2) for share in shares], axis=1)
    taken = fitted @ fitted.swapaxes(2, 3)

    sizes, sizes_taken = np.einsum("gmqq->gm", whole), np.einsum("gmqq->gm", taken)
    has_score = sizes - sizes_taken > _LEAST_LEFT * sizes
    seen = np.sum(sizes * has_score, axis=1)
    stretch = np.where(has_score, sizes / (sizes - sizes_taken), 0) / seen[:, None]  # the expected squares sum to 1
    scores *= np.sqrt(stretch)[..., None]
    fitted *= np.sqrt(stretch)[..., None, None]

    n_designs, n_blocks, q, rank = fitted.shape
    total = np.einsum("gmq,gmq->g", scores, scores)
    # Sum the squared covariances of all pairs of scores, and then their squared traces.
    squares = np.einsum("gm,gmqp,gmqp->g", stretch**2, whole, whole - 2 * taken)
    squares += _squared_products(fitted.reshape(n_designs, -1, rank))
    variance = total * sizes.sum(axis=1)
    # Satterthwaite's df rest on the arithmetic mean of the stretched shares. The geometric mean suits the logarithm.
    weights, stretched = sizes * has_score / seen[:, None], np.where(has_score, stretch * sizes, 1)
    log_df = np.sum(weights * stretched, axis=1) / np.prod(stretched**weights, axis=1) / squares
    if q == 1:
        return BlockVariance(variance, 1 / squares, log_df, np.ones(1))
    traces = np.sum(stretch**2 * sizes * (sizes - 2 * sizes_taken), axis=1)
    traces += _squared_products(fitted.reshape(n_designs, n_blocks, -1))
    ranks = np.count_nonzero(loadings.any(axis=2), axis=1)
    observed = _squared_products(scores) / total**2
    excess, divisor = observed - traces, 1 + ranks * squares * (1 - 2 * observed)
    return BlockVariance(variance, 1 / squares, log_df, np.where(divisor > np.abs(excess), excess / divisor, 1))


def _squared_products(matrices: Array) -> Array:
    """Sum the squares of each matrix times its transpose, which is the same from either side."""
    if matrices.shape[1] > matrices.shape[2]:
        matrices = matrices.swapaxes(1, 2)
    products = matrices @ matrices.swapaxes(1, 2)
    return np.einsum("gij,gij->g", products, products)
