"""Questions of panels and split plots that are easily answered as other questions."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi


def words(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(8)
    data = pd.MultiIndex.from_product([range(20), range(2001, 2007)], names=["unit", "year"]).to_frame(index=False)
    data["group"] = np.where(data["unit"] < 8, "treated", "control")
    data["post"], data["replicate"] = data["year"] > 2003, data["unit"] % 8
    data["income"] = rng.normal(10 * (data["year"] - 2000), 1)
    data["y"] = rng.normal(size=20)[data["unit"]] + rng.normal(size=len(data))
    data["people"] = rng.uniform(1, 50, len(data))
    data["cases"] = rng.poisson(data["people"] * np.exp(data["y"] / 3))
    return data


@pytest.mark.parametrize("effects", ["| unit + year", "+ factor(unit) + factor(year)"])
def test_a_trend_in_an_absorbed_factor_is_one_slope(panel, effects):
    fit = gi.glm(f"y ~ group * year {effects}", panel)
    plain = gi.glm("y ~ group * t | unit + year", panel.assign(t=panel["year"]))
    result, expected = gi.interaction(fit, "group", "year"), gi.interaction(plain, "group", "t").table
    np.testing.assert_allclose(result.table[["estimate", "std_error"]], expected[["estimate", "std_error"]], rtol=1e-6)
    assert "leaves out" not in words(result)
    apart = gi.interaction(fit, "group", "year", at={"year": [2001, 2006]}).table
    assert apart["estimate"][0] == pytest.approx(5 * expected["estimate"][0])


def test_groups_on_their_own_rows_are_called_unadjusted(panel):
    fit = gi.glm("cases ~ group * post + y", panel, "poisson", exposure="people")
    own = words(gi.interaction(fit, "group", "post", average="observed").exp())
    assert "Not adjusted" in own
    assert "onditional" not in own
    held = words(gi.compare(fit, "group", "post", average="observed").contrast(over="post").exp())
    assert "Not adjusted" not in held
    assert "onditional" in held


def test_a_covariate_that_cancels_is_no_extrapolation(panel):
    fit = gi.glm("y ~ group * factor(year) + income", panel)
    assert "Extrapolation" not in words(gi.interaction(fit, "group", "year"))
    assert "Extrapolation" in words(gi.means(fit, ["group", "year"]))


@pytest.mark.parametrize("units", ["group / factor(unit)", "group / factor(replicate)"])
def test_a_whole_plot_factor_is_tested_with_a_caution(panel, units):
    fit = gi.glm(f"y ~ {units} + group * post", panel[panel["unit"] < 16])
    for result in (gi.anova(fit), gi.compare(fit, "group")):
        assert "If they are a sample" in words(result)
    for result in (gi.anova(fit, term="group:post"), gi.interaction(fit, "group", "post")):
        assert "If they are a sample" not in words(result)


def test_an_absorbed_side_of_an_interaction_is_not_told(panel):
    fit = gi.glm("y ~ group * post | unit", panel)
    assert "cannot be estimated" not in gi.interaction(fit, "group", "post").explain()
    assert "across post, by group" in str(gi.report(fit))


@pytest.mark.parametrize(("digits", "unit"), [(9, 1), (9, 1000), (1, 1)])
def test_an_average_rate_is_events_over_exposure_in_any_units(panel, digits, unit):
    data = panel.assign(rate=(panel["cases"] / panel["people"]).round(digits), size=panel["people"] / unit)
    fit = gi.glm("rate ~ group + post", data, "poisson", var_weights="size")
    expected = (data["rate"] * data["size"]).groupby(data["group"]).sum() / data.groupby("group")["size"].sum()
    table = gi.means(fit, "group", average="observed", scale="response").table
    np.testing.assert_allclose(table["estimate"], expected, rtol=1e-7)


def test_precision_weights_are_said_not_to_count(panel):
    fit = gi.glm("y ~ group + post", panel, var_weights="people")
    assert "var_weights are precisions" in words(gi.means(fit, "group", average="observed"))


def test_absorbed_combinations_are_no_whole_plots(panel):
    fit = gi.glm("y ~ income * factor(year) | replicate^year", panel)
    assert "If they are a sample" not in words(gi.anova(fit)) + words(gi.compare(fit, "year"))
