"""What statsmodels ignores, what it honours, and what only looks like a class that we know."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.base._penalized import PenalizedMixin
from statsmodels.discrete.truncated_model import HurdleCountModel, TruncatedLFPoisson
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.othermod.betareg import BetaModel

import glminteract as gi
from tests.data import assert_same, quiet, using

F = sm.families


def slope(result, **options):
    return gi.slopes(result, "x", by="A", scale="link", **options)


def text(answer):
    return " ".join(str(answer).split())


CLASSES = {
    "ols": (lambda d, **o: smf.ols("y ~ A * x", d, **o).fit(), ["offset", "weights", "freq_weights"]),
    "wls": (lambda d, **o: smf.wls("y ~ A * x", d, **o).fit(), ["offset", "var_weights"]),
    "gls": (lambda d, **o: smf.gls("y ~ A * x", d, **o).fit(), ["weights"]),
    "rlm": (lambda d, **o: smf.rlm("y ~ A * x", d, **o).fit(), ["weights", "offset"]),
    "quantreg": (lambda d, **o: smf.quantreg("y ~ A * x", d, **o).fit(), ["weights"]),
    "glm": (lambda d, **o: smf.glm("z ~ A * x", d, family=F.Binomial(), **o).fit(), ["weights"]),
    "logit": (lambda d, **o: smf.logit("z ~ A * x", d, **o).fit(disp=0), ["var_weights", "exposure"]),
    "poisson": (lambda d, **o: smf.poisson("k ~ A * x", d, **o).fit(disp=0), ["freq_weights"]),
    "nb": (lambda d, **o: smf.negativebinomial("spread ~ A * x", d, **o).fit(disp=0), ["freq_weights"]),
    "beta": (lambda d, **o: BetaModel.from_formula("I(t / 4) ~ A * x", d, **o).fit(), ["offset"]),
}


@pytest.mark.parametrize(("name", "option"), [(name, option) for name in CLASSES for option in CLASSES[name][1]])
def test_an_array_that_a_class_ignores_is_ignored_and_named(data, name, option):
    with quiet():
        plain, given = CLASSES[name][0](data), CLASSES[name][0](data, **{option: data.f})
    np.testing.assert_allclose(given.params, plain.params)  # statsmodels does ignore it
    assert_same(slope(given), slope(plain))
    assert_same(gi.anova(given), gi.anova(plain), ["statistic", "p_value"])
    assert f"ignored {option}=" in text(slope(given)) and "ignored" not in text(slope(plain))


@pytest.mark.parametrize("use_t", [False, True])
def test_a_fixed_scale_is_not_estimated_again(data, use_t):
    options = {"cov_type": "fixed scale", "cov_kwds": {"scale": 4.0}, "use_t": use_t}
    full, reduced = (smf.wls(formula, data, weights=data.t).fit(**options) for formula in ("y ~ A * x", "y ~ A + x"))
    row = slope(full).table.iloc[0]
    assert [row["std_error"], row["p_value"]] == pytest.approx([full.bse["x"], full.pvalues["x"]])
    chi2 = (reduced.ssr - full.ssr) / 4
    expected = stats.f.sf(chi2 / 2, 2, full.df_resid) if use_t else stats.chi2.sf(chi2, 2)
    assert gi.anova(full).table["p_value"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("cov_type", ["HC0", "HC3", "cluster"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_scaling_factor_is_kept_even_where_the_covariance_is_recomputed(data, cov_type, weighted):
    keywords = {"groups": data.g} if cov_type == "cluster" else {}
    with quiet():
        model = smf.glm("k ~ A * x", data, family=F.Poisson(), var_weights=data.t if weighted else None)
        plain, scaled = (model.fit(cov_type=cov_type, cov_kwds=keywords | each) for each in ({}, {"scaling_factor": 4}))
    expected = 2 * slope(plain, inference="classical").table["std_error"]
    np.testing.assert_allclose(slope(scaled).table["std_error"], expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda d: smf.poisson("k ~ A * x", d).fit(use_t=True, disp=0),
        lambda d: smf.glm("z ~ A * x", d, family=F.Binomial()).fit(use_t=True),
        lambda d: smf.glm("k ~ A * x", d, family=F.Poisson()).fit(use_t=True, cov_type="HAC", cov_kwds={"maxlags": 1}),
        lambda d: smf.negativebinomial("spread ~ A * x", d).fit(use_t=True, cov_type="HC0", disp=0),
        lambda d: smf.ols("y ~ A * x", d).fit(use_t=False),
    ],
)
def test_the_distribution_that_a_fit_asked_for_is_used(data, make):
    result = make(data[:40])
    assert slope(result, inference="classical").table["p_value"][0] == pytest.approx(result.pvalues["x"], rel=1e-6)
    assert slope(result).table["df"][0] == (result.df_resid if result.use_t else np.inf)


@pytest.mark.parametrize("options", [{}, {"df_correction": False}, {"use_correction": False}])
@pytest.mark.parametrize("family", [F.Gaussian(), F.Poisson()])
def test_classical_clustered_tests_are_the_results_own(data, family, options):
    result = smf.glm("k ~ A * x", data, family=family).fit(
        cov_type="cluster", cov_kwds={"groups": data.g} | options, use_t=True
    )
    assert slope(result, inference="classical").table["p_value"][0] == pytest.approx(result.pvalues["x"], rel=1e-6)


@pytest.mark.parametrize("family", [F.Poisson(), F.Gaussian()])
@pytest.mark.parametrize("method", ["IRLS", "newton"])
def test_statsmodels_records_the_kind_of_scale_in_its_type(data, family, method):
    model = smf.glm("k ~ x", data, family=family)
    kinds = [type(model.fit(scale=scale, method=method).scale) for scale in ("X2", "dev", 2, None)]
    assert kinds == [np.float64, np.float64, np.ndarray, float if isinstance(family, F.Poisson) else np.float64]


def test_a_later_fit_of_the_same_model_does_not_make_an_earlier_one_quasi(data):
    model = smf.glm("spread ~ A * x", data, family=F.Poisson())
    plain = model.fit()
    model.fit(scale="X2", method="newton")
    assert slope(plain, inference="classical").table["p_value"][0] == pytest.approx(plain.pvalues["x"], rel=1e-6, abs=0)


def test_a_covariance_replaced_in_place_is_seen(data):
    result = smf.ols("y ~ A * x", data).fit()
    before = slope(result).table["std_error"][0]
    result.get_robustcov_results("HC3", use_self=True)
    assert slope(result).table["std_error"][0] == pytest.approx(result.HC3_se["x"]) != before


def test_a_fit_without_its_hessian_gets_our_covariance(data):
    result = smf.poisson("k ~ A * x", data).fit(method="bfgs", skip_hessian=True, maxiter=200, disp=0)
    assert_same(slope(result), slope(gi.glm("k ~ A * x", data, "poisson")))


def test_a_geometric_model_is_a_glm(data):
    result = smf.negativebinomial("spread ~ A * x", data, loglike_method="geometric").fit(method="newton", disp=0)
    assert slope(result, inference="classical").table["std_error"][0] == pytest.approx(result.bse["x"])


def test_an_unconverged_negative_binomial_is_refitted(data):
    with quiet():
        result = smf.negativebinomial("spread ~ A * x", data).fit(maxiter=1, disp=0)
    assert_same(slope(result), slope(gi.glm("spread ~ A * x", data, "negativebinomial")))


@pytest.mark.parametrize(
    ("response", "family", "make"),
    [
        ("z", "binomial", lambda f, d: smf.logit(f, d).fit(disp=0)),
        ("k", "poisson", lambda f, d: smf.poisson(f, d).fit(disp=0)),
        ("spread", "quasipoisson", lambda f, d: smf.glm(f, d, family=F.Poisson()).fit(scale="X2", tol=1e-13)),
        ("spread", "negativebinomial", lambda f, d: smf.negativebinomial(f, d).fit(method="newton", disp=0)),
    ],
)
def test_a_small_fit_has_the_default_inference_of_our_own(data, response, family, make):
    formula, rows = f"{response} ~ A * x", data[:24]
    with quiet():
        result = make(formula, rows)
    ours = gi.glm(formula, rows, family)
    assert_same(slope(result), slope(ours), rtol=1e-5)
    assert "auto" in gi.as_model(result).inferences.keys() == gi.as_model(ours).inferences.keys()


def test_a_known_scale_is_not_taken_for_overdispersion(data):
    result = smf.glm("spread ~ A * x", data, family=F.Poisson()).fit(scale=1.5)
    assert slope(result).table["std_error"][0] == pytest.approx(result.bse["x"])


@pytest.mark.parametrize("scale", ["X2", "dev"])
def test_an_estimated_scale_counts_the_trials_and_no_row_of_weight_zero(data, scale):
    with quiet():
        model = smf.glm("hits + misses ~ A * x", data, family=F.Binomial(), var_weights=1.0 * (data.index >= 40))
        result = model.fit(scale=scale)
    rest = smf.glm("hits + misses ~ A * x", data[40:], family=F.Binomial()).fit()
    dispersion = {"X2": rest.pearson_chi2, "dev": rest.deviance}[scale] / rest.df_resid
    assert slope(result).table["std_error"][0] == pytest.approx(rest.bse["x"] * np.sqrt(dispersion), rel=1e-6)
    assert "The corrected value" in text(slope(result))


def test_an_offset_and_an_exposure_add(data):
    result = smf.poisson("k ~ A * x", data, offset=data.w / 9, exposure=data.t).fit(disp=0)
    means = gi.means(result, "A", scale="response", average="observed", offset="observed").table
    np.testing.assert_allclose(means["estimate"], pd.Series(result.predict()).groupby(data.A).mean())


class Squared(F.varfuncs.VarianceFunction):
    def __call__(self, mean):
        return (mean * (1 - mean)) ** 2

    def deriv(self, mean):
        return 2 * mean * (1 - mean) * (1 - 2 * mean)


def test_a_variance_function_of_the_users_own_is_respected(data):
    family = F.Binomial()
    family.variance = Squared()
    model = smf.glm("I(hits / trials) ~ A * x", data, family=family)
    result = model.fit(scale="X2")
    row = slope(result).table.iloc[0]
    assert [row["estimate"], row["std_error"]] == pytest.approx([result.params["x"], result.bse["x"]])
    assert slope(model.fit(scale="X2", maxiter=1)).table["std_error"].isna().all()


class Logged(sm.Poisson):
    """The same model, with habits of its own."""

    def fit(self):
        return super().fit(disp=0)

    def predict(self, *args, **options):
        return super().predict(*args, **options)


class Doubled(Logged):
    def predict(self, *args, **options):
        return 2 * super().predict(*args, **options)


class Shrunk(sm.OLS):
    def fit(self):
        result = super().fit()
        result._results.params = result._results.params / 2
        return result


class Tempered(sm.Logit):
    def loglike(self, params):
        return super().loglike(params) / 2


class Penalized(PenalizedMixin, sm.GLM):
    pass


def test_a_subclass_of_the_same_model_works(engine, data):
    with using(engine):
        assert_same(
            slope(Logged.from_formula("k ~ A * x", data).fit()), slope(smf.poisson("k ~ A * x", data).fit(disp=0))
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: Doubled.from_formula("k ~ x", d).fit(), "its predictions are not"),
        (lambda d: Shrunk.from_formula("y ~ x", d).fit(), "do not maximize"),
        (lambda d: Tempered.from_formula("z ~ x", d).fit(disp=0), "replaces loglike of Logit"),
        (lambda d: Penalized.from_formula("y ~ x", d).fit(), "may be another model"),
        (
            lambda d: GLMGam.from_formula("y ~ A", d, smoother=BSplines(d.x, df=5, degree=3), alpha=1).fit(),
            "GLMGam is not",
        ),
        (lambda d: TruncatedLFPoisson.from_formula("k ~ x", d[d.k > 0]).fit(disp=0), "not a supported fit"),
        (lambda d: HurdleCountModel.from_formula("k ~ x", d).fit(disp=0), "not a supported fit"),
        (lambda d: smf.ordinal_gee("f ~ 0 + x", "g", d[:60]).fit(), "not a supported fit|without a formula"),
        (lambda d: smf.nominal_gee("f ~ x", "g", d[:60]).fit(), "not a supported fit|without a formula"),
        (lambda d: smf.ols("y ~ x + w", d).fit_regularized(alpha=0.2), "penalized"),
        (lambda d: smf.glm("y ~ x + w", d).fit_regularized(alpha=0.2, L1_wt=0), "penalized"),
        (lambda d: smf.negativebinomial("spread ~ x", d).fit_regularized(alpha=1, disp=0), "penalized"),
        (lambda d: smf.poisson("k ~ x + w", d).fit_constrained("x = w", disp=0), "constrained"),
        (lambda d: TruncatedLFPoisson.from_formula("k ~ x", d), "not been fitted"),
    ],
)
def test_another_model_in_a_known_class_is_refused(data, make, message):
    with using("patsy"):
        result = make(data)
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.means(result)


UNDOING = ["I(x - x.mean())", "I((x - x.mean()) / x.std())", "A:I(x - np.median(x))", "I((x - x.mean()) ** 2)"]


@pytest.mark.parametrize("term", UNDOING)
def test_a_shift_that_a_term_undoes_is_still_seen(engine, data, term):
    with using(engine):
        result = smf.ols(f"y ~ A + {term}", data).fit()
    data["x"] += 273.15
    with pytest.raises(gi.GlmInteractError, match="frame has changed"):
        gi.slopes(result, "x")


@pytest.mark.parametrize("term", ["I(x / x.max())", "I((x - x.mean()) / np.std(x))"])
def test_a_change_of_units_that_a_term_undoes_is_still_seen(engine, data, term):
    with using(engine):
        result = smf.ols(f"y ~ A * {term}", data).fit()
    data["x"] *= 100
    with pytest.raises(gi.GlmInteractError, match="frame has changed"):
        gi.slopes(result, "x")


@pytest.mark.parametrize("dtype", ["float64", "int64", "float32"])
@pytest.mark.parametrize("term", [*UNDOING, "C(A, Poly) * I(np.log(x) - np.log(x).mean())", "scale(x)", "bs(x, df=4)"])
def test_an_unchanged_frame_is_never_taken_for_a_changed_one(engine, data, term, dtype):
    data = data.assign(x=(data.x * 100).astype(dtype), y=data.y.mask(data.index % 7 == 0), t=data.t * (data.index > 5))
    with using(engine):
        result = smf.wls(f"y ~ {term}", data, weights=data.t).fit()
    means = gi.means(result, average="observed").table["estimate"]
    assert means[0] == pytest.approx(result.fittedvalues[data.t > 0].mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        (lambda d: d.assign(A=d.A.replace("c", "")), "z ~ A", "the blank '' as a level"),
        (lambda d: d.assign(A=d.A.replace("c", "a ")), "z ~ A", "as different levels"),
        (lambda d: d.assign(A=d.A.map({"a": 1, "b": "1", "c": "2"})), "z ~ A", "'1' and 1 as different levels"),
        (lambda d: d.assign(z=d.z.map({0: "", 1: "yes"})), "z ~ A", "blank as a level of the response z"),
    ],
)
def test_levels_that_no_one_meant_are_named(engine, data, change, formula, message):
    with using(engine):
        result = smf.glm(formula, change(data), family=F.Binomial()).fit()
    with pytest.raises(gi.GlmInteractError, match=message) as caught:
        gi.means(result, "A")
    assert "frame has changed" not in str(caught.value)


@pytest.mark.parametrize("odd", ["", "3 "])
def test_cluster_labels_that_no_one_meant_are_named(data, odd):
    groups = data.g.astype(str).mask(data.index < 4, odd).to_numpy(object)
    result = smf.ols("y ~ A * x", data).fit(cov_type="cluster", cov_kwds={"groups": groups})
    with pytest.raises(gi.GlmInteractError, match="groups have blanks, or spell"):
        slope(result)


def test_dates_that_patsy_made_levels_of_stay_levels(data):
    data["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(data.f**3, "D")
    with using("patsy"):
        result = smf.ols("y ~ day", data).fit()
    np.testing.assert_allclose(gi.means(result, "day").table["estimate"], data.groupby("day").y.mean())
    with pytest.raises(gi.GlmInteractError, match="factor"):
        gi.slopes(result, "day")
