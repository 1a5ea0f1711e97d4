"""The data beside fitted means: single rows where they can be read, and otherwise group means."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glminteract.arrays import Array
from glminteract.output.plots.arrangement import Chart, Observed
from glminteract.output.plots.canvas import COLOURS, MARKERS

_MOST_POINTS = 500  # in an average panel; more would bury the estimates
_BINS = 12


def _is_summarised(chart: Chart) -> bool:
    """Tell whether single rows would say little, because they are all 0 or 1, or too many."""
    assert chart.observed
    y = chart.observed.y
    return len(y) > _MOST_POINTS * len(chart.titles) or bool(np.isin(y, (0, 1)).all())


def _group_means(data: Observed, n_bins: int | None) -> tuple[Array, Array]:
    """Average the rows at each value of x, or in bins with equally many rows."""
    some = data.x[:: len(data.x) // 20_000 + 1]
    edges = np.unique(data.x if n_bins is None else np.quantile(some, np.arange(n_bins) / n_bins))
    bins = np.searchsorted(edges[1:], data.x, side="right")
    totals, x, y = (np.bincount(bins, data.weights * values) for values in (1, data.x, data.y))
    return x[totals > 0] / totals[totals > 0], y[totals > 0] / totals[totals > 0]


def draw_data(ax: Axes, chart: Chart, series: int, data: Observed, *, as_curves: bool) -> None:
    colour, marker = COLOURS[series], MARKERS[series]
    shift = 0 if as_curves else chart.dodge(series)
    if _is_summarised(chart):
        x, y = _group_means(data, int(np.clip(len(data.x) // 15, 3, _BINS)) if as_curves else None)
        style: dict[str, Any] = {"s": 20, "facecolors": "none", "edgecolors": colour, "linewidths": 0.9}
        x = x + (0 if as_curves else 0.07)
    else:
        jitter = 0 if as_curves else np.random.default_rng(series).uniform(-0.06, 0.06, len(data.x))
        x, y = data.x + jitter, data.y
        size, alpha = (18, 0.5) if len(x) < 100 else (12, 0.22)
        style = {"s": size, "color": colour, "linewidths": 0, "alpha": alpha}
    ax.scatter(x + shift, y, marker=marker, gid="data", zorder=2, **style)


def data_note(chart: Chart, *, as_curves: bool) -> str:
    if not chart.observed:
        return ""
    groups = f"bins of {chart.axis.name}" if as_curves else "each cell"
    note = f"Open points: raw means of the data in {groups}." if _is_summarised(chart) else "Small points: the data."
    numbers = [axis.name for axis in chart.others if axis.is_numeric]
    return note + "".join(f" Rows go with the nearest value of {name}." for name in numbers)
