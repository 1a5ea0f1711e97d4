"""S'WS when the last part of S holds the units' indicators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import CHUNK, Array, Matrix, dense
from glminteract.cells.parts import Part

_DENSE_SUMS = 16  # for each slot: with more, B is mostly zeros, and sparse products are the quicker
_RUN = 8 * CHUNK  # entries of B that are scaled at once, and stay in the cache for their product


class Border:
    """Sums of the other parts' columns by unit."""

    def __init__(self, parts: Sequence[Part], units: Part) -> None:
        self._parts, self._units = parts, units
        self._size = sum(part.n_cells * part.width for part in parts)
        self._is_dense = self._size * units.n_cells <= _DENSE_SUMS * len(units.cell)

    @cached_property
    def _places(self) -> list[Array]:
        """For each part, where a slot's first column goes among that part's sums."""
        return [part.cell * (part.width * self._units.n_cells) + self._units.cell for part in self._parts]

    def sums(self, values: Array) -> Matrix:
        """Sum the values times each column of the other parts (rows) in each unit (columns)."""
        if not self._is_dense:
            return sparse.vstack([self._sparse_sums(part, values) for part in self._parts], format="csr")
        n_units = self._units.n_cells
        sums, start = np.zeros(self._size * n_units), 0
        for part, places in zip(self._parts, self._places, strict=True):
            for column, product in enumerate(part.weighted(values)):
                np.add.at(sums[(start + column) * n_units :], places, product)
            start += part.n_cells * part.width
        return sums.reshape(self._size, n_units)

    def _sparse_sums(self, part: Part, values: Array) -> Matrix:
        rows = part.cell * part.width + np.arange(part.width)[:, None]
        units = np.broadcast_to(self._units.cell, rows.shape)
        shape = (part.n_cells * part.width, self._units.n_cells)
        return sparse.csr_array(((part.columns * values).ravel(), (rows.ravel(), units.ravel())), shape)


@dataclass(frozen=True, eq=False)
class UnitMoments:
    """The matrix [[C, B], [B', D]], where D is diagonal."""

    others: Matrix  # C
    border: Matrix  # B
    weights: Array  # the diagonal of D

    @property
    def n_others(self) -> int:
        return self.border.shape[0]

    def diagonal(self) -> Array:
        return np.concatenate([self.others.diagonal(), self.weights])

    def __matmul__(self, right: Matrix) -> Matrix:
        if sparse.issparse(right):
            return self._as_sparse @ right
        top, bottom = right[: self.n_others], right[self.n_others :]
        by_unit = self.border.T @ top + (bottom.T * self.weights).T
        return np.concatenate([self.others @ top + self.border @ bottom, by_unit])

    @cached_property
    def _as_sparse(self) -> Matrix:
        others, border = sparse.csr_array(self.others), sparse.csr_array(self.border)
        return sparse.block_array([[others, border], [border.T, sparse.diags_array(self.weights)]], format="csr")

    @cached_property
    def reciprocals(self) -> Array:
        """One over each unit's weight, or 0 if it has none."""
        return 1 / np.where(self.weights > np.finfo(float).tiny, self.weights, np.inf)

    @cached_property
    def within(self) -> Array:
        """The cross-products of the other parts' columns about their units' means."""
        roots = np.sqrt(self.reciprocals)
        if sparse.issparse(self.border):
            scaled = self.border @ sparse.diags_array(roots)
            return dense(self.others) - dense(scaled @ scaled.T)
        within, step = dense(self.others).copy(), max(_RUN // self.n_others, 256)
        for start in range(0, len(roots), step):
            scaled = self.border[:, start : start + step] * roots[start : start + step]
            within -= scaled @ scaled.T
        return within

    def cross_within(self, columns: Matrix) -> Array:
        """Return the cross-products of the columns S `columns` about their units' means."""
        top = columns[: self.n_others]
        return top.T @ (top.T @ self.within).T
