"""Matrices that are known only by their products.

A product with a numpy array is a numpy array. One with a sparse array, a number or another operator is put off.
"""

from abc import ABC, abstractmethod
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.triangles import invert_upper
from glminteract.limits import check_limit

_MOST_RANK = 12  # the points of a few curves are combinations of fewer functions
_ROUNDING = 1e-13  # of a column's largest entry, once each row's is 1
_LEAST_SCALE = np.finfo(float).tiny ** 0.5  # of a column of zeros, so that dividing by it cannot overflow


class Operator(ABC):
    __array_ufunc__ = None  # so that numpy leaves ``array @ operator`` to this class

    shape: tuple[int, int]

    @abstractmethod
    def times(self, right: Array) -> Array:
        """Multiply by a dense matrix."""

    @abstractmethod
    def transposed_times(self, right: Array) -> Array:
        """Multiply the transpose by a dense matrix."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> "Operator":
        return _Transposed(self)

    def __matmul__(self, right: Any) -> Any:
        if not isinstance(right, np.ndarray):
            return Product(self, right)
        if right.ndim == 1:
            return self.times(right[:, None])[:, 0]
        return self.times(right)

    def __rmatmul__(self, left: Any) -> Any:
        if not isinstance(left, np.ndarray):
            return Product(left, self)
        if left.ndim == 1:
            return self.T @ left
        mixing, rows = few_rows(left)
        product = (self.T @ rows.T).T
        return product if mixing is None else mixing @ product

    def __mul__(self, number: float) -> Matrix:
        if np.isnan(number):  # one column of NaN stands for a root that is not known
            return np.full((len(self), 1), np.nan)
        return Product(self, sparse.eye_array(self.shape[1], format="csr") * number)

    def toarray(self) -> Array:
        """Form the matrix, for the few calls that need every entry."""
        check_dense(self.shape)
        return self._formed()

    def _formed(self) -> Array:
        if self.shape[0] < self.shape[1]:
            return self.transposed_times(np.eye(self.shape[0])).T
        return self.times(np.eye(self.shape[1]))


class MatrixRoot(Operator):
    """A square root R of some cross-products R'R."""

    @abstractmethod
    def solve(self, right: Array) -> Array:
        """Multiply a dense matrix by the inverse of R."""

    @abstractmethod
    def solve_transposed(self, right: Array) -> Array:
        """Multiply a dense matrix by the inverse of R'."""

    def solve_both(self, right: Array) -> Array:
        """Multiply a dense matrix by the inverse of R'R."""
        return self.solve(self.solve_transposed(right))


class Triangle(MatrixRoot):
    """A dense Cholesky factor."""

    def __init__(self, upper: Array) -> None:
        self.upper, self.shape = upper, upper.shape

    def times(self, right: Array) -> Array:
        return self.upper @ right

    def transposed_times(self, right: Array) -> Array:
        return self.upper.T @ right

    def solve(self, right: Array) -> Array:
        return self._substitute(right, "N")

    def solve_transposed(self, right: Array) -> Array:
        return self._substitute(right, "T")

    def _substitute(self, right: Array, trans: str) -> Array:
        if not right.size:
            return right
        return linalg.solve_triangular(self.upper, right, trans=trans, check_finite=False)

    def last_of_inverse(self) -> Array:
        """Return the inverse's columns for all that is not eliminated, which here is everything."""
        return invert_upper(self.upper)

    def with_orthogonal(self, cholesky: Array) -> "Triangle":
        """Add columns that are orthogonal to these, given their own factor."""
        return Triangle(linalg.block_diag(self.upper, cholesky))


class _Transposed(Operator):
    def __init__(self, original: Operator) -> None:
        self._original, self.shape = original, original.shape[::-1]

    def times(self, right: Array) -> Array:
        return self._original.transposed_times(right)

    def transposed_times(self, right: Array) -> Array:
        return self._original.times(right)


class Product(Operator):
    """Dense, sparse or implicit matrices, multiplied in the order given."""

    def __init__(self, *factors: Matrix) -> None:
        self.factors, self.shape = factors, (factors[0].shape[0], factors[-1].shape[1])

    def times(self, right: Array) -> Array:
        return reduce(lambda product, factor: factor @ product, reversed(self.factors), right)

    def transposed_times(self, right: Array) -> Array:
        return reduce(lambda product, factor: factor.T @ product, self.factors, right)

    def _formed(self) -> Array:
        return reduce(lambda product, factor: product @ factor, self.factors[1:], dense(self.factors[0]))


class SideBySide(Operator):
    """The columns of one matrix, and then those of another."""

    def __init__(self, left: Matrix, right: Matrix) -> None:
        self._left, self._right = left, right
        self.shape = (left.shape[0], left.shape[1] + right.shape[1])

    def times(self, right: Array) -> Array:
        width = self._left.shape[1]
        return self._left @ right[:width] + self._right @ right[width:]

    def transposed_times(self, right: Array) -> Array:
        return np.vstack([self._left.T @ right, self._right.T @ right])


def few_rows(matrix: Array) -> tuple[Array | None, Array]:
    """Write many rows as mixtures of a few of them. If they are not such, return None and them all."""
    if len(matrix) <= _MOST_RANK or not matrix.size:
        return None, matrix
    magnitudes = np.abs(matrix)
    sizes = magnitudes.max(axis=1, keepdims=True)
    if not np.isfinite(sizes).all() or not sizes.any():
        return None, matrix
    sizes[sizes == 0] = 1
    magnitudes /= sizes
    scales = np.maximum(magnitudes.max(axis=0), _LEAST_SCALE)
    probes = np.random.default_rng(0).standard_normal((len(scales), _MOST_RANK))
    sketch = matrix @ (probes / scales[:, None]) / sizes
    triangle, order = linalg.qr(sketch.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _ROUNDING * abs(triangle[0, 0]))
    if rank == _MOST_RANK:
        return None, matrix
    mixing, chosen = np.empty((len(matrix), rank)), order[:rank]
    mixing[order] = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank]).T
    return mixing * sizes / sizes[chosen].T, matrix[chosen]


def check_dense(shape: tuple[int, int]) -> None:
    """Refuse a dense matrix that has a row and a column for each of very many units."""
    subject = "This call cannot eliminate the units' effects, so it"
    remedy = "Ask for less, or fit a sample of the units."
    check_limit("columns", min(shape), subject, remedy)
    check_limit("matrix entries", shape[0] * shape[1], subject, remedy)


def is_unknown(root: Matrix) -> bool:
    """Tell whether the root of a covariance is NaN, which an operator never is."""
    return isinstance(root, np.ndarray) and bool(np.isnan(root).any())
