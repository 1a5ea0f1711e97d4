"""Pooled rows against Rubin's rules applied by hand to each copy's own table."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.imputation import mice

import glminteract as gi
from glminteract.inference.pooled import pool_test
from tests.data import assert_same, glm, quiet
from tests.models.multiple.fits import cox, in_cell, inflated, multinomial, ordinal, sample

DATA = sample()


def imputed(m=4, names=("x", "B", "z", "y")):
    rng, copies = np.random.default_rng(0), []
    for _ in range(m):
        copy = DATA.copy()
        for place, name in enumerate(names):
            gaps = copy.index[20 * place : 20 * place + 50]
            copy.loc[gaps, name] = rng.choice(DATA[name], len(gaps))
        copies.append(copy)
    return copies


COPIES = imputed()
MEAN_X = np.mean([copy.x for copy in COPIES])


def rubin(estimates, errors, df=np.inf):
    m, within, between = len(estimates), np.mean(np.square(errors), axis=0), np.var(estimates, axis=0, ddof=1)
    total = within + (1 + 1 / m) * between
    share = (1 + 1 / m) * between / total
    old = (m - 1) / share**2
    if np.isinf(df):
        return np.mean(estimates, axis=0), np.sqrt(total), old
    observed = (df + 1) / (df + 3) * df * (1 - share)
    return np.mean(estimates, axis=0), np.sqrt(total), old * observed / (old + observed)


def assert_pooled(ask, fits, df=np.inf):
    tables = [ask(fit).table for fit in fits]
    expected = rubin([table.estimate for table in tables], [table.std_error for table in tables], df)
    np.testing.assert_allclose(ask(gi.pool(fits)).table[["estimate", "std_error", "df"]].T, expected, rtol=1e-6)


@pytest.fixture(scope="module")
def logistic():
    return [gi.glm("z ~ A * B + B * x", copy, "binomial") for copy in COPIES]


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: gi.compare(fit, "B", "A", average="observed"),
        lambda fit: gi.slopes(fit, "x", "B", average="counterfactual", weights="f").contrast(),
        lambda fit: gi.means(fit, "A", scale="response", average="observed").contrast(),
        lambda fit: gi.compare(fit, "B", average="counterfactual").transform(lambda rows: np.exp(rows.iloc[0])),
        lambda fit: gi.recode(fit, {"A": "sum"}),
        lambda fit: gi.recode(fit, {"A": "sum"}).transform(lambda rows: np.exp(rows["x"])),
    ],
)
def test_each_copys_own_rows_are_pooled(logistic, ask):
    assert_pooled(ask, [replace(gi.as_model(fit), inferences={}) for fit in logistic])  # by the delta method


def test_means_and_ratios_are_pooled_on_the_scale_of_their_intervals(logistic):
    options = {"average": "counterfactual", "inference": "classical"}
    tables = [gi.means(fit, "B", scale="response", **options).table for fit in logistic]
    logits = [special.logit(table.estimate) for table in tables]
    centre, error, df = rubin(logits, [t.std_error / t.estimate / (1 - t.estimate) for t in tables])
    result = gi.means(gi.pool(logistic), "B", scale="response", **options)
    np.testing.assert_allclose(result.table.estimate, special.expit(centre))
    np.testing.assert_allclose(result.table.conf_high, special.expit(centre + stats.t.ppf(0.975, df) * error))
    np.testing.assert_allclose(np.diag(result.cov()), result.table.std_error**2)

    tables = [gi.compare(fit, "B", scale="ratio", **options).table for fit in logistic]
    centre, error, df = rubin([np.log(t.estimate) for t in tables], [t.std_error / t.estimate for t in tables])
    table = gi.compare(gi.pool(logistic), "B", scale="ratio", **options).table
    np.testing.assert_allclose(table[["estimate", "statistic", "df"]].T, [np.exp(centre), centre / error, df])


def test_reri_is_pooled_and_an_index_that_changes_sign_has_no_interval(logistic):
    tables = [gi.additive_interaction(fit, "A", "B", at={"x": 3}, inference="classical").table for fit in logistic]
    table = gi.additive_interaction(gi.pool(logistic), "A", "B", at={"x": 3}, inference="classical").table
    estimates = np.array([each.estimate for each in tables])
    expected = rubin(estimates, [each.std_error for each in tables])
    is_index = (table.measure == "synergy_index").to_numpy()
    np.testing.assert_allclose(table[["estimate", "std_error", "df"]][~is_index].T, np.array(expected)[:, ~is_index])
    is_negative = is_index & (estimates < 0).any(axis=0)
    assert is_negative.any()
    assert table.conf_low[is_negative].isna().all()


@pytest.mark.parametrize("fitter", [ordinal, multinomial, inflated, cox])
def test_every_class_is_pooled(fitter):
    fits = [fitter(copy, "B * x") for copy in COPIES[:3]]
    assert_pooled(lambda fit: gi.slopes(fit, "x", "B", average="observed"), fits)
    assert gi.anova(gi.pool(fits)).table.p_value.notna().all()


def test_covariate_means_and_default_values_are_common():
    fits = [gi.glm("y ~ B * x", copy) for copy in COPIES]
    pooled, df = gi.pool(fits), len(DATA) - 4
    assert_pooled(lambda fit: gi.means(fit, "B", at={"x": MEAN_X}), fits, df)
    assert_same(gi.means(pooled, "B"), gi.means(pooled, "B", at={"x": MEAN_X}))
    assert gi.means(pooled, "x").table.x[1] == pytest.approx(MEAN_X)
    weighted = np.mean([np.average(copy.x, weights=copy.f) for copy in COPIES])
    assert_same(gi.means(pooled, "B", weights="f"), gi.means(pooled, "B", at={"x": weighted}))
    np.testing.assert_allclose(pooled.params, np.mean([fit.params for fit in fits], axis=0))


def test_equal_copies_have_the_default_values_of_one():
    fit = gi.glm("y ~ B * x", DATA, freq_weights="f")
    for options in ({}, {"weights": "equal"}):
        assert_same(gi.means(gi.pool([fit] * 3), "x", **options), gi.means(fit, "x", **options), ["x", "estimate"])


def test_bases_that_span_the_same_curves_give_the_same_answers():
    one, other = (
        gi.pool([gi.glm(f"y ~ B * {terms}", copy, cov_type="HC1") for copy in COPIES])
        for terms in ("poly(x, 2)", "poly(x, 2, raw=True)")
    )
    assert_same(gi.slopes(one, "x", "B"), gi.slopes(other, "x", "B"), rtol=1e-6)
    for type in (2, 3):
        assert_same(gi.anova(one, type=type), gi.anova(other, type=type), ["statistic", "df_resid"], rtol=1e-6)


def test_splines_share_one_copys_knots_whatever_the_order():
    fits = [gi.glm("y ~ B * ns(x, 3)", copy) for copy in COPIES]
    pooled = gi.anova(gi.pool(fits))
    assert_same(pooled, gi.anova(gi.pool(fits[::-1])), ["statistic", "df_resid"])
    matches = []
    for source in COPIES:
        knots, ends = source.x.quantile([1 / 3, 2 / 3]).tolist(), [source.x.min().item(), source.x.max().item()]
        formula = f"y ~ B * ns(x, knots={knots}, Boundary.knots={ends})"
        stated = gi.anova(gi.pool([gi.glm(formula, copy) for copy in COPIES]))
        matches.append(np.allclose(stated.table.statistic, pooled.table.statistic, 1e-8))
    assert sum(matches) == 1


def test_a_cox_models_spline_is_refitted_and_a_robust_ones_is_refused():
    terms = "bs(x, df=4, lower_bound=1, upper_bound=5)"
    pooled = gi.pool([cox(copy, terms) for copy in COPIES])
    knots = [copy.x.median().item() for copy in COPIES]
    stated = [gi.pool([cox(copy, terms.replace("df=4", f"knots=[{knot}]")) for copy in COPIES]) for knot in knots]
    statistics = [gi.anova(fit).table.statistic[0] for fit in stated]
    assert np.isclose(statistics, gi.anova(pooled).table.statistic[0], 1e-6).any()
    with pytest.raises(gi.GlmInteractError, match="Write each spline's knots"):
        gi.pool([gi.glm("y ~ ns(x, 3)", copy, cluster="g") for copy in COPIES])


SPLINE_FITS = {
    "firth": lambda terms, copy: gi.glm(f"z ~ {terms}", copy, "binomial", penalty="firth"),
    "offset": lambda terms, copy: gi.glm(f"k ~ {terms} + offset(log(t))", copy, "quasipoisson"),
    "inflated": lambda terms, copy: inflated(copy, terms, exog_infl=sm.add_constant(copy[["x", "w"]])),
}


@pytest.mark.parametrize("kind", SPLINE_FITS)
def test_a_refit_keeps_the_rest_of_the_model(kind):
    def slopes(spline):
        fits = [SPLINE_FITS[kind](f"bs(x, {spline}, lower_bound=1, upper_bound=5)", copy) for copy in COPIES[:2]]
        return gi.slopes(gi.pool(fits), "x").table[["estimate", "std_error"]].to_numpy()

    learned = slopes("df=4")
    stated = [slopes(f"knots=[{copy.x.median()}]") for copy in COPIES[:2]]
    assert sum(np.allclose(learned, each, 1e-4, 0) for each in stated) == 1


def test_a_glm_whose_options_a_refit_would_lose_is_refused():
    fits = [smf.glm("k ~ cr(x, df=4) - 1", copy, family=sm.families.Poisson()).fit(scale=3.0) for copy in COPIES]
    with pytest.raises(gi.GlmInteractError, match="cannot be refitted"):
        gi.pool(fits)


def test_a_spline_that_no_copy_can_extend_is_refused():
    copies = [DATA.assign(x=DATA.x + shift) for shift in (0, 1)]
    with pytest.raises(gi.GlmInteractError, match="No copy's columns"):
        gi.pool([smf.ols("y ~ bs(x, df=4)", copy).fit() for copy in copies])


def test_a_main_effect_is_tested_as_in_the_model_without_its_interaction():
    options = {"term": "A", "df": 100}
    full = gi.anova(gi.pool([gi.glm("y ~ A * B", copy) for copy in COPIES]), **options).table
    estimates, covariances = [], []
    for copy in COPIES:
        additive, scale = smf.ols("y ~ A + B", copy).fit(), smf.ols("y ~ A * B", copy).fit().scale
        estimates.append(additive.params[1:3])
        covariances.append(additive.normalized_cov_params.iloc[1:3, 1:3] * scale)
    inverse, mean = np.linalg.inv(np.mean(covariances, axis=0)), np.mean(estimates, axis=0)
    increase = 1.25 * np.trace(np.cov(np.transpose(estimates)) @ inverse) / 2
    assert full.statistic[0] == pytest.approx(mean @ inverse @ mean / 2 / (1 + increase))
    assert full.df_resid[0] == 100


def test_a_joint_test_is_the_terms(logistic):
    pooled = gi.pool(logistic)
    joint = gi.interaction(pooled, "A", "B").joint_test().table
    assert_same(joint[:1], gi.anova(pooled, term="A:B"), ["statistic", "df", "df_resid"])
    assert joint.p_value.notna().all()


def test_the_df_of_d1_approach_those_of_large_samples_and_of_complete_data():
    rng = np.random.default_rng(0)
    for m in (2, 10):
        estimates, roots = rng.normal(size=(m, 3)), [np.eye(3)] * m
        increase, t = (1 + 1 / m) * estimates.var(axis=0, ddof=1).mean(), 3 * (m - 1)
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2 if t > 4 else t * (2 / 3) * (1 + 1 / increase) ** 2
        assert [pool_test(estimates, roots, df)[1] for df in (np.inf, 1e9)] == pytest.approx([large] * 2)
        assert 0 < pool_test(estimates, roots, 5)[1] < 5
        assert pool_test(np.ones((m, 3)), roots, 50)[1] == pytest.approx(50 * 51 / 53)
        assert pool_test(np.ones((m, 3)), roots, np.inf) == pytest.approx((3, np.inf))


def test_equal_copies_keep_a_clustered_fits_small_sample_tests():
    fit = gi.glm("y ~ A * B", DATA, cluster=DATA.g % 8)
    pooled = gi.pool([fit, fit])
    assert_same(gi.compare(pooled, "A"), gi.compare(fit, "A"), ["estimate", "std_error"])
    assert_same(gi.anova(pooled), gi.anova(fit), ["statistic"])
    df = gi.compare(fit, "A").table.df
    np.testing.assert_allclose(gi.compare(pooled, "A").table.df, df * (df + 1) / (df + 3))


@pytest.mark.parametrize("place", [0, 2])
def test_a_row_that_one_copy_leaves_open_is_undetermined(place):
    copies = list(COPIES)
    copies[place] = copies[place].assign(B=copies[place].B.mask(in_cell(copies[place]), "u"))
    pooled = gi.pool([glm("y ~ A * B", copy) for copy in copies])
    table = gi.means(pooled, ["A", "B"]).table
    assert table.status.tolist() == ["ok"] * 5 + ["not_estimable"]
    assert table.reason[5].startswith("no rows with A = c and B = v")
    assert gi.anova(pooled, term="A:B").table.dropna().df.tolist() == [1]
    assert not gi.audit(pooled).ok

    copies[place] = COPIES[place].assign(z=COPIES[place].z.mask(in_cell(COPIES[place]), 0))
    pooled = gi.pool([glm("z ~ A * B", copy, "binomial") for copy in copies])
    table = gi.compare(pooled, "B", "A").table
    assert table.status.tolist() == ["ok", "ok", "separated"] * 2
    assert table[["estimate", "conf_low"]][table.A == "c"].isna().all().all()
    assert "all zeros" in table.reason[2]
    assert gi.anova(pooled, term="A:B").table.status[0] == "separated"
    assert gi.interaction(pooled, "A", "B").joint_test().table.p_value.isna().all()


def test_a_copy_that_did_not_converge_is_named():
    fits = [smf.rlm("I(1e6 * y) ~ B * x", copy).fit() for copy in COPIES[:2]]  # its units stop it early
    with pytest.raises(gi.GlmInteractError, match="Fit 1 did not converge"):
        gi.pool(fits)


def test_a_copy_that_stopped_short_is_finished():
    whole = [ordinal(copy, "B * x") for copy in COPIES[:2]]
    with pytest.warns(gi.DesignWarning):
        pooled = gi.pool([whole[0], ordinal(COPIES[1], "B * x", {"maxiter": 3, "disp": 0})])
    assert_same(gi.anova(pooled), gi.anova(gi.pool(whole)), ["statistic"], rtol=1e-3)


def test_smeared_means_are_each_copys_own():
    fits = [gi.glm("log(positive) ~ B * x", copy) for copy in COPIES]
    ask = lambda fit: gi.compare(fit, "B", scale="response", average="counterfactual", bias_adjust=True)  # noqa: E731
    assert_pooled(ask, fits, len(DATA) - 4)


def test_a_mice_result_gives_statsmodels_own_pooled_coefficients():
    data = DATA[["y", "x", "w", "f"]].astype(float)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    seen = []

    class Recording(mice.MICE):
        def next_sample(self):
            result = super().next_sample()
            seen.append(self.data.data.copy())
            return result

    with quiet():
        result = Recording("y ~ C(f) * w + np.log(x)", sm.OLS, mice.MICEData(data), n_skip=0).fit(1, 3)
    np.testing.assert_allclose(gi.recode(result, {}).table[["estimate", "std_error"]].T, [result.params, result.bse])
    by_hand = gi.pool([smf.ols("y ~ C(f) * w + np.log(x)", copy).fit() for copy in seen])
    assert_same(gi.slopes(gi.pool(result), "x", average="observed"), gi.slopes(by_hand, "x", average="observed"))
    pd.testing.assert_frame_equal(result.model.data.data, seen[-1])


def test_a_pooled_fit_is_reported_and_pickled(logistic):
    pooled = pickle.loads(pickle.dumps(gi.pool(dict(enumerate(logistic)))))
    text = " ".join(str(gi.report(pooled)).split())
    assert "Rubin's rules" in text
    assert "left out" not in text


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: gi.glm("z ~ A + B", DATA, "binomial"), r"formulas: z ~ .*A:B against z ~ .*B\."),
        (lambda: gi.glm("z ~ A * B", DATA, "poisson"), "binomial family.* against the poisson family"),
        (
            lambda: gi.glm("z ~ A * B", DATA.replace({"A": {"c": "d"}}), "binomial"),
            "levels of A: .*'c'.* against .*'d'",
        ),
        (lambda: gi.glm("z ~ A * B", DATA[1:], "binomial"), "number of rows: 240 against 239"),
        (lambda: gi.glm("z ~ A * B", DATA, "binomial", cov_type="HC0"), "covariances"),
        (lambda: gi.fit_many("~ A", DATA, DATA[["y", "w"]].T), "one response"),
    ],
)
def test_fits_of_different_models_are_refused_with_the_difference(other, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.pool([gi.glm("z ~ A * B", DATA, "binomial"), other()])


def test_what_pooling_cannot_do_is_refused(logistic):
    pooled = gi.pool(logistic)
    calls = {
        "two or more": lambda: gi.pool(logistic[:1]),
        "a list of fits": lambda: gi.pool(logistic[0]),
        "pooled already": lambda: gi.pool([pooled, pooled]),
        "cov= does not apply": lambda: gi.means(pooled, cov=np.eye(8)),
        "differs between the imputed copies": lambda: gi.means(pooled, weights="x"),
        "its own likelihood": lambda: gi.anova(pooled, test="lr"),
    }
    for message, call in calls.items():
        with pytest.raises(gi.GlmInteractError, match=message):
            call()


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_pooling_keeps_the_defaults_allowance_for_dispersion(family):
    fit = glm("visits ~ A * B", DATA[:120], family)
    own, classical = (gi.compare(fit, "B", scale="link", inference=name).table for name in ("auto", "classical"))
    assert own.std_error[0] > 1.005 * classical.std_error[0]
    pooled = gi.pool([fit, fit])
    assert_same(gi.compare(pooled, "B", scale="link").table, own, ["std_error"])
    assert_same(gi.compare(pooled, "B", scale="link", inference="classical").table, classical, ["std_error"])
    assert np.isfinite(gi.anova(pooled).table.df_resid).all()


@pytest.mark.parametrize(
    ("options", "what"),
    [({"penalty": "firth"}, "their penalties"), ({"freq_weights": np.full(240, 2)}, "their weights")],
)
def test_fits_with_other_weights_or_penalties_are_refused(options, what):
    with pytest.raises(gi.GlmInteractError, match=what):
        gi.pool([gi.glm("z ~ A * B", DATA, "binomial", **own) for own in ({}, options)])


def clustered(groups):
    return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}


GROUPED = DATA.assign(h=DATA.g.to_numpy()[::-1])
GROUPINGS = {
    "Cox strata": lambda data, name: cox(data, "x", strata=name),
    "Cox clusters": lambda data, name: cox(data, "x", {"groups": data[name]}),
    "multinomial": lambda data, name: multinomial(data, "x", {"disp": 0} | clustered(data[name])),
    "glm": lambda data, name: gi.glm("y ~ x", data, cluster=name),
    "OLS": lambda data, name: smf.ols("y ~ x", data).fit(**clustered(data[name])),
    "GEE": lambda data, name: smf.gee("y ~ x", name, data).fit(),
    "mixed": lambda data, name: smf.mixedlm("y ~ x", data.assign(y=data.y + data[name]), groups=name).fit(),
}


@pytest.mark.parametrize("kind", GROUPINGS)
def test_strata_and_clusters_may_be_imputed_but_must_be_of_one_column(kind):
    fitter, first = GROUPINGS[kind], GROUPINGS[kind](GROUPED, "g")
    imputed = GROUPED.assign(g=GROUPED.g.mask(GROUPED.index < 5, 7))
    assert gi.slopes(gi.pool([first, fitter(imputed, "g")]), "x").table.std_error.notna().all()
    with pytest.raises(gi.GlmInteractError, match="g against h"):
        gi.pool([first, fitter(GROUPED, "h")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "A"}, "their strata: none against some"),
        ({"ties": "efron"}, "ties: breslow against efron"),
        ({"entry": np.full(len(DATA), 0.05)}, "entry times"),
    ],
)
def test_cox_fits_with_other_options_are_refused(options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.pool([cox(DATA, "x"), cox(DATA, "x", **options)])


def test_strata_that_are_no_column_are_compared_by_their_number():
    fits = [cox(DATA, "x", strata=(np.arange(len(DATA)) // size) % count) for size, count in [(1, 4), (2, 4), (1, 5)]]
    assert gi.slopes(gi.pool(fits[:2]), "x").table.std_error.notna().all()
    with pytest.raises(gi.GlmInteractError, match="4 of them against 5 of them"):
        gi.pool(fits)


def test_a_synergy_index_that_is_negative_in_a_copy_is_that_of_the_pooled_ratios():
    cells = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "n": [100] * 4}
    events = [[30, 28, 32, 25], [30, 33, 40, 29], [30, 31, 36, 32]]
    fits = [gi.glm("cbind(y, n - y) ~ a * b", cells | {"y": own}, "binomial") for own in events]
    _, first, second, product = np.mean([fit.params for fit in fits], axis=0)
    expected = np.expm1(first + second + product) / (np.expm1(first) + np.expm1(second))
    assert gi.additive_interaction(gi.pool(fits), "a", "b").table.estimate[2] == pytest.approx(expected)
