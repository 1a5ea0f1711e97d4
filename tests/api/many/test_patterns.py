"""patterns and calls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from tests.fitting.many.studies import SHEET, draw_logs, labelled, paired
from tests.output.plots.marks import caption, drawn, texts

SHAPES = {
    "amplified": (2, 5),
    "dampened": (5, 2),
    "reversed": (2, -2),
    "only in a": (3, 0),
    "only in b": (0, 3),
    "no evidence": (2, 2),
}
TRUTH = np.repeat([*SHAPES, "no evidence"], [40] * 6 + [760])


@pytest.fixture(scope="module")
def fit():
    values = draw_logs(1000)
    effects = np.repeat(list(SHAPES.values()), 40, axis=0) * np.resize([1, -1], (240, 1))
    values[:240, 3:6] += effects[:, :1]
    values[:240, 9:] += effects[:, 1:]
    return gi.fit_many("~ A * B", SHEET, labelled(values))


def test_planted_shapes_are_found_in_either_direction(fit):
    result = gi.patterns(fit, "A", "B")
    is_right = result.table["pattern"] == TRUTH
    assert is_right.groupby(TRUTH).mean().min() >= 0.9
    assert result.counts.index.tolist() == [*SHAPES, "untested"]
    assert result.counts.to_dict() == result.table["pattern"].value_counts().to_dict()
    assert "v - u" in repr(result) and "only in b" in result.to_markdown()


def test_the_table_holds_the_simple_effects_and_the_terms_test(fit):
    result = gi.patterns(fit, "A", "B")
    simple = gi.compare(fit, "B", by="A").table
    assert_allclose(result.table[["effect in a", "effect in b"]].T, simple["estimate"].to_numpy().reshape(2, -1))
    columns = ["statistic", "df", "p_value", "p_adjusted"]
    assert_allclose(result.table[columns], gi.anova(fit, term="A:B").table[columns])
    assert result.top(1)["p_value"].iloc[0] == result.table["p_value"].min()
    assert_allclose(gi.patterns(fit, "A", "B", reference="v").table["effect in a"], -result.table["effect in a"])


def test_a_class_is_claimed_only_where_tests_support_it():
    rng = np.random.default_rng(1)
    values = draw_logs(3000) + rng.normal(0, 0.6, (3000, 4)).repeat(3, axis=1)
    fit = gi.fit_many("~ A * B", SHEET, values)
    result = gi.patterns(fit, "A", "B")
    pattern, interacts = result.table["pattern"], result.table["p_adjusted"] < 0.05
    n_found = (result.effects.table["p_adjusted"].to_numpy().reshape(2, -1) < 0.05).sum(axis=0)
    is_alone = pattern.isin(["only in a", "only in b"])
    assert interacts[pattern != "no evidence"].all()
    assert (n_found[pattern.isin(["amplified", "dampened", "reversed"])] == 2).all() and (n_found[is_alone] == 1).all()
    assert (gi.compare(fit, "B").table["p_value"][is_alone] < 0.05).all()
    n_open = np.sum(interacts & (pattern == "no evidence"))
    assert n_open and f"includes {n_open} that interact" in repr(result)


def test_an_effect_that_was_not_measured_is_not_absent(fit):
    values = fit.values.copy()
    values.iloc[160, 3:6] = np.nan
    row = gi.patterns(gi.fit_many("~ A * B", SHEET, values), "A", "B").table.iloc[160]
    assert (row["pattern"], row["status"]) == ("untested", "not_estimable") and "A = a and B = v" in row["reason"]


def test_more_levels_give_effects_and_a_test_but_no_shape(fit):
    three = gi.fit_many("~ A * C", SHEET.assign(C=list("xxyyzz") * 2), fit.values)
    result = gi.patterns(three, "A", "C")
    assert "pattern" not in result.table and "z - x in b" in result.table and "Choose two with at=" in repr(result)
    assert_allclose(result.table["p_value"], gi.anova(three, term="A:C")["p_value"])
    assert result.counts["interaction"] == (result.table["p_adjusted"] < 0.05).sum()
    assert drawn(result.plot, n=10).axes[0].images[0].get_array().shape == (10, 6)
    chosen = gi.patterns(three, "A", "C", at={"C": ["x", "z"]}).table
    assert "pattern" in chosen and np.allclose(chosen["effect in b"], result.table["z - x in b"])


def test_numbers_give_slopes_or_differences(fit):
    sheet = SHEET.assign(x=[0, 0.1, 0.2, 1, 1.1, 1.2] * 2, on=(SHEET["B"] == "v").astype(int))
    expected = gi.patterns(fit, "A", "B").table["pattern"]
    assert gi.patterns(gi.fit_many("~ A * on", sheet, fit.values), "A", "on").table["pattern"].equals(expected)
    line = gi.patterns(gi.fit_many("~ A * x", sheet, fit.values), "A", "x")
    assert (line.table["pattern"] == expected).mean() > 0.95 and "slopes" in repr(line)
    curved = gi.fit_many("~ A * poly(x, 2)", sheet, fit.values)
    with pytest.raises(gi.GlmInteractError, match="curved in x"):
        gi.patterns(curved, "A", "x")
    assert gi.patterns(curved, "A", "x", at={"x": [0.1, 1.1]}).counts["reversed"] > 30


@pytest.mark.parametrize("formula", ["~ subject + group * treatment", "~ group / subject + group * treatment"])
def test_paired_designs(formula):
    sheet, values = paired()
    values.iloc[0, 9::2] += 6
    result = gi.patterns(gi.fit_many(formula, sheet, values), "group", "treatment")
    assert result.table["pattern"][0] == "only in b"
    assert_allclose(drawn(result.plot).axes[0].images[0].get_array()[0], [0, 0, -3, 3], atol=0.5)


def test_the_heat_map_shows_each_class(fit):
    result = gi.patterns(fit, "A", "B")
    figure = drawn(result.plot, n=20)
    shown = figure.axes[0].images[0].get_array()
    rows = result.table.set_index("response").loc[[text.get_text() for text in figure.axes[0].get_yticklabels()]]
    assert rows["pattern"].tolist() == np.repeat(list(SHAPES)[:5], 4).tolist()
    assert_allclose(shown[:, 1::2] - shown[:, ::2], rows[["effect in a", "effect in b"]])
    assert f"reversed ({result.counts['reversed']})" in texts(figure)
    assert "no evidence" in texts(drawn(gi.patterns(gi.fit_many("~ A * B", SHEET, draw_logs()), "A", "B").plot))


def test_calls_count_each_contrast_by_direction(fit):
    values = fit.values.copy()
    values.iloc[-1, :3] = np.nan
    effects = gi.compare(gi.fit_many("~ A * B", SHEET, values), "B", by="A")
    for estimates, null in [(effects, 0), (effects.exp(base=2), 1), (effects.test(threshold=2), 0)]:
        table, result = estimates.table, gi.calls(estimates, alpha=0.1)
        found = table[table["p_adjusted"] < 0.1]
        assert_allclose(result.table[["down", "up"]], pd.crosstab(found["A"], found["estimate"] > null))
        assert result.table["untested"].tolist() == [1, 0]
        assert (result.table[["down", "no_evidence", "up", "untested"]].sum(axis=1) == 1000).all()
    assert "Benjamini-Hochberg" in repr(result)
    assert [sum(bar.get_height() for bar in ax.patches) for ax in drawn(result.plot).axes] == [999, 1000]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: gi.patterns(fit, "A", "A"), "no interaction of A with A"),
        (lambda fit: gi.patterns(gi.fit_many("~ A + B", SHEET, fit.values), "A", "B"), r"Write A \* B"),
        (lambda fit: gi.patterns(fit, "A", "b"), "Did you mean 'B'"),
        (lambda fit: gi.patterns(fit, "A", "B", alpha=5), "between 0 and 1"),
        (lambda fit: gi.patterns(gi.glm("y ~ A * B", SHEET.assign(y=range(12))), "A", "B"), "gi.fit_many"),
        (lambda fit: gi.calls(gi.anova(fit)), "contrasts or slopes"),
        (lambda fit: gi.calls(gi.means(fit, "A")), "neither up nor down"),
        (lambda fit: gi.calls(gi.compare(fit, "A").test(equivalence=1)), "equivalence"),
    ],
)
def test_bad_input_is_explained(fit, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(fit)


@pytest.mark.parametrize(
    ("doses", "headings"),
    [
        ([1 / 3, 2 / 3], ["effect in 0.33333", "effect in 0.66667"]),
        ([1.000001, 1.000002], ["effect in 1.000001", "effect in 1.000002"]),
        ([0, 1 / 3, 2 / 3], ["effect at dose = 0", "effect at dose = 0.33333", "effect at dose = 0.66667"]),
    ],
)
def test_headings_give_numbers_the_digits_that_they_need(doses, headings):
    sheet = pd.DataFrame({"dose": np.repeat(doses, 4), "treated": [False, True] * 2 * len(doses)})
    fit = gi.fit_many("~ dose * treated", sheet, np.random.default_rng(0).normal(size=(20, len(sheet))))
    table = gi.patterns(fit, "dose", "treated", at={"dose": doses}).table
    assert table.columns[1 : 1 + len(doses)].tolist() == headings


def test_a_dict_names_the_reference_of_either_variable():
    sheet = pd.DataFrame({"type": list("aaaabbbb"), "condition": ["treated", "untreated"] * 4})
    fit = gi.fit_many("~ type * condition", sheet, np.random.default_rng(0).normal(size=(20, 8)))
    plain = gi.patterns(fit, "type", "condition").table
    turned = gi.patterns(fit, "type", "condition", reference={"condition": "untreated", "type": "b"}).table
    assert turned.columns[1:3].tolist() == ["effect in b", "effect in a"]
    np.testing.assert_allclose(turned["effect in a"], -plain["effect in a"])


def test_untested_responses_are_counted_apart_and_never_drawn_as_a_class(fit):
    values = fit.values.copy()
    values.iloc[:7, 3:6] = np.nan
    result = gi.patterns(gi.fit_many("~ A * B", SHEET, values), "A", "B")
    assert result.counts["untested"] == 7
    assert not any("untested" in text for text in texts(drawn(result.plot)))


def test_tables_say_that_sample_weights_were_estimated(fit):
    weighted = gi.fit_many("~ A * B", SHEET, fit.values, sample_weights=True)
    for result in (gi.anova(weighted), gi.interaction(weighted, "A", "B"), gi.patterns(weighted, "A", "B")):
        assert "Estimated sample weights run from" in " ".join(str(result).split())


def test_patterns_are_explained(fit):
    result = gi.patterns(fit, "A", "B")
    text = str(result.explain())
    assert f"in {(result.table['p_adjusted'] < 0.05).sum()} of the 1,000 responses tested" in text
    assert f"{result.counts['reversed']} reversed" in text


def test_interactions_are_counted_where_subjects_leave_the_effects_untested():
    sheet, values = SHEET.assign(mouse=np.repeat(list("mnopqr"), 2), B=list("uv") * 6), draw_logs()
    values[:20, 7::2] += 4
    result = gi.patterns(gi.fit_many("~ A * B + mouse", sheet, values), "B", "A")
    assert (result.table["pattern"][:20] == "interaction").all()
    assert "mouse is nested in A" in result.explain() and "gi.patterns(fit, 'A', 'B')" in result.explain()


def test_calls_and_volcanoes_state_the_hypothesis(fit):
    effects = gi.compare(fit, "B")
    for tested, claim in [(effects.test(threshold=1), "from 0 by more than 1"), (effects.test(null=1), "from 1.")]:
        assert claim in gi.calls(tested).to_markdown()
        assert claim in " ".join(caption(drawn(tested.plot)).split())
    assert "Up is above 1," in gi.calls(effects.test(null=1)).to_markdown()
