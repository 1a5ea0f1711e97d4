"""The forest plot of subgroups that journals print, with the numbers beside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.effects.description import Description
from glminteract.errors import spell
from glminteract.output.plots.canvas import BLUE, GREY, Canvas
from glminteract.output.plots.forests import draw_rows
from glminteract.output.plots.labels import literal
from glminteract.output.results import subgroups
from glminteract.output.text import phrases

_CHARACTER, _GAP = 5.2, 14.0  # points: the width of a character, and the space between columns
_FOREST, _ROW = 2.8, 0.24  # inches
_INDENT = "    "
_HEADING_ROW = -1.3


def draw_subgroups(
    table: pd.DataFrame, description: Description, ax: Any, labels: Mapping[Any, str], colour: Any
) -> Figure:
    names, heights = _row_names(table, labels, has_arms=len(description.axes[-1].pairs) > 1)
    texts = [("Subgroup", names, np.arange(len(names), dtype=float))]
    for heading, cells in subgroups.number_columns(table, description).items():
        arm, _, unit = heading.rpartition(" (")
        heading = f"{labels.get(arm, arm)}\n({unit}" if arm else heading.replace(" inter", "\ninter")
        texts.append((heading, cells, heights if arm else heights - 1))  # a test stands beside its variable's name
    widths = [_CHARACTER * max(map(len, [*heading.split("\n"), *cells])) + _GAP for heading, cells, _ in texts]

    sheet = Canvas(ax, 1, (_FOREST + sum(widths) / 72, _ROW * len(names) + 0.9))
    (forest,) = sheet.axes
    is_log = description.base is not None
    has_arrows = draw_rows(forest, table, heights, description.no_effect, colour or BLUE, is_log=is_log)
    is_alone = (table["variable"] == "Overall").sum() == 1
    if is_alone and table["status"][0] == "ok":
        forest.axvline(table["estimate"][0], color=GREY, linestyle=":", linewidth=0.8, zorder=0)
    forest.set_yticks([])
    forest.set_xlabel(literal(f"{phrases.effect_name(description)}, {subgroups.direction(description)}", 44))
    # Three columns stand to the left of the forest, and two to the right.
    starts = np.concatenate([np.cumsum([0, *widths[:2]]) - sum(widths[:3]), _GAP + np.cumsum([0, widths[3]])])
    for place, ((heading, cells, rows), start) in enumerate(zip(texts, starts, strict=True)):
        edge = int(place >= 3)
        _write(forest, heading, edge, start, _HEADING_ROW, is_bold=True)
        for text, row in zip(cells, rows, strict=True):
            if text:
                _write(forest, text, edge, start, row, is_bold=not place and not text.startswith(_INDENT))
    caption = ["The dotted line is the overall effect."] if is_alone else []
    if has_arrows:
        caption.append("An arrow runs to a limit that the axis cannot show.")
    return sheet.finish(*caption, "Intervals and tests are not adjusted for the number of subgroups.")


def _row_names(table: pd.DataFrame, labels: Mapping[Any, str], *, has_arms: bool) -> tuple[list[str], Any]:
    """Name each line of the plot, and give the line of each row of the table. A variable has a line of its own."""
    names: list[str] = []
    heights, previous = [], None
    for variable, level, comparison in table[["variable", "level", "comparison"]].itertuples(index=False):
        words = [str(labels.get(level, spell(level))), comparison if has_arms else ""]
        name = ": ".join(filter(None, words))
        if variable != previous:
            names.append(str(labels.get(variable, variable)))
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
