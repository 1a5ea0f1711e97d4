"""A panel for each of several responses: its samples, its fitted means, and a line through each subject's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glminteract.arrays import Array
from glminteract.output.plots import intervals, labels, scales
from glminteract.output.plots.canvas import GREY, MARKERS, Canvas
from glminteract.output.plots.labels import Ticks

_DODGE = 0.5  # of the distance between levels, that the series of one level take up
_BESIDE = 0.09  # from a mean to its samples


@dataclass(frozen=True)
class Placement:
    """Where the means and the samples stand. It is the same in every panel."""

    x_name: str
    levels: Sequence[str]  # of a factor along the axis; none for a number
    grid: scales.Line  # the positions of the means
    series_name: str
    series: Sequence[str]  # one blank name, if there are no series
    colours: Sequence[Any]
    sample_x: Array
    sample_series: Array
    subjects: Array  # a code for each sample; samples with one code are joined

    def shift(self, series: Any) -> Any:
        """Return how far a series stands from its level's tick."""
        return (series - (len(self.series) - 1) / 2) * _DODGE / len(self.series)


@dataclass(frozen=True)
class Gene:
    """One response. The means and their limits are series by positions, and NaN where unknown."""

    title: str
    values: Array
    estimate: Array
    low: Array
    high: Array


def draw_genes(genes: Sequence[Gene], placement: Placement, y_label: str, caption: Sequence[str], ax: Any) -> Figure:
    """Draw each response on a scale of its own."""
    width, height = (4.2, 3.3) if len(genes) <= 2 else (2.9, 2.3)
    width = float(np.clip(len(placement.levels) * (0.2 + 0.2 * len(placement.series)), width, 6))
    canvas = Canvas(ax, len(genes), (width, height))
    for panel, gene in zip(canvas.axes, genes, strict=True):
        grid, sample_x = placement.grid.put(panel), placement.grid.on_axis(placement.sample_x)
        if placement.levels:
            sample_x = sample_x + placement.shift(placement.sample_series) + _BESIDE / len(placement.series) ** 0.5
        _join(panel, _subject_paths(placement, sample_x), sample_x, gene.values)
        for series in range(len(placement.series)):
            own = placement.sample_series == series
            style: dict[str, Any] = {"s": 13, "alpha": 0.55, "linewidths": 0, "marker": MARKERS[series]}
            panel.scatter(sample_x[own], gene.values[own], color=placement.colours[series], gid="data", **style)
            _means(panel, placement, grid, gene, series)
        labels.set_title(panel, gene.title, 34)
        if placement.levels:
            scales.include(panel, "x", [-0.4, len(placement.levels) - 0.6])
            Ticks.across(placement.levels, width - 0.4).put(panel.xaxis, width)

    canvas.label(placement.x_name, y_label)
    if len(placement.series) > 1:
        handles = [
            Line2D([], [], color=placement.colours[each], marker=MARKERS[each]) for each in range(len(placement.series))
        ]
        canvas.legend(handles, placement.series, placement.series_name)
    if placement.levels and any(np.isnan(gene.estimate).any() for gene in genes):
        caption = [*caption, "A cross on the axis: not estimable."]
    return canvas.finish(*caption)


def _subject_paths(placement: Placement, x: Array) -> list[Array]:
    """List the samples that each line passes through: along the axis within a series, or else across the series."""
    paths = []
    for subject in np.unique(placement.subjects):
        own = np.flatnonzero(placement.subjects == subject)
        own = own[np.argsort(x[own], kind="stable")]
        series = placement.sample_series[own]
        if len(set(series)) == len(own):
            paths.append(own)
        else:
            paths.extend(own[series == each] for each in np.unique(series))
    return paths


def _join(ax: Axes, paths: list[Array], x: Array, values: Array) -> None:
    lines = []
    for path in paths:
        observed = path[~np.isnan(values[path])]
        if len(observed) > 1:
            lines.append(np.column_stack([x[observed], values[observed]]))
    if lines:
        ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.6, alpha=0.6, zorder=0, gid="pairs"))


def _means(ax: Axes, placement: Placement, grid: Array, gene: Gene, series: int) -> None:
    colour = placement.colours[series]
    estimate, low, high = gene.estimate[series], gene.low[series], gene.high[series]
    if not placement.levels:
        intervals.draw_band(ax, grid, np.array([estimate, low, high]), colour, "-")
        return
    x = grid + placement.shift(series)
    ax.vlines(x, low, high, color=colour, linewidth=1.6, gid="interval")
    rim = ax.get_facecolor()
    ax.plot(x, estimate, color=colour, linewidth=1.2, marker=MARKERS[series], markeredgecolor=rim, gid="estimate")
    lacking = x[np.isnan(estimate)]
    if len(lacking):
        on_axis = ax.get_xaxis_transform()
        ax.plot(lacking, np.zeros(len(lacking)), "x", color=colour, transform=on_axis, clip_on=False, gid="lacking")
