"""Values that are probably slips. Each is named to the user, and none is changed, since each may be meant."""

import re
import string
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, listing, warn
from glminteract.formula.values.levels import spelled_number

# How R, pandas, SAS, Stata, SQL and spreadsheets write a missing value. "None" and "Na" are often real levels.
_SPELLED = r"NA <NA> N/A n/a n.a. N.A. NaN nan NaT NULL null \N ? . .. -- --- #N/A #NULL! #NUM! #REF! #VALUE! #DIV/0!"
_MISSING = {*_SPELLED.split(), *(f".{letter}" for letter in string.ascii_lowercase)}
# A number in a dress that Python does not read, such as 3,25 or 12% or $1,200 or (0.5).
_DRESSED = re.compile(r"[-+(\u2212]?[$\u20ac\u00a3]?\d[\d.,' ]*[-)%\u20ac]?")
_DATE = re.compile(r"(\d\d?([-/. ])(\d\d?|[A-Za-z]{3,9})\2(\d\d|\d{4})|\d{4}([-/])\d\d\5\d\d)([ T]\d.*)?")
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_MOST_LEVELS = 20  # a column with more different fractions than this holds measurements
_MOST_COMPARED = 10_000  # more levels than this are identifiers, in which case and leading zeros often matter
_MOST_WORDS = 0.2  # a column with a larger share of words among its levels holds labels
_RARE = 0.05  # of the rows: text in no more than this is a stray among numbers, and not a level such as "control"


def not_numbers(values: list[Any]) -> list[Any]:
    """Pick the values that spell no number."""
    return [value for value in values if spelled_number(value) is None]


def _words_among_numbers(levels: list[Any]) -> list[Any]:
    """Pick the levels that spell no number, if at least half of the levels, and at least two, spell one."""
    words = not_numbers(levels)
    return words if len(levels) - len(words) >= max(len(words), 2) else []


def quoted(values: list[Any]) -> str:
    return listing(map(repr, values), most=5)


def refuse_measurements(name: str, factor: pd.Categorical) -> None:
    """Refuse measurements held as text, which would become a factor with a level for each value."""
    if len(factor.categories) <= _MOST_LEVELS:
        return
    levels = factor.categories.tolist()
    if all(_DATE.fullmatch(str(level)) for level in levels):
        message = (
            f"{name} holds dates stored as text, such as {levels[0]!r}. For a trend, convert it with pd.to_datetime; "
            f"write factor({name}) if its {len(levels):,} values are levels."
        )
        if len(levels) > len(factor) / 2:
            raise GlmInteractError(message)
        warn(message)
        return
    others = not_numbers(levels)
    odd = [level for level in others if not _DRESSED.fullmatch(str(level))]
    if len(odd) > _MOST_WORDS * len(levels):
        return
    if len(odd) == len(others) and not any((spelled_number(level) or 0) % 1 for level in levels):
        return  # whole numbers may be codes
    examples = f"beside {quoted(odd)}" if odd else f"such as {quoted(others[:1] or levels[:1])}"
    raise GlmInteractError(
        f"{name} holds numbers stored as text, {examples}. Convert it with "
        f"pd.to_numeric, or write factor({name}) if its {len(levels):,} values are levels."
    )


def refuse_strays(what: str, factor: pd.Categorical) -> None:
    """Refuse a column that must be numbers if a few words stand among them, and name the words."""
    odd = _words_among_numbers(factor.categories.tolist())
    if odd:
        raise GlmInteractError(
            f"{what} must be numbers, but holds {quoted(odd)}. Correct those cells, "
            'or make them missing with pd.to_numeric(..., errors="coerce").'
        )


def refuse_false_ranks(factor: pd.Categorical) -> None:
    """Refuse to number levels 1, 2, 3 where they spell numbers or dates that such ranks would misstate."""
    if factor.ordered:
        return
    words = list(map(str, factor.categories))
    refuse_strays("The column", factor)
    if words != sorted(words):  # someone chose this order
        return
    if any(map(_DATE.fullmatch, words)):
        raise GlmInteractError("Its dates could be read in more than one way. Convert them with pd.to_datetime.")
    numbers = [float(found[0]) for found in map(_DIGITS.search, words) if found]
    is_one_series = len({_DIGITS.sub("", word) for word in words}) == 1
    if all(map(_DRESSED.fullmatch, words)) or (is_one_series and numbers != sorted(numbers)):
        raise GlmInteractError(
            f"Its levels, such as {quoted(words[:3])}, hold numbers that 1, 2, 3 would misstate. "
            "Convert the column, or give the order with factor(..., levels=)."
        )


def warn_of_odd_levels(name: str, factor: pd.Categorical) -> None:
    """Name the levels that look like a missing value, like another level, or like a slip among numbers."""
    if factor.ordered or factor.categories.dtype.kind not in "OU":  # whoever ordered the levels has read them
        return
    levels = factor.categories.tolist()
    gaps = [level for level in levels if level in _MISSING]
    if "-" in levels and "+" not in levels:
        gaps.append("-")
    if gaps:
        warn(f"{name} holds {quoted(gaps)}, which is fitted as a level. If it means missing, replace it by None.")
    if len(levels) > _MOST_COMPARED:
        return
    twins = _twins(levels)
    if twins:
        groups = listing((" beside ".join(map(repr, group)) for group in twins), most=5)
        warn(f"{name} holds {groups}, which are kept apart. If they mean the same, spell them alike.")
    strays = [level for level in _strays(factor, levels) if level not in gaps]
    if strays:
        warn(
            f"{name} holds {quoted(strays)} among numbers, so it is read as a factor of {len(levels):,} levels. "
            "If it is a number, correct those cells and convert it with pd.to_numeric."
        )


def _twins(levels: list[Any]) -> list[list[Any]]:
    """Group the levels that differ only in case, in inner spaces, or in how they spell one number."""
    groups: dict[Any, list[Any]] = {}
    for level in levels:
        key = spelled_number(level)
        if key is None:
            key = " ".join(str(level).casefold().split())
        groups.setdefault(key, []).append(level)
    return [group for group in groups.values() if len(group) > 1]


def _strays(factor: pd.Categorical, levels: list[Any]) -> list[Any]:
    """Find the rare words in a column of numbers."""
    odd = _words_among_numbers(levels)
    if not odd:
        return []
    rows = np.count_nonzero(factor.isin(odd))
    return odd if rows <= max(_RARE * len(factor), 1) else []
