"""Sum by sampling unit what each row adds to an average, so that a survey can count the drawing of those rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array, slices
from glminteract.effects.averages.averaging import predictors_at, values_or_limits
from glminteract.effects.averages.chain_rule import Order
from glminteract.effects.averages.grid import Chunk, Grid
from glminteract.effects.averages.sums import per_total
from glminteract.inference.sampled import Sampled, membership
from glminteract.limits import check_limit
from glminteract.models.model import Model

_UNIT = "\0unit"  # no column can have this name
_ROUNDING = 1e-12  # of an average: rows that differ from it by less all have its value
_COPIES = 4  # of the sums, while they are decomposed


def sampled_rows(model: Model, grid: Grid, wrt: Order, precision: float, *, is_curved: bool) -> Sampled | None:
    """Return how the averages depend on the rows that were drawn; None if they do not, or if that is not counted."""
    sampling = model.uncertainty.counted_sampling
    if sampling is None or not grid.has_covariates:
        return None
    remedy = 'Use fewer by values, or inference="classical" for errors that take the covariates as fixed.'
    n_units = len(sampling.stratum_of_unit)
    check_limit("matrix entries", _COPIES * grid.size * n_units, "The sampling error of these averages", remedy)
    grid.check_size()

    *held, own = grid.layers
    own = replace(own, values=own.values | {_UNIT: sampling.units.codes[own.rows]})
    groups = replace(grid, by={name: values for name, values in grid.by.items() if name in grid.picking}, layers=[own])
    weights = _by_unit(groups, n_units, lambda chunk: np.ones(()))
    squares = _by_unit(groups, n_units, lambda chunk: chunk.weights)
    totals = weights.sum(axis=1, keepdims=True)
    shares = per_total(weights, totals)

    etas_at = predictors_at(model, model.parameters, wrt)

    def values_at(chunk: Chunk) -> Array:
        etas = etas_at(chunk)
        values = values_or_limits(model, chunk, wrt, etas)[0] if is_curved else etas[wrt][0]
        return np.where(np.isfinite(values), values, 0)  # an average that such a point counts in has no error anyway

    # The scores are an array of the combinations that are set, by the groups, by the units.
    places = slices(grid.shape, [axis for axis, name in enumerate(grid.by) if name in grid.picking])
    scores = _by_unit(replace(grid, layers=[*held, own]), n_units, values_at)[places]
    scores *= per_total(np.ones(()), totals * math.prod(layer.size for layer in held))
    means = scores.sum(axis=2)
    scores -= means[..., None] * shares
    rounding = max(precision, _ROUNDING) * np.abs(means) * np.linalg.norm(shares, axis=1)
    scores[np.einsum("sgu,sgu->sg", scores, scores) <= rounding**2] = 0
    return Sampled.of(scores, shares, squares, sampling).combined(membership(places.ravel()))


def _by_unit(grid: Grid, n_units: int, values_at: Callable[[Chunk], Array]) -> Array:
    """Return the weighted sums of some values at the points, in rows of the grid by units."""
    sums = np.zeros(grid.size * n_units)
    for chunk in grid.chunks():
        index = chunk.group.astype(np.intp) * n_units + chunk.points.values[_UNIT]
        np.add.at(sums, *(each.ravel() for each in np.broadcast_arrays(index, values_at(chunk) * chunk.weights)))
    return sums.reshape(grid.size, n_units)
