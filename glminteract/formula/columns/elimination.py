"""Which large factors the solver eliminates, rather than give them dense columns."""

from collections.abc import Sequence

from glminteract.formula.columns.terms import Block, Term
from glminteract.formula.syntax.codings import Indicators
from glminteract.limits import check_limit

# The solver eliminates the effects of an additive factor with more levels. With fewer, dense algebra is quick.
MANY_UNITS = 300
MANY_LEVELS = 400  # the same for a second absorbed factor, whose elimination takes iterations
_LEVELS_FOR_EACH_COLUMN = 20  # those iterations are repeated for each column that is left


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
