"""Forest plots of slopes, contrasts and coefficients, and volcano plots across many responses."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.display import canvas, footnotes, phrases
from glminteract.display.canvas import BLUE, GREY, MOST_PANELS, RED, Canvas
from glminteract.display.description import Axis, Description
from glminteract.display.profiles import GAPS, choose_panels, interval_note, panels_note

MOST_ROWS = 50


def combinations(description: Description, axes: Sequence[Axis], *, named: bool, most: int | None = None) -> list[str]:
    """Label each combination of the axes' levels."""
    parts = [
        [
            f"{axis.name}{':' if axis.method else ' ='} " * named + phrases.level(level)
            for level in phrases.labels(description, axis)
        ]
        for axis in axes
    ]
    return [", ".join(each) for each in itertools.islice(itertools.product(*parts), most)]


def _split(description: Description) -> tuple[list[int], list[int]]:
    """Choose the axes that make panels, and those that make rows."""
    places = list(range(len(description.axes)))
    if description.quantity == "additive":
        return places[-1:], places[:-1]
    rows = [place for place in places if description.axes[place].method] or places[:1]
    if np.prod([len(description.axes[place].levels) for place in rows]) == 1:
        return [], places
    return [place for place in places if place not in rows], rows


def draw_forest(description: Description, table: pd.DataFrame, ax: Any) -> Figure:
    outer, inner = _split(description)
    panel_axes, row_axes = ([description.axes[place] for place in places] for places in (outer, inner))
    titles = combinations(description, panel_axes, named=description.quantity != "additive")
    shape = [len(axis.levels) for axis in description.axes]
    rows = np.arange(len(table)).reshape(-1, *shape).transpose(0, *(place + 1 for place in [*outer, *inner]))
    rows = rows.reshape(len(description.scales), len(titles), -1)
    # Every panel keeps the same rows, so that they can be read across.
    strength = table["statistic"].abs().fillna(-1).to_numpy()[rows].max(axis=(0, 1))
    kept = np.sort(np.argsort(-strength, kind="stable")[:MOST_ROWS])
    names = combinations(description, row_axes, named=False)
    names = [names[row] for row in kept]
    cells = choose_panels(ax, list(description.scales), len(titles))
    scales = sorted({scale for scale, _ in cells})
    grid = (len(cells) // 2, 2) if scales[1:] else canvas.grid_of(len(cells))
    longest = max(map(len, names))
    width = (3.8 if len(cells) == 1 else 3.1) + min(longest, 44) * 0.07 / grid[1]
    height = 1.1 + len(names) * (0.22 + 0.12 * min(longest // 44, 2))
    sheet = Canvas(ax, len(cells), (width, height), grid)
    for place, (each, (scale, panel)) in enumerate(zip(sheet.axes, cells, strict=True)):
        _forest(each, description, table.iloc[rows[scale, panel, kept]], titles[panel])
        canvas.name_ticks(each.yaxis, names)
        each.tick_params(axis="y", length=0, labelleft=not place % grid[1])
        if not place % grid[1]:
            each.set_ylabel(canvas.literal(", ".join(axis.name for axis in row_axes), int(height * 10)))
        if place >= len(cells) - grid[1]:
            label = phrases.axis_label(description, description.scales[scale])
            each.set_xlabel(canvas.literal(footnotes.capital(label), 48 if len(cells) == 1 else 34))
    for scale in scales if description.quantity != "additive" else ():
        canvas.share([each for each, cell in zip(sheet.axes, cells, strict=True) if cell[0] == scale], "x")
    strongest = f"The {MOST_ROWS} strongest of {len(strength):,} rows." * (len(strength) > MOST_ROWS)
    intervals = interval_note(description, "Bars") * bool(table["conf_low"].notna().any())
    return sheet.finish(intervals, strongest, panels_note(len(titles)))


def _forest(ax: Axes, description: Description, rows: pd.DataFrame, title: str) -> None:
    y, is_gap = np.arange(len(rows)), rows["status"].isin(GAPS).to_numpy()
    estimate, low, high = (rows[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
    ax.plot(np.where(is_gap, np.nan, estimate), y, "o", color=BLUE, markersize=5.5, gid="estimate")
    if description.is_comparison:
        is_index = description.quantity == "additive" and title == "synergy_index"
        null = 1.0 if is_index else description.no_effect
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
        ax.text(0.02, place, note, color=RED, va="center", fontsize="small", transform=ax.get_yaxis_transform())
    ax.set(xlim=limits, ylim=(len(rows) - 0.4, -0.6))
    ax.grid(axis="y", alpha=0.25, linewidth=0.5)
    ax.spines["left"].set_visible(False)
    if not is_log:
        ax.locator_params(axis="x", nbins=5)
    canvas.set_title(ax, title, 34)


def draw_volcano(description: Description, table: pd.DataFrame, n_responses: int, ax: Any) -> Figure:
    titles = combinations(description, description.axes, named=True, most=MOST_PANELS)
    sheet = Canvas(ax, len(titles), (4.6, 3.8) if len(titles) == 1 else (3.4, 3.0))
    for place, (each, title) in enumerate(zip(sheet.axes, titles, strict=True)):
        _volcano(each, description, table.iloc[place * n_responses : (place + 1) * n_responses])
        canvas.set_title(each, title)
    canvas.share(sheet.axes, "y")
    sheet.label(footnotes.capital(phrases.axis_label(description, "link")), "\N{MINUS SIGN}log₁₀ p")
    method = footnotes.ADJUSTMENTS.get(description.adjust or "")
    rule = f"p < {1 - description.level:.3g}" + (f" after {method} adjustment" if method else "")
    return sheet.finish(f"Coloured: {rule}.", panels_note(len(table) // n_responses))


def _volcano(ax: Axes, description: Description, rows: pd.DataFrame) -> None:
    x, y = rows["estimate"].to_numpy(), -np.log10(np.maximum(rows["p_value"].to_numpy(), 1e-300))
    is_clear = rows["p_adjusted"].to_numpy() < 1 - description.level
    colours = np.where(is_clear, np.where(x > description.no_effect, 1, 2), 0)
    with np.errstate(divide="ignore"):
        shown = canvas.thin(x if description.base is None else np.log(x), y)
    for kind, colour in enumerate((GREY, RED, BLUE)):
        own = shown[colours[shown] == kind]
        style: dict[str, Any] = {"s": 12 if kind else 7, "alpha": 0.85 if kind else 0.45, "linewidths": 0}
        ax.scatter(x[own], y[own], color=colour, gid="estimate", rasterized=len(own) > 5000, **style)
    ax.axvline(description.no_effect, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(0.08)
    if description.base is not None:
        canvas.use_log(ax, "x")
    strongest = shown[np.argsort(-y[shown])[:8]]
    name_points(ax, x[strongest], y[strongest], rows["response"].iloc[strongest].tolist())


def name_points(ax: Axes, x: Array, y: Array, names: Sequence[Any]) -> None:
    """Label points in order, passing over those whose label would cover an earlier one."""
    ax.autoscale_view()
    spots = (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))
    taken: list[Array] = []
    for point, spot, name in zip(zip(x, y, strict=True), spots, names, strict=True):
        if not any((np.abs(spot - other) < (0.3, 0.045)).all() for other in taken):
            taken.append(spot)
            side, shift = ("right", -4) if spot[0] > 0.5 else ("left", 4)
            style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "x-small", "va": "center"}
            ax.annotate(canvas.literal(name, 20), point, (shift, 0), ha=side, **style)
