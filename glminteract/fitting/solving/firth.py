"""Firth's penalised fit: the maximum of the likelihood times Jeffreys' prior, the root of det I.

Where a mean runs to the edge of its range, the information I = X'WX vanishes, and the prior with it. So the
maximum is finite even under separation (Firth 1993; Kosmidis and Firth 2021).

The derivative of log det I by a slot's weight is the variance of that slot's linear predictor, x' I^-1 x. So the
penalty adds half that variance, times the derivative of the weight, to each slot's score. The rest is scoring.
For a rank-deficient design the determinant is that of any basis, since two bases differ by a constant.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import find_basis
from glminteract.cells.leverage import slot_variances
from glminteract.cells.triangles import invert_upper
from glminteract.errors import GlmInteractError
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.scoring import Point, WorkingLikelihood, first_point, iterate
from glminteract.fitting.solving.solver import Solution

PENALISED_FAMILIES = ("binomial", "poisson")


@dataclass(frozen=True)
class PenalisedLikelihood(WorkingLikelihood):
    """The likelihood times Jeffreys' prior. A point's `gradient` is the adjusted score."""

    plain_steps: ClassVar[int] = 0  # the information leaves out the penalty's curvature, so correct every step
    trusts_decrement: ClassVar[bool] = False  # there may be several maxima, and saddles between them

    def at(self, gamma: Array) -> Point | None:
        point = super().at(gamma)
        if point is None or not point.is_exact:  # a singular information has a prior of 0
            return None
        problem, working = self.problem, self.basis.working
        with np.errstate(all="ignore"):
            variances = slot_variances(problem.cells, working @ invert_upper(point.cholesky))
            scores = variances * problem.weights * problem.family.information_slope(self.eta(gamma)) / 2
            point = replace(point, gradient=point.gradient + working.T @ problem.cells.sums(scores))
        return point if np.isfinite(point.decrement) else None

    def is_surely_above(self, gamma: Array, deviance: float) -> bool:
        return False  # the penalty needs the information

    def deviance(self, point: Point) -> float:
        log_determinant = 2 * np.log(point.cholesky.diagonal()).sum()
        return super().deviance(point) - float(log_determinant)


def solve_firth(problem: Problem, matrix: Matrix) -> Solution:
    """Fit the columns S `matrix` by Firth's method. The solution's `cholesky` is that of the plain information."""
    family = problem.family
    if family.name not in PENALISED_FAMILIES:
        raise GlmInteractError(
            f'penalty="firth" needs a binomial or Poisson likelihood, not the {family.name} family. '
            "Choose one of those, or leave out the penalty."
        )
    basis = find_basis(problem.cells, matrix, problem.weights)
    likelihood = PenalisedLikelihood(problem, basis)
    iterations = 0
    for point in iterate(likelihood, first_point(likelihood, None)):  # noqa: B007
        iterations += 1
    if family.finite_bounds and not point.converged:
        usual = "logit" if family.kind == "binomial" else "log"
        raise GlmInteractError(
            f"Under the {family.link.name} link, Jeffreys' prior does not keep a mean from the edge of its range, and "
            f'for these data the penalised likelihood has no maximum inside it. Use link="{usual}".'
        )
    return Solution(problem, basis, basis, point.gamma, point.cholesky, point.converged, iterations, is_penalised=True)
