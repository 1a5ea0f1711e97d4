"""The variance of each slot's linear predictor, without forming the design.

A slot's row of the design is s'M, so its variance is s'Cs, where C = M V M' and V is the coefficients' covariance.
But s is zero outside one cell of each part. So only the blocks of C within a cell, and between the cells of two
parts, are ever read: the same blocks that `Cells.moments` fills.

Beside many units, that variance is one over the unit's weight, plus the variance of s less its unit's mean m.

A second large factor adds entries of its own covariance, which only a dense factor gives. Where that would take long,
each slot gets what its level would add, were it the only one: a lower bound, and close in a well connected graph.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix, dense
from glminteract.cells.absorbed.bordered import Bordered, Whitener
from glminteract.cells.absorbed.operators import Product
from glminteract.cells.cells import Cells
from glminteract.cells.parts import Part

_RUN = 128 * CHUNK  # entries of C m that are formed at once
_QUICK_DENSE = 5_000_000  # slots times levels, up to which exact errors from a dense factor take a second or two
_FEW_COLUMNS = 16  # of a root: a pass for each costs less than tables of the pairs of cells, where those are many
_MOST_BOUNDED = 1000  # with more columns beside the units, the bound costs more than the leverages


def slot_variances(cells: Cells, root: Matrix) -> Array:
    """Return the squared length of each row of S `root`. Times a slot's information, that is its leverage."""
    if isinstance(root, Product):  # working columns, times their whitener
        _, whitener = root.factors
        factor = dense_if_quick(cells, whitener.factor)
        if factor.n_levels:
            return _beside_levels(cells, factor)
        return _beside_units(cells, factor.inverse)
    if cells.units is not None and root.shape[1] <= _FEW_COLUMNS:
        return _squares(cells, root)
    return _variances(list(zip(cells.parts, cells.by_part(root), strict=True)))


def dense_if_quick(cells: Cells, factor: Bordered) -> Bordered:
    """Return a factor of the same columns, with a dense corner unless that would take long."""
    if factor.n_levels * len(cells.weights) <= _QUICK_DENSE:
        return factor.with_dense_corner
    return factor


def _squares(cells: Cells, root: Array) -> Array:
    variances = np.zeros(len(cells.weights))
    for column in root.T:
        variances += np.square(cells.times(column))
    return variances


def _beside_levels(cells: Cells, factor: Bordered) -> Array:
    moments, levels, units = factor.moments, cells.parts[-2], cells.parts[-1]
    of_unit = units.spread(moments.reciprocals)
    links = moments.links[levels.cell.copy(), units.cell.copy()]  # scipy cannot index by arrays that were unpickled
    centred = 1 - links * of_unit
    of_level = centred**2 * levels.spread(moments.level_reciprocals)
    return of_unit + of_level + _squares(cells, factor.centred(factor.inverse.corner))


def leverage_bound(cells: Cells, whitener: Whitener, weights: Array, members: Matrix, enough: float) -> float:
    """Bound the leverage that any cluster of whole units has within its units, in any direction.

    Let each cluster hold at most some share of the moments of any one cell of a part. The length of that part's piece
    of a direction is then at most the root of that share of its whole length, and the pieces' lengths add up at worst.
    `members` sums the units into clusters. No pass over the slots is made to improve on a bound that is low `enough`.
    """
    moments, units = whitener.factor.moments, cells.parts[-1]
    if not whitener.corner.size:
        return 0.0
    if moments.n_others > _MOST_BOUNDED:
        return np.inf
    _, owned = _root_within_units(cells, whitener)
    heaviest, allowance = (members @ moments.weights).max(), enough / (len(cells.parts) - 1) ** 2
    length = 0.0
    for (part, own), span in zip(owned, cells.spans[:-1], strict=True):
        places = np.arange(span.start, span.stop).reshape(part.n_cells, part.width)
        blocks = dense(moments.others)[places[:, :, None], places[:, None, :]]
        own[:, 0] -= np.einsum("cw,cwk->k", blocks[:, 0], own) / blocks[:, 0, 0].sum()  # units take out any constant
        whole = np.linalg.eigvalsh(np.tensordot(own, blocks @ own, axes=([0, 1], [0, 1])))[-1]
        inverses = np.linalg.pinv(blocks, hermitian=True)
        largest = np.array([1, *(max(column.max(), -column.min()) for column in part.columns[1:])])
        share = heaviest * (np.abs(inverses) @ largest @ largest).max()
        if share * whole > allowance:
            if part.width == 1 and np.diff(members.indptr).max() == 1:  # the sums by cell and cluster are at hand
                share = (dense(moments.border[span].max(axis=1)).ravel() * inverses[:, 0, 0]).max()
            else:  # the leverages within cells add up to more than the largest share
                share = (members @ units.totals(weights * _quadratic(part, inverses))).max()
        length += np.sqrt(max(share * whole, 0))
    return float(length**2)


def _root_within_units(cells: Cells, whitener: Whitener) -> tuple[Array, list[tuple[Part, Array]]]:
    """Return M for columns that are orthonormal within units, without the units' own rows: whole, and by part."""
    factor = whitener.factor
    root = factor.others[: factor.moments.n_others] @ whitener.corner
    pairs = zip(cells.parts[:-1], cells.spans[:-1], strict=True)
    return root, [(part, root[span].reshape(part.n_cells, part.width, root.shape[1])) for part, span in pairs]


def _quadratic(part: Part, blocks: Array) -> Array:
    """Return s'Cs for each slot, where C is its cell's block."""
    values = part.times(blocks[:, 0])
    for place in range(1, part.width):
        values += part.columns[place] * part.times(blocks[:, place])
    return values


def _beside_units(cells: Cells, whitener: Whitener) -> Array:
    """Add 1 / D - 2 s'Cm + m'Cm to s'Cs, where s and m leave out the units' own part."""
    moments, units = whitener.factor.moments, cells.parts[-1]
    root, owned = _root_within_units(cells, whitener)
    variances, by_unit = _variances(owned), moments.reciprocals.copy()
    covariance, step = root @ root.T, max(_RUN // moments.n_others, 1)
    for first in range(0, units.n_cells, step):
        run = slice(first, first + step)
        sums = moments.border[:, run]
        pulls = (sums.T @ covariance) * moments.reciprocals[run, None]  # C m, with a row for each unit
        by_unit[run] += np.einsum("ug,gu->g", dense(sums), pulls) * moments.reciprocals[run]
        pulls = -2 * pulls.ravel()
        slots: Array | slice = slice(None)
        if step < units.n_cells:
            slots = np.flatnonzero((units.cell >= first) & (units.cell < first + step))
        rows = (units.cell[slots] - first) * moments.n_others
        for part, span in zip(cells.parts[:-1], cells.spans[:-1], strict=True):
            places = rows + (span.start + part.cell[slots] * part.width)
            for place, column in enumerate(part.columns):
                addends = pulls[place:].take(places)
                if place:
                    addends *= column[slots]
                variances[slots] += addends
    return variances + units.spread(by_unit)


def _variances(owned: Sequence[tuple[Part, Array]]) -> Array:
    variances = np.zeros(owned[0][0].columns.shape[1])
    for part, own in owned:
        variances += _quadratic(part, own @ own.transpose(0, 2, 1))
    for (one, left), (other, right) in itertools.combinations(owned, 2):
        between = 2 * np.tensordot(left, right, axes=(2, 2))
        pair = one.cell * other.n_cells + other.cell
        for i, j in itertools.product(range(one.width), range(other.width)):
            addends = between[:, i, :, j].take(pair)
            if i:  # the first columns are 1
                addends *= one.columns[i]
            if j:
                addends *= other.columns[j]
            variances += addends
    return variances
