"""Finite coefficients that stand for those of a separated fit."""

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.separation.detection import Separation
from glminteract.fitting.glm_fit import GlmFit

# How far a separated row's predictor is sent, so that its mean is at its bound to about twelve digits.
_FAR, _FAR_FOR_HEAVY_TAILS = 30, 1e12


def near_limit(fit: GlmFit, separation: Separation, parameters: Array) -> Array:
    """Move coefficients along a separating direction, until the separated means all but reach their limits."""
    problem, sides, direction = fit.problem, separation.sides, separation.escape()
    matrix, is_separated = problem.cells.matrix(fit.rows.design.blocks), sides != 0
    speed = (problem.cells.times(matrix @ direction) * sides)[is_separated]
    reached = (problem.predictor(matrix, parameters) * sides)[is_separated]
    far = _FAR_FOR_HEAVY_TAILS if problem.family.link.name in ("cauchit", "inverse") else _FAR
    distance = (far - reached) / np.where(speed > 0, speed, np.inf)
    return parameters + direction * max(distance.max(), 0)
