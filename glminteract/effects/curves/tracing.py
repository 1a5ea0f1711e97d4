"""Fitted curves over a number: where each level has data, and where curves cross."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.query import Query, values_of
from glminteract.effects.ties import gaps_along
from glminteract.errors import GlmInteractError
from glminteract.formula.rows import Rows, wider_bounds
from glminteract.models.model import Model

_POINTS = 101
_FEWER_POINTS, _MANY_ROWS = 21, 20_000  # where each point is an average over many rows
_REFITTED_POINTS = 31  # where each point's interval may take refits of the model
_STATED_RANGE = (-3.0, 3.0)  # for a model without data
_ROWS_FOR_QUANTILES = 20_000
_SMALL_STEPS = 20  # in a range
_MOST_PAIRS = 200  # of curves, that are searched for crossings
_TOUCHING = 1e-9  # curves this close, beside their heights, are one


@dataclass(frozen=True)
class Crossing:
    """Where the fitted curves of two levels meet."""

    factor: str
    levels: tuple[Any, Any]  # the first has the higher response before the crossing
    x: str
    value: Any
    margin: float  # a small step in x, to which the value is rounded
    within: Mapping[str, Any]
    response: str = ""  # named where the link scale runs the other way


def thinned(values: Array) -> Array:
    """Keep evenly spread rows, enough for rough quantiles."""
    return values[:: len(values) // _ROWS_FOR_QUANTILES + 1]


def small_step(values: Array) -> float:
    """Return a step along a number that is small beside its range. Places on it are rounded by this."""
    return float(np.ptp(values)) / _SMALL_STEPS


def places_among(rows: Rows, name: str, values: Array) -> Array:
    """Return each row's position among some values of a variable, or -1; for a number, that of the nearest."""
    variable = rows.design.variables[name]
    own, order = rows.values[variable], np.argsort(values)
    midpoints = (values[order][1:] + values[order][:-1]) / 2
    nearest = order[np.searchsorted(midpoints, own)]
    if variable.is_factor or (rows.has_levels(variable) and np.isin(values, rows.summary(variable).bounds).all()):
        return np.where(values[nearest] == own, nearest, -1)
    return nearest


def held_rows(rows: Rows, query: Query) -> Array:
    """Mark the rows that have the levels which ``at`` holds."""
    kept = np.ones(len(rows), bool)
    for name, values in query.at.items():
        if name not in query.by:
            kept &= places_among(rows, name, values) >= 0
    return kept


def _ranges(rows: Rows, query: Query, x: str) -> Array:
    """Return the least and the greatest x for each combination of the other by variables; NaN without rows."""
    others = {name: values_of(rows, query, name) for name in query.by if name != x}
    shape = [len(values) for values in others.values()]
    if len(query.at.get(x, ())) > 1:
        return np.tile([query.at[x].min(), query.at[x].max()], (math.prod(shape), 1))
    if not len(rows):
        return np.tile(_STATED_RANGE, (math.prod(shape), 1))
    # Only levels have rows of their own: a number's value does not narrow the range.
    levels = {name: values for name, values in others.items() if not rows.is_continuous(rows.design.variables[name])}
    narrow = [len(levels.get(name, [None])) for name in others]
    ends = rows.reduce(partial(_ends_by_level, query, x, levels), wider_bounds).T
    return np.broadcast_to(ends.reshape(*narrow, 2), (*shape, 2)).reshape(-1, 2)


def _ends_by_level(query: Query, x: str, levels: Mapping[str, Array], rows: Rows) -> Array:
    kept, group = held_rows(rows, query), np.zeros(len(rows), np.intp)
    for name, values in levels.items():
        places = places_among(rows, name, values)
        kept &= places >= 0
        group = group * len(values) + places
    ends = pd.Series(rows.values[rows.design.variables[x]][kept]).groupby(group[kept]).agg(["min", "max"])
    return ends.reindex(range(math.prod(map(len, levels.values())))).to_numpy().T


def _along(model: Model, query: Query, x: str, points: int = _POINTS) -> tuple[Query, Array]:
    """Return the query at many values of a number, and the range of each curve.

    A curve spans its own rows, unless ``at`` gave the values.
    """
    rows = model.rows
    ranges = _ranges(rows, query, x)
    ends = np.unique(ranges[np.isfinite(ranges)])
    if not len(ends):
        ends = np.array(rows.summary(rows.design.variables[x]).bounds)
    if query.average != "balanced" and len(rows) > _MANY_ROWS:
        points = _FEWER_POINTS
    values = np.linspace(ends[0], ends[-1], points)
    if len(rows) and rows.design.precision((x,)):  # a transform bends most where the rows are, which may be a corner
        own = thinned(rows.witnesses.values[rows.design.variables[x]])
        quantiles = np.quantile(own, np.linspace(0, 1, points // 2)).clip(ends[0], ends[-1])
        values = np.union1d(values[::2], quantiles)
    if len(ends) <= len(values):
        values = np.union1d(values, ends)
    gaps = gaps_along(model, query, x)
    if gaps.size:
        values = np.union1d(values, gaps.clip(ends[0], ends[-1]))
    return replace(query, at={**query.at, x: values}), ranges


def trace(answers: Sequence[Answer], query: Query, x: str) -> tuple[list[Answer], Array]:
    """Ask a query along a number, on the scales of some answers, and return the range of each curve."""
    model = answers[0].model
    is_wald = not any(answer.pivot.method for answer in answers)
    query, ranges = _along(model, query, x, _POINTS if is_wald else _REFITTED_POINTS)
    traced = []
    for answer in answers:
        (curves,) = ask(model, replace(query, scale=answer.scale), answer.description.level)
        traced.append(curves.described(base=answer.description.base))
    n_outcomes = len(curves.functions) // (len(ranges) * len(query.at[x]))
    return traced, np.tile(ranges, (n_outcomes, 1))


def relative(answer: Answer) -> Answer:
    """Take means relative to one of them, for a model that has only differences, as Cox's has.

    That one is the first combination of levels that has rows, with each number near its mean in those rows.
    """
    assert answer.query
    rows, query, axes = answer.model.rows, answer.query, answer.description.axes
    kept, places = held_rows(rows, query), {}
    for name in sorted(query.by, key=lambda name: rows.is_continuous(rows.design.variables[name])):
        variable, values = rows.design.variables[name], values_of(rows, query, name)
        own = places_among(rows, name, values)
        kept &= own >= 0
        if not kept.any():
            places[name] = 0
        elif rows.is_continuous(variable):
            places[name] = int(np.argmin(np.abs(values - rows.values[variable][kept].mean())))
        else:
            places[name] = int(own[kept].min())
            kept &= own == places[name]
    count = len(answer.functions)
    row = np.ravel_multi_index([places[axis.name] for axis in axes], answer.description.shape)
    baseline = sparse.csr_array((np.ones(count), np.full(count, row), np.arange(count + 1)), (count, count))
    differences = replace(answer, functions=answer.functions.combined(sparse.eye_array(count, format="csr") - baseline))
    cell = {axis.name: axis.levels[places[axis.name]] for axis in axes}
    return differences.described(baseline=cell, base=answer.model.labels.base)


def find_crossings(answer: Answer, x: str | None = None) -> list[Crossing]:
    """Find where the fitted curves of a table's factor cross, within the range that both levels cover."""
    model, query, axes = answer.model, answer.query, answer.description.axes
    rows, variables = model.rows, model.rows.design.variables
    if query is None or model.is_many or len(query.wrt) > 1 or any(axis.name not in variables for axis in axes):
        return []
    numbers = [name for name in query.wrt if not variables[name].is_factor]  # unlike visit in as.numeric(visit)
    numbers += [name for name in query.by if rows.is_continuous(variables[name])]
    factors = [axis for axis in axes if not rows.is_continuous(variables[axis.name])]
    if not (numbers and factors):
        return []
    x, factor = x or numbers[0], max(factors, key=lambda axis: bool(axis.method)).name
    groups = [name for name in query.by if name not in (factor, x)]
    levels = {name: variables[name].shown(values_of(rows, query, name)) for name in (*groups, factor)}
    if math.prod(len(levels[name]) for name in groups) * math.comb(len(levels[factor]), 2) > _MOST_PAIRS:
        return []
    at = {name: values for name, values in query.at.items() if name != x}
    means, ranges = _along(model, replace(query, by=[*groups, factor, x], wrt=(), at=at), x)
    try:
        (curves,) = ask(model, means)
    except GlmInteractError:  # a grid past its limit: the other sentences stand without these
        return []
    grid = means.at[x]
    heights = curves.evaluated.estimate.reshape(-1, len(grid))
    response = (model.labels.original or model.labels.response) if model.labels.is_falling else ""
    if response and curves.scale == "link":
        heights = -heights
    is_covered = (grid >= ranges[:, :1]) & (grid <= ranges[:, 1:]) & np.isfinite(heights)
    by_group = np.where(is_covered, heights, np.nan).reshape(-1, len(levels[factor]), len(grid))
    found = []
    for cell, own in zip(itertools.product(*(levels[name] for name in groups)), by_group, strict=True):
        within = dict(zip(groups, cell, strict=True))
        for pair, value in _meetings(levels[factor], grid, own):
            shown = variables[x].shown(np.array([value]))[0]
            found.append(Crossing(factor, pair, x, shown, small_step(grid), within, response))
    return found


def _meetings(levels: Sequence[Any], grid: Array, heights: Array) -> list[tuple[tuple[Any, Any], float]]:
    """List each pair of levels whose curves cross, the higher one first, with where they do."""
    found = []
    for one, other in itertools.combinations(range(len(heights)), 2):
        gap = heights[one] - heights[other]
        is_apart = np.abs(gap) > _TOUCHING * (np.abs(heights[one]) + np.abs(heights[other]))
        points, gap = grid[is_apart], gap[is_apart]
        for place in np.flatnonzero(np.diff(gap > 0)):
            share = gap[place] / (gap[place] - gap[place + 1])
            higher, lower = (one, other) if gap[place] > 0 else (other, one)
            found.append(((levels[higher], levels[lower]), points[place] + share * (points[place + 1] - points[place])))
    return found
