"""CR2, its df and its F test against dense matrices, on every path of the calculation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glminteract as gi
from glminteract.inference.clusters import freedom, grouping, rotation, scores
from tests.inference.clusters.dense import Dense, clustered_data, coefficient_rows

DATA = clustered_data()
NUMBERS = ["estimate", "std_error", "df", "p_value"]


@pytest.fixture(autouse=True)
def _without_floor(monkeypatch):
    """These samples have few events, and tests/inference/events covers the floor that this puts under CR2."""
    monkeypatch.setattr("glminteract.inference.events.floor.LEAST_EVENTS", 0)


def assert_matches(fit, dense, columns=slice(None), rtol=1e-6):
    rows = np.eye(len(fit.params))[columns]
    errors, df, _ = coefficient_rows(fit)
    assert_allclose(errors[columns], dense.errors(rows), rtol)
    assert_allclose(df[columns], dense.row_df(rows), rtol)


@pytest.mark.parametrize(
    ("response", "family", "options", "weights"),
    [
        ("y", "gaussian", {}, 1),
        ("y", "gaussian", {"var_weights": "w"}, DATA.w),
        ("event", "binomial", {"link": "probit"}, 1),
        ("cbind(s, 6 - s)", "quasibinomial", {"freq_weights": "times"}, 6 * DATA.times),
        ("count", "poisson", {"exposure": "w"}, 1),
        ("count", "negativebinomial", {}, 1),
        ("positive", "gamma", {}, 1),
        ("positive", "inverse_gaussian", {"link": "log", "offset": DATA.w / 9}, 1),
    ],
)
@pytest.mark.parametrize("terms", ["B + A * x", "A * B"])
def test_errors_df_and_term_tests_are_those_of_the_papers(response, family, options, weights, terms):
    data = DATA.assign(event=DATA.event ^ (DATA.index % 4 == 0))
    fit = gi.glm(f"{response} ~ {terms}", data, family, cluster="g", **options)
    dense = Dense.of(fit, data.g, weights)
    assert_matches(fit, dense)
    assert_allclose(fit.bse, np.sqrt(np.diag(dense.covariance)), 1e-6)
    expected = dense.f_test(np.eye(len(fit.params))[-2:], fit.params.to_numpy())
    assert_allclose(gi.anova(fit).table.iloc[-1][["statistic", "df_resid"]].astype(float), expected, 1e-6)


def test_many_clusters_with_a_nearly_lone_one_keep_their_digits():
    data = clustered_data([3] * 60)
    data["dose"] = np.where(data.g == 0, 1, data.w / 3000)
    fit = gi.glm("y ~ x + dose", data, cluster="g")
    dense = Dense.of(fit, data.g)
    assert_matches(fit, dense)
    assert_allclose(fit.f_test(np.eye(3)[1:]).df_denom, dense.f_test(np.eye(3)[1:], fit.params.to_numpy())[1], 1e-6)


@pytest.mark.parametrize("units", ["factor(g)", "C(g, contr.sum)"])
@pytest.mark.parametrize("tall", [6, 4096])
def test_unit_effects_on_sparse_rows(monkeypatch, units, tall):
    monkeypatch.setattr(rotation, "_TALL", tall)
    monkeypatch.setattr(scores, "_LARGE", 100)
    data = clustered_data([1, 2, 2, 3] * 55 + [9, 30])
    fit = gi.glm(f"y ~ B * x + {units}", data, cluster="g")
    shared = [place for place, name in enumerate(fit.params.index) if "(g" not in name][1:]
    assert_matches(fit, Dense.of(fit, data.g), shared)
    assert fit.bse.isna().sum() == 222


def test_tall_clusters_are_summed_in_pieces(monkeypatch):
    monkeypatch.setattr(rotation, "_TALL", 4)
    fit = gi.glm("y ~ A * x", DATA, cluster="g")
    assert_matches(fit, Dense.of(fit, DATA.g))


def test_past_the_budget_the_df_stay_the_same(monkeypatch):
    fit = gi.glm("y ~ B * x", clustered_data([5] * 40), cluster="g")
    exact = coefficient_rows(fit)[1]
    monkeypatch.setattr(freedom, "_MOST_WORK", 0)
    assert_allclose(coefficient_rows(fit)[1], exact, 1e-4)


def test_blocks_that_are_too_large_are_refused(monkeypatch):
    monkeypatch.setattr(grouping, "_MOST_WORK", 100)
    with pytest.raises(gi.GlmInteractError, match="up to 6 coefficients"):
        gi.anova(gi.glm("y ~ A * x", DATA, cluster="g"))


def test_two_arms_of_equal_clusters_give_the_t_test_of_their_means():
    data = clustered_data([4] * 10).assign(A=lambda data: np.where(data.g < 5, "a", "b"))
    means = data.groupby("g").y.mean()
    row = gi.compare(gi.glm("y ~ A", data, cluster="g"), "A").table.iloc[0]
    assert_allclose([row.df, row.p_value], [8, stats.ttest_ind(means[:5], means[5:]).pvalue])


def test_a_type_2_test_has_the_df_of_what_the_term_adds():
    fit = gi.glm("y ~ A * B", DATA, cluster="g")
    design = gi.as_model(fit).rows.matrix()
    margin, own = design[:, [0, 3]], design[:, 1:3]
    rows = (own - margin @ np.linalg.lstsq(margin, own, rcond=None)[0]).T @ design
    expected = Dense.of(fit, DATA.g).f_test(rows, fit.params.to_numpy())
    assert_allclose(gi.anova(fit).table.iloc[0][["statistic", "df_resid"]].astype(float), expected)


def test_a_term_with_more_df_than_the_clusters_give_is_withheld():
    data = clustered_data([12] * 8).assign(A=lambda data: np.where(data.g < 2, "a", "b"), t=np.tile(np.arange(4), 24))
    row = gi.anova(gi.glm("y ~ A * factor(t)", data, cluster="g")).table.iloc[-1]
    assert np.isnan(row.p_value)
    assert "too few to test 3 df" in row.reason


def test_coding_units_order_and_aggregation_change_nothing():
    def answers(formula, data, **options):
        fit = gi.glm(formula, data, "binomial", cluster="g", **options)
        rows = gi.interaction(fit, "A", "B", scale="link").table[NUMBERS]
        return np.append(rows, gi.anova(fit, term=["A", "A:B"]).table[["statistic", "df_resid"]])

    expected = answers("cbind(s, 6 - s) ~ A * B + x", DATA, freq_weights="times")
    repeated = DATA.loc[DATA.index.repeat(6 * DATA.times)]
    repeated = repeated.assign(s=repeated.groupby(level=0).cumcount() % 6 < repeated.s)
    other = repeated.sample(frac=1, random_state=0).assign(x=lambda data: 1e6 + 1e3 * data.x)
    assert_allclose(
        answers("s ~ C(A, contr.sum) * B + x", other.assign(g="site " + other.g.astype(str))), expected, 1e-6
    )


@pytest.mark.parametrize("fault", ["empty", "separated"])
def test_an_undetermined_cell_leaves_the_others_as_they_are_without_it(fault):
    is_out = (DATA.A == "c") & (DATA.B == "v")
    data = DATA[~is_out] if fault == "empty" else DATA.assign(count=DATA["count"] * ~is_out)
    with pytest.warns(gi.DesignWarning):
        table = gi.means(gi.glm("count ~ A * B", data, "poisson", cluster="g"), ["A", "B"], scale="link").table
    rest = DATA[~is_out].assign(cell=DATA.A + DATA.B)
    dense = Dense.of(gi.glm("count ~ 0 + cell", rest, "poisson"), rest.g)
    assert_allclose(table.std_error[:5], dense.errors(np.eye(5)), 1e-6)
    assert_allclose(table.df[:5], dense.row_df(np.eye(5)), 1e-6)
    assert np.isnan(table.std_error[5])


def test_hc1_and_classical_are_statsmodels_numbers():
    theirs = smf.ols("y ~ A * x", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA.g}, use_t=True)
    named = gi.glm("y ~ A * x", DATA, cluster="g", cov_type="HC1")
    assert_allclose(named.pvalues, theirs.pvalues)
    for fit, inference in [(named, "auto"), (gi.glm("y ~ A * x", DATA, cluster="g"), "classical")]:
        errors, df, _ = coefficient_rows(fit, inference)
        assert_allclose([errors, df], [theirs.bse, [11] * 6])


def test_ample_clusters_keep_the_classical_test_unless_a_few_carry_a_term():
    data = clustered_data([3] * 1500).assign(rare=lambda data: data.g < 3)
    ample = gi.glm("y ~ B", data, cluster="g")
    assert_allclose(coefficient_rows(ample)[:2], coefficient_rows(ample, "classical")[:2])
    df = coefficient_rows(gi.glm("y ~ B + rare", data, cluster="g"))[1]
    assert df[1] > 1000
    assert df[2] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"cov_type": "HC2", "freq_weights": "times"}])
def test_copies_of_their_average_stand_for_thousands_of_light_clusters(monkeypatch, options):
    data = clustered_data([2] * 6000).assign(rare=lambda data: data.g < 3, lone=lambda data: data.g == 9)
    errors, df, _ = coefficient_rows(gi.glm("y ~ x + rare + lone", data, **options))
    monkeypatch.setattr(grouping, "MANY_LIGHT", np.inf)
    exact_errors, exact_df, _ = coefficient_rows(gi.glm("y ~ x + rare + lone", data, **options))
    assert_allclose(errors, exact_errors, 5e-4)
    assert_allclose(1 / df, 1 / exact_df, atol=1e-3)


def test_df_replaces_the_df_and_keeps_the_errors_and_a_fit_can_be_pickled():
    fit = gi.glm("y ~ A * x", DATA, cluster="g")
    table = gi.slopes(fit, "x", by="A").table
    given = gi.slopes(fit, "x", by="A", df=7).table
    assert_allclose([given.std_error, given.df], [table.std_error, [7] * 3])
    pd.testing.assert_frame_equal(gi.slopes(pickle.loads(pickle.dumps(fit)), "x", by="A").table, table)


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_errors_stay_as_asked_and_gain_the_df_of_their_rows(cov_type):
    data = DATA[:60]
    fit = gi.glm("y ~ A * x", data, cov_type=cov_type, freq_weights="times")
    repeated = data.loc[data.index.repeat(data.times)]
    dense = Dense.of(gi.glm("y ~ A * x", repeated), np.arange(len(repeated)))
    errors, df, _ = coefficient_rows(fit)
    assert_allclose(errors, smf.ols("y ~ A * x", repeated).fit(cov_type=cov_type).bse)
    assert_allclose(df, dense.row_df(np.eye(6)))
    assert_allclose(gi.anova(fit).table.df_resid.iloc[-1], dense.df(np.eye(6)[-2:]) - 1)


def test_a_large_sample_keeps_the_classical_robust_test():
    fit = gi.glm("y ~ B", clustered_data([100] * 5), cov_type="HC3")
    assert coefficient_rows(fit)[1].tolist() == [498, 498]
