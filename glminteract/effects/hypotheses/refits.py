"""Measure how far a fit is from a smaller model by fitting that too."""

from functools import cache

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.basis import find_basis
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solver import solve
from glminteract.formula.terms import Term
from glminteract.inference.uncertainty import Joint


class Refits:
    """Rises in the scaled deviance from the fit to a smaller model."""

    def __init__(self, fit: GlmFit, dispersion: float, df_resid: float) -> None:
        self._fit, self._dispersion, self._df_resid = fit, dispersion, df_resid
        self.given = cache(self._given)

    def _no_change(self) -> Joint:
        return Joint(np.zeros(1), np.zeros(1, int), self._df_resid)

    def _refit(self, matrix: Matrix) -> Joint:
        problem, full = self._fit.problem, self._fit.solution
        try:
            solution = solve(problem, matrix, None if full.separation else full.eta)
        except GlmInteractError:
            df = full.basis.rank - find_basis(problem.cells, matrix, problem.weights).rank
            return Joint.withheld(df, self._df_resid, "no fit of the smaller model keeps the means in range")
        df = full.basis.rank - solution.basis.rank
        if not (solution.converged and full.converged):
            return Joint.withheld(df, self._df_resid, "a fit behind this test did not converge")
        if np.isnan(self._dispersion):
            return Joint.withheld(df, self._df_resid, "no residual variation is left to estimate a dispersion from")
        rise = max(solution.deviance - full.deviance, 0)
        return Joint(np.array([rise / self._dispersion]), np.array([df]), self._df_resid)

    def _given(self, terms: frozenset[Term]) -> Joint:
        """Refit with these terms alone."""
        design = self._fit.rows.design
        if len(terms) == len(design.terms):
            return self._no_change()
        return self._refit(self._fit.problem.cells.matrix(design.submodel(list(terms))))

    def of_rows(self, rows: Array) -> Joint:
        """Refit under the constraint that independent rows are zero, by eliminating one working column each."""
        basis, count = self._fit.solution.basis, len(rows)
        if not count:
            return self._no_change()
        constraints = rows @ basis.to_columns(np.eye(basis.rank))
        triangle, order = linalg.qr(constraints, mode="r", pivoting=True)
        gone, free = order[:count], order[count:]
        shares = np.zeros((count, 0))
        if len(free):
            shares = linalg.solve_triangular(triangle[:, :count], triangle[:, count:])
        return self._refit(dense(basis.working[:, free]) - basis.working[:, gone] @ shares)
