"""Textbook numbers, from models stated by their coefficients."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from tests.data import assert_same, make_data

BINARY = {"A": [0, 1], "B": [0, 1]}


def estimates(result):
    return result.table["estimate"].tolist()


def two_groups(coefficients, family):
    named = dict(zip(["Intercept", "x", "z[T.1]", "z[T.1]:x"], coefficients, strict=True))
    return gi.from_coefficients("~ z * x", named, levels={"z": [0, 1]}, family=family)


def test_cell_means_with_and_without_the_product():
    model = gi.from_coefficients("~ A * B", [1, 0.4, -0.2, 0.7], levels=BINARY)
    assert estimates(gi.means(model, ["B", "A"])) == pytest.approx([1, 1.4, 0.8, 1.9])
    assert estimates(gi.interaction(model, "A", "B")) == pytest.approx([0.7])
    assert estimates(gi.means(gi.from_coefficients("~ A + B", [1, 0.4, -0.2], levels=BINARY), ["B", "A"]))[
        3
    ] == pytest.approx(1.2)


def test_poisson_cell_means():
    model = gi.from_coefficients("~ A * B", np.log([2, 1.5, 2, 1.5]), levels=BINARY, family="poisson")
    assert estimates(gi.means(model, ["B", "A"], scale="response")) == pytest.approx([2, 3, 4, 9])


def test_slopes_under_the_identity_link():
    model = two_groups([10, 2, 3, -0.75], "gaussian")
    assert estimates(gi.slopes(model, "x", by="z")) == pytest.approx([2, 1.25])
    assert estimates(gi.interaction(model, "z", "x")) == pytest.approx([-0.75])
    means = gi.means(model, "z", at={"x": 2})
    assert estimates(means) == pytest.approx([14, 15.5]) and estimates(means.contrast()) == pytest.approx([1.5])


def test_slopes_under_the_log_link():
    model = two_groups([np.log(4), 0.12, np.log(1.5), -0.05], "poisson")
    assert estimates(gi.slopes(model, "x", by="z", scale="link")) == pytest.approx([0.12, 0.07])
    assert estimates(gi.means(model, "z", at={"x": 2}, scale="response")) == pytest.approx([5.085, 6.902], abs=5e-4)
    assert estimates(gi.means(model, "z", at={"x": 2}).contrast().exp()) == pytest.approx([1.5 * np.exp(-0.1)])


def test_slopes_under_the_logit_link():
    model = two_groups([-1, 0.8, 0.5, -0.3], "binomial")
    assert estimates(gi.means(model, "z", scale="response")) == pytest.approx([0.26894, 0.37754], abs=5e-6)
    assert estimates(gi.slopes(model, "x", by="z")) == pytest.approx([0.8, 0.5, 0.15729, 0.11750], abs=5e-6)
    difference = gi.interaction(model, "z", "x")
    assert estimates(difference) == pytest.approx([-0.3, -0.03979], abs=5e-6)
    assert difference.table["std_error"].isna().all() and "no covariance was given" in repr(difference)


@pytest.mark.parametrize("seed", range(8))
def test_a_slope_difference_is_the_product_coefficient(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 6)
    coefficients = rng.normal(size=2 * count)
    model = gi.from_coefficients("y ~ A * x", coefficients, levels={"A": range(count)}, family="binomial")
    products = np.append(0, coefficients[count + 1 :])
    earlier, later = np.triu_indices(count, 1)
    result = gi.interaction(model, "A", "x", scale="link", at={"x": rng.normal()})
    assert estimates(result) == pytest.approx(products[later] - products[earlier])


def test_a_two_by_two_has_one_test_and_a_known_variance():
    data = make_data(n=40).assign(A=list("aabb") * 10, B=list("uv") * 20)
    fit = gi.glm("y ~ A * B", data)
    planned = gi.means(fit, ["A", "B"]).contrast({"AB": {("b", "v"): 1, ("b", "u"): -1, ("a", "v"): -1, ("a", "u"): 1}})
    results = [
        planned,
        gi.interaction(fit, "A", "B"),
        planned.joint_test(),
        gi.anova(fit, test="wald"),
        gi.anova(fit, type=3),
    ]
    assert [result.table["p_value"].iloc[-1] for result in results] == pytest.approx([fit.pvalues.iloc[-1]] * 5)
    assert planned.table["std_error"][0] ** 2 == pytest.approx(4 * fit.scale / 10)


def test_a_published_table_gives_what_its_fit_gives(data):
    fit = gi.glm("z ~ A * log(x) + I(w^2)", data, "binomial")
    params = fit.params.rename({"Intercept": "(Intercept)", "A[T.b]:log(x)": "log(x):A[T.b]", "I(w ** 2)": "I(w^2)"})[
        ::-1
    ]
    for coefficients, cov in (
        (params, fit.cov_params().to_numpy()[::-1, ::-1]),
        (fit.params, fit.cov_params().iloc[::-1]),
    ):
        model = gi.from_coefficients(
            "z ~ A * log(x) + I(w^2)", coefficients, levels={"A": list("abc")}, family="binomial", cov=cov
        )
        assert_same(
            *(gi.interaction(each, "A", "x", at={"x": 2, "w": 1}, inference="classical") for each in (model, fit))
        )
        assert_same(
            *(
                gi.interaction(each, "A", "x", at={"x": 2, "w": 1}, inference="classical").joint_test()
                for each in (model, fit)
            ),
            ["statistic", "df"],
        )
    pd.testing.assert_series_equal(model.params, fit.params)
    assert "logit link" in repr(model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: gi.from_coefficients("~ z", {"Intercept": 1, "z[T.1]": 2}),
            r"No value for: 'z'. Not columns: 'z\[T.1\]'",
        ),
        (lambda: gi.from_coefficients("~ x", [1]), "one number for each"),
        (lambda: gi.from_coefficients("~ x", [1, 2], levels={"A": [0, 1]}), "Unknown variable in levels"),
        (lambda: gi.from_coefficients("~ x", [1, 2], levels={"x": [0]}), "two or more"),
        (lambda: gi.from_coefficients("~ factor(x)", [1, 2]), "Give its levels"),
        (lambda: gi.from_coefficients("~ scale(x)", [1, 2]), "constants from data"),
        (lambda: gi.from_coefficients("~ x", [1, 2], cov=np.eye(3)), "2 by 2"),
        (lambda: gi.from_coefficients("~ x", [1, 2], cov=[[1, 2], [2, 1]]), "positive semidefinite"),
        (
            lambda: gi.from_coefficients("~ x", [1, 2], cov=pd.DataFrame(np.eye(2), list("ab"), list("ab"))),
            "no row and column",
        ),
        (lambda: gi.means(two_groups([1, 2, 3, 4], "gaussian"), average="observed"), "no rows to average"),
        (lambda: gi.anova(two_groups([1, 2, 3, 4], "gaussian")), "type=3"),
        (lambda: gi.audit(two_groups([1, 2, 3, 4], "gaussian")), "no data"),
    ],
)
def test_a_bad_statement_is_explained(call, message):
    with pytest.raises(gi.GlmInteractError, match=message):
        call()
