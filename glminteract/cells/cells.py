"""The design, held by cells: products with it cost a few passes over the rows, however wide it is.

Every column of a design is a function of some factors' levels, times a numeric column. So X = S M, where S is
long but has few entries in a row, and M is small. Then X b = S (M b), and X'WX = M' (S'WS) M.

- A *part* is a group of terms, with their factors and numeric columns. Additive factors go into different parts.
- A *cell* is a combination of the levels of one part's factors. S has a column for each cell and numeric column.
- A *slot* is a row of S: one row of the data, or a weightless copy that pads a panel, or, in a design of factors
  alone, all the rows that share their levels. It holds its numeric values in the columns of its cell in each part.

For ``y ~ A * x`` with two levels, the columns are 1, b, x and b:x. There is one part, with the cells a and b:

    A  x        S: (a, 1) (a, x) (b, 1) (b, x)        M:  1  b  x  b:x
    a  3              1      3      0      0      (a, 1)  1  0  0   0
    b  5              0      0      1      5      (a, x)  0  0  1   0
                                                  (b, 1)  1  1  0   0
                                                  (b, x)  0  0  1   1
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense, distinct, joint_code
from glminteract.cells.absorbed.moments import Border, UnitMoments
from glminteract.cells.parts import Derive, PanelPart, Part, panel_order
from glminteract.cells.plans import Plan, divide, divide_beside_units
from glminteract.formula.columns.expansion import multiply
from glminteract.formula.columns.terms import Block
from glminteract.formula.rows import Rows
from glminteract.formula.syntax.codings import Indicators
from glminteract.formula.values.variables import Variable

_DENSE = 200  # below this side length, numpy's dense products beat the overhead of scipy's sparse ones
_SPARSE_COST = 100  # of one multiplication in a sparse product, against one in a dense product
# Merging rows pays if they fill this share of the combinations of levels. With this many rows it is worth a try anyway.
_FILLED, _MANY_ROWS = 0.25, 20_000


class Cells:
    """A model's rows, arranged in slots. With `collapse`, a design of factors alone merges equal rows."""

    def __init__(self, rows: Rows, weights: Array | None, *, collapse: bool = True) -> None:
        design = rows.design
        whole = Plan().adding(*design.blocks)
        codes = {factor: rows.values[factor] for factor in whole.factors}
        self._merged: Array | None = None  # which merged row each row went into
        self._count = len(rows)  # of rows, after merging
        if collapse and whole.width == 1 and len(rows) >= min(_FILLED * whole.n_cells, _MANY_ROWS):
            self._merged, levels = distinct(list(codes.values()), whole.sizes, len(rows))
            codes = dict(zip(whole.factors, levels, strict=True))
            self._count = len(levels[0]) if levels else 1
        if design.units is None:
            self._plans = divide(whole, design.blocks, self._count, len(design.columns))
        else:
            self._plans = divide_beside_units(design, self._count)
        self._second = design.second
        self._levels: list[dict[Variable, Array]] = []  # for each part, each factor's code in each cell
        cells = []
        for plan in self._plans:
            cell, levels = distinct([codes[factor] for factor in plan.factors], plan.sizes, self._count)
            cells.append(cell)
            self._levels.append(dict(zip(plan.factors, levels, strict=True)))
        self._slots, self._padding, panel_cells = panel_order(cells[0])
        self._n_slots = self._count + len(self._padding)
        self._copied = self._padding - self._padding % (self._n_slots // len(panel_cells))  # their panels' first slots
        self.is_weighted = weights is not None
        self.weights = self.total(weights)
        self.panels = PanelPart(panel_cells, self._numeric(rows, self._plans[0]), self.weights)
        self.parts: list[Part] = [self.panels]
        for plan, cell in zip(self._plans[1:], cells[1:], strict=True):
            self.parts.append(Part(self.pick(cell), self._numeric(rows, plan), self.weights))
        ends = [0, *itertools.accumulate(part.n_cells * part.width for part in self.parts)]
        self.spans = [slice(*pair) for pair in itertools.pairwise(ends)]  # each part's columns of S
        self.size = ends[-1]
        self.units = None if design.units is None else self.parts[-1]
        self._anchor = 0 if design.units is None else len(self.parts) - 1  # the part that holds the intercept

    def _numeric(self, rows: Rows, plan: Plan) -> Array:
        """Return a part's numeric columns, by slot."""
        columns = np.empty((plan.width, self._n_slots))
        columns[0] = 1
        place = 1
        for product in plan.products[1:]:
            for column in multiply([rows.operands[operand] for operand in product]):
                self._move(column, columns[place])
                place += 1
        return columns

    @property
    def is_collapsed(self) -> bool:
        return self._merged is not None

    @property
    def anchor(self) -> Part:
        """The part whose cells' means make the best first guess at a fit."""
        return self.parts[self._anchor]

    def pick(self, values: Array) -> Array:
        """Move values from rows to slots, when no rows are merged."""
        return self._move(values, np.empty(self._n_slots, values.dtype))

    def _move(self, values: Array, by_slot: Array) -> Array:
        by_slot[self._slots] = values  # reading in order and writing at random is faster than the reverse
        by_slot[self._padding] = by_slot[self._copied]
        return by_slot

    def total(self, values: Array | None) -> Array:
        """Sum the rows' values, or count the rows, in each slot."""
        if self._merged is not None:
            values = np.bincount(self._merged, values, self._count).astype(float)
        totals = np.ones(self._n_slots) if values is None else self.pick(values)
        totals[self._padding] = 0
        return totals

    def counts(self, repeats: Array | None) -> Array:
        """Count the observations in each slot."""
        return self.total(repeats) if self.is_weighted else self.weights

    def tabulate(self, values: Array, factors: Sequence[Variable]) -> Array:
        """Sum the slots' values for each combination of some factors."""
        shape = [factor.n_levels for factor in factors]
        for part, levels in zip(self.parts, self._levels, strict=True):
            if set(factors) <= levels.keys():  # this part's cells are fine enough, and far fewer than the slots
                totals = part.own_moments[:, 0, 0] if values is self.weights else part.totals(values)
                return _sum_by([levels[factor] for factor in factors], shape, totals)
        by_slot: dict[Variable, Array] = {}
        for part, levels in zip(self.parts, self._levels, strict=True):
            by_slot |= {factor: part.spread(levels[factor]) for factor in factors if factor in levels}
        return _sum_by([by_slot[factor] for factor in factors], shape, values)

    @cached_property
    def slot_of_row(self) -> Array:
        if self._merged is None:
            return self._slots
        if np.array_equal(self._slots, np.arange(self._count)):  # as with one part, which saves a pass over the rows
            return self._merged
        return self._slots[self._merged]

    @cached_property
    def is_numeric(self) -> Array:
        """Which rows of M belong to variation within a cell."""
        return np.concatenate([np.tile(np.arange(part.width) > 0, part.n_cells) for part in self.parts])

    def matrix(self, blocks: Sequence[Block]) -> Matrix:
        """Return M for these blocks: the design's own, or a submodel's."""
        if not blocks:
            return np.zeros((self.size, 0))
        entries = [entry for block in blocks for entry in self._entries(block)]
        rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
        shape = (self.size, sum(block.width for block in blocks))
        dense_work = shape[0] * shape[1] ** 2  # in forming M'M
        is_wide = dense_work > _DENSE**3 and dense_work > _SPARSE_COST * np.square(np.bincount(rows)).sum()
        if is_wide or self.units is not None:
            return sparse.csc_array((values, (rows, columns)), shape)
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix

    def _entries(self, block: Block) -> list[tuple[Array, Array, Array]]:
        """Return the rows, columns and values of a block's entries in M: its coding, times each cell's triangle."""
        place = next(place for place, plan in enumerate(self._plans) if plan.covers(block))
        if block in self._second:
            place = len(self._plans) - 2
        plan, part, levels = self._plans[place], self.parts[place], self._levels[place]
        column, cell, coded = _code_cells(block, levels, part.n_cells)
        positions = block.positions.reshape(len(block.positions), -1)
        first = sum(plan.widths[: plan.products.index(block.numbers)])
        values = part.triangle[cell, first : first + len(positions)] * coded[:, None, None]
        pieces = [(place, cell, column, values)]
        if place != self._anchor and not block.factors:
            # A number's offset goes to the intercept's part, which can cancel it before anything is squared.
            offsets = values[:, :, :1].mean(axis=0)
            values[:, :, :1] -= offsets
            every = np.arange(self.anchor.n_cells)
            if offsets.any():
                spread = np.broadcast_to(offsets, (len(every), *offsets.shape))
                pieces.append((self._anchor, every, np.zeros_like(every), spread))
        entries = []
        for place, cell, column, values in pieces:
            entry, number, inner = np.nonzero(values)
            rows = self.spans[place].start + cell[entry] * self.parts[place].width + inner
            entries.append((rows, positions[number, column[entry]], values[entry, number, inner]))
        return entries

    def by_part(self, values: Array) -> list[Array]:
        """Split values for the columns of S, along the first axis, into each part's cells by numeric columns."""
        pairs = zip(self.parts, self.spans, strict=True)
        return [values[span].reshape(part.n_cells, part.width, *values.shape[1:]) for part, span in pairs]

    def times(self, coefficients: Array) -> Array:
        """Return S c."""
        first, *others = self.by_part(coefficients)
        total = self.panels.times(first)
        for part, own in zip(self.parts[1:], others, strict=True):
            total += part.times(own)
        return total

    def sums(self, values: Array) -> Array:
        """Return S'v."""
        return np.concatenate([part.sums(values).ravel() for part in self.parts])

    def moments(self, weights: Array) -> Matrix:
        """Return S'WS."""
        if self.units is None:
            return self._moments(self.parts, weights)
        if np.array_equal(weights, self.weights):  # as in every step of a linear model
            return self._own_unit_moments
        return self._unit_moments(weights)

    def sweep(self, coefficients: Array, derive: Derive) -> tuple[Matrix, Array]:
        """Return S'WS and S'v, where `derive` turns S c into W and v for any run of slots."""
        if len(self.parts) > 1 or self.panels.width == 1:
            weights, values = derive(self.times(coefficients), slice(None))
            return self.moments(weights), self.sums(values)
        moments, sums = self.panels.sweep(self.by_part(coefficients)[0], derive)
        return _block_diagonal(moments, self.size <= _DENSE), sums.ravel()

    @cached_property
    def border(self) -> Border:
        return Border(self.parts[:-1], self.parts[-1])

    @cached_property
    def _own_unit_moments(self) -> UnitMoments:
        return self._unit_moments(self.weights)

    def _unit_moments(self, weights: Array) -> UnitMoments:
        border, first = self.border.sums(weights), self.panels
        constants = border[: first.n_cells * first.width : first.width]  # which add up to 1 in every slot
        n_levels = self.parts[-2].n_cells if self._second else 0
        return UnitMoments(self._moments(self.parts[:-1], weights), border, constants.sum(axis=0), n_levels)

    def _moments(self, parts: Sequence[Part], weights: Array) -> Matrix:
        is_dense = sum(part.n_cells * part.width for part in parts) <= _DENSE
        grid: list[list[Matrix]] = [[None] * len(parts) for _ in parts]
        for place, part in enumerate(parts):
            moments = part.own_moments if weights is self.weights else part.moments(weights)
            grid[place][place] = _block_diagonal(moments, is_dense)
        if len(grid) == 1:
            return grid[0][0]
        for (i, one), (j, other) in itertools.combinations(enumerate(parts), 2):
            between = one.cross(other, weights)
            grid[i][j] = between if is_dense else sparse.csr_array(between)
            grid[j][i] = grid[i][j].T
        if is_dense:
            return np.block(grid)
        return sparse.block_array(grid, format="csr")

    def rows(self, slots: Array | slice = slice(None)) -> Matrix:
        """Return rows of S, as a sparse array."""
        values = np.concatenate([part.columns[:, slots] for part in self.parts]).T
        places = [
            span.start + part.cell[slots, None] * part.width + np.arange(part.width)
            for part, span in zip(self.parts, self.spans, strict=True)
        ]
        starts = np.arange(len(values) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), np.hstack(places).ravel(), starts), (len(values), self.size))


def _code_cells(block: Block, levels: Mapping[Variable, Array], n_cells: int) -> tuple[Array, Array, Array]:
    """Return the coding column, the cell and the value wherever a block's factors code a cell by other than 0."""
    indicators = [coding for coding in block.codings if isinstance(coding, Indicators)]
    if indicators and len(indicators) == len(block.codings):
        own = []
        for factor, coding in zip(block.factors, indicators, strict=True):
            column_of_level = np.full(coding.n_levels, -1)
            column_of_level[coding.marked] = np.arange(len(coding.marked))
            own.append(column_of_level[levels[factor.variable]])
        cell = np.flatnonzero(np.min(own, axis=0) >= 0)
        columns = joint_code([each[cell] for each in own], [len(coding.marked) for coding in indicators])
        return columns, cell, np.ones(len(cell))
    coded = np.ones((1, n_cells))
    if block.factors:
        pairs = zip(block.factors, block.codings, strict=True)
        coded = multiply([coding.of_codes(levels[factor.variable]) for factor, coding in pairs][::-1])
    column, cell = np.nonzero(coded != 0)
    return column, cell, coded[column, cell]


def _sum_by(codes: Sequence[Array], shape: Sequence[int], values: Array) -> Array:
    return np.bincount(joint_code(codes, shape), values, math.prod(shape)).reshape(shape)


def _block_diagonal(blocks: Array, is_dense: bool) -> Matrix:
    count, width, _ = blocks.shape
    if is_dense:
        return (blocks[:, :, None, :] * np.eye(count)[:, None, :, None]).reshape(count * width, -1)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1)), (count * width,) * 2).tocsr()


def cross(left: Matrix, moments: Matrix, right: Matrix) -> Array:
    """Return the cross-products of the columns S `left` and S `right`."""
    return dense(left.T @ (moments @ right))
