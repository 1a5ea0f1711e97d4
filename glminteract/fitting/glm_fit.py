"""A GLM at its maximum, with everything needed to fit it again under a constraint."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from glminteract.arrays import CHUNK, Array
from glminteract.cells.absorbed.operators import check_dense
from glminteract.diagnostics.diagnosis import Diagnosis, Outcome
from glminteract.diagnostics.separation.detection import Separation
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import Family
from glminteract.fitting.solving.firth import PENALISED_FAMILIES, solve_firth
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.shape import solve_with_shape
from glminteract.fitting.solving.solver import Solution, solve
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
        if penalty is not None and rows.design.units is not None:  # the penalty ties all the effects together
            check_dense((len(rows.design.columns),) * 2)
            rows = replace(rows, design=replace(rows.design, units=None))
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

    @cached_property
    def regular_df(self) -> float:
        """The residual df of the rows that are not separated. The others are fitted exactly, and show no variance."""
        if self.solution.separation is None:
            return self.df_resid
        return float(self.reduce(GlmFit._count_regular)) - self.solution.active.rank

    def _count_regular(self) -> float:
        return self.sample.multiplicities()[self.solution.by_row()[1]].sum()

    def reduce(self, function: Callable[["GlmFit"], Any], combine: Callable[[Any, Any], Any] = add) -> Any:
        """Combine a function of the fit on each partition of its rows. Rows in memory are one."""
        return function(self)

    def pearson_chi2(self) -> float:
        """Sum the squared Pearson residuals: those of the slots, and those of merged rows around their slot's mean."""
        return self._pearson_chi2

    @cached_property
    def _pearson_chi2(self) -> float:
        problem, family, eta = self.solution.problem, self.family, self.solution.eta
        chi2 = family.pearson(eta, problem.y, problem.weights).sum()
        if problem.cells.is_collapsed:
            chi2 += self._chi2_within_slots(family.variance(family.link.inverse(eta)[0]))
        return float(chi2)

    def _chi2_within_slots(self, variances: Array) -> float:
        problem, sample = self.problem, self.sample
        precisions, total = 1 / variances, 0.0
        for start in range(0, len(sample.y), CHUNK):
            rows = slice(start, start + CHUNK)
            slots, y = problem.cells.slot_of_row[rows], sample.y[rows]
            weights = precisions.take(slots)
            if sample.weights is not None:
                weights *= sample.weights[rows]
            if problem.folded is not None:
                exposure = np.exp(problem.folded[rows])
                y, weights = y / exposure, weights * exposure
            residuals = y - problem.y.take(slots)
            total += (weights * residuals) @ residuals
        return total

    @cached_property
    def pearson_dispersion(self) -> float:
        """Pearson's chi-square over the residual df, or NaN if no variation is left to estimate it from."""
        if self.df_resid <= 0:
            return np.nan
        y, weights = self.solution.problem.y, self.solution.problem.weights
        has_no_variance = y == 0
        if self.family.kind == "binomial":
            has_no_variance |= y == 1
        variance = self.family.variance(np.where(has_no_variance, 0.5, y))
        if self._pearson_chi2 <= _PERFECT * (weights * y) @ (y / variance):
            return np.nan
        return self._pearson_chi2 / self.df_resid

    @property
    def shows_dispersion(self) -> bool:
        """Whether the residuals can speak against a dispersion that the family fixes.

        A response of 0 and 1 alone cannot, whatever its weights or trials: it may be a table of frequencies.
        """
        if not self.family.fixes_dispersion or self.family.estimates_shape:
            return False
        y = self.sample.y
        return self.family.kind != "binomial" or bool(((y > 0) & (y < 1)).any())

    def sparseness(self) -> float:
        """Return the part of Pearson's chi-square that comes from single events at small means (Farrington 1996)."""
        family, sample = self.family, self.sample
        eta, rows = self.solution.by_row()
        mean = family.link.inverse(eta[rows])[0]
        terms = family.variance_slope(mean) * (sample.y[rows] - mean) / family.variance(mean)
        if sample.freq_weights is not None:
            terms *= sample.freq_weights[rows]
        return float(terms.sum())

    def _unpenalised_separation(self) -> Separation | None:
        return self.solution.unpenalised.separation

    @property
    def regular_dispersion(self) -> float:
        """Pearson's dispersion of the rows that are not separated, which units without events cannot dilute."""
        if self.regular_df <= 0:
            return np.nan
        return self.pearson_dispersion * (self.df_resid / self.regular_df)

    def diagnose(self, *, robust: bool = False) -> Diagnosis:
        """Gather what the audit needs."""
        family, problem, solution = self.family, self.problem, self.solution
        outcome = None
        if family.is_discrete or solution.separation:
            outcome = Outcome(
                label=self.sample.label,
                event=self.sample.event,
                is_counted=family.is_discrete,
                is_binomial=family.kind == "binomial",
                y=problem.y,
                weights=problem.weights,
                separation=solution.separation,
                pearson=self.pearson_chi2 if self.shows_dispersion else None,
                sparseness=self.sparseness,
                pearson_df=partial(getattr, self, "regular_df"),
                averted=self._unpenalised_separation if solution.is_penalised else None,
                can_be_penalised=family.name in PENALISED_FAMILIES,
                sampled=None if self.sample.sampling_weights is None else self.sample.as_sampled,
            )
        needs_residuals = robust or not family.fixes_dispersion
        return Diagnosis(self.rows, problem.cells, solution.basis, self.sample.freq_weights, outcome, needs_residuals)
