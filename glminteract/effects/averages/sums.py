"""Products with a design at a grid's points, without forming its rows.

A block's columns are a function of the cell times a number. So its coefficients become a table over the cells, and
weights are summed by cell and coded once at the end. A block whose factors are among another's, with the same
numbers, shares that block's table and its sums: A and B cost nothing beside A:B.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from glminteract.arrays import Array, per_total
from glminteract.effects.averages.chain_rule import Order
from glminteract.effects.averages.grid import Chunk
from glminteract.formula.columns.terms import Block


def sum_by(index: Array, values: Array, size: int) -> Array:
    """Sum values by an index, when the two broadcast together."""
    if index.shape[1] == 1:
        values = values.sum(axis=1, keepdims=True)
    index, values = np.broadcast_arrays(index, values)
    return np.bincount(index.ravel(), values.ravel(), size)


class BlockGroup:
    """The block with the most factors, and those that share its cells."""

    def __init__(self, widest: Block) -> None:
        self.widest, self.blocks = widest, [widest]
        self.n_cells = math.prod(widest.shape)

    def can_hold(self, block: Block) -> bool:
        return block.numbers == self.widest.numbers and set(block.factors) <= set(self.widest.factors)

    def _axes(self, block: Block) -> list[int]:
        """List where each of a block's factors stands among the widest block's."""
        return [self.widest.factors.index(factor) for factor in block.factors]

    def table(self, coefficients: Array) -> Array:
        """Return the multiplier of each numeric product (rows) in each cell (columns)."""
        total = np.zeros((len(self.widest.positions), *self.widest.shape))
        for block in self.blocks:
            axes = self._axes(block)
            own = block.by_cell(coefficients).reshape(-1, *block.shape).transpose(0, *(np.argsort(axes) + 1))
            total += own.reshape(-1, *(size if axis in axes else 1 for axis, size in enumerate(self.widest.shape)))
        return total.reshape(len(total), -1)

    def by_column(self, means: Array, jacobian: Array) -> None:
        """Add means by group, numeric product and cell to the means of the design's columns."""
        means = means.reshape(*means.shape[:2], *self.widest.shape)
        for block in self.blocks:
            own = np.einsum(means, [..., *range(len(self.widest.shape))], [..., *self._axes(block)])
            jacobian[:, block.positions.ravel()] += block.by_column(own).reshape(len(means), -1)


def group_blocks(blocks: Sequence[Block]) -> list[BlockGroup]:
    groups: list[BlockGroup] = []
    for block in sorted(blocks, key=lambda block: -len(block.factors)):
        holder = next((group for group in groups if group.can_hold(block)), None)
        if holder is None:
            groups.append(BlockGroup(block))
        else:
            holder.blocks.append(block)
    return groups


class ColumnSums:
    """Weighted sums of some blocks' columns, for each row of a grid."""

    def __init__(self, groups: Sequence[BlockGroup], n_rows: int) -> None:
        self._n_rows = n_rows
        self._sums = {group: np.zeros((len(group.widest.positions), n_rows * group.n_cells)) for group in groups}

    @property
    def size(self) -> int:
        """The most sums that one pass adds to. A chunk should have about as many points."""
        return max(sums.shape[1] for sums in self._sums.values())

    def add(self, chunk: Chunk, multipliers: Mapping[Order, Array]) -> None:
        """Add each multiplier times that derivative of the columns."""
        for group, table in self._sums.items():
            block = group.widest
            if not block.numbers:
                addends = [multipliers[()][None]] if () in multipliers else []
            else:
                derivatives = {order: block.numeric(chunk.points, order) for order in multipliers}
                addends = [multipliers[order] * each for order, each in derivatives.items() if each is not None]
            if not addends:
                continue
            index = chunk.group
            if block.factors:
                index = index * group.n_cells + block.cells(chunk.points)
            for place, sums in enumerate(table):
                sums += sum_by(index, reduce(add, (each[place] for each in addends)), len(sums))

    def means(self, totals: Array, n_columns: int) -> Array:
        """Return the weighted means of all the design's columns, with 0 for those of other blocks."""
        jacobian = np.zeros((self._n_rows, n_columns))
        for group, table in self._sums.items():
            sums = table.reshape(len(table), self._n_rows, group.n_cells).transpose(1, 0, 2)
            group.by_column(per_total(sums, totals[:, None, None]), jacobian)
        return jacobian
