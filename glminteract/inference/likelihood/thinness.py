"""How many events a row rests on, which decides whether a Wald test of it holds its level.

Move the estimates by one standard error in the direction that changes the row most. Each observation's log-odds,
or log mean, then moves by some d, and it supplies a share s of the row's variance. The row's *effective events* are
1 / sum(s d^2). For one cell that is n p (1 - p), or the expected count; for a difference of two like cells, twice
that. It depends on fitted means alone, so not on coding, units, order, or whether rows are grouped.

No d^2 exceeds the variance of that observation's own predictor. So most large samples are cleared by a bound on
those variances, and in the others only the few uncertain observations need be visited.
"""

from dataclasses import dataclass
from functools import cached_property, singledispatch

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.cells.leverage import slot_variances
from glminteract.fitting.families import TINY
from glminteract.fitting.solving.solver import Solution
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Functions

ENOUGH_EVENTS = 100  # effective ones, with which a Wald test holds its level
# Shares of the limit on sum(s d^2). Slots that cannot add more are left for the next pass, which only close calls need.
_PASSES = (0.5, 0.05, 0)


def joint_moves(solution: Solution, variances: Array) -> float:
    """Return sum(s d^2) times the df of a hypothesis, from the variance that it adds to each slot's predictor."""
    return solution.slot_information() @ np.square(_gains(solution) * variances)


def _gains(solution: Solution) -> Array:
    """Return the derivative of the log-odds, or of the log mean, by the linear predictor."""
    family = solution.problem.family
    natural = "logit" if family.kind == "binomial" else "log"
    if family.link.name == natural:
        return np.ones(1)
    mean, slope = family.link.inverse(solution.eta)
    if family.kind == "binomial":
        return slope / family.variance(mean)
    return slope / np.maximum(mean, TINY)


@dataclass(frozen=True, eq=False)
class Slots:
    """All that thinness needs from a pass over the slots. Directions are in coordinates of unit information."""

    solution: Solution

    @cached_property
    def _columns(self) -> Matrix:
        return self.solution.active.working @ self.solution.whitener

    @cached_property
    def _gains(self) -> Array:
        return _gains(self.solution)

    @cached_property
    def least_events(self) -> float:
        """A quick lower bound on the effective events of any row or term."""
        if not isinstance(self._columns, np.ndarray):  # beside many units, the exact bound is the quicker
            return float(1 / self.greatest_variance)
        cells, deviation = self.solution.problem.cells, 0.0
        for part, own in zip(cells.parts, cells.by_part(self._columns), strict=True):
            largest = np.maximum(part.columns.max(axis=1), -part.columns.min(axis=1))
            scaled = own * largest[:, None]
            deviation += np.sqrt(part.width * np.linalg.eigvalsh(scaled @ scaled.transpose(0, 2, 1)).max())
        with np.errstate(divide="ignore", over="ignore"):
            return float(1 / np.square(deviation * np.abs(self._gains).max()))

    @cached_property
    def _variances(self) -> Array:
        problem = self.solution.problem
        return slot_variances(problem.cells, self._columns) * self._gains**2 * (problem.weights > 0)

    @cached_property
    def greatest_variance(self) -> float:
        return self._variances.max()

    def joint_moves(self, directions: Array) -> float:
        """Return sum(s d^2) of some orthonormal directions together, times their number."""
        return joint_moves(self.solution, slot_variances(self.solution.problem.cells, self._columns @ directions))

    def moves(self, directions: Array, cutoff: float) -> Array:
        """Return sum(s d^2) for each direction, over the slots whose variance is above a cutoff."""
        is_visited = self._variances > cutoff
        problem, slots = self.solution.problem, np.flatnonzero(is_visited)
        total, in_cells = np.zeros(len(directions)), self._columns @ directions.T
        if not len(slots):
            return total
        weights = problem.family.working(self.solution.eta[slots], problem.y[slots], problem.weights[slots])[0]
        weights *= np.broadcast_to(self._gains, is_visited.shape)[slots] ** 2
        step = max(32 * CHUNK // len(directions), 1)
        for first in range(0, len(slots), step):
            squares = np.square(problem.cells.rows(slots[first : first + step]) @ in_cells)
            total += weights[first : first + step] @ np.square(squares)
        return total


@singledispatch
def slots_of(solution: Solution) -> Slots:
    return Slots(solution)


@dataclass(frozen=True, eq=False)
class Thinness:
    solution: Solution

    @cached_property
    def _slots(self) -> Slots:
        return slots_of(self.solution)

    @cached_property
    def _root(self) -> Array:
        return self.solution.covariance_root()

    @property
    def least_events(self) -> float:
        return self._slots.least_events

    @property
    def is_ample(self) -> bool:
        """Whether every row and term has enough effective events."""
        if self.solution.separation:
            return False
        return self.least_events >= ENOUGH_EVENTS or self._slots.greatest_variance * ENOUGH_EVENTS <= 1

    def is_jointly_thin(self, functions: Functions, spread: Array) -> bool:
        """Judge independent rows together, given a root of their covariance."""
        directions, triangle = np.linalg.qr(functions.times(self._root).T)
        inflation = np.square(np.linalg.pinv(triangle.T) @ spread).sum() / len(functions)
        if self.least_events >= ENOUGH_EVENTS * inflation:
            return False
        events = len(functions) / self._slots.joint_moves(directions)
        return not events >= ENOUGH_EVENTS * inflation  # a count that is NaN is thin too

    def is_thin(self, functions: Functions, errors: Array) -> Array:
        """Mark the rows with too few effective events. Errors above the likelihood's own make for fewer."""
        directions = functions.times(self._root)
        own_errors = lengths(directions)
        limits = (own_errors / errors) ** 2 / ENOUGH_EVENTS
        is_thin = np.zeros(len(errors), bool)
        in_doubt = np.flatnonzero(limits * self.least_events < 1)
        if len(in_doubt):
            in_doubt = in_doubt[limits[in_doubt] < self._slots.greatest_variance]
        for share in _PASSES:
            if len(in_doubt):
                own_limits = limits[in_doubt]
                cutoff = share * own_limits.min()
                moves = self._slots.moves(directions[in_doubt] / own_errors[in_doubt, None], cutoff)
                is_thin[in_doubt] = moves > own_limits
                in_doubt = in_doubt[(moves <= own_limits) & (moves + cutoff > own_limits)]
        return is_thin
