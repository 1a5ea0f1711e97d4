"""Treatments that start at some time, as in a panel, a stepped wedge or a trial with a baseline visit.

Such a treatment is entangled with the periods, and often with the units, whose effects take that out. If the subgroups
shared those effects, a subgroup's own course over time would pass for its response to the treatment.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.diagnostics.findings.subjects import names_times
from glminteract.effects.subgroups.visits import MOST_VISITS, follows
from glminteract.effects.tallies import units_of
from glminteract.formula.columns.terms import Term
from glminteract.models.model import Model

_FIRST_LOOK = 1000  # rows, in which most pairs of variables already fail to decide the treatment
_LEAST_FILLED = 0.25  # of its cells, that a panel fills. Times that no two units share decide anything, by accident.


@dataclass(frozen=True)
class Assignment:
    """The terms of the periods and units that decide who is treated."""

    terms: Sequence[Term] = ()
    is_own: bool = True  # whether each subgroup gets its own. If not, none has both arms to compare within them.
    large: Term | None = None  # one with too many levels for a product, whose pairs with the subgroups are absorbed

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term.names))


def find_assignment(overall: Model, arm: str, subgroup: str, *, can_absorb: bool) -> Assignment:
    """Find the terms that a subgroup variable must be crossed with, beside the treatment."""
    rows, design = overall.rows, overall.design
    codes = {name: pd.factorize(rows.values[variable])[0] for name, variable in rows.design.variables.items()}
    arms = codes.pop(arm)
    codes = {name: own for name, own in codes.items() if name != subgroup and not follows(arms, own)}
    deciding = _deciding_pairs(overall, arms, codes) | _periods_within_units(overall, arms, codes)
    if not deciding:
        return Assignment()

    groups = pd.factorize(rows.align(subgroup, subgroup))[0]
    is_known = groups >= 0
    groups, arms = groups[is_known], arms[is_known]
    codes = {name: own[is_known] for name, own in codes.items()}
    # A subgroup that is made of whole units has its own effects of them already.
    open_names = {name for name, own in codes.items() if not follows(groups, own)}
    written = [set(term.names) for term in design.terms]
    terms = [
        term
        for term in design.terms
        if deciding.intersection(term.names)
        and open_names.issuperset(term.names)
        and {subgroup, *term.names} not in written
    ]
    is_own = not any(follows(arms, _joint(groups, codes[name])) for name in deciding)
    large = [term for term in terms if design.units and term == design.units.term]
    return Assignment(terms, is_own, large[0] if large and is_own and can_absorb else None)


def _deciding_pairs(model: Model, arms: Array, codes: dict[str, Array]) -> set[str]:
    """Name the factors and times of which two together decide the treatment, as unit and year do."""
    variables = model.design.variables
    names = [name for name in codes if model.rows.has_levels(variables[name]) or names_times(name)]
    deciding: set[str] = set()
    for pair in itertools.combinations(names, 2):
        first, second = (codes[name] for name in pair)
        head = slice(_FIRST_LOOK)
        if not follows(arms[head], _joint(first[head], second[head])):
            continue
        cells = _joint(first, second)
        is_grid = len(pd.unique(first)) * len(pd.unique(second)) * _LEAST_FILLED <= len(pd.unique(cells))
        are_factors = all(variables[name].is_factor for name in pair)
        if (are_factors or is_grid) and follows(arms, cells):
            deciding.update(pair)
    return deciding


def _periods_within_units(model: Model, arms: Array, codes: dict[str, Array]) -> set[str]:
    """Name the periods along which the treatment changes within groups or clusters. Two of three signs tell them."""
    units = units_of(model)
    if units is None or follows(arms, units):
        return set()
    periods = set()
    for name, own in codes.items():
        if follows(own, units):
            continue
        decides = follows(arms, _joint(units, own))
        has_baseline = own.max() < MOST_VISITS and pd.Series(arms).groupby(own).nunique().min() == 1
        if sum([names_times(name), decides, has_baseline]) >= 2:
            periods.add(name)
    return periods


def _joint(first: Array, second: Array) -> Array:
    return joint_code([first, second], [int(first.max()) + 1, int(second.max()) + 1])
