"""Simulate coverage and error rates, and print Markdown tables with Monte Carlo standard errors."""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from tqdm import trange

import glminteract as gi
from benchmarks.calibration import clusters, events, glms, likelihood, many, models, surveys
from benchmarks.calibration.scenario import Scenario, report, simulate
from benchmarks.calibration.truth import CELL_ROWS, LINKS, Truth
from benchmarks.markdown import table

DESIGNS = {"unbalanced": False, "empty cell": True}
# Family, multiple of the rows, and design. Gaussian intervals are exact at any size.
SETTINGS = [each for each in product(LINKS, (1, 10), DESIGNS) if each[:2] != ("gaussian", 10)]


def glm_rows(replicate: Callable, nominal: float, n: int, seed: int) -> list[dict[str, str]]:
    """Tabulate the percentage of true outcomes. Bold is worse than nominal by over two standard errors."""
    rows = defaultdict(dict)
    for number, (family, multiple, design) in enumerate(SETTINGS):
        rng = np.random.default_rng([seed, number])
        truth = Truth.create(family, DESIGNS[design], multiple, rng)
        runs = [replicate(truth, rng) for _ in trange(n, desc=f"{family}, {design}", disable=None)]
        for name, scale in runs[0]:
            mean, error = mean_and_error([100 * run[name, scale].mean() for run in runs])
            shortfall = nominal - mean if nominal > 50 else mean - nominal
            figure = f"{mean:.1f} ({error:.1f})"
            rows[family, f"{CELL_ROWS.min() * multiple}", design, scale][name] = (
                f"**{figure}**" if shortfall > 2 * error else figure
            )
    return [
        dict(zip(["family", "smallest cell", "design", "scale"], key, strict=True)) | row for key, row in rows.items()
    ]


def many_rows(n: int, seed: int) -> list[dict[str, str]]:
    rows = []
    for number, scenario in enumerate(many.SCENARIOS):
        rng = np.random.default_rng([seed, number])
        runs = pd.DataFrame([scenario.replicate(rng) for _ in trange(n, desc=scenario.name, disable=None)])
        row = {"scenario": scenario.name, "true d0, s0^2": scenario.true_prior}
        rows.append(row | {name: summarize(runs[name]) for name in runs})
    return rows


def summarize(values: pd.Series) -> str:
    if values.isna().all():
        return "no test"
    return "{:#.4g} ({:.1g})".format(*mean_and_error(values))


def mean_and_error(values) -> tuple[float, float]:
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def scenario_rows(scenarios: list[Scenario], n: int, seed: int) -> list[dict[str, str]]:
    return [report(scenario, simulate(scenario, n, seed)) for scenario in scenarios]


# For each part: its heading, its replicates, and the function of those and a seed that gives its rows.
PARTS = {
    "likelihood": ("Few events", 2_000, partial(scenario_rows, likelihood.SCENARIOS)),
    "thresholds": ("Either side of each threshold", 1_000, partial(scenario_rows, likelihood.THRESHOLDS)),
    "designs": ("Other designs", 1_000, partial(scenario_rows, likelihood.OTHER_DESIGNS)),
    "clusters": ("Few clusters", 2_000, partial(scenario_rows, clusters.SCENARIOS)),
    "surveys": ("Surveys", 1_000, partial(scenario_rows, surveys.SCENARIOS)),
    "events": ("Few events under a sandwich", 1_000, partial(scenario_rows, events.SCENARIOS)),
    "models": ("Other models", 1_000, partial(scenario_rows, models.SCENARIOS)),
    "many": ("Many responses", 100, many_rows),
    "coverage": ("Coverage of classical 95% intervals", 500, partial(glm_rows, glms.coverage, 95)),
    "errors": ("Family-wise errors of classical tests", 500, partial(glm_rows, glms.familywise_errors, 5)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run these parts")
    parser.add_argument("--effort", type=float, default=1, help="multiply the numbers of replicates by this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", gi.DesignWarning)  # empty and separated cells are intended
    for part in options.only:
        heading, replicates, rows = PARTS[part]
        n = max(2, round(replicates * options.effort))
        print(f"{heading}; {n:,} replicates a row.\n\n{table(rows(n, options.seed))}\n", flush=True)


if __name__ == "__main__":
    main()
