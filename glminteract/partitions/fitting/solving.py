"""The solver, on all partitions.

The witnesses, weighted for the rows that they stand for, are an ordinary `Problem`. Its solution has the rank and the
separation of the whole, and coefficients that are near. The ordinary iteration goes on from there, with the score and
the information of all partitions.

A partition has cells of its own, so the columns S M of the witnesses mean nothing there. But the witnesses span the
design, so any such columns are X C for some coefficients C, and those are the same everywhere.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis
from glminteract.cells.cells import cross
from glminteract.cells.span import Span
from glminteract.cells.triangles import solve_cholesky
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.separation import Separation
from glminteract.errors import GlmInteractError
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.problem import Problem
from glminteract.fitting.scoring import Likelihood, Point, factor_information, first_point, iterate
from glminteract.fitting.solver import Solution, solve
from glminteract.partitions.reading import witnesses
from glminteract.partitions.reading.columns import Reader
from glminteract.partitions.reading.passes import Combine
from glminteract.partitions.reading.rows import PartitionedRows, Piece
from glminteract.partitions.reading.witnesses import Witnesses, draw

_MOST_STEPS = 50  # each is a pass. From the witnesses' fit, a few do.
_STRAYS = 0.05  # of the sample's size: the rows that one pass adds to the witnesses
_WORST = 8  # in each partition: the rows that a direction of separation moves least toward their outcome
_SAME_PREDICTOR = 1e-8
_ON_THE_EDGE = 1e-7  # of the overall mean, as for the rows that a covariance finds pinned to a bound


def recast(value: Any, kind: type, **more: Any) -> Any:
    """Return a dataclass as a subclass of its own, with more fields."""
    return kind(**{each.name: getattr(value, each.name) for each in fields(value) if each.init} | more)


@dataclass(frozen=True, eq=False)
class Bridge:
    """Carries a solution from the rows in memory, which span the design, to each partition."""

    rows: PartitionedRows
    problem: Problem
    basis: Basis  # of the design, on those rows

    @cached_property
    def _moments(self) -> Matrix:
        return self.problem.cells.moments(self.problem.weights)

    def coefficients(self, columns: Matrix) -> Array:
        """Return the C that makes the columns S `columns` equal X C."""
        basis = self.basis
        return basis.to_columns(solve_cholesky(basis.cholesky, cross(basis.working, self._moments, columns)))

    def carry(self, solution: Solution, soften: Callable[..., Problem] | None = None) -> "Carried":
        probes = None
        if solution.problem.sides is not None:
            probes = self.coefficients(solution.basis.working @ solution.active.span.probes.T)
        active = self.coefficients(solution.active.working)
        return Carried(solution.problem.family, active, solution.gamma, solution.cholesky, probes, soften)

    def reduce(
        self,
        solution: Solution,
        function: Callable[..., Any],
        columns: Sequence[Matrix] = (),
        combine: Combine = add,
        soften: Callable[..., Problem] | None = None,
    ) -> Any:
        """Combine ``function(fit, *columns)`` over the partitions, where each has the ordinary fit of its own rows."""
        carried = [self.coefficients(each) for each in columns]
        return self.rows.over_pieces(partial(_on_fit, self.carry(solution, soften), function, carried), combine)


@dataclass(frozen=True)
class Carried:
    """A solution, in coefficients of the design."""

    family: Family
    active: Array
    gamma: Array
    cholesky: Array
    probes: Array | None  # tell the rows that lie outside the span of those that are not separated
    soften: Callable[..., Problem] | None  # given a problem and its M, moves the responses

    def fit(self, piece: Piece) -> tuple[GlmFit, Matrix]:
        """Return the solution on one partition's rows, and their M."""
        whole = problem = Problem.of(piece.rows, self.family, piece.sample)
        cells, count = whole.cells, len(self.active)
        matrix = cells.matrix(piece.rows.design.blocks)
        if self.probes is not None:
            is_outside = Span.is_outside([cells.times(probe) for probe in (matrix @ self.probes).T])
            problem = whole.without(_sides_of(self.family, whole.y) * (is_outside & (whole.weights > 0)))
        if self.soften is not None:
            problem = self.soften(problem, matrix)
        no_columns, no_null = np.zeros(0, np.intp), np.zeros((count, 0))
        basis = Basis(
            matrix @ self.active, self.cholesky, no_columns, self.active, np.ones(count), no_null, np.zeros(0)
        )
        solution = _OwnSolution(problem, basis, basis, self.gamma, self.cholesky, converged=True, iterations=0)
        return GlmFit(piece.rows, piece.sample, whole, solution), matrix


class _OwnSolution(Solution):
    @cached_property
    def separation(self) -> Separation | None:
        """Only which slots are separated: the directions belong to all partitions together."""
        if self.problem.sides is None:
            return None
        return Separation(self.problem.sides, self.basis.span, np.zeros((0, 0)), np.zeros(0))


def _sides_of(family: Family, y: Array) -> Array:
    """Return the infinity that would fit each response, or 0."""
    below, above = family.escapes
    return (below * (y == 0) + above * (y == 1)).astype(np.int8)


def _on_fit(carried: Carried, function: Callable[..., Any], coefficients: Sequence[Array], piece: Piece) -> Any:
    fit, matrix = carried.fit(piece)
    return function(fit, *(matrix @ each for each in coefficients))


@dataclass(frozen=True)
class PartitionedProblem(Problem):
    """Its slots are the witnesses', but it is solved on all rows."""

    bridge: Bridge = field(kw_only=True)

    @property
    def of_witnesses(self) -> Problem:
        return Problem(**{each.name: getattr(self, each.name) for each in fields(Problem)})


class _Sums(NamedTuple):
    score: Array
    information: Array
    least: float  # of the means
    greatest: float


def _sum_slots(fit: GlmFit, columns: Matrix | None = None) -> _Sums:
    solution, problem = fit.solution, fit.solution.problem
    if columns is None:
        columns = solution.active.working
    with np.errstate(all="ignore"):
        information, score, least, greatest = problem.family.working(solution.eta, problem.y, problem.weights)
        products = cross(columns, problem.cells.moments(information), columns)
        return _Sums(problem.cells.sums(score) @ columns, products, least, greatest)


def _add_sums(one: _Sums, other: _Sums) -> _Sums:
    least, greatest = np.minimum(one.least, other.least), np.maximum(one.greatest, other.greatest)
    with np.errstate(all="ignore"):
        return _Sums(one.score + other.score, one.information + other.information, least, greatest)


def _on_solution(function: Callable[..., Any], fit: GlmFit, *columns: Matrix) -> Any:
    return function(fit.solution, *columns)


def _own_deviance(fit: GlmFit) -> float:
    return fit.solution.deviance


def factor(information: Array) -> tuple[Array, bool]:
    return factor_information(np.eye(len(information)), information)


@dataclass(frozen=True)
class PartitionedSolution(Solution):
    bridge: Bridge = field(kw_only=True)
    soften: Callable[..., Problem] | None = field(default=None, kw_only=True)

    def reduce(self, function: Callable[..., Any], *columns: Matrix, combine: Combine = add) -> Any:
        return self.bridge.reduce(self, function, columns, combine, self.soften)

    def total(self, function: Callable[..., Any], *columns: Matrix) -> Any:
        return self.reduce(partial(_on_solution, function), *columns)

    def expand(self, columns: Matrix) -> tuple[Array, Matrix]:
        sums = self.reduce(_sum_slots, columns, combine=_add_sums)
        return sums.score, factor(sums.information)[0]

    @cached_property
    def deviance(self) -> float:
        return self.reduce(_own_deviance)


@dataclass(frozen=True)
class _AllRows(Likelihood):
    """The likelihood of all partitions."""

    solution: PartitionedSolution = field(kw_only=True)

    @property
    def is_wide(self) -> bool:
        return False  # a deviance costs a pass, as a whole step does

    def at(self, gamma: Array) -> Point | None:
        sums = replace(self.solution, gamma=gamma).reduce(_sum_slots, combine=_add_sums)
        if not self.problem.family.allows(sums.least, sums.greatest) or not np.isfinite(sums.information).all():
            return None
        cholesky, is_exact = factor(sums.information)
        point = Point(gamma, sums.score, cholesky, (sums.least, sums.greatest), is_exact)
        return point if np.isfinite(point.decrement) else None

    def deviance(self, point: Point) -> float:
        return replace(self.solution, gamma=point.gamma).deviance


def climb(near: PartitionedSolution, eta: Array) -> PartitionedSolution:
    """Iterate on all rows from a linear predictor of the witnesses, keeping the columns and the sides of `near`."""
    problem = near.problem
    likelihood = _AllRows(problem, near.active, solution=near)
    points = list(itertools.islice(iterate(likelihood, first_point(likelihood, eta)), _MOST_STEPS))
    point = points[-1]
    for bound in problem.family.finite_bounds:
        if not point.converged or min(abs(mean - bound) for mean in point.mean_range) < _ON_THE_EDGE * problem.centre:
            raise GlmInteractError(
                f"Under the {problem.family.link.name} link, some fitted means lie on the edge of their range. Such a "
                "maximum takes hundreds of passes to reach, so it is found only in memory. Use the family's usual link."
            )
    gamma = point.gamma + point.step if point.converged else point.gamma
    converged = point.converged and point.is_exact
    return replace(near, gamma=gamma, cholesky=point.cholesky, converged=converged, iterations=len(points))


def on_all_rows(bridge: Bridge, of_witnesses: Solution) -> PartitionedSolution:
    """Take the witnesses' solution as one of all rows, which it is but for its coefficients."""
    with_sides = recast(of_witnesses.problem, PartitionedProblem, bridge=bridge)
    return recast(of_witnesses, PartitionedSolution, problem=with_sides, bridge=bridge)


@solve.register
def _(problem: PartitionedProblem, matrix: Matrix, start: Array | None = None) -> Solution:
    near = on_all_rows(problem.bridge, solve(problem.of_witnesses, matrix, start))
    if near.separation and find_strays(problem.bridge, near, matrix).contrary is not None:
        return replace(near, converged=False)  # other witnesses would give it other slots than the fit's
    eta = near.eta
    if start is not None:  # which is the nearer if these columns can give it, as when only a shape has changed
        again = near.problem.predictor(near.active.working, near.problem.project(near.active, start))
        if np.allclose(again, start, _SAME_PREDICTOR, _SAME_PREDICTOR):
            eta = start
    return climb(near, eta)


class Strays(NamedTuple):
    """Rows that the witnesses should have."""

    contrary: Witnesses | None  # they add to the rank, or they are not separated as the witnesses say
    separated: Witnesses | None  # the extremes among those that are, which narrow the directions of separation


def find_strays(bridge: Bridge, solution: Solution, matrix: Matrix, rank: Estimability | None = None) -> Strays:
    """Check a solution's separation on all rows, and with `rank`, that the design is as deficient as that says."""
    escape = None
    if solution.separation:
        escape = bridge.coefficients((matrix @ solution.separation.escape())[:, None])[:, 0]
    passes = bridge.rows.passes
    quota = _STRAYS * witnesses.SAMPLE / passes.n_partitions
    look = partial(_own_strays, passes.reader, quota, bridge.carry(solution), escape, rank)
    return bridge.rows.over_pieces(look, partial(_join_strays, passes.reader))


def _own_strays(
    reader: Reader, quota: float, carried: Carried, escape: Array | None, rank: Estimability | None, piece: Piece
) -> Strays:
    rows, partition = piece.rows, piece.partition
    is_contrary, separated, worst = np.zeros(len(rows), bool), None, np.zeros(0, np.intp)
    if rank is not None:
        is_contrary |= rank.screen(rows.points()) > 0
    if escape is not None and carried.probes is not None:
        outside = np.flatnonzero(Span.is_outside([rows.times(probe) for probe in carried.probes.T]))
        gains = (rows.times(escape) * _sides_of(carried.family, piece.sample.y))[outside]
        is_contrary[outside[gains <= 0]] = True
        worst = outside[np.argsort(gains)[:_WORST]]
        if len(outside):
            separated = draw(partition, reader, quota, outside) + Witnesses.of(partition, reader, worst)
    if not is_contrary.any():
        return Strays(None, separated)
    contrary = draw(partition, reader, quota, np.flatnonzero(is_contrary))
    return Strays(contrary + Witnesses.of(partition, reader, worst), separated)


def _join_strays(reader: Reader, first: Strays, second: Strays) -> Strays:
    joined = []
    for one, other in zip(first, second, strict=True):
        if one is None or other is None:
            joined.append(one or other)
        else:
            joined.append(witnesses.join(reader, one, other))
    return Strays(*joined)
