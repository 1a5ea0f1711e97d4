"""A table of subgroups as a journal lays it out, for the table and for its forest plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.description import Description
from glminteract.errors import listing, spell
from glminteract.output.tables import paper
from glminteract.output.tables.numbers import paper_p
from glminteract.output.tables.sheets import Sheet, with_reasons_as_notes
from glminteract.output.text import footnotes, phrases


def _amount(value: float) -> str:
    """Write a count in full, and a fractional amount to one decimal or three digits."""
    if value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


def fractions(events: Any, totals: Any, at_risk: Any, words: tuple[str, str]) -> tuple[str, list[str]]:
    """Return a heading and each group's counts. `words` names the events and the totals."""
    if events is None:
        return "n", list(map(_amount, totals))
    heading = "/".join(words)
    if at_risk is not None:
        heading, totals = f"{words[0]}/at risk", at_risk
    return heading, [f"{_amount(top)}/{_amount(bottom)}" for top, bottom in zip(events, totals, strict=True)]


def intervals(table: pd.DataFrame) -> list[str]:
    """Write each estimate with its interval, and in place of a missing one its status."""
    (column,) = paper.columns(table[["estimate", "conf_low", "conf_high"]], {}, None)
    statuses = table["status"].replace("ok", "no estimate").str.replace("_", " ")
    return [text or status for text, status in zip(column.cells, statuses, strict=True)]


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
    columns = {}
    for role, arm in arms.items():
        events, totals, at_risk = (table.get(f"{kind}_{role}") for kind in ("events", "n", "at_risk"))
        heading, counts = fractions(events, totals, at_risk, ("events", "n"))
        columns[f"{arm} ({heading})"] = counts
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
    outcome = description.outcome
    if description.base is None and description.is_rate:
        outcome += " per unit of exposure"
    effect = f"{phrases.effect_name(description).lower()} of {outcome}, {direction(description)}"
    effect += f", with {arms.name} set over each subgroup's own rows"
    if description.averaging and description.averaging.over_rows:
        effect += f", adjusted for {listing(description.averaging.over_rows)}"
    notes = [
        *with_reasons_as_notes(table)[1],
        f"Effect: {effect}.",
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
