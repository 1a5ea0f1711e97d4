"""The surfaces of a fit.

A row that is not separated does not depend on the separated slots, so its fits leave them out, as the solver did.

For a separated row, a constraint may draw such slots back from their limit, so they need finite predictors. Each
slot gains half its leverage in events, and in non-events, which gives a maximum that is always finite: the origin.
The surface keeps only a trace of those events. That is a barrier: it stops a mean just short of its bound, and
changes no printed digit.
"""

from collections import deque
from dataclasses import replace
from functools import singledispatch

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import cross
from glminteract.cells.leverage import slot_variances
from glminteract.cells.triangles import invert_upper
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.scoring import WorkingLikelihood, first_point, iterate
from glminteract.fitting.solving.solver import Solution
from glminteract.inference.likelihood.columns import CellColumns, Columns, DenseColumns, RowColumns, hold_rows
from glminteract.inference.likelihood.surfaces import LikelihoodSurface, PenalisedSurface, Surface

_BARRIER = 1e-7  # the share of the added events that is kept
_STAGES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # where the link reaches the bound, steps would jam against a hard wall
_CELL_COST = 6  # a slot that is summed by cell costs about as much as a dense row of so many columns
STILL = 1 / 2000  # a linear predictor of less variance moves too little to change a statistic's fourth digit


@singledispatch
def surface_at(solution: Solution, dispersion: float, *, may_summarize: bool = False) -> Surface:
    """Return the likelihood around its maximum, divided by the dispersion."""
    return surface_around(solution, solution.problem.y, {}, dispersion, may_summarize)


@singledispatch
def barrier_surface(problem: Problem, solution: Solution, dispersion: float, *, may_summarize: bool = False) -> Surface:
    """Return the likelihood of all slots, separated or not."""
    basis = solution.basis
    pull = barrier_pull(problem, basis.working @ invert_upper(basis.cholesky))
    softened = replace(problem, y=problem.y + pull)
    likelihood = WorkingLikelihood(softened, basis)
    (point,) = deque(iterate(likelihood, first_point(likelihood, None)), maxlen=1)
    origin = Solution(softened, basis, basis, point.gamma, point.cholesky, point.converged, iterations=0)
    return surface_around(origin, *barrier_responses(problem, pull), dispersion, may_summarize)


def barrier_pull(problem: Problem, orthonormal: Matrix) -> Array:
    """Return how far the added events move each slot's response, given columns that are orthonormal."""
    added = slot_variances(problem.cells, orthonormal) / 2  # per unit of weight
    if problem.family.kind == "binomial":
        return added * (1 - 2 * problem.y) / (1 + 2 * added)
    return added


def barrier_responses(problem: Problem, pull: Array) -> tuple[Array, dict[float, Array]]:
    """Return the responses with a trace of the pull, and those of the stages that lead there."""
    stages = {}
    if problem.family.finite_bounds:
        stages = {share: problem.y + share * pull for share in _STAGES}
    return problem.y + _BARRIER * pull, stages


def _are_few(n_moving: int, n_slots: int, rank: int) -> bool:
    """Tell whether the slots that move cost less as dense rows than all slots do by cell."""
    if DenseColumns.can_hold(n_moving, rank):
        return True
    return RowColumns.can_hold(n_moving, rank) and n_moving * rank <= _CELL_COST * n_slots


def surface_around(
    origin: Solution, y: Array, stages: dict[float, Array], dispersion: float, may_summarize: bool
) -> LikelihoodSurface:
    problem, cells, eta = origin.problem, origin.problem.cells, origin.eta
    whitener = origin.whitener * np.sqrt(dispersion)
    matrix, weights = dense(origin.active.working @ whitener), problem.weights / dispersion
    is_kept, bulk = weights > 0, None
    if may_summarize and not DenseColumns.can_hold(is_kept.sum(), len(whitener)) and not problem.family.finite_bounds:
        moves = is_kept & (slot_variances(cells, matrix) > STILL)
        if _are_few(moves.sum(), len(moves), len(whitener)):
            information, score, _, _ = problem.family.working(eta, y, weights * ~moves)
            is_kept, bulk = moves, (cells.sums(score) @ matrix, cross(matrix, cells.moments(information), matrix))
    columns: Columns = CellColumns(cells, matrix)
    slots: Array | slice = slice(None)
    if bulk or DenseColumns.can_hold(is_kept.sum(), len(whitener)):
        slots = np.flatnonzero(is_kept)
        columns = hold_rows(cells.rows(slots) @ matrix)
    kind = PenalisedSurface if origin.is_penalised else LikelihoodSurface
    return kind(
        origin=origin.to_columns(origin.gamma),
        root=origin.to_columns(whitener),
        columns=columns,
        family=problem.family,
        eta=eta[slots],
        y=y[slots],
        weights=weights[slots],
        softened={share: stage[slots] for share, stage in stages.items()},
        bulk=bulk,
    )
