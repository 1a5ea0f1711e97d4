"""Which terms share a part.

One part for all terms needs one pass over the slots, but its cells are every combination of all the factors, and
each cell has a row of M for every numeric column. A part for each term keeps M small, but each pair of parts costs
a pass. So a term joins a part whenever that leaves the cells few.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.columns.terms import Block
from glminteract.formula.spec import DesignSpec
from glminteract.formula.values.variables import Variable

_SMALL_MATRIX = 200_000  # entries of M that cost less than the overhead of a second part
_FEW_COLUMNS = 4  # numeric columns, whose products cost little however many cells there are
_ROWS_PER_SUM = 16  # with more columns, a cell needs so many rows for each, or its sums cost more than its rows


@dataclass(frozen=True)
class Plan:
    """The factors and numeric products of one part. The empty product is the constant."""

    factors: tuple[Variable, ...] = ()
    products: tuple[tuple[NumberOperand, ...], ...] = ((),)

    def adding(self, *blocks: Block) -> "Plan":
        factors = [*self.factors, *(factor.variable for block in blocks for factor in block.factors)]
        products = [*self.products, *(block.numbers for block in blocks)]
        return Plan(tuple(dict.fromkeys(factors)), tuple(dict.fromkeys(products)))

    def covers(self, block: Block) -> bool:
        return block.numbers in self.products and all(factor.variable in self.factors for factor in block.factors)

    def shares_number(self, block: Block) -> bool:
        """Tell whether one of the numeric columns is made from a variable of the block."""
        names = set(block.names)
        return any(not names.isdisjoint(operand.names) for product in self.products for operand in product)

    @cached_property
    def sizes(self) -> list[int]:
        return [factor.n_levels for factor in self.factors]

    @cached_property
    def widths(self) -> list[int]:
        """The number of columns in each product."""
        return [math.prod([len(operand.suffixes) for operand in product]) for product in self.products]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def n_cells(self) -> int:
        return math.prod(self.sizes)


def divide(whole: Plan, blocks: Sequence[Block], n_rows: int, n_columns: int, n_units: int = 1) -> list[Plan]:
    """Gather the blocks of a `whole` design into parts, the part with the most numeric columns first.

    `n_units` counts the cells of a further part, if there is one.
    """
    if n_units == 1 and min(whole.n_cells, n_rows) * whole.width * n_columns <= _SMALL_MATRIX:
        return [whole]
    # Two parts have a sum for each pair of their cells, and those should stay fewer than the rows.
    most_cells = min(math.sqrt(n_rows), n_rows / n_units) / 2
    if n_units == 1 and whole.n_cells <= most_cells and _is_filled(whole, n_rows):  # the loop below would find the same
        return [whole]
    plans: list[Plan] = []
    for block in sorted(blocks, key=lambda block: (not block.numbers, -math.prod(block.shape))):
        costs = {}
        for place, plan in enumerate(plans):
            if _has_room(plan, block, n_rows, most_cells) and (n_units == 1 or _stays_small(plan, block, most_cells)):
                # x and its powers belong together: only within a part is their near-collinearity undone exactly.
                costs[place] = (plan.adding(block).n_cells / plan.n_cells, not plan.shares_number(block))
        if costs:
            best = min(costs, key=costs.__getitem__)
            plans[best] = plans[best].adding(block)
        else:
            plans.append(Plan().adding(block))
    return sorted(plans, key=lambda plan: -plan.width)


def divide_beside_units(design: DesignSpec, n_rows: int) -> list[Plan]:
    """Give the units the last part to themselves, and a second large factor the part before."""
    assert design.units is not None
    others = [block for block in design.blocks if block is not design.units and block not in design.second]
    plans = divide(Plan(), others, n_rows, len(design.columns), design.units.shape[0]) or [Plan()]
    if design.second:
        plans.append(Plan().adding(*design.second))
    return [*plans, Plan().adding(design.units)]


def _stays_small(plan: Plan, block: Block, most_cells: float) -> bool:
    """Tell whether a block can join a part without multiplying its columns of S, which each have a sum by unit."""
    grown, alone = plan.adding(block), Plan().adding(block)
    apart = plan.n_cells * plan.width + alone.n_cells * alone.width
    return plan.shares_number(block) or grown.n_cells * grown.width <= max(apart, most_cells)


def _has_room(plan: Plan, block: Block, n_rows: int, most_cells: float) -> bool:
    grown, alone = plan.adding(block), Plan().adding(block)
    if plan.covers(block) or grown == alone:
        return True
    if grown.n_cells > max(plan.n_cells, alone.n_cells, most_cells):
        return False
    return _is_filled(grown, n_rows)


def _is_filled(plan: Plan, n_rows: int) -> bool:
    return plan.width <= _FEW_COLUMNS or plan.n_cells * plan.width * _ROWS_PER_SUM <= n_rows
