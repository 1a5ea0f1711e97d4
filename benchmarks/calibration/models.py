"""Ordinal, multinomial, zero-inflated, Cox and pooled fits, in small cells or with few clusters.

Each response is a function of uniform quantiles. Clusters share part of those, so the marginal model stays exact.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glminteract as gi
from benchmarks.calibration.clusters import rows_of
from benchmarks.calibration.likelihood import factors
from benchmarks.calibration.scenario import Scenario

THRESHOLDS = special.logit([0.2, 0.5, 0.8])
CHOICES = np.array([0.4, 0.35, 0.25])
COUNT, KEPT = 2.5, 0.7
COPIES = 5


def ordinal_chances(effect: Any) -> np.ndarray:
    below = special.expit(THRESHOLDS - np.asarray(effect)[..., None])
    return np.diff(below, prepend=0, append=1)


def multinomial_chances(effect: Any) -> np.ndarray:
    """The effect raises the log-odds of the last outcome."""
    return special.softmax(np.log(CHOICES) + np.multiply.outer(effect, [0, 0, 1]), axis=-1)


def pick(chances: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    return (chances.cumsum(axis=1)[:, :-1] < quantiles[:, None]).sum(axis=1)


def covariance_options(data: pd.DataFrame) -> dict[str, Any]:
    return {"cov_type": "cluster", "cov_kwds": {"groups": data["g"]}} if "g" in data else {}


def ordinal(data: pd.DataFrame, effects: np.ndarray, quantiles: np.ndarray, rng: np.random.Generator) -> Any:
    model = OrderedModel.from_formula(
        "y ~ A * B", data.assign(y=pick(ordinal_chances(effects), quantiles)), distr="logit"
    )
    return model.fit(method="bfgs", disp=0, skip_hessian="g" not in data, **covariance_options(data))


def multinomial(data: pd.DataFrame, effects: np.ndarray, quantiles: np.ndarray, rng: np.random.Generator) -> Any:
    model = smf.mnlogit("y ~ A * B", data.assign(y=pick(multinomial_chances(effects), quantiles)))
    return model.fit(method="bfgs", maxiter=200, disp=0, **covariance_options(data))


def inflated(data: pd.DataFrame, effects: np.ndarray, quantiles: np.ndarray, rng: np.random.Generator) -> Any:
    y = stats.poisson.ppf(quantiles, COUNT * np.exp(effects)) * (rng.random(len(data)) < KEPT)
    model = sm.ZeroInflatedPoisson.from_formula("y ~ A * B", data.assign(y=y))
    return model.fit(maxiter=200, disp=0, **covariance_options(data))


def cox(
    data: pd.DataFrame, effects: np.ndarray, quantiles: np.ndarray, rng: np.random.Generator, share: float = 0.7
) -> Any:
    """About this share of the rows have an event."""
    death, leaving = -np.log(quantiles) * np.exp(-effects), rng.exponential(share / (1 - share), len(data))
    data = data.assign(time=np.minimum(death, leaving), died=1 * (death < leaving))
    # statsmodels fails if it runs far after a cell without events. A fit that stops early is finished by glminteract.
    return smf.phreg("time ~ A * B", data, status="died").fit(groups=data.get("g"), method="bfgs", maxiter=10)


@dataclass(frozen=True)
class Kind:
    fit: Callable[..., Any]
    effect: float  # on the link scale, in the last cell
    mean: Callable[[float], float] | None = None  # on the response scale; of several outcomes, the last one's


ORDINAL = Kind(ordinal, 2.0, lambda effect: ordinal_chances(effect)[-1])
MULTINOMIAL = Kind(multinomial, 2.0, lambda effect: multinomial_chances(effect)[-1])
INFLATED = Kind(inflated, 0.8, lambda effect: KEPT * COUNT * np.exp(effect))
COX = Kind(cox, 1.2)
RARE_COX = Kind(partial(cox, share=0.08), 1.2)


def ask(question: str, fit: Any, inference: str) -> pd.DataFrame:
    """Test the term, or the interaction on one scale."""
    if question == "term":
        return gi.anova(fit, term="A:B", inference=inference).table
    return gi.interaction(fit, "A", "B", scale=question, inference=inference).table.tail(1)


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """Small cells are often separated, of which both libraries warn."""

    def quiet(*arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return function(*arguments)

    return quiet


def scenario(name: str, kind: Kind, question: str, rows: int, size: int = 2, n_clusters: int = 0) -> Scenario:
    """Cross two factors of this size. A cell has so many rows, or if there are clusters, each cluster has."""
    clusters_each = n_clusters // size**2
    cells = factors((size, size), rows * max(clusters_each, 1))
    is_last = np.asarray((cells["A"] == size - 1) & (cells["B"] == size - 1))

    def draw(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float | None]:
        data, quantiles, effect = cells, rng.random(len(cells)), kind.effect * has_effect
        if n_clusters:
            clustered = rows_of(rng, [rows] * n_clusters)
            data, quantiles = cells.assign(g=clustered["g"]), special.ndtr(clustered["noise"].to_numpy())
        truth = {"term": None, "link": effect}.get(question)
        if question == "response":
            truth = kind.mean(effect) - kind.mean(0.0)
        return kind.fit(data, effect * is_last, quantiles, rng), truth

    return Scenario(name, quietly(draw), quietly(partial(ask, question)))


def impute(y: np.ndarray, cell: np.ndarray, family: str, rng: np.random.Generator) -> np.ndarray:
    """Draw the missing responses from their posterior, under a mean for each cell and Jeffreys' prior."""
    is_seen = ~np.isnan(y)
    counts, totals = np.bincount(cell, is_seen), np.bincount(cell, np.nan_to_num(y))
    if family == "binomial":
        return np.where(is_seen, y, rng.binomial(1, rng.beta(totals + 0.5, counts - totals + 0.5)[cell]))
    means = totals / counts
    sd = np.sqrt(np.nansum((y - means[cell]) ** 2) / rng.chisquare(counts.sum() - len(counts)))
    return np.where(is_seen, y, rng.normal(rng.normal(means, sd / np.sqrt(counts))[cell], sd))


def pooled(name: str, family: str, question: str, rows: int, size: int = 2) -> Scenario:
    """Three responses in ten are missing."""
    cells, cell = factors((size, size), rows), np.repeat(np.arange(size**2), rows)

    def draw(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float | None]:
        effect = {"gaussian": 1.5, "binomial": 0.45}[family] * has_effect
        means = 0.4 + effect * (cell == cell[-1])
        y = rng.binomial(1, means) if family == "binomial" else rng.normal(means)
        y = np.where(np.arange(len(y)) % 10 < 3, np.nan, y)
        fits = [gi.glm("y ~ A * B", cells.assign(y=impute(y, cell, family, rng)), family) for _ in range(COPIES)]
        return gi.pool(fits), None if question == "term" else effect

    return Scenario(name, quietly(draw), quietly(partial(ask, question)))


SCENARIOS = [
    scenario("ordinal, log odds ratio, 10 rows a cell", ORDINAL, "link", 10),
    scenario("ordinal, one level's probability, 10 rows a cell", ORDINAL, "response", 10),
    scenario("ordinal, term of a 3x3, 10 rows a cell", ORDINAL, "term", 10, 3),
    scenario("ordinal, 12 clusters", ORDINAL, "link", 10, n_clusters=12),
    scenario("multinomial, log odds ratio, 30 rows a cell", MULTINOMIAL, "link", 30),
    scenario("multinomial, one outcome's probability, 20 rows a cell", MULTINOMIAL, "response", 20),
    scenario("multinomial, term of a 3x3, 10 rows a cell", MULTINOMIAL, "term", 10, 3),
    scenario("multinomial, term, 12 clusters of 20", MULTINOMIAL, "term", 20, n_clusters=12),
    scenario("zero-inflated, log ratio of means, 15 rows a cell", INFLATED, "link", 15),
    scenario("zero-inflated, overall mean, 15 rows a cell", INFLATED, "response", 15),
    scenario("zero-inflated, term of a 3x3, 10 rows a cell", INFLATED, "term", 10, 3),
    scenario("zero-inflated, 12 clusters", INFLATED, "link", 10, n_clusters=12),
    scenario("Cox, log hazard ratio, 10 rows a cell", COX, "link", 10),
    scenario("Cox, term of a 3x3, 10 rows a cell", COX, "term", 10, 3),
    scenario("the same, 50 rows and 4 events a cell", RARE_COX, "term", 50, 3),
    scenario("Cox, 12 clusters", COX, "link", 10, n_clusters=12),
    pooled("pooled linear model, 10 rows a cell", "gaussian", "link", 10),
    pooled("the same, term of a 3x3", "gaussian", "term", 10, 3),
    pooled("pooled difference of risk differences, 30 rows a cell", "binomial", "response", 30),
]
