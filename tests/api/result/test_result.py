"""Every number that the result of gi.glm gives agrees with its summary, its predictions, the tables and R."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import glminteract as gi
from tests.data import glm, public, quiet, without_cell, zero_cell

F = sm.families
PRODUCT = "A[T.b]:x = 0, A[T.c]:x = 0"
# The options of gi.glm, and the inference that its result reports.
KINDS = {
    "binomial": ({}, "classical"),
    "quasi": ({"family": "quasibinomial"}, "classical"),
    "HC3": ({"cov_type": "HC3"}, "classical"),
    "CR2": ({"cluster": "g"}, "auto"),
    "two-way": ({"cluster": ["g", "trials"]}, "auto"),
    "CR1": ({"cluster": "g", "cov_type": "HC1"}, "classical"),
    "survey": ({"cluster": "g", "sampling_weights": "t"}, "classical"),
    "Firth": ({"penalty": "firth"}, "auto"),
}


def fit_kind(data, kind):
    options, inference = KINDS[kind]
    return gi.glm("z ~ A * x", data, **{"family": "binomial"} | options), inference


@pytest.mark.parametrize("kind", KINDS)
def test_coefficients_and_their_tests_are_those_of_the_tables(data, kind):
    fit, inference = fit_kind(data, kind)
    row = gi.slopes(fit, "x", by="A", scale="link", inference=inference).table.iloc[0]
    expected = row[["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]].to_numpy(float)
    own = [fit.params["x"], fit.bse["x"], fit.tvalues["x"], fit.pvalues["x"], *fit.conf_int().loc["x"]]
    np.testing.assert_allclose(own, expected, rtol=1e-6)
    np.testing.assert_allclose(fit.t_test("x = 0").summary_frame().iloc[0], expected, rtol=1e-6)
    np.testing.assert_allclose(fit.summary2().tables[1].drop(columns="df", errors="ignore").loc["x"], expected, 1e-6)
    assert f"{expected[-1]:.3f}" in fit.summary().tables[1].data[4][-1]
    np.testing.assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    assert fit.t_test(f"x = {expected[-1]}").pvalue == pytest.approx(0.05, rel=1e-4)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).conf_int(), fit.conf_int())


@pytest.mark.parametrize("kind", KINDS)
def test_joint_tests_and_predictions_are_those_of_the_tables(data, kind):
    fit, inference = fit_kind(data, kind)
    joint = gi.interaction(fit, "A", "x", scale="link", inference=inference).joint_test().table
    assert fit.wald_test(PRODUCT).pvalue == pytest.approx(joint["p_value"][0], rel=1e-6)
    means = gi.means(fit, "A", at={"x": 2}, scale="response", inference=inference).table
    frame = fit.get_prediction({"A": ["a", "b", "c"], "x": [2] * 3}).summary_frame()
    np.testing.assert_allclose(frame, means[["estimate", "std_error", "conf_low", "conf_high"]], rtol=1e-5)
    average = gi.means(fit, scale="response", average="observed", inference=inference).table
    frame = fit.get_prediction(average=True).summary_frame()
    np.testing.assert_allclose(frame[["predicted", "se"]], average[["estimate", "std_error"]], rtol=1e-6)
    assert frame["ci_lower"][0] < frame["predicted"][0] < frame["ci_upper"][0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_says_where_its_robust_tests_are_not_the_defaults(data, kind):
    fit, _ = fit_kind(data, kind)
    assert ('inference="classical"' in fit.summary().as_text()) == (kind in ("HC3", "survey"))


def test_a_summary_shows_df_that_vary_and_says_why_an_error_is_missing(data):
    fit = gi.glm("y ~ A * x", data, cluster="g")
    df = gi.slopes(fit, "x", by="A").table["df"][0]
    header, row = (fit.summary().tables[1].data[place] for place in (0, 4))
    assert (header[4], row[4]) == ("df", f"{df:.1f}") and fit.summary2().tables[1].loc["x", "df"] == pytest.approx(df)
    assert "t on 29 df" in gi.glm("y ~ x", data, cluster="g", cov_type="HC1").summary().as_text()
    assert "standard error is missing" in gi.glm("y ~ A", data, cluster="A").summary().as_text()


@pytest.mark.parametrize("summary", ["summary", "summary2"])
def test_levels_stay_text_in_html(data, summary):
    html = getattr(gi.glm("y ~ A", data.assign(A=data.A.replace("b", "b<i>"))), summary)()._repr_html_()
    assert "b&lt;i&gt;" in html and "<i>" not in html


def test_t_and_f_under_clusters_have_the_df_of_statsmodels(data):
    fit = gi.glm("z ~ A * x", data, "binomial", cluster="g", cov_type="HC1")
    theirs = smf.glm("z ~ A * x", data, family=F.Binomial()).fit(cov_type="cluster", cov_kwds={"groups": data.g})
    assert fit.f_test(PRODUCT).df_denom == theirs.f_test(PRODUCT).df_denom == 29
    for test in (lambda r: r.f_test(PRODUCT), lambda r: r.t_test("x = 1", use_t=True)):
        assert test(fit).pvalue == pytest.approx(test(theirs).pvalue, rel=1e-6)


def test_the_options_of_tests_are_those_of_statsmodels(data):
    fit, theirs = gi.glm("y ~ A * x", data), smf.ols("y ~ A * x", data).fit()
    doubled = 2 * theirs.cov_params().to_numpy()
    for test in (
        lambda r: r.t_test("x = 0.1", use_t=False),
        lambda r: r.t_test("x = 0.1", cov_p=doubled),
        lambda r: r.f_test(PRODUCT, cov_p=doubled),
        lambda r: r.f_test("x = 0.1, A[T.b] = 1"),
        lambda r: r.wald_test(PRODUCT, use_f=False, scalar=False),
    ):
        np.testing.assert_allclose(test(fit).pvalue, test(theirs).pvalue)
        assert np.shape(test(fit).statistic) == np.shape(test(theirs).statistic)
    assert fit.f_test("x = 1, 2 * x = 2").pvalue == pytest.approx(theirs.f_test("x = 1").pvalue)
    assert fit.t_test(np.zeros(6)).conf_int().tolist() == [[0, 0]]


def test_a_covariance_at_another_scale_is_that_of_statsmodels(data):
    rows = np.eye(6)[[1, 4]]
    for cov_type in ("nonrobust", "HC0"):
        fit, theirs = gi.glm("y ~ A * x", data, cov_type=cov_type), smf.ols("y ~ A * x", data).fit(cov_type=cov_type)
        for options in ({}, {"column": 2}, {"r_matrix": rows}, {"r_matrix": rows[0], "other": rows[1]}):
            np.testing.assert_allclose(
                fit.cov_params(scale=2, **options), theirs._results.cov_params(scale=2, **options)
            )
        pd.testing.assert_frame_equal(fit.cov_params(scale=2), theirs.cov_params(scale=2))


def test_changing_a_returned_array_changes_no_later_number(data):
    fit = gi.glm("y ~ x", data)._results
    before = fit.bse.copy(), fit.cov_params().copy()
    fit.bse[:], fit.cov_params()[:] = 0, 0
    np.testing.assert_array_equal(fit.bse, before[0])
    np.testing.assert_array_equal(fit.cov_params(), before[1])


def test_counts_and_weighted_proportions_have_one_dispersion_and_one_likelihood(data):
    data = data.assign(share=data.hits / data.trials)
    counts, shares = (
        lambda family: gi.glm("cbind(hits, misses) ~ A", data, family),
        lambda family: gi.glm("share ~ A", data, family, var_weights="trials"),
    )
    fit, other = counts("quasibinomial"), shares("quasibinomial")
    np.testing.assert_allclose(np.linalg.inv(-fit.model.hessian(fit.params)), fit.cov_params())
    with quiet():  # statsmodels doubts its score test with weights
        assert fit.score_test(data.x)[1] == pytest.approx(other.score_test(data.x)[1], abs=0)
    plain = counts("binomial")
    assert fit.score_test(data.x)[0] == pytest.approx(plain.score_test(data.x)[0] / fit.scale)
    np.testing.assert_allclose(fit.get_influence().summary_frame(), other.get_influence().summary_frame())
    np.testing.assert_allclose(fit.resid_working, other.resid_working)
    assert plain.llf == pytest.approx(stats.binom.logpmf(data.hits, data.trials, plain.mu).sum())
    assert [plain.aic, plain.llnull] == pytest.approx([shares("binomial").aic, shares("binomial").llnull])


def test_statsmodels_own_fit_keeps_the_dispersion_and_leaves_ours_alone(data):
    fit = gi.glm("cbind(hits, misses) ~ A", data, "quasibinomial")
    np.testing.assert_allclose(fit.model.fit().bse, fit.bse, rtol=1e-6)
    fit.model.fit(scale=1.0)
    assert fit.model.estimate_scale(fit.mu) == pytest.approx(fit.scale)


def test_a_negative_binomial_counts_its_shape():
    fit = gi.glm("Days ~ Eth * Sex", public("quine"), "negativebinomial")
    theirs = smf.negativebinomial("Days ~ Eth * Sex", public("quine")).fit(method="newton", disp=0)
    assert [fit.aic, fit.bic_llf] == pytest.approx([theirs.aic, theirs.bic])  # which counts it, as MASS::glm.nb does


def test_there_is_no_aic_without_a_likelihood(data):
    quasi, plain = gi.glm("k ~ A", data, "quasipoisson"), gi.glm("k ~ A", data, "poisson")
    for fit in (quasi, gi.glm("k ~ A", data, "poisson", sampling_weights="t")):
        assert np.isnan([fit.llf, fit.aic, fit.bic_llf, fit.llnull]).all()
    assert quasi.info_criteria("qaic", scale=2) == pytest.approx(-plain.llf + 6)


def test_frequencies_give_the_diagnostics_of_repeated_rows(data):
    fit, long = gi.glm("y ~ A + x", data, freq_weights="f"), data.loc[data.index.repeat(data.f)]
    repeated, first = smf.ols("y ~ A + x", long).fit(), ~long.index.duplicated()
    assert fit.pseudo_rsquared() == pytest.approx(repeated.rsquared)
    assert fit.pseudo_rsquared("mcf") == pytest.approx(1 - repeated.llf / smf.ols("y ~ 1", long).fit().llf)
    np.testing.assert_allclose(fit.get_hat_matrix_diag(), repeated.get_influence().hat_matrix_diag[first])
    np.testing.assert_allclose(fit.get_influence().cooks_distance[0], repeated.get_influence().cooks_distance[0][first])
    assert fit.get_prediction(average=True).predicted[0] == pytest.approx(long.y.mean())


def test_influence_is_what_leaving_a_row_out_does_under_a_falling_link(data):
    fit = gi.glm("positive ~ A + x", data, "gamma")
    change = fit.params - gi.glm("positive ~ A + x", data[1:], "gamma").params
    np.testing.assert_allclose(fit.get_influence().d_params[0], change, atol=0.03 * change.abs().max())


@pytest.mark.parametrize("observed", [False, True])
def test_leverage_is_that_of_statsmodels_and_needs_no_full_rank(data, observed):
    data = without_cell(data).assign(cell=lambda d: d.A + d.B)
    fit = glm("positive ~ A * B + x", data, "gamma", link="log")
    theirs = smf.glm("positive ~ cell + x", data, family=F.Gamma(F.links.Log())).fit(tol=1e-13)
    np.testing.assert_allclose(fit.get_hat_matrix_diag(observed), theirs.get_hat_matrix_diag(observed), rtol=1e-5)
    np.testing.assert_allclose(*(each.get_influence(observed).cooks_distance[0] for each in (fit, theirs)), atol=1e-8)


def test_a_distribution_has_the_mean_of_the_prediction(data):
    fit, new = gi.glm("k ~ A", data, "poisson", exposure="t"), data[:3]
    np.testing.assert_allclose(fit.get_distribution(new, exposure=100).mean(), fit.predict(new, exposure=100))
    np.testing.assert_allclose(fit.get_distribution(new).mean(), fit.mu[:3])
    binomial, normal = gi.glm("z ~ A", data, "binomial"), gi.glm("y ~ A", data)
    np.testing.assert_allclose(binomial.get_distribution(new, n_trials=7).mean(), 7 * binomial.predict(new))
    np.testing.assert_allclose(normal.get_distribution(new, var_weights=2).var(), normal.scale / 2)
    with pytest.warns(UserWarning, match="no overdispersion"):
        gi.glm("k ~ A", data, "quasipoisson").get_distribution(new)


@pytest.mark.parametrize("method", ["predict", "get_prediction", "get_distribution"])
@pytest.mark.parametrize("role", ["exposure", "offset"])
def test_new_rows_must_bring_an_offset_that_was_an_array(data, method, role):
    for values in (data.t, data.t.to_numpy()):
        fit = gi.glm("k ~ A", data, "poisson", **{role: values})
        with pytest.raises(gi.GlmInteractError, match=f"Pass {role}= for the new rows"):
            getattr(fit, method)(data)
        np.testing.assert_allclose(fit.predict(data, **{role: values}), fit.mu)


@pytest.mark.parametrize(("term", "options"), [("+ offset(log(t))", {}), ("", {"exposure": "t"})])
def test_a_matrix_must_bring_any_offset(data, term, options):
    fit = gi.glm(f"k ~ A {term}", data, "poisson", **options)
    with pytest.raises(gi.GlmInteractError, match="a matrix does not hold it"):
        fit.predict(fit.model.exog)
    np.testing.assert_allclose(fit.predict(fit.model.exog, exposure=data.t.to_numpy()), fit.mu)


def test_a_matrix_or_an_average_withholds_what_is_undetermined(data):
    gap, zeros = glm("y ~ A * B", without_cell(data)), glm("k ~ A * B", zero_cell(data, "k"), "poisson")
    rows = np.array([[1.0, 0, 1, 1, 0, 1], [1, 0, 0, 0, 0, 0], [np.nan] * 6])
    assert np.isnan(gap.predict(rows)).tolist() == np.isnan(gap.get_prediction(rows).se).tolist() == [True, False, True]
    assert zeros.predict(rows)[0] == 0 and np.isnan(gap.get_prediction(rows[2:]).se).all()
    average = zeros.get_prediction(average=True)
    assert average.predicted[0] == pytest.approx(zeros.model.endog.mean()) and np.isnan(average.conf_int()).all()
    first = gap.get_prediction(rows, which="linear", average=True, agg_weights=[0, 1, 0])
    assert first.se[0] == pytest.approx(gap.bse["Intercept"])


def test_other_intervals_are_those_of_statsmodels(data):
    fit = gi.glm("k ~ A + x", data, "poisson", offset=data.w / 9)
    theirs = smf.glm("k ~ A + x", data, family=F.Poisson(), offset=data.w / 9).fit(tol=1e-13)
    for ends in (
        lambda r: r.get_prediction(data, offset=data.w / 9).conf_int(method="delta", alpha=0.2),
        lambda r: r.get_prediction(data, offset=data.w / 9).linpred.conf_int(),
        lambda r: r.get_prediction(data, offset=data.w / 9).linpred.conf_int(obs=True),
    ):
        np.testing.assert_allclose(ends(fit), ends(theirs), rtol=1e-6)


def test_an_offset_for_the_fits_own_rows_may_cover_those_that_were_dropped(data):
    data.loc[3, "x"] = np.nan
    fit = gi.glm("k ~ x", data, "poisson", exposure="t")
    for exposure in ("t", data.t, list(data.t)):
        np.testing.assert_allclose(fit.predict(exposure=exposure), fit.mu)


@pytest.mark.parametrize("terms", ["A * log(x)", "0 + factor(f):B + A:poly(x, 2)", "ordered(A) * I(x > 3) + x:w"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_other_tools_can_rebuild_the_design_from_the_frame_and_the_spec(data, terms, convert):
    data.loc[3, "x"] = np.nan
    fit = gi.glm(f"y ~ {terms}", convert(data))
    held = fit.model.data
    assert held.frame.index.equals(fit.fittedvalues.index) and list(held.frame) == list(data)
    pd.testing.assert_frame_equal(patsy.dmatrix(held.model_spec, held.frame, return_type="dataframe"), held.orig_exog)
    moved = held.frame.assign(x=held.frame.x.mask(held.frame.index == 0) + 0.1, A="b")
    np.testing.assert_allclose(patsy.dmatrix(held.design_info, moved) @ fit.params.to_numpy(), fit.predict(moved)[1:])
    assert pickle.loads(pickle.dumps(fit)).model.data.frame.equals(held.frame)


def test_marginal_effects_have_the_tests_of_the_coefficients(data):
    fit = gi.glm("y ~ B + x", data[:20])
    margins = fit.get_margeff()
    np.testing.assert_allclose(margins.pvalues, fit.pvalues[1:], rtol=1e-6)
    np.testing.assert_allclose(margins.conf_int(), fit.conf_int()[1:], rtol=1e-6)


@pytest.mark.parametrize("plot", ["plot_added_variable", "plot_partial_residuals", "plot_ceres_residuals"])
def test_diagnostic_plots_are_those_of_statsmodels(data, plot):
    points = []
    for fit in (gi.glm("k ~ x + w", data, "poisson"), smf.glm("k ~ x + w", data, family=F.Poisson()).fit(tol=1e-13)):
        with quiet():
            figure = getattr(fit, plot)("x")
        points.append(figure.axes[0].lines[0].get_xydata())
        plt.close(figure)
    np.testing.assert_allclose(*points, atol=1e-5)


@pytest.mark.parametrize(
    ("terms", "options", "call", "message"),
    [
        ("poly(x, 2)", {}, lambda fit: fit.get_margeff(), "one column at a time"),
        ("A", {}, lambda fit: fit.get_margeff(dummy=True), "one column at a time"),
        ("x", {"exposure": "t"}, lambda fit: fit.get_margeff(), "ignores offsets"),
        ("x", {"freq_weights": "f"}, lambda fit: fit.get_margeff(), "and weights"),
        ("x", {"cluster": "g"}, lambda fit: fit.get_margeff(), "only the classical"),
        ("x", {"cluster": "g"}, lambda fit: fit.score_test(np.arange(240)), "use gi.anova"),
        ("x", {"penalty": "firth"}, lambda fit: fit.score_test(np.arange(240)), "ordinary maximum"),
        ("x + I(2 * x)", {}, lambda fit: fit.score_test(np.arange(240)), "of full rank"),
        ("x", {}, lambda fit: fit.f_test("x = 1, 2 * x = 1"), "contradict"),
        ("x", {}, lambda fit: fit.f_test([0, 0]), "nothing to test"),
        ("x", {}, lambda fit: gi.means(fit.model.fit()), "Pass that result itself"),
        ("x", {}, lambda fit: fit.conf_int(95), "alpha must lie"),
        ("x + w + t", {"cluster": "B", "cov_type": "HC1"}, lambda fit: fit.f_test("x, w, t"), "cannot be tested"),
    ],
)
def test_what_statsmodels_would_get_wrong_is_refused(data, terms, options, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(glm(f"k ~ {terms}", data, "poisson", **options))
