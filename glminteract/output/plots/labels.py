"""Text on a plot: it stays text, and it gets the room that it needs."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glminteract.arrays import Array

CHARACTER, LINE = 0.068, 0.14  # inches, in the font of tick labels
WIDEST = 44  # characters in a line of a tick label
_MOST_LINES = 4


def literal(text: Any, width: int = 0) -> str:
    """Keep matplotlib from reading dollar signs as mathematics, and wrap each line to `width`."""
    lines = str(text).split("\n")
    return "\n".join(_wrap(line, width) if width else line for line in lines).replace("$", r"\$")


def _wrap(line: str, width: int) -> str:
    whole = line.replace(" = ", "\0=\0") if width > 15 else line  # keep a level with its name
    wrapped = textwrap.fill(whole, width, max_lines=_MOST_LINES, placeholder="…", break_on_hyphens=False)
    return wrapped.replace("\0", " ")


def set_title(ax: Axes, text: str, width: int = 40) -> None:
    ax.set_title(literal(text, width), fontsize=9.5, loc="left")


@dataclass(frozen=True)
class Ticks:
    """Names for the positions 0, 1, ... of an axis."""

    texts: Sequence[str]
    is_turned: bool = False

    @classmethod
    def down(cls, names: Sequence[str]) -> "Ticks":
        """Name a vertical axis."""
        return cls([literal(name, WIDEST) for name in names])

    @classmethod
    def across(cls, names: Sequence[str], inches: float) -> "Ticks":
        """Name a horizontal axis of a given length: level where the names fit, wrapped if need be, else turned."""
        room = max(int(inches / len(names) / CHARACTER) - 1, 1)
        wrapped = (textwrap.wrap(name, room, break_long_words=False, break_on_hyphens=False) for name in names)
        lines = [each or [""] for each in wrapped]
        if all(len(each) <= min(room // 4 + 1, 5) and max(map(len, each)) <= room for each in lines):
            return cls([literal("\n".join(each)) for each in lines])
        return cls(cls.down(names).texts, is_turned=True)

    @property
    def width(self) -> float:
        """The longest line, in inches."""
        return CHARACTER * max((len(line) for text in self.texts for line in text.split("\n")), default=0)

    @property
    def _thickness(self) -> float:
        return LINE * (1 + max((text.count("\n") for text in self.texts), default=0))

    @property
    def height(self) -> float:
        """The tallest name, in inches."""
        return self._thickness + 0.7 * self.width * self.is_turned

    def put(self, axis: Any, inches: float = math.inf) -> None:
        """Name an axis of a given length, passing over names where they would cover each other."""
        pitch = self._thickness * (1.15 if self.is_turned else 0.9 * (axis.axis_name == "y"))
        pitch *= 1.3 if self._thickness > LINE else 1  # names of several lines need a gap between them
        step = math.ceil(len(self.texts) * pitch / inches) or 1
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if self.is_turned else {}
        axis.set_ticks(range(0, len(self.texts), step), self.texts[::step], **style)


def name_points(ax: Axes, x: Array, y: Array, names: Sequence[Any]) -> None:
    """Ring and name points in order, passing over those whose name would cover an earlier one."""
    spots = (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))
    taken: list[Array] = []
    for point, spot, name in zip(zip(x, y, strict=True), spots, names, strict=True):
        is_left = 0.25 < spot[0] < 0.5 or spot[0] > 0.75  # away from the crowded middle, where there is room
        centre = spot + (-0.1 if is_left else 0.1, 0)
        if not any((np.abs(centre - other) < (0.27, 0.05)).all() for other in taken):
            taken.append(centre)
            side, shift = ("right", -5) if is_left else ("left", 5)
            style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "x-small", "va": "center"}
            text = ax.annotate(literal(name, 20), point, (shift, 0), ha=side, **style)
            ax.plot(*point, "o", color=text.get_color(), fillstyle="none", markersize=4.5, markeredgewidth=0.6)
