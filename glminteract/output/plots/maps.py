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
from glminteract.output.plots import labels
from glminteract.output.plots.canvas import BLUE, COUNTS, GREY, RED, Canvas
from glminteract.output.plots.captions import MOST_PANELS, panels_note
from glminteract.output.plots.labels import Ticks
from glminteract.output.text import phrases

_SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "white", BLUE])
_MARKS = {"empty": (GREY, "////"), "separated": (RED, "\\\\\\\\")}
_MOST_WRITTEN = (36, 26)  # with more rows or columns, the cells are too small for their numbers
_MOST_HATCHED = 2000
_DARK = 1.6  # a sum of red, green and blue below which black text is hard to read
_NOISE_DECIMALS = 8  # a polynomial coding's zero is 1e-17


def _entry(value: float) -> str:
    if abs(value) >= 100:
        text = f"{value:z.0f}"
    else:
        text = f"{round(value, _NOISE_DECIMALS):z.2g}"
    return text.replace("-", "\N{MINUS SIGN}")


def _tiles(ax: Axes, shades: Array, values: Array, colours: Any, norm: Normalize) -> None:
    """Colour a matrix by its shades, and write its values in it."""
    ax.set_facecolor("white")
    ax.imshow(shades, cmap=colours, norm=norm, aspect="auto", interpolation="nearest")
    ax.tick_params(which="both", length=0)
    ax.spines[:].set_visible(False)
    if np.greater(values.shape, _MOST_WRITTEN).any():
        return
    ax.hlines(np.arange(len(values) + 1) - 0.5, -0.5, values.shape[1] - 0.5, color="#DDDDDD", linewidth=0.6)
    ax.vlines(np.arange(values.shape[1] + 1) - 0.5, -0.5, len(values) - 0.5, color="#DDDDDD", linewidth=0.6)
    for (row, column), value in np.ndenumerate(values):
        shade, ink = shades[row, column], "black"
        if not np.isnan(shade) and sum(colours(norm(shade))[:3]) < _DARK:
            ink = "white"
        ax.text(column, row, _entry(value), color=ink, ha="center", va="center", fontsize="small")


def draw_cells(tables: Sequence[pd.DataFrame], ax: Any) -> Figure:
    """Map tables of factors, ``n`` and ``status``. Factors after the first two make panels."""
    panels = list(itertools.chain.from_iterable(map(_faces, tables)))
    shown = panels[:MOST_PANELS]
    sides = [Ticks.down(_levels(face, 0)) for _, face in shown]
    across = [_levels(face, 1) for _, face in shown]
    width = min(0.5 * max(map(len, across)) + 0.6, 10)
    bottoms = [Ticks.across(names, width) for names in across]
    height = min(max(len(side.texts) * (0.16 + side.height) for side in sides), 9)
    size = width + 0.5 + max(side.width for side in sides), height + 0.7 + max(each.height for each in bottoms)
    canvas = Canvas(ax, len(shown), size)
    for each, (title, face), side, bottom in zip(canvas.axes, shown, sides, bottoms, strict=True):
        whole = tables[0] if len(tables) == 1 else face  # the faces of one table share their shades
        _cells(each, face, len(side.texts), whole["n"].max())
        side.put(each.yaxis, height)
        bottom.put(each.xaxis, width)
        labels.set_title(each, title, 30)
    seen = {}
    for status, (colour, hatch) in _MARKS.items():
        if any((face["status"] == status).any() for _, face in shown):
            seen[status] = Patch(fill=False, edgecolor=colour, hatch=hatch)
    if seen:
        canvas.legend(list(seen.values()), list(seen))
    return canvas.finish("Rows in each cell.", panels_note(len(panels)))


def _faces(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Cut a table into slices of two factors."""
    factors = list(table.columns[:-2])
    if len(factors) == 1:
        return [("", table.assign(**{"": ""})[[*factors, "", "n", "status"]])]
    if len(factors) == 2:
        return [("", table)]
    groups = table.groupby(factors[2:], sort=False, observed=True)
    return [(phrases.cell(dict(zip(factors[2:], key, strict=True))), face) for key, face in groups]


def _levels(face: pd.DataFrame, place: int) -> list[str]:
    return [phrases.level(level) for level in face.iloc[:, place].unique().tolist()]


def _cells(ax: Axes, face: pd.DataFrame, n_rows: int, most: float) -> None:
    counts, status = (face[name].to_numpy().reshape(n_rows, -1) for name in ("n", "status"))
    _tiles(ax, np.where(status == "ok", counts, np.nan), counts, COUNTS, Normalize(0, most or 1))
    for row, column in np.argwhere(status != "ok")[:_MOST_HATCHED]:
        colour, hatch = _MARKS[status[row, column]]
        style: dict[str, Any] = {"fill": False, "edgecolor": colour, "hatch": hatch, "alpha": 0.6}
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, gid=status[row, column], **style))
    for text in ax.texts:
        if status[text.get_position()[::-1]] != "ok":
            text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 1.5})
    if not ax.texts:
        ax.figure.colorbar(ax.images[0], ax=ax, label="Rows", shrink=0.4)
    ax.set(ylabel=labels.literal(face.columns[0], 30), xlabel=labels.literal(face.columns[1], 30))


def draw_columns(
    rows: Sequence[str], row_title: str, groups: Mapping[str, pd.DataFrame], caption: str, ax: Any
) -> Figure:
    """Draw groups of design columns side by side, each column shaded against its own largest entry."""
    names = [str(name) for group in groups.values() for name in group.columns]
    values = np.hstack([group.to_numpy(float) for group in groups.values()])
    width = min(max(0.5 * len(names), 2.5), 13)
    side, bottom = Ticks.down(rows), Ticks.across(names, width)
    if rows:
        height = min(len(rows) * (0.14 + side.height), 8)
    else:
        height = min(0.25 * len(values), 4)
    edges = np.cumsum([0, *(group.shape[1] for group in groups.values())]) - 0.5
    titles = _group_titles(list(groups), np.diff(edges) / len(names) * width)
    left = side.width
    if bottom.is_turned:
        left = max(left, 0.6 * bottom.width - 0.5)  # turned names reach out to the left
    canvas = Canvas(ax, 1, (width + left + 0.3, height + bottom.height + titles.height + 0.1))
    (each,) = canvas.axes
    largest = np.abs(values).max(axis=0)
    _tiles(each, values / np.where(largest > 0, largest, 1), values, _SIGNED, Normalize(-1.35, 1.35))
    bottom.put(each.xaxis, width)
    side.put(each.yaxis, height)
    each.set_ylabel(labels.literal(row_title, 40))
    each.vlines(edges[1:-1], -0.5, len(values) - 0.5, color="black", linewidth=1.2)
    top = each.secondary_xaxis("top")
    top.set_ticks((edges[1:] + edges[:-1]) / 2, titles.texts, rotation=90 if titles.is_turned else 0)
    top.tick_params(length=0, labelsize="small")
    top.spines[:].set_visible(False)
    return canvas.finish(caption)


def _group_titles(titles: Sequence[str], inches: Array) -> Ticks:
    """Fit each title above its columns, breaking it between its words and its parents; else turn them all."""
    fitted = [Ticks.across([t.replace(":", ": ")], room + 0.22) for t, room in zip(titles, inches, strict=True)]
    if any(each.is_turned for each in fitted):
        return Ticks(Ticks.down(titles).texts, is_turned=True)
    return Ticks([each.texts[0].replace(": ", ":") for each in fitted])
