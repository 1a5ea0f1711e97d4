"""The sheets of estimates and of tests: which columns say something, and a paper's words for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glminteract.effects.description import Description
from glminteract.output.tables.sheets import Sheet, with_reasons_as_notes
from glminteract.output.text import footnotes, phrases

_TESTS = ["statistic", "p_value", "p_adjusted"]


def _details(table: pd.DataFrame) -> list[str]:
    """List what a table of many responses says about each, after its mean."""
    return list(table.columns[table.columns.get_loc("mean") + 1 :])


def sheet_of_estimates(description: Description, table: pd.DataFrame, cautions: Sequence[str]) -> Sheet:
    hide = []
    if description.method.df is not None:
        hide.append("df")
    if len(description.scales) == 1:
        hide.append("scale")
    if not description.is_tested:
        hide += _TESTS
    if description.is_many:
        hide += _details(table)
    elif "p_adjusted" in table and table["p_adjusted"].equals(table["p_value"]):
        hide.append("p_adjusted")
    frame, reasons = with_reasons_as_notes(table, hide)

    headings = {"estimate": phrases.heading(description)}
    if description.is_many:
        headings["mean"] = "Mean"
    variables = description.axes if description.is_of_means else description.axes[:-1]
    headings |= {column: phrases.axis_name(axis) for axis, column in zip(variables, description.columns, strict=False)}
    spellings = {"scale": {scale: description.measured(scale) for scale in description.scales}}
    if description.quantity == "additive":
        spellings["measure"] = phrases.MEASURES
    has_tests = bool(table["p_value"].notna().any())
    has_inference = has_tests or bool(table["conf_low"].notna().any())
    notes = [*reasons, *footnotes.footnotes(description, has_inference=has_inference, has_tests=has_tests), *cautions]
    is_ranked = description.is_many and "p_value" in frame
    return Sheet(footnotes.title(description), frame, notes, headings, description.coverage, is_ranked, spellings)


def sheet_of_tests(title: str, table: pd.DataFrame, notes: Sequence[str]) -> Sheet:
    is_many = "p_adjusted" in table
    hide = _details(table) if is_many else []
    df_resid, headings = table["df_resid"].dropna(), {"statistic": "Statistic"}
    if not np.isfinite(df_resid).any():
        hide.append("df_resid")
        headings["statistic"] = "Chi-square"
    elif np.isfinite(df_resid).all():
        headings["statistic"] = "F"
    if is_many:
        headings["mean"] = "Mean"
    frame, reasons = with_reasons_as_notes(table, hide, "No test")
    if "status" in frame:
        is_untested = (frame["status"] == "ok") & frame["p_value"].isna()
        frame = frame.assign(status=frame["status"].astype(object).mask(is_untested, "no test"))
    return Sheet(title, frame, [*reasons, *notes], headings, is_ranked=is_many)
