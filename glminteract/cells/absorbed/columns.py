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

    def indicators(self, moments: UnitMoments) -> Matrix:
        """Return M for the units that have weight."""
        count = len(self.units)
        shape = (moments.n_others + len(moments.weights), count)
        return sparse.csc_array((np.ones(count), moments.n_others + self.units, np.arange(count + 1)), shape)


def find_indicators(matrix: Matrix, moments: Matrix) -> tuple[Array, Array]:
    """Return the columns that are indicators as they stand, and their units."""
    if not isinstance(moments, UnitMoments) or not sparse.issparse(matrix):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    matrix = matrix.tocsc()
    columns = np.flatnonzero(np.diff(matrix.indptr) == 1)
    entries = matrix.indptr[columns]
    units = matrix.indices[entries].astype(np.intp) - moments.n_others
    is_indicator = (units >= 0) & (matrix.data[entries] == 1)
    return columns[is_indicator], units[is_indicator]


def find_unit_columns(matrix: Matrix, moments: Matrix) -> UnitColumns | None:
    """Return None unless the columns can move each unit that has weight, and it alone."""
    used, units = find_indicators(matrix, moments)
    if not len(used):
        return None
    recipes = sparse.csc_array((np.ones(len(used)), used, np.arange(len(used) + 1)), (matrix.shape[1], len(used)))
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
