"""Volcano plots: a slope or a contrast across many responses."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.effects.description import Description
from glminteract.output.plots import canvas, labels
from glminteract.output.plots.canvas import BLUE, GREY, RED, Canvas
from glminteract.output.plots.captions import MOST_PANELS, panels_note
from glminteract.output.text import footnotes, phrases

_MOST_NAMED = 8


def draw_volcano(description: Description, table: pd.DataFrame, n_responses: int, ax: Any) -> Figure:
    titles = phrases.titles(description, description.axes, MOST_PANELS)
    sheet = Canvas(ax, len(titles), (4.6, 3.8) if len(titles) == 1 else (3.4, 3.0))
    panels = [table.iloc[place * n_responses : (place + 1) * n_responses] for place in range(len(titles))]
    for each, title, rows in zip(sheet.axes, titles, panels, strict=True):
        _volcano(each, description, rows)
        labels.set_title(each, title, 56 if len(titles) == 1 else 40)
    canvas.share(sheet.axes, "x")
    canvas.share(sheet.axes, "y")
    for each, rows in zip(sheet.axes, panels, strict=True):  # only now is it known which names would collide
        strongest = rows.dropna(subset="p_value").nsmallest(_MOST_NAMED, "p_value")
        labels.name_points(each, *_coordinates(strongest), strongest["response"].tolist())
    sheet.label(phrases.capital(phrases.axis_label(description, "link")), "\N{MINUS SIGN}log₁₀ p")
    method = footnotes.ADJUSTMENTS.get(description.adjust or "")
    rule = f"p < {1 - description.level:.3g}" + (f" after {method} adjustment" if method else "")
    is_any = (table["p_adjusted"] < 1 - description.level).any()
    verdict = f"Coloured: {rule}." if is_any else f"No response has {rule}."
    n_untested = table["p_value"].isna().sum()
    left_out = f"Estimates without a test are left out: {n_untested:,}." * bool(n_untested)
    return sheet.finish(verdict, left_out, panels_note(len(table) // n_responses))


def _coordinates(rows: pd.DataFrame) -> tuple[Array, Array]:
    return rows["estimate"].to_numpy(), -np.log10(np.maximum(rows["p_value"].to_numpy(), 1e-300))


def _volcano(ax: Axes, description: Description, rows: pd.DataFrame) -> None:
    x, y = _coordinates(rows)
    is_clear = rows["p_adjusted"].to_numpy() < 1 - description.level
    colours = np.where(is_clear, np.where(x > description.no_effect, 1, 2), 0)
    with np.errstate(divide="ignore"):
        shown = canvas.thin(x if description.base is None else np.log(x), y)
    for kind, colour in enumerate((GREY, RED, BLUE)):
        own = shown[colours[shown] == kind]
        style: dict[str, Any] = {"s": 12 if kind else 7, "alpha": 0.85 if kind else 0.45, "linewidths": 0}
        ax.scatter(x[own], y[own], color=colour, gid="estimate", rasterized=len(own) > 5000, **style)
    ax.axvline(description.no_effect, color=GREY, linewidth=0.8, zorder=0)
    ax.margins(0.1, 0.06)
    if description.base is not None:
        canvas.use_log(ax, "x")
