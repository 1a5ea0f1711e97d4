"""The Python in the README and the manual runs, prints what they show, and links to what exists."""

import inspect
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import glminteract as gi
from glminteract.limits import LIMITS

ROOT = Path(__file__).parent.parent
DATA = "tests/reference/data"
PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if EXAMPLE.search(text)))
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / DATA, tmp_path / DATA)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in EXAMPLE.findall(PAGES[page]):
        exec(code, names)
        plt.close("all")
        printed = capsys.readouterr().out
        if shown:
            assert printed.split() == shown.split()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", PAGES[page], flags=re.DOTALL))
    assert [target for target in targets if not (ROOT / page).parent.joinpath(target).exists()] == []


def test_the_api_page_has_every_public_name():
    assert [name for name in gi.__all__ if f"`gi.{name}`" not in PAGES["docs/api.md"]] == []


def public_functions():
    """Yield each public function, and each method of a result. Those of `Model` are for the package's own use."""
    for name in gi.__all__:
        value = getattr(gi, name)
        if inspect.isfunction(value):
            yield pytest.param(value, id=name)
        elif value is not gi.Model:
            for member, method in inspect.getmembers(value, inspect.isfunction):
                if not member.startswith("_"):
                    yield pytest.param(method, id=f"{name}.{member}")


@pytest.mark.parametrize("function", list(public_functions()))
def test_docstrings_describe_exactly_the_arguments(function):
    described = set()
    for section in re.findall(r"^Parameters\n-+((?:\n.+)+)", inspect.getdoc(function), re.MULTILINE):
        for heading in re.findall(r"^\S[^:\n]*", section, re.MULTILINE):
            described.update(re.findall(r"\w+", heading))
    arguments = {name for name in inspect.signature(function).parameters if name != "self" and name[0] != "_"}
    assert described == arguments


def test_the_limits_page_has_every_limit():
    assert [name for name, size in LIMITS.items() if f"| {name} | {size:,} |" not in PAGES["docs/limits.md"]] == []
