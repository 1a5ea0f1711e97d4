"""Power against the number of rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from glminteract.effects.planning.power import PowerCurve
from glminteract.output.plots import labels
from glminteract.output.plots.canvas import BLUE, GREY, RED, Canvas

_BEYOND = 1.6  # times the largest n of the table
_MOST_NAMED = 6


def draw_power(curve: PowerCurve, table: pd.DataFrame, title: str, ax: Any) -> Figure:
    canvas = Canvas(ax, 1, (4.8, 3.3))
    (each,) = canvas.axes
    sizes = np.linspace(curve.fewest, _BEYOND * table["n"].max(), 200)
    each.plot(sizes, curve.power(sizes), color=BLUE, linewidth=1.8, gid="estimate")
    each.plot(table["n"], table["power"], "o", color=RED, gid="table")
    each.axhline(curve.alpha, color=GREY, linewidth=0.8, linestyle=":")
    if len(table) <= _MOST_NAMED:
        for n, power in table.itertuples(index=False):
            each.annotate(f"{power:.0%} at {n:,}", (n, power), (7, -9), textcoords="offset points", fontsize="small")
    each.set_ylim(0, 1.02)
    each.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    each.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    labels.set_title(each, title, 56)
    canvas.label("Rows in all", "Power")
    return canvas.finish(f"The dotted line is the level of the test, {curve.alpha:g}.")
