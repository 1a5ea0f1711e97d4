"""Products with a design, for a batch of coefficient vectors: one row of each argument and result for each."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.cells import Cells, cross
from glminteract.cells.leverage import slot_variances

_MOST_PRODUCTS = 4_000_000  # of each two columns in each slot; past this, sums by cell are quicker and smaller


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


class DenseColumns(Columns):
    """A small design. With the products of its columns at hand, a whole batch takes one matrix product."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self._first, self._second = np.triu_indices(matrix.shape[1])

    @staticmethod
    def can_hold(n_slots: int, n_columns: int) -> bool:
        return n_slots * n_columns**2 <= 2 * _MOST_PRODUCTS

    @cached_property
    def _products(self) -> Array:
        return self._matrix[:, self._first] * self._matrix[:, self._second]

    def times(self, coefficients: Array) -> Array:
        return coefficients @ self._matrix.T

    def sums(self, values: Array) -> Array:
        return values @ self._matrix

    def cross(self, weights: Array) -> Array:
        width = self._matrix.shape[1]
        result = np.empty((len(weights), width, width))
        result[:, self._first, self._second] = result[:, self._second, self._first] = weights @ self._products
        return result

    def cross_by_column(self, weights: Array) -> Array:
        count, width = len(weights), self._matrix.shape[1]
        products = weights[:, None, :] * self._matrix.T
        return self.cross(products.reshape(count * width, -1)).reshape(count, width, width, width)

    def variances(self, covariances: Array) -> Array:
        halves = covariances[:, self._first, self._second]
        halves[:, self._first != self._second] *= 2
        return halves @ self._products.T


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
