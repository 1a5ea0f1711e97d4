"""The Cholesky factor R of columns that begin with the units' indicators, and its inverse."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.cells.absorbed.operators import Operator
from glminteract.cells.triangles import invert_upper

_TINY = 1e-300  # the weight of a unit whose information has underflowed
_FEW_UNITS = 50  # most estimates involve no unit or one; picking them out pays below one in so many


@dataclass(frozen=True, eq=False)
class Bordered(Operator):
    """R, for the indicators of `units` and then the columns S `others`. Any other unit has no weight."""

    moments: UnitMoments
    units: Array
    others: Matrix
    corner: Array  # the factor of the others' cross-products within units

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.units) + len(self.corner), len(self.units) + self.others.shape[1]

    @cached_property
    def roots(self) -> Array:
        """The root of each unit's weight, as a column."""
        return np.sqrt(np.maximum(self.moments.weights[self.units], _TINY))[:, None]

    def diagonal(self) -> Array:
        return np.concatenate([self.roots[:, 0], self.corner.diagonal()])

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
        rest = _solve_triangular(self.corner, rest, "N")
        return np.vstack([own / self.roots - self.means(rest), rest])

    def solve_transposed(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([own / self.roots, _solve_triangular(self.corner, rest - self._summed_means(own), "T")])

    @property
    def inverse(self) -> "Whitener":
        return Whitener(self)

    def with_orthogonal(self, columns: Array, cholesky: Array) -> "Bordered":
        """Add columns that are orthogonal to all the present ones."""
        others = sparse.hstack([self.others, sparse.csc_array(columns)], format="csc")
        return replace(self, others=others, corner=linalg.block_diag(self.corner, cholesky))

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
        return invert_upper(self.factor.corner)

    def as_sparse(self) -> Matrix:
        """Form the matrix, whose only full columns are the last few."""
        diagonal = sparse.diags_array(1 / self.factor.roots[:, 0], shape=(len(self), len(self.factor.units)))
        last = np.vstack([-self.factor.means(self.corner), dense(self.corner)])
        return sparse.hstack([diagonal, sparse.csr_array(last)], format="csr")


def _solve_triangular(upper: Array, right: Array, trans: str) -> Array:
    if not right.size:
        return right
    return linalg.solve_triangular(upper, right, trans=trans, check_finite=False)
