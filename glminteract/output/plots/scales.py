"""Axes' scales and limits. Limits follow the data and are never fixed, since the user's axes may be shared."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from glminteract.arrays import Array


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
            return np.maximum(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high), low / 2)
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
    for ax in axes:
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


def positions(ax: Axes, values: Sequence[Any]) -> Array:
    """Place numbers, or text that spells them, on the horizontal axis. Dates make it an axis of dates."""
    if not isinstance(values[0], date | np.datetime64):
        return np.asarray(values, dtype=float)
    moments = pd.DatetimeIndex(values).tz_localize(None).to_numpy()  # the clock's time where the data were taken
    ax.xaxis.update_units(moments)
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return dates.date2num(moments)


def prefer_whole_numbers(ax: Axes, x: Array) -> None:
    """Put no tick between years or periods."""
    if not ax.xaxis.have_units() and np.array_equal(x, np.round(x)):
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:z.0f}"))
