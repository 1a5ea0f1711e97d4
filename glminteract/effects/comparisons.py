"""Two ways to measure how far a fit is from a smaller model: by Wald statistics, and by refitting."""

from functools import cache, cached_property

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.basis import find_basis, invert_upper
from glminteract.cells.cells import cross
from glminteract.effects.hypotheses import Joint, wald_test
from glminteract.errors import GlmInteractError
from glminteract.fitting.solver import solve
from glminteract.formula.terms import Term
from glminteract.inference.covariance import estimate_dispersion
from glminteract.models.model import OK, Fit


class Walds:
    """Wald statistics for the distance from the fit to a smaller model."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.given = fit, cache(self._given)

    def of_rows(self, rows: Array) -> Joint:
        return wald_test(self.fit, rows)

    @cached_property
    def _geometry(self) -> tuple[Matrix, Array, Array]:
        """Return the moments, orthonormal columns of the design, and the design's coordinates in them."""
        diagnosis = self.fit.diagnosis
        assert diagnosis
        cells, basis = diagnosis.cells, diagnosis.basis
        moments, orthonormal = cells.moments(cells.weights), basis.working @ invert_upper(basis.cholesky)
        return moments, orthonormal, cross(orthonormal, moments, cells.matrix(self.fit.design.blocks))

    def _given(self, terms: frozenset[Term]) -> Joint:
        """Test that the linear predictor lies in the span of these terms."""
        assert self.fit.diagnosis
        if len(terms) == len(self.fit.design.terms):
            return Joint(np.zeros(1), np.zeros(1, int))
        moments, orthonormal, coordinates = self._geometry
        inside = cross(orthonormal, moments, self.fit.diagnosis.basis_of(list(terms)).working)
        outside = linalg.qr(inside)[0][:, inside.shape[1] :] if inside.size else np.eye(len(inside))
        return self.of_rows(outside.T @ coordinates)


class Refits:
    """Rises in the scaled deviance from the fit to a smaller model."""

    def __init__(self, fit: Fit, test: str) -> None:
        assert fit.problem and fit.solution and fit.sample
        self.fit, self.problem, self.full, self.given = fit, fit.problem, fit.solution, cache(self._given)
        self.dispersion = fit.dispersion
        if test == "f" and fit.family.fixes_dispersion:
            self.dispersion = estimate_dispersion(fit.solution, fit.sample)

    def _refit(self, matrix: Matrix) -> Joint:
        try:
            solution = solve(self.problem, matrix, None if self.full.separation else self.full.eta)
        except GlmInteractError:
            rank = find_basis(self.problem.cells, matrix, self.problem.weights).rank
            reason = "no fit of the smaller model keeps the means in range"
            return Joint(np.full(1, np.nan), np.array([self.full.basis.rank - rank]), OK, reason)
        df = np.array([self.full.basis.rank - solution.basis.rank])
        if not (solution.converged and self.full.converged):
            return Joint(np.full(1, np.nan), df, OK, "a fit behind this test did not converge")
        return Joint(np.array([max(solution.deviance - self.full.deviance, 0) / self.dispersion]), df)

    def _given(self, terms: frozenset[Term]) -> Joint:
        if len(terms) == len(self.fit.design.terms):
            return Joint(np.zeros(1), np.zeros(1, int))
        return self._refit(self.problem.cells.matrix(self.fit.design.submodel(list(terms))))

    def of_rows(self, rows: Array) -> Joint:
        """Refit under the constraint that independent rows are zero, by eliminating one working column each."""
        basis = self.full.basis
        if not len(rows):
            return Joint(np.zeros(1), np.zeros(1, int))
        constraints = rows @ basis.to_columns(np.eye(basis.rank))
        triangle, order = linalg.qr(constraints, mode="r", pivoting=True)
        gone, free = order[: len(rows)], order[len(rows) :]
        shares = (
            linalg.solve_triangular(triangle[:, : len(rows)], triangle[:, len(rows) :])
            if len(free)
            else np.zeros((len(rows), 0))
        )
        return self._refit(dense(basis.working[:, free]) - basis.working[:, gone] @ shares)
