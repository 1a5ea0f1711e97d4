"""A GLM whose rows are in partitions, and its diagnosis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.cells.basis import find_basis
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.factors import Factors, factor_sets, shape_of
from glminteract.errors import GlmInteractError
from glminteract.fitting.firth import solve_firth
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.problem import Problem
from glminteract.fitting.sample import Sample
from glminteract.fitting.shape import fitted_counts, solve_with_shape
from glminteract.fitting.solver import Solution, solve
from glminteract.formula.rows import Rows
from glminteract.partitions.fitting.bridge import Bridge, recast
from glminteract.partitions.fitting.merging import Merged, merge
from glminteract.partitions.fitting.solving import PartitionedProblem, climb, first_guess, on_all_rows
from glminteract.partitions.fitting.strays import find_strays
from glminteract.partitions.reading.passes import Combine, add_each
from glminteract.partitions.reading.rows import PartitionedRows
from glminteract.partitions.reading.study import Study, SurveyedCells

_MOST_SEARCHES = 40  # for witnesses. Each pass adds a direction to their span, or cuts off most of their separation.
_LOG_STEP = 0.002  # between the means that stand for all: a cubic through four of them errs by 1e-12


@dataclass(frozen=True)
class WitnessSample(Sample):
    """The witnesses' responses, weights and offsets, which show of what kind those of all rows are."""

    bridge: Bridge = field(kw_only=True)
    n_observations: float = field(kw_only=True)

    @cached_property
    def size(self) -> float:
        return self.n_observations


@dataclass(frozen=True, eq=False)
class PartitionedFit(GlmFit):
    """Its `problem` holds the rows `in_memory`: the cells if they are `merged`, and otherwise the witnesses."""

    rows: PartitionedRows
    sample: WitnessSample
    in_memory: Rows = field(kw_only=True)
    merged: Merged | None = field(kw_only=True)
    surveyed: SurveyedCells | None = field(kw_only=True)

    def reduce(self, function: Callable[[GlmFit], Any], combine: Combine = add) -> Any:
        return self.sample.bridge.reduce(self.solution, function, combine=combine)

    @cached_property
    def _pearson_chi2(self) -> float:
        if self.merged is None:
            return self.reduce(GlmFit.pearson_chi2)
        family, problem, eta = self.family, self.solution.problem, self.solution.eta
        slots = problem.cells.slot_of_row
        within = self.merged.response.squares / family.variance(family.link.inverse(eta[slots])[0])
        return float(family.pearson(eta, problem.y, problem.weights).sum() + within[problem.weights[slots] > 0].sum())

    @cached_property
    def _sparseness(self) -> float:
        return self.reduce(GlmFit.sparseness)

    def sparseness(self) -> float:
        return self._sparseness

    def diagnose(self, *, robust: bool = False) -> Diagnosis:
        diagnosis, rows = super().diagnose(robust=robust), replace(self.in_memory, n_dropped=self.rows.n_dropped)
        if self.merged is None:
            return recast(diagnosis, _OfWitnesses, rows=rows, fit=self)
        return recast(diagnosis, _OfCells, rows=rows, repeats=self.merged.observations, fit=self)


@dataclass(frozen=True, eq=False)
class _OfCells(Diagnosis):
    fit: PartitionedFit = field(kw_only=True)

    @property
    def n_rows(self) -> int:
        return len(self.fit.rows)

    def total(self, function: Callable[[Diagnosis], Any]) -> Any:
        return self.fit.sample.bridge.reduce(self.fit.solution.unpenalised, partial(_on_diagnosis, function))


def _on_diagnosis(function: Callable[[Diagnosis], Any], fit: GlmFit) -> Any:
    return function(fit.diagnose())


@dataclass(frozen=True, eq=False)
class _OfWitnesses(_OfCells):
    """The witnesses show the rank and the separation, but the counts are of all rows."""

    _tables: dict[Factors, Array] = field(default_factory=dict, init=False)

    @property
    def df_resid(self) -> float:
        return self.fit.df_resid

    def _table(self, factors: Factors) -> Array:
        """Return the observations, the events and the trials in each cell. One pass serves all the model's terms."""
        cells, shape = self.fit.surveyed, shape_of(factors)
        if cells is not None and set(factors) <= cells.codes.keys():
            cell = joint_code([cells.codes[factor] for factor in factors], shape)
            weight, mean = cells.response.weight, cells.response.mean
            sums = [
                np.bincount(cell, values, math.prod(shape)) for values in (cells.observations, weight * mean, weight)
            ]
            return np.reshape(sums, (3, *shape))
        if factors not in self._tables:
            sets = list({factors, *factor_sets(self.design.terms)} - self._tables.keys())
            self._tables.update(zip(sets, self.fit.reduce(partial(_tabulate, sets), add_each), strict=True))
        return self._tables[factors]

    def counts(self, factors: Factors) -> Array:
        return self._table(factors)[0]

    def outcomes(self, factors: Factors) -> tuple[Array, Array]:
        _, events, trials = self._table(factors)
        return events, trials


def _tabulate(sets: list[Factors], fit: GlmFit) -> list[Array]:
    problem = fit.problem
    by_slot = [problem.cells.counts(fit.sample.freq_weights), problem.y * problem.weights, problem.weights]
    return [np.array([problem.cells.tabulate(values, factors) for values in by_slot]) for factors in sets]


def fit_study(study: Study, penalty: str | None = None, *, design_only: bool = False) -> PartitionedFit:
    """Maximize the likelihood. For the `design_only`, stop at a solution that has the right rank."""
    merged, family = merge(study), study.encoder.family
    if merged is not None:
        rows = merged.rows(study.encoder.design)
        problem = Problem.of(rows, family, merged.sample())
    elif penalty is not None:
        raise GlmInteractError(
            'For data in partitions, penalty="firth" needs a model of factors alone, whose cells fit in memory: its '
            "many constrained fits each take every row's leverage. Leave it out. Separated rows still get score tests."
        )
    else:
        study, problem, near = _find_witnesses(study)
        rows = study.witnesses.rows
    matrix = problem.cells.matrix(rows.design.blocks)
    bridge = Bridge(study.rows, problem, find_basis(problem.cells, matrix, problem.weights))
    sample = recast(study.witnesses.sample, WitnessSample, bridge=bridge, n_observations=study.survey.size)
    if merged is None:
        problem = recast(problem, PartitionedProblem, bridge=bridge)

    if penalty is not None:
        solution = solve_firth(problem, matrix)
    elif family.estimates_shape:
        solution = solve_with_shape(problem, matrix, sample)
        problem = replace(problem, family=solution.problem.family)
    elif merged is not None:
        solution = solve(problem, matrix)
    elif design_only:
        solution = near
    else:
        start = on_all_rows(bridge, near)
        solution = climb(start, first_guess(start))
    return PartitionedFit(study.rows, sample, problem, solution, in_memory=rows, merged=merged, surveyed=study.cells)


def _solve_witnesses(study: Study) -> tuple[Problem, Any, Solution]:
    rows, sample = study.witnesses.rows, study.witnesses.sample
    weights = study.survey.witnesses.stands_for
    if sample.var_weights is not None:
        weights = weights * sample.var_weights
    problem = Problem.of(rows, study.encoder.family, replace(sample, var_weights=weights))
    matrix = problem.cells.matrix(rows.design.blocks)
    return problem, matrix, solve(problem, matrix)


def _find_witnesses(study: Study) -> tuple[Study, Problem, Solution]:
    """Add witnesses until they have the rank and the separation of all rows. Return their problem and its solution."""
    design = study.encoder.design
    for _ in range(_MOST_SEARCHES):
        problem, matrix, solution = _solve_witnesses(study)
        basis, rank = solution.basis, None
        if basis.rank < len(design.columns):
            rank = Estimability(design, basis.span)
        elif not solution.separation:
            return study, problem, solution
        contrary, separated = find_strays(Bridge(study.rows, problem, basis), solution, matrix, rank)
        if contrary is not None:
            study = study.adding(contrary)
            continue
        if separated is not None:
            study = study.adding(separated)
            problem, _, solution = _solve_witnesses(study)
        return study, problem, solution
    raise GlmInteractError(
        f"After {_MOST_SEARCHES} passes it is still open which rows are separated, as when many numbers together "
        "nearly predict the response. Fit a simpler model, or a sample in memory."
    )


@fitted_counts.register
def _(sample: WitnessSample, solution: Solution) -> tuple[Array, Array, Array]:
    """Return a few rows, some of negative weight, that give any sum of f(y) + g(mean) + y h(mean) its value.

    The likelihood of a negative binomial's shape is such a sum, and so is its excess over the Poisson variance.
    """
    by_count, by_mean = sample.bridge.reduce(solution, _condense_counts, combine=_add_tables)
    counts, frequencies = by_count.index.to_numpy(), by_count.to_numpy()
    means, (weights, events) = np.exp(by_mean.index.to_numpy() * _LOG_STEP), by_mean.to_numpy().T
    # Rows of 0 and 1 carry g and h. The counts, at any one mean, carry f, and two more rows take their g and h away.
    anywhere, n_events = np.average(means, weights=weights), frequencies @ counts
    y = np.concatenate([np.zeros(len(means)), np.ones(len(means)), counts, [0, 1]])
    mean = np.concatenate([means, means, np.full(len(counts) + 2, anywhere)])
    return y, mean, np.concatenate([weights - events, events, frequencies, [n_events - frequencies.sum(), -n_events]])


def _condense_counts(fit: GlmFit) -> tuple[pd.Series, pd.DataFrame] | None:
    """Sum the weights by count, and share them and the events among the four nearest of a grid of log means."""
    y, mean, weights = fitted_counts(fit.sample, fit.solution)
    if not len(y):
        return None
    place = np.log(np.maximum(mean, np.finfo(float).tiny)) / _LOG_STEP
    below = np.floor(place)
    t, first = place - below, int(below.min()) - 1
    size, start = int(below.max()) + 3 - first, (below - 1 - first).astype(np.intp)
    lagrange = [
        -t * (t - 1) * (t - 2) / 6,
        (t + 1) * (t - 1) * (t - 2) / 2,
        -(t + 1) * t * (t - 2) / 2,
        (t + 1) * t * (t - 1) / 6,
    ]
    sums = np.zeros((2, size))
    for step, shares in enumerate(lagrange):
        sums += [np.bincount(start + step, shares * values, size) for values in (weights, weights * y)]
    used = np.flatnonzero(sums.any(axis=0))
    return pd.Series(weights).groupby(y).sum(), pd.DataFrame(sums.T[used], first + used)


def _add_tables(first: Any, second: Any) -> tuple[Any, ...]:
    return tuple(one.add(other, fill_value=0) for one, other in zip(first, second, strict=True))
