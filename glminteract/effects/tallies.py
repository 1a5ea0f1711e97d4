"""Rows and events in each group, for the tables that papers print."""

import math
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.effects.averages.rates import is_weighted_rate
from glminteract.effects.curves.tracing import places_among
from glminteract.effects.query import Query, takes_levels, values_of
from glminteract.formula.rows import Rows
from glminteract.models.model import Model
from glminteract.models.pooled.rows import Pooled
from glminteract.partitions.models import over_rows

_WHOLE = 1e-12  # proportions times their trials are whole only up to rounding


def tally(model: Model, query: Query, names: Sequence[str], choosing: Collection[str] = ()) -> dict[str, Array]:
    """Sum ``n`` in each combination of some variables, with any ``events``, and the amount ``at_risk`` of a rate.

    Only rows with the levels that ``at`` holds are counted, and with its values of any numbers in `choosing`.
    A survey's counts are of its respondents, unweighted. Those of imputed copies are averaged.
    """
    copies = model.uncertainty.copies if isinstance(model.uncertainty, Pooled) else [model]
    tallies = [
        over_rows(copy, copy.rows, partial(_tally, query, names, choosing, is_weighted_rate(copy)), _add)
        for copy in copies
    ]
    totals = {}
    for kind in [kind for kind in tallies[0] if all(kind in each for each in tallies)]:
        sums = np.mean([each[kind] for each in tallies], axis=0)
        totals[kind] = np.rint(sums).astype(int) if np.allclose(sums, np.rint(sums), rtol=_WHOLE) else sums
    return totals


def tally_notes(model: Model, *, is_one_visit: bool = False) -> list[str]:
    """Say what the counts are, where they are not simply the rows'. At one visit, a row is a patient."""
    notes = []
    if "at_risk" in _contributions(model, model.rows.witnesses, is_weighted_rate(model)):
        notes.append("The amount at risk is the total exposure, such as person-time.")
    if model.sample is not None and model.sample.sampling_weights is not None:
        notes.append("Counts are of the respondents, without their weights.")
    if not is_one_visit:
        notes += row_notes(model)
    if isinstance(model.uncertainty, Pooled):
        notes.append("Counts are averaged over the imputed copies.")
    return notes


def row_notes(model: Model) -> list[str]:
    """Say that the counts are of rows, if a person may have several."""
    notes = [f"Counts are of rows, and not of the {kind} that they belong to." for kind in _groupings(model)]
    if model.settings.get("entry times") == "delayed":
        notes.append("Counts are of rows: a person whose follow-up is split counts once for each interval.")
    return notes


def units_of(model: Model) -> Array | None:
    """Return the code of each row's group or cluster, if some have several rows."""
    kinds = _groupings(model)
    return model.settings[kinds[0]].codes if kinds else None


def _groupings(model: Model) -> list[str]:
    if "groups" in model.settings and model.predictors[0].why_no_level:  # in a matched set, a row is a person
        return []
    kinds = [kind for kind in ("clusters", "groups") if kind in model.settings]
    return [kind for kind in kinds if not _are_single_rows(model.settings[kind])]


def _are_single_rows(clusters: object) -> bool:
    return isinstance(clusters, pd.Categorical) and len(clusters.categories) == len(clusters)


def _add(first: dict[str, Array], second: dict[str, Array]) -> dict[str, Array]:
    """Add the tallies of two partitions, of which only one may seem to hold events."""
    return {kind: own + second[kind] for kind, own in first.items() if kind in second}


def _tally(
    query: Query, names: Sequence[str], choosing: Collection[str], is_rate: bool, model: Model, rows: Rows
) -> dict[str, Array]:
    axes = [values_of(rows, query, name) for name in names]
    places = [places_among(rows, name, values) for name, values in zip(names, axes, strict=True)]
    shape, kept = [len(values) for values in axes], np.all([each >= 0 for each in places], axis=0)
    for name, values in query.at.items():
        if name in choosing:
            kept &= np.isin(rows.values[rows.design.variables[name]], values)
        elif name not in names and takes_levels(rows, query, name):
            kept &= places_among(rows, name, values) >= 0
    cell, size = joint_code([each[kept] for each in places], shape), math.prod(shape)
    contributions = _contributions(model, rows, is_rate)
    return {kind: np.bincount(cell, own[kept], size).reshape(shape) for kind, own in contributions.items()}


def _contributions(model: Model, rows: Rows, is_rate: bool) -> dict[str, Array]:
    """Return what each row adds to each kind of total. One partition cannot tell if the response `is_rate`."""
    sample, family = model.sample, model.family
    counts = np.ones(len(rows)) if rows.counts is None else rows.counts
    if sample is None:
        return {"n": counts}
    if sample.sampling_weights is not None:
        counts = counts / sample.sampling_weights
    is_counted = family is not None and family.is_discrete
    if not is_counted and not np.isin(sample.y, (0, 1)).all():
        return {"n": counts}
    totals = {"n": counts, "events": sample.y * counts}
    if not is_counted or model.labels.is_probability:
        return totals
    if not is_rate and not np.array_equal(sample.y, np.rint(sample.y)):  # an amount, which has no events
        return {"n": counts}
    if sample.var_weights is not None and is_rate:
        totals["events"] = totals["events"] * sample.var_weights
        totals["at_risk"] = counts * sample.var_weights
    if sample.offset is not None and model.labels.link == "log":
        totals["at_risk"] = totals.get("at_risk", counts) * np.exp(sample.offset)
    return totals
