"""Johnson-Neyman bands above the moderator's distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, StepPatch

from glminteract.arrays import Array
from glminteract.effects.description import Description
from glminteract.output.plots import labels, scales
from glminteract.output.plots.canvas import BLUE, GREY, RED, Canvas
from glminteract.output.plots.captions import MOST_PANELS, interval_note, panels_note
from glminteract.output.text import phrases

_SIGNS = {1.0: ("positive", RED), -1.0: ("negative", BLUE), 0.0: ("unclear", GREY)}
_STRIP = 0.13  # the histogram's share of the height


def draw_bands(
    description: Description,
    moderator: str,
    curves: Sequence[Array],
    regions: Sequence[pd.DataFrame],
    histograms: Sequence[tuple[Array, Array]],
    ax: Any,
) -> Figure:
    """Draw a panel for each curve, whose rows are the moderator, the estimate and its interval's ends."""
    titles = phrases.titles(description, description.axes, MOST_PANELS)
    sheet = Canvas(ax, len(titles), (4.8, 3.5) if len(titles) == 1 else (3.4, 2.8))
    for each, title, curve, table in zip(sheet.axes, titles, curves, regions, strict=False):
        _band(each, curve, table)
        labels.set_title(each, title)
    scales.share(sheet.axes, "y")
    scales.share(sheet.axes, "x")
    for each, (counts, edges) in zip(sheet.axes, histograms, strict=False):
        _histogram(each, counts, edges)
    sheet.label(moderator, phrases.capital(phrases.axis_label(description, description.scales[0])))
    signs = set(pd.concat(regions)["sign"])
    seen = dict(_SIGNS[sign] for sign in _SIGNS if sign in signs)
    if seen:
        sheet.legend([Patch(color=colour, alpha=0.3, linewidth=0) for colour in seen.values()], list(seen))
    notes = interval_note(description, "Band"), f"Below: the distribution of {moderator}."
    return sheet.finish(*notes, panels_note(len(regions)))


def _histogram(ax: Axes, counts: Array, edges: Array) -> None:
    """Make room below the band, and draw the moderator's distribution there."""
    low, high = ax.yaxis.get_data_interval()
    heights = counts / counts.max() * _STRIP
    ax.add_artist(StepPatch(heights, edges, color=GREY, alpha=0.55, transform=ax.get_xaxis_transform(), gid="data"))
    scales.include(ax, "y", [low - (high - low) * _STRIP / (1 - _STRIP)])


def _band(ax: Axes, curve: Array, regions: pd.DataFrame) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    scales.include(ax, "y", [0])
    for start, stop, sign, status in regions[["low", "high", "sign", "status"]].itertuples(index=False):
        if sign not in _SIGNS:
            note = "no test" if status == "ok" else status.replace("_", " ")
            ax.text(0.5, 0.7, note, color=RED, ha="center", fontsize="small", transform=ax.transAxes)
        x = np.array([start, *curve[0][(curve[0] > start) & (curve[0] < stop)], stop])
        estimate, low, high = (np.interp(x, curve[0], values) for values in curve[1:])
        colour = _SIGNS.get(sign, _SIGNS[0.0])[1]
        ax.fill_between(x, low, high, color=colour, alpha=0.3, linewidth=0, gid="interval")
        ax.plot(x, estimate, color=colour, linestyle="-" if sign else "--", linewidth=1.8, gid="estimate")
    margin = (regions["high"].max() - regions["low"].min()) / 20
    for value in regions["low"].iloc[1:]:
        ax.axvline(value, color=GREY, linestyle=":", linewidth=1, gid="boundary")
        style: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "top", "fontsize": "small"}
        ax.text(value, 0.99, phrases.number(value, margin), transform=ax.get_xaxis_transform(), **style)
