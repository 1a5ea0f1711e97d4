"""A second large absorbed factor: every answer equals that of the same model with dummies."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glminteract as gi
from glminteract.cells import aliases, basis, leverage
from glminteract.cells.absorbed import laplacian
from glminteract.diagnostics.separation.detection import SeparatedGroups
from glminteract.formula.columns import elimination
from tests.test_panels import (  # noqa: F401
    QUESTIONS,
    assert_same,
    assert_same_anova,
    assert_same_answers,
    assert_same_fit,
    both,
    panel,
)


def jobs(seed, graph):
    """Workers in 30 firms: drawn at random, along a chain, or in groups that share no firm."""
    data, rng = panel(seed, n_units=90, n_years=5), np.random.default_rng(seed)
    unit, n = data["unit"], len(data)
    firms = {
        "random": rng.integers(0, 30, n),
        "chain": unit // 3 + (rng.random(n) < 0.4),
        "groups": unit % 10 * 3 + rng.integers(0, 3, n) * (unit % 10 > 1),
    }
    return data.assign(firm=firms[graph])


@pytest.fixture
def way():
    return "sparse"


@pytest.fixture
def linked(way, both, monkeypatch):  # noqa: F811
    """Like `both`, with the second factor eliminated too, in each of the ways."""
    monkeypatch.setattr(elimination, "MANY_LEVELS", 5)
    monkeypatch.setattr(elimination, "_LEVELS_FOR_EACH_COLUMN", 1)
    monkeypatch.setattr(aliases, "_MOST_LONG", 4)
    monkeypatch.setattr(basis, "_MOST_DENSE_NULL", 10**6 if way == "multiplied out" else 0)
    monkeypatch.setattr(laplacian, "_FEW_STEPS", 1000 if way == "iterative" else 0)
    monkeypatch.setattr(laplacian, "_FEW_LEVELS", 1000 if way == "sparse" else 0)
    monkeypatch.setattr(laplacian, "_SPARSE_COST", 0 if way == "iterative" else 4)

    def fit(*args, **options):
        bar, dense = both(*args, **options)
        assert gi.as_model(bar).diagnosis.basis.levels is not None
        return bar, dense

    return fit


@pytest.mark.parametrize("way", ["iterative", "multiplied out", "sparse"])
@pytest.mark.parametrize("graph", ["random", "chain", "groups"])
def test_two_large_factors(linked, graph):
    bar, dense = linked("y ~ A * x + size | unit + firm", jobs(1, graph), var_weights="w")
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, *QUESTIONS[:2], lambda fit: gi.means(fit, "firm", at={"unit": 22}).contrast())
    assert_same_anova(bar, dense, test="wald")
    assert_same(*(gi.anova(fit, term="firm", test="wald").table for fit in (bar, dense)))
    assert_allclose(pickle.loads(pickle.dumps(bar)).bse, bar.bse)


@pytest.mark.filterwarnings("ignore:event is predicted perfectly by unit and firm")
@pytest.mark.parametrize(
    ("response", "family", "options", "graph"),
    [
        ("count", "poisson", {"exposure": "t"}, "groups"),
        ("count", "negativebinomial", {}, "random"),
        ("event", "binomial", {}, "chain"),
        ("positive", "gamma", {"cluster": "unit"}, "groups"),
        ("y", "gaussian", {"cov_type": "HC3"}, "chain"),
        ("y", "gaussian", {"cluster": "firm"}, "random"),
    ],
)
def test_two_large_factors_in_other_models(linked, response, family, options, graph):
    bar, dense = linked(f"{response} ~ A * x | unit + firm", jobs(2, graph), family, **options)
    assert_same_fit(bar, dense)
    assert_same_answers(bar, dense, QUESTIONS[0])
    assert_same_anova(bar, dense)


@pytest.mark.filterwarnings("ignore:.* is predicted perfectly by")
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("event", "binomial")])
@pytest.mark.parametrize("graph", ["chain", "groups"])
def test_separation_by_two_large_factors(linked, response, family, graph):
    data = jobs(4, graph)
    data.loc[data["firm"].isin([0, 7, 8, 20]), response] = 0
    bar, dense = linked(f"{response} ~ x + z | unit + firm", data, family)
    assert isinstance(gi.as_model(bar).diagnosis.separation, SeparatedGroups)
    assert_same_fit(bar, dense)
    moved = data.assign(firm=np.roll(data["firm"], 1))
    with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):
        assert_allclose(bar.predict(moved), dense.predict(moved), rtol=1e-5)
    at = {"unit": [22, 60], "firm": [6, 7, 20]}
    assert_same_answers(bar, dense, lambda fit: gi.means(fit, list(at), at=at, scale="link", inference="classical"))


@pytest.mark.parametrize(
    "formula", ["y ~ A * x | unit + state:year", "y ~ arm * factor(year) + x | unit + firm:year", "y ~ x | unit + firm"]
)
def test_the_effects_and_the_audit_of_two_large_factors(linked, monkeypatch, formula):
    data = jobs(3, "groups")
    bar, dense = linked(formula, data)
    assert_same_fit(bar, dense)
    monkeypatch.setattr(elimination, "MANY_LEVELS", 1000)
    plain = gi.glm(formula, data)
    assert str(gi.audit(bar)) == str(gi.audit(plain))
    assert gi.as_model(bar).diagnosis.aliased.keys() == gi.as_model(plain).diagnosis.aliased.keys()
    for name, effects in plain.absorbed.items():
        assert_allclose(bar.absorbed[name], effects, atol=1e-7)


@pytest.mark.parametrize("cluster", ["unit", "firm", "year", ["unit", "firm"]])
def test_clusters_without_the_levels_covariance(linked, monkeypatch, cluster):
    monkeypatch.setattr(leverage, "_QUICK_DENSE", 0)
    data = jobs(5, "random")
    bar, dense = linked("y ~ A * x | unit + firm", data, cluster=cluster)
    assert np.isnan(bar.bse["Intercept"])
    assert_allclose(bar.bse[1:], dense.bse[bar.bse.index[1:]], rtol=0.03)
    assert_allclose(*(gi.anova(fit, term="A:x").table["df_resid"] for fit in (bar, dense)), rtol=0.3)
    bar, dense = linked("y ~ A * x | unit + firm", data, cluster=cluster, cov_type="HC1")
    assert_allclose(bar.bse[1:], dense.bse[bar.bse.index[1:]])


def test_one_treated_cluster_beside_two_large_factors(linked, monkeypatch):
    monkeypatch.setattr(leverage, "_QUICK_DENSE", 0)
    data = jobs(6, "random").assign(law=lambda data: (data["state"] == 3) * (data["year"] > 2002) * 1.0)
    bar = linked("y ~ law + z | unit + firm", data, cluster="state")[0]
    assert bar.bse.isna().tolist() == [True, True, False]
    assert "a single cluster, state = 3" in gi.anova(bar).table["reason"][0]
    means = gi.means(bar, "firm", at={"firm": [3, 4], "law": 0}).contrast()
    assert "two large factors" in means.table["reason"][0]
    assert "two large factors" in means.joint_test().table["reason"][0]


def test_robust_errors_without_the_levels_covariance(linked, monkeypatch):
    monkeypatch.setattr(leverage, "_QUICK_DENSE", 0)
    data = jobs(7, "chain").assign(outlier=lambda data: 1.0 * (np.arange(len(data)) == 5))
    bar, dense = linked("y ~ A * x + outlier | unit + firm", data, cov_type="HC1")
    bar = pickle.loads(pickle.dumps(bar))
    assert np.isnan(bar.bse["outlier"])
    assert_allclose(bar.bse, dense.bse[bar.bse.index])
    ours, theirs = (gi.interaction(fit, "A", "x").table for fit in (bar, dense))
    assert_allclose(ours["df"], theirs["df"], rtol=0.5)


def test_a_chain_of_more_firms_than_the_limit_on_columns():
    """Each worker has two rows in one firm and one in the next, so only the first two say anything of the slope."""
    rng, n_units = np.random.default_rng(0), 12_000
    unit, step = np.divmod(np.arange(3 * n_units), 3)
    firm = unit + (step == 2) + (unit >= 6000)  # which breaks the chain once
    data = pd.DataFrame({"unit": unit, "firm": firm, "x": rng.normal(size=len(unit))})
    data["y"] = 0.5 * data["x"] + np.sin(data["unit"]) + data["firm"] / 100 + rng.normal(size=len(data))
    fit = gi.glm("y ~ x | unit + firm", data)
    x, y = (np.diff(data[name].to_numpy().reshape(-1, 3))[:, 0] for name in "xy")
    slope = x @ y / (x @ x)
    assert fit.df_resid == len(x) - 1
    assert_allclose(fit.params["x"], slope)
    assert_allclose(fit.bse["x"], np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 1) / (x @ x)))
    with pytest.raises(gi.GlmInteractError, match='Pass cov_type="HC1"'):
        gi.glm("y ~ x | unit + firm", data, cov_type="HC3")
