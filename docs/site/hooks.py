"""Add to the site what the repository keeps outside docs/: the docstrings, the notebooks and the changelog."""

import inspect
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

import glminteract as gi

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
NAMES = "|".join(gi.__all__)
SECTION = re.compile(r"^(Parameters|Attributes|Returns|Warns|Raises)\n-+((?:\n.+)+)", re.MULTILINE)


def reference_page(name):
    # Two folders, since `power` and `Power` would be one file on macOS and Windows.
    folder = "classes" if inspect.isclass(getattr(gi, name)) else "functions"
    return f"{folder}/{name}.md"


def on_config(config):
    functions = [{name: reference_page(name)} for name in gi.__all__ if name[0].islower()]
    classes = [{name: reference_page(name)} for name in gi.__all__ if name[0].isupper()]
    config.nav += [
        {"Notebooks": [f"notebooks/{path.stem}.md" for path in NOTEBOOKS]},
        {"API": ["api.md", {"Functions": functions}, {"Classes": classes}]},
        {"Changelog": "changelog.md"},
    ]


def on_files(files, config):
    contents = {"changelog.md": (ROOT / "CHANGELOG.md").read_text("utf-8")}
    for name in gi.__all__:
        contents[reference_page(name)] = f"::: glminteract.{name}"
    for path in NOTEBOOKS:
        text, resources = MarkdownExporter().from_filename(path, {"unique_key": path.stem})
        contents[f"notebooks/{path.stem}.md"] = text
        for name, picture in resources["outputs"].items():
            contents[f"notebooks/{name}"] = picture
    for path, content in contents.items():
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown, page, **_):
    """Turn links between the repository's folders into links within the site, and link each `gi.name`."""
    markdown = re.sub(r"\]\((?:\.\./(notebooks/))?(\w+)\.ipynb\)", r"](\1\2.md)", markdown)
    markdown = markdown.replace("](../notebooks)", f"](notebooks/{NOTEBOOKS[0].stem}.md)")
    markdown = markdown.replace("](../docs/", "](../").replace("](docs/", "](")
    markdown = markdown.replace(r"\|", "|")  # GitHub needs this escape for code in a table, and MkDocs would show it
    return re.sub(rf"(?<![\[`])`gi\.({NAMES})(\([^`\n]*\))?`", r"[\g<0>][glminteract.\1]", markdown)


class Docstrings(griffe.Extension):
    """Prepare numpydoc docstrings for Markdown."""

    def on_instance(self, *, obj, **_):
        if obj.docstring is not None:
            obj.docstring.value = SECTION.sub(as_definitions, with_links(obj))


def with_links(obj):
    """Link the public names that a docstring mentions, unless they are its own parameters or members."""
    own = {obj.name, *obj.members}
    if obj.is_function:
        own.update(parameter.name for parameter in obj.parameters)

    def link(match):
        if match[1] in own:
            return match[0]
        return f"[{match[0]}][glminteract.{match[1]}{match[2]}]"

    return re.sub(rf"(?<!`)`({NAMES})(\.\w+|)`", link, obj.docstring.value)


def as_definitions(section):
    """Show a section as it is written. griffe would give all of `by, at, level` the type and default of the first."""
    title, body = section.groups()
    lines = [f"**{title}:**"]
    for heading, description in re.findall(r"^(\S.*)((?:\n .*)*)", body, flags=re.MULTILINE):
        names, _, kind = heading.partition(" : ")
        term = f"`{names}`"
        if names in gi.__all__ and title in ("Returns", "Warns"):
            term = f"[{term}][glminteract.{names}]"
        if kind:
            term += f" *{kind}*"
        lines += ["", term]
        if description:
            lines.append(f":   {description.strip()}")
    return "\n".join(lines)
