"""The rank of a design, a well-conditioned basis for it, and which functions it determines."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense, exact_product
from glminteract.cells.cells import Cells, cross

# A column with a smaller share of its variance unexplained is replaced by its residual, formed explicitly.
_WELL_CONDITIONED = 1e-5


@dataclass(frozen=True)
class Span:
    """What some rows determine: `root` maps to orthonormal columns, and `null` to columns of zeros.

    A function is estimable when each null component is negligible beside its unscaled standard error, even
    if that null column were as large as rounding allows. This depends on neither units nor offsets.
    """

    root: Array
    null: Array
    noise: Array  # how large each null column may be

    def outside(self, rows: Matrix, precision: float = 0.0) -> Array:
        """Return the rows' null components, with exact zeros for those that are estimable."""
        components = exact_product(rows, self.null)
        if components.any():
            noise = np.linalg.norm(rows @ self.root, axis=1, keepdims=True) * self.noise
            if precision:
                noise += precision * (np.abs(rows) @ np.abs(self.null))
            components[np.abs(components) <= noise] = 0
        return components

    @cached_property
    def probes(self) -> Array:
        """Five vectors that test many points at once; see `is_outside`."""
        rng = np.random.default_rng(0)
        null = self.null / np.maximum(self.noise, 1e-100) @ rng.normal(size=(len(self.noise), 2))
        root = self.root @ rng.normal(size=(self.root.shape[1], 3)) * np.sqrt(len(self.noise))
        return np.column_stack([null, root]).T

    @staticmethod
    def is_outside(probed: list[Array]) -> Array:
        """Tell which points are not estimable, from their products with the probes."""
        return probed[0] ** 2 + probed[1] ** 2 > probed[2] ** 2 + probed[3] ** 2 + probed[4] ** 2


@dataclass(frozen=True)
class Basis:
    """Independent, well-conditioned working columns that span a design."""

    working: Matrix  # M for the working columns
    cholesky: Array  # upper factor of their cross-products
    kept: Array  # the first working columns are these columns of the design, divided by their size
    extra: Array  # the others are these combinations
    size: Array
    null: Array
    noise: Array

    @property
    def rank(self) -> int:
        return len(self.cholesky)

    def to_columns(self, values: Array) -> Array:
        """Turn coefficients of the working columns (along the first axis) into those of the design."""
        result = self.extra @ values[len(self.kept) :]
        result[self.kept] += (values[: len(self.kept)].T / self.size[self.kept]).T
        return result

    def extended(self, columns: Array, recipes: Array, cholesky: Array) -> "Basis":
        """Add columns that are orthogonal to these."""
        if sparse.issparse(self.working):
            working = sparse.hstack([self.working, sparse.csc_array(columns)], format="csc")
        else:
            working = np.hstack([self.working, columns])
        extra = np.hstack([self.extra, recipes])
        return replace(self, working=working, cholesky=linalg.block_diag(self.cholesky, cholesky), extra=extra)

    @cached_property
    def span(self) -> Span:
        return Span(self.to_columns(invert_upper(self.cholesky)), self.null, self.noise)


def invert_upper(triangle: Array) -> Array:
    return linalg.lapack.dtrtri(triangle)[0] if len(triangle) else triangle


def solve_cholesky(upper: Array, right: Array) -> Array:
    return linalg.lapack.dpotrs(upper, right)[0] if right.size else right


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the independent rows of the upper factor, and the order of its columns."""
    if gram.diagonal().max(initial=0) <= max(tolerance, 0):
        return gram[:0], np.arange(len(gram))
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=tolerance)
    return np.triu(factor[:rank]), order - 1


def restrict(cells: Cells, basis: Basis, weights: Array) -> Basis:
    """Find the basis that fewer rows give the working columns. Rounding is still judged by their full size."""
    return find_basis(cells, basis.working, weights, least_size=0.01)


def find_basis(cells: Cells, matrix: Matrix, weights: Array, least_size: float = 0.0) -> Basis:
    """Orthogonalize the columns S `matrix`, as far as they need it.

    Cross-products square the condition number, so they only settle the columns that are plainly independent.
    Each other column's residual is formed in M, where nothing is squared, and is either rounding error or a
    new working column.
    """
    moments = cells.moments(weights)
    energy = moments.diagonal()
    size = np.maximum(np.sqrt(energy @ (matrix * matrix)), least_size)
    within = np.sqrt((energy * cells.is_numeric) @ (matrix * matrix))
    rounding = 1e-10 if least_size else 2e-14
    live, zeros = np.flatnonzero(size), np.flatnonzero(size == 0)
    scaled = _divide_columns(matrix[:, live], size[live])
    factor, good, rest = _settle(scaled, moments, _WELL_CONDITIONED)
    none, null = np.zeros((len(size), 0)), _unit_columns(len(size), zeros)
    basis = Basis(scaled[:, good], factor, live[good], none, size, null, np.zeros(len(zeros)))
    residuals, recipes = dense(scaled[:, rest]), _unit_columns(len(size), live[rest]) / size[live[rest]]
    while residuals.shape[1]:
        for _ in range(3):
            step = solve_cholesky(basis.cholesky, cross(basis.working, moments, residuals))
            residuals -= basis.working @ step
            recipes -= basis.to_columns(step)
        length = np.sqrt(np.maximum((residuals * (moments @ residuals)).sum(axis=0), 0))
        # Rounding of the data, their variation within cells, and cancellation between parts each set a floor.
        floor = rounding * size @ np.abs(recipes) + 1e-9 * within @ np.abs(recipes)
        between = np.sqrt(energy @ residuals**2)
        is_null = length <= floor + 1e-6 * between
        null = np.column_stack([basis.null, recipes[:, is_null]])
        basis = replace(basis, null=null, noise=np.append(basis.noise, (30 * floor + 1e-9 * between)[is_null]))
        residuals, recipes = residuals[:, ~is_null] / length[~is_null], recipes[:, ~is_null] / length[~is_null]
        factor, good, rest = _settle(residuals, moments, 1e-3)
        basis = basis.extended(residuals[:, good], recipes[:, good], factor) if len(good) else basis
        residuals, recipes = residuals[:, rest], recipes[:, rest]
    return basis


def _settle(columns: Matrix, moments: Matrix, tolerance: float) -> tuple[Array, Array, Array]:
    """Return the Cholesky factor of the plainly independent columns, which those are, and the rest."""
    factor, order = pivoted_cholesky(cross(columns, moments, columns), tolerance)
    return np.asfortranarray(factor[:, : len(factor)]), order[: len(factor)], order[len(factor) :]


def _divide_columns(matrix: Matrix, sizes: Array) -> Matrix:
    return matrix @ sparse.diags_array(1 / sizes) if sparse.issparse(matrix) else matrix / sizes


def _unit_columns(n_rows: int, rows: Array) -> Array:
    columns = np.zeros((n_rows, len(rows)))
    columns[rows, np.arange(len(rows))] = 1
    return columns


def dependencies(basis: Basis) -> dict[int, dict[int, float]]:
    """Express each dependent column by the others, blaming later columns first."""
    live = np.flatnonzero(basis.size)
    size = basis.size[live]
    null = np.linalg.qr(basis.null[live, len(basis.size) - len(live) :] * size[:, None])[0]
    remaining, blamed = null.copy(), []
    for column in reversed(range(len(null))):
        length = np.linalg.norm(remaining[column])
        if length > 1e-5:
            direction = remaining[column] / length
            shares = remaining[:column] @ direction
            touched = np.flatnonzero(np.abs(shares) > 1e-14)
            remaining[touched] -= np.outer(shares[touched], direction)
            blamed.append(column)
    combinations = -np.linalg.solve(null[blamed].T, null.T)
    combinations[np.arange(len(blamed)), blamed] = 0
    found: dict[int, dict[int, float]] = {int(column): {} for column in np.flatnonzero(basis.size == 0)}
    for column, row in zip(blamed, combinations, strict=True):
        used = np.flatnonzero(np.abs(row) > 1e-9)
        found[int(live[column])] = dict(
            zip(live[used].tolist(), (row * size[column] / size)[used].tolist(), strict=True)
        )
    return dict(sorted(found.items()))
