"""Subgroups of repeated measures, and the scales that trials report."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glminteract as gi
from tests.data import make_data, quiet


def make_trial(n=160):
    """The effect grows alike in both subgroups, and B drops out sooner."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(n), 4)
    data = pd.DataFrame({"id": patient, "t": np.tile(np.arange(4), n), "arm": patient % 2, "clinic": patient % 20})
    data["g"], data["age"] = np.where(patient < n // 2, "A", "B"), rng.normal(size=n)[patient]
    data["y"] = data.arm * data.t / 2 + data.age + rng.normal(size=n)[patient] / 2 + rng.normal(size=4 * n) / 2
    data["day"], data["post"] = data.t + rng.uniform(size=4 * n) / 2, 1 * (data.t > 0)
    data["z"], data["k"], data["years"] = 1 * (data.y > 0.5), rng.poisson(2, 4 * n), rng.uniform(1, 3, 4 * n)
    last = rng.geometric(np.repeat([0.03, 0.3], n // 2))[patient]
    return data[data.t < last].assign(visit=lambda rows: "v" + rows.t.astype(str)).reset_index(drop=True)


TRIAL, DATA = make_trial(), make_data(n=600)


def words(shown):
    return " ".join(str(shown).split())


def mixed(formula, data):
    with quiet():
        return smf.mixedlm(formula, data, groups="id").fit()


def gee(formula, data):
    with quiet():
        return smf.gee(
            formula, "id", data, family=sm.families.Binomial(), cov_struct=sm.cov_struct.Exchangeable()
        ).fit()


def by_hand(fit, times, weights=None):
    """Predict every patient at the same times, in each arm."""
    patients = TRIAL.drop_duplicates("id")[["g", "age"]].assign(w=1 if weights is None else weights)
    points = patients.merge(pd.DataFrame(times), how="cross")
    gains = np.asarray(fit.predict(points.assign(arm=1))) - np.asarray(fit.predict(points.assign(arm=0)))
    return (points.w * gains).groupby(points.g).sum() / points.w.groupby(points.g).sum()


SCHEDULE = TRIAL[["t", "visit", "post"]].drop_duplicates()


@pytest.mark.parametrize("options", [{"fitter": mixed}, {"cluster": "id"}])
@pytest.mark.parametrize(
    ("right", "wider"),
    [
        ("arm * visit", "arm * visit * g"),
        ("arm * t", "arm * t * g"),
        ("arm * post + t", "arm * post * g + t"),
    ],
)
def test_all_subgroups_weigh_the_visits_equally(options, right, wider):
    result = gi.subgroups(f"y ~ {right}", TRIAL, "arm", "g", **options)
    fit = mixed(f"y ~ {wider}", TRIAL) if "fitter" in options else smf.ols(f"y ~ {wider}", TRIAL).fit()
    assert_allclose(result.table["estimate"][1:], by_hand(fit, SCHEDULE), rtol=1e-4)
    assert "3, with equal weights in every subgroup" in words(result) and "with at=." in words(result)


def test_the_test_of_interaction_is_that_of_equally_weighted_visits():
    result = gi.subgroups("y ~ arm * visit", TRIAL, "arm", "g", cluster="id", inference="classical")
    fit = smf.ols("y ~ 0 + g:visit + g:visit:arm", TRIAL).fit(cov_type="cluster", cov_kwds={"groups": TRIAL.id})
    weights = [("arm" in name) * (1 if "[A]" in name else -1) for name in fit.params.index]
    assert result.table["p_interaction"][1] == pytest.approx(fit.t_test(weights, use_t=True).pvalue, rel=1e-6)


def test_risks_are_for_each_patient_at_each_visit_even_without_a_product():
    result = gi.subgroups("z ~ arm + visit + age", TRIAL, "arm", "g", fitter=gee, scale="response")
    assert_allclose(result.table["estimate"][1:], by_hand(gee("z ~ arm * g + visit + age", TRIAL), SCHEDULE), rtol=1e-5)


def test_a_patients_rates_count_for_the_exposure_of_one_visit():
    options = {"exposure": "years", "cluster": "id", "scale": "response"}
    result = gi.subgroups("k ~ arm * week + age", TRIAL.assign(week=TRIAL.t), "arm", "g", "poisson", **options)
    fit = smf.glm("k ~ arm * t * g + age", TRIAL, family=sm.families.Poisson(), exposure=TRIAL.years).fit()
    weights = TRIAL.groupby("id")["years"].mean().to_numpy()
    assert_allclose(result.table["estimate"][1:], by_hand(fit, SCHEDULE, weights), rtol=1e-5)


@pytest.mark.parametrize(("time", "rtol"), [("post", 1e-8), ("day", 5e-3)])  # the days are taken at quantiles
def test_times_without_a_schedule_have_the_mix_of_all_rows(time, rtol):
    result = gi.subgroups(f"y ~ arm * {time}", TRIAL, "arm", "g", cluster="id")
    fit = smf.ols(f"y ~ arm * {time} * g", TRIAL).fit()
    assert_allclose(result.table["estimate"][1:], by_hand(fit, TRIAL[[time]]), rtol=rtol)
    assert f"the mix of {time} in all rows" in words(result)


def test_a_clinics_patients_keep_their_ages_but_share_their_visits():
    first = TRIAL.drop_duplicates("id")
    fit = gi.glm("y ~ arm * age + arm * g", first)
    expected = gi.compare(fit, "arm", by="g", average="observed").table["estimate"]
    for options in ({}, {"cluster": "clinic"}):
        result = gi.subgroups("y ~ arm * age", first, "arm", "g", **options)
        assert_allclose(result.table["estimate"][1:], expected)
        assert "lets the effect change with age" in words(result)
    result = gi.subgroups("y ~ arm * visit", TRIAL, "arm", "g", cluster="clinic")
    assert_allclose(result.table["estimate"][1:], by_hand(smf.ols("y ~ arm * visit * g", TRIAL).fit(), SCHEDULE))


def test_the_visits_may_be_the_subgroups():
    table = gi.subgroups("y ~ arm * visit", TRIAL, "arm", "visit", cluster="id").table
    means = TRIAL.pivot_table("y", "visit", "arm")
    assert_allclose(table["estimate"], [(means[1] - means[0]).mean(), *(means[1] - means[0])])


@pytest.mark.parametrize("options", [{}, {"cluster": "id"}])
@pytest.mark.parametrize(("time", "values"), [("visit", ["v3"]), ("visit", ["v2", "v3"]), ("t", [3])])
def test_at_chooses_visits_and_their_counts(options, time, values):
    result = gi.subgroups(f"y ~ arm * {time}", TRIAL, "arm", "g", at={time: values}, **options)
    fit = smf.ols(f"y ~ arm * {time} * g", TRIAL).fit()
    assert_allclose(result.table["estimate"][1:], by_hand(fit, {time: values}))
    chosen = TRIAL[TRIAL[time].isin(values)]
    assert_allclose(result.table[["n_control", "n_treated"]][1:], pd.crosstab(chosen.g, chosen.arm))
    assert ("(rows)" in str(result)) == (bool(options) and len(values) > 1)


def test_columns_that_follow_from_a_chosen_visit_go_with_it():
    table = gi.subgroups("y ~ arm * post + t", TRIAL, "arm", "g", at={"t": 2}, cluster="id").table
    fit = smf.ols("y ~ arm * post * g + t", TRIAL).fit()
    assert_allclose(table["estimate"][1:], by_hand(fit, {"t": [2], "post": [1]}))


def test_imputed_copies_share_the_visits():
    copies = [TRIAL, TRIAL.assign(y=TRIAL.y + TRIAL.arm * TRIAL.day)]
    tables = [gi.subgroups("y ~ arm * t + age", each, "arm", "g", cluster="id").table for each in (copies, *copies)]
    assert_allclose(tables[0]["estimate"], (tables[1]["estimate"] + tables[2]["estimate"]) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"arm": 1}}, "cannot set arm"),
        ({"at": {"t": 2.5}, "cluster": "id"}, "t and post go together"),
        ({"fitter": mixed, "visit": 1}, "no option visit="),
        ({"fitter": mixed, "cluster": "id"}, "give cluster= to the model"),
        ({"per": 100}, "per= is for"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.subgroups("y ~ arm * post + t", TRIAL, "arm", "g", **options)


def test_the_plot_says_what_it_counts_and_averages():
    figure = gi.subgroups("y ~ arm * visit + age", TRIAL, "arm", "g", cluster="id").plot(
        Figure(), labels={"v0": "day 0"}
    )
    assert "arm = 1\n(rows)" in [text.get_text() for text in figure.axes[0].texts]
    caption = words(figure.get_supxlabel())
    assert "over age" in caption and "visit = day 0, v1, v2 and v3" in caption and "Counts are of rows" in caption


def test_split_follow_up_is_counted_as_rows():
    def cox(formula, data):
        return smf.phreg(formula, data, status="z", entry="t").fit()

    data = TRIAL.assign(end=TRIAL.day + 0.1)
    text = words(gi.subgroups("end ~ arm", data, "arm", "g", fitter=cox))
    assert "(events/rows)" in text and "once for each interval" in text
    assert "once for each interval" in words(gi.effect_modification(cox("end ~ arm * g", data), "arm", "g"))


def test_odds_ratios_are_tested_beside_a_subgroup_that_has_only_events():
    cells = {"g": list("aabbcc"), "arm": [1, 0] * 3, "hits": [8, 8, 14, 9, 16, 0], "n": [8, 8, 17, 20, 30, 24]}
    data = pd.DataFrame(cells).loc[lambda rows: rows.index.repeat(rows.n)]
    data = data.assign(y=1 * (data.groupby(level=0).cumcount() < data.hits), x=np.arange(len(data)) % 2)

    def p_value(formula, rows, scale):
        return gi.subgroups(formula, rows, "arm", "g", "binomial", scale=scale).table["p_interaction"].iloc[1]

    rest = data[data.g != "a"].reset_index(drop=True)
    null = smf.glm("y ~ arm + g", rest, family=sm.families.Binomial()).fit()
    rao = null.score_test(exog_extra=(rest.arm * (rest.g == "c")).to_numpy()[:, None])[1]
    assert p_value("y ~ arm", data, "odds_ratio") == pytest.approx(rao[0], rel=1e-4)
    assert p_value("y ~ arm + x", data, "odds_ratio") == pytest.approx(p_value("y ~ arm + x", rest, "odds_ratio"), 1e-3)
    with quiet():
        fit = gi.glm("y ~ arm * g", data, "binomial")
    whole = gi.interaction(fit, "arm", "g", scale="odds_ratio", average="observed", contrast="reference")
    tested = whole.joint_test().table.p_value[0]  # rounding decides whether this fit converges, but not its value
    assert np.isnan(tested) or tested == pytest.approx(rao[0], rel=1e-4)


def test_a_diverged_gee_names_its_term_and_its_cell():
    def diverged(formula, data):
        result = gee(formula, data)
        if "C(g)" in formula:  # whether statsmodels runs off or stalls depends on its version
            result._results.params, result._results.converged = np.full(len(result.params), np.nan), False
        return result

    data = TRIAL.assign(z=TRIAL.z.mask((TRIAL.g == "B") & (TRIAL.t == 3) & (TRIAL.arm == 1), 1))
    text = words(gi.subgroups("z ~ arm * visit", data, "arm", "g", fitter=diverged))
    assert "the fit diverged" in text and "g:arm:visit" in text and "g = B and visit = v3" in text
    assert "range of" not in text and "more iterations" not in text


def test_exp_gives_conditional_odds_ratios():
    logs = gi.subgroups("z ~ B + x", DATA, "B", "A", "binomial", scale="link", inference="classical")
    fit = smf.logit("z ~ 0 + A + A:B + x", DATA).fit(disp=False)
    expected = np.exp(fit.conf_int().assign(estimate=fit.params).filter(like=":B", axis=0))
    ratios = logs.exp()
    assert_allclose(ratios.table[["conf_low", "conf_high", "estimate"]][1:], expected, rtol=1e-6)
    assert_allclose(ratios.table["p_interaction"], logs.table["p_interaction"])
    assert "Conditional odds ratio" in words(ratios) and ratios.plot(Figure()).axes[0].get_xscale() == "log"
    for scale in ("ratio", "response"):
        with pytest.raises(gi.GlmInteractError, match='scale="link"'):
            gi.subgroups("z ~ B", DATA, "B", "A", "binomial", scale=scale).exp()


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_risk_differences_may_be_percentage_points(family):
    one, hundred = (gi.subgroups("z ~ B", DATA, "B", "A", family, scale="response", per=per) for per in (1, 100))
    risks = DATA.groupby(["A", "B"], observed=True)["z"].mean().unstack()
    assert_allclose(hundred.table["estimate"][1:], 100 * (risks["v"] - risks["u"]), rtol=1e-6)
    columns = ["std_error", "conf_low", "conf_high"]
    assert_allclose(hundred.table[columns], 100 * one.table[columns])
    assert "in percentage points" in words(hundred) and "per 100" in hundred.plot(Figure()).axes[0].get_xlabel()
