"""Find the columns of M that give the levels of a second large factor their effects, and which of those are spare.

Rows join the levels and the units into groups. Adding a constant to the effects of a group's levels, and taking it
from those of its units, changes nothing. A level without a column, such as the reference, forbids that in its group.
Each other group has one null direction, and there are no more. So the rank takes no arithmetic, and is exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glminteract.arrays import Array, Matrix
from glminteract.cells.absorbed.columns import UnitColumns, picks
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.formula.columns.elimination import are_worth_eliminating


@dataclass(frozen=True)
class LevelColumns:
    """The independent indicators of levels, as combinations of some columns of a design."""

    used: Array  # the design's columns that they replace
    levels: Array
    recipes: Matrix  # for each of those levels, the combination
    null: Matrix  # combinations of the used columns and the units' that are zero


def find_level_columns(matrix: Matrix, moments: UnitMoments, units: UnitColumns) -> LevelColumns | None:
    """Return None unless many columns span the indicators of levels, and few columns are left."""
    if not moments.n_levels:
        return None
    matrix = sparse.csc_array(matrix)
    is_level = (matrix.indices >= moments.first_level) & (matrix.indices < moments.n_others)
    column_of_entry = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
    used = np.delete(np.arange(matrix.shape[1]), column_of_entry[~is_level | (matrix.data != 1)])
    if not are_worth_eliminating(len(used), matrix.shape[1] - len(used) - len(units.used)):
        return None
    chosen = picks(matrix.shape[1], used)
    marks = (matrix @ chosen)[moments.first_level : moments.n_others]
    separated = _separate(marks)
    if separated is None:
        return None
    recipes, spare = (chosen @ each for each in separated)

    has_column = np.diff(recipes.indptr) > 0
    group_of_level, group_of_unit = _groups(moments.links)
    heaviest_first = np.argsort(-moments.others.diagonal()[moments.first_level :], kind="stable")
    groups, places = np.unique(group_of_level[heaviest_first], return_index=True)
    is_free = ~np.isin(groups, group_of_level[~has_column])
    has_column[heaviest_first[places[is_free]]] = False  # the level with most weight is the firmest reference
    shifts = picks(max(group_of_level.max(), group_of_unit.max()) + 1, groups[is_free]).tocsr()
    null = recipes @ shifts[group_of_level] - units.recipes @ shifts[group_of_unit[units.units]]
    levels = np.flatnonzero(has_column)
    return LevelColumns(used, levels, recipes[:, levels], sparse.hstack([spare, null], format="csc"))


def _separate(marks: Matrix) -> tuple[Matrix, Matrix] | None:
    """Combine columns of 0 and 1 into the indicator of each level that they mark, and find those that are spare.

    A crossing such as state:year has columns for whole years. A column's last level is it, less the known ones.
    """
    n_levels, n_columns = marks.shape
    recipes, every = sparse.csc_array((n_columns, n_levels)), sparse.eye_array(n_columns, format="csc")
    is_unknown, is_spare = np.ones(n_levels, bool), np.ones(n_columns, bool)
    while True:
        counts = marks.T @ is_unknown
        ready = np.flatnonzero(counts == 1)
        if not len(ready):
            break
        last = (marks.T @ (np.arange(n_levels) * is_unknown))[ready].astype(np.intp)
        levels, first = np.unique(last, return_index=True)
        columns = ready[first]
        recipes = recipes + (every[:, columns] - recipes @ marks[:, columns]) @ picks(n_levels, levels).T
        is_unknown[levels], is_spare[columns] = False, False
    if counts.any():
        return None
    return recipes, every[:, is_spare] - recipes @ marks[:, is_spare]


def _groups(links: Matrix) -> tuple[Array, Array]:
    """Number the connected groups, and return that of each level and that of each unit."""
    links = links > 0
    n_levels, size = links.shape[0], sum(links.shape)
    starts = np.pad(links.indptr, (0, size - n_levels), mode="edge")
    graph = sparse.csr_array((np.ones(links.nnz), links.indices + n_levels, starts), (size, size))
    groups = connected_components(graph, directed=False)[1]
    return groups[:n_levels], groups[n_levels:]
