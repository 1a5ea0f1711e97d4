"""The rank of a design, a well-conditioned basis for it, and which functions it determines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense, exact_product
from glminteract.formulas.layout import Layout, cross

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


def restrict(layout: Layout, basis: Basis, weights: Array) -> Basis:
    """Find the basis that fewer rows give the working columns. Rounding is still judged by their full size."""
    return find_basis(layout, basis.working, weights, least_size=0.01)


def find_basis(layout: Layout, matrix: Matrix, weights: Array, least_size: float = 0.0) -> Basis:
    """Orthogonalize the columns S `matrix`, as far as they need it.

    Cross-products square the condition number, so they only settle the columns that are plainly independent.
    Each other column's residual is formed in M, where nothing is squared, and is either rounding error or a
    new working column.
    """
    moments = layout.moments(weights)
    energy = moments.diagonal()

    def size_of(columns: Matrix, energy: Array = energy) -> Array:
        return np.sqrt(energy @ (columns * columns))

    size, within = np.maximum(size_of(matrix), least_size), size_of(matrix, energy * layout.is_numeric)
    live = np.flatnonzero(size)
    scaled = (
        matrix[:, live] @ sparse.diags_array(1 / size[live])
        if sparse.issparse(matrix)
        else matrix[:, live] / size[live]
    )
    factor, order = pivoted_cholesky(cross(scaled, moments, scaled), _WELL_CONDITIONED)
    good, rest = order[: len(factor)], order[len(factor) :]
    zeros = np.flatnonzero(size == 0)
    basis = Basis(
        scaled[:, good], np.asfortranarray(factor[:, : len(good)]), live[good], np.zeros((len(size), 0)), size,
        _unit_columns(len(size), zeros), np.zeros(len(zeros)),
    )  # fmt: skip
    residuals = dense(scaled[:, rest])
    recipes = _unit_columns(len(size), live[rest]) / size[live[rest]]
    while residuals.shape[1]:
        for _ in range(3):
            step = solve_cholesky(basis.cholesky, cross(basis.working, moments, residuals))
            residuals -= basis.working @ step
            recipes -= basis.to_columns(step)
        length = np.sqrt(np.maximum((residuals * (moments @ residuals)).sum(axis=0), 0))
        bound, raw, centred = size_of(residuals), size @ np.abs(recipes), within @ np.abs(recipes)
        is_null = length <= (1e-10 if least_size else 2e-14) * raw + 1e-9 * centred + 1e-6 * bound
        null = np.column_stack([basis.null, recipes[:, is_null]])
        noise = np.append(
            basis.noise, ((1e-9 if least_size else 1e-12) * raw + 1e-8 * centred + 1e-9 * bound)[is_null]
        )
        residuals, recipes = (
            residuals[:, ~is_null] / length[~is_null],
            recipes[:, ~is_null] / length[~is_null],
        )
        factor, order = pivoted_cholesky(cross(residuals, moments, residuals), 1e-3)
        good, rest = order[: len(factor)], order[len(factor) :]
        stack = (
            (lambda parts: sparse.hstack([parts[0], sparse.csc_array(parts[1])], format="csc"))
            if sparse.issparse(matrix)
            else np.hstack
        )
        cholesky = linalg.block_diag(basis.cholesky, factor[:, : len(good)]) if len(good) else basis.cholesky
        extra = np.column_stack([basis.extra, recipes[:, good]])
        basis = Basis(
            stack([basis.working, residuals[:, good]]), cholesky, basis.kept, extra, size, null, noise
        )
        residuals, recipes = residuals[:, rest], recipes[:, rest]
    return basis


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
