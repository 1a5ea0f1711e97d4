"""The rule by which the default chooses its tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

import glminteract as gi
from glminteract.inference.likelihood import columns, constrained
from tests.inference.likelihood.oracles import RESULTS, cells, expanded, quiet_glm, table_fit, with_covariate


def effects(fit, inference="auto", **options):
    return gi.compare(fit, "arm", inference=inference, **{"scale": "response", **options}).table


@pytest.mark.parametrize("link", ["logit", "probit", "identity"])
@pytest.mark.parametrize(("trials", "chosen"), [(198, "score"), (204, "classical")])
def test_the_threshold_is_a_hundred_effective_events(trials, chosen, link):
    fit = table_fit([trials // 2 - 5, trials // 2 + 5], trials, link=link)  # twice n p (1 - p) is 98.7, or 101.8
    assert effects(fit).equals(effects(fit, chosen))
    assert not effects(fit, "score").equals(effects(fit, "classical"))


def test_link_scale_rows_and_means_keep_walds_tests():
    fit = table_fit([2, 7, 3, 5], 10)
    assert gi.means(fit, ["arm", "site"]).table.equals(gi.means(fit, ["arm", "site"], inference="classical").table)
    assert effects(fit, scale="link").equals(effects(fit, "classical", scale="link"))


def test_the_choice_depends_on_neither_coding_nor_units_nor_order_nor_grouping():
    table = cells([2, 7, 300, 340, 0, 5], [10, 12, 700, 700, 9, 11]).assign(x=[0.0, 1, 0, 1, 1, 0])
    rows = expanded(table).sample(frac=1, random_state=0)
    fits = [
        quiet_glm("cbind(y, n - y) ~ arm * site", table, "binomial"),
        quiet_glm("y ~ C(arm, Sum) * C(site, Helmert)", rows, "binomial"),
        quiet_glm("y ~ arm * site", rows.assign(arm=1e6 + 50.0 * (rows["arm"] == "t")), "binomial"),
    ]
    expected = effects(fits[0], by="site")
    assert_allclose(expected[RESULTS].iloc[1], effects(fits[0], "classical", by="site")[RESULTS].iloc[1])
    for fit in fits[1:]:
        assert_allclose(effects(fit, by="site")[RESULTS], expected[RESULTS], rtol=1e-5)
        assert_allclose(sorted(gi.anova(fit)["statistic"]), sorted(gi.anova(fits[0])["statistic"]), rtol=1e-6)


def test_a_large_sample_keeps_its_numbers_beside_a_tiny_cell(monkeypatch):
    data = with_covariate(40_000).assign(site="big")
    data.loc[:11, "site"] = "tiny"
    monkeypatch.setattr(columns, "_MOST_PRODUCTS", 200_000)  # so that the big site stands as a quadratic
    fit = gi.glm("y ~ arm * site + x", data, "binomial")
    table = effects(fit, by="site")
    assert table[:1].equals(effects(fit, "classical", by="site")[:1])
    assert_allclose(table[RESULTS][1:], effects(fit, "score", at={"site": "tiny"})[RESULTS], rtol=1e-4)


def test_a_table_too_large_for_score_tests_says_so(monkeypatch):
    monkeypatch.setattr(constrained, "_MOST_WORK", 1)
    fit = table_fit([2, 7, 0, 5], 10)
    effect = gi.compare(fit, "arm", by="site", scale="response")
    assert effect.table.equals(effects(fit, "classical", by="site"))
    assert 'inference="score"' in str(effect)


def test_the_score_test_of_a_term_is_raos():
    data = with_covariate(80, "poisson")
    fit = gi.glm("y ~ arm * x", data, "poisson")
    arm = (data["arm"] == "t").to_numpy(float)
    small = sm.GLM(data["y"], np.column_stack([np.ones(80), arm, data["x"]]), sm.families.Poisson()).fit(tol=1e-12)
    expected = small.score_test(exog_extra=(arm * data["x"]).to_numpy()[:, None])[0]
    for options in ({"test": "score"}, {"inference": "score"}, {"test": "score", "type": 3}, {}):
        assert_allclose(gi.anova(fit, term="arm:x", **options).table["statistic"], np.ravel(expected), rtol=1e-6)


def test_only_terms_with_few_events_get_the_score_test():
    fit = table_fit([300, 340, 2, 7], [700, 700, 10, 10])
    default, ratio, score = (gi.anova(fit, test=test) for test in (None, "lr", "score"))
    assert default["statistic"].tolist() == [ratio["statistic"][0], *score["statistic"][1:]]
    assert "Score chi-square for site and arm:site" in str(default).replace(", ", " and ")
    wald = gi.anova(fit, test="wald").table
    assert wald.equals(gi.anova(fit, test="wald", inference="classical").table)


@pytest.mark.parametrize("test", [None, "lr", "score"])
def test_a_stratum_where_everyone_improved_adds_no_df(test):
    events = [6, 14, 11, 9, 20, 20]
    fit, without = table_fit(events, 20), table_fit(events[:4], 20)
    row, expected = (gi.anova(each, term="arm:site", test=test).table for each in (fit, without))
    assert_allclose(row[["statistic", "df", "p_value"]], expected[["statistic", "df", "p_value"]], rtol=1e-6)
    assert gi.anova(fit, term="arm:site", test=test, inference="classical").table["df"][0] == 2


def test_a_term_that_only_such_a_stratum_could_show_has_no_test():
    row = gi.anova(table_fit([6, 14, 20, 20], 20), term="arm:site").table.iloc[0]
    assert (row["df"], row["status"]) == (0, "separated")


def counts(shape, rows=6, seed=1):
    rng = np.random.default_rng(seed)
    data = cells([0] * 4, 30).loc[np.repeat(range(4), rows)].reset_index(drop=True)
    return data.assign(y=rng.poisson(rng.gamma(shape, 8 / shape, len(data))).clip(max=30))


@pytest.mark.parametrize(("response", "family"), [("y", "poisson"), ("cbind(y, n - y)", "binomial")])
def test_overdispersed_counts_get_the_quasi_familys_results(response, family):
    fit, quasi = (gi.glm(f"{response} ~ arm * site", counts(1.5), each) for each in (family, f"quasi{family}"))
    for question in (gi.anova, lambda fit, **options: gi.interaction(fit, "arm", "site", **options)):
        pd.testing.assert_frame_equal(question(fit).table, question(quasi).table)
        assert "too small" not in " ".join(str(question(fit)).split())
        assert "quasi-likelihood" in str(question(fit))
        assert "too small" in " ".join(str(question(fit, inference="classical")).split())


def test_single_events_with_their_exposures_cast_no_doubt():
    rng = np.random.default_rng(0)
    time = rng.exponential(1, 600)
    data = pd.DataFrame({"arm": np.resize(["c", "t"], 600), "y": time < 2, "time": time.clip(max=2)})
    fit = gi.glm("y ~ arm", data, "poisson", exposure="time")
    assert fit.pearson_chi2 > 2 * fit.df_resid
    assert effects(fit, scale="link").equals(effects(fit, "classical", scale="link"))


def test_a_table_that_fits_poorly_is_treated_as_its_rows():
    table = cells([10, 20, 20, 14, 15, 22], 40)
    grouped = gi.glm("cbind(y, n - y) ~ arm + site", table, "binomial")
    assert 0.001 < stats.chi2.sf(grouped.pearson_chi2, 2) < 0.1
    rows = gi.glm("y ~ arm + site", expanded(table), "binomial")
    assert_allclose(effects(grouped)[RESULTS], effects(rows)[RESULTS], rtol=1e-6)


def test_a_small_negative_binomial_has_cox_reid_errors_and_t():
    data = counts(2)
    means = data.groupby(["arm", "site"])["y"].transform("mean")
    cell_means = data.groupby(["arm", "site"])["y"].mean()

    def informations(alpha):
        return 6 * cell_means / (1 + alpha * cell_means)

    def loss(alpha):
        height = stats.nbinom.logpmf(data["y"], 1 / alpha, 1 / (1 + alpha * means)).sum()
        return np.log(informations(alpha)).sum() / 2 - height

    alpha = optimize.minimize_scalar(loss, bounds=(0.01, 5), options={"xatol": 1e-9}).x
    fit = gi.glm("y ~ arm * site", data, "negativebinomial")
    row = gi.interaction(fit, "arm", "site").table.iloc[0]
    assert (row["std_error"], row["df"]) == pytest.approx((np.sqrt(np.sum(1 / informations(alpha))), 20), rel=1e-5)
    assert gi.anova(fit).table["df_resid"].tolist() == [20] * 3


def test_a_zero_cell_of_a_negative_binomial_without_overdispersion_is_bounded_as_a_poisson():
    data = pd.DataFrame({"arm": np.repeat(["c", "t"], 5), "y": [0, 0, 0, 0, 0, 4, 5, 4, 5, 4]})
    table = gi.means(quiet_glm("y ~ arm", data, "negativebinomial"), "arm", scale="response").table
    assert table["conf_high"][0] == pytest.approx(stats.t.isf(0.025, 4) ** 2 / 5, rel=1e-5)  # zeros show no variance


def test_a_large_negative_binomial_keeps_its_numbers():
    fit = gi.glm("y ~ arm * site", counts(2, rows=150), "negativebinomial")
    assert effects(fit).equals(effects(fit, "classical"))
    assert gi.anova(fit).table.equals(gi.anova(fit, inference="classical").table)
