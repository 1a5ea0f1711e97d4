"""Rule out nearly every relation on a few rows, for all columns at once.

What holds in every row holds in these. Each screen is far more lenient than the proof that follows it, so the
choice of rows changes the time taken, and not what is found. A `table` has a row for each column of the data.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.relations.columns import RoundedColumn

_N_ROWS = 48
_N_UNUSUAL = 5  # rows are added for a column with fewer values off its median, such as a rare dummy
_UNEXPLAINED = 0.05  # of a variance: twenty times what the coarsest rounding leaves
# Closely correlated columns pass that test by the thousand. So the curve or product must also cut the unexplained
# variance by this factor, or else leave residuals within this multiple of the columns' rounding.
_GAIN = 4
_ROUNDINGS = 5
_ARITHMETIC = 1e-12  # the share of a variance that the screen's own rounding leaves


@cache
def _scattered() -> Array:
    """Return fixed fractions, which fall in step with no pattern in the rows."""
    return np.random.default_rng(0).random(_N_ROWS)


def choose_rows(columns: Sequence[RoundedColumn]) -> Array:
    """Return a few rows, in which each column varies if it ever does."""
    n_rows = len(columns[0].values)
    if n_rows <= _N_ROWS:
        return np.arange(n_rows)
    rows = (_scattered() * n_rows).astype(np.intp)
    table = np.array([column.values[rows] for column in columns])
    middles = np.sort(table, axis=1)[:, _N_ROWS // 2]
    for place in np.flatnonzero((table != middles[:, None]).sum(axis=1) < _N_UNUSUAL).tolist():
        unusual = np.flatnonzero(columns[place].values != middles[place])
        rows = np.append(rows, unusual[:: len(unusual) // _N_UNUSUAL + 1])
    return rows


def _standardized(table: Array) -> Array:
    centred = table - table.mean(axis=1, keepdims=True)
    centred /= np.abs(centred).max(axis=1, keepdims=True)  # so that squares cannot overflow
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def _explained(table: Array, inputs: Array, curves: Array) -> Array:
    """Return the columns that each group of `inputs`, with its `curves`, may explain: rows of (column, *inputs)."""
    units = _standardized(table)
    features = np.concatenate([np.ones_like(curves[:, :1]), units[inputs], curves], axis=1)
    directions = np.linalg.qr(features.transpose(0, 2, 1))[0]
    shares = (units @ directions) ** 2
    left = 1 - shares.sum(axis=2)
    np.put_along_axis(left, inputs, 1, axis=1)
    group, target = np.nonzero(left <= _UNEXPLAINED)
    found = np.column_stack([target, inputs[group]])
    if not len(found):
        return found
    left, left_by_lines = left[group, target], 1 - shares[group, target, : 1 + inputs.shape[1]].sum(axis=1)
    rounding = np.array([RoundedColumn("", values).error.max() for values in table]) / table.std(axis=1)
    is_rounding = left <= (_ROUNDINGS * rounding[found].sum(axis=1)) ** 2 + _ARITHMETIC
    return found[is_rounding | (left * _GAIN <= left_by_lines)]


def curved_pairs(table: Array) -> list[tuple[int, ...]]:
    """List the pairs of columns of which one may be a smooth function of the other."""
    if len(table) < 2:
        return []
    units = _standardized(table)
    with np.errstate(all="ignore"):
        curves = np.stack([units**2, units**3, units**4, np.log(table), np.log1p(table), np.sqrt(table), 1 / table], 1)
    curves[~np.isfinite(curves)] = 0
    return _as_sets(_explained(table, np.arange(len(table))[:, None], curves))


def product_triples(table: Array) -> list[tuple[int, ...]]:
    """List the triples of columns of which one may be the product of the others. A ratio is such a triple too."""
    if len(table) < 3:
        return []
    pairs = np.argwhere(np.tri(len(table), k=-1))
    return _as_sets(_explained(table, pairs, _standardized(table)[pairs].prod(axis=1, keepdims=True)))


def _as_sets(found: Array) -> list[tuple[int, ...]]:
    return sorted({tuple(sorted(members)) for members in found.tolist()})


def confined_to_level(table: Array, codes: Array) -> list[int]:
    """List the columns that are zero outside one level of a factor."""
    highest = np.where(table != 0, codes, -1).max(axis=1, keepdims=True)
    return np.flatnonzero(((table == 0) | (codes == highest)).all(axis=1)).tolist()


def are_apart(values: Array, marked: Array) -> Array:
    """Tell, along the last axis, whether the marked values all lie at one end."""
    inside, outside = values[..., marked], values[..., ~marked]
    are_lower = inside.max(axis=-1, initial=-np.inf) <= outside.min(axis=-1, initial=np.inf)
    are_higher = inside.min(axis=-1, initial=np.inf) >= outside.max(axis=-1, initial=-np.inf)
    return are_lower | are_higher
