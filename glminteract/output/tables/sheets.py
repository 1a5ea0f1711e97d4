"""Tables as text and as HTML. Long ones are shortened before anything is formatted."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from glminteract.errors import spell

MOST_ROWS = 60
MOST_COLUMNS = 24
MOST_REASONS = 6
_HEAD, _TAIL = 15, 5
_ESTIMATES = ("estimate", "std_error", "conf_low", "conf_high")
_ENDS = ("low", "high")
_STATUSES = {"fixed": "Fixed", "separated": "Separated", "not_estimable": "Not estimable"}


def magnitude(value: float) -> int:
    """Return the power of ten of a number's first digit."""
    return math.floor(math.log10(abs(value)))


def _sizes(values: Any) -> Any:
    sizes = np.abs(np.asarray(values, dtype=float))
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _estimate_format(frame: pd.DataFrame) -> str:
    """Give estimates, errors and intervals the decimals that show three digits of the smallest error."""
    errors, estimates = _sizes(frame["std_error"]), _sizes(frame["estimate"])
    unit = errors.min() if len(errors) else np.median(estimates) / 10 if len(estimates) else 100
    decimals = max(2 - magnitude(unit), 0)
    return f".{decimals}f" if decimals <= 7 and estimates.max(initial=0) < 1e9 else ".3e"


def _plain_format(values: Any) -> str:
    """Show four digits of a typical value and of the range, without trailing zeros that all values share."""
    sizes = _sizes(values)
    if not len(sizes):
        return ".0f"
    spread = np.ptp(sizes) if np.ptp(sizes) > 1e-9 * sizes.max() else np.inf
    most = max(3 - magnitude(min(np.median(sizes), 10 * spread)), 0)
    if most > 8:
        return ".3e"
    shown = np.round(sizes, most)
    return f".{next(d for d in range(most + 1) if np.allclose(np.round(shown, d), shown, 1e-14, 0))}f"


def _format_of(name: str, frame: pd.DataFrame) -> str:
    """Choose one format for a whole column, so that its decimal points line up."""
    if name in _ESTIMATES and set(_ESTIMATES) <= set(frame):
        return _estimate_format(frame)
    if name == "statistic":
        return ".2f" if _sizes(frame[name]).max(initial=0) < 1e9 else ".3e"
    if name == "share" and "sign" in frame:
        return ".1%"
    return _plain_format(frame.filter(_ENDS if name in _ENDS else [name]).select_dtypes(float))


def _p_value(value: float) -> str:
    return "<1e-300" if value < 1e-300 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def _column(name: str, frame: pd.DataFrame) -> list[str]:
    values = frame[name].tolist()
    if frame[name].dtype.kind != "f":
        return ["" if value is None else "-" if pd.isna(value) is True else spell(value) for value in values]
    if name in ("p_value", "p_adjusted"):
        return ["-" if math.isnan(value) else _p_value(value) for value in values]
    spec = _format_of(name, frame)
    return ["-" if math.isnan(value) else format(value, f"z{spec}") for value in values]


def wrap(text: str, indent: str = "") -> str:
    """Break a paragraph into lines for a terminal."""
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def boxed(markup: str) -> str:
    """Wrap HTML so that MathJax leaves it alone."""
    # JupyterLab looks for dollar signs in spite of the classes, but not across elements.
    markup = markup.replace("$", "<span>$</span>")
    return f'<div class="glminteract tex2jax_ignore mathjax_ignore">{markup}</div>'


class Element(Protocol):
    """A part of what an object shows."""

    def text(self) -> str: ...

    def html(self) -> str: ...


@dataclass(frozen=True)
class Sheet:
    """A titled table with its footnotes. Either may be absent."""

    title: str
    frame: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def _cells(self) -> pd.DataFrame | None:
        if self.frame is None or not len(self.frame):
            return None
        frame = self.frame.iloc[:, :MOST_COLUMNS].rename(columns=str)
        is_long = len(frame) > MOST_ROWS
        frame = pd.concat([frame.head(_HEAD), frame.tail(_TAIL)]) if is_long else frame
        columns = {name: _column(name, frame) for name in frame.columns}
        if is_long:
            columns = {name: [*cells[:_HEAD], "...", *cells[_HEAD:]] for name, cells in columns.items()}
        return pd.DataFrame(columns)

    def _notes(self) -> list[str]:
        # A note may begin with one of the user's names, whose case must stay.
        notes = [f"Note: {note}" if note[:1].islower() else note for note in self.notes]
        rows, columns = (0, 0) if self.frame is None else self.frame.shape
        if rows > MOST_ROWS or columns > MOST_COLUMNS:
            return [f"Shortened from {rows:,} rows and {columns:,} columns.", *notes]
        return notes

    def text(self) -> str:
        cells = self._cells()
        with pd.option_context("display.max_colwidth", None):
            table = "" if cells is None else cells.to_string(index=False)
        return "\n".join(filter(None, [self.title, table, *(wrap(note, "  ") for note in self._notes())]))

    def html(self) -> str:
        """Return HTML that takes its colours from the page."""
        cells = self._cells()
        with pd.option_context("display.max_colwidth", None):
            table = "" if cells is None else cells.to_html(index=False, border=0, justify="right")
        notes = "".join(f"<div>{html.escape(note)}</div>" for note in self._notes())
        return boxed(
            f'<div style="font-weight:600;margin:.9em 0 .3em">{html.escape(self.title)}</div>'
            f'<div style="overflow-x:auto;white-space:nowrap;font-variant-numeric:tabular-nums">{table}</div>'
            f'<div style="font-size:.88em;opacity:.8;margin:.3em 0 .8em;max-width:66em">{notes}</div>'
        )


class Prose(str):
    """Paragraphs of plain text, which a notebook shows as prose rather than as a quoted string."""

    brief: "Prose"  # set by `of`: without the context, to stand beneath a table whose footnotes give it

    @classmethod
    def of(cls, *paragraphs: Sequence[str], context: Sequence[str] = ()) -> "Prose":
        """Join sentences into paragraphs, leaving out what is empty. The context comes last."""
        *findings, last = (" ".join(filter(None, each)) for each in (*paragraphs, context))
        whole = cls("\n\n".join(filter(None, [*findings, last])))
        whole.brief = cls("\n\n".join(filter(None, findings)))
        return whole

    def text(self) -> str:
        return "\n\n".join(map(wrap, self.split("\n\n")))

    def html(self) -> str:
        paragraphs = map(html.escape, self.split("\n\n"))
        return boxed("".join(f'<p style="max-width:58em;margin:.6em 0">{each}</p>' for each in paragraphs))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


class Shown:
    """An object that prints, and shows itself in a notebook, as its sheets."""

    def sheets(self) -> Sequence[Element]:
        """Return the titled tables and footnotes that are displayed."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, (sheet.text() for sheet in self.sheets())))

    def _repr_html_(self) -> str:
        return "".join(sheet.html() for sheet in self.sheets())


def by_strength(table: pd.DataFrame) -> Any:
    """Order a result table's rows by p-value, and by statistic where p-values underflow."""
    return np.lexsort([-np.abs(table["statistic"].to_numpy()), table["p_value"].to_numpy()])


def tidy(
    table: pd.DataFrame, hide: Sequence[str] = (), withheld: str = "No standard error"
) -> tuple[pd.DataFrame, list[str]]:
    """Move a result table's reasons into footnotes, and leave out the columns that say nothing."""
    explained = table.loc[table["reason"] != "", ["status", "reason"]].drop_duplicates()
    notes = [
        f"{_STATUSES.get(status, withheld)}: {reason}."
        for status, reason in explained.head(MOST_REASONS).itertuples(index=False)
    ]
    if len(explained) > MOST_REASONS:
        notes.append(f"The reason column of .table has {len(explained) - MOST_REASONS:,} more reasons.")
    hidden = {*hide, "reason"} | ({"status"} if (table["status"] == "ok").all() else set())
    return table.drop(columns=[column for column in table.columns if column in hidden]), notes
