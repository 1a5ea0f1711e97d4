"""Other shapes of data and model, each against glum, or statsmodels where glum cannot fit it."""

from dataclasses import replace
from functools import partial

from benchmarks.contestants.ours import Glm, GlmOnce, GlmOnPolars
from benchmarks.contestants.peers import Glum, Statsmodels
from benchmarks.data import exposed_rows, rows
from benchmarks.suites.targets import CROSSED, FACTORIAL, SLOPES, factorial_rows, slopes_rows
from benchmarks.workload import MEMORY_TARGET_MB, Model, Workload

CLUSTERED = replace(SLOPES, cluster="school")
FACTORS = {f"F{number}": 4 for number in range(12)}


def shape(name, size, make, model, peer=Glum, ours=Glm, **options) -> Workload:
    rival = peer(model)
    return Workload(name, size, make, [ours(model), rival], {rival.name: 1}, **options)


slow_statsmodels = partial(Statsmodels, slow=True)

WORKLOADS = [
    shape("text columns, factorial", 1_000_000, partial(factorial_rows, text=True), FACTORIAL),
    shape("text columns, slopes", 1_000_000, partial(slopes_rows, text=True), SLOPES),
    shape(  # glum gets pandas, because it cannot read the Categoricals of polars 2
        "polars input", 1_000_000, slopes_rows, SLOPES, ours=GlmOnPolars
    ),
    shape(
        "very unequal cells",
        1_000_000,
        partial(factorial_rows, numbers=("x",), imbalance=100),
        CROSSED,
        smallest=500_000,
    ),
    shape("splines by level", 200_000, slopes_rows, Model("y ~ A * bs(x, df=5) + B", "binomial")),
    shape(
        "12 additive factors",
        200_000,
        partial(rows, family="poisson", factors=FACTORS),
        Model("y ~ " + " + ".join(FACTORS), "poisson"),
    ),
    shape(
        "a factor of 2,000 levels",
        200_000,
        partial(rows, family="poisson", factors={"A": 2000, "B": 3}, numbers=("x",)),
        Model("y ~ A + B * x", "poisson"),
    ),
    Workload(
        "9,981 columns",
        100_000,
        partial(rows, family="gaussian", factors={"A": 4990, "B": 2}, numbers=("x",)),
        [GlmOnce(Model("y ~ A * x + B", "gaussian"))],
        smallest=100_000,
    ),
    shape(
        "gamma, log link",
        1_000_000,
        partial(slopes_rows, family="gamma"),
        replace(SLOPES, family="gamma", link="log"),
    ),
    shape("cloglog link", 1_000_000, slopes_rows, replace(SLOPES, link="cloglog")),
    shape("probit link", 200_000, slopes_rows, replace(SLOPES, link="probit"), slow_statsmodels),
    shape(
        "weights and offsets",
        1_000_000,
        partial(exposed_rows, factors={"A": 10, "B": 8}, numbers=("x",)),
        replace(CROSSED, offset="log_time", var_weights="w"),
    ),
    shape(  # Gaussian, because statsmodels has a true HC3 for least squares alone
        "HC3",
        200_000,
        partial(slopes_rows, family="gaussian"),
        replace(SLOPES, family="gaussian", cov_type="HC3"),
        Statsmodels,
    ),
    Workload(
        "10,000 clusters",
        1_000_000,
        lambda n: slopes_rows(n).assign(school=lambda frame: frame.index % 10_000),
        [Glm(CLUSTERED), Glum(CLUSTERED)],
        {Glum.name: 3},
        MEMORY_TARGET_MB,
    ),
]
