"""Subgroups, effect modification and power."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy import stats

import glminteract as gi
from tests.data import assert_same, glm, make_data, public, without_cell, zero_cell

DATA = make_data(n=600)
RESULTS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio", "response", "link"])
def test_each_subgroup_variable_has_its_own_model(scale):
    table = gi.subgroups("z ~ B + x", DATA, "B", ["A", "f"], "binomial", scale=scale).table
    options = {"scale": scale, "average": "observed"}
    assert_same(table.iloc[:1], gi.compare(glm("z ~ B + x", DATA, "binomial"), "B", **options), RESULTS)
    for name in ("A", "f"):
        effects = gi.compare(glm(f"z ~ B * factor({name}) + x", DATA, "binomial"), "B", by=name, **options)
        rows = table[table["variable"] == name]
        assert_same(rows, effects, RESULTS, rtol=1e-6)
        np.testing.assert_allclose(rows["p_interaction"], effects.contrast().joint_test().table["p_value"][0], 1e-5)
        for role, arm in (("treated", "v"), ("control", "u")):
            counts = DATA[arm == DATA.B].groupby(name)["z"].agg(["size", "sum"])
            np.testing.assert_array_equal(rows[[f"n_{role}", f"events_{role}"]], counts)


def test_subgroups_of_counts_a_numeric_arm_and_odd_names():
    odd = "a` + absent + `b"
    data = DATA.assign(on=(DATA.B == "v") * 1, **{odd: DATA.A.mask(DATA.index < 7)})
    result = gi.subgroups("cbind(hits, misses) ~ on", data, "on", odd, "binomial")
    assert result.table["n_treated"][0] == data.trials[data.on == 1].sum()
    risks = data.groupby([odd, "on"])["hits"].sum() / data.groupby([odd, "on"])["trials"].sum()
    np.testing.assert_allclose(result.table["estimate"][1:], risks.unstack()[1] / risks.unstack()[0])
    assert f"With {odd} in the model: Rows dropped for missing values: 7" in " ".join(str(result).split())


def test_subgroups_with_several_arms_a_gap_and_options():
    result = gi.subgroups("k ~ A + x", without_cell(DATA), "A", "B", "poisson", exposure="t", reference="b")
    assert result.table["comparison"].tolist() == ["a / b", "c / b"] * 3
    assert result.table["status"].tolist() == ["ok"] * 5 + ["not_estimable"]
    assert "Rate ratio" in result.to_markdown() and "no rows with" in str(result)
    texts = [text.get_text() for text in result.plot(Figure(), labels={"B": "Site $1$"}).axes[0].texts]
    assert r"Site \$1\$" in texts and "    v: c / b" in texts


def test_a_subgroup_without_a_test_says_why():
    data = DATA[(DATA.A == "a") | ((DATA.A == "b") & (DATA.B == "u"))]
    result = gi.subgroups("y ~ B", data, "B", "A")
    assert result.table["p_interaction"].isna().all() and "events_treated" not in result.table
    assert "no test of interaction for A" in " ".join(str(result).split())


def test_the_forest_draws_the_tables_numbers():
    result = gi.subgroups("z ~ B", zero_cell(DATA, "z"), "B", "A", "binomial")
    (ax,) = result.plot(Figure()).axes
    (points,) = (line for line in ax.lines if line.get_gid() == "estimate")
    np.testing.assert_allclose(points.get_xdata()[:3], result.table["estimate"][:3])
    assert result.table["estimate"][3] == 0 and any(text.get_gid() == "arrow" for text in ax.texts)


@pytest.mark.parametrize("average", [None, "counterfactual"])
def test_effect_modification_gathers_the_measures(average):
    fit = glm("z ~ A * B + x", DATA, "binomial")
    result = gi.effect_modification(fit, "B", "A", average=average)
    rows = dict(list(result.table.groupby("measure")))
    np.testing.assert_array_equal(rows["joint"][["cases", "total"]], DATA.groupby(["A", "B"])["z"].agg(["sum", "size"]))
    options = {"scale": "ratio", "average": average} if average else {"scale": "link"}

    def ratios(estimates):
        return estimates if average else estimates.exp()

    within = ratios(gi.compare(fit, "B", by="A", **options))
    assert_same(rows["within_modifier"], within, RESULTS)
    assert_same(rows["multiplicative"], within.contrast("reference"), RESULTS)
    joint = rows["joint"]["estimate"].to_numpy().reshape(3, 2)
    np.testing.assert_allclose(joint[:, 1] / joint[:, 0], within.table["estimate"])
    np.testing.assert_allclose(rows["within_exposure"]["estimate"], (joint[1:] / joint[0]).T.ravel())
    np.testing.assert_allclose(rows["reri"]["estimate"], joint[1:, 1] - joint[1:, 0] - joint[0, 1] + 1)
    assert f"{joint[2, 1]:.2f} (" in result.to_markdown() and "1 (reference)" in result.to_latex()


def test_effect_modification_of_a_number_has_no_counts():
    result = gi.effect_modification(glm("k ~ x * B", DATA, "poisson"), "x", "B", at={"x": [2, 4]})
    assert result.table["total"].isna().all() and "cases" not in str(result)


LEVELS = {"A": ["a", "b", "c"], "B": ["u", "v"]}


@pytest.mark.parametrize("average", [None, "counterfactual"])
def test_a_reference_cell_is_as_if_its_levels_came_first(average):
    data = DATA.assign(high=(DATA.w > 0) * 1)
    turned = data.assign(A=pd.Categorical(data.A, list("bac")), high=1 - data.high)
    fit, expected = (glm("z ~ A * high + x", rows, "binomial") for rows in (data, turned))
    for ask in (gi.additive_interaction, gi.effect_modification):
        table = ask(fit, "A", "high", reference={"A": "b", "high": 1}, average=average).table
        assert_same(table, ask(expected, "A", "high", average=average), RESULTS, 1e-5)
    first = table.iloc[0]
    assert (first["exposure"], first["modifier"], first["total"]) == ("b", 1, len(data.query("A == 'b' & high == 1")))


def test_effect_modification_counts_the_rows_that_its_ratios_are_for():
    data = DATA.assign(high=(DATA.w > 0) * 1)
    fit = glm("z ~ A * B * high + x", data, "binomial")
    table = gi.effect_modification(fit, "B", "high", at={"A": "c"}).table
    assert table["cases"][:4].tolist() == data[data.A == "c"].groupby(["high", "B"])["z"].sum().tolist()
    beyond = gi.effect_modification(fit, "B", "high", at={"high": [0, 2]})
    assert beyond.table["total"].isna().all() and "high = 2 is beyond the data" in repr(beyond)


def test_effect_modification_says_which_average_and_methods_it_used():
    text = " ".join(repr(gi.effect_modification(FIT, "A", "B", average="observed")).split())
    assert "counterfactual; over all rows" in text
    assert text.count("Inference") == 1 and "Note: score" not in text


def test_an_exposure_may_be_named_measure():
    fit = glm("z ~ measure * A", DATA.rename(columns={"B": "measure"}), "binomial")
    table, plain = gi.effect_modification(fit, "measure", "A").table, glm("z ~ B * A", DATA, "binomial")
    pd.testing.assert_frame_equal(table, gi.effect_modification(plain, "B", "A").table)
    assert list(gi.additive_interaction(fit, "measure", "A").table.columns[:3]) == ["measure_", "A", "measure"]


def test_power_is_the_noncentral_f():
    model = gi.from_coefficients("y ~ A * B", [0, 0, 0, 0, 0.5, 1], levels=LEVELS)
    shift = 120 / 6 * 0.25 / 1.5**2  # rows in a cell, times the squared interaction residuals of the cell means
    expected = stats.ncf.sf(stats.f.isf(0.01, 2, 114), 2, 114, shift)
    assert gi.power(model, "A", "B", n=120, sd=1.5, alpha=0.01).table["power"][0] == pytest.approx(expected)
    least = gi.power(model, "A", "B", power=0.8, sd=1.5).table["n"][0]
    around = gi.power(model, "A", "B", n=[least - 1, least], sd=1.5).table["power"]
    assert around[0] < 0.8 <= around[1]


@pytest.mark.parametrize(
    ("family", "scale", "right", "coefficients"),
    [
        ("gaussian", "link", "B * (x + I(x^2))", [0, 0, 0, 0.8, 0, -0.11]),
        ("binomial", "link", "B * x", [-1, -1, 0.2, 0.4]),
        ("poisson", "response", "B * x", [0, 0, 0.2, 0.05]),
    ],
)
def test_power_agrees_with_simulation(family, scale, right, coefficients):
    rng, rows = np.random.default_rng(0), DATA[["B", "x"]]
    model = gi.from_coefficients(f"y ~ {right}", coefficients, levels={"B": ["u", "v"]}, family=family)
    sd = 1.0 if family == "gaussian" else None
    expected = gi.power(model, "B", "x", n=len(rows), data=rows, scale=scale, sd=sd).table["power"][0]
    eta = gi.design(f"~ {right}", rows).matrix.to_numpy() @ coefficients
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }

    def p_value():
        fit = glm(f"y ~ {right}", rows.assign(y=draws[family]()), family)
        if family == "gaussian":
            return fit.f_test(np.eye(6)[[3, 5]]).pvalue
        return gi.interaction(fit, "B", "x", scale=scale, inference="classical").table["p_value"][0]

    rate = np.mean([p_value() < 0.05 for _ in range(200)])
    assert 0.3 < expected < 0.9 and abs(rate - expected) < 3 * np.sqrt(expected * (1 - expected) / 200)


def test_a_fits_own_rows_are_the_default_mix():
    fit = glm("k ~ A * B + offset(log(t))", DATA, "poisson")
    pd.testing.assert_frame_equal(gi.power(fit, "A", "B").table, gi.power(fit, "A", "B", data=DATA).table)
    fit = glm("y ~ A * B", DATA)
    own, halved = gi.power(fit, "A", "B", n=300), gi.power(fit, "A", "B", n=300, sd=np.sqrt(fit.scale))
    pd.testing.assert_frame_equal(own.table, halved.table)
    (curve,) = (line for line in own.plot(Figure()).axes[0].lines if line.get_gid() == "estimate")
    assert np.interp(300, *curve.get_data()) == pytest.approx(own.table["power"][0], abs=1e-3)


def test_power_counts_trials_and_keeps_clusters():
    grouped = glm("cbind(hits, misses) ~ A * B", DATA, "binomial")
    chi2 = gi.anova(grouped, term="A:B", test="wald").table["statistic"][0]
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 2), 2, chi2)
    assert gi.power(grouped, "A", "B", n=DATA.trials.sum()).table["power"][0] == pytest.approx(expected)
    clustered = glm("y ~ A * B", DATA, cluster="g", cov_type="HC1")
    ratio = gi.anova(clustered, term="A:B", inference="classical").table["statistic"][0]
    expected = stats.ncf.sf(stats.f.isf(0.05, 2, 59), 2, 59, 4 * ratio)
    assert gi.power(clustered, "A", "B", n=1200).table["power"][0] == pytest.approx(expected)


STATED = gi.from_coefficients("y ~ A * B", [0, 0, 0, 0, 0.5, 1], levels=LEVELS)
FIT = glm("z ~ A + B * x", DATA, "binomial")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gi.subgroups("y ~ x", DATA, "x", "A"), "write factor"),
        (lambda: gi.subgroups("y ~ B", DATA, "B", "x"), "pd.cut"),
        (lambda: gi.subgroups("y ~ B", DATA, "B", "B"), "other than the treatment"),
        (lambda: gi.effect_modification(glm("y ~ A * B", DATA), "A", "B"), "log or logit link"),
        (lambda: gi.power(STATED, "A", "B"), "Give sd="),
        (lambda: gi.power(STATED, "A", "B", sd=0), "sd must be"),
        (lambda: gi.power(STATED, "A", "B", sd=1, n=6), "7 or more"),
        (lambda: gi.power(STATED, "A", "B", sd=1, power=1), "between alpha and 1"),
        (lambda: gi.power(STATED, "A", "B", sd=1, power=0.8, n=9), "not both"),
        (lambda: gi.power(STATED, "A", "B", sd=1, alpha=5), "alpha must"),
        (lambda: gi.power(STATED, "A", "B", sd=1, data=DATA.iloc[:0]), "no complete rows"),
        (lambda: gi.power(gi.from_coefficients("~ A * B", [1] + [0] * 5, levels=LEVELS), "A", "B", sd=1), "is zero"),
        (lambda: gi.power(gi.from_coefficients("~ x * w", [1] * 4), "x", "w", sd=1), "spread of x and w"),
        (lambda: gi.power(STATED, "A", "B", sd=1, n=10**13), "at most"),
        (lambda: gi.power(glm("y ~ A * B", without_cell(DATA)), "A", "B", data=DATA), "does not determine"),
        (lambda: gi.effect_modification(FIT, "A", "B", reference="q"), "No contrasted variable"),
        (lambda: gi.power(FIT, "B", "x", n=3), "6 or more"),
        (
            lambda: sizes(gi.from_coefficients("~ A * B", [0.1] * 6, levels=LEVELS, family="negative_binomial")),
            "depends on alpha",
        ),
        (lambda: gi.effect_modification(gi.fit_many("~ A * B", DATA, DATA[["y", "w"]].T), "A", "B"), "one response"),
        (lambda: gi.power(FIT, "A", "B"), "no test on the link scale"),
        (lambda: gi.power(FIT, "B", "x", sd=1), "sets its own variance"),
        (lambda: gi.power(glm("y ~ A * B", DATA, cluster="g"), "A", "B", data=DATA), "its own rows alone"),
        (lambda: gi.power(glm("z ~ A * B", zero_cell(DATA, "z"), "binomial"), "A", "B"), "separated"),
    ],
)
def test_bad_requests_are_explained(call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call()


def sizes(model, **options):
    return gi.power(model, "A", "B", power=0.8, **options).table["n"][0]


@pytest.mark.parametrize(
    "fit",
    [
        lambda: glm("k ~ A * B", DATA, "poisson", exposure="t"),
        lambda: glm("k ~ A * B", DATA, "poisson", offset=np.log(DATA.t.to_numpy())),
        lambda: glm("k ~ A * B + offset(log(t))", DATA, "poisson"),
        lambda: smf.poisson("k ~ A * B", DATA, exposure=DATA.t).fit(disp=0),
    ],
)
def test_power_follows_the_planned_exposure(fit):
    fit = fit()
    assert sizes(fit, data=DATA) == sizes(fit)
    assert sizes(fit, data=DATA.assign(t=4 * DATA.t)) == pytest.approx(sizes(fit) / 4, abs=3)  # the F's df
    assert sizes(fit, data=DATA[["A", "B"]]) == sizes(fit, data=DATA.assign(t=DATA.t.mean()))
    with pytest.raises(gi.GlmInteractError, match="must be above 0"):
        sizes(fit, data=DATA.assign(t=0))


def test_a_stated_models_offset_counts_in_its_power():
    model = gi.from_coefficients("k ~ A * B + offset(log(t))", [0, 0, 0, 0, 0.1, 0.2], levels=LEVELS, family="poisson")
    short, long = (sizes(model, data=DATA.assign(t=t)) for t in (1, 4))
    assert long == pytest.approx(short / 4, abs=1)
    with pytest.raises(gi.GlmInteractError, match="depends on offset"):
        sizes(model)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("cbind(hits, misses) ~ A * B", "binomial", {}),
        ("I(hits / trials) ~ A * B", "binomial", {"var_weights": "trials"}),
        ("z ~ A * B", "binomial", {"freq_weights": "f"}),
        ("y ~ A * B", "gaussian", {"var_weights": "f"}),
    ],
)
def test_planned_rows_keep_their_weights(formula, family, options):
    fit = glm(formula, DATA, family, **options)
    assert sizes(fit, data=DATA) == sizes(fit)
    assert sizes(fit, data=DATA[["A", "B"]]) == pytest.approx(sizes(fit), rel=0.1)
    with pytest.raises(gi.GlmInteractError, match="above 0"):
        sizes(fit, data=DATA.assign(f=0, trials=0, hits=0, misses=0))


def test_power_allows_for_the_overdispersion_that_the_analysis_would():
    plain, quasi = (glm("breaks ~ wool * tension", public("warpbreaks"), name) for name in ("poisson", "quasipoisson"))
    for options in ({}, {"data": public("warpbreaks")}):
        found = gi.power(plain, "wool", "tension", **options)
        pd.testing.assert_frame_equal(found.table, gi.power(quasi, "wool", "tension").table)
        assert "dispersion of 3.76" in repr(found)


def test_a_stated_model_plans_with_its_own_rows():
    coefficients = [0, 0, 0, 0, 0.5, 1]
    with_rows = gi.from_coefficients("y ~ A * B", coefficients, data=DATA)
    assert sizes(with_rows, sd=1) == sizes(STATED, sd=1, data=DATA)
    assert gi.power(STATED, "A", "B", sd=1, n=10**12).table["power"][0] == 1


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.mixedlm("I(y + g % 3) ~ A * B", DATA, groups="g").fit(),
        lambda: smf.mnlogit("f ~ A * B", DATA).fit(disp=0),
        lambda: smf.phreg("t ~ A * B", DATA, status=DATA.z).fit(),
    ],
)
def test_power_keeps_the_covariance_of_a_fit_that_is_no_glm(fit):
    fit = fit()
    test = gi.anova(fit, term="A:B", test="wald", inference="classical").table.iloc[0]
    chi2 = test["statistic"] if np.isinf(test["df_resid"]) else test["statistic"] * test["df"]
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, test["df"]), test["df"], chi2)
    assert gi.power(fit, "A", "B", n=len(DATA)).table["power"][0] == pytest.approx(expected, abs=0.005)
    with pytest.raises(gi.GlmInteractError, match="are for a GLM"):
        gi.power(fit, "A", "B", sd=1)


def test_a_ratio_of_ratios_of_means_is_named():
    fit = glm("t ~ A * B", DATA, "gamma", link="log")
    assert "Ratio of ratios of means (multiplicative)" in repr(gi.effect_modification(fit, "A", "B"))


def test_a_column_of_one_value_defines_no_subgroups():
    with pytest.raises(gi.GlmInteractError, match="site cannot define subgroups"):
        gi.subgroups("y ~ B", DATA.assign(site="only"), "B", ["A", "site"])


def _cohort():
    rng = np.random.default_rng(5)
    data = pd.DataFrame({"arm": rng.choice(["c", "t"], 600), "sex": rng.choice(["f", "m"], 600)})
    data["stage"], data["age"] = rng.integers(1, 4, 600), rng.uniform(40, 90, 600)
    data["years"] = rng.exponential(np.where(data["arm"] == "t", 2, 1))
    data["died"] = rng.binomial(1, 0.7, 600)
    return data


def test_rate_tables_give_the_amount_at_risk():
    grouped = _cohort().groupby(["arm", "sex", "stage"], as_index=False)[["died", "years"]].sum()
    years = grouped.groupby(["sex", "arm"])["years"].sum()
    result = gi.subgroups("died ~ arm", grouped, "arm", "sex", "poisson", exposure="years")
    assert result.table["at_risk_treated"][1:].tolist() == pytest.approx(years.xs("t", level="arm").tolist())
    assert f"/{years['f', 'c']:,.1f}" in str(result)
    result = gi.effect_modification(gi.glm("died ~ arm * sex", grouped, "poisson", exposure="years"), "arm", "sex")
    assert result.table["at_risk"][:4].tolist() == pytest.approx(years.tolist())
    assert "cases/at risk" in str(result)


def test_counts_are_not_called_cases_of_a_total():
    assert "events/n" in str(gi.effect_modification(gi.glm("stage ~ arm * sex", _cohort(), "poisson"), "arm", "sex"))


def test_many_numbered_centres_are_subgroups_once_they_are_categories():
    data = _cohort().assign(centre=np.arange(600) % 15)
    with pytest.raises(gi.GlmInteractError, match=r'astype\("category"\)'):
        gi.subgroups("age ~ arm", data, "arm", "centre")
    result = gi.subgroups("age ~ arm", data.astype({"centre": "category"}), "arm", "centre")
    assert result.table["level"][1:].tolist() == list(range(15))


def test_subgroups_of_a_cox_model_are_its_hazard_ratios():
    def cox(formula, data):
        return smf.phreg(formula, data, status="died").fit()

    data = _cohort()
    result = gi.subgroups("years ~ arm + sex + stage", data, "arm", ["sex", "stage"], fitter=cox)
    expected = [gi.compare(cox("years ~ arm + sex + stage", data), "arm")]
    expected.append(gi.compare(cox("years ~ arm * sex + stage", data), "arm", "sex"))
    expected.append(gi.compare(cox("years ~ arm * C(stage) + sex", data), "arm", "stage"))
    table = pd.concat([each.exp().table for each in expected])
    np.testing.assert_allclose(result.table[["estimate", "conf_low"]], table[["estimate", "conf_low"]], rtol=1e-6)
    assert result.table["events_treated"][0] == data.query("arm == 't'")["died"].sum()
    assert "hazard ratio (95% CI)" in str(result)
    with pytest.raises(gi.GlmInteractError, match="fitter= makes the whole fit"):
        gi.subgroups("years ~ arm", data, "arm", "sex", fitter=cox, cluster="stage")
    with pytest.raises(gi.GlmInteractError, match="each outcome"):
        gi.subgroups("stage ~ arm", data, "arm", "sex", fitter=lambda *given: smf.mnlogit(*given).fit(disp=0))


def test_subgroups_pool_imputed_copies_and_average_their_counts():
    data = _cohort()
    copies = [data.assign(sex=data["sex"].mask(data.index < first, "f")) for first in (0, 20, 40)]
    table = gi.subgroups("died ~ arm + age", copies, "arm", "sex", "binomial").table
    pooled = gi.pool([gi.glm("died ~ arm * sex + age", copy, "binomial") for copy in copies])
    expected = gi.compare(pooled, "arm", "sex", scale="ratio", average="observed").table
    np.testing.assert_allclose(table[["estimate", "conf_low"]][1:], expected[["estimate", "conf_low"]], rtol=1e-6)
    assert table["n_treated"][1] == pytest.approx(np.mean([len(c.query("arm == 't' and sex == 'f'")) for c in copies]))


def _sites(n_sites, rng):
    data = pd.DataFrame({"site": np.repeat(np.arange(n_sites), 10), "B": np.tile(["u", "v"], 5 * n_sites)})
    data["A"] = np.where(data["site"] % 2, "a", "b")
    shifts = rng.normal(size=n_sites)[data["site"]] + 1.2 * (data["A"] == "b")
    return data.assign(y=shifts * (data["B"] == "v") + rng.normal(size=len(data)) / 10)


def test_power_with_clusters_is_that_of_the_t_test_of_their_effects():
    data = _sites(2000, np.random.default_rng(1))
    effects = data.pivot_table("y", ["A", "site"], "B").diff(axis=1)["v"].groupby("A")
    size = effects.mean().diff().iloc[1] / np.sqrt(effects.var().mean())
    result = gi.power(gi.glm("y ~ A * B", data, cluster="site"), "A", "B", n=[100, 200])
    expected = [stats.ncf.sf(stats.f.isf(0.05, 1, g - 2), 1, g - 2, size**2 * g / 4) for g in (10, 20)]
    assert result.table["power"].tolist() == pytest.approx(expected, abs=0.002)
    assert "10 and 20 clusters" in str(result)


def test_power_says_what_it_counts():
    data = _cohort()
    grouped = data.groupby(["arm", "sex"], as_index=False)["died"].agg(["sum", "size"])
    fit = gi.glm("cbind(sum, size - sum) ~ arm * sex", grouped, "binomial")
    assert "a row holds 150 on average" in str(gi.power(fit, "arm", "sex", n=600))
    text = str(gi.power(smf.phreg("years ~ arm * sex", data, status="died").fit(), "arm", "sex", n=600))
    assert f"That is {data['died'].sum()} events" in text
    assert "pilot" in text
    with pytest.raises(gi.GlmInteractError, match="no column for arm"):
        gi.power(fit, "arm", "sex", data={"sex": ["f", "m"]})


def test_power_of_a_split_plot_has_the_df_of_the_smaller_design():
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"tray": np.repeat(np.arange(12), 4), "B": np.tile(list("uvwx"), 12)})
    data["A"] = np.array(list("abcd"))[data["tray"] % 4]
    data["y"] = 2 * rng.normal(size=12)[data["tray"]] + rng.normal(size=48) + 3 * (data["A"] + data["B"] == "au")
    fit = smf.mixedlm("y ~ A * B", data, groups="tray").fit()
    shift = 9 * gi.anova(fit, term="A:B").table["statistic"][0] * 32 / 48
    result = gi.power(fit, "A", "B", n=32)
    assert result.table["power"][0] == pytest.approx(stats.ncf.sf(stats.f.isf(0.05, 9, 12), 9, 12, shift), rel=1e-4)
    assert "8 groups" in str(result)
    with pytest.raises(gi.GlmInteractError, match="18 or more"):
        gi.power(fit, "A", "B", n=16)


def test_power_says_that_both_ways_of_clustering_grow():
    data = _cohort().assign(site=np.arange(600) % 30, year=np.arange(600) // 50)
    text = str(gi.power(gi.glm("years ~ arm * sex", data, cluster=["site", "year"]), "arm", "sex", n=1200))
    assert "60 clusters of site" in text
    assert "24 clusters of year" in text


@pytest.mark.parametrize(("weight", "is_told"), [(1.5, True), (2, False)])
def test_fractional_frequencies_are_pointed_to_sampling_weights(weight, is_told):
    fit = gi.glm("years ~ arm", _cohort().assign(w=weight), freq_weights="w", cov_type="HC0")
    assert ("sampling_weights=" in str(gi.compare(fit, "arm"))) == is_told
