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
from glminteract.output.text.subgroups import UNADJUSTED, Reading


def _amount(value: float) -> str:
    """Write a count in full, and a fractional amount to one decimal or three digits."""
    if value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


def fractions(events: Any, totals: Any, at_risk: Any, words: tuple[str, str]) -> tuple[str, list[str]]:
    """Return a heading and each group's counts. `words` names the events and the totals."""
    if events is None:
        return words[1], list(map(_amount, totals))
    heading = "/".join(words)
    if at_risk is not None:
        heading, totals = f"{words[0]}/at risk", at_risk
    return heading, [f"{_amount(top)}/{_amount(bottom)}" for top, bottom in zip(events, totals, strict=True)]


def intervals(table: pd.DataFrame) -> list[str]:
    """Write each estimate with its interval, and in place of a missing one its status."""
    (column,) = paper.columns(table[["estimate", "conf_low", "conf_high"]], {}, None)
    statuses = table["status"].replace("ok", "no estimate").str.replace("_", " ")
    is_bare = table["estimate"].notna() & _lack_intervals(table)
    cells = zip(column.cells, is_bare, statuses, strict=True)
    return [f"{text} (no interval)" if bare else text or status for text, bare, status in cells]


def _lack_intervals(table: pd.DataFrame) -> pd.Series:
    return table[["conf_low", "conf_high"]].isna().any(axis=1)


def _arm_names(description: Description) -> dict[str, str]:
    arms = description.axes[-1]
    treated, control = arms.pairs[0]
    prefix = "" if isinstance(control, str) else f"{arms.name} = "  # a bare 0 or True names nothing
    names = {"treated": prefix + spell(treated), "control": prefix + spell(control)}
    if len(arms.pairs) > 1:
        names["treated"] = "Treated"
    return names


def effect_name(description: Description, reading: Reading) -> str:
    name = phrases.effect_name(description)
    if reading.per == 1:
        return name + phrases.rate_unit(description, description.scales[0])
    return f"{name} per {reading.per:,.10g}"


def number_columns(table: pd.DataFrame, description: Description, reading: Reading) -> list[tuple[str, str, list[str]]]:
    """Return the counts of both arms, the effects and the tests as text, each after its heading's two parts."""
    columns = []
    for role, arm in _arm_names(description).items():
        events, totals, at_risk = (table.get(f"{kind}_{role}") for kind in ("events", "n", "at_risk"))
        unit, counts = fractions(events, totals, at_risk, ("events", reading.counted))
        columns.append((arm, f"({unit})", counts))
    columns.append((effect_name(description, reading), f"({footnotes.percent(description)} CI)", intervals(table)))
    p_values = table["p_interaction"].where(table["variable"] != table["variable"].shift())
    return [*columns, ("p for", "interaction", ["" if np.isnan(p) else paper_p(p) for p in p_values])]


def subgroup_sheet(
    table: pd.DataFrame, description: Description, reading: Reading, averages: Sequence[str], cautions: Sequence[str]
) -> Sheet:
    arms = description.axes[-1]
    is_first = table["variable"] != table["variable"].shift()
    columns = {"Variable": table["variable"].where(is_first, ""), "Level": table["level"].map(spell)}
    if len(arms.pairs) > 1:
        columns["Comparison"] = table["comparison"]
    numbers = {f"{name} {unit}": cells for name, unit, cells in number_columns(table, description, reading)}
    notes = [
        *reason_notes(table),
        " ".join([_effect_note(description, reading), *averages]),
        "The p for interaction tests that the effect, on this scale, is the same in all of a variable's subgroups. "
        + UNADJUSTED,
        footnotes.inference_note(description),
        *cautions,
    ]
    return Sheet(f"Effect of {arms.name} on {description.outcome}, by subgroup", pd.DataFrame(columns | numbers), notes)


def reason_notes(table: pd.DataFrame) -> list[str]:
    """Say why rows lack an estimate or an interval. The table shows no standard errors, so it misses none."""
    is_ok = table["status"] == "ok"
    rows = table[~is_ok | _lack_intervals(table)]
    reasons = {
        reason: _with_variables(str(reason), list(own.unique())) for reason, own in rows.groupby("reason")["variable"]
    }
    return with_reasons_as_notes(rows.assign(reason=rows["reason"].map(reasons)), withheld="No interval")[1]


def _with_variables(reason: str, variables: Sequence[str]) -> str:
    """Say whose rows have a reason, unless it names them all."""
    if not reason or all(f"{variable} = " in reason for variable in variables):
        return reason
    return f"{reason} ({listing(variables)})"


def _effect_note(description: Description, reading: Reading) -> str:
    averaging = description.averaging
    assert averaging
    effect = f"{phrases.effect_name(description).lower()} of {description.outcome}, {direction(description)}"
    if reading.per != 1:
        effect += ", in percentage points" if reading.per == 100 else f", per {reading.per:,.10g}"
    effect += f", with {description.axes[-1].name} set over each subgroup's own rows"
    if averaging.over_rows:
        effect += f", adjusted for and averaged over {listing(averaging.over_rows)}"
    if averaging.weights and description.cancelled is None and (averaging.over_rows or not averaging.at):
        effect += f"; {averaging.weights}"
    notes = [*footnotes.geometric_notes(description), *footnotes.covariate_notes(description)]
    notes += [*offset_notes(description), *footnotes.meaning_notes(description)]
    if description.scales[0] == "odds_ratio" and averaging.over_rows and description.model.link == "logit":
        notes.append('For conditional odds ratios, use scale="link" and exp().')
    return " ".join([f"Effect: {effect}.", *notes])


def offset_notes(description: Description) -> list[str]:
    """Say what the offset is, unless the effects are ratios of rates, which are the same for any exposure."""
    if description.is_rate and description.base is not None:
        return []
    return footnotes.offset_notes(description)


def direction(description: Description) -> str:
    pairs = description.axes[-1].pairs
    treated = spell(pairs[0][0]) if len(pairs) == 1 else "each arm"
    return f"{treated} {'minus' if description.base is None else 'over'} {spell(pairs[0][1])}"
