"""The layout of an effect-modification table: strata down, exposures across, and the measures beneath."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.description import Axis, Description
from glminteract.errors import spell, spell_cell
from glminteract.output.results.subgroups import fractions, intervals
from glminteract.output.tables.sheets import Sheet, with_reasons_as_notes
from glminteract.output.text import footnotes, phrases


def _counted(description: Description, cells: pd.DataFrame) -> tuple[str, str]:
    """Name what is counted, and among what. The level that a model predicts may well be "control"."""
    if description.model.rate and "at_risk" not in cells:  # a row may have several events
        return "events", "n"
    event = description.model.event
    return "cases" if event in (None, "True") else f'"{event}"', "total"


def _against(axis: Axis, level: Any) -> str:
    """Name a comparison with its variable, since the exposure and the modifier may have the same levels."""
    return f"{axis.name} = {spell(level)} against {spell(axis.levels[0])}"


def modification_sheets(table: pd.DataFrame, description: Description, cautions: Sequence[str]) -> list[Sheet]:
    strata, exposures = description.axes[0].sources
    ratio, shape = phrases.effect_name(description), (len(strata.levels), len(exposures.levels))
    is_ratio = table["measure"].isin(["joint", "within_modifier", "within_exposure"])
    ratios = table[is_ratio].assign(text=intervals(table[is_ratio]))
    joint, within, across = (rows for _, rows in ratios.groupby("measure", sort=False))

    texts = np.array(["1 (reference)", *joint["text"][1:]]).reshape(shape)
    events = joint["cases"] if joint["cases"].notna().all() else None
    unit, counts = fractions(events, joint["total"], joint.get("at_risk"), _counted(description, joint))
    down = across["text"].to_numpy().reshape(shape[1], -1)
    last_rows = [_against(strata, level) for level in strata.levels[1:]]
    blank = [""] * len(last_rows)
    columns = {strata.name: [*map(spell, strata.levels), *last_rows]}
    for place, level in enumerate(exposures.levels):
        name = f"{exposures.name} = {spell(level)}"
        if joint["total"].notna().all():
            columns[f"{name}: {unit}"] = [*counts[place :: shape[1]], *blank]
        columns[f"{name}: {ratio.lower()}"] = [*texts[:, place], *down[place]]
    for level, cells in zip(exposures.levels[1:], within["text"].to_numpy().reshape(shape[0], -1).T, strict=True):
        columns[f"{_against(exposures, level)}, within strata"] = [*cells, *blank]
    by = f"{exposures.name} and {strata.name}"
    title = f"{ratio} ({footnotes.percent(description)} CI) of {description.outcome}, by {by}"
    cells_sheet = Sheet(title, pd.DataFrame(columns))

    names = phrases.MEASURES | {
        "multiplicative": f"Ratio of {phrases.plural(ratio.lower())} (multiplicative)",
        "reri": "RERI (additive)",
    }
    measures = table[~is_ratio]
    keys = {"measure": measures["measure"].map(names)}
    if len(measures) > len(names):
        keys |= {"exposure": measures["exposure"], "modifier": measures["modifier"]}
    frame = measures[["estimate", "conf_low", "conf_high", "p_value"]].assign(**keys)
    frame = frame[[*keys, "estimate", "conf_low", "conf_high", "p_value"]]
    notes = [
        *with_reasons_as_notes(table.iloc[1:])[1],
        *footnotes.meaning_notes(description),
        f"The reference cell is {spell_cell({axis.name: axis.levels[0] for axis in (exposures, strata)})}.",
        *footnotes.averaging_notes(description),
        footnotes.inference_note(description.as_logarithms),  # not all of the measures are ratios
        *cautions,
    ]
    headings = {"exposure": exposures.name, "modifier": strata.name}
    return [cells_sheet, Sheet("Measures of interaction", frame, notes, headings, description.level)]
