"""Checks of a model of many responses: its residuals, variances, samples and p-values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glminteract.arrays import Array
from glminteract.output.plots import labels, scales
from glminteract.output.plots.canvas import BLUE, COLOURS, COUNTS, GREY, MARKERS, MOST_VECTOR_POINTS, RED, Canvas, thin
from glminteract.output.plots.captions import MOST_PANELS, panels_note
from glminteract.output.plots.labels import Ticks

_SIZE = (4.8, 3.4)
_CURVE_POINTS = 1000
_MOST_NAMED = 10
_MOST_NAMED_ON_MAP = 40
_NAME_WIDTH, _NAME_HEIGHT = 0.1, 0.04  # about the room that a name takes, as shares of the map
_MOST_IN_LABEL = 3
_P_BINS = 20


def draw_residuals(fitted: Array, residuals: Array, note: str, ax: Any) -> Figure:
    """Draw standardised residuals against fitted values."""
    canvas = Canvas(ax, 1, _SIZE)
    (panel,) = canvas.axes
    is_known = np.isfinite(fitted + residuals)
    x, y = fitted[is_known], residuals[is_known]
    if len(x) <= MOST_VECTOR_POINTS:
        _cloud(panel, x, y, np.arange(len(x)))
    else:
        bins = panel.hexbin(x, y, gridsize=55, bins="log", cmap=COUNTS, linewidths=0.2, gid="data")
        bar = panel.figure.colorbar(bins, ax=panel, label="Residuals in each bin", format="{x:g}")
        bar.ax.tick_params(labelsize="small")
    panel.axhline(0, color=GREY, linewidth=0.8)
    canvas.label("Fitted value", "Standardised residual")
    return canvas.finish(note)


def draw_variances(responses: pd.DataFrame, ax: Any) -> Figure:
    """Draw each response's variance, and the prior, against the trend's covariate or else the mean."""
    canvas = Canvas(ax, 1, _SIZE)
    (panel,) = canvas.axes
    along, x_label = "mean", "Mean"
    if "trend" in responses:
        along, x_label = "trend", "Covariate of the trend"
    varies = responses["variance"].to_numpy() > 0
    x, variance, prior = responses.loc[varies, [along, "variance", "variance_prior"]].to_numpy().T
    points = _cloud(panel, x, variance, thin(x, np.log(variance)))
    scales.use_log(panel, "y")
    canvas.label(x_label, "Residual variance")
    if np.isfinite(prior).any():
        ranks = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).astype(int))
        order = np.argsort(x)[ranks]
        (line,) = panel.plot(x[order], prior[order], color=RED, linewidth=1.8, gid="prior")
        canvas.legend([points, line], ["responses", "prior"])
    if varies.all():
        return canvas.finish()
    return canvas.finish(f"Responses without a residual variance are left out: {np.count_nonzero(~varies):,}.")


def draw_mean_variance(log_count: Array, root_sd: Array, curve: tuple[Array, Array], ax: Any) -> Figure:
    """Draw the curve that the weights of counts are read from."""
    canvas = Canvas(ax, 1, _SIZE)
    (panel,) = canvas.axes
    points = _cloud(panel, log_count, root_sd, thin(log_count, root_sd))
    (line,) = panel.plot(*curve, color=RED, linewidth=1.8, gid="curve")
    scales.include(panel, "y", [0])
    canvas.label("Mean log₂ count", "Square root of the residual SD")
    canvas.legend([points, line], ["genes", "curve"])
    return canvas.finish("The weights come from the curve. If it dips at the lowest counts, raise min_count.")


def _cloud(ax: Axes, x: Array, y: Array, shown: Array) -> Any:
    is_heavy = len(shown) > MOST_VECTOR_POINTS
    return ax.scatter(x[shown], y[shown], s=7, color=BLUE, alpha=0.35, linewidths=0, rasterized=is_heavy, gid="data")


def draw_samples(samples: pd.DataFrame, limit: float, ax: Any) -> Figure:
    """Draw the spread of each sample's residuals, and name those above the limit."""
    width = float(np.clip(0.16 * len(samples), 4.8, 11))
    ticks = Ticks.across([str(name) for name in samples.index], width)
    canvas = Canvas(ax, 1, (width, 2.9 + ticks.height))
    (panel,) = canvas.axes
    x, spread = np.arange(len(samples)), samples["spread"].to_numpy()
    stands_out = samples["stands_out"].to_numpy(bool, na_value=False)
    colours = np.where(stands_out, RED, BLUE).tolist()
    panel.vlines(x, 0, spread, colors=colours, linewidth=1, alpha=0.6)
    panel.scatter(x, spread, s=22, c=colours, gid="data", zorder=3)
    panel.axhline(limit, color=GREY, linestyle="--", linewidth=0.9, gid="limit")
    for place in np.flatnonzero(stands_out)[:_MOST_NAMED]:
        _name(panel, samples.index[place], (place, spread[place]))
    ticks.put(panel.xaxis, width + 0.2)
    panel.tick_params(axis="x", labelsize="x-small")
    scales.include(panel, "y", [0])
    canvas.label("Sample", "Spread of standardised residuals")
    panel.set_xlim(-0.5, len(samples) - 0.5)  # so that a sample without a point keeps its place
    note = "A spread near 1 is what the model expects. Samples above the dashed line stand out."
    if np.isnan(spread).any():
        note += " A sample without a point has no residuals."
    return canvas.finish(note)


def _name(ax: Axes, name: Any, point: tuple[float, float]) -> None:
    ax.annotate(labels.literal(name, 20), point, (5, 0), textcoords="offset points", va="center", fontsize="small")


def draw_sample_map(
    places: pd.DataFrame, shares: Sequence[float], factors: Mapping[str, pd.Categorical], note: str, ax: Any
) -> Figure:
    """Draw the samples at their two coordinates. The first factor gives colours, and the second shapes."""
    canvas = Canvas(ax, 1, (4.8, 4.0))
    (panel,) = canvas.axes
    x, y = places.to_numpy().T
    colours, markers = np.full(len(x), BLUE), np.full(len(x), MARKERS[0])
    handles, texts = [], []
    for role, (name, factor) in zip(["colour", "shape"], factors.items(), strict=False):
        for code, level in enumerate(factor.categories):
            if role == "colour":
                colours[factor.codes == code] = COLOURS[code]
                handles.append(Line2D([], [], color=COLOURS[code], linewidth=6))
            else:
                markers[factor.codes == code] = MARKERS[code]
                handles.append(Line2D([], [], color=GREY, marker=MARKERS[code], linestyle=""))
            texts.append(f"{name} = {level}")

    for marker in np.unique(markers):
        own = markers == marker
        panel.scatter(x[own], y[own], c=colours[own].tolist(), marker=marker, s=42, alpha=0.85, lw=0, gid="data")
    panel.margins(0.12)
    panel.set_aspect("equal", adjustable="datalim")
    if len(x) <= _MOST_NAMED_ON_MAP:
        _name_apart(panel, places.index, x, y)
    canvas.label(f"Component 1 ({shares[0]:.0%})", f"Component 2 ({shares[1]:.0%})")
    if handles:
        canvas.legend(handles, texts)
    return canvas.finish(note)


def _name_apart(ax: Axes, names: pd.Index, x: Array, y: Array) -> None:
    """Name the points, the most isolated first. Those that lie together share one label."""
    extent = max(np.ptp(x), np.ptp(y))
    is_near = (np.abs(x[:, None] - x) <= _NAME_WIDTH * extent) & (np.abs(y[:, None] - y) <= _NAME_HEIGHT * extent)
    is_named = np.zeros(len(x), bool)
    for place in np.argsort(is_near.sum(axis=1), kind="stable"):
        together = np.flatnonzero(is_near[place] & ~is_named)
        if not is_named[place] and len(together) <= _MOST_IN_LABEL:
            _name(ax, ", ".join(map(str, names[together])), (x[together].max(), y[together].mean()))
            is_named[together] = True


def draw_p_values(p_values: Mapping[str, Array], ax: Any) -> Figure:
    """Draw a histogram of the unadjusted p-values of each test."""
    titles = list(p_values)[:MOST_PANELS]
    canvas = Canvas(ax, len(titles), _SIZE if len(titles) == 1 else (3.0, 2.5))
    for panel, title in zip(canvas.axes, titles, strict=True):
        tested = p_values[title][~np.isnan(p_values[title])]
        panel.hist(tested, _P_BINS, range=(0, 1), color=BLUE, rwidth=0.92)
        panel.axhline(len(tested) / _P_BINS, color=RED, linestyle="--", linewidth=1, gid="uniform")
        scales.include(panel, "y", [0, 1])
        if not len(tested):
            panel.text(0.5, 0.5, "no test", ha="center", color=GREY, transform=panel.transAxes)
        labels.set_title(panel, title, 36)
    canvas.label("p-value", "Responses")
    return canvas.finish(
        "Without effects, the bars would reach the dashed line. Effects make a peak at 0; "
        "a peak elsewhere suggests that the model lacks something.",
        panels_note(len(p_values)),
    )
