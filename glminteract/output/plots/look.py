"""The colours and the names that a user gives a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from glminteract.errors import GlmInteractError, spell, unknown

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


@dataclass(frozen=True)
class Look:
    colors: Any = None  # one, a list, or a dict by level
    labels: Mapping[Any, Any] | None = None

    def palette(self, levels: Sequence[Any] = (None,)) -> list[Any]:
        """Return a colour for each level that shares a panel."""
        from matplotlib.colors import is_color_like

        chosen: list[Any] = list(COLOURS[: len(levels)])
        if isinstance(self.colors, Mapping):
            places = {spell(level): place for place, level in enumerate(levels) if level is not None}
            for level, colour in self.colors.items():
                if spell(level) not in places:
                    raise unknown("level in colors", level, places)
                chosen[places[spell(level)]] = colour
        elif is_color_like(self.colors):
            chosen = [self.colors] * len(levels)
        elif isinstance(self.colors, Sequence) and not isinstance(self.colors, str):
            if len(self.colors) < len(levels):
                raise GlmInteractError(f"This plot needs {len(levels)} colours, and colors has {len(self.colors)}.")
            chosen = list(self.colors[: len(levels)])
        elif self.colors is not None:
            chosen = [self.colors]
        for colour in chosen:
            if not is_color_like(colour):
                raise GlmInteractError(
                    f'{colour!r} is not a colour. Give names such as "navy", or codes like "#0072B2".'
                )
        return chosen
