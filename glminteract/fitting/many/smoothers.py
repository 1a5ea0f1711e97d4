"""Smooth curves through a cloud of points, for the trend of variance with the mean."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.interpolate import CubicSpline

from glminteract.arrays import Array

Curve: TypeAlias = Callable[[Array], Array]  # level beyond the range of the points

_SPAN = 0.4
_MOST_BINS = 1000


def natural_spline(x: Array, y: Array, n_knots: int) -> tuple[Curve, int]:
    """Fit a natural cubic spline with knots at quantiles. Return it and the df that it used."""
    knots = np.unique(np.quantile(x, np.linspace(0, 1, n_knots)))
    if len(knots) == 1:
        return partial(np.full_like, fill_value=y.mean(), dtype=float), 1
    through = partial(CubicSpline, knots, bc_type="natural")
    heights, _, rank, _ = np.linalg.lstsq(through(np.eye(len(knots)))(x), y, rcond=1e-7)
    return lambda new: through(heights)(np.clip(new, knots[0], knots[-1])), int(rank)


def lowess(x: Array, y: Array) -> Curve:
    """Fit Cleveland's (1979) robust local lines.

    Neighbouring points share a bin, and its kernel weight. That makes it several times faster than
    statsmodels' lowess, which also fails where many x are tied.
    """
    order = np.argsort(x)
    x, y = x[order], y[order]
    anchors = np.unique(np.append(np.linspace(x[0], x[-1], 101), x[:: len(x) // 100 + 1]))
    starts = np.union1d(np.arange(0, len(x), len(x) // _MOST_BINS + 1), np.searchsorted(x, anchors))
    kernel = _tricube(np.add.reduceat(x, starts) / np.diff(starts, append=len(x)), anchors, x)
    centre = x[len(x) // 2]
    u = x - centre
    moments = np.stack([np.ones(len(x)), u, u * u, y, u * y])
    trust = np.ones(len(x))
    for _ in range(4):
        sums = np.add.reduceat(moments * trust, starts, axis=1) @ kernel
        heights = _local_lines(sums, anchors - centre)
        trust = _bisquare(np.abs(y - np.interp(x, anchors, heights)))
    return lambda new: np.interp(new, anchors, heights)


def _tricube(bins: Array, anchors: Array, x: Array) -> Array:
    """Weigh each bin for each anchor, out to the farthest of the anchor's nearest points."""
    n_near = max(int(_SPAN * len(x)), 2)
    lows, highs = x[: len(x) - n_near + 1], x[n_near - 1 :]
    window = np.minimum(np.searchsorted(lows + highs, 2 * anchors) + [[-1], [0]], len(lows) - 1).clip(0)
    radius = np.maximum(anchors - lows[window], highs[window] - anchors).min(axis=0)
    # The slack keeps points in a window whose points are all tied, or all at its rim.
    radius = radius * (1 + 1e-4) + 1e-9 * np.abs(x).max() + 1e-100
    distance = np.minimum(np.abs(bins[:, None] - anchors) / radius, 1)
    return (1 - distance**3) ** 3


def _local_lines(sums: Array, anchors: Array) -> Array:
    """Return each weighted line's height at its anchor. A window with one x gives its mean."""
    mean_x, mean_xx, mean_y, mean_xy = sums[1:] / sums[0]
    spread = mean_xx - mean_x**2
    slope = (mean_xy - mean_x * mean_y) / np.where(spread > 1e-10 * mean_xx, spread, np.inf)
    return mean_y + slope * (anchors - mean_x)


def _bisquare(errors: Array) -> Array:
    """Weigh down points with large errors, but never to 0, which could empty a window."""
    return np.maximum(1 - (errors / (6 * np.median(errors) + 1e-12)) ** 2, 1e-6) ** 2
