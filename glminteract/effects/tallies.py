"""Rows and events in each group, for the tables that papers print."""

import math
from collections.abc import Sequence

import numpy as np

from glminteract.arrays import Array, joint_code
from glminteract.effects.curves import places_among
from glminteract.effects.query import Query, takes_levels, values_of
from glminteract.models.model import Model


def tally(model: Model, query: Query, names: Sequence[str]) -> tuple[Array, Array | None]:
    """Count the observations in each combination of some variables, and their events if the response counts any.

    Only rows with the levels that ``at`` holds are counted. A survey's counts are of its respondents, unweighted.
    """
    rows, sample, family = model.rows, model.sample, model.family
    axes = [values_of(rows, query, name) for name in names]
    places = [places_among(rows, name, values) for name, values in zip(names, axes, strict=True)]
    shape, kept = [len(values) for values in axes], np.all([each >= 0 for each in places], axis=0)
    for name, values in query.at.items():
        if name not in names and takes_levels(rows, query, name):
            kept &= places_among(rows, name, values) >= 0
    cell = joint_code([each[kept] for each in places], shape)
    counts = np.ones(len(rows)) if rows.counts is None else rows.counts
    if sample is not None and sample.sampling_weights is not None:
        counts = counts / sample.sampling_weights

    def total(values: Array) -> Array:
        sums = np.bincount(cell, values[kept], math.prod(shape)).reshape(shape)
        return np.rint(sums).astype(int) if np.allclose(sums, np.rint(sums)) else sums

    if sample is None:
        return total(counts), None
    is_counted = family is not None and family.is_discrete
    if not is_counted and not np.isin(sample.y, (0, 1)).all():
        return total(counts), None
    # A rate's precision weight is its exposure, as a proportion's is its trials.
    events = sample.y * counts
    if sample.var_weights is not None and is_counted and not model.labels.is_probability:
        events = events * sample.var_weights
    return total(counts), total(events)
