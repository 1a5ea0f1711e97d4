"""Adjustment for multiple tests.

A simultaneous method is one falling curve, from the size of a statistic to its adjusted p-value.
The critical value is where that curve meets 1 - level, so tests and intervals always agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np
from scipy import optimize, special, stats

from glminteract.arrays import Array
from glminteract.distributions import f_tail, t_quantile, t_tail
from glminteract.errors import GlmInteractError, choose
from glminteract.inference.maxima import Multiplier, correlation_factor, mvt_multiplier, range_multiplier

METHODS = ("none", "holm", "bonferroni", "sidak", "bh", "by", "tukey", "scheffe", "mvt")
MOST_MVT_ROWS = 3000  # sampling the largest of more statistics takes too long
_MOST_CURVES = 12  # different df that each get a curve of their own, which takes milliseconds
_DF_DECIMALS = 8  # df that differ by less differ by rounding
_WIDEST = 40  # asinh of a critical value that no df can need
_ROOT_TOLERANCE = 1e-14  # so that a test and its interval agree to the last digits
_DF_STEPS = 200  # per unit of 1 / df, in which a critical value is nearly linear: a step moves it by about 0.02

Curve: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Comparisons:
    """Tests that are adjusted together: at least one, all estimable, with no NaN."""

    statistic: Array  # t or z, signed so that large is evidence when one-sided
    p_value: Array
    df: Array | float
    one_sided: bool
    spread: Callable[[], Array]  # its product with its transpose is the rows' covariance
    n_means: int | None  # how many means the rows are all pairs of

    @property
    def tails(self) -> int:
        """Count the tails that make up a p-value."""
        return 1 if self.one_sided else 2


def adjust(method: str, family: Comparisons, level: float) -> tuple[Array, Array | float]:
    """Return the adjusted p-values and the intervals' critical values."""
    choose("adjustment", method, METHODS)
    alpha, dfs = 1 - level, np.unique(family.df)
    if method in _FROM_P_VALUES:
        each = _alpha_of_each(method, alpha, len(family.p_value))
        critical = t_quantile(each / family.tails, dfs[0] if len(dfs) == 1 else family.df)
        return adjust_p(method, family.p_value), critical
    size = family.statistic if family.one_sided else np.abs(family.statistic)
    if len(dfs) == 1:
        curve, shared = _FROM_STATISTICS[method](replace(family, df=float(dfs[0])), alpha)
        return curve(size), shared
    # Each row is referred to the curve of its own df.
    own_df = _few_values(np.asarray(family.df))
    adjusted, critical = np.empty((2, len(size)))
    for df in np.unique(own_df):
        rows = own_df == df
        curve, critical[rows] = _FROM_STATISTICS[method](replace(family, df=float(df)), alpha)
        adjusted[rows] = curve(size[rows])
    return adjusted, critical


def _few_values(df: Array) -> Array:
    """Round many different df down, which errs on the safe side, since each costs a curve."""
    df = np.where(np.isinf(df), df, np.round(df, _DF_DECIMALS))
    if len(np.unique(df)) <= _MOST_CURVES:
        return df
    return np.where(np.isinf(df), df, _DF_STEPS / np.maximum(np.ceil(_DF_STEPS / df), 1))


def adjust_p(method: str, p_value: Array) -> Array:
    """Adjust by a method that needs only the p-values. A NaN stays, and does not count as a test."""
    choose("adjustment", method, _FROM_P_VALUES)
    tested = ~np.isnan(p_value)
    adjusted = np.full(tested.shape, np.nan)
    adjusted[tested] = np.minimum(_FROM_P_VALUES[method](p_value[tested]), 1)
    return adjusted


def _alpha_of_each(method: str, alpha: float, n_tests: int) -> float:
    """Return the error rate that the method allows each interval."""
    if method == "bonferroni":
        return alpha / n_tests
    if method == "sidak":
        return float(_any_of(alpha, 1 / n_tests))
    return alpha


def _false_discovery(p_value: Array, method: str) -> Array:
    order = np.argsort(p_value)  # scipy's own sort is a stable one, several times slower unless they are in order
    adjusted = np.empty(len(p_value))
    adjusted[order] = stats.false_discovery_control(np.minimum(p_value[order], 1), method=method)
    return adjusted


def _any_of(chance: Array | float, n_trials: float) -> Array:
    """Return 1 - (1 - chance) ** n_trials, without losing a small chance to rounding."""
    return -np.expm1(special.xlog1py(n_trials, -chance))


# statsmodels' Holm runs the garbage collector, which takes 20 ms for a family of any size.
def _holm(p_value: Array) -> Array:
    order = np.argsort(p_value)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_value[order] * np.arange(len(order), 0, -1))
    return adjusted


def _scheffe(family: Comparisons, alpha: float) -> tuple[Curve, float]:
    rank = correlation_factor(family.spread()).shape[1]

    def curve(size: Array) -> Array:
        return f_tail(np.maximum(size, 0) ** 2 / rank, rank, family.df)

    return curve, _critical_value(curve, alpha)


def _tukey(family: Comparisons, alpha: float) -> tuple[Curve, float]:
    if family.n_means is None or family.one_sided:
        raise GlmInteractError(
            "adjust='tukey' holds only for two-sided tests of all pairs of one set of means. "
            "Use adjust='mvt', which gives the same protection to any family of contrasts."
        )
    return _all_pairs(family.n_means, float(family.df), alpha)


@lru_cache(maxsize=128)
def _all_pairs(n_means: int, df: float, alpha: float) -> tuple[Curve, float]:
    curve = partial(_tail_of_largest, range_multiplier(n_means, df), n_means * (n_means - 1) // 2, 2, df)
    return curve, _critical_value(curve, alpha)


def _mvt(family: Comparisons, alpha: float) -> tuple[Curve, float]:
    n_tests = len(family.statistic)
    if n_tests > MOST_MVT_ROWS:
        raise GlmInteractError(
            f"adjust='mvt' takes at most {MOST_MVT_ROWS:,} tests in a family, and this one has {n_tests:,}. "
            "Use adjust='holm', or adjust='sidak' for simultaneous intervals."
        )
    multiplier = mvt_multiplier(correlation_factor(family.spread()), float(family.df), family.one_sided)
    curve = partial(_tail_of_largest, multiplier, n_tests, family.tails, float(family.df))
    return curve, _critical_value(curve, alpha)


def _tail_of_largest(multiplier: Multiplier, n_tests: int, tails: int, df: float, size: Array) -> Array:
    return np.minimum(tails * t_tail(size, df) * np.clip(multiplier(size), 1, n_tests), 1)


def _critical_value(curve: Curve, alpha: float) -> float:
    """Find where the curve falls to alpha. The search runs over asinh, to span heavy tails."""
    lowest = -_WIDEST if curve(np.zeros(())) < alpha else 0
    return float(np.sinh(optimize.brentq(lambda x: curve(np.sinh(x)) - alpha, lowest, _WIDEST, xtol=_ROOT_TOLERANCE)))


_FROM_P_VALUES: dict[str, Callable[[Array], Array]] = {
    "none": lambda p: p,
    "holm": _holm,
    "bonferroni": lambda p: p * len(p),
    "sidak": lambda p: _any_of(p, len(p)),
    "bh": partial(_false_discovery, method="bh"),
    "by": partial(_false_discovery, method="by"),
}
_FROM_STATISTICS = {"tukey": _tukey, "scheffe": _scheffe, "mvt": _mvt}
