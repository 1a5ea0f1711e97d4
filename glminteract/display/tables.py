"""Tables as text and as HTML. Long ones are shortened before anything is formatted."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glminteract.errors import spell

MOST_ROWS = 60
MOST_COLUMNS = 24
_ROUNDED = frozenset(
    [
        "estimate",
        "std_error",
        "conf_low",
        "conf_high",
        "mean",
        "variance",
        "variance_moderated",
        "low",
        "high",
        "value",
    ]
)


def number(value: float) -> str:
    """Write a number to four significant digits, and a large one in full."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _cell(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else spell(value)
    if value != value:
        return "-"
    if column.startswith("p_"):
        return "<1e-300" if value < 1e-300 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"
    if column in ("statistic", "share"):
        return f"{value:.1%}" if column == "share" else f"{value:.2f}" if abs(value) < 1e6 else number(value)
    return number(value + 0.0) if column in _ROUNDED or column.startswith("df") else f"{value + 0.0:.6g}"


@dataclass(frozen=True)
class Sheet:
    """A titled table with its footnotes. Either may be absent."""

    title: str
    frame: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def _shown(self) -> tuple[pd.DataFrame | None, list[str]]:
        if self.frame is None or not len(self.frame):
            return None, list(self.notes)
        frame, notes = self.frame.iloc[:, :MOST_COLUMNS], list(self.notes)
        is_long = len(frame) > MOST_ROWS
        if is_long or self.frame.shape[1] > MOST_COLUMNS:
            notes.insert(0, f"Shortened from {len(frame):,} rows and {self.frame.shape[1]:,} columns.")
        if is_long:
            frame = pd.concat([frame.head(15), frame.tail(5)])
        rows = [
            [_cell(str(c), v) for c, v in zip(frame.columns, row, strict=True)]
            for row in frame.astype(object).to_numpy().tolist()
        ]
        if is_long:
            rows.insert(15, ["..."] * frame.shape[1])
        return pd.DataFrame(rows, columns=[str(column) for column in frame.columns]), notes

    def text(self) -> str:
        frame, notes = self._shown()
        with pd.option_context("display.max_colwidth", None):
            table = [] if frame is None else [frame.to_string(index=False)]
        wrapped = [textwrap.fill(note, 100, subsequent_indent="  ", break_on_hyphens=False) for note in notes]
        return "\n".join(filter(None, [self.title, *table, *wrapped]))

    def html(self) -> str:
        """Return HTML that takes its colours from the page, and that MathJax leaves alone."""
        frame, notes = self._shown()
        with pd.option_context("display.max_colwidth", None):
            table = "" if frame is None else frame.to_html(index=False, border=0, justify="right")
        lines = "".join(f"<div>{html.escape(note)}</div>" for note in notes)
        page = (
            f'<div style="font-weight:600;margin:.5em 0 .3em">{html.escape(self.title)}</div>'
            f'<div style="overflow-x:auto">{table}</div>'
            f'<div style="font-size:.88em;opacity:.8;margin:.3em 0 .8em;max-width:60em">{lines}</div>'
        )
        # JupyterLab looks for dollar signs in spite of the classes, but not across elements.
        return f'<div class="glminteract tex2jax_ignore mathjax_ignore">{page.replace("$", "<span>$</span>")}</div>'


class Shown:
    """An object that prints, and shows itself in a notebook, as its sheets."""

    def sheets(self) -> list[Sheet]:
        """Return the titled tables and footnotes that are displayed."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(sheet.text() for sheet in self.sheets())

    def _repr_html_(self) -> str:
        return "".join(sheet.html() for sheet in self.sheets())


def tidy(
    table: pd.DataFrame, hide: Sequence[str] = (), withheld: str = "No standard error"
) -> tuple[pd.DataFrame, list[str]]:
    """Move a result table's reasons into footnotes, and leave out the columns that say nothing."""
    hidden, notes = {*hide, "reason"}, []
    explained = table.loc[table["reason"] != "", ["status", "reason"]].drop_duplicates()
    for status, reason in explained.head(6).itertuples(index=False):
        notes.append(f"{withheld if status == 'ok' else status}: {reason}.")
    if len(explained) > 6:
        notes.append(f"The reason column of .table has {len(explained) - 6:,} more reasons.")
    if (table["status"] == "ok").all():
        hidden.add("status")
    return table.drop(columns=[column for column in table.columns if column in hidden]), notes
