import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import figure, pyplot
from statsmodels.datasets import anes96

import glminteract as gi
from glminteract import limits
from glminteract.api.reports import report as reports
from glminteract.api.reports import sections
from glminteract.output.formats.passages import TypesetTable
from tests.data import glm, quiet, without_cell
from tests.output.plots.marks import expression, fit_for, odd_data

THEIRS = {
    "ols": lambda d: smf.ols("y ~ A * x", d).fit(),
    "wls": lambda d: smf.wls("y ~ A * x", d, weights=d.t).fit(),
    "glm": lambda d: smf.glm("k ~ A * x", d, family=sm.families.Poisson(), exposure=d.t).fit(),
    "logit": lambda d: smf.logit("z ~ A * x", d).fit(disp=0),
    "probit": lambda d: smf.probit("z ~ A * x", d).fit(disp=0),
    "poisson": lambda d: smf.poisson("k ~ A * x", d).fit(disp=0),
    "negativebinomial": lambda d: smf.negativebinomial("spread ~ A * x", d).fit(disp=0, maxiter=200),
    "gee": lambda d: smf.gee("z ~ A * x", "g", d, family=sm.families.Binomial()).fit(),
    "mixedlm": lambda d: smf.mixedlm("y ~ A * x", d.assign(y=d.y + d.g / 10), groups="g").fit(),
}


def flat(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize("kind", THEIRS)
def test_statsmodels_fits(kind, data):
    with quiet():
        fit = THEIRS[kind](data)
    report, slopes, differences = gi.report(fit), gi.slopes(fit, "x", "A"), gi.interaction(fit, "A", "x")
    told = differences.explain().brief
    if gi.as_model(fit).labels.base:
        slopes, differences = slopes.exp(), differences.exp()
    for part in (gi.audit(fit), gi.anova(fit), slopes, differences, told):
        assert repr(part) in str(report)
    assert report._repr_html_().count("<img") == 1


def test_text_draws_nothing(monkeypatch):
    monkeypatch.delattr(figure.Figure, "__init__")
    fit = fit_for("logit", "A * B")
    assert repr(gi.means(fit, ["A", "B"], level=0.9)) in str(gi.report(fit, level=0.9))


def test_the_page_is_self_contained_and_leaks_no_figures(tmp_path):
    data = odd_data()
    before = pyplot.get_fignums()
    report = gi.report(fit_for("log", "A * B", data[(data.A != "<b>") | (data.B == "u")]))
    page = report.save(str(tmp_path / "report.html")).read_bytes().decode("utf-8")
    assert pyplot.get_fignums() == before
    assert re.findall(r'(?:src|href)="(.{22})', page) == ["data:image/png;base64,"] * 2
    assert "é" in page and "&lt;b&gt;" in page and "<b>" not in page and "color-scheme: light dark" in page


@pytest.mark.parametrize(
    ("terms", "headings"),
    [
        ("1", ["Overall mean"]),
        ("A + x", ["A", "x"]),
        ("A * B * x + w", ["Interaction of A, B and x"]),
        ("A * B + x * w", ["Interaction of A and B", "Interaction of x and w"]),
    ],
)
def test_sections(terms, headings):
    text = str(gi.report(fit_for("log", terms)))
    found = re.findall(r"^(.+)\n-+$", text, re.MULTILINE)
    assert [name for name in found if name not in ("Design", "Tests of terms")] == headings
    assert "left out" not in text


def test_faults_are_reported(data):
    assert "Cause: no rows with A = c and B = v" in flat(gi.report(glm("y ~ A * B", without_cell(data))))


def test_sentences_do_not_repeat_the_footnotes():
    text = flat(gi.report(fit_for("identity", "A * B + x")))
    assert text.count("Adjusted for x") == 2 and "higher for B = v than for u" in text


def test_a_section_leads_with_the_whole_term_and_then_the_subgroups():
    fit = fit_for("logit", "A * B")
    text = str(gi.report(fit, inference="classical"))
    effects = gi.compare(fit, "B", by="A", inference="classical").exp()
    assert text.index("Test of A:B as a whole") < text.index(repr(effects)) < text.index("Ratios of odds ratios")
    assert f"{gi.anova(fit, inference='classical')['statistic'][2]:.2f}" in text.split("as a whole")[1].split("\n")[2]


def test_a_bump_in_mid_course_is_found():
    t = np.tile(np.linspace(0, 10, 21), 2)
    samples = pd.DataFrame({"g": np.repeat(["a", "b"], 21), "t": t})
    values = np.random.default_rng(0).normal(8, 0.3, (40, 42))
    values[:20] += 3 * (samples.g == "b").to_numpy() * np.exp(-((t - 5) ** 2) / 4)
    many = gi.fit_many("~ g * ns(t, 4)", samples, values)
    found = (gi.anova(many, term="g:t")["p_adjusted"] < 0.05).sum()
    report = gi.report(many)
    section = flat(report).split("Interaction of g and t")[1].split("Tests of terms")[0]
    assert found >= 20 and f"the term g:ns(t, 4) in {found} of 40" in section and "slope" not in section
    assert "strongest evidence, against t" in report.to_html()

    one = flat(gi.report(glm("y ~ g * ns(t, 4)", samples.assign(y=values[0]))))
    assert "There is evidence for the term g:ns(t, 4)" in one and "slope" not in one
    assert re.search(r"With t = 5, it is [23]\.\d+ higher", one)
    assert "With t = 5, it is" in flat(gi.report(glm("y ~ ns(t, 4)", samples.assign(y=values[0]))))


def test_a_saved_report_says_what_it_shortens():
    text = gi.report(gi.fit_many("~ A", *expression(100)))._document()
    tables = [
        passage for passage in text if isinstance(passage, TypesetTable) and passage.title.startswith("Differences")
    ]
    assert [(table.n_rows, table.notes[0][:36]) for table in tables] == [(10, "The 10 smallest p-values of 100 rows")]


def test_a_stated_model():
    model = gi.from_coefficients("~ z * x", [-1, 0.5, 0.8, -0.3], levels={"z": [0, 1]}, family="binomial")
    report = gi.report(model)
    assert "cross at x = 1.67" in flat(report) and "Audit" not in flat(report)
    assert report._repr_html_().count("<img") == 1


def test_many_responses(monkeypatch):
    fit = gi.fit_many("~ A * B", *expression())
    report = gi.report(fit)
    assert repr(gi.interaction(fit, "A", "B")) in str(report) and "Volcano plot" in report._repr_html_()
    assert re.findall(r"^(.+)\n-+$", str(report), re.MULTILINE)[0] == "Checks"
    monkeypatch.setattr(sections, "_MOST_ROWS", 50)
    assert "Its 60 rows would be slow" in flat(gi.report(fit))


def test_large_models_take_quicker_routes(data, monkeypatch):
    rng = np.random.default_rng(0)
    data = data.assign(**{f"F{i}": rng.choice(["p", "q"], len(data)) for i in range(30)})
    others = " + ".join(f"F{i}" for i in range(30))
    fit = fit_for("log", f"A * B + {others}", data)
    assert repr(gi.interaction(fit, "B", "A", average="counterfactual", scale="response")) in str(gi.report(fit))
    monkeypatch.setattr(sections, "_MOST_ROW_POINTS", 500)
    monkeypatch.setattr(reports, "_MOST_REFIT_WORK", 100)
    text = str(gi.report(fit))
    assert repr(gi.interaction(fit, "B", "A", scale="link").exp()) in text and repr(gi.anova(fit, test="wald")) in text
    assert "Left out for length: F8, F9" in flat(gi.report(fit_for("identity", others, data)))
    assert "each level minus level 0" in flat(gi.report(fit_for("identity", "factor(g) * B")))


def test_a_refused_part_is_explained(monkeypatch):
    fit = fit_for("log", "A * x")
    monkeypatch.setitem(limits.LIMITS, "estimates", 20)
    report = gi.report(fit)
    assert (
        "is multiplied by" in flat(report) and "The plot is left out. A table by x and A needs" in report._repr_html_()
    )
    monkeypatch.setitem(limits.LIMITS, "estimates", 2)
    assert "This part is left out. A table by A" in flat(gi.report(fit))


def test_a_section_names_the_method_of_its_own_term_alone():
    votes = anes96.load_pandas().data.assign(degree=lambda rows: rows["educ"] >= 5)
    text = " ".join(str(gi.report(gi.glm("vote ~ degree * selfLR + age", votes, "binomial"))).split())
    section, all_terms = text.split("Tests of terms")
    assert "Score chi-square: each term" in section
    assert "likelihood-ratio" not in section
    assert "likelihood-ratio chi-square for the others" in all_terms
