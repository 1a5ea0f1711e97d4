"""Questions of a model that statsmodels has fitted, beside the time that the fit took."""

import copy

import numpy as np
import pandas as pd
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from benchmarks.data import SEED
from benchmarks.workload import Contestant, Workload


def ratings(n: int) -> pd.DataFrame:
    """Draw a five-point rating, on which the slope of x differs between three groups."""
    rng = np.random.default_rng(SEED)
    group, x, w = rng.integers(3, size=n), rng.normal(size=n), rng.normal(size=n)
    latent = (0.3 + 0.2 * group) * x + 0.2 * w + rng.logistic(size=n)
    rating = pd.cut(latent, [-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf], labels=list("abcde"))
    return pd.DataFrame({"y": rating, "A": pd.Categorical.from_codes(group, ["a", "b", "c"]), "x": x, "w": w})


def fit_ordinal(data: pd.DataFrame):
    return OrderedModel.from_formula("y ~ A * x + w", data, distr="logit").fit(method="bfgs", disp=0)


class OrdinalSlopes(Contestant):
    def load(self, data):
        return fit_ordinal(data)

    def refresh(self, loaded):
        return copy.copy(loaded._results)  # a new result is read and checked again

    def run(self, fit):
        return gi.slopes(fit, "x", by="A", average="observed").table


class OrdinalFit(Contestant):
    name = "statsmodels' fit"
    once = True

    def run(self, data):
        return fit_ordinal(data)


WORKLOADS = [Workload("ordinal slopes", 100_000, ratings, [OrdinalSlopes(), OrdinalFit()], {OrdinalFit.name: 10})]
