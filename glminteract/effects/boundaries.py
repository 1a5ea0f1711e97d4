"""Find where curves of effects along a moderator become, or stop being, distinguishable from zero.

A curve's statistic over its critical value crosses 1 or -1 at a boundary. Crossings are bracketed on a grid, and all
are then refined together, so splines, the response scale and every kind of inference need no formula of their own.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, STATUSES
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.query import Query, values_of
from glminteract.effects.tabulation import adjust_rows, with_failures
from glminteract.formula.variables import Variable
from glminteract.models.model import Model

_POINTS = 161
_REFINEMENTS = 3  # each cuts a bracket into eight


@dataclass(frozen=True, eq=False)
class Search:
    """The query's by variables are the groups, the moderator, and then the focal variable if it is contrasted."""

    model: Model
    query: Query
    moderator: Variable
    contrast: Any
    adjust: str
    level: float

    @property
    def _groups(self) -> list[str]:
        return list(self.query.by[: self.query.by.index(self.moderator.name)])

    def _effects_at(self, values: Array) -> Answer:
        query = replace(self.query, at={**self.query.at, self.moderator.name: values})
        (answer,) = ask(self.model, query, self.level)
        groups = [*answer.outcome_axes, *self._groups]
        if not query.wrt:
            answer = answer.contrast(self.contrast, query.by[-1])
        return answer.described(groups=groups, adjust=self.adjust)

    @cached_property
    def grid(self) -> Array:
        """Even steps, and quantiles, which add points where the rows are dense and splines bend."""
        values = self.model.rows.values[self.moderator]
        quantiles = np.nanquantile(values[:: len(values) // 10_000 + 1], np.linspace(0.025, 0.975, 39))
        return np.union1d(np.linspace(*self.model.rows.summary(self.moderator).bounds, _POINTS), quantiles)

    @cached_property
    def answer(self) -> Answer:
        return self._effects_at(self.grid)

    @cached_property
    def _shape(self) -> list[int]:
        """The sizes of the axes before the moderator's."""
        description = self.answer.description
        return [len(axis.levels) for axis in description.axes[: len(description.groups)]]

    @property
    def _per_group(self) -> int:
        return len(self.answer.functions) // (len(self.grid) * math.prod(self._shape))

    def by_curve(self, column: Array) -> Array:
        """Give each curve a row, with the moderator along it."""
        cube = column.reshape(math.prod(self._shape), -1, self._per_group)
        return cube.transpose(0, 2, 1).reshape(-1, cube.shape[1])

    @cached_property
    def _statistics(self) -> Array:
        return self.answer.pivot.statistic(None)

    @cached_property
    def _critical(self) -> Array:
        answer, any_p_value = self.answer, np.where(np.isnan(self._statistics), np.nan, 0.5)
        _, critical = adjust_rows(
            self.model.uncertainty, answer.functions, answer.pivot.df, answer.description, self._statistics, any_p_value
        )
        return self.by_curve(critical)

    def _strength(self, curves: Array, values: Array) -> Array:
        """Return the statistic over its critical value, for each curve at its own row of values."""
        unique, inverse = np.unique(values, return_inverse=True)
        answer = self._effects_at(unique)
        rows = self.by_curve(np.arange(len(answer.functions)))[curves[:, None], inverse.reshape(values.shape)]
        statistics = replace(answer, functions=answer.functions.take(rows.ravel())).pivot.statistic(None)
        critical = [np.interp(own, self.grid, self._critical[curve]) for curve, own in zip(curves, values, strict=True)]
        return statistics.reshape(values.shape) / critical

    def _boundaries(self) -> tuple[Array, Array]:
        """Return the curve and the value of each crossing."""
        targets = np.array([1.0, -1.0])
        excess = self.by_curve(self._statistics) / self._critical - targets[:, None, None]
        side, curve, place = np.nonzero(np.diff(excess > 0) & np.isfinite(np.diff(excess)))
        if not len(curve):
            return curve, np.zeros(0)
        low, high, each = self.grid[place], self.grid[place + 1], np.arange(len(curve))
        for _ in range(_REFINEMENTS):
            points = np.linspace(low, high, 9, axis=1)
            gaps = self._strength(curve, points) - targets[side, None]
            step = np.argmax(np.diff(gaps > 0), axis=1)
            low, high = points[each, step], points[each, step + 1]
        before, after = gaps[each, step], gaps[each, step + 1]
        share = before / np.where(before == after, 1, before - after)
        return curve, low + (high - low) * np.clip(share, 0, 1)

    def rows_of(self, curve: int) -> tuple[Array, Array | None]:
        """Return the moderator and the weights in a curve's group, or in all rows if it has none."""
        rows = self.model.rows
        values, weights = rows.values[self.moderator], self.query.weights
        if weights is None:
            weights = rows.counts
        chosen = ~np.isnan(values)
        places = np.unravel_index(curve // self._per_group, [1, *self._shape])
        for name, place in zip(reversed(self._groups), reversed(places), strict=False):  # an outcome may come first
            variable = rows.design.variables[name]
            own = chosen & (rows.values[variable] == values_of(rows, self.query, name)[place])
            if rows.has_levels(variable) and own.any():
                chosen = own
        if weights is None:
            return values[chosen], None
        return values[chosen], weights[chosen]

    def _intervals(self, curve: int, boundaries: Array) -> pd.DataFrame:
        values, weights = self.rows_of(curve)
        inner = np.sort(boundaries[(boundaries > values.min()) & (boundaries < values.max())])
        shares = np.bincount(np.searchsorted(inner, values), weights, len(inner) + 1)
        columns = {"low": [values.min(), *inner], "high": [*inner, values.max()], "share": shares / shares.sum()}
        return pd.DataFrame(columns, index=[curve] * len(shares))

    def regions(self) -> pd.DataFrame:
        """Return the intervals between boundaries, indexed by their curves."""
        owners, values = self._boundaries()
        table = pd.concat([self._intervals(curve, values[owners == curve]) for curve in range(len(self._critical))])
        curves, middles = table.index.to_numpy(), (table["low"] + table["high"]).to_numpy() / 2
        strength = self._strength(curves, middles[:, None])[:, 0]
        table.insert(2, "sign", np.sign(strength) * (np.abs(strength) > 1) + 0.0)
        status = self.by_curve(self.answer.evaluated.status)
        reason = self.by_curve(with_failures(self.answer.evaluated.reason, self.answer.pivot))
        worst = np.lexsort((reason != "", status))[curves, -1]
        return table.assign(
            status=STATUSES[np.where(np.isnan(strength), status[curves, worst], OK)],
            reason=np.where(np.isnan(strength), reason[curves, worst], ""),
        )
