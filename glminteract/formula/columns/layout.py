"""Order the terms and code their factors, so that no two blocks span the same contrasts."""

import math
from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from patsy.redundancy import pick_contrasts_for_term

from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import FactorOperand
from glminteract.formula.columns.terms import Block, Term, lay_out
from glminteract.limits import check_limit

_CELLS_A_COLUMN = 4  # a product of many two-level factors has one column, but a table over all its cells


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
