"""How many digits a number is given. Numbers that are read together share one format."""

import math
from typing import Any

import numpy as np

from glminteract.arrays import Array

# Past these, a number is shorter with an exponent.
MOST_DECIMALS = 7
SMALLEST_PLAIN, LARGEST_PLAIN = 1e-4, 1e9
_FAR_END, _FAR_FACTOR = 1e5, 100  # an end so large, and so many times its estimate, has no use for shared decimals
_ROUNDING = 1e-9  # values closer than this share of their size differ by arithmetic alone
_EXACT = 1e-14  # one decimal number, rounded twice, agrees with itself to this


def magnitude(value: float) -> int:
    """Return the power of ten of a number's first digit."""
    return math.floor(math.log10(abs(value)))


def sizes(values: Any) -> Array:
    """Return the absolute values that have a magnitude."""
    found = np.abs(np.asarray(values, dtype=float))
    return found[np.isfinite(found) & (found > 0)]


def plain_format(values: Any) -> str:
    """Show four digits of a typical value and of the range, without trailing zeros that all values share."""
    found = sizes(values)
    if not len(found):
        return ".0f"
    unit = np.median(found)
    if np.ptp(found) > _ROUNDING * found.max():
        unit = min(unit, 10 * np.ptp(found))
    decimals = max(3 - magnitude(unit), 0)
    if decimals > MOST_DECIMALS + 1:
        return ".3e"
    shown = np.round(found, decimals)
    while decimals and np.allclose(np.round(shown, decimals - 1), shown, rtol=_EXACT, atol=0):
        decimals -= 1
    return f".{decimals}f"


def paper_decimals(estimates: Any, lows: Any, highs: Any) -> int:
    """Choose the decimals that a paper gives some estimates and their intervals.

    They show two digits of a typical margin of error, and at least one of the smallest. An estimate under 100
    keeps three digits up to the second decimal, which is how ratios are printed.
    """
    with np.errstate(invalid="ignore"):  # an infinite estimate less its own end
        arms = np.array([np.subtract(highs, estimates), np.subtract(estimates, lows)], dtype=float)
    margins = sizes(np.where(np.isfinite(arms), arms, 0).max(axis=0))
    found = sizes(estimates)
    if not len(found):  # only limits, each with one finite end
        found = sizes([lows, highs])
    if not len(margins):
        found = found[found > _ROUNDING * found.max(initial=0)]
        return max(2 - magnitude(np.median(found)), 0) if len(found) else 0
    decimals = max(1 - magnitude(np.median(margins)), -magnitude(margins.min()), 0)
    if len(found):
        # Rows that stay above zero may be ratios, of which a small one matters as much as a large.
        typical = np.median(found) if np.less(lows, 0).any() else found.min()
        decimals = max(decimals, min(2 - magnitude(typical), 2))
    return decimals


def paper_number(value: float, decimals: int) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if abs(value) >= LARGEST_PLAIN or (decimals > MOST_DECIMALS and abs(value) < SMALLEST_PLAIN):
        return f"{value:.2e}"
    return f"{value:z.{decimals}f}"


def paper_end(value: float, decimals: int, estimate: float) -> str:
    """Write an interval's end. One that would round to zero keeps a digit, since readers look at its sign."""
    if decimals and _FAR_END <= abs(value) < math.inf and not abs(value) < _FAR_FACTOR * abs(estimate):
        return f"{value:.2e}"
    if 0 < abs(value) < 0.5 * 10.0**-decimals:
        return f"{value:.1g}"
    return paper_number(value, decimals)


def paper_p(value: float) -> str:
    """Write a p-value to three decimals, or to two where it is large."""
    if value < 0.001:
        return "< 0.001"
    if value > 0.99:
        return "> 0.99"
    return f"{value:.3f}" if value < 0.0995 else f"{value:.2f}"
