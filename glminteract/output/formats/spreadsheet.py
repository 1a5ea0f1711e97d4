"""CSV for a spreadsheet: the headings come first, and the title and footnotes follow the rows."""

import csv
import io
from collections.abc import Sequence

from glminteract.output.formats.passages import NUMERIC, TypesetTable, one_line


def _as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cell = one_line(cell)
    if cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMERIC.fullmatch(cell):
        return f"'{cell}"
    return cell


def write(tables: Sequence[TypesetTable]) -> str:
    rows: list[Sequence[str]] = []
    for table in tables:
        if rows:
            rows.append([])
        if table.columns:
            rows.append([_as_text(column.heading) for column in table.columns])
            columns = [each.cells if each.is_numeric else map(_as_text, each.cells) for each in table.columns]
            rows.extend(zip(*columns, strict=True))
            rows.append([])
        rows.extend([_as_text(line)] for line in (table.title, *table.notes))
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
