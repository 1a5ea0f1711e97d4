"""The short cuts that constrained fits take in large samples lead to the same results."""

import numpy as np
import pandas as pd
import pytest

import glminteract as gi
from glminteract.inference.likelihood.building import surface_at
from glminteract.inference.likelihood.columns import DenseColumns, RowColumns
from glminteract.inference.likelihood.surfaces import differenced

COLUMNS = ["estimate", "statistic", "conf_low", "conf_high"]


def with_rare_level(n):
    """Draw binary outcomes, with no event among the few rows where A is rare and B is f."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"A": rng.choice(["a", "b"], n), "B": rng.choice(["f", "m"], n)})
    data[["x", "z", "w"]] = rng.normal(size=(n, 3))
    data.loc[:29, "A"] = "rare"
    data["y"] = (rng.logistic(size=n) < data.x / 2) & ~((data.A == "rare") & (data.B == "f"))
    return data


@pytest.mark.parametrize("average", ["counterfactual", "observed"])
def test_averages_need_neither_their_design_nor_all_their_curvature(average, monkeypatch):
    def differences():
        with pytest.warns(gi.DesignWarning):
            fit = gi.glm("y ~ A * B + x + z + w", with_rare_level(1500), "binomial")
        return gi.compare(fit, "A", by="B", contrast="reference", average=average, scale="response").table

    with monkeypatch.context() as patch:
        patch.setattr("glminteract.inference.likelihood.surfaces._LOOSE", -1)
        expected = differences()
    monkeypatch.setattr("glminteract.effects.averages.replay._MOST_DENSE", 0)
    found = differences()
    assert (found.status == "separated").sum() == 1 and found[COLUMNS].notna().all(axis=None)
    np.testing.assert_allclose(found[COLUMNS], expected[COLUMNS], rtol=1e-6)


@pytest.mark.parametrize("most_products", [0, 10**6])
@pytest.mark.parametrize(("family", "link"), [("binomial", "logit"), ("binomial", "probit"), ("poisson", "log")])
def test_the_curvature_of_jeffreys_prior_is_the_derivative_of_its_gradient(family, link, most_products, monkeypatch):
    monkeypatch.setattr("glminteract.inference.likelihood.columns._MOST_PRODUCTS", most_products)
    fit = gi.glm("y ~ A * B + x", with_rare_level(80), family, link=link, penalty="firth")
    surface = surface_at(gi.as_model(fit).fit.solution, 1.0)
    points = np.random.default_rng(0).normal(0, 0.5, (3, surface.rank))

    def height(moved, _):
        return surface.height(moved), surface.expand(moved)[0]

    _, gradient, second = differenced(height, points, np.arange(3), np.eye(surface.rank))
    found_gradient, curvature = surface.bend(points)
    np.testing.assert_allclose(found_gradient, gradient, atol=1e-10)
    np.testing.assert_allclose(curvature, -second, atol=1e-4)


def test_a_rare_level_among_many_rows_is_tested_as_with_the_whole_likelihood(monkeypatch):
    data = with_rare_level(40_000).assign(y=lambda d: np.random.default_rng(1).random(len(d)) < 0.5)
    monkeypatch.setattr("glminteract.inference.likelihood.columns._MOST_PRODUCTS", 0)
    fit = gi.glm("y ~ A * B + x", data, "binomial")
    surface = surface_at(gi.as_model(fit).fit.solution, 1.0, may_summarize=True)
    assert type(surface.columns) is RowColumns and len(surface.y) < len(data) / 2
    found, expected = (
        gi.compare(fit, "B", by="A", scale="response", inference=each).table.query("A == 'rare'")
        for each in ("auto", "score")
    )
    np.testing.assert_allclose(found[COLUMNS], expected[COLUMNS], rtol=1e-4)


def test_rows_give_the_same_sums_with_or_without_their_products():
    rng = np.random.default_rng(0)
    matrix, weights, covariances = rng.normal(size=(30_000, 5)), rng.normal(size=(2, 30_000)), rng.random((2, 5, 5))
    covariances += covariances.transpose(0, 2, 1)
    rows, products = RowColumns(matrix), DenseColumns(matrix)
    np.testing.assert_allclose(rows.cross(weights), products.cross(weights), atol=1e-9)
    np.testing.assert_allclose(rows.variances(covariances), products.variances(covariances), atol=1e-9)
