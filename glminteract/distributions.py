"""Tails and quantiles of t and F, for any degrees of freedom up to infinity."""

from functools import lru_cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from glminteract.arrays import Array

# A quantile costs as much as twenty look-ups, so longer arrays than this read from a table.
_TABLE_SIZE = 512
_SECANT_STEP = 1e-6  # relatively: far above the rounding of a tail, and short enough that the tail is straight


def t_tail(statistic: Array | float, df: Array | float) -> Array:
    """Return the chance that t exceeds the statistic."""
    return special.stdtr(df, np.negative(statistic))


def f_tail(statistic: Array | float, df1: Array | float, df2: Array | float) -> Array:
    """Return the chance that F exceeds the statistic."""
    statistic, df1, df2 = np.broadcast_arrays(np.maximum(statistic, 0.0), df1, df2)
    limit = np.isinf(df2)  # where scipy's F is NaN, and slow to say so
    tail = np.asarray(special.fdtrc(df1, np.where(limit, np.nan, df2), statistic))
    tail[limit] = special.chdtrc(df1[limit], df1[limit] * statistic[limit])
    return tail


def t_quantile(upper_tail: float, df: Array | float) -> Array:
    """Return the value that t exceeds with the given chance."""
    df = np.asarray(df, dtype=float)
    if df.size <= _TABLE_SIZE:
        return _solve_quantile(upper_tail, df)
    if df.min() == df.max():
        return np.full(df.shape, _solve_quantile(upper_tail, df.min()))
    quantile = np.sinh(_quantile_table(upper_tail)(np.maximum(df, 1) ** -0.5))
    beyond_table = df < 1
    quantile[beyond_table] = _solve_quantile(upper_tail, df[beyond_table])
    return quantile


@lru_cache(maxsize=32)
def _quantile_table(upper_tail: float) -> CubicSpline:
    """Interpolate asinh(quantile) against 1 / sqrt(df), where it is nearly a parabola."""
    nodes = np.linspace(0, 1, 2 * _TABLE_SIZE)
    df = np.append(np.inf, nodes[1:] ** -2)
    return CubicSpline(nodes, np.arcsinh(_solve_quantile(upper_tail, df)))


def _solve_quantile(upper_tail: float, df: Array) -> Array:
    """Invert the tail, with one secant step because older scipy stops at eight digits."""
    start = -special.stdtrit(df, upper_tail)
    step = _SECANT_STEP * (1 + np.abs(start))
    tail = t_tail(start, df)
    return start + step * (tail - upper_tail) / (tail - t_tail(start + step, df))
