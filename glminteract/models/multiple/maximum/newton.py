"""Newton's method, for a likelihood that need not be concave nor have a maximum.

Where there is none, each step takes the separated rows about one unit further, and their information falls by a
factor of e. So the iteration still ends, at estimates that equal their limits to twelve digits, and the directions in
which no information is left are those that the data do not determine.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.models.multiple.maximum.likelihood import Derivatives, Likelihood

_MOST_STEPS = 150  # a separated fit takes about 40
_MOST_HALVINGS = 40
_CONVERGED = 1e-12  # twice the rise in the log-likelihood that one more step would give
_ROUNDING = 1e-11  # of a log-likelihood, relative to its size
_LEAST_CURVATURE = 1e-14  # of the largest; a smaller eigenvalue is rounding error
_FIRST_REACH = 4.0  # how far a step may move any row's predictor, so that it cannot leap onto a plateau
# The columns have length 1, so an eigenvalue of the information is an average of the rows' weights. That is 1e-6 for
# one event in a million rows, and 1e-12 or less for separated rows.
FLAT = 1e-9


@dataclass(frozen=True, eq=False)
class Maximum:
    coordinates: Array
    expansion: Derivatives
    converged: bool

    @cached_property
    def flat(self) -> Array:
        """Orthonormal directions along which the likelihood has levelled off."""
        if not self.converged:
            return np.zeros((len(self.coordinates), 0))
        values, vectors = np.linalg.eigh(self.expansion.information)
        return vectors[:, values <= FLAT]

    @cached_property
    def root(self) -> Array:
        """A root of the inverse information in all other directions."""
        return inverse_root(self.expansion.information, np.eye(len(self.coordinates)))


def inverse_root(information: Array, within: Array) -> Array:
    """Return a root of the inverse information within the span of orthonormal directions, but for the flat ones."""
    values, vectors = np.linalg.eigh(within.T @ information @ within)
    return within @ vectors[:, values > FLAT] / np.sqrt(values[values > FLAT])


def find_maximum(likelihood: Likelihood, start: Array | None = None, within: Array | None = None) -> Maximum:
    """Find the maximum near `start`, within the span of some orthonormal directions if they are given."""
    if within is None:
        within = np.eye(len(likelihood.to_coordinates))
    with np.errstate(all="ignore"):
        near = None if start is None else _climb(likelihood, start, within)
        if near and near.converged and not near.flat.size:
            return near
        # A start on a plateau may never find its way back to a maximum inside.
        afresh = _climb(likelihood, likelihood.start(), within)
    if near is None or not near.converged:
        return afresh
    if afresh.converged and _is_no_worse(afresh.expansion, near.expansion):
        return afresh
    return near


def _climb(likelihood: Likelihood, start: Array, within: Array) -> Maximum:
    coordinates, reach = within @ (start @ within), _FIRST_REACH
    here = likelihood.expand(coordinates)
    if not _is_finite(here):
        return Maximum(coordinates, here, False)
    for _ in range(_MOST_STEPS):
        values, vectors = np.linalg.eigh(within.T @ here.information @ within)
        # Taking each curvature by its size makes every step go uphill.
        curvatures = np.maximum(np.abs(values), _LEAST_CURVATURE * values.max(initial=1))
        step = within @ (vectors @ (here.score @ within @ vectors / curvatures))
        if step @ here.score < _CONVERGED:
            return Maximum(coordinates, here, bool(values.min(initial=0) > -FLAT))
        move = max(np.abs(eta).max() for eta in likelihood.etas(step))
        if move > reach:
            step, reach = step * reach / move, 2 * reach
        for _ in range(_MOST_HALVINGS):
            there = likelihood.expand(coordinates + step)
            if _is_finite(there) and _is_no_worse(there, here):
                break
            step, reach = step / 2, _FIRST_REACH
        else:
            break
        coordinates, here = coordinates + step, there
    return Maximum(coordinates, here, False)


def _is_finite(expansion: Derivatives) -> bool:
    return bool(np.isfinite(expansion.value + expansion.score.sum() + expansion.information.sum()))


def _is_no_worse(new: Derivatives, old: Derivatives) -> bool:
    return new.value >= old.value - _ROUNDING * (1 + abs(old.value))
