"""Find where curves of effects along a moderator become, or stop being, distinguishable from zero.

A curve's statistic over its critical value crosses 1 or -1 at a boundary. Crossings are bracketed on a grid, and all
are then refined together, so splines, the response scale and every kind of inference need no formula of their own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, STATUSES
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.curves.tracing import thinned
from glminteract.effects.query import Query, values_of
from glminteract.effects.tabulation import adjust_rows, with_failures
from glminteract.effects.ties import gaps_along
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable
from glminteract.models.model import Model

_POINTS = 161
_QUANTILES = np.linspace(0.025, 0.975, 39)
_REFINEMENTS, _CUTS = 3, 8  # each refinement cuts a bracket into so many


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
        quantiles = np.nanquantile(thinned(self.model.rows.witnesses.values[self.moderator]), _QUANTILES)
        even = np.linspace(*self.model.rows.summary(self.moderator).bounds, _POINTS)
        return np.unique(np.concatenate([even, quantiles, self._gaps.ravel(), self._gaps.mean(axis=1)]))

    @cached_property
    def _gaps(self) -> Array:
        return gaps_along(self.model, self.query, self.moderator.name)

    @cached_property
    def answer(self) -> Answer:
        return self._effects_at(self.grid)

    @cached_property
    def _shape(self) -> list[int]:
        """The sizes of the axes before the moderator's."""
        description = self.answer.description
        return description.shape[: len(description.groups)]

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
            points = np.linspace(low, high, _CUTS + 1, axis=1)
            gaps = self._strength(curve, points) - targets[side, None]
            step = np.argmax(np.diff(gaps > 0), axis=1)
            low, high = points[each, step], points[each, step + 1]
        before, after = gaps[each, step], gaps[each, step + 1]
        share = before / np.where(before == after, 1, before - after)
        return curve, low + (high - low) * np.clip(share, 0, 1)

    def _group_of(self, curve: int) -> dict[Variable, Any]:
        """Return the levels of a curve's group, but for any that would leave it without rows."""
        rows = self.model.rows
        levels: dict[Variable, Any] = {}
        places = np.unravel_index(curve // self._per_group, [1, *self._shape])
        for name, place in zip(reversed(self._groups), reversed(places), strict=False):  # an outcome may come first
            variable = rows.design.variables[name]
            if rows.has_levels(variable):
                narrower = levels | {variable: values_of(rows, self.query, name)[place]}
                if not np.isnan(self._ends(narrower)[0]):
                    levels = narrower
        return levels

    def _ends(self, levels: dict[Variable, Any]) -> Array:
        """Return the least and the greatest of the moderator in a group."""
        rows = self.model.rows
        if not levels:
            return np.array(rows.summary(self.moderator).bounds)
        ends = rows.ranges(self.moderator, tuple(levels))
        for variable, value in levels.items():
            if not variable.is_factor:
                if value not in rows.summary(variable).bounds:
                    return np.full(2, np.nan)
                value = rows.summary(variable).bounds.index(value)
            ends = ends[:, value]
        return ends

    def histograms(self, edges_of: Callable[[int, float, float], Array], count: int) -> list[tuple[Array, Array]]:
        """Weigh the rows of the first curves' groups in bins, whose edges follow from a curve and its group's range."""
        groups = [self._group_of(curve) for curve in range(count)]
        edges = [edges_of(curve, *self._ends(levels)) for curve, levels in enumerate(groups)]
        rows = self.model.rows.counted(self.query.weights)
        weights = rows.reduce(partial(_weigh_bins, self.moderator, groups, edges))
        return list(zip(np.split(weights, np.cumsum([len(each) - 1 for each in edges])[:-1]), edges, strict=True))

    def _intervals(self) -> pd.DataFrame:
        owners, values = self._boundaries()
        # A gap without estimates is an interval of its own, whose ends belong to its neighbours.
        is_open = np.isnan(self.by_curve(self._statistics)[:, np.searchsorted(self.grid, self._gaps.mean(axis=1))])
        curves, gaps = np.nonzero(is_open)
        inside = np.nextafter(self._gaps, self._gaps[:, ::-1])
        owners, values = np.append(owners, curves.repeat(2)), np.append(values, inside[gaps])

        def edges_of(curve: int, low: float, high: float) -> Array:
            return np.array([low, *np.unique(values[(owners == curve) & (values > low) & (values < high)]), high])

        tables = []
        for curve, (weights, edges) in enumerate(self.histograms(edges_of, len(self._critical))):
            for within, end in zip(inside.flat, self._gaps.flat, strict=True):
                edges[edges == within] = end
            columns = {"low": edges[:-1], "high": edges[1:], "share": weights / weights.sum()}
            tables.append(pd.DataFrame(columns, index=[curve] * len(weights)))
        return pd.concat(tables)

    def regions(self) -> pd.DataFrame:
        """Return the intervals between boundaries, indexed by their curves."""
        table = self._intervals()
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


def _weigh_bins(moderator: Variable, groups: list[dict[Variable, Any]], edges: list[Array], rows: Rows) -> Array:
    """Sum each group's weights between its edges, and put the sums end to end."""
    values, sums = rows.values[moderator], []
    for levels, own in zip(groups, edges, strict=True):
        chosen = ~np.isnan(values)
        for variable, value in levels.items():
            chosen &= rows.values[variable] == value
        weights = None if rows.counts is None else rows.counts[chosen]
        sums.append(np.bincount(np.searchsorted(own[1:-1], values[chosen]), weights, len(own) - 1))
    return np.concatenate(sums)
