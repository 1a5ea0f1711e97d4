"""Constrained fits by general-purpose optimisers, and the data that the tests share."""

import warnings

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit

import glminteract as gi

Z = 1.959963984540054
ENDS = ["conf_low", "conf_high"]
RESULTS = ["statistic", "p_value", *ENDS]


def quiet_glm(*args, **options):
    with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):
        return gi.glm(*args, **options)


def cells(events, trials):
    """A table with two arms, the arm varying fastest."""
    sites = np.repeat(list("uvwxyz")[: len(events) // 2], 2)
    return pd.DataFrame({"arm": ["c", "t"] * (len(events) // 2), "site": sites, "y": events, "n": trials})


def table_fit(events, trials, terms="arm * site", **options):
    if len(events) == 2:
        terms = "arm"
    return quiet_glm(f"cbind(y, n - y) ~ {terms}", cells(events, trials), "binomial", **options)


def expanded(table):
    rows = table.loc[table.index.repeat(table["n"])]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows["y"]).astype(int)).reset_index(drop=True)


def with_covariate(rows=60, family="binomial", seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": np.resize(["c", "t"], rows), "x": rng.normal(size=rows)})
    eta = 0.7 * (data["arm"] == "t") + 0.6 * data["x"] - 0.5
    return data.assign(y=rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta)))


def design(arm, x):
    """The columns of ``arm * x``."""
    return np.column_stack([np.ones(len(x)), arm + 0 * x, x, arm * x])


def cell_score(events, trials, weights, null):
    """The score statistic of a weighted sum of independent risks. Each constrained risk solves a quadratic."""
    y, n, k = (np.array(each, dtype=float) for each in np.broadcast_arrays(events, trials, weights))

    def risks(multiplier):
        a = multiplier * k
        root = np.sqrt(np.maximum((a + n) ** 2 - 4 * a * y, 0))
        return np.where(a + n > 0, 2 * y / np.maximum(a + n + root, 1e-300), (a + n - root) / np.where(a, 2 * a, 1))

    p = risks(optimize.brentq(lambda multiplier: k @ risks(multiplier) - null, -1e7, 1e7, xtol=1e-12))
    return (k @ (y / n) - null) / np.sqrt(k**2 @ (p * (1 - p) / n))


def constrained(loss, function, null, start):
    constraint = {"type": "eq", "fun": lambda beta: function(beta) - null}
    return optimize.minimize(loss, start, method="SLSQP", constraints=constraint, tol=1e-13).x


def glm_score(model, function, null):
    """The squared score statistic, from a statsmodels GLM's own likelihood."""
    # A mean log-likelihood keeps the first step short.
    beta = constrained(lambda beta: -model.loglike(beta) / model.nobs, function, null, np.full(4, 0.1))
    score = model.score(beta)
    return score @ np.linalg.solve(-model.hessian(beta, observed=False), score)
