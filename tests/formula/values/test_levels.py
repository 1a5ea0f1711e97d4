"""Levels and missing values, however the data spell them."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from tests.data import assert_same, fit_with, glm


def every_other(column, change):
    return column.astype(object).where(np.arange(len(column)) % 2 == 0, column.map(change))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_weeks_held_as_text_are_in_numeric_order(fitter, data, dtype):
    weeks = data.g % 12 + 1
    if fitter != "gi" and dtype == "string":
        dtype = object  # the engines cannot read it
    text = gi.means(fit_with(fitter, "y ~ week", data.assign(week=weeks.astype(str).astype(dtype))), "week")
    assert text.table["week"].tolist() == [str(week) for week in range(1, 13)]
    numbers = gi.means(glm("y ~ factor(week)", data.assign(week=weeks)), "week")
    assert_same(text.contrast("consecutive"), numbers.contrast("consecutive"), ["estimate", "std_error"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["10", "-2", "1e2", "0.5", "-10"], ["-10", "-2", "0.5", "10", "1e2"]),
        (["X", "10", "2", "Y"], ["2", "10", "X", "Y"]),
        (["4", "2-3", "1"], ["1", "2-3", "4"]),
        (["g10", "g2", "g1"], ["g1", "g10", "g2"]),
        ([10, "2", "other"], [2, 10, "other"]),
        ([(2, "b"), (1, "a"), 3], [3, (1, "a"), (2, "b")]),
        (pd.Categorical(["2", "10", "1"], ["2", "10", "1"]), ["2", "10", "1"]),
        (pd.Categorical(["2", "10", "1"], ordered=True), ["1", "10", "2"]),
    ],
)
def test_the_order_of_levels(given, expected):
    design = gi.design("~ A", {"A": pd.Series(given).repeat(2)})
    assert design.blocks["A"].codings["A"].index.tolist() == expected


@pytest.mark.parametrize("blank", ["", " ", "\t", "\xa0", b""])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_blank_is_missing(data, blank, dtype):
    gaps = data.index % 7 == 0
    fit = glm("y ~ A * B", data.assign(A=data.A.mask(gaps, blank).astype(dtype)))
    assert_same(gi.means(fit, "B"), gi.means(glm("y ~ A * B", data[~gaps]), "B"))
    assert f"missing values: {gaps.sum()}" in repr(gi.design("~ A", data.assign(A=data.A.mask(gaps, blank))))
    assert fit.predict({"A": [blank, "a"], "B": ["u", "u"]}).isna().tolist() == [True, False]


@pytest.mark.parametrize("column", ["x", "y", "t", "g"])
def test_a_blank_among_numbers_is_missing(data, column):
    gaps, options = data.index % 7 == 0, {"var_weights": "t", "cluster": "g"}
    blank = data.assign(**{column: data[column].astype(object).mask(gaps, "")})
    assert_same(*(gi.slopes(glm("y ~ A * x", each, **options), "x") for each in (blank, data[~gaps])))


@pytest.mark.parametrize(
    "change", [lambda a: a + " ", lambda a: " " + a, lambda a: a + "\xa0", lambda a: "\ufeff" + a, str.encode]
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_what_cannot_be_seen_makes_no_level(data, change, dtype):
    untidy = data.assign(A=every_other(data.A, change).astype(dtype), g=every_other(data.g.astype(str), change))
    fit, clean = gi.glm("y ~ A * x", untidy, cluster="g"), gi.glm("y ~ A * x", data, cluster="g")
    assert_same(gi.slopes(fit, "x", by="A"), gi.slopes(clean, "x", by="A"))
    assert_same(gi.means(clean, at={"A": change("b")}), gi.means(clean, at={"A": "b"}))
    np.testing.assert_allclose(clean.predict(untidy), clean.fittedvalues)


def test_text_that_looks_alike_is_one_level():
    text = ["caf\u00e9", "cafe\u0301", "low dose", "low\xa0dose", "tea\0", "tea"]
    assert gi.design("~ A", {"A": text}).columns == ["Intercept", "A[T.low dose]", "A[T.tea]"]


@pytest.mark.parametrize("spelling", [str, lambda number: f" {number}.0", float])
def test_a_number_and_its_text_are_one_level_and_one_cluster(data, spelling):
    mixed = data.assign(f=every_other(data.f, spelling), g=every_other(data.g, spelling))
    fit, clean = (gi.glm("y ~ factor(f) * x", each, cluster="g") for each in (mixed, data))
    assert_same(gi.slopes(fit, "x", by="f"), gi.slopes(clean, "x", by="f"))
    np.testing.assert_allclose(clean.predict(mixed), clean.fittedvalues)
    text = gi.glm("y ~ f * x", data.assign(f=data.f.astype(str)))
    np.testing.assert_allclose(text.predict(data.astype({"f": float})), clean.fittedvalues)


def test_a_boolean_and_its_text_are_one_level(data):
    flag = data.x > 3
    fit = gi.glm("y ~ flag", data.assign(flag=every_other(flag, lambda value: str(value).upper())))
    assert_same(
        gi.means(fit, at={"flag": "true"}), gi.means(gi.glm("y ~ flag", data.assign(flag=flag)), at={"flag": True})
    )


def test_codes_that_look_different_are_not_found_for_each_other(data):
    fit = gi.glm("y ~ code", data.assign(code=data.A.map({"a": "1.1", "b": "1.2", "c": "2"})))
    with pytest.raises(gi.GlmInteractError, match="Unknown level of code '1.10'"):
        gi.means(fit, at={"code": "1.10"})


def test_many_responses_read_levels_and_blocks_alike(data):
    values = np.random.default_rng(0).normal(size=(20, len(data)))
    untidy = data.assign(A=every_other(data.A, lambda a: a + " "), g=every_other(data.g, str))
    fits = (gi.fit_many("~ A * B", each, values, block="g") for each in (untidy, data))
    assert_same(*(gi.interaction(fit, "A", "B") for fit in fits))


@pytest.mark.parametrize(
    ("odd", "message"), [("", "the blank '' as a level of A"), ("a ", "'a ?' and 'a ?' as different")]
)
@pytest.mark.parametrize("term", ["A", "C(A)"])
def test_a_statsmodels_fit_that_made_a_level_of_a_slip_is_refused(engine, data, odd, message, term):
    fit = fit_with(engine, f"y ~ {term} * x", data.assign(A=data.A.mask(data.index % 7 == 0, odd)))
    with pytest.raises(gi.GlmInteractError, match=message.replace("of A", "of")) as caught:
        gi.means(fit, "A")
    assert "has changed" not in str(caught.value)


def test_a_statsmodels_fit_with_padded_levels_is_read(engine, data):
    padded = data.assign(A=pd.Categorical(data.A + " ", ["a ", "b ", "c ", ""]))
    for frame in (padded, padded.astype({"A": object})):
        means = gi.means(fit_with(engine, "y ~ A * x", frame), "A")
        assert means.table["A"].tolist() == ["a", "b", "c"]
        assert_same(means, gi.means(glm("y ~ A * x", data), "A"), ["estimate", "std_error"])


@pytest.mark.parametrize(
    ("column", "odd", "message"),
    [
        ("A", "B", "'B' beside 'b'"),
        ("A", "NA", "holds 'NA'"),
        ("A", ".", r"holds '\.'"),
        ("A", "<NA>", "holds '<NA>'"),
        ("A", "#N/A", "holds '#N/A'"),
        ("A", "-", "holds '-'"),
        ("f", "1.0", "'1' beside '1.0'"),
        ("f", "3x", "'3x' among numbers"),
        ("g", "l2", "'l2' among numbers"),
    ],
)
def test_an_odd_level_is_named_and_kept(fitter, data, column, odd, message):
    data[column] = data[column].astype(str).mask(data.index < 6, odd).astype(object)
    with pytest.warns(gi.DesignWarning, match=message):
        fit = gi.glm(f"y ~ {column}", data) if fitter == "gi" else fit_with(fitter, f"y ~ {column}", data)
        means = gi.means(fit, column)
    assert odd in means.table[column].tolist()


def test_an_odd_cluster_is_named(data):
    with pytest.warns(gi.DesignWarning, match="cluster holds 'NA'"):
        gi.glm("y ~ x", data, cluster=data.g.astype(str).mask(data.g == 3, "NA"))


@pytest.mark.parametrize(
    "levels",
    [["None", "Na", "K"], ["+", "-", "0"], ["control", "10", "20"], pd.Categorical(["AA", "Aa", "aa"], ordered=True)],
)
def test_ordinary_levels_raise_no_warning(data, levels):
    assert len(gi.design("~ A", {"A": pd.Series(levels).iloc[data.f - 1]}).columns) == 3


@pytest.mark.parametrize("odd", ["<0.5", "n.d."])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ v", {}), ("v ~ A", {}), ("y ~ as.numeric(v)", {}), ("y ~ A", {"var_weights": "v"}), ("y ~ log(v)", {})],
)
def test_one_odd_cell_among_numbers_is_named(data, formula, options, odd, as_text):
    data["v"] = data.x.astype(str if as_text else object).mask(data.index == 200, odd)
    with pytest.raises(gi.GlmInteractError, match=odd):
        glm(formula, data, **options)


def test_numbers_held_as_text_are_refused_until_converted(data):
    for text in (data.x.astype(str), data.x.astype(str).str.replace(".", ",")):
        with pytest.raises(gi.GlmInteractError, match="numbers stored as text"):
            gi.glm("y ~ v", data.assign(v=text))
    with pytest.raises(gi.GlmInteractError, match="holds text or levels, such as '1'"):
        gi.glm("y ~ x", data, freq_weights=data.f.astype(str))
    converted = gi.glm("y ~ as.numeric(v)", data.assign(v=data.x.astype(str)))
    np.testing.assert_allclose(converted.params, gi.glm("y ~ x", data).params)


def test_measurements_that_are_partly_text_or_in_another_dress_are_refused(data):
    partly = data.x.astype(object).mask(data.index < 99, data.x.astype(str))
    bracketed = data.w.map(lambda w: f"({-w:.2f})" if w < 0 else f"{w:.2f}")
    for column in (partly, bracketed, data.x.map("{:.1f}%".format), data.x.map(lambda x: f"${1000 * x:,.0f}")):
        with pytest.raises(gi.GlmInteractError, match="numbers stored as text"):
            gi.glm("y ~ v", data.assign(v=column))


@pytest.mark.parametrize(
    "levels", [["1%", "2%", "8%"], ["1,5", "2,5", "9,5"], ["5 mg", "10 mg", "20 mg"], ["v1", "v2", "v10"]]
)
def test_levels_are_not_ranked_against_the_numbers_that_they_hold(levels):
    with pytest.raises(gi.GlmInteractError, match="would misstate"):
        gi.design("~ as.numeric(v)", {"v": levels})
    chosen = gi.design("~ as.numeric(factor(v, levels=order))", {"v": levels}, context={"order": levels})
    assert chosen.matrix.iloc[:, 1].tolist() == [1, 2, 3]
