"""Forest plots of slopes, contrasts and coefficients."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.effects.description import Axis, Description
from glminteract.output.plots import intervals, labels, scales
from glminteract.output.plots.canvas import RED, Canvas, choose_panels, grid_for
from glminteract.output.plots.captions import ARROWS, estimate_notes, nulls, panels_note
from glminteract.output.plots.labels import Ticks
from glminteract.output.text import phrases

_MOST_ROWS = 50


def _split(description: Description) -> tuple[list[int], list[int]]:
    """Choose the axes that make panels, and those that make rows."""
    axes = description.axes
    places = list(range(len(axes)))
    if description.quantity == "additive":
        return places[-1:], places[:-1]
    if description.origin is not None:
        return [], places
    rows = [place for place in places if axes[place].method] or places[:1]
    others = [place for place in places if place not in rows]
    if others and math.prod(len(axes[place].levels) for place in rows) == 1:
        return rows, others  # a lone contrast becomes the title
    return others, rows


def _row_names(description: Description, axes: Sequence[Axis], rows: Array) -> list[str]:
    """Name some combinations of the axes. Long names get a line for each axis, so that none is cut off."""
    if not axes:
        return [""]
    places = np.unravel_index(rows, [len(axis.levels) for axis in axes])
    columns = []
    for axis, own in zip(axes, places, strict=True):
        names = phrases.names(description, axis)
        columns.append([names[place] for place in own])
    joint = ","
    if len(axes) > 1 and all(axis.method for axis in axes):
        joint = " by"
        columns = [[f"({name})" for name in column] for column in columns]
    is_long = sum(max(map(len, column)) + 4 for column in columns) > labels.WIDEST
    joint += "\n" if is_long else " "
    return [joint.join(names) for names in zip(*columns, strict=True)]


def _strongest(table: pd.DataFrame, rows: Array) -> Array:
    """Choose the same rows for every panel, so that they can be read across."""
    strength = table["statistic"].abs().fillna(-1).to_numpy()[rows].max(axis=(0, 1))
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_ROWS])


def draw_forest(description: Description, table: pd.DataFrame, ax: Any, colour: Any) -> Figure:
    outer, inner = _split(description)
    panel_axes = [description.axes[place] for place in outer]
    row_axes = [description.axes[place] for place in inner]
    is_additive = description.quantity == "additive"
    if is_additive:
        titles = [phrases.MEASURES[name] for name in panel_axes[0].levels]
        if description.across_groups:
            titles = [f"{title}: {phrases.between_groups(description)}" for title in titles]
    else:
        titles = phrases.titles(description, panel_axes)

    # The table's rows, by scale, panel and row of the panel.
    rows = np.arange(len(table)).reshape(-1, *description.shape)
    rows = rows.transpose(0, *(place + 1 for place in [*outer, *inner]))
    rows = rows.reshape(len(description.scales), len(titles), -1)
    kept = _strongest(table, rows)
    ticks = Ticks.down(_row_names(description, row_axes, kept))

    cells = choose_panels(ax, list(description.scales), len(titles))
    grid = grid_for(cells)
    width, characters = (3.8, 46) if len(cells) == 1 else (3.1, 35)
    height = 1.0 + len(kept) * (0.1 + ticks.height)
    canvas = Canvas(ax, len(cells), (width + ticks.width / grid[1], height), grid)
    has_arrows = False
    for place, (each, (scale, panel)) in enumerate(zip(canvas.axes, cells, strict=True)):
        lines = nulls(description)
        if is_additive and not description.hypothesis and panel_axes[0].levels[panel] == "synergy_index":
            lines = [1.0]
        shown = table.iloc[rows[scale, panel, kept]]
        has_arrows |= draw_rows(each, shown, ticks.put(each.yaxis), None, colour, is_log=description.is_ratio)
        intervals.draw_nulls(each, "x", lines)
        is_first = place % grid[1] == 0
        each.tick_params(axis="y", labelleft=is_first)
        if is_first:
            each.set_ylabel(labels.literal(", ".join(map(phrases.axis_name, row_axes)), int(height * 10)))
        if is_additive:
            each.set_xlabel(titles[panel])
            continue
        labels.set_title(each, titles[panel], characters)
        if place >= len(cells) - grid[1]:
            label = phrases.axis_label(description, description.scales[scale])
            each.set_xlabel(labels.literal(phrases.capital(label), characters))
    if not is_additive:
        for axes in canvas.by_scale(cells).values():
            scales.share(axes, "x")

    notes = estimate_notes(description, table, "Bars")
    if has_arrows:
        notes.append(ARROWS)
    if rows.shape[2] > _MOST_ROWS:
        notes.append(f"The {_MOST_ROWS} strongest of {rows.shape[2]:,} rows.")
    return canvas.finish(*notes, panels_note(len(titles)))


def draw_rows(ax: Axes, rows: pd.DataFrame, y: Array, null: float | None, colour: Any, *, is_log: bool) -> bool:
    """Draw a result table's rows at heights that run downward. Tell whether any needed an arrow."""
    if is_log:
        scales.use_log(ax, "x")
    elif ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)
    numbers = rows[["estimate", "conf_low", "conf_high"]].to_numpy(float).T
    has_arrows = intervals.draw_points(ax, "x", y, numbers, colour, is_log=is_log)
    if null is not None:
        intervals.draw_nulls(ax, "x", [null])
    for height, status, estimate, low in zip(y, rows["status"], *numbers[:2], strict=True):
        if status in phrases.STATUSES:
            is_drawn = not (np.isnan(estimate) and np.isnan(low))
            _remark(ax, height, phrases.STATUSES[status], is_drawn=is_drawn, is_right=estimate == np.inf)
    scales.include(ax, "y", [y.min() - 0.6, y.max() + 0.6])
    ax.set_ymargin(0)
    ax.yaxis.set_inverted(True)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", alpha=0.25, linewidth=0.5)
    ax.spines["left"].set_visible(False)
    return has_arrows


def _remark(ax: Axes, height: float, text: str, *, is_drawn: bool, is_right: bool) -> None:
    """Write a row's status at one side: on its line if that is empty, and otherwise just above."""
    style: dict[str, Any] = {"color": RED, "fontsize": "x-small", "textcoords": "offset points", "va": "center"}
    edge, inward, style["ha"] = (1, -12, "right") if is_right else (0, 12, "left")
    offset = (inward, 7 if is_drawn else 0)
    ax.annotate(text, (edge, height), offset, xycoords=ax.get_yaxis_transform(), annotation_clip=False, **style)
