"""Interaction plots: cell means over a factor, and curves over a number, with the data."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glminteract.arrays import Array
from glminteract.display import canvas, footnotes, phrases
from glminteract.display.canvas import COLOURS, DASHES, GREY, MARKERS, MOST_PANELS, Canvas
from glminteract.display.charts import Chart, Observed

_MOST_POINTS = 3000  # more rows than this are shown as group means
_BINS = 12
GAPS = {"not_estimable": "not estimable", "separated": "separated"}


def choose_panels(ax: Any, scales: list[str], n_panels: int) -> list[tuple[int, int]]:
    """List the scale and the panel of each Axes. Two scales go side by side only where there is room."""
    n_panels = min(n_panels, MOST_PANELS)
    has_room = n_panels <= 4 if ax is None or isinstance(ax, Figure) else np.size(ax) == 2 * n_panels
    shown = range(len(scales)) if has_room else [len(scales) - 1]
    return [(scale, panel) for panel in range(n_panels) for scale in shown]


def panels_note(n_panels: int) -> str:
    return f"The first {MOST_PANELS} of {n_panels:,} panels." * (n_panels > MOST_PANELS)


def interval_note(description: Any, marks: str) -> str:
    """Say what the intervals are, and what was averaged."""
    intervals = f"{marks}: {footnotes.interval_kind(description)} {footnotes.percent(description)} intervals."
    return " ".join([intervals, *footnotes.averaging_notes(description.averaging)])


def draw_profiles(chart: Chart, ax: Any, *, as_curves: bool) -> Figure:
    description = chart.description
    cells = choose_panels(ax, list(description.scales), len(chart.titles))

    size, shape = _layout(chart, len(cells), len(dict(cells)), as_curves=as_curves)
    sheet = Canvas(ax, len(cells), size, shape)
    values = [chart.values(name) for name in ("estimate", "conf_low", "conf_high", "status")]
    for each, (scale, panel) in zip(sheet.axes, cells, strict=True):
        for series in range(chart.n_series):
            own = [column[scale, series, panel] for column in values]
            (_curve if as_curves else _means)(each, chart, series, panel, *own)
            if scale == len(description.scales) - 1 and (data := chart.data_of(series, panel)):
                _data(each, chart, series, data, as_curves=as_curves)
        _dress(each, chart, chart.titles[panel], as_curves=as_curves)
    for each in () if as_curves else sheet.axes[-sheet.shape[1] :]:
        canvas.name_ticks(each.xaxis, chart.names(chart.axis), max(36, 2 * len(chart.axis.levels)))
    _label(sheet, chart, [scale for scale, _ in cells])
    _legend(sheet, chart, as_curves=as_curves)
    intervals = interval_note(description, "Bands" if as_curves else "Bars")
    return sheet.finish(
        intervals * bool(np.isfinite(values[1]).any()),
        _data_note(chart, as_curves),
        panels_note(len(chart.titles)),
    )


def _layout(chart: Chart, count: int, n_scales: int, *, as_curves: bool) -> tuple[tuple[float, float], Any]:
    """Return each panel's size, and the grid. Panels with many levels are wide, so fewer fit across."""
    width, height = (4.2, 3.3) if count <= 2 else (3.4 if count <= 8 else 2.6, 2.5)
    rows, columns = (count // 2, 2) if n_scales > 1 else canvas.grid_of(count)
    if not as_curves:
        names = chart.names(chart.axis)
        width = max(width, min(len(names) * (0.05 + 0.1 * chart.n_series), 11))
        columns = min(columns, max(int(13.5 // width), 1))
        rows = math.ceil(count / columns)
        height += 0.05 * min(max(map(len, names)), 44) * (sum(map(len, names)) > 36) / rows
    return (width, height), (rows, columns)


def _label(sheet: Canvas, chart: Chart, scales: list[int]) -> None:
    """Give panels of one scale the same limits, and name their axes."""
    description, has_two = chart.description, len(set(scales)) > 1
    for scale in set(scales):
        label = footnotes.capital(phrases.axis_label(description, description.scales[scale]))
        axes = [each for each, own in zip(sheet.axes, scales, strict=True) if own == scale]
        canvas.share(axes, "y")
        for each in axes if has_two else ():
            each.set_ylabel(canvas.literal(label, 33 if len(scales) == 2 else 24))
    canvas.share(sheet.axes, "x")
    sheet.label(chart.axis.name, "" if has_two else label)


def _dress(ax: Axes, chart: Chart, title: str, *, as_curves: bool) -> None:
    description = chart.description
    canvas.set_title(ax, title, 32)
    if description.is_comparison:
        ax.axhline(description.no_effect, color=GREY, linewidth=0.8, zorder=0)
        if description.base is not None:
            canvas.use_log(ax, "y")
    if not as_curves:
        ax.set(xticks=[], xlim=(-0.5, len(chart.axis.levels) - 0.5))


def _legend(sheet: Canvas, chart: Chart, *, as_curves: bool) -> None:
    if chart.series:
        styles = [{"linestyle": DASHES[i]} if as_curves else {"marker": MARKERS[i]} for i in range(chart.n_series)]
        handles = [Line2D([], [], color=colour, **style) for colour, style in zip(COLOURS, styles, strict=False)]
        sheet.legend(handles, chart.names(chart.series), chart.series.name)


def _dodge(chart: Chart, series: int) -> float:
    return (series - (chart.n_series - 1) / 2) * min(0.2, 0.7 / chart.n_series)


def _means(
    ax: Axes, chart: Chart, series: int, _: int, estimate: Array, low: Array, high: Array, status: Array
) -> None:
    x, colour = np.arange(len(estimate)) + _dodge(chart, series), COLOURS[series]
    is_gap = np.isin(status, list(GAPS))
    shown = np.where(is_gap, np.nan, estimate)
    if chart.n_series > 1:  # a line is there to show that profiles are not parallel
        ax.plot(x, shown, color=colour, linewidth=1, alpha=0.7)
    ax.vlines(x, low, high, color=colour, linewidth=1.6, gid="interval")
    ax.plot(
        x,
        shown,
        MARKERS[series],
        color=colour,
        markeredgecolor="white",
        markersize=7,
        gid="estimate",
        zorder=3,
    )
    for place in np.flatnonzero(is_gap):
        ax.axvspan(x[place] - 0.07, x[place] + 0.07, color=colour, alpha=0.1, linewidth=0)
        style: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "center", "fontsize": "x-small"}
        ax.text(x[place], 0.5, GAPS[status[place]], color=colour, transform=ax.get_xaxis_transform(), **style)


def _curve(
    ax: Axes, chart: Chart, series: int, panel: int, estimate: Array, low: Array, high: Array, status: Array
) -> None:
    x, colour = np.asarray(chart.axis.levels, dtype=float), COLOURS[series]
    order = np.argsort(x)
    x, estimate, low, high, status = (values[order] for values in (x, estimate, low, high, status))
    least, greatest = chart.range_of(series, panel)
    inside, is_gap = (x >= least) & (x <= greatest), np.isin(status, list(GAPS))
    shown = np.where(is_gap, np.nan, estimate)
    ax.fill_between(x[inside], low[inside], high[inside], color=colour, alpha=0.18, linewidth=0, gid="interval")
    is_point = np.isfinite(shown[inside]).sum() == 1  # as where x is constant within the level
    style: dict[str, Any] = {"linestyle": DASHES[series], "marker": "o" if is_point else "", "linewidth": 1.8}
    ax.plot(x[inside], shown[inside], color=colour, gid="estimate", zorder=3, **style)
    if is_point:
        ax.vlines(x[inside], low[inside], high[inside], color=colour)
    if is_gap[inside].any() or not inside.any():
        name = f"{chart.names(chart.series)[series]}: " if chart.series else ""
        note = canvas.literal(name + (GAPS[status[inside & is_gap][0]] if inside.any() else "no rows"))
        ax.text(0.02, 0.98 - 0.06 * series, note, color=colour, va="top", fontsize="small", transform=ax.transAxes)


def _is_summarised(chart: Chart) -> bool:
    """Tell whether single rows would say little, because they are all 0 or 1, or too many."""
    assert chart.observed
    y = chart.observed.y
    return len(y) > _MOST_POINTS or bool(np.isin(y, (0, 1)).all())


def _group_means(data: Observed, n_bins: int | None) -> tuple[Array, Array]:
    """Average the rows at each value of x, or in bins with equally many rows."""
    some = data.x[:: len(data.x) // 20_000 + 1]
    edges = np.unique(data.x if n_bins is None else np.quantile(some, np.arange(n_bins) / n_bins))
    bins = np.searchsorted(edges[1:], data.x, side="right")
    totals, x, y = (np.bincount(bins, data.weights * values) for values in (1, data.x, data.y))
    return x[totals > 0] / totals[totals > 0], y[totals > 0] / totals[totals > 0]


def _data(ax: Axes, chart: Chart, series: int, data: Observed, *, as_curves: bool) -> None:
    colour, marker = COLOURS[series], MARKERS[series]
    shift = 0 if as_curves else _dodge(chart, series)
    if _is_summarised(chart):
        x, y = _group_means(data, int(np.clip(len(data.x) // 15, 3, _BINS)) if as_curves else None)
        style: dict[str, Any] = {"s": 20, "facecolors": "none", "edgecolors": colour, "linewidths": 0.9}
        x = x + (0 if as_curves else 0.07)
    else:
        x, y = (
            data.x + (0 if as_curves else np.random.default_rng(series).uniform(-0.06, 0.06, len(data.x))),
            data.y,
        )
        size, alpha = (18, 0.5) if len(x) < 100 else (12, 0.22)
        style = {"s": size, "color": colour, "linewidths": 0, "alpha": alpha}
    ax.scatter(x + shift, y, marker=marker, gid="data", zorder=2, **style)


def _data_note(chart: Chart, as_curves: bool) -> str:
    if not chart.observed:
        return ""
    groups = f"bins of {chart.axis.name}" if as_curves else "each cell"
    note = f"Open points: raw means of the data in {groups}." if _is_summarised(chart) else "Small points: the data."
    numbers = [axis.name for axis in chart.others if axis.is_numeric]
    return note + "".join(f" Rows go with the nearest value of {name}." for name in numbers)
