"""The model's variables, named as in the data, with their training values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, spell, unknown
from glminteract.formula.syntax.codings import locate_levels
from glminteract.formula.table import Column, as_factor, as_numbers


@dataclass(frozen=True, eq=False)
class Variable:
    """A factor, whose values are positions in `levels`, or a number."""

    name: str
    values: Array
    levels: list[Any] | None = None
    weights: Array | None = None  # frequency weights

    @classmethod
    def of(cls, name: str, column: Column, weights: Array | None = None) -> "Variable":
        if isinstance(column, pd.Categorical):
            return cls(name, column.codes, column.categories.tolist(), weights)
        return cls(name, column, None, weights)

    @property
    def is_factor(self) -> bool:
        return self.levels is not None

    def column(self, values: Array) -> Column:
        """Turn codes or numbers into what an expression or a table shows."""
        if self.levels is None:
            return values
        return pd.Categorical.from_codes(values, pd.Index(self.levels, tupleize_cols=False))

    def encode(self, series: pd.Series) -> Array:
        """Turn new values into codes (-1 where missing) or numbers."""
        if self.levels is None:
            return as_numbers(series, self.name)
        given = as_factor(series).remove_unused_categories()
        codes = list(locate_levels(self.levels, given.categories.tolist()))
        if -1 in codes:
            raise unknown(f"level of {self.name}", given.categories.tolist()[codes.index(-1)], self.levels)
        return np.array([*codes, -1], dtype=np.intp)[given.codes]

    @cached_property
    def _observed(self) -> tuple[Array, Array | None]:
        """Values and weights without NaN, which statsmodels keeps inside ``I(x > 0)``."""
        known = ~np.isnan(self.values)
        if known.all():
            return self.values, self.weights
        return self.values[known], None if self.weights is None else self.weights[known]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        values = self._observed[0]
        return (float(values.min()), float(values.max())) if len(values) else (-np.inf, np.inf)

    @cached_property
    def mean(self) -> float:
        """The mean, which is exact for a constant, and 0 for a centred number or in a model without data."""
        values, weights = self._observed
        mean = float(np.clip(np.average(values, weights=weights), *self.bounds)) if len(values) else 0.0
        low, high = self.bounds
        return 0.0 if abs(mean) < 1e-15 * min(-low, high) else mean

    @cached_property
    def sd(self) -> float:
        values, weights = self._observed
        count = len(values) if weights is None else weights.sum()
        if count <= 1:
            return 0.0
        return float(np.sqrt(np.average((values - self.mean) ** 2, weights=weights) * count / (count - 1)))

    @cached_property
    def is_binary(self) -> bool:
        low, high = self.bounds
        return len(self.values) > 0 and low < high and bool(((self.values == low) | (self.values == high)).all())


def refuse_measurements(name: str, factor: pd.Categorical) -> None:
    """Refuse measurements held as text or as times, which would silently become a factor with a level per value."""
    levels = factor.categories
    if levels.dtype.kind in "Mm" and len(levels) > max(20, len(factor) / 2):
        raise GlmInteractError(
            f"{name} holds {len(levels):,} different times. For a trend, make it a number, such as days since the "
            f"start; write factor({name}) if they are levels."
        )
    if len(levels) <= 20 or levels.dtype.kind not in "OU":
        return
    numbers = pd.to_numeric(levels.astype(str).str.replace(",", "."), errors="coerce").to_numpy(dtype=float)
    if np.mean(np.isfinite(numbers)) >= 0.9 and (numbers[np.isfinite(numbers)] % 1).any():
        example = levels[np.argmax(np.isnan(numbers))]
        raise GlmInteractError(
            f"{name} holds numbers stored as text, such as {spell(example)!r}. Convert it with pd.to_numeric, "
            f"or write factor({name}) if its {len(levels):,} values are levels."
        )
