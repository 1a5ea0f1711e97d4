"""How many of an average's rows lie beyond the range of a number in the group that they are set to."""

import math
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from glminteract.arrays import Array
from glminteract.effects.query import Query, picking_names
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

_MANY = 0.25  # of an average's rows; the tails of groups that overlap well hold fewer
_CHANCE = 0.001  # that random assignment leaves so many beyond any group, as it often does for a small one
_SCREENED = 20_000  # rows


def shares_beyond(rows: Rows, query: Query, number: Variable, groups: tuple[Variable, ...]) -> Array:
    """Return, for each combination of `groups`, the share of its average's rows that lie beyond its own range.

    It is 0 unless they are many, and more than chance explains. The groups that pick out their own rows come first.
    """
    n_picking = len(picking_names(rows, query))
    if query.weights is None:
        # A sample has narrower ranges, so where it overlaps well, all rows do, and need no pass.
        screened = _shares(_sample(rows, (number, *groups)), None, number, groups, n_picking)
        if (screened < _MANY / 2).all():
            return np.zeros(screened.shape)
    shares = _shares(rows, query.weights, number, groups, n_picking)
    if not (shares >= _MANY).any():
        return np.zeros(shares.shape)
    sizes = rows.reduce(partial(_sizes, groups))
    totals = sizes.sum(axis=tuple(range(n_picking, len(groups))), keepdims=True)
    # The chance that a random group lies within some run of this many of the sorted rows is at most:
    within = np.clip(np.round((1 - shares) * totals), sizes, totals)
    log_chance = np.log(totals - within + 1) + _log_draws(within, sizes) - _log_draws(totals, sizes)
    return np.where((shares >= _MANY) & (log_chance < math.log(_CHANCE / np.count_nonzero(sizes))), shares, 0)


def _log_draws(total: Array, size: Array) -> Array:
    """Count the ordered ways to draw `size` of `total`, as a logarithm."""
    return special.gammaln(total + 1) - special.gammaln(total - size + 1)


def _sample(rows: Rows, variables: tuple[Variable, ...]) -> Rows:
    known = rows.witnesses
    chosen = np.random.default_rng(0).choice(len(known), min(len(known), _SCREENED), replace=False, shuffle=False)
    values = {variable: known.values[variable][chosen] for variable in variables}
    counts = None if known.counts is None else known.counts[chosen]
    return Rows(rows.design, values, {}, pd.RangeIndex(len(chosen)), counts=counts)


def _sizes(groups: tuple[Variable, ...], rows: Rows) -> Array:
    cells, shape = rows.cells(groups)
    counts = None if rows.counts is None else np.maximum(rows.counts, 1)  # weights may have been scaled down
    return np.bincount(cells, counts, math.prod(shape)).reshape(shape)


def _shares(rows: Rows, weights: object, number: Variable, groups: tuple[Variable, ...], n_picking: int) -> Array:
    """Return each group's share, which is NaN if it has no rows."""
    ends = rows.ranges(number, groups)
    by_picked = ends.reshape(2, math.prod(ends.shape[1 : n_picking + 1]), -1)
    beyond, total = rows.counted(weights).reduce(partial(_count_beyond, number, groups[:n_picking], by_picked))
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(ends[0]), np.nan, (beyond / total).reshape(ends.shape[1:]))


def _count_beyond(number: Variable, picking: tuple[Variable, ...], ends: Array, rows: Rows) -> Array:
    """Sum the rows of each picked group that lie beyond each of its ranges, and all its rows."""
    # Complex numbers sort by their real part first, which gives each picked group its own stretch of one line.
    keys = rows.values[number] * 1j + (rows.cells(picking)[0] if picking else 0)
    picked = np.arange(ends.shape[1])[:, None]
    low, high = np.nan_to_num(ends)
    edges = np.array([picked - 0.5 + 0 * low, picked + 1j * low, picked + 1j * np.nextafter(high, np.inf)])
    edges = np.append(edges, edges[:1] + 1, axis=0)
    distinct, places = np.unique(edges.ravel(), return_inverse=True)
    below = np.bincount(np.searchsorted(distinct, keys, side="right"), rows.counts, len(distinct) + 1).cumsum()
    start, first, last, stop = below[places].reshape(edges.shape)
    return np.array([(first - start) + (stop - last), stop - start])
