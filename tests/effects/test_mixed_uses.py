"""Models that use one variable in several ways, and the notes that keep their tables from being misread."""

import numpy as np
import pytest

import glminteract as gi
from tests.data import assert_same, fit_with, glm, make_data, quiet


def row(tests, term):
    return tests.table.set_index("term").loc[term]


def test_a_number_stays_a_number_beside_its_own_factor(data, fitter):
    data = data.assign(dose=data.g % 5 * 2.0, copy=data.g % 5 * 2.0)
    fit = fit_with(fitter, "k ~ C(dose) + B + B:dose", data, "poisson")
    expected = glm("k ~ C(dose) + B + B:copy", data, "poisson")
    with quiet():
        tests = gi.anova(fit)
    assert tests.table["df"].tolist()[1:] == [1, 1]
    assert_same(tests, gi.anova(expected), ["statistic", "df"], 1e-6)
    cell = {"dose": 4.0, "B": "v"}
    assert_same(gi.means(fit, at=cell), gi.means(expected, at=cell | {"copy": 4.0}), rtol=1e-6)


def test_a_factor_beside_its_number_tests_lack_of_fit(data):
    line, free = (glm(f"k ~ {terms}", data, "poisson") for terms in ("f", "factor(f)"))
    lack = row(gi.anova(glm("k ~ f + factor(f)", data, "poisson"), inference="classical"), "factor(f)")
    assert (lack["df"], lack["statistic"]) == (1, pytest.approx(line.deviance - free.deviance))


@pytest.mark.parametrize(("curve", "first"), [("x + I(x^2)", "x"), ("log(x) + I(log(x)^2)", "log(x)")])
def test_type_3_tests_a_curves_slope_at_the_mean(data, curve, first):
    fit = glm(f"z ~ A * ({curve})", data, "binomial")
    tests = gi.anova(fit, type=3, test="wald")
    slope, difference = gi.slopes(fit, "x", scale="link"), gi.interaction(fit, "A", "x", scale="link").joint_test()
    assert row(tests, first)["statistic"] == pytest.approx(slope.table["statistic"][0] ** 2)
    assert row(tests, f"A:{first}")["statistic"] == pytest.approx(difference.table["statistic"][0])
    assert "the first tests the slope at the mean" in " ".join(str(tests).split())


def test_type_3_of_a_quadratic_does_not_move_with_the_origin(data):
    fits = [glm("y ~ A * (x + I(x^2))", data.assign(x=data.x + shift)) for shift in (0, 40)]
    assert_same(*(gi.anova(fit, type=3) for fit in fits), ["statistic", "df"], 1e-6)


def test_type_3_of_an_outer_factor_is_the_same_however_its_inner_levels_are_named(data):
    unique = gi.anova(glm("y ~ A / S + x", data.assign(S=data.A + data.B)), type=3)
    assert_same(unique, gi.anova(glm("y ~ A / S + x", data.assign(S=data.B)), type=3), ["statistic", "df"])
    assert unique.table["df"].tolist() == [2, 1, 3]


def test_default_values_stay_where_a_transform_is_defined(data):
    data = data.assign(x=np.exp(3 * data.w))
    values = gi.means(glm("y ~ A * log(x)", data), "x").table["x"]
    assert data.x.mean() < data.x.std()
    np.testing.assert_allclose(values, [data.x.min(), data.x.mean(), data.x.mean() + data.x.std()])


DATA = make_data().assign(on=lambda d: (d.w > 0) * 1, narrow=lambda d: d.x.where(d.A != "c", 2 + d.x / 9))


@pytest.mark.parametrize(
    ("formula", "call", "note"),
    [
        ("hits / trials ~ A", gi.anova, "each is taken as one trial"),
        ("z ~ I(x > 2)", lambda fit: gi.means(fit, "x"), "x stands for I(x > 2)"),
        (
            "z ~ (x + I(x > 2)) * B",
            lambda fit: gi.interaction(fit, "x", "B"),
            "jumps of I(x > 2) are no part of a slope",
        ),
        ("z ~ on * x", lambda fit: gi.slopes(fit, "on"), "use gi.compare"),
        ("cbind(hits, misses) ~ A + x", lambda fit: gi.means(fit, "A", average="observed"), "counts for its trials"),
        ("z ~ A * narrow", lambda fit: gi.johnson_neyman(fit, "A", "narrow"), "narrow runs only from 2.1"),
    ],
)
def test_a_table_that_invites_a_wrong_reading_says_so(formula, call, note):
    assert note in " ".join(str(call(glm(formula, DATA, "binomial"))).split())


def test_proportions_with_their_trials_draw_no_note():
    assert "one trial" not in str(gi.anova(glm("hits / trials ~ A", DATA, "binomial", var_weights="trials")))
