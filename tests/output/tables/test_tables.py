import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from glminteract.output.tables.numbers import paper_end
from glminteract.output.tables.sheets import Prose, Sheet
from glminteract.output.text.phrases import level, number
from tests.data import glm, without_cell
from tests.output.plots.marks import expression, fit_for, odd_data


def cells(frame):
    return [line.split() for line in Sheet("", frame).text().splitlines()[1:]]


def test_decimals_line_up_and_keep_three_digits_of_the_smallest_error():
    result = gi.slopes(fit_for("logit", "A * x"), "x", by=["A", "x"])
    rows = [line.split() for line in repr(result).splitlines()[2:20]]
    for place in (1, 3, 4, 7, 8):
        assert len({len(row[place].split(".")[1]) for row in rows}) == 1
    np.testing.assert_allclose([float(row[4]) for row in rows], result.table["std_error"], rtol=5e-3)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.0, 2.5, np.nan], ["1.0", "2.5", "-"]),
        ([0.0, -0.0], ["0", "0"]),
        ([2001.25, 2001.75], ["2001.25", "2001.75"]),
        ([1e-12, 3e-12], ["1.000e-12", "3.000e-12"]),
        ([-(0.5**0.5), 0.5**0.5 + 1e-16], ["-0.7071", "0.7071"]),
    ],
)
def test_plain_numbers(values, expected):
    assert [row[0] for row in cells(pd.DataFrame({"share": values}))] == expected


def test_tiny_estimates_and_p_values_keep_their_digits(data):
    assert "e-1" in repr(gi.slopes(glm("I(y * 1e-12) ~ x", data), "x")).splitlines()[2]
    assert cells(pd.DataFrame({"p_value": [0.0, 3e-9, 0.25]})) == [["<1e-300"], ["3.0e-09"], ["0.2500"]]


def test_a_long_table_is_shortened_before_it_is_formatted():
    sheet = Sheet("Long", pd.DataFrame({"i": np.arange(100_000)}))
    assert sheet.html().count("<tr>") == 21
    assert "99999" in sheet.text() and "Shortened from 100,000 rows" in sheet.text()


def test_many_responses_show_their_strongest_rows():
    result = gi.interaction(gi.fit_many("~ A * B", *expression(100)), "A", "B")
    assert [line.split()[0] for line in repr(result).splitlines()[2:12]] == result.top(10)["response"].tolist()


@pytest.mark.parametrize(
    ("link", "ask", "title"),
    [
        ("identity", lambda f: gi.means(f, ["A", "B"]), "Means of y, by A and B"),
        ("logit", lambda f: gi.means(f, "A", scale="response"), "Probabilities of z, by A"),
        ("logit", lambda f: gi.means(f, "A").exp(), "Geometric mean odds of z, by A"),
        ("logit", lambda f: gi.means(f, "A").contrast().exp(), "Ratios of geometric mean odds of z, across A"),
        (
            "log",
            lambda f: gi.interaction(f, "A", "B").exp(),
            "Ratios of ratios of means of k, across A and B",
        ),
        ("log", lambda f: gi.additive_interaction(f, "A", "B"), "Additive interaction of A and B on k"),
        ("log", lambda f: gi.interaction(f, "A", "x"), "Differences in slopes of k on x, across A"),
        ("logit", lambda f: gi.slopes(f, "x", "A").exp(), "Odds ratios of z per unit of x, by A"),
        ("log", lambda f: gi.interaction(f, "x", "w"), "Change in the slopes of k on x per unit of w"),
    ],
)
def test_titles(link, ask, title):
    assert repr(ask(fit_for(link, "A * B + A * x + x * w"))).splitlines()[0] == title


def test_footnotes_say_everything_and_start_in_upper_case(data):
    fit = glm("k ~ A * B + x + w", without_cell(data), "poisson", exposure="t")
    result = gi.interaction(fit, "A", "B", at={"w": [0, 1]}, average="observed", contrast="reference")
    notes = result.test(alternative="less", null=1).sheets()[0]._notes()
    heads = ["Not estimable", "Scale", "Direction", "Average", "Inference", "Adjustment", "Test"]
    assert [note.split(":")[0] for note in notes] == heads
    assert "for A, each level minus level a" in notes[2] and "over w = 0 and 1" in notes[3] and "is below 1" in notes[6]
    assert "Note: no rows with A = c" in repr(gi.anova(fit))


def test_a_lone_comparison_claims_no_adjustment():
    cells = gi.means(fit_for("log", "A * B"), ["A", "B"])
    lone, several = (" ".join(repr(cells.contrast(over=name)).split()) for name in "BA")
    assert "Adjustment for multiple comparisons: none." in lone
    assert "Tukey, within each B and scale; the intervals are simultaneous" in several
    assert "adjusted p-values are simultaneous." in cells.contrast(over="A").explain()
    assert "and the intervals are not." in cells.contrast(over="A", adjust="holm").explain()
    assert "intervals are" not in cells.contrast(over="B").explain()
    assert "p_adjusted" in several and "p_adjusted" not in lone


def test_the_scale_of_a_ratio_of_ratios_is_named_in_full():
    text = repr(gi.interaction(fit_for("logit", "A * B"), "A", "B").exp())
    assert "Scale: ratio of odds ratios of z." in text and "for A and B, later level over earlier" in text
    assert "is (b / a) at B = v, over the same at u." in " ".join(text.split())


def test_a_variable_named_like_a_column_keeps_both(data):
    table = gi.means(glm("y ~ status", data.rename(columns={"A": "status"})), "status").table
    assert (table["status_"].tolist(), table["status"].tolist()) == (["a", "b", "c"], ["ok"] * 3)


def test_responses_with_their_own_df_show_them():
    samples, values = expression(5)
    values.iloc[0, 0] = np.nan
    lines = repr(gi.interaction(gi.fit_many("~ A * B", samples, values, moderate=False), "A", "B")).splitlines()
    assert [line.split()[10] for line in lines[2:4]] == ["7", "8"] and "t on each row's df" in " ".join(lines)


def test_only_the_first_reasons_are_listed(data):
    data = data.assign(g=data.g.astype(str))
    assert "more reasons" in repr(gi.means(glm("y ~ g * A * B", data), ["g", "A", "B"]))


def test_names_stay_text_in_html():
    result = gi.means(fit_for("identity", "A", odd_data()), "A")
    for markup in (result._repr_html_(), result.explain()._repr_html_()):
        assert "&lt;b&gt;" in markup and "<b>" not in markup and "é" in markup
        assert markup.count("$") == markup.count("<span>$</span>") == 2


def test_prose_is_a_string_that_shows_without_quotes():
    prose = Prose.of(["One.", "", "Two."], [], ["Three."])
    assert isinstance(prose, str) and prose == repr(prose) == "One. Two.\n\nThree."
    assert prose._repr_html_().count("<p ") == 2
    prose = Prose.of(["One."], context=["Two."])
    assert (prose, prose.brief) == ("One.\n\nTwo.", "One.")


def test_numbers_in_sentences_follow_their_margin():
    written = [number(2001.234, 0.2), number(0.0371, 0.02), number(1.5e-7), number(0.0), number(-np.inf)]
    assert written == ["2001.23", "0.037", "1.50e-07", "0", "-infinity"]
    assert [level(23.846537), level(1999.4567), level(("a", 1.0))] == ["23.847", "1999.46", "(a, 1)"]


def test_one_huge_bound_gets_an_exponent():
    frame = pd.DataFrame({"estimate": [1.5], "std_error": 0.5, "conf_low": 0.5, "conf_high": 1.37e33})
    assert cells(frame) == [["1.500", "0.500", "0.500", "1.4e+33"]]


def test_a_far_end_of_an_interval_has_an_exponent():
    assert paper_end(110849808.99, 2, estimate=2.82) == "1.11e+08"
    assert paper_end(110849808.99, 2, estimate=110849808.5) == "110849808.99"
    assert paper_end(250000, 0, estimate=300) == "250000"
