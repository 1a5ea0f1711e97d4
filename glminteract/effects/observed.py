"""The data that belong beside a table of means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.curves import held_rows, places_among
from glminteract.effects.query import values_of


@dataclass(frozen=True)
class Observed:
    """The rows of the data, on the scale of the means."""

    x: Array  # a number, or a position among the horizontal axis's levels
    y: Array
    weights: Array
    places: Sequence[Array]  # each row's position on each of the other axes


def observe(answer: Answer, x: int, *, as_curves: bool) -> Observed | None:
    """Return the rows beside an answer whose axis `x` is horizontal, if its scale is one that the data have."""
    rows, query, description = answer.model.rows, answer.query, answer.description
    if query is None or description.is_comparison or description.contrasted or answer.outcome_axes:
        return None
    outcome = _on_scale(answer, query.offset)
    if outcome is None:
        return None
    y, weights = outcome
    places = [places_among(rows, name, values_of(rows, query, name)) for name in query.by]
    kept = np.all([held_rows(rows, query), np.isfinite(y), *(each >= 0 for each in places)], axis=0)
    position = places.pop(x)
    if as_curves:
        position, values = rows.values[rows.design.variables[query.by[x]]], values_of(rows, query, query.by[x])
        kept &= (position >= values.min()) & (position <= values.max())
    return Observed(position[kept], y[kept], weights[kept], [each[kept] for each in places])


def _on_scale(answer: Answer, offset: float | str) -> tuple[Array, Array] | None:
    """Return the response and its weights, moved to the answer's scale and to the offset that it stands at."""
    sample, labels, base = answer.model.sample, answer.model.labels, answer.description.base
    if sample is None:
        return None
    y = sample.y
    weights = np.ones(len(y)) if sample.weights is None else sample.weights
    gap: Any = 0.0
    if offset != "observed":
        gap = offset if sample.offset is None else offset - sample.offset
    if labels.link == "identity":
        transform = answer.model.outcomes.link  # which the formula may have applied to the response
        if answer.scale == "response" and transform:
            return transform.inverse(y + gap)[0], weights
        if base is not None:
            return base ** (y + gap), weights
        return y + gap, weights
    if labels.link == "log" and (answer.scale == "response" or base is not None):
        return y * np.exp(gap), weights / np.exp(gap)
    if answer.scale == "response" and not np.any(gap):
        return y, weights
    return None
