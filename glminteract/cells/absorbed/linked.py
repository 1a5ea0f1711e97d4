"""The corner of R when the first of its columns are the indicators of a second large factor's levels.

Those are eliminated in turn. Within units, let K be their cross-products, and B theirs with the last few columns:

    [K   B]  =  R'R,    R = [root of K   (root of K) A ]    where A = K^-1 B.
    [B'  C]                 [0           chol(C - B'A) ]
"""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.absorbed.laplacian import laplacian_root
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.cells.absorbed.operators import MatrixRoot, Triangle


@dataclass(frozen=True, eq=False)
class Linked(MatrixRoot):
    root: MatrixRoot  # of K
    shares: Array  # A: the levels' effects on the last columns
    last: Triangle

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return (sum(self.shares.shape),) * 2

    def _split(self, values: Array) -> tuple[Array, Array]:
        return values[: len(self.root)], values[len(self.root) :]

    def times(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([self.root.times(own + self.shares @ rest), self.last.times(rest)])

    def transposed_times(self, right: Array) -> Array:
        own, rest = self._split(right)
        own = self.root.transposed_times(own)
        return np.vstack([own, self.shares.T @ own + self.last.transposed_times(rest)])

    def solve(self, right: Array) -> Array:
        own, rest = self._split(right)
        rest = self.last.solve(rest)
        return np.vstack([self.root.solve(own) - self.shares @ rest, rest])

    def solve_transposed(self, right: Array) -> Array:
        own, rest = self._split(right)
        return np.vstack([self.root.solve_transposed(own), self.last.solve_transposed(rest - self.shares.T @ own)])

    def solve_both(self, right: Array) -> Array:
        own, rest = self._split(right)
        rest = self.last.solve_both(rest - self.shares.T @ own)
        return np.vstack([self.root.solve_both(own) - self.shares @ rest, rest])

    def last_of_inverse(self) -> Array:
        inverse = self.last.last_of_inverse()
        return np.vstack([-self.shares @ inverse, inverse])

    def with_orthogonal(self, cholesky: Array) -> "Linked":
        return Linked(self.root, np.pad(self.shares, [(0, 0), (0, len(cholesky))]), self.last.with_orthogonal(cholesky))


def eliminate_levels(moments: UnitMoments, levels: Array, columns: Matrix) -> tuple[MatrixRoot, Array, Array]:
    """Return the root of K, the shares A, and the cross-products C - B'A, for the columns S `columns`."""
    root, top = laplacian_root(moments, levels), dense(columns[: moments.n_others])
    products = moments.within_times(top)
    links = products[moments.first_level + levels]
    shares = root.solve_both(links)
    gram = top.T @ products - links.T @ shares
    return root, shares, (gram + gram.T) / 2
