"""Scenarios for binomial, Poisson and negative binomial models in which some estimate rests on few events."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import glminteract as gi
from benchmarks.calibration.scenario import Scenario

Question = Callable[..., pd.DataFrame]
DIFFERENCE, INTERACTION = [-1, 1], [1, -1, -1, 1]


def factors(shape: tuple[int, ...], rows=1) -> pd.DataFrame:
    """Cross A, and perhaps B, with this many rows in each cell."""
    codes = np.repeat(np.indices(shape).reshape(len(shape), -1), rows, axis=1)
    return pd.DataFrame({name: pd.Categorical(column) for name, column in zip("AB", codes, strict=False)})


def difference(fit, inference: str, **options) -> pd.DataFrame:
    return gi.compare(fit, "A", inference=inference, **{"scale": "response", **options}).table


def interaction(fit, inference: str, scale: str = "response") -> pd.DataFrame:
    return gi.interaction(fit, "A", "B", scale=scale, inference=inference).table


def all_pairs(fit, inference: str) -> pd.DataFrame:
    return gi.means(fit, ["A", "B"], scale="response", inference=inference).contrast("pairwise").table


def term(fit, inference: str) -> pd.DataFrame:
    return gi.anova(fit, term="A:B", inference=inference).table


def reri_is_seven(fit, inference: str) -> pd.DataFrame:
    """Reject if the interval misses 7."""
    row = gi.additive_interaction(fit, "A", "B", inference=inference).table[:1]
    return row.assign(p_value=np.sign((7 - row["conf_low"]) * (row["conf_high"] - 7)).clip(0))


def slope_difference(fit, inference: str) -> pd.DataFrame:
    return gi.interaction(fit, "A", "x", scale="response", average="counterfactual", inference=inference).table


def table_scenario(
    name: str, question: Question, trials, null, effect, truth: Callable | None = None, family="binomial", **options
) -> Scenario:
    """Draw one count for each cell, at the risks or rates `null` or `effect`. Small tables recur, and are kept."""
    shape = np.shape(null)
    cells = factors(shape).assign(n=np.broadcast_to(trials, shape).ravel())
    terms = " * ".join("AB"[: len(shape)])
    formula = f"cbind(y, n - y) ~ {terms}" if family == "binomial" else f"y ~ {terms} + offset(log(n))"

    def draw(rng: np.random.Generator, has_effect: bool):
        means = np.ravel(effect if has_effect else null)
        counts = rng.binomial(cells["n"], means) if family == "binomial" else rng.poisson(cells["n"] * means)
        return tuple(counts), truth and truth(means)

    @lru_cache(1)
    def fit(counts: tuple):
        return gi.glm(formula, cells.assign(y=counts), family, **options)

    @lru_cache(20_000)
    def ask(counts: tuple, inference: str) -> pd.DataFrame:
        return question(fit(counts), inference)

    return Scenario(name, draw, ask)


def weighed(weights, scale: Callable = np.asarray) -> Callable:
    return lambda means: scale(means) @ np.array(weights)


def pair_differences(means: np.ndarray) -> np.ndarray:
    earlier, later = np.triu_indices(len(means), 1)
    return means[later] - means[earlier]


def reri(risks: np.ndarray) -> float:
    odds = risks / (1 - risks)
    return odds @ INTERACTION / odds[0]


def risks_at(odds) -> np.ndarray:
    return np.divide(odds, np.add(odds, 1))


def count_scenario(name: str, family: str, rows: int, dispersion: float, effect: float, target=6.5) -> Scenario:
    """Draw a 2x2 of counts near 8, whose variance there is `dispersion` times the mean, and test the interaction."""
    cells = factors((2, 2), rows)

    def draw(rng: np.random.Generator, has_effect: bool):
        truth = effect * has_effect
        means = np.repeat([8, 8, 8, 8 * np.exp(truth)], rows)
        if dispersion > 1:
            shape = (means if family == "poisson" else 8) / (dispersion - 1)
            means = rng.gamma(shape, means / shape)
        data = cells.assign(y=rng.poisson(means))
        return (data, gi.glm("y ~ A * B", data, family)), truth

    def ask(drawn, inference: str) -> pd.DataFrame:
        data, fit = drawn
        if inference == "quasi":
            fit, inference = gi.glm("y ~ A * B", data, "quasipoisson"), "classical"
        return interaction(fit, inference, "link")

    return Scenario(name, draw, ask, target, "quasi" if family == "poisson" else None)


def covariate_scenario(name: str, rows: int, of_slopes: bool = False, **options) -> Scenario:
    """Draw 0/1 outcomes in two groups with a covariate, and compare their average risks, or their average slopes."""
    data = factors((2,), rows).assign(x=np.random.default_rng(0).normal(size=2 * rows))
    x, is_second = data["x"].to_numpy(), data["A"] == 1

    def draw(rng: np.random.Generator, has_effect: bool):
        slope, shift = 0.8 + 1.5 * has_effect * of_slopes, 1.5 * has_effect * (not of_slopes)
        first, second = expit(0.8 * x - 0.5), expit(slope * x - 0.5 + shift)
        truth = np.mean(second - first)
        if of_slopes:
            truth = np.mean(slope * second * (1 - second) - 0.8 * first * (1 - first))
        y = rng.binomial(1, np.where(is_second, second, first))
        return gi.glm("y ~ A * x" if of_slopes else "y ~ A + x", data.assign(y=y), "binomial", **options), truth

    return Scenario(name, draw, slope_difference if of_slopes else partial(difference, average="counterfactual"))


def edge_scenario(name: str, link: str, rows: int, ends: tuple[float, float], effect: float) -> Scenario:
    """Draw two groups whose risks run between `ends` along a covariate, under a link that reaches the edge."""
    data = factors((2,), rows).assign(x=np.tile(np.linspace(0, 1, 10), rows // 5))
    forward, back = (np.log, np.exp) if link == "log" else (np.array, np.array)

    def draw(rng: np.random.Generator, has_effect: bool):
        truth = effect * has_effect
        risks = back(np.interp(data["x"], [0, 1], forward(ends)) + truth * (data["A"] == 1))
        return gi.glm("y ~ A + x", data.assign(y=rng.binomial(1, risks)), "binomial", link=link), truth

    return Scenario(name, draw, partial(difference, scale="link"))


def two_risks(name: str, trials, null: float, effect: float, **options) -> Scenario:
    return table_scenario(name, difference, trials, [null, null], [null, effect], weighed(DIFFERENCE), **options)


def four_risks(name: str, trials, null: float, effect: float, **options) -> Scenario:
    risks = [[null, null], [null, effect]]
    return table_scenario(name, interaction, trials, np.full((2, 2), null), risks, weighed(INTERACTION), **options)


def nine_risks(name: str, question: Question, trials: int, effect: float) -> Scenario:
    risks = np.full((3, 3), 0.4)
    risks[2, 2] = effect
    truth = pair_differences if question is all_pairs else None
    return table_scenario(name, question, trials, np.full((3, 3), 0.4), risks, truth)


SCENARIOS = [
    two_risks("risk difference, 10 rows a cell", 10, 0.4, 0.85),
    two_risks("risk difference, 20 rows a cell", 20, 0.4, 0.75),
    four_risks("difference of risk differences, 10 rows a cell", 10, 0.4, 0.9),
    four_risks("the same at risks of 0.15, 10 rows a cell", 10, 0.15, 0.7),
    four_risks("the same at risks of 0.15, 20 rows a cell", 20, 0.15, 0.55),
    nine_risks("all pairs of 9 probabilities, 20 rows a cell, Tukey", all_pairs, 20, 0.8),
    nine_risks("term test of a binary 3x3, 10 rows a cell", term, 10, 0.95),
    table_scenario(
        "RERI of 7, 100 rows a cell",
        reri_is_seven,
        100,
        risks_at([[0.2, 0.6], [0.6, 2.4]]),
        risks_at([[0.2, 0.6], [0.6, 4.6]]),
        reri,
    ),
    count_scenario("negative binomial, 5 rows a cell", "negativebinomial", 5, 5, 1.4, target=7.5),
    count_scenario("negative binomial, 10 rows a cell", "negativebinomial", 10, 5, 1.0),
    count_scenario("Poisson with dispersion 3.5, 20 rows a cell", "poisson", 20, 3.5, 0.6),
    count_scenario("Poisson with dispersion 1.6, 8 rows a cell", "poisson", 8, 1.6, 0.7, target=7.5),
]

# Each pair lies on either side of a threshold of the default's rule.
THRESHOLDS = [
    two_risks("risk difference, 85 effective events", 177, 0.4, 0.52),
    two_risks("risk difference, 115 effective events", 240, 0.4, 0.5),
    two_risks("rare events, groups of 1 to 10, 85 effective events", [7_200, 72_000], 0.01, 0.013),
    two_risks("rare events, groups of 1 to 10, 115 effective events", [9_700, 97_000], 0.01, 0.0125),
    nine_risks("all pairs of 9 probabilities, 115 effective events", all_pairs, 240, 0.52),
    nine_risks("term test of a 3x3, 85 effective events", term, 157, 0.6),
    nine_risks("term test of a 3x3, 115 effective events", term, 213, 0.57),
    count_scenario("negative binomial, 196 residual df", "negativebinomial", 50, 5, 0.5),
    count_scenario("negative binomial, 204 residual df", "negativebinomial", 52, 5, 0.5),
    count_scenario("Poisson with dispersion 1, 8 rows a cell", "poisson", 8, 1, 0.55),
    count_scenario("Poisson with dispersion 1.3, 8 rows a cell", "poisson", 8, 1.3, 0.6, target=7.5),
    count_scenario("Poisson with dispersion 1.1, 500 rows a cell", "poisson", 500, 1.1, 0.07),
]

OTHER_DESIGNS = [
    two_risks("risk difference, 8 rows against 80", [80, 8], 0.2, 0.6),
    four_risks("difference of risk differences, cells of 5 to 60", [[60, 12], [25, 5]], 0.3, 0.9),
    two_risks("risk difference under the identity link, 15 rows a cell", 15, 0.3, 0.7, link="identity"),
    two_risks("risk difference with Firth's penalty, 12 rows a cell", 12, 0.25, 0.7, penalty="firth"),
    table_scenario(
        "risk ratio, 15 rows a cell",
        partial(difference, scale="ratio"),
        15,
        [0.2, 0.2],
        [0.2, 0.6],
        lambda p: p[1] / p[0],
    ),
    table_scenario(
        "log odds ratio, 12 rows a cell, often separated",
        partial(difference, scale="link"),
        12,
        [0.12, 0.12],
        [0.12, 0.6],
        weighed(DIFFERENCE, logit),
    ),
    two_risks("difference of Poisson rates, 3 and 9 events expected", [3, 9], 1.0, 3.0, family="poisson"),
    four_risks("difference of rate differences, 2 events a cell", 2, 1.0, 5.0, family="poisson"),
    covariate_scenario("adjusted risk difference, 20 rows a group", 20),
    covariate_scenario("the same with HC1 errors", 20, cov_type="HC1"),
    covariate_scenario("difference of average slopes, 40 rows a group", 40, of_slopes=True),
    edge_scenario("adjusted log risk ratio, risks up to 0.95, 100 rows a group", "log", 100, (0.15, 0.95), -0.35),
    edge_scenario("adjusted identity link, risks from 0.05, 20 rows a group", "identity", 20, (0.05, 0.5), 0.3),
]
