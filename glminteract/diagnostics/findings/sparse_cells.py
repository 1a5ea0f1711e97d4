"""Cells of an interaction that hold few rows or events. A number of two values splits cells as a factor does."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import Factors, factors_of, widest
from glminteract.diagnostics.finding import Finding
from glminteract.errors import spell_cell
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

_FEW_ROWS = 3  # with fewer, no row can be seen to stray from the others
_FEW_EVENTS = 5  # the usual rule for a normal approximation to counts
_ROUNDING = 1e-6  # of a count that was summed from proportions


def sparse_cells(diagnosis: Diagnosis) -> Iterator[Finding]:
    crossings: dict[frozenset[Variable], Factors] = {}
    for term in diagnosis.design.terms:
        if len(term.operands) > 1:
            groups = _groups_of(term, diagnosis.rows)
            crossings[frozenset(groups)] = groups
    crossings.pop(frozenset(), None)
    for groups in widest(sorted(crossings.values(), key=len)):
        counts, few, unit = _counts(diagnosis, groups)
        causes = []
        for codes in np.argwhere((counts > _ROUNDING) & (counts < few - _ROUNDING)).tolist():
            cell = {each.name: _levels(each, diagnosis.rows)[code] for each, code in zip(groups, codes, strict=True)}
            amount = f"{counts[tuple(codes)]:.3g}"
            plural = "" if amount == "1" else "s"
            causes.append((cell, f"only {amount} {unit.format(plural)} with {spell_cell(cell)}"))
        if causes:
            yield Finding("sparse_cell", causes, *_advice(diagnosis), "advice")


def _advice(diagnosis: Diagnosis) -> tuple[str, str]:
    """Return the effect and the remedy. In a linear model, gi.anova's tests are Wald's, so they are no remedy."""
    if diagnosis.outcome and diagnosis.outcome.is_counted:
        effect = "Estimates for such a cell are imprecise, and their Wald intervals are rough."
        return effect, "Prefer the tests of gi.anova, or merge levels."
    effect = "Estimates for such a cell are imprecise, and one stray row can pass for an effect."
    return effect, "Check those rows, add more, or merge levels."


def _groups_of(term: Term, rows: Rows) -> Factors:
    """List the variables that split a term's rows into cells."""
    groups = {factor.name: factor for factor in factors_of(term)}
    for operand in term.numbers:
        for variable in operand.inputs:
            if not variable.is_factor and rows.has_levels(variable):
                groups.setdefault(variable.name, variable)
    return tuple(groups.values())


def _levels(variable: Variable, rows: Rows) -> list[Any]:
    return variable.levels or variable.shown(np.array(rows.summary(variable).bounds))


def _counts(diagnosis: Diagnosis, groups: Factors) -> tuple[Array, int, str]:
    """Return what each cell holds, how many of those are few, and their name with a place for its plural."""
    outcome = diagnosis.outcome
    has_number = not all(each.is_factor for each in groups)  # whose values the diagnosis' cells do not tell apart
    if outcome is None or not outcome.is_counted:
        counts = diagnosis.total(partial(_count_rows, groups)) if has_number else diagnosis.counts(groups)
        return counts, _FEW_ROWS, "row{}"
    if has_number or outcome.sampled is not None:
        events, trials = diagnosis.total(partial(_count_events, groups))
    else:
        events, trials = diagnosis.outcomes(groups)
    if outcome.is_binomial:
        return np.minimum(events, trials - events), _FEW_EVENTS, "case{} of the rarer outcome"
    return events, _FEW_EVENTS, "event{}"


def _count_rows(groups: Factors, diagnosis: Diagnosis) -> Array:
    return _tabulate(diagnosis.rows, groups, diagnosis.repeats)


def _count_events(groups: Factors, diagnosis: Diagnosis) -> Array:
    """Count the events and the trials that were seen, whatever their sampling weights."""
    outcome = diagnosis.outcome
    assert outcome
    if outcome.sampled is None:  # then the design has a number, so that each row has a slot of its own
        slots = diagnosis.cells.slot_of_row
        y, trials = outcome.y[slots], outcome.weights[slots]
    else:
        y, trials = outcome.sampled()
    return np.array([_tabulate(diagnosis.rows, groups, values) for values in (y * trials, trials)])


def _tabulate(rows: Rows, groups: Factors, values: Array | None) -> Array:
    """Sum the rows' values by cell."""
    cell, shape = rows.cells(groups)
    return np.bincount(cell, values, math.prod(shape)).reshape(shape)
