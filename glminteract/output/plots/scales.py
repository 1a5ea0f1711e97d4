"""Axes' scales and limits. Limits follow the data and are never fixed, since the user's axes may be shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from glminteract.arrays import Array
from glminteract.effects.contrasts import positions_of
from glminteract.errors import GlmInteractError
from glminteract.formula.values.dates import Clock, clock_of, is_date_text


def _axis(ax: Axes, which: str) -> Any:
    return ax.xaxis if which == "x" else ax.yaxis


def _sharing(ax: Axes, which: str) -> list[Axes]:
    group = ax.get_shared_x_axes() if which == "x" else ax.get_shared_y_axes()
    return group.get_siblings(ax)


class _PlainLog(ticker.Locator):
    """Round numbers on a log axis, however few or many decades it spans."""

    def __call__(self) -> Any:
        assert self.axis
        low, high = sorted(self.axis.get_view_interval())
        if high < 4 * low:
            return np.maximum(ticker.MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high), low / 2)
        steps = (1, 2, 5) if high < 300 * low else (1,)
        return ticker.LogLocator(subs=steps, numticks=7).tick_values(low, high)


def use_log(ax: Axes, which: str) -> None:
    """Give an axis a log scale with plain numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = _axis(ax, which)
    axis.set_major_locator(_PlainLog())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def include(ax: Axes, which: str, values: Sequence[float]) -> None:
    """Keep some values of one axis in view."""
    ax.update_datalim(np.column_stack([values, values]), updatex=which == "x", updatey=which == "y")
    ax.autoscale_view()


def share(axes: Sequence[Axes], which: str) -> None:
    """Give panels the same limits."""
    ends = np.ravel([_axis(ax, which).get_data_interval() for ax in axes])
    margin = max(ax.margins()["xy".index(which)] for ax in axes)  # type: ignore[index]
    for ax in axes:
        ax.set(**{f"{which}margin": margin})
        include(ax, which, ends[np.isfinite(ends)].tolist())


def reveal(ax: Axes) -> None:
    """Give up a log axis of ours that is shared with differences, since it would hide those below zero."""
    for which in "xy":
        if not isinstance(_axis(ax, which).get_major_locator(), _PlainLog):
            continue
        siblings = _sharing(ax, which)
        if len(siblings) > 1 and any(_axis(each, which).get_data_interval()[0] <= 0 for each in siblings):
            ax.set(**{f"{which}scale": "linear"})
    ax.autoscale_view()


@dataclass(frozen=True, eq=False)
class Line:
    """Numbers along the horizontal axis. With a clock they count days, and dates make an axis of dates."""

    values: Array
    clock: Clock | None = None

    @classmethod
    def of_levels(cls, levels: Sequence[Any]) -> "Line | None":
        """Place levels that are numbers or dates, or that spell them."""
        series = pd.Series(list(levels), dtype=object)
        clock = Clock() if all(map(is_date_text, levels)) else clock_of(series)
        if clock is None:
            positions = positions_of(levels)
            return cls(np.array(positions)) if positions else None
        try:
            return cls(clock.days(series, "A level"), clock)
        except GlmInteractError:  # such as the seasons "2019-20" and "2020-21"
            return None

    @property
    def has_dates(self) -> bool:
        return self.clock is not None and not self.clock.is_duration

    @property
    def unit(self) -> str:
        return " (days)" if self.clock and self.clock.is_duration else ""

    def on_axis(self, values: Any) -> Any:
        """Turn our numbers into matplotlib's, whose days may count from another start."""
        return values + dates.date2num(np.datetime64("1970-01-01")) if self.has_dates else values

    def put(self, ax: Axes) -> Array:
        """Set up the axis, and return the values' positions on it."""
        if self.clock and self.has_dates:
            zone = self.clock.zone or UTC
            ax.xaxis_date(zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=8)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        return self.on_axis(self.values)


def prefer_whole_numbers(ax: Axes, x: Array) -> None:
    """Put no tick between years or periods."""
    if not ax.xaxis.have_units() and np.array_equal(x, np.round(x)):
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:z.0f}"))
