"""The rank of a design, and a well-conditioned basis for it.

Cross-products of the columns X = S M are cheap, but they square the condition number: they cannot tell a column
with 1e-8 of its length unexplained from a dependent one. So they settle only the columns that are plainly
independent. Each other column's residual is then formed explicitly in M, where nothing is squared. It is either
rounding error, and its recipe is a null direction, or it is scaled up to be a new working column.

The indicators of many units need no such test. They come first, and the others are judged within units. Nor do
those of a second large factor, whose rank is that of a graph.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.absorbed.bordered import Bordered
from glminteract.cells.absorbed.columns import UnitColumns, find_unit_columns, picks
from glminteract.cells.absorbed.levels import LevelColumns, find_level_columns
from glminteract.cells.absorbed.linked import Linked, eliminate_levels
from glminteract.cells.absorbed.moments import UnitMoments
from glminteract.cells.absorbed.operators import Triangle, check_dense
from glminteract.cells.aliases import find_aliases
from glminteract.cells.cells import Cells, cross
from glminteract.cells.span import Span
from glminteract.cells.triangles import invert_upper, pivoted_cholesky, solve_cholesky

# A column is plainly independent if the others leave this share of its sum of squares unexplained.
_PLAIN = 1e-5  # cross-products then keep eleven digits
_PLAIN_RESIDUAL = 1e-3  # a residual has lost some digits already
_PROJECTIONS = 3  # each leaves 1e-11 of what it should remove, or less

# A residual is rounding error if it is shorter than the sum of three floors. Each is a share of the lengths of:
_DATA_ROUNDING = 2e-14  # the columns in its recipe, whose values were rounded a hundred times at most
_WITHIN_ROUNDING = 1e-9  # their variation within cells, which `Part` orthogonalized from cross-products
_CANCELLATION = 1e-6  # its own pieces in different parts, which cancel in a sum of squares
# The noise of a null column is put well above its floor, so that nothing estimable is withheld.
_NOISE_MARGIN = 30
_CANCELLATION_NOISE = 1e-9  # the recipe itself is far more exact than the sum of squares that judged it

# `restrict` starts from working columns of length 1, which carry the rounding of their recipes.
_WORKING_ROUNDING = 1e-10
_LEAST_WORKING_SIZE = 0.01  # what is left of one is not scaled up further, or its rounding would look like data

_MOST_DENSE_NULL = 100_000  # entries; thousands of unconnected groups each have a null direction, nearly all zeros


@dataclass(frozen=True)
class Basis:
    """Independent, well-conditioned working columns that span a design."""

    working: Matrix  # M for the working columns
    cholesky: Matrix  # upper factor of their cross-products
    kept: Array  # the first working columns are these columns of the design, divided by their size
    extra: Array  # the others are these combinations
    size: Array  # the length of each column of the design
    null: Matrix  # combinations of the design's columns that are zero
    noise: Array  # how long each of those may really be
    units: UnitColumns | None = None  # if there are any, their indicators stand before all those columns
    levels: LevelColumns | None = None  # and then come those of a second large factor

    @property
    def rank(self) -> int:
        return len(self.cholesky)

    @property
    def dense_rank(self) -> int:
        """The number of working columns beside the eliminated indicators."""
        return len(self.kept) + self.extra.shape[1]

    @cached_property
    def recipes(self) -> Matrix:
        """The working columns as combinations of the design's, in a sparse array."""
        count = len(self.kept)
        kept = sparse.csc_array((1 / self.size[self.kept], self.kept, np.arange(count + 1)), (len(self.size), count))
        first = [each.recipes for each in (self.units, self.levels) if each is not None]
        return sparse.hstack([*first, kept, sparse.csc_array(self.extra)], format="csc")

    def to_columns(self, values: Matrix) -> Matrix:
        """Turn coefficients of the working columns (along the first axis) into those of the design."""
        if self.units is not None or not isinstance(values, np.ndarray):
            return self.recipes @ values
        n_kept = len(self.kept)
        result = np.zeros((len(self.size), *values.shape[1:]))
        result[self.kept] = (values[:n_kept].T / self.size[self.kept]).T
        if n_kept < self.rank:
            result += self.extra @ values[n_kept:]
        return result

    @cached_property
    def span(self) -> Span:
        return Span(self.to_columns(invert_upper(self.cholesky)), self.null, self.noise)

    def with_columns(self, columns: Array, recipes: Array, cholesky: Array) -> "Basis":
        """Add working columns that are orthogonal to these."""
        if sparse.issparse(self.working):
            working = sparse.hstack([self.working, sparse.csc_array(columns)], format="csc")
        else:
            working = np.hstack([self.working, columns])
        extra = np.hstack([self.extra, recipes])
        if isinstance(self.cholesky, Bordered):
            whole = self.cholesky.with_orthogonal(columns, cholesky)
        else:
            whole = linalg.block_diag(self.cholesky, cholesky)
        return replace(self, working=working, cholesky=whole, extra=extra)

    def with_null(self, recipes: Array, noise: Array) -> "Basis":
        if sparse.issparse(self.null):
            null = sparse.hstack([self.null, sparse.csc_array(recipes)], format="csc")
        else:
            null = np.hstack([self.null, dense(recipes)])
        return replace(self, null=null, noise=np.append(self.noise, noise))


def find_basis(cells: Cells, matrix: Matrix, weights: Array) -> Basis:
    """Orthogonalize the columns S `matrix`, as far as they need it."""
    return _orthogonalize(cells, matrix, weights, _DATA_ROUNDING, least_size=0)


def restrict(cells: Cells, basis: Basis, weights: Array) -> Basis:
    """Find the basis that fewer slots give the working columns. Rounding is still judged by their full size."""
    return _orthogonalize(cells, basis.working, weights, _WORKING_ROUNDING, _LEAST_WORKING_SIZE)


def _orthogonalize(cells: Cells, matrix: Matrix, weights: Array, rounding: float, least_size: float) -> Basis:
    moments = cells.moments(weights)
    energy, squares = moments.diagonal(), matrix * matrix
    size = np.maximum(np.sqrt(energy @ squares), least_size)
    units, levels = find_unit_columns(matrix, moments), None
    is_open = np.ones(len(size), bool)  # the columns that are not eliminated
    if units is not None:
        is_open[units.used] = False
        levels = find_level_columns(matrix, moments, units)
    elif cells.units is not None:
        check_dense((len(size), len(size)))
    if levels is not None:
        is_open[levels.used] = False
    live, zeros = np.flatnonzero(is_open & (size > 0)), np.flatnonzero(is_open & (size == 0))
    scaled = _divide_columns(matrix[:, live], size[live])
    factor: Matrix
    if units is None:
        factor, good, rest = _settle(cross(scaled, moments, scaled), _PLAIN)
        working = scaled[:, good]
    else:
        factor, good, rest = _settle_beside(moments, units, levels, scaled)
        working = sparse.hstack([picks(cells.size, moments.n_others + units.units), factor.others], format="csc")
    no_extra, null = np.zeros((len(size), 0)), _identity_columns(len(size), zeros)
    if levels is not None and levels.null.shape[1] * len(size) > _MOST_DENSE_NULL:
        null = sparse.csc_array(null)
    basis = Basis(working, factor, live[good], no_extra, size, null, np.zeros(len(zeros)), units, levels)
    if levels is not None:
        basis = basis.with_null(levels.null, _CANCELLATION_NOISE * np.sqrt(size**2 @ levels.null**2))
    if not len(rest):
        return basis
    column_floor = rounding * size + _WITHIN_ROUNDING * np.sqrt((energy * cells.is_numeric) @ squares)
    residuals = dense(scaled[:, rest])
    recipes = _identity_columns(len(size), live[rest]) / size[live[rest]]
    return _settle_residuals(basis, moments, residuals, recipes, column_floor)


def _settle_residuals(basis: Basis, moments: Matrix, residuals: Array, recipes: Array, column_floor: Array) -> Basis:
    """Add each doubtful column, as a null direction or as a working column, once the basis is taken out of it."""
    energy = moments.diagonal()
    while residuals.shape[1]:
        for _ in range(_PROJECTIONS):
            step = solve_cholesky(basis.cholesky, cross(basis.working, moments, residuals))
            residuals -= basis.working @ step
            recipes -= basis.to_columns(step)
        length = np.sqrt(np.maximum((residuals * (moments @ residuals)).sum(axis=0), 0))
        floor, pieces = column_floor @ np.abs(recipes), np.sqrt(energy @ residuals**2)
        is_null = length <= floor + _CANCELLATION * pieces
        noise = _NOISE_MARGIN * floor + _CANCELLATION_NOISE * pieces
        basis = basis.with_null(recipes[:, is_null], noise[is_null])
        residuals, recipes = residuals[:, ~is_null] / length[~is_null], recipes[:, ~is_null] / length[~is_null]
        factor, good, rest = _settle(cross(residuals, moments, residuals), _PLAIN_RESIDUAL)
        if len(good):
            basis = basis.with_columns(residuals[:, good], recipes[:, good], factor)
        residuals, recipes = residuals[:, rest], recipes[:, rest]
    return basis


def _settle(gram: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """Return the Cholesky factor of the plainly independent columns, which those are, and the rest."""
    factor, order = pivoted_cholesky(gram, tolerance)
    rank = len(factor)
    return np.asfortranarray(factor[:, :rank]), order[:rank], order[rank:]


def _settle_beside(
    moments: UnitMoments, units: UnitColumns, levels: LevelColumns | None, columns: Matrix
) -> tuple[Bordered, Array, Array]:
    """Settle some columns once the eliminated effects are taken out of them."""
    if levels is None:
        upper, good, rest = _settle(moments.cross_within(columns), _PLAIN)
        return Bordered(moments, units.units, columns[:, good], Triangle(upper)), good, rest
    root, shares, gram = eliminate_levels(moments, levels.levels, columns)
    upper, good, rest = _settle(gram, _PLAIN)
    indicators = picks(columns.shape[0], moments.first_level + levels.levels)
    others = sparse.hstack([indicators, columns[:, good]], format="csc")
    return Bordered(moments, units.units, others, Linked(root, shares[:, good], Triangle(upper))), good, rest


def _divide_columns(matrix: Matrix, sizes: Array) -> Matrix:
    if sparse.issparse(matrix):
        return sparse.csc_array(matrix * (1 / sizes))
    return matrix / sizes


def _identity_columns(n_rows: int, rows: Array) -> Array:
    columns = np.zeros((n_rows, len(rows)))
    columns[rows, np.arange(len(rows))] = 1
    return columns


def dependencies(basis: Basis, order: Array | None = None) -> dict[int, dict[int, float]]:
    """Express each dependent column by the others, blaming first those that come later, or later in `order`."""
    return find_aliases(basis.null, basis.size, np.arange(len(basis.size)) if order is None else order)
