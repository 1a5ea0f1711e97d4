"""Score tests, and the count of events that decides on them, from partitions.

A score test takes dozens of evaluations of the likelihood. Few rows have a linear predictor that a test moves by
much, so, as in memory, those are fetched and the others stand as a quadratic. Only if they are too many is each
evaluation a pass.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import cross
from glminteract.cells.leverage import slot_variances
from glminteract.cells.triangles import invert_upper
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.scoring import WorkingLikelihood, first_point, iterate
from glminteract.fitting.solving.solver import Solution
from glminteract.inference.likelihood.building import (
    STILL,
    barrier_pull,
    barrier_responses,
    barrier_surface,
    surface_around,
    surface_at,
)
from glminteract.inference.likelihood.columns import DenseColumns, RowColumns, hold_rows
from glminteract.inference.likelihood.surfaces import LikelihoodSurface, Surface
from glminteract.inference.likelihood.thinness import Slots, slots_of
from glminteract.partitions.fitting.solving import (
    PartitionedProblem,
    PartitionedSolution,
    cholesky_of,
    iterate_on_all_rows,
)
from glminteract.partitions.reading.passes import add_each

MOST_FETCHED = 200_000  # rows: as many as the witnesses, so that a test at most doubles what the fit holds
_BATCH_ENTRIES = 1 << 22  # slots times points, that a partition evaluates at once


@dataclass(frozen=True, eq=False)
class _AllSlots(Slots):
    solution: PartitionedSolution

    def _reduce(self, function: Callable[[Slots], Any], **options: Any) -> Any:
        return self.solution.reduce(partial(_on_slots, function), **options)

    @cached_property
    def least_events(self) -> float:
        return self.solution.least_events

    @cached_property
    def greatest_variance(self) -> float:
        return self._reduce(_greatest_variance, combine=max)

    def joint_moves(self, directions: Array) -> float:
        return self._reduce(partial(Slots.joint_moves, directions=directions))

    def moves(self, directions: Array, cutoff: float) -> Array:
        return self._reduce(partial(Slots.moves, directions=directions, cutoff=cutoff))


slots_of.register(PartitionedSolution, _AllSlots)


def _on_slots(function: Callable[[Slots], Any], fit: GlmFit) -> Any:
    return function(Slots(fit.solution))


def _greatest_variance(slots: Slots) -> float:
    return slots.greatest_variance


@surface_at.register
def _(solution: PartitionedSolution, dispersion: float, *, may_summarize: bool = False) -> Surface:
    return _surface(solution, [], dispersion, may_summarize)


@barrier_surface.register
def _(problem: PartitionedProblem, solution: Solution, dispersion: float, *, may_summarize: bool = False) -> Surface:
    basis, bridge = solution.basis, problem.bridge
    whole = PartitionedSolution(problem, basis, basis, np.zeros(basis.rank), basis.cholesky, True, 0, bridge=bridge)
    orthonormal = basis.working @ invert_upper(cholesky_of(whole.reduce(_products))[0])
    softened = replace(problem, y=problem.y + barrier_pull(problem, orthonormal))
    likelihood = WorkingLikelihood(softened, basis)
    (near,) = deque(iterate(likelihood, first_point(likelihood, None)), maxlen=1)
    whole = replace(whole, problem=softened, soften=partial(_soften, bridge.coefficients(orthonormal)))
    return _surface(iterate_on_all_rows(whole, likelihood.eta(near.gamma)), [orthonormal], dispersion, may_summarize)


def _products(fit: GlmFit) -> Array:
    cells, working = fit.problem.cells, fit.solution.active.working
    return cross(working, cells.moments(fit.problem.weights), working)


def _soften(orthonormal: Array, problem: Problem, matrix: Matrix) -> Problem:
    return replace(problem, y=problem.y + barrier_pull(problem, matrix @ orthonormal))


def _responses(problem: Problem, barrier: Sequence[Matrix]) -> tuple[Array, dict[float, Array]]:
    """Return a partition's responses and their stages. `barrier` is empty, or holds the orthonormal columns."""
    if not barrier:
        return problem.y, {}
    return barrier_responses(problem, barrier_pull(problem, *barrier))


def _surface(origin: PartitionedSolution, barrier: list[Matrix], dispersion: float, may_summarize: bool) -> Surface:
    family, rank = origin.problem.family, origin.active.rank
    centre, root = origin.to_columns(origin.gamma), origin.covariance_root() * np.sqrt(dispersion)
    n_rows = len(origin.bridge.rows)
    takes_all = _can_fetch(n_rows, rank) and DenseColumns.can_hold(n_rows, rank)
    if takes_all or (may_summarize and not family.finite_bounds):
        still = -np.inf if takes_all else STILL
        moving = origin.reduce(partial(_fetch_moving, dispersion, still), *barrier, combine=_Moving.join)
        if moving.slots is not None:
            rows, eta, y, weights, *stages = moving.slots
            softened = dict(zip(moving.shares, stages, strict=True))
            return LikelihoodSurface(centre, root, hold_rows(rows), family, eta, y, weights, softened, moving.bulk)
    shares = list(_responses(origin.problem, barrier)[1])
    return _SummedSurface(centre, root, origin, barrier, dispersion, shares)


def _can_fetch(n_rows: int, rank: int) -> bool:
    return n_rows <= MOST_FETCHED and RowColumns.can_hold(n_rows, rank)


@dataclass(frozen=True)
class _Moving:
    slots: list[Array] | None  # their columns, predictors, responses, weights and stages; None if they are too many
    shares: list[float]  # of the stages
    bulk: tuple[Array, Array]  # the score and the information of the others

    def join(self, other: "_Moving") -> "_Moving":
        slots = None
        if self.slots is not None and other.slots is not None:
            slots = [np.concatenate(pair) for pair in zip(self.slots, other.slots, strict=True)]
            if not _can_fetch(*slots[0].shape):
                slots = None
        return _Moving(slots, self.shares, add_each(self.bulk, other.bulk))


def _fetch_moving(dispersion: float, still: float, fit: GlmFit, *barrier: Matrix) -> _Moving:
    origin = fit.solution
    y, stages = _responses(fit.problem, barrier)
    problem, cells, eta = origin.problem, origin.problem.cells, origin.eta
    matrix = dense(origin.active.working @ origin.whitener) * np.sqrt(dispersion)
    weights = problem.weights / dispersion
    moves = (weights > 0) & (slot_variances(cells, matrix) > still)
    information, score, _, _ = problem.family.working(eta, y, weights * ~moves)
    bulk = cells.sums(score) @ matrix, cross(matrix, cells.moments(information), matrix)
    chosen = np.flatnonzero(moves)
    if not _can_fetch(len(chosen), matrix.shape[1]):
        return _Moving(None, list(stages), bulk)
    by_slot = [each[chosen] for each in (eta, y, weights, *stages.values())]
    return _Moving([cells.rows(chosen) @ matrix, *by_slot], list(stages), bulk)


@dataclass(frozen=True, eq=False)
class _SummedSurface(Surface):
    """The sum of the partitions' own surfaces."""

    solution: PartitionedSolution
    barrier: list[Matrix]
    dispersion: float
    shares: list[float]
    stage: float | None = None

    @property
    def stages(self) -> Sequence[tuple[Surface, float]]:
        return [(replace(self, stage=share), share) for share in self.shares]

    def _sum(self, method: Callable[..., Any], points: Array, **options: Any) -> Any:
        return self.solution.reduce(
            partial(_on_surface, method, points, self.dispersion, self.stage), *self.barrier, **options
        )

    def height(self, points: Array) -> Array:
        return self._sum(LikelihoodSurface.height, points)

    def expand(self, points: Array) -> tuple[Array, Array]:
        return self._sum(LikelihoodSurface.expand, points, combine=add_each)

    def bend(self, points: Array) -> tuple[Array, Array]:
        return self._sum(LikelihoodSurface.bend, points, combine=add_each)


def _on_surface(
    method: Callable[..., Any], points: Array, dispersion: float, stage: float | None, fit: GlmFit, *barrier: Matrix
) -> Any:
    y, stages = _responses(fit.problem, barrier)
    if stage is not None:
        y = stages[stage]
    surface = surface_around(fit.solution, y, {}, dispersion, may_summarize=False)
    step = max(_BATCH_ENTRIES // surface.size, 1)
    with np.errstate(all="ignore"):
        results = [method(surface, points[start : start + step]) for start in range(0, max(len(points), 1), step)]
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results, strict=True)))
    return np.concatenate(results)
