"""Few events under a sandwich: a small group is compared with another, and either may have no events at all.

Unless a scenario says otherwise, there are 50 rows a group with a risk of 6%, spread over 20 clusters that share a
tenth of the variance of a latent normal. The effect raises the second group's risk to 25%.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.tools.sm_exceptions import ModelWarning

import glminteract as gi
from benchmarks.calibration.clusters import gee, scenario, term

Fitter = Callable[[str, pd.DataFrame], Any]
RISKS = {False: np.array([0.06, 0.06]), True: np.array([0.06, 0.25])}
SCALES = {"link": special.logit, "response": np.asarray, "log": np.log}

clustered = partial(gi.glm, family="binomial", cluster="g")
surveyed = partial(gi.glm, family="binomial", sampling_weights="w", strata="stratum", cluster="g")
robust = partial(gi.glm, family="binomial", cov_type="HC1")


def quiet_gee(formula: str, data: pd.DataFrame) -> Any:
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # separation is intended
        return gee(formula, data)


def events(g: Any, risk: Any, shared: float, rng: np.random.Generator) -> pd.DataFrame:
    """The noise sets the quantile, so the marginal risks are exact."""
    noise = np.sqrt(shared) * rng.normal(size=g.max() + 1)[g] + np.sqrt(1 - shared) * rng.normal(size=len(g))
    y = (special.ndtr(noise) < risk).astype(int)
    return pd.DataFrame({"y": y, "g": g, "stratum": g // 2, "w": rng.lognormal(0, 0.6, len(g))})


def two_groups(
    fitter: Fitter, scale: str, g: Any, second: Any, shared: float, rng: np.random.Generator, has_effect: bool
) -> tuple[Any, float]:
    risks = RISKS[has_effect]
    data = events(g, risks[second], shared, rng).assign(A=np.where(second, "b", "a"))
    return fitter("y ~ A", data), float(np.diff(SCALES[scale](risks))[0])


def pairs(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """60 pairs at a risk of 40% that share 80% of their variance, so that the sandwich is rightly small."""
    second, risks = np.arange(120) % 2, np.array([0.4, 0.4 + 0.15 * has_effect])
    data = events(np.arange(120) // 2, risks[second], 0.8, rng).assign(A=np.where(second, "b", "a"))
    return clustered("y ~ A", data), float(np.diff(special.logit(risks))[0])


def case_control(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """150 cases and 150 controls, each of which stands for 100 people. A fifth of the controls are exposed."""
    y, effect = np.repeat([1, 0], 150), 0.7 * has_effect
    is_exposed = rng.random(300) < special.expit(special.logit(0.2) + effect * y)
    data = pd.DataFrame({"y": y, "A": np.where(is_exposed, "b", "a"), "w": np.where(y, 1, 100)})
    return gi.glm("y ~ A", data, "binomial", sampling_weights="w", strata="y"), effect


def counts(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """30 rows a group, with 4 events expected in each, and twice Poisson's variance."""
    second, effect = np.arange(60) % 2, 1.6 * has_effect
    y = rng.negative_binomial(4 / 30 * np.exp(effect * second), 0.5)
    return gi.glm("y ~ A", {"y": y, "A": np.where(second, "b", "a")}, "poisson", cov_type="HC1"), effect


def six_cells(fitter: Fitter, rng: np.random.Generator, has_effect: bool) -> tuple[Any, None]:
    """Two groups in each of three others, of which the last has 40 rows and the first two have 300."""
    cell = np.repeat(np.arange(6), [150, 150, 150, 150, 20, 20])
    risk = np.where(has_effect & (cell == 5), 0.6, 0.08)
    data = events(rng.integers(0, 30, len(cell)), risk, 0.1, rng)
    return fitter("y ~ A * B", data.assign(A=np.array(list("aabbcc"))[cell], B=np.where(cell % 2, "v", "u"))), None


def drifting_panel(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Counts wander over 8 years in 30 units, of which 3 have none. Half of the units are treated in the last 4."""
    unit, year, effect = np.arange(240) // 8, np.arange(240) % 8, 0.5 * has_effect
    is_treated = (unit % 2 == 0) & (year > 3)
    level = 2 + rng.normal(0, 0.5, 30)[unit] + rng.normal(0, 0.2, (30, 8)).cumsum(axis=1).ravel()
    y = rng.poisson(np.exp(level + effect * is_treated)) * (unit > 2)
    data = {"y": y, "A": np.where(is_treated, "b", "a"), "unit": unit, "year": year}
    return gi.glm("y ~ A | unit + year", data, "poisson", cluster="unit"), np.exp(effect)


def varying_effects(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """40 units of 50 rows, each with a risk difference of its own. A covariate's level of 4% has no events."""
    row, effect = np.arange(2000), 0.12 * has_effect
    unit, second, is_immune = row // 50, row % 2, row % 50 < 2
    risk = 0.5 + (second - 0.5) * (effect + rng.uniform(-0.4, 0.4, 40)[unit])
    y = (rng.random(2000) < risk) & ~is_immune
    data = {"y": y.astype(int), "A": np.where(second, "b", "a"), "immune": is_immune, "g": unit, "w": np.ones(2000)}
    return gi.glm("y ~ A + immune", data, "binomial", sampling_weights="w", cluster="g"), 0.96 * effect


def averaged(scale: str, fit: Any, inference: str) -> pd.DataFrame:
    return gi.compare(fit, "A", scale=scale, average="counterfactual", inference=inference).table


def compared(scale: str, fit: Any, inference: str) -> pd.DataFrame:
    return gi.compare(fit, "A", scale=scale, inference=inference).table


def groups(name: str, fitter: Fitter, scale: str, g: Any, second: Any, shared: float = 0.1) -> Any:
    asked = partial(compared, "response" if scale == "response" else "link")
    return scenario(name, two_groups, fitter, scale, g, second, shared, ask=asked)


ROWS = np.arange(100)
SPREAD, HALVES = ROWS % 20, ROWS // 50
LOPSIDED = (np.arange(1030) >= 1000).astype(int)
on_link = partial(compared, "link")
SCENARIOS = [
    groups("clusters, log odds ratio", clustered, "link", SPREAD, HALVES),
    groups("clusters, risk difference", clustered, "response", SPREAD, HALVES),
    groups("whole clusters of 10 rows, log odds ratio", clustered, "link", ROWS // 10, HALVES),
    groups("whole clusters of 30 rows", clustered, "link", np.arange(360) // 30, np.arange(360) // 180, 0.3),
    groups("survey, log odds ratio", surveyed, "link", SPREAD, HALVES),
    groups("survey, risk difference", surveyed, "response", SPREAD, HALVES),
    groups("survey, 30 rows against 1,000", surveyed, "link", np.arange(1030) % 40, LOPSIDED),
    groups("the same, risk difference", surveyed, "response", np.arange(1030) % 40, LOPSIDED),
    groups("HC1, risk difference", robust, "response", ROWS, HALVES),
    groups("HC1, log risk ratio by Poisson's family", partial(robust, family="poisson"), "log", ROWS, HALVES),
    groups("GEE, log odds ratio", quiet_gee, "link", SPREAD, HALVES),
    scenario("HC1, overdispersed counts, 4 events a group", counts, ask=on_link),
    scenario("clusters, a 2-df term with cells of 20 rows", six_cells, clustered, ask=term),
    scenario("survey, the same term", six_cells, surveyed, ask=term),
    scenario("survey of cases and controls, many events", case_control, ask=on_link),
    scenario("60 matched pairs, many events", pairs, ask=on_link),
    scenario("a drifting panel with all-zero units, rate ratio", drifting_panel, ask=partial(averaged, "ratio")),
    scenario("survey, varying effects and an all-zero level", varying_effects, ask=partial(averaged, "response")),
]
