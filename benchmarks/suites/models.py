"""Questions of a model that statsmodels has fitted, beside the time that the fit took."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from benchmarks.data import SEED
from benchmarks.workload import Contestant, Workload

TERMS = "A * x + w"
ROWS_OF_A_GROUP = 20


def outcomes(n: int) -> pd.DataFrame:
    """Draw a response for each kind of model, on which the slope of x differs between three levels of A."""
    rng = np.random.default_rng(SEED)
    level, x, w = rng.integers(3, size=n), rng.normal(size=n), rng.normal(size=n)
    eta = (0.3 + 0.2 * level) * x + 0.2 * w
    latent, group = eta + rng.logistic(size=n), np.arange(n) // ROWS_OF_A_GROUP
    rating = pd.cut(latent, [-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf], labels=list("abcde"))
    responses = {
        "rating": rating,
        "choice": rating.codes,
        "event": (latent > 0).astype(int),
        "count": rng.poisson(np.exp(1 + eta)) * (rng.random(n) < 0.7),
        "score": latent + rng.normal(size=n)[group],
        "time": rng.exponential(np.exp(-eta)),
    }
    factor = pd.Categorical.from_codes(level, ["a", "b", "c"])
    return pd.DataFrame({**responses, "A": factor, "x": x, "w": w, "group": group})


def fit_ordinal(data):
    return OrderedModel.from_formula(f"rating ~ {TERMS}", data, distr="logit").fit(method="bfgs", disp=0)


def fit_multinomial(data):
    return smf.mnlogit(f"choice ~ {TERMS}", data).fit(disp=0)


def fit_zero_inflated(data):
    return sm.ZeroInflatedPoisson.from_formula(f"count ~ {TERMS}", data).fit(maxiter=200, disp=0)


def fit_cox(data):
    return smf.phreg(f"time ~ {TERMS}", data).fit()


def fit_gee(data):
    structure = sm.cov_struct.Exchangeable()
    return smf.gee(f"event ~ {TERMS}", "group", data, family=sm.families.Binomial(), cov_struct=structure).fit()


def fit_mixed(data):
    return smf.mixedlm(f"score ~ {TERMS}", data, groups="group").fit()


@dataclass(frozen=True)
class Slopes(Contestant):
    fit: Callable

    def load(self, data):
        return self.fit(data)

    def refresh(self, loaded):
        if isinstance(loaded, ResultsWrapper):
            loaded = loaded._results
        return copy.copy(loaded)  # a new result is read and checked again

    def run(self, fit):
        return gi.slopes(fit, "x", by="A", average="observed").table


@dataclass(frozen=True)
class Fit(Contestant):
    fit: Callable
    name = "statsmodels' fit"
    once = True

    def run(self, data):
        return self.fit(data)


def slopes(name: str, size: int, fit: Callable, target: float = 1) -> Workload:
    return Workload(f"{name} slopes", size, outcomes, [Slopes(fit), Fit(fit)], {Fit.name: target}, smallest=2000)


WORKLOADS = [
    slopes("ordinal", 100_000, fit_ordinal, 10),
    slopes("multinomial", 100_000, fit_multinomial),
    slopes("zero-inflated", 100_000, fit_zero_inflated),
    slopes("Cox", 20_000, fit_cox),
    slopes("GEE", 20_000, fit_gee),
    slopes("mixed", 20_000, fit_mixed),
]
