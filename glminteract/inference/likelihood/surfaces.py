"""The log-likelihoods that constrained fits climb, each evaluated at a batch of points.

A point u stands for the parameters ``origin + root @ u``. The origin is the maximum, and the root makes the
information there the identity. So a step of length 1 is one standard error, whatever the coding and the units.
A point at which a mean is out of range gives NaN.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.families import TINY, Family, logistic_density
from glminteract.inference.likelihood.columns import Columns
from glminteract.inference.likelihood.guards import Guard

_DIFFERENCE = 1e-6  # a forward difference then errs by less than the curvature that a barrier leaves
_LOOSE = 0.02  # the variance of a linear predictor that rests on fifty events
_RIDGE = 1e-13  # outweighs the rounding of an information near the identity, so that it can be inverted


@dataclass(frozen=True, eq=False)
class Surface:
    """The normal log-likelihood of the parameters, for which a score is a distance in the covariance's metric."""

    origin: Array
    root: Array
    guard: Guard | None = field(default=None, kw_only=True)
    summit: float = field(default=np.nan, kw_only=True)  # the greatest height, which a guard needs

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def size(self) -> int:
        """About how many numbers the work on one point takes."""
        return self.rank**2

    @property
    def stages(self) -> Sequence[tuple["Surface", float]]:
        """Surfaces with softer barriers, and their strengths, to climb in turn before this one."""
        return []

    @cached_property
    def loose(self) -> Array:
        """Orthonormal directions in which a step of one standard error may move a linear predictor far."""
        return np.eye(self.rank)

    def parameters(self, points: Array) -> Array:
        return self.origin + points @ self.root.T

    def height(self, points: Array) -> Array:
        return -np.square(points).sum(axis=1) / 2

    def expand(self, points: Array) -> tuple[Array, Array]:
        """Return the gradient and the expected information."""
        return -points, np.tile(np.eye(self.rank), (len(points), 1, 1))

    def bend(self, points: Array) -> tuple[Array, Array]:
        """Return the gradient and the observed information."""
        return self.expand(points)

    def excess(self, points: Array, informations: Array, decrements: Array) -> Array:
        """Return what the squared statistic adds to the score's, given the score's information and decrement."""
        if self.guard is None:
            return np.zeros(len(points))
        return self.guard(decrements, lambda: np.maximum(2 * (self.summit - self.height(points)), 0)) - decrements


@dataclass(frozen=True, eq=False)
class LikelihoodSurface(Surface):
    """The log-likelihood of a binomial, Poisson or negative binomial response."""

    columns: Columns
    family: Family
    eta: Array  # of each slot, at the origin
    y: Array
    weights: Array
    softened: Mapping[float, Array]  # by the barrier's strength, responses that lead from the origin's to `y`
    # Slots that hardly move may be left out, and stand as a quadratic: their score and information at the origin.
    bulk: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        return self.rank**2 + len(self.y)

    @property
    def stages(self) -> Sequence[tuple[Surface, float]]:
        return [(replace(self, y=y), barrier) for barrier, y in self.softened.items()]

    @cached_property
    def loose(self) -> Array:
        information = self.family.working(self.eta, self.y, self.weights)[0]
        variances = self.columns.variances(np.eye(self.rank)[None])
        # Along each axis, the variance of the slots' predictors, averaged by their share in its information.
        averages, axes = np.linalg.eigh(self.columns.cross(information * variances)[0])
        return axes[:, averages > _LOOSE]

    def predictor(self, points: Array) -> Array:
        return self.eta + self.columns.times(points)

    def _means(self, eta: Array, order: int) -> list[Array]:
        mean, *derivatives = self.family.link.inverse(eta, order)
        if self.family.finite_bounds:
            low, high = self.family.bounds
            mean = np.where((mean > low) & (mean < high), mean, np.nan)
        return [mean, *derivatives]

    def height(self, points: Array) -> Array:
        height = self._log_densities(self.predictor(points)) @ self.weights
        if self.bulk:
            score, information = self.bulk
            height += np.sum(points * (score - points @ information / 2), axis=1)
        return height

    def _complement(self, eta: Array, mean: Array) -> Array:
        """Return 1 - mean, with all its digits where the link allows."""
        mirror = self.family.link.mirror
        if mirror is None:
            return 1 - mean
        return mirror.inverse(-eta)[0]

    def _log_densities(self, eta: Array) -> Array:
        family, y = self.family, self.y
        if family.is_logistic:
            return logistic_density(eta, y)
        mean = self._means(eta, 1)[0]
        logarithm = eta if family.link.name == "log" else np.log(np.maximum(mean, TINY))
        if family.kind == "binomial":
            return y * logarithm + (1 - y) * np.log(np.maximum(self._complement(eta, mean), TINY))
        if family.kind == "poisson":
            return y * logarithm - mean
        alpha = family.source.alpha
        return y * logarithm - (y + 1 / alpha) * np.log1p(alpha * mean)

    def _totals(self, points: Array, scores: Array, informations: Array) -> tuple[Array, Array]:
        gradient, information = self.columns.sums(scores), self.columns.cross(informations)
        if self.bulk:
            gradient += self.bulk[0] - points @ self.bulk[1]
            information += self.bulk[1]
        return gradient, information + _RIDGE * np.eye(self.rank)

    def _residuals(self, eta: Array, mean: Array) -> tuple[Array, Array]:
        """Return each slot's residual and variance. Beyond an underflow the density is flat, so no residual counts."""
        if self.family.kind != "binomial":
            return self.y - mean, self.family.variance(mean)
        complement = self._complement(eta, mean)
        variance = mean * complement
        return self.y * complement - (1 - self.y) * mean, np.where(variance < TINY, np.inf, variance)

    def expand(self, points: Array) -> tuple[Array, Array]:
        return self._expand(points, self.predictor(points))

    def _expand(self, points: Array, eta: Array) -> tuple[Array, Array]:
        mean, slope = self._means(eta, 1)
        if self.family.is_canonical:
            return self._totals(points, self.weights * (self.y - mean), self.weights * slope)
        residual, variance = self._residuals(eta, mean)
        scaled = self.weights * slope / variance
        return self._totals(points, scaled * residual, scaled * slope)

    def bend(self, points: Array) -> tuple[Array, Array]:
        eta = self.predictor(points)
        if self.family.is_canonical:
            return self._expand(points, eta)
        mean, slope, bend = self._means(eta, 2)
        residual, variance = self._residuals(eta, mean)
        scaled = self.weights * slope / variance
        growth = (self.weights * bend - scaled * slope * self.family.variance_slope(mean)) / variance
        return self._totals(points, scaled * residual, scaled * slope - growth * residual)


@dataclass(frozen=True, eq=False)
class PenalisedSurface(LikelihoodSurface):
    """The likelihood times Jeffreys' prior. Its statistic is the root of the fall from the maximum.

    The prior adds half the log of det I, where I = X'WX. Let C be the inverse of I, v = x'Cx each slot's variance, and
    w' and w'' the derivatives of its weight by its predictor. The log's gradient is X'(v w'). Its second derivative
    is X' diag(v w'') X, less the traces of C I_j C I_k, where I_j is the derivative of I by coordinate j.
    """

    def height(self, points: Array) -> Array:
        return self._height(points, super().expand(points)[1])

    def _height(self, points: Array, informations: Array) -> Array:
        return super().height(points) + np.linalg.slogdet(informations)[1] / 2

    def expand(self, points: Array) -> tuple[Array, Array]:
        eta = self.predictor(points)
        gradient, information = self._expand(points, eta)
        variances = self.columns.variances(self._inverses(information))
        return gradient + self.columns.sums(variances * self._weight_slopes(eta)) / 2, information

    def bend(self, points: Array) -> tuple[Array, Array]:
        gradient, curvature = super().bend(points)
        eta, information = self.predictor(points), curvature
        if not self.family.is_canonical:
            information = self._expand(points, eta)[1]
        covariance, slopes = self._inverses(information), self._weight_slopes(eta)
        variances = self.columns.variances(covariance)
        bends = (self._weight_slopes(eta + _DIFFERENCE) - slopes) / _DIFFERENCE
        changes = covariance[:, None] @ self.columns.cross_by_column(slopes)
        shape = (len(points), self.rank, -1)
        traces = changes.reshape(shape) @ changes.transpose(0, 1, 3, 2).reshape(shape).transpose(0, 2, 1)
        second = self.columns.cross(variances * bends) - traces
        return gradient + self.columns.sums(variances * slopes) / 2, curvature - second / 2

    def _inverses(self, informations: Array) -> Array:
        return solve_all(made_finite(informations)[0], np.eye(self.rank)[None])

    def _weight_slopes(self, eta: Array) -> Array:
        return self.weights * self.family.information_slope(eta)

    @cached_property
    def _peak(self) -> float:
        return float(self.height(np.zeros((1, self.rank)))[0])

    def excess(self, points: Array, informations: Array, decrements: Array) -> Array:
        return 2 * (self._peak - self._height(points, informations)) - decrements


def solve_all(matrices: Array, right: Array) -> Array:
    """Solve a batch of systems, whose matrices are finite."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:  # one of them is singular to the last bit
        return np.linalg.pinv(matrices) @ right


def made_finite(matrices: Array) -> tuple[Array, Array]:
    """Put the identity in place of each matrix that is not finite, which would fail a whole batch. Mark the others."""
    is_valid = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
    return np.where(is_valid[:, None, None], matrices, np.eye(matrices.shape[1])), is_valid


def differenced(
    function: Callable[[Array, Array], tuple[Array, Array]], points: Array, fits: Array, directions: Array
) -> tuple[Array, Array, Array]:
    """Return the values, gradients and second derivatives of a function that gives the first two at each fit's point.

    The gradient is differenced along some orthonormal directions. The curvature within the others is taken as 0.
    """
    (count, rank), n_neighbours = points.shape, directions.shape[1] + 1
    neighbours = points[:, None, :] + _DIFFERENCE * np.vstack([np.zeros(rank), directions.T])
    values, gradients = function(neighbours.reshape(-1, rank), np.repeat(fits, n_neighbours))
    gradients = gradients.reshape(count, n_neighbours, rank)
    second = directions @ (gradients[:, 1:] - gradients[:, :1]) / _DIFFERENCE
    second -= second @ directions @ directions.T / 2  # or the sum below would hold that block twice
    return values[::n_neighbours], gradients[:, 0], second + second.transpose(0, 2, 1)
