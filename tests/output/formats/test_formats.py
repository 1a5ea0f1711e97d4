"""Each format is read back by another library, and must hold the paper's cells and the user's own text."""

import csv
import io
import re
import sys

import docx
import lxml.html
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import glminteract as gi
from glminteract.output import formats
from glminteract.output.formats import word
from glminteract.output.tables.sheets import Prose, Sheet, Shown, with_reasons_as_notes
from tests.data import glm, without_cell
from tests.output.plots.marks import expression, fit_for

NAMES = [
    "=1+1",
    "+a",
    "-a",
    "@a",
    "a|b",
    "<b>x</b>",
    "*a* _b_ a_b",
    "[a](b)",
    "$5 & 6% #1",
    "\\x `y` ~~z~~",
    "&lt;",
    "αé",
]


class Showing(Shown):
    def __init__(self, *elements):
        self.elements = elements

    def sheets(self):
        return self.elements


def estimates(*rows, **columns):
    return pd.DataFrame(rows, columns=["estimate", "conf_low", "conf_high", "p_value"]).assign(**columns)


def read_html(markup):
    root = lxml.html.fromstring(f"<div>{markup}</div>" if "DOCTYPE" not in markup else markup)
    return [[cell.text_content() for cell in row] for row in root.iter("tr")], root.text_content()


def read_back(shown, path):
    """Return the rows of cells, and all the text."""
    shown.save(path)
    if path.suffix == ".docx":
        document = docx.Document(path)
        rows = [[cell.text for cell in row.cells] for table in document.tables for row in table.rows]
        return rows, "\n".join(paragraph.text for paragraph in document.paragraphs)
    text = path.read_text("utf-8-sig")
    if path.suffix == ".csv":
        rows = list(csv.reader(io.StringIO(text)))
        return [row for row in rows if len(row) > 1], "\n".join(row[0] for row in rows if len(row) == 1)
    if path.suffix == ".md":
        text = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    return read_html(text)


@pytest.mark.parametrize("ending", [".md", ".html", ".docx", ".csv"])
def test_cells_are_as_a_paper_prints_them(ending, tmp_path):
    frame = estimates((0.4512, 0.2571, 0.8013, 2e-5), (-0.31, -0.6, -0.0012, 0.0487), (np.inf, 2.1, np.inf, 0.312))
    sheet = Sheet("A title", frame, ["A footnote."], {"estimate": "Effect"}, level=0.9)
    rows, text = read_back(Showing(sheet), tmp_path / f"table{ending}")
    assert rows == [
        ["Effect (90% CI)", "p"],
        ["0.45 (0.26, 0.80)", "< 0.001"],
        ["-0.31 (-0.60, -0.001)", "0.049"],
        ["∞ (2.10, ∞)", "0.31"],
    ]
    assert "A title" in text and "A footnote." in text


@pytest.mark.parametrize("ending", [".md", ".html", ".docx"])
def test_names_stay_text(ending, tmp_path):
    notes = [*NAMES, "1. A", "- A", "> A", "# A"]
    frame = pd.DataFrame({"<i>*x*": [*NAMES, "a\nb\x00c"]})
    rows, text = read_back(Showing(Sheet("*T* <u>", frame, notes)), tmp_path / f"table{ending}")
    assert [row[0] for row in rows] == ["<i>*x*", *NAMES, "a b c"]
    assert all(note in text for note in ["*T* <u>", *notes])


def test_a_spreadsheet_runs_no_name_and_keeps_negative_numbers(tmp_path):
    frame = pd.DataFrame({"=A": ["=1+1", "+a", "-1+2", "@a", "\t=1", "-1.5 (-2, 1)"], "n": -1, "x": -0.25})
    rows, text = read_back(Showing(Sheet("=T", frame, ["@note"]), Sheet("Next")), tmp_path / "table.csv")
    assert [row[0] for row in rows] == ["'=A", "'=1+1", "'+a", "'-1+2", "'@a", "' =1", "-1.5 (-2, 1)"]
    assert rows[1][1:] == ["-1", "-0.25"] and text == "'=T\n'@note\nNext"


def test_latex(tmp_path):
    frame = estimates(*[(-1.5, -np.inf, 0.5, 1e-9)] * 2, a_b=["[x] 5% & $_#{}", "*α <|\\ --"])
    shown = Showing(Sheet("T_1", frame, ["50% off"], level=0.95), Sheet("No table"), Prose("A & B"))
    text = shown.save(tmp_path / "table.tex").read_text()
    assert text == shown.to_latex()
    for part in (
        r"Estimate (95\% CI) & p & a\_b \\",
        r"$-$1.50 ($-$$\infty$, 0.50) & $<$ 0.001 & {[}x{]} 5\% \& \$\_\#\{\} \\",
        r"{*}\ensuremath{\alpha} \ensuremath{<}\textbar{}{\textbackslash} -{}- \\",
        r"\caption{T\_1}",
        r"50\% off",
        r"\textbf{No table}",
        r"A \& B",
    ):
        assert part in text


def test_latex_fits_the_page():
    frame = pd.DataFrame({"name": "a long name " * 10, "A heading of several words": np.arange(100)})
    text = Showing(Sheet("T", frame)).to_latex()
    assert re.search(r"\\begin\{longtable\}\{p\{0\.\d\d\\linewidth\}r\}", text) and text.count("a long name") == 1000
    assert r"A heading of \\ several words" in text


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ((44.56, 37.22, 51.89, 0.999), ["44.6 (37.2, 51.9)", "> 0.99"]),
        ((3.214, 1.1, 9.51, 0.0996), ["3.21 (1.10, 9.51)", "0.10"]),
        ((1.0213, 1.0101, 1.0326, 0.001), ["1.021 (1.010, 1.033)", "0.001"]),
        ((12345.6, 11000.2, 13691, np.nan), ["12346 (11000, 13691)", ""]),
        ((2e-12, 1e-12, 3e-12, 0.5), ["2.00e-12 (1.00e-12, 3.00e-12)", "0.50"]),
        ((0, 0, 0.432, 0.5), ["0 (0, 0.43)", "0.50"]),
        ((1.23456, np.nan, np.nan, np.nan), ["1.23", ""]),
        ((np.nan,) * 4, ["", ""]),
    ],
)
def test_digits_follow_the_margin_of_error(row, expected):
    assert read_html(Showing(Sheet("T", estimates(row))).to_html())[0][1] == expected


def test_no_row_and_no_reason_is_lost():
    reasons = [f"reason {i}" for i in range(100)]
    frame, notes = with_reasons_as_notes(estimates(*[(np.nan,) * 4] * 100, status="not_estimable", reason=reasons))
    shown = Showing(Sheet("T", frame, notes))
    assert [row[-2:] for row in read_html(shown.to_html())[0][1:]] == [["not estimable", each] for each in reasons]
    assert "reason 99" not in repr(shown) and "94 more reasons" in repr(shown)


@pytest.mark.parametrize("ending", [".md", ".tex", ".html", ".docx", ".csv"])
def test_every_kind_of_result_is_saved(ending, data, tmp_path):
    fit, many = glm("y ~ A * B + B * x", without_cell(data)), gi.fit_many("~ A * B", *expression(10))
    results = [gi.means(fit, "A"), gi.anova(fit), gi.audit(fit), gi.johnson_neyman(fit, "B", "x", at={"A": "a"})]
    for result in [*results, gi.design("~ A * B", data), many, gi.anova(many)]:
        path = result.save(str(tmp_path / f"table{ending}"))
        if ending != ".tex":
            assert result.sheets()[0].title in read_back(result, path)[1]
        else:
            assert r"\footnotesize" in path.read_text() or r"\textbf" in path.read_text()


@pytest.mark.parametrize("path", ["table.xlsx", "table", "table.doc", None, io.StringIO()])
def test_other_endings_are_refused(path):
    with pytest.raises(gi.GlmInteractError, match=r"ends in \.md, \.tex"):
        Showing().save(path)


def test_word_says_what_to_install_and_what_is_too_large(monkeypatch, tmp_path):
    path = tmp_path / "table.docx"
    path.write_text("older")
    with pytest.raises(gi.GlmInteractError, match="too large for Word"):
        Showing(Sheet("T", pd.DataFrame({"i": range(word.MOST_CELLS + 1)}))).save(path)
    monkeypatch.setitem(sys.modules, "docx", None)
    monkeypatch.delitem(sys.modules, word.__name__)
    monkeypatch.delattr(formats, "word")
    with pytest.raises(gi.GlmInteractError, match=r"pip install \"\.\[word\]\""):
        Showing().save(path)
    assert path.read_text() == "older"


def test_reports_hold_their_figures(tmp_path):
    report = gi.report(fit_for("identity", "A * B"))
    text = report.save(tmp_path / "my report.md").read_text("utf-8")
    assert "(my%20report_figures/figure-1.png)" in text and "## Interaction of A and B" in text
    png = (tmp_path / "my report_figures" / "figure-1.png").read_bytes()
    document = docx.Document(report.save(tmp_path / "report.docx"))
    assert [part.blob for part in document.part.package.image_parts] == [png] and png.startswith(b"\x89PNG")
    assert "data:image/png" in report.to_markdown() and "A figure is left out" in report.to_latex()
    with pytest.raises(gi.GlmInteractError, match=r"\.html, \.md or \.docx"):
        report.save(tmp_path / "report.csv")
