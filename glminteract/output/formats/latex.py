"""LaTeX to paste or \\input. It needs the package booktabs, and longtable for a table that passes a page."""

import re
import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from glminteract.output.formats.passages import (
    Column,
    Heading,
    Image,
    Paragraph,
    Passage,
    TypesetTable,
    fit_columns,
    one_line,
)

_PAGE_ROWS = 35  # a float cannot break across pages, so a longer table is a longtable
_LINE = 74  # characters of \small type across the text of a standard article
_GUTTER = 2.5  # characters between two columns
_SECTIONS = {1: "section", 2: "subsection"}
# What pylatexenc leaves as it is, or spells in a way that needs another font encoding.
_SPELLINGS = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}", '"': "''", "`": r"\textasciigrave{}"}


@cache
def _encoder() -> Any:
    from pylatexenc import latexencode

    own = {ord(character): spelling for character, spelling in _SPELLINGS.items()}
    return latexencode.UnicodeToLatexEncoder(
        conversion_rules=[latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, own), "defaults"],
        unknown_char_warning=False,  # other scripts stay as they are, for XeLaTeX or LuaLaTeX
    )


def _escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _encoder().unicode_to_latex(one_line(text)))


def _number(text: str) -> str:
    return text.translate({ord("-"): "$-$", ord("<"): "$<$", ord(">"): "$>$", ord("%"): r"\%", ord("∞"): r"$\infty$"})


def _cells(column: Column) -> list[str]:
    if column.is_numeric:
        return [_number(cell) for cell in column.cells]
    return [_escape(cell) for cell in column.cells]


def _heading(column: Column, width: float) -> str:
    """Stack the words of a heading that is wider than its column."""
    heading = one_line(column.heading).replace("% CI)", "%\N{NO-BREAK SPACE}CI)")
    lines = textwrap.wrap(heading, int(width) + 2, break_long_words=False)
    if len(lines) < 2:
        return _escape(column.heading)
    side = "r" if column.is_numeric else "l"
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + r" \\ ".join(map(_escape, lines)) + r"\end{tabular}"


def _alignment(column: Column, width: float) -> str:
    if column.is_numeric:
        return "r"
    if width < column.length:
        return rf"p{{{width / _LINE:.2f}\linewidth}}"
    return "l"


def _table(table: TypesetTable) -> str:
    notes = "\n".join(rf"{_escape(note)}\par" for note in table.notes)
    if not table.columns:
        return f"\\noindent\\textbf{{{_escape(table.title)}}}\\par\n{notes}"
    widths = fit_columns(table.columns, _LINE - _GUTTER * len(table.columns))
    frame = pd.DataFrame(map(_cells, table.columns), list(map(_heading, table.columns, widths)), dtype=object).T
    styler = frame.style.hide(axis="index")
    options = {"column_format": "".join(map(_alignment, table.columns, widths)), "hrules": True}
    footer = f"\\begin{{flushleft}}\\footnotesize\n{notes}\n\\end{{flushleft}}"
    if table.n_rows > _PAGE_ROWS:
        body = styler.to_latex(environment="longtable", caption=_escape(table.title), **options)
        return f"% \\usepackage{{booktabs, longtable}}\n{{\\small\n{body}}}\n{footer}"
    body = styler.to_latex(environment=None, **options)
    opening = f"\\begin{{table}}[htbp]\n\\centering\\small\n\\caption{{{_escape(table.title)}}}\n\\smallskip"
    return f"% \\usepackage{{booktabs}}\n{opening}\n{body}{footer}\n\\end{{table}}"


def write(passages: Sequence[Passage]) -> str:
    parts = []
    for passage in passages:
        match passage:
            case Heading():
                parts.append(f"\\{_SECTIONS[passage.rank]}*{{{_escape(passage.title)}}}")
            case Paragraph():
                parts.append(_escape(passage.text))
            case Image():
                parts.append(_escape(f"A figure is left out, as it needs a file of its own: {passage.alt}."))
            case _:
                parts.append(_table(passage))
    return "\n\n".join(parts) + "\n"
