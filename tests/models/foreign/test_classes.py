"""The classes with one predictor that are not GLMs: against R, against their own results, and under the audit."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import linalg, special
from statsmodels.othermod.betareg import BetaModel

import glminteract as gi
from tests.data import assert_same, make_data, public, using, without_cell, zero_cell

FROM_R = pd.read_csv(Path(__file__).with_name("classes.csv"))  # made by classes.R
NBP, GP = sm.NegativeBinomialP.from_formula, sm.GeneralizedPoisson.from_formula
EXACTLY = {"method": "newton", "disp": 0, "maxiter": 100}


def read(name):
    data = public(name).dropna()
    if name == "epil":
        data["period"] = data.groupby("subject").cumcount() + 1
    if name == "quine":
        data["age"] = data.Age.str[1].astype(int) + 1
    return data


def within_subjects(data):
    return np.kron(np.eye(len(data) // 4), linalg.toeplitz(0.5 ** np.arange(4)))


def polished(model):
    return model.fit(start_params=model.fit(maxiter=500, disp=0).params, **EXACTLY)


# For each case: the data, the factor, the number with its value, the fit, and how closely R's errors must agree.
# MASS rounds the MAD's constant, and betareg differences its score. The errors of the rest are not R's: quantreg
# estimates the density in another way, and MASS and VGAM use the expected information.
CASES = {
    "gls epil": (
        "epil",
        "trt",
        {"period": 2},
        lambda d: smf.gls("y ~ trt * period", d, sigma=within_subjects(d)).fit(),
        1e-9,
    ),
    "gls prestige": (
        "prestige",
        "type",
        {"education": 11},
        lambda d: smf.gls("prestige ~ type * education", d, sigma=d.income.to_numpy()).fit(),
        1e-9,
    ),
    "rlm prestige": (
        "prestige",
        "type",
        {"education": 11},
        lambda d: smf.rlm("prestige ~ type * education", d).fit(),
        1e-3,
    ),
    "rlm teeth": (
        "toothgrowth",
        "supp",
        {"dose": 1},
        lambda d: smf.rlm("len ~ supp * dose", d, M=sm.robust.norms.TukeyBiweight()).fit(),
        1e-3,
    ),
    "quantreg prestige": (
        "prestige",
        "type",
        {"education": 11},
        lambda d: smf.quantreg("prestige ~ type * education", d).fit(),
        None,
    ),
    "quantreg boston": (
        "boston",
        "chas",
        {"lstat": 10},
        lambda d: smf.quantreg("medv ~ C(chas) * lstat", d).fit(0.75),
        None,
    ),
    "beta prestige": (
        "prestige",
        "type",
        {"education": 11},
        lambda d: polished(BetaModel.from_formula("I(prestige / 100) ~ type * education", d)),
        1e-4,
    ),
    "beta boston": (
        "boston",
        "chas",
        {"medv": 20},
        lambda d: polished(
            BetaModel.from_formula("I(lstat / 100) ~ C(chas) * medv", d, "medv", link=sm.families.links.Probit())
        ),
        1e-4,
    ),
    "nb2 quine": ("quine", "Eth", {"age": 2}, lambda d: polished(NBP("Days ~ Eth * age", d)), None),
    "nb1 quine": ("quine", "Eth", {"age": 2}, lambda d: polished(NBP("Days ~ Eth * age", d, p=1)), None),
    "nb1 epil": ("epil", "trt", {"period": 2}, lambda d: polished(NBP("y ~ trt * period", d, p=1)), None),
    "gp1 quine": ("quine", "Eth", {"age": 2}, lambda d: polished(GP("Days ~ Eth * age", d)), None),
    "gp2 epil": ("epil", "trt", {"period": 2}, lambda d: polished(GP("y ~ trt * period", d, p=2)), None),
}


@pytest.mark.parametrize("case", CASES)
def test_public_data_give_what_r_gives(engine, case):
    name, factor, at, fit, tolerance = CASES[case]
    with using(engine):
        result = fit(read(name))
    expected = FROM_R[FROM_R.case == case]
    table = gi.means(result, factor, at=at, scale="link", inference="classical").table
    np.testing.assert_allclose(table["estimate"], expected["estimate"], rtol=2e-5)
    if tolerance:
        np.testing.assert_allclose(table["std_error"], expected["std_error"], rtol=tolerance)
        test = gi.anova(result, test="wald", inference="classical").table.iloc[-1]
        chi2 = test["statistic"] * (test["df"] if np.isfinite(test["df_resid"]) else 1)
        assert chi2 == pytest.approx(expected["chi2"].iloc[0], rel=2 * tolerance)


def with_shares(data):
    return data.assign(share=special.expit(data.y / 2))


def serial(data):
    return linalg.toeplitz(0.4 ** np.arange(len(data)))


# Newton's method, which statsmodels starts these with, fails on a deficient design.
COUNTS = {"maxiter": 200, "disp": 0, "optim_kwds_prelim": {"method": "bfgs"}}
FITS = {
    "gls": lambda terms, d, **o: smf.gls(f"y ~ {terms}", d, sigma=serial(d)).fit(**o),
    "glsar": lambda terms, d, **o: smf.glsar(f"y ~ {terms}", d, rho=2).iterative_fit(**o),
    "rlm": lambda terms, d, **o: smf.rlm(f"y ~ {terms}", d).fit(**o),
    "quantreg": lambda terms, d, **o: smf.quantreg(f"y ~ {terms}", d).fit(0.25, **o),
    "beta": lambda terms, d, **o: BetaModel.from_formula(f"share ~ {terms}", with_shares(d)).fit(**o),
    "nbp": lambda terms, d, **o: NBP(f"spread ~ {terms}", d, p=1, exposure=d.t).fit(**COUNTS | o),
    "gp": lambda terms, d, **o: GP(f"spread ~ {terms}", d, offset=d.w / 9).fit(**COUNTS | o),
}


@pytest.mark.parametrize("name", FITS)
def test_tests_and_means_are_the_results_own(engine, data, name):
    with using(engine):
        result = FITS[name]("A * x", data)
    expected = result.t_test(np.eye(len(result.params))[[4, 5]])
    table = gi.interaction(result, "A", "x", scale="link", contrast="reference").table
    np.testing.assert_allclose(
        table[["estimate", "std_error", "p_value"]].T, [expected.effect, expected.sd, expected.pvalue], rtol=1e-8
    )
    options = {"offset": "observed"} if name in ("nbp", "gp") else {}
    means = gi.means(result, "A", scale="response", average="observed", **options).table
    np.testing.assert_allclose(means["estimate"], pd.Series(result.predict()).groupby(data.A).mean())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gls", "generalized least squares"),
        ("rlm", "robust regression"),
        ("quantreg", "0.25 quantile"),
        ("beta", "beta distribution"),
        ("nbp", "negative binomial (NB1)"),
        ("gp", "generalized Poisson"),
    ],
)
def test_every_question_can_be_asked(data, name, words):
    with using("patsy"):
        result = FITS[name]("A * x", data)
    for answer in (gi.slopes(result, "x", by="A"), gi.compare(result, "A"), gi.anova(result)):
        assert answer.table["p_value"].between(0, 1).all() and "probability" not in answer.explain()
    figure = gi.plot(result, "x", by="A").figure
    assert len(figure.axes[0].lines) >= 3
    plt.close(figure)
    assert words in " ".join(str(gi.report(result)).split())
    with pytest.raises(gi.GlmInteractError, match="likelihood|not a GLM|correlation"):
        gi.anova(result, test="lr")


@pytest.mark.parametrize(
    ("response", "words"), [("np.log(positive)", "0.9 quantile"), ("I(1 / positive)", "0.1 quantile")]
)
def test_a_quantile_passes_through_a_transformed_response(data, response, words):
    with using("patsy"):
        result = smf.quantreg(f"{response} ~ A", data).fit(0.9)
    means = gi.means(result, "A", scale="response")
    q = float(words.split()[0])
    for estimate, (_, values) in zip(means.table["estimate"], data.groupby("A").positive, strict=True):
        assert (values < estimate * 0.999).mean() <= q <= (values <= estimate * 1.001).mean()
    assert words in str(means) and "geometric" not in str(means)


@pytest.mark.parametrize("name", FITS)
def test_an_empty_cell_spoils_only_its_own_mean(data, name):
    data = without_cell(data).reset_index().assign(cell=lambda d: d.A + d.B)
    with using("patsy"):
        crossed, cells = FITS[name]("A * B + x", data), FITS[name]("cell + x", data)
    table, expected = gi.means(crossed, ["A", "B"], scale="link").table, gi.means(cells, "cell", scale="link").table
    assert table["status"].tolist() == ["ok"] * 5 + ["not_estimable"]
    assert_same(table[:5], expected, ["estimate", "std_error"], 2e-3, 1e-4)


@pytest.mark.parametrize("name", ["nbp", "gp"])
def test_a_cell_without_counts_is_separated(data, name):
    with using("patsy"):
        zeros, rest = (FITS[name]("A * B", rows) for rows in (zero_cell(data, "spread"), without_cell(data)))
    table, expected = (gi.means(fit, ["A", "B"], scale="link").table for fit in (zeros, rest))
    assert table["status"].tolist() == ["ok"] * 5 + ["separated"]
    assert_same(table[:5], expected[:5], ["estimate", "std_error"], 1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rlm", {"maxiter": 2}),
        ("quantreg", {"max_iter": 1}),
        ("quantreg", {"max_iter": 5}),
        ("beta", {"maxiter": 2, "start_params": [0, 0, 0, 0, 0, 0, 1]}),
        ("nbp", {"maxiter": 1}),
        ("gp", {"maxiter": 1}),
        ("gp", {"method": "nm", "xtol": 1, "ftol": 1}),  # which reports success
    ],
)
def test_a_fit_short_of_its_optimum_gives_no_confident_number(data, name, options):
    with using("patsy"):
        result = FITS[name]("A * x", data, **options)
    slopes = gi.slopes(result, "x", by="A")
    assert slopes.table[["std_error", "p_value", "conf_low", "conf_high"]].isna().all().all()
    assert gi.anova(result).table["p_value"].isna().all() and "DID NOT CONVERGE" in str(slopes)


def test_a_robust_fit_that_its_units_stopped_early_is_given_the_remedy(data):
    model = smf.rlm("I(1e6 * y) ~ A * x", data)
    assert 'conv="weights"' in str(gi.slopes(model.fit(), "x"))
    mended, plain = (
        gi.slopes(fit, "x").table for fit in (model.fit(conv="weights"), FITS["rlm"]("A * x", data, conv="weights"))
    )
    assert_same(mended, plain, ["statistic", "p_value"], 1e-5)


def test_a_maximum_stands_though_its_optimizer_reports_failure(data):
    with using("patsy"):
        result = FITS["gp"]("A * x", data, gtol=1e-30)
    assert not result.mle_retvals["converged"]
    assert gi.slopes(result, "x", by="A", scale="link").table["std_error"][0] == pytest.approx(result.bse["x"])


@pytest.mark.parametrize("cov_type", ["HC0", "HC3"])
def test_a_sandwich_is_named_for_what_it_is(data, cov_type):
    with using("patsy"):
        result = FITS["gp"]("A * x", data, cov_type=cov_type)
    slopes = gi.slopes(result, "x", by="A", scale="link")
    assert slopes.table["std_error"][0] == pytest.approx(result.bse["x"])
    assert gi.as_model(result).uncertainty.label == "generalized Poisson HC0"


def test_gls_without_correlation_is_least_squares(data):
    for sigma, weights in ((None, None), (data.t.to_numpy(), 1 / data.t)):
        result = smf.gls("y ~ A * x", data, sigma=sigma).fit()
        assert_same(
            gi.anova(result), gi.anova(gi.glm("y ~ A * x", data, var_weights=weights)), ["statistic", "p_value"]
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: smf.quantreg("I(y / 1e7) ~ x", d).fit(0.9), "Multiply the response"),
        (lambda d: smf.quantreg("y ~ x", d[:12]).fit(0.99), "too few rows"),
        (lambda d: smf.rlm("I(0 * y) ~ A", d).fit(), "scale is 0"),
        (lambda d: GP("spread ~ x", d.assign(x=d.x + 1e9)).fit(disp=0), "large offset"),
    ],
)
def test_a_fit_that_statsmodels_cannot_make_is_refused(make, message):
    with using("patsy"):
        result = make(make_data())
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.means(result)
