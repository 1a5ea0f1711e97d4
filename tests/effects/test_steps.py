"""Numbers whose effect one slope does not tell: steps, and curves."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"arm": rng.choice(["c", "t"], 2000), "age": rng.uniform(40, 90, 2000)})
    data["years"] = rng.uniform(1, 3, 2000)
    data["events"] = rng.poisson(data["years"] * np.exp(0.7 * (data["arm"] == "t") * (data["age"] >= 70)))
    return data


@pytest.mark.parametrize("steps", ["I(age >= 70)", "I(abs(age - 65) > 10)", "cut(age, c(0, 70, 100))"])
def test_an_interaction_through_steps_contrasts_the_steps(cohort, steps):
    fit = gi.glm(f"events ~ arm * {steps} + ns(age, 3)", cohort, "poisson", exposure="years")
    result = gi.interaction(fit, "arm", "age", scale="link")
    assert result.table["estimate"].tolist() == pytest.approx(fit.params.filter(like="]:").tolist())
    weighted = cohort.assign(copies=np.arange(len(cohort)) % 3 + 1)
    fits = [
        gi.glm(fit.model.formula, weighted, "poisson", freq_weights="copies"),
        gi.glm(fit.model.formula, weighted.loc[weighted.index.repeat(weighted["copies"])], "poisson"),
    ]
    np.testing.assert_allclose(*(gi.interaction(each, "arm", "age").table["estimate"] for each in fits), rtol=1e-6)
    assert "a typical value in each" in str(result)
    report = str(gi.report(fit))
    assert "Ratios of rate ratios" in report
    assert "absent" not in report


def test_steps_beside_a_slope_leave_it_a_slope(cohort):
    fit = gi.glm("events ~ arm * (I(age >= 70) + age)", cohort, "poisson", exposure="years")
    table = gi.interaction(fit, "arm", "age", scale="link").table
    assert table["estimate"].tolist() == pytest.approx([fit.params["arm[T.t]:age"]])


@pytest.mark.parametrize(("term", "is_bent"), [("log(age)", True), ("age", False)])
def test_a_ratio_per_unit_of_a_curve_is_called_the_tangents(cohort, term, is_bent):
    slopes = gi.slopes(gi.glm(f"events ~ arm * {term}", cohort, "poisson"), "age", "arm")
    for text in (str(slopes.exp()), slopes.explain()):
        assert ("along the tangent" in text) == is_bent


def test_means_for_a_set_exposure_are_called_rates(cohort):
    fit = gi.glm("events ~ arm", cohort, "poisson", exposure="years")
    text = " ".join(str(gi.means(fit, "arm", scale="response", offset=np.log(1000))).split())
    assert "Rates of events" in text
    assert "per 1,000 units of years" in text
    assert "Means of events" in str(gi.means(fit, "arm", scale="response", offset="observed"))


def test_differences_under_cloglog_are_log_hazard_ratios(cohort):
    fit = gi.glm("I(events > 0) ~ arm", cohort, "binomial", link="cloglog")
    table = gi.compare(fit, "arm").exp().table
    hazards = -np.log((cohort["events"] == 0).groupby(cohort["arm"]).mean())
    assert table["estimate"][0] == pytest.approx(hazards["t"] / hazards["c"])
    assert table["scale"][0] == "hazard ratio"
