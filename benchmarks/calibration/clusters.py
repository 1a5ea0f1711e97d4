"""Few clusters, groups or rows behind a robust or mixed-model test.

Unless a scenario says otherwise, a cluster has 10 rows, which share 30% of their variance.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.tools.sm_exceptions import ModelWarning

import glminteract as gi
from benchmarks.calibration.scenario import Scenario

SHARED = 0.3
Fitter = Callable[[str, pd.DataFrame], Any]


def clustered(formula: str, data: pd.DataFrame, family: str = "gaussian") -> Any:
    return gi.glm(formula, data, family, cluster="g")


def ols(formula: str, data: pd.DataFrame) -> Any:
    return smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": data["g"]})


def gee(formula: str, data: pd.DataFrame) -> Any:
    return smf.gee(formula, "g", data, family=sm.families.Binomial(), cov_struct=sm.cov_struct.Exchangeable()).fit()


def mixed(formula: str, data: pd.DataFrame, reml: bool = True, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ModelWarning):  # a variance of 0 is intended
        return smf.mixedlm(formula, data, groups="g", **options).fit(reml=reml)


def rows_of(rng: np.random.Generator, sizes: Any) -> pd.DataFrame:
    """Return each row's cluster `g`, its place `t` there, and its `noise`, which has variance 1."""
    g = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.sqrt(SHARED) * rng.normal(size=len(sizes))[g] + np.sqrt(1 - SHARED) * rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "t": np.concatenate([np.arange(size) for size in sizes]), "noise": noise})


def factors(data: pd.DataFrame, first: Any, second: Any) -> tuple[pd.DataFrame, Any]:
    """Add factors A and B, which have their second level where these are true. Also return their product."""
    return data.assign(A=np.where(first, "b", "a"), B=np.where(second, "v", "u")), np.asarray(first & second)


def treated(n_treated: int, formula: str, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """A difference in differences among 30 clusters, with a shock for each cluster before and after."""
    data = rows_of(rng, [5] * 60)
    data, product = factors(data.assign(g=data["g"] // 2), data["g"] < 2 * n_treated, data["g"] % 2 == 1)
    effect = 2.5 * has_effect
    data["x"] = rng.normal(size=len(data)) + rng.normal(size=30)[data["g"]]
    data["y"] = effect * product + rng.normal(size=30)[data["g"]] + data["noise"]
    return clustered(formula, data), effect


def two_by_two(sizes: Any, fitter: Fitter, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Whole clusters are assigned to the four cells."""
    data = rows_of(rng, sizes)
    data, product = factors(data, data["g"] % 2 == 1, data["g"] % 4 > 1)
    effect = 2.0 * has_effect
    return fitter("y ~ A * B", data.assign(y=effect * product + data["noise"])), effect


def discrete(family: str, fitter: Fitter, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """12 clusters of 20 rows in four cells. The noise sets the quantile, so the marginal model is exactly right."""
    data = rows_of(rng, [20] * 12)
    data, product = factors(data, data["g"] % 2 == 1, data["g"] % 4 > 1)
    effect, quantile = 1.5 * has_effect, special.ndtr(data["noise"])
    if family == "binomial":
        y = (quantile < special.expit(effect * product - 0.3)).astype(int)
    else:
        y = stats.poisson.ppf(quantile, np.exp(0.5 + effect * product))
    return fitter("y ~ A * B", data.assign(y=y)), effect


def six_visits(fitter: Fitter, rng: np.random.Generator, has_effect: bool) -> tuple[Any, None]:
    """Two arms of six clusters, each seen twice at each of six visits."""
    data = rows_of(rng, [12] * 12)
    data["A"], data["B"] = np.where(data["g"] % 2, "b", "a"), np.array(list("uvwxyz"))[data["t"] % 6]
    data["y"] = 1.2 * has_effect * (data["g"] % 2) * (data["t"] % 6 > 2) + data["noise"]
    return fitter("y ~ A * B", data), None


def random_slopes(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Two arms of five groups, with 4 to 12 rows and a slope of their own."""
    data = rows_of(rng, [4, 6, 8, 10, 12] * 2)
    effect = 1.0 * has_effect
    data["A"], data["B"] = np.where(data["g"] < 5, "a", "b"), data["t"] / 3
    data["y"] = (effect * (data["g"] >= 5) + 0.5 * rng.normal(size=10)[data["g"]]) * data["B"] + data["noise"]
    return mixed("y ~ A * B", data, re_formula="B"), effect


def split_plot(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Two blocks of four whole plots, one for each cell, with six subplots. Their variance is often estimated as 0."""
    data = rows_of(rng, [6] * 8)
    data, product = factors(data, data["g"] % 2 == 1, data["g"] % 4 > 1)
    effect = 2.5 * has_effect
    data = data.assign(block=data["g"] // 4, y=effect * product + data["noise"])
    return mixed("y ~ C(block) + A * B", data), effect


def two_way(n_first: int, n_second: int, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """A grid of two rows a cell. The moderator and the noise each have a part that a line or a column shares."""
    g, h = np.indices((n_first, n_second, 2))[:2].reshape(2, -1)
    x, noise = (rng.normal(size=n_first)[g] + rng.normal(size=n_second)[h] + rng.normal(size=len(g)) for _ in "xy")
    effect = 1.0 * has_effect
    data = pd.DataFrame({"g": g, "h": h, "A": np.where(g % 2, "b", "a"), "B": x, "y": effect * (g % 2) * x + noise})
    return gi.glm("y ~ A * B", data, cluster=["g", "h"]), effect


def tiny_cell(cov_type: str, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """Independent rows, 30 in three cells and 3 in the fourth."""
    cell = np.repeat(np.arange(4), [30, 30, 30, 3])
    data, product = factors(pd.DataFrame(index=range(len(cell))), cell % 2 == 1, cell > 1)
    effect = 2.5 * has_effect
    return gi.glm("y ~ A * B", data.assign(y=effect * product + rng.normal(size=len(cell))), cov_type=cov_type), effect


def survey(rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    """15 strata of two units with 20 rows each, and unequal weights."""
    data = rows_of(rng, [20] * 30)
    data, product = factors(data, rng.random(len(data)) < 0.5, rng.random(len(data)) < 0.3)
    effect = 0.5 * has_effect
    data = data.assign(y=effect * product + data["noise"], w=rng.lognormal(0, 0.5, len(data)), stratum=data["g"] // 2)
    return gi.glm("y ~ A * B", data, sampling_weights="w", strata="stratum", cluster="g"), effect


def interaction(fit: Any, inference: str) -> pd.DataFrame:
    if inference == "exact":  # for eight groups of one size in four cells
        return gi.interaction(fit, "A", "B", contrast="reference", scale="link", df=4).table
    return gi.interaction(fit, "A", "B", contrast="reference", scale="link", inference=inference).table


def risks(fit: Any, inference: str) -> pd.DataFrame:
    return gi.interaction(fit, "A", "B", contrast="reference", scale="response", inference=inference).table


def difference_of_risks(fitter: Fitter, rng: np.random.Generator, has_effect: bool) -> tuple[Any, float]:
    fit, effect = discrete("binomial", fitter, rng, has_effect)
    return fit, special.expit(effect - 0.3) - special.expit(-0.3)


def term(fit: Any, inference: str) -> pd.DataFrame:
    return gi.anova(fit, term="A:B", inference=inference).table


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """Unit effects, and statsmodels' failures at a variance of 0, bring warnings that are intended."""

    def quiet(*arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=gi.DesignWarning):
            return function(*arguments)

    return quiet


def scenario(name: str, draw: Callable[..., Any], *design: Any, ask: Any = interaction, **options: Any) -> Scenario:
    return Scenario(name, quietly(partial(draw, *design)), quietly(ask), **options)


UNEQUAL = [3, 30, 5, 12, 40, 8, 20, 4, 10, 6, 15, 25]
SCENARIOS = [
    scenario("2 treated clusters of 30", treated, 2, "y ~ A * B"),
    scenario("3 treated clusters of 30", treated, 3, "y ~ A * B"),
    scenario("3 treated of 30, unit effects and a covariate", treated, 3, "y ~ A * B + x + factor(g)"),
    scenario("1 treated cluster of 30", treated, 1, "y ~ A * B", target=None),
    scenario("1 treated of 30, a covariate", treated, 1, "y ~ A * B + x", target=None),
    scenario("1 treated of 30, unit effects and a covariate", treated, 1, "y ~ A * B + x + factor(g)", target=None),
    scenario("cluster-level 2x2, 8 clusters", two_by_two, [10] * 8, clustered, target=7.5),
    scenario("cluster-level 2x2, 12 clusters", two_by_two, [10] * 12, clustered),
    scenario("cluster-level 2x2, 12 clusters of 3 to 40 rows", two_by_two, UNEQUAL, clustered),
    scenario("`smf.ols`, 8 clusters", two_by_two, [10] * 8, ols, target=7.5),
    scenario("`smf.ols`, 12 clusters", two_by_two, [10] * 12, ols),
    scenario("binary, 12 clusters", discrete, "binomial", partial(clustered, family="binomial")),
    scenario("the same, risk differences", difference_of_risks, partial(clustered, family="binomial"), ask=risks),
    scenario("Poisson, 12 clusters", discrete, "poisson", partial(clustered, family="poisson")),
    scenario("binary GEE, 12 clusters", discrete, "binomial", gee),
    scenario("a 5-df term, 12 clusters", six_visits, clustered, ask=term),
    scenario("two-way, 8 by 40 clusters", two_way, 8, 40),
    scenario("two-way, 40 by 6 clusters", two_way, 40, 6),
    scenario("two-way, 10 by 10 clusters", two_way, 10, 10),
    scenario("HC1, a cell of 3 rows", tiny_cell, "HC1"),
    scenario("HC3, a cell of 3 rows", tiny_cell, "HC3"),
    scenario("survey, 30 units in 15 strata", survey),
    scenario("`mixedlm`, 8 groups", two_by_two, [10] * 8, mixed, remedy="exact"),
    scenario("`mixedlm` by ML, 8 groups", two_by_two, [10] * 8, partial(mixed, reml=False)),
    scenario("`mixedlm`, random slopes, 10 unequal groups", random_slopes),
    scenario("`mixedlm`, a split plot in two blocks", split_plot),
]
