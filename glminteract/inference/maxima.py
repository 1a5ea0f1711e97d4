"""The largest of several correlated t statistics: Tukey's range and the multivariate t.

Each distribution is given as a multiplier: the tail of the largest statistic over the tail of
one. It lies between 1 and the number of statistics, and levels off far out, so a p-value of
1e-100 keeps its leading digits.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from scipy import special
from scipy.interpolate import make_interp_spline
from scipy.stats import qmc

from glminteract.arrays import Array
from glminteract.distributions import f_tail, t_tail

Multiplier: TypeAlias = Callable[[Array], Array]

_SEED = 0
_LAST_NODE = 1 - 1e-6  # a size of four million, where the multiplier is level
_DEPENDENT = 1e-7  # rows of length 1 with a smaller singular value, beside the largest, say the same thing
_UNDERFLOW = 1e-300  # below this tail, no two statistics exceed the size together
_LEVEL_SIZE = 20  # a normal statistic at which the multiplier has reached the number of pairs
_BINS = 1024  # per unit of cosine
_INSIDE = 0.01  # of a bin: it keeps a cosine that is 1, but for rounding, within the last
_DIRECTIONS_AT_ONCE = 1024
_MOST_DIRECTIONS = 2**17
_MOST_WORK = 2**38  # multiplications, which take some seconds


@lru_cache(maxsize=128)
def range_multiplier(n_means: int, df: float) -> Multiplier:
    """Return the multiplier for all pairs of independent means, as a function of |t|."""
    nodes = np.linspace(0, _LAST_NODE, 400)
    sizes = 4 * nodes / (1 - nodes)  # half of them below 4, where the multiplier bends
    values = _normal_range(sizes, n_means) if np.isinf(df) else _studentized_range(sizes, n_means, df)
    spline = make_interp_spline(nodes, np.log(values), k=5)
    return lambda size: np.exp(spline(1 - 4 / (4 + size)))


def _normal_range(sizes: Array, n_means: int) -> Array:
    """Integrate, over the largest mean, the chance that another lies a whole range below it."""
    sizes = np.minimum(sizes, _LEVEL_SIZE)
    half_range = sizes[:, None] / np.sqrt(2)
    offsets, step = np.linspace(-8, 8, 201, retstep=True)
    largest = offsets + half_range
    below = special.ndtr(largest)
    density = n_means * below ** (n_means - 1) * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi)
    far_below = np.minimum(special.ndtr(offsets - half_range) / below, 1)
    some_far_below = -np.expm1(special.xlog1py(n_means - 1, -far_below))
    return step * (density * some_far_below).sum(axis=1) / (2 * special.ndtr(-sizes))


def _studentized_range(sizes: Array, n_means: int, df: float) -> Array:
    """Average the normal multiplier over the estimated scale, given that one pair exceeds the size."""
    reach = 40 / df + np.sqrt(40 / df)  # the density of the log scale falls by exp(-40) within it
    offsets = np.arange(-reach, np.log1p(2 * reach) / 2, min(0.03, 0.4 / np.sqrt(df)))
    log_scale = offsets - np.log1p(sizes[:, None] ** 2 / df) / 2  # centred on the mode
    normal_sizes = sizes[:, None] * np.exp(log_scale)
    log_density = df * (log_scale - np.expm1(2 * log_scale) / 2) + special.log_ndtr(-normal_sizes)
    return (special.softmax(log_density, axis=1) * range_multiplier(n_means, np.inf)(normal_sizes)).sum(axis=1)


def correlation_factor(spread: Array) -> Array:
    """Return a factor of the rows' correlation matrix, with as many columns as its rank."""
    unit_rows = spread / np.linalg.norm(spread, axis=1, keepdims=True)
    left, singular, _ = np.linalg.svd(unit_rows, full_matrices=False)
    return (left * singular)[:, singular > _DEPENDENT * singular[0]]


def mvt_multiplier(factor: Array, df: float, one_sided: bool) -> Multiplier:
    """Return the multiplier for statistics whose correlation is ``factor @ factor.T``.

    Each statistic is a common radius times the cosine of its row with a uniform direction. The
    radius follows an F distribution, so only directions are sampled. Taking both tails of the
    ratio from one sample cancels most of its error.
    """
    n_rows, rank = factor.shape
    largest, every = np.zeros((2, 2 * _BINS))
    for cosines in _sample_cosines(factor):
        bins = ((cosines if one_sided else np.abs(cosines)) * (_BINS - _INSIDE) + _BINS).astype(np.intp)
        largest += np.bincount(bins.max(axis=0), minlength=2 * _BINS)
        every += np.bincount(bins.ravel(), minlength=2 * _BINS)
    seen = np.flatnonzero(every)
    cosine = (seen + 0.5) / _BINS - 1

    def multiplier(size: float) -> float:
        beyond = f_tail(np.maximum(size / cosine, 0) ** 2 / rank, rank, df)
        exceeds = np.where(cosine > 0, beyond, 1 - beyond)
        of_largest, of_one = exceeds @ largest[seen] / largest.sum(), exceeds @ every[seen] / every.sum()
        if of_one < _UNDERFLOW:
            return n_rows
        # As the largest's tail nears 1 it has no error left to cancel, so the exact tail takes over.
        exact = float(t_tail(size, df)) * (1 if one_sided else 2)
        return of_largest / (exact**of_largest * of_one ** (1 - of_largest))

    return np.vectorize(multiplier, otypes=[float])


def _sample_cosines(factor: Array) -> Iterator[Array]:
    """Yield the rows' cosines with evenly spread directions, one direction to a column."""
    n_rows, rank = factor.shape
    rng = np.random.default_rng(_SEED)
    # Factors of one correlation differ by a rotation. Fixing it makes every coding draw one sample.
    rotation, triangle = np.linalg.qr(factor.T @ rng.standard_normal((n_rows, rank)))
    rows = (factor @ rotation * np.sign(np.diag(triangle))).astype(np.float32)
    sobol = qmc.Sobol(rank, seed=rng)
    n_directions = min(_MOST_DIRECTIONS, _MOST_WORK // factor.size)
    for _ in range(n_directions // _DIRECTIONS_AT_ONCE):
        normal = special.ndtri(sobol.random(_DIRECTIONS_AT_ONCE) + 2.0**-31)  # off 0, by half a step
        yield rows @ (normal.T / np.linalg.norm(normal, axis=1)).astype(np.float32)
