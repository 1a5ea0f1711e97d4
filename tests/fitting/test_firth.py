"""Firth's fit against brglm2, closed forms, and the penalised likelihood written out on the dense design."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import glminteract as gi
from glminteract.fitting.families import read_family
from glminteract.fitting.solving.firth import PenalisedLikelihood, solve_firth
from tests.data import make_data, without_cell, zero_cell
from tests.fitting.problems import pose


def firth(formula, data, family, link=None, **sides):
    """Return the solution, and its coefficients and standard errors by name."""
    problem, matrix = pose(formula, data, family, link, **sides)
    solution = solve_firth(problem, matrix)
    assert solution.converged and solution.separation is None
    names = gi.design(formula, data).columns
    errors = np.linalg.norm(solution.to_columns(solution.whitener), axis=1)
    return solution, pd.Series(solution.to_columns(solution.gamma), names), pd.Series(errors, names)


def dense_objective(design, y, weights, offset, family, link):
    """Return the penalised log-likelihood, as a function of the coefficients."""
    source = read_family(family, link).source

    def objective(beta):
        eta = design @ beta + offset
        mean = source.link.inverse(eta)
        information = weights * source.link.inverse_deriv(eta) ** 2 / source.variance(mean)
        rest = special.xlog1py(1 - y, -mean) if family == "binomial" else -mean
        likelihood = weights @ (special.xlogy(y, mean) + rest)
        return likelihood + np.linalg.slogdet(design.T * information @ design)[1] / 2

    return objective


def slope_of(function, at, step=1e-6):
    return np.array([function(at + move) - function(at - move) for move in step * np.eye(len(at))]) / (2 * step)


def test_the_endometrial_study_agrees_with_brglm2():
    """Data of Heinze and Schemper (2002), as in R's brglm2; values from its type = "MPL_Jeffreys"."""
    data = pd.read_csv(Path(__file__).with_name("endometrial.csv"))
    solution, params, errors = firth("HG ~ NV * PI + EH", data, "binomial")
    found = [params["NV[T.yes]"], errors["NV[T.yes]"], params["NV[T.yes]:PI"]]
    np.testing.assert_allclose(found, [1.8842250831, 2.46130131, 0.020531400738], rtol=1e-7)
    assert np.count_nonzero(solution.unpenalised.by_row()[1]) == (data.NV == "no").sum()


def test_a_saturated_model_adds_a_half_to_each_count(data):
    data = zero_cell(zero_cell(data, "z"), "k")
    cells = data.groupby(["B", "A"])
    params = firth("z ~ 0 + A:B", data, "binomial")[1]
    np.testing.assert_allclose(special.expit(params), (cells.z.sum() + 0.5) / (cells.size() + 1), rtol=1e-8)
    params = firth("k ~ 0 + A:B", data, "poisson", exposure="t")[1]
    np.testing.assert_allclose(np.exp(params), (cells.k.sum() + 0.5) / cells.t.sum(), rtol=1e-8)


@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        *[("z", "binomial", link) for link in ("logit", "probit", "cloglog", "loglog", "cauchit")],
        ("k", "poisson", "log"),
    ],
)
def test_the_fit_maximises_the_penalised_likelihood(data, response, family, link):
    data = zero_cell(data, response)
    _, params, _ = firth(f"{response} ~ A * B + A * x", data, family, link, freq_weights="f", offset=data.w / 5)
    design = gi.design("A * B + A * x", data).matrix.to_numpy()
    y, weights, offset = data[response].to_numpy(), data.f.to_numpy(), data.w.to_numpy() / 5
    objective = dense_objective(design, y, weights, offset, family, link)
    np.testing.assert_allclose(slope_of(objective, params.to_numpy()), 0, atol=1e-5)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_link_with_an_edge_is_fitted_where_a_maximum_exists(data, link):
    params = firth("cbind(hits, misses) ~ A + x", data, "binomial", link)[1]
    design, trials = gi.design("A + x", data).matrix.to_numpy(), data.trials.to_numpy()
    objective = dense_objective(design, data.hits.to_numpy() / trials, trials, 0, "binomial", link)
    np.testing.assert_allclose(slope_of(objective, params.to_numpy()), 0, atol=1e-4)
    with pytest.raises(gi.GlmInteractError, match='no maximum inside it. Use link="logit"'):
        firth("z ~ A * B", zero_cell(data, "z", 1), "binomial", link)


def test_the_score_is_the_derivative_of_the_penalised_likelihood_anywhere():
    data = make_data(n=1500).assign(h=lambda d: d.index % 23)
    problem, matrix = pose("z ~ A * x + factor(g) + factor(h) * w", data, "binomial", "probit")
    assert len(problem.cells.parts) > 1
    solution = solve_firth(problem, matrix)
    likelihood = PenalisedLikelihood(problem, solution.basis)
    gamma = solution.gamma + np.random.default_rng(0).normal(size=len(solution.gamma))
    numeric = slope_of(lambda at: -likelihood.deviance(likelihood.at(at)) / 2, gamma, 1e-4)
    np.testing.assert_allclose(likelihood.at(gamma).gradient, numeric, atol=1e-6)


def test_trials_weights_and_rows_give_one_answer(data):
    rows = data.loc[data.index.repeat(data.trials)]
    rows = rows.assign(hit=rows.groupby(level=0).cumcount().to_numpy() < rows.hits.to_numpy()).reset_index()
    expected = firth("hit ~ A * x", rows, "binomial")[1:]
    np.testing.assert_allclose(firth("cbind(hits, misses) ~ A * x", data, "binomial")[1:], expected, rtol=1e-7)
    shares = firth("I(hits / trials) ~ A * x", data, "binomial", var_weights="trials")[1:]
    np.testing.assert_allclose(shares, expected, rtol=1e-7)


def test_a_deficient_design_fits_as_any_basis_of_it_does(data):
    data = without_cell(data).assign(cell=lambda d: d.A + d.B, z=lambda d: d.z * (d.A != "a"))
    deficient, full = (firth(formula, data, "binomial")[0] for formula in ("z ~ A * B + x", "z ~ cell + x"))
    np.testing.assert_allclose(deficient.by_row()[0], full.by_row()[0], rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_tiny_separated_samples_converge(link):
    for seed in range(15):
        data = make_data(seed, n=14).assign(z=lambda d: (d.x > 3) * 1)
        assert np.isfinite(firth("z ~ B * x + w", data, "binomial", link)[1:]).all()


@pytest.mark.parametrize("family", ["gaussian", "quasipoisson", "negativebinomial"])
def test_other_families_are_refused(data, family):
    with pytest.raises(gi.GlmInteractError, match=f"binomial or Poisson likelihood, not the {family}"):
        firth("k ~ A", data, family)
