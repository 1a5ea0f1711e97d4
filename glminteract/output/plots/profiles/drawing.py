"""Draw a `Chart`: its panels, their axes, and each series as points or as a curve."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glminteract.arrays import Array
from glminteract.output.plots import intervals, labels, scales
from glminteract.output.plots.canvas import DASHES, GREY, MARKERS, Canvas, choose_panels, grid_for
from glminteract.output.plots.captions import ARROWS, GAPS, estimate_notes, nulls, panels_note
from glminteract.output.plots.labels import Ticks
from glminteract.output.plots.profiles import data_points
from glminteract.output.plots.profiles.chart import Chart
from glminteract.output.text import phrases

_WIDEST_PANEL, _WIDEST_FIGURE = 11, 13.5  # inches
_MOST_REMARKS = 40  # in one series; more would cover the panel
_CLEARANCE = 9  # points, from a marker or an arrow's tip to its remark


def draw_profiles(chart: Chart, ax: Any) -> Figure:
    description = chart.description
    cells = choose_panels(ax, list(description.scales), chart.n_panels)
    size, shape, ticks = _layout(chart, cells)
    canvas = Canvas(ax, len(cells), size, shape)
    numbers = np.array([chart.values(name) for name in ("estimate", "conf_low", "conf_high")], dtype=float)
    statuses = chart.values("status")
    has_arrows = False
    for place, (each, (scale, panel)) in enumerate(zip(canvas.axes, cells, strict=True)):
        labels.set_title(each, chart.titles[panel], int(size[0] * 11))
        x = _horizontal(each, chart, ticks, size[0])
        if ticks and place < len(cells) - shape[1]:
            each.tick_params(labelbottom=False)
        _vertical(each, chart)
        for series in range(chart.n_series):
            own, status = numbers[:, scale, series, panel], statuses[scale, series, panel]
            if chart.kind == "curves":
                has_arrows |= _curve(each, chart, series, panel, x, own, status)
            else:
                has_arrows |= _points(each, chart, series, x, own, status)
            data = chart.data_of(series, panel)
            if data and scale == len(description.scales) - 1:
                data_points.draw_data(each, chart, series, data, x)
    _label(canvas, chart, cells)
    _legend(canvas, chart)

    notes = estimate_notes(description, chart.table, "Bands" if chart.kind == "curves" else "Bars")
    if has_arrows:
        notes.append(ARROWS)
    if chart.reference is not None:
        notes.append(f"Open point: the reference, {phrases.cell({chart.axis.name: chart.reference})}.")
    return canvas.finish(*notes, data_points.data_note(chart), panels_note(chart.n_panels + chart.n_left_out))


def _layout(chart: Chart, cells: list[tuple[int, int]]) -> tuple[tuple[float, float], tuple[int, int], Ticks | None]:
    """Return each panel's size, the grid, and the levels' names. Panels with many levels are wide, so fewer fit."""
    if len(cells) <= 2:
        width, height = 4.2, 3.3
    elif len(cells) <= 8:
        width, height = 3.4, 2.5
    else:
        width, height = 2.5, 2.0
    rows, columns = grid_for(cells)
    if chart.kind == "curves":
        return (width, height), (rows, columns), None
    width = max(width, min(len(chart.axis.levels) * (0.05 + 0.1 * chart.n_series), _WIDEST_PANEL))
    columns = min(columns, int(_WIDEST_FIGURE // width))
    rows = math.ceil(len(cells) / columns)
    if chart.kind == "events":
        return (width, height), (rows, columns), None
    ticks = Ticks.across(chart.names(chart.axis), width - 0.4)
    return (width, height + (ticks.height - labels.LINE) / rows), (rows, columns), ticks


def _horizontal(ax: Axes, chart: Chart, ticks: Ticks | None, inches: float) -> Array:
    """Set up the horizontal axis, and return each row's position on it."""
    if ticks:
        x = ticks.put(ax.xaxis, inches)
        scales.include(ax, "x", [x.min() - 0.5, x.max() + 0.5])
        ax.set_xmargin(0)
        return x
    assert chart.line
    x = chart.line.put(ax)
    if chart.kind == "curves":
        return x
    scales.include(ax, "x", [x.min(), x.max()])
    scales.prefer_whole_numbers(ax, x)
    if chart.reference is not None:
        x, reference = x[:-1], x[-1]
        ax.axvline(reference, color=GREY, linestyle=":", linewidth=1, zorder=0)
        style: dict[str, Any] = {"markerfacecolor": ax.get_facecolor(), "markersize": 6, "zorder": 4}
        colour = GREY if chart.series else chart.colours[0]
        ax.plot(reference, chart.description.no_effect, "o", color=colour, gid="reference", **style)
    return x


def _vertical(ax: Axes, chart: Chart) -> None:
    if chart.description.is_ratio:
        scales.use_log(ax, "y")
    intervals.draw_nulls(ax, "y", nulls(chart.description))


def _label(canvas: Canvas, chart: Chart, cells: list[tuple[int, int]]) -> None:
    """Give panels of one scale the same limits, and name their axes."""
    description, by_scale = chart.description, canvas.by_scale(cells)
    scales.share(canvas.axes, "x")
    across = phrases.axis_name(chart.axis)
    if chart.line:
        across += chart.line.unit
    if chart.kind == "events" and chart.axis.method == "consecutive":
        across += ", each against the one before"
    for scale, axes in by_scale.items():
        scales.share(axes, "y")
        label = phrases.capital(phrases.axis_label(description, description.scales[scale]))
        if len(by_scale) == 1:
            canvas.label(across, label)
            return
        for each in axes:
            each.set_ylabel(labels.literal(label, 33 if len(cells) == 2 else 24))
    canvas.label(across, "")


def _legend(canvas: Canvas, chart: Chart) -> None:
    if not chart.series:
        return
    handles = []
    for series, colour in enumerate(chart.colours[: chart.n_series]):
        if chart.kind == "curves":
            handles.append(Line2D([], [], color=colour, linestyle=DASHES[series]))
        else:
            handles.append(Line2D([], [], color=colour, marker=MARKERS[series]))
    canvas.legend(handles, chart.names(chart.series), phrases.axis_name(chart.series))


def _remark(ax: Axes, chart: Chart, series: int, note: str) -> None:
    """Say something of a whole series, in the panel's corner."""
    if chart.series:
        note = f"{chart.names(chart.series)[series]}: {note}"
    style: dict[str, Any] = {"color": chart.colours[series], "va": "top", "fontsize": "small"}
    ax.text(0.02, 0.98 - 0.06 * series, labels.literal(note), transform=ax.transAxes, **style)


def _points(ax: Axes, chart: Chart, series: int, x: Array, numbers: Array, status: Array) -> bool:
    """Draw one series as points with bars. Tell whether any needed an arrow."""
    colour, step = chart.colours[series], 1.0
    if chart.kind == "events":
        step = np.diff(np.unique(x)).min()
    x = x + step * chart.dodge(series)
    if chart.kind == "levels" and chart.n_series > 1:  # a line is there to show that profiles are not parallel
        heights = intervals.off_scale(numbers[0], is_log=chart.description.is_ratio)
        ax.plot(x, heights, color=colour, linewidth=1, alpha=0.7)
    if (status == "not_estimable").all():
        _remark(ax, chart, series, GAPS["not_estimable"])
        return False
    _name_gaps(ax, chart, series, x, numbers, status)
    return intervals.draw_points(ax, "y", x, numbers, colour, MARKERS[series], is_log=chart.description.is_ratio)


def _name_gaps(ax: Axes, chart: Chart, series: int, x: Array, numbers: Array, status: Array) -> None:
    """Write each status from its own point or arrow inward, on the side that faces away from the other series."""
    numbers = intervals.off_scale(numbers, is_log=chart.description.is_ratio)
    finite = numbers[np.isfinite(numbers)]
    middle = (finite.min() + finite.max()) / 2 if len(finite) else 0
    side, ha = (1, "left") if chart.dodge(series) > 0 else (-1, "right")
    style: dict[str, Any] = {"rotation": 90, "ha": ha, "fontsize": "x-small", "color": chart.colours[series]}
    for place in np.flatnonzero(np.isin(status, list(GAPS)))[:_MOST_REMARKS]:
        estimate = numbers[0, place]
        rise, va = (-_CLEARANCE, "top") if estimate > middle else (_CLEARANCE, "bottom")
        height, system = estimate, ax.transData
        if np.isinf(estimate):
            height, system = float(estimate > 0), ax.get_xaxis_transform()
        elif np.isnan(estimate):
            height, system, rise, va = 0.5, ax.get_xaxis_transform(), 0, "center"
        text = GAPS[status[place]]
        ax.annotate(text, (x[place], height), (2 * side, rise), system, "offset points", va=va, **style)


def _curve(ax: Axes, chart: Chart, series: int, panel: int, x: Array, numbers: Array, status: Array) -> bool:
    """Draw one series as a curve with its band, over its own range. Tell whether it needed arrows."""
    colour, order = chart.colours[series], np.argsort(x)
    inside = order[chart.is_inside(series, panel)[order]]
    x, numbers, status = x[inside], numbers[:, inside], status[inside]
    gaps = [GAPS[each] for each in status if each in GAPS]
    is_known, is_log = np.isfinite(numbers[0]), chart.description.is_ratio
    if gaps or not len(x):
        note = gaps[0] if gaps else "no rows"
        _remark(ax, chart, series, f"{note} in the gaps" if (status == "ok").any() else note)
    if is_known.sum() == 1:  # as where x is constant within the level
        return intervals.draw_points(ax, "y", x, numbers, colour, is_log=is_log)
    padded = np.pad(is_known, 1)
    is_lone = is_known & ~padded[:-2] & ~padded[2:]  # a line would not show it
    has_arrows = is_lone.any() and intervals.draw_points(
        ax, "y", x[is_lone], numbers[:, is_lone], colour, is_log=is_log
    )
    numbers = np.where(status == "fixed", numbers[0], numbers)  # a band closes where the curve is known
    return intervals.draw_band(ax, x, numbers, colour, DASHES[series], is_log=is_log) or bool(has_arrows)
