"""Contrasts and joint tests of the measures of additive interaction, across the groups of ``by``."""

from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.effects.answer import Answer
from glminteract.effects.measures.additive import MEASURES, NULL_VALUES
from glminteract.errors import GlmInteractError, listing

_NO_INDEX = (
    "The synergy index is not contrasted: it divides by the sum of the separate excess risks, which may be near 0 or "
    "change sign between groups, so its differences have no sound interval. Compare the groups by RERI or the "
    "attributable proportion."
)


def _first_measures(answer: Answer, count: int) -> Answer:
    *others, measures = answer.description.axes
    rows = np.arange(len(answer.functions)).reshape(-1, len(measures.levels))[:, :count].ravel()
    axes = [*others, replace(measures, levels=measures.levels[:count])]
    return replace(answer, functions=answer.functions.take(rows)).described(axes=axes)


def contrast_measures(answer: Answer, method: Any, over: Any, *options: Any) -> Answer:
    """Contrast RERI and the attributable proportion between groups. The arguments are those of `Answer.contrast`."""
    description, query = answer.description, answer.query
    assert query
    axes, exposures = description.axes, list(query.setting)
    groups = [place for place, axis in enumerate(axes[:-1]) if axis.name not in exposures]
    places = [] if over is None else answer.places(over, "over")
    if not places:
        variables = [place for place in groups if axes[place].variables <= set(query.by)]  # unlike the outcomes
        places = [place for place in variables if not axes[place].method] or variables
    if not places or not set(places) <= set(groups):
        names = listing(description.columns[place] for place in groups)
        way = f"Contrast them over {names}" if groups else "Pass one to additive_interaction as by="
        raise GlmInteractError(
            f"Additive measures are contrasted between the groups of a third variable. {way}. "
            f"To compare other levels of {listing(exposures)}, use reference= or at= there."
        )
    kept = _first_measures(answer, MEASURES.index("synergy_index"))
    contrasted = kept.contrast(method, [description.columns[place] for place in places], *options)

    *others, measures, across = contrasted.description.axes
    order = np.arange(len(contrasted.functions)).reshape(contrasted.description.shape).swapaxes(-1, -2).ravel()
    notes = [note for note in contrasted.description.notes if note != NULL_VALUES]
    notes += [_NO_INDEX, *_meaning_notes(answer, sorted(contrasted.description.compared & set(query.by)))]
    measure_last = replace(contrasted, functions=contrasted.functions.take(order))
    return measure_last.described(axes=[*others, across, measures], notes=list(dict.fromkeys(notes)))


def _meaning_notes(answer: Answer, compared: list[str]) -> list[str]:
    notes = [
        "Each group's measures are relative to its own risks, so groups with equal measures may differ in the "
        "excess risk itself."
    ]
    if not any(set(compared) <= set(term.names) for term in answer.model.design.terms):
        notes.append(
            f"The model has no product of {listing(compared)}, so these contrasts only restate its other terms. "
            f"To let the data show how the groups differ, fit {' * '.join(compared)}."
        )
    return notes


def for_joint_test(answer: Answer) -> Answer:
    """Return the rows that a joint test takes, in their default groups. Any but additive measures stay as they are."""
    description = answer.description
    if description.quantity != "additive" or description.across_groups:
        return answer
    # All three measures have their null values together, so RERI speaks for them.
    return _first_measures(answer, 1).described(groups=[axis.name for axis in description.axes])
