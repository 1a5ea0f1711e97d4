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
    robust, plain = (gi.glm("y ~ A", DATA, "binomial", cov_type=kind) for kind in ("HC1", "nonrobust"))
    table = gi.compare(robust, "A").table
    assert_allclose(table.statistic**2, PEARSON, 1e-5)
    assert_allclose(table.conf_high, gi.compare(plain, "A").table.conf_high, 0.02)  # on t, for the normal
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
    assert_allclose([row.df, term.df_resid], 10)
    assert_allclose(term.p_value, row.p_value, 1e-4)
    assert_allclose(result.test(null=row.conf_high).table.p_value, 0.05, 1e-4)
    assert "score statistic over a design effect" in " ".join(str(result).split())


@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_a_gee_agrees_with_clusters():
    fit = smf.gee("y ~ A", "g", DATA, family=sm.families.Binomial()).fit()
    row = gi.compare(fit, "A", scale="link").table.iloc[0]
    assert_allclose([row.statistic**2, row.df], [PEARSON / EFFECT, 10], 1e-4)


def test_sampling_weights_give_the_variance_of_a_difference_of_weighted_means():
    data = DATA.assign(w=DATA.w.where(DATA.y == 0, 2.5))  # events a little light, so the sandwich shows nothing more
    risk = np.average(data.y, weights=data.w)
    variance = risk * (1 - risk) * sum((w**2).sum() / w.sum() ** 2 for _, w in data.groupby("A").w)
    table = gi.compare(gi.glm("y ~ A", data, "binomial", sampling_weights="w"), "A").table
    assert_allclose(table.statistic, -np.average(data.y[:60], weights=data.w[:60]) / np.sqrt(variance), 1e-5)


def test_each_clusters_total_agrees_with_its_rows():
    totals = DATA.groupby(["g", "A"]).y.sum().reset_index()
    row = gi.compare(gi.glm("cbind(y, 10 - y) ~ A", totals, "binomial", cluster="g"), "A").table.iloc[0]
    assert_allclose([row.statistic**2, row.df], [PEARSON / EFFECT, 10], 1e-5)


def test_counts_have_their_exposures_and_their_dispersion():
    data = DATA.groupby(["g", "A"]).agg(y=("y", "sum"), t=("w", "sum")).reset_index()
    events, exposure = data.y[:6], data.t[:6]
    fitted = exposure * 12 / exposure.sum()
    dispersion = np.sum((events - fitted) ** 2 / fitted) / np.sum(events / fitted)
    expected = 12 * data.t[6:].sum() / exposure.sum() / dispersion
    table = gi.compare(gi.glm("y ~ A", data, "poisson", exposure="t", cov_type="HC1"), "A", scale="link").table
    assert_allclose(table.statistic**2, expected, 1e-5)


def test_a_separated_group_in_one_cluster_has_no_test():
    fit = gi.glm("y ~ A", DATA.assign(g=np.minimum(DATA.g, 6)), "binomial", cluster="g")
    assert gi.compare(fit, "A").table.p_value.isna().all()
    assert "single cluster, g = 6" in gi.anova(fit).table.reason[0]


def test_terms_get_the_likelihoods_score_tests_if_the_design_has_no_effect():
    data = DATA.assign(y=DATA.y.where((DATA.A == "a") | (DATA.B == "u"), np.arange(120) % 8 == 1).astype(int))
    robust, plain = (gi.glm("y ~ A * B", data, "binomial", cov_type=kind) for kind in ("HC1", "nonrobust"))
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
