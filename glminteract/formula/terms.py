"""Terms, and the blocks of columns that they expand into."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from patsy.redundancy import pick_contrasts_for_term

from glminteract.arrays import Array, joint_code
from glminteract.errors import GlmInteractError
from glminteract.formula.derivatives import derivative
from glminteract.formula.expansion import multiply, product_names, product_places
from glminteract.formula.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.syntax.codings import Coding, Indicators
from glminteract.limits import check_limit

# The solver eliminates the effects of an additive factor with more levels. With fewer, dense algebra is quick.
MANY_UNITS = 300
MANY_LEVELS = 400  # the same for a second absorbed factor, whose elimination takes iterations
_LEVELS_FOR_EACH_COLUMN = 20  # those iterations are repeated for each column that is left
_CELLS_A_COLUMN = 4  # a product of many two-level factors has one column, but a table over all its cells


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


def code_terms(terms: Sequence[Term], absorbed: Sequence[Term] = ()) -> list[Block]:
    """Order and code the terms as statsmodels does: each factor in full only where no margin covers it.

    Those that are `absorbed` do not count toward the limit on columns.
    """
    for term in terms:
        if term in absorbed:
            check_limit("cells", math.prod(term.shape), f"The term {term.label}", "Absorb a column that numbers them.")
        else:
            _check_size(term)
        _check_levels(term)
    keys = dict.fromkeys(operand.key for term in terms for operand in term.operands)
    place_of = {key: place for place, key in enumerate(keys)}
    numbers = frozenset(place_of[number] for term in terms for number in term.numbers)
    structure = tuple(tuple(place_of[operand.key] for operand in term.operands) for term in terms)
    specifications = []
    for place, is_full in _pick_codings(structure, numbers):
        operands, codings = [], []
        for operand in terms[place].operands:
            key = place_of[operand.key]
            if not isinstance(operand, FactorOperand):
                operands.append(operand)
            elif key in is_full:
                operands.append(operand)
                codings.append(operand.coding(full=True) if is_full[key] else operand.reduced)
        specifications.append((terms[place], operands, codings))
    blocks = lay_out(specifications)
    width = sum(block.width for block in blocks if block.term not in absorbed)
    check_limit("columns", width, "The model", "Leave out terms, or merge levels.")
    if not blocks:
        raise GlmInteractError("The model has no columns. Add a term, or keep the intercept.")
    return blocks


def find_units(blocks: Sequence[Block]) -> Block | None:
    """Find the largest additive factor, if it has many levels, and its columns give each level an effect of its own."""
    candidates = [block for block in blocks if len(block.operands) == len(block.factors) == 1]
    largest = max(candidates, key=lambda block: block.width, default=None)
    if largest is None or largest.shape[0] <= MANY_UNITS or not isinstance(largest.codings[0], Indicators):
        return None
    unit = largest.factors[0].key
    if any(unit in block.keys for block in blocks if block is not largest):
        return None  # a slope for each unit is as large as the effects, and is not eliminated
    has_intercept = any(not block.operands for block in blocks)
    if largest.width + has_intercept != largest.shape[0]:
        return None
    return largest


def find_second(blocks: Sequence[Block], units: Block | None, absorbed: Sequence[Term]) -> list[Block]:
    """Find the blocks that give effects to the levels of a second large absorbed term, if it is worth eliminating."""
    if units is None:
        return []
    others = [block for block in blocks if block is not units]
    candidates = [block for block in others if block.term in absorbed]
    if not candidates:
        return []
    largest = max(candidates, key=lambda block: block.width)
    own = [block for block in others if block.operands and block.keys <= largest.keys]
    n_levels = sum(block.width for block in own)
    if not all(isinstance(coding, Indicators) for block in own for coding in block.codings):
        return []
    return own if are_worth_eliminating(n_levels, sum(block.width for block in others) - n_levels) else []


def check_dense_columns(blocks: Sequence[Block], units: Block | None, absorbed: Sequence[Term]) -> None:
    """Refuse absorbed factors that are too large to stand beside those that are eliminated."""
    eliminated = [units, *find_second(blocks, units, absorbed)]
    width = sum(block.width for block in blocks if block not in eliminated)
    remedy = "Only the two largest absorbed terms may have any number of levels, and they need the intercept."
    check_limit("columns", width, "Beside what can be eliminated, the model", remedy)


def are_worth_eliminating(n_levels: int, n_others: int) -> bool:
    """Tell whether the effects of a second factor should be eliminated, beside so many other columns."""
    return n_levels > max(MANY_LEVELS, _LEVELS_FOR_EACH_COLUMN * n_others)


@lru_cache(maxsize=256)
def _pick_codings(terms: tuple[tuple[int, ...], ...], numbers: frozenset[int]) -> list[tuple[int, dict[int, bool]]]:
    """List the blocks by patsy's rule: each one's term, and for each of its factors whether it is coded in full."""
    by_numbers: dict[frozenset[int], list[int]] = {frozenset(): []}
    for place, term in enumerate(terms):
        by_numbers.setdefault(numbers.intersection(term), []).append(place)
    blocks = []
    for own_numbers, places in by_numbers.items():
        spanned: set[Any] = set()  # patsy adds each term's spaces to it
        for place in sorted(places, key=lambda place: len(terms[place])):
            for is_full in pick_contrasts_for_term(SimpleNamespace(factors=terms[place]), own_numbers, spanned):
                blocks.append((place, is_full))
    return blocks


def _check_size(term: Term) -> None:
    """Refuse a term before any of its codings is formed, since each takes the square of its levels."""
    widths = [max(size - 1, 1) for size in term.shape] + [len(operand.suffixes) for operand in term.numbers]
    remedy = "A column of identifiers is not a factor: leave it out, absorb it after a bar, or pass it as cluster=."
    check_limit("columns", math.prod(widths), f"The term {term.label}", remedy)
    check_limit("columns", math.prod(term.shape) / _CELLS_A_COLUMN, f"The term {term.label}", remedy)


def _check_levels(term: Term) -> None:
    for factor in term.factors:
        if len(factor.levels) < 2:
            raise GlmInteractError(
                f"{factor.label} has only the level {factor.levels[0]!r} in the rows used, so it has no effect "
                "to estimate. Leave it out of the formula."
            )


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
