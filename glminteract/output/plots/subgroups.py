"""The forest plot of subgroups that journals print, with the numbers beside it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.effects.description import Description
from glminteract.errors import listing, spell
from glminteract.output.plots.canvas import GREY, Canvas
from glminteract.output.plots.forests import draw_rows
from glminteract.output.plots.labels import literal
from glminteract.output.plots.look import Look
from glminteract.output.results import subgroups
from glminteract.output.text import footnotes, phrases
from glminteract.output.text.subgroups import UNADJUSTED, Reading

_CHARACTER, _GAP = 5.2, 14.0  # points: the width of a character, and the space between columns
_FOREST, _ROW = 2.8, 0.24  # inches
_INDENT = "    "
_HEADING_ROW = -1.3


def draw_subgroups(
    table: pd.DataFrame, description: Description, reading: Reading, notes: Sequence[str], ax: Any, look: Look
) -> Figure:
    description = look.relabel(description)
    comparisons = phrases.entries(description, description.axes[-1])
    has_arms = len(comparisons) > 1
    names, heights = _row_names(table, look, comparisons if has_arms else [""])
    *numbers, (name, unit, p_values) = subgroups.number_columns(table, description, reading)
    texts = [("Subgroup", names, np.arange(len(names), dtype=float))]
    texts += [(f"{name}\n{unit}", cells, heights) for name, unit, cells in numbers]
    texts.append((f"{name}\n{unit}", p_values, heights - 1))  # a test stands beside its variable's name
    widths = [_CHARACTER * max(map(len, [*heading.split("\n"), *cells])) + _GAP for heading, cells, _ in texts]

    canvas = Canvas(ax, 1, (_FOREST + sum(widths) / 72, _ROW * len(names) + 0.9))
    (forest,) = canvas.axes
    is_log = description.base is not None
    has_arrows = draw_rows(forest, table, heights, description.no_effect, look.palette()[0], is_log=is_log)
    caption = subgroups.reason_notes(table)
    if description.averaging and description.averaging.over_rows:
        caption.append(f"Adjusted for and averaged over {listing(description.averaging.over_rows)}.")
    caption += notes
    caption += [*footnotes.geometric_notes(description), *subgroups.offset_notes(description)]
    if not has_arms and table["status"][0] == "ok":
        caption.append("The dotted line is the overall effect.")
        forest.axvline(table["estimate"][0], color=GREY, linestyle=":", linewidth=0.8, zorder=0)
    forest.set_yticks([])
    forest.set_xlabel(literal(f"{subgroups.effect_name(description, reading)}, {subgroups.direction(description)}", 44))
    # Three columns stand to the left of the forest, and two to the right.
    starts = np.concatenate([np.cumsum([0, *widths[:2]]) - sum(widths[:3]), _GAP + np.cumsum([0, widths[3]])])
    for place, ((heading, cells, rows), start) in enumerate(zip(texts, starts, strict=True)):
        edge = int(place >= 3)
        _write(forest, heading, edge, start, _HEADING_ROW, is_bold=True)
        for text, row in zip(cells, rows, strict=True):
            if text:
                _write(forest, text, edge, start, row, is_bold=not place and not text.startswith(_INDENT))
    if has_arrows:
        caption.append("An arrow runs to a limit that the axis cannot show.")
    return canvas.finish(*caption, UNADJUSTED)


def _row_names(table: pd.DataFrame, look: Look, comparisons: Sequence[str]) -> tuple[list[str], Any]:
    """Name each line of the plot, and give the line of each row of the table. A variable has a line of its own."""
    names: list[str] = []
    heights, previous = [], None
    for variable, level, comparison in zip(table["variable"], table["level"], itertools.cycle(comparisons)):
        name = ": ".join(filter(None, [spell(look.level(variable, level)), comparison]))
        if variable != previous:
            names.append(look.name(variable))
        if name:
            names.append(_INDENT + name)
        heights.append(len(names) - 1)
        previous = variable
    return names, np.array(heights, dtype=float)


def _write(ax: Axes, text: str, edge: int, shift: float, row: float, *, is_bold: bool) -> None:
    """Write at a height of the forest, some points from its left (0) or right (1) edge."""
    style: dict[str, Any] = {"fontsize": 8.5, "va": "center", "fontweight": "bold" if is_bold else "normal"}
    where = ax.get_yaxis_transform()
    ax.annotate(literal(text), (edge, row), (shift, 0), where, "offset points", annotation_clip=False, **style)
