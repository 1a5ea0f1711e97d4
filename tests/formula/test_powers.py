"""Raw powers of numbers far from zero give the answers of orthogonal ones."""

import numpy as np
import pytest

import glminteract as gi
from tests.data import assert_same, fit_with, glm

DAY = 86_400
RANGES = {"20 days in seconds": (1.7e9, 20 * DAY), "an hour": (1.7e9, 3600), "Julian": (2459000, 2), "BC": (-5e6, 3)}
BOTH = ["estimate", "std_error"]


def timed(data, start, span):
    u = (data.x - 1) / 4
    return data.assign(t=start + span * u, y=data.y + 9 * (u - 0.4) ** 3 * (data.A == "b") - 4 * u**2)


def assert_answers_agree(fit, expected, points, tolerance):
    for ask in (gi.means, lambda each, by, **options: gi.slopes(each, "t", by=by, **options)):
        one, other = (ask(each, ["A", "t"], at={"t": points}).table for each in (fit, expected))
        assert set(one["status"]) == {"ok"}
        assert ((one["estimate"] - other["estimate"]).abs() <= tolerance * other["std_error"]).all()
        np.testing.assert_allclose(one["std_error"], other["std_error"], rtol=tolerance)


@pytest.mark.parametrize("scale", RANGES)
@pytest.mark.parametrize(
    ("terms", "degree"),
    [
        ("t + I(t^2)", 2),
        ("t + I(t^2) + I(t^3)", 3),
        ("poly(t, 4, raw=TRUE)", 4),
        ("t + I(t * t) + t:I(t * t)", 3),
        ("I(t / 3600) + np.square(t / 3600) + I(-np.power(t, 3) / 6)", 3),
    ],
)
def test_raw_powers_give_the_answers_of_poly(data, scale, terms, degree):
    start, span = RANGES[scale]
    data = timed(data, start, span)
    fit, expected = gi.glm(f"y ~ A * ({terms})", data), gi.glm(f"y ~ A * poly(t, {degree})", data)
    assert_answers_agree(fit, expected, start + span * np.array([0.1, 0.5, 0.9]), 1e-6)
    np.testing.assert_allclose(fit.predict(data[:9]), expected.fittedvalues[:9], atol=1e-7)


def test_the_names_show_a_centre_only_where_raw_coefficients_cannot_hold_the_fit(data):
    julian = timed(data, 2459000, 2)
    fit = gi.glm("y ~ t + I(t^2)", julian)
    assert fit.params.index.tolist() == ["Intercept", "I(t - 2459001)", "I((t - 2459001) ** 2)"]
    np.testing.assert_allclose(fit.params, np.polyfit(julian.t - 2459001, julian.y, 2)[::-1])
    assert gi.design("~ t + I(t^2) + I(t^3)", timed(data, 1990, 30)).columns[1:] == ["t", "I(t ** 2)", "I(t ** 3)"]


@pytest.mark.parametrize("terms", ["t * u", "t + u + I(t * u)"])
def test_a_product_of_two_far_numbers_keeps_its_digits(data, terms):
    fit = gi.glm(f"y ~ {terms}", data.assign(t=data.x + 2459000, u=data.w + 2459000))
    assert_same(gi.interaction(fit, "t", "u"), gi.interaction(gi.glm("y ~ x * w", data), "x", "w"), BOTH, rtol=1e-6)


@pytest.mark.parametrize("terms", ["I(t^2) + I(t^3)", "t + log(t)", "t + sqrt(t)", "t + I(t^2 + t)", "t + A:I(t^2)"])
def test_curves_that_differ_only_by_rounding_are_refused(data, terms):
    with pytest.raises(gi.GlmInteractError, match=r"t lies so far from zero.*poly\(t, degree\)"):
        gi.glm(f"y ~ {terms}", timed(data, 2459000, 2))


@pytest.mark.parametrize("terms", ["I(t^3)", "t + floor(t)", "t + pmax(t, 2459001)", "log(t) * A"])
def test_far_numbers_that_keep_their_digits_are_fitted(data, terms):
    assert np.isfinite(gi.glm(f"y ~ {terms}", timed(data, 2459000, 2)).bse).all()


def test_many_responses_keep_the_curve(data):
    data = timed(data, 2459000, 2)
    values = data.y.to_numpy() + np.random.default_rng(0).normal(size=(20, len(data)))
    fits = (gi.fit_many(f"~ A * ({terms})", data, values) for terms in ("t + I(t^2)", "poly(t, 2)"))
    assert_same(*(gi.slopes(fit, "t", by="A") for fit in fits), BOTH, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:statsmodels did not find")
def test_a_statsmodels_fit_is_right_or_refused(engine, data):
    start, span = RANGES["20 days in seconds"]
    seconds = timed(data, start, span)
    fit = fit_with(engine, "y ~ A * (t + I(t**2) + I(t**3))", seconds)
    assert_answers_agree(fit, glm("y ~ A * poly(t, 3)", seconds), start + span * np.array([0.1, 0.5, 0.9]), 1e-3)
    with pytest.raises(gi.GlmInteractError, match="^t lies so far from zero.*gi.glm"):
        gi.means(fit_with(engine, "y ~ A * (t + I(t**2))", timed(data, 2459000, 2)), "A")
