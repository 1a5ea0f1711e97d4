"""Fits that users made with statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import glminteract as gi
from tests.data import assert_same, glm, quiet, using, without_cell, zero_cell

F = sm.families
FITS = {
    "ols": lambda d: smf.ols("y ~ A * x", d).fit(),
    "ols unwrapped": lambda d: smf.ols("y ~ A * x", d).fit().get_robustcov_results("HC2"),
    "ols hac": lambda d: smf.ols("y ~ A * x", d).fit(cov_type="HAC", cov_kwds={"maxlags": 2}),
    "ols two-way": lambda d: smf.ols("y ~ A * x", d.dropna()).fit(
        cov_type="cluster", cov_kwds={"groups": np.column_stack([d.dropna().g, np.arange(238) // 3])}
    ),
    "wls": lambda d: smf.wls("y ~ A * x", d, weights=d.t).fit(cov_type="HC1"),
    "logit": lambda d: smf.logit("z ~ A * x", d, offset=d.w / 9).fit(disp=0),
    "probit": lambda d: smf.probit("z ~ A * x", d).fit(disp=0),
    "poisson": lambda d: smf.poisson("k ~ A * x", d, exposure=d.t).fit(disp=0),
    "glm deviance scale": lambda d: smf.glm("k ~ A * x", d, family=F.Poisson()).fit(scale="dev"),
    "glm fixed scale": lambda d: smf.glm("y ~ A * x", d).fit(scale=2.0),
    "glm subset": lambda d: smf.glm("positive ~ A * x", d, subset=d.w > -1, family=F.Gamma(F.links.Log())).fit(),
    "nb2": lambda d: smf.negativebinomial("spread ~ A * x", d, exposure=d.t).fit(disp=0),
    "nb1": lambda d: smf.negativebinomial("spread ~ A * x", d, loglike_method="nb1").fit(disp=0),
    "gee": lambda d: smf.gee(
        "k ~ A * x", "g", d, family=F.Poisson(), cov_struct=sm.cov_struct.Exchangeable(), exposure=d.t
    ).fit(),
    "gee gaussian": lambda d: smf.gee("y ~ A * x", "g", d).fit(cov_type="naive"),
    "mixedlm": lambda d: smf.mixedlm("y ~ A * x", d.assign(y=d.y + np.sin(d.g)), groups="g", missing="drop").fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_estimates_are_those_of_the_fits_own_t_test(engine, data, name):
    data.loc[[2, 17], "x"] = np.nan
    with using(engine):
        result = FITS[name](data)
    rows = np.eye(len(result.params))[[4, 5], : 6 if name == "mixedlm" else None]
    expected = result.t_test(rows)
    table = gi.interaction(result, "A", "x", scale="link", contrast="reference", inference="classical").table
    np.testing.assert_allclose(table[["estimate", "std_error"]].T, [expected.effect, expected.sd], rtol=1e-9)
    if name.startswith(("gee", "mixed", "nb", "logit", "glm fixed")):
        np.testing.assert_allclose(table["p_value"], expected.pvalue, rtol=1e-8)
    wald = gi.anova(result, test="wald", inference="classical").table.iloc[-1]
    chi2 = expected.effect @ np.linalg.solve(np.asarray(result.cov_params())[4:6, 4:6], expected.effect)
    assert wald["statistic"] * (2 if np.isfinite(wald["df_resid"]) else 1) == pytest.approx(chi2)


@pytest.mark.parametrize("name", ["poisson", "nb2", "gee"])
def test_observed_means_with_the_offset_are_the_mean_prediction(engine, data, name):
    with using(engine):
        result = FITS[name](data)
    expected = np.exp(result.model.exog @ result.params[:6]) * data.t
    table = gi.means(result, "A", scale="response", average="observed", offset="observed").table
    np.testing.assert_allclose(table["estimate"], expected.groupby(data.A).mean())


@pytest.mark.parametrize(
    ("name", "reason"), [("gee", "no likelihood"), ("mixedlm", "random effects"), ("nb1", "not a GLM"), ("wls", "HC1")]
)
def test_a_likelihood_ratio_that_does_not_suit_is_refused(data, name, reason):
    with using("patsy"):
        result = FITS[name](data)
    assert "Wald" in repr(gi.anova(result))
    with pytest.raises(gi.GlmInteractError, match=reason):
        gi.anova(result, test="lr")


def test_a_gee_finds_its_dropped_rows_under_a_repeated_index(data):
    data.loc[[2, 17], "x"] = np.nan
    with using("patsy"):
        fits = [FITS["gee gaussian"](rows) for rows in (data.set_axis(data.index % 9), data.dropna())]
    assert_same(*(gi.means(fit, "A", average="observed") for fit in fits))


def test_a_gee_withholds_empty_and_separated_cells(data):
    with using("patsy"):
        gap = smf.gee("y ~ A * B", "g", without_cell(data)).fit()
        zeros = smf.gee("k ~ A * B", "g", zero_cell(data, "k"), family=F.Poisson()).fit()
    assert gi.means(gap, ["A", "B"]).table["status"].tolist() == ["ok"] * 5 + ["not_estimable"]
    table = gi.means(zeros, ["A", "B"], scale="link", inference="classical").table
    assert table["status"].tolist() == ["ok"] * 5 + ["separated"]
    assert table["std_error"][0] == pytest.approx(zeros.bse.iloc[0], rel=1e-6)


def test_an_unconverged_fit_is_refitted_or_flagged(data):
    with using("patsy"):
        early = smf.poisson("k ~ A * x", data).fit(method="nm", maxiter=3, disp=0)
        counts = smf.negativebinomial("spread ~ A * x", data, loglike_method="nb1").fit(maxiter=1, disp=0)
    with pytest.warns(gi.DesignWarning, match="did not find"):
        assert_same(gi.slopes(early, "x", by="A"), gi.slopes(glm("k ~ A * x", data, "poisson"), "x", by="A"))
    assert "DID NOT CONVERGE" in repr(gi.slopes(counts, "x"))


def test_a_frame_sorted_since_the_fit_or_held_in_float32_still_serves(engine, data):
    data["x"] = data.x.astype("float32")
    expected = gi.slopes(glm("y ~ A * log(x)", data), "x", by="A")
    with using(engine):
        result = smf.ols("y ~ A * np.log(x)", data).fit()
    with quiet():  # pandas is retiring inplace=, but users' code has it
        data.sort_values("w", inplace=True)
    assert_same(gi.slopes(result, "x", by="A"), expected, ["estimate", "std_error"], 1e-5)


@pytest.mark.parametrize("family", [F.Poisson(), F.Gaussian()])
@pytest.mark.parametrize("method", ["IRLS", "newton"])
def test_a_model_fitted_several_times_keeps_each_results_dispersion(data, family, method):
    scales = [None, "X2", "dev", 2.5, None]
    model = smf.glm("k ~ A * x", data, family=family)
    for scale, result in [(scale, model.fit(scale=scale, method=method)) for scale in scales]:
        slopes = gi.slopes(result, "x", by="A", scale="link", inference="classical")
        alone = smf.glm("k ~ A * x", data, family=family).fit(scale=scale, method=method)
        assert slopes.table["std_error"][0] == pytest.approx(result.bse["x"])
        assert_same(slopes, gi.slopes(alone, "x", by="A", scale="link", inference="classical"))


@pytest.mark.parametrize("term", ["scale(x)", "center(x)", "bs(x, df=4)"])
def test_a_frame_rescaled_since_the_fit_is_refused(engine, data, term):
    with using(engine):
        result = smf.ols(f"y ~ B * {term}", data).fit()
    data["x"] = data.x / 2 + 1
    with pytest.raises(gi.GlmInteractError, match="frame has changed"):
        gi.slopes(result, "x")


def removed(result):
    result.remove_data()
    return result


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: sm.OLS(d.y, d[["x", "w"]]).fit(), "without a formula"),
        (lambda d: smf.ols("y ~ x", d), "not been fitted"),
        (lambda d: pd.DataFrame(d), "DataFrame is not a supported fit"),
        (lambda d: smf.logit("z ~ x", d).fit_regularized(alpha=1, disp=0), "penalized"),
        (lambda d: smf.glm("y ~ x + w", d).fit_constrained("x = w"), "constrained"),
        (lambda d: smf.ols("y ~ x + w", d).fit_regularized(alpha=0.2, refit=True), "penalized"),
        (
            lambda d: smf.gee("y ~ x + w", "g", d, constraint=(np.array([[0.0, 1, -1]]), np.zeros(1))).fit(),
            "constrained",
        ),
        (lambda d: removed(smf.ols("y ~ x", d).fit()), "remove_data"),
        (lambda d: smf.gee("y ~ x", "g", d.assign(x=d.x + 1e9)).fit(), "large offset"),
        (
            lambda d: smf.glm("k ~ A * B", zero_cell(d, "k"), family=F.Poisson()).fit(
                cov_type="HAC", cov_kwds={"maxlags": 1}
            ),
            "separated",
        ),
    ],
)
def test_what_cannot_be_adapted_is_explained(data, make, message):
    with using("patsy"):
        result = make(data)
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.means(result)


def test_a_negative_binomial_without_a_sound_covariance_is_refitted(data, engine):
    data = data.assign(A=pd.Categorical(data.A, list("qabc")))
    with using(engine):
        result = smf.negativebinomial("spread ~ A * B", data).fit(disp=0)
    means = gi.means(result, ["A", "B"])
    assert_same(means, gi.means(glm("spread ~ A * B", data, "negativebinomial"), ["A", "B"]), rtol=1e-6)
    assert "from a refit" in " ".join(str(means).split())


def test_a_covariance_that_its_null_space_drowns_is_refused(data, monkeypatch):
    with quiet():
        result = smf.glsar("y ~ A + x + I(2 * x)", data).fit()
    drowned = result.cov_params().to_numpy() + 1e13 * np.outer([0, 0, 0, 2, -1], [0, 0, 0, 2, -1])
    monkeypatch.setattr(result._results, "cov_params", lambda: drowned)
    with pytest.raises(gi.GlmInteractError, match="not sound. x and I"):
        gi.means(result, "A")
