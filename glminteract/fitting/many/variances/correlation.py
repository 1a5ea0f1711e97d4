"""The consensus correlation within blocks (Smyth, Michaud and Scott 2005).

A response's restricted likelihood depends on the correlation only through the block sums of its
design and its least-squares residuals. It is smooth in the log ratio of a block's two eigenvalues,
so its values at a few Chebyshev nodes locate every response's maximum, with no iteration.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev
from scipy import stats

from glminteract.arrays import Array, Matrix
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.solving.noise import Noise, block_members, largest_block
from glminteract.fitting.many.solving.solver import BatchSolver, Observations, apply, block_products, inverse_cholesky

_TRIM = 0.15  # of the estimates at each end, as in the paper's consensus
_MARGIN = 0.01  # estimates keep this far from the correlations at which a block is singular
_FLAT = 1e-6  # a deviance that varies less than this says nothing about the correlation
_SPANNED = 1e-8  # squared length that the blocks' indicators may lose to rounding, when projected on the design
_NODES = chebyshev.chebpts2(24)  # where the likelihood is computed
_GRID = np.linspace(-1, 1, 257)  # where the polynomial through those values is read


def consensus_correlation(basis: Array, values: Array, weights: Array | None, blocks: Array) -> float:
    """Return the trimmed mean, on the atanh scale, of the responses' REML correlations."""
    estimates = response_correlations(basis, values, weights, blocks)
    if not len(estimates):
        raise GlmInteractError(
            "No response can tell the correlation within blocks: each is constant, or has too few observed "
            "samples to compare the variation within blocks with that between them. Give correlation=."
        )
    return float(np.tanh(stats.trim_mean(np.arctanh(estimates), _TRIM)))


def response_correlations(basis: Array, values: Array, weights: Array | None, blocks: Array) -> Array:
    """Return the REML correlation of each response that has one."""
    members, size = block_members(blocks), largest_block(blocks)
    _check_estimable(members @ basis, len(basis), size)
    # The series is read on a fine grid by one matrix product.
    to_grid = chebyshev.chebval(_GRID, chebyshev.chebfit(_NODES, np.eye(len(_NODES)), len(_NODES) - 1))
    uncorrelated = int(np.abs(_correlation_at(_GRID, size)).argmin())
    positions = []
    for _, chunk, solver in Observations(basis, values, weights).chunks():
        deviance = _deviances(solver, chunk, members, _correlation_at(_NODES, size))
        informative = np.ptp(deviance, axis=1) > _FLAT  # false for NaN too
        positions.append(_descend(deviance[informative] @ to_grid, uncorrelated))
    return _correlation_at(np.concatenate(positions), size)


def _check_estimable(block_sums: Array, n_samples: int, size: int) -> None:
    if size == 1:
        raise GlmInteractError(
            "Every block holds one sample, so there is no correlation within blocks to estimate. "
            "Name a block that several samples share, such as the subject, or leave block= out."
        )
    if np.sum(block_sums**2) > n_samples - _SPANNED:  # projection on the basis keeps each indicator whole
        raise GlmInteractError(
            "The formula already gives each block a mean of its own, so the correlation within blocks "
            "cannot be estimated. Put the blocks in the formula or in block=, but not in both."
        )


def _correlation_at(position: Array, size: int) -> Array:
    """Map -1..1 onto the allowed correlations, evenly in the log ratio of a block's eigenvalues."""
    singular = -1 / (size - 1)
    ends = np.array([min(singular + _MARGIN, singular / 2), 1 - _MARGIN])
    log_ratios = np.log1p(size * ends / (1 - ends))
    excess = np.expm1(np.interp(position, [-1, 1], log_ratios))
    return excess / (excess + size)


def _deviances(solver: BatchSolver, values: Array, members: Matrix, correlations: Array) -> Array:
    """Return -2 log restricted likelihood, up to a constant, for each response and correlation."""
    noise = replace(solver.noise, members=members)
    _, residuals, squares = solver.solve(values)
    rank = solver.basis.shape[1]
    # In these units, and without correlation, the normal equations are I and the residuals have length 1.
    design_sums = solver.root.T @ noise.block_sums(solver.basis)
    length = np.sqrt(np.where((squares > 0) & _has_replication(noise, rank), squares, np.nan))
    residual_sums = members @ (noise.root_weights * residuals) / length
    deviances = []
    for correlation in correlations:
        discount = noise.block_discount(correlation)
        root = inverse_cholesky(np.eye(rank)[:, :, None] - block_products(design_sums, discount))
        discounted = discount * residual_sums
        scores = apply(root.swapaxes(0, 1), apply(np.moveaxis(design_sums, 0, -1), discounted))
        remaining = 1 - np.einsum("bg,bg->g", discounted, residual_sums) - np.einsum("rg,rg->g", scores, scores)
        log_blocks = -np.log1p(-noise.block_sizes * discount).sum(axis=0)
        log_design = -2 * np.log(root.diagonal()).sum(axis=1)
        deviances.append(solver.df * np.log(remaining) + log_blocks + log_design)
    return np.transpose(deviances)


def _has_replication(noise: Noise, rank: int) -> Array:
    """Tell which responses have enough samples, blocks and repeats within blocks to give an estimate."""
    n_samples, n_blocks = noise.block_sizes.sum(axis=0), np.count_nonzero(noise.block_sizes, axis=0)
    return (n_samples >= rank + 3) & (n_blocks >= 2) & (n_samples >= n_blocks + 2)


def _descend(curves: Array, start: int) -> Array:
    """Walk each row downhill from the start, and refine its minimum by a parabola through three points.

    With few blocks there can be a second minimum, where a block turns singular. It is passed over.
    """
    rising = np.diff(curves, axis=1) > 0
    wall = np.ones((len(curves), 1), bool)
    steps_right = np.hstack([rising[:, start:], wall]).argmax(axis=1)
    steps_left = np.hstack([wall, ~rising[:, :start]])[:, ::-1].argmax(axis=1)
    lowest = np.where(steps_right > 0, start + steps_right, start - steps_left)
    middle = np.clip(lowest, 1, len(_GRID) - 2)
    left, centre, right = np.take_along_axis(curves, middle[:, None] + [-1, 0, 1], axis=1).T
    bend = left - 2 * centre + right
    shift = np.divide(left - right, 2 * bend, out=(lowest - middle).astype(float), where=bend > 0)
    return np.interp(middle + shift, np.arange(len(_GRID)), _GRID)
