"""What a plot says in words: about its intervals, its gaps and the panels that it leaves out."""

from glminteract.effects.description import Description
from glminteract.output.text import footnotes

MOST_PANELS = 30
GAPS = {"not_estimable": "not estimable", "separated": "separated"}
ARROWS = "An arrow marks an interval without an end, and a filled one an estimate beyond the axis."


def panels_note(n_panels: int) -> str:
    if n_panels <= MOST_PANELS:
        return ""
    return f"The first {MOST_PANELS} of {n_panels:,} panels."


def interval_note(description: Description, marks: str) -> str:
    """Say what the intervals are, and what was averaged."""
    intervals = f"{marks}: {footnotes.interval_kind(description)} {footnotes.percent(description)} intervals."
    return " ".join([intervals, *footnotes.averaging_notes(description.averaging)])
