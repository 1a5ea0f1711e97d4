"""Sums over the cells of one group of terms, whose numeric columns are made orthogonal within each cell if need be."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glminteract.arrays import CHUNK, Array
from glminteract.errors import GlmInteractError


class Part:
    """Cells and numeric columns of rows in any order.

    The first column is constant. The given columns equal `triangle` times `columns` in each cell, so offsets
    and near-collinearity sit in the small triangles, and never enter a sum over rows.
    """

    def __init__(self, cells: Array, columns: Array, weights: Array) -> None:
        self._cells, self.columns = cells, columns
        self.n_cells, self.width = int(cells.max()) + 1, len(columns)
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.moments(weights)
        if not np.isfinite(moments).all():
            raise GlmInteractError("A term's values are too large to square. Change their units.")
        totals = moments[:, :1, :1]
        size = np.sqrt(np.diagonal(moments / totals, axis1=1, axis2=2))
        units = np.where(size > 0, size, 1)
        correlations = moments / totals / units[:, :, None] / units[:, None, :]
        # Any invertible triangle is exact. The ridge keeps it so where a cell's columns are dependent.
        inner = np.arange(1, self.width)
        correlations[:, inner, inner] = 1 + 1e-13 * self.width
        triangle = np.linalg.cholesky(correlations)
        # The determinant bounds the condition number. Well-conditioned columns lose no digits as they are.
        if size.all() and (triangle[:, inner, inner].prod(axis=1) > 0.05).all():
            self.triangle, self.own_moments = np.broadcast_to(np.eye(self.width), moments.shape), moments
        else:
            self.triangle = triangle * units[:, :, None]
            self._substitute()
            self.own_moments = self.moments(weights)

    @property
    def cell(self) -> Array:
        """Each slot's cell."""
        return self._cells

    def _substitute(self) -> None:
        for place in range(1, self.width):
            self.columns[place] -= self.times(self.triangle[:, place, :place])
            self.columns[place] /= self.spread(self.triangle[:, place, place])

    def _weighted(self, values: Array) -> Iterator[Array]:
        yield values
        yield from (values * column for column in self.columns[1:])

    def spread(self, values: Array) -> Array:
        """Give each slot its cell's value."""
        return values.take(self._cells)

    def totals(self, values: Array) -> Array:
        """Sum the values in each cell."""
        return np.bincount(self._cells, values, self.n_cells)

    def times(self, coefficients: Array) -> Array:
        """Combine the first columns, with each cell's coefficients."""
        total = self.spread(coefficients[:, 0])
        for column, multipliers in zip(self.columns[1:], coefficients.T[1:], strict=False):
            total += column * self.spread(multipliers)
        return total

    def sums(self, values: Array) -> Array:
        """Sum the values times each column, per cell."""
        return np.stack([self.totals(product) for product in self._weighted(values)], axis=1)

    def moments(self, weights: Array) -> Array:
        """Sum the weighted products of each two columns, per cell."""
        return np.stack([self.sums(product) for product in self._weighted(weights)], axis=1)

    def cross(self, other: "Part", weights: Array) -> Array:
        """Sum the weighted products of this part's columns and another's, per pair of cells."""
        pair, n_pairs = self.cell * other.n_cells + other.cell, self.n_cells * other.n_cells
        sums = [[np.bincount(pair, both, n_pairs) for both in self._weighted(one)] for one in other._weighted(weights)]
        table = np.reshape(sums, (other.width, self.width, self.n_cells, other.n_cells))
        return table.transpose(2, 1, 3, 0).reshape(self.n_cells * self.width, -1)


class PanelPart(Part):
    """A part whose slots lie in panels of one height, each within one cell, so that BLAS does the sums."""

    def __init__(self, panel_cells: Array, columns: Array, weights: Array) -> None:
        self._height = columns.shape[1] // len(panel_cells)
        self._by_cell = np.argsort(panel_cells, kind="stable")
        self._first = np.flatnonzero(np.diff(panel_cells[self._by_cell], prepend=-1))
        step = max(2 * CHUNK // (self._height * len(columns)), 1)
        self._chunks = [slice(start, start + step) for start in range(0, len(panel_cells), step)]
        super().__init__(panel_cells, columns, weights)

    @cached_property
    def cell(self) -> Array:
        return self.spread(np.arange(self.n_cells))

    @property
    def _panels(self) -> Array:
        return self.columns.reshape(self.width, -1, self._height).transpose(1, 0, 2)

    def _add_up(self, per_panel: Array) -> Array:
        return np.add.reduceat(per_panel[self._by_cell], self._first)

    def _substitute(self) -> None:
        for chunk in self._chunks:
            panels, triangle = self._panels[chunk], self.triangle[self._cells[chunk]]
            for place in range(1, self.width):
                shares = triangle[:, None, place, :place]
                panels[:, place] -= (shares @ panels[:, :place] if place > 1 else shares)[:, 0]
                panels[:, place] /= triangle[:, place, place, None]

    def spread(self, values: Array) -> Array:
        return np.repeat(values[self._cells], self._height)

    def totals(self, values: Array) -> Array:
        return self._add_up(values.reshape(-1, self._height) @ np.ones(self._height))

    def times(self, coefficients: Array) -> Array:
        if self.width == 1:
            return super().times(coefficients)
        return (coefficients[self._cells, None] @ self._panels).ravel()

    def sums(self, values: Array) -> Array:
        if self.width == 1:
            return super().sums(values)
        return self._add_up((self._panels @ values.reshape(-1, self._height, 1))[..., 0])

    def moments(self, weights: Array) -> Array:
        if self.width == 1:
            return super().moments(weights)
        panels, weights = self._panels, weights.reshape(-1, 1, self._height)
        moments = np.empty((len(panels), self.width, self.width))
        for chunk in self._chunks:
            if self.width > 8:  # a symmetric product halves the work, which then outweighs the roots
                left = right = panels[chunk] * np.sqrt(weights[chunk])
            else:
                left, right = panels[chunk] * weights[chunk], panels[chunk]
            np.matmul(left, right.transpose(0, 2, 1), out=moments[chunk])
        return self._add_up(moments)


def panel_order(cell: Array) -> tuple[Array, Array, Array]:
    """Sort rows into panels. Return each slot's row, the slots that only pad, and each panel's cell."""
    counts = np.bincount(cell)
    heights = np.ceil(min(len(cell) / len(counts), 1024) ** np.linspace(0, 1, 24)).astype(int)
    panels = -(-counts // heights[:, None])
    best = np.argmin(panels.sum(axis=1) * (heights + 12))  # a panel costs about as much as 12 rows
    height, panel_cells = heights[best], np.repeat(np.arange(len(counts)), panels[best])
    order = np.argsort(cell.astype(np.min_scalar_type(len(counts))), kind="stable")  # small integers sort fast
    ends, taken = np.cumsum(counts), np.cumsum(panels[best]) - panels[best]
    starts = (ends - counts - taken * height)[panel_cells] + np.arange(len(panel_cells)) * height
    # Panels that start near one another in the data follow one another, so that moving rows hits the cache.
    sequence = np.argsort(order[starts], kind="stable")
    starts, panel_cells = starts[sequence], panel_cells[sequence]
    source = sliding_window_view(np.append(order, np.zeros(height, np.intp)), height)[starts]
    short = np.flatnonzero(starts + height > ends[panel_cells])
    panel, place = np.nonzero(starts[short, None] + np.arange(height) >= ends[panel_cells[short], None])
    source[short[panel], place] = source[short[panel], 0]
    return source.ravel(), short[panel] * height + place, panel_cells
