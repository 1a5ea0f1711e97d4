"""The data that belong beside a table of means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.curves.tracing import held_rows, places_among
from glminteract.effects.query import Query, values_of
from glminteract.formula.rows import Rows
from glminteract.models.model import Model
from glminteract.models.outcomes import Mean
from glminteract.partitions.models import over_rows

_FINE_BINS = 1000  # of a number in partitions, which a plot joins into its own
_MOST_POINTS = 100_000


@dataclass(frozen=True)
class Observed:
    """The rows of the data, on the scale on which the fitted means average them."""

    x: Array  # a number, or a position among the horizontal axis's levels
    y: Array
    weights: Array
    places: Sequence[Array]  # each row's position on each of the other axes
    are_means: bool = False  # of many rows, which are in partitions
    is_weighted: bool = False  # by more than the observations that a row stands for
    back: Callable[[Array], Array] | None = None  # to the plot's scale, as from the mean of logs to a geometric mean


@dataclass(frozen=True)
class _View:
    """What of an answer decides where the data go."""

    query: Query
    x: int
    as_curves: bool
    scale: str
    base: float | None


def observe(answer: Answer, x: int, *, as_curves: bool) -> Observed | None:
    """Return the rows beside an answer whose axis `x` is horizontal, if its scale is one that the data have."""
    model, query, description = answer.model, answer.query, answer.description
    if query is None or description.is_comparison or description.contrasted or answer.outcome_axes:
        return None
    view, witnesses = _View(query, x, as_curves, answer.scale, description.base), model.rows.witnesses
    seen = _observe(view, model, witnesses)
    if seen is None:
        return None
    seen = replace(seen, is_weighted=_is_weighted(model), back=_back(view, model))
    if witnesses is model.rows:
        return seen
    edges = None
    if as_curves:
        edges = np.unique(seen.x)
        edges = edges[:: len(edges) // _FINE_BINS + 1]
    sums = over_rows(model, model.rows, partial(_sum_bins, view, edges), partial(pd.DataFrame.add, fill_value=0))
    # Each mean stands once for each of its rows, or for a share of them, so that a plot's bins hold equally many.
    repeats = np.ceil(sums["n"] * min(_MOST_POINTS / max(sums["n"].sum(), 1), 1)).to_numpy(int)
    sums = sums.div(repeats, axis=0).iloc[np.repeat(np.arange(len(sums)), repeats)]
    position, *places = (sums.index.get_level_values(level).to_numpy() for level in range(sums.index.nlevels))
    weights, x_sums, y_sums = sums[["weight", "x", "y"]].to_numpy().T
    centres = x_sums / weights if as_curves else position
    return replace(seen, x=centres, y=y_sums / weights, weights=weights, places=places, are_means=True)


def _observe(view: _View, model: Model, rows: Rows) -> Observed | None:
    query, x = view.query, view.x
    outcome = _on_scale(view, model)
    if outcome is None:
        return None
    y, weights = outcome
    places = [places_among(rows, name, values_of(rows, query, name)) for name in query.by]
    kept = np.all([held_rows(rows, query), np.isfinite(y), *(each >= 0 for each in places)], axis=0)
    position = places.pop(x)
    if view.as_curves:
        position, values = rows.values[rows.design.variables[query.by[x]]], values_of(rows, query, query.by[x])
        kept &= (position >= values.min()) & (position <= values.max())
    return Observed(position[kept], y[kept], weights[kept], [each[kept] for each in places])


def _is_weighted(model: Model) -> bool:
    """Tell whether rows have sampling or precision weights. Those of a proportion are its trials."""
    assert model.sample
    has_precisions = model.sample.var_weights is not None and not model.labels.is_probability
    return has_precisions or model.sample.sampling_weights is not None


def _back(view: _View, model: Model) -> Callable[[Array], Array] | None:
    """Return the function that undoes the response's transform, if the means are averaged before that."""
    outcomes = model.outcomes
    if model.labels.link != "identity":
        return None
    if view.base is not None:
        return partial(np.power, view.base)
    if view.scale == "response" and isinstance(outcomes, Mean) and not outcomes.is_identity:
        return lambda means: outcomes.link.inverse(means)[0]
    return None


def _sum_bins(view: _View, edges: Array | None, model: Model, rows: Rows) -> pd.DataFrame:
    """Sum a partition's weights, x and y in each group, and in each level or narrow bin of x."""
    seen = _observe(view, model, rows)
    assert seen
    bins = seen.x if edges is None else np.searchsorted(edges, seen.x, side="right")
    sums = pd.DataFrame({"n": 1.0, "weight": seen.weights, "x": seen.weights * seen.x, "y": seen.weights * seen.y})
    return sums.groupby([bins, *seen.places]).sum()


def _on_scale(view: _View, model: Model) -> tuple[Array, Array] | None:
    """Return the response and its weights, moved to the answer's scale and to the offset that it stands at."""
    sample, labels, base, offset = model.sample, model.labels, view.base, view.query.offset
    if sample is None:
        return None
    y = sample.y
    weights = np.ones(len(y)) if sample.weights is None else sample.weights
    gap: Any = 0.0
    if offset != "observed":
        gap = offset if sample.offset is None else offset - sample.offset
    if labels.link == "identity":
        transform = model.outcomes.link
        if view.scale == "response" and transform and _back(view, model) is None:  # for arithmetic means
            return transform.inverse(y + gap)[0], weights
        return y + gap, weights
    if labels.link == "log" and (view.scale == "response" or base is not None):
        return y * np.exp(gap), weights / np.exp(gap)
    if view.scale == "response" and not np.any(gap):
        return y, weights
    return None
