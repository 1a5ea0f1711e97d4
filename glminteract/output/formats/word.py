"""Word documents, by python-docx, with tables ruled as journals rule them."""

import io
from collections.abc import Sequence
from typing import Any

from glminteract.errors import GlmInteractError
from glminteract.output.formats.passages import Heading, Image, Paragraph, Passage, TypesetTable, fit_columns, one_line

try:
    from docx import Document
    from docx.enum.style import WD_STYLE_TYPE
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches, Pt
except ImportError as error:
    raise GlmInteractError(
        'Word files need python-docx. Run pip install python-docx, or in a clone of glminteract, pip install ".[word]".'
    ) from error

MOST_CELLS = 50_000  # about a hundred pages, and ten seconds
MOST_COLUMNS = 63  # Word opens no wider table
_TEXT_WIDTH, _MARGIN = 6.5, 1.0  # inches, on US Letter paper
_CHARACTER = 0.075  # inches, in the tables' type
_GUTTER = 3  # characters between two columns
_RULE = '<w:{} w:val="single" w:sz="{}" w:color="auto"/>'


def _add_styles(document: Any) -> None:
    """Name the styles, so that an author can change all tables at once."""
    for name, size, before in (("Table Title", 10, 12), ("Table Text", 9, 1.5), ("Table Note", 8, 1.5)):
        style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = document.styles["Normal"], Pt(size)
        layout = style.paragraph_format
        layout.space_before, layout.space_after, layout.line_spacing = Pt(before), Pt(1.5), 1
    title = document.styles["Table Title"]
    title.font.bold = title.paragraph_format.keep_with_next = True
    number = document.styles.add_style("Table Number", WD_STYLE_TYPE.PARAGRAPH)
    number.base_style = document.styles["Table Text"]
    number.paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    document.styles["Body Text"].paragraph_format.space_before = Pt(8)


def _rule(cell: Any, **sides: int) -> None:
    """Draw lines along a cell's sides, in eighths of a point. python-docx has no call for this."""
    lines = "".join(_RULE.format(side, size) for side, size in sides.items())
    cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>"))


def _add_grid(document: Any, table: TypesetTable) -> None:
    n_columns = len(table.columns)
    if n_columns > MOST_COLUMNS or n_columns * table.n_rows > MOST_CELLS:
        raise GlmInteractError(
            f"A table of {table.n_rows:,} rows and {n_columns:,} columns is too large for Word: the limits are "
            f"{MOST_CELLS:,} cells and {MOST_COLUMNS} columns. Save it as .csv."
        )
    widths = fit_columns(table.columns, _TEXT_WIDTH / _CHARACTER - _GUTTER * n_columns)
    grid = document.add_table(table.n_rows + 1, n_columns)
    grid.rows[0]._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))  # repeated on each page
    for column, width, target in zip(table.columns, widths, grid.columns, strict=True):
        target.width = Inches((width + _GUTTER) * _CHARACTER)
        style = document.styles["Table Number" if column.is_numeric else "Table Text"]
        cells = target.cells
        for cell, text in zip(cells, [column.heading, *column.cells], strict=True):
            cell.width = target.width
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style.style_id  # the public setter searches all styles for each cell
            paragraph.add_run(one_line(text))
        cells[0].paragraphs[0].runs[0].bold = True
        cells[0].paragraphs[0].paragraph_format.keep_with_next = True
        _rule(cells[0], top=10, bottom=4)
        _rule(cells[-1], bottom=10)


def write(passages: Sequence[Passage]) -> bytes:
    document = Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.sections[0].left_margin = document.sections[0].right_margin = Inches(_MARGIN)
    _add_styles(document)
    for passage in passages:
        match passage:
            case Heading():
                document.add_heading(one_line(passage.title), passage.rank)
            case Paragraph():
                document.add_paragraph(one_line(passage.text), "Body Text")
            case Image():
                picture = document.add_picture(io.BytesIO(passage.png), width=Inches(min(passage.inches, _TEXT_WIDTH)))
                picture._inline.docPr.set("descr", one_line(passage.alt))
            case _:
                document.add_paragraph(one_line(passage.title), "Table Title")
                if passage.columns:
                    _add_grid(document, passage)
                for note in passage.notes:
                    document.add_paragraph(one_line(note), "Table Note")
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()
