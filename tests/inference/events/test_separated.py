"""Separated rows and terms under a sandwich, against Pearson's chi-square over a design effect."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glminteract as gi

pytestmark = pytest.mark.filterwarnings("ignore::glminteract.DesignWarning")

# Six clusters of 10 rows have 12 events, and six more have none.
DATA = pd.DataFrame({"g": np.arange(120) // 10, "A": np.repeat(["a", "b"], 60), "B": np.tile(["u", "v"], 60)})
DATA["y"] = (np.arange(120) % 10 < np.array([6, 4, 0, 1, 1, 0] + [0] * 6)[DATA.g]).astype(int)
DATA["w"] = np.random.default_rng(0).uniform(1, 5, 120)
PEARSON = stats.chi2_contingency([[12, 48], [0, 60]], correction=False).statistic
SHARES = DATA[:60].groupby("g").y.mean()
EFFECT = SHARES.var() / 6 / (0.2 * 0.8 / 60)  # of the clusters, on the first group's risk


def test_independent_rows_get_the_plain_score_test_and_interval():
    robust, plain = (gi.glm("y ~ A", DATA, "binomial", cov_type=kind) for kind in ("HC0", "nonrobust"))
    table = gi.compare(robust, "A").table
    assert_allclose(table.statistic**2, PEARSON, 1e-5)
    for row, level in enumerate(2 * stats.norm.cdf(stats.t.ppf(0.975, table.df)) - 1):  # on t, for the normal
        assert_allclose(table.conf_high[row], gi.compare(plain, "A", level=level).table.conf_high[row], 1e-4)
    assert table.status.eq("separated").all()
    assert table.std_error.isna().all()
    assert gi.compare(robust, "A", inference="classical").table.p_value.isna().all()


@pytest.mark.parametrize("link", ["logit", "identity"])
def test_clusters_lend_their_design_effect_to_a_group_without_events(link):
    fit = gi.glm("y ~ A", DATA, "binomial", link=link, cluster="g")
    result = gi.compare(fit, "A", scale="response")
    row, term = result.table.iloc[0], gi.anova(fit).table.iloc[0]
    if link == "logit":
        assert_allclose(row.statistic**2, PEARSON / EFFECT, 1e-5)
    assert_allclose([row.df, term.df_resid], 5)  # only the six clusters with events show a variance
    assert_allclose(term.p_value, row.p_value, 1e-4)
    assert_allclose(result.test(null=row.conf_high).table.p_value, 0.05, 1e-4)
    assert "score statistic over a design effect" in " ".join(str(result).split())


@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_a_gee_agrees_with_clusters():
    fit = smf.gee("y ~ A", "g", DATA, family=sm.families.Binomial()).fit()
    row = gi.compare(fit, "A", scale="link").table.iloc[0]
    assert_allclose([row.statistic**2, row.df], [PEARSON / EFFECT, 5], 1e-4)


def test_sampling_weights_give_the_variance_of_a_difference_of_weighted_means():
    data = DATA.assign(w=DATA.w.where(DATA.y == 0, 2.5))  # events a little light, so the sandwich shows nothing more
    risk = np.average(data.y, weights=data.w)
    variance = risk * (1 - risk) * sum((w**2).sum() / w.sum() ** 2 for _, w in data.groupby("A").w)
    table = gi.compare(gi.glm("y ~ A", data, "binomial", sampling_weights="w"), "A").table
    assert_allclose(table.statistic, -np.average(data.y[:60], weights=data.w[:60]) / np.sqrt(variance), 1e-5)


def test_each_clusters_total_agrees_with_its_rows():
    totals = DATA.groupby(["g", "A"]).y.sum().reset_index()
    row = gi.compare(gi.glm("cbind(y, 10 - y) ~ A", totals, "binomial", cluster="g"), "A").table.iloc[0]
    assert_allclose([row.statistic**2, row.df], [PEARSON / EFFECT, 5], 1e-5)


def test_counts_have_their_exposures_and_their_dispersion():
    data = DATA.groupby(["g", "A"]).agg(y=("y", "sum"), t=("w", "sum")).reset_index()
    events, exposure = data.y[:6], data.t[:6]
    fitted = exposure * 12 / exposure.sum()
    dispersion = np.sum((events - fitted) ** 2 / fitted) / np.sum(events / fitted)
    score = 12 * data.t[6:].sum() / exposure.sum()
    sandwich = np.sum((events - fitted) ** 2) / 12
    for cov_type, factor in (("HC0", 1), ("HC1", 12 / 10)):
        table = gi.compare(gi.glm("y ~ A", data, "poisson", exposure="t", cov_type=cov_type), "A", scale="link").table
        assert_allclose(table.statistic**2, score / max(dispersion, sandwich * factor), 1e-5)


def test_a_separated_group_in_one_cluster_has_no_test():
    fit = gi.glm("y ~ A", DATA.assign(g=np.minimum(DATA.g, 6)), "binomial", cluster="g")
    assert gi.compare(fit, "A").table.p_value.isna().all()
    assert "single cluster, g = 6" in gi.anova(fit).table.reason[0]


def test_terms_get_the_likelihoods_score_tests_if_the_design_has_no_effect():
    data = DATA.assign(y=DATA.y.where((DATA.A == "a") | (DATA.B == "u"), np.arange(120) % 8 == 1).astype(int))
    robust, plain = (gi.glm("y ~ A * B", data, "binomial", cov_type=kind) for kind in ("HC0", "nonrobust"))
    for kind in (2, 3):
        expected = gi.anova(plain, type=kind, test="score").table.statistic
        assert_allclose(gi.anova(robust, type=kind).table.statistic, expected, 1e-4)
    measures = gi.additive_interaction(gi.glm("y ~ A * B", data, "binomial", cluster="g"), "A", "B").table
    assert_allclose(measures.p_value[1], measures.p_value[0], 1e-3)


def test_other_rows_keep_the_sandwich_and_adjustments_cover_all():
    fit = gi.glm("y ~ A * B", DATA, "binomial", cluster="g")
    alone = gi.glm("y ~ B", DATA[:60], "binomial", cluster="g")
    numbers = ["estimate", "std_error", "df", "p_value"]
    table = gi.compare(fit, "B", by="A", scale="link", adjust="mvt").table
    assert_allclose(table[numbers][:1], gi.compare(alone, "B", scale="link").table[numbers], 1e-6)
    pairs = gi.means(fit, ["A", "B"], scale="response").contrast("pairwise", adjust="mvt").table
    assert (pairs.p_adjusted >= pairs.p_value - 1e-3).all()
    assert gi.anova(fit).table.status.iloc[-1] == "separated"  # group b's outcomes are all alike


def drifting_panel():
    """Counts that wander within 24 units, of which the first three have none."""
    rng, unit, year = np.random.default_rng(0), np.arange(144) // 6, np.arange(144) % 6
    y = rng.poisson(np.exp(3 + rng.normal(0, 0.3, (24, 6)).cumsum(axis=1).ravel())) * (unit > 2)
    return pd.DataFrame({"y": y, "unit": unit, "year": year, "x": (year > 2) & (unit % 2 == 0), "B": unit % 3, "w": 7})


@pytest.mark.parametrize(
    "errors",
    [{"cluster": "unit"}, {"cluster": ["unit", "year"]}, {"cov_type": "HC3"}],
    ids=["one-way", "two-way", "HC3"],
)
def test_units_without_events_leave_the_tests_of_the_others(errors):
    panel = drifting_panel()
    whole, active = (gi.glm("y ~ x | unit + year", data, "poisson", **errors) for data in (panel, panel[18:]))
    for scale, numbers in (("response", ["df", "p_value"]), ("ratio", ["df", "p_value", "conf_low", "conf_high"])):
        table, expected = (gi.compare(fit, "x", scale=scale, average="observed").table for fit in (whole, active))
        assert table.status[0] == "separated"
        assert_allclose(table[numbers], expected[numbers], 1e-3)


def test_units_without_events_leave_the_tests_of_subgroups():
    panel = drifting_panel()
    whole, active = (
        gi.subgroups("y ~ x | unit + year", data, "x", "B", "poisson", cluster="unit").table
        for data in (panel, panel[18:])
    )
    numbers = whole.columns[whole.columns.str.match("p_|conf_")]
    assert_allclose(whole[numbers].astype(float), active[numbers].astype(float), 1e-3)


@pytest.mark.parametrize("link", ["logit", "identity"])
def test_a_small_cell_without_events_does_not_hide_effects_that_vary_by_cluster(link):
    rng, g, x = np.random.default_rng(1), np.arange(1200) // 60, np.arange(1200) % 2
    group = np.array(["a", "b", "c"])[np.digitize(np.arange(1200) % 60, [28, 56])]
    risk = stats.logistic.cdf((x - 0.5) * rng.normal(1, 3, 20)[g] * np.where(group == "a", 1, -1))
    y = (rng.random(1200) < risk) & ~((group == "c") & (x == 1))
    data = pd.DataFrame({"y": y.astype(int), "x": x, "B": group, "g": g})
    whole, regular = (
        gi.glm("y ~ x * B", each, "binomial", link=link, cluster="g") for each in (data, data[data.B != "c"])
    )
    plain = gi.glm("y ~ x * B", data, "binomial", link=link)
    model_based = gi.glm("y ~ x * B", data[data.B != "c"], "binomial", link=link)
    effect = gi.anova(model_based, test="wald").table.statistic[2] / gi.anova(regular).table.statistic[2]
    assert effect > 5
    term, score = gi.anova(whole).table.iloc[2], gi.anova(plain, test="score").table.iloc[2]
    assert term.statistic * term.df < score.statistic / (0.8 * effect)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_units_without_events_do_not_dilute_the_dispersion(family):
    panel = drifting_panel().assign(y=lambda data: data.y * (data.unit >= 12))
    whole, active = (gi.glm("y ~ x | unit + year", data, family) for data in (panel, panel[72:]))
    numbers = ["statistic", "df", "p_value"]
    assert_allclose(*(gi.compare(fit, "x", scale="link").table[numbers] for fit in (whole, active)), 1e-6)
    assert_allclose(*(gi.anova(fit).table.p_value for fit in (whole, active)), 1e-6)


@pytest.mark.parametrize("others_have_no_events", [False, True])
def test_a_zero_cell_in_one_cluster_says_why_it_has_no_interval(others_have_no_events):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"psu": np.arange(600) // 20, "A": rng.choice(["a", "b"], 600), "w": rng.uniform(1, 2, 600)})
    rows.loc[:9, "A"] = "c"
    rows["z"] = rng.binomial(1, 0.3, 600) * ~rows.A.isin(["b", "c"] if others_have_no_events else ["c"])
    with pytest.warns(gi.DesignWarning, match=r"All other estimates stand\."):  # a survey has no likelihood ratios
        fit = gi.glm("z ~ A", rows, "binomial", sampling_weights="w", cluster="psu")
    table = gi.means(fit, "A", scale="response").table
    assert table["conf_high"].isna().tolist() == [False, False, True]
    assert table["reason"].str.count("a single cluster, psu = 0").tolist() == [0, 0, 1]
