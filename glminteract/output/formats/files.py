"""Save a document in the format that its file's name asks for."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from glminteract.errors import GlmInteractError, listing
from glminteract.output.formats import html, latex, markdown, spreadsheet
from glminteract.output.formats.passages import Image, Passage, TypesetTable


def read_path(path: Any, endings: Sequence[str]) -> Path:
    """Refuse a file whose ending names no format."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in endings:
        choices = listing(endings, last="or")
        raise GlmInteractError(
            f"The file's ending chooses its format. Give a path that ends in {choices}, not {path!r}."
        )
    return Path(path).expanduser()


def _markdown_with_figures(passages: Sequence[Passage], path: Path) -> str:
    """Write the images into a folder beside the file, since many viewers show no embedded ones."""
    folder = path.with_name(f"{path.stem}_figures")
    written: list[Path] = []

    def link(image: Image) -> str:
        folder.mkdir(exist_ok=True)
        written.append(folder / f"figure-{len(written) + 1}.png")
        written[-1].write_bytes(image.png)
        return quote(f"{folder.name}/{written[-1].name}")

    return markdown.write(passages, link)


def save(passages: Sequence[Passage], path: Path) -> None:
    """Write the file only once its whole content is known, so that a refusal leaves an older one as it was."""
    match path.suffix.lower():
        case ".md":
            content = _markdown_with_figures(passages, path).encode()
        case ".tex":
            content = latex.write(passages).encode()
        case ".html":
            content = html.page(passages).encode()
        case ".csv":
            tables = [passage for passage in passages if isinstance(passage, TypesetTable)]
            content = spreadsheet.write(tables).encode("utf-8-sig")  # without the mark, Excel misreads accents
        case _:
            from glminteract.output.formats import word  # which needs an optional package

            content = word.write(passages)
    path.write_bytes(content)
