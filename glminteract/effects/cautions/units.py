"""Comparisons between units that each have an effect of their own, as whole plots or subjects may.

Such a comparison is judged against the variation within units. That is right for these very units, and far too
confident for a population that they were drawn from.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from glminteract.arrays import Array, value_by_level
from glminteract.diagnostics.factors import shape_of
from glminteract.diagnostics.findings.subjects import names_replicates, names_times
from glminteract.effects.query import Query
from glminteract.errors import listing
from glminteract.formula.columns.terms import Term
from glminteract.formula.values.variables import Variable
from glminteract.models.model import Model

_FEWEST_REPLICATES = 5  # levels of B in A / B. With fewer, that is mostly a way to write the simple effects of B.


def fixed_unit_notes(model: Model, names: Sequence[str], shown: Collection[str] = ()) -> list[str]:
    """Caution against an effect of some variables that lies wholly between units, unless the table shows those."""
    variables = model.design.variables
    if model.diagnosis is None or model.is_many or not names or not set(names) <= variables.keys():
        return []
    for unit in variables.values():
        if not unit.is_factor or unit.name in (*names, *shown):
            continue
        if all(_is_nested(model, unit, variables[name]) for name in names):
            return [
                f"{unit.name} is nested in {listing(names)} and has effects of its own, so errors between the groups "
                f"hold for these levels of {unit.name} only. If they are a sample, take {unit.name} out of the "
                "formula, and use cluster= or a mixed model."
            ]
        if _makes_whole_plots(model, unit, names):
            return [
                f"Each combination of {listing([unit.name, *names])} has an effect of its own, and errors come from "
                f"the variation within those. So they hold for these levels of {unit.name} only. If those are a "
                "sample, or the combinations are whole plots, give them random effects in a mixed model."
            ]
    blocks = [name for name in _possible_blocks(model, names) if name not in shown]
    if not blocks:
        return []
    return [
        f"Each cell has one row, as in a split plot. If {listing(blocks, last='or')} marks blocks, with whole plots "
        f"of {listing(names)} in each, these errors ignore the variation between whole plots. Give those random "
        "effects in a mixed model."
    ]


def pooled_error_notes(model: Model, shown: Collection[str] = ()) -> list[str]:
    """Caution that the errors take the rows of a panel's units as independent, unless those are mere pairs of rows.

    So do robust errors and sampling weights without clusters, and clusters that cut across the units, as years do.
    """
    term = _panel_units(model)
    if term is None or len(term.names) > 1 or "groups" in model.settings:
        return []
    (unit,), (n_units,) = term.names, term.shape
    if unit in shown or n_units < _FEWEST_REPLICATES or len(model.rows) <= 2 * n_units:
        return []
    if model.uncertainty.is_robust and not _splits_units(model, model.design.variables[unit], n_units):
        return []
    return [
        f"The errors take the rows of one {unit} as independent. If effects vary from one {unit} to another, "
        f'they are too small: pass cluster="{unit}".'
    ]


def _panel_units(model: Model) -> Term | None:
    """Find the first absorbed factor that is no time, or else the largest additive factor beside one that is."""
    design = model.design
    # A factor whose own interaction is asked about, as the year's is in an event study, is no unit.
    products = [term for term in design.listed_terms if len(term.names) > 1]
    crossed = {name for term in products for name in term.names if not _is_trend_of(model, term, name)}
    factors = [term for term in design.terms if term.factors and not term.numbers]
    times = [term for term in factors if len(term.names) == 1 and names_times(term.names[0])]
    units = [term for term in design.absorbed if not crossed.issuperset(term.names)]
    if units:
        return min(units, key=lambda term: term in times)
    units = [term for term in factors if term not in times and crossed.isdisjoint(term.names)]
    if not times or not units:
        return None
    return max(units, key=lambda term: term.shape)


def _is_trend_of(model: Model, term: Term, name: str) -> bool:
    """Tell whether a product gives each level of an absorbed factor its own trend, or its own slope."""
    design = model.design
    if names_times(name) or not any(absorbed.names == (name,) for absorbed in design.absorbed):
        return False
    # A year that is absorbed as a factor may still be a number here. A number of two values marks groups.
    others = [design.variables[other] for other in term.names if other != name]
    return len(term.factors) == 1 and all(other.is_factor or not model.rows.has_levels(other) for other in others)


def _splits_units(model: Model, unit: Variable, n_units: int) -> bool:
    """Tell whether a fit with robust errors has no clusters, or each of their groupings splits some unit's rows.

    Whole plots split their blocks too, but they are the right clusters, so they do not count.
    """
    groupings = [model.settings[kind] for kind in ("clusters", "second clusters") if kind in model.settings]
    if not groupings:
        return bool(model.inferences)  # a covariance that only statsmodels has, such as HAC, may allow for units
    units = model.rows.witnesses.values[unit]
    if any(not hasattr(each, "codes") or len(each) != len(units) for each in groupings):
        return False  # the clusters of rows in partitions are not at hand
    if any(_are_plots_within(model, units, each.codes) for each in groupings):
        return False
    return all(value_by_level(each.codes, units, n_units) is None for each in groupings)


def _are_plots_within(model: Model, units: Array, clusters: Array) -> bool:
    """Tell whether each cluster lies within a unit and is followed over time, as a whole plot in a block is."""
    n_clusters, variables = clusters.max() + 1, model.design.variables.values()
    times = [model.rows.witnesses.values[each] for each in variables if names_times(each.name)]
    if not times or value_by_level(units, clusters, n_clusters) is None:
        return False
    return all(value_by_level(time, clusters, n_clusters) is None for time in times)


def _terms_of(model: Model, factor: Variable) -> list[Term]:
    return [term for term in model.design.terms if any(each.variable is factor for each in term.factors)]


def _is_nested(model: Model, unit: Variable, outer: Variable) -> bool:
    """Tell whether the formula or the data nest a factor's effects within a variable."""
    design, terms = model.design, _terms_of(model, unit)
    if not terms or not model.rows.has_levels(outer):
        return False
    is_declared = all(set(term.names) == {outer.name, unit.name} and term not in design.absorbed for term in terms)
    if is_declared and shape_of([unit])[0] >= _FEWEST_REPLICATES and not model.uncertainty.is_robust:
        return any(term.names == (outer.name,) for term in design.terms)
    return _absorbs(model, unit, outer)


def _absorbs(model: Model, unit: Variable, outer: Variable) -> bool:
    """Tell whether a finer factor has effects, and a variable never changes within its levels."""
    if not (model.diagnosis and model.diagnosis.is_deficient and _terms_of(model, unit)):
        return False
    (n_units,), rows = shape_of([unit]), model.rows.witnesses
    if unit is outer or n_units <= len(outer.levels or (0, 1)):
        return False
    return value_by_level(rows.values[outer], rows.values[unit], n_units) is not None


def _makes_whole_plots(model: Model, block: Variable, names: Sequence[str]) -> bool:
    """Tell whether the formula crosses some variables with blocks or subjects that are named so."""
    if not names_replicates(block.name):
        return False
    return any(set(term.names) == {block.name, *names} for term in _terms_of(model, block))


def _possible_blocks(model: Model, names: Sequence[str]) -> list[str]:
    """Name the factors that may be a split plot's blocks, where no name tells.

    ``B * V + V * N`` with one row in each cell is such a model. It is symmetric in B and N, so both are named.
    """
    factors = tuple(each for each in model.design.variables.values() if each.is_factor)
    if any(names_replicates(each.name) for each in factors):
        return []
    blocks = []
    for factor in factors:
        terms, whole_plots = _terms_of(model, factor), {factor.name, *names}
        is_crossed = any(set(term.names) == whole_plots for term in terms)
        if factor.name not in names and is_crossed and all(set(term.names) <= whole_plots for term in terms):
            blocks.append(factor.name)
    if len(blocks) < 2 or model.rows.total > math.prod(shape_of(factors)):
        return []
    rows = model.rows.witnesses
    cells = np.column_stack([rows.values[factor] for factor in factors])
    return blocks if len(np.unique(cells, axis=0)) == model.rows.total else []


def absorption_remedies(model: Model, query: Query, compared: Collection[str]) -> list[str]:
    """Say what to ask in place of rows that are not estimable because units' effects absorb a variable."""
    variables, changed = model.design.variables, {*compared, *query.wrt}
    asked = changed or set(query.by)
    units = [variable for variable in variables.values() if variable.is_factor and variable.name not in query.by]
    for outer in sorted(variables.values(), key=lambda variable: variable.name not in asked):
        unit = next((each for each in units if _absorbs(model, each, outer)), None)
        if unit is None:
            continue
        remedy = ""
        if outer.name in asked:
            remedy = _interaction_instead(model, query, changed, outer.name)
            if remedy and not changed and model.rows.has_levels(outer):
                remedy += f' average="observed" gives each group\'s mean over its own levels of {unit.name}.'
        elif query.scale != "link" and outer.name in query.by and not model.rows.has_levels(outer):
            remedy = f'Effects at chosen values of {outer.name} need scale="link".'
        elif query.scale != "link" and query.average != "observed":  # the others join each unit to every value
            remedy = f'With average="observed", each {unit.name} keeps its own {outer.name}.'
        return [f"The effects of {unit.name} absorb that of {outer.name}. {remedy}"] if remedy else []
    return []


def _interaction_instead(model: Model, query: Query, changed: set[str], name: str) -> str:
    """Spell the call for an absorbed variable's interaction, unless it has none, or that is what was asked."""
    products = [term.names for term in model.design.listed_terms if name in term.names and len(term.names) > 1]
    if not products or (query.scale == "link" and set(products[0]) <= changed):
        return ""
    arguments = [f'"{each}"' for each in products[0]]
    if not model.outcomes.is_identity:
        arguments.append('scale="link"')
    return f"For how it changes other effects, use gi.interaction(fit, {', '.join(arguments)})."
