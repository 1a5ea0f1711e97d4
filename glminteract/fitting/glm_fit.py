"""A GLM at its maximum, with everything needed to fit it again under a constraint."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis, Outcome
from glminteract.fitting.families import Family
from glminteract.fitting.firth import solve_firth
from glminteract.fitting.problem import Problem
from glminteract.fitting.sample import Sample
from glminteract.fitting.shape import solve_with_shape
from glminteract.fitting.solver import Solution, solve
from glminteract.formula.rows import Rows

_PERFECT = 1e-28  # of the response's own squares: residuals of 1e-14 of its size are rounding error


@dataclass(frozen=True, eq=False)
class GlmFit:
    rows: Rows
    sample: Sample
    problem: Problem  # with all its slots, separated or not
    solution: Solution

    @classmethod
    def of(
        cls, rows: Rows, family: Family, sample: Sample, start: Array | None = None, penalty: str | None = None
    ) -> "GlmFit":
        """Maximize the likelihood, from the coefficients `start` if they are given."""
        rows = replace(rows, counts=sample.counts(family))
        problem = Problem.of(rows, family, sample)
        matrix = problem.cells.matrix(rows.design.blocks)
        if penalty == "firth":
            return cls(rows, sample, problem, solve_firth(problem, matrix))
        if family.estimates_shape:
            solution = solve_with_shape(problem, matrix, sample)
            return cls(rows, sample, replace(problem, family=solution.problem.family), solution)
        eta = None if start is None else problem.predictor(matrix, start)
        return cls(rows, sample, problem, solve(problem, matrix, eta))

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def coefficients(self) -> Array:
        return self.solution.to_columns(self.solution.gamma)

    @property
    def df_resid(self) -> float:
        return self.sample.size - self.solution.basis.rank

    def pearson_chi2(self) -> float:
        """Sum the squared Pearson residuals: those of the slots, and those of merged rows around their slot's mean."""
        return self._pearson_chi2

    @cached_property
    def _pearson_chi2(self) -> float:
        problem, family, eta = self.solution.problem, self.family, self.solution.eta
        chi2 = family.pearson(eta, problem.y, problem.weights).sum()
        if not problem.cells.is_collapsed:
            return float(chi2)
        y, weights = self.sample.y, self.sample.weights
        if problem.folded is not None:
            exposure = np.exp(problem.folded)
            y = y / exposure
            weights = exposure if weights is None else exposure * weights
        squares = problem.y.take(problem.cells.slot_of_row)
        squares -= y
        squares *= squares
        if weights is not None:
            squares *= weights
        within = problem.cells.total(squares) / family.variance(family.link.inverse(eta)[0])
        return float(chi2 + within.sum())

    @cached_property
    def pearson_dispersion(self) -> float:
        """Pearson's chi-square over the residual df, or NaN if no variation is left to estimate it from."""
        if self.df_resid <= 0:
            return np.nan
        problem, rounding = self.solution.problem, 0.0
        if self.family.kind != "binomial":
            variance = self.family.variance(np.where(problem.y == 0, 1, problem.y))
            rounding = _PERFECT * (problem.weights * problem.y) @ (problem.y / variance)
        if self._pearson_chi2 <= rounding:
            return np.nan
        return self._pearson_chi2 / self.df_resid

    def diagnose(self, *, robust: bool = False) -> Diagnosis:
        """Gather what the audit needs."""
        family, sample, problem, separation = self.family, self.sample, self.problem, self.solution.separation
        outcome = None
        if family.is_discrete or separation:
            is_binomial = family.kind == "binomial"
            is_binary = is_binomial and sample.trials is None and bool(((sample.y == 0) | (sample.y == 1)).all())
            can_be_judged = family.fixes_dispersion and not family.estimates_shape and not is_binary
            pearson = self.pearson_chi2 if can_be_judged else None
            outcome = Outcome(
                sample.label,
                sample.event,
                family.is_discrete,
                is_binomial,
                problem.y,
                problem.weights,
                separation,
                pearson,
            )
        needs_residuals = robust or not family.fixes_dispersion
        return Diagnosis(self.rows, problem.cells, self.solution.basis, sample.freq_weights, outcome, needs_residuals)
