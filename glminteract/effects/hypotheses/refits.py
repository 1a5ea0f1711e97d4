"""Test a smaller model against a larger one by fitting it: by the rise in deviance, or by the score at that fit.

Where the smaller model already takes some slots to their bound, as in a stratum without events, the larger one has
nothing to add. Only the columns that it adds among the other slots are *informative* df.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense, exact_product
from glminteract.cells.basis import Basis, find_basis, restrict
from glminteract.cells.leverage import slot_variances
from glminteract.cells.triangles import invert_upper
from glminteract.diagnostics.estimability import SEPARATED
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.solver import Solution, solve
from glminteract.formula.columns.terms import Term
from glminteract.inference.likelihood.constrained import ALL_ALIKE
from glminteract.inference.likelihood.guards import guard_of
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS, joint_moves
from glminteract.inference.uncertainty import Joint

_KEPT_FITS = 8  # terms share their submodels with near neighbours, and a wide fit is large
_OUT_OF_RANGE = "no fit of the smaller model keeps the means in range"
_NOT_CONVERGED = "a fit behind this test did not converge"


class Refits:
    """`statistic` is "deviance", "score", or "either": the score where events are few."""

    def __init__(self, fit: GlmFit, dispersion: float, df_resid: float, statistic: str, *, counts_all_df: bool) -> None:
        self._fit, self.dispersion, self._df_resid = fit, dispersion, df_resid
        self._statistic, self._counts_all_df = statistic, counts_all_df
        self._with_terms = lru_cache(_KEPT_FITS)(self._solve_terms)

    def of_term(self, term: Term, peers: Sequence[Term]) -> Joint:
        """Test what a term adds to its peers."""
        larger = frozenset([*peers, term])
        small, large = self._with_terms(frozenset(peers)), self._with_terms(larger)
        if small is None or large is None:
            df = self._rank(larger) - self._rank(peers)
            return Joint.withheld(df, self._df_resid, _OUT_OF_RANGE)
        return self._compare(small, large)

    def of_rows(self, rows: Array) -> Joint:
        """Test that independent rows are zero, by eliminating one working column for each."""
        basis, count = self._fit.solution.basis, len(rows)
        if not count:
            return Joint(np.zeros(1), np.zeros(1, int), self._df_resid)
        constraints = exact_product(rows, basis.recipes)
        triangle, order = linalg.qr(constraints, mode="r", pivoting=True)
        gone, free = order[:count], order[count:]
        shares = np.zeros((count, 0))
        if len(free):
            shares = linalg.solve_triangular(triangle[:, :count], triangle[:, count:])
        if basis.units is None:
            small = self._solve(dense(basis.working[:, free]) - basis.working[:, gone] @ shares)
        else:  # the units' indicators stay as they are, unless the rows involve them
            small = self._solve(basis.working[:, free] - basis.working[:, gone] @ sparse.csc_array(shares))
        if small is None:
            return Joint.withheld(count, self._df_resid, _OUT_OF_RANGE)
        return self._compare(small, self._fit.solution)

    def _columns(self, terms: Collection[Term]) -> Matrix:
        return self._fit.problem.cells.matrix(self._fit.rows.design.submodel(list(terms)))

    def _rank(self, terms: Collection[Term]) -> int:
        problem = self._fit.problem
        return find_basis(problem.cells, self._columns(terms), problem.weights).rank

    def _solve_terms(self, terms: frozenset[Term]) -> Solution | None:
        if len(terms) == len(self._fit.rows.design.terms):
            return self._fit.solution
        return self._solve(self._columns(terms))

    def _solve(self, matrix: Matrix) -> Solution | None:
        full = self._fit.solution
        try:
            return solve(self._fit.problem, matrix, None if full.separation else full.eta)
        except GlmInteractError:
            return None

    def _compare(self, small: Solution, large: Solution) -> Joint:
        df = large.basis.rank - small.basis.rank
        if not (small.converged and large.converged and self._fit.solution.converged):
            return Joint.withheld(df, self._df_resid, _NOT_CONVERGED)
        if np.isnan(self.dispersion):
            return Joint.withheld(df, self._df_resid, "no residual variation is left to estimate a dispersion from")
        informative = large.basis
        if small.separation:
            informative = restrict(small.problem.cells, large.basis, small.problem.weights)
        if df and not self._counts_all_df:
            df = informative.rank - small.active.rank
            if not df:
                return Joint.withheld(0, self._df_resid, ALL_ALIKE, SEPARATED)
        rise = max(small.deviance - large.deviance, 0)
        result = Joint(np.array([rise / self.dispersion]), np.array([df]), self._df_resid)
        if self._statistic == "deviance" or not df:
            return result
        chi2, whitener = _score(small, informative)
        if self._statistic == "either" and _events(small, informative, whitener) >= ENOUGH_EVENTS:
            return result
        name = "Score chi-square" if np.isinf(self._df_resid) else "Score F"
        score = np.array([chi2 / self.dispersion])
        guard = guard_of(self._fit, is_automatic=self._statistic == "either")
        if guard:
            score = guard(score, lambda: result.chi2)
        return replace(result, chi2=score, method=name)


def _score(small: Solution, large: Basis) -> tuple[float, Array]:
    """Return the larger model's score statistic at the smaller fit, and a root of its covariance there."""
    if not large.rank:
        return 0.0, np.zeros((0, 0))
    score, factor = small.expand(large.working)
    whitener = invert_upper(factor)
    return float(np.square(score @ whitener).sum()), whitener


def _events(small: Solution, large: Basis, whitener: Array) -> float:
    """Count the effective events behind a test, at the smaller fit."""
    moves = small.total(_added_moves, large.working @ whitener, small.active.working @ small.whitener)
    return float((large.rank - small.active.rank) / moves)


def _added_moves(small: Solution, larger: Matrix, smaller: Matrix) -> float:
    cells = small.problem.cells
    return joint_moves(small, slot_variances(cells, larger) - slot_variances(cells, smaller))
