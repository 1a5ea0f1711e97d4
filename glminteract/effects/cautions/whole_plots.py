"""Comparisons between units that each have an effect of their own, as whole plots or subjects may.

Such a comparison is judged against the variation within units. That is right for these very units, and far too
confident for a population that they were drawn from.
"""

from collections.abc import Collection, Sequence

from glminteract.diagnostics.factors import shape_of, value_by_level
from glminteract.errors import listing
from glminteract.formula.variables import Variable
from glminteract.models.model import Model

_FEWEST_REPLICATES = 5  # levels of B in A / B. With fewer, that is mostly a way to write the simple effects of B.


def fixed_unit_notes(model: Model, names: Sequence[str], shown: Collection[str] = ()) -> list[str]:
    """Caution against an effect of some variables that lies wholly between units, unless the table shows those."""
    variables = model.design.variables
    if model.diagnosis is None or model.is_many or not names or not set(names) <= variables.keys():
        return []
    for unit in variables.values():
        is_other_factor = unit.is_factor and unit.name not in (*names, *shown)
        if is_other_factor and all(_lies_between(model, variables[name], unit) for name in names):
            return [
                f"{unit.name} is nested in {listing(names)} and has effects of its own, so errors between the groups "
                f"hold for these levels of {unit.name} only. If they are a sample, take {unit.name} out of the "
                "formula, and use cluster= or a mixed model."
            ]
    return []


def _lies_between(model: Model, outer: Variable, unit: Variable) -> bool:
    """Tell whether the formula or the data nest a factor's effects within a variable."""
    assert model.diagnosis
    (n_units,), rows, design = shape_of([unit]), model.rows.witnesses, model.design
    terms = [term for term in design.terms if any(factor.variable is unit for factor in term.factors)]
    if not terms or not model.rows.has_levels(outer):
        return False
    is_declared = all(set(term.names) == {outer.name, unit.name} and term not in design.absorbed for term in terms)
    if is_declared and n_units >= _FEWEST_REPLICATES and not model.uncertainty.is_robust:
        return any(term.names == (outer.name,) for term in design.terms)
    if not model.diagnosis.is_deficient or n_units <= len(outer.levels or (0, 1)):
        return False
    return value_by_level(rows.values[outer], rows.values[unit], n_units) is not None
