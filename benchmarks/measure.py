"""Run a contestant in a subprocess, under caps on time and memory. Memory is read from Linux's /proc."""

import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.contestants.r import SCRIPT, RContestant
from benchmarks.workload import Contestant

THREAD_VARIABLES = ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"]
ENVIRONMENT = dict.fromkeys(THREAD_VARIABLES, "1") | {"MPLBACKEND": "agg"}
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Settings:
    runs: int
    time_cap: float
    memory_cap: float
    skip_slow: bool


@dataclass(frozen=True)
class Measurement:
    """What a contestant took and answered, or in `absence` why there is nothing to show."""

    name: str
    times: tuple[float, ...] = ()
    peak_mb: float | None = None
    answer: pd.DataFrame | None = None
    absence: str = ""

    @property
    def seconds(self) -> float:
        """The median of the warm runs, or the only run."""
        return statistics.median(self.times[1:] or self.times)

    @property
    def failed(self) -> bool:
        return self.absence.startswith("FAILED")


def measure(contestant: Contestant, data: Any, settings: Settings) -> Measurement:
    if contestant.slow and settings.skip_slow:
        return Measurement(contestant.name, absence="skipped: slow")
    if not contestant.installed():
        return Measurement(contestant.name, absence="skipped: not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = 1 if contestant.once or contestant.slow else 1 + settings.runs
        command = _hand_over(contestant, data, folder, runs)
        if absence := _supervise(command, folder / "log", settings):
            return Measurement(contestant.name, absence=absence)
        answer = folder / "answer.csv"
        return Measurement(
            contestant.name,
            tuple(map(float, (folder / "seconds").read_text().split())),
            _peak_mb(folder / "status") if contestant.weighed else None,
            pd.read_csv(answer, index_col=0) if answer.exists() else None,
        )


def _hand_over(contestant: Contestant, data: Any, folder: Path, runs: int) -> list[str]:
    """Write the job into the folder, and return the command that does it."""
    if isinstance(contestant, RContestant):
        return ["Rscript", str(SCRIPT), str(folder), str(runs), *contestant.export(data, folder)]
    with (folder / "job.pickle").open("wb") as job:
        pickle.dump((contestant, data), job, pickle.HIGHEST_PROTOCOL)
    return [sys.executable, "-m", "benchmarks.worker", str(folder), str(runs)]


def _supervise(command: list[str], log: Path, settings: Settings) -> str:
    """Run the command, and return what kept it from finishing, if anything."""
    deadline = time.monotonic() + settings.time_cap
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | ENVIRONMENT)
    try:
        while process.poll() is None:
            if _peak_mb(Path(f"/proc/{process.pid}/status")) > 1000 * settings.memory_cap:
                return f"over {settings.memory_cap:g} GB"
            if time.monotonic() > deadline:
                return f"over {settings.time_cap:g} s"
            time.sleep(POLL_SECONDS)
    finally:
        process.kill()
        process.wait()
    if process.returncode:
        print(log.read_text(), file=sys.stderr)
        return f"FAILED with exit status {process.returncode}"
    return ""


def _peak_mb(status: Path) -> float:
    """Read the peak resident memory. Unlike ``ru_maxrss``, it does not carry over from the parent."""
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0  # a process that has just ended has none
