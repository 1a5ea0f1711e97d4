"""Fitted curves over a number: where each level has data, where curves cross, and the data beside them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.effects.description import Axis, Description
from glminteract.effects.grid import default_values, shown
from glminteract.errors import GlmInteractError
from glminteract.formula.variables import Variable
from glminteract.models.model import Fit
from glminteract.output.plots.arrangement import Observed
from glminteract.output.text.crossings import Crossing

if TYPE_CHECKING:
    from glminteract.effects.estimates import Estimates

_POINTS = 101
_STATED_RANGE = (-3.0, 3.0)  # for a model without data
_MOST_PAIRS = 200


def is_continuous(variable: Variable) -> bool:
    return not (variable.is_factor or variable.is_binary or variable.bounds[0] == variable.bounds[1])


def _is_default(fit: Fit, axis: Axis) -> bool:
    variable = fit.design.variables[axis.name]
    return list(axis.levels) == shown(variable, default_values(variable))


def _places(variable: Variable, levels: Sequence[Any]) -> Array:
    """Return each row's position among some levels, or -1; for a number, that of the nearest value."""
    if variable.levels is not None:
        places = {level: place for place, level in enumerate(levels)}
        return np.array([places.get(level, -1) for level in variable.levels])[variable.values]
    values, order = np.asarray(levels), np.argsort(levels)
    nearest = order[np.searchsorted((values[order][1:] + values[order][:-1]) / 2, variable.values)]
    are_levels = variable.is_binary and np.isin(values, variable.bounds).all()
    return np.where(values[nearest] == variable.values, nearest, -1) if are_levels else nearest


def _held_rows(fit: Fit, description: Description) -> Array:
    """Mark the rows that have the levels which ``at`` holds."""
    kept = np.ones(fit.design.n_rows, bool)
    for name, levels in description.averaging.at.items() if description.averaging else ():
        kept &= _places(fit.design.variables[name], levels) >= 0
    return kept


def observed_ranges(fit: Fit, description: Description, x: int) -> Array:
    """Return the least and the greatest x within each combination of the other axes; NaN without rows."""
    variables, others = fit.design.variables, [a for place, a in enumerate(description.axes) if place != x]
    shape = [len(axis.levels) for axis in others]
    # Only levels have rows of their own: a number's value does not narrow the range.
    groups = [axis for axis in others if not is_continuous(variables[axis.name])]
    places = [_places(variables[axis.name], axis.levels) for axis in groups]
    kept = np.all([_held_rows(fit, description), *(each >= 0 for each in places)], axis=0)
    sizes = [len(axis.levels) for axis in groups]
    codes = np.broadcast_to(joint_code(places, sizes), kept.shape)[kept]
    ranges = pd.Series(variables[description.axes[x].name].values[kept]).groupby(codes).agg(["min", "max"])
    ranges = ranges.reindex(range(math.prod(sizes))).to_numpy()
    narrow = [size if axis in groups else 1 for axis, size in zip(others, shape, strict=True)]
    return np.broadcast_to(ranges.reshape(*narrow, 2), (*shape, 2)).reshape(-1, 2)


def trace(fit: Fit, description: Description, x: int, scale: str) -> tuple["Estimates", Array]:
    """Estimate uncontrasted rows again at many values of one axis, and return the range of each curve.

    A curve spans its own rows, unless ``at`` gave the values.
    """
    from glminteract.effects.marginal import estimate  # which builds on Estimates, as Estimates does on this

    axis, averaging = description.axes[x], description.averaging
    assert averaging
    n_curves = math.prod(len(each.levels) for each in description.axes) // len(axis.levels)
    if len(axis.levels) > 1 and not _is_default(fit, axis):
        ranges = np.tile([min(axis.levels), max(axis.levels)], (n_curves, 1))
    else:
        ranges = observed_ranges(fit, description, x) if fit.design.n_rows else np.tile(_STATED_RANGE, (n_curves, 1))
    ends = np.unique(ranges[np.isfinite(ranges)])
    ends = ends if len(ends) else np.array(fit.design.variables[axis.name].bounds)
    is_costly = averaging.kind != "balanced" and fit.design.n_rows > 20_000
    values = np.linspace(ends[0], ends[-1], 21 if is_costly else _POINTS)
    values = np.union1d(values, ends if len(ends) <= len(values) else [])
    at = {each.name: each.levels for each in description.axes if not _is_default(fit, each)}
    at = {**averaging.at, **at, axis.name: values.tolist()}
    names, offset = [each.name for each in description.axes], averaging.offset or 0
    return estimate(fit, names, description.wrt, at, scale, averaging.kind, offset, description.level), ranges


def _outcome(fit: Fit, offset: Any) -> tuple[Array, Array] | None:
    """Return the response and its weights, moved to the offset that the estimates stand at."""
    if fit.many:
        return fit.many.values[0], np.ones(fit.design.n_rows)
    if fit.sample is None:
        return None
    y, own = fit.sample.y, fit.sample.offset
    weights = np.ones(len(y)) if fit.sample.weights is None else fit.sample.weights
    if offset in (None, "observed"):
        return y, weights
    gap = offset - (0 if own is None else own)
    moved = {"log": lambda: (y * np.exp(gap), weights / np.exp(gap)), "identity": lambda: (y + gap, weights)}
    return moved[fit.family.link.name]() if fit.family.link.name in moved else None


def observe(fit: Fit, description: Description, x: int, *, as_curves: bool) -> Observed | None:
    """Return the rows that belong beside a table of means, if one of its scales is that of the data."""
    link, averaging = fit.family.link.name, description.averaging
    is_own_scale = link == "log" if description.base else link == "identity" or "response" in description.scales
    outcome = _outcome(fit, averaging.offset) if averaging and is_own_scale else None
    if outcome is None or description.is_comparison:
        return None
    variables = [fit.design.variables[axis.name] for axis in description.axes]
    places = [_places(each, axis.levels) for each, axis in zip(variables, description.axes, strict=True)]
    kept = np.all([_held_rows(fit, description), np.isfinite(outcome[0]), *(p >= 0 for p in places)], axis=0)
    position = places.pop(x)
    if as_curves:
        position, levels = variables[x].values, description.axes[x].levels
        kept &= (position >= min(levels)) & (position <= max(levels))
    return Observed(position[kept], outcome[0][kept], outcome[1][kept], [each[kept] for each in places])


def _uncontrasted(fit: Fit, axis: Axis) -> Axis:
    """Return the levels that an axis was made from."""
    if not axis.method:
        return axis
    variable, used = fit.design.variables[axis.name], {level for pair in axis.pairs for level in pair}
    levels = shown(variable, default_values(variable))
    return Axis(axis.name, [level for level in levels if level in used] or levels)


def find_crossings(fit: Fit, description: Description, along: str | None = None) -> list[Crossing]:
    """Find where the fitted curves of a table's factor cross, within the range that both levels cover."""
    variables, axes = fit.design.variables, description.axes
    if fit.many or description.wrt[1:] or any(axis.name not in variables for axis in axes):
        return []
    numbers = [*description.wrt, *(axis.name for axis in axes if is_continuous(variables[axis.name]))]
    factors = [axis for axis in axes if not is_continuous(variables[axis.name])]
    if not (numbers and factors and description.averaging):
        return []
    x, factor = along or numbers[0], max(factors, key=lambda axis: bool(axis.method))
    groups = [_uncontrasted(fit, axis) for axis in axes if axis is not factor and axis.name != x]
    factor = _uncontrasted(fit, factor)
    if math.prod(len(axis.levels) for axis in groups) * math.comb(len(factor.levels), 2) > _MOST_PAIRS:
        return []
    averaging = replace(description.averaging, at={k: v for k, v in description.averaging.at.items() if k != x})
    means = replace(description, axes=[*groups, factor, Axis(x, [0.0])], wrt=(), averaging=averaging)
    try:
        curves, ranges = trace(fit, means, len(groups) + 1, description.scales[0])
    except GlmInteractError:  # a grid past its limit: the other sentences stand without these
        return []
    grid = np.array(curves._description.axes[-1].levels)
    heights = curves._rows[0].evaluated.estimate.reshape(-1, len(grid))
    heights = np.where((grid >= ranges[:, :1]) & (grid <= ranges[:, 1:]) & np.isfinite(heights), heights, np.nan)
    cells = itertools.product(*(axis.levels for axis in groups))
    return [
        crossing
        for cell, own in zip(cells, heights.reshape(-1, len(factor.levels), len(grid)), strict=True)
        for crossing in _crossings(factor, x, grid, own, {a.name: v for a, v in zip(groups, cell, strict=True)})
    ]


def _crossings(factor: Axis, x: str, grid: Array, heights: Array, within: Mapping[str, Any]) -> list[Crossing]:
    found = []
    for one, other in itertools.combinations(range(len(heights)), 2):
        gap = heights[one] - heights[other]
        is_apart = np.abs(gap) > 1e-9 * (np.abs(heights[one]) + np.abs(heights[other]))
        points, gap = grid[is_apart], gap[is_apart]
        for place in np.flatnonzero(np.diff(gap > 0)):
            share = gap[place] / (gap[place] - gap[place + 1])
            value = points[place] + share * (points[place + 1] - points[place])
            levels = factor.levels[one], factor.levels[other]
            levels = levels if gap[place] > 0 else levels[::-1]
            found.append(Crossing(factor.name, levels, x, value, np.ptp(grid) / 20, within))
    return found
