"""Maximize a surface less a penalty, for a batch of fits: Newton's method within a trust region.

Along each eigenvector of the curvature the step is Newton's, unless that is longer than the radius or the curvature
is negative. The step then goes to the radius. That is how a mean leaves its bound, where every slope is tiny.
"""

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.families import TINY
from glminteract.inference.likelihood.surfaces import Surface, made_finite

_MAX_STEPS = 60
_MAX_STEPS_ALONG_WALL = 300  # a fit that meets a barrier early has to slide along it, in short steps
_FIRST_RADIUS = 2.0  # in standard errors
# Gains in the log-likelihood that a step promises.
_CONVERGED = 1e-11  # far below what a mean gains by leaving its barrier
_NEARLY = 1e-7  # enough for a fit that ran out of steps, in directions that only the barrier bends
_CENTRED = 0.1  # of a softer barrier, which only leads the way
_ROUNDING = 1e-13  # of the height: what the rounding of its sum could lose
# Shares of its promise that a step must keep, to be taken, and to let the radius grow.
_HELPFUL, _TRUSTED = 0.1, 0.5


class Penalty:
    """What is taken from the surface at some points, given the fit that each belongs to. This one takes nothing."""

    def height(self, points: Array, fits: Array) -> Array:
        return np.zeros(len(points))

    def bend(self, points: Array, fits: Array) -> tuple[Array, Array]:
        """Return the gradient and the second derivative."""
        count, rank = points.shape
        return np.zeros((count, rank)), np.zeros((count, rank, rank))


def climb(surface: Surface, penalty: Penalty, points: Array) -> tuple[Array, Array]:
    """Return the maxima, and whether each was reached."""
    points = points.copy()
    for stage, barrier in surface.stages:
        _climb(stage, penalty, points, _CENTRED * barrier, _MAX_STEPS_ALONG_WALL)
    return points, _climb(surface, penalty, points, _CONVERGED, _MAX_STEPS) < _NEARLY


def _climb(surface: Surface, penalty: Penalty, points: Array, goal: float, max_steps: int) -> Array:
    """Move the points until they promise less than this gain, and return what they last promised."""
    active = np.arange(len(points))
    heights = surface.height(points) - penalty.height(points, active)
    radii, gains = np.full(len(points), _FIRST_RADIUS), np.full(len(points), np.inf)
    for _ in range(max_steps):
        slopes, curvatures, axes = _local_shape(surface, penalty, points[active], active)
        steps = _steps_within(radii[active, None], slopes, curvatures)
        promised = np.sum(steps * (slopes - curvatures * steps / 2), axis=1)
        trials = points[active] + (axes @ steps[:, :, None])[:, :, 0]
        trial_heights = surface.height(trials) - penalty.height(trials, active)
        rounding = _ROUNDING * (1 + np.abs(heights[active]))
        gained = trial_heights - heights[active] + rounding

        # A short radius promises little, so judge convergence by what the first radius would promise.
        gains[active] = np.sum(slopes * _steps_within(_FIRST_RADIUS, slopes, curvatures), axis=1)
        helps, longest = gained > _HELPFUL * promised, np.abs(steps).max(axis=1)
        points[active[helps]], heights[active[helps]] = trials[helps], trial_heights[helps]
        radii[active] = np.where(gained > _TRUSTED * promised, np.maximum(radii[active], 2 * longest), longest / 3)
        active = active[(gains[active] > goal) & (radii[active] > _CONVERGED)]
        if not len(active):
            break
    return gains


def _steps_within(radius: Array | float, slopes: Array, curvatures: Array) -> Array:
    """Return the step along each principal axis."""
    return slopes / np.maximum(curvatures, np.abs(slopes) / radius + TINY)


def _local_shape(surface: Surface, penalty: Penalty, points: Array, fits: Array) -> tuple[Array, Array, Array]:
    """Return the slope and the curvature along each principal axis, and those axes."""
    gradient, curvature = surface.bend(points)
    pull, stiffness = penalty.bend(points, fits)
    curvature, is_valid = made_finite(curvature + stiffness)
    curvatures, axes = np.linalg.eigh(curvature)
    slopes = ((gradient - pull)[:, None, :] @ axes)[:, 0]
    slopes[~is_valid] = np.nan
    return slopes, curvatures, axes
