"""A table's columns as a paper prints them: ``0.45 (0.26, 0.80)``, ``< 0.001`` and headings in words."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from glminteract.errors import spell
from glminteract.output.formats.passages import NUMERIC, Column
from glminteract.output.tables import screen
from glminteract.output.tables.numbers import paper_decimals, paper_end, paper_number, paper_p

_HEADINGS = {
    "coefficient": "Coefficient",
    "contrast": "Contrast",
    "df_resid": "Residual df",
    "estimable_df": "Estimable df",
    "estimate": "Estimate",
    "measure": "Measure",
    "outcome": "Outcome",
    "p_adjusted": "Adjusted p",
    "p_interaction": "p for interaction",
    "p_value": "p",
    "quantity": "Quantity",
    "reason": "Reason",
    "response": "Response",
    "scale": "Scale",
    "statistic": "Statistic",
    "status": "Status",
    "std_error": "Standard error",
    "term": "Term",
}
_INTERVAL = ("estimate", "conf_low", "conf_high")
_IMPLIED = ("conf_low", "conf_high", "std_error", "statistic", "df")  # by an estimate with its interval


def _interval(numbers: list[float], decimals: int) -> str:
    estimate, low, high = numbers
    parts = []
    if not math.isnan(estimate):
        parts.append(paper_number(estimate, decimals))
    if not (math.isnan(low) or math.isnan(high)):
        parts.append(f"({paper_end(low, decimals, estimate)}, {paper_end(high, decimals, estimate)})")
    return " ".join(parts)


def _intervals(frame: pd.DataFrame) -> list[str]:
    """Write each estimate with its interval. The rows of one scale share their decimals."""
    numbers = frame[list(_INTERVAL)].to_numpy(float)
    decimals = np.zeros(len(frame), int)
    scales = frame["scale"].to_numpy() if "scale" in frame else np.zeros(len(frame))
    for scale in pd.unique(scales):
        decimals[scales == scale] = paper_decimals(*numbers[scales == scale].T)
    return [_interval(row, places) for row, places in zip(numbers.tolist(), decimals.tolist(), strict=True)]


def _numbers(name: str, frame: pd.DataFrame) -> list[str]:
    write = paper_p if name in screen.P_VALUES else f"{{:z{screen.column_format(name, frame)}}}".format
    cells = []
    for value in frame[name].tolist():
        if pd.isna(value):
            cells.append("")
        elif math.isinf(value):
            cells.append(paper_number(value, 0))
        else:
            cells.append(write(value))
    return cells


def _words(values: pd.Series) -> list[str]:
    if values.name == "status":
        values = values.astype(object).replace({"ok": "", "not_estimable": "not estimable"})
    return ["" if pd.isna(value) is True else spell(value) for value in values.tolist()]


def columns(frame: pd.DataFrame, headings: Mapping[str, str], level: float | None) -> list[Column]:
    """Lay out a frame. A column that neither we nor `headings` know keeps its name, which may be the user's."""
    has_intervals = set(_INTERVAL) <= set(frame)
    headings = _HEADINGS | dict(headings)
    result = []
    for name in frame.columns:
        heading = headings.get(name, name)
        if has_intervals and name in _IMPLIED:
            continue
        if has_intervals and name == "estimate":
            if frame["conf_low"].notna().any():
                heading += " (CI)" if level is None else f" ({100 * level:.4g}% CI)"
            result.append(Column(heading, _intervals(frame), is_numeric=True))
        elif frame[name].dtype.kind == "f":
            result.append(Column(heading, _numbers(name, frame), is_numeric=True))
        else:
            cells = _words(frame[name])  # which may be numbers that are written already
            result.append(Column(heading, cells, is_numeric=all(NUMERIC.fullmatch(cell) for cell in cells if cell)))
    return result
