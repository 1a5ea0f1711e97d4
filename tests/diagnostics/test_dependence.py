"""Columns computed before the fit are found, however they were stored, and nothing else is."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from glminteract.diagnostics.dependence import find_dependences
from glminteract.formula.learning.frame import model_frame
from tests.data import make_data, public


def rows_of(formula, data):
    return model_frame(formula, data).rows


def found(formula, data):
    return [(each.phrase, each.term) for each in find_dependences(rows_of(formula, data))]


def scaled(values):
    return (values - values.mean()) / values.std()


MADE = [
    (lambda d: d.x**2, "x squared", "I(x^2)"),
    (lambda d: d.w**3, "w cubed", "I(w^3)"),
    (lambda d: d.f**2, "f squared", "I(f^2)"),
    (lambda d: d.x**2 / 7, "x squared, rescaled", "I(x^2)"),
    (lambda d: (d.x - d.x.mean()) ** 2, "x, centred and squared", "I(center(x)^2)"),
    (lambda d: scaled(d.x) ** 2, "a quadratic in x", "poly(x, 2)"),
    (lambda d: (d.x - 2) ** 3, "a cubic in x", "poly(x, 3)"),
    (lambda d: d.x**1.5, "x to the power 1.5", "I(x^1.5)"),
    (lambda d: np.log(d.x), "the log of x", "log(x)"),
    (lambda d: np.log10(d.x), "the log of x to base 10", "log10(x)"),
    (lambda d: scaled(np.log(d.x)), "the log of x, rescaled", "log(x)"),
    (lambda d: np.log1p(d.g), "the log of 1 + g", "log1p(g)"),
    (lambda d: np.sqrt(d.g), "the square root of g", "sqrt(g)"),
    (lambda d: np.exp(d.w), "the exponential of w", "exp(w)"),
    (lambda d: 1 / d.t, "the reciprocal of t", "I(1 / t)"),
    (lambda d: d.x * d.w, "x times w", "x:w"),
    (lambda d: d.w / d.t, "w divided by t", "I(w / t)"),
    (lambda d: 100 * d.x / d.t, "x divided by t, rescaled", "I(x / t)"),
    (lambda d: scaled(d.x) * scaled(d.t), "x times t, rescaled", "x * t"),
    (lambda d: d.x * d.z, "x times z", "x:z"),
    (lambda d: d.z * d.post, "z times post", "z:post"),
    (lambda d: d.x * (d.A == "b"), "x where A = b, and 0 elsewhere", "A * x"),
    (lambda d: d.z * (d.A == "c"), "z where A = c, and 0 elsewhere", "A * z"),
    (lambda d: scaled(d.x) * (d.A == "b"), "x, rescaled where A = b, and 0 elsewhere", "A * x"),
    (lambda d: (d.B == "v") * d.old * 1.0, "the indicator of old = True where B = v, and 0 elsewhere", "B * old"),
    (lambda d: np.maximum(d.x - 3, 0), "a spline in x", "ns(x, df=4)"),
    (lambda d: np.maximum(d.x - 2, 0) ** 3 - 2 * np.maximum(d.x - 3, 0) ** 3, "a spline in x", "ns(x, df=4)"),
]
STORED = {
    "as computed": lambda values: values,
    "float32": lambda values: values.astype("float32"),
    "four decimals": lambda values: values.round(4),
    "five digits": lambda values: values.map(lambda value: float(f"{value:.5g}")),
}
ALL = "A + B + old + x + w + t + g + f + z + post"


@pytest.fixture(scope="module")
def base():
    return make_data().assign(post=lambda d: d.index % 2, old=lambda d: d.trials > 8)


@pytest.mark.parametrize(("make", "phrase", "term"), MADE, ids=[phrase for _, phrase, _ in MADE])
def test_a_computed_column_is_found_however_it_was_stored(base, make, phrase, term):
    data = base.assign(v=make(base))
    for seed, (how, store) in enumerate(STORED.items()):
        stored = data.assign(**{name: store(data[name]) for name in "xwtv"}).sample(frac=1, random_state=seed)
        assert found(f"{ALL} + v", stored) == [(f"v is {phrase}", term)], how
    assert rows_of(term, data).design.columns


def test_one_row_that_breaks_a_relation_clears_it_wherever_it_stands(base):
    for row in (0, 101, 239):
        for make in (lambda d: d.x**2, lambda d: d.x * d.w, lambda d: d.x * (d.A == "b")):
            data = base.assign(v=make(base))
            data.loc[row, "v"] += 0.05
            assert found(f"{ALL} + v", data) == []


def test_a_rare_product_is_found_in_any_order():
    data = make_data(n=5000).assign(a=lambda d: (d.index < 12) * 1, b=lambda d: d.index % 2)
    data = data.assign(ab=data.a * data.b, ax=data.a * data.x)
    for rows in (data, data[::-1], data.sort_values("x")):
        assert found("a + b + x + ab + ax", rows) == [("ab is a times b", "a:b"), ("ax is a times x", "a:x")]


def test_names_pick_the_dependences_and_the_computed_member(base):
    data = base.assign(x2=base.x**2, x3=base.x**3, log_t=np.log(base.t)).rename(columns={"t": "my t"})
    rows = rows_of("x2 + x + x3 + `my t` + log_t + w", data)
    assert [(each.variable, each.inputs) for each in find_dependences(rows, ["x"])] == [("x2", ("x",)), ("x3", ("x",))]
    assert [each.term for each in find_dependences(rows, ["log_t"])] == ["log(`my t`)"]
    assert find_dependences(rows, ["w"]) == []
    assert find_dependences(rows)[0] is find_dependences(rows)[0]


def test_a_copy_counts_only_where_the_rank_cannot_see_it(base):
    data = base.assign(xc=base.x - 3)
    assert found("A * x + I(xc^2)", data) == [("xc is x, rescaled", "x")]
    for noise in 10.0 ** -np.arange(2, 12, 0.5):
        assert found("x + xc", data.assign(xc=data.xc + noise * data.w)) == []


def test_the_audit_advises_the_term_to_write(base):
    audit = gi.audit("y ~ x + x2", base.assign(x2=base.x**2))
    (advice,) = audit.findings
    assert audit.ok and advice.kind == "computed_column" and advice.message.startswith("x2 is x squared. ")
    assert advice.remedy == "Write I(x^2) in place of x2."


def test_years_and_their_squares_are_told_from_a_line(base):
    data = base.assign(year=1990 + base.g, year2=(1990 + base.g) ** 2)
    assert found("year + year2", data) == [("year2 is year squared", "I(year^2)")]


@pytest.mark.parametrize("name", ["mtcars", "boston", "birthwt", "prestige", "epil", "slid"])
def test_measured_columns_raise_no_alarm(name):
    numbers = public(name).select_dtypes("number").drop(columns=["lbase", "lage"], errors="ignore")
    assert found("~ .", numbers) == []


def test_close_or_scarce_values_raise_no_alarm():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(50, 10, 300), rng.integers(1, 4, (2, 300))
    codes[:, :9] = 999
    level = rng.integers(4, size=300)
    tables = [
        {"x": x, "noisy": x**2 + rng.normal(size=300), "again": x + rng.normal(0, 0.01, 300)},
        {"age": np.floor(x), "later": np.floor(x + 0.5)},
        {"one": codes[0], "other": codes[1]},
        {"dose": level, "price": rng.normal(size=4)[level], "high": (level % 3 == 0) * 1},
        {f"level{code}": (level == code) * 1 for code in range(4)},
        {f"rare{place}": rng.binomial(1, 0.02, 300) for place in range(30)},
        {"x": x, "spent": (x > 50) * rng.gamma(2, size=300), "constant": np.ones(300)},
        *({name: rng.normal(size=n).round(1) for name in "abcdef"} for n in (3, 5, 6, 7, 8, 10)),
    ]
    for table in tables:
        assert found("~ .", pd.DataFrame(table)) == [], list(table)


def test_a_treatment_in_a_panel_is_no_product_of_unit_and_year():
    panel = pd.MultiIndex.from_product([range(8), range(5)], names=["unit", "year"]).to_frame(index=False)
    for treated in (panel.unit < 3, panel.unit == 0):
        assert found("factor(unit) + factor(year) + did", panel.assign(did=treated * (panel.year > 3) * 1)) == []
