"""The parts of a report that are not tables."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from glminteract.errors import GlmInteractError
from glminteract.output.formats import html
from glminteract.output.formats.passages import Heading, Image, Paragraph, Passage

_DPI = 150
_UNDERLINES = {1: "=", 2: "-"}


@dataclass(frozen=True)
class Title:
    """The title of a report, or of one of its sections."""

    words: str
    rank: int = 2

    def text(self) -> str:
        return f"{self.words}\n{_UNDERLINES[self.rank] * min(len(self.words), 100)}"

    def html(self) -> str:
        return html.write(self.passages())

    def passages(self) -> list[Passage]:
        return [Heading(self.words, self.rank)]


@dataclass(frozen=True)
class Picture:
    """A plot that is drawn only when it is to be seen, on a figure that pyplot never learns of."""

    draw: Callable[..., Any]  # takes ax=
    alt: str

    def text(self) -> str:
        return ""

    def html(self) -> str:
        return html.write(self.passages())

    def passages(self) -> list[Passage]:
        return [self._drawn]

    @cached_property
    def _drawn(self) -> Passage:
        from matplotlib.figure import Figure

        figure, png = Figure(), io.BytesIO()
        try:
            self.draw(ax=figure)
        except GlmInteractError as error:
            return Paragraph(f"The plot is left out. {error}")
        figure.savefig(png, format="png", dpi=_DPI)
        return Image(png.getvalue(), figure.get_figwidth(), self.alt)
