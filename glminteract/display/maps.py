"""Maps of a design: the rows in each cell, and the coding columns with their products."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from glminteract.arrays import Array
from glminteract.display import canvas, phrases
from glminteract.display.canvas import BLUE, COUNTS, GREY, MOST_PANELS, RED, Canvas
from glminteract.display.profiles import panels_note

_SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "white", BLUE])
_MARKS = {"empty": (GREY, "////"), "separated": (RED, "\\\\\\\\")}
_MOST_WRITTEN = 700  # more cells than this are too small for their numbers


def _tiles(ax: Axes, shades: Array, values: Array, colours: Any, norm: Normalize) -> None:
    """Colour a matrix by its shades, and write its values in it."""
    ax.imshow(shades, cmap=colours, norm=norm, aspect="auto", interpolation="nearest")
    ax.tick_params(which="both", length=0)
    ax.spines[:].set_visible(False)
    if values.size > _MOST_WRITTEN:
        return
    ax.hlines(np.arange(len(values) + 1) - 0.5, -0.5, values.shape[1] - 0.5, color="#DDDDDD", linewidth=0.6)
    ax.vlines(np.arange(values.shape[1] + 1) - 0.5, -0.5, len(values) - 0.5, color="#DDDDDD", linewidth=0.6)
    for (row, column), value in np.ndenumerate(values):
        is_dark = not np.isnan(shade := shades[row, column]) and sum(colours(norm(shade))[:3]) < 1.5
        text = f"{value:z.0f}" if abs(value) >= 100 else f"{round(value, 8):z.2g}"
        ink = "white" if is_dark else "black"
        ax.text(column, row, text, color=ink, ha="center", va="center", fontsize="small")


def draw_cells(tables: Sequence[pd.DataFrame], ax: Any) -> Figure:
    """Map tables of factors, ``n`` and ``status``. Factors after the first two make panels."""
    panels = list(itertools.chain.from_iterable(map(_faces, tables)))
    shown = panels[:MOST_PANELS]
    sizes = np.max([[len(face[name].unique()) for name in face.columns[:2]] for _, face in shown], axis=0)
    sheet = Canvas(ax, len(shown), (min(1.5 + 0.42 * sizes[1], 11), min(1.1 + 0.32 * sizes[0], 9)))
    for each, (title, face) in zip(sheet.axes, shown, strict=True):
        _cells(each, face, max(table["n"].max() for table in tables) if len(tables) == 1 else face["n"].max())
        canvas.set_title(each, title, 30)
    seen = [status for status in _MARKS if any((face["status"] == status).any() for _, face in shown)]
    if seen:
        sheet.legend([Patch(fill=False, edgecolor=_MARKS[s][0], hatch=_MARKS[s][1]) for s in seen], seen)
    return sheet.finish("Rows in each cell.", panels_note(len(panels)))


def _faces(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Cut a table into slices of two factors."""
    factors = list(table.columns[:-2])
    if len(factors) == 1:
        return [
            (
                "",
                pd.concat([table[factors], pd.Series("", table.index, name=""), table[["n", "status"]]], axis=1),
            )
        ]
    if len(factors) == 2:
        return [("", table)]
    groups = table.groupby(factors[2:], sort=False, observed=True)
    return [(phrases.cell(dict(zip(factors[2:], key, strict=True))), face) for key, face in groups]


def _cells(ax: Axes, face: pd.DataFrame, most: float) -> None:
    rows, columns = ([phrases.level(level) for level in face[name].unique().tolist()] for name in face.columns[:2])
    counts, status = (face[name].to_numpy().reshape(len(rows), -1) for name in ("n", "status"))
    _tiles(ax, np.where(status == "ok", counts, np.nan), counts, COUNTS, Normalize(0, most or 1))
    for row, column in np.argwhere(status != "ok")[:2000]:
        colour, hatch = _MARKS[status[row, column]]
        style: dict[str, Any] = {"fill": False, "edgecolor": colour, "hatch": hatch, "alpha": 0.6}
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, gid=status[row, column], **style))
    for text in (text for text in ax.texts if status[text.get_position()[::-1]] != "ok"):
        text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 1.5})
    canvas.name_ticks(ax.yaxis, rows)
    canvas.name_ticks(ax.xaxis, columns, 6 * len(columns) + 8)
    ax.set(ylabel=canvas.literal(face.columns[0], 30), xlabel=canvas.literal(face.columns[1], 30))


def draw_columns(
    rows: Sequence[str], row_title: str, groups: Mapping[str, pd.DataFrame], caption: str, ax: Any
) -> Figure:
    """Draw groups of design columns side by side, each column shaded against its own largest entry."""
    names = [str(name) for group in groups.values() for name in group.columns]
    values = np.hstack([group.to_numpy(float) for group in groups.values()])
    longest = [min(max(map(len, labels), default=0), most) for labels, most in ((rows, 44), (names, 44))]
    size = (
        min(1.4 + 0.07 * longest[0] + 0.45 * len(names), 14),
        min(1 + 0.05 * longest[1] + (0.26 if rows else 0.15) * len(values), 9),
    )
    sheet = Canvas(ax, 1, (max(size[0], 3.5), size[1] + 0.05 * max(map(len, groups))))
    (each,) = sheet.axes
    largest = np.abs(values).max(axis=0)
    _tiles(each, values / np.where(largest > 0, largest, 1), values, _SIGNED, Normalize(-1.35, 1.35))
    canvas.name_ticks(each.xaxis, names, 0)
    canvas.name_ticks(each.yaxis, rows)
    each.set_ylabel(canvas.literal(row_title, 40))
    edges = np.cumsum([0, *(group.shape[1] for group in groups.values())]) - 0.5
    each.vlines(edges[1:-1], -0.5, len(values) - 0.5, color="black", linewidth=1.2)
    room = np.diff(edges) / len(names) * (size[0] - 1) * 13  # in characters
    is_crowded = any(len(title) > width for title, width in zip(groups, room, strict=True))
    top = each.secondary_xaxis("top")
    style: dict[str, Any] = {"rotation": 30, "ha": "left", "rotation_mode": "anchor"} if is_crowded else {}
    top.set_ticks((edges[1:] + edges[:-1]) / 2, [canvas.literal(title, 30) for title in groups], **style)
    top.tick_params(length=0, labelsize="small")
    top.spines[:].set_visible(False)
    return sheet.finish(caption)
