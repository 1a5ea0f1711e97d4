"""Markdown, with the pipe tables that GitHub, Quarto and pandoc read."""

import re
from collections.abc import Callable, Sequence

from glminteract.output.formats.passages import Heading, Image, Paragraph, Passage, TypesetTable, one_line

# Only what would be read as markup is escaped, so that the source stays readable.
_MARKUP = re.compile(
    r"""
    [\\`\[\]|$^@#{]              # markup wherever it stands
    | [<&](?=\S)                 # a tag or an entity, unlike "< 0.001"
    | (?<!\ )[*~] | [*~](?!\ )   # emphasis, unlike "y ~ a * b"
    | (?<![^\W_])_ | _(?![^\W_]) # emphasis, unlike the underscore within a name
    | -(?=-)                     # a dash
    """,
    re.VERBOSE,
)
_LIST_OR_QUOTE = re.compile(r"^(\d+(?=[.)]\s)|(?=[-+>:]))")


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text).strip())


def _paragraph(text: str) -> str:
    return _LIST_OR_QUOTE.sub(r"\1\\", _escape(text))


def _grid(table: TypesetTable) -> str:
    from tabulate import tabulate

    columns, sides = [], []
    for column in table.columns:
        if column.is_numeric:
            columns.append(column.cells)
            sides.append("right")
        else:
            columns.append([_escape(cell) for cell in column.cells])
            sides.append("left")
    headings = [_escape(column.heading) for column in table.columns]
    return tabulate(zip(*columns, strict=True), headings, "pipe", colalign=sides, disable_numparse=True)


def write(passages: Sequence[Passage], link: Callable[[Image], str]) -> str:
    """Write a document, with `link` giving the address of each image."""
    parts = []
    for passage in passages:
        match passage:
            case Heading():
                parts.append(f"{'#' * passage.rank} {_escape(passage.title)}")
            case Paragraph():
                parts.append(_paragraph(passage.text))
            case Image():
                parts.append(f"![{_escape(passage.alt)}]({link(passage)})")
            case _:
                parts.append(f"**{_escape(passage.title)}**")
                if passage.columns:
                    parts.append(_grid(passage))
                parts.extend(_paragraph(note) for note in passage.notes)
    return "\n\n".join(parts) + "\n"
