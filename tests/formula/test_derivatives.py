"""Slopes through transforms: exact where the expression allows, and by differences elsewhere."""

import numpy as np
import pytest

import glminteract as gi
from glminteract.formula.columns import derivatives
from tests.data import assert_same, glm

SMOOTH = [
    "I(x^3 - 2^x + x^w + 1 / x - w / x)",
    "I(+sqrt(x) * -exp(x / 3) + expm1(x) * np.square(x))",
    "I(log(x) + log2(x * t) + log10(x) + log1p(x) + log(x, 3))",
    "I(sin(x * w) + cos(x))",
    "I(abs(x - 3) + pmax(x, w + 3) * pmin(x, 4))",
    "ifelse(x > 3 & A == 'a', x^2 * w, t)",
    "cbind(x * w, t, log(x))",
    "I((x - x.mean()) / sd(x) * (A == 'a'))",
    "I(scale(x)^2 + center(x) + standardize(x * w))",
    "poly(log(x) + w, 3)",
    "poly(x, 2, raw=TRUE)",
    "bs(x * t, df=5)",
    "ns(x + w, 3, Boundary.knots=c(2, 4))",
    "as.numeric(x)",
]


def quotient(fit, rows, name, step):
    above, below = (fit(rows.assign(**{name: rows[name] + shift})) for shift in (step, -step))
    return (above - below) / (2 * step)


@pytest.mark.parametrize("term", SMOOTH)
def test_slopes_are_exact_and_equal_the_quotient_of_predictions(data, term, monkeypatch):
    monkeypatch.delattr(derivatives, "_Differences")
    fit, point = glm(f"y ~ A + t + w + {term}", data), data.loc[[5], ["A", "x", "w", "t"]]
    at = point.iloc[0].to_dict()
    slope = gi.slopes(fit, "x", at=at).table["estimate"][0]
    assert slope == pytest.approx(quotient(fit.predict, point, "x", 1e-5).item(), rel=1e-6)
    mixed = quotient(lambda rows: quotient(fit.predict, rows, "x", 1e-3), point, "w", 1e-3).item()
    assert gi.interaction(fit, "x", "w", at=at).table["estimate"][0] == pytest.approx(mixed, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize(
    ("opaque", "exact"),
    [
        ("I(np.asarray(x)^3 * w)", "I(x^3 * w)"),
        ("I(np.tanh(x) * w)", "I((1 - 2 / (exp(2 * x) + 1)) * w)"),
        ("I(np.multiply(x, x, dtype=float) * w)", "I(x^2 * w)"),
        ("I(np.clip(x, 0, 9) * w)", "I(x * w)"),
        ("I(two_faced(x) * w)", "I(x^2 * w)"),
    ],
)
def test_differences_stand_in_where_dual_numbers_cannot_go(data, opaque, exact):
    def two_faced(x):
        return x**2 if hasattr(x, "index") else x

    fits = [gi.glm(f"y ~ {term}", data, context={"two_faced": two_faced}) for term in (opaque, exact)]
    assert_same(*(gi.slopes(fit, "x", average="observed") for fit in fits), rtol=1e-6)
    assert_same(*(gi.interaction(fit, "x", "w") for fit in fits), rtol=1e-4)


def test_a_slope_is_right_beside_a_kink_far_from_zero(data):
    fit = glm("y ~ pmax(u - 1e12, 3)", data.assign(u=data.x + 1e12))
    slopes = gi.slopes(fit, "u", by="u", at={"u": [1e12 + 2.999, 1e12 + 3.001]}).table["estimate"]
    assert slopes.tolist() == pytest.approx([0, fit.params.iloc[1]])


def test_a_kink_has_the_mean_of_its_slopes_and_a_jump_has_none(data):
    for term in ("pmax(x, 3)", "bs(x, knots=3, degree=1)"):
        slopes = gi.slopes(glm(f"y ~ {term}", data), "x", by="x", at={"x": [2, 3, 4]}).table["estimate"]
        assert slopes[1] == pytest.approx((slopes[0] + slopes[2]) / 2)
    with pytest.raises(gi.GlmInteractError, match="no slope at x = 3"):
        gi.slopes(glm("y ~ I(x + (x > 3))", data), "x", at={"x": 3})


@pytest.mark.parametrize(
    ("term", "scores"),
    [
        ("as.numeric(visit)", {"2": 2, "4": 4, "12": 12}),
        ("as.integer(factor(visit))", {"2": 1, "4": 2, "12": 3}),
        ("log(as.numeric(visit))", {"first": 1, "second": 2, "third": 3}),
    ],
)
def test_a_factor_that_enters_as_a_number_has_slopes(data, term, scores):
    data["visit"] = np.array(list(scores))[data.f - 1]
    fit = glm(f"z ~ B * {term}", data, "binomial")
    plain = glm(f"z ~ B * {'log(v)' if 'log' in term else 'v'}", data.assign(v=data.visit.map(scores)), "binomial")
    assert_same(*(gi.slopes(each, x, by="B", average="observed") for each, x in ((fit, "visit"), (plain, "v"))))
    assert gi.means(fit, "visit", scale="link").table["visit"].tolist() == list(scores)
    if "log" not in term:
        assert_same(gi.slopes(fit, term, by="B", scale="link"), gi.slopes(plain, "v", by="B", scale="link"))


@pytest.mark.parametrize("terms", ["A + B:as.numeric(A)", "I(as.numeric(A) * (A == 'b'))", "np.tanh(as.numeric(A))"])
def test_a_factor_that_enters_otherwise_has_none(data, terms):
    with pytest.raises(gi.GlmInteractError, match="factor"):
        gi.slopes(glm(f"y ~ {terms}", data), "A")
