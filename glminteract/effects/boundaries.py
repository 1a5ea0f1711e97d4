"""Find where curves of effects along a moderator become, or stop being, distinguishable from zero."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.effects.estimates import Estimates
from glminteract.effects.tabulation import critical_values
from glminteract.formula.variables import Variable
from glminteract.models.model import OK, STATUSES

_POINTS = 161
_REFINEMENTS = 3  # each cuts a bracket into eight


class Search:
    """Effects whose axes are the groups, the moderator, and then the contrasts if there are any."""

    def __init__(self, effects_at: Callable[[Array], Estimates], moderator: Variable) -> None:
        self._effects_at, self.moderator = effects_at, moderator
        # Quantiles add points where the rows are dense, which is where splines bend.
        some = moderator.values[:: len(moderator.values) // 10_000 + 1]
        quantiles = np.nanquantile(some, np.linspace(0.025, 0.975, 39))
        self.grid = np.union1d(np.linspace(*moderator.bounds, _POINTS), quantiles)
        self.estimates = effects_at(self.grid)
        self._description, self._rows = self.estimates._description, self.estimates._rows[0]
        self._groups = self._description.axes[: len(self._description.groups)]
        self._shape = [len(axis.levels) for axis in self._groups]
        self._per_group = len(self._rows) // (len(self.grid) * math.prod(self._shape))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_effects_at": None}  # a closure, which a finished search does not call

    def by_curve(self, column: Array) -> Array:
        """Give each curve a row, with the moderator along it."""
        cube = column.reshape(math.prod(self._shape), -1, self._per_group)
        return cube.transpose(0, 2, 1).reshape(-1, cube.shape[1])

    def _statistics(self, values: Array) -> Array:
        """Return every curve's statistic at these values of the moderator."""
        unique, inverse = np.unique(values, return_inverse=True)
        result = self._effects_at(unique)._rows[0].evaluated
        return self.by_curve(result.estimate / result.error)[:, inverse.reshape(values.shape)]

    @cached_property
    def _on_grid(self) -> Array:
        return self._rows.evaluated.estimate / self._rows.evaluated.error

    @cached_property
    def _critical(self) -> Array:
        any_p_value = np.where(np.isnan(self._on_grid), np.nan, 0.5)
        critical = critical_values(self._rows, self._description, self._on_grid, any_p_value)[1]
        return self.by_curve(critical).max(axis=1)

    def _boundaries(self) -> tuple[Array, Array]:
        """Return the curve and the value of each crossing of a critical value, closing in on all at once."""
        targets = np.stack([self._critical, -self._critical])
        excess = self.by_curve(self._on_grid) - targets[..., None]
        side, curve, place = np.nonzero(np.diff(excess > 0) & np.isfinite(np.diff(excess)))
        if not len(curve):
            return curve, np.zeros(0)
        low, high, each = self.grid[place], self.grid[place + 1], np.arange(len(curve))
        for _ in range(_REFINEMENTS):
            points = np.linspace(low, high, 9, axis=1)
            gaps = self._statistics(points)[curve, each] - targets[side, curve, None]
            step = np.argmax(np.diff(gaps > 0), axis=1)
            low, high = points[each, step], points[each, step + 1]
        before, after = gaps[each, step], gaps[each, step + 1]
        return curve, low + (high - low) * np.clip(before / np.where(before == after, 1, before - after), 0, 1)

    def rows_of(self, curve: int) -> tuple[Array, Array | None]:
        """Return the moderator and the weights in a curve's group, or in all rows if it has none."""
        values, weights = self.moderator.values, self.moderator.weights
        chosen = ~np.isnan(values)
        places = np.unravel_index(curve // self._per_group, self._shape) if self._groups else ()
        for axis, place in zip(self._groups, places, strict=True):
            variable, level = self._rows.fit.design.variables[axis.name], axis.levels[int(place)]
            own = chosen & (variable.values == (variable.levels.index(level) if variable.levels else level))
            if (variable.is_factor or variable.is_binary) and own.any():
                chosen = own
        return values[chosen], None if weights is None else weights[chosen]

    def _intervals(self, curve: int, boundaries: Array) -> pd.DataFrame:
        values, weights = self.rows_of(curve)
        inner = np.sort(boundaries[(boundaries > values.min()) & (boundaries < values.max())])
        shares = np.bincount(np.searchsorted(inner, values), weights, len(inner) + 1)
        columns = {
            "low": [values.min(), *inner],
            "high": [*inner, values.max()],
            "share": shares / shares.sum(),
        }
        return pd.DataFrame(columns, index=[curve] * len(shares))

    def regions(self) -> pd.DataFrame:
        """Return the intervals between boundaries, indexed by their curves."""
        owners, values = self._boundaries()
        table = pd.concat([self._intervals(curve, values[owners == curve]) for curve in range(len(self._critical))])
        curves = table.index.to_numpy()
        middle = self._statistics((table["low"] + table["high"]).to_numpy() / 2)[curves, np.arange(len(table))]
        table.insert(2, "sign", np.sign(middle) * (np.abs(middle) > self._critical[curves]) + 0.0)
        status, reason = (
            self.by_curve(self._rows.evaluated.status),
            self.by_curve(self._rows.evaluated.reason),
        )
        worst = status[curves].argmax(axis=1)
        return table.assign(
            status=STATUSES[np.where(np.isnan(middle), status[curves, worst], OK)],
            reason=np.where(np.isnan(middle), reason[curves, worst], ""),
        )
