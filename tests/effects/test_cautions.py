"""Notes on tables that would otherwise mislead, or leave their reader without a way on."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import glminteract as gi
from tests.data import glm, make_data

DATA = make_data()


def words(shown):
    return " ".join(str(shown).split())


def panel():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(120), 4)
    return pd.DataFrame({"firm": firm, "year": year, "treated": firm % 2, "y": rng.uniform(1, 3, 120)})


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_a_risk_above_one_is_pointed_out(family):
    fit = glm("z ~ B * x", DATA, family, cov_type="HC0")
    means = gi.means(fit, "B", at={"x": 12}, scale="response")
    assert means.table["estimate"].max() > 1 and "gives it a mean above 1 here, which no probability" in words(means)
    assert "no probability" in words(gi.compare(fit, "B", at={"x": 12}, scale="ratio"))
    assert "no probability" not in words(gi.means(fit, "B"))
    assert "no probability" not in words(gi.means(glm("k ~ B * x", DATA, family), "B", at={"x": 12}))


def test_a_split_plot_with_fixed_blocks_is_cautioned():
    plots = pd.MultiIndex.from_product([list("pqrs"), list("abc"), list("uv")], names=["Block", "Variety", "N"])
    data = plots.to_frame(index=False).assign(y=DATA.y[:24])
    fit, caution = glm("y ~ Block * Variety + Variety * N", data), "Each combination of Block and Variety"
    assert caution in words(gi.compare(fit, "Variety")) and caution in words(gi.anova(fit))
    robust = glm("y ~ Block * Variety + Variety * N", data, cov_type="HC3")
    assert caution in words(gi.compare(robust, "Variety"))
    assert caution not in words(gi.compare(fit, "N")) + words(gi.compare(fit, "Variety", by="Block"))
    assert "whole plots" not in words(gi.anova(glm("y ~ Block + Variety * N", data)))


def test_a_split_plot_is_told_by_its_design_where_no_name_tells():
    plots = pd.MultiIndex.from_product([list("pqrs"), list("abc"), list("uv")], names=["B", "V", "N"])
    data = plots.to_frame(index=False).assign(y=DATA.y[:24])
    fit, caution = glm("y ~ B * V + V * N", data), "If B or N marks blocks, with whole plots of V"
    assert caution in words(gi.compare(fit, "V")) and caution in words(gi.anova(fit))
    others = [gi.compare(fit, "N"), gi.interaction(fit, "V", "N"), gi.anova(glm("y ~ B + V * N", data))]
    others.append(gi.anova(glm("y ~ B * V + V * N", pd.concat([data, data.assign(y=-data.y)]))))
    assert not any("whole plots" in words(each) for each in others)


@pytest.mark.parametrize(("link", "x"), [("cloglog", 1e3), ("loglog", -1e3), ("probit", 1e3)])
def test_a_mean_whose_gradient_underflows_is_not_called_fixed(link, x):
    data = DATA.assign(hit=(DATA.x + np.random.default_rng(0).normal(size=len(DATA)) > DATA.x.mean()).astype(int))
    fit, options = glm("hit ~ B + x", data, family="binomial", link=link), {"at": {"x": x}, "scale": "response"}
    results = [gi.means(fit, "B", **options), gi.compare(fit, "B", **options), gi.slopes(fit, "x", **options)]
    results.append(gi.compare(fit, "B", at={"x": abs(x)}, scale="ratio"))
    for table in (result.table for result in results):
        assert (table["status"] == "ok").all() and table["reason"].str.contains("too near the edge").all()
        assert table[["std_error", "p_value", "conf_low"]].isna().all(axis=None)
    through_origin = glm("hit ~ 0 + x", data, family="binomial", link=link)
    assert gi.means(through_origin, at={"x": 0}, scale="response").table["status"][0] == "fixed"


def test_a_reason_leaves_out_the_faults_of_other_terms():
    data = panel().assign(size=lambda rows: rows.firm % 7)
    fit = glm("y ~ treated + size * factor(year) | firm", data)
    reason = gi.slopes(fit, "size", by="year").table["reason"][0]
    assert "size" in reason and "treated" not in reason


def test_an_amount_has_no_cases_and_no_reference_is_advised_in_vain():
    data = panel().assign(post=lambda rows: (rows.year > 1).astype(int))
    data["y"] /= 1 + data["post"]
    shown = words(gi.effect_modification(glm("y ~ treated * post | firm", data, family="poisson"), "post", "treated"))
    assert "post = 0: n " in shown and "cases" not in shown and "reference=" not in shown


def test_errors_pooled_within_absorbed_units_point_to_clusters():
    data, remedy = panel(), 'pass cluster="firm"'
    fit = glm("y ~ factor(year) | firm", data)
    assert remedy in words(gi.anova(fit)) and remedy in words(gi.compare(fit, "year").explain())
    clustered, paired = glm("y ~ year | firm", data, cluster="firm"), glm("y ~ year | firm", data[data.year < 2])
    assert remedy not in words(gi.anova(clustered)) + words(gi.anova(paired))


def test_an_absorbed_variable_is_pointed_to_its_interaction():
    fit = glm("y ~ treated * factor(year) | firm + year", panel(), cluster="firm")
    remedy = 'gi.interaction(fit, "treated", "year")'
    assert remedy in words(gi.compare(fit, "treated", by="year"))
    assert (gi.interaction(fit, "treated", "year").table["status"] == "ok").all()
    figure = gi.plot(fit, "year", by="treated", ax=Figure())
    assert remedy in words(figure.get_supxlabel()) and 'average="observed" gives' in words(figure.get_supxlabel())
    assert [text.get_text() for text in figure.axes[0].texts] == ["0: not estimable", "1: not estimable"]


def test_a_balanced_average_over_nested_units_is_pointed_to_the_observed():
    fit = glm("sqrt(y) ~ factor(treated) * factor(year) | firm", panel())
    assert 'With average="observed", each firm keeps its own treated.' in words(gi.means(fit, "year"))
    assert (gi.means(fit, "year", average="observed").table["status"] == "ok").all()


def test_a_plot_without_intervals_says_why():
    fit = glm("y ~ factor(year) | firm", panel(), cluster="firm")
    caption = words(gi.plot(fit, "year", ax=Figure()).get_supxlabel())
    assert f"No intervals: {gi.means(fit, 'year').table['reason'][0]}. Average: balanced" in caption


def test_a_curve_in_several_terms_is_said_to_be_tested_in_parts():
    fit = glm("y ~ B * (x + I(x**2))", DATA)
    assert "tests the slope at x = 0" in words(gi.anova(fit))
    assert "x = 0" not in words(gi.anova(fit, term="B")) + words(gi.anova(glm("y ~ B * poly(x, 2)", DATA)))
    assert "A joint_test() with x in by, at 2 values, tests it all" in words(gi.interaction(fit, "B", "x"))
    whole = gi.interaction(fit, "B", "x", by="x", at={"x": [2, 4]}).joint_test(by=[])
    expected = gi.anova(glm("y ~ B * poly(x, 2)", DATA)).table["p_value"].iloc[-1]
    assert whole.table["p_value"][0] == pytest.approx(expected)


def test_captions_keep_their_meaning_under_other_names():
    fit, labels = glm("z ~ B + x", DATA, "binomial"), {"B": "Arm", "x": "Age"}
    figure = gi.means(fit, "B", average="observed").contrast().exp().plot(Figure(), labels=labels)
    assert "Not adjusted: each group has its own mix of Age" in words(figure.get_supxlabel())
    assert figure.axes[0].get_xlabel().startswith("Ratio of geometric mean odds")
    figure = gi.slopes(glm("z ~ B * log(x)", DATA, "binomial"), "x", by="B").exp().plot(Figure(), labels=labels)
    assert "per unit of Age along the tangent" in words(figure.axes[0].get_xlabel())


def test_the_means_of_weighted_rows_are_called_weighted():
    fit = glm("z ~ B", DATA, "binomial", sampling_weights="t")
    assert "weighted means of the data" in words(gi.plot(fit, "B", ax=Figure()).get_supxlabel())


@pytest.mark.parametrize("bias_adjust", [False, True])
def test_the_data_beside_means_are_averaged_as_those_are(bias_adjust):
    data = make_data(n=600)
    figure = gi.plot(glm("log(positive) ~ B", data), "B", scale="response", bias_adjust=bias_adjust, ax=Figure())
    (points,) = (each for each in figure.axes[0].collections if each.get_gid() == "data")
    arithmetic, geometric = data.positive.groupby(data.B).mean(), np.exp(np.log(data.positive).groupby(data.B).mean())
    np.testing.assert_allclose(points.get_offsets()[:, 1], arithmetic if bias_adjust else geometric)


def test_regions_name_the_short_range_of_a_level_only_if_it_is_compared():
    fit = glm("y ~ A * x", DATA[(DATA.A != "c") | (DATA.x < 3)])
    assert "where A = c" in words(gi.johnson_neyman(fit, "A", "x"))
    assert "where A = c" not in words(gi.johnson_neyman(fit, "A", "x", at={"A": ["a", "b"]}))


@pytest.mark.parametrize("time", ["year", "t"])
def test_units_with_their_own_trends_are_still_the_units(time):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": np.arange(120) // 6, "year": np.arange(120) % 6, "t": np.arange(120) % 6 - 2})
    data = data.assign(x=rng.normal(size=120), y=rng.normal(size=120))
    formula = f"y ~ x + factor(unit):{time} | unit + year"
    with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):  # the years take in one trend
        told = [words(gi.slopes(gi.glm(formula, data, cluster=by), "x")) for by in (None, "year", "unit")]
    assert ['pass cluster="unit"' in text for text in told] == [True, True, False]
    assert "pass cluster" not in told[2]


def test_an_event_study_is_not_told_to_cluster_by_year():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": np.arange(120) // 6, "year": np.arange(120) % 6, "y": rng.normal(size=120)})
    formula, data = "y ~ treated * factor(year) | unit + year", data.assign(treated=data["unit"] < 10)
    assert "pass cluster" not in " ".join(str(gi.anova(gi.glm(formula, data, cluster="unit"))).split())
    assert 'cluster="unit"' in str(gi.anova(gi.glm(formula, data)))


@pytest.mark.parametrize(("options", "is_told"), [({}, True), ({"cov_type": "HC0"}, False), ({"exposure": "t"}, False)])
def test_a_common_binary_outcome_under_poisson_is_pointed_to_robust_errors(options, is_told):
    data = {"a": ["u", "v"] * 20, "y": [0, 1, 1, 1, 0] * 8, "t": [2.0] * 40}
    assert ("is 0 or 1" in str(gi.compare(gi.glm("y ~ a", data, "poisson", **options), "a"))) == is_told
