"""A table of estimates in plain sentences, with the remarks that guard against misreading it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.curves import Crossing
from glminteract.effects.description import Description
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import footnotes, phrases
from glminteract.output.text.crossings import crossing_sentences
from glminteract.output.text.summaries import Scale

OPEN = "A large p-value leaves the question open: it does not show that there is no {}."
_INTERVALS = {
    "simultaneous": "The intervals are simultaneous.",
    "pointwise": "The p-values are adjusted for multiple comparisons, and the intervals are not.",
}
_MIXED = (
    "A result that is clear in one group and not in another does not show that the groups differ; "
    "gi.interaction tests that."
)


def _scale_change(description: Description) -> str:
    """Warn against reading link-scale changes as changes in the mean."""
    model = description.model
    if model.link == "identity" or description.scales[0] != "link" or not description.is_comparison:
        return ""
    if description.base is not None:
        return "A ratio of odds is not a ratio of probabilities." if model.link == "logit" else ""
    mean = "probability" if model.is_probability else f"the mean of {description.outcome}"
    scale, opposite = phrases.scale_adjective(description, "link"), ", and run the other way" * model.is_falling
    return f"Changes on the {scale} scale are not changes in {mean}{opposite}."


def _disagreement(link: Scale, response: Scale) -> list[str]:
    """Point out the rows whose sign, or whose verdict, depends on the scale."""
    description = link.description
    if not description.is_interaction or description.hypothesis:
        return []
    first, second = (f"the {phrases.scale_adjective(description, s.name)} scale" for s in (link, response))
    before, after = (scale.table["status"].to_numpy() for scale in (link, response))
    turn = -1 if description.model.is_falling else 1  # under a falling link, opposite signs agree
    is_reversed = (before == "ok") & (after == "ok") & (turn * link.sign * response.sign < 0)
    signs = {1: "positive", -1: "negative"}
    kinds = {
        f"{signs[sign]} on {first} but {signs[-turn * sign]} on {second}": is_reversed & (link.sign == sign)
        for sign in signs
    } | {
        f"zero on {first} by the model's form, but not on {second}": (before == "fixed") & (after == "ok"),
        f"clear on {first} but not on {second}": link.is_clear & response.is_open,
        f"clear on {second} but not on {first}": link.is_open & response.is_clear,
    }
    found = [f"{_which(link, np.flatnonzero(mask))} is {words}" for words, mask in kinds.items() if mask.any()]
    lesson = "An interaction belongs to a scale, so say which one you mean."
    return [f"The two scales disagree: {'; '.join(found)}.", lesson] if found else []


def _which(scale: Scale, rows: Any) -> str:
    if len(scale.table) == 1:
        return "the interaction"
    keys = [scale.table[column].iloc[rows[0]] for column in scale.description.columns]
    first = ", ".join(map(phrases.level, keys))
    return f"the interaction in the row ({first})" + f" and {len(rows) - 1:,} more" * (len(rows) > 1)


def _cautions(description: Description, scales: Sequence[Scale]) -> list[str]:
    """Guard against the usual misreadings."""
    is_open = any(scale.is_open.any() for scale in scales)
    if description.quantity == "additive":
        return [OPEN.format("additive interaction") * is_open]
    if description.quantity == "coefficient":
        meaning = "A coefficient depends on the coding: it holds where the columns that multiply it are zero."
        return [meaning, OPEN.format("effect") * is_open]
    if not description.is_comparison or description.hypothesis:
        return []
    has_groups = any(len(axis.levels) > 1 and not axis.method for axis in description.axes)
    is_mixed = has_groups and any(scale.is_open.any() and scale.is_clear.any() for scale in scales)
    effect = "interaction" if description.is_interaction else "difference" if description.contrasted else "slope"
    return [OPEN.format(effect) * is_open, _MIXED * is_mixed]


def context(description: Description) -> list[str]:
    """Say what the numbers are about, and what was held or averaged."""
    model = description.model
    is_slope_compared = bool(description.wrt) and description.is_interaction
    is_unnamed = is_slope_compared and (model.link != "identity" or description.base is not None)
    has_no_pairs = any(not axis.pairs for axis in description.contrasted)
    return [
        f"The outcome is {description.outcome}." * (is_unnamed and bool(model.response)),
        *(footnotes.direction_notes(description) if has_no_pairs else ()),
        *footnotes.averaging_notes(description.averaging),
        _INTERVALS[footnotes.interval_kind(description)] * description.is_adjusted,
        *description.notes,
    ]


def explain(
    description: Description, table: pd.DataFrame, crossings: Sequence[Crossing], cautions: Sequence[str]
) -> Prose:
    """Put a table of estimates into words: a paragraph for each scale, then what a reader could miss."""
    size = len(table) // len(description.scales)
    scales = [
        Scale(description, name, table.iloc[place * size : (place + 1) * size])
        for place, name in enumerate(description.scales)
    ]
    paragraphs = [scale.sentences() for scale in scales]
    paragraphs[0].append(_scale_change(description))
    remarks = [*(_disagreement(*scales) if scales[1:] else ()), *crossing_sentences(crossings)]
    remarks += _cautions(description, scales)
    return Prose.of(*paragraphs, remarks, context=[*context(description), *cautions])
