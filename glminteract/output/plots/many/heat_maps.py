"""A heat map of responses by cells. The means are centred, so that the colours show shapes, not levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.spatial import distance

from glminteract.arrays import Array
from glminteract.output.plots import labels
from glminteract.output.plots.canvas import BLUE, RED, Canvas
from glminteract.output.plots.labels import LINE, Ticks

_DIVERGING = LinearSegmentedColormap.from_list("diverging", [BLUE, "#FFFFFF", RED]).with_extremes(bad="#BDBDBD")
_TALLEST = 11  # inches
_SATURATED = 0.98  # the quantile of the sizes at which the colours end, so that one response does not pale the rest


def centre(means: Array) -> Array:
    """Subtract the mean of the known values along the last axis."""
    n_known = np.count_nonzero(~np.isnan(means), axis=-1, keepdims=True)
    return means - np.nansum(means, axis=-1, keepdims=True) / np.maximum(n_known, 1)


def order_by_shape(centred: Array) -> Array:
    """Order the rows so that those of one shape, whatever its size, are neighbours."""
    if len(centred) < 3:
        return np.arange(len(centred))
    centred = np.nan_to_num(centred)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    shapes = centred / np.where(lengths > 0, lengths, 1)
    return hierarchy.leaves_list(hierarchy.ward(distance.pdist(shapes)))


def draw_heat_map(
    centred: Array,
    names: Sequence[str],
    cells: Sequence[str],
    *,
    x_label: str,
    colour_label: str,
    classes: Sequence[str] = (),
    caption: Sequence[str] = (),
    ax: Any,
) -> Figure:
    """Draw the rows in the order given. Rows of one class are adjacent, and the class is named beside them."""
    width = float(np.clip(0.5 * len(cells), 2.2, 9))
    height = float(np.clip(LINE * len(names), 1.6, _TALLEST))
    across, down = Ticks.across(cells, width), Ticks.down(names)
    margins = down.width + 1.0 + Ticks.down(classes).width
    canvas = Canvas(ax, 1, (width + margins, height + across.height + 0.3))
    (panel,) = canvas.axes

    sizes = np.abs(centred[np.isfinite(centred)])
    limit = float(np.quantile(sizes, _SATURATED)) if sizes.any() else 1.0
    image = panel.imshow(centred, _DIVERGING, vmin=-limit, vmax=limit, aspect="auto", interpolation="none", gid="means")
    across.put(panel.xaxis, width + 0.2)
    down.put(panel.yaxis, height)
    panel.tick_params(length=0)
    panel.tick_params(axis="y", labelsize="x-small")
    panel.spines[:].set_visible(False)
    if classes:
        _divide(panel, np.asarray(classes))
    bar = panel.figure.colorbar(image, ax=panel, extend="both", shrink=min(2.5 / height, 1), aspect=18)
    bar.set_label(labels.literal(colour_label, 44), fontsize="small")
    bar.ax.tick_params(labelsize="small")
    canvas.label(x_label, "")
    if np.isnan(centred).any():
        caption = [*caption, "Grey: not estimable."]
    return canvas.finish(*caption)


def _divide(ax: Axes, classes: Array) -> None:
    """Rule a line between the classes, and name each on the right."""
    edges = np.concatenate([[0], np.flatnonzero(classes[1:] != classes[:-1]) + 1, [len(classes)]])
    for edge in edges[1:-1]:
        ax.axhline(edge - 0.5, color="black", linewidth=0.8)
    right = ax.secondary_yaxis("right")
    right.set_ticks((edges[:-1] + edges[1:] - 1) / 2, [labels.literal(name, 24) for name in classes[edges[:-1]]])
    right.tick_params(length=0, labelsize="small")
    right.spines[:].set_visible(False)
