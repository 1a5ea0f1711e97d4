"""A column of numbers, with how far rounding may have moved each of its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from glminteract.arrays import Array

_SINGLE = 2e-7  # the relative error of a float32, which Stata and many files hold
_DIGITS = 7  # that a float32 keeps
# Values on a grid coarser than this share of their spread are counts or codes, rather than rounded measurements.
_COARSEST = 0.02


@dataclass(frozen=True, eq=False)
class RoundedColumn:
    label: str  # as a formula would spell it
    values: Array

    def take(self, rows: Array) -> "RoundedColumn":
        return RoundedColumn(self.label, self.values[rows])

    @cached_property
    def _tally(self) -> tuple[Array, Array]:
        return np.unique(self.values, return_counts=True)

    @property
    def n_distinct(self) -> int:
        return len(self._tally[0])

    @cached_property
    def log_arrangements(self) -> float:
        """The log of the number of ways to deal its values to the rows, of which a coincidence needs one."""
        return float(special.gammaln(len(self.values) + 1) - special.gammaln(self._tally[1] + 1).sum())

    @cached_property
    def reach(self) -> Array:
        """Each value's distance from the middle, or the typical distance if larger. No outlier inflates the others'."""
        distinct = self._tally[0]
        middle = distinct[len(distinct) // 2]
        typical = np.sort(np.abs(distinct - middle))[len(distinct) // 2]
        return np.maximum(np.abs(self.values - middle), typical)

    @cached_property
    def error(self) -> Array:
        """How far each value may be from the one that was computed, given the decimals or digits that all show."""
        size = np.abs(self.values)
        magnitude = 10 ** np.floor(np.log10(np.where(size > 0, size, 1)))
        by_digits = max(_half_unit(size / magnitude), 10.0 ** (1 - _DIGITS)) * magnitude * (size > 0)
        rounding = np.minimum(np.maximum(by_digits, _half_unit(size)), _COARSEST * self.reach)
        return rounding + _SINGLE * self.reach

    @cached_property
    def nudged(self) -> Array:
        """The values, each moved by its error toward the median: centring cannot undo that, and logs stay defined."""
        return self.values + np.copysign(self.error, np.median(self.values) - self.values)


def _half_unit(sizes: Array) -> float:
    """Return half the last decimal place that any of the values uses, or 0 if they use many."""
    for decimals in range(_DIGITS):
        scaled = sizes * 10**decimals
        is_off_grid = np.abs(scaled - np.rint(scaled)) > _SINGLE * scaled
        if not is_off_grid.any():
            return 0.5 / 10**decimals
        sizes = sizes[is_off_grid]
    return 0.0
