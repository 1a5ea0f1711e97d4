"""The samples in each cell of the design, to count a response's values there and to name the cells that it lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from glminteract.arrays import Array, distinct
from glminteract.errors import listing, spell_cell
from glminteract.formula.rows import Rows

_UNTOUCHED = 1e-7  # of a function's length: a smaller response to a shift of one cell is rounding error


def joint_codes(rows: Rows, names: Sequence[str]) -> Array:
    """Number the combinations of some variables' values that occur, the first variable varying slowest."""
    codes = [np.unique(rows.values[rows.design.variables[name]], return_inverse=True)[1] for name in names]
    return combine_codes(codes, len(rows))


def combine_codes(codes: Sequence[Array], n_rows: int) -> Array:
    """Number the combinations of several codes that occur, the first varying slowest."""
    return distinct(codes, [int(each.max()) + 1 for each in codes], n_rows)[0]


def indicators(codes: Array) -> Array:
    """Return a matrix of samples by codes, with a 1 at each sample's own."""
    return np.equal.outer(codes, np.arange(codes.max() + 1)).astype(float)


def cells_of(rows: Rows, names: Sequence[str]) -> tuple[list[dict[str, Any]], Array]:
    """Return the combinations of some variables that have samples, and their `indicators`."""
    members = indicators(joint_codes(rows, names))
    variables = [rows.design.variables[name] for name in names]
    cells = []
    for sample in members.argmax(axis=0):
        cells.append({each.name: each.shown(rows.values[each][[sample]])[0] for each in variables})
    return cells, members


@dataclass(frozen=True, eq=False)
class Gaps:
    """Says which of a response's empty cells a function needs: those whose shift would move it."""

    rows: Rows
    basis: Array

    @cached_property
    def _cells(self) -> tuple[list[dict[str, Any]], Array]:
        """The cells of every term that is made of factors, those of the lower terms first."""
        variables = self.rows.design.variables
        cells, members = [], [np.empty((len(self.rows), 0))]
        for term in self.rows.design.terms:
            if all(self.rows.has_levels(variables[name]) for name in term.names):
                own_cells, own_members = cells_of(self.rows, term.names)
                cells += own_cells
                members.append(own_members)
        return cells, np.hstack(members)

    def explain(self, functions: Array, values: Array) -> Array:
        """Give a reason for each of some responses, none of which determines these functions of the basis."""
        cells, members = self._cells
        moves = np.abs(functions @ (self.basis.T @ members))
        is_needed = (moves > _UNTOUCHED * np.linalg.norm(functions, axis=1, keepdims=True)).any(axis=0)
        is_empty = ~np.isnan(values) @ members == 0

        reasons: dict[bytes, str] = {}  # by the empty cells, which many responses have in common
        for marks in is_empty:
            if marks.tobytes() not in reasons:
                reasons[marks.tobytes()] = _reason(compress(cells, marks), list(compress(cells, marks & is_needed)))
        explained = np.array([reasons[marks.tobytes()] for marks in is_empty], dtype=object)
        explained[np.isnan(values).all(axis=1)] = "the response has no values in any sample"
        return explained


def _reason(empty: Iterable[dict[str, Any]], needed: list[dict[str, Any]]) -> str:
    """Name the needed cells. An empty cell of a lower term stands for several of them."""
    named = []
    for cell in empty:
        inside = [each for each in needed if cell.items() <= each.items()]
        if cell in inside or len(inside) > 1:
            named.append(cell)
            needed = [each for each in needed if each not in inside]
    if not named:
        return "the response has no values in the samples that it needs"
    places = listing((f"where {spell_cell(cell)}" for cell in named), most=4, last="or")
    return f"the response has no values {places}"
