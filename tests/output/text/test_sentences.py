"""Each sentence's numbers and direction are read back, and compared with its table."""

import re

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from tests.data import glm, public, without_cell, zero_cell
from tests.output.plots.marks import LINKS, expression, fit_for

NUMBER = r"-?\d+(?:\.\d+)?(?:e-?\d+)?"
CLAIM = re.compile(
    rf"(?:is|are) (?:multiplied by )?({NUMBER}) ?(higher|lower|times as high)?(?:[^()]|\(\w, \w\))*"
    rf"\(95% CI ({NUMBER}) ?(lower)? to ({NUMBER})"
    rf"(?: higher)?(?:; (?:adjusted )?p ([=<>]) ({NUMBER}))?\)"
)
ASKS = {
    "means": lambda fit: gi.means(fit, ["A", "B"]),
    "slopes": lambda fit: gi.slopes(fit, "x", by="A"),
    "slope differences": lambda fit: gi.interaction(fit, "A", "x"),
    "two numbers": lambda fit: gi.interaction(fit, "x", "w"),
    "two factors": lambda fit: gi.interaction(fit, "A", "B"),
    "three variables": lambda fit: gi.interaction(fit, "A", "B", "x"),
    "cells": lambda fit: gi.means(fit, ["A", "B"]).contrast("consecutive"),
    "planned": lambda fit: gi.means(fit, "A").contrast({"rest": {"a": -1, "b": 0.5, "c": 0.5}}),
} | {
    method: lambda fit, method=method: gi.means(fit, ["A", "B"]).contrast(method, over="A")
    for method in ("pairwise", "reference", "polynomial", "effect")
}


def rounds_to(value, text):
    mantissa, _, power = text.partition("e")
    return abs(value - float(text)) <= 0.5001 * 10.0 ** (int(power or 0) - len(mantissa.partition(".")[2]))


def assert_reads_as(prose, table):
    """Compare the claims with a table's rows. The effects that lead up to an interaction have no test."""
    claims = CLAIM.findall(prose)
    if " of these " in prose or " between these " in prose:
        claims = [claim for claim in claims if claim[-1]]
    assert len(claims) == len(table)
    for (size, word, low, spans_zero, high, relation, p), row in zip(claims, table.to_dict("records"), strict=True):
        if spans_zero:
            low = f"-{low}"
        elif word == "lower":
            low, high = f"-{high}", f"-{low}"
        assert rounds_to(row["estimate"], "-" * (word == "lower") + size)
        assert rounds_to(row["conf_low"], low) and rounds_to(row["conf_high"], high)
        expected = row.get("p_adjusted", row["p_value"])
        if relation == "=":
            assert rounds_to(expected, p)
        elif relation:
            assert (expected < float(p)) == (relation == "<")


@pytest.fixture(scope="module", params=LINKS)
def fit(request):
    return fit_for(request.param, "A * B * x + x * w")


@pytest.mark.parametrize("ask", ASKS)
def test_numbers_and_directions_are_the_tables(fit, ask):
    result = ASKS[ask](fit)
    table = result.table
    if ask == "means":
        table = table.tail(6)
    elif gi.as_model(fit).labels.base and ask != "polynomial":
        table = pd.concat([result.exp().table, table[table["scale"] == "response"]])
    assert_reads_as(result.explain(), table)


@pytest.mark.parametrize("ask", ASKS)
@pytest.mark.parametrize("link", ["log", "logit"])
def test_ratios_are_the_tables(link, ask):
    result = ASKS[ask](fit_for(link, "A * B * x + x * w")).exp()
    prose = result.explain()
    assert_reads_as(prose, result.table)
    assert ("not a ratio of probabilities" in prose) == (link == "logit" and ask != "means")


def test_the_level_named_as_higher_has_the_higher_mean(fit):
    means = gi.means(fit, "A", scale="response")
    heights = means.table.set_index(["scale", "A"])["estimate"]
    found = re.findall(r"(higher|lower) for A = (\w) than for (\w)", means.contrast().explain())
    for scale, (word, one, other) in zip(means.table["scale"], found, strict=True):
        assert (heights[scale, one] > heights[scale, other]) == (word == "higher")


def test_a_log_odds_slope_is_kept_apart_from_probability():
    fit = glm("released ~ colour * age", public("arrests"), "binomial")
    prose, b = gi.interaction(fit, "colour", "age").explain(), fit.params
    black, ratio = np.exp(b.iloc[2:])
    assert prose.startswith(f"With colour = Black, the odds of released = Yes are multiplied by {black:.3f} per unit")
    assert f"With colour = White, they are multiplied by {black * ratio:.3f} (" in prose
    assert f"The ratio of these odds ratios, White over Black, is {ratio:.3f} (" in prose
    assert "\n\nWith colour = Black and age = 23.847, the probability of released = Yes is" in prose
    assert "A ratio of odds is not a ratio of probabilities." in prose
    assert f"White and Black cross at age = {-b.iloc[1] / b.iloc[3]:.1f}: White is higher just before" in prose
    assert "released = Yes" in prose and "disagree" not in prose


def test_scales_that_disagree_in_sign():
    fit = gi.from_coefficients("y ~ A * B", [0, 1, 1, -0.1], levels={"A": [0, 1], "B": [0, 1]}, family="poisson")
    assert "is below 1 as a ratio but positive as a difference in means" in gi.interaction(fit, "A", "B").explain()


def test_opposite_signs_agree_under_a_falling_link():
    model = gi.from_coefficients("y ~ A * B", [1, 0, 0, 1], levels={"A": [0, 1], "B": [0, 1]}, family="gamma")
    prose = gi.interaction(model, "A", "B").explain()
    assert "is 1.00 (" in prose and "is -0.500 (" in prose and "run the other way" in prose
    assert "disagree" not in prose


def test_scales_that_disagree_in_evidence_or_by_form():
    fit = glm("breaks ~ wool * tension", public("warpbreaks"), "poisson")
    prose = gi.interaction(fit, "wool", "tension", inference="classical").explain()
    assert "the row (B - A, L - H) is clear as a difference in means but not as a ratio" in prose
    assert "overdispersed" in prose
    prose = gi.interaction(fit_for("log", "A + B"), "A", "B").explain()
    assert "is fixed at 1" in prose and "and 2 more is absent as a ratio by the model's form" in prose


def test_curves_cross_only_where_both_levels_have_rows():
    x = np.tile(np.linspace(0, 10, 21), 2)
    data = pd.DataFrame({"A": np.repeat(["a", "b"], 21), "x": x})
    data["y"] = np.where(data.A == "a", (x - 2) * (x - 7), 0) + np.resize([1e-3, -1e-3], 42)

    def crossings(rows, formula="y ~ A * poly(x, 2)"):
        return re.findall(r"cross at x = (\S+): (\w) is higher", gi.means(glm(formula, rows), ["A", "x"]).explain())

    assert crossings(data) == [("2.00", "a"), ("7.00", "b")]
    assert crossings(data[(data.A == "a") | (data.x < 6)]) == [("2.00", "a")]
    assert crossings(data, "y ~ A + x") == []


def test_crossings_within_groups_are_counted(data):
    lines = data.A.map({"a": -1, "b": 0, "c": 1}) * (data.x - 3) + data.w / 1e4
    prose = gi.slopes(glm("y ~ A * B * x", data.assign(y=lines)), "x", by=["A", "B"]).explain()
    assert "With B = u, the fitted curves for A = a and b cross at x = 3.00" in prose
    assert "There are 3 more crossings." in prose
    assert "cross" not in gi.slopes(glm("y ~ factor(g) * x", data), "x", by="g").explain()


def test_a_large_p_value_is_not_read_as_no_effect(data):
    prose = gi.slopes(glm("y ~ A * w", data.assign(y=data.y + data.w * (data.A == "a"))), "w", "A").explain()
    assert "does not show that there is no slope" in prose and "does not show that the groups differ" in prose
    assert "does not show" not in gi.slopes(glm("y ~ x", data), "x").explain()


def test_an_unclear_product_is_called_an_interaction(data):
    result = gi.interaction(glm("y ~ x * w", data), "x", "w")
    assert result.table["p_value"][0] > 0.05 and "does not show that there is no interaction" in result.explain()


def test_successes_name_the_outcome(data):
    odds = gi.means(glm("cbind(k, f) ~ B", data, "binomial"), "B").contrast().exp()
    assert odds.explain().startswith("The odds of k are") and repr(odds).startswith("Odds ratios of k, across B")


def test_rows_without_an_answer(data):
    prose = gi.means(glm("y ~ A * B", without_cell(data)), ["A", "B"]).explain()
    assert "With A = c and B = v, the mean of y cannot be estimated: no rows with A = c and B = v." in prose
    fit = glm("z ~ A * B", zero_cell(data, "z"), "binomial")
    assert "log-odds of z are at their limit of -infinity" in gi.means(fit, ["A", "B"], scale="link").explain()
    assert "With A = c and B = v, the probability of z is 0 (" in gi.means(fit, ["A", "B"]).explain()
    assert "5 rows are separated." in gi.means(fit, ["A", "B"]).contrast().explain()
    stated = gi.from_coefficients("~ x", [1, -2])
    assert "2.00 lower per unit of x (no interval: no covariance was given)" in gi.slopes(stated, "x").explain()


def test_threshold_and_one_sided_tests():
    slope = gi.slopes(fit_for("log", "x"), "x", scale="link")
    assert (
        "the data show that it differs from 1 by more than a factor of 1.05"
        in slope.exp().test(threshold=1.05).explain()
    )
    assert "do not show that the signed estimate differs from 0 by more than 1" in slope.test(threshold=1).explain()
    for alternative, end, way in (("greater", "conf_low", "upward"), ("less", "conf_high", "downward")):
        tested = slope.test(alternative=alternative)
        bound = re.search(rf"one-sided 95% CI from ({NUMBER}) higher {way}", tested.explain())[1]
        assert rounds_to(tested.table[end][0], bound)


def test_long_tables_are_summarised(data):
    means = gi.means(glm("y ~ factor(g)", data.assign(y=data.y + data.g / 6)), "g")
    assert_reads_as(means.explain(), means.table.sort_values("estimate").iloc[[0, -1]])
    pairs = means.contrast(adjust="holm")
    assert f"For {(pairs.table.p_adjusted < 0.05).sum()} of 435 tested rows" in pairs.explain()
    assert_reads_as(pairs.explain(), pairs.top(3))
    fixed = gi.interaction(glm("y ~ factor(g) + B", data), "g", "B")
    assert fixed.explain().startswith("435 rows are fixed.")


def test_additive_interaction_coefficients_and_logged_responses(data):
    fit = fit_for("log", "A * B")
    additive, recoded = gi.additive_interaction(fit, "A", "B"), gi.recode(fit, {"A": "sum"})
    for result in (additive, recoded, recoded.exp()):
        assert_reads_as(result.explain(), result.table[np.isfinite(result.table["conf_low"])])
    assert "is -9.39 (95% CI -infinity to -0.26" in additive.explain()
    assert "(RERI) for A = b against a and B = v against u is" in additive.explain()
    assert "coefficient A[S.a], for the log mean of k, is" in recoded.explain()
    for response, outcome in (("log(positive)", "positive"), ("np.log1p(k)", "1 + k")):
        ratios = gi.means(glm(f"{response} ~ B", data), "B").contrast().exp()
        assert ratios.explain().startswith(f"The geometric mean of {outcome} is")


def test_many_responses():
    samples, values = expression()
    fit = gi.fit_many("~ A * B", samples, values)
    result = gi.interaction(fit, "A", "B")
    found = result.table.query("p_adjusted < 0.05")["estimate"]
    assert f"For {len(found)} of 60 tested responses" in result.explain()
    assert f"above 0 for {(found > 0).sum()} and below for {(found < 0).sum()}" in result.explain()
    assert_reads_as(result.explain(), result.top(3))
    simple = gi.means(fit, ["A", "B"]).contrast(over="A")
    assert "For none of 60 tested responses do the data show that with B = u," in simple.explain()
    assert_reads_as(simple.explain(response="g6"), simple.table.query("response == 'g6'"))
    count = (gi.anova(fit).table.query("term == 'A:B'").p_adjusted < 0.05).sum()
    assert f"the term A:B in {count} of 60 tested responses" in gi.anova(fit).explain()
    assert "the term A:B in none of 40 tested" in gi.anova(gi.fit_many("~ A * B", samples, values[20:])).explain()
    slopes = gi.slopes(gi.fit_many("~ x", samples.assign(x=range(12)), values), "x").exp(base=2)
    assert_reads_as(slopes.explain(response="g0"), slopes.table.head(1))


def test_tests_of_terms(fit):
    tests = gi.anova(fit)
    pattern = r"(evidence for|inconclusive about) the term (\S+) \((?:F|chi-square) = (\S+) on (\d+)"
    found = re.findall(pattern, tests.explain())
    assert f"Of 9 tests, {(tests['p_value'] < 0.05).sum()} have p < 0.05" in tests.explain()
    for (verdict, term, statistic, df), row in zip(found, tests.top(3).itertuples(), strict=True):
        assert (term, int(df), verdict == "evidence for") == (row.term, row.df, row.p_value < 0.05)
        assert rounds_to(row.statistic, statistic)


def test_joint_tests_and_missing_tests(data):
    joint = gi.means(glm("y ~ A * B", data), ["A", "B"]).contrast(over="A").joint_test()
    assert f"with B = v (F = {joint['statistic'][1]:.2f} on 2 and 234 df" in joint.explain()
    separated = gi.anova(glm("z ~ A * B", zero_cell(data, "z"), "binomial"), test="wald")
    assert "There is no test for the term A:B: z is all zeros" in separated.explain()
    assert gi.anova(glm("y ~ 1", data)).explain() == "The model has no terms to test."


def test_regions(fit):
    regions = gi.johnson_neyman(fit, "A", "x", by="B")
    pattern = rf"for x from ({NUMBER}) to ({NUMBER}) .*? for A = (\w against \w) .*?(positive|negative|zero)\."
    found = re.findall(pattern, regions.explain())
    for (low, high, pair, word), row in zip(found, regions.table.itertuples(), strict=True):
        assert rounds_to(row.low, low) and rounds_to(row.high, high)
        assert (pair.replace("against", "-"), {"positive": 1, "negative": -1, "zero": 0}[word]) == (row.A, row.sign)


@pytest.mark.parametrize("scale", ["link", "response", "ratio", "odds_ratio"])
def test_an_interaction_is_told_through_the_effect_in_each_group(scale):
    fit = fit_for("probit", "A * B + x")
    prose = gi.interaction(fit, "B", "A", scale=scale, average="counterfactual").explain()
    effects = gi.compare(fit, "B", by="A", scale=scale, average="counterfactual").table
    assert_reads_as(re.split(r"The (?:ratio of|difference between) these", prose)[0], effects)
    assert re.findall(r"With A = (\w),", prose) == ["a", "b", "c"]
    numbers = re.findall(r"\d\.(\d+)", re.sub(r"p [=<>] [\d.]+", "", prose.split("\n")[0]))
    assert len(set(map(len, numbers))) == 1


def test_the_strongest_of_many_responses_are_told_with_their_own_effects():
    fit = gi.fit_many("~ A * B", *expression())
    result, effects = gi.interaction(fit, "A", "B"), gi.compare(fit, "A", by="B").table
    for name, prose in ((result.top(1)["response"].item(), result.explain()), ("g7", result.explain(response="g7"))):
        assert_reads_as(prose.split("The difference between")[0], effects[effects["response"] == name])


def test_a_trend_over_many_effects_is_one_sentence(data):
    fit = glm("y ~ B * factor(g)", data.assign(g=data.g % 10))
    result = gi.interaction(fit, "B", "g", contrast={"g": "polynomial"})
    assert result.explain().startswith("The difference of differences in the mean of y for B = v against u and the lin")
    assert_reads_as(result.explain(), result.table)


@pytest.mark.parametrize("method", ["polynomial", "effect", {"rest": {"a": -1, "b": 0.5, "c": 0.5}}])
def test_other_contrasts_of_effects_follow_the_effects(method):
    effects = gi.compare(fit_for("identity", "A * B"), "B", by="A")
    result = effects.contrast(method, over="A")
    told, _, contrasts = re.split(r"(The (?:linear|contrast))", result.explain(), maxsplit=1)
    assert_reads_as(told, effects.table)
    assert_reads_as(contrasts, result.table)


def test_contrasts_of_contrasts_are_differences_of_differences():
    pairs = gi.means(fit_for("identity", "A"), "A").contrast("consecutive")
    result = pairs.contrast()
    told, rest = result.explain().split('The contrast "(c - b) - (b - a)" of these effects')
    assert_reads_as(told, pairs.table.drop(columns="p_adjusted"))
    assert_reads_as(rest, result.table)
    assert repr(result).startswith("Differences of differences in means of y, across A")


def test_many_responses_are_counted_on_each_side_of_the_null():
    result = gi.means(gi.fit_many("~ A * B", *expression())).test(null=7)
    found = result.table.query("p_adjusted < 0.05")["estimate"]
    assert f"above 7 for {(found > 7).sum()} and below for {(found < 7).sum()}" in result.explain()


def test_a_factor_read_as_a_number_has_slopes(data):
    slopes = gi.slopes(glm("y ~ B * as.numeric(visit)", data.assign(visit=data.f.astype(str))), "visit", "B")
    assert_reads_as(slopes.explain(), slopes.table)


@pytest.mark.parametrize("scale", ["both", "link", "response"])
@pytest.mark.parametrize(("left", "family"), [("I(1 / y)", "gaussian"), ("y", "gamma")])
def test_a_crossing_names_the_higher_response_under_a_falling_link(left, family, scale):
    x = np.tile(np.linspace(1, 5, 20), 2)
    data = pd.DataFrame({"A": np.repeat(["a", "b"], 20), "x": x})
    data["y"] = np.where(data.A == "a", 8 - x, 2 + x) + np.resize([0.1, -0.1], 40)
    prose = gi.interaction(glm(f"{left} ~ A * x", data, family), "A", "x", scale=scale).explain()
    assert "a is higher in y just before that, and b just after" in prose


def test_sentences_on_two_scales_say_which_intervals_are_on_the_log_scale(data):
    prose = gi.compare(glm("log(t) ~ B", data), "B").explain()
    assert "on the log scale for ratios" in prose


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_a_trend_over_two_levels_is_told_as_their_difference(link):
    means = gi.means(fit_for(link, "A * B"), "B")
    assert means.contrast("polynomial").explain() == means.contrast().explain()
    falling = means.contrast("polynomial", scores=[2, 1])
    assert falling.explain() == means.contrast("reference", reference="v").explain()
    assert "for B, u minus v." in " ".join(falling.sheets()[0].notes)
    prose = gi.interaction(fit_for(link, "A * B"), "B", "A", contrast="polynomial").explain()
    assert "trend over B" not in prose and "for B = v than for u" in prose and "linear trend of these effects" in prose


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("k ~ B * x", {"exposure": "t"}, "t"),
        ("k ~ B * x + offset(log(t))", {}, "exposure"),
        ("k ~ B * x + offset(log(f))", {"exposure": "t"}, "exposure"),
        ("k ~ B * x", {"exposure": "t", "offset": "w"}, "exposure"),
    ],
)
def test_rates_and_their_differences_have_a_unit_and_their_ratios_none(data, formula, options, name):
    fit, unit = glm(formula, data, "poisson", **options), f"per 1,000 units of {name}"
    asked = {"scale": "response", "offset": np.log(1000)}
    for result in (gi.means(fit, "B", **asked), gi.compare(fit, "B", **asked)):
        assert f"the rate of k {unit} is " in result.explain().lower()
        assert unit in result.sheets()[0].title and f"{unit} (95% CI)" in result.to_markdown()
    assert f"the rate of k {unit} is " in gi.slopes(fit, "x", **asked).explain()
    assert f"the rate of k per unit of {name} is " in gi.means(fit, "B").explain()
    for scale in ("link", "ratio"):
        assert gi.compare(fit, "B", scale=scale).explain().startswith("The rate of k is ")
    assert " per " not in gi.means(fit, "B", offset="observed").explain()
