"""The model's variables, named as in the data, and summaries of their values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import unknown
from glminteract.formula.values.dates import Clock
from glminteract.formula.values.levels import locate_levels
from glminteract.formula.values.table import Column, as_factor, as_numbers, used_levels

_CENTRED = 1e-15  # a mean this small beside the values is the rounding error of a centred variable


@dataclass(frozen=True, eq=False)
class Variable:
    """A factor, whose values are positions in `levels`, or a number. A number with a `clock` counts days."""

    name: str
    levels: list[Any] | None = None
    clock: Clock | None = None

    @classmethod
    def of(cls, name: str, column: Column, clock: Clock | None = None) -> tuple["Variable", Array]:
        """Return a column's variable, and its codes or numbers."""
        if isinstance(column, pd.Categorical):
            return cls(name, column.categories.tolist()), column.codes
        return cls(name, None, clock), column

    @property
    def is_factor(self) -> bool:
        return self.levels is not None

    @property
    def n_levels(self) -> int:
        return len(self.levels or ())

    def column(self, values: Array) -> Column:
        """Turn codes or numbers into what an expression computes with."""
        if self.levels is None:
            return values
        return pd.Categorical.from_codes(values, dtype=self._dtype)

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(self.levels, tupleize_cols=False))

    def shown(self, values: Array) -> list[Any]:
        """Turn codes or numbers into what a table shows."""
        if self.clock is not None:
            return self.clock.shown(values)
        if self.levels is None:
            return values.tolist()
        return [self.levels[code] for code in values.tolist()]

    def encode(self, series: pd.Series) -> Array:
        """Turn new values into codes (-1 where missing) or numbers."""
        if self.clock is not None:
            return self.clock.days(series, self.name)
        if self.levels is None:
            return as_numbers(series, self.name)
        given = used_levels(as_factor(series))
        codes = locate_levels(self.levels, given.categories.tolist())
        if -1 in codes:
            raise unknown(f"level of {self.name}", given.categories.tolist()[codes.index(-1)], self.levels)
        return np.array([*codes, -1], dtype=np.intp)[given.codes]


class Summary:
    """The range, mean and SD of a number, each computed when first read. A row counts `weights` times."""

    def __init__(self, values: Array, weights: Array | None = None) -> None:
        known = ~np.isnan(values)  # statsmodels keeps a NaN inside I(x > 0)
        if not known.all():
            values = values[known]
            if weights is not None:
                weights = weights[known]
        self._values, self._weights = values, weights

    @cached_property
    def bounds(self) -> tuple[float, float]:
        if not len(self._values):
            return -np.inf, np.inf
        return float(self._values.min()), float(self._values.max())

    @cached_property
    def mean(self) -> float:
        """The mean, which is exact for a constant, and 0 for a centred number or in a model without data."""
        if not len(self._values):
            return 0.0
        low, high = self.bounds
        mean = float(np.clip(np.average(self._values, weights=self._weights), low, high))
        if abs(mean) < _CENTRED * min(-low, high):
            return 0.0
        return mean

    @cached_property
    def sd(self) -> float:
        count: float = len(self._values)
        if self._weights is not None:  # weights below 1, such as shares, cannot make the observations fewer than rows
            count = max(float(self._weights.sum()), float(np.count_nonzero(self._weights)))
        if count <= 1:
            return 0.0
        variance = np.average((self._values - self.mean) ** 2, weights=self._weights)
        return float(np.sqrt(variance * count / (count - 1)))

    @cached_property
    def is_binary(self) -> bool:
        low, high = self.bounds
        if not len(self._values) or low == high:
            return False
        return bool(((self._values == low) | (self._values == high)).all())
