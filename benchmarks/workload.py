"""What a benchmark is made of: a model, contestants that fit it, and targets."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

MEMORY_TARGET_MB = 500
TOLERANCE = 1e-3  # of a standard error, within which peers' estimates and standard errors must agree with ours


@dataclass(frozen=True)
class Model:
    """A GLM, in the arguments of `gi.glm`. Side arrays are column names."""

    formula: str
    family: str
    link: str | None = None
    offset: str | None = None
    var_weights: str | None = None
    cov_type: str = "nonrobust"
    cluster: str | None = None


class Contestant:
    """One program's way through a workload. Only `run` is timed."""

    name = "glminteract"
    modules: Sequence[str] = ()  # imported before the clock starts
    once = False  # timed on its first run alone
    slow = False  # timed once too, and left out by --skip-slow
    weighed = True  # whether the peak memory of its process means anything

    def installed(self) -> bool:
        return all(importlib.util.find_spec(module.partition(".")[0]) for module in self.modules)

    def load(self, data: Any) -> Any:
        """Prepare what all runs share."""
        return data

    def refresh(self, loaded: Any) -> Any:
        """Prepare one run's input, free of what earlier runs cached on it."""
        return loaded

    def run(self, given: Any) -> Any:
        raise NotImplementedError

    def answer(self, output: Any, data: Any) -> pd.DataFrame | None:
        """Return the ``estimate`` and ``std_error`` columns to compare, indexed by what they estimate."""
        return None


@dataclass(frozen=True)
class Workload:
    """A task, with its contestants; ours is the first. `targets` maps a peer to the speed-up wanted."""

    name: str
    size: int
    make: Callable[[int], Any]
    contestants: Sequence[Contestant]
    targets: Mapping[str, float] = field(default_factory=dict)
    memory_target_mb: float | None = None
    smallest: int = 20_000  # with fewer rows, some cells would be empty or separated
    tolerance: float = TOLERANCE

    def shrunk(self, factor: float) -> int:
        return max(round(self.size / factor), min(self.size, self.smallest))


def answer_table(estimate: Any, std_error: Any, labels: Any = None) -> pd.DataFrame:
    """Build an answer. Without labels, rows are matched by position."""
    return pd.DataFrame({"estimate": list(estimate), "std_error": list(std_error)}, labels)


def coefficient_table(estimate: Any, std_error: Any, names: Sequence[str]) -> pd.DataFrame:
    """Build an answer from coefficients, under names that every library's spelling reduces to."""
    labels = [":".join(sorted(name.replace("[T.", "[").split(":"))) for name in names]
    return answer_table(estimate, std_error, labels)
