"""Which rows are separated, in the user's own names."""

from collections.abc import Iterator

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis, Outcome
from glminteract.diagnostics.factors import beyond_margins, cell_of_rows, cells_where, factor_sets
from glminteract.diagnostics.finding import Finding
from glminteract.errors import listing, spell_cell

_EFFECT = (
    "The likelihood has no maximum, so estimates that need {} have a limit but no standard error. "
    "All other estimates stand, as do likelihood-ratio tests."
)
_REMEDY = "Test with gi.anova, {}, or use a penalized (Firth) fit."


def explain_separation(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Name the cells that are separated as a whole, and then what separates any other rows."""
    outcome, separation = diagnosis.outcome, diagnosis.separation
    assert outcome and separation
    sides = separation.sides[diagnosis.cells.slot_of_row]
    unexplained, causes = sides != 0, []
    for side in np.unique(sides[unexplained]):
        state = _state(outcome, outcome.y[np.argmax(separation.sides == side)] == 1)
        if (sides == side).all():
            yield Finding("separation", [({}, state)], _EFFECT.format("any row"), "Check the response.")
            return
        masks = {factors: diagnosis.separated(factors, side) for factors in factor_sets(diagnosis.design.terms)}
        for factors, mask in beyond_margins(masks).items():
            causes += [(cell, f"{state} where {spell_cell(cell)}") for cell in cells_where(factors, mask)]
            unexplained &= ~mask.ravel()[cell_of_rows(diagnosis.rows, factors)]
    if causes:
        effect = _EFFECT.format("such a cell" if len(causes) > 1 else "this cell")
        yield Finding("separation", causes, effect, _REMEDY.format("merge levels"))
    if unexplained.any():
        yield _by_combination(diagnosis, outcome, separation.span.null, unexplained)


def _state(outcome: Outcome, is_one: bool) -> str:
    if outcome.event:
        return f"{outcome.label} is {'always' if is_one else 'never'} {outcome.event}"
    if outcome.label.startswith("cbind("):
        return f"{outcome.label} has no {'failures' if is_one else 'successes'}"
    return f"{outcome.label} is all {'ones' if is_one else 'zeros'}"


def _by_combination(diagnosis: Diagnosis, outcome: Outcome, directions: Array, rows: Array) -> Finding:
    cell = {
        name: variable.levels[diagnosis.rows.values[variable][rows][0]]
        for name, variable in diagnosis.design.variables.items()
        if variable.levels and np.ptp(diagnosis.rows.values[variable][rows]) == 0
    }
    weight = np.abs(directions) * diagnosis.basis.size[:, None]
    moving = np.flatnonzero((weight > 1e-7 * weight.max(axis=0)).any(axis=1))
    names = dict.fromkeys(name for column in moving for name in diagnosis.term_of_column[column].names)
    by = listing(name for name in names if name not in cell) or "the model"
    where = f" with {spell_cell(cell)}" if cell else ""
    cause = f"{outcome.label} is predicted perfectly by {by} in {rows.sum():,} rows{where}"
    return Finding("separation", [(cell, cause)], _EFFECT.format("those rows"), _REMEDY.format("simplify the model"))
