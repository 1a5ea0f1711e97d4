"""Where a query takes a group to values of a number that its own rows do not reach."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.finding import summarize
from glminteract.effects.answer import Answer, is_bent
from glminteract.effects.cautions.overlap import shares_beyond
from glminteract.effects.contrasts import spell_briefly
from glminteract.effects.query import Query, balanced_values, picking_names, takes_levels, values_of
from glminteract.errors import spell_cell
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable
from glminteract.models.outcomes import Mean

_DIGITS = 5
_MOST_NAMED = 3
_MOST_GROUPS = 100_000  # combinations of factors, past which each is looked at alone
_ROUNDING = 1e-9  # of the range, so that a value typed from a table of the ends is inside


class _Place(NamedTuple):
    groups: tuple[Variable, ...]
    text: str


def extrapolation_notes(answer: Answer) -> list[str]:
    rows, query = answer.model.rows, answer.query
    if query is None or not len(rows):
        return []
    notes, immaterial = [], _immaterial(answer)
    groups, kept = _as_groups(rows, query)
    averaging = answer.description.averaging
    for number in rows.design.variables.values():
        if number.is_factor or number.name in immaterial or (averaging and number.name in averaging.following):
            continue
        values, is_given = _values_set(rows, query, number), number.name in (*query.by, *query.at)
        if values is None:
            places = _rows_beyond(rows, query, kept, number, groups, immaterial)
        elif takes_levels(rows, query, number.name):  # an indicator is at its two values, or a mix of them
            continue
        else:
            places = list(_beyond(rows, kept, number, values, ()))
            for grouping in [] if places else _groupings(rows, groups, number):
                places += _beyond(rows, kept, number, values, grouping)
        if places:
            named = summarize([place.text for place in places], _MOST_NAMED)
            remedy = "" if is_given else _remedy(rows, query, places)
            notes.append(f"Extrapolation: {named}. There, results rest on the model's form.{remedy}")
    return notes


def _immaterial(answer: Answer) -> set[str]:
    """Name the variables whose values make no difference to the table."""
    while answer.description.quantity == "additive" and answer.before:  # back to the ratios that it is made of
        answer = answer.before
    model, description = answer.model, answer.description
    if answer.cancelled is not None:
        return {*answer.cancelled, *(name for name in description.wrt if not is_bent(answer.surviving_terms, name))}
    is_of_products = answer.scale == "ratio" and model.labels.link == "log" and isinstance(model.outcomes, Mean)
    if not (is_of_products and description.is_of_means and description.n_differences and answer.query):
        return set()
    if description.compared & set(picking_names(model.rows, answer.query)):
        return set()
    # Under a log link, a term without the compared variables is a common factor of both sides of a ratio.
    terms = [term for term in model.design.terms if description.with_followers(description.compared) & set(term.names)]
    names = description.with_leaders({name for term in terms for name in term.names})
    return model.rows.design.variables.keys() - names


def _remedy(rows: Rows, query: Query, places: list[_Place]) -> str:
    """Offer the observed average, unless it too would set the groups in question."""
    own = set(picking_names(rows, replace(query, average="observed")))
    if query.average == "observed" or any(group.name not in own for place in places for group in place.groups):
        return ""
    return ' average="observed" keeps each group at its own values, and so does not adjust for them.'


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
) -> Iterator[_Place]:
    """Describe each group whose range does not hold all the values."""
    low, high = rows.ranges(number, _own(rows, groups)) if groups else np.array(rows.summary(number).bounds)
    slack = _ROUNDING * np.ptp(rows.summary(number).bounds)
    for place in _in_table((values.min() < low - slack) | (values.max() > high + slack), groups, kept):
        outside = values.min() if values.min() < low[place] - slack else values.max()
        value = spell_briefly(number.shown(np.array([outside]))[0], _DIGITS)
        yield _Place(groups, f"{number.name} = {value} is beyond {_range(number, groups, place, low, high)}")


def _rows_beyond(
    rows: Rows, query: Query, kept: Mapping[str, Array], number: Variable, factors: list[Variable], immaterial: set[str]
) -> list[_Place]:
    """Describe each group that an average sets many rows to, whose values of the number its own rows do not reach."""
    names = picking_names(rows, query)
    picking = tuple(factor for factor in factors if factor.name in names)
    setting = [factor for factor in factors if factor.name not in (*names, *immaterial)]
    places: list[_Place] = []
    # Combinations are named only where no one factor is the cause.
    for groupings in ([(factor,) for factor in setting], [tuple(setting)] if len(setting) > 1 else []):
        for groups in [] if places else [picking + grouping for grouping in groupings]:
            if math.prod(group.n_levels for group in groups) > _MOST_GROUPS:
                continue
            shares = shares_beyond(rows, query, number, _own(rows, groups))
            for place in _in_table(shares > 0, groups, kept):
                where = _range(number, groups, place, *rows.ranges(number, _own(rows, groups)))
                text = f"{number.name} is beyond {where} in {shares[place]:.0%} of the rows set to that group"
                places.append(_Place(groups, text))
    return places


def _own(rows: Rows, groups: tuple[Variable, ...]) -> tuple[Variable, ...]:
    """Return the design's own variables, of which some were made factors."""
    return tuple(rows.design.variables[group.name] for group in groups)


def _in_table(is_marked: Array, groups: tuple[Variable, ...], kept: Mapping[str, Array]) -> Iterator[tuple[int, ...]]:
    """List the marked combinations of levels that the table has."""
    for codes in np.argwhere(np.atleast_1d(is_marked)).tolist():
        place = tuple(codes[: len(groups)])
        if all(code in kept[factor.name] for factor, code in zip(groups, place, strict=True)):
            yield place


def _range(number: Variable, groups: tuple[Variable, ...], place: tuple[int, ...], low: Array, high: Array) -> str:
    """Name a group's rows, with the number's range in them."""
    least, greatest = (spell_briefly(each, _DIGITS) for each in number.shown(np.array([low[place], high[place]])))
    cell = {factor.name: factor.shown(np.array([code]))[0] for factor, code in zip(groups, place, strict=True)}
    where = f"the rows with {spell_cell(cell)}" if cell else "the data"
    return f"{where} ({least} to {greatest})"
