"""Time glminteract beside its peers, check that the answers agree, and print Markdown tables."""

import argparse
import re
import sys

from benchmarks import report
from benchmarks.markdown import table
from benchmarks.measure import Settings
from benchmarks.race import race
from benchmarks.suites import counts, functions, models, panels, partitions, scale, shapes, targets

SUITES = {
    "targets": targets,
    "shapes": shapes,
    "counts": counts,
    "panels": panels,
    "partitions": partitions,
    "models": models,
    "functions": functions,
    "scale": scale,
}


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, default="targets")
    add("--only", metavar="REGEX", default="", help="run the workloads whose names match")
    add("--shrink", metavar="FACTOR", type=positive, default=1, help="divide the large sizes by this")
    add("--runs", type=int, default=5, help="warm runs after the first (default: 5)")
    add("--skip-slow", action="store_true", help="leave out the peers that are slow enough to be run once")
    add("--time-cap", metavar="SECONDS", type=positive, default=300, help="per process (default: 300)")
    add("--memory-cap", metavar="GB", type=positive, default=10, help="per process (default: 10)")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    suite = SUITES[options.suite]
    workloads = [workload for workload in suite.WORKLOADS if re.search(options.only, workload.name)]
    if not workloads:
        parser.error("--only matches none of: " + "; ".join(workload.name for workload in suite.WORKLOADS))

    settings = Settings(options.runs, options.time_cap, options.memory_cap, options.skip_slow)
    races = [race(workload, workload.shrunk(options.shrink), settings) for workload in workloads]
    if suite is scale:
        grown = [race(small.workload, scale.GROWTH * small.size, settings) for small in races]
        tables = [list(map(report.growth_row, races, grown))]
        races += grown
    else:
        tables = [
            [report.target_row(each) for each in races if each.workload.targets],
            [row for each in races for row in report.contestant_rows(each)],
        ]
    print(*(table(rows) for rows in tables if rows), report.method(options.runs), report.machine(), sep="\n\n")
    if options.shrink != 1:
        print(f"\nSizes are divided by up to {options.shrink:g}. The targets are set for the full sizes.")
    if problems := [problem for each in races for problem in each.problems()]:
        sys.exit("\n".join(["\nFAILED", *problems]))


if __name__ == "__main__":
    main()
