"""The levels of a factor: which values are one level, their order, and how a value that a user gives finds its level.

Values that look alike on a page are one level: text with and without spaces around it, and 1 beside "1". A blank is
missing. Values that look different stay apart, since "Aa" and "aa", or "1.1" and "1.10", may mean different things.
"""

import contextlib
import datetime
import re
import string
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import spell, unknown

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PADDED_CODE = re.compile(r"0\d")
# Spaces of no width and byte-order marks go; the spaces that do not break become plain ones.
_INVISIBLE = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\ufeff")
_PADDING = string.whitespace + "\0"  # exports of fixed width fill with either
_MOST_DIGITS = 100  # of a whole number: Python is slow to read far longer ones, and then refuses
TRUTHS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}


def tidy(value: Any) -> Any:
    """Return a value as a level: text without the characters that cannot be seen, or None for a blank."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if not isinstance(value, str):
        return value
    if not value.isascii():
        value = unicodedata.normalize("NFC", value.translate(_INVISIBLE)).strip()
    return value.strip(_PADDING) or None


def is_held_as_number(value: Any) -> bool:
    """Tell a value that is held as a number, NaN included, from text and booleans."""
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def spelled_number(value: Any) -> Any:
    """Return the number that a value is or spells, or None."""
    if not isinstance(value, str):
        return value if is_held_as_number(value) else None
    if value.isdecimal() and len(value) < _MOST_DIGITS:  # a long identifier keeps every digit
        return int(value)
    return float(value) if _NUMBER.fullmatch(value) else None


def factor_of(codes: Array, values: list[Any], *, has_order: bool = False, ordered: bool = False) -> pd.Categorical:
    """Make a factor from codes into distinct values, merging the values that are one level.

    With `has_order`, the values come in an order that someone may have chosen, and keep it.
    """
    levels = _as_levels(values)
    places = np.arange(len(levels))
    if levels != values or has_order:  # an Arrow dictionary may repeat a value, or hold a null
        places, distinct = pd.factorize(np.fromiter(levels, object, len(levels)))
        levels = distinct.tolist()
    order = list(range(len(levels)))
    if not has_order or (not ordered and _is_alphabetical(values)):
        order = _order(levels)
    # Each lookup ends in -1, which keeps a missing value missing.
    ranks = np.append(np.argsort(order), -1).astype(np.min_scalar_type(-len(levels) - 2))
    recoded = ranks[np.append(places, -1)].take(codes)
    categories = pd.Index([levels[place] for place in order], tupleize_cols=False)
    return pd.Categorical.from_codes(recoded, dtype=pd.CategoricalDtype(categories, ordered), validate=False)


def are_plain_words(values: list[Any]) -> bool:
    """Tell values that `factor_of` would leave as they are, since each is tidy text that starts with a letter."""
    return all(isinstance(value, str) and value[:1].isalpha() and tidy(value) == value for value in values)


def _as_levels(values: list[Any]) -> list[Any]:
    """Name each value's level. Where text stands among numbers or booleans, the text that spells one becomes it."""
    kinds = set(map(type, values))
    if kinds <= {int, float, bool, pd.Timestamp}:
        return values
    if kinds == {str} and "".join(values).isascii():  # the usual case, at three times the speed
        return [value.strip(_PADDING) or None for value in values]
    names = [tidy(value) for value in values]
    has_numbers = any(map(is_held_as_number, names))
    for place, name in enumerate(names):
        if isinstance(name, str):
            if bool in kinds and name in TRUTHS:
                names[place] = TRUTHS[name]
            elif has_numbers and spelled_number(name) is not None and not _PADDED_CODE.match(name):
                names[place] = spelled_number(name)
    return names


def _is_alphabetical(values: list[Any]) -> bool:
    """Tell the order that ``astype("category")`` leaves, which no one chose."""
    return all(isinstance(value, str) for value in values) and values == sorted(values)


def _order(levels: list[Any]) -> list[int]:
    """Sort the places of levels: numbers by size, however they are held, and then words by code point."""
    if not any(issubclass(kind, str) for kind in set(map(type, levels))):
        with contextlib.suppress(TypeError):  # values of kinds that do not compare are sorted as text
            return sorted(range(len(levels)), key=levels.__getitem__)
    words = list(map(str, levels))
    if all(map(str.isdecimal, words)):  # identifiers are often so, and many
        whole = np.array(words, dtype=float)
        if len(np.unique(whole)) == len(whole):
            return np.argsort(whole).tolist()
    alphabetical = sorted(range(len(levels)), key=words.__getitem__)
    if words[alphabetical[0]][0] > "9":  # none starts as a number does
        return alphabetical
    sizes, others = {}, []
    for place in alphabetical:
        size = spelled_number(levels[place])
        if size is not None:
            sizes[place] = size
        elif words[place][0].isdigit():  # such as "2-3", whose place among the numbers only the alphabet can find
            return alphabetical
        else:
            others.append(place)
    return sorted(sizes, key=sizes.__getitem__) + others


def locate_levels(levels: Sequence[Any], values: Sequence[Any]) -> list[int]:
    """Find each value's place among the levels, or -1. 4, 4.0, "4" and " 4" agree, as do a date and its spelling."""
    exact = {level: place for place, level in enumerate(levels)}
    values = [_plain(value) for value in values]
    places = [exact.get(value, -1) for value in values]
    if -1 not in places:
        return places
    tidied = [tidy(level) for level in levels]
    by_spelling = {spell(level): place for place, level in enumerate(tidied)}
    by_meaning: dict[Any, list[int]] = {}
    for place, level in enumerate(tidied):
        by_meaning.setdefault(_meaning(level, level), []).append(place)

    def locate(value: Any) -> int:
        if value is None:
            return -1
        if spell(value) in by_spelling:
            return by_spelling[spell(value)]
        found = by_meaning.get(_meaning(value, tidied[0]), []) if tidied else []
        if len(found) != 1 or (isinstance(value, str) and isinstance(tidied[found[0]], str)):
            return -1
        return found[0]

    for position, value in enumerate(values):
        if places[position] < 0:
            places[position] = locate(tidy(value))
    return places


def _plain(value: Any) -> Any:
    """Turn a numpy scalar into Python's, and a container, which is never a level, into its text."""
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.timedelta64):
        return pd.Timedelta(value)
    if isinstance(value, np.generic):
        return value.item()
    return value if pd.api.types.is_hashable(value) else str(value)


def _meaning(value: Any, example: Any) -> Any:
    """Read a value as the number, truth or date that it spells, given an example of the levels."""
    if isinstance(example, datetime.date) and isinstance(value, str | datetime.date):
        instant = pd.to_datetime(value, errors="coerce", format="ISO8601")
        zone = pd.Timestamp(example).tz
        return instant.tz_localize(zone, "NaT", "NaT") if instant.tz is None else instant
    number = spelled_number(value)
    return TRUTHS.get(value, value) if number is None else number


def find_level(levels: Sequence[Any], value: Any, what: str) -> int:
    """Find a value's place among the levels, or say that it has none."""
    (place,) = locate_levels(levels, [value])
    if place < 0:
        raise unknown(what, value, levels)
    return place
