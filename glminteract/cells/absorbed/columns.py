"""Find the columns of M that give each unit an effect of its own."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix
from glminteract.cells.absorbed.moments import UnitMoments


@dataclass(frozen=True)
class UnitColumns:
    """The units' indicators, as combinations of some columns of a design."""

    used: Array  # the design's columns that they replace
    units: Array  # those that have weight
    recipes: Matrix  # for each of those, the combination
    empty: Matrix  # the same for each unit without weight, whose indicator is as good as zero


def picks(n_rows: int, rows: Array) -> Matrix:
    """Return some columns of an identity matrix."""
    return sparse.csc_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), (n_rows, len(rows)))


def indicator_columns(matrix: Matrix, start: int, count: int) -> tuple[Array, Array]:
    """Return the columns that each mark one of `count` cells, whose rows of M begin at `start`, and those cells."""
    if not sparse.issparse(matrix):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    matrix = matrix.tocsc()
    columns = np.flatnonzero(np.diff(matrix.indptr) == 1)
    entries = matrix.indptr[columns]
    cells = matrix.indices[entries].astype(np.intp) - start
    is_indicator = (cells >= 0) & (cells < count) & (matrix.data[entries] == 1)
    return columns[is_indicator], cells[is_indicator]


def find_unit_columns(matrix: Matrix, moments: Matrix) -> UnitColumns | None:
    """Return None unless the columns can move each unit that has weight, and it alone."""
    if not isinstance(moments, UnitMoments):
        return None
    used, units = indicator_columns(matrix, moments.n_others, len(moments.weights))
    if not len(used):
        return None
    recipes = picks(matrix.shape[1], used)
    counts = np.bincount(units, minlength=len(moments.weights))
    if counts.max() > 1:
        return None
    constant = _constant_column(matrix.tocsc(), moments)
    if len(units) == len(counts) - 1 and constant is not None:
        reference = np.zeros((matrix.shape[1], 1))  # its indicator is the intercept, less all the others
        reference[used], reference[constant] = -1, 1
        recipes = sparse.hstack([sparse.csc_array(reference), recipes], format="csc")
        used, units = np.append(constant, used), np.append(np.argmin(counts), units)
    has_weight = moments.weights[units] > 0
    if np.count_nonzero(has_weight) < np.count_nonzero(moments.weights):
        return None
    return UnitColumns(used, units[has_weight], recipes[:, has_weight], recipes[:, ~has_weight])


def _constant_column(matrix: Matrix, moments: UnitMoments) -> int | None:
    for column in np.flatnonzero(np.diff(matrix.indptr) == len(moments.weights)).tolist():
        entries = slice(matrix.indptr[column], matrix.indptr[column + 1])
        if matrix.indices[entries].min() >= moments.n_others and (matrix.data[entries] == 1).all():
            return column
    return None
