"""The constrained maximum under several constraints at once, by the method of multipliers.

As in `pulling`, springs tie the rows to anchors. Each round moves the anchors by what the rows still miss.
"""

from dataclasses import dataclass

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


def joint_statistic(surface: Surface, functions: Functions, null: Array | float) -> tuple[float, int]:
    """Return the chi-square that independent rows equal `null`, or NaN; and the df that are informative there."""
    count = len(functions)
    targets, points = Targets(surface, functions), np.zeros((1, surface.rank))
    with np.errstate(all="ignore"):
        whitener = np.linalg.pinv(np.linalg.qr(targets.at_origin[1].T, mode="r"))
        forces, stiffness, previous = np.zeros(count), _FIRST_STIFFNESS, np.inf
        for _ in range(_MAX_ROUNDS):
            points, converged = climb(surface, _Springs(targets, np.asarray(null), whitener, forces, stiffness), points)
            misses = (targets.together(points)[0][0] - null) @ whitener
            forces, worst = forces + stiffness * misses, np.abs(misses).max()
            if worst < _REACHED and converged[0]:
                return _statistic_and_df(targets, points, whitener, forces)
            if not np.isfinite(worst):
                break
            if worst > previous / _PROGRESS:
                stiffness = min(_PROGRESS * stiffness, _MOST_STIFFNESS)
            previous = worst
    return np.nan, count


def _statistic_and_df(targets: Targets, points: Array, whitener: Array, forces: Array) -> tuple[float, int]:
    gradients = whitener.T @ targets.at(points[0])[1]
    informations = targets.surface.expand(points)[1]
    covariance = gradients @ np.linalg.solve(informations[0], gradients.T)
    variances, score = np.linalg.eigvalsh(covariance), forces @ covariance @ forces
    df = np.sum((variances > 1 / _INFORMATIVE) & (variances < _INFORMATIVE))
    return max(float(score + targets.surface.excess(points, informations, score)[0]), 0), int(df)
