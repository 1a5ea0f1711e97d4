"""Johnson-Neyman bands above the moderator's distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, StepPatch

from glminteract.arrays import Array
from glminteract.effects.curves.tracing import small_step
from glminteract.effects.description import Description
from glminteract.output.plots import intervals, labels, scales
from glminteract.output.plots.canvas import BLUE, GREY, RED, Canvas
from glminteract.output.plots.captions import MOST_PANELS, interval_note, panels_note
from glminteract.output.plots.look import Look
from glminteract.output.text import phrases
from glminteract.output.text.phrases import SIGNS

_STRIP = 0.13  # the histogram's share of the height


def draw_bands(
    description: Description,
    moderator: str,
    line: scales.Line,
    curves: Array,
    regions: Sequence[pd.DataFrame],
    histograms: Sequence[tuple[Array, Array]],
    ax: Any,
    look: Look,
) -> Figure:
    """Draw a panel for each curve, whose rows are the estimate and its interval's ends along the line."""
    description, moderator = look.relabel(description), look.name(moderator)
    colours = dict(zip(SIGNS, look.palette(list(SIGNS.values()), (RED, BLUE, GREY)), strict=True))
    titles = phrases.titles(description, description.axes, MOST_PANELS)
    canvas = Canvas(ax, len(titles), (4.8, 3.5) if len(titles) == 1 else (3.4, 2.8))
    for each, title, curve, table in zip(canvas.axes, titles, curves, regions, strict=False):
        _band(each, line, curve, table, colours)
        labels.set_title(each, title)
    scales.share(canvas.axes, "y")
    scales.share(canvas.axes, "x")
    for each, (counts, edges) in zip(canvas.axes, histograms, strict=False):
        _histogram(each, counts, line.on_axis(edges))
    canvas.label(moderator + line.unit, phrases.capital(phrases.axis_label(description, description.scales[0])))
    signs = set(pd.concat(regions)["sign"])
    seen = {SIGNS[sign]: colours[sign] for sign in SIGNS if sign in signs}
    if seen:
        canvas.legend([Patch(color=colour, alpha=0.25, linewidth=0) for colour in seen.values()], list(seen))
    notes = interval_note(description, "Band"), f"Below: the distribution of {moderator}."
    return canvas.finish(*notes, panels_note(len(regions)))


def _histogram(ax: Axes, counts: Array, edges: Array) -> None:
    """Make room below the band, and draw the moderator's distribution there."""
    low, high = ax.yaxis.get_data_interval()
    heights = counts / counts.max() * _STRIP
    ax.add_artist(StepPatch(heights, edges, color=GREY, alpha=0.55, transform=ax.get_xaxis_transform(), gid="data"))
    scales.include(ax, "y", [low - (high - low) * _STRIP / (1 - _STRIP)])


def _band(ax: Axes, line: scales.Line, curve: Array, regions: pd.DataFrame, colours: Mapping[float, Any]) -> None:
    line.put(ax)
    grid = line.values
    intervals.draw_nulls(ax, "y", [0])
    for start, stop, sign, status in regions[["low", "high", "sign", "status"]].itertuples(index=False):
        if sign not in SIGNS:
            note = "no test" if status == "ok" else status.replace("_", " ")
            middle, turn = line.on_axis((start + stop) / 2), 90 if len(regions) > 1 else 0
            placing: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.get_xaxis_transform()}
            ax.text(middle, 0.6, note, color=RED, fontsize="small", rotation=turn, **placing)
        x = np.array([start, *grid[(grid > start) & (grid < stop)], stop])
        numbers = np.array([np.interp(x, grid, values) for values in curve])
        colour, dashes = colours.get(sign, colours[0.0]), "-" if sign else "--"
        if start == stop and sign in SIGNS:  # a lone value beside a gap
            intervals.draw_points(ax, "y", line.on_axis(x[:1]), numbers[:, :1], colour)
        intervals.draw_band(ax, line.on_axis(x), numbers, colour, dashes)
    margin = small_step(regions[["low", "high"]].to_numpy())
    for value in regions["low"].iloc[1:]:
        ax.axvline(line.on_axis(value), color=GREY, linestyle=":", linewidth=1, gid="boundary")
        style: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "top", "fontsize": "small"}
        shown = line.clock.shown(np.array([value]))[0] if line.clock else value
        ax.text(line.on_axis(value), 0.99, phrases.number(shown, margin), transform=ax.get_xaxis_transform(), **style)
