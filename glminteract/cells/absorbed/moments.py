"""S'WS when the last part of S holds the units' indicators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import CHUNK, Array, Matrix, dense
from glminteract.cells.absorbed.operators import check_dense
from glminteract.cells.parts import Part

_DENSE_SUMS = 16  # for each slot: with more, a part's sums are mostly zeros, and sparse products are the quicker
_FEW_COLUMNS = 10  # with so many levels for each column, most of `within` would go unread
_RUN = 8 * CHUNK  # entries of B that are scaled at once, and stay in the cache for their product
_FEWEST_UNITS = 256  # in such a run, or adding up the products would take longer than forming them


class Border:
    """Sums of the other parts' columns by unit."""

    def __init__(self, parts: Sequence[Part], units: Part) -> None:
        self._parts, self._units = parts, units
        self._sizes = [part.n_cells * part.width for part in parts]

    @cached_property
    def _places(self) -> list[Array]:
        """For each part, where a slot's first column goes among that part's sums."""
        return [part.cell * (part.width * self._units.n_cells) + self._units.cell for part in self._parts]

    def _is_dense(self, size: int) -> bool:
        return size * self._units.n_cells <= _DENSE_SUMS * len(self._units.cell)

    def sums(self, values: Array) -> Matrix:
        """Sum the values times each column of the other parts (rows) in each unit (columns)."""
        if self._is_dense(sum(self._sizes)):
            return self._dense_sums(range(len(self._parts)), values)
        blocks = []
        for place, part in enumerate(self._parts):
            if self._is_dense(_DENSE_SUMS * part.n_cells):
                blocks.append(sparse.csr_array(self._dense_sums([place], values)))
            else:
                blocks.append(self._sparse_sums(part, values))
        return sparse.vstack(blocks, format="csr")

    def _dense_sums(self, chosen: Sequence[int], values: Array) -> Array:
        n_units = self._units.n_cells
        sums, start = np.zeros(sum(self._sizes[place] for place in chosen) * n_units), 0
        for place in chosen:
            for column, product in enumerate(self._parts[place].weighted(values)):
                np.add.at(sums[(start + column) * n_units :], self._places[place], product)
            start += self._sizes[place]
        return sums.reshape(-1, n_units)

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
    n_levels: int  # of a second large factor, whose indicators are the last of the other columns

    @property
    def n_others(self) -> int:
        return self.border.shape[0]

    @property
    def first_level(self) -> int:
        return self.n_others - self.n_levels

    @cached_property
    def links(self) -> Matrix:
        """The weight of each level (rows) in each unit (columns)."""
        return sparse.csr_array(self.border[self.first_level :])

    @cached_property
    def shares(self) -> Matrix:
        """The share of each unit's weight (rows) that is in each level (columns)."""
        return sparse.diags_array(self.reciprocals) @ self.links.T.tocsr()

    @cached_property
    def movers(self) -> Matrix:
        """The links of the units that have weight in several levels. The others say nothing of the levels' effects."""
        links = self.links.copy()
        is_mover = np.bincount(links.indices, links.data > 0, links.shape[1]) > 1
        links.data *= is_mover.take(links.indices)
        links.eliminate_zeros()
        return links

    @cached_property
    def level_squares(self) -> Array:
        """The sum of squares of each level's indicator about its units' means."""
        squares = self.movers.copy()
        squares.data *= np.maximum(1 - squares.data * self.reciprocals.take(squares.indices), 0)
        return squares @ np.ones(squares.shape[1])

    @cached_property
    def level_reciprocals(self) -> Array:
        return _reciprocals(self.level_squares)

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
        return _reciprocals(self.weights)

    @cached_property
    def within(self) -> Array:
        """The cross-products of the other parts' columns about their units' means."""
        roots = np.sqrt(self.reciprocals)
        if sparse.issparse(self.border):
            scaled = self.border @ sparse.diags_array(roots)
            return dense(self.others) - dense(scaled @ scaled.T)
        within, step = dense(self.others).copy(), max(_RUN // self.n_others, _FEWEST_UNITS)
        for start in range(0, len(roots), step):
            scaled = self.border[:, start : start + step] * roots[start : start + step]
            within -= scaled @ scaled.T
        return within

    def within_times(self, right: Array) -> Array:
        """Multiply by `within`, without forming it."""
        return self.others @ right - self.border @ ((self.border.T @ right) * self.reciprocals[:, None])

    def cross_within(self, columns: Matrix) -> Array:
        """Return the cross-products of the columns S `columns` about their units' means."""
        top = columns[: self.n_others]
        if top.shape[1] * _FEW_COLUMNS < self.n_levels:
            return top.T @ self.within_times(dense(top))
        check_dense((self.n_others,) * 2)
        return top.T @ (top.T @ self.within).T


def _reciprocals(weights: Array) -> Array:
    return 1 / np.where(weights > np.finfo(float).tiny, weights, np.inf)
