"""The shape of a row near the estimates: whether it is curved, and whether it can reach a value."""

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Functions
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS

_BENT = 1 / np.sqrt(ENOUGH_EVENTS)  # the relative change of a rate's gradient over one standard error, at the threshold
_FAR = 30  # standard errors, beyond which any test rejects
_TRIES = 14  # a full step brings a positive row some e^2 times nearer to 0, so half of these leave a millionth


def bent_rows(parameters: Array, root: Array, functions: Functions, is_eligible: Array) -> Array:
    """Mark the rows whose gradient changes much over a step of one standard error along it."""
    rows, is_bent = np.flatnonzero(is_eligible), np.zeros(len(is_eligible), bool)
    if not len(rows):
        return is_bent
    own = functions if is_eligible.all() else functions.take(rows)
    targets = Targets(Surface(parameters, root), own)
    with np.errstate(all="ignore"):
        gradients = own.times(root)
        errors = lengths(gradients)
        moved = targets.each(gradients / errors[:, None], np.arange(len(rows)))[1]
    is_bent[rows] = ~(lengths(moved - gradients) < _BENT * errors)
    return is_bent


def can_cross(surface: Surface, functions: Functions, values: Array) -> Array:
    """Tell which rows may pass these values. Twice Newton's step soon passes one, unless it bounds the row's range."""
    count = len(functions)
    targets, points = Targets(surface, functions), np.zeros((count, surface.rank))
    factors, n_full_steps, active = np.full(count, 2.0), np.zeros(count), np.arange(count)
    with np.errstate(all="ignore"):
        found, gradients = (each.copy() for each in targets.at_origin)
        gaps = found - values
        for _ in range(_TRIES):
            if not len(active):
                break
            moved = points[active] - (gradients * (factors * gaps / lengths(gradients) ** 2)[:, None])[active]
            found, slopes = targets.each(moved, active)
            left = (found - values[active]) / gaps[active]
            is_nearer = left < 1  # any other step has jumped a pole, and is taken again at half its length
            kept = active[is_nearer]
            points[kept], gradients[kept] = moved[is_nearer], slopes[is_nearer]
            gaps[kept] = found[is_nearer] - values[kept]
            n_full_steps[kept] += factors[kept] == 2
            factors[active] = np.where(is_nearer, 2, factors[active] / 2)
            active = active[~(left <= 0)]
    is_hopeless = (n_full_steps >= _TRIES / 2) | (lengths(points) > _FAR)
    has_crossed = ~np.isin(np.arange(count), active)
    return has_crossed | ~is_hopeless
