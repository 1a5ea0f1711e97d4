"""Estimates to which a large panel's separated units add nothing, found without any matrix of the units.

A unit whose outcomes are all alike has its means at a bound, whatever the other coefficients. So it adds nothing to an
average's gradient, and the error from that gradient is the one without the unit. That error serves unless an event in
such a unit would matter, as it does where the other units have few.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.separation.detection import SeparatedUnits
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Functions

IDLE = 0.25  # of a standard error: an estimate that a clump of events moves less keeps the level of its test
_LENT = 0.01  # of an event, at most, to each unit: enough to have a gradient, and too little to move an estimate
_MOST_ROWS = 1000  # each takes a pass over its points


@dataclass(frozen=True, eq=False)
class IdleUnits:
    fit: GlmFit
    separation: SeparatedUnits

    @cached_property
    def _lent(self) -> tuple[Array, Array]:
        """Coefficients that lend each separated unit a trace of an event, and its events' slope along its direction."""
        problem, separation, link = self.fit.problem, self.separation, self.fit.family.link
        matrix, slots = problem.cells.matrix(self.fit.rows.design.blocks), np.flatnonzero(separation.sides)
        null, count = separation.span.null, len(separation.scales)

        def moves(steps: Array) -> Array:
            return problem.cells.times(matrix @ (null @ steps))[slots]

        speeds = moves(np.ones(count))
        units = np.rint(moves(np.arange(count, dtype=float)) / speeds).astype(np.intp)
        sides, weights = separation.sides[slots], problem.weights[slots]
        gaps = _LENT / np.maximum(np.bincount(units, weights, count), 1)[units]
        eta = problem.predictor(matrix, self.fit.coefficients)[slots]
        goals = link(np.where(sides * link.direction < 0, gaps, 1 - gaps))
        outward, distances = np.sign(separation.scales), np.full(count, -np.inf)
        np.maximum.at(distances, units, (goals - eta) / speeds * outward[units])
        steps = np.where(np.isfinite(distances), distances, 0) * outward
        slopes = link.inverse(eta + speeds * steps[units])[1]
        return self.fit.coefficients + null @ steps, np.bincount(units, np.abs(weights * slopes * speeds), count)

    def _largest_move(self, row: Functions) -> float:
        """Return how far one event in any separated unit would move an estimate."""
        parameters, events = self._lent
        gradient = row.at(parameters[None], np.ones((1, 1), bool))[1](np.ones((1, 1)))
        return float(np.max(np.abs(gradient @ self.separation.span.null) / events))

    def are_idle(self, functions: Functions, errors: Array) -> Array:
        """Mark the estimates that a clump of events would hardly move, given their errors from the other units."""
        is_idle = np.zeros(len(functions), bool)
        rows = np.flatnonzero(errors > 0)
        if not 0 < len(rows) <= _MOST_ROWS:
            return is_idle
        with np.errstate(all="ignore"):
            model_errors = lengths(functions.times(self.fit.solution.covariance_root()))
            clumps = np.maximum(np.square(errors / model_errors), 1)  # the design effects
            for row in rows.tolist():
                move = self._largest_move(functions.take(slice(row, row + 1)))
                is_idle[row] = clumps[row] * move < IDLE * errors[row]
        return is_idle
