"""A table of subgroups as a journal lays it out, for the table and for its forest plot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glminteract.effects.description import Description
from glminteract.errors import listing, spell
from glminteract.output.tables import paper
from glminteract.output.tables.numbers import paper_p
from glminteract.output.tables.sheets import Sheet, tidy
from glminteract.output.text import footnotes, phrases


def fraction(events: float | None, total: float) -> str:
    return f"{total:,.12g}" if events is None else f"{events:,.12g}/{total:,.12g}"


def intervals(table: pd.DataFrame) -> list[str]:
    """Write each estimate with its interval, and in place of a missing one its status."""
    (column,) = paper.columns(table[["estimate", "conf_low", "conf_high"]], {}, None)
    return [text or status.replace("_", " ") for text, status in zip(column.cells, table["status"], strict=True)]


def interval_heading(description: Description) -> str:
    return f"{phrases.effect_name(description)} ({footnotes.percent(description)} CI)"


def number_columns(table: pd.DataFrame, description: Description) -> dict[str, list[str]]:
    """Return the counts of both arms, the effects and the tests as text, by their headings."""
    pairs = description.axes[-1].pairs
    arms = {"treated": spell(pairs[0][0]) if len(pairs) == 1 else "Treated", "control": spell(pairs[0][1])}
    if not isinstance(pairs[0][1], str):  # a bare 0 or True names nothing
        arms["control"] = f"{description.axes[-1].name} = {arms['control']}"
        if len(pairs) == 1:
            arms["treated"] = f"{description.axes[-1].name} = {arms['treated']}"
    has_events, columns = "events_treated" in table, {}
    for role, arm in arms.items():
        events = table[f"events_{role}"] if has_events else [None] * len(table)
        columns[f"{arm} ({'events/n' if has_events else 'n'})"] = list(map(fraction, events, table[f"n_{role}"]))
    columns[interval_heading(description)] = intervals(table)
    p_values = table["p_interaction"].where(table["variable"] != table["variable"].shift())
    columns["p for interaction"] = ["" if np.isnan(p) else paper_p(p) for p in p_values]
    return columns


def subgroup_sheet(table: pd.DataFrame, description: Description, cautions: Sequence[str]) -> Sheet:
    arms = description.axes[-1]
    is_first = table["variable"] != table["variable"].shift()
    keys = {"Variable": table["variable"].where(is_first, ""), "Level": table["level"].map(spell)}
    if len(arms.pairs) > 1:
        keys["Comparison"] = table["comparison"]
    adjusted = description.averaging.over_rows if description.averaging else ()
    outcome = description.outcome
    if description.base is None and description.averaging and description.averaging.offset == 0:
        outcome += " per unit of exposure"
    notes = [
        *tidy(table)[1],
        f"Effect: {phrases.effect_name(description).lower()} of {outcome}, {direction(description)}, with "
        f"{arms.name} set over each subgroup's own rows"
        + (f", adjusted for {listing(adjusted)}." if adjusted else "."),
        "The p for interaction tests that the effect, on this scale, is the same in all of a variable's subgroups. "
        "Neither it nor the intervals are adjusted for the number of subgroups.",
        footnotes.inference_note(description),
        *cautions,
    ]
    frame = pd.DataFrame(keys | number_columns(table, description))
    return Sheet(f"Effect of {arms.name} on {description.outcome}, by subgroup", frame, notes)


def direction(description: Description) -> str:
    pairs = description.axes[-1].pairs
    treated = spell(pairs[0][0]) if len(pairs) == 1 else "each arm"
    return f"{treated} {'minus' if description.base is None else 'over'} {spell(pairs[0][1])}"
