"""The constrained maximum under several constraints at once, by the method of multipliers.

As in `pulling`, springs tie the rows to anchors. Each round moves the anchors by what the rows still miss.
"""

from dataclasses import dataclass, replace

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.functions import Functions
from glminteract.inference.likelihood.fits.climbing import Penalty, climb
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface, differenced

_FIRST_STIFFNESS, _MOST_STIFFNESS = 30.0, 3e4  # a soft spring is climbed quickly, and a stiff one misses by less
_PROGRESS = 10  # a round that cuts the miss by less than this factor stiffens the springs by it
_MAX_ROUNDS = 40
_REACHED = 1e-7  # a miss, in standard errors at the origin, that leaves a statistic seven digits
_NEARLY_REACHED = 1e-6  # enough once the rounds run out, as when barriers on both sides hold a row
_INFORMATIVE = 1e5  # a row whose variance changes by more than this factor rests on separated slots alone


@dataclass(frozen=True)
class _Springs(Penalty):
    targets: Targets
    null: Array
    whitener: Array  # makes the rows independent, with unit variance at the origin
    forces: Array
    stiffness: float

    def height(self, points: Array, fits: Array) -> Array:
        return self._energy(points, fits)[0]

    def bend(self, points: Array, fits: Array) -> tuple[Array, Array]:
        return differenced(self._energy, points, fits, np.eye(points.shape[1]))[1:]

    def _energy(self, points: Array, fits: Array) -> tuple[Array, Array]:
        values, pullback = self.targets.together(points)
        extension = (values - self.null) @ self.whitener + self.forces / self.stiffness
        return self.stiffness * np.sum(extension**2, axis=1) / 2, pullback(self.stiffness * extension @ self.whitener.T)


def _maximize(targets: Targets, null: Array | float) -> tuple[Array, _Springs | None]:
    """Return the constrained maximum, and the springs that hold it there; None if it was not reached."""
    surface, count = targets.surface, len(targets.functions)
    whitener = np.linalg.pinv(np.linalg.qr(targets.at_origin[1].T, mode="r"))
    springs = _Springs(targets, np.asarray(null), whitener, np.zeros(count), _FIRST_STIFFNESS)
    points, previous = np.zeros((1, surface.rank)), np.inf
    for _ in range(_MAX_ROUNDS):
        points, converged = climb(surface, springs, points)
        misses = (targets.together(points)[0][0] - null) @ whitener
        springs, worst = replace(springs, forces=springs.forces + springs.stiffness * misses), np.abs(misses).max()
        if not np.isfinite(worst) or (worst < _REACHED and converged[0]):
            break
        if worst > previous / _PROGRESS:
            springs = replace(springs, stiffness=min(_PROGRESS * springs.stiffness, _MOST_STIFFNESS))
        previous = worst
    if worst < _NEARLY_REACHED and converged[0]:
        return points, springs
    return points, None


def constrained_maximum(surface: Surface, functions: Functions, null: Array | float) -> Array:
    """Return the highest point at which independent rows equal `null`, or NaN."""
    with np.errstate(all="ignore"):
        points, springs = _maximize(Targets(surface, functions), null)
    return points[0] if springs else np.full(surface.rank, np.nan)


def joint_statistic(surface: Surface, functions: Functions, null: Array | float, may_pin: bool) -> tuple[float, int]:
    """Return the chi-square that independent rows equal `null`, or NaN; and the df that are informative there.

    If the fit `may_pin` a few means to an edge, a row without variance rests on more than those, and keeps its df.
    """
    targets = Targets(surface, functions)
    with np.errstate(all="ignore"):
        points, springs = _maximize(targets, null)
        if springs is None:
            return np.nan, len(functions)
        gradients = springs.whitener.T @ targets.at(points[0])[1]
        informations = surface.expand(points)[1]
        covariance = gradients @ np.linalg.solve(informations[0], gradients.T)
        variances, axes = np.linalg.eigh(covariance)
        is_held = variances < _INFORMATIVE  # along the other axes, a huge variance would only magnify rounding
        score = variances[is_held] @ np.square(springs.forces @ axes[:, is_held])
        df = np.sum((may_pin | (variances > 1 / _INFORMATIVE)) & is_held)
        return max(float(score + surface.excess(points, informations, np.array([score]))[0]), 0), int(df)
