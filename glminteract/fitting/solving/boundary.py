"""Maxima on the edge of the mean's range, as under a binomial model's log link or a Poisson model's identity.

A response at such a bound pulls its mean toward the bound, and nothing pushes back. `Problem` moves those
responses a hair inside, which adds a logarithmic barrier to the likelihood. But the barrier is a wall that the
expected information does not see, and steps that meet it too early jam against it.

So this is an interior-point method. It shrinks every response toward the overall mean, which makes the wall soft,
and then takes the shrinkage away by stages, with Newton steps that use the observed information.
"""

from dataclasses import dataclass, replace

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.solving.scoring import Point, WorkingLikelihood, first_point, iterate

_SHRINKAGES = 10.0 ** -np.arange(1, 9)  # down to ten times that of the problem's own barrier
_CENTRED = 0.01  # a stage ends once its decrement is this share of the barrier's weight


@dataclass(frozen=True)
class ObservedLikelihood(WorkingLikelihood):
    """The same likelihood, with the observed information in place of the expected."""

    def slot_derivatives(self, eta: Array, y: Array, weights: Array) -> tuple[Array, Array, float, float]:
        expected, score, least, greatest = super().slot_derivatives(eta, y, weights)
        family = self.problem.family
        mean, slope, bend = family.link.inverse(eta, 2)
        observed = expected - score * (bend / slope - slope * family.variance_slope(mean) / family.variance(mean))
        # A negative binomial's likelihood is not concave. The size of its curvature still sets a good step.
        return np.abs(observed), score, least, greatest


def approach_boundary(likelihood: ObservedLikelihood) -> Point:
    """Return a point near the maximum, from which Newton steps reach it."""
    problem, eta = likelihood.problem, None
    for shrinkage in _SHRINKAGES:
        softened = replace(problem, y=problem.y + shrinkage * (problem.centre - problem.y))
        stage = replace(likelihood, problem=softened)
        barrier = shrinkage * problem.lightest * min(problem.centre, 1)
        for point in iterate(stage, first_point(stage, eta)):
            eta = stage.eta(point.gamma)
            if point.decrement < _CENTRED * barrier:
                break
    return first_point(likelihood, eta)
