"""The speed benchmarks' tables."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from benchmarks.contestants.r import r_version
from benchmarks.measure import Measurement
from benchmarks.race import Race
from benchmarks.workload import TOLERANCE

PACKAGES = [
    "glminteract",
    "numpy",
    "scipy",
    "pandas",
    "statsmodels",
    "glum",
    "smmargins",
    "pylimma",
    "polars",
]
R_PACKAGES = {"R": "base", "R limma": "limma", "R emmeans": "emmeans"}


def target_row(race: Race) -> dict[str, str]:
    ours, workload = race.ours, race.workload
    finished = [peer for peer in race.peers if peer.times]
    fastest = min(finished, key=lambda peer: peer.seconds, default=None)
    ratios = {peer.name: peer.seconds / ours.seconds for peer in finished if ours.times}
    limit = workload.memory_target_mb if ours.times else None
    return {
        "workload": workload.name,
        "size": f"{race.size:,}",
        "seconds": _seconds(ours),
        "fastest peer": f"{fastest.name} {_seconds(fastest)}" if fastest else "",
        "ratio": f"{min(ratios.values()):.2f}x" if ratios else "",
        "target": "; ".join(f"{wanted:g}x {peer}" for peer, wanted in workload.targets.items()),
        "result": "; ".join(_verdict(ratios.get(peer), wanted) for peer, wanted in workload.targets.items()),
        "peak MB": _peak(ours) + (f" (**over {limit}**)" if limit and ours.peak_mb > limit else ""),
    }


def contestant_rows(race: Race) -> list[dict[str, str]]:
    return [
        {
            "workload": race.workload.name,
            "size": f"{race.size:,}",
            "contestant": entry.name,
            "seconds": _seconds(entry),
            "first run": f"{entry.times[0]:.3g}" if entry.times else "",
            "peak MB": _peak(entry),
            "largest difference": "" if gaps is None else ", ".join(f"{gap:.0e}" for gap in gaps),
        }
        for entry in [race.ours, *race.peers]
        for gaps in [race.differences(entry)]
    ]


def growth_row(small: Race, large: Race) -> dict[str, str]:
    before, after = small.ours, large.ours
    finished = before.times and after.times
    return {
        "workload": small.workload.name,
        "size": f"{small.size:,} to {large.size:,}",
        "seconds": f"{_seconds(before)} to {_seconds(after)}",
        "growth in time": f"{after.seconds / before.seconds:.1f}x" if finished else "",
        "peak MB": f"{_peak(before)} to {_peak(after)}",
        "growth in memory": f"{after.peak_mb / before.peak_mb:.1f}x" if finished else "",
    }


def method(runs: int) -> str:
    return (
        f"Size is rows, or responses. Seconds are the median of {runs} warm runs on one thread; slow peers "
        "and the Tukey adjustment run once. Peak memory is the whole process's, with its libraries, its data "
        "and any model fitted beforehand. A call on a fit is timed cold: each run gets a new fit of ours, or "
        "a fresh copy of the statsmodels result, whose adaptation would otherwise be cached. The largest "
        "differences are those of the estimates and of the standard errors from ours, in standard errors; "
        f"more than {TOLERANCE:g} fails the run, unless the workload allows more. "
        "glum is timed at its default tolerance, and compared after further, untimed iterations."
    )


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {"Python": platform.python_version()} | {name: installed.get(name) for name in PACKAGES}
    versions |= {name: r_version(package) for name, package in R_PACKAGES.items()}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB. {listed}."


def _verdict(ratio: float | None, wanted: float) -> str:
    if ratio is None:
        return "not measured"
    return f"{'met' if ratio >= wanted else '**missed**'} ({ratio:.2f}x)"


def _seconds(entry: Measurement) -> str:
    return entry.absence or f"{entry.seconds:.3g}"


def _peak(entry: Measurement) -> str:
    return "" if entry.peak_mb is None else f"{entry.peak_mb:,.0f}"
