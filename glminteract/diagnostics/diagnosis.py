"""Everything that the audit knows about a design, each part computed when first asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from glminteract.arrays import Array
from glminteract.cells.basis import Basis, dependencies, find_basis
from glminteract.cells.cells import Cells
from glminteract.diagnostics.factors import Factors, Nesting, align_table, factor_sets, factors_of, find_nestings
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.separation.detection import Separation
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec

_DOUBT_OF_A_TABLE = 0.001  # a table of events should nearly always be treated as its 0/1 rows would be


@dataclass(frozen=True)
class Outcome:
    """What the audit needs to know of a response that can be separated, by slot."""

    label: str
    event: str | None
    is_counted: bool
    is_binomial: bool
    y: Array
    weights: Array
    separation: Separation | None
    pearson: Callable[[], float] | None  # None where a dispersion is estimated, or cannot be judged
    sparseness: Callable[[], float]  # the part of that chi-square which is no sign of overdispersion
    pearson_df: Callable[[], float] | None = None  # of that chi-square, to which separated rows add none
    averted: Callable[[], Separation | None] | None = None  # finds the separation that a penalty has averted
    can_be_penalised: bool = False
    sampled: Callable[[], tuple[Array, Array]] | None = None  # in a survey: each row's y, and its unweighted trials


@dataclass(frozen=True, eq=False)
class Diagnosis:
    rows: Rows
    cells: Cells
    basis: Basis
    repeats: Array | None = None  # frequency weights
    outcome: Outcome | None = None
    needs_residuals: bool = True  # whether standard errors are estimated from the residuals
    has_blocks: bool = False  # whether block= is there to be offered as a remedy
    known_faults: Sequence[Finding] = ()  # which a likelihood other than a GLM's has shown

    @classmethod
    def of_rows(cls, rows: Rows, **options: Any) -> "Diagnosis":
        """Diagnose a design without a response."""
        cells = Cells(rows, rows.counts)
        basis = find_basis(cells, cells.matrix(rows.design.blocks), cells.weights)
        return cls(rows, cells, basis, rows.counts, **options)

    @property
    def design(self) -> DesignSpec:
        return self.rows.design

    @property
    def n_rows(self) -> int:
        """The number of rows in the data, of which `rows` may be only the witnesses."""
        return len(self.rows)

    @property
    def is_deficient(self) -> bool:
        return self.basis.rank < len(self.design.columns)

    @property
    def separation(self) -> Separation | None:
        return self.outcome.separation if self.outcome else None

    @cached_property
    def _counts(self) -> Array:
        return self.cells.counts(self.repeats)

    @property
    def df_resid(self) -> float:
        return float(self._counts.sum()) - self.basis.rank

    @property
    def pearson_df(self) -> float:
        if self.outcome and self.outcome.separation and self.outcome.pearson_df:
            return self.outcome.pearson_df()
        return self.df_resid

    def counts(self, factors: Factors) -> Array:
        return self.cells.tabulate(self._counts, factors)

    def outcomes(self, factors: Factors) -> tuple[Array, Array]:
        """Sum the events, and the trials or exposure, in each cell."""
        outcome, tabulate = self.outcome, self.cells.tabulate
        assert outcome
        return tabulate(outcome.y * outcome.weights, factors), tabulate(outcome.weights, factors)

    def total(self, function: Callable[["Diagnosis"], Any]) -> Any:
        """Add up a function of the diagnosis over the partitions of the rows. Rows in memory are one."""
        return function(self)

    def is_overdispersed(self, dispersion: float, chance: float) -> bool:
        """Tell whether Pearson's statistic is above this dispersion, and less likely than `chance` if that is 1."""
        outcome = self.outcome
        if outcome is None or outcome.pearson is None:
            return False
        df = self.pearson_df
        if df <= 0:
            return False
        if outcome.is_binomial and self.cells.is_collapsed and np.count_nonzero(outcome.weights) == self.n_rows:
            chance = _DOUBT_OF_A_TABLE  # each row is a cell of its own
        least = max(dispersion * df, special.chdtri(df, chance))
        return bool(outcome.pearson() > least and outcome.pearson() - outcome.sparseness() > least)

    def filled_by(self, factors: Factors, marked: Array) -> Array:
        """Mark the cells that have rows, all in the `marked` slots."""
        others = self.cells.tabulate(self._counts * ~marked, factors)
        return (others == 0) & (self.counts(factors) > 0)

    @cached_property
    def aliased(self) -> dict[int, dict[int, float]]:
        if not self.is_deficient:
            return {}
        # A listed column is blamed before an absorbed one, and the intercept last.
        ranks = np.ones(len(self.design.columns), np.int8)
        ranks[self.design.listed] = 2
        ranks[[block.start for block in self.design.blocks if not block.operands]] = 0
        return dependencies(self.basis, np.argsort(ranks, kind="stable") if self.design.absorbed else None)

    @cached_property
    def term_of_column(self) -> list[Term]:
        return [block.term for block in self.design.blocks for _ in range(block.width)]

    @cached_property
    def tangled(self) -> list[Term]:
        """The terms that take part in a dependency."""
        columns = {column for own, others in self.aliased.items() for column in (own, *others)}
        involved = {self.term_of_column[column] for column in columns}
        return [term for term in self.design.terms if term in involved]

    @cached_property
    def nestings(self) -> list[Nesting]:
        factors = dict.fromkeys(factor for term in self.tangled for factor in factors_of(term))
        return find_nestings(self.rows, list(factors))

    @cached_property
    def missing(self) -> dict[Factors, Array]:
        """The empty cells of each crossing of factors, without those that nesting rules out."""
        masks = {}
        for factors in factor_sets(term for term in self.design.terms if len(factors_of(term)) > 1):
            empty = self.counts(factors) == 0
            for nesting in self.nestings:
                if nesting.is_strict and {nesting.outer, nesting.inner} <= set(factors):
                    empty = empty & align_table(nesting.occurs, (nesting.outer, nesting.inner), factors)
            masks[factors] = empty
        return masks

    def peers(self, term: Term) -> list[Term]:
        """List the terms that do not contain this one: what a type 2 test adjusts for."""
        return [other for other in self.design.terms if not term.keys <= other.keys]

    def basis_of(self, terms: list[Term]) -> Basis:
        return find_basis(self.cells, self.cells.matrix(self.design.submodel(terms)), self.cells.weights)

    def estimable_df(self, term: Term) -> int:
        """Count what the term adds to the terms that do not contain it."""
        if term not in self.tangled:
            return len(self.design.columns_of([term]))
        peers = self.peers(term)
        return self.basis_of([*peers, term]).rank - self.basis_of(peers).rank
