"""gi.glm against statsmodels' own fit, and as a statsmodels result."""

import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import glminteract as gi
from glminteract.fitting.links import LINKS, Link
from glminteract.fitting.solving import scoring
from tests.data import assert_same, glm, make_data, quiet, without_cell, zero_cell

F, L = sm.families, sm.families.links
MODELS = [
    *(("positive", F.Gaussian, link) for link in ("identity", "log", "inverse")),
    *(("z", F.Binomial, link) for link in ("logit", "probit", "cloglog", "loglog", "cauchit")),
    *(("hits + misses", F.Binomial, link) for link in ("logit", "log", "identity", "logc")),
    *(("k", F.Poisson, link) for link in ("log", "identity", "sqrt")),
    *(("positive", F.Gamma, link) for link in ("inverse", "log", "identity")),
    *(("positive", F.InverseGaussian, link) for link in ("inverse_squared", "inverse", "log", "identity")),
    ("spread", lambda link: F.NegativeBinomial(link, 0.5), "log"),
    ("k", lambda link: F.Tweedie(link, 1.5), "log"),
]


def oracle(formula, data, family, **options):
    with quiet():
        return smf.glm(formula, data, family=family, **options).fit(atol=1e-13, tol_criterion="params", maxiter=300)


@pytest.mark.parametrize("terms", ["A * B", "A * x + B + w"])
@pytest.mark.parametrize(("response", "family", "link"), MODELS)
def test_agrees_with_statsmodels(data, response, family, link, terms):
    formula = f"{response} ~ {terms}"
    fit, expected = gi.glm(formula, data, family(LINKS[link]())), oracle(formula, data, family(LINKS[link]()))
    assert isinstance(fit, GLMResultsWrapper) and fit.converged
    for name in ("params", "bse", "fittedvalues", "resid_pearson"):
        pd.testing.assert_series_equal(
            getattr(fit, name), getattr(expected, name), rtol=1e-7, atol=1e-8, check_names=False
        )
    for name in ("deviance", "scale", "llf", "df_resid", "df_model", "null_deviance", "pearson_chi2"):
        assert getattr(fit, name) == pytest.approx(getattr(expected, name), rel=1e-8), name


@pytest.mark.parametrize("terms", ["A * B", "A * x"])
@pytest.mark.parametrize("family", [F.Poisson, lambda: F.Gamma(L.Log())])
@pytest.mark.parametrize(
    "sides",
    [{"exposure": "t"}, {"offset": "w", "exposure": "t"}, {"freq_weights": "f", "var_weights": "t", "offset": "w"}],
)
def test_offsets_and_weights_agree_with_statsmodels(data, terms, family, sides):
    formula = f"I(k + 1) ~ {terms}"
    fit, expected = (
        gi.glm(formula, data, family(), **sides),
        oracle(formula, data, family(), **{k: data[v] for k, v in sides.items()}),
    )
    for name in ("params", "bse", "deviance", "llf", "df_resid", "null_deviance", "fittedvalues"):
        np.testing.assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-7)
    np.testing.assert_allclose(fit.predict(data), expected.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        " + ".join(f"F{i}" for i in range(8)),
        "F0 * x + F1 * w + F2 * t + F3 * F4 + F5:F6",
        "C(g) * x + F0 * bs(t, df=4) + F1 * F2 * w",
        "C(F0, Poly) * C(g, Helmert) + x",
    ],
)
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC3"}, {"cluster": "g"}], ids=str)
def test_designs_split_into_parts_agree_with_statsmodels(terms, options):
    data = make_data(n=6000)
    data = data.assign(**{f"F{i}": np.random.default_rng(i).choice(list("pqrst"), 6000) for i in range(8)})
    options = {"cluster": "trials", "cov_type": "HC1"} if "cluster" in options else options
    keywords = {"cov_type": "cluster", "cov_kwds": {"groups": data.trials}} if "cluster" in options else options
    fit, expected = gi.glm(f"y ~ {terms}", data, **options), smf.ols(f"y ~ {terms}", data).fit(**keywords)
    np.testing.assert_allclose(fit.params, expected.params, atol=1e-9)
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-7)


def test_the_sandwich_uses_the_expected_information(data):
    fit = gi.glm("z ~ A * x", data, "binomial", link="probit", cov_type="HC2")
    plain = oracle("z ~ A * x", data, F.Binomial(L.Probit()))
    scores = plain.model.score_obs(plain.params) / np.sqrt(1 - plain.get_hat_matrix_diag(observed=False))[:, None]
    bread = plain.cov_params().to_numpy()
    np.testing.assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-7)


def test_the_negative_binomial_shape_is_the_maximum_likelihood_one(data):
    fit = gi.glm("spread ~ A * x", data, "negativebinomial")
    with quiet():
        expected = smf.negativebinomial("spread ~ A * x", data).fit(method="newton", disp=0)
    np.testing.assert_allclose([*fit.params, fit.family.alpha], expected.params, rtol=1e-6)
    assert "Poisson limit" in repr(gi.means(gi.glm("hits ~ trials", data, F.NegativeBinomial)))


def test_the_dense_design_waits_until_it_is_read(data):
    fit, expected = gi.glm("z ~ A * x", data, "binomial"), oracle("z ~ A * x", data, F.Binomial())
    fit.summary(), fit.predict(), fit.resid_deviance, gi.slopes(fit, "x", by="A"), gi.anova(fit)
    assert "exog" not in vars(fit.model.data)
    np.testing.assert_array_equal(fit.model.exog, expected.model.exog)
    np.testing.assert_allclose(
        fit.get_influence().cooks_distance[0], expected.get_influence().cooks_distance[0], rtol=1e-7
    )
    np.testing.assert_allclose(fit.model.hessian(fit.params), expected.model.hessian(expected.params), rtol=1e-7)
    np.testing.assert_allclose(fit.model.fit().params, fit.params, rtol=1e-6)


def test_tests_and_predictions_are_statsmodels_own(data):
    fit, expected = gi.glm("z ~ A * x", data, "binomial"), oracle("z ~ A * x", data, F.Binomial())
    new = data[5:9]
    for call in (
        lambda r: r.t_test("x + A[T.b]:x = 0.1").summary_frame(),
        lambda r: r.t_test(np.eye(6)).summary_frame(),
        lambda r: r.wald_test("A[T.b]:x = 0, A[T.c]:x = 0", scalar=True).pvalue,
        lambda r: r.conf_int(),
        lambda r: r.cov_params(),
        lambda r: r.normalized_cov_params,
        lambda r: r.predict(new, which="linear"),
        lambda r: r.predict(new, which="var_unscaled"),
        lambda r: r.predict(new, offset=new.w),
        lambda r: r.predict(r.model.exog[:3], transform=False),
        lambda r: r.get_prediction().summary_frame(),
        lambda r: r.get_prediction(new).summary_frame(),
        lambda r: r.get_prediction(new, which="mean").summary_frame(),
        lambda r: r.get_prediction(new, which="linear").summary_frame(),
        lambda r: r.get_prediction(new, which="mean", average=True).summary_frame(),
        lambda r: r.summary2().tables[1],
    ):
        np.testing.assert_allclose(np.asarray(call(fit), float), np.asarray(call(expected), float), rtol=1e-7)


def test_prediction_keeps_the_rows_and_the_index(data):
    fit = gi.glm("k ~ A * log(x) + offset(log(t))", data, "poisson")
    new = data[:4].set_axis(list("wxyz")).assign(x=[1, np.nan, 2, 3], A=["a", "b", None, "c"])
    assert fit.predict(new).isna().to_dict() == {"w": False, "x": True, "y": True, "z": False}
    assert fit.predict(new[1:3]).isna().all() and fit.get_prediction(new[1:3]).summary_frame().isna().all().all()
    pd.testing.assert_series_equal(fit.predict(data), fit.fittedvalues)
    assert fit.predict(data.iloc[3]).tolist() == pytest.approx([fit.fittedvalues[3]])
    np.testing.assert_allclose(gi.glm("y ~ x", data).predict(data.x), gi.glm("y ~ x", data).fittedvalues)


def test_a_result_withholds_what_an_empty_cell_leaves_undetermined(data):
    with pytest.warns(gi.DesignWarning, match="no rows with A = c and B = v") as caught:
        fit = gi.glm("y ~ A * B", without_cell(data))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert (
        fit.bse.isna().tolist()
        == fit.pvalues.isna().tolist()
        == fit.conf_int()[0].isna().tolist()
        == [False] * 5 + [True]
    )
    assert fit.summary().tables[1].data[-1][1:3] == ["       nan", "      nan"]
    assert "no rows with A = c" in fit.summary().as_text()
    new = {"A": ["c", "c"], "B": ["u", "v"]}
    assert (
        fit.predict(new).isna().tolist()
        == fit.get_prediction(new).summary_frame()["mean_se"].isna().tolist()
        == [False, True]
    )
    test = fit.t_test("A[T.c]:B[T.v] = 0, B[T.v] = 0")
    assert np.isnan(test.pvalue).tolist() == np.isnan(test.effect).tolist() == [True, False]
    with pytest.raises(gi.GlmInteractError, match="gi.anova"):
        fit.f_test("A[T.c]:B[T.v] = 0")


@pytest.mark.parametrize(
    ("value", "link"), [(0, "logit"), (1, "logit"), (1, "probit"), (0, "cloglog"), (1, "cloglog"), (0, "cauchit")]
)
def test_a_separated_result_has_limits_and_no_errors(data, value, link):
    data = zero_cell(data, "z", value)
    with pytest.warns(gi.DesignWarning, match=f"z is all {'ones' if value else 'zeros'} where A = c and B = v"):
        fit = gi.glm("z ~ A * B + x", data, "binomial", link=link)
    rest = glm("z ~ A * B + x", without_cell(data), "binomial", link=link)
    np.testing.assert_allclose(fit.bse, rest.bse, rtol=1e-7)
    assert fit.converged and fit.deviance == pytest.approx(rest.deviance) and fit.llf == pytest.approx(rest.llf)
    assert "inf" in fit.summary().tables[1].data[6][1]
    prediction = fit.get_prediction({"A": ["c"], "B": ["v"], "x": [2]}).summary_frame()
    assert prediction["mean"][0] == value and prediction.iloc[0, 1:].isna().all()


def test_a_result_survives_pickling(data):
    fit = glm(
        "k ~ C(A, Treatment('b')) * B + bs(x, df=4) + I(np.abs(w - w.mean())) + I(t > 1)",
        zero_cell(data, "k"),
        "poisson",
    )
    before = gi.slopes(fit, "x", by=["A", "B"])
    again = pickle.loads(pickle.dumps(fit))
    assert_same(gi.slopes(again, "x", by=["A", "B"]), before)
    assert_same(pickle.loads(pickle.dumps(before)), before)
    pd.testing.assert_series_equal(again.predict(data), fit.predict(data))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda d: {k: list(v) for k, v in d.items()}]
)
def test_other_tables_give_the_same_fit(data, convert):
    data = data.assign(A=data.A.mask(data.index == 4), f=data.f.astype("Int64").mask(data.index == 9), flag=data.w > 0)
    data = data.assign(f=data.f.astype(object).where(data.f.notna(), None), A=data.A.where(data.A.notna(), None))
    formula = "y ~ A * x + factor(f) + flag"
    np.testing.assert_allclose(gi.glm(formula, convert(data), cluster="g").bse, gi.glm(formula, data, cluster="g").bse)


def test_other_tables_keep_an_order_of_levels(data):
    ordered = data.assign(A=pd.Categorical(data.A, ["c", "a", "b"]))
    arrow = pa.Table.from_pandas(ordered)
    for table in (
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_pandas(data).cast({"A": pl.Enum(["c", "a", "b"])}),
    ):
        assert gi.means(gi.glm("y ~ A", table), "A").table["A"].tolist() == ["c", "a", "b"]
    assert gi.means(gi.glm("y ~ A", pl.from_pandas(data).cast({"A": pl.Categorical})), "A").table["A"].tolist() == [
        "a",
        "b",
        "c",
    ]


def test_steps_that_leave_the_domain_are_halved():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.uniform(0, 1, 80)})
    data["y"] = rng.gamma(2, 0.5 / (0.02 + 3 * data.x))
    fit = gi.glm("y ~ x", data, "gamma")
    assert fit.converged and (fit.fittedvalues > 0).all()
    np.testing.assert_allclose(fit.model.score(fit.params), 0, atol=1e-6)


def test_a_mean_on_the_edge_of_its_range_has_no_error(data):
    fit = glm("k ~ A * B", zero_cell(data, "k"), "poisson", link="identity")
    table = gi.means(fit, ["A", "B"]).table
    np.testing.assert_allclose(table["estimate"], zero_cell(data, "k").groupby(["A", "B"])["k"].mean(), atol=1e-6)
    assert table["std_error"].isna().tolist() == [False] * 5 + [True] and "edge" in table["reason"][5]


def test_failure_to_converge_is_loud_and_withholds_errors(data, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="DID NOT CONVERGE"):
        fit = gi.glm("z ~ A * x", data, "binomial")
    assert not fit.converged and fit.bse.isna().all()
    assert "DID NOT CONVERGE" in repr(gi.slopes(fit, "x")) and gi.anova(fit).table["p_value"].isna().all()


def test_a_saturated_or_perfect_fit_has_no_errors(data):
    with pytest.warns(gi.DesignWarning, match="as many parameters as observations"):
        saturated = gi.glm("y ~ A * B", data.groupby(["A", "B"], as_index=False)["y"].mean())
    for fit in (saturated, gi.glm("I(2 * x + 1) ~ A * x", data)):
        table = gi.means(fit, "A").table
        assert table["estimate"].notna().all() and table["std_error"].isna().all() and fit.bse.isna().all()
        assert gi.anova(fit).table["p_value"].isna().all() and "residual variation" in table["reason"][0]


def test_a_robust_error_never_rests_on_one_row_or_one_cluster(data):
    lone = pd.concat([without_cell(data), data[(data.A == "c") & (data.B == "v")][:1]])
    fit = gi.glm("y ~ A * B", lone, cov_type="HC0")
    assert gi.means(fit, ["A", "B"]).table["std_error"].isna().tolist() == [False] * 5 + [True]
    assert gi.interaction(fit, "A", "B").table["std_error"].isna().tolist() == [False, True, True]
    assert np.isnan(gi.anova(fit).table["p_value"][2])
    assert gi.means(gi.glm("y ~ A", data, cluster="A"), "A").table["std_error"].isna().all()
    three_clusters = gi.glm("y ~ C(trials)", data, cluster="A")
    assert "too few clusters" in gi.anova(three_clusters).table["reason"][0]
    assert "only 2 of its 6 df" in gi.anova(three_clusters, inference="classical").table["reason"][0]


@pytest.mark.parametrize("formula", ["by_cell ~ A * B", "by_row ~ A * B + x"])
def test_proportions_that_are_fitted_exactly_have_no_dispersion(formula):
    data = pd.DataFrame({"A": list("aabb") * 3, "B": list("uv") * 6, "x": np.arange(12.0)})
    data["by_cell"], data["by_row"] = [0.1, 0.3, 0.7, 0.9] * 3, 1 / (1 + np.exp(1 - 0.3 * data["x"]))
    table = gi.interaction(glm(formula, data, "quasibinomial"), "A", "B").table
    assert table["p_value"].isna().all() and table["reason"].str.contains("no residual variation").all()


def test_rows_without_trials_count_for_nothing(data):
    data.loc[data.A == "c", ["hits", "misses"]] = 0
    fit = gi.glm("cbind(hits, misses) ~ A", data, "quasibinomial")
    pd.testing.assert_series_equal(fit.bse, gi.glm("cbind(hits, misses) ~ A", data[data.A != "c"], "quasibinomial").bse)


@pytest.mark.parametrize(
    "link",
    [*(kind() for kind in LINKS.values()), L.Power(1.5), L.NegativeBinomial(2.0)],
    ids=lambda link: type(link).__name__,
)
def test_link_derivatives_are_derivatives(link):
    ours = Link(link)
    eta = ours(np.array([0.05, 0.4, 0.9]))
    np.testing.assert_allclose(ours.inverse(eta)[0], link.inverse(eta), rtol=1e-12)
    step, order = 1e-4 * (np.abs(eta) + 0.01), 2 if isinstance(link, L.NegativeBinomial) else 4
    differences = (np.array(ours.inverse(eta + step, order)) - ours.inverse(eta - step, order))[:-1] / (2 * step)
    np.testing.assert_allclose(ours.inverse(eta, order)[1:], differences, rtol=1e-5, atol=1e-9)


def test_link_derivatives_hold_far_in_the_tails():
    assert Link(L.Logit()).inverse(np.array([40.0]), 2)[2][0] == pytest.approx(-np.exp(-40), rel=1e-9)
    assert Link(L.CLogLog()).inverse(np.array([4.5]), 2)[2][0] == pytest.approx(
        (1 - np.exp(4.5)) * np.exp(4.5 - np.exp(4.5))
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ A", {"family": "poison"}, "Did you mean 'poisson'"),
        ("y ~ A", {"link": "logistic"}, "Unknown link 'logistic'"),
        ("k ~ A", {"family": "poisson", "link": L.Logit}, "does not suit the poisson"),
        ("y ~ AA", {}, "Unknown column 'AA'. Did you mean 'A'"),
        ("~ A", {}, "no response"),
        ("A ~ x", {}, "needs numbers"),
        ("A ~ x", {"family": "binomial"}, "choose the event"),
        ("y + x ~ A", {}, r"Write I\(y \+ x\)"),
        ("y ~ A + nothing", {}, "No rows are left.*nothing is missing in 240"),
        ("y ~ A", {"freq_weights": 0}, "all have weight 0"),
        ("y ~ A", {"var_weights": "w"}, "not negative"),
        ("y ~ A", {"offset": "B"}, "offset must be numbers"),
        ("y ~ A", {"offset": [1, 2]}, "one value per row"),
        ("y ~ A", {"offset": pd.Series([1, 2])}, "index of offset"),
        ("y ~ A", {"exposure": "t"}, "needs the log link"),
        ("k ~ A", {"family": "poisson", "exposure": "z"}, "above 0, but holds 0"),
        ("y ~ A", {"cov_type": "HC9"}, "Unknown cov_type"),
        ("y ~ A", {"cov_type": "HC3", "cluster": "g"}, "sets the covariance itself"),
        ("y ~ A", {"cluster": 1}, "only one value"),
        ("y ~ I(x * 1e200)", {}, "too large"),
        ("positive ~ 0 + w", {"family": "gamma", "link": "identity"}, "keep the gamma mean in range"),
    ],
)
def test_bad_input_is_named(data, formula, options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.glm(formula, data.assign(nothing=np.nan), **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_poorly_fitting_model_still_reaches_its_maximum(seed):
    data = make_data(seed, 60).assign(wild=lambda d: np.exp(2 * d.w + d.y))
    fit = gi.glm("wild ~ A * x + t", data, "gamma", link="log")
    score = fit.model.exog.T @ (data.wild / fit.mu - 1)
    assert fit.converged
    np.testing.assert_allclose(score, 0, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("terms", ["A", "A * x"])
def test_a_cell_of_zeros_is_separated_under_a_gaussian_log_link(data, terms, unit):
    data = data.assign(y=data.positive.where(data.A != "c", 0) * unit)
    table, rest = (
        gi.means(glm(f"y ~ {terms}", rows, link="log"), "A", at={"x": 3} if "x" in terms else None, scale="link").table
        for rows in (data, data[data.A != "c"])
    )
    assert table["status"].tolist() == ["ok", "ok", "separated"]
    np.testing.assert_allclose(table["estimate"], [*rest["estimate"], -np.inf])


@pytest.mark.parametrize(
    ("term", "options"), [("+ offset(log(t))", {}), ("", {"offset": "log_t"}), ("", {"exposure": "t"})]
)
def test_a_prediction_replaces_the_exposure_however_it_was_written(data, term, options):
    data = data.assign(log_t=np.log(data.t))
    fit = gi.glm(f"k ~ A {term}", data, "poisson", **options)
    rates = data.groupby("A").k.transform("sum") / data.groupby("A").t.transform("sum")
    for rows in (None, data[["A"]]):
        np.testing.assert_allclose(fit.predict(rows, exposure=1), rates)
        np.testing.assert_allclose(fit.predict(rows, offset=0), rates)
        np.testing.assert_allclose(fit.predict(rows, exposure=data.t), rates * data.t)


@pytest.mark.parametrize("which", [None, "mean"])
def test_a_prediction_interval_runs_upward_under_a_falling_link(data, which):
    fit = gi.glm("t ~ A", data, "gamma")
    intervals = fit.get_prediction({"A": ["a", "b", "c"]}, which=which).conf_int()
    np.testing.assert_allclose(intervals, gi.means(fit, "A", scale="response").table[["conf_low", "conf_high"]])


def test_a_covariance_is_read_by_its_columns_where_its_rows_have_no_labels(data):
    fit = gi.glm("y ~ B * x", data)
    backwards = fit.cov_params().iloc[::-1, ::-1].reset_index(drop=True)
    for cov in (backwards, pl.from_pandas(backwards)):
        np.testing.assert_allclose(gi.slopes(fit, "x", by="B", cov=cov).table["std_error"][0], fit.bse["x"])


def test_a_shuffled_series_is_not_aligned_to_data_without_an_index(data):
    rows = data.sample(frac=1, random_state=0)
    for table in (pl.from_pandas(rows[["x", "y"]]), {name: rows[name].to_numpy() for name in "xy"}):
        with pytest.raises(gi.GlmInteractError, match="an array in row order"):
            gi.glm("y ~ x", table, var_weights=rows.t)
    fit = gi.glm("y ~ x", {name: rows[name] for name in "xy"}, var_weights=data.t)
    np.testing.assert_allclose(fit.params, gi.glm("y ~ x", data, var_weights="t").params)


def test_results_can_be_pickled(data):
    fit = gi.glm("k ~ A * (B + x)", data, "poisson")
    for result in (
        gi.johnson_neyman(fit, "A", "x"),
        gi.additive_interaction(fit, "A", "B"),
        gi.recode(fit, {"A": "sum"}),
    ):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_prediction_replaces_one_kind_of_offset_and_keeps_the_other(data):
    fit = gi.glm("k ~ A + offset(w / 9)", data, "poisson", exposure="t", offset=data.x / 9)
    np.testing.assert_allclose(fit.predict(offset=0), fit.mu / np.exp((data.x + data.w) / 9))
    np.testing.assert_allclose(fit.predict(exposure=1), fit.mu / data.t)
    with pytest.raises(gi.GlmInteractError, match="no column 't', the exposure. Add it, or pass exposure=1"):
        fit.predict(data[["A", "w"]], offset=0)


def test_statsmodels_can_build_its_own_submodels(data):
    ours = gi.glm("k ~ A + x", data, "poisson", exposure="t")
    theirs = smf.glm("k ~ A + x", data, family=sm.families.Poisson(), exposure=data.t).fit()
    constraint = ([[0, 1, -1, 0]], [0])
    np.testing.assert_allclose(*(fit.model.fit_constrained(constraint).params for fit in (ours, theirs)), 1e-6)
    plain = gi.glm("z ~ A + x", data, "binomial").get_margeff().margeff
    np.testing.assert_allclose(plain, smf.logit("z ~ A + x", data).fit(disp=0).get_margeff().margeff, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.get_margeff(), "Use gi.slopes"),
        (lambda fit: fit.t_test_pairwise("A"), "Use gi.means"),
        (lambda fit: fit.remove_data(), "cannot do without its rows"),
        (lambda fit: fit.t_test("foo = 0"), "Cannot read the hypothesis"),
        (lambda fit: fit.predict(np.array([["a"] * 6])), "needs 6 columns of numbers"),
        (lambda fit: fit.predict(offset=[[1], [1, 2]]), "rows of different lengths"),
        (lambda fit: fit.get_prediction(average=True, agg_weights=[1, 2]), "one value per row"),
        (lambda fit: fit.get_prediction(average=True, agg_weights=0), "a sum above 0"),
        (lambda fit: gi.means(fit, "x", at={"x": range(10**9)}), "the limit is 1,000,000"),
        (lambda fit: gi.additive_interaction(fit, "A", "x", at={"A": "a", "x": [1, 2]}), "two or more of its values"),
    ],
)
def test_what_a_fit_cannot_answer_is_refused_with_a_remedy(data, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(gi.glm("z ~ A * x", data, "binomial"))


def test_nothing_that_the_caller_changes_later_changes_a_result_silently(data):
    doses, shift = {"a": 0.0, "b": 1.0, "c": 4.0}, [2.0]

    def bent(x):
        return np.log(x + shift[0])

    mapped, own = gi.glm("y ~ I(A.map(doses).astype(float))", data), gi.glm("y ~ bent(x)", data)
    before = gi.means(mapped, "A").table, gi.means(own, "x").table
    doses["c"], shift[0] = 9.0, 5.0
    assert_same(gi.means(mapped, "A"), before[0])
    with pytest.raises(gi.GlmInteractError, match="changed since the fit"):
        gi.means(own, "x")


@pytest.mark.parametrize("number", [float, Fraction, Decimal])
def test_numbers_held_as_objects_with_gaps_of_any_kind_are_numbers(data, number):
    held = pd.Series([pd.NaT, None, *map(number, data.x[2:])], dtype=object)
    np.testing.assert_allclose(gi.glm("y ~ x", data.assign(x=held)).params, gi.glm("y ~ x", data[2:]).params)


@pytest.mark.parametrize("make", [lambda d: pd.Categorical(d.f * 1.5, [4.5, 3, 1.5]), lambda d: pd.cut(d.x, 3)])
def test_an_arrow_dictionary_of_any_type_is_a_factor(data, make):
    data = data.assign(S=make(data))
    np.testing.assert_allclose(gi.glm("y ~ S", pa.table(data)).params, gi.glm("y ~ S", data).params)


@pytest.mark.parametrize(
    ("family", "model"), [("ordinal", "OrderedModel"), ("multinomial", "MNLogit"), ("Cox", "PHReg")]
)
def test_a_model_that_is_no_glm_names_the_class_that_fits_it(data, family, model):
    with pytest.raises(gi.GlmInteractError, match=model):
        gi.glm("k ~ A", data, family)


LOG_CHANCES = {
    "probit": lambda eta: (stats.norm.logcdf(eta), stats.norm.logsf(eta)),
    "cloglog": lambda eta: (stats.gumbel_l.logcdf(eta), stats.gumbel_l.logsf(eta)),
    "loglog": lambda eta: (stats.gumbel_r.logcdf(eta), stats.gumbel_r.logsf(eta)),
}


@pytest.mark.parametrize("link", LOG_CHANCES)
@pytest.mark.parametrize("stray", [(15.0, 0), (-15.0, 1)])
def test_a_stray_row_counts_however_unlikely_its_outcome(link, stray):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    y = (x + noise > 0).astype(int)
    x[0], y[0] = stray

    def loss(coefficients):
        return -np.where(y, *LOG_CHANCES[link](coefficients[0] + coefficients[1] * x)).sum()

    fit = gi.glm("y ~ x", {"x": x, "y": y}, "binomial", link=link)
    best = optimize.minimize(loss, [0, 0.1], method="Nelder-Mead", options={"xatol": 1e-7})
    np.testing.assert_allclose(fit.params, best.x, atol=1e-5)
    ratio = gi.anova(fit, inference="classical").table["statistic"][0]
    assert ratio == pytest.approx(2 * (len(y) * stats.bernoulli.entropy(y.mean()) - best.fun))
