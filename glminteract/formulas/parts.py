"""Sums over the cells of one group of terms, whose numeric columns are made orthogonal within each cell."""

from functools import cached_property

import numpy as np

from glminteract.arrays import CHUNK, Array
from glminteract.errors import GlmInteractError


class Part:
    """Cells and numeric columns of rows in any order.

    The first column is constant. The given columns equal `triangle` times `columns` in each cell, so offsets
    and near-collinearity sit in the small triangles, and never enter a sum over rows.
    """

    def __init__(self, cell: Array, columns: Array, weights: Array) -> None:
        self.cell = cell
        self._prepare(int(cell.max()) + 1, columns, weights)

    def _prepare(self, n_cells: int, columns: Array, weights: Array) -> None:
        self.n_cells, self.columns, self.width = n_cells, columns, len(columns)
        self.triangle = np.ones((n_cells, 1, 1))
        if self.width == 1:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.moments(weights)
        if not np.isfinite(moments).all():
            raise GlmInteractError(
                "A term's values are too large to square (beyond 1e150). Change their units."
            )
        moments /= moments[:, :1, :1]
        size = np.sqrt(np.diagonal(moments, axis1=1, axis2=2))
        size = np.where(size > 0, size, 1)
        correlations = moments / size[:, :, None] / size[:, None, :]
        # Any invertible triangle is exact. The ridge keeps it so where a cell's columns are dependent.
        inner = np.arange(1, self.width)
        correlations[:, inner, inner] = 1 + 1e-13 * self.width
        self.triangle = np.linalg.cholesky(correlations) * size[:, :, None]
        self._substitute()

    def _substitute(self) -> None:
        for place in range(1, self.width):
            self.columns[place] -= self.times(self.triangle[:, place, :place])
            self.columns[place] /= self.triangle[:, place, place][self.cell]

    def times(self, coefficients: Array) -> Array:
        """Combine the first columns, with each cell's coefficients."""
        total = coefficients[:, 0][self.cell]
        for column, multipliers in zip(self.columns[1:], coefficients.T[1:], strict=False):
            total += column * multipliers[self.cell]
        return total

    def _sums(self, cell: Array, n_cells: int, values: Array) -> Array:
        products = (values * column if place else values for place, column in enumerate(self.columns))
        return np.stack([np.bincount(cell, product, n_cells) for product in products], axis=-1)

    def totals(self, values: Array) -> Array:
        """Sum the values in each cell."""
        return np.bincount(self.cell, values, self.n_cells)

    def sums(self, values: Array) -> Array:
        """Sum the values times each column, per cell."""
        return self._sums(self.cell, self.n_cells, values)

    def moments(self, weights: Array) -> Array:
        """Sum the weighted products of each two columns, per cell."""
        return np.stack(
            [self.sums(weights * column if place else weights) for place, column in enumerate(self.columns)],
            axis=1,
        )

    def cross(self, other: "Part", weights: Array) -> Array:
        """Sum the weighted products of this part's columns and another's, per pair of cells."""
        pair, n_pairs = self.cell * other.n_cells + other.cell, self.n_cells * other.n_cells
        sums = [
            self._sums(pair, n_pairs, weights * column if place else weights)
            for place, column in enumerate(other.columns)
        ]
        table = np.stack(sums, axis=-1).reshape(self.n_cells, other.n_cells, self.width, other.width)
        return table.transpose(0, 2, 1, 3).reshape(self.n_cells * self.width, -1)


class PanelPart(Part):
    """A part whose rows lie in panels of one height, each within one cell, so that BLAS does the sums."""

    def __init__(self, panel_cell: Array, columns: Array, weights: Array) -> None:
        self._panel_cell = panel_cell
        self._first_panels = np.flatnonzero(np.diff(panel_cell, prepend=-1))
        self._height = columns.shape[1] // len(panel_cell)
        step = max(CHUNK // (self._height * len(columns)), 1)
        self._chunks = [slice(start, start + step) for start in range(0, len(panel_cell), step)]
        self._prepare(len(self._first_panels), columns, weights)

    @cached_property
    def cell(self) -> Array:  # type: ignore[override]
        return self.spread(np.arange(self.n_cells))

    @property
    def _panels(self) -> Array:
        return self.columns.reshape(self.width, -1, self._height).transpose(1, 0, 2)

    def spread(self, values: Array) -> Array:
        """Give each slot its cell's value."""
        return np.repeat(values[self._panel_cell], self._height)

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self._first_panels * self._height)

    def _substitute(self) -> None:
        for chunk in self._chunks:
            panels, triangle = self._panels[chunk], self.triangle[self._panel_cell[chunk]]
            for place in range(1, self.width):
                earlier = (
                    triangle[:, None, place, :place] @ panels[:, :place]
                    if place > 1
                    else triangle[:, 1:2, :1]
                )
                panels[:, place] -= earlier[:, 0]
                panels[:, place] /= triangle[:, place, place, None]

    def times(self, coefficients: Array) -> Array:
        if self.width == 1:
            return self.spread(coefficients[:, 0])
        return (coefficients[self._panel_cell, None] @ self._panels).ravel()

    def sums(self, values: Array) -> Array:
        if self.width == 1:
            return self.totals(values)[:, None]
        return np.add.reduceat(
            (self._panels @ values.reshape(-1, self._height, 1))[..., 0], self._first_panels
        )

    def moments(self, weights: Array) -> Array:
        if self.width == 1:
            return self.totals(weights)[:, None, None]
        panels, weights = self._panels, weights.reshape(-1, 1, self._height)
        moments = np.empty((len(panels), self.width, self.width))
        for chunk in self._chunks:
            np.matmul(panels[chunk] * weights[chunk], panels[chunk].transpose(0, 2, 1), out=moments[chunk])
        return np.add.reduceat(moments, self._first_panels)


def panel_order(cell: Array) -> tuple[Array, Array, Array]:
    """Sort rows into panels. Return each slot's row, the slots that only pad, and each panel's cell."""
    counts = np.bincount(cell)
    tallest = int(np.clip(len(cell) // len(counts) // 2, 1, 2048))
    heights = np.unique(np.geomspace(1, tallest, 24).astype(int))
    height = heights[
        np.argmin((-(-counts // heights[:, None])).sum(axis=1) * (heights + 12))
    ]  # a panel costs 12 rows
    n_panels = -(-counts // height)
    order = np.argsort(
        cell.astype(np.min_scalar_type(len(counts))), kind="stable"
    )  # small integers sort in one pass
    ends, gaps = np.cumsum(counts), n_panels * height - counts
    after = np.repeat(ends, gaps)
    source = np.insert(order, after, order[after - 1]) if len(after) else order
    return source, after + np.arange(len(after)), np.repeat(np.arange(len(counts)), n_panels)
