"""Surveys whose estimates rest on few sampling units.

The design is like that of NHANES II: 31 strata of two units, with weights that vary within and between units. Race c is
2% of the rows, most of them in three units, and a condition that 5% have leaves 9 rows of it. A unit's rows share 2% of
their variance, and a stratum's 1% more.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import glminteract as gi
from benchmarks.calibration.clusters import interaction, scenario, term

DESIGN = {"sampling_weights": "w", "strata": "stratum", "cluster": "unit"}


def respondents(n_strata: int = 31) -> pd.DataFrame:
    """Draw the design, which all replicates share."""
    rng, n_units = np.random.default_rng(0), 2 * n_strata
    unit = np.repeat(np.arange(n_units), rng.integers(50, 130, n_units))
    rare_share = np.full(n_units, 0.007)
    rare_share[[3, 20, 27]] = 0.5, 0.2, 0.1
    draw = rng.random(len(unit))
    race = np.select([draw < rare_share[unit], draw > 1 - rng.beta(0.6, 5, n_units)[unit]], ["c", "b"], "a")
    ill = rng.random(len(unit)) < 0.05
    ill[race == "c"] = False
    ill[rng.choice(np.flatnonzero(race == "c"), 9, replace=False)] = True
    weights = rng.lognormal(0, 0.5, len(unit)) * rng.lognormal(0, 0.25, n_units)[unit]
    columns = {"stratum": unit // 2, "unit": unit, "w": weights, "race": race, "ill": np.where(ill, "v", "u")}
    columns |= {"region": np.array(list("uvwx"))[unit // 2 % 4], "sex": rng.choice(["u", "v"], len(unit))}
    return pd.DataFrame(columns | {"x": rng.normal(size=len(unit)), "older": rng.choice(["a", "b"], len(unit))})


PEOPLE = respondents()
ONE_CYCLE = respondents(15)


def noise_of(data: pd.DataFrame, rng: np.random.Generator) -> Any:
    shared = np.sqrt(0.02) * rng.normal(size=62)[data["unit"]] + np.sqrt(0.01) * rng.normal(size=31)[data["stratum"]]
    return shared + np.sqrt(0.97) * rng.normal(size=len(data))


def crossed(first: str, second: str, family: str, size: float, rng: np.random.Generator, has_effect: bool) -> Any:
    """The last level of one variable gains `size` at the last level of the other, or for each unit of a number."""
    data, effect = PEOPLE.assign(A=PEOPLE[first], B=PEOPLE[second]), size * has_effect
    moved = data["B"] if second == "x" else data["B"] == data["B"].max()
    predictor, noise = effect * (data["A"] == data["A"].max()) * moved, noise_of(data, rng)
    y = predictor + noise
    if family == "binomial":
        y = (special.ndtr(noise) < special.expit(predictor - 0.3)).astype(int)
    return gi.glm("y ~ A * B", data.assign(y=y), family, **DESIGN), effect


def subpopulation(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Race c alone, by weights of 0."""
    data, effect = PEOPLE.assign(A=PEOPLE["older"], B=PEOPLE["sex"]), 1.5 * has_effect
    data["y"] = effect * (data["A"] == "b") * (data["B"] == "v") + noise_of(data, rng)
    return gi.glm("y ~ A * B", data.assign(w=data["w"] * (data["race"] == "c")), **DESIGN), effect


def imputed(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """A fifth of the responses are missing, and are drawn three times from a posterior that ignores the units."""
    data, effect = PEOPLE.assign(A=np.where(PEOPLE["race"] == "c", "b", "a"), B=PEOPLE["ill"]), 2.0 * has_effect
    cell = 2 * (data["A"] == "b").to_numpy() + (data["B"] == "v").to_numpy()
    y, is_seen = effect * (cell == 3) + noise_of(data, rng), np.arange(len(data)) % 5 > 0
    counts = np.bincount(cell[is_seen])
    fits = []
    for _ in range(3):
        means = np.bincount(cell[is_seen], y[is_seen]) / counts + rng.normal(size=4) / np.sqrt(counts)
        copy = data.assign(y=np.where(is_seen, y, means[cell] + rng.normal(size=len(y))))
        fits.append(gi.glm("y ~ A * B", copy, **DESIGN))
    return gi.pool(fits), effect


def many_coefficients(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """23 coefficients on the 15 df of one cycle."""
    data, effect = ONE_CYCLE.assign(A=ONE_CYCLE["older"], B=ONE_CYCLE["sex"]), 0.25 * has_effect
    data["y"] = effect * (data["A"] == "b") * (data["B"] == "v") + noise_of(data, rng)
    return gi.glm("y ~ A * B + factor(k)", data.assign(k=np.arange(len(data)) % 20), **DESIGN), effect


def inverse_probabilities(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """200 independent rows, with weights whose logarithms have an SD of 1.5."""
    data = pd.DataFrame({"A": rng.choice(["a", "b"], 200), "B": rng.choice(["u", "v"], 200)})
    effect = 2.0 * has_effect
    data["y"] = effect * (data["A"] == "b") * (data["B"] == "v") + rng.normal(size=200)
    return gi.glm("y ~ A * B", data, sampling_weights=rng.lognormal(0, 1.5, 200)), effect


def weighted_panel(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """5 of 50 states are treated for half of 10 years. Weights are populations, and errors follow a random walk."""
    state, year = np.indices((50, 10)).reshape(2, -1)
    data = pd.DataFrame({"state": state, "year": year, "w": rng.lognormal(0, 1, 50)[state]})
    data["A"], data["B"], effect = np.where(state < 5, "b", "a"), np.where(year < 5, "u", "v"), 4.0 * has_effect
    data["y"] = effect * (state < 5) * (year >= 5) + rng.normal(size=(50, 10)).cumsum(axis=1).ravel()
    return gi.glm("y ~ A * B | state + year", data, sampling_weights="w", cluster="state"), effect


def with_covariate(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """A covariate explains 90% of the variance. It is drawn anew, and a unit's rows share 10% of its own.

    The mean of y is the effect. So is the interaction of the observed cells, in which only the covariate differs.
    """
    data, effect = PEOPLE.assign(A=PEOPLE["older"], B=PEOPLE["sex"]), 0.5 * has_effect
    x = np.sqrt(0.1) * rng.normal(size=62)[data["unit"]] + np.sqrt(0.9) * rng.normal(size=len(data))
    signs = np.where((data["A"] == "b") == (data["B"] == "v"), 1, -1)
    data["x"] = x + effect / 12 * (signs - np.average(signs, weights=data["w"]))
    data["y"] = effect + 3 * data["x"] + noise_of(data, rng)
    return gi.glm("y ~ A * B + x", data, **DESIGN), effect


def observed_mean(fit: Any, inference: str) -> pd.DataFrame:
    return gi.means(fit, average="observed", inference=inference).test().table


def observed_interaction(fit: Any, inference: str) -> pd.DataFrame:
    return gi.interaction(fit, "A", "B", contrast="reference", average="observed", inference=inference).table


def last_row(fit: Any, inference: str) -> pd.DataFrame:
    return interaction(fit, inference).tail(1)


def without_truth(*design: Any) -> tuple[Any, None]:
    return crossed(*design)[0], None


SCENARIOS = [
    scenario("two common groups", crossed, "older", "sex", "gaussian", 0.15),
    scenario("a cell of 9 rows", crossed, "race", "ill", "gaussian", 2.0, ask=last_row),
    scenario("its term", without_truth, "race", "ill", "gaussian", 2.0, ask=term),
    scenario("its term, binary", without_truth, "race", "ill", "binomial", 2.0, ask=term),
    scenario("race by region, 6 df", without_truth, "race", "region", "gaussian", 2.5, ask=term),
    scenario("the same, binary", without_truth, "race", "region", "binomial", 2.5, ask=term),
    scenario("the rare race's slope", crossed, "race", "x", "gaussian", 0.6, ask=last_row),
    scenario("the rare race as a subpopulation", subpopulation),
    scenario("a cell of 9 rows, pooled over 3 imputations", imputed),
    scenario("an observed mean beside a strong covariate", with_covariate, ask=observed_mean),
    scenario("an observed interaction beside it", with_covariate, ask=observed_interaction),
    scenario("23 coefficients on 15 df", many_coefficients),
    scenario("200 rows with very unequal weights", inverse_probabilities),
    scenario("a weighted panel, 5 of 50 states treated", weighted_panel),
]
