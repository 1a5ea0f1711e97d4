"""CR2 and its df as the papers write them, with n by n matrices; and data with few, unequal clusters."""

import numpy as np
import pandas as pd
from scipy import linalg

import glminteract as gi
from glminteract.inference.functions import Functions
from glminteract.models.evaluation import evaluate

SIZES = [3, 14, 5, 9, 20, 8, 12, 4, 10, 6, 2, 11]


def clustered_data(sizes=SIZES, seed=0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(len(sizes)), sizes)
    n, shared = len(g), rng.normal(size=len(sizes))[g]
    data = pd.DataFrame({"g": g, "A": np.array(["a", "b", "c"])[g % 3], "B": rng.choice(["u", "v"], n)})
    data["x"], data["w"], data["times"] = rng.normal(size=n) + shared, rng.uniform(0.5, 3, n), rng.integers(1, 4, n)
    data["y"] = 0.4 * data.x + rng.normal(size=len(sizes))[g] + rng.normal(size=n)
    data["positive"], data["count"] = np.exp(data.y / 3), rng.poisson(np.exp(1 + data.y / 2))
    data["event"], data["s"] = (data.y > 0).astype(int), rng.binomial(6, 1 / (1 + np.exp(-data.y)))
    return data


class Dense:
    """`design` and `residuals` are whitened, and the design has full rank."""

    def __init__(self, design, residuals, groups):
        bread = np.linalg.inv(design.T @ design)
        self.maker = np.eye(len(design)) - design @ bread @ design.T
        self.weights = []  # for each cluster: its adjusted influence on the coefficients, by all n residuals
        for label in np.unique(groups):
            own = np.asarray(groups) == label
            values, vectors = np.linalg.eigh(self.maker[np.ix_(own, own)])
            adjustment = vectors / np.sqrt(np.where(values > 1e-9, values, np.inf)) @ vectors.T
            self.weights.append(bread @ design[own].T @ adjustment @ np.eye(len(design))[own])
        self.covariance = sum(np.outer(each @ residuals, each @ residuals) for each in self.weights)

    @classmethod
    def of(cls, fit, groups, weights=1.0):
        model = gi.as_model(fit)
        mean, family = np.asarray(fit.fittedvalues), model.family.source
        scale = np.sqrt(np.asarray(weights) / family.variance(mean))
        design = model.rows.matrix() * (scale / family.link.deriv(mean))[:, None]
        return cls(design, (model.sample.y - mean) * scale, groups)

    def errors(self, rows):
        return np.sqrt(np.diag(rows @ self.covariance @ rows.T))

    def df(self, rows):
        """Tipton and Pustejovsky's eta, which for one row is Satterthwaite's df."""
        p = np.array([rows @ each @ self.maker for each in self.weights])
        p = linalg.inv(linalg.sqrtm(np.einsum("gsn,gtn->st", p, p))) @ p
        pairs = np.einsum("gsn,htn->ghst", p, p)
        total = np.einsum("ghst,ghts->", pairs, pairs) + np.sum(np.einsum("ghss->gh", pairs) ** 2)
        return len(rows) * (len(rows) + 1) / total

    def row_df(self, rows):
        return [self.df(row[None]) for row in rows]

    def f_test(self, rows, params):
        values, q, eta = rows @ params, len(rows), self.df(rows)
        wald = values @ np.linalg.solve(rows @ self.covariance @ rows.T, values)
        return wald / q * (eta - q + 1) / eta, eta - q + 1


def coefficient_rows(fit, inference="auto"):
    """Return the coefficients' errors, df and reasons."""
    model = gi.as_model(fit).under(inference)
    evaluated = evaluate(model, Functions.linear(np.eye(len(model.parameters))))
    return evaluated.error[:, 0], evaluated.df[:, 0], evaluated.reason[:, 0]
