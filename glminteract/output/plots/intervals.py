"""Estimates with their intervals. What is infinite, or zero on a log axis, is an arrow at the panel's edge.

No limit is ever fixed, and an arrow is tied to the edge rather than to a value. So a later plot on shared axes
widens the view, and everything stays visible.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glminteract.arrays import Array
from glminteract.output.plots import scales
from glminteract.output.plots.canvas import GREY

_WIDTH = 1.6  # points
_ARROWS_IN_A_BAND = 4
_ROOM_FOR_ARROWS = 0.15  # of the range, so that one from the outermost value has a length


def _in_order(along: str, value: Any, position: Any) -> tuple[Any, Any]:
    return (value, position) if along == "x" else (position, value)


def _arrow(ax: Axes, along: str, position: float, start: float, edge: int, colour: Any, *, is_estimate: bool) -> None:
    """Draw from `start` to an edge, 0 or 1. Without a finite start, cross the panel; for NaN, draw the head alone."""
    to_edge = ax.get_yaxis_transform() if along == "x" else ax.get_xaxis_transform()
    tail: dict[str, Any]
    if np.isfinite(start):
        tail = {"xytext": _in_order(along, start, position), "textcoords": "data"}
    elif np.isnan(start):
        tail = {"xytext": _in_order(along, 14 * (1 - 2 * edge), 0), "textcoords": "offset points"}
    else:
        tail = {"xytext": _in_order(along, 1 - edge, position), "textcoords": to_edge}
    head = "-|>" if is_estimate else "->"  # a filled head stands for the estimate's own point
    style = {"arrowstyle": head, "color": colour, "linewidth": _WIDTH, "shrinkA": 0, "shrinkB": 0}
    tip = _in_order(along, edge, position)
    ax.annotate(
        "", tip, xycoords=to_edge, arrowprops=style, annotation_clip=False, in_layout=False, gid="arrow", **tail
    )


def _arrows(ax: Axes, along: str, positions: Array, numbers: Array, colour: Any) -> bool:
    estimate, low, high = numbers
    for edge, limit, far, near in ((0, -np.inf, low, high), (1, np.inf, high, low)):
        for row in np.flatnonzero((far == limit) | (estimate == limit)):
            _arrow(ax, along, positions[row], near[row], edge, colour, is_estimate=estimate[row] == limit)
    if not np.isinf(numbers).any():
        return False
    ax.set(**{f"{along}margin": _ROOM_FOR_ARROWS})
    return True


def draw_nulls(ax: Axes, along: str, values: Sequence[float]) -> None:
    """Rule the value that estimates are read against, and dash any further ones."""
    rule = ax.axvline if along == "x" else ax.axhline
    for value in values[:1]:
        rule(value, color=GREY, linewidth=0.8, zorder=0, gid="null")
    for value in values[1:]:
        rule(value, color=GREY, linewidth=0.8, linestyle="--", zorder=0, gid="margin")
    scales.include(ax, along, values)


def off_scale(values: Array, *, is_log: bool) -> Array:
    """Put zero, on a log axis, at minus infinity."""
    values = np.asarray(values, dtype=float)
    return np.where(values <= 0, -np.inf, values) if is_log else values


def draw_points(
    ax: Axes, along: str, positions: Array, numbers: Array, colour: Any, marker: str = "o", *, is_log: bool = False
) -> bool:
    """Draw rows of estimates, low ends and high ends along "x" or "y". Tell whether any needed an arrow."""
    estimate, low, high = off_scale(numbers, is_log=is_log)
    is_bar = np.isfinite(low) & np.isfinite(high)
    bars = ax.hlines if along == "x" else ax.vlines
    bars(positions[is_bar], low[is_bar], high[is_bar], color=colour, linewidth=_WIDTH, gid="interval")
    points = _in_order(along, np.where(np.isfinite(estimate), estimate, np.nan), positions)
    style: dict[str, Any] = {"markersize": 7 if len(positions) <= 60 else 3, "markeredgewidth": 0.6, "zorder": 3}
    ax.plot(*points, marker, color=colour, markeredgecolor=ax.get_facecolor(), gid="estimate", **style)
    for ends in (low, high):
        ax.update_datalim(np.column_stack(_in_order(along, ends, positions)))  # which passes over what is not finite
    return _arrows(ax, along, positions, np.array([estimate, low, high]), colour)


def draw_band(ax: Axes, x: Array, numbers: Array, colour: Any, dashes: Any, *, is_log: bool = False) -> bool:
    """Draw a curve in its band. Where the band has one edge only, a few arrows run from it. Tell whether any do."""
    estimate, low, high = off_scale(numbers, is_log=is_log)
    ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0, gid="interval")
    ax.plot(x, estimate, color=colour, linestyle=dashes, linewidth=1.8, gid="estimate", zorder=3)
    is_open = np.isinf(low) | np.isinf(high)
    if not is_open.any():
        return False
    for ends in (low, high):
        ax.plot(x, np.where(is_open, ends, np.nan), color=colour, linewidth=0.8)
    rows = np.flatnonzero(is_open)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _ARROWS_IN_A_BAND).astype(int))]
    return _arrows(ax, "y", x[rows], np.array([estimate, low, high])[:, rows], colour)
