"""The design, held by cells: products with it cost a few passes over the rows, however wide it is.

Every column is a function of the cell times a numeric column. So X = S M, where S holds each row's numeric
columns in its cell's place, and M is small. Terms are gathered into parts with few cells each, so that
additive factors do not multiply the cells.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense, distinct, joint_code
from glminteract.cells.parts import PanelPart, Part, panel_order
from glminteract.formula.expansion import multiply
from glminteract.formula.operands import NumberOperand
from glminteract.formula.rows import Rows
from glminteract.formula.terms import Block
from glminteract.formula.variables import Variable

# Below this side length, numpy's dense products beat the overhead of scipy's sparse ones.
_DENSE = 200


@dataclass
class _Plan:
    """The factors and numeric products of one part."""

    factors: list[Variable] = field(default_factory=list)
    products: list[tuple[NumberOperand, ...]] = field(default_factory=lambda: [()])

    def adding(self, block: Block) -> "_Plan":
        factors = dict.fromkeys([*self.factors, *(factor.variable for factor in block.factors)])
        return _Plan(list(factors), list(dict.fromkeys([*self.products, block.numbers])))

    @property
    def sizes(self) -> list[int]:
        return [len(factor.levels or []) for factor in self.factors]

    @cached_property
    def widths(self) -> list[int]:
        return [math.prod(len(operand.suffixes) for operand in product) for product in self.products]

    @property
    def cells(self) -> int:
        return math.prod(self.sizes)


def _plan(blocks: Sequence[Block], n_rows: int, n_columns: int) -> list[_Plan]:
    """Gather blocks into parts, the part with the most numeric columns first."""
    whole = _Plan()
    for block in blocks:
        whole = whole.adding(block)
    if min(whole.cells, n_rows) * sum(whole.widths) * n_columns <= 200_000:
        return [whole]

    def fits(plan: _Plan, block: Block) -> bool:
        grown, alone = plan.adding(block), _Plan().adding(block)
        if grown in (plan, alone):
            return True
        few_cells = grown.cells <= max(plan.cells, alone.cells, math.sqrt(n_rows) / 2)
        return few_cells and (sum(grown.widths) <= 4 or grown.cells * sum(grown.widths) * 16 <= n_rows)

    plans: list[_Plan] = []
    for block in sorted(blocks, key=lambda block: (not block.numbers, -math.prod(block.shape))):
        options = [place for place, plan in enumerate(plans) if fits(plan, block)]
        place = min(
            options, key=lambda place: plans[place].adding(block).cells / plans[place].cells, default=len(plans)
        )
        plans[place : place + 1] = [(plans[place] if options else _Plan()).adding(block)]
    return sorted(plans, key=lambda plan: -sum(plan.widths))


class Cells:
    """The training rows, arranged in slots.

    Rows are sorted by the first part's cell and padded with weightless copies. With `collapse`, a design of
    factors alone first merges the rows of each cell.
    """

    def __init__(self, rows: Rows, weights: Array | None, *, collapse: bool = True) -> None:
        design, self._operands = rows.design, rows.operands
        whole = _plan(design.blocks, 1, 0)[0]
        codes = {factor: rows.values[factor] for factor in whole.factors}
        count = len(rows)
        self._merged = None
        if collapse and len(whole.products) == 1 and min(whole.cells / 4, 20_000) <= count:
            self._merged, levels = distinct(list(codes.values()), whole.sizes, count)
            codes, count = dict(zip(whole.factors, levels, strict=True)), len(levels[0]) if levels else 1
        self._plans = _plan(design.blocks, count, len(design.columns))
        cells = [distinct([codes[factor] for factor in plan.factors], plan.sizes, count) for plan in self._plans]
        self._levels = [
            dict(zip(plan.factors, levels, strict=True)) for plan, (_, levels) in zip(self._plans, cells, strict=True)
        ]
        self._source, self._padding, panel_cells = panel_order(cells[0][0])
        self._count, self.is_weighted = count, weights is not None
        self.weights = self.total(weights)
        self.panels = PanelPart(panel_cells, self._numeric(self._plans[0]), self.weights)
        self.parts: list[Part] = [self.panels]
        for plan, (cell, _) in zip(self._plans[1:], cells[1:], strict=True):
            self.parts.append(Part(cell[self._source], self._numeric(plan), self.weights))
        ends = np.cumsum([0, *(part.n_cells * part.width for part in self.parts)])
        self._spans = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]
        self.size = int(ends[-1])

    def _numeric(self, plan: _Plan) -> Array:
        columns = np.empty((sum(plan.widths), len(self._source)))
        columns[0] = 1
        products = (
            column
            for product in plan.products[1:]
            for column in multiply([self._operands[operand] for operand in product])
        )
        for target, column in zip(columns[1:], products, strict=True):
            np.take(column, self._source, out=target, mode="clip")  # "clip" writes without a buffer
        return columns

    @property
    def is_collapsed(self) -> bool:
        return self._merged is not None

    def pick(self, values: Array) -> Array:
        """Move values from rows to slots, when no rows are merged."""
        return values.take(self._source)

    def total(self, values: Array | None) -> Array:
        """Sum the rows' values, or count the rows, in each slot."""
        if self._merged is not None:
            values = np.bincount(self._merged, values, self._count).astype(float)
        totals = np.ones(len(self._source)) if values is None else self.pick(values)
        totals[self._padding] = 0
        return totals

    def counts(self, repeats: Array | None) -> Array:
        """Count the observations in each slot."""
        return self.total(repeats) if self.is_weighted else self.weights

    def tabulate(self, values: Array, factors: Sequence[Variable]) -> Array:
        """Sum the slots' values for each combination of some factors, by cells if one part has them all."""
        shape = _Plan(list(factors)).sizes
        owners = {
            factor: (part, levels) for part, levels in zip(self.parts, self._levels, strict=True) for factor in levels
        }
        for part, levels in zip(self.parts, self._levels, strict=True):
            if set(factors) <= levels.keys():
                codes, values = [levels[factor] for factor in factors], part.totals(values)
                break
        else:
            codes = [owners[factor][1][factor][owners[factor][0].cell] for factor in factors]
        return np.bincount(joint_code(codes, shape), values, math.prod(shape)).reshape(shape)

    @cached_property
    def slot_of_row(self) -> Array:
        real = np.delete(np.arange(len(self._source)), self._padding)
        slots = np.empty(self._count, np.intp)
        slots[self._source[real]] = real
        if self._merged is None:
            return slots
        return self._merged if np.array_equal(slots, np.arange(self._count)) else slots[self._merged]

    @cached_property
    def is_numeric(self) -> Array:
        """Which rows of M belong to variation within a cell."""
        return np.concatenate([np.tile(np.arange(part.width) > 0, part.n_cells) for part in self.parts])

    def matrix(self, blocks: Sequence[Block]) -> Matrix:
        """Return M for these blocks: the design's own, or a submodel's."""
        entries = [self._entries(block) for block in blocks] or [(np.zeros(0, np.intp),) * 3]
        rows, columns, values = (np.concatenate(arrays) for arrays in zip(*entries, strict=True))
        shape = (self.size, sum(block.width for block in blocks))
        if shape[0] * shape[1] ** 2 > max(_DENSE**3, 100 * np.square(np.bincount(rows)).sum()):
            return sparse.csc_array((values, (rows, columns)), shape)
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix

    def _entries(self, block: Block) -> tuple[Array, Array, Array]:
        place = next(place for place, plan in enumerate(self._plans) if plan.adding(block) == plan)
        plan, part, levels = self._plans[place], self.parts[place], self._levels[place]
        parents = [
            coding.matrix.T[:, levels[factor.variable]]
            for factor, coding in zip(block.factors, block.codings, strict=True)
        ]
        coded = multiply(parents[::-1]) if parents else np.ones((1, part.n_cells))
        column, cell = np.nonzero(coded != 0)
        positions = block.positions.reshape(len(block.positions), -1)
        first = sum(plan.widths[: plan.products.index(block.numbers)])
        values = part.triangle[cell, first : first + len(positions)] * coded[column, cell, None, None]
        entry, number, inner = np.nonzero(values)
        rows = self._spans[place].start + cell[entry] * part.width + inner
        return rows, positions[number, column[entry]], values[entry, number, inner]

    def times(self, coefficients: Array) -> Array:
        """Return S c."""
        operands = (
            part.times(coefficients[span].reshape(-1, part.width))
            for part, span in zip(self.parts, self._spans, strict=True)
        )
        total = next(operands)
        for operand in operands:
            total += operand
        return total

    def sums(self, values: Array) -> Array:
        """Return S'v."""
        return np.concatenate([part.sums(values).ravel() for part in self.parts])

    def moments(self, weights: Array) -> Matrix:
        """Return S'WS."""
        grid: list[list[Matrix]] = [[None] * len(self.parts) for _ in self.parts]
        for place, part in enumerate(self.parts):
            moments = part.own_moments if weights is self.weights else part.moments(weights)
            grid[place][place] = _block_diagonal(moments, self.size <= _DENSE)
        for (i, one), (j, other) in itertools.combinations(enumerate(self.parts), 2):
            cross = one.cross(other, weights)
            grid[i][j] = cross if self.size <= _DENSE else sparse.csr_array(cross)
            grid[j][i] = grid[i][j].T
        if len(grid) == 1:
            return grid[0][0]
        return np.block(grid) if self.size <= _DENSE else sparse.block_array(grid, format="csr")

    def rows(self, slots: Array | slice = slice(None)) -> Matrix:
        """Return rows of S, as a sparse array."""
        values = np.concatenate([part.columns[:, slots] for part in self.parts]).T
        places = [
            span.start + part.cell[slots, None] * part.width + np.arange(part.width)
            for part, span in zip(self.parts, self._spans, strict=True)
        ]
        starts = np.arange(len(values) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), np.hstack(places).ravel(), starts), (len(values), self.size))


def _block_diagonal(blocks: Array, small: bool) -> Matrix:
    count, width, _ = blocks.shape
    if small:
        return (blocks[:, :, None, :] * np.eye(count)[:, None, :, None]).reshape(count * width, -1)
    return sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1)), (count * width,) * 2).tocsr()


def cross(left: Matrix, moments: Matrix, right: Matrix) -> Array:
    """Return the cross-products of the columns S `left` and S `right`."""
    return dense(left.T @ (moments @ right))
