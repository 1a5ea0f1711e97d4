"""Text on a plot: it stays text, it breaks only between words, and it gets the room that it needs."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedFormatter

from glminteract.arrays import Array

CHARACTER, LINE = 0.068, 0.14  # inches, in the font of tick labels
WIDEST = 44  # characters in a line of a tick label
_MOST_LINES = 4
_LONGEST_WORD = 60  # a longer one would crush the panel, so its middle is left out
_BREAKS = re.compile(r"(?<=[^\W_][_:/])(?=[^\W_])")  # between the words of a name such as dose_per_day


def literal(text: Any, width: int = 0) -> str:
    """Keep matplotlib from reading dollar signs as mathematics, and wrap each line to `width`."""
    lines = str(text).split("\n")
    if width:
        lines = [_wrap(line, width) for line in lines]
    return "\n".join(lines).replace("$", r"\$")


def _pieces(word: str, width: int) -> list[str]:
    """Split a word that is too long for a line where it joins others, if it does."""
    if len(word) <= width:
        return [word]
    pieces = []
    for piece in _BREAKS.split(word):
        if len(piece) > _LONGEST_WORD:
            piece = f"{piece[: _LONGEST_WORD // 2]}…{piece[-_LONGEST_WORD // 3 :]}"
        pieces.append(piece)
    return pieces


def _wrap(text: str, width: int) -> str:
    words: list[str] = []
    for phrase in re.findall(r"\S+ = \S+|\S+", text):
        words.extend([phrase] if len(phrase) <= width else phrase.split())  # a level stays with its name if it can
    lines = [""]
    for word in words:
        space = " "
        for piece in _pieces(word, width):
            if not lines[-1]:
                lines[-1] = piece
            elif len(lines[-1] + space + piece) <= width:
                lines[-1] += space + piece
            else:
                lines.append(piece)
            space = ""
    if len(lines) > _MOST_LINES:
        return "\n".join(lines[:_MOST_LINES]) + "…"
    return "\n".join(lines)


def set_title(ax: Axes, text: str, width: int = 40) -> None:
    ax.set_title(literal(text, width), fontsize=9.5, loc="left")


class _Names(FixedFormatter):
    """The names along an axis. Axes that share the axis share this too, and so learn each other's names."""

    def __init__(self, places: dict[tuple[str, int], int], step: int) -> None:
        super().__init__([name for name, _ in places][::step])
        self.places = places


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
        most_lines = min(room // 4 + 1, 5)
        texts = []
        for name in names:
            lines = textwrap.wrap(name, room, break_long_words=False, break_on_hyphens=False)
            if len(lines) > most_lines or any(len(line) > room for line in lines):
                return cls(cls.down(names).texts, is_turned=True)
            texts.append(literal("\n".join(lines)))
        return cls(texts)

    @property
    def width(self) -> float:
        """The longest line, in inches."""
        return CHARACTER * max(map(len, "\n".join(self.texts).split("\n")))

    @property
    def _thickness(self) -> float:
        return LINE * (1 + max((text.count("\n") for text in self.texts), default=0))

    @property
    def height(self) -> float:
        """The tallest name, in inches."""
        if self.is_turned:
            return self._thickness + 0.7 * self.width
        return self._thickness

    def _pitch(self, axis: Any) -> float:
        """Return the inches between names that keep them apart."""
        if self.is_turned:
            pitch = 1.15 * self._thickness
        elif axis.axis_name == "y":
            pitch = 0.9 * self._thickness
        else:
            return 0  # `across` has made them fit
        if self._thickness > LINE:
            pitch *= 1.3  # names of several lines need a gap between them
        return pitch

    def put(self, axis: Any, inches: float = math.inf) -> Array:
        """Name an axis of a given length, passing over names where they would cover each other.

        Returns the position of each name. On an axis that an earlier plot has named, new names follow the old.
        """
        earlier = axis.get_major_formatter()
        places = dict(earlier.places) if isinstance(earlier, _Names) else {}
        seen: Counter[str] = Counter()
        positions = []
        for text in self.texts:
            seen[text] += 1  # two names may be spelled alike
            positions.append(places.setdefault((text, seen[text]), len(places)))
        step = max(math.ceil(len(places) * self._pitch(axis) / inches), 1)
        names = _Names(places, step)
        style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if self.is_turned else {}
        axis.set_ticks(range(0, len(places), step), names.seq, **style)
        axis.set_major_formatter(names)
        return np.array(positions)


def name_points(ax: Axes, x: Array, y: Array, names: Sequence[Any]) -> None:
    """Ring and name points in order, passing over those whose name would cover an earlier one."""
    ax.autoscale_view()
    spots = (ax.transScale + ax.transLimits).transform(np.column_stack([x, y]))
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": "x-small", "va": "center"}
    taken: list[Array] = []
    for point, spot, name in zip(zip(x, y, strict=True), spots, names, strict=True):
        side, way = "left", 1
        if 0.25 < spot[0] < 0.5 or spot[0] > 0.75:  # away from the crowded middle, where there is room
            side, way = "right", -1
        centre = spot + (0.1 * way, 0)
        if any((np.abs(centre - other) < (0.27, 0.05)).all() for other in taken):
            continue
        taken.append(centre)
        text = ax.annotate(literal(name, 20), point, (5 * way, 0), ha=side, **style)
        ax.plot(*point, "o", color=text.get_color(), fillstyle="none", markersize=4.5, markeredgewidth=0.6)
