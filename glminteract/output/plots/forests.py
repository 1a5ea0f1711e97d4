"""Forest plots of slopes, contrasts and coefficients."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.effects.description import Axis, Description
from glminteract.output.plots import canvas, labels
from glminteract.output.plots.canvas import BLUE, GREY, RED, Canvas
from glminteract.output.plots.captions import GAPS, interval_note, panels_note
from glminteract.output.plots.labels import Ticks
from glminteract.output.text import phrases

MOST_ROWS = 50
_MEASURES = {"reri": "RERI", "attributable_proportion": "Attributable proportion", "synergy_index": "Synergy index"}


def _split(description: Description) -> tuple[list[int], list[int]]:
    """Choose the axes that make panels, and those that make rows."""
    places = list(range(len(description.axes)))
    if description.quantity == "additive":
        return places[-1:], places[:-1]
    rows = [place for place in places if description.axes[place].method] or places[:1]
    if np.prod([len(description.axes[place].levels) for place in rows]) == 1:
        rows = [place for place in places if place not in rows] or rows  # a lone contrast becomes the title
    return [place for place in places if place not in rows], rows


def _row_names(description: Description, axes: Sequence[Axis], rows: Sequence[int]) -> list[str]:
    """Name some combinations of the axes. Long names get a line for each axis, so that none is cut off."""
    is_crossed = len(axes) > 1 and all(axis.method for axis in axes)
    entries = [[f"({name})" if is_crossed else name for name in phrases.names(description, axis)] for axis in axes]
    cells = list(itertools.product(*entries))
    is_long = sum(max(map(len, each)) + 4 for each in entries) > labels.WIDEST
    joint = (" by" if is_crossed else ",") + ("\n" if is_long else " ")
    return [joint.join(cells[row]) for row in rows]


def draw_forest(description: Description, table: pd.DataFrame, ax: Any) -> Figure:
    outer, inner = _split(description)
    panel_axes, row_axes = ([description.axes[place] for place in places] for places in (outer, inner))
    is_additive = description.quantity == "additive"
    titles = (
        [_MEASURES[name] for name in panel_axes[0].levels] if is_additive else phrases.titles(description, panel_axes)
    )
    shape = [len(axis.levels) for axis in description.axes]
    rows = np.arange(len(table)).reshape(-1, *shape).transpose(0, *(place + 1 for place in [*outer, *inner]))
    rows = rows.reshape(len(description.scales), len(titles), -1)
    # Every panel keeps the same rows, so that they can be read across.
    strength = table["statistic"].abs().fillna(-1).to_numpy()[rows].max(axis=(0, 1))
    kept = np.sort(np.argsort(-strength, kind="stable")[:MOST_ROWS])
    ticks = Ticks.down(_row_names(description, row_axes, kept.tolist()))
    cells = canvas.choose_panels(ax, list(description.scales), len(titles))
    scales = sorted({scale for scale, _ in cells})
    grid = (len(cells) // 2, 2) if scales[1:] else canvas.grid_of(len(cells))
    width = (3.8 if len(cells) == 1 else 3.1) + ticks.width / grid[1]
    height = 1.0 + len(kept) * (0.1 + ticks.height)
    sheet = Canvas(ax, len(cells), (width, height), grid)
    for place, (each, (scale, panel)) in enumerate(zip(sheet.axes, cells, strict=True)):
        null = 1.0 if titles[panel] == _MEASURES["synergy_index"] else description.no_effect
        _forest(each, description, table.iloc[rows[scale, panel, kept]], null)
        ticks.put(each.yaxis)
        each.tick_params(axis="y", length=0, labelleft=not place % grid[1])
        labels.set_title(each, "" if is_additive else titles[panel], 44 if len(cells) == 1 else 34)
        if not place % grid[1]:
            each.set_ylabel(labels.literal(", ".join(axis.name for axis in row_axes), int(height * 10)))
        if is_additive or place >= len(cells) - grid[1]:
            label = titles[panel] if is_additive else phrases.axis_label(description, description.scales[scale])
            each.set_xlabel(labels.literal(phrases.capital(label), 48 if len(cells) == 1 else 36))
    for scale in () if is_additive else scales:
        canvas.share([each for each, cell in zip(sheet.axes, cells, strict=True) if cell[0] == scale], "x")
    strongest = f"The {MOST_ROWS} strongest of {len(strength):,} rows." * (len(strength) > MOST_ROWS)
    intervals = interval_note(description, "Bars") * bool(table["conf_low"].notna().any())
    return sheet.finish(intervals, strongest, panels_note(len(titles)))


def _forest(ax: Axes, description: Description, rows: pd.DataFrame, null: float) -> None:
    y, is_gap = np.arange(len(rows)), rows["status"].isin(GAPS).to_numpy()
    estimate, low, high = (rows[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
    ax.plot(np.where(is_gap, np.nan, estimate), y, "o", color=BLUE, markersize=5.5, gid="estimate")
    if description.is_comparison:
        ax.plot([null, null], [-0.6, len(rows) - 0.4], color=GREY, linewidth=0.8, zorder=0, gid="null")
    is_log = description.is_comparison and description.base is not None
    ends = np.concatenate([low, high])
    ends = ends[np.isfinite(ends) & ((ends > 0) | (not is_log))]
    ax.update_datalim(np.column_stack([ends, 0 * ends]))
    ax.autoscale_view()
    if is_log:
        canvas.use_log(ax, "x")
    limits = ax.get_xlim()  # one-sided intervals run to the edge
    ax.hlines(y, np.clip(low, *limits), np.clip(high, *limits), color=BLUE, linewidth=1.6, gid="interval")
    for place in np.flatnonzero(is_gap | (rows["status"] == "fixed").to_numpy()).tolist():
        note = GAPS.get(rows["status"].iloc[place], "fixed")
        style: dict[str, Any] = {"color": RED, "va": "center", "fontsize": "small"}
        box = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1.5}
        ax.text(0.02, place, note, bbox=box, transform=ax.get_yaxis_transform(), **style)
    ax.set(xlim=limits, ylim=(len(rows) - 0.4, -0.6))
    ax.grid(axis="y", alpha=0.25, linewidth=0.5)
    ax.spines["left"].set_visible(False)
    if not is_log:
        ax.locator_params(axis="x", nbins=5)
