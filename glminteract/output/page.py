"""The parts of a report that are not tables, and the page that holds them."""

import base64
import html
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from glminteract.errors import GlmInteractError
from glminteract.output.tables.sheets import Prose, boxed

_DPI = 150
_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1.2em; }
table { border-collapse: collapse; font-size: .92em; }
th, td { padding: .18em .7em; text-align: right; }
thead th { border-bottom: 1px solid; }
tbody tr:nth-child(even) { background: #8882; }
"""


@dataclass(frozen=True)
class Heading:
    title: str
    rank: int = 2

    def text(self) -> str:
        return f"{self.title}\n{('=' if self.rank == 1 else '-') * min(len(self.title), 100)}"

    def html(self) -> str:
        style = f"font-size:{1.5 if self.rank == 1 else 1.2}em;margin:1.4em 0 .4em;border-bottom:1px solid #8886"
        return boxed(f'<h{self.rank} style="{style}">{html.escape(self.title)}</h{self.rank}>')


@dataclass(frozen=True)
class Picture:
    """A plot that is drawn only when HTML is asked for, on a figure that pyplot never learns of."""

    draw: Callable[..., Any]  # takes ax=
    alt: str

    def text(self) -> str:
        return ""

    def html(self) -> str:
        return self._html

    @cached_property
    def _html(self) -> str:
        from matplotlib.figure import Figure

        figure, png = Figure(), io.BytesIO()
        try:
            self.draw(ax=figure)
        except GlmInteractError as error:
            return Prose(f"The plot is left out. {error}").html()
        figure.savefig(png, format="png", dpi=_DPI)
        style = f"width:{figure.get_figwidth() * 96:.0f}px;max-width:100%;border-radius:4px;margin:.5em 0"
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        return f'<div><img src="{source}" alt="{html.escape(self.alt)}" style="{style}"></div>'


def page(title: str, body: str) -> str:
    """Make a self-contained page that follows the reader's light or dark setting."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style></head>\n<body>{body}</body></html>\n"
    )
