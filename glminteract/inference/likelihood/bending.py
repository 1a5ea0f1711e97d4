"""Whether a row is curved enough within one standard error that a Wald test of it would depend on its scale."""

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Functions
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS

_BENT = 1 / np.sqrt(ENOUGH_EVENTS)  # the relative change of a rate's gradient over one standard error, at the threshold


def bent_rows(parameters: Array, root: Array, functions: Functions, is_eligible: Array) -> Array:
    """Mark the rows whose gradient changes much over a step of one standard error along it."""
    rows, is_bent = np.flatnonzero(is_eligible), np.zeros(len(is_eligible), bool)
    if not len(rows):
        return is_bent
    own = functions if is_eligible.all() else functions.take(rows)
    targets = Targets(Surface(parameters, root), own, np.zeros(len(rows), bool))
    with np.errstate(all="ignore"):
        gradients = own.times(root)
        errors = lengths(gradients)
        moved = targets.each(gradients / errors[:, None], np.arange(len(rows)))[1]
    is_bent[rows] = ~(lengths(moved - gradients) < _BENT * errors)
    return is_bent
