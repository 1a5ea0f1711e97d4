"""Summaries of rows that each stand for several observations.

A mean, a knot or a scale that a formula learns must be that of the same data written out in full. So each summary
here equals numpy's on the values repeated by their counts, without repeating them.
"""

from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.formula.values.dates import in_days

# The methods of a Series that `Counted` answers in its place.
METHODS = ("sum", "mean", "var", "std", "median", "quantile")

# numpy's functions that it answers, each with the method that does so. The training rows hold no NaN.
FUNCTIONS: dict[Any, str] = {np.average: "mean"}
for _name in (*METHODS, "percentile"):
    FUNCTIONS[getattr(np, _name)] = FUNCTIONS[getattr(np, f"nan{_name}")] = _name


class Counted:
    """Numbers, with the count of observations that each stands for. `axis` and `skipna` change nothing here."""

    def __init__(self, values: Array, counts: Array, is_series: bool) -> None:
        self.values, self.counts = values, counts
        self._is_series = is_series

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        method = FUNCTIONS[function]
        if method in ("std", "var"):
            options = {"ddof": 0} | options
        found = getattr(self, method)(*arguments[1:], **options)
        return np.asarray(found)[()]

    def sum(self, axis: int = 0, skipna: bool = True) -> Any:
        return self.counts @ self.values

    def mean(self, axis: int = 0, skipna: bool = True) -> Any:
        return self.sum() / self.counts.sum()

    def var(self, axis: int = 0, *, ddof: float | None = None) -> Any:
        if ddof is None:
            ddof = int(self._is_series)  # a Series and an array differ in their default
        return self.counts @ (self.values - self.mean()) ** 2 / (self.counts.sum() - ddof)

    def std(self, axis: int = 0, *, ddof: float | None = None) -> Any:
        return np.sqrt(self.var(ddof=ddof))

    def median(self, axis: int = 0, skipna: bool = True) -> Any:
        return self.quantile(0.5)

    def quantile(self, q: Any = 0.5) -> Any:
        """Interpolate between the two observations around each share `q` of the way from the first to the last."""
        order = np.argsort(self.values)
        values, ends = self.values[order], np.cumsum(self.counts[order])
        place = np.asarray(q, dtype=float) * (ends[-1] - 1)
        below, above = (
            values.take(np.searchsorted(ends, np.floor(place) + step, side="right"), mode="clip") for step in (0, 1)
        )
        found = below + (above - below) * (place % 1)
        return pd.Series(found, q) if self._is_series and np.ndim(q) else found

    def percentile(self, q: Any) -> Any:
        return self.quantile(np.divide(q, 100))


def with_counts(values: Any, counts: Array | None) -> Any:
    """Attach the rows' counts to a column of numbers, or to a Series of some of its rows. Leave anything else."""
    if counts is None or not isinstance(values, pd.Series | np.ndarray) or values.dtype.kind not in "biufMm":
        return values
    if isinstance(values, pd.Series):
        if values.index.dtype.kind != "i" or values.index.name is not None:  # a summary by group, and not rows
            return values
        counts = counts[values.index]
    if values.shape != counts.shape:
        return values
    return Counted(np.asarray(in_days(values), dtype=float), counts, isinstance(values, pd.Series))
