"""Summaries of rows that each stand for several observations.

A mean, a knot or a scale that a formula learns must be that of the same data written out in full. So each summary
here equals numpy's on the values repeated by their counts, without repeating them.

Where the rows at hand are only some of a `Population`, that stands in for their counts. It answers with a short
column of counted values, which has the summary that is wanted of all rows.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg

from glminteract.arrays import Array
from glminteract.formula.values.dates import in_days

# The methods of a Series that `Counted` answers in its place.
METHODS = ("sum", "mean", "var", "std", "median", "quantile")

# numpy's functions that it answers, each with the method that does so. The training rows hold no NaN.
FUNCTIONS: dict[Any, str] = {np.average: "mean"}
for _name in (*METHODS, "percentile"):
    FUNCTIONS[getattr(np, _name)] = FUNCTIONS[getattr(np, f"nan{_name}")] = _name

EXTREMES = (min, max, np.min, np.max, np.nanmin, np.nanmax)
_EXHAUSTED = 1e-8  # in SDs: the values are no more distinct than there are nodes so far


class Population(ABC):
    """All rows. Each method is given a column on the rows at hand, and answers for that column on all."""

    @abstractmethod
    def __len__(self) -> int:
        """Count the rows at hand."""

    @abstractmethod
    def ends(self, values: Any) -> Any:
        """Return the least and the greatest value, held as `values` are."""

    @abstractmethod
    def nodes(self, values: Any, count: int) -> tuple[Array, Array]:
        """Return values and counts with the same moments, up to the power 2 `count` - 1."""

    @abstractmethod
    def ranks(self, values: Any, shares: Any, low: float, high: float) -> tuple[Array, Array]:
        """Return values and counts with the same quantiles at `shares`, as the values from `low` to `high` have."""


Counts: TypeAlias = Array | Population | None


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
        below = values.take(np.searchsorted(ends, np.floor(place), side="right"), mode="clip")
        above = values.take(np.searchsorted(ends, np.floor(place) + 1, side="right"), mode="clip")
        found = below + (above - below) * (place % 1)
        return pd.Series(found, q) if self._is_series and np.ndim(q) else found

    def percentile(self, q: Any) -> Any:
        return self.quantile(np.divide(q, 100))


class _OfPopulation(Counted):
    def __init__(self, column: Any, population: Population) -> None:
        self._column, self._population = column, population
        self._is_series = isinstance(column, pd.Series)

    @cached_property
    def _nodes(self) -> Counted:
        return Counted(*self._population.nodes(self._column, 2), self._is_series)

    def sum(self, axis: int = 0, skipna: bool = True) -> Any:
        return self._nodes.sum()

    def mean(self, axis: int = 0, skipna: bool = True) -> Any:
        return self._nodes.mean()

    def var(self, axis: int = 0, *, ddof: float | None = None) -> Any:
        return self._nodes.var(ddof=ddof)

    def quantile(self, q: Any = 0.5) -> Any:
        return Counted(*self._population.ranks(self._column, q, -np.inf, np.inf), self._is_series).quantile(q)


def _is_of_rows(values: Any, n_rows: int) -> bool:
    """Tell a column of numbers, or a Series of some of its rows, from anything else, such as a summary by group."""
    if not isinstance(values, pd.Series | np.ndarray) or values.dtype.kind not in "biufMm":
        return False
    if isinstance(values, pd.Series):
        return values.index.dtype.kind == "i" and values.index.name is None
    return values.shape == (n_rows,)


def with_counts(values: Any, counts: Counts) -> Any:
    """Attach the rows' counts to a column of numbers, or to a Series of some of its rows. Leave anything else."""
    if counts is None or not _is_of_rows(values, len(counts)):
        return values
    if isinstance(counts, Population):
        return _OfPopulation(values, counts)
    if isinstance(values, pd.Series):
        counts = counts[values.index]
    return Counted(np.asarray(in_days(values), dtype=float), counts, isinstance(values, pd.Series))


def for_extremes(values: Any, counts: Counts) -> Any:
    """Return values that have the least and the greatest of all rows."""
    if isinstance(counts, Population) and _is_of_rows(values, len(counts)):
        return counts.ends(values)
    return values


def for_moments(values: Array, counts: Counts, degree: int) -> tuple[Array, Array | None]:
    """Return values and counts that give polynomials of this degree the products that they have over all rows."""
    if isinstance(counts, Population):
        return counts.nodes(values, degree + 1)
    return values, counts


def quantiles_within(values: Array, counts: Counts, shares: Array, low: float, high: float) -> Array:
    """Return quantiles of the values from `low` to `high`."""
    if isinstance(counts, Population):
        return Counted(*counts.ranks(values, shares, low, high), is_series=False).quantile(shares)
    inside = (values >= low) & (values <= high)
    if counts is None:
        return np.quantile(values[inside], shares)
    return Counted(values[inside], counts[inside], is_series=False).quantile(shares)


def quadrature(values: Array, counts: Array, n_nodes: int) -> tuple[Array, Array]:
    """Return a few nodes and counts with the same moments as many values: Gauss's rule, by Lanczos' recurrence."""
    total = counts.sum()
    shares = counts / total
    centre = shares @ values
    centred = values - centre
    unit = np.sqrt(shares @ centred**2) or 1.0
    basis, diagonal, beside = [np.sqrt(shares)], [], []
    while True:
        following = centred / unit * basis[-1]
        diagonal.append(following @ basis[-1])
        for earlier in reversed(basis):
            following -= (following @ earlier) * earlier
        length = np.linalg.norm(following)
        if len(basis) == n_nodes or length < _EXHAUSTED:
            break
        beside.append(length)
        basis.append(following / length)
    nodes, vectors = linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
    return centre + nodes * unit, total * vectors[0] ** 2
