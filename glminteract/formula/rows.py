"""The rows behind a model. A design is only a recipe; these are its values on some data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import Operand
from glminteract.formula.columns.terms import Points
from glminteract.formula.spec import DesignSpec
from glminteract.formula.values.table import Table, as_numbers
from glminteract.formula.values.variables import Summary, Variable


@dataclass(frozen=True, eq=False)
class Rows:
    """Complete rows, as the values of a design's variables and operands. A stated model has none."""

    design: DesignSpec
    values: Mapping[Variable, Array]  # codes or numbers
    operands: Mapping[Operand, Array]  # codes, or an array with a row for each column
    index: pd.Index
    n_dropped: int = 0  # for missing values
    counts: Array | None = None  # the observations that each row stands for, unless that is one
    source: Table | None = None  # the data that they came from, for its other columns
    positions: Array | slice = field(default_factory=lambda: slice(None))  # which of its rows they are
    _summaries: dict[Variable, Summary] = field(default_factory=dict, init=False, repr=False)
    _ranges: dict[Any, Array] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def total(self) -> float:
        """The number of observations that the rows stand for."""
        return float(len(self) if self.counts is None else self.counts.sum())

    @property
    def witnesses(self) -> "Rows":
        """Rows in memory that have every level and the extremes of every number. These are their own."""
        return self

    def reduce(self, function: Callable[["Rows"], Any], combine: Callable[[Any, Any], Any] = add) -> Any:
        """Combine a function's results on each partition of the rows. Rows in memory are one."""
        return function(self)

    def read_weights(self, weights: Any) -> Any:
        """Check ``weights=``, and return it as `counted` takes it."""
        if isinstance(weights, str) and weights == "equal":
            return np.ones(len(self))
        values = as_numbers(self.align(weights, "weights"), "weights")
        check_weights(values)
        return values

    def counted(self, weights: Any) -> "Rows":
        """Return the rows, counting for these weights if there are any."""
        if weights is None:
            return self
        return replace(self, counts=weights)

    def points(self, chosen: Array | slice = slice(None)) -> Points:
        """Return some of the rows as places to evaluate the design."""
        values = {name: self.values[variable][chosen] for name, variable in self.design.variables.items()}
        return Points(values, {operand: array[..., chosen] for operand, array in self.operands.items()})

    def matrix(self) -> Array:
        """Form the dense design."""
        return self.design.matrix(self.points(), len(self))

    def times(self, coefficients: Array) -> Array:
        """Multiply the design by coefficients, without forming it."""
        return self.design.times(coefficients, self.points(), len(self))

    def summary(self, number: Variable) -> Summary:
        if number not in self._summaries:
            self._summaries[number] = Summary(self.values[number], self.counts)
        return self._summaries[number]

    def quantiles(self, number: Variable, shares: Sequence[float]) -> Array:
        """Return the values nearest to some shares of the way through the sorted observations."""
        values = self.values[number]
        if self.counts is None:
            return np.nanquantile(values, shares, method="nearest")
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]  # NaN sorts last
        ends = np.cumsum(self.counts[order])
        places = np.rint(np.multiply(shares, ends[-1] - 1))
        return values[order].take(np.searchsorted(ends, places, side="right"), mode="clip")

    def cells(self, groups: Sequence[Variable]) -> tuple[Array, tuple[int, ...]]:
        """Number each row's combination of levels, and give their shape. A number in `groups` has two values."""
        codes, shape = [], []
        for group in groups:
            if group.is_factor:
                codes.append(self.values[group])
                shape.append(group.n_levels)
            else:
                codes.append(self.values[group] == self.summary(group).bounds[1])
                shape.append(2)
        return np.broadcast_to(joint_code(codes, shape), len(self)), tuple(shape)

    def ranges(self, number: Variable, groups: tuple[Variable, ...]) -> Array:
        """Return a number's least and greatest value in each combination of levels; NaN without rows."""
        if (number, groups) not in self._ranges:
            cell, shape = self.cells(groups)
            ends = np.full((2, math.prod(shape)), np.nan)
            np.fmin.at(ends[0], cell, self.values[number])
            np.fmax.at(ends[1], cell, self.values[number])
            self._ranges[number, groups] = ends.reshape(2, *shape)
        return self._ranges[number, groups]

    def align(self, values: Any, what: str) -> pd.Series:
        """Line up a column's name, a Series or an array with these rows. An array may also cover the dropped ones."""
        is_labelled = isinstance(values, str | pd.Series)
        if self.source is None or (not is_labelled and np.shape(values)[:1] == (len(self),)):
            return Table(pd.DataFrame(index=self.index)).align(values, what)
        if isinstance(values, pd.Series) and values.index.equals(self.index):
            return values
        return self.source.align(values, what).iloc[self.positions]

    def has_levels(self, variable: Variable) -> bool:
        """Tell whether a variable splits the rows into groups, as a factor or a two-valued number does."""
        return variable.is_factor or self.summary(variable).is_binary

    def is_continuous(self, variable: Variable) -> bool:
        """Tell whether a variable is a number with more than two values."""
        if self.has_levels(variable):
            return False
        low, high = self.summary(variable).bounds
        return low < high


def check_weights(values: Array) -> None:
    if not (np.isfinite(values).all() and values.min() >= 0 and values.max() > 0):
        raise GlmInteractError("weights must be finite and not negative in every row of the fit, and not all 0.")


def wider_bounds(first: Array, second: Array) -> Array:
    """Combine arrays of the least values and the greatest, in which NaN stands for none."""
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
