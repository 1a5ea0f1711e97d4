"""A pivot is a row's statistic as a function of its null value.

It falls as the null value rises. A p-value reads it forward, and an interval reads it backward, so the two agree
whatever the method, and every kind of test and adjustment is written once for all methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.functions import Evaluated, WorkingScale

WALD = "Wald's method"
_LOST = 'it is too near the edge of its range for an interval to be computed; scale="link" has one'
_NEGATIVE = "it is negative, and Wald's test and interval are made from its logarithm"


class Pivot(ABC):
    """Statistics that follow t on `df` under the null hypothesis, in arrays of rows by responses."""

    df: Array
    method: str = ""  # what a footnote says that the intervals come from, unless that is Wald's method
    remark: str = ""  # a clause that follows the method, which a table says once if all its methods have it
    untested: Mapping[int, str] = MappingProxyType({})  # why some rows without an error got no other test

    @property
    def description(self) -> str:
        """The method with its remark."""
        if self.remark:
            return f"{self.method}, {self.remark}"
        return self.method

    @abstractmethod
    def statistic(self, null: float | None) -> Array:
        """Return the statistic, or NaN for a row without a test. None stands for 0 on the working scale."""

    @abstractmethod
    def bound(self, statistic: Array) -> Array:
        """Return the null value at which each row has this statistic, which may be infinite."""

    def bounds(self, statistics: Sequence[Array]) -> list[Array]:
        """Return several bounds, which may be quicker together."""
        return [self.bound(statistic) for statistic in statistics]

    def failures(self) -> dict[int, str]:
        """Say, by row, why a statistic or a bound that was asked for is missing, or what its interval leaves out."""
        return dict(self.untested)


class WaldPivot(Pivot):
    """The distance from the estimate, in standard errors, on the working scale where a row has one."""

    def __init__(self, evaluated: Evaluated, working: WorkingScale | None) -> None:
        self.df, self._evaluated, self._working = evaluated.df, evaluated, working
        if working:
            self._applies = working.applies[:, None]
            self._is_lost = self._applies & working.is_lost(evaluated.estimate) & ~np.isnan(evaluated.error)
            with np.errstate(all="ignore"):
                self._centre = np.where(self._is_lost, np.nan, working.forward(evaluated.estimate))
                self._width = evaluated.error * working.stretch(evaluated.estimate)

    def statistic(self, null: float | None) -> Array:
        working = self._working
        with np.errstate(all="ignore"):
            plain = (self._evaluated.estimate - (null or 0.0)) / self._evaluated.error
            if working is None:
                return plain
            if null is None:
                return np.where(self._applies, self._centre / self._width, plain)
            if not working.bounds[0] < null < working.bounds[1]:  # the link has no value for such a null
                return plain
            return np.where(self._applies, (self._centre - working.forward(null)) / self._width, plain)

    def bound(self, statistic: Array) -> Array:
        with np.errstate(all="ignore"):
            plain = self._evaluated.estimate - statistic * self._evaluated.error
            if self._working is None:
                return plain
            return np.where(self._applies, self._working.back(self._centre - statistic * self._width), plain)

    def failures(self) -> dict[int, str]:
        if self._working is None:
            return super().failures()
        is_missing = self._applies & np.isnan(self._centre) & ~np.isnan(self._evaluated.error)
        is_negative = is_missing & (self._evaluated.estimate < 0)
        failures = dict.fromkeys(np.flatnonzero(is_negative.any(axis=1)).tolist(), _NEGATIVE)
        return super().failures() | failures | dict.fromkeys(np.flatnonzero(self._is_lost.any(axis=1)).tolist(), _LOST)
