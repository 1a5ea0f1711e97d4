"""Interaction plots: cell means over a factor, and curves over a number."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glminteract.arrays import Array
from glminteract.output.plots import canvas, data_points, labels
from glminteract.output.plots.arrangement import Chart
from glminteract.output.plots.canvas import COLOURS, DASHES, GREY, MARKERS, Canvas
from glminteract.output.plots.captions import GAPS, interval_note, panels_note
from glminteract.output.plots.labels import Ticks
from glminteract.output.text import phrases


def draw_profiles(chart: Chart, ax: Any, *, as_curves: bool) -> Figure:
    description = chart.description
    cells = canvas.choose_panels(ax, list(description.scales), len(chart.titles))
    size, shape, ticks = _layout(chart, len(cells), len(dict(cells)), as_curves=as_curves)
    sheet = Canvas(ax, len(cells), size, shape)
    values = [chart.values(name) for name in ("estimate", "conf_low", "conf_high", "status")]
    for each, (scale, panel) in zip(sheet.axes, cells, strict=True):
        for series in range(chart.n_series):
            own = [column[scale, series, panel] for column in values]
            if as_curves:
                _curve(each, chart, series, panel, *own)
            else:
                _means(each, chart, series, *own)
            if scale == len(description.scales) - 1 and (data := chart.data_of(series, panel)):
                data_points.draw_data(each, chart, series, data, as_curves=as_curves)
        _dress(each, chart, chart.titles[panel], as_curves=as_curves)
    if ticks:
        for each in sheet.axes[-sheet.shape[1] :]:
            ticks.put(each.xaxis, size[0])
    _label(sheet, chart, [scale for scale, _ in cells])
    _legend(sheet, chart, as_curves=as_curves)
    intervals = interval_note(description, "Bands" if as_curves else "Bars")
    return sheet.finish(
        intervals * bool(np.isfinite(values[1]).any()),
        data_points.data_note(chart, as_curves=as_curves),
        panels_note(len(chart.titles)),
    )


def _layout(
    chart: Chart, count: int, n_scales: int, *, as_curves: bool
) -> tuple[tuple[float, float], tuple[int, int], Ticks | None]:
    """Return each panel's size, the grid, and the levels' names. Panels with many levels are wide, so fewer fit."""
    width, height = (4.2, 3.3) if count <= 2 else (3.4, 2.5) if count <= 8 else (2.5, 2.0)
    rows, columns = (count // 2, 2) if n_scales > 1 else canvas.grid_of(count)
    if as_curves:
        return (width, height), (rows, columns), None
    names = chart.names(chart.axis)
    width = max(width, min(len(names) * (0.05 + 0.1 * chart.n_series), 11))
    columns = min(columns, max(int(13.5 // width), 1))
    rows, ticks = math.ceil(count / columns), Ticks.across(names, width - 0.4)
    return (width, height + (ticks.height - labels.LINE) / rows), (rows, columns), ticks


def _label(sheet: Canvas, chart: Chart, scales: list[int]) -> None:
    """Give panels of one scale the same limits, and name their axes."""
    description, has_two = chart.description, len(set(scales)) > 1
    for scale in set(scales):
        label = phrases.capital(phrases.axis_label(description, description.scales[scale]))
        axes = [each for each, own in zip(sheet.axes, scales, strict=True) if own == scale]
        canvas.share(axes, "y")
        for each in axes if has_two else ():
            each.set_ylabel(labels.literal(label, 33 if len(scales) == 2 else 24))
    canvas.share(sheet.axes, "x")
    sheet.label(chart.axis.name, "" if has_two else label)


def _dress(ax: Axes, chart: Chart, title: str, *, as_curves: bool) -> None:
    description = chart.description
    labels.set_title(ax, title, 32)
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


def _means(ax: Axes, chart: Chart, series: int, estimate: Array, low: Array, high: Array, status: Array) -> None:
    x, colour = np.arange(len(estimate)) + chart.dodge(series), COLOURS[series]
    is_gap = np.isin(status, list(GAPS))
    shown = np.where(is_gap, np.nan, estimate)
    if chart.n_series > 1:  # a line is there to show that profiles are not parallel
        ax.plot(x, shown, color=colour, linewidth=1, alpha=0.7)
    ax.vlines(x, low, high, color=colour, linewidth=1.6, gid="interval")
    rim = ax.get_facecolor()
    ax.plot(x, shown, MARKERS[series], color=colour, markeredgecolor=rim, markersize=7, gid="estimate", zorder=3)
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
        note = labels.literal(name + (GAPS[status[inside & is_gap][0]] if inside.any() else "no rows"))
        ax.text(0.02, 0.98 - 0.06 * series, note, color=colour, va="top", fontsize="small", transform=ax.transAxes)
