"""The Cholesky factor R of columns that begin with the units' indicators, and its inverse."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix
from glminteract.cells.absorbed.columns import indicator_columns
from glminteract.cells.absorbed.linked import Linked, eliminate_levels
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.cells.absorbed.operators import MatrixRoot, Operator, Triangle, check_dense
from glminteract.cells.triangles import ridged_cholesky
from glminteract.formula.columns.elimination import are_worth_eliminating

_TINY = 1e-300  # the weight of a unit whose information has underflowed
_FEW_UNITS = 50  # most estimates involve no unit or one; picking them out pays below one in so many


@dataclass(frozen=True, eq=False)
class Bordered(MatrixRoot):
    """R, for the indicators of `units` and then the columns S `others`. Any other unit has no weight."""

    moments: UnitMoments
    units: Array
    others: Matrix
    corner: Triangle | Linked  # the factor of the others' cross-products within units

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.units) + len(self.corner), len(self.units) + self.others.shape[1]

    @cached_property
    def roots(self) -> Array:
        """The root of each unit's weight, as a column."""
        return np.sqrt(np.maximum(self.moments.weights[self.units], _TINY))[:, None]

    def diagonal(self) -> Array:
        return np.concatenate([self.roots[:, 0], self.with_dense_corner.corner.upper.diagonal()])

    @property
    def n_levels(self) -> int:
        """Count the first of the other columns, which are the eliminated indicators of a second factor."""
        return len(self.corner.root) if isinstance(self.corner, Linked) else 0

    @cached_property
    def with_dense_corner(self) -> Matrix:
        """A factor of the same columns, for the calls that need entries of the levels' covariance."""
        if not self.n_levels:
            return self
        check_dense(self.corner.shape)
        upper, _ = ridged_cholesky(self.moments.cross_within(self.others), _sizes(self.others, self.moments))
        return replace(self, corner=Triangle(upper))

    def means(self, coefficients: Array) -> Array:
        """Return each unit's means of some combinations of the other columns."""
        moments, combined = self.moments, self.others @ coefficients
        means = moments.border.T @ combined[: moments.n_others]
        means *= moments.reciprocals[:, None]
        means += combined[moments.n_others :]
        return means[self.units]

    def _summed_means(self, multipliers: Array) -> Array:
        """Sum the units' means of the other columns, times some multipliers: the transpose of `means`."""
        moments = self.moments
        by_unit = np.zeros((len(moments.weights), multipliers.shape[1]))
        by_unit[self.units] = multipliers
        involved = np.flatnonzero(by_unit.any(axis=1))
        used = involved if len(involved) * _FEW_UNITS < len(by_unit) else slice(None)
        sums = moments.border[:, used] @ (by_unit[used] * moments.reciprocals[used, None])
        return self.others.T @ np.vstack([sums, by_unit])

    def _split(self, values: Array) -> tuple[Array, Array]:
        return values[: len(self.units)], values[len(self.units) :]

    def times(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([self.roots * (own + self.means(rest)), self.corner @ rest])

    def transposed_times(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([self.roots * own, self._summed_means(self.roots * own) + self.corner.T @ rest])

    def solve(self, right: Array) -> Array:
        own, rest = self._split(right)
        rest = self.corner.solve(rest)
        return np.vstack([own / self.roots - self.means(rest), rest])

    def solve_transposed(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([own / self.roots, self.corner.solve_transposed(rest - self._summed_means(own))])

    def solve_both(self, right: Array) -> Array:
        own, rest = self._split(right)
        rest = self.corner.solve_both(rest - self._summed_means(own))
        return np.vstack([own / self.roots**2 - self.means(rest), rest])

    @property
    def inverse(self) -> "Whitener":
        return Whitener(self)

    def with_orthogonal(self, columns: Array, cholesky: Array) -> "Bordered":
        """Add columns that are orthogonal to all the present ones."""
        others = sparse.hstack([self.others, sparse.csc_array(columns)], format="csc")
        return replace(self, others=others, corner=self.corner.with_orthogonal(cholesky))

    def centred(self, coefficients: Array) -> Array:
        """Return M for combinations of the other columns, less their units' means."""
        columns = self.others @ coefficients
        columns[self.moments.n_others + self.units] -= self.means(coefficients)
        return columns


class Whitener(Operator):
    """The inverse of R. It turns the units' indicators, and the others' variation within units, to length 1."""

    def __init__(self, factor: Bordered) -> None:
        self.factor, self.shape = factor, factor.shape

    def times(self, right: Array) -> Array:
        return self.factor.solve(right)

    def transposed_times(self, right: Array) -> Array:
        return self.factor.solve_transposed(right)

    @cached_property
    def corner(self) -> Array:
        """Combinations of the other columns that are orthonormal, once all eliminated effects are taken out."""
        return self.factor.corner.last_of_inverse()

    def as_sparse(self) -> Matrix:
        """Form the matrix, whose only full columns are the last few."""
        diagonal = sparse.diags_array(1 / self.factor.roots[:, 0], shape=(len(self), len(self.factor.units)))
        last = np.vstack([-self.factor.means(self.corner), self.corner])
        return sparse.hstack([diagonal, sparse.csr_array(last)], format="csr")


def factor_beside_units(working: Matrix, moments: Matrix) -> tuple[Bordered, bool] | None:
    """Factor working columns that begin with the units' indicators, and tell whether that needed no ridge."""
    if not isinstance(moments, UnitMoments):
        return None
    units = _leading_indicators(working, moments.n_others, len(moments.weights))
    if not len(units) or np.delete(moments.weights, units).any():
        return None
    others = working[:, len(units) :]
    sizes, levels = _sizes(others, moments), _leading_indicators(others, moments.first_level, moments.n_levels)
    if not are_worth_eliminating(len(levels), others.shape[1] - len(levels)):
        upper, is_exact = ridged_cholesky(moments.cross_within(others), sizes)
        return Bordered(moments, units, others, Triangle(upper)), is_exact
    root, shares, gram = eliminate_levels(moments, levels, others[:, len(levels) :])
    upper, is_exact = ridged_cholesky(gram, sizes[len(levels) :])
    return Bordered(moments, units, others, Linked(root, shares, Triangle(upper))), is_exact


def _leading_indicators(matrix: Matrix, start: int, count: int) -> Array:
    """Return the cells that the first columns mark, as far as each of those is an indicator."""
    columns, cells = indicator_columns(matrix, start, count)
    return cells[columns == np.arange(len(columns))]


def _sizes(columns: Matrix, moments: UnitMoments) -> Array:
    """Sum the squares of each column's pieces, which is what the rounding of its cross-products follows."""
    return moments.diagonal() @ (columns * columns)
