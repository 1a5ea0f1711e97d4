"""The one solver behind every fit and refit. It sets separated slots aside as they show themselves.

Under separation, scoring drives some slots' residuals toward zero for ever. Those slots are the suspects, and
`find_separated` proves which of them are separated. They lose their weight, and scoring goes on with the others.

Most fits never search. Along a separating direction the score test gives at least the smallest squared Pearson
residual of a separated slot, and the decrement is the largest such test. So a smaller decrement rules separation out.
"""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis, find_basis, restrict
from glminteract.cells.triangles import invert_upper
from glminteract.diagnostics.separation.detection import Separation, describe_separation, find_separated
from glminteract.diagnostics.separation.effects import separated_by_effects
from glminteract.fitting.solving.boundary import ObservedLikelihood, approach_boundary
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.scoring import Point, WorkingLikelihood, factor_information, first_point, iterate

_STEPS_TO_INTERIOR = 24  # scoring nearly always reaches a maximum inside the mean's range in fewer
_SEARCH_EVERY = 8  # iterations, in which a separated residual shrinks by about e^8
_PROOF_MARGIN = 1e-3  # the decrement must be this far below its bound, to allow for rounding
# A slot is suspect if its squared Pearson residual is below either of these. A false suspect costs only time.
_SUSPECT_DECREMENTS = 100
_SUSPECT_WEIGHTS = 1e-6  # in units of the lightest slot


@dataclass(frozen=True)
class Solution:
    """The maximum of the likelihood, or under separation its limit."""

    problem: Problem  # without weight on separated slots
    basis: Basis  # of the whole design
    active: Basis  # the same, or under separation the basis that the other slots give its working columns
    gamma: Array  # the coefficients of the active columns
    cholesky: Matrix  # of the information about them
    converged: bool
    iterations: int
    is_penalised: bool = False  # by Jeffreys' prior, which leaves no slot separated

    @cached_property
    def separation(self) -> Separation | None:
        if self.problem.sides is None:
            return None
        return describe_separation(self.problem.cells, self.basis, self.active, self.problem.sides)

    @cached_property
    def unpenalised(self) -> "Solution":
        """The maximum of the likelihood alone, which shows what is separated."""
        if self.is_penalised:
            return _solve_in(self.problem, self.basis, self.eta)
        return self

    def to_columns(self, values: Matrix) -> Matrix:
        """Turn coefficients of the active columns (along the first axis) into those of the design."""
        if self.active is not self.basis:
            values = self.active.to_columns(values)
        return self.basis.to_columns(values)

    @cached_property
    def whitener(self) -> Matrix:
        """The matrix that turns the active columns into ones of unit information."""
        return invert_upper(self.cholesky)

    def covariance_root(self) -> Matrix:
        """Return a root of the inverse information, with a row for each column of the design."""
        return self.to_columns(self.whitener)

    def slot_information(self) -> Array:
        """Return each slot's expected information, which is 0 if it is separated."""
        problem = self.problem
        return problem.family.working(self.eta, problem.y, problem.weights)[0]

    @cached_property
    def eta(self) -> Array:
        """The linear predictor of each slot."""
        eta = self.problem.predictor(self.active.working, self.gamma)
        eta.flags.writeable = False  # all callers share it
        return eta

    def by_row(self) -> tuple[Array, Array | slice]:
        """Return the linear predictor of each row, and the rows that are not separated."""
        problem, slots = self.problem, self.problem.cells.slot_of_row
        eta = self.eta[slots]
        if problem.folded is not None:
            eta += problem.folded
        if problem.sides is None:
            return eta, slice(None)
        return eta, problem.sides[slots] == 0

    @cached_property
    def deviance(self) -> float:
        return self.problem.deviance(self.problem.predictor(self.active.working, self.gamma))  # a refit keeps no eta

    def expand(self, columns: Matrix) -> tuple[Array, Matrix]:
        """Return the score of the columns S `columns` at this fit, and the upper factor of their information."""
        problem = self.problem

        def derive(product: Array, slots: slice) -> tuple[Array, Array]:
            eta = problem.with_offset(product, slots)
            return problem.family.working(eta, problem.y[slots], problem.weights[slots])[:2]

        moments, sums = problem.cells.sweep(self.active.working @ self.gamma, derive)
        return sums @ columns, factor_information(columns, moments)[0]

    def total(self, function: Callable[..., Any], *columns: Matrix) -> Any:
        """Add up ``function(solution, *columns)`` over the partitions of the rows. Rows in memory are one."""
        return function(self, *columns)


@singledispatch
def solve(problem: Problem, matrix: Matrix, start: Array | None = None) -> Solution:
    """Fit the columns S `matrix`, from the linear predictor `start` if one is given."""
    return _solve_in(problem, find_basis(problem.cells, matrix, problem.weights), start)


def _solve_in(problem: Problem, basis: Basis, start: Array | None) -> Solution:
    active = basis
    if basis.units is not None and any(problem.family.escapes):
        suspects = problem.family.sides_at_bounds(problem.y)
        sides = separated_by_effects(problem.cells, basis, suspects, problem.weights > 0)
        if sides.any():
            problem = problem.without(sides)
            active = restrict(problem.cells, basis, problem.weights)
    point, iterations, separated = _maximize(problem, active, start)
    while separated is not None:
        problem = problem.without(separated)
        eta = problem.predictor(active.working, point.gamma)
        active = restrict(problem.cells, basis, problem.weights)
        point, more, separated = _maximize(problem, active, eta)
        iterations += more
    gamma = point.gamma
    # The last step is far inside the tolerance, but could cross a bound that a mean is pressed against.
    if point.converged and not problem.family.finite_bounds:
        gamma = gamma + point.step
    return Solution(problem, basis, active, gamma, point.cholesky, point.converged and point.is_exact, iterations)


def _maximize(problem: Problem, basis: Basis, start: Array | None) -> tuple[Point, int, Array | None]:
    """Climb by scoring, and if that jams against a bound of the mean, approach the bound from inside."""
    expected = WorkingLikelihood(problem, basis)
    points = iterate(expected, first_point(expected, start))
    if not problem.family.finite_bounds:
        return _climb(expected, points)
    point, count, separated = _climb(expected, itertools.islice(points, _STEPS_TO_INTERIOR))
    if point.converged or separated is not None:
        return point, count, separated
    observed = ObservedLikelihood(problem, basis)
    last, more, separated = _climb(observed, iterate(observed, approach_boundary(observed)))
    final = expected.at(last.gamma)  # errors come from the expected information, as for every fit
    assert final is not None
    return replace(final, converged=last.converged), count + more, separated


def _climb(likelihood: WorkingLikelihood, points: Iterable[Point]) -> tuple[Point, int, Array | None]:
    """Iterate to the end, or until some slots prove separated. Return the last point, its number, and those."""
    may_be_separated = any(likelihood.problem.family.escapes)
    for count, point in enumerate(points, start=1):
        if may_be_separated and _rules_out_separation(likelihood.problem, point):
            may_be_separated = False
        if may_be_separated and count % _SEARCH_EVERY == 0:
            separated = _search(likelihood, point)
            if separated is not None:
                return point, count, separated
    if may_be_separated:
        return point, count, _search(likelihood, point)
    return point, count, None


def _rules_out_separation(problem: Problem, point: Point) -> bool:
    """Tell whether the decrement is below the squared Pearson residual of any slot at a bound."""
    below, above = problem.family.escapes
    least, greatest = point.mean_range
    residual = 1.0
    if below:
        residual = min(residual, least)
        if problem.family.kind == "gaussian":  # whose variance does not shrink with the mean
            residual **= 2
    if above:
        residual = min(residual, 1 - greatest)
    return point.is_exact and point.decrement < _PROOF_MARGIN * problem.lightest * residual


def _search(likelihood: WorkingLikelihood, point: Point) -> Array | None:
    """Test the slots at a bound whose residual has all but vanished. Return each slot's side, if any is separated."""
    problem = likelihood.problem
    residuals = problem.family.pearson(likelihood.eta(point.gamma), problem.y, problem.weights)
    small = max(_SUSPECT_DECREMENTS * point.decrement, _SUSPECT_WEIGHTS * problem.lightest)
    vanished = (problem.weights > 0) & (residuals <= small)
    suspects = problem.family.sides_at_bounds(problem.y) * vanished
    found = find_separated(problem.cells, likelihood.basis, problem.weights, suspects)
    return found if found.any() else None
