"""Volcano plots: a slope or a contrast across many responses."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.effects.description import Description
from glminteract.fitting.many.reading.genes import best_names
from glminteract.output.plots import labels, scales
from glminteract.output.plots.canvas import BLUE, GREY, MOST_VECTOR_POINTS, RED, Canvas, thin
from glminteract.output.plots.captions import MOST_PANELS, panels_note
from glminteract.output.text import phrases
from glminteract.output.text.calls import call_rule

_MOST_NAMED = 8
_SMALLEST_P = 1e-300  # stands for a p-value that underflows


def draw_volcano(
    description: Description, table: pd.DataFrame, n_responses: int, ax: Any, colours: Sequence[Any] = (RED, BLUE)
) -> Figure:
    """Draw a panel for each comparison, and name the strongest responses. `colours` are for up and for down."""
    titles = phrases.titles(description, description.axes, MOST_PANELS)
    size, title_width = ((4.6, 3.8), 56) if len(titles) == 1 else ((3.4, 3.0), 40)
    canvas = Canvas(ax, len(titles), size)
    panels = [table.iloc[place * n_responses : (place + 1) * n_responses] for place in range(len(titles))]
    for each, title, rows in zip(canvas.axes, titles, panels, strict=True):
        _volcano(each, description, rows, colours)
        labels.set_title(each, title, title_width)
    scales.share(canvas.axes, "x")
    scales.share(canvas.axes, "y")
    keys = list(takewhile(lambda name: name != "mean", description.response_columns))  # the id, and any symbol
    for each, rows in zip(canvas.axes, panels, strict=True):  # only now is it known which names would collide
        strongest = rows.dropna(subset="p_value").nsmallest(_MOST_NAMED, "p_value")
        labels.name_points(each, *_coordinates(strongest), best_names(strongest[keys]).tolist())
    canvas.label(phrases.capital(phrases.axis_label(description, "link")), "\N{MINUS SIGN}log₁₀ p")
    return canvas.finish(*_caption(description, table), panels_note(len(table) // n_responses))


def _caption(description: Description, table: pd.DataFrame) -> list[str]:
    alpha = 1 - description.level
    rule = call_rule(description, alpha)
    is_any = (table["p_adjusted"] < alpha).any()
    sentences = [f"Coloured: {rule}." if is_any else f"No response has {rule}."]
    n_untested = table["p_value"].isna().sum()
    if n_untested:
        sentences.append(f"Estimates without a test are left out: {n_untested:,}.")
    return sentences


def _coordinates(rows: pd.DataFrame) -> tuple[Array, Array]:
    return rows["estimate"].to_numpy(), -np.log10(np.maximum(rows["p_value"].to_numpy(), _SMALLEST_P))


def _volcano(ax: Axes, description: Description, rows: pd.DataFrame, colours: Sequence[Any]) -> None:
    x, y = _coordinates(rows)
    is_clear = rows["p_adjusted"].to_numpy() < 1 - description.level
    is_up = x > description.null
    with np.errstate(divide="ignore"):
        shown = thin(x if description.base is None else np.log(x), y)
    kinds = [
        (~is_clear, GREY, 7, 0.45),
        (is_clear & is_up, colours[0], 12, 0.85),
        (is_clear & ~is_up, colours[1], 12, 0.85),
    ]
    for is_own, colour, size, opacity in kinds:
        own = shown[is_own[shown]]
        is_heavy = len(own) > MOST_VECTOR_POINTS
        ax.scatter(x[own], y[own], s=size, color=colour, alpha=opacity, lw=0, rasterized=is_heavy, gid="estimate")
    ax.axvline(description.null, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(0.1, 0.06)
    if description.base is not None:
        scales.use_log(ax, "x")
