"""Footnotes and headings say what bears on a table, and nothing that does not."""

import numpy as np
import pytest

import glminteract as gi
from tests.data import glm
from tests.output.plots.marks import fit_for


def notes(result):
    return " ".join(result.sheets()[0].notes)


def heading(result):
    return next(column.heading for column in result._document()[0].columns if " CI)" in column.heading)


def test_one_comparison_has_three_footnotes():
    (sheet,) = gi.compare(fit_for("identity", "B"), "B").sheets()
    assert [note.split(":")[0] for note in sheet.notes] == ["Scale", "Direction", "Inference"]


@pytest.mark.parametrize("link", ["identity", "logit"])
@pytest.mark.parametrize("terms", ["A * B + x", "A * x + B * x + A * B", "A * B * x"])
@pytest.mark.parametrize("scale", ["link", "response"])
@pytest.mark.parametrize(
    "ask", [lambda f, **o: gi.compare(f, "B", **o), lambda f, **o: gi.interaction(f, "A", "B", **o)]
)
def test_a_covariate_s_value_is_named_exactly_where_it_matters(link, terms, scale, ask):
    fit = fit_for(link, terms)
    one, other = (ask(fit, scale=scale, at={"x": x}).table["estimate"] for x in (2, 4))
    text = notes(ask(fit, scale=scale))
    assert ("at the mean of x" in text) == (not np.allclose(one, other))
    assert ("at the mean of x" in text) or "Adjusted for" in text


def test_groups_as_observed_keep_their_average():
    differences = gi.means(fit_for("identity", "A + x"), "A", average="observed").contrast()
    assert "over the rows of each group (x as observed)" in notes(differences)


def test_an_offset_is_named_unless_it_cancels(data):
    fit = glm("k ~ B", data, "poisson", exposure="t")
    assert "Offset" not in notes(gi.compare(fit, "B", scale="link"))
    assert "per unit of t" in notes(gi.compare(fit, "B")) and "Offset: 2, so results are per 7.389056 units" in notes(
        gi.means(fit, offset=2)
    )
    assert "Offset: as observed" in notes(gi.means(fit, "B", offset="observed"))


def test_averaged_logarithms_are_called_conditional():
    fit = fit_for("logit", "B + x")
    conditional = gi.compare(fit, "B", average="counterfactual")
    assert repr(conditional.exp()).startswith("Conditional odds ratios") and "are conditional" in conditional.explain()
    assert heading(gi.compare(fit, "B", average="counterfactual", scale="odds_ratio")) == "Marginal odds ratio (95% CI)"


def test_weights_that_do_not_sum_to_zero_make_no_ratio():
    result = gi.means(fit_for("logit", "A"), "A").contrast({"odd": {"a": -1, "b": 1, "c": 1}})
    for each in (result, result.exp()):
        text = " ".join(f"{each!r} {each.explain()} {each.to_markdown()}".lower().split())
        assert "sum to 1, not 0" in text and "weighted sum" in text
        assert "ratio" not in text and "difference" not in text


def test_trends_give_their_scores_or_their_order(data):
    fit = glm("y ~ A + factor(dose)", data.assign(dose=data.f**2))
    assert "the scores 1, 4 and 9" in notes(gi.compare(fit, "dose", contrast="polynomial"))
    assert "order a, b then c, taken as equally spaced" in notes(gi.compare(fit, "A", contrast="polynomial"))


@pytest.mark.parametrize(
    ("terms", "by", "expected"),
    [
        ("B * ns(x, 4)", None, "One slope leaves out 3 of the 4 df"),
        ("B * ns(x, 4)", "x", "Slopes at 3 points leave out 1 of the 4 df"),
        ("B * (x + I(x^2))", None, "leaves out 1 of the 2 df"),
        ("B * x + I(x^2)", None, None),
        ("B * log(x)", None, None),
    ],
)
def test_a_slope_says_what_it_leaves_of_a_curve(terms, by, expected):
    result = gi.interaction(fit_for("identity", terms), "B", "x", by=by)
    for text in (notes(result), result.explain(), notes(result.joint_test()), result.joint_test().explain()):
        assert expected in text if expected else "df of the curve" not in text


def test_a_contrast_of_cells_keeps_its_factors():
    result = gi.means(fit_for("identity", "A * B"), ["A", "B"]).contrast("reference")
    assert "across A × B" in repr(result) and "| A × B" in result.to_markdown()
    assert "for A = a and B = v than for A = a and B = u" in result.explain()


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        (lambda: gi.compare(fit_for("logit", "B"), "B", scale="ratio", level=0.9), "Risk ratio (90% CI)"),
        (lambda: gi.compare(fit_for("identity", "B"), "B").test(equivalence=1), "Difference (90% CI)"),
        (lambda: gi.interaction(fit_for("logit", "A * B"), "A", "B").exp(), "Ratio of odds ratios (95% CI)"),
        (lambda: gi.interaction(fit_for("identity", "A * x"), "A", "x"), "Difference in slope (95% CI)"),
        (lambda: gi.interaction(fit_for("identity", "w * x"), "w", "x"), "Change in slope (95% CI)"),
        (lambda: gi.means(fit_for("logit", "B"), "B", scale="response"), "Probability (95% CI)"),
        (lambda: gi.slopes(fit_for("log", "x"), "x"), "Slope (95% CI)"),
        (lambda: gi.additive_interaction(fit_for("log", "A * B"), "A", "B"), "Estimate (95% CI)"),
    ],
)
def test_a_paper_s_heading_names_the_estimate(ask, expected):
    assert heading(ask()) == expected


def test_a_transform_is_called_a_function_of_its_rows():
    result = gi.means(fit_for("logit", "B"), "B").transform(lambda m: {"gap": m["v"] - m["u"]})
    assert repr(result).startswith(
        "Functions of the log-odds and probabilities of z"
    ) and "the function's own" in notes(result)
    assert 'The quantity "gap", from the probability of z, is' in result.explain()


def test_sentences_keep_every_caution(data):
    fit = glm("spread ~ A * x", data.assign(x=data.x.mask(data.index < 2)), "poisson")
    cautions = gi.as_model(fit).cautions
    effects, regions = (
        gi.compare(fit, "A", inference="classical"),
        gi.johnson_neyman(fit, "A", "x", inference="classical"),
    )
    results = [gi.anova(fit, inference="classical"), effects, effects.joint_test(), regions]
    assert len(cautions) == 2 and all(caution in result.explain() for caution in cautions for result in results)
    assert "Extrapolation" in gi.means(fit, "x", at={"x": 50}).explain()


def test_a_comparison_over_each_group_s_rows_says_what_is_set():
    result = gi.compare(fit_for("logit", "A * B + x"), "B", by="A", average="observed")
    assert "over the rows of each group, with B set (x as observed)" in notes(result)


def test_subgroups_name_numbered_arms_and_the_unit_of_a_rate(data):
    data = data.assign(trt=1 * (data.B == "v"))
    text = gi.subgroups("k ~ trt", data, "trt", ["A"], "poisson", exposure="t", scale="response").to_markdown()
    assert "trt = 1 (" in text and "trt = 0 (" in text and "results are per unit of t" in text


def test_a_function_without_a_test_names_no_hypothesis(data):
    effect = gi.compare(glm("z ~ I(x > 3)", data, "binomial"), "x", at={"x": [2, 4]}, scale="response")
    needed = effect.transform(lambda rows: 1 / rows.iloc[0])
    assert needed.table["p_value"].isna().all()
    assert notes(needed).startswith("No test: the function cannot move smoothly to the null value")
    assert "Test:" not in notes(needed)
    assert "Test: whether the estimate differs from 10." in notes(needed.test(null=10))
    assert "Test: whether the estimate differs from 0." in notes(effect.transform(lambda rows: 2 * rows.iloc[0]))


def test_a_widened_error_names_a_missing_term_and_the_way_back(data):
    fit = glm("k ~ B", data, "poisson")
    assert 'a missing term can cause that; inference="classical" keeps 1' in notes(gi.compare(fit, "B"))
    classical = gi.compare(fit, "B", scale="link", inference="classical").table["std_error"]
    np.testing.assert_allclose(classical, np.sqrt((1 / data.groupby("B")["k"].sum()).sum()))


@pytest.mark.parametrize(("alternative", "is_said"), [("less", True), ("greater", True), ("two-sided", False)])
def test_one_sided_intervals_are_called_so(alternative, is_said):
    result = gi.compare(fit_for("identity", "B"), "B").test(alternative=alternative)
    assert ("Inference: one-sided 95%" in notes(result)) == is_said
    assert ("(one-sided 95% CI" in result.explain()) == is_said


@pytest.mark.parametrize(("n_blocks", "is_said"), [(3, True), (6, False)])
def test_a_test_that_few_clusters_leave_powerless_says_so(n_blocks, is_said):
    block, whole, split = np.indices((n_blocks, 5, 3)).reshape(3, -1)
    y = np.random.default_rng(0).normal(size=len(block))
    data = {"y": y, "plot": 5 * block + whole, "N": whole.astype(str), "V": split.astype(str)}
    fit = glm("y ~ N * V", data, cluster="plot")
    for result in (gi.anova(fit, term="N:V"), gi.interaction(fit, "N", "V").joint_test()):
        assert ("misses even very large effects" in notes(result)) == is_said
        assert ("misses even very large effects" in result.explain()) == is_said
