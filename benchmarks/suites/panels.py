"""Panels with absorbed effects, beside pyfixest and R's fixest."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import glminteract as gi
from benchmarks.contestants.r import RContestant
from benchmarks.data import SEED
from benchmarks.workload import Contestant, Model, Workload, answer_table

TERMS = "A * x + z"
ROWS_OF_A_UNIT = 20
REGIONS = 50
TOLERANCE = 0.02  # in standard errors: the programs' small-sample factors differ


def panel(n_rows: int, *, n_years: int) -> pd.DataFrame:
    """Draw a balanced panel in order, or with more years than a unit has rows, an unbalanced one in random order."""
    rng, n_units = np.random.default_rng(SEED), n_rows // ROWS_OF_A_UNIT
    unit, year = np.divmod(np.arange(n_units * ROWS_OF_A_UNIT), ROWS_OF_A_UNIT)
    count = len(unit)
    if n_years > ROWS_OF_A_UNIT:
        unit, year = rng.integers(n_units, size=count), rng.integers(n_years, size=count)
    is_b, (x, z) = rng.integers(2, size=count), rng.normal(size=(2, count))
    eta = rng.normal(0, 0.5, n_units)[unit] + rng.normal(0, 0.2, n_years)[year] + 0.2 * is_b * x + 0.1 * z
    columns = {"unit": unit, "year": year, "A": pd.Categorical.from_codes(is_b, ["a", "b"]), "x": x, "z": z}
    return pd.DataFrame(columns | {"y": eta + rng.normal(size=count), "count": rng.poisson(np.exp(eta - 0.5))})


def jobs(n_rows: int) -> pd.DataFrame:
    """Draw workers who seldom move, and mostly within their region, among firms of very unequal size."""
    data, rng = panel(n_rows, n_years=ROWS_OF_A_UNIT), np.random.default_rng(SEED + 1)
    starts = (data["year"] == 0).to_numpy() | (rng.random(len(data)) < 0.08)
    sizes = rng.pareto(1.2, n_rows // 30 // REGIONS * REGIONS) + 0.2
    firm = rng.choice(len(sizes), starts.sum(), p=sizes / sizes.sum())
    at_home = firm - firm % REGIONS + data["unit"].to_numpy()[starts] % REGIONS
    firm = np.where(rng.random(len(firm)) < 0.97, at_home, firm)[np.cumsum(starts) - 1]
    return data.assign(firm=firm, y=data["y"] + rng.normal(0, 0.3, len(sizes))[firm])


@dataclass(frozen=True)
class Absorbing(Contestant):
    """From the data frame to the audit and the interaction, under the default inference."""

    model: Model

    def run(self, data):
        fit = gi.glm(self.model.formula, data, self.model.family, cluster=self.model.cluster)
        return gi.interaction(fit, "A", "x", scale="link").table, gi.audit(fit).findings

    def answer(self, output, data):
        table, _ = output
        return answer_table(table["estimate"], table["std_error"])


class WithTheBar(Absorbing):
    name = "glminteract with the bar"


@dataclass(frozen=True)
class Pyfixest(Contestant):
    model: Model
    name = "pyfixest"
    modules = ("pyfixest",)

    def run(self, data):
        import pyfixest

        fit = pyfixest.fepois if self.model.family == "poisson" else pyfixest.feols
        vcov = "iid" if self.model.cluster is None else {"CRV1": self.model.cluster}
        with warnings.catch_warnings(action="ignore"):  # of the units that it drops
            return fit(self.model.formula, data, vcov=vcov).tidy()

    def answer(self, output, data):
        product = output[output.index.str.contains(":")]
        return answer_table(product["Estimate"], product["Std. Error"])


@dataclass(frozen=True)
class Fixest(RContestant):
    model: Model
    name = "R fixest"
    packages = ("fixest",)

    def export(self, data, folder):
        data.to_csv(folder / "data.csv", index=False)
        return ["fixest", self.model.formula, self.model.family, self.model.cluster or "none"]


def absorbed(n_years: int, family: str, cluster: str | None, targets: dict[str, float]) -> Workload:
    response = "count" if family == "poisson" else "y"
    model = Model(f"{response} ~ {TERMS} | unit + year", family, cluster=cluster)
    contestants = [Absorbing(model), Pyfixest(model), Fixest(model)]
    make = partial(panel, n_years=n_years)
    return Workload(f"panel, {n_years:,} years, {family}", 1_000_000, make, contestants, targets, tolerance=TOLERANCE)


def workers_and_firms() -> Workload:
    model = Model(f"y ~ {TERMS} | unit + firm", "gaussian")
    contestants = [Absorbing(model), Fixest(model)]  # pyfixest fails here, and with more rows fixest takes long
    return Workload("panel, workers and firms", 60_000, jobs, contestants, {Fixest.name: 1}, tolerance=TOLERANCE)


def as_dummies() -> Workload:
    written = Model(f"y ~ {TERMS} + factor(unit) + factor(year)", "gaussian")
    bar = Model(f"y ~ {TERMS} | unit + year", "gaussian")
    contestants = [Absorbing(written), WithTheBar(bar), Pyfixest(bar)]
    make = partial(panel, n_years=ROWS_OF_A_UNIT)
    return Workload("panel, factor(unit)", 100_000, make, contestants, {WithTheBar.name: 1 / 3}, tolerance=TOLERANCE)


WORKLOADS = [
    absorbed(20, "gaussian", "unit", {Pyfixest.name: 4}),
    absorbed(20, "poisson", "unit", {Pyfixest.name: 4}),
    absorbed(200, "gaussian", "unit", {Pyfixest.name: 2, Fixest.name: 1}),
    absorbed(200, "poisson", "unit", {Pyfixest.name: 2, Fixest.name: 1}),
    absorbed(5000, "gaussian", None, {Pyfixest.name: 1}),
    workers_and_firms(),
    as_dummies(),
]
