"""A table's cells for a terminal or a notebook: the columns of ``.table``, with their decimal points lined up."""

import math
from functools import partial

import numpy as np
import pandas as pd

from glminteract.errors import spell
from glminteract.output.tables.numbers import (
    LARGEST_PLAIN,
    MOST_DECIMALS,
    SMALLEST_PLAIN,
    magnitude,
    plain_format,
    sizes,
)

P_VALUES = ("p_value", "p_adjusted", "p_interaction")
_ESTIMATES = ("estimate", "std_error", "conf_low", "conf_high")
_NOISY = 1e15  # the last digits of a larger number mean nothing
_LEAST_P = 1e-300  # below this, a p-value is about to underflow
_ENDS = ("low", "high")


def _estimate_format(frame: pd.DataFrame) -> str:
    """Give estimates, errors and intervals the decimals that show three digits of the smallest error."""
    errors, estimates = sizes(frame["std_error"]), sizes(frame["estimate"])
    if len(errors):
        unit = errors.min()
    elif len(estimates):
        unit = np.median(estimates) / 10
    else:
        unit = 1  # for the interval of an infinite estimate
    decimals = max(2 - magnitude(unit), 0)
    if decimals > MOST_DECIMALS or estimates.max(initial=0) >= LARGEST_PLAIN:
        return ".3e"
    return f".{decimals}f"


def column_format(name: str, frame: pd.DataFrame) -> str:
    """Choose one format for a whole column of numbers."""
    if name in _ESTIMATES and set(_ESTIMATES) <= set(frame):
        return _estimate_format(frame)
    if name == "statistic":
        return ".2f" if sizes(frame[name]).max(initial=0) < LARGEST_PLAIN else ".3e"
    if name == "share" and "sign" in frame:
        return ".1%"
    if name in _ENDS:
        return plain_format(frame.filter(_ENDS).select_dtypes(float))
    if name in ("df", "df_resid"):  # estimated df that are equal in theory differ by an optimiser's tolerance
        return plain_format(frame[name].round(2))
    return plain_format(frame[name])


def _p_value(value: float) -> str:
    if value < _LEAST_P:
        return f"<{_LEAST_P}"
    if value < SMALLEST_PLAIN:
        return f"{value:.1e}"
    return f"{value:.4f}"


def _number(spec: str, value: float) -> str:
    if abs(value) >= _NOISY and spec.endswith("f"):
        return f"{value:.1e}"
    return format(value, f"z{spec}")


def _word(value: object) -> str:
    if value is None:
        return ""
    if pd.isna(value) is True:
        return "-"
    return spell(value)


def cells(name: str, frame: pd.DataFrame) -> list[str]:
    values = frame[name].tolist()
    if frame[name].dtype.kind != "f":
        return [_word(value) for value in values]
    write = _p_value if name in P_VALUES else partial(_number, column_format(name, frame))
    return ["-" if math.isnan(value) else write(value) for value in values]
