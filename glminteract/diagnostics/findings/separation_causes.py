"""Which rows are separated, in the user's own names."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis, Outcome
from glminteract.diagnostics.factors import Factors, beyond_margins, cell_of_rows, cells_where, factor_sets, factors_of
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.findings.absorbed import bar_label
from glminteract.diagnostics.separation.detection import Separation
from glminteract.errors import listing, spell_cell

_MOVING = 1e-7  # a column with a smaller part in a direction, beside the largest, is there by rounding

_AVERTED = "Firth's penalty keeps the estimates finite, so there their size is set more by it than by the data."


def explain_separation(diagnosis: Diagnosis, separation: Separation) -> Iterator[Finding]:
    """Name the cells that are separated as a whole, and then what separates any other rows."""
    outcome = diagnosis.outcome
    assert outcome
    sides = separation.sides[diagnosis.cells.slot_of_row]
    causes, explained = [], []
    absorbed = {factors_of(term): bar_label(term) for term in diagnosis.design.absorbed}
    for side in np.unique(sides[sides != 0]):
        marked = separation.sides == side
        state = _state(outcome, is_one=outcome.y[np.argmax(marked)] == 1)
        if (sides == side).all():
            yield Finding("separation", [({}, state)], _effect(diagnosis, "any row"), "Check the response.")
            return
        masks = {factors: diagnosis.filled_by(factors, marked) for factors in factor_sets(diagnosis.design.terms)}
        for factors, mask in beyond_margins(masks).items():
            own = [(cell, f"{state} where {spell_cell(cell)}") for cell in cells_where(factors, mask)]
            if own and factors in absorbed:
                yield Finding("separation", own, _alike_levels(absorbed[factors], len(own)), "None is needed.", "note")
            else:
                causes += own
            explained.append((factors, mask))
    if causes:
        effect = _effect(diagnosis, "such a cell" if len(causes) > 1 else "this cell")
        yield Finding("separation", causes, effect, _remedy(outcome, "merge levels"))
    unexplained = _unexplained(explained, diagnosis)
    if unexplained.any():
        count = diagnosis.total(partial(_count_unexplained, explained))
        directions = separation.span.null
        if not isinstance(directions, np.ndarray):  # of thousands of groups, one direction that moves them all will do
            directions = separation.escape()[:, None]
        yield _by_combination(diagnosis, outcome, directions, unexplained, count)


def _unexplained(explained: list[tuple[Factors, Array]], diagnosis: Diagnosis) -> Array:
    """Mark the separated rows that are in none of the marked cells."""
    outcome = diagnosis.outcome
    assert outcome
    separation = outcome.separation if outcome.averted is None else outcome.averted()
    assert separation
    unexplained = separation.sides[diagnosis.cells.slot_of_row] != 0
    for factors, mask in explained:
        unexplained &= ~mask.ravel()[cell_of_rows(diagnosis.rows, factors)]
    return unexplained


def _count_unexplained(explained: list[tuple[Factors, Array]], diagnosis: Diagnosis) -> int:
    return int(_unexplained(explained, diagnosis).sum())


def explain_averted_separation(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Note what would be separated without a fit's penalty. This costs a second fit."""
    if diagnosis.outcome is None or diagnosis.outcome.averted is None:
        return
    separation = diagnosis.outcome.averted()
    if separation:
        remedy = "None is needed. Read the intervals of those estimates rather than their size."
        for finding in explain_separation(diagnosis, separation):
            yield replace(finding, effect=_AVERTED, remedy=remedy, severity="note")


def _effect(diagnosis: Diagnosis, needed: str) -> str:
    effect = f"The likelihood has no maximum, so estimates that need {needed} have a limit but no standard error."
    if diagnosis.needs_residuals:  # errors that come from the residuals have no likelihood-ratio tests
        return f"{effect} All other estimates stand."
    return f"{effect} All other estimates stand, as do likelihood-ratio tests."


def _alike_levels(name: str, count: int) -> str:
    if count == 1:
        return f"The effect of this 1 level of {name} is infinite, so its rows add nothing to the other estimates."
    return f"The effects of these {count:,} levels of {name} are infinite, so their rows add nothing to the others."


def _remedy(outcome: Outcome, change: str) -> str:
    if outcome.can_be_penalised:
        return f'Test with gi.anova, {change}, or fit by gi.glm with penalty="firth".'
    return f"Test with gi.anova, or {change}."


def _state(outcome: Outcome, is_one: bool) -> str:
    if outcome.event:
        states = f"is never {outcome.event}", f"is always {outcome.event}"
    elif outcome.label.startswith("cbind("):
        states = "has no successes", "has no failures"
    else:
        states = "is all zeros", "is all ones"
    return f"{outcome.label} {states[int(is_one)]}"


def _by_combination(diagnosis: Diagnosis, outcome: Outcome, directions: Array, marked: Array, count: int) -> Finding:
    """Name the levels that the marked rows share, and the other variables that the separating directions involve."""
    cell = {}
    for name, variable in diagnosis.design.variables.items():
        codes = diagnosis.rows.values[variable][marked]
        if variable.levels and (codes == codes[0]).all():
            cell[name] = variable.levels[codes[0]]
    moves = np.abs(directions) * diagnosis.basis.size[:, None]
    moving = np.flatnonzero((moves > _MOVING * moves.max(axis=0)).any(axis=1))
    involved = {name for column in moving for name in diagnosis.term_of_column[column].names}
    by = listing(name for name in diagnosis.design.variables if name in involved and name not in cell) or "the model"
    cause = f"{outcome.label} is predicted perfectly by {by} in {count:,} rows"
    if cell:
        cause += f" with {spell_cell(cell)}"
    return Finding(
        "separation", [(cell, cause)], _effect(diagnosis, "those rows"), _remedy(outcome, "simplify the model")
    )
