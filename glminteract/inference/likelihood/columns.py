"""Products with a design, for a batch of coefficient vectors: one row of each argument and result for each."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.cells.cells import Cells, cross
from glminteract.cells.leverage import slot_variances

_MOST_PRODUCTS = 4_000_000  # of each two columns in each slot; past this, sums by cell are quicker and smaller
_MOST_ENTRIES = 8_000_000  # of rows that are held as they are


class Columns(ABC):
    @abstractmethod
    def times(self, coefficients: Array) -> Array:
        """Return X c."""

    @abstractmethod
    def sums(self, values: Array) -> Array:
        """Return X'v."""

    @abstractmethod
    def cross(self, weights: Array) -> Array:
        """Return X'WX."""

    @abstractmethod
    def cross_by_column(self, weights: Array) -> Array:
        """Return X'WX again for each column of X, with the weights times that column."""

    @abstractmethod
    def variances(self, covariances: Array) -> Array:
        """Return x'Cx for each row x."""


class RowColumns(Columns):
    """Some rows of a design, held as they are."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = np.asfortranarray(matrix)

    @staticmethod
    def can_hold(n_slots: int, n_columns: int) -> bool:
        return n_slots * n_columns <= _MOST_ENTRIES

    def times(self, coefficients: Array) -> Array:
        return coefficients @ self._matrix.T

    def sums(self, values: Array) -> Array:
        return values @ self._matrix

    def cross(self, weights: Array) -> Array:
        return np.array([self._cross(each) for each in weights])

    def _cross(self, weights: Array) -> Array:
        step = max(2 * CHUNK // self._matrix.shape[1], 1)
        total = np.zeros((self._matrix.shape[1],) * 2)
        for first in range(0, len(weights), step):
            rows = self._matrix[first : first + step]
            total += (rows.T * weights[first : first + step]) @ rows
        return total

    def cross_by_column(self, weights: Array) -> Array:
        count, width = len(weights), self._matrix.shape[1]
        products = weights[:, None, :] * self._matrix.T
        return self.cross(products.reshape(count * width, -1)).reshape(count, width, width, width)

    def variances(self, covariances: Array) -> Array:
        return np.array([np.sum(self._matrix @ each * self._matrix, axis=1) for each in covariances])


class DenseColumns(RowColumns):
    """A small design. With the products of its columns at hand, a whole batch takes one matrix product."""

    def __init__(self, matrix: Array) -> None:
        super().__init__(matrix)
        self._first, self._second = np.triu_indices(matrix.shape[1])

    @staticmethod
    def can_hold(n_slots: int, n_columns: int) -> bool:
        return n_slots * n_columns**2 <= 2 * _MOST_PRODUCTS

    @cached_property
    def _products(self) -> Array:
        return self._matrix[:, self._first] * self._matrix[:, self._second]

    def cross(self, weights: Array) -> Array:
        width = self._matrix.shape[1]
        result = np.empty((len(weights), width, width))
        result[:, self._first, self._second] = result[:, self._second, self._first] = weights @ self._products
        return result

    def variances(self, covariances: Array) -> Array:
        halves = covariances[:, self._first, self._second]
        halves[:, self._first != self._second] *= 2
        return halves @ self._products.T


def hold_rows(matrix: Array) -> Columns:
    """Return the quickest columns that can hold these rows."""
    if DenseColumns.can_hold(*matrix.shape):
        return DenseColumns(matrix)
    return RowColumns(matrix)


class CellColumns(Columns):
    """The columns S `matrix`, one vector at a time."""

    def __init__(self, cells: Cells, matrix: Matrix) -> None:
        self._cells, self._matrix = cells, matrix

    def times(self, coefficients: Array) -> Array:
        return np.array([self._cells.times(each) for each in coefficients @ self._matrix.T])

    def sums(self, values: Array) -> Array:
        return np.array([self._cells.sums(each) for each in values]) @ self._matrix

    def cross(self, weights: Array) -> Array:
        return np.array([cross(self._matrix, self._cells.moments(each), self._matrix) for each in weights])

    def cross_by_column(self, weights: Array) -> Array:
        return np.stack([self.cross(weights * self._cells.times(column)) for column in self._matrix.T], axis=1)

    def variances(self, covariances: Array) -> Array:
        values, vectors = np.linalg.eigh(covariances)
        roots = vectors * np.sqrt(values[:, None, :])
        return np.array([slot_variances(self._cells, self._matrix @ root) for root in roots])
