"""Codings against R's."""

import numpy as np
import pandas as pd
import patsy
import pytest

import glminteract as gi
from tests.data import assert_same, glm


def coding(term, levels):
    return gi.design(f"~ {term}", {"A": levels}).matrix.iloc[:, 1:]


def test_a_short_coding_is_completed_as_in_r(data):
    # contrasts(C(factor(1:3), c(-1, 0, 1)))
    expected = [[-1, 0.408248290464], [0, -0.816496580928], [1, 0.408248290464]]
    np.testing.assert_allclose(coding("C(A, c(-1, 0, 1))", list("abc")), expected)
    for given in ("c(-1, 0, 1)", "[[1], [0], [0]]", "contr.custom([[1], [0], [3]])", "{'up': [1, 2, 3]}"):
        assert_same(gi.means(glm(f"y ~ C(A, {given}) * B", data), "A"), gi.means(glm("y ~ A * B", data), "A"))


@pytest.mark.parametrize("term", ["C(A, contr.poly, 1)", "C(A, c(-1, 0, 1), how.many=1)"])
def test_fewer_columns_are_kept_when_asked_for(data, term):
    np.testing.assert_allclose(glm(f"y ~ {term}", data).fittedvalues, glm("y ~ as.numeric(A)", data).fittedvalues)


@pytest.mark.parametrize(
    ("given", "levels", "reference"),
    [
        ("contr.treatment(2)", [1, 2, 3], 2),  # formulaic's: a level
        ("contr.treatment(3)", [1, 2, 3], 1),  # R's: the number of levels
        ("contr.treatment(3, 2)", [0, 5, 7], 5),
        ("contr.treatment(n=3, base=3)", list("abc"), "c"),
        ("contr.treatment(c('a', 'b', 'c'), base=2)", list("abc"), "b"),
        ("contr.treatment(3, base='b')", list("abc"), "b"),
        ("contr.SAS", list("abc"), "c"),
        ("contr.SAS(3)", list("abc"), "c"),
        ("contr.SAS('b')", list("abc"), "b"),
    ],
)
def test_the_reference_is_the_one_named(given, levels, reference):
    columns = coding(f"C(A, {given})", levels)
    np.testing.assert_array_equal(columns, np.delete(np.eye(3), levels.index(reference), axis=1))
    assert [name.rpartition("[T.")[2] for name in columns] == [f"{level}]" for level in levels if level != reference]


@pytest.mark.parametrize("given", ["contr.poly([1, 2, 9])", "contr.poly(3, c(1, 2, 9))", "Poly([1, 2, 9])"])
def test_scores_are_kept(given):
    expected = patsy.Poly([1, 2, 9]).code_without_intercept(list("abc")).matrix
    np.testing.assert_allclose(coding(f"C(A, {given})", list("abc")), expected)


def test_formulaics_first_option_is_kept():
    np.testing.assert_array_equal(coding("C(A, contr.helmert(False))", list("abc")), [[2, 0], [-1, 1], [-1, -1]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("contr.treatment(2)", "Unknown reference level 2"),
        ("contr.treatment(3, base=0)", "from 1 to 3"),
        ("contr.sum(4)", "for 4 levels, but there are 3"),
        ("contr.sum('b')", "Cannot code"),
        ("contr.poly([1, 2])", "a different score for each"),
        ("contr.poly([1, 2, 2])", "a different score for each"),
        ("c(1, 1, 1)", "differ from each other and from a constant"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_an_error(given, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        coding(f"C(A, {given})", list("abc"))


@pytest.mark.parametrize("term", ["ordered(A)", "C(A, Poly)"])
@pytest.mark.parametrize("n_levels", [60, 120, 400])
def test_a_polynomial_coding_stays_orthogonal(term, n_levels):
    matrix = coding(term, np.arange(n_levels)).to_numpy()
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(n_levels - 1), atol=1e-12)
    np.testing.assert_allclose(matrix.sum(axis=0), 0, atol=1e-11)
    # Only polynomials of rising degree make the product with the scores tridiagonal.
    np.testing.assert_allclose(np.triu(matrix.T * np.arange(n_levels) @ matrix, 2), 0, atol=1e-9)


def test_an_ordered_factor_of_many_levels_fits_like_any_other():
    data = pd.DataFrame({"k": np.arange(360) % 120, "y": np.random.default_rng(0).normal(size=360)})
    assert_same(*(gi.means(gi.glm(f"y ~ {wrapper}(k)", data), "k") for wrapper in ("ordered", "factor")))


def test_a_polynomial_of_high_degree_is_quick_and_orthonormal(data):
    matrix = gi.design("~ 0 + poly(x, 30)", data).matrix.to_numpy()
    np.testing.assert_allclose(matrix.T @ matrix, np.eye(30), atol=1e-9)
    with pytest.raises(gi.GlmInteractError, match="needs more than 3 different values"):
        gi.design("~ poly(f, 3)", data)
