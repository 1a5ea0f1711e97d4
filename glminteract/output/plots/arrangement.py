"""A table of estimates, and the data behind it, arranged into scales, panels, series and positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.effects.description import Axis, Description
from glminteract.output.text import phrases

MOST_SERIES = 6  # more levels than this are easier to tell apart as panels


@dataclass(frozen=True)
class Observed:
    """The rows of the data, on the scale of the mean."""

    x: Array  # a number, or a position on the horizontal axis
    y: Array
    weights: Array
    places: Sequence[Array]  # each row's position on each of the other axes


@dataclass(frozen=True, eq=False)
class Chart:
    description: Description
    table: pd.DataFrame
    x: int  # which of the axes is horizontal
    observed: Observed | None = None
    ranges: Array | None = None  # the least and the greatest x, for each combination of the other axes

    @property
    def axis(self) -> Axis:
        return self.description.axes[self.x]

    @property
    def others(self) -> list[Axis]:
        return [axis for place, axis in enumerate(self.description.axes) if place != self.x]

    @cached_property
    def series(self) -> Axis | None:
        """The axis whose levels share a panel."""
        return next((axis for axis in self.others[:1] if len(axis.levels) <= MOST_SERIES), None)

    def names(self, axis: Axis) -> list[str]:
        return phrases.names(self.description, axis)

    @cached_property
    def titles(self) -> list[str]:
        """Name each panel."""
        return phrases.titles(self.description, self.others[bool(self.series) :])

    @property
    def n_series(self) -> int:
        return len(self.series.levels) if self.series else 1

    def dodge(self, series: int) -> float:
        """Return how far beside a level's position a series stands."""
        return (series - (self.n_series - 1) / 2) * min(0.2, 0.7 / self.n_series)

    def values(self, column: str) -> Array:
        """Return a column by scale, series, panel and position."""
        shape = [len(axis.levels) for axis in self.description.axes]
        cube = np.moveaxis(self.table[column].to_numpy().reshape(-1, *shape), self.x + 1, -1)
        return cube.reshape(len(cube), self.n_series, -1, shape[self.x])

    def range_of(self, series: int, panel: int) -> Any:
        if self.ranges is None:
            return -math.inf, math.inf
        return self.ranges.reshape(self.n_series, -1, 2)[series, panel]

    @cached_property
    def _groups(self) -> dict[int, Array]:
        assert self.observed
        codes = joint_code(self.observed.places, [len(axis.levels) for axis in self.others])
        return pd.Series(self.observed.y).groupby(np.broadcast_to(codes, self.observed.y.shape)).indices

    def data_of(self, series: int, panel: int) -> Observed | None:
        rows = self._groups.get(series * len(self.titles) + panel) if self.observed else None
        if rows is None or self.observed is None:
            return None
        data = self.observed
        return replace(data, x=data.x[rows], y=data.y[rows], weights=data.weights[rows], places=())
