"""A table of estimates, and the data behind it, arranged into scales, panels, series and positions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.effects.curves.observed import Observed
from glminteract.effects.description import Axis, Description
from glminteract.output.plots.captions import MOST_PANELS
from glminteract.output.plots.look import COLOURS
from glminteract.output.plots.scales import Line
from glminteract.output.text import phrases

MOST_SERIES = 6  # more levels than this are easier to tell apart as panels


@dataclass(frozen=True, eq=False)
class Chart:
    description: Description
    table: pd.DataFrame
    x: int  # which of the axes is horizontal
    kind: Literal["levels", "curves", "events"]  # events are points at levels that are numbers or dates
    line: Line | None = None  # where the rows stand, unless they stand at levels; a reference comes last
    observed: Observed | None = None
    ranges: Array | None = None  # the least and the greatest x, for each combination of the other axes
    colours: Sequence[Any] = COLOURS  # of the series
    n_outcome_axes: int = 0  # these lead the table, but leave the colours to the first by variable
    n_left_out: int = 0  # panels that were never estimated

    @property
    def axis(self) -> Axis:
        return self.description.axes[self.x]

    @property
    def reference(self) -> Any:
        """The level that an event study compares the others with, or None."""
        if self.kind == "events" and self.axis.method == "reference":
            return self.axis.pairs[0][1]
        return None

    @property
    def _other_places(self) -> list[int]:
        places = [place for place in range(len(self.description.axes)) if place != self.x]
        return sorted(places, key=lambda place: place < self.n_outcome_axes)

    @property
    def others(self) -> list[Axis]:
        return [self.description.axes[place] for place in self._other_places]

    @cached_property
    def series(self) -> Axis | None:
        """The axis whose levels share a panel. A lone level or contrast is better said in the title."""
        several = [axis for axis in self.others if len(axis.levels) > 1]
        if several and len(several[0].levels) <= MOST_SERIES:
            return several[0]
        return None

    @property
    def n_series(self) -> int:
        return len(self.series.levels) if self.series else 1

    @property
    def n_panels(self) -> int:
        return math.prod(len(axis.levels) for axis in self.others) // self.n_series

    def names(self, axis: Axis) -> list[str]:
        return phrases.names(self.description, axis)

    @cached_property
    def titles(self) -> list[str]:
        """Name each panel that can be shown."""
        axes = [axis for axis in self.others if axis is not self.series]
        return phrases.titles(self.description, axes, MOST_PANELS)

    def dodge(self, series: int) -> float:
        """Return how far beside a level's position a series stands."""
        return (series - (self.n_series - 1) / 2) * min(0.2, 0.7 / self.n_series)

    def values(self, column: str) -> Array:
        """Return a column by scale, series, panel and position."""
        return self._arranged(self.table[column].to_numpy(), len(self.axis.levels))

    def _arranged(self, values: Array, n_positions: int) -> Array:
        shape = self.description.shape
        shape[self.x] = n_positions
        cube = values.reshape(-1, *shape).transpose(0, *(place + 1 for place in [*self._other_places, self.x]))
        return cube.reshape(len(cube), self.n_series, -1, n_positions)

    def is_inside(self, series: int, panel: int) -> Array:
        """Mark the positions that lie within a curve's own range."""
        if self.ranges is None:
            return np.ones(len(self.axis.levels), bool)
        least, greatest = self._arranged(self.ranges.T, 1)[:, series, panel, 0]
        assert self.line
        return (self.line.values >= least) & (self.line.values <= greatest)

    @cached_property
    def _groups(self) -> dict[int, Array]:
        if not self.observed:
            return {}
        codes = joint_code(self.observed.places, [len(axis.levels) for axis in self.others])
        return pd.Series(self.observed.y).groupby(np.broadcast_to(codes, self.observed.y.shape)).indices

    def data_of(self, series: int, panel: int) -> Observed | None:
        data, rows = self.observed, self._groups.get(series * self.n_panels + panel)
        if data is None or rows is None:
            return None
        return replace(data, x=data.x[rows], y=data.y[rows], weights=data.weights[rows], places=())
