"""fit_many through the public functions."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from statsmodels.stats.multitest import multipletests

import glminteract as gi
from tests.data import assert_same, glm

SAMPLES = pd.DataFrame(
    {
        "group": np.repeat(list("abc"), 4),
        "side": list("uv") * 6,
        "age": np.arange(12.0) % 5,
        "subject": np.repeat(list("pqrstu"), 2),
    },
    index=[f"s{number}" for number in range(12)],
)


@pytest.fixture
def values():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(200, 12)) * np.sqrt(4 / rng.chisquare(4, (200, 1)))
    return pd.DataFrame(8 + noise, [f"g{number}" for number in range(200)], SAMPLES.index)


def pairs(fit):
    return gi.means(fit, "group").contrast()


@pytest.mark.parametrize("terms", ["group * side", "C(group, Sum) * age"])
def test_without_moderation_each_response_is_its_own_glm(values, terms):
    rng = np.random.default_rng(1)
    values, weights = values[:25].mask(rng.random((25, 12)) < 0.15), rng.uniform(0.2, 3, (25, 12))
    fit = gi.fit_many(f"~ {terms}", SAMPLES, values, weights=weights, moderate=False)
    other = terms.split()[-1]
    calls = [
        (lambda f: gi.interaction(f, "group", other), ["estimate", "std_error", "p_value", "conf_low"]),
        (lambda f: gi.anova(f), ["statistic", "df", "p_value"]),
        (lambda f: gi.anova(f, type=3), ["statistic", "df", "p_value"]),
    ]
    for place, (name, row) in enumerate(values.iterrows()):
        alone = glm(f"y ~ {terms}", SAMPLES.assign(y=row), var_weights=weights[place])
        # With gaps, the mean age differs between a response and the whole design.
        for call, columns in calls[: 3 - (other == "age")]:
            assert_same(call(fit).table.set_index("response").loc[[name]], call(alone), columns)


def test_for_one_contrast_f_is_t_squared(values):
    fit = gi.fit_many("~ side * age", SAMPLES, values, robust=True, trend=True)
    t = gi.interaction(fit, "side", "age")
    for f in (t.joint_test().table, gi.anova(fit).table.query("term == 'side:age'")):
        np.testing.assert_allclose(f["statistic"], t.table["statistic"] ** 2)
        np.testing.assert_allclose(f[["p_value", "p_adjusted"]], t.table[["p_value", "p_adjusted"]])


def test_the_table_has_bh_within_each_contrast_and_the_variances(values):
    fit = gi.fit_many("~ group", SAMPLES, values)
    table = pairs(fit).table.query("group == 'c - a'")
    np.testing.assert_allclose(table["p_adjusted"], multipletests(table["p_value"], method="fdr_bh")[1])
    np.testing.assert_allclose(table["mean"], values.mean(axis=1))
    np.testing.assert_allclose(
        table["variance_moderated"], (fit.prior.df * fit.prior.variance + 9 * table["variance"]) / (fit.prior.df + 9)
    )
    np.testing.assert_allclose(table["std_error"] ** 2, table["variance_moderated"] / 2)
    np.testing.assert_allclose(pairs(fit).exp(base=2).table["estimate"], 2 ** pairs(fit).table["estimate"])
    assert pairs(fit).top(3)["p_value"].tolist() == sorted(pairs(fit).table["p_value"])[:3]
    assert gi.anova(fit).top(1)["p_value"].iloc[0] == gi.anova(fit)["p_value"].min()
    assert pairs(fit).cov(response="g3").iloc[1, 1] == pytest.approx(table["std_error"].iloc[3] ** 2)


def test_a_blank_group_loses_only_its_own_contrasts(values):
    values.iloc[0, :4], values.iloc[1] = np.nan, np.nan
    table = pairs(gi.fit_many("~ group", SAMPLES, values)).table.set_index("response")
    assert table.loc["g0", "status"].tolist() == ["not_estimable", "not_estimable", "ok"]
    assert table.loc["g0", "estimate"].iloc[2] == pytest.approx(values.iloc[0, 8:].mean() - values.iloc[0, 4:8].mean())
    assert table.loc["g1", "estimate"].isna().all() and "no values" in table.loc["g1", "reason"].iloc[0]
    assert gi.anova(gi.fit_many("~ group", SAMPLES, values))["df"][:3].tolist() == [1, 0, 2]


def test_constant_responses_are_flagged_and_left_out_of_the_prior(values):
    expected = gi.fit_many("~ group", SAMPLES, values[40:]).prior
    values.iloc[:40] = 3.3
    fit = gi.fit_many("~ group", SAMPLES, values)
    assert (fit.prior.df, fit.prior.variance) == pytest.approx((expected.df, expected.variance))
    assert fit.responses["constant"].sum() == 40 and "Constant responses (40)" in repr(fit)
    for table in (pairs(fit).table, gi.anova(fit).table):
        assert table["p_value"][:40].isna().all() and table["reason"][0] == "the response is constant"


def test_equal_variances_and_few_responses(values):
    equal = values.iloc[[0] * 50].reset_index(drop=True).add(np.arange(50), axis=0)
    fit = gi.fit_many("~ group", SAMPLES, equal)
    assert fit.prior.df == np.inf and pairs(fit).table["df"][0] == 450
    two = gi.fit_many("~ group", SAMPLES, values[:2])
    assert two.prior is None and "No moderation" in repr(pairs(two))


def test_subjects_nested_in_groups_point_to_block(values):
    with pytest.warns(gi.DesignWarning, match="subject is nested in group"):
        fit = gi.fit_many("~ group + subject", SAMPLES, values)
    assert (
        pairs(fit).table["status"].eq("not_estimable").all()
        and pairs(fit).table["reason"][0] == "subject is nested in group"
    )
    assert 'block="subject"' in gi.audit(fit).findings[0].remedy
    assert pairs(gi.fit_many("~ group", SAMPLES, values, block="subject")).table["status"].eq("ok").all()


def test_samples_are_matched_by_label_in_any_container(values):
    expected = pairs(gi.fit_many("~ group", SAMPLES, values, weights=values.abs()))
    backwards = values.abs().iloc[::-1, ::-1]
    data = anndata.AnnData(
        sparse.csr_matrix(values.T),
        SAMPLES.astype({"group": object}),
        pd.DataFrame(index=values.index),
        layers={"log": values.T.to_numpy()},
    )
    for arguments, options in [
        ((SAMPLES[::-1], values.assign(spare=1.0)), {}),
        ((SAMPLES.reset_index(), values.astype("Float64")), {}),
        ((pl.from_pandas(SAMPLES.reset_index()), pl.from_pandas(values.reset_index())), {}),
        ((data,), {}),
        ((data,), {"layer": "log"}),
    ]:
        result = pairs(gi.fit_many("~ group", *arguments, weights=backwards, **options))
        assert_same(result, expected)
        assert result.table["response"].tolist() == expected.table["response"].tolist()
    assert_same(pairs(gi.fit_many("~ group", SAMPLES, values.to_numpy(), weights=values.abs().to_numpy())), expected)


def test_an_array_of_weights_is_laid_out_as_the_responses(values):
    values, weights = values[:12], np.random.default_rng(2).uniform(0.1, 9, (12, 12))
    expected = pairs(gi.fit_many("~ group", SAMPLES, values, weights=weights))
    data = anndata.AnnData(values.T.to_numpy(), SAMPLES, layers={"precision": weights.T})
    assert_same(pairs(gi.fit_many("~ group", SAMPLES[::-1], values, weights=weights)), expected)
    assert_same(pairs(gi.fit_many("~ group", data, weights="precision")), expected)
    assert_same(pairs(gi.fit_many("~ group", data, weights=data.layers["precision"])), expected)


def test_a_column_of_numbers_is_not_guessed_to_hold_the_ids(values):
    numbered = values.reset_index(drop=True).assign(entrez=range(700, 900))
    for responses in (numbered, numbered[::2]):
        with pytest.raises(gi.GlmInteractError, match=r"set_index\('entrez'\)"):
            gi.fit_many("~ group", SAMPLES, responses)
    assert gi.fit_many("~ group", SAMPLES, numbered.set_index("entrez")).responses.index[0] == 700


def test_a_column_of_text_names_the_responses_and_their_weights(values):
    expected = pairs(gi.fit_many("~ group", SAMPLES, values[::3], weights=values.abs()))
    responses, weights = (each.assign(gene=each.index).reset_index(drop=True) for each in (values, values.abs()[::-1]))
    result = pairs(gi.fit_many("~ group", SAMPLES, responses.iloc[list(range(0, 200, 3))], weights=weights))
    assert_same(result, expected)
    assert result.table["response"].tolist() == expected.table["response"].tolist()


def test_numbered_weights_are_not_guessed_onto_reordered_responses(values):
    numbered = values.reset_index(drop=True)
    with pytest.raises(gi.GlmInteractError, match=r"weights.to_numpy\(\)"):
        gi.fit_many("~ group", SAMPLES, numbered.sort_values("s0"), weights=numbered.abs())


def test_numbered_samples_are_matched_only_where_there_is_one_way(values):
    expected = pairs(gi.fit_many("~ group", SAMPLES[1:], values))
    sheet, numbered = SAMPLES.reset_index(drop=True).assign(id=range(1, 13)), values.set_axis(range(1, 13), axis=1)
    assert_same(
        pairs(gi.fit_many("~ group", sheet.astype({"id": str})[:0:-1].reset_index(drop=True), numbered)), expected
    )
    assert_same(
        pairs(gi.fit_many("~ group", sheet.assign(run=range(12, 0, -1))[1:].set_index("id"), numbered)), expected
    )
    for samples, responses, message in [
        (sheet, numbered, r"set_index\('id'\)"),
        (sheet[1:], numbered, "its index and its column 'id', which disagree"),
        (sheet.assign(run=range(12, 0, -1)), numbered, "its column 'id' and its column 'run'"),
        (sheet.sort_values("side"), pd.DataFrame(values.to_numpy()), "sort_index"),
    ]:
        with pytest.raises(gi.GlmInteractError, match=message):
            gi.fit_many("~ group", samples, responses)


def test_a_sample_without_weight_or_covariate_is_left_out(values):
    expected = pairs(gi.fit_many("~ group + age", SAMPLES[1:], values))
    assert_same(pairs(gi.fit_many("~ group + age", SAMPLES, values, weights=[np.nan] + [1] * 11)), expected)
    assert_same(pairs(gi.fit_many("~ group + age", SAMPLES.assign(age=SAMPLES.age.iloc[1:]), values)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: gi.fit_many("~ group", SAMPLES, y.T), "samples in its rows"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y.T.to_numpy()), "transpose"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y.iloc[:, 1:]), "no column for the samples 's0'"),
        (lambda y: gi.fit_many("~ group", SAMPLES.reset_index(drop=True), y), "Index the sample sheet"),
        (lambda y: gi.fit_many("~ group", SAMPLES.iloc[[0, 0, 5]], y), "listed twice"),
        (lambda y: gi.fit_many("~ group", SAMPLES, pd.concat([y, y], axis=1)), "several columns named"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y.iloc[0]), "must be a matrix"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y[:0]), "empty"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y.mask(y > 11, np.inf)), "hold inf"),
        (lambda y: gi.fit_many("~ group", SAMPLES), "matrix of responses"),
        (lambda y: gi.fit_many("~ group", SAMPLES[::4], y), "no residual df"),
        (lambda y: gi.fit_many("~ group + offset(age)", SAMPLES, y), "no offset"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y, correlation=0.3), "block="),
        (lambda y: gi.fit_many("~ group", SAMPLES, y, block="subject", correlation="0.3"), "must be a number"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y, weights=-y), "not negative"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y, weights=y[:5]), "responses' labels"),
        (lambda y: gi.fit_many("~ group", SAMPLES, y, weights=y[:5].to_numpy()), "one row to each"),
        (lambda y: gi.fit_many("~ group", SAMPLES[1:], y, weights=np.ones((200, 11))), r"responses', \(200, 12"),
        (lambda y: gi.fit_many("~ group", anndata.AnnData(y.T.to_numpy(), SAMPLES), layer="log"), "Unknown layer"),
        (lambda y: gi.means(gi.fit_many("~ group", SAMPLES, y), "group").contrast(adjust="tukey"), "across responses"),
        (lambda y: gi.means(gi.fit_many("~ group", SAMPLES, y), cov=np.eye(3)), "own covariance"),
        (lambda y: gi.means(gi.fit_many("~ group", SAMPLES, y)).cov(), "Choose one with response="),
        (lambda y: gi.anova(gi.fit_many("~ group", SAMPLES, y), test="lr"), "moderated F"),
    ],
)
def test_bad_input_is_explained(values, call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call(values)
