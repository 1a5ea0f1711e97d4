"""Arithmetic and comparisons inside a formula, for the kinds of value whose Python operators would mislead.

Booleans count as 0 and 1. Dates keep pandas' arithmetic with each other, and are numbers of days beside a number. A
factor is compared by its levels, which are found as everywhere else, so that 2 and "2" agree.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.duals import Dual
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.values.dates import Clock, clock_of, in_days
from glminteract.formula.values.levels import TRUTHS, find_level, locate_levels, spelled_number, tidy
from glminteract.formula.values.table import as_factor

# Python's operators, by the names of their nodes in a syntax tree.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}
_EQUALITIES = ("Eq", "NotEq")


def as_number(values: Any) -> Any:
    """Let booleans compute as 0 and 1, and dates as days."""
    if isinstance(values, pd.Series | np.ndarray) and values.dtype.kind == "b":
        return values * 1
    return in_days(values)


def compute(sign: str, left: Any, right: Any, counts_booleans: bool) -> Any:
    """Apply an arithmetic operator. patsy and formulaic leave booleans to numpy, for which + is "or"."""
    clocks = clock_of(left), clock_of(right)
    if all(clocks) and sign not in ("Mult", "Pow"):
        return OPERATORS[sign](_as_pandas(left, clocks[1]), _as_pandas(right, clocks[0]))
    left = as_number(left) if counts_booleans else in_days(left)
    return OPERATORS[sign](left, in_days(right))


def _as_pandas(value: Any, other: Clock | None) -> Any:
    """Give a lone date the time zone of the dates that it meets."""
    clock = clock_of(value)
    if isinstance(value, pd.Series) or clock != Clock() or other is None or other.is_duration:
        return value
    return other.dates(np.array([other.day(value, "A date")]))[0]


def compare_values(sign: str, left: Any, right: Any, clock: Clock | None) -> Any:
    """Compare two values. `clock` is that of the dates that the comparison names, if it names any."""
    if _levels_of(right) is not None and _levels_of(left) is None:
        mirrored = {"Lt": "Gt", "LtE": "GtE", "Gt": "Lt", "GtE": "LtE"}.get(sign, sign)
        return compare_values(mirrored, right, left, clock)
    factor = _levels_of(left)
    if factor is not None:
        holds = pd.Series(_compare_levels(sign, factor, right))
        if isinstance(left, pd.Series):
            holds.index = left.index
        return holds
    return OPERATORS[sign](beside(left, right, clock), beside(right, left, clock))


def beside(value: Any, other: Any, clock: Clock | None = None) -> Any:
    """Read one of two values as the kind of thing that the other is. Dates come back as days."""
    if isinstance(other, pd.Series):
        clock = clock_of(other)
    is_single_date = isinstance(value, str) or (clock_of(value) and not isinstance(value, pd.Series))
    if clock is not None and is_single_date:
        return clock.day(value, "A comparison with dates")
    if isinstance(value, str) and _holds_numbers(other):
        number = TRUTHS.get(value, spelled_number(tidy(value)))
        if number is None:
            raise GlmInteractError(f"it compares numbers with the text {value!r}")
        return number
    return in_days(value)


def _holds_numbers(values: Any) -> bool:
    return isinstance(values, Dual) or (isinstance(values, pd.Series | np.ndarray) and values.dtype.kind in "biuf")


def _levels_of(values: Any) -> pd.Categorical | None:
    """Return a column of levels or of text as a Categorical; None for anything else."""
    if isinstance(values, Factor):
        return values.values
    if not isinstance(values, pd.Series | np.ndarray) or values.ndim != 1 or values.dtype.kind not in "OU":
        return None
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array
    return as_factor(series) if clock_of(series) is None else None


def _compare_levels(sign: str, factor: pd.Categorical, other: Any) -> Array:
    levels = factor.categories.tolist()
    is_single = not isinstance(other, pd.Series | np.ndarray | Factor)
    if sign not in _EQUALITIES and not factor.ordered:
        return _compare_sizes(sign, factor, other)
    if is_single and sign not in _EQUALITIES:
        return OPERATORS[sign](factor.codes, find_level(levels, other, "level"))
    codes, values = ([0], [other]) if is_single else pd.factorize(np.asarray(other))
    places = np.array([*locate_levels(levels, list(values)), -1])[codes]
    if sign in _EQUALITIES:
        is_equal = (factor.codes == places) & (places >= 0)
        return is_equal if sign == "Eq" else ~is_equal
    if (places < 0).any():
        raise TypeError("the two sides have different levels")
    return OPERATORS[sign](factor.codes, places)


def _compare_sizes(sign: str, factor: pd.Categorical, other: Any) -> Array:
    """Levels without an order of their own have that of the numbers or dates that they spell."""
    levels = pd.Series(factor.categories)
    sizes = pd.Series([spelled_number(level) for level in levels], dtype=float)
    if sizes.isna().any():
        clock = clock_of(levels) or Clock()
        try:
            sizes = clock.dates(clock.days(levels, "The factor"))
        except GlmInteractError:
            raise TypeError("its levels have no order; give them one with ordered(..., levels=)") from None
    return np.asarray(compare_values(sign, sizes.take(factor.codes).reset_index(drop=True), other, None))


def is_in(values: Any, choices: Any, clock: Clock | None) -> Any:
    """Tell which values are among the choices, as R's ``%in%`` does."""
    if isinstance(choices, str) or not np.iterable(choices):
        choices = [choices]
    factor = _levels_of(values)
    if factor is None:
        return np.isin(in_days(values), [beside(choice, values, clock) for choice in choices])
    places = [place for place in locate_levels(factor.categories.tolist(), list(choices)) if place >= 0]
    return np.isin(factor.codes, places)
