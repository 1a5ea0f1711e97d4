"""What all plots share: figures and panels, colours and legends."""

import math
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.output.plots.captions import MOST_PANELS
from glminteract.output.plots.labels import literal
from glminteract.output.plots.look import COLOURS
from glminteract.output.plots.scales import reveal

# Markers and dashes repeat what colours distinguish, for print in grey.
MARKERS = "os^Dvp"
DASHES: Any = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 1.2)), (0, (9, 2)), (0, (5, 1, 1, 1, 1, 1)))
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#8A8A8A"
COUNTS = LinearSegmentedColormap.from_list("counts", ["#DCE9F6", "#6BAED6", "#0A549E"])
MOST_VECTOR_POINTS = 5000  # more make a slow, heavy picture
_MOST_PAIRED = 4  # panels that are drawn on both scales
_MOST_POINTS, _SPOTS = 20_000, 300  # past so many points, one is kept for each of 300 by 300 spots


def choose_panels(ax: Any, scales: list[str], n_panels: int) -> list[tuple[int, int]]:
    """List the scale and the panel of each Axes. Two scales go side by side only where there is room."""
    n_panels = min(n_panels, MOST_PANELS)
    if ax is None or isinstance(ax, Figure):
        has_room = n_panels <= _MOST_PAIRED
    else:
        has_room = np.size(ax) == 2 * n_panels
    shown = range(len(scales)) if has_room else [len(scales) - 1]
    return [(scale, panel) for panel in range(n_panels) for scale in shown]


def grid_of(n_panels: int) -> tuple[int, int]:
    """Choose rows and columns for panels that wrap."""
    columns = n_panels if n_panels <= 3 else min(math.ceil(math.sqrt(n_panels)), 5)
    return math.ceil(n_panels / columns), columns


def grid_for(cells: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """Choose rows and columns for the panels of `choose_panels`: a column for each scale, if there are two."""
    if len({scale for scale, _ in cells}) == 2:
        return len(cells) // 2, 2
    return grid_of(len(cells))


def _show_once(figure: Figure, **_: Any) -> dict[str, Any]:
    """Close a figure that a notebook shows as a cell's value, or it would be shown again as the cell ends."""
    if "inline" in mpl.get_backend():
        from matplotlib import pyplot

        pyplot.close(figure)
    return {}


class Canvas:
    """Panels to draw in: those given as `ax`, or new ones of `size` inches each."""

    def __init__(self, ax: Any, count: int, size: tuple[float, float], shape: tuple[int, int] | None = None) -> None:
        self.shape = rows, columns = shape or grid_of(count)
        self._is_ours = ax is None or isinstance(ax, Figure)
        if self._is_ours:
            figure = ax or _new_figure()
            figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.06)
            figure.set_size_inches(size[0] * columns + 0.6, size[1] * rows + 0.5)
            self.axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        else:
            self.axes = self._given(ax, count)
        self.figure: Figure = self.axes[0].figure.canvas.figure
        vars(self.figure)["_repr_mimebundle_"] = partial(_show_once, self.figure)
        for each in self.axes:
            each.spines[["top", "right"]].set_visible(False)
            each.tick_params(labelsize="small")

    def _given(self, ax: Any, count: int) -> list[Axes]:
        axes = list(np.ravel(ax))
        if not all(isinstance(each, Axes) for each in axes):
            raise GlmInteractError(f"ax must be a matplotlib Axes, several of them or a Figure, not {ax!r}.")
        spec = axes[0].get_subplotspec() if axes else None
        if len(axes) == 1 and count > 1 and spec:
            figure, grid = axes[0].figure, spec.subgridspec(*self.shape)
            axes[0].remove()
            return [figure.add_subplot(grid[place]) for place in range(count)]
        if len(axes) != count:
            raise GlmInteractError(f"This plot has {count} panels, and ax has {len(axes)}. Give one Axes for each.")
        return axes

    def by_scale(self, cells: Sequence[tuple[int, int]]) -> dict[int, list[Axes]]:
        """Group the panels of `choose_panels` by their scale."""
        groups: dict[int, list[Axes]] = {}
        for ax, (scale, _) in zip(self.axes, cells, strict=True):
            groups.setdefault(scale, []).append(ax)
        return groups

    def label(self, x: str, y: str) -> None:
        """Label panels that all show the same variables, along the outer edges."""
        width, height = self.figure.get_size_inches()
        is_shared = self._is_ours and self.shape[0] > 1
        if y and is_shared:
            self.figure.supylabel(literal(y, int(height * 11)), fontsize="medium")
        for place, ax in enumerate(self.axes):
            if place >= len(self.axes) - self.shape[1]:
                ax.set_xlabel(literal(x, int(width / self.shape[1] * 11)))
            if y and not is_shared and not place % self.shape[1]:
                ax.set_ylabel(literal(y, 36))

    def legend(self, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> None:
        owner: Any = self.axes[-1]
        place = "best"
        if self._is_ours:
            owner, place = self.figure, "outside right upper"
        # Legends leave out labels that begin with an underscore, so the labels are set afterwards.
        blanks = ["label"] * len(handles)
        style = {"fontsize": "small", "title_fontsize": "small", "alignment": "left", "edgecolor": "none"}
        legend = owner.legend(handles, blanks, loc=place, title=literal(title, 22), **style)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(literal(label, 22))
        if self._is_ours:
            self.figure.set_figwidth(self.figure.get_figwidth() + 0.6 + 0.06 * min(max(map(len, labels)), 22))

    def finish(self, *caption: str) -> Figure:
        """Bring all marks into view, and say under a figure of our own what they are."""
        for ax in self.axes:
            reveal(ax)
        if self._is_ours and any(caption):
            text = textwrap.fill(
                " ".join(filter(None, caption)), int(self.figure.get_figwidth() * 16), break_long_words=False
            )
            self.figure.supxlabel(literal(text), x=0.01, ha="left", fontsize=7.5, alpha=0.75)
            self.figure.set_figheight(self.figure.get_figheight() + 0.13 * text.count("\n"))
        return self.figure


def _new_figure() -> Figure:
    from matplotlib import pyplot

    return pyplot.figure()


def _spots(values: Array) -> Array:
    shares = (values - values.min()) / (np.ptp(values) or 1)
    return (shares * (_SPOTS - 1)).astype(np.intp)


def thin(x: Array, y: Array) -> Array:
    """Pick finite points; of very many, one for each spot of the picture, which keeps every outlier."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) <= _MOST_POINTS:
        return rows
    chosen = np.full(_SPOTS * _SPOTS, -1)
    chosen[_spots(x[rows]) * _SPOTS + _spots(y[rows])] = rows
    return np.sort(chosen[chosen >= 0])
