"""With three samples or more in a block, each comparison is judged by its own variation from block to block."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import glminteract as gi
from tests.data import assert_same

SUBJECT, TIME = np.divmod(np.arange(40), 5)
SHEET = pd.DataFrame({"group": SUBJECT // 4, "subject": SUBJECT, "visit": TIME}).astype("category").assign(time=TIME)
BLOCKED = {"formula": "~ group * time", "block": "subject"}
NESTED = {"formula": "~ group / subject + group * time"}


def draw(n_responses, slopes=1.0):
    rng = np.random.default_rng(0)
    levels, own_slopes = rng.normal(size=(2, n_responses, 8))[..., SUBJECT]
    noise = levels + slopes * rng.lognormal(-0.5, 0.6, (n_responses, 1)) * own_slopes * TIME
    return (noise + rng.normal(size=noise.shape)) / np.sqrt(rng.chisquare(4, (n_responses, 1)))


def fit(values, formula, **options):
    return gi.fit_many(formula, SHEET, values, **options)


def slope_test(fitted, **options):
    return gi.interaction(fitted, "group", "time", average="observed", **options)


@pytest.mark.parametrize("model", [BLOCKED, NESTED])
def test_without_moderation_slopes_get_the_t_test_of_the_subjects_own(model):
    values = draw(20)
    slopes = values.reshape(-1, 2, 4, 5) @ (np.arange(5) - 2)
    expected = stats.ttest_ind(slopes[:, 1], slopes[:, 0], axis=1)
    table = slope_test(fit(values, **model, moderate=False)).table
    np.testing.assert_allclose(table[["statistic", "df"]].T, [expected.statistic, expected.df])


def test_without_moderation_a_term_gets_the_test_of_huynh_and_feldt():
    values = draw(20)
    cells = values.reshape(-1, 2, 4, 5) - values.reshape(-1, 2, 4, 5).mean(axis=3, keepdims=True)
    means = cells.mean(axis=2, keepdims=True)
    products = np.einsum("gaij,gaik->gjk", cells - means, cells - means)
    trace = np.trace(products, axis1=1, axis2=2)
    f = 2 * np.sum((means[:, 1] - means[:, 0]) ** 2, axis=(1, 2)) / (trace / 6)
    box = trace**2 / np.sum(products**2, axis=(1, 2))
    df = np.minimum((7 * box - 2) / (6 - box), 4)

    table = gi.anova(fit(values, "~ group * visit", block="subject", moderate=False), term="group:visit").table
    assert (table.df == 4).all()
    np.testing.assert_allclose(table[["df_resid", "p_value"]].T, [6 * df, stats.f.sf(f, df, 6 * df)])


@pytest.mark.parametrize("model", [BLOCKED, NESTED])
def test_the_level_holds_where_subjects_have_their_own_slopes(model):
    fitted = fit(draw(5_000), **model)
    default, classical = (slope_test(fitted, inference=name).table for name in ("auto", "classical"))
    assert_same(default, classical, ["estimate"])
    assert 0.04 < (default.p_value < 0.05).mean() < 0.06
    assert (default.p_value < 0.001).mean() < 0.002 < 0.02 < (classical.p_value < 0.001).mean()


def test_where_pooling_is_right_its_errors_and_df_return():
    fitted = fit(draw(20_000, slopes=0), **NESTED)
    default, classical = (slope_test(fitted, inference=name).table for name in ("auto", "classical"))
    np.testing.assert_allclose(default.std_error, classical.std_error, rtol=0.05)
    np.testing.assert_allclose(default.df, classical.df, rtol=0.15)


def test_a_result_depends_on_neither_the_other_rows_nor_the_coding():
    rng, values = np.random.default_rng(1), draw(60)
    values[rng.random(values.shape) < 0.1], values[0, (TIME == 4) & (SUBJECT < 4)] = np.nan, np.nan
    options = {"block": "subject", "weights": rng.uniform(0.5, 2, values.shape), "sample_weights": True}
    fitted = fit(values, "~ group * visit", **options)
    together = gi.compare(fitted, "group", by="visit").table.query("visit == 3")
    alone = gi.compare(fitted, "group", at={"visit": 3}).table
    np.testing.assert_allclose(together[["std_error", "df"]], alone[["std_error", "df"]])

    terms = gi.anova(fitted).table
    reverse = SHEET.assign(visit=SHEET.visit.cat.reorder_categories([4, 2, 3, 0, 1]))
    recoded = gi.anova(gi.fit_many("~ group * visit", reverse, values, **options)).table
    np.testing.assert_allclose(terms.p_value, recoded.p_value, rtol=1e-6)
    joint = gi.interaction(fitted, "group", "visit").joint_test().table
    np.testing.assert_allclose(terms.p_value[terms.term == "group:visit"], joint.p_value, rtol=1e-6)


def test_a_response_without_values_says_so():
    values = draw(5)
    values[0] = np.nan
    assert slope_test(fit(values, **BLOCKED)).table.reason[0] == "the response has no values in any sample"
