"""HTML: a fragment that carries its own rules and spacing, and a page to hold it."""

import base64
from collections.abc import Sequence
from html import escape

from glminteract.output.formats.passages import Column, Heading, Image, Paragraph, Passage, TypesetTable, one_line

_PIXELS_PER_INCH = 96
_PAGE_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1.2em; }
h1, h2 { margin: 1.4em 0 .4em; border-bottom: 1px solid #8886; }
"""
# Styles are inline, since a word processor keeps no others from a paste.
_TABLE_STYLE = "border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;font-variant-numeric:tabular-nums"


def _escape(text: str) -> str:
    return escape(one_line(text))


def boxed(markup: str) -> str:
    """Wrap HTML so that MathJax leaves it alone."""
    # JupyterLab looks for dollar signs in spite of the classes, but not across elements.
    markup = markup.replace("$", "<span>$</span>")
    return f'<div class="glminteract tex2jax_ignore mathjax_ignore">{markup}</div>'


def data_address(image: Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(image.png).decode()}"


def _image(image: Image) -> str:
    style = f"width:{image.inches * _PIXELS_PER_INCH:.0f}px;max-width:100%;margin:.5em 0"
    return f'<div><img src="{data_address(image)}" alt="{_escape(image.alt)}" style="{style}"></div>'


def _cell_style(column: Column) -> str:
    if column.is_numeric:
        return "padding:.2em .7em;text-align:right;white-space:nowrap"
    return "padding:.2em .7em;text-align:left"


def _table(table: TypesetTable) -> str:
    markup = f'<p style="margin:1.2em 0 .3em;font-weight:600">{_escape(table.title)}</p>'
    if table.columns:
        head, columns = "", []
        for column in table.columns:
            style = _cell_style(column)
            head += f'<th scope="col" style="{style};border-bottom:1px solid">{_escape(column.heading)}</th>'
            columns.append([f'<td style="{style}">{_escape(cell)}</td>' for cell in column.cells])
        body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        grid = f'<table style="{_TABLE_STYLE}"><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>'
        markup += f'<div style="overflow-x:auto">{grid}</div>'
    notes = "".join(f"<div>{_escape(note)}</div>" for note in table.notes)
    return boxed(f'{markup}<div style="font-size:.88em;margin:.3em 0 1em">{notes}</div>')


def write(passages: Sequence[Passage]) -> str:
    parts = []
    for passage in passages:
        match passage:
            case Heading():
                parts.append(boxed(f"<h{passage.rank}>{_escape(passage.title)}</h{passage.rank}>"))
            case Paragraph():
                parts.append(boxed(f'<p style="max-width:58em;margin:.6em 0">{_escape(passage.text)}</p>'))
            case Image():
                parts.append(_image(passage))
            case _:
                parts.append(_table(passage))
    return "\n".join(parts)


def page(passages: Sequence[Passage]) -> str:
    """Make a self-contained page that follows the reader's light or dark setting."""
    title = next((passage.title for passage in passages if isinstance(passage, Heading | TypesetTable)), "")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_escape(title)}</title><style>{_PAGE_STYLE}</style></head>\n<body>{write(passages)}</body></html>\n"
    )
