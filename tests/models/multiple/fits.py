"""Seeded data with a response for each class, and statsmodels' fits of them."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

from tests.data import make_data, quiet

LEVELS = ["no", "low", "mid", "high"]
BFGS = {"method": "bfgs", "gtol": 1e-7, "maxiter": 1000, "disp": 0}


def sample(seed=1, n=240):
    data, rng = make_data(seed, n), np.random.default_rng(seed)
    return data.assign(
        grade=pd.cut(data.y, [-9, -0.7, 0, 0.8, 9], labels=LEVELS),
        choice=np.array([2, 5, 9])[np.digitize(data.y, [-0.5, 0.5])],
        visits=data.spread * (rng.random(n) > 1 / (1 + np.exp(1 - data.w))),
        time=np.round(rng.exponential(np.exp(-data.y / 2)), 1) + 0.1,
        died=rng.binomial(1, 0.7, n),
    )


def in_cell(data, a="c", b="v"):
    return (a == data.A) & (b == data.B)


def ordinal(data, terms="A * B", options=BFGS, distr="logit", **more):
    with quiet():
        return OrderedModel.from_formula(f"grade ~ {terms}", data, distr=distr, **more).fit(**options)


def multinomial(data, terms="A * B", options=BFGS, **more):
    with quiet():
        return smf.mnlogit(f"choice ~ {terms}", data, **more).fit(**options)


def inflated(data, terms="A * B", options=BFGS, kind=sm.ZeroInflatedPoisson, **more):
    with quiet():
        return kind.from_formula(f"visits ~ {terms}", data, **more).fit(**options)


def cox(data, terms="A * B", options=None, **more):
    with quiet():
        return smf.phreg(f"time ~ {terms}", data, status="died", **more).fit(**options or {})


def weighted_events(data):
    """Count an unstratified Cox model's events as the manual's methods weigh them."""
    times = data.time[data.died == 1].to_numpy()
    at_risk = (data.time.to_numpy() >= times[:, None]).sum(axis=1)
    hazard = (times <= times[:, None]) @ (1 / at_risk)
    used_up = np.minimum(1 - np.exp(-hazard), 1 - at_risk / at_risk.max())
    return round(len(times) * (2 - 4 / 3 * min(2 * used_up.mean(), 1) ** 2))
