"""The solver, on all partitions.

The witnesses, weighted for the rows that they stand for, are an ordinary `Problem`. Its solution has the rank and the
separation of the whole, and coefficients that are near. The ordinary iteration goes on from there, with the score and
the information of all partitions.

A pass gives the first two derivatives of the likelihood. The witnesses estimate the higher ones, to about 1%. Under a
canonical link that makes each step a hundred times better, and a very short one needs no pass. So two passes do.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix
from glminteract.cells.cells import cross
from glminteract.cells.leverage import slot_variances
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.scoring import Point, WorkingLikelihood, factor_information, first_point, iterate
from glminteract.fitting.solving.solver import Solution, solve
from glminteract.inference.likelihood.thinness import Slots
from glminteract.inference.sandwich import ON_THE_BOUND
from glminteract.models.records import recast
from glminteract.partitions.fitting.bridge import Bridge
from glminteract.partitions.fitting.strays import find_strays
from glminteract.partitions.reading.passes import Combine

_MOST_STEPS = 50  # each may be a pass
_UNSEEN = 3e-7  # the relative error that the information may have, where the witnesses estimate its change
_TRUSTED = 0.25  # the share of a step that the witnesses may change, at most
_DOUBT = 4  # a predictor with a standard error of a half starts half of the way from the level
_SAME_PREDICTOR = 1e-8  # what projecting a predictor on columns that hold it may lose


@dataclass(frozen=True)
class PartitionedProblem(Problem):
    """Its slots are the witnesses', but it is solved on all rows."""

    bridge: Bridge = field(kw_only=True)


class _Sums(NamedTuple):
    score: Array
    information: Array
    least: float  # of the means
    greatest: float
    least_events: float  # a bound, from the information that the solution came with


def _sum_slots(solution: Solution, columns: Matrix | None = None) -> _Sums:
    problem, working = solution.problem, solution.active.working
    ends: list[float] = []
    if columns is None:
        columns = working

    def derive(product: Array, slots: slice) -> tuple[Array, Array]:
        eta = problem.with_offset(product, slots)
        information, score, *own_ends = problem.family.working(eta, problem.y[slots], problem.weights[slots])
        ends.extend(own_ends)
        return information, score

    with np.errstate(all="ignore"):
        moments, sums = problem.cells.sweep(working @ solution.gamma, derive)
        events = 0.0
        if problem.family.is_discrete and len(solution.gamma):
            events = Slots(solution).least_events
        return _Sums(sums @ columns, cross(columns, moments, columns), np.min(ends), np.max(ends), events)


def _add_sums(one: _Sums, other: _Sums) -> _Sums:
    least, greatest = np.minimum(one.least, other.least), np.maximum(one.greatest, other.greatest)
    events = min(one.least_events, other.least_events)
    with np.errstate(all="ignore"):
        return _Sums(one.score + other.score, one.information + other.information, least, greatest, events)


def _on_solution(function: Callable[..., Any], fit: GlmFit, *columns: Matrix) -> Any:
    return function(fit.solution, *columns)


def _own_deviance(fit: GlmFit) -> float:
    return fit.solution.deviance


def cholesky_of(information: Array) -> tuple[Array, bool]:
    """Return the upper factor, and whether it needed no ridge."""
    return factor_information(np.eye(len(information)), information)


@dataclass(frozen=True)
class PartitionedSolution(Solution):
    bridge: Bridge = field(kw_only=True)
    soften: Callable[..., Problem] | None = field(default=None, kw_only=True)
    least_events: float = field(default=0.0, kw_only=True)  # a lower bound, as `Slots` gives

    def reduce(self, function: Callable[..., Any], *columns: Matrix, combine: Combine = add) -> Any:
        return self.bridge.reduce(self, function, columns, combine, self.soften)

    def total(self, function: Callable[..., Any], *columns: Matrix) -> Any:
        return self.reduce(partial(_on_solution, function), *columns)

    def sum_slots(self, *columns: Matrix) -> _Sums:
        return self.reduce(partial(_on_solution, _sum_slots), *columns, combine=_add_sums)

    def expand(self, columns: Matrix) -> tuple[Array, Matrix]:
        sums = self.sum_slots(columns)
        return sums.score, cholesky_of(sums.information)[0]

    @cached_property
    def deviance(self) -> float:
        return self.reduce(_own_deviance)


@dataclass(frozen=True)
class _AllRows(WorkingLikelihood):
    """The likelihood of all partitions."""

    near: PartitionedSolution = field(kw_only=True)
    passes: list[tuple[Array, _Sums]] = field(default_factory=list, kw_only=True)  # each with its coefficients

    @property
    def is_wide(self) -> bool:
        return False  # a deviance costs a pass, as a whole step does

    def is_surely_above(self, gamma: Array, deviance: float) -> bool:
        return False  # the witnesses' deviance cannot tell

    def at(self, gamma: Array) -> Point | None:
        family = self.problem.family
        if self._follows_from_last_pass(gamma):
            sums = self._extrapolate(gamma)
        else:
            sums = replace(self.near, gamma=gamma).sum_slots()
            if not family.allows(sums.least, sums.greatest) or not np.isfinite(sums.information).all():
                return None
            self.passes.append((gamma, sums))
        cholesky, is_exact = cholesky_of(sums.information)
        point = Point(gamma, sums.score, cholesky, (sums.least, sums.greatest), is_exact)
        if not np.isfinite(point.decrement):
            return None
        if not family.is_canonical or family.has_fixed_information:
            return point
        # The score that a plain step would leave is added to this one, so that the step takes both away.
        remainder = replace(point, gradient=self._extrapolate(gamma + point.step).score)
        if remainder.decrement < _TRUSTED**2 * point.decrement:
            return replace(point, gradient=point.gradient + remainder.gradient)
        return point

    def _follows_from_last_pass(self, gamma: Array) -> bool:
        if not self.passes or not self.problem.family.is_canonical:
            return False
        if self.problem.family.has_fixed_information:  # the likelihood is a quadratic
            return True
        step = np.abs(self.eta(gamma) - self.eta(self.passes[-1][0])).max()
        noise = np.sqrt(self.basis.rank / len(self.near.bridge.rows.witnesses))
        return bool(step * noise <= _UNSEEN)

    def _extrapolate(self, gamma: Array) -> _Sums:
        """Go on from the last pass by its information, and by the change that the witnesses show beyond theirs."""
        start, sums = self.passes[-1]
        before, after = (_sum_slots(replace(self.near, gamma=each)) for each in (start, gamma))
        with np.errstate(all="ignore"):
            unseen = sums.information - before.information
            score = after.score + (sums.score - before.score) - unseen @ (gamma - start)
            return sums._replace(score=score, information=after.information + unseen)

    def deviance(self, point: Point) -> float:
        return replace(self.near, gamma=point.gamma).deviance


def iterate_on_all_rows(near: PartitionedSolution, eta: Array) -> PartitionedSolution:
    """Iterate on all rows from a linear predictor of the witnesses, keeping the columns and the sides of `near`."""
    problem = near.problem
    likelihood = _AllRows(problem, near.active, near=near)
    points = list(itertools.islice(iterate(likelihood, first_point(likelihood, eta)), _MOST_STEPS))
    point = points[-1]
    for bound in problem.family.finite_bounds:
        distance = min(abs(mean - bound) for mean in point.mean_range)
        if not point.converged or distance < ON_THE_BOUND * problem.centre:
            raise GlmInteractError(
                f"Under the {problem.family.link.name} link, some fitted means lie on the edge of their range. Such a "
                "maximum takes hundreds of passes to reach, so it is found only in memory. Use the family's usual link."
            )
    gamma = point.gamma + point.step if point.converged else point.gamma
    converged = point.converged and point.is_exact
    # The bound on events falls with the information, in the direction where that is furthest below the witnesses'.
    events = 0.0
    if len(gamma):
        _, last_sums = likelihood.passes[-1]
        events = last_sums.least_events * np.square(linalg.svdvals(point.cholesky @ near.whitener)).min()
    return replace(
        near, gamma=gamma, cholesky=point.cholesky, least_events=events, converged=converged, iterations=len(points)
    )


def first_guess(near: PartitionedSolution) -> Array:
    """Return the witnesses' linear predictor, drawn toward the overall level where few of them inform it.

    A step from beyond the maximum of a discrete likelihood overshoots, and one from nearer the level does not.
    """
    problem, eta = near.problem, near.eta
    if not problem.family.is_discrete or problem.family.finite_bounds or not near.active.rank:
        return eta
    rows = near.bridge.rows
    variances = slot_variances(problem.cells, near.active.working @ near.whitener) * len(rows) / len(rows.witnesses)
    level = problem.family.link(np.array(problem.centre))
    if problem.offset is not None:
        level = level + problem.offset - problem.offset.mean()
    return level + (eta - level) / (1 + _DOUBT * variances)


def on_all_rows(bridge: Bridge, of_witnesses: Solution) -> PartitionedSolution:
    """Take the witnesses' solution as one of all rows, which it is but for its coefficients."""
    problem = recast(of_witnesses.problem, PartitionedProblem, bridge=bridge)
    return recast(of_witnesses, PartitionedSolution, problem=problem, bridge=bridge)


@solve.register
def _(problem: PartitionedProblem, matrix: Matrix, start: Array | None = None) -> Solution:
    near = on_all_rows(problem.bridge, solve(recast(problem, Problem), matrix, start))
    if near.separation and find_strays(problem.bridge, near, matrix).contrary is not None:
        return replace(near, converged=False)  # other witnesses would give it other slots than the fit's
    eta = first_guess(near)
    if start is not None:  # which is the nearer if these columns can give it, as when only a shape has changed
        again = near.problem.predictor(near.active.working, near.problem.project(near.active, start))
        if np.allclose(again, start, _SAME_PREDICTOR, _SAME_PREDICTOR):
            eta = start
    return iterate_on_all_rows(near, eta)
