"""What a document is made of. Passages hold plain text, and each writer escapes it for its own format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# Line breaks would end a cell, and XML cannot hold most of the other control characters.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029\ufffe\uffff]+")
_NUMBER = r"-?(∞|\d[\d,]*(\.\d+)?(e[-+]\d+)?)"
# A number, perhaps with its interval; a bound on a p-value; or events out of a total.
NUMERIC = re.compile(rf"{_NUMBER}( \({_NUMBER}, {_NUMBER}\))?|[<>] {_NUMBER}|[\d,]+/[\d,]+")
_SHORT_HEADING = 12  # characters, which stay on one line
_NARROWEST = 8  # characters, for a column of names that has to wrap


def one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text)


@dataclass(frozen=True)
class Heading:
    title: str
    rank: int


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Image:
    png: bytes
    inches: float  # its width
    alt: str


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    is_numeric: bool = False  # if so its cells hold nothing that a format could read as markup

    @property
    def length(self) -> int:
        """The characters that it needs. A long heading may break between its words."""
        longest = max(map(len, ["", *self.cells, *self.heading.split()]))
        return max(longest, min(len(self.heading), _SHORT_HEADING))


@dataclass(frozen=True)
class TypesetTable:
    title: str
    columns: Sequence[Column]  # none for a title with only notes
    notes: Sequence[str]

    @property
    def n_rows(self) -> int:
        return max((len(column.cells) for column in self.columns), default=0)


Passage = Heading | Paragraph | Image | TypesetTable


def fit_columns(columns: Sequence[Column], room: float) -> list[float]:
    """Share a line's characters among the columns. Numbers never wrap, so the longest names give way."""
    widths = [float(column.length) for column in columns]
    names = [place for place, column in enumerate(columns) if not column.is_numeric]
    left = room - sum(column.length for column in columns if column.is_numeric)
    for done, place in enumerate(sorted(names, key=widths.__getitem__)):
        share = max(left / (len(names) - done), _NARROWEST)
        widths[place] = min(widths[place], share)
        left -= widths[place]
    return widths
