"""The cross-products K of a second large factor's indicators within units, and a root R of them, with R'R = K.

K is the Laplacian of a graph: two levels are joined by the units that have rows in both, the *movers*. With one level
of each connected group left out, it is positive definite. Scaled to a diagonal of ones, it is called N.

- A well connected graph has a dense Cholesky factor, but few steps of conjugate gradients solve it. R then comes from
  the symmetric root of N, which takes as few steps of Lanczos' recurrence.
- A badly connected graph, such as a chain, would take thousands of steps, but its Cholesky factor is sparse.

A trial solution tells which of the two a graph is.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells import lanczos
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.cells.absorbed.operators import MatrixRoot

_TOLERANCE = 1e-11  # of a residual: the digits that the cross-products of working columns keep
_TRIAL_TOLERANCE = 1e-6  # a trial needs about half the steps of a solution
_FEW_STEPS = 16  # of a trial; with more, it pays to multiply N out
_MOST_STEPS = 400  # of a trial; with more, the graph has the narrow places that keep its factor sparse
_STEP_MARGIN = 4  # the steps that a vector may take, as a multiple of those that a random one needs
_FEW_LEVELS = 1500  # even a dense factor of so many costs less than hundreds of steps
_RIDGE = 1e-14  # outweighs the rounding of N's diagonal, where weights that all but vanish hold a group together
_TINY = 1e-300  # the diagonal of a level whose information has underflowed
_STORED_ENTRIES = 1 << 24  # of the columns that Lanczos' recurrence keeps at once
_SPARSE_COST = 4  # of one entry in a sparse product, against the cube of the side in a dense eigendecomposition


def laplacian_root(moments: UnitMoments, levels: Array) -> MatrixRoot:
    """Return a root of the cross-products within units of these levels' indicators."""
    graph = _Graph(moments, levels)
    n_steps = graph.count_steps(_FEW_STEPS)
    if n_steps < _FEW_STEPS:
        return _SymmetricRoot(graph, n_steps)
    graph.multiply_out()
    if len(levels) > _FEW_LEVELS:
        n_steps = graph.count_steps(_MOST_STEPS)
        if n_steps < _MOST_STEPS:
            return _SymmetricRoot(graph, n_steps)
    return _SparseRoot(graph)


class _Graph:
    """N, as a diagonal less a product of sparse arrays."""

    def __init__(self, moments: UnitMoments, levels: Array) -> None:
        self.scales = np.sqrt(np.maximum(moments.level_squares[levels], _TINY))[:, None]  # K is N times these, twice
        halves = moments.movers[levels]  # becomes H, where N is a diagonal less HH'
        halves.data *= np.sqrt(moments.reciprocals).take(halves.indices)
        halves.data /= np.repeat(self.scales, np.diff(halves.indptr))
        self._halves, self._transposed = halves, halves.T
        squares = sparse.csr_array((halves.data**2, halves.indices, halves.indptr), halves.shape)
        self._diagonal = 1 + squares @ np.ones(halves.shape[1])
        self.matrix: Matrix | None = None

    def __len__(self) -> int:
        return len(self.scales)

    @property
    def n_entries(self) -> int:
        """The multiplications in a product."""
        return 2 * self._halves.nnz if self.matrix is None else self.matrix.nnz

    def multiply_out(self) -> None:
        self.matrix = sparse.diags_array(self._diagonal) - self._halves @ self._transposed

    def times(self, vectors: Array) -> Array:
        """Multiply a vector, or each row of a matrix, by N."""
        if self.matrix is not None:
            return (self.matrix @ vectors.T).T
        return self._diagonal * vectors - (self._halves @ (self._transposed @ vectors.T)).T

    def count_steps(self, most: int) -> int:
        """Count the steps that a solution for a random vector takes, up to `most`."""
        trial = np.random.default_rng(0).standard_normal((1, len(self)))
        return sum(1 for _ in lanczos.steps(self.times, trial, _TRIAL_TOLERANCE, most))


class _GraphRoot(MatrixRoot):
    def __init__(self, graph: _Graph) -> None:
        self._graph, self.shape = graph, (len(graph), len(graph))

    @abstractmethod
    def _solve_scaled(self, right: Array) -> Array:
        """Solve the equations whose matrix is N."""

    def solve_both(self, right: Array) -> Array:
        return self._solve_scaled(right / self._graph.scales) / self._graph.scales


class _SymmetricRoot(_GraphRoot):
    """R is the symmetric root of N, times the scales."""

    def __init__(self, graph: _Graph, trial_steps: int) -> None:
        super().__init__(graph)
        self._n_steps = 2 * trial_steps

    def times(self, right: Array) -> Array:
        return self._power_times(0.5, right * self._graph.scales)

    def transposed_times(self, right: Array) -> Array:
        return self._power_times(0.5, right) * self._graph.scales

    def solve(self, right: Array) -> Array:
        return self._power_times(-0.5, right) / self._graph.scales

    def solve_transposed(self, right: Array) -> Array:
        return self._power_times(-0.5, right / self._graph.scales)

    def _solve_scaled(self, right: Array) -> Array:
        matrix, solution = LinearOperator(self.shape, self._graph.times, dtype=float), np.empty(right.shape)
        for place, column in enumerate(right.T):
            size = np.abs(column).max() or 1  # whose square might overflow
            solution[:, place] = size * cg(matrix, column / size, rtol=_TOLERANCE)[0]
        return solution

    def _power_times(self, power: float, right: Array) -> Array:
        graph, used = self._graph, np.flatnonzero(right.any(axis=0))  # most estimates involve no level
        if _SPARSE_COST * len(used) * self._n_steps * graph.n_entries > len(graph) ** 3:
            values, vectors = self._spectrum
            return vectors @ (values[:, None] ** power * (vectors.T @ right))
        result = np.zeros(right.shape)
        step = max(_STORED_ENTRIES // (self._n_steps * max(len(graph), self._n_steps)), 1)
        most = _STEP_MARGIN * self._n_steps
        for start in range(0, len(used), step):
            some = used[start : start + step]
            result[:, some] = lanczos.power_times(graph.times, power, right[:, some].T, _TOLERANCE, most).T
        return result

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """N's eigenvalues and vectors, which give the same root more quickly for very many columns."""
        self._graph.multiply_out()
        return linalg.eigh(dense(self._graph.matrix), driver="evd", overwrite_a=True)


class _SparseRoot(_GraphRoot):
    """R is a sparse Cholesky factor, with its columns back in their own order. Its inverse is K^-1 R'."""

    @cached_property
    def _decomposition(self) -> Any:
        matrix = sparse.csc_array(self._graph.matrix + _RIDGE * sparse.eye_array(len(self)))
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    @cached_property
    def _matrix(self) -> Matrix:
        upper = sparse.csc_array(self._decomposition.U)  # without row exchanges, N = U' diag(U)^-1 U
        upper = sparse.diags_array(1 / np.sqrt(np.abs(upper.diagonal()))) @ upper
        return upper[:, self._decomposition.perm_c] @ sparse.diags_array(self._graph.scales[:, 0])

    def __getstate__(self) -> dict[str, Any]:
        return {"_graph": self._graph, "shape": self.shape}  # SuperLU's objects cannot be pickled

    def _solve_scaled(self, right: Array) -> Array:
        return self._decomposition.solve(right)

    def times(self, right: Array) -> Array:
        return self._matrix @ right

    def transposed_times(self, right: Array) -> Array:
        return self._matrix.T @ right

    def solve(self, right: Array) -> Array:
        return self.solve_both(self._matrix.T @ right)

    def solve_transposed(self, right: Array) -> Array:
        return self._matrix @ self.solve_both(right)
