"""Comparisons mean what they do in R, whatever holds the values."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi


@pytest.fixture
def data(data):
    week = data.g % 12
    return data.assign(
        week=week.astype(str),
        n=week,
        dose=(data.f / 10).astype("float32"),
        flag=data.x > 3,
        A2=pd.Categorical(data.A.where(data.w > 0, "b"), ["z", "c", "b", "a"]),
        day=(pd.Timestamp("2020") + pd.to_timedelta(week, "D")).astype(str),
    )


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("factor(f) == 2", "f == 2"),
        ("factor(f) == '2'", "f == 2"),
        ("2 != factor(f)", "f != 2"),
        ("f == '2'", "f == 2"),
        ("f %in% c('1', '3')", "f != 2"),
        ("factor(f) %in% c(1, 3, 7)", "f != 2"),
        ("f not in [1, 3]", "f == 2"),
        ("factor(A) != 'a'", "A != 'a'"),
        ("relevel(A, 'b') == 'b '", "A == 'b'"),
        ("A %in% 'a'", "A == 'a'"),
        ("factor(f, labels=c('lo', 'mid', 'hi')) == 'mid'", "f == 2"),
        ("factor(f) == 7 | z == 1", "z == 1"),
        ("factor(f) == factor(g)", "f == g"),
        ("factor(f) == g", "f == g"),
        ("np.equal(factor(f), 2)", "f == 2"),
        ("A == A2", "A == 'b' or w > 0"),
        ("ifelse(w > 0, 'up', 'down') == 'up'", "w > 0"),
        ("week == 10", "n == 10"),
        ("week %in% c(1, 10)", "n in (1, 10)"),
        ("week > 9", "n > 9"),
        ("'9' <= week", "n >= 9"),
        ("week < g", "n < g"),
        ("ordered(f) >= 2", "f >= 2"),
        ("ordered(A, levels=c('c', 'a', 'b')) < 'b'", "A != 'b'"),
        ("ordered(A) > A2", "A == 'c' and w <= 0"),
        ("dose == 0.1", "f == 1"),
        ("dose > 0.1", "f > 1"),
        ("dose %in% c(0.1, 0.3)", "f != 2"),
        ("flag == 'TRUE'", "flag"),
        ("flag == 1", "flag"),
        ("day >= '2020-01-10'", "n >= 9"),
        ("2 < x <= 4", "2 < x <= 4"),
    ],
)
def test_a_comparison_is_made_row_by_row(data, condition, expected):
    design = gi.design(f"~ 0 + ifelse({condition}, x, t) + I(x * ({condition}))", data)
    holds = data.eval(expected, engine="python")
    np.testing.assert_allclose(design.matrix, np.column_stack([data.x.where(holds, data.t), data.x * holds]))
    for row in range(3):
        np.testing.assert_allclose(design.transform(data[row : row + 1]), design.matrix[row : row + 1])


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("f == 'two'", "compares numbers with the text 'two'"),
        ("A", "its condition is text"),
        ("A > 'a'", "levels have no order"),
        ("ordered(A) > 'd'", "Unknown level 'd'"),
        ("ordered(A) > B", "different levels"),
    ],
)
def test_a_comparison_without_a_meaning_is_an_error(data, condition, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        gi.design(f"~ ifelse({condition}, x, t)", data)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_levels_that_are_integers_do_not_overflow(dtype):
    k = np.array([100, 120, 3, 4])
    matrix = gi.design("~ 0 + I(k - 5) + I(k * k) + I(k^12) + I(k^-1)", {"k": pd.Categorical(k.astype(dtype))}).matrix
    np.testing.assert_allclose(matrix.T, [k - 5, k * k, k**12.0, 1 / k])


@pytest.mark.parametrize("scored", ["A.map({'a': 1, 'b': 2, 'c': 4})", "A.apply(lambda a: 2 ** 'abc'.index(a))"])
def test_text_that_is_mapped_to_numbers_is_a_number(data, scored):
    fit, expected = gi.glm(f"y ~ {scored}", data), gi.glm("y ~ A", data.assign(A=data.A.map({"a": 1, "b": 2, "c": 4})))
    np.testing.assert_allclose(fit.params, expected.params)
    np.testing.assert_allclose(fit.predict({"A": ["c"]}), expected.predict({"A": [4]}))
