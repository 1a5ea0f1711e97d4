"""The data beside fitted means: single rows where they can be read, and otherwise group means."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glminteract.arrays import Array
from glminteract.effects.curves.observed import Observed
from glminteract.effects.curves.tracing import thinned
from glminteract.output.plots.canvas import MARKERS
from glminteract.output.plots.profiles.chart import Chart

_MOST_POINTS = 500  # in an average panel; more would bury the estimates
_FEWEST_BINS, _MOST_BINS, _ROWS_IN_A_BIN = 3, 12, 15
_JITTER = 0.06  # of the distance between levels


def _is_summarised(chart: Chart) -> bool:
    """Tell whether single rows would say little, because they are all 0 or 1, or too many."""
    assert chart.observed
    y = chart.observed.y
    return chart.observed.are_means or len(y) > _MOST_POINTS * chart.n_panels or bool(np.isin(y, (0, 1)).all())


def _bins(x: Array) -> Array:
    """Cut a number into bins with equally many rows."""
    count = int(np.clip(len(x) // _ROWS_IN_A_BIN, _FEWEST_BINS, _MOST_BINS))
    edges = np.unique(np.quantile(thinned(x), np.arange(count) / count))
    return np.searchsorted(edges[1:], x, side="right")


def _group_means(x: Array, data: Observed, groups: Array) -> tuple[Array, Array]:
    totals = np.bincount(groups, data.weights)
    used = totals > 0
    x_sums, y_sums = np.bincount(groups, data.weights * x), np.bincount(groups, data.weights * data.y)
    return x_sums[used] / totals[used], y_sums[used] / totals[used]


def draw_data(ax: Axes, chart: Chart, series: int, data: Observed, positions: Array) -> None:
    """Draw the rows of one series. `positions` are those of a factor's levels."""
    colour, is_curve = chart.colours[series], chart.kind == "curves"
    y = data.y
    if chart.line:
        x = chart.line.on_axis(data.x)
    else:
        x = positions[data.x] + chart.dodge(series)
    style: dict[str, Any]
    if _is_summarised(chart):
        style = {"s": 20, "facecolors": "none", "edgecolors": colour, "linewidths": 0.9}
        if is_curve:
            x, y = _group_means(x, data, _bins(x))
        else:
            x, y = _group_means(x + _JITTER, data, data.x)  # beside the estimate, which is often the same
    else:
        size, alpha = (18, 0.5) if len(x) < 100 else (12, 0.22)
        style = {"s": size, "color": colour, "linewidths": 0, "alpha": alpha}
        if not is_curve:
            x = x + np.random.default_rng(series).uniform(-_JITTER, _JITTER, len(x))
    if data.back:
        y = data.back(y)
    ax.scatter(x, y, marker=MARKERS[series], gid="data", zorder=2, **style)


def data_note(chart: Chart) -> str:
    if not chart.observed:
        return ""
    notes = ["Small points: the data."]
    if _is_summarised(chart):
        kind = "weighted" if chart.observed.is_weighted else "raw"
        groups = f"bins of {chart.axis.name}" if chart.kind == "curves" else "each cell"
        back = ", transformed back" if chart.observed.back else ""
        notes = [f"Open points: {kind} means of the data in {groups}{back}."]
    for axis in chart.others:
        if axis.is_numeric:
            notes.append(f"Rows go with the nearest value of {axis.name}.")
    return " ".join(notes)
