"""The workloads that have speed targets."""

from functools import partial

from benchmarks.contestants.calls import OnOurFit, OnStatsmodelsFit
from benchmarks.contestants.ours import Glm, Many
from benchmarks.contestants.peers import Glum, Pylimma, Smmargins, Statsmodels
from benchmarks.contestants.r import Emmeans, Limma
from benchmarks.data import experiment, rows
from benchmarks.workload import MEMORY_TARGET_MB, Model, Workload

FACTORIAL = Model("y ~ A * B", "poisson")
SLOPES = Model("y ~ A * x + B + z1 + z2", "binomial")
CROSSED = Model("y ~ A * B + A * x", "poisson")
NUMBERS = tuple(f"x{number}" for number in range(30))
COVARIATES = Model("y ~ A * B + " + " + ".join(NUMBERS), "binomial")

small_rows = partial(rows, family="poisson", factors={"A": 3, "B": 2}, numbers=("x",))
factorial_rows = partial(rows, family="poisson", factors={"A": 10, "B": 8})
slopes_rows = partial(rows, family="binomial", factors={"A": 20, "B": 5}, numbers=("x", "z1", "z2"))
wide_rows = partial(rows, family="poisson", factors={"A": 40, "B": 25}, numbers=("x",))
covariate_rows = partial(slopes_rows, numbers=NUMBERS)

AVERAGE_SLOPES = 'gi.slopes(fit, "x", by="A", scale="response", average="observed").table'
ALL_CONTRASTS = 'gi.interaction(fit, "A", "B", scale="link").table'

bounded = partial(Workload, memory_target_mb=MEMORY_TARGET_MB)


def fits(name, size, make, model, targets, slow=True) -> Workload:
    return bounded(name, size, make, [Glm(model), Glum(model), Statsmodels(model, slow)], targets)


def many(name, size, make, targets, slow=False, **options) -> Workload:
    contestants = [Many(**options), Pylimma(slow=slow, **options), Limma(**options)]
    return bounded(name, size, make, contestants, targets, smallest=500)


WORKLOADS = [
    fits("small", 500, small_rows, CROSSED, {"statsmodels": 2}, slow=False),
    fits("factorial", 1_000_000, factorial_rows, FACTORIAL, {"glum": 40}),
    fits("slopes", 1_000_000, slopes_rows, SLOPES, {"glum": 10}),
    fits("wide", 200_000, wide_rows, CROSSED, {"glum": 7}),
    bounded("30 numeric covariates", 200_000, covariate_rows, [Glm(COVARIATES), Glum(COVARIATES)], {"glum": 3}),
    bounded(
        "average slopes, our fit",
        200_000,
        slopes_rows,
        [OnOurFit(AVERAGE_SLOPES, model=SLOPES, audited=True), Smmargins(SLOPES)],
        {"smmargins": 50},
    ),
    Workload(  # no memory target: statsmodels' own fit sets the peak
        "average slopes, statsmodels fit",
        200_000,
        slopes_rows,
        [OnStatsmodelsFit(AVERAGE_SLOPES, model=SLOPES, audited=True), Smmargins(SLOPES)],
        {"smmargins": 2},
    ),
    bounded(
        "1,260 interaction contrasts",
        4_000,
        factorial_rows,
        [OnOurFit(ALL_CONTRASTS, model=FACTORIAL, audited=True), Emmeans(FACTORIAL)],
        {"R emmeans": 10},
    ),
    many("many", 50_000, experiment, {"pylimma": 4}),
    many("many, weights", 50_000, partial(experiment, weighted=True), {"R limma": 15, "pylimma": 50}, True),
    many("many, 5% NaN", 50_000, partial(experiment, missing=0.05), {"R limma": 15, "pylimma": 50}, True),
    many("many, trend and robust", 50_000, experiment, {"R limma": 3}, True, trend_and_robust=True),
    many("many, block correlation", 5_000, partial(experiment, blocked=True), {"pylimma": 20}, block="subject"),
]
