"""Simulate coverage and error rates, and print Markdown tables with Monte Carlo standard errors."""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from tqdm import trange

import glminteract as gi
from benchmarks.calibration import glms, many
from benchmarks.calibration.truth import CELL_ROWS, LINKS, Truth
from benchmarks.markdown import table

REPLICATES = {"coverage": 500, "errors": 500, "many": 100}
DESIGNS = {"unbalanced": False, "empty cell": True}
# Family, multiple of the rows, and design. Gaussian intervals are exact at any size.
SETTINGS = [each for each in product(LINKS, (1, 10), DESIGNS) if each[:2] != ("gaussian", 10)]


def glm_rows(replicate: Callable, n: int, nominal: float, seed: int) -> list[dict[str, str]]:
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
        row = {"scenario": scenario.name, "true d0, s0^2": f"{scenario.prior_df:g}, {many.PRIOR_VARIANCE:g}"}
        rows.append(row | {name: "{:#.4g} ({:.1g})".format(*mean_and_error(runs[name])) for name in runs})
    return rows


def mean_and_error(values) -> tuple[float, float]:
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--effort", type=float, default=1, help="multiply the numbers of replicates by this")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    n = {part: max(2, round(count * options.effort)) for part, count in REPLICATES.items()}
    warnings.simplefilter("ignore", gi.DesignWarning)  # the empty cell is intended

    print(f"Coverage of 95% intervals, in percent; {n['coverage']:,} replicates a row.\n")
    print(table(glm_rows(glms.coverage, n["coverage"], 95, options.seed)))
    print(f"\nFamily-wise errors at the 5% level, in percent; {n['errors']:,} replicates a row.\n")
    print(table(glm_rows(glms.familywise_errors, n["errors"], 5, options.seed)))
    print(f"\nMany responses; {n['many']:,} replicates a row.\n")
    print(table(many_rows(n["many"], options.seed)))


if __name__ == "__main__":
    main()
