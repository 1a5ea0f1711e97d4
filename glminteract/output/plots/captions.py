"""What a plot says in words: about its intervals, its gaps and the panels that it leaves out."""

import pandas as pd

from glminteract.effects.description import Description
from glminteract.output.text import footnotes, phrases

MOST_PANELS = 30
GAPS = {status: phrases.STATUSES[status] for status in ("not_estimable", "separated")}
ARROWS = "An arrow marks an interval without an end, and a filled one an estimate beyond the axis."


def panels_note(n_panels: int) -> str:
    if n_panels <= MOST_PANELS:
        return ""
    return f"The first {MOST_PANELS} of {n_panels:,} panels."


def estimate_notes(description: Description, table: pd.DataFrame, marks: str) -> list[str]:
    """Say what a plot's intervals are; or why it has none, or no estimate either, and what may give it some."""
    if table[["conf_low", "conf_high"]].notna().any(axis=None):
        return [interval_note(description, marks), *description.remedies]
    if not (table["status"] == "not_estimable").all():
        reasons = table["reason"][(table["reason"] != "") & (table["status"] != "not_estimable")]
        why = [f"No intervals: {reason}." for reason in reasons.head(1)]
        return [*why, *footnotes.averaging_notes(description), *description.remedies]
    notes, averaging = [f"Not estimable: {table['reason'].iloc[0]}.", *description.remedies], description.averaging
    is_averaged = averaging and averaging.kind != "observed" and (averaging.over_levels or averaging.over_rows)
    if is_averaged and not description.remedies:
        notes.append('Try average="observed", which averages over each group\'s own rows.')
    return notes


def interval_note(description: Description, marks: str) -> str:
    """Say what the intervals are, and what was averaged."""
    intervals = f"{marks}: {footnotes.interval_kind(description)} {footnotes.percent(description)} intervals."
    sentences = [intervals, *footnotes.averaging_notes(description)]
    if description.baseline:
        sentences.append(f"Relative to {phrases.cell(description.baseline)}.")
    if len(nulls(description)) > 1:
        sentences.append("Dashed: the margin of the test.")
    return " ".join(sentences)


def nulls(description: Description) -> list[float]:
    """List the value that rows are read against, if any, and then the ends of a test's margin."""
    hypothesis = description.hypothesis
    if hypothesis is None:
        is_against_zero = description.is_comparison and description.origin is None
        return [description.no_effect] if is_against_zero else []
    values = [hypothesis.null]
    if hypothesis.threshold and hypothesis.alternative != "greater":
        values.append(hypothesis.null - hypothesis.threshold)
    if hypothesis.threshold and hypothesis.alternative != "less":
        values.append(hypothesis.null + hypothesis.threshold)
    if description.base is None:
        return values
    return [description.base**value for value in values]
