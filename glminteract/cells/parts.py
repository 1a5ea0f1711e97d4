"""One part of S: the cells of some factors, and the numeric columns that vary within them.

A slot has one cell in each part, so a product with S is a sum by cell of each numeric column. Two things keep
those sums exact and fast.

Sums of squares lose the digits of a column with a large offset, or of two that are nearly collinear. So such
columns are first made orthonormal within each cell, and the small triangles that undo this go into M.

The first part holds the most numeric columns, so it decides the order of the slots. They lie in *panels* of one
height, each within one cell, and a sum by cell is a stack of small matrix products. A few panels at a time
fit in the cache, and `sweep` does all the work of a scoring step on them before it moves on.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from glminteract.arrays import CHUNK, Array, group_order
from glminteract.errors import GlmInteractError

# Given S c at a run of slots, and which run that is, return the slots' weights W and their values v.
Derive: TypeAlias = Callable[[Array, slice], tuple[Array, Array]]

_RIDGE = 1e-13  # for each column: outweighs the rounding of a correlation, where a cell's columns are dependent
_WELL_CONDITIONED = 0.05  # a triangle of correlations with a larger determinant costs three digits at most
_SYMMETRIC_WIDTH = 8  # above it, a symmetric product saves more than the roots of the weights cost
_VECTOR = 4  # columns that BLAS takes at once: 31 cost a third more than 32
_RUN = 8 * CHUNK  # values of the panels that are worked on at once; with fewer, Python's overhead shows
_TALLEST = 1024  # slots in a panel, which then stays in the cache
_N_HEIGHTS = 24  # that are tried, evenly spaced in their logarithm
_PANEL_COST = 12  # the overhead of a panel, in slots


class Part:
    """Cells and numeric columns of slots in any order.

    The first column is constant. In each cell, the given columns equal `triangle` times `columns`.
    """

    def __init__(self, cells: Array, columns: Array, weights: Array) -> None:
        self._cells, self.columns = cells, columns
        self.n_cells, self.width = int(cells.max()) + 1, len(columns)
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.moments(weights)
        if not np.isfinite(moments).all():
            raise GlmInteractError("A term's values are too large to square. Change their units.")
        mean_products = moments / moments[:, :1, :1]
        size = np.sqrt(np.diagonal(mean_products, axis1=1, axis2=2))
        scales = np.where(size > 0, size, 1)
        correlations = mean_products / scales[:, :, None] / scales[:, None, :]
        numeric = np.arange(1, self.width)
        correlations[:, numeric, numeric] = 1 + _RIDGE * self.width  # any invertible triangle is exact
        triangle = np.linalg.cholesky(correlations)
        determinants = triangle[:, numeric, numeric].prod(axis=1)
        if size.all() and (determinants > _WELL_CONDITIONED).all():
            self.triangle = np.broadcast_to(np.eye(self.width), moments.shape)
            self.own_moments = moments
        else:
            self.triangle = triangle * scales[:, :, None]
            self._substitute()
            self.own_moments = self.moments(weights)

    @property
    def cell(self) -> Array:
        """Each slot's cell."""
        return self._cells

    def _substitute(self) -> None:
        """Divide the columns by each cell's triangle, in place."""
        for place in range(1, self.width):
            self.columns[place] -= self.times(self.triangle[:, place, :place])
            self.columns[place] /= self.spread(self.triangle[:, place, place])

    def weighted(self, values: Array) -> Iterator[Array]:
        """Yield the values times each column."""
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
        return np.stack([self.totals(product) for product in self.weighted(values)], axis=1)

    def moments(self, weights: Array) -> Array:
        """Sum the weighted products of each two columns, per cell."""
        return np.stack([self.sums(product) for product in self.weighted(weights)], axis=1)

    def cross(self, other: "Part", weights: Array) -> Array:
        """Sum the weighted products of this part's columns and another's, per pair of cells."""
        pair, n_pairs = self.cell * other.n_cells + other.cell, self.n_cells * other.n_cells
        sums = []
        for weighted in other.weighted(weights):
            sums += [np.bincount(pair, product, n_pairs) for product in self.weighted(weighted)]
        table = np.reshape(sums, (other.width, self.width, self.n_cells, other.n_cells))
        return table.transpose(2, 1, 3, 0).reshape(self.n_cells * self.width, -1)


class PanelPart(Part):
    """A part whose slots lie in panels of one height, each within one cell, so that BLAS does the sums."""

    def __init__(self, panel_cells: Array, columns: Array, weights: Array) -> None:
        self._height = columns.shape[1] // len(panel_cells)
        self._by_cell = np.argsort(panel_cells, kind="stable")
        self._first = np.searchsorted(panel_cells[self._by_cell], np.arange(panel_cells.max() + 1))
        step = max(min(CHUNK, _RUN // len(columns)) // self._height, 1)
        self._chunks = [slice(start, start + step) for start in range(0, len(panel_cells), step)]
        super().__init__(panel_cells, columns, weights)

    @cached_property
    def cell(self) -> Array:
        return self.spread(np.arange(self.n_cells))

    @property
    def _panels(self) -> Array:
        return self.columns.reshape(self.width, -1, self._height).transpose(1, 0, 2)

    def _add_up(self, per_panel: Array) -> Array:
        """Sum the panels of each cell."""
        if per_panel.size < CHUNK:
            return np.add.reduceat(per_panel[self._by_cell], self._first)
        # A sparse product is slow to set up, but then five times as fast.
        members = sparse.csr_array((np.ones(len(per_panel)), self._by_cell, np.append(self._first, len(per_panel))))
        return (members @ per_panel.reshape(len(per_panel), -1)).reshape(-1, *per_panel.shape[1:])

    def _substitute(self) -> None:
        for chunk in self._chunks:
            panels, triangle = self._panels[chunk], self.triangle[self._cells[chunk]]
            for place in range(1, self.width):
                shares = triangle[:, None, place, :place]
                if place > 1:  # the first column is 1
                    shares = shares @ panels[:, :place]
                panels[:, place] -= shares[:, 0]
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
        panels, weights = self._panels, weights.reshape(-1, self._height)
        return self._add_up(np.concatenate([_products(panels[chunk], weights[chunk]) for chunk in self._chunks]))

    def sweep(self, coefficients: Array, derive: Derive) -> tuple[Array, Array]:
        """Return the `moments` and the `sums` that follow from `times`, reading each panel from memory once."""
        moments, sums, by_panel = [], [], coefficients[self._cells, None]
        for chunk in self._chunks:
            panels, slots = self._panels[chunk], slice(chunk.start * self._height, chunk.stop * self._height)
            weights, values = derive((by_panel[chunk] @ panels).ravel(), slots)
            sums.append(panels @ values.reshape(-1, self._height, 1))
            moments.append(_products(panels, weights.reshape(-1, self._height)))
        return self._add_up(np.concatenate(moments)), self._add_up(np.concatenate(sums)[..., 0])


def _products(panels: Array, weights: Array) -> Array:
    """Sum the weighted products of each two columns, per panel."""
    count, width, height = panels.shape
    if width <= _SYMMETRIC_WIDTH or weights.min() < 0:
        return (panels * weights[:, None]) @ panels.transpose(0, 2, 1)
    scaled = np.empty((count, width + -width % _VECTOR, height))
    np.multiply(panels, np.sqrt(weights)[:, None], out=scaled[:, :width])
    scaled[:, width:] = 0
    return (scaled @ scaled.transpose(0, 2, 1))[:, :width, :width]


def _best_height(counts: Array) -> int:
    """Choose the panels' height. Tall ones need more padding, and short ones more overhead."""
    tallest = min(counts.mean(), _TALLEST)
    heights = np.ceil(tallest ** (np.arange(_N_HEIGHTS) / (_N_HEIGHTS - 1))).astype(int)
    n_panels = np.ceil(counts / heights[:, None]).sum(axis=1)
    return int(heights[np.argmin(n_panels * (heights + _PANEL_COST))])


def panel_order(cell: Array) -> tuple[Array, Array, Array]:
    """Sort rows into panels. Return each row's slot, the slots that only pad, and each panel's cell."""
    order, counts = group_order(cell)
    height = _best_height(counts)
    n_panels = (counts + height - 1) // height
    panel_cells = np.repeat(np.arange(len(counts)), n_panels)
    sizes = np.full(len(panel_cells), height)
    sizes[np.cumsum(n_panels) - 1] -= n_panels * height - counts
    starts = np.cumsum(sizes) - sizes
    # Panels that start near one another in the data follow one another, so that moving rows hits the cache.
    sequence = np.argsort(order[starts], kind="stable")
    shifts = np.empty(len(sizes), np.intp)
    shifts[sequence] = np.arange(len(sizes)) * height - starts[sequence]
    in_order = np.repeat(shifts, sizes)
    in_order += np.arange(len(cell))
    slots = np.empty(len(cell), np.intp)
    slots[order] = in_order
    sizes = sizes[sequence]
    short = np.flatnonzero(sizes < height)
    panel, place = np.nonzero(np.arange(height) >= sizes[short, None])
    return slots, short[panel] * height + place, panel_cells[sequence]
