"""Dask DataFrames of parquet files, beside Dask's own passes over them. All run on one thread.

A target below 1 is the share of a peer's speed that is wanted: 1 / 12 is a fit in the time of twelve reads.
"""

import atexit
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import glminteract as gi
from benchmarks.workload import Contestant, Workload, answer_table

ROWS_IN_A_FILE = 1_000_000
LOGISTIC = "event ~ A * x + B + z"
COLUMNS = ["event", "A", "x", "B", "z"]


def write_files(n: int, *, text: bool = False) -> str:
    """Write a folder of parquet files, which is removed when the benchmark ends."""
    folder = tempfile.mkdtemp(prefix="glminteract-parquet-")
    atexit.register(shutil.rmtree, folder)
    rng = np.random.default_rng(0)
    for start in range(0, n, ROWS_IN_A_FILE):
        size = min(ROWS_IN_A_FILE, n - start)
        a, b, (x, z) = rng.integers(4, size=size), rng.integers(5, size=size), rng.normal(size=(2, size))
        eta = 0.2 * a - 0.1 * b + 0.03 * a * b + 0.3 * x * (1 + 0.2 * a) + 0.2 * z - 0.5
        factors = {"A": pd.Categorical.from_codes(a, list("abcd")), "B": pd.Categorical.from_codes(b, list("pqrst"))}
        responses = {"y": eta + rng.normal(size=size), "event": rng.binomial(1, 1 / (1 + np.exp(-eta)))}
        frame = pd.DataFrame(factors | responses | {"x": x, "z": z})
        if text:
            frame = frame.astype({"A": object, "B": object})
        frame.to_parquet(Path(folder) / f"{start // ROWS_IN_A_FILE:04}.parquet")
    return folder


class OnDask(Contestant):
    modules = ("dask.dataframe", "pyarrow")

    def load(self, folder):
        import dask
        import pyarrow

        dask.config.set(scheduler="synchronous")
        pyarrow.set_cpu_count(1)
        return folder

    def refresh(self, folder):
        import dask.dataframe as dd

        return dd.read_parquet(folder)


class CellMeans(OnDask):
    def run(self, frame):
        fit = gi.glm("y ~ A * B", frame)
        return fit, gi.interaction(fit, "A", "B").table, gi.audit(fit).findings

    def answer(self, output, folder):
        table = gi.means(output[0], ["A", "B"]).table
        return answer_table(table["estimate"], table["std_error"])


class GroupBy(OnDask):
    name = "Dask group-by"

    def run(self, frame):
        return frame.groupby(["A", "B"], observed=True)["y"].mean().compute().sort_index()

    def answer(self, means, folder):
        cells = pd.read_parquet(folder, columns=["A", "B", "y"]).groupby(["A", "B"], observed=True)["y"]
        cells = cells.agg(["count", "var"])
        variance = np.average(cells["var"], weights=cells["count"] - 1)
        return answer_table(means, np.sqrt(variance / cells["count"]))


@dataclass(frozen=True)
class Logistic(OnDask):
    once: bool = False

    def run(self, frame):
        fit = gi.glm(LOGISTIC, frame, "binomial")
        return fit, gi.interaction(fit, "A", "x").table, gi.audit(fit).findings

    def answer(self, output, folder):
        return answer_table(output[0].params, output[0].bse)


class Gathered(Logistic):
    name = "gathered, then fitted"
    slow = True

    def run(self, frame):
        return super().run(frame[COLUMNS].compute())


class Read(OnDask):
    name = "one read"

    def run(self, frame):
        import dask

        return dask.compute(*map(dask.delayed(len), frame[COLUMNS].to_delayed()))


text_files = partial(write_files, text=True)

WORKLOADS = [
    Workload("A * B", 20_000_000, write_files, [CellMeans(), GroupBy()], {"Dask group-by": 1 / 1.5}),
    Workload("A * B, text", 20_000_000, text_files, [CellMeans(), GroupBy()], {"Dask group-by": 1 / 1.5}),
    Workload("logistic", 20_000_000, write_files, [Logistic(), Read(), Gathered()], {"one read": 1 / 12}),
    Workload("logistic, text", 20_000_000, text_files, [Logistic(), Read()], {"one read": 1 / 12}),
    Workload("100 million rows", 100_000_000, write_files, [Logistic(once=True)], memory_target_mb=1500),
]
