"""The one solver behind every fit and refit. It sets separated rows aside as they show themselves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis, find_basis, invert_upper, restrict
from glminteract.diagnostics.separation import Separation, describe_separation, find_separated
from glminteract.fitting.problem import Problem
from glminteract.fitting.scoring import Point, iterate


@dataclass(frozen=True)
class Solution:
    """The maximum of the likelihood, or under separation its limit."""

    problem: Problem  # without weight on separated slots
    basis: Basis  # of the whole design
    active: Basis  # the same, or under separation the basis that the other slots give its working columns
    gamma: Array  # the coefficients of the active columns
    cholesky: Array  # of the information about them
    converged: bool
    iterations: int

    @cached_property
    def separation(self) -> Separation | None:
        sides = self.problem.sides
        return None if sides is None else describe_separation(self.problem.cells, self.basis, self.active, sides)

    def to_columns(self, values: Array) -> Array:
        return self.basis.to_columns(values if self.active is self.basis else self.active.to_columns(values))

    @cached_property
    def whitener(self) -> Array:
        """The matrix that turns the active columns into ones of unit information."""
        return invert_upper(self.cholesky)

    @property
    def eta(self) -> Array:
        """The linear predictor of each slot."""
        return self.problem.predictor(self.active.working, self.gamma)

    def by_row(self) -> tuple[Array, Array | slice]:
        """Return the linear predictor of each row, and the rows that are not separated."""
        problem, slots = self.problem, self.problem.cells.slot_of_row
        eta = self.eta[slots] if problem.folded is None else self.eta[slots] + problem.folded
        return eta, slice(None) if problem.sides is None else problem.sides[slots] == 0

    @cached_property
    def deviance(self) -> float:
        return self.problem.deviance(self.eta)


def solve(problem: Problem, matrix: Matrix, start: Array | None = None) -> Solution:
    """Fit the columns S `matrix`, from the linear predictor `start` if one is given."""
    whole = active = find_basis(problem.cells, matrix, problem.weights)
    point, iterations, separated = _climb(problem, active, start)
    while separated is not None:
        problem = problem.without(separated)
        active = restrict(problem.cells, whole, problem.weights)
        point, more, separated = _climb(problem, active, point.eta)
        iterations += more
    # The last step is far inside the tolerance, but could cross a bound that a mean is pressed against.
    gamma = point.gamma + point.step * (point.converged and not problem.family.finite_bounds)
    return Solution(problem, whole, active, gamma, point.cholesky, point.converged and point.is_exact, iterations)


def _climb(problem: Problem, basis: Basis, start: Array | None) -> tuple[Point, int, Array | None]:
    """Iterate to the end, or until some slots prove separated. Return the last point, its number, and those."""
    is_cleared = not any(problem.family.escapes)
    for count, point in enumerate(iterate(problem, basis, start), start=1):
        # Under separation the decrement is at least the smallest squared Pearson residual. So any smaller
        # decrement proves that there is none, and most fits never search.
        is_cleared |= point.is_exact and point.decrement < 1e-3 * problem.lightest * min(point.slack, 1)
        if not is_cleared and count % 8 == 0 and (found := _separated(problem, basis, point)) is not None:
            return point, count, found
    return point, count, None if is_cleared else _separated(problem, basis, point)


def _separated(problem: Problem, basis: Basis, point: Point) -> Array | None:
    """Test the slots at a bound whose residual has all but vanished."""
    below, above = problem.family.escapes
    sides = (below * (problem.y == 0) + above * (problem.y == 1)).astype(np.int8)
    residuals = problem.family.pearson(point.eta, problem.y, problem.weights)
    vanished = (problem.weights > 0) & (residuals <= max(100 * point.decrement, 1e-6 * problem.lightest))
    found = find_separated(problem.cells, basis, problem.weights, sides * vanished)
    return found if found.any() else None
