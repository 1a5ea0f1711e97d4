"""Sum by sampling unit what each row adds to an average, so that a survey can count the drawing of those rows."""

import math
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array, combinations, distinct, joint_code, per_total
from glminteract.effects.averages.averaging import predictors_at, values_or_limits
from glminteract.effects.averages.chain_rule import Order
from glminteract.effects.averages.grid import Grid, Layer
from glminteract.fitting.data.sampling import Sampling
from glminteract.inference.sampled import Portions, Sampled
from glminteract.limits import check_limit
from glminteract.models.model import Model

_PORTION = "\0portion"  # no column can have this name
_ROUNDING = 1e-12  # of an average: rows that differ from it by less all have its value
_COPIES = 3  # of the scores of several groups, and of a root while it is found


def sampled_rows(model: Model, grid: Grid, wrt: Order, precision: float, *, is_curved: bool) -> Sampled | None:
    """Return how the averages depend on the rows that were drawn; None if they do not, or if that is not counted."""
    sampling = model.uncertainty.counted_sampling
    if sampling is None or not grid.has_covariates:
        return None
    narrow = grid if is_curved else _without_shifts(model, grid)
    narrow.check_size()
    portions, portion_of_row, totals = _portions(narrow, sampling)
    n_units, n_groups = portions.shape
    n_scores = narrow.size // n_groups * len(portions.unit) * (_COPIES if n_groups > 1 else 1)
    size = max(n_scores, _COPIES * grid.size * min(narrow.size, n_units))
    remedy = 'Use fewer by values, or inference="classical" for errors that take the covariates as fixed.'
    check_limit("matrix entries", size, "The sampling error of these averages", remedy)

    *held, own = narrow.layers
    own = replace(own, values=own.values | {_PORTION: portion_of_row})
    scores = np.zeros((narrow.size // n_groups, len(portions.unit)))  # the combinations that are set, by the portions
    starts, etas_at = np.arange(len(scores))[:, None] * len(portions.unit), predictors_at(model, model.parameters, wrt)
    for chunk in replace(narrow, layers=[*held, own]).chunks():
        etas = etas_at(chunk)
        values = values_or_limits(model, chunk, wrt, etas)[0] if is_curved else etas[wrt][0]
        values = np.where(np.isfinite(values), values, 0)  # an average that such a point counts in has no error anyway
        index, values = np.broadcast_arrays(starts + chunk.points.values[_PORTION], values * chunk.weights)
        np.add.at(scores.ravel(), index.ravel(), values.ravel())

    scores *= per_total(np.ones(()), totals * math.prod(layer.size for layer in held))[portions.group]
    rounding = max(precision, _ROUNDING) ** 2 * portions.by_group(portions.shares**2)
    for of_setting in scores:
        means = portions.by_group(of_setting)
        of_setting -= means[portions.group] * portions.shares
        is_constant = portions.by_group(of_setting**2) <= rounding * means**2
        if is_constant.any():
            of_setting[is_constant[portions.group]] = 0

    places = dict(zip(grid.by, combinations(grid.shape), strict=True))
    names = sorted(narrow.by, key=lambda name: name in grid.picking)
    source = joint_code([places[name] for name in names], [len(grid.by[name]) for name in names])
    return Sampled.of(scores, portions, sampling, np.broadcast_to(source, grid.size))


def _without_shifts(model: Model, grid: Grid) -> Grid:
    """Hold each set variable that moves the predictor of all rows in a group alike, and so leaves their scores."""
    *held, own = grid.layers
    covariates = own.values.keys() - set(grid.picking)
    terms = [set(block.names) for block in model.design.blocks] + [set(offset.names) for offset in grid.offsets]
    kept = set(grid.picking).union(*(names for names in terms if names & covariates))
    kept |= {tie.fine.name for tie in grid.ties if tie.coarse.name in kept}
    shifts = [Layer({name: values[:1]}, 1) for name, values in grid.by.items() if name not in kept]
    by = {name: values for name, values in grid.by.items() if name in kept}
    return replace(grid, by=by, layers=[*shifts, *held, own])


def _portions(grid: Grid, sampling: Sampling) -> tuple[Portions, Array, Array]:
    """Return the groups' portions in the units, the portion of each averaged row, and each group's total weight."""
    own = grid.layers[-1]
    units = sampling.units.codes[own.rows]
    by = {name: values for name, values in grid.by.items() if name in grid.picking}
    groups = replace(grid, by=by, layers=[replace(own, rows=None)])
    group_of_row = np.concatenate([np.broadcast_to(each.group, each.weights.shape)[0] for each in groups.chunks()])
    shape = len(sampling.stratum_of_unit), groups.size
    portion_of_row, (unit, group) = distinct([units, group_of_row], shape, own.size)
    weights = np.ones(own.size) if own.weights is None else own.weights
    totals = np.bincount(group_of_row, weights, groups.size)
    shares = per_total(np.bincount(portion_of_row, weights), totals[group])
    return Portions(unit, group, shares, np.bincount(portion_of_row, weights**2), shape), portion_of_row, totals
