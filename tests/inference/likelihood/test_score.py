"""Score tests and intervals, against closed forms and general-purpose optimisers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import glminteract as gi
from glminteract.effects.averages import replay
from glminteract.inference.likelihood import columns
from glminteract.inference.likelihood.fits import joint, pulling, stepping
from tests.inference.likelihood.oracles import (
    ENDS,
    RESULTS,
    Z,
    cell_score,
    cells,
    design,
    glm_score,
    quiet_glm,
    table_fit,
    with_covariate,
)

SCORE = {"inference": "score"}
RISKS = {"scale": "response", "inference": "score"}


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_cell_has_wilsons_interval_under_any_link(link):
    events = np.array([0, 3, 9, 12])
    table = gi.means(table_fit(events, 12, link=link), ["site", "arm"], **RISKS).table
    assert_allclose(table[ENDS].T, proportion_confint(events, 12, method="wilson"), atol=1e-6)
    assert table["status"].tolist() == ["separated", "ok", "ok", "separated"]
    assert (table["conf_low"][0], table["conf_high"][3]) == (0, 1)


@pytest.mark.parametrize("link", ["logit", "identity"])
@pytest.mark.parametrize("events", [[3, 7, 5, 1], [0, 4, 2, 1], [0, 0, 0, 10], [10, 0, 0, 10]])
def test_a_difference_of_risk_differences(events, link):
    row = gi.interaction(table_fit(events, 10, link=link), "arm", "site", **RISKS).table.iloc[0]
    weights = [1, -1, -1, 1]
    assert row["statistic"] == pytest.approx(cell_score(events, 10, weights, 0), abs=1e-5)
    assert cell_score(events, 10, weights, row["conf_low"]) == pytest.approx(Z, abs=1e-5)
    if row["estimate"] < 1.99:
        assert cell_score(events, 10, weights, row["conf_high"]) == pytest.approx(-Z, abs=1e-5)
    else:
        assert row["conf_high"] == pytest.approx(2, abs=1e-6)


def test_a_zero_cell_has_pearsons_test_on_every_scale_and_one_endless_end():
    fit = table_fit([8, 0], 20)
    expected = stats.chi2_contingency([[8, 12], [0, 20]], correction=False).pvalue
    for scale, low in {"link": -np.inf, "ratio": 0, "odds_ratio": 0, "response": -0.6134185}.items():
        row = gi.compare(fit, "arm", scale=scale).table.iloc[0]
        assert (row["p_value"], row["conf_low"]) == pytest.approx((expected, low), rel=1e-5)
        assert row["status"] == "separated"
        assert np.isnan(row["std_error"])
        assert np.isfinite(row["conf_high"])


@pytest.mark.parametrize(("scale", "ends"), [("link", [-np.inf, np.inf]), ("ratio", [0, np.inf])])
def test_two_zero_cells_say_nothing_of_their_ratio(scale, ends):
    row = gi.compare(table_fit([0, 0, 4, 6], 10), "arm", by="site", scale=scale).table.iloc[0]
    assert row[ENDS].tolist() == ends
    assert row["p_value"] > 0.999


def test_a_rate_without_events_is_bounded_by_its_exposure():
    data = pd.DataFrame({"arm": ["c", "t"], "y": [0, 6], "time": [40.0, 25.0]})
    fit = quiet_glm("y ~ arm", data, "poisson", exposure="time")
    table = gi.means(fit, "arm", **RISKS).table
    assert_allclose(table.loc[0, ENDS].astype(float), [0, Z**2 / 40], rtol=1e-6)
    assert_allclose(
        (6 - 25 * table.loc[1, ENDS].astype(float)) ** 2, Z**2 * 25 * table.loc[1, ENDS].astype(float), 1e-6
    )


@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("binomial", "cloglog"), ("poisson", "log")])
def test_averages_ratios_and_slopes_with_a_covariate_an_offset_and_weights(family, link):
    data = with_covariate(family=family).assign(w=np.resize([1, 1, 2], 60), o=np.resize([0, 0.2, -0.1, 0.3, 0], 60))
    fit = gi.glm("y ~ arm * x", data, family, link=link, freq_weights="w", offset="o")
    x, source = data["x"].to_numpy(), fit.family
    matrix = design((data["arm"] == "t").to_numpy(), x)
    model = sm.GLM(data["y"].to_numpy(), matrix, source, data["o"].to_numpy(), freq_weights=data["w"].to_numpy())

    def mean(arm, beta):
        return np.average(source.link.inverse(design(arm, x) @ beta), weights=data["w"])

    def slope(beta):
        return np.average(source.link.inverse_deriv(design(0, x) @ beta), weights=data["w"]) * beta[2]

    options = {"average": "counterfactual", "offset": 0, "weights": "w", **SCORE}
    cases = [
        (gi.compare(fit, "arm", scale="response", **options), lambda beta: mean(1, beta) - mean(0, beta), 0),
        (gi.compare(fit, "arm", scale="ratio", **options), lambda beta: mean(1, beta) / mean(0, beta), 1),
        (gi.slopes(fit, "x", by="arm", scale="response", **options), slope, 0),
    ]
    for estimates, function, null in cases:
        row = estimates.table.iloc[0]
        found = [glm_score(model, function, value) for value in (null, *row[ENDS])]
        assert_allclose(found, [row["statistic"] ** 2, Z**2, Z**2], rtol=2e-4)


def test_reri_and_a_transform_of_the_same_rows_agree_with_the_likelihood():
    events = np.array([8, 15, 17, 33])
    fit = table_fit(events, 45)
    model = sm.GLM(np.column_stack([events, 45 - events]), np.eye(4), sm.families.Binomial())
    row = gi.additive_interaction(fit, "arm", "site").table.iloc[0]
    found = [glm_score(model, lambda eta: np.exp(eta - eta[0]) @ [1, -1, -1, 1], v) for v in (0, *row[ENDS])]
    assert_allclose(found, [row["statistic"] ** 2, Z**2, Z**2], rtol=2e-4)
    logs = gi.means(fit, ["site", "arm"], scale="link")
    own = logs.transform(lambda eta: np.exp(eta - eta.iloc[0]) @ [1, -1, -1, 1]).table
    assert_allclose(own[RESULTS].iloc[0], row[RESULTS].astype(float), rtol=1e-5)


@pytest.mark.parametrize("events", [[8, 0, 7, 6], [6, 7, 8, 18]])
def test_a_ratio_whose_denominator_may_be_zero_has_no_upper_end(events):
    table = gi.additive_interaction(table_fit(events, 20), "arm", "site", **SCORE).table
    assert table["conf_high"][2] == np.inf
    assert abs(table["statistic"][2]) == pytest.approx(abs(table["statistic"][0]), rel=1e-5)


def test_an_empty_cell_leaves_the_other_rows_as_they_are_without_its_site():
    data = cells([2, 6, 0, 5, 3, 3], 10)[:5]
    table = gi.compare(quiet_glm("cbind(y, n - y) ~ arm * site", data, "binomial"), "arm", by="site", **RISKS).table
    expected = gi.compare(table_fit([2, 6, 0, 5], 10), "arm", by="site", **RISKS).table
    assert_allclose(table[RESULTS][:2], expected[RESULTS], rtol=1e-5)
    assert table[RESULTS].iloc[2].isna().all()


@pytest.mark.parametrize("terms", ["arm + site", "arm * site"])
@pytest.mark.parametrize("scale", ["response", "ratio"])
def test_a_tiny_site_without_events_hardly_changes_the_average_effect(terms, scale):
    events, trials = [60, 40, 55, 30, 0, 0], [150, 150, 150, 149, 2, 1]
    options = {"average": "counterfactual", "scale": scale}
    with_site = gi.compare(table_fit(events, trials, terms), "arm", **options).table
    without = gi.compare(table_fit(events[:4], trials[:4], terms), "arm", **options).table
    assert with_site["status"][0] == "separated"
    assert_allclose(with_site[ENDS], without[ENDS], atol=0.003)


@pytest.mark.parametrize("adjust", ["none", "bonferroni", "tukey", "scheffe", "mvt"])
def test_an_adjusted_test_at_an_end_of_its_interval_has_the_level_as_its_p_value(adjust):
    pairs = gi.means(table_fit([0, 0, 5, 9], 12), ["arm", "site"], scale="response").contrast("pairwise", adjust=adjust)
    for row, end in ((0, "conf_low"), (1, "conf_high")):
        tested = pairs.test(null=pairs.table[end][row], adjust=adjust).table
        assert tested["p_adjusted"][row] == pytest.approx(0.05, abs=1e-5)


def test_one_sided_and_equivalence_tests_agree_with_their_intervals():
    effect = gi.compare(table_fit([1, 0], 15), "arm", scale="response")
    low, high = effect.test(alternative="greater").table.loc[0, ENDS]
    assert high == np.inf
    assert effect.test(null=low, alternative="greater").table["p_value"][0] == pytest.approx(0.05, abs=1e-6)
    assert effect.test(equivalence=-low).table["p_value"][0] == pytest.approx(0.05, abs=1e-6)


def test_a_null_value_out_of_range_is_rejected():
    fit = table_fit([0, 4], 10)
    assert gi.means(fit, "arm", **RISKS).test(null=0).table["p_value"].tolist() == [1, 0]
    assert gi.compare(fit, "arm", **RISKS).test(null=1.5).table["statistic"][0] == -np.inf


def test_a_joint_test_of_equal_risks_is_pearsons():
    events = np.array([0, 0, 5, 9])
    table = gi.means(table_fit(events, 12), ["arm", "site"]).contrast("pairwise").joint_test().table
    assert_allclose(table["statistic"], stats.chi2_contingency([events, 12 - events]).statistic, rtol=1e-5)
    assert table["df"].tolist() == [3, 3]


def test_a_joint_test_of_one_row_is_that_rows_test():
    effect = gi.interaction(table_fit([3, 7, 5, 1], 10), "arm", "site")
    assert_allclose(effect.joint_test().table["p_value"], effect.table["p_value"], rtol=1e-5)


def test_a_joint_test_within_a_stratum_without_events_is_withheld():
    table = gi.compare(table_fit([0, 0, 4, 6], 10), "arm", by="site", scale="link").joint_test().table
    assert table["status"].tolist() == ["separated", "ok"]
    assert "all alike" in table["reason"][0]


def test_the_sure_way_and_the_cell_sums_give_what_the_quick_way_does(monkeypatch):
    def results():
        fit = gi.glm("y ~ arm * x", with_covariate(), "binomial", link="probit")
        return gi.compare(fit, "arm", average="counterfactual", **SCORE).table[RESULTS]

    expected = results()
    with monkeypatch.context() as patch:
        patch.setattr(columns, "_MOST_PRODUCTS", 0)
        patch.setattr(replay, "_MOST_DENSE", 0)
        assert_allclose(results(), expected, atol=1e-6)
    monkeypatch.setattr(stepping, "_MAX_STEPS", 0)
    assert_allclose(results(), expected, atol=1e-6)


def test_a_fit_that_fails_gives_no_test_and_says_why(monkeypatch):
    monkeypatch.setattr(stepping, "_MAX_STEPS", 0)
    monkeypatch.setattr(pulling, "_MAX_ANCHORS", 1)
    monkeypatch.setattr(joint, "_MAX_ROUNDS", 1)
    effect = gi.compare(table_fit([2, 7], 10), "arm", scale="response")
    assert effect.table[RESULTS].isna().all(axis=None)
    assert "did not converge" in effect.table["reason"][0]
    assert "did not converge" in str(effect)
    assert "did not converge" in effect.joint_test().table["reason"][0]


def test_a_johnson_neyman_boundary_is_where_the_score_test_is_critical():
    fit = gi.glm("y ~ arm * x", with_covariate(120, seed=3), "binomial")
    boundary = gi.johnson_neyman(fit, "arm", "x", scale="response").table["high"][0]
    row = gi.compare(fit, "arm", at={"x": boundary}, **RISKS).table.iloc[0]
    assert row["p_value"] == pytest.approx(0.05, abs=1e-5)


def test_a_table_names_its_method_and_survives_pickling():
    effect = gi.compare(table_fit([8, 0], 20), "arm")
    shown = " ".join(str(effect).split())
    assert "from the score statistic" in shown
    assert " ".join(str(pickle.loads(pickle.dumps(effect))).split()) == shown


@pytest.mark.parametrize(("link", "x"), [("probit", 5), ("probit", -7), ("cloglog", 2.4), ("logit", 5)])
@pytest.mark.parametrize("cluster", [None, "g"])
def test_a_difference_of_risks_near_a_bound_has_the_test_of_its_coefficient(link, x, cluster):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "A": rng.choice(["a", "b"], 300), "g": np.arange(300) // 10})
    data["y"] = data["x"] + 0.3 * (data["A"] == "b") + rng.normal(size=300) > 0
    fit = gi.glm("y ~ A + x", data, "binomial", link=link, cluster=cluster)
    found = gi.compare(fit, "A", at={"x": x}, scale="response").table["statistic"][0]
    if cluster:  # the floor and the row's own error move it a little
        assert found == pytest.approx(gi.compare(fit, "A", scale="link").table["statistic"][0], rel=0.1)
    else:
        assert found == pytest.approx(gi.compare(fit, "A", scale="link", inference="score").table["statistic"][0])


def test_a_slope_that_also_vanishes_near_a_bound_has_the_test_of_its_coefficient():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    fit = gi.glm("y ~ x", {"x": x, "y": x + noise > 0}, "binomial")
    found = gi.slopes(fit, "x", by="x", at={"x": [1, 3]}, scale="response", inference="score").table["statistic"]
    assert_allclose(found, np.sqrt(300) * np.corrcoef(x, x + noise > 0)[0, 1], rtol=1e-6)
