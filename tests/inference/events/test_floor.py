"""The floor under a robust error, against its definition and on the table that shows the need for it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glminteract as gi

# 1 event in 57 rows against 5 in 49. Five of the six are in one cluster, where their scores nearly cancel.
G = np.concatenate([np.arange(57) % 12, np.zeros(13, int), 1 + np.arange(36) % 11])
G[:12] = 0
TABLE = pd.DataFrame({"g": G, "stratum": G // 2, "A": np.repeat(["a", "b"], [57, 49]), "y": 0})
TABLE.loc[[0, 57, 58, 59, 60, 100], "y"] = 1
TABLE["w"], TABLE["h"] = np.random.default_rng(0).uniform(1, 4, len(TABLE)), np.arange(len(TABLE)) // 3 % 9
INDEPENDENT = np.sqrt(1 / 1 + 1 / 56 + 1 / 5 + 1 / 44)
FITTERS = {
    "clusters": lambda data: gi.glm("y ~ A", data, "binomial", cluster="g"),
    "survey": lambda data: gi.glm("y ~ A", data, "binomial", strata="stratum", cluster="g"),
    "gee": lambda data: smf.gee("y ~ A", "g", data, family=sm.families.Binomial()).fit(),
    "statsmodels": lambda data: smf.logit("y ~ A", data).fit(disp=0, cov_type="cluster", cov_kwds={"groups": data.g}),
}


def floor(design, variances, weights, direction):
    moves = design @ np.linalg.solve(design.T * variances * weights @ design, direction)
    independent = variances @ (weights * moves) ** 2
    return np.sqrt(min(independent, 5 * variances @ (weights * moves) ** 4 / independent))


@pytest.mark.parametrize("kind", FITTERS)
def test_one_event_cannot_give_a_small_error(kind):
    fit = FITTERS[kind](TABLE)
    result = gi.compare(fit, "A")
    classical = gi.compare(fit, "A", inference="classical").table
    assert classical.std_error[0] < INDEPENDENT / 2
    assert classical.p_value[0] < 0.01
    assert_allclose(result.table.std_error[0], INDEPENDENT, 1e-5)
    assert (result.table.p_value > 0.05).all()
    assert (result.table.conf_low < 0).all()
    assert_allclose(gi.anova(fit).table.p_value[0], result.table.p_value[0], 1e-6)
    assert "errors raised to what few events can support" in " ".join(str(result).split())


def test_the_floor_holds_in_covariances_pools_and_on_given_df():
    fit = FITTERS["clusters"](TABLE)
    assert_allclose(np.sqrt(np.diag(fit.cov_params())), fit.bse)
    assert_allclose(fit.bse.iloc[1], INDEPENDENT)
    assert_allclose(gi.compare(fit, "A", scale="link", df=30).table[["std_error", "df"]].iloc[0], [INDEPENDENT, 30])
    assert_allclose(gi.compare(gi.pool([fit, fit]), "A", scale="link").table.std_error, INDEPENDENT)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ A", "y ~ A + h"])
def test_under_sampling_weights_few_events_have_the_error_of_independent_rows(formula, family):
    fit = gi.glm(formula, TABLE, family, sampling_weights="w", strata="stratum", cluster="g")
    mean, design, w = fit.fittedvalues.to_numpy(), gi.as_model(fit).rows.matrix(), TABLE.w.to_numpy()
    variances, squares = mean, TABLE.y * (1 - mean)
    if family == "binomial":
        variances, squares = mean * (1 - mean), (TABLE.y - mean) ** 2
    moves = design @ np.linalg.inv(design.T * variances * w @ design)[1]
    assert_allclose(gi.compare(fit, "A", scale="link").table.std_error, np.sqrt(squares @ (w * moves) ** 2), 1e-6)


def case_control(counts, weight, family="binomial"):
    data = pd.DataFrame({"A": np.repeat(["a", "b", "a", "b"], counts), "y": np.repeat([1, 1, 0, 0], counts)})
    return gi.glm("y ~ A", data, family, sampling_weights=np.where(data.y, 1, weight), strata="y")


@pytest.mark.parametrize("weight", [1e-3, 1, 100, 1e4])
@pytest.mark.parametrize("counts", [[300, 200, 400, 100], [92, 25, 230, 15]])
def test_weights_that_depend_on_the_outcome_leave_woolfs_error(counts, weight):
    fit = case_control(counts, weight)
    result = gi.compare(fit, "A")
    assert_allclose(result.table.std_error[0], np.sqrt(np.sum(1 / np.array(counts))), 0.04)
    assert gi.anova(fit).table.p_value[0] < 0.002
    assert "errors raised" not in " ".join(str(result).split())


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
def test_heavy_controls_do_not_hide_a_group_without_cases():
    p_values = [gi.anova(case_control([200, 0, 400, 60], weight)).table.p_value[0] for weight in (1, 100, 1e4)]
    assert max(p_values) < 1e-4


def paired(n_pairs):
    """Pairs that all agree, but for one."""
    first = np.arange(n_pairs) % 2
    y = np.concatenate([first, first])
    y[n_pairs] = 1
    return pd.DataFrame({"y": y, "A": np.repeat(["a", "b"], n_pairs), "g": np.tile(np.arange(n_pairs), 2)})


def test_many_events_may_show_a_variance_below_that_of_independent_rows():
    data = paired(80)
    fit = gi.glm("y ~ A", data, "binomial", cluster="g")
    mean = fit.fittedvalues.to_numpy()
    error = gi.compare(fit, "A", scale="link").table.std_error[0]
    assert_allclose(error, floor(gi.as_model(fit).rows.matrix(), mean * (1 - mean), np.ones(160), [0, 1]))
    assert error < 0.4 * gi.glm("y ~ A", data, "binomial").bse.iloc[1]


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_rows_totals_and_frequencies_agree(link):
    totals = TABLE.groupby(["g", "A"]).y.agg(s="sum", n="size").reset_index()
    counted = TABLE.groupby(["g", "A", "y"]).size().rename("n").reset_index()
    fits = [
        gi.glm("y ~ A", TABLE, "binomial", link=link, cluster="g"),
        gi.glm("y ~ A", counted, "binomial", link=link, cluster="g", freq_weights="n"),
        gi.glm("cbind(s, n - s) ~ A", totals, "binomial", link=link, cluster="g"),
    ]
    model_based = gi.glm("y ~ A", TABLE, "binomial", link=link).bse.iloc[1]
    assert_allclose([gi.compare(fit, "A", scale="link").table.std_error[0] for fit in fits], model_based, 1e-6)


def test_the_units_of_a_response_that_is_no_count_change_nothing():
    fits = [gi.glm("y ~ A", TABLE.assign(y=TABLE.y * unit), "poisson", cluster="g") for unit in (1e-8, 0.37, 1e4)]
    errors = [gi.compare(fit, "A", scale="link").table.std_error[0] for fit in fits]
    assert_allclose(errors, np.sqrt((1 + 1 / 5) * (1 - 6 / 106)), 1e-6)


def test_a_joint_test_is_raised_only_in_its_thin_direction_whatever_the_coding():
    rng = np.random.default_rng(1)
    common = pd.DataFrame({"g": rng.integers(0, 12, 900), "A": rng.choice(["a", "b"], 900), "B": rng.choice(2, 900)})
    common["y"] = rng.binomial(1, np.where((common.A == "b") & (common.B == 1), 0.7, 0.4))
    data = pd.concat([TABLE.assign(B=2), common], ignore_index=True)
    fits = [gi.glm(f"y ~ A * C(B, {coding})", data, "binomial", cluster="g") for coding in ("Treatment", "Sum")]
    first, second = (gi.anova(fit).table for fit in fits)
    assert_allclose(first.p_value, second.p_value, 1e-6)
    assert first.p_value.iloc[-1] < 0.05  # the common groups still show their interaction
    thin = gi.anova(gi.glm("y ~ A * factor(B)", data[data.B != 1], "binomial", cluster="g")).table
    assert thin.p_value.iloc[-1] > 0.1


def test_two_way_clusters_have_the_floor_too():
    fit = gi.glm("y ~ A", TABLE.assign(h=TABLE.h.where(TABLE.y == 0, 0)), "binomial", cluster=["g", "h"])
    table = gi.compare(fit, "A").table
    assert_allclose(table.std_error[0], INDEPENDENT, 1e-6)
    assert (table.p_value > 0.05).all()


def test_a_binary_response_under_poissons_family_has_a_binomial_floor():
    data = pd.DataFrame({"z": list("ab"), "events": [3, 9]}).loc[[0] * 10 + [1] * 10].reset_index(drop=True)
    data["y"] = (data.index % 10 < data["events"]).astype(int)
    fit = gi.glm("y ~ z", data, "poisson", cov_type="HC0")
    kept = 0.4 * (1 - 0.6)  # in place of 1 - 0.9
    assert gi.compare(fit, "z", scale="link").table["std_error"][0] == pytest.approx(np.sqrt(0.7 / 3 + kept / 9))


def test_a_term_test_says_that_its_errors_were_raised():
    fit = gi.glm("y ~ A", TABLE, "binomial", cluster="g")
    for tests in (gi.anova(fit), gi.compare(fit, "A", scale="link").joint_test()):
        assert "errors raised" in " ".join(str(tests).split())
