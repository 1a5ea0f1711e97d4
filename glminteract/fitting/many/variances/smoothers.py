"""Smooth curves through a cloud of points, for the trend of variance with the mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.interpolate import CubicSpline

from glminteract.arrays import Array

Curve: TypeAlias = Callable[[Array], Array]  # level beyond the range of the points

_SPLINE_RANK = 1e-7  # relative singular value below which tied points leave a knot's height open
_N_ANCHORS = 100  # places at which a local line is fitted: this many evenly spaced, and as many at quantiles
_MOST_BINS = 1000
_ROBUST_PASSES = 3
_RIM = 1e-4  # widens a window, so that the points on its rim keep some weight
_TIED = 1e-9  # values of x this close, relative to their size, are one value
_NO_SPREAD = 1e-10  # a variance this far below the mean square is rounding error
_NO_ERROR = 1e-12  # stands for the median error when the curve passes through most points
_LEAST_TRUST = 1e-6  # a weight of 0 could empty a window


@dataclass(frozen=True)
class Polyline:
    """Straight lines between knots, and level beyond them."""

    knots: Array
    heights: Array

    def __call__(self, x: Array) -> Array:
        return np.interp(x, self.knots, self.heights)


def natural_spline(x: Array, y: Array, n_knots: int) -> tuple[Curve, int]:
    """Fit a natural cubic spline with knots at quantiles. Return it and the df that it used."""
    knots = np.unique(np.quantile(x, np.linspace(0, 1, n_knots)))
    if len(knots) == 1:
        return Polyline(knots, np.array([y.mean()])), 1
    through = partial(CubicSpline, knots, bc_type="natural")
    columns = through(np.eye(len(knots)))(x)
    heights, _, rank, _ = np.linalg.lstsq(columns, y, rcond=_SPLINE_RANK)
    spline = through(heights)
    return lambda new: spline(np.clip(new, knots[0], knots[-1])), int(rank)


def lowess(x: Array, y: Array, span: float) -> Polyline:
    """Fit Cleveland's (1979) robust local lines, each to the share `span` of the points.

    Neighbouring points share a bin, and its kernel weight. That makes it several times faster than
    statsmodels' lowess, which also fails where many x are tied.
    """
    order = np.argsort(x)
    x, y = x[order], y[order]
    anchors = np.union1d(np.linspace(x[0], x[-1], _N_ANCHORS + 1), x[:: len(x) // _N_ANCHORS + 1])
    edges = np.append(x[:: len(x) // _MOST_BINS + 1], anchors)
    starts = np.unique(np.searchsorted(x, edges))  # tied points stay in one bin, whatever their order
    bin_means = np.add.reduceat(x, starts) / np.diff(starts, append=len(x))
    distances = np.abs(bin_means[:, None] - anchors) / _radii(x, anchors, span)
    kernel = (1 - np.minimum(distances, 1) ** 3) ** 3

    centre = x[len(x) // 2]
    centred = x - centre
    moments = np.stack([np.ones(len(x)), centred, centred**2, y, centred * y])
    trust = np.ones(len(x))
    for _ in range(1 + _ROBUST_PASSES):
        sums = np.add.reduceat(moments * trust, starts, axis=1) @ kernel
        curve = Polyline(anchors, _local_lines(sums, anchors - centre))
        trust = _bisquare(np.abs(y - curve(x)))
    return curve


def _radii(x: Array, anchors: Array, span: float) -> Array:
    """Return each anchor's distance to the farthest of its nearest points."""
    n_near = max(int(span * len(x)), 2)
    lows, highs = x[: len(x) - n_near + 1], x[n_near - 1 :]  # the ends of every run of that many points
    # The tightest run is one of the two whose middles lie on either side of the anchor.
    after = np.searchsorted((lows + highs) / 2, anchors)
    runs = np.clip([after - 1, after], 0, len(lows) - 1)
    radii = np.maximum(anchors - lows[runs], highs[runs] - anchors).min(axis=0)
    return radii * (1 + _RIM) + _TIED * np.abs(x).max() + np.finfo(float).tiny


def _local_lines(sums: Array, anchors: Array) -> Array:
    """Return each weighted line's height at its anchor. A window with one x gives its mean."""
    mean_x, mean_xx, mean_y, mean_xy = sums[1:] / sums[0]
    spread = mean_xx - mean_x**2
    slope = (mean_xy - mean_x * mean_y) / np.where(spread > _NO_SPREAD * mean_xx, spread, np.inf)
    return mean_y + slope * (anchors - mean_x)


def _bisquare(errors: Array) -> Array:
    """Weigh down points with large errors."""
    scaled = errors / (6 * np.median(errors) + _NO_ERROR)
    return np.maximum(1 - scaled**2, _LEAST_TRUST) ** 2
