"""A GLM whose rows are in partitions, and its diagnosis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from glminteract.arrays import Array, Matrix, joint_code
from glminteract.cells.basis import find_basis
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.factors import Factors, factor_sets, shape_of
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.firth import solve_firth
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.shape import solve_with_shape
from glminteract.fitting.solving.solver import Solution, solve
from glminteract.formula.rows import Rows
from glminteract.models.records import recast
from glminteract.partitions.fitting.bridge import Bridge, Carried
from glminteract.partitions.fitting.merging import Merged, merge
from glminteract.partitions.fitting.sample import WitnessSample
from glminteract.partitions.fitting.solving import PartitionedProblem, first_guess, iterate_on_all_rows, on_all_rows
from glminteract.partitions.fitting.strays import find_strays
from glminteract.partitions.reading.dataset import CountedCells, Dataset
from glminteract.partitions.reading.passes import Combine, add_each
from glminteract.partitions.reading.rows import PartitionedRows

_MOST_SEARCHES = 40  # for witnesses. Each pass adds a direction to their span, or cuts off most of their separation.


@dataclass(frozen=True, eq=False)
class PartitionedFit(GlmFit):
    """Its `problem` holds the rows `in_memory`: the cells if they are `merged`, and otherwise the witnesses."""

    rows: PartitionedRows
    sample: WitnessSample
    in_memory: Rows = field(kw_only=True)
    merged: Merged | None = field(kw_only=True)
    counted_cells: CountedCells | None = field(kw_only=True)

    def carried(self) -> Carried:
        """Return the solution in the form that any partition can read."""
        return self.sample.bridge.carry(self.solution)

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
        diagnosis = super().diagnose(robust=robust)
        rows = replace(self.in_memory, n_dropped=self.rows.n_dropped)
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
        cells, shape = self.fit.counted_cells, shape_of(factors)
        if cells is not None and set(factors) <= cells.codes.keys():
            cell = joint_code([cells.codes[factor] for factor in factors], shape)
            weight, mean = cells.response.weight, cells.response.mean
            addends = cells.observations, weight * mean, weight
            return np.array([np.bincount(cell, values, math.prod(shape)).reshape(shape) for values in addends])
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


def fit_dataset(dataset: Dataset, penalty: str | None = None, *, design_only: bool = False) -> PartitionedFit:
    """Maximize the likelihood. For the `design_only`, stop at a solution that has the right rank."""
    merged, family = merge(dataset), dataset.encoder.family
    if merged is not None:
        rows = merged.rows(dataset.encoder.design)
        problem = Problem.of(rows, family, merged.sample())
    elif penalty is not None:
        raise GlmInteractError(
            'For data in partitions, penalty="firth" needs a model of factors alone, whose cells fit in memory: its '
            "many constrained fits each take every row's leverage. Leave it out. Separated rows still get score tests."
        )
    else:
        dataset, problem, near = _find_witnesses(dataset)
        rows = dataset.witnesses.rows
    matrix = problem.cells.matrix(rows.design.blocks)
    bridge = Bridge(dataset.rows, problem, find_basis(problem.cells, matrix, problem.weights))
    sample = recast(dataset.witnesses.sample, WitnessSample, bridge=bridge, n_observations=dataset.overview.size)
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
        solution = iterate_on_all_rows(start, first_guess(start))
    return PartitionedFit(
        dataset.rows, sample, problem, solution, in_memory=rows, merged=merged, counted_cells=dataset.cells
    )


def _solve_witnesses(dataset: Dataset) -> tuple[Problem, Matrix, Solution]:
    rows, sample = dataset.witnesses.rows, dataset.witnesses.sample
    weights = dataset.overview.witnesses.stands_for
    if sample.var_weights is not None:
        weights = weights * sample.var_weights
    problem = Problem.of(rows, dataset.encoder.family, replace(sample, var_weights=weights))
    matrix = problem.cells.matrix(rows.design.blocks)
    return problem, matrix, solve(problem, matrix)


def _find_witnesses(dataset: Dataset) -> tuple[Dataset, Problem, Solution]:
    """Add witnesses until they have the rank and the separation of all rows. Return their problem and its solution."""
    design = dataset.encoder.design
    for _ in range(_MOST_SEARCHES):
        problem, matrix, solution = _solve_witnesses(dataset)
        basis, deficient = solution.basis, None
        if basis.rank < len(design.columns):
            deficient = Estimability(design, basis.span)
        elif not solution.separation:
            return dataset, problem, solution
        contrary, separated = find_strays(Bridge(dataset.rows, problem, basis), solution, matrix, deficient)
        if contrary is not None:
            dataset = dataset.adding(contrary)
            continue
        if separated is not None:
            dataset = dataset.adding(separated)
            problem, _, solution = _solve_witnesses(dataset)
        return dataset, problem, solution
    raise GlmInteractError(
        f"After {_MOST_SEARCHES} passes it is still open which rows are separated, as when many numbers together "
        "nearly predict the response. Fit a simpler model, or a sample in memory."
    )
