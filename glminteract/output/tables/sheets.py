"""What results show of themselves: sheets and prose, on a screen and in a paper.

A result lists its elements in `Shown.sheets`, and gets every format from that.
"""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from glminteract.output.formats import files, html, latex, markdown
from glminteract.output.formats.html import boxed
from glminteract.output.formats.passages import Paragraph, Passage, TypesetTable
from glminteract.output.tables import paper, screen

MOST_ROWS = 60
MOST_COLUMNS = 24
MOST_REASONS = 6
_HEAD, _TAIL, _STRONGEST = 15, 5, 10
_STATUSES = {"fixed": "Fixed", "separated": "Separated", "not_estimable": "Not estimable"}


def fill_lines(text: str, indent: str = "") -> str:
    """Break a paragraph into lines for a terminal."""
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


class Element(Protocol):
    """A part of what an object shows: in a terminal, in a notebook and in a document."""

    def text(self) -> str: ...

    def html(self) -> str: ...

    def passages(self) -> Sequence[Passage]: ...


@dataclass(frozen=True)
class Sheet:
    """A titled table with its footnotes. Either may be absent.

    Give it every row. A screen shows part of a long table and says so, and a document gets all of it.
    """

    title: str
    frame: pd.DataFrame | None = None
    notes: Sequence[str] = ()
    headings: Mapping[str, str] = field(default_factory=dict)  # a paper's words for columns, such as "Odds ratio"
    level: float | None = None  # of the intervals
    is_ranked: bool = False  # whether the rows to show of a long table are those with the smallest p-values
    spellings: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)  # a paper's words for a column's entries

    def excerpt(self) -> "Sheet":
        """Keep the rows of a long table that a reader would look at first."""
        if self.frame is None or len(self.frame) <= MOST_ROWS:
            return self
        if self.is_ranked:
            rows, which = by_strength(self.frame)[:_STRONGEST], f"The {_STRONGEST} smallest p-values"
        else:
            rows, which = np.arange(MOST_ROWS), f"The first {MOST_ROWS}"
        note = f"{which} of {len(self.frame):,} rows; .table has them all."
        return replace(self, frame=self.frame.iloc[rows], notes=[note, *self.notes])

    def _notes(self) -> list[str]:
        # A note may begin with one of the user's names, whose case must stay.
        return [f"Note: {note}" if note[:1].islower() else note for note in self.notes]

    def _on_screen(self) -> tuple[pd.DataFrame | None, list[str]]:
        """Return the cells and the notes. A long table is shortened before anything is formatted."""
        sheet = self.excerpt() if self.is_ranked else self
        frame, notes = sheet.frame, sheet._notes()
        if frame is None or not len(frame):
            return None, notes
        if "status" in frame:
            frame = frame.drop(columns="reason", errors="ignore")  # too wide for a screen
        n_rows, n_columns = frame.shape
        if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
            notes.insert(0, f"Shortened from {n_rows:,} rows and {n_columns:,} columns.")
        frame = frame.iloc[:, :MOST_COLUMNS].rename(columns=str)
        if n_rows <= MOST_ROWS:
            return pd.DataFrame({name: screen.cells(name, frame) for name in frame}), notes
        ends = pd.concat([frame.head(_HEAD), frame.tail(_TAIL)])
        columns = {name: screen.cells(name, ends) for name in ends}
        return pd.DataFrame({name: [*each[:_HEAD], "...", *each[_HEAD:]] for name, each in columns.items()}), notes

    def text(self) -> str:
        cells, notes = self._on_screen()
        lines = [self.title]
        if cells is not None:
            with pd.option_context("display.max_colwidth", None):
                lines.append(cells.to_string(index=False))
        lines.extend(fill_lines(note, "  ") for note in notes)
        return "\n".join(filter(None, lines))

    def html(self) -> str:
        """Return HTML that takes its colours from the page."""
        cells, notes = self._on_screen()
        table = ""
        if cells is not None:
            with pd.option_context("display.max_colwidth", None):
                table = cells.to_html(index=False, border=0, justify="right")
        footer = "".join(f"<div>{escape(note)}</div>" for note in notes)
        return boxed(
            f'<div style="font-weight:600;margin:.9em 0 .3em">{escape(self.title)}</div>'
            f'<div style="overflow-x:auto;white-space:nowrap;font-variant-numeric:tabular-nums">{table}</div>'
            f'<div style="font-size:.88em;opacity:.8;margin:.3em 0 .8em;max-width:66em">{footer}</div>'
        )

    def passages(self) -> list[Passage]:
        columns = []
        if self.frame is not None and len(self.frame):
            frame = self.frame.rename(columns=str)
            for name, words in self.spellings.items():
                if name in frame:
                    frame[name] = [words.get(entry, entry) for entry in frame[name]]
            columns = paper.columns(frame, self.headings, self.level)
        return [TypesetTable(self.title, columns, self._notes())]


def _paragraphs(*paragraphs: Sequence[str]) -> str:
    joined = (" ".join(filter(None, sentences)) for sentences in paragraphs)
    return "\n\n".join(filter(None, joined))


class Prose(str):
    """Paragraphs of plain text, which a notebook shows as prose rather than as a quoted string."""

    brief: "Prose"  # set by `of`: without the context, to stand beneath a table whose footnotes give it

    @classmethod
    def of(cls, *paragraphs: Sequence[str], context: Sequence[str] = ()) -> "Prose":
        """Join sentences into paragraphs, leaving out what is empty. The context comes last."""
        whole = cls(_paragraphs(*paragraphs, context))
        whole.brief = cls(_paragraphs(*paragraphs))
        return whole

    def text(self) -> str:
        return "\n\n".join(map(fill_lines, self.split("\n\n")))

    def html(self) -> str:
        return html.write(self.passages())

    def passages(self) -> list[Passage]:
        return [Paragraph(paragraph) for paragraph in self.split("\n\n")]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


class Shown:
    """An object that prints, shows itself in a notebook, and goes into a paper, as its sheets."""

    _ENDINGS: Sequence[str] = (".md", ".tex", ".html", ".docx", ".csv")

    def sheets(self) -> Sequence[Element]:
        """Return the titled tables and footnotes that are displayed."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, (sheet.text() for sheet in self.sheets())))

    def _repr_html_(self) -> str:
        return "".join(sheet.html() for sheet in self.sheets())

    def _document(self) -> list[Passage]:
        return [passage for sheet in self.sheets() for passage in sheet.passages()]

    def to_markdown(self) -> str:
        """Return the table as a paper prints it, with its title and footnotes, in Markdown.

        Returns
        -------
        str

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool + tension", warpbreaks)
        >>> "-5.78 (-12.13, 0.57)" in gi.means(fit, "wool").contrast().to_markdown()
        True
        """
        return markdown.write(self._document(), html.data_address)

    def to_latex(self) -> str:
        r"""Return the table as a paper prints it, in LaTeX.

        It needs the package ``booktabs``, and ``longtable`` if it has over 35 rows.

        Returns
        -------
        str

        Examples
        --------
        >>> print(gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks)).to_latex())
        % \usepackage{booktabs}
        \begin{table}[htbp]
        ...
        """
        return latex.write(self._document())

    def to_html(self) -> str:
        """Return the table as a paper prints it, as a fragment of HTML.

        Returns
        -------
        str

        Examples
        --------
        >>> "&lt; 0.001" in gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks)).to_html()
        True
        """
        return html.write(self._document())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the table as a paper prints it, with every row and footnote.

        Parameters
        ----------
        path : str or Path
            Its ending chooses the format: ``.md``, ``.tex``, ``.html``, ``.docx`` or ``.csv``. A report takes
            ``.html``, ``.md`` or ``.docx``, and its plots are included. Word files need python-docx.

        Returns
        -------
        Path

        Examples
        --------
        >>> tests = gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks))
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     tests.save(f"{folder}/tests.tex").name
        'tests.tex'
        """
        target = files.read_path(path, self._ENDINGS)
        files.save(self._document(), target)
        return target


def by_strength(table: pd.DataFrame) -> Any:
    """Order a result table's rows by p-value, and by statistic where p-values underflow."""
    return np.lexsort([-np.abs(table["statistic"].to_numpy()), table["p_value"].to_numpy()])


def with_reasons_as_notes(
    table: pd.DataFrame, hide: Sequence[str] = (), withheld: str = "No standard error"
) -> tuple[pd.DataFrame, list[str]]:
    """Move a result table's reasons into footnotes, and leave out the columns that say nothing."""
    rows = table[table["reason"] != ""]
    headings = pd.Series([_STATUSES.get(status, withheld) for status in rows["status"]], rows.index, object)
    if "std_error" in rows:
        headings[rows["std_error"].notna()] = "Incomplete"  # a test or an end of the interval is missing
        if "p_value" in rows:
            has_interval = rows[["std_error", "conf_low", "conf_high"]].notna().all(axis=1)
            headings[has_interval & rows["p_value"].isna()] = "No test"
    explained = pd.DataFrame({"heading": headings, "reason": rows["reason"]}).drop_duplicates()
    notes = [f"{heading}: {reason}." for heading, reason in explained.head(MOST_REASONS).itertuples(index=False)]
    hidden = set(hide)
    if len(explained) > MOST_REASONS:
        notes.append(f"The full table has {len(explained) - MOST_REASONS:,} more reasons, in its reason column.")
    else:
        hidden.add("reason")
        if (table["status"] == "ok").all():
            hidden.add("status")
    return table.drop(columns=[column for column in table.columns if column in hidden]), notes
