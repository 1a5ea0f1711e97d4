"""How a test's denominator df grow with the study.

A larger study has more subjects, blocks or clusters of the same kind, and each brings its own effect with it. The
other coefficients are as many at any size. So the df are a line in n: those that the test would have if the other
coefficients were known, which are in proportion to n, less a fixed cost.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from glminteract.arrays import value_by_level
from glminteract.diagnostics.factors import shape_of
from glminteract.diagnostics.findings.subjects import names_replicates
from glminteract.effects.hypotheses.restrictions import estimable_part
from glminteract.formula.columns.terms import Term
from glminteract.formula.values.variables import Variable
from glminteract.inference.clusters.freedom import spent_df
from glminteract.inference.clusters.one_way import Clustered, FewClusters
from glminteract.inference.clusters.two_way import TwoWay
from glminteract.inference.functions import Functions
from glminteract.inference.satterthwaite import Satterthwaite
from glminteract.inference.uncertainty import Joint, Restriction
from glminteract.models.model import Model
from glminteract.models.pooled.rows import Pooled

_FEWEST_UNITS = 3  # a factor of two levels, such as sex, has no more in a larger study
_GROUPS = 2  # the cost where nothing more is known: that of a comparison between two groups


@dataclass(frozen=True)
class Replicates:
    """A factor such as subject or block, of which a larger study has more levels."""

    name: str
    count: int
    terms: Sequence[Term]  # those that give each level coefficients of its own


def find_replicates(model: Model, names: Sequence[str]) -> Replicates | None:
    """Find the finest factor whose levels are replicates of the interaction of `names`."""
    found = []
    for variable in model.design.variables.values():
        terms = [term for term in model.design.terms if variable.name in term.names]
        if model.diagnosis is None or not variable.is_factor or variable.name in names or not terms:
            continue
        if any(set(names) <= set(term.names) for term in terms):
            continue
        count = int(np.count_nonzero(model.diagnosis.counts((variable,))))
        is_named_so = names_replicates(variable.name)
        if is_named_so or (count >= _FEWEST_UNITS and _is_replicate(model, variable, count, names)):
            found.append(Replicates(variable.name, count, terms))
    return max(found, key=lambda units: units.count, default=None)


def _is_replicate(model: Model, factor: Variable, count: int, names: Sequence[str]) -> bool:
    """Tell whether a factor is absorbed, holds each cell at most once in a level, or lies within the groups."""
    if any(factor.name in term.names for term in model.design.absorbed):
        return True
    rows = model.rows.witnesses
    groups = [variable for variable in map(model.design.variable, names) if rows.has_levels(variable)]
    if model.rows.total <= count * math.prod(len(group.levels or (0, 1)) for group in groups):
        return True
    (n_levels,) = shape_of([factor])
    return any(value_by_level(rows.values[group], rows.values[factor], n_levels) is not None for group in groups)


def fixed_coefficients(model: Model, units: Replicates | None) -> int:
    """Count the coefficients that a study of any size has."""
    if model.diagnosis is None:
        return len(model.parameters)
    if units is None:
        return model.diagnosis.basis.rank
    return model.diagnosis.basis.rank - model.diagnosis.basis_of(list(units.terms)).rank


def fixed_cost(
    model: Model, units: Replicates | None, test: pd.Series, run_test: Callable[[Model], pd.Series]
) -> float:
    """Return the denominator df that `test` loses at any size. `run_test` makes that test of a model."""
    uncertainty, df_resid = model.uncertainty, test["df_resid"]
    if np.isinf(df_resid):
        return 0
    if isinstance(uncertainty, Satterthwaite):
        uncertainty = uncertainty.as_if_known(_free_of(model, units))
    elif isinstance(uncertainty, FewClusters):
        uncertainty = _untied(uncertainty, _free_of(model, units))
    elif isinstance(uncertainty, TwoWay) and any(isinstance(way, FewClusters) for way in uncertainty.ways):
        first, second = (_untied(way, _free_of(model, units)) for way in uncertainty.ways)
        uncertainty = replace(uncertainty, ways=(first, second))
    elif isinstance(uncertainty, Pooled):  # which keeps a share of each copy's df
        copy = uncertainty.copies[0]
        complete = run_test(copy)
        return fixed_cost(copy, units, complete, run_test) * df_resid / complete["df_resid"]
    elif not uncertainty.is_robust or (model.diagnosis and df_resid == model.diagnosis.df_resid):
        return fixed_coefficients(model, units)
    elif df_resid == uncertainty.df:  # the classical number of clusters less one
        return 1
    else:
        return _GROUPS + test["df"] - 1
    return max(float(run_test(replace(model, uncertainty=uncertainty))["df_resid"] - df_resid), 0)


def _free_of(model: Model, units: Replicates | None) -> Functions | None:
    """Return the functions of the listed coefficients that the units' own effects do not move. None is all."""
    if units is None:
        return None
    design = model.design
    margins = [term for term in design.terms if any(term.keys <= own.keys for own in units.terms)]
    columns = design.columns_of([term for term in design.listed_terms if term not in margins])
    rows = np.equal.outer(columns, np.arange(len(design.columns))).astype(float)
    return Functions.linear(model.on_link_predictors(estimable_part(model, rows)))


@dataclass(frozen=True, eq=False)
class _Untied(FewClusters):
    """A sandwich whose tests have the df that they would have if some functions of the coefficients were known."""

    known: Functions | None = field(kw_only=True)  # None is all

    def test_whole(self, restriction: Restriction) -> Joint:
        joint, functions = super().test_whole(restriction), restriction.functions
        charged = None if self.known is None else self.directions(self.known)
        spent = spent_df(self.grouping, self.directions(functions), charged)
        return replace(joint, df_resid=joint.df_resid + spent + len(functions) - 1)  # with Hotelling's own cost


def _untied(sandwich: Clustered, known: Functions | None) -> Clustered:
    if isinstance(sandwich, FewClusters):
        return _Untied.of(sandwich, sandwich.grouping, known=known)
    return sandwich
