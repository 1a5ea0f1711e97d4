"""The blocks of the hat matrix for clusters that cross many units, known by their products.

Weight the rows by the roots of their information. A cluster's block is H = U'U + Z'Z, where

- U has a row for each unit in the cluster. These are orthogonal, and a row's squared length is the share s of its
  unit's weight that the cluster holds;
- Z holds the few other columns, centred within units and orthonormal over all clusters.

CR2 multiplies by the inverse root of I - H, which takes a few steps of Lanczos' recurrence. But the directions of
leverage 1 must be known first. They are the units with s = 1, and the null space of I - Z (I - U'U)^-1 Z', which is
the information that is left about the other columns without this cluster.

A second large factor adds to H a third term, which needs the inverse of its Laplacian. The inverse of that matrix's
diagonal stands in, and the first terms of a series make the adjustment, which keeps it bounded.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix
from glminteract.cells import lanczos
from glminteract.inference.clusters.rotation import EXACT_FIT
from glminteract.inference.clusters.units.scores import UnitScores

_TOLERANCE = 1e-7  # of an adjusted vector: more digits than any error or df is read to
_MAX_STEPS = 100  # five are usual; each distinct leverage near 1 takes a few more
_SERIES = (1 / 2, 3 / 8, 5 / 16)  # of (1 - h)^-1/2, after its constant: right to 3% up to h = 1/2
_SMALL_SHARE = 0.15  # of a unit's weight: what it adds to a leverage goes by its square
_SUSPECT = 0.25  # a direction that one cluster determines keeps more leverage there, though a second factor takes some


@dataclass(frozen=True, eq=False)
class Stack:
    """Some clusters, padded with zeros to one height. A vector on their rows is an array of clusters by rows."""

    clusters: Array
    entries: Array  # clusters by rows
    roots: Array
    units: Matrix  # U, for all the clusters' rows in one run
    shares: Array
    places: tuple[Array, Array]  # for each row of U: its cluster's place in the stack, and its unit's direction
    rows: Array  # clusters by directions by rows: the combinations of Z that have leverage
    turns: Array  # clusters by columns of Z by those directions
    exact: Array  # like `rows`: orthonormal directions of leverage 1, or zeros
    levels: Matrix | None  # a second large factor's part, from `_centred_levels`

    @property
    def size(self) -> int:
        return self.roots.size

    @property
    def is_heavy(self) -> Array:
        return np.ones(len(self.clusters), bool)

    @property
    def is_whole(self) -> Array:
        """Mark the units that lie wholly in their cluster."""
        return self.shares > 1 - EXACT_FIT

    def seen(self, loadings: Array) -> Array:
        return _each_vector(self.without_exact, loadings)

    def adjusted(self, seen: Array) -> Array:
        return _each_vector(lambda vector: self._inverse_root(self._for_levels(vector)), seen)

    def adjusted_residuals(self, residuals: Array) -> Array:
        """Apply the transpose of what `adjusted` does to loadings."""
        return self._for_levels(self._inverse_root(self.without_exact(residuals)))

    def without_exact(self, vector: Array) -> Array:
        return vector - _along_units(self.units, self.is_whole, vector) - _along(self.exact, vector)

    def _inverse_root(self, vector: Array) -> Array:
        is_split = ~self.is_whole

        def times(vector: Array) -> Array:  # by I - H, with 1 in place of 0 along the exact directions
            product = vector - _along_units(self.units, is_split, vector)
            product -= _along(self.rows, vector)
            product += _along(self.exact, vector)
            return product

        return lanczos.power_times(times, -0.5, vector, _TOLERANCE, _MAX_STEPS)

    def _for_levels(self, vector: Array) -> Array:
        if self.levels is None:
            return vector
        total = vector.copy()
        for coefficient in _SERIES:
            sums = self.levels.T @ np.append(vector, self.units @ vector.ravel())
            by_row, by_unit = np.split(self.levels @ sums, [vector.size])
            vector = (by_row + self.units.T @ by_unit).reshape(vector.shape)
            total += coefficient * vector
        return total

    def directions(self, vector: Array, rank: int) -> Matrix:
        """Sum each cluster's whitened rows, weighted by a vector."""
        others = (self.turns @ (self.rows @ vector[:, :, None]))[:, :, 0]
        place, column = np.nonzero(others)
        values = np.concatenate([self.units @ vector.ravel(), others[place, column]])
        positions = np.hstack([self.places, [place, column + rank - others.shape[1]]])
        return sparse.coo_array((values, tuple(positions)), (len(vector), rank))


def stack_of(
    scores: UnitScores,
    clusters: Array,
    entries: Array,
    is_real: Array,
    centred: Array,
    least_leverage: float,
    count_exact: Callable[[int], int],
) -> Stack:
    """Build the stack for entries that are sorted by unit in each cluster. `centred` is M for the columns of Z.

    Directions of Z with less than `least_leverage` are left out. `count_exact` is asked only beside a second factor.
    """
    factor, cells, slots = scores.factor, scores.cells, scores.slot_of_entry[entries]
    roots, unit = np.sqrt(scores.information[entries]) * is_real, cells.anchor.cell[slots]
    is_first = np.diff(unit, axis=1, prepend=-1) != 0
    starts = np.append(np.flatnonzero(is_first), unit.size)
    values = roots * np.sqrt(factor.moments.reciprocals[unit])
    units = sparse.csr_array((values.ravel(), np.arange(unit.size), starts), (len(starts) - 1, unit.size))
    shares = units @ values.ravel()
    places = np.nonzero(is_first)[0], np.searchsorted(factor.units, unit[is_first])

    stored = sparse.diags_array(roots.ravel()) @ scores.stored(slots.ravel())
    if 2 * len(shares) > roots.size:  # with about a row for each unit, the sparse rows stay sparse
        scaled = _power_of_rest(units, shares, -0.5, stored) @ centred
    else:
        scaled = _power_of_rest(units, shares, -0.5, stored @ centred)
    scaled = scaled.reshape(*roots.shape, -1)
    leverage, turns = _leading_directions(scaled, least_leverage)
    n_exact, levels = np.count_nonzero(leverage > 1 - EXACT_FIT, axis=1), None
    if factor.n_levels:
        levels = _centred_levels(scores, slots, roots, units, shares)
        n_suspects = np.count_nonzero(leverage > _SUSPECT, axis=1)
        for place in np.flatnonzero(n_suspects > n_exact):
            n_exact[place] = np.clip(count_exact(clusters[place]), n_exact[place], n_suspects[place])
    is_exact = np.arange(leverage.shape[1]) < n_exact[:, None]
    scaled = (scaled @ turns) / np.sqrt(np.where(is_exact, leverage, 1))[:, None, :]
    flat, n_kept = scaled.reshape(roots.size, -1), n_exact.max()
    rows = _power_of_rest(units, shares, 0.5, flat).reshape(scaled.shape)
    exact = _power_of_rest(units, shares, -0.5, flat[:, :n_kept]).reshape(*roots.shape, n_kept)
    exact = np.linalg.qr(exact)[0] * is_exact[:, None, :n_kept]
    rows, exact = (np.ascontiguousarray(each.transpose(0, 2, 1)) for each in (rows, exact))
    return Stack(clusters, entries, roots, units, shares, places, rows, turns, exact, levels)


def _factors(shares: Array, power: float) -> tuple[Array, Array]:
    """Return a power of 1 - s, or 0 for a whole unit, and the gains G that make I + U'GU that power of I - U'U."""
    is_whole = shares > 1 - EXACT_FIT
    factors = np.where(is_whole, 1, 1 - shares) ** power * ~is_whole
    return factors, (factors - 1) / np.where(shares > 0, shares, 1)


def _power_of_rest(units: Matrix, shares: Array, power: float, columns: Matrix) -> Matrix:
    """Multiply by a power of I - U'U, and by 0 where that is singular."""
    factors, gains = _factors(shares, power)
    if len(shares) == columns.shape[0]:  # each unit has one row in a cluster
        return sparse.diags_array(factors) @ columns
    return columns + units.T.tocsr() @ (sparse.diags_array(gains) @ (units @ columns))


def _leading_directions(scaled: Array, least: float) -> tuple[Array, Array]:
    """Return each cluster's eigenvalues above `least`, from the largest down, and their vectors. Pad with zeros."""
    count, height, width = scaled.shape
    turned, side = scaled.transpose(0, 2, 1), min(height, width)
    gram = turned @ scaled if width <= height else scaled @ turned
    leverage, vectors = np.zeros((count, side)), np.zeros((count, side, side))
    is_open = np.einsum("gij,gij->g", gram, gram) > least**2
    leverage[is_open], vectors[is_open] = np.linalg.eigh(gram[is_open])
    is_kept = leverage[:, ::-1] > least
    n_kept = is_kept.sum(axis=1).max()
    leverage, vectors = (leverage[:, ::-1] * is_kept)[:, :n_kept], (vectors[..., ::-1] * is_kept[:, None])[..., :n_kept]
    if width <= height:
        return leverage, vectors
    return leverage, turned @ vectors / np.sqrt(np.where(leverage > 0, leverage, 1))[:, None]


def _centred_levels(scores: UnitScores, slots: Array, roots: Array, units: Matrix, shares: Array) -> Matrix:
    """Return F above N, where F + U'N holds each level's indicator, less its units' means and at length 1.

    That is divided by the root of I - U'U. A level has a column for each cluster, and a unit's small shares in levels
    that it has only outside the cluster are left out.
    """
    moments, levels, first = scores.factor.moments, scores.cells.parts[-2], units.indptr[:-1]
    starts, unit = np.arange(roots.size + 1), scores.cells.anchor.cell[slots.ravel()[first]]
    indicators = sparse.csr_array((roots.ravel(), levels.cell[slots.ravel()], starts), (roots.size, levels.n_cells))
    inside, means = units @ indicators, moments.shares[unit]
    means = means * ((inside > 0) + (means > _SMALL_SHARE))
    factors, gains = _factors(shares, -0.5)
    by_unit = sparse.diags_array(gains) @ inside - sparse.diags_array(factors * np.sqrt(moments.weights[unit])) @ means
    both = sparse.vstack([indicators, by_unit], format="csr")
    cluster = np.repeat(np.append(starts[:-1], first) // roots.shape[1], np.diff(both.indptr))
    column = np.unique(cluster * levels.n_cells + both.indices, return_inverse=True)[1]
    return sparse.csr_array((both.data * np.sqrt(moments.level_reciprocals)[both.indices], column, both.indptr))


def _along_units(units: Matrix, is_chosen: Array, vector: Array) -> Array:
    """Multiply by U'U, over the chosen rows of U."""
    return (units.T @ (is_chosen * (units @ vector.ravel()))).reshape(vector.shape)


def _along(rows: Array, vector: Array) -> Array:
    """Multiply by Z'Z in each cluster, where Z holds these rows."""
    return ((rows @ vector[:, :, None]).transpose(0, 2, 1) @ rows)[:, 0]


def _each_vector(function: Callable[[Array], Array], loadings: Array) -> Array:
    """Apply a function to loadings that are laid out as tests by clusters by rows by estimates."""
    result = np.empty(loadings.shape)
    for test, estimate in np.ndindex(len(loadings), loadings.shape[-1]):
        result[test, ..., estimate] = function(np.ascontiguousarray(loadings[test, ..., estimate]))
    return result
