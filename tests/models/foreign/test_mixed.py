"""tests/reference holds the comparisons with lmerTest."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base._penalties import L2, PSD
from statsmodels.regression.mixed_linear_model import MixedLMParams
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

import glminteract as gi
from tests.inference.clusters.dense import clustered_data, coefficient_rows

DATA = clustered_data()
DATA["y"] += DATA.x * np.sin(3 * DATA.g) + (DATA.B == "u") * np.cos(2 * DATA.g)
BALANCED = clustered_data([6] * 9).assign(B=np.tile(["u", "v", "w"], 18))


def mixed(formula, data=DATA, fit=None, **options):
    with warnings.catch_warnings(action="ignore"):  # statsmodels warns of any small variance
        return smf.mixedlm(formula, data, groups="g", **options).fit(**{"method": "powell"} | (fit or {}))


def test_errors_and_df_are_those_of_the_dense_likelihood():
    fit = mixed("y ~ A * x", re_formula="x", vc_formula={"plot": "0 + B"})
    design, same = fit.model.exog, np.equal.outer(*[DATA.g.to_numpy()] * 2)
    x, plots = DATA.x.to_numpy(), np.equal.outer(*[(DATA.B == "u").to_numpy()] * 2)
    patterns = np.array([np.eye(len(x)), same, same * np.add.outer(x, x), same * np.outer(x, x), same * plots])

    def covariance(variances):
        return np.linalg.inv(design.T @ np.linalg.solve(np.tensordot(variances, patterns, 1), design))

    def deviance(variances):
        precision, inverse = np.linalg.inv(np.tensordot(variances, patterns, 1)), covariance(variances)
        residuals = DATA.y - design @ inverse @ design.T @ precision @ DATA.y
        return residuals @ precision @ residuals - np.linalg.slogdet(precision)[1] - np.linalg.slogdet(inverse)[1]

    best = np.array([fit.scale, *np.asarray(fit.cov_re)[np.tril_indices(2)], *fit.vcomp])
    best -= np.linalg.solve(approx_hess3(best, deviance), approx_fprime(best, deviance, centered=True))
    slopes = approx_fprime(best, lambda variances: np.diag(covariance(variances)), centered=True)
    wobble = np.diag(slopes @ np.linalg.solve(approx_hess3(best, deviance) / 2, slopes.T))
    variance = np.diag(covariance(best))
    assert_allclose(coefficient_rows(fit)[:2], [np.sqrt(variance), 2 * variance**2 / wobble], 1e-3)
    assert_allclose(coefficient_rows(fit, "classical")[:2], [fit.bse_fe, [np.inf] * 6])


@pytest.mark.parametrize("reml", [True, False])
def test_a_balanced_split_plot_gives_the_exact_analysis_of_variance(reml):
    fit = mixed("y ~ A * B", BALANCED, {"reml": reml})
    table = gi.anova(fit).table
    between = smf.ols("y ~ A", BALANCED.groupby(["g", "A"]).y.mean().reset_index()).fit()
    assert_allclose(table.df_resid, [6, 39, 39], 1e-4)
    assert_allclose(table.p_value[0], between.f_pvalue, 1e-4)
    assert gi.means(fit, "A", df=3).table.df.tolist() == [3] * 3


def test_coding_units_and_order_change_nothing():
    def answers(formula, data):
        with pytest.warns(gi.DesignWarning, match="refit"):
            fit = gi.as_model(mixed(formula, data, {"maxiter": 1, "method": "cg"}, re_formula="x"))
        tests = [gi.anova(fit, type=type).table[["statistic", "df_resid"]] for type in (2, 3)]
        return np.append(tests, gi.interaction(fit, "A", "x").table[["df", "p_value"]])

    other = DATA.sample(frac=1, random_state=0).assign(x=2000 + 10 * DATA.x, y=DATA.y / 1000)
    assert_allclose(answers("y ~ C(A, Helmert) * x", other), answers("y ~ A * x", DATA), 1e-4)


def test_a_variance_of_zero_gives_the_errors_of_least_squares_and_the_df_of_each_stratum():
    data = BALANCED.assign(y=BALANCED.y - 0.95 * BALANCED.groupby("g").y.transform("mean"))
    fit, errors = mixed("y ~ A * B", data), ["estimate", "std_error"]
    assert_allclose(*(gi.compare(each, "A").table[errors] for each in (fit, gi.glm("y ~ A * B", data))), 1e-4)
    assert_allclose(gi.anova(fit).table.df_resid, [6, 39, 39], 1e-4)
    assert "singular fit" in " ".join(str(gi.anova(fit)).split())


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
@pytest.mark.parametrize("ratio", [0.99, 0.998, 1, 1.001])
def test_each_stratum_keeps_its_df_as_a_variance_reaches_zero(ratio):
    between = BALANCED.groupby("g").y.transform("mean") - BALANCED.groupby("A").y.transform("mean")
    within = gi.glm("y ~ factor(g) + A * B", BALANCED).scale
    scaled = between * np.sqrt(ratio * within / (np.square(between).sum() / 6))
    fit = mixed("y ~ A * B", BALANCED.assign(y=BALANCED.y - between + scaled))
    assert_allclose(gi.anova(fit).table.df_resid, [6, 39, 39], 0.01)


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
def test_a_test_across_strata_holds_its_level_with_two_df_for_whole_plots():
    rng = np.random.default_rng(0)
    plot, split = np.indices((4, 5)).reshape(2, -1).repeat(2, axis=1)
    y = np.array([0, 3, 5, 1])[plot] + rng.normal(size=40)
    fit = mixed("y ~ A * B", pd.DataFrame({"y": y, "g": plot, "A": (plot < 2).astype(str), "B": split.astype(str)}))
    df = gi.compare(fit, "A", by="B").joint_test(by=[]).table.df_resid[0]
    null = (rng.f(1, 2, 200_000) + 4 * rng.f(4, 28, 200_000)) / 5
    assert 0.035 < np.mean(null > stats.f.isf(0.05, 5, df)) < 0.05


def test_slopes_that_do_not_seem_to_vary_keep_the_df_of_their_groups():
    data = BALANCED.assign(x=np.tile(np.arange(6.0), 9))
    own = smf.ols("y ~ C(g) * x", data).fit().resid
    fit = mixed("y ~ x", data.assign(y=own + 3 * np.sin(data.g)), re_formula="x")
    with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):  # statsmodels may stop short
        assert gi.slopes(fit, "x").table.df[0] == pytest.approx(8, 1e-4)


@pytest.mark.parametrize("reml", [True, False])
def test_a_fit_that_stopped_short_is_finished(reml):
    short = mixed("y ~ B * x", fit={"maxiter": 1, "method": "cg", "reml": reml}, re_formula="x")
    with pytest.warns(gi.DesignWarning, match="refit"):
        model = gi.as_model(short)
    whole = mixed("y ~ B * x", fit={"reml": reml}, re_formula="x")
    assert_allclose(model.params, whole.fe_params, atol=1e-3)
    assert_allclose(coefficient_rows(pickle.loads(pickle.dumps(model)))[:2], coefficient_rows(whole)[:2], 1e-4)


def test_a_correlation_held_at_zero_is_a_variance_component():
    free = MixedLMParams.from_components(np.ones(4), np.eye(2))
    held = mixed("y ~ B * x", fit={"free": free, "method": "bfgs"}, re_formula="x")
    component = mixed("y ~ B * x", vc_formula={"level": "1", "slope": "0 + x"})
    assert_allclose(coefficient_rows(held)[:2], coefficient_rows(component)[:2], 1e-4)


@pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")
def test_a_variance_that_the_data_do_not_determine_gives_no_test():
    fit = mixed("y ~ B + A", BALANCED.assign(g=BALANCED.A))
    table = gi.anova(fit).table
    assert table.p_value.isna().tolist() == [False, True]
    assert "groups are also fixed effects" in gi.compare(fit, "A").table.reason[0]
    assert_allclose(table.df_resid[0], 49, 1e-4)


def test_two_groups_an_arm_have_two_df():
    fit = mixed("y ~ A", BALANCED[BALANCED.g < 5])
    assert_allclose(gi.anova(fit).table.df_resid, 2, 1e-4)


@pytest.mark.parametrize("penalty", [{"fe_pen": L2(np.ones(2))}, {"cov_pen": PSD(0.1)}])
def test_penalised_fits_are_refused(penalty):
    with pytest.raises(gi.GlmInteractError, match="penalized"):
        gi.anova(mixed("y ~ x", fit=penalty))


def test_a_label_in_two_spellings_is_refused():
    labels = pd.Series([f"{g} " if row % 2 else f"{g}" for row, g in enumerate(DATA.g)])
    with pytest.raises(gi.GlmInteractError, match="several ways"):
        gi.anova(mixed("y ~ x", DATA.assign(g=labels)))


def test_types_2_and_3_agree_in_a_balanced_design_with_random_slopes():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"g": np.arange(120) // 6, "B": np.tile(["u", "v"], 60)})
    data["A"] = np.where(data.g % 2, "a", "b")
    own = rng.normal(size=20)[data.g] * np.where(data.B == "v", 4, 1)
    data["y"] = own + 3 * (data.A == "a") * (data.B == "v") + rng.normal(size=120)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = gi.as_model(smf.mixedlm("y ~ A * B", data, groups="g", re_formula="~B").fit())
    second, third = (gi.anova(model, type=kind).table[["statistic", "df_resid"]] for kind in (2, 3))
    assert_allclose(second, third, rtol=1e-8)


def test_arithmetic_means_survive_dropout():
    """Those with high values leave early, so the rows' residuals are mostly low."""
    rng, visits = np.random.default_rng(0), 6
    logs = rng.normal(0, 0.9, (1500, 1)) + rng.normal(0, 0.4, (1500, visits))
    stays = np.column_stack([np.ones(1500, bool), np.maximum.accumulate(logs, axis=1)[:, :-1] < 0.5])
    data = pd.DataFrame({"g": np.nonzero(stays)[0], "y": np.exp(logs[stays])})
    fit = mixed("np.log(y) ~ 1", data)
    row = gi.means(fit, scale="response", bias_adjust=True).table.iloc[0]
    assert row.estimate == pytest.approx(np.exp(fit.params.iloc[0] + (fit.scale + fit.cov_re.iloc[0, 0]) / 2), 1e-4)
    assert row.conf_low < np.exp((0.81 + 0.16) / 2) < row.conf_high


def test_the_error_of_an_arithmetic_mean_is_that_of_the_mean_squares():
    data = BALANCED.assign(z=np.exp(BALANCED.y / 4 + np.sin(BALANCED.g)))
    logs = np.log(data.z).groupby(data.g)
    between, within = 6 * logs.mean().var(), logs.var().mean()
    of_total = 2 * (between / 6) ** 2 / 8 + 2 * (5 * within / 6) ** 2 / 45
    row = gi.means(mixed("np.log(z) ~ 1", data), scale="response", bias_adjust=True).table.iloc[0]
    assert row.std_error / row.estimate == pytest.approx(np.sqrt(between / 54 + of_total / 4), 1e-4)


def test_arithmetic_means_add_up_nested_variances_and_refuse_random_slopes():
    data = DATA.assign(z=np.exp(DATA.y / 4))
    fit = mixed("np.log(z) ~ 1", data, re_formula="1", vc_formula={"plot": "0 + B"})
    mean = np.exp(fit.params.iloc[0] + (fit.scale + fit.cov_re.iloc[0, 0] + fit.vcomp[0]) / 2)
    assert gi.means(fit, scale="response", bias_adjust=True).table.estimate[0] == pytest.approx(mean, 1e-3)
    with pytest.raises(gi.GlmInteractError, match="random slope"):
        gi.means(mixed("np.log(z) ~ x", data, re_formula="x"), bias_adjust=True)
