"""Design checks for many responses: residuals, variances against means, and samples that stand out."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.output.plots import canvas, labels
from glminteract.output.plots.canvas import BLUE, COUNTS, GREY, RED, Canvas
from glminteract.output.plots.labels import Ticks


def draw_residuals(fitted: Array, residuals: Array, note: str, ax: Any) -> Figure:
    sheet = Canvas(ax, 1, (4.8, 3.4))
    (each,), known = sheet.axes, np.isfinite(fitted + residuals)
    x, y = fitted[known], residuals[known]
    if len(x) <= 5000:
        each.scatter(x, y, s=7, color=BLUE, alpha=0.35, linewidths=0, gid="data")
    else:
        bins = each.hexbin(x, y, gridsize=55, bins="log", cmap=COUNTS, linewidths=0.2, gid="data")
        each.figure.colorbar(bins, ax=each, label="Residuals in each bin", format="{x:g}").ax.tick_params(
            labelsize="small"
        )
    each.axhline(0, color=GREY, linewidth=0.8)
    sheet.label("Fitted value", "Standardised residual")
    return sheet.finish(note)


def draw_variances(responses: pd.DataFrame, ax: Any) -> Figure:
    sheet = Canvas(ax, 1, (4.8, 3.4))
    (each,), varying = sheet.axes, responses[responses["variance"] > 0]
    x, y, prior = (varying[name].to_numpy() for name in ("mean", "variance", "variance_prior"))
    shown = canvas.thin(x, np.log(y))
    style: dict[str, Any] = {"s": 7, "alpha": 0.35, "linewidths": 0, "rasterized": len(shown) > 5000}
    points = each.scatter(x[shown], y[shown], color=BLUE, gid="data", **style)
    canvas.use_log(each, "y")
    sheet.label("Mean", "Residual variance")
    if np.isfinite(prior).any():
        order = np.argsort(x)[np.unique(np.linspace(0, len(x) - 1, 1000).astype(int))]
        (line,) = each.plot(x[order], prior[order], color=RED, linewidth=1.8, gid="prior")
        sheet.legend([points, line], ["responses", "prior"])
    left_out = len(responses) - len(varying)
    return sheet.finish(f"Responses without a residual variance are left out: {left_out:,}." * bool(left_out))


def draw_samples(samples: pd.DataFrame, limit: float, ax: Any) -> Figure:
    width = float(np.clip(0.16 * len(samples), 4.8, 11))
    ticks = Ticks.across([str(name) for name in samples.index], width)
    sheet = Canvas(ax, 1, (width, 2.9 + ticks.height))
    (each,), x = sheet.axes, np.arange(len(samples))
    colours = np.where(samples["stands_out"], RED, BLUE).tolist()
    each.vlines(x, 0, samples["spread"], colors=colours, linewidth=1, alpha=0.6)
    each.scatter(x, samples["spread"], s=22, c=colours, gid="data", zorder=3)
    each.axhline(limit, color=GREY, linestyle="--", linewidth=0.9, gid="limit")
    for place in np.flatnonzero(samples["stands_out"])[:10]:
        name, point = labels.literal(samples.index[place], 20), (place, samples["spread"].iloc[place])
        each.annotate(name, point, (5, 0), textcoords="offset points", va="center", fontsize="small")
    ticks.put(each.xaxis, width + 0.2)
    each.tick_params(axis="x", labelsize="x-small")
    each.set_ylim(0, each.get_ylim()[1] * 1.05)
    sheet.label("Sample", "Spread of standardised residuals")
    return sheet.finish("A spread near 1 is what the model expects. Samples above the dashed line stand out.")
