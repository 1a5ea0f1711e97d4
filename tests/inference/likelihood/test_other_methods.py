"""Firth's profile, and the distance to a constraint where there is no likelihood."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import glminteract as gi
from glminteract.inference.likelihood import columns
from tests.inference.likelihood.oracles import ENDS, Z, constrained, design, quiet_glm, table_fit, with_covariate


def separated_firth():
    data = with_covariate(30)
    data.loc[data["arm"] == "t", "y"] = 1
    matrix = design((data["arm"] == "t").to_numpy(), data["x"].to_numpy())

    def deviance(beta):
        eta = matrix @ beta
        information = matrix.T * (expit(eta) * expit(-eta)) @ matrix
        return 2 * np.sum(np.logaddexp(0, eta) - data["y"] * eta) - np.linalg.slogdet(information)[1]

    fit = quiet_glm("y ~ arm * x", data, "binomial", penalty="firth")
    peak = fit.params[["Intercept", "arm[T.t]", "x", "arm[T.t]:x"]].to_numpy()
    return fit, lambda function, null: deviance(constrained(deviance, function, null, peak)) - deviance(peak)


@pytest.mark.parametrize("most_products", [0, 10**6])
def test_firth_rows_come_from_the_penalised_profile(most_products, monkeypatch):
    monkeypatch.setattr(columns, "_MOST_PRODUCTS", most_products)
    fit, fall = separated_firth()
    table = gi.compare(fit, "arm", at={"x": 0}).table
    functions = [lambda beta: beta[1], lambda beta: expit(beta[0] + beta[1]) - expit(beta[0])]
    for (_, row), function in zip(table.iterrows(), functions, strict=True):
        found = [fall(function, value) for value in (0, *row[ENDS])]
        assert_allclose(found, [row["statistic"] ** 2, Z**2, Z**2], rtol=1e-4)


def test_firth_terms_keep_the_full_models_prior():
    fit, fall = separated_firth()
    product = fall(lambda beta: beta[3], 0)
    table = gi.anova(fit).table.set_index("term")["statistic"]
    assert table["arm:x"] == pytest.approx(product, rel=1e-4, abs=1e-6)
    assert table["arm"] == pytest.approx(fall(lambda beta: beta[[1, 3]], 0) - product, rel=1e-4)
    assert_allclose(gi.anova(fit, test="lr", inference="classical").table["statistic"], table)
    wald = gi.anova(fit, term="arm:x", inference="classical").table["statistic"][0]
    assert wald == pytest.approx((fit.params / fit.bse)["arm[T.t]:x"] ** 2)


def test_firth_refuses_tests_that_would_ignore_the_penalty():
    fit = table_fit([0, 4], 10, penalty="firth")
    with pytest.raises(gi.GlmInteractError, match="penalised likelihood"):
        gi.means(fit, "arm", inference="score")
    with pytest.raises(gi.GlmInteractError, match="ignore the penalty"):
        gi.anova(fit, test="score")


def stated(scale=1.0):
    covariance = scale * np.array([[0.3, -0.3], [-0.3, 0.7]])
    return gi.from_coefficients("~ arm", [-1, 1.8], levels={"arm": ["c", "t"]}, family="binomial", cov=covariance)


def test_the_distance_for_two_cells_is_the_link_scale_test():
    effect = gi.compare(stated(), "arm")
    assert effect.table["p_value"][1] == pytest.approx(effect.table["p_value"][0], rel=1e-6)
    assert_allclose(effect.joint_test().table["p_value"], effect.table["p_value"], rtol=1e-5)
    precision, peak = np.linalg.inv([[0.3, -0.3], [-0.3, 0.7]]), np.array([-1, 1.8])

    def distance(beta):
        return (beta - peak) @ precision @ (beta - peak)

    for end in effect.table.loc[1, ENDS]:
        nearest = constrained(distance, lambda beta: expit(beta.sum()) - expit(beta[0]), end, peak)
        assert distance(nearest) == pytest.approx(Z**2, rel=1e-5)


def test_a_precise_stated_model_keeps_the_delta_method():
    default, classical = (gi.compare(stated(0.01), "arm", inference=each) for each in ("auto", "classical"))
    assert default.table.equals(classical.table)
    assert default.joint_test().table.equals(classical.joint_test().table)


@pytest.mark.parametrize(("rows", "is_small"), [(40, True), (4000, False)])
def test_robust_errors_use_the_distance_in_small_samples_only(rows, is_small):
    effect = gi.compare(gi.glm("y ~ arm", with_covariate(rows), "binomial", cov_type="HC1"), "arm")
    link, response = effect.table["statistic"]
    wald = effect.table["estimate"][1] / effect.table["std_error"][1]
    assert response == pytest.approx(link if is_small else wald, rel=1e-6)
    assert effect.joint_test().table["statistic"][1] == pytest.approx(response**2, rel=1e-5)


def test_firth_allows_for_overdispersion():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"a": np.repeat(["p", "q"], 40), "b": np.tile(["u", "v"], 40)})
    data["k"] = rng.negative_binomial(2, 0.2, 80)
    penalised = gi.glm("k ~ a * b", data, "poisson", penalty="firth")
    quasi = gi.glm("k ~ a * b", data, "quasipoisson")
    found, wanted = (gi.interaction(fit, "a", "b", scale="link").table for fit in (penalised, quasi))
    assert_allclose(found["std_error"], wanted["std_error"], rtol=0.01)
    found, wanted = (gi.anova(fit).table for fit in (penalised, quasi))
    assert_allclose(found["p_value"].iloc[-1], wanted["p_value"].iloc[-1], rtol=0.05)


def test_additive_measures_of_a_multinomial_fit_agree_about_their_null():
    cells = {"a": np.repeat(["p", "q"], 120), "b": np.tile(np.repeat(["u", "v"], 60), 2)}
    outcomes = [np.repeat([0, 1, 2], counts) for counts in ([40, 10, 10], [35, 12, 13], [34, 13, 13], [15, 30, 15])]
    fit = smf.mnlogit("m ~ a * b", pd.DataFrame(cells).assign(m=np.concatenate(outcomes))).fit(disp=False)
    p_values = gi.additive_interaction(fit, "a", "b").table.set_index("measure")["p_value"]
    assert_allclose(p_values["reri"], p_values["attributable_proportion"], rtol=1e-4)
