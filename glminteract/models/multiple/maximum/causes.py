"""Why a likelihood has no maximum, in the user's own names."""

from collections.abc import Mapping

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import beyond_margins, cell_of_rows, cells_where, factor_sets, shape_of
from glminteract.diagnostics.finding import Finding
from glminteract.errors import listing, spell_cell
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows

_INVOLVED = 1e-5  # a column with a smaller part in a direction is not blamed for it
_EFFECT = (
    "The likelihood has no maximum, so estimates that need {} have no standard error. "
    "All other estimates stand, as do likelihood-ratio tests."
)


def separated_cells(rows: Rows, states: Mapping[str, Array]) -> tuple[list[Finding], Array]:
    """Name the cells whose rows are all in one of some states. Also mark the rows in a state but in no such cell."""
    causes, unexplained = [], np.zeros(len(rows), bool)
    for state, marked in states.items():
        masks = {}
        for factors in factor_sets(rows.design.terms):
            cell, shape = cell_of_rows(rows, factors), shape_of(factors)
            n_rows, n_marked = (np.bincount(cell, each, np.prod(shape)).reshape(shape) for each in (None, marked))
            masks[factors] = (n_marked == n_rows) & (n_rows > 0)
        left = marked.copy()
        for factors, mask in beyond_margins(masks).items():
            causes += [(levels, f"{state} where {spell_cell(levels)}") for levels in cells_where(factors, mask)]
            left &= ~mask.ravel()[cell_of_rows(rows, factors)]
        unexplained |= left
    if not causes:
        return [], unexplained
    effect = _EFFECT.format("such a cell" if len(causes) > 1 else "this cell")
    return [Finding("separation", causes, effect, "Test with gi.anova, or merge levels.")], unexplained


def separated_otherwise(cause: str) -> Finding:
    """Report a separation that no cell explains."""
    remedy = "Test with gi.anova, or simplify the model."
    return Finding("separation", [({}, cause)], _EFFECT.format("those rows"), remedy)


def perfect_predictions(diagnosis: Diagnosis, states: Mapping[str, Array], moves: Array, what: str) -> list[Finding]:
    """Name the cells in some states, and then the variables whose coefficients `moves` predict other rows."""
    findings, unexplained = separated_cells(diagnosis.rows, states)
    if unexplained.any():
        names = dict.fromkeys(name for term in terms_moved(diagnosis, moves) for name in term.names)
        by = listing(names) or "the model"
        findings.append(separated_otherwise(f"{what} is predicted perfectly by {by} in {unexplained.sum():,} rows"))
    return findings


def terms_moved(diagnosis: Diagnosis, directions: Array) -> list[Term]:
    """List the terms that take part in some directions of the design's coefficients."""
    parts = np.abs(directions) * diagnosis.basis.size[:, None]
    columns = np.flatnonzero((parts > _INVOLVED * parts.max(initial=0)).any(axis=1))
    involved = {diagnosis.term_of_column[column] for column in columns}
    return [term for term in diagnosis.design.terms if term in involved]
