"""Carry a solution from the rows in memory to each partition, where it is the ordinary fit of that partition's rows.

A partition has cells of its own, so the columns S M of the rows in memory mean nothing there. But those rows span the
design, so any such columns are X C for some coefficients C, and those are the same everywhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis
from glminteract.cells.cells import cross
from glminteract.cells.span import Span
from glminteract.cells.triangles import solve_cholesky
from glminteract.diagnostics.separation.detection import Separation
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.solver import Solution
from glminteract.partitions.reading.passes import Combine
from glminteract.partitions.reading.rows import PartitionedRows, Piece


@dataclass(frozen=True, eq=False)
class Bridge:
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
        whole = Problem.of(piece.rows, self.family, piece.sample)
        problem, cells, count = whole, whole.cells, len(self.active)
        matrix = cells.matrix(piece.rows.design.blocks)
        if self.probes is not None:
            is_outside = Span.is_outside([cells.times(probe) for probe in (matrix @ self.probes).T])
            problem = whole.without(self.family.sides_at_bounds(whole.y) * (is_outside & (whole.weights > 0)))
        if self.soften is not None:
            problem = self.soften(problem, matrix)
        # The columns are those of all partitions. Their rank is settled, so this basis has no null space to show.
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


def _on_fit(carried: Carried, function: Callable[..., Any], coefficients: Sequence[Array], piece: Piece) -> Any:
    fit, matrix = carried.fit(piece)
    return function(fit, *(matrix @ each for each in coefficients))
