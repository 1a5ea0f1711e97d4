"""Under block=, each response is tested on its own variances between and within the blocks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import glminteract as gi
from tests.data import assert_same

SUBJECT, TIME = np.divmod(np.arange(32), 4)
SHEET = pd.DataFrame({"group": SUBJECT // 4, "subject": SUBJECT, "time": TIME}).astype("category")


def draw(n_responses):
    rng = np.random.default_rng(0)
    between, within = np.sqrt(1 / rng.chisquare(4, (2, n_responses, 1)))
    return between * rng.normal(size=(n_responses, 8))[:, SUBJECT] + within * rng.normal(size=(n_responses, 32))


def test_without_moderation_the_tests_are_those_of_a_split_plot():
    values = draw(20)
    fit = gi.fit_many("~ group * time", SHEET, values, block="subject", moderate=False)
    means = values.reshape(-1, 2, 4, 4).mean(axis=3)
    between = stats.ttest_ind(means[:, 1], means[:, 0], axis=1)
    table = gi.compare(fit, "group").table
    np.testing.assert_allclose(table[["statistic", "df", "p_value"]].T, [between.statistic, between.df, between.pvalue])

    terms = gi.anova(fit).table
    np.testing.assert_allclose(terms.p_value[terms.term == "group"], between.pvalue)

    pairs = SHEET[TIME < 2].assign(time=pd.Categorical(TIME[TIME < 2]))
    fit = gi.fit_many("~ group * time", pairs, values[:, TIME < 2], block="subject", moderate=False)
    paired = gi.glm("y ~ subject + group * time", pairs.assign(y=values[0, TIME < 2]))
    columns = ["statistic", "df_resid", "p_value"]
    assert_same(gi.anova(fit, term="group:time").table.head(1), gi.anova(paired, term="group:time"), columns)


def test_the_tails_hold_where_one_correlation_does_not():
    fit = gi.fit_many("~ group * time", SHEET, draw(10_000), block="subject")
    default, classical = (gi.compare(fit, "group", inference=name).table for name in ("auto", "classical"))
    assert_same(default, classical, ["estimate"])
    assert (default.p_value < 0.002).mean() < 0.004 < 0.007 < (classical.p_value < 0.002).mean()


def test_with_gaps_and_weights_a_rows_test_is_its_joint_test_and_one_responses_own():
    rng, values = np.random.default_rng(1), draw(60)
    values[rng.random(values.shape) < 0.15], values[0], values[1], values[2, 16:] = np.nan, 3, np.nan, np.nan
    fit = gi.fit_many("~ group * time", SHEET, values, block="subject", weights=rng.uniform(0.5, 2, values.shape))
    result = gi.compare(fit, "group", at={"time": 0})
    assert result.table.status[:3].tolist() == ["fixed", "not_estimable", "not_estimable"]
    np.testing.assert_allclose(result.table.p_value, result.joint_test().table.p_value)
    assert (gi.compare(fit, "group", df=7).table.df.dropna() == 7).all()

    means = gi.means(fit, "group").table.query("response == 9")
    (bars,) = (
        each for each in fit.plot_genes([9], "group", ax=Figure()).axes[0].collections if each.get_gid() == "interval"
    )
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 1], means[["conf_low", "conf_high"]])


def test_blocks_that_the_design_uses_up_keep_the_one_variance():
    fit = gi.fit_many("~ group * time", SHEET, draw(20), block="group", correlation=0.3)
    assert_same(gi.compare(fit, "group"), gi.compare(fit, "group", inference="classical"))
