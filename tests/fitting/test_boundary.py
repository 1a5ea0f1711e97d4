"""Tiny fits whose maximum lies on the edge of the mean's range converge, and satisfy its conditions."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import glminteract as gi
from glminteract.fitting.families import read_family
from tests.data import glm

LINKS = [
    ("binomial", "log"),
    ("binomial", "identity"),
    ("binomial", "logc"),
    ("poisson", "identity"),
    ("poisson", "sqrt"),
]


def tiny(seed, family):
    rng = np.random.default_rng(seed)
    n = rng.choice([8, 12, 20])
    data = pd.DataFrame({"A": np.resize(list("abc"), n), "x": rng.normal(size=n), "w": rng.uniform(size=n)})
    mean = np.exp(rng.normal() + data.x * rng.normal())
    return data.assign(y=rng.binomial(1, mean / (1 + mean)) if family == "binomial" else rng.poisson(mean))


@pytest.mark.parametrize(("family", "link"), LINKS)
def test_the_score_is_held_back_by_the_bounds_alone(family, link):
    """At a constrained maximum, the score is a sum of the outward normals of the rows that are on a bound."""
    n_on_edge, chosen = 0, read_family(family, link)
    for seed in range(16):
        data, formula = tiny(seed, family), ["y ~ A + x + w", "y ~ A * x"][seed % 2]
        fit = gi.as_model(glm(formula, data, family, link=link)).fit
        assert fit.solution.converged
        eta, kept = fit.solution.by_row()
        design, y = gi.design(formula, data).matrix.to_numpy()[kept], data.y.to_numpy()[kept]
        mean, slope = chosen.link.inverse(eta[kept])
        on_edge = (np.abs(y - mean) < 1e-5) & np.isin(y, chosen.finite_bounds)
        score = design.T @ (slope * (y - mean) / chosen.variance(mean))
        outward = design[on_edge].T * np.sign(slope * (y - 0.5))[on_edge]
        outward = np.column_stack([outward, np.zeros(len(score))])
        assert optimize.lsq_linear(outward, score, (0, np.inf), "bvls").cost < 1e-7, seed
        n_on_edge += on_edge.any()
    assert n_on_edge >= 5


@pytest.mark.parametrize(("family", "link"), LINKS)
def test_a_response_that_is_all_on_its_bound_is_fitted_there(family, link):
    bound = read_family(family, link).finite_bounds[-1]
    fit = glm("y ~ A + x", tiny(0, family).assign(y=bound), family, link=link)
    assert fit.converged and fit.bse.isna().all()
    np.testing.assert_allclose(fit.fittedvalues, bound, atol=1e-7)
