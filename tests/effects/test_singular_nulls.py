"""Joint tests on the response scale, where an additive model makes the null hypothesis smaller than its rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({name: rng.choice(list(levels), 1500) for name, levels in {"A": "abc", "B": "uvwx"}.items()})
    data["x"], data["site"] = rng.normal(size=len(data)), rng.integers(0, 40, len(data))
    data["time"] = rng.gamma(20, 1 / data["A"].map({"a": 1, "b": 2, "c": 4}))
    data["z"] = rng.binomial(1, data["A"].map({"a": 0.2, "b": 0.5, "c": 0.8}))
    return data


def wald(fit, term):
    return gi.anova(fit, term=term, test="wald", inference="classical").table[["statistic", "df", "p_value"]]


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("time ~ A + B", "gamma", {}),
        ("time ~ 0 + B + A", "gamma", {}),
        ("I(1 / time) ~ A + B + x", "gaussian", {}),
        ("z ~ A * x + B", "binomial", {"cluster": "site"}),
        ("z ~ A + B | site", "binomial", {}),
    ],
)
def test_an_additive_interaction_is_no_stronger_than_its_weaker_effect(data, formula, family, options):
    fit = gi.glm(formula, data, family, **options)
    asked = {"scale": "response", "inference": "classical"}
    for rows in (gi.interaction(fit, "A", "B", **asked), gi.compare(fit, "B", "A", **asked)):
        np.testing.assert_allclose(rows.joint_test(by=[]).table[["statistic", "df", "p_value"]], wald(fit, "B"), 1e-5)


def test_slopes_that_share_one_coefficient_have_one_df(data):
    fit = gi.glm("z ~ A + x", data, "binomial")
    test = gi.slopes(fit, "x", "A", scale="response", inference="classical").joint_test()
    np.testing.assert_allclose(test.table[["statistic", "df", "p_value"]], wald(fit, "x"), rtol=1e-6)
    assert "of x on the link scale" in str(test)


def test_a_product_term_keeps_the_test_of_all_rows(data):
    fit = gi.glm("z ~ A * B", data, "binomial")
    rows = gi.interaction(fit, "A", "B", contrast="reference", scale="response", inference="classical")
    estimates = rows.table["estimate"].to_numpy()
    chi2 = estimates @ np.linalg.solve(rows.cov(), estimates)
    assert rows.joint_test().table["p_value"][0] == pytest.approx(stats.chi2.sf(chi2, 6))


def test_an_ordinal_test_that_comes_to_one_effect_says_so():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"A": rng.choice(["a", "b"], 400), "B": rng.choice(["u", "v"], 400)})
    data["grade"] = np.digitize(2.0 * (data["A"] == "b") + 0.2 * (data["B"] == "v") + rng.logistic(size=400), [0, 2])
    fit = OrderedModel.from_formula("grade ~ A * B", data, distr="logit").fit(method="newton", disp=0)
    test = gi.interaction(fit, "A", "B", scale="response").joint_test()
    assert test.table["statistic"][0] == pytest.approx(fit.wald_test(np.eye(5)[[1, 2]], scalar=True).statistic, 1e-3)
    assert "of B on the link scale" in str(test)
