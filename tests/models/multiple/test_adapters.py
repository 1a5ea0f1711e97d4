"""Every class answers as its own predictions, likelihood and covariance say that it should."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import glminteract as gi
from tests.data import assert_same, quiet, using
from tests.models.multiple.fits import BFGS, LEVELS, cox, inflated, multinomial, ordinal, sample, weighted_events

DATA = sample()
TERMS = "B * x + np.log(t)"
NB, GP = sm.ZeroInflatedNegativeBinomialP, sm.ZeroInflatedGeneralizedPoisson


def inflation_design(data):
    return np.column_stack([np.ones(len(data)), data.w, data.x])


def with_inflation(**options):
    return inflated(DATA, TERMS, exog_infl=inflation_design(DATA), **options)


FITS = {
    "logit": lambda: ordinal(DATA, TERMS),
    "probit": lambda: ordinal(DATA, TERMS, distr="probit"),
    "cloglog": lambda: ordinal(DATA, TERMS, distr=stats.gumbel_l),
    "multinomial": lambda: multinomial(DATA, TERMS),
    "poisson": with_inflation,
    "nb1": lambda: with_inflation(kind=NB, p=1),
    "nb2 probit": lambda: with_inflation(kind=NB, inflation="probit"),
    "gp1": lambda: with_inflation(kind=GP, p=1),
    "gp2": lambda: with_inflation(kind=GP, p=2),
}


def predictor(model, data):
    """Return the model's own predictions for some data, as a function of its parameters."""
    exog = patsy.dmatrix(TERMS, data, return_type="dataframe")[list(model.data.orig_exog.columns)].to_numpy()
    if isinstance(model, sm.MNLogit):
        return lambda params: model.predict(params.reshape(model.K, -1, order="F"), exog)
    if isinstance(model, OrderedModel):
        return lambda params: model.predict(params, exog)
    inflation = inflation_design(data)
    return lambda params: model.predict(params, exog, inflation)[:, None]


@pytest.mark.parametrize("name", FITS)
def test_averages_and_their_errors_are_those_of_the_fits_own_predictions(name):
    fit = FITS[name]()
    model, params = fit.model, np.asarray(fit.params).flatten(order="F")
    with quiet():
        covariance = np.linalg.inv(-approx_hess(params, model.loglike))
    levels = pd.Categorical(["u", "v"])
    arms = [DATA.assign(B=levels.take(np.full(len(DATA), code))) for code in (0, 1)]
    designs = {step: [predictor(model, arm.assign(x=arm.x + step)) for arm in arms] for step in (0, 1e-4, -1e-4)}

    def means(params, step=0):
        return np.column_stack([predict(params).mean(axis=0) for predict in designs[step]]).ravel()

    # Means and slopes both come from the means at three steps, so one Jacobian serves.
    def stacked(params):
        return np.concatenate([means(params, step) for step in designs])

    values, jacobian = stacked(params), approx_fprime(params, stacked, 1e-3, centered=True)
    size, options = len(values) // 3, {"scale": "response", "average": "counterfactual"}
    results = {(1, 0, 0): gi.means(fit, "B", **options), (0, 5e3, -5e3): gi.slopes(fit, "x", "B", **options)}
    for steps, result in results.items():
        weights = np.kron(steps, np.eye(size))
        np.testing.assert_allclose(result.table.estimate, weights @ values, rtol=1e-6, atol=1e-9)
        expected = weights @ jacobian @ covariance @ jacobian.T @ weights.T
        np.testing.assert_allclose(result.cov(), expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("fitter", [ordinal, multinomial, inflated, cox])
def test_both_engines_give_the_coefficients_with_gaps_in_the_data(fitter, engine):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 17 == 3))
    if fitter is inflated:  # statsmodels cannot drop rows from these
        data = data.dropna()
    with using(engine):
        fit = fitter(data, "A * B + x")
    names = list(fit.model.data.orig_exog.columns)
    place = names.index("x") + (fitter is inflated)
    slopes = gi.slopes(fit, "x", scale="link").table
    np.testing.assert_allclose(slopes.estimate, np.asarray(fit.params)[place], rtol=1e-10)
    np.testing.assert_allclose(slopes.std_error, np.asarray(fit.bse)[place], rtol=0.01)


@pytest.mark.parametrize("fitter", [ordinal, multinomial, inflated, cox])
def test_term_tests_are_the_likelihood_ratios_of_statsmodels_own_fits(fitter):
    full, additive, alone = (fitter(DATA, terms) for terms in ("A * B", "A + B", "B"))
    table = gi.anova(full, test="lr").table.set_index("term")
    assert table.statistic["A:B"] == pytest.approx(2 * (full.llf - additive.llf), abs=1e-5)
    assert table.statistic["A"] == pytest.approx(2 * (additive.llf - alone.llf), abs=1e-5)
    assert table.df.tolist() == ([4, 2, 4] if fitter is multinomial else [2, 1, 2])
    wald = gi.anova(full, term="A:B", type=3, test="wald").table
    joint = gi.interaction(full, "A", "B", scale="link").joint_test().table
    np.testing.assert_allclose(wald[["statistic", "df"]], joint[["statistic", "df"]])


@pytest.mark.parametrize("fitter", [ordinal, multinomial, inflated, cox])
def test_a_report_leaves_nothing_out(fitter):
    text = str(gi.report(fitter(DATA, "B * x")))
    assert "Interaction of" in text
    assert "left out" not in text


def test_outcomes_carry_the_users_own_levels(engine):
    data = DATA.assign(half=DATA.choice / 2)
    with using(engine):
        fits = {
            (2, 5, 9): multinomial(data, "B"),
            (1.0, 2.5, 4.5): OrderedModel.from_formula("half ~ B", data).fit(**BFGS),
            tuple(LEVELS): smf.mnlogit("I(grade.cat.codes) ~ B", data).fit(disp=0),
        }
    for levels, fit in fits.items():
        outcomes = gi.means(fit, scale="response").table.outcome.tolist()
        assert outcomes == list(levels)
        assert type(outcomes[0]) is type(levels[0])
    assert gi.compare(fits[2, 5, 9], "B", scale="link").table.outcome.tolist() == [5, 9]


@pytest.mark.parametrize("fitter", [ordinal, multinomial, cox])
def test_a_model_without_an_intercept_is_read(fitter):
    fit = fitter(DATA, "0 + x")
    np.testing.assert_allclose(gi.slopes(fit, "x", scale="link").table.estimate, np.asarray(fit.params)[0])
    assert gi.anova(fit).table.p_value.notna().all()


def test_two_levels_give_the_logistic_model():
    data = DATA.assign(grade=DATA.z, choice=DATA.z)
    logistic = gi.glm("z ~ A * x", data, "binomial")
    for fit in (ordinal(data, "A * x"), multinomial(data, "A * x")):
        for scale in ("link", "response"):
            expected = gi.slopes(logistic, "x", "A", scale=scale, inference="classical")
            assert_same(gi.slopes(fit, "x", "A", scale=scale).table.tail(3), expected, rtol=1e-3, atol=1e-5)


def test_ratios_are_named_and_point_the_right_way():
    higher = gi.slopes(ordinal(DATA, "x"), "x")
    assert higher.exp().table[["scale"]].to_numpy().tolist() == [["odds ratio"]]
    assert higher.exp().table.estimate[0] > 1
    assert higher.table.set_index("outcome").estimate["high"] > 0
    hazard = gi.slopes(cox(DATA, "y"), "y").exp().table
    assert (hazard.scale[0], hazard.estimate[0] > 1) == ("hazard ratio", True)
    with pytest.raises(gi.GlmInteractError, match="not logarithms"):
        gi.slopes(ordinal(DATA, "x", distr="probit"), "x").exp()


def test_levels_that_mean_nothing_are_withheld():
    assert "no origin" in gi.means(ordinal(DATA), "A", scale="link").table.reason[0]
    assert gi.means(cox(DATA), "A").table.estimate.isna().all()
    with pytest.raises(gi.GlmInteractError, match="baseline hazard"):
        gi.means(cox(DATA), "A", scale="response")


def test_offsets_and_exposures_enter_the_count_part_and_the_latent_scale():
    fit = inflated(DATA, "B", exposure=DATA.t.to_numpy(), offset=DATA.x.to_numpy() / 10)
    means = gi.means(fit, "B", scale="response", average="observed", offset="observed").table
    np.testing.assert_allclose(means.estimate, pd.Series(fit.predict()).groupby(DATA.B).mean())
    fit = ordinal(DATA, "B", offset=DATA.w.to_numpy())
    means = gi.means(fit, scale="response", average="observed", offset="observed").table
    np.testing.assert_allclose(means.estimate, fit.predict().mean(axis=0))


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cov_type": "cluster", "cov_kwds": {"groups": DATA.g}, "use_t": True},
        {"cov_type": "cluster", "cov_kwds": {"groups": DATA.g, "use_correction": False}},
    ],
)
@pytest.mark.parametrize("fitter", [ordinal, multinomial])
def test_robust_errors_are_statsmodels(fitter, options):
    fit = fitter(DATA, "x", BFGS | options)
    slopes, place = gi.slopes(fit, "x", scale="link", inference="classical").table, int(fitter is multinomial)
    np.testing.assert_allclose(slopes.std_error, np.asarray(fit.bse)[place], rtol=1e-4)
    assert (slopes.df == (29 if "use_t" in options else np.inf)).all()
    assert "Wald" in str(gi.anova(fit))


@pytest.mark.parametrize(("level", "withheld"), [("a", [True, True, False]), ("c", [False, True, True])])
def test_an_effect_that_rests_on_one_cluster_has_no_robust_error(level, withheld):
    groups = DATA.g.where(level != DATA.A, 99)
    clustered = BFGS | {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    for fit in (cox(DATA, "A + x", {"groups": groups}), ordinal(DATA, "A + x", clustered)):
        assert gi.compare(fit, "A", scale="link").table.std_error.isna().tolist() == withheld
        assert gi.slopes(fit, "x", scale="link").table.std_error.notna().all()


def test_statsmodels_errors_of_a_zero_inflated_poisson_are_corrected():
    """Its Hessian lacks the terms that cross the two parts, which matter when counts are small."""
    rng = np.random.default_rng(0)
    fit = inflated(DATA.assign(visits=rng.poisson(1, len(DATA)) * rng.binomial(1, 0.6, len(DATA))), "B")
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(fit.params.to_numpy(), fit.model.loglike))))
    assert gi.means(fit, "B", scale="link").table.std_error[0] == pytest.approx(errors[1], rel=1e-4)
    assert fit.bse.iloc[1] < 0.9 * errors[1]
    assert "recomputed" in gi.as_model(fit).notes[0]


INFLATIONS = {
    "the count part's columns": lambda data: patsy.dmatrix("B * x", data).view(np.ndarray),
    "a design": lambda data: patsy.dmatrix("A * np.log(t) + np.square(x)", data, return_type="dataframe"),
    "formulaic's design": lambda data: formulaic.model_matrix("A * np.log(t)", data),
    "dummies": lambda data: pd.get_dummies(data.A, dtype=float),
    "a rescaled column": lambda data: np.column_stack([np.ones(len(data)), (data.w - 5) / 3]),
}


@pytest.mark.parametrize("name", INFLATIONS)
def test_the_inflation_follows_the_variables_that_it_is_made_of(name):
    fit = inflated(DATA, "B * x", exog_infl=INFLATIONS[name](DATA))
    at = {"x": 2.0, "w": 0.3, "t": 1.5, "A": "b"}
    at = {key: value for key, value in at.items() if key in gi.as_model(fit).rows.design.variables}
    new = pd.concat([DATA, DATA.head(2).assign(B=["u", "v"], **at)], ignore_index=True)
    expected = fit.predict(new.tail(2), exog_infl=np.asarray(INFLATIONS[name](new))[-2:])
    np.testing.assert_allclose(gi.means(fit, "B", at=at, scale="response").table.estimate, expected)


def test_unnamed_columns_are_found_in_a_frame_as_users_hold_it():
    data = DATA.assign(
        lists=[[code % 2] for code in DATA.g],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.f, "D"),
        blank=DATA.A.replace("a", ""),
        gaps=DATA.w.mask(DATA.w > 1),
        **{"site size": DATA.g % 7, "in town": DATA.g % 2 == 0},  # both are constant within the levels of g
    )
    data = data.sample(frac=1, random_state=0).set_index(np.arange(len(data)) // 2)
    columns = sm.add_constant(data[["site size", "in town"]].to_numpy(float))
    fit = inflated(data, "B", exog_infl=columns)
    assert list(gi.as_model(fit).rows.design.variables) == ["B", "site size", "in town"]
    means = gi.means(fit, "in town", scale="response", average="observed").table
    np.testing.assert_allclose(means.estimate, pd.Series(fit.predict()).groupby(data["in town"].to_numpy()).mean())


def test_a_number_that_the_inflation_takes_as_a_factor_is_refused():
    fit = inflated(DATA, "f", exog_infl=patsy.dmatrix("C(f)", DATA))
    with pytest.raises(gi.GlmInteractError, match="exog_infl"):
        gi.as_model(fit)


def test_a_variable_of_the_inflation_alone_has_no_effect_on_the_count_part():
    table = gi.slopes(inflated(DATA, "B", exog_infl=sm.add_constant(DATA[["w"]])), "w").table
    assert table.status.tolist() == ["fixed", "ok"]
    assert table.estimate[1] < 0


def test_splitting_subjects_into_intervals_changes_nothing():
    is_long = DATA.time > 0.5
    early = DATA.assign(entry=0, time=DATA.time.clip(upper=0.5), died=DATA.died.mask(is_long, 0))
    split = pd.concat([early, DATA[is_long].assign(entry=0.5)], ignore_index=True)
    with pytest.warns(gi.DesignWarning, match="enter at the very time"):
        result = gi.slopes(cox(split, "x", entry="entry", strata="B", ties="efron"), "x")
    assert_same(result, gi.slopes(cox(DATA, "x", strata="B", ties="efron"), "x"), rtol=1e-6)


def test_effect_modification_counts_a_cox_models_events():
    table = gi.effect_modification(cox(DATA), "B", "A").table
    assert table.cases.sum() == DATA.died.sum()


def test_a_model_can_be_pickled():
    fit = multinomial(DATA, "B * x")
    assert_same(gi.anova(pickle.loads(pickle.dumps(gi.as_model(fit)))), gi.anova(fit), ["statistic"])


@pytest.mark.parametrize(
    ("fitter", "message"),
    [
        (lambda: cox(DATA.assign(died=DATA.died + 1)), "status must be 1 for an event"),
        (lambda: cox(DATA, options={"groups": np.zeros(len(DATA))}), "needs two or more"),
        (lambda: inflated(DATA, "B", exog_infl=sm.add_constant(np.sin(DATA[["w"]]))), "not the data's, row for row: w"),
        (lambda: multinomial(DATA, "B", BFGS | {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}), "HAC covariance"),
        (lambda: ordinal(DATA[DATA.grade == "high"], options={"maxiter": 1, "disp": 0}), "one level"),
    ],
)
def test_what_cannot_be_read_is_refused(fitter, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.as_model(fitter())


def test_a_model_that_was_changed_after_its_fit_is_refused():
    fit = cox(DATA, "x")
    fit.model.surv.offset_s = [np.linspace(0, 1, fit.model.surv.n_obs)]
    with pytest.raises(gi.GlmInteractError, match="likelihood is not that"):
        gi.as_model(fit)


@pytest.mark.parametrize("options", [{"cov_type": "cluster", "cov_kwds": {"groups": DATA.g % 7}}, {"cov_type": "HC0"}])
@pytest.mark.parametrize("fitter", [ordinal, multinomial])
def test_two_levels_give_the_logistic_models_allowance_for_few_clusters_or_rows(fitter, options):
    data = DATA.assign(grade=DATA.z, choice=DATA.z, g=DATA.g % 7)
    own = {"cluster": "g"} if "cov_kwds" in options else options
    fit, logistic = fitter(data, "A * x", BFGS | options), gi.glm("z ~ A * x", data, "binomial", **own)
    tables = [gi.slopes(each, "x", "A", scale="link").table for each in (fit, logistic)]
    assert_same(*tables, ["std_error", "df"], rtol=1e-4)
    assert_same(*(gi.anova(each, term="A:x") for each in (fit, logistic)), ["p_value", "df_resid"], rtol=1e-4)


def test_a_cox_models_df_count_the_clusters_behind_a_comparison():
    fit = cox(DATA.assign(treated=DATA.g < 3), "treated + x", {"groups": DATA.g})
    default, classical = (gi.compare(fit, "treated", inference=name).table.iloc[0] for name in ("auto", "classical"))
    assert 1.5 < default.df < 3
    assert default.std_error > classical.std_error
    assert gi.slopes(fit, "x").table.df[0] > 12


def test_a_correction_of_the_users_own_is_not_added_to():
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.g % 5, "scaling_factor": 2}}
    fit = multinomial(DATA, "x", BFGS | clustered)
    table = gi.slopes(fit, "x", scale="link").table
    np.testing.assert_allclose(table.std_error, np.asarray(fit.bse)[1], rtol=1e-4)
    assert (table.df == 4).all()


def test_a_rare_outcomes_difference_is_tested_by_its_distance():
    """Between two cells that is the test of the log odds ratio."""
    fit = multinomial(DATA[:40].assign(choice=DATA.z), "B")
    link, _, response = gi.compare(fit, "B").table.p_value
    assert response == pytest.approx(link, rel=1e-5)
    assert gi.compare(fit, "B", inference="classical").table.p_value[2] != pytest.approx(link, rel=1e-3)


def test_a_cox_models_measures_of_one_null_have_one_p_value():
    fit = cox(DATA[DATA.A != "c"].astype({"A": str}))
    default, classical = (
        gi.additive_interaction(fit, "A", "B", inference=name).table for name in ("auto", "classical")
    )
    assert_same(default, classical, ["estimate", "std_error"])
    assert default.p_value[0] == pytest.approx(default.p_value[1], rel=1e-4)
    assert classical.p_value[0] != pytest.approx(classical.p_value[1], rel=1e-3)


@pytest.mark.parametrize(
    ("fitter", "df"),
    [(ordinal, 60 - 2), (cox, weighted_events(DATA[:60]) - 1), (inflated, np.count_nonzero(DATA.visits[:60]) - 2)],
)
def test_few_informative_rows_give_t_tests(fitter, df):
    fit = fitter(DATA[:60], "B")
    default, classical = (gi.compare(fit, "B", scale="link", inference=name).table for name in ("auto", "classical"))
    assert_same(default, classical, ["estimate", "std_error"])
    assert (default.df[0], classical.df[0]) == (df, np.inf)
