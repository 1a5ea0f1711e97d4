"""Run a workload's contestants on the same data, and compare their answers."""

import math
import sys
from dataclasses import dataclass

import pandas as pd

from benchmarks.measure import Measurement, Settings, measure
from benchmarks.workload import Workload


@dataclass(frozen=True)
class Race:
    workload: Workload
    size: int
    ours: Measurement
    peers: list[Measurement]

    def differences(self, peer: Measurement) -> pd.Series | None:
        """Return the largest differences of estimates and of standard errors, in our standard errors."""
        if peer is self.ours or peer.answer is None or self.ours.answer is None:
            return None
        theirs, ours = peer.answer.align(self.ours.answer)
        gaps = (theirs - ours).abs().div(ours["std_error"], axis=0)
        is_fixed = (theirs["estimate"] == ours["estimate"]) & theirs["std_error"].isna() & ours["std_error"].isna()
        gaps[is_fixed] = 0  # as a reference cell is
        return gaps.fillna(math.inf).max()  # a row that only one side has is a disagreement

    def problems(self) -> list[str]:
        finished = self.ours.times or self.ours.absence.startswith("skipped")
        found = [] if finished else [f"{self.ours.name}: {self.ours.absence}"]
        for peer in self.peers:
            gaps = self.differences(peer)
            if peer.failed:
                found.append(f"{peer.name}: {peer.absence}")
            elif gaps is not None and gaps.max() > self.workload.tolerance:
                found.append(f"{peer.name} DISAGREES by {gaps.max():.2g} standard errors")
        return [f"{self.workload.name}: {problem}" for problem in found]


def race(workload: Workload, size: int, settings: Settings) -> Race:
    print(f"Running {workload.name} ({size:,})", file=sys.stderr)
    data = workload.make(size)
    ours, *peers = (measure(contestant, data, settings) for contestant in workload.contestants)
    return Race(workload, size, ours, peers)
