"""The df where clusters and coefficients are both too many to pair them all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import glminteract as gi
from glminteract.inference.clusters import freedom, merging
from tests.inference.clusters.dense import Dense, clustered_data, coefficient_rows


def panel(n_units, n_years, n_treated):
    rng, n = np.random.default_rng(0), n_units * n_years
    data = pd.DataFrame({"unit": np.arange(n) % n_units, "year": np.arange(n) // n_units})
    data["did"] = 1.0 * (data.unit < n_treated) * (data.year == n_years - 1)
    data["skewed"], data["x"], data["y"] = rng.lognormal(size=n), rng.normal(size=n), rng.normal(size=n)
    data["firm"] = rng.integers(0, n // 2, n)
    return data


@pytest.mark.parametrize(("n_units", "n_treated"), [(400, 4), (545, 4), (545, 10), (5000, 4), (2000, 256)])
@pytest.mark.parametrize("effects", ["| unit + year", "+ factor(unit) + factor(year)"])
def test_two_waves_have_the_df_of_a_comparison_of_changes(n_units, n_treated, effects):
    fit = gi.glm(f"y ~ did {effects}", panel(n_units, 2, n_treated), cov_type="HC2")
    sizes = np.array([n_treated, n_units - n_treated])
    welch = np.sum(1 / sizes) ** 2 / np.sum(1 / sizes**2 / (sizes - 1))
    assert_allclose(gi.slopes(fit, "did").table.df, welch, 1e-3 if n_treated <= 10 else 0.01)


def test_more_rows_than_are_ever_paired():
    fit = gi.glm("y ~ did | unit + year", panel(30_000, 2, 4), cov_type="HC2")
    assert_allclose(gi.slopes(fit, "did").table.df, 3, 1e-3)


def test_a_joint_test_of_rows_beside_units():
    data = panel(350, 3, 0).assign(arm=lambda data: np.where(data.unit < 24, (data.unit + data.year) % 8, 0))
    fit = gi.glm("y ~ factor(arm) | unit", data, cov_type="HC2")
    arms = pd.get_dummies(data.arm, dtype=float)
    basis = linalg.orth(arms - arms.groupby(data.unit).transform("mean"))
    hat = basis @ basis.T
    maker = np.eye(len(data)) - hat - np.equal.outer(data.unit.to_numpy(), data.unit.to_numpy()) / 3
    variance = 2 * np.sum(hat**2 * maker**2 / np.outer(maker.diagonal(), maker.diagonal()))
    assert_allclose(gi.anova(fit).table.df_resid, 7 * 8 / variance - 6, 1e-3)


def test_clusters_that_cross_units(monkeypatch):
    data = panel(500, 3, 6)

    def all_df():
        fit = gi.glm("y ~ did + skewed + x | unit", data, cluster="firm")
        curve = gi.compare(fit, "x", at={"x": np.linspace(0, 1, 6)}).table.df
        rows = [gi.slopes(fit, name).table.df.item() for name in ("did", "skewed", "x")]
        return [*rows, fit.f_test("did = 0, skewed = 0, x = 0").df_denom], curve

    merged, curve = all_df()
    monkeypatch.setattr(freedom, "_MOST_WORK", np.inf)
    exact = all_df()[0]
    assert_allclose(merged, exact, 0.01)
    assert_allclose(curve, exact[2], 0.01)


@pytest.mark.parametrize("formula", ["y ~ B * x", "y ~ B * x | g"])
def test_few_clusters_are_paired_exactly(monkeypatch, formula):
    monkeypatch.setattr(freedom, "_MOST_WORK", 0)
    monkeypatch.setattr(freedom, "_NEGLIGIBLE", 0)
    data = clustered_data([2] * 310 if "|" in formula else [5] * 40).assign(top=lambda data: data.g % 40)
    fit = gi.glm(formula, data, cluster="top")
    dense = Dense.of(gi.glm(formula.replace("| g", "+ factor(g)"), data), data.top)
    assert_allclose(gi.anova(fit).table.df_resid.iloc[-1], dense.df(np.eye(len(dense.covariance))[-1:]), 1e-6)


def test_copies_of_a_row_are_tied_to_one_another(monkeypatch):
    data = clustered_data()
    exact = coefficient_rows(gi.glm("y ~ A * x", data.loc[data.index.repeat(data.times)], cov_type="HC2"))[1]
    monkeypatch.setattr(freedom, "_MOST_WORK", 0)
    assert_allclose(coefficient_rows(gi.glm("y ~ A * x", data, freq_weights="times", cov_type="HC2"))[1], exact, 1e-3)


@pytest.mark.parametrize(("module", "limit", "value"), [(freedom, "_MOST_ESTIMATES", 0), (merging, "_MOST_GROUPS", 64)])
def test_like_rows_keep_their_df_however_few_are_paired(monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    fit = gi.glm("y ~ did | unit", panel(600, 2, 200), cov_type="HC2")
    assert_allclose(gi.slopes(fit, "did").table.df, 200, 0.03)
