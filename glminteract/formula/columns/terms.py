"""Terms, and the blocks of columns that they expand into."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glminteract.arrays import Array, joint_code
from glminteract.formula.columns.derivatives import derivative
from glminteract.formula.columns.expansion import multiply, product_names, product_places
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.syntax.codings import Coding


class Points:
    """Places to evaluate a design: each variable's values, in arrays that broadcast together."""

    def __init__(self, values: Mapping[str, Array], known: Mapping[Operand, Array] | None = None) -> None:
        self.values = values
        self._known: dict[tuple[Operand, tuple[str, ...]], Array]
        self._known = {(operand, ()): array for operand, array in (known or {}).items()}
        self._cells: dict[tuple[FactorOperand, ...], Array] = {}

    def of(self, operand: Operand, wrt: tuple[str, ...] = ()) -> Array:
        """Return an operand's values, or their derivative by each of `wrt`."""
        if (operand, wrt) not in self._known:
            if isinstance(operand, NumberOperand):
                self._known[operand, wrt] = derivative(operand, self.values, wrt)
            else:
                self._known[operand, wrt] = operand.at(self.values)
        return self._known[operand, wrt]

    def cells(self, factors: tuple[FactorOperand, ...]) -> Array:
        """Number each point's combination of these factors' levels."""
        if factors not in self._cells:
            sizes = [len(factor.levels) for factor in factors]
            self._cells[factors] = joint_code([self.of(factor) for factor in factors], sizes)
        return self._cells[factors]


@dataclass(frozen=True, eq=False)
class Term:
    """A product of operands, as the formula names it. The intercept has none."""

    label: str
    operands: tuple[Operand, ...]

    @staticmethod
    def of(operands: Sequence[Operand]) -> "Term":
        return Term(":".join(operand.label for operand in operands) or "Intercept", tuple(operands))

    @cached_property
    def factors(self) -> tuple[FactorOperand, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, FactorOperand))

    @cached_property
    def numbers(self) -> tuple[NumberOperand, ...]:
        return tuple(operand for operand in self.operands if isinstance(operand, NumberOperand))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The variables that the term involves."""
        return tuple(dict.fromkeys(name for operand in self.operands for name in operand.names))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor.levels) for factor in self.factors)

    @cached_property
    def keys(self) -> frozenset[Any]:
        return frozenset(operand.key for operand in self.operands)


@dataclass(frozen=True, eq=False)
class Block(Term):
    """Adjacent columns of a design: one coding column from each factor, times one column from each number.

    Nothing here forms the rows of the design. Coefficients become a table over the cells, and sums over
    rows are taken per cell first.
    """

    codings: tuple[Coding, ...]  # one for each of `factors`
    start: int
    term: Term

    @cached_property
    def _suffixes(self) -> list[Sequence[str]]:
        suffixes: dict[Operand, Sequence[str]] = {operand: operand.suffixes for operand in self.numbers}
        suffixes |= {operand: coding.suffixes for operand, coding in zip(self.factors, self.codings, strict=True)}
        return [suffixes[operand] for operand in self.operands]

    @cached_property
    def width(self) -> int:
        return math.prod(map(len, self._suffixes))

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def column_names(self) -> list[str]:
        if not self.operands:
            return ["Intercept"]
        return product_names([operand.label for operand in self.operands], self._suffixes)

    @cached_property
    def positions(self) -> Array:
        """The design's column for each numeric product (first axis) and each factor's coding column."""
        grid = np.asarray(self.start + product_places([len(suffixes) for suffixes in self._suffixes]))
        axes = [self.operands.index(operand) for operand in (*reversed(self.numbers), *self.factors)]
        n_numbers = math.prod(len(operand.suffixes) for operand in self.numbers)
        return grid.transpose(axes).reshape(n_numbers, *(len(coding.suffixes) for coding in self.codings))

    def parents(self, points: Points) -> list[Array]:
        """Return each operand's columns at the points, columns first."""
        codings = dict(zip(self.factors, self.codings, strict=True))
        parents = []
        for operand in self.operands:
            values = points.of(operand)
            if isinstance(operand, FactorOperand):
                values = codings[operand].of_codes(values)
            parents.append(values)
        return parents

    def cells(self, points: Points) -> Array:
        return points.cells(self.factors)

    def numeric(self, points: Points, wrt: tuple[str, ...] = ()) -> Array | None:
        """Return the numeric products, or their derivative by the product rule; None if that is zero."""
        total = None
        candidates = [[number for number in self.numbers if name in number.names] for name in wrt]
        for owners in itertools.product(*candidates):  # each way to hand every derivative to one of the numbers
            parents = []
            for number in self.numbers:
                share = tuple(name for name, owner in zip(wrt, owners, strict=True) if owner is number)
                parents.append(points.of(number, share))
            product = multiply(parents)
            total = product if total is None else total + product
        return total

    def by_cell(self, coefficients: Array) -> Array:
        """Return the multiplier of each numeric product (rows) in each cell (columns)."""
        table = coefficients[self.positions]
        for coding in self.codings:
            table = coding.to_levels(table)
        return table.reshape(len(table), -1)

    def by_column(self, sums: Array) -> Array:
        """Turn sums per group, numeric product and cell into sums of the block's columns, as in `positions`."""
        table = sums.reshape(*sums.shape[:2], *self.shape)
        for coding in self.codings:
            table = np.moveaxis(table, 2, -1)
            product = coding.to_columns(table.reshape(-1, table.shape[-1]))
            table = product.reshape(*table.shape[:-1], product.shape[1])
        return table

    def subspaces(self) -> Iterable[tuple[Operand, ...]]:
        """List the contrast spaces in the block: a factor coded in full also spans the term without it."""
        coded = zip(self.factors, self.codings, strict=True)
        full = [factor for factor, coding in coded if len(coding.suffixes) >= len(factor.levels)]
        for size in range(len(full), -1, -1):
            for dropped in itertools.combinations(full, size):
                yield tuple(operand for operand in self.operands if operand not in dropped)


def lay_out(specifications: Iterable[tuple[Term, Sequence[Operand], Sequence[Coding]]]) -> list[Block]:
    """Place blocks side by side, given each one's term, operands and codings."""
    blocks, start = [], 0
    for term, operands, codings in specifications:
        blocks.append(Block(term.label, tuple(operands), tuple(codings), start, term))
        start += blocks[-1].width
    return [block for block in blocks if block.width]


def linear_predictor(
    blocks: Sequence[Block], tables: Sequence[Array], points: Points, wrt: tuple[str, ...] = ()
) -> Array:
    """Evaluate the design times coefficients, given as each block's `by_cell` table, or its derivative."""
    addends = []
    for block, table in zip(blocks, tables, strict=True):
        if not block.numbers and not wrt:
            addends.append(table[0].take(block.cells(points), axis=0))
            continue
        numeric = block.numeric(points, wrt)
        if numeric is not None:
            cells = block.cells(points)
            addends += [own.take(cells, axis=0) * column for own, column in zip(table, numeric, strict=True)]
    first, *others = sorted(addends, key=np.size) or [np.zeros(())]  # small ones first, before they broadcast
    return sum(others, first)
