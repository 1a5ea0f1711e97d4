"""Least squares for many responses, each with its own weights and gaps.

In an orthonormal basis the normal equations are well conditioned, unless gaps or extreme weights
leave some direction with little information. So a Cholesky factor, vectorised along the responses,
serves nearly all of them, and the few others get a rank test and a QR factor.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.fitting.many.solving.noise import Noise, block_members

_WORST_CONDITION = 1e6  # of normal equations that keep ten digits
_LOST = 1e-7  # a direction is lost when the observed samples hold less than this of its length
_DEPENDENT = 1e-10  # a column depends on earlier ones when they leave less than this of its squared length
_ROUNDING = 1e-13  # residuals this much smaller than the fitted values are zero
_CHUNK_VALUES = 4 * CHUNK  # more than suits the cache, since each chunk also costs a loop over the columns
_FEWEST_IN_CHUNK = 32  # responses, so that arithmetic along them pays even with thousands of samples


@dataclass(frozen=True)
class BatchSolver:
    """The factored normal equations of several responses, or one set that they all share."""

    basis: Array
    noise: Noise
    root: Array  # root @ root.T is the pseudo-inverse of the normal equations
    n_lost: Array  # the rank that each response lacks
    null: Array  # the projector on the null space of each response that lacks any

    @cached_property
    def df(self) -> Array:
        """The residual degrees of freedom."""
        return self.noise.observed.sum(axis=0) - self.basis.shape[1] + self.n_lost

    def leverages(self) -> Array:
        """Return the variance of each fitted value over that of its observation, samples by responses."""
        variances = np.zeros(self.noise.weights.shape)
        for column in self.root.swapaxes(0, 1):
            variances += (self.basis @ column) ** 2
        return variances * self.noise.weights

    def solve(self, values: Array) -> tuple[Array, Array, Array]:
        """Return the coefficients, the residuals and their weighted sum of squares."""
        coefficients, residuals, fitted_squares = self._regress(values)
        squares = self._squares(residuals)
        # A second pass wins back the digits that a large offset or uneven weights cost the first.
        condition = _condition(self.root, self.noise)
        if (condition * np.sqrt(fitted_squares) > _WORST_CONDITION * np.sqrt(squares)).any():
            correction, residuals, _ = self._regress(residuals)
            coefficients += correction
            squares = self._squares(residuals)
        squares[squares <= _ROUNDING**2 * fitted_squares] = 0
        return coefficients, residuals, squares

    def _squares(self, residuals: Array) -> Array:
        return np.einsum("ng,ng->g", residuals, self.noise.weigh(residuals))

    def _regress(self, values: Array) -> tuple[Array, Array, Array]:
        scores = apply(self.root.swapaxes(0, 1), self.basis.T @ self.noise.weigh(values))
        coefficients = apply(self.root, scores)
        residuals = np.matmul(self.basis, coefficients, out=np.empty_like(values))  # in the values' own layout
        np.subtract(values, residuals, out=residuals)
        return coefficients, residuals, np.einsum("rg,rg->g", scores, scores)


@dataclass(frozen=True)
class Observations:
    """Many responses on one basis, to be solved a chunk at a time."""

    basis: Array
    values: Array
    weights: Array | None
    blocks: Array | None = None  # a code for each sample
    correlation: float = 0.0

    @cached_property
    def members(self) -> Matrix:
        """The blocks' sparse matrix of membership, if there are blocks."""
        return None if self.blocks is None else block_members(self.blocks)

    @cached_property
    def shared(self) -> BatchSolver | None:
        """The one solver for all responses, unless their weights or gaps can differ."""
        if np.ndim(self._weights) == 2 or np.isnan(self.values.max(initial=0)):
            return None
        noise = Noise(self._weights[:, None], self.members, self.correlation)
        return BatchSolver(self.basis, noise, *_factor_by_qr(self.basis, noise))

    @property
    def df(self) -> int:
        """The residual degrees of freedom of a response without gaps."""
        return len(self.basis) - self.basis.shape[1]

    @property
    def typical_design(self) -> Array:
        """The basis, with each sample scaled by the root of its mean weight."""
        return self.basis * np.sqrt(np.atleast_2d(self._weights).mean(axis=0))[:, None]

    def chunks(self) -> Iterator[tuple[slice, Array, BatchSolver]]:
        """Yield each chunk's rows, its samples-by-responses values with 0 in the gaps, and its solver."""
        size = max(_CHUNK_VALUES // len(self.basis), _FEWEST_IN_CHUNK)
        for start in range(0, len(self.values), size):
            rows = slice(start, start + size)
            values = self.values[rows].T
            if not self.shared:
                values = np.ascontiguousarray(values)  # so that the arithmetic runs along the responses
            solver = self.shared or self._solver(rows, np.isnan(values))
            if not solver.noise.observed.all():
                values = np.where(solver.noise.observed, values, 0)
            yield rows, values, solver

    @cached_property
    def _weights(self) -> Array:
        return np.ones(len(self.basis)) if self.weights is None else self.weights

    @cached_property
    def _products(self) -> Array:
        """The product of each pair of columns, so that one multiplication forms all normal equations."""
        first, second = np.triu_indices(self.basis.shape[1])
        return self.basis.T[first] * self.basis.T[second]

    def _solver(self, rows: slice, gaps: Array) -> BatchSolver:
        given = np.broadcast_to(self._weights, self.values.shape)[rows]
        weights = np.multiply(given.T, ~gaps, order="C")
        noise = Noise(weights, self.members, self.correlation)
        root = inverse_cholesky(self._normal_equations(noise))
        condition = _condition(root, noise)
        is_singular = ~root.diagonal().all(axis=1)
        hard = np.flatnonzero(is_singular | (condition > _WORST_CONDITION))
        n_lost = np.zeros(len(condition), int)
        null = np.empty((len(root), len(root), 0))
        if len(hard):
            hard_noise = replace(noise, weights=weights[:, hard])
            root[:, :, hard], n_lost[hard], null = _factor_by_qr(self.basis, hard_noise)
        return BatchSolver(self.basis, noise, root, n_lost, null)

    def _normal_equations(self, noise: Noise) -> Array:
        """Return (r, r, responses) matrices, of which only the upper triangles are valid."""
        rank = self.basis.shape[1]
        gram = np.zeros((rank, rank, noise.weights.shape[1]))
        gram[np.triu_indices(rank)] = self._products @ noise.weights
        if self.members is None:
            return gram
        shared_part = block_products(noise.block_sums(self.basis), noise.block_discount(self.correlation))
        return (gram - shared_part) / (1 - self.correlation)


def _condition(root: Array, noise: Noise) -> Array:
    """Return an upper bound on the condition number of each response's normal equations."""
    return noise.weights.max(axis=0) * np.einsum("ijg,ijg->g", root, root)


def apply(matrices: Array, vectors: Array) -> Array:
    """Multiply each response's vector by its matrix, or by the one that they share."""
    if matrices.shape[2] == 1:
        return matrices[:, :, 0] @ vectors
    return np.einsum("ijg,jg->ig", matrices, vectors)


def block_products(sums: Array, weights: Array) -> Array:
    """Add up the weighted outer products of (responses, r, blocks) sums, giving (r, r, responses)."""
    return np.ascontiguousarray(((sums * weights.T[:, None]) @ sums.swapaxes(1, 2)).T)


def inverse_cholesky(gram: Array) -> Array:
    """Invert each response's upper Cholesky factor. A column that depends on earlier ones gets zeros."""
    root = np.zeros(gram.shape)
    for j in range(len(gram)):
        earlier = root[:j, :j]
        overlap = apply(earlier.swapaxes(0, 1), gram[:j, j])
        pivot = gram[j, j] - np.einsum("ig,ig->g", overlap, overlap)
        root[j, j] = 1 / np.sqrt(np.where(pivot > _DEPENDENT * np.abs(gram[j, j]), pivot, np.inf))
        root[:j, j] = apply(earlier, overlap) * -root[j, j]
    return root


def _factor_by_qr(basis: Array, noise: Noise) -> tuple[Array, Array, Array]:
    """Return a solver's root, lost rank and null projectors, without squaring the condition number."""
    # Rank depends on which samples were observed, never on the size of their weights.
    _, singular, directions = np.linalg.svd(noise.observed.T[:, :, None] * basis, full_matrices=False)
    lost = singular < _LOST
    null = directions.swapaxes(1, 2) @ (directions * lost[:, :, None])
    kept = directions.swapaxes(1, 2) @ (directions * ~lost[:, :, None])
    # Rows that span the null space make the factor invertible, and projection removes their effect.
    largest = noise.root_weights.max(axis=0)
    filler = null * np.where(largest > 0, largest, 1)[:, None, None]
    triangle = np.linalg.qr(np.concatenate([filler, noise.whiten(basis)], axis=1), mode="r")
    root = kept @ np.linalg.inv(triangle)
    return np.moveaxis(root, 0, -1), lost.sum(axis=1), np.moveaxis(null[lost.any(axis=1)], 0, -1)
