"""Terms, and the blocks of columns that they expand into."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glminteract.arrays import Array, exact_product, joint_code
from glminteract.formula.derivatives import derivative
from glminteract.formula.expansion import multiply, product_names
from glminteract.formula.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.syntax.codings import Coding


class Points:
    """Places to evaluate a design: each variable's values, in arrays that broadcast together."""

    def __init__(self, values: Mapping[str, Array], known: Mapping[Operand, Array] | None = None) -> None:
        self.values = values
        self._known: dict[tuple[Operand, tuple[str, ...]], Array]
        self._known = {(operand, ()): array for operand, array in (known or {}).items()}

    def of(self, operand: Operand, wrt: tuple[str, ...] = ()) -> Array:
        if (operand, wrt) not in self._known:
            values = (
                derivative(operand, self.values, wrt) if isinstance(operand, NumberOperand) else operand.at(self.values)
            )
            self._known[operand, wrt] = values
        return self._known[operand, wrt]


@dataclass(frozen=True, eq=False)
class Term:
    """A product of operands, as the formula names it. The intercept has none."""

    label: str
    operands: tuple[Operand, ...]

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
    def _parent_names(self) -> list[list[str]]:
        suffixes: dict[Operand, Sequence[str]] = {operand: operand.suffixes for operand in self.numbers}
        suffixes |= {operand: coding.suffixes for operand, coding in zip(self.factors, self.codings, strict=True)}
        return [[operand.label + suffix for suffix in suffixes[operand]] for operand in self.operands]

    @property
    def width(self) -> int:
        return math.prod(map(len, self._parent_names))

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def column_names(self) -> list[str]:
        return product_names(self._parent_names) if self.operands else ["Intercept"]

    @cached_property
    def positions(self) -> Array:
        """The design's column for each numeric product (first axis) and each factor's coding column."""
        sizes = [len(names) for names in self._parent_names]
        grid = np.arange(self.start, self.start + self.width).reshape(sizes, order="F")
        axes = [self.operands.index(operand) for operand in (*reversed(self.numbers), *self.factors)]
        n_numbers = math.prod(len(operand.suffixes) for operand in self.numbers)
        return grid.transpose(axes).reshape(n_numbers, *(len(coding.suffixes) for coding in self.codings))

    def parents(self, points: Points) -> list[Array]:
        """Return each operand's columns at the points, columns first."""
        codings = dict(zip(self.factors, self.codings, strict=True))
        return [
            codings[operand].matrix.T[:, points.of(operand)]
            if isinstance(operand, FactorOperand)
            else points.of(operand)
            for operand in self.operands
        ]

    def cells(self, points: Points) -> Array:
        return joint_code([points.of(factor) for factor in self.factors], self.shape)

    def numeric(self, points: Points, wrt: tuple[str, ...] = ()) -> Array | None:
        """Return the numeric products, or their derivative by the product rule; None if that is zero."""
        total = None
        for owners in itertools.product(*([p for p in self.numbers if name in p.names] for name in wrt)):
            shares = [tuple(name for name, owner in zip(wrt, owners, strict=True) if owner is p) for p in self.numbers]
            product = multiply([points.of(operand, share) for operand, share in zip(self.numbers, shares, strict=True)])
            total = product if total is None else total + product
        return total

    def by_cell(self, coefficients: Array) -> Array:
        """Return the multiplier of each numeric product (rows) in each cell (columns)."""
        table = coefficients[self.positions]
        for coding in self.codings:
            table = np.tensordot(table, coding.matrix, axes=(1, 1))
        return table.reshape(len(table), -1)

    def by_column(self, sums: Array) -> Array:
        """Turn sums per group, numeric product and cell into sums of the block's columns, as in `positions`."""
        table = sums.reshape(*sums.shape[:2], *self.shape)
        for coding in self.codings:
            table = np.moveaxis(table, 2, -1)
            product = exact_product(table.reshape(-1, table.shape[-1]), coding.matrix)
            table = product.reshape(*table.shape[:-1], product.shape[1])
        return table

    def subspaces(self) -> Iterable[tuple[Operand, ...]]:
        """List the contrast spaces in the block: a factor coded in full also spans the term without it."""
        full = [f for f, c in zip(self.factors, self.codings, strict=True) if len(c.suffixes) >= len(f.levels)]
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
            addends.append(table[0][block.cells(points)])
        elif (numeric := block.numeric(points, wrt)) is not None:
            cells = block.cells(points)
            addends += [multipliers[cells] * column for multipliers, column in zip(table, numeric, strict=True)]
    return sum(sorted(addends, key=np.size), np.zeros(()))  # small ones first, before they broadcast
