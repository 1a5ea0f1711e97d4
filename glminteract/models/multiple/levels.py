"""The user's own names for the levels of an outcome, which statsmodels holds as floats."""

import re
from typing import Any

import pandas as pd

from glminteract.errors import GlmInteractError
from glminteract.formula.rows import Rows

_CODES = re.compile(r"(?:I\()?(\w+)\.cat\.codes\)?")  # the only way to give a factor to MNLogit's formula


def one_level(response: str) -> GlmInteractError:
    return GlmInteractError(f"{response} has one level in the rows used, so there is nothing to model.")


def response_name(rows: Rows, response: str) -> str:
    """Return the column's name for the codes of a Categorical, and any other response as it is written."""
    coded = _CODES.fullmatch(response)
    if coded and rows.source and coded[1] in rows.source:
        return coded[1]
    return response


def outcome_levels(rows: Rows, response: str, values: list[Any]) -> list[Any]:
    """Turn the values of a response back into what its column holds."""
    assert rows.source
    name = response_name(rows, response)
    if name != response:
        categories = rows.source.series(name).cat.categories.tolist()
        return [categories[int(code)] for code in values]
    levels = pd.Index(values, tupleize_cols=False)
    if levels.dtype.kind != "f" or (levels % 1).any():
        return list(levels.tolist())
    if name in rows.source and rows.source.series(name).dtype.kind == "b":
        return list(levels.astype(bool).tolist())
    return list(levels.astype(int).tolist())
