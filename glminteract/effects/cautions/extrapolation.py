"""Where a query sets a number to a value that the rows of a group do not reach."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.finding import summarize
from glminteract.effects.contrasts import spell_briefly
from glminteract.effects.query import Query, balanced_values, takes_levels, values_of
from glminteract.errors import spell_cell
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

_DIGITS = 5
_MOST_NAMED = 3
_MOST_GROUPS = 100_000  # combinations of factors, past which each is looked at alone
_ROUNDING = 1e-9  # of the range, so that a value typed from a table of the ends is inside


def extrapolation_notes(rows: Rows, query: Query, cancelled: Collection[str] = ()) -> list[str]:
    """`cancelled` names the variables whose values make no difference to the table."""
    if not len(rows):
        return []
    notes = []
    groups, kept = _as_groups(rows, query)
    for variable in rows.design.variables.values():
        if variable.is_factor or variable.name in cancelled:
            continue
        values, is_given = _values_set(rows, query, variable), variable.name in (*query.by, *query.at)
        # An indicator is taken as a factor is: at its two values, or as a mix of them.
        if values is None or takes_levels(rows, query, variable.name):
            continue
        remedy = ""
        if not is_given:
            remedy = ' average="observed" keeps each group at its own values, and so does not adjust for them.'
        places = list(_beyond(rows, kept, variable, values, ()))
        if not places:
            for grouping in _groupings(rows, groups, variable):
                places += _beyond(rows, kept, variable, values, grouping)
        if places:
            notes.append(
                f"Extrapolation: {summarize(places, _MOST_NAMED)}. There, results rest on the model's form.{remedy}"
            )
    return notes


def _as_groups(rows: Rows, query: Query) -> tuple[list[Variable], dict[str, Array]]:
    """Return the factors that split the table, and the codes that ``at`` keeps of each.

    A number with two values, such as a treatment coded 0 and 1, is made a factor.
    """
    factors, kept = [], {}
    for name, variable in rows.design.variables.items():
        if name not in (*query.by, *query.at) or not rows.has_levels(variable):
            continue
        codes = values_of(rows, query, name)
        if not variable.is_factor:
            ends = np.array(rows.summary(variable).bounds)
            codes = np.flatnonzero(np.isin(ends, codes))
            variable = Variable(name, variable.shown(ends))
        factors.append(variable)
        kept[name] = codes
    return factors, kept


def _values_set(rows: Rows, query: Query, number: Variable) -> Array | None:
    """Return the values that a number is set to, or None if it stays as observed."""
    if number.name in (*query.by, *query.at):
        return values_of(rows, query, number.name)
    if query.average == "balanced":
        return balanced_values(rows, number)
    return None


def _groupings(rows: Rows, factors: list[Variable], number: Variable) -> list[tuple[Variable, ...]]:
    """Cross the table's factors that share a term with the number, and take each of the others alone."""
    factors = [factor for factor in factors if factor.name != number.name]
    partners = {name for term in rows.design.terms if number.name in term.names for name in term.names}
    crossed = tuple(factor for factor in factors if factor.name in partners)
    if not crossed or np.prod([len(factor.levels or []) for factor in crossed], dtype=float) > _MOST_GROUPS:
        return [(factor,) for factor in factors]
    return [crossed, *((factor,) for factor in factors if factor not in crossed)]


def _beyond(
    rows: Rows, kept: Mapping[str, Array], number: Variable, values: Array, groups: tuple[Variable, ...]
) -> Iterator[str]:
    """Describe each group whose range does not hold all the values."""
    variables = tuple(rows.design.variables[group.name] for group in groups)
    low, high = rows.ranges(number, variables) if groups else np.array(rows.summary(number).bounds)
    slack = _ROUNDING * np.ptp(rows.summary(number).bounds)
    is_short = (values.min() < low - slack) | (values.max() > high + slack)
    for codes in np.argwhere(np.atleast_1d(is_short)).tolist():
        place = tuple(codes[: len(groups)])
        pairs = list(zip(groups, place, strict=True))
        if any(code not in kept[factor.name] for factor, code in pairs):
            continue
        outside = values.min() if values.min() < low[place] - slack else values.max()
        shown = number.shown(np.array([outside, low[place], high[place]]))
        value, least, greatest = (spell_briefly(each, _DIGITS) for each in shown)
        cell = {factor.name: factor.shown(np.array([code]))[0] for factor, code in pairs}
        where = f"the rows with {spell_cell(cell)}" if cell else "the data"
        yield f"{number.name} = {value} is beyond {where} ({least} to {greatest})"
