"""The tables for papers keep what their models have to say, and take other libraries' fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from tests.data import assert_same, glm, make_data, quiet, without_cell
from tests.output.plots.marks import caption, drawn

DATA = make_data(n=600)
RESULTS = ["estimate", "std_error"]


def words(shown):
    return " ".join(str(shown).split())


def ordinal(formula, data):
    with quiet():
        return OrderedModel.from_formula(formula, data, distr="logit").fit(method="bfgs", disp=False)


def test_a_risk_in_subgroups_is_for_the_rows_own_follow_up():
    options = {"link": "cloglog", "offset": np.log(DATA.t)}
    result = gi.subgroups("z ~ B + x", DATA, "B", "A", "binomial", **options)
    fit = glm("z ~ B * A + x", DATA, "binomial", **options)
    expected = gi.compare(fit, "B", by="A", scale="response", average="observed", offset="observed")
    assert_same(result.table.iloc[1:], expected, RESULTS, rtol=1e-6)
    assert "Offset: as observed." in words(result)


def test_rate_differences_may_be_per_thousand():
    options = {"family": "poisson", "exposure": "t", "scale": "response"}
    one, thousand = (gi.subgroups("k ~ B + x", DATA, "B", "A", per=per, **options) for per in (1, 1000))
    np.testing.assert_allclose(thousand.table[RESULTS], 1000 * one.table[RESULTS])
    np.testing.assert_allclose(thousand.table["p_interaction"], one.table["p_interaction"], rtol=1e-5)
    assert "per 1,000 units of t" in words(thousand)
    assert "per 1,000 units of t" in words(thousand.plot(Figure()).get_supxlabel())
    with pytest.raises(gi.GlmInteractError, match="per= is for rates"):
        gi.subgroups("z ~ B", DATA, "B", "A", "binomial", per=1000)
    with pytest.raises(gi.GlmInteractError, match="per must be"):
        gi.subgroups("k ~ B", DATA, "B", "A", per=0, **options)


def test_subgroups_name_each_covariance_and_what_they_count():
    data = DATA.assign(count=np.random.default_rng(0).poisson(np.where(DATA.A == "a", 2, 9)))
    text = words(gi.subgroups("count ~ B", data, "B", ["A", "f"], "poisson"))
    assert "Covariance: quasi-likelihood" in text and "; for A, model-based" in text
    assert "Counts are of rows, and not of the clusters" in words(gi.subgroups("y ~ B", DATA, "B", "A", cluster="g"))


def test_subgroups_in_sentences():
    result = gi.subgroups("y ~ B", DATA.assign(y=DATA.y + (DATA.A + DATA.B == "cv")), "B", ["A", "f"])
    overall, by_a, by_f, *_ = result.explain().split("\n\n")
    assert f"is {result.table['estimate'][0]:.2f} higher for B = v than for u" in overall
    assert [f"With A = {level}," in by_a for level in "abc"] == [True] * 3
    assert "There is evidence that the effect on this scale differs by A" in by_a
    assert f"whether the effect on this scale differs by f (p = {result.table['p_interaction'].iloc[-1]:.2f})" in by_f


def test_a_separated_ordinal_subgroup_has_the_test_of_its_term():
    data = DATA.assign(grade=pd.Categorical(DATA.f.mask((DATA.A == "c") & (DATA.B == "v"), 3), ordered=True))
    result = gi.subgroups("grade ~ B", data, "B", "A", fitter=ordinal)
    expected = gi.anova(ordinal("grade ~ B * A", data), term="B:A").table["p_value"][0]
    assert result.table["p_interaction"][1] == pytest.approx(expected, rel=1e-4)
    assert "gi.anova's test of the product" in words(result)


def test_a_mixed_model_with_dropouts_and_a_nullable_subgroup():
    def mixed(formula, data):
        with quiet():
            return smf.mixedlm(formula, data, groups="g", missing="drop").fit()

    data = DATA.assign(y=(DATA.y + DATA.g % 3).mask(DATA.index < 9), old=(DATA.x > 3).astype("boolean"))
    result = gi.subgroups("y ~ B", data, "B", "old", fitter=mixed)
    expected = gi.compare(mixed("y ~ B * old", data.astype({"old": bool})), "B", by="old")
    assert_same(result.table.iloc[1:], expected, RESULTS, rtol=1e-4)


def test_subgroups_of_matched_sets():
    def conditional(formula, data):
        with quiet():
            return ConditionalLogit.from_formula(formula, data, groups="set").fit(disp=False)

    sets = np.arange(150) // 3
    data = DATA[:150].assign(set=sets, case=np.tile([1, 0, 0], 50), sex=sets % 2).eval("on = 1 * (B == 'v')")
    data = data.assign(b=1 * (data.A == "b"), c=1 * (data.A == "c"))
    table = gi.subgroups("case ~ 0 + on", data, "on", ["A", "sex"], fitter=conditional).table
    by_a = conditional("case ~ 0 + on * (b + c)", data).params
    by_sex = conditional("case ~ 0 + on + on:sex", data).params
    logs = [by_a["on"] + each for each in (0, by_a["on:b"], by_a["on:c"])] + [by_sex["on"], by_sex.sum()]
    np.testing.assert_allclose(table["estimate"][1:], np.exp(logs), rtol=5e-3)  # as far as statsmodels converges
    assert table["p_interaction"][1:].notna().all()


def test_effect_modification_names_what_it_counts_and_what_stands_in_for_risks():
    data = DATA.assign(status=np.where(DATA.z, "case", "control"), grade=pd.Categorical(DATA.f, ordered=True))
    assert '"control"/total' in str(gi.effect_modification(glm("status ~ A * B", data, "binomial"), "A", "B"))
    assert "Odds ratios stand in" in words(gi.effect_modification(ordinal("grade ~ A * B", data), "A", "B"))


def test_a_subgroup_variable_may_be_the_exposure_too():
    table = gi.subgroups("k ~ B", DATA.astype({"f": "Int64"}), "B", "f", "poisson", exposure="f").table
    means = DATA.groupby(["f", "B"])["k"].mean().unstack()
    np.testing.assert_allclose(table["estimate"][1:], means["v"] / means["u"], rtol=1e-6)


def _trial():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.integers(2, size=3000) for name in ("arm", "old", "ill")})
    return rows.assign(died=rng.binomial(1, 0.05 * 3.0**rows.old * 2.0**rows.ill * 0.7**rows.arm), years=1.0)


@pytest.mark.parametrize("names", [["old"], ["old", "ill"]])
@pytest.mark.parametrize(
    ("left", "family", "options"),
    [("cbind(died, years - died)", "binomial", {}), ("died", "poisson", {"exposure": "years"})],
)
def test_a_table_of_counts_gives_the_subgroups_of_its_rows(names, left, family, options):
    rows = _trial()
    counts = rows.groupby(["arm", *names], as_index=False)[["died", "years"]].sum()
    result = gi.subgroups(f"{left} ~ arm", counts, "arm", names, family, **options)
    expected = gi.subgroups("died ~ arm", rows, "arm", names, family, **options).table
    columns = ["estimate", "conf_low", "conf_high", "p_value", "p_interaction"]
    np.testing.assert_allclose(result.table[columns], expected[columns], rtol=1e-4)
    assert "dispersion" not in str(result)


def test_counts_that_vary_beyond_all_their_variables_are_still_widened():
    counts = DATA.groupby(["A", "B", "f"], as_index=False).size()
    counts["k"] = np.random.default_rng(0).negative_binomial(5, 5 / (5 + np.where(counts.A == "a", 100, 400)))
    table = gi.subgroups("k ~ B + factor(f)", counts, "B", "A", "poisson").table
    plain = gi.subgroups("k ~ B + factor(f)", counts, "B", "A", "poisson", inference="classical").table
    dispersion = glm("k ~ B * A + factor(f)", counts, "quasipoisson").scale
    np.testing.assert_allclose(table["std_error"], plain["std_error"] * np.sqrt(dispersion), rtol=1e-6)


@pytest.mark.parametrize("arm", ["on", "named"])
def test_subgroups_that_are_constant_within_a_cox_models_strata(arm):
    def cox(formula, data):
        return smf.phreg(formula, data, status="z", strata="pair").fit()

    pair, on = np.divmod(np.arange(200), 2)
    data = DATA[:200].assign(pair=pair, on=on, named=np.where(on, "t", "c"), kind=np.where(pair % 2, "p", "q"))
    table = gi.subgroups(f"t ~ {arm}", data, arm, ["kind", "B"], fitter=cox).table
    by_kind, by_b = cox("t ~ on + on:kind", data).params, cox("t ~ on * B", data).params
    logs = [by_kind[0], by_kind.sum(), by_b[1], by_b[1:].sum()]
    np.testing.assert_allclose(table["estimate"][1:], np.exp(logs), rtol=1e-5)
    assert table["p_interaction"][1:].notna().all()


@pytest.mark.parametrize(("arm", "strata"), [("B", "A"), ("A", "B")])
def test_subgroups_by_a_cox_models_stratification_factor(arm, strata):
    def cox(formula, data):
        result = smf.phreg(formula, data, status="z", strata=strata).fit()
        assert np.linalg.cond(result.cov_params()) < 1e4
        return result

    table = gi.subgroups(f"t ~ {arm}", DATA, arm, strata, fitter=cox).table
    apart = [smf.phreg(f"t ~ {arm}", rows, status="z").fit().params for _, rows in DATA.groupby(strata, observed=True)]
    own = table[table["variable"] == strata]
    np.testing.assert_allclose(own["estimate"], np.exp(np.concatenate(apart)), rtol=1e-5)
    assert own["p_interaction"].notna().all()


def test_a_modified_poisson_model_gives_risk_ratios():
    assert "Risk ratio (95% CI)" in words(gi.subgroups("z ~ B", DATA, "B", "A", "poisson", cov_type="HC0"))
    assert "Ratio of means (95% CI)" in words(gi.subgroups("k ~ B", DATA.assign(k=2 * DATA.z), "B", "A", "poisson"))


def test_a_subgroup_that_lacks_an_arm_is_no_extrapolation():
    data = without_cell(DATA).assign(on=lambda rows: 1 * (rows.B == "v"))
    assert "Extrapolation" not in str(gi.subgroups("y ~ on", data, "on", "A"))


def test_effect_modification_of_risks_over_the_rows_own_follow_up():
    fit = glm("z ~ A * B + x", DATA, "binomial", link="cloglog", offset=np.log(DATA.t))
    options = {"average": "counterfactual", "offset": "observed"}
    result = gi.effect_modification(fit, "B", "A", average="counterfactual")
    within = result.table[result.table["measure"] == "within_modifier"]
    assert_same(within, gi.compare(fit, "B", by="A", scale="ratio", **options), RESULTS)
    assert 'Offset: 0. With offset="observed"' in words(gi.means(fit, "A")) and "Offset: as observed" in words(result)
    reri = result.table[result.table["measure"] == "reri"]["estimate"].iloc[0]
    assert f"is {within['estimate'].iloc[0]:.2f} times as high" in result.explain()
    assert f"(RERI) for A = b against a and B = v against u is {reri:.2f}" in result.explain()


@pytest.mark.parametrize("time", ["t", "C(t)"])
def test_subgroups_of_a_longitudinal_trial_have_their_own_courses(time):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    data = pd.DataFrame({"id": patient, "t": np.tile(np.arange(4.0), 60), "arm": patient % 2, "male": patient // 2 % 2})
    slopes = rng.normal(size=60)[patient] + 2 * data["arm"] * data["male"]
    data["y"] = rng.normal(size=60)[patient] + slopes * data["t"] + rng.normal(size=240) / 2

    def mixed(formula, data):
        with quiet():
            return gi.as_model(smf.mixedlm(formula, data, groups="id", re_formula="~t").fit())

    table = gi.subgroups(f"y ~ arm * {time}", data, "arm", "male", fitter=mixed).table
    means = data.pivot_table("y", "male", "arm")
    np.testing.assert_allclose(table["estimate"][1:], means[1] - means[0], atol=1e-6)
    assert table["p_interaction"][1] < 0.01


def test_additive_measures_say_when_the_model_has_no_product():
    data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [10, 20, 25, 40], "n": [100] * 4}
    for sign in "+*":
        fit = gi.glm(f"cbind(y, n - y) ~ a {sign} b", data, "binomial")
        for table in (gi.additive_interaction(fit, "a", "b"), gi.effect_modification(fit, "a", "b")):
            assert ("only restate" in " ".join(str(table).split())) == (sign == "+")


def test_the_comparisons_of_effect_modification_name_their_variables():
    data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "y": [10, 20, 25, 40], "n": [100] * 4}
    frame = gi.effect_modification(gi.glm("cbind(y, n - y) ~ a * b", data, "binomial"), "a", "b").sheets()[0].frame
    assert frame.columns[-1] == "a = 1 against 0, within strata" and frame["b"].iloc[-1] == "b = 1 against 0"


def test_a_fitter_that_fails_on_a_stratum_without_events_is_told_which():
    data = DATA.assign(z=DATA.z.mask(DATA.A == "c", 0))
    with pytest.raises(gi.GlmInteractError, match=r"\(Singular matrix\). There are no events where A = c. Merge"):
        gi.subgroups("t ~ B", data, "B", "A", fitter=lambda f, d: smf.phreg(f, d, status="z", strata="A").fit())


def test_a_reason_that_several_subgroup_variables_share_is_given_once_and_in_the_plot():
    data = DATA.assign(z=DATA.z.mask(DATA.A == "c", 0), tall=DATA.x > DATA.x.median())
    with quiet():
        result = gi.subgroups("z ~ B + A", data, "B", "tall", "binomial")
    note = "Separated: z is all zeros where A = c (Overall and tall)."
    assert words(result).count("Separated") == 1
    assert note in words(result)
    assert note in caption(drawn(result.plot))


def test_advice_on_other_names_of_adjustments_and_on_power_for_one_variable():
    fit = glm("y ~ A * B", DATA)
    with pytest.raises(gi.GlmInteractError, match='pass adjust="mvt"'):
        gi.means(fit, "A").contrast("reference", adjust="Dunnett")
    with pytest.raises(gi.GlmInteractError, match='pass adjust="none"'):
        gi.means(fit, "A").contrast(adjust="LSD")
    with pytest.raises(gi.GlmInteractError, match="Name two or more variables"):
        gi.power(fit, "A")


def test_a_logged_response_has_its_subgroups_as_ratios_with_the_models_own_test():
    table = gi.subgroups("np.log(t) ~ B + x", DATA, "B", "A").table
    assert set(table.scale) == {"ratio"}
    assert table.p_interaction[1] == pytest.approx(
        gi.anova(glm("np.log(t) ~ B * A + x", DATA), term="A:B").table.p_value[0]
    )


def test_subgroups_say_that_a_cox_model_is_stratified_and_that_a_limit_has_no_interval():
    data = DATA.assign(z=DATA.z.mask((DATA.A == "c") & (DATA.B == "v"), 0), band=DATA.index % 4)
    with quiet():
        result = gi.subgroups(
            "t ~ B", data, "B", "A", fitter=lambda f, d: smf.phreg(f, d, status="z", strata="band").fit()
        )
    assert "within each of 4 strata" in words(result)
    assert " 0 (no interval)" in words(result)


@pytest.mark.parametrize(("cluster", "is_cautioned"), [("plot", False), ("occasion", True)])
def test_whole_plots_in_fixed_blocks_are_clusters_enough(cluster, is_cautioned):
    block, variety, date = np.indices((6, 3, 4)).reshape(3, -1)
    data = pd.DataFrame({"block": block, "variety": variety, "date": date}).astype(str)
    data = data.assign(y=DATA.y[:72], plot=3 * block + variety, occasion=4 * block + date)
    fit = glm("y ~ block + variety * date", data, cluster=cluster)
    assert ('cluster="block"' in words(gi.compare(fit, "variety"))) == is_cautioned
