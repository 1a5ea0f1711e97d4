"""The R peers. `peers.R` does their work, and keeps their time."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from benchmarks.data import MANY_FORMULA
from benchmarks.workload import Contestant, Model

SCRIPT = Path(__file__).with_name("peers.R")


def r_version(package: str) -> str | None:
    """Return the version of an R package, or None if it or R is not installed."""
    if not shutil.which("Rscript"):
        return None
    command = ["Rscript", "-e", f"cat(format(packageVersion('{package}')))"]
    return subprocess.run(command, capture_output=True, text=True).stdout or None


class RContestant(Contestant):
    packages: tuple[str, ...]

    def installed(self):
        return all(map(r_version, self.packages))

    def export(self, data, folder: Path) -> list[str]:
        """Write the data for R, and return the name of a task in the script with its arguments."""
        raise NotImplementedError


@dataclass(frozen=True)
class Limma(RContestant):
    trend_and_robust: bool = False
    block: str | None = None
    name = "R limma"
    packages = ("limma", "statmod")

    def export(self, data, folder):
        data.samples.to_csv(folder / "data.csv", index=False)
        data.responses.to_numpy().T.tofile(folder / "responses.bin")
        if data.weights is not None:
            data.weights.T.tofile(folder / "weights.bin")
        return ["limma", MANY_FORMULA, str(self.trend_and_robust), self.block or "none"]


@dataclass(frozen=True)
class Emmeans(RContestant):
    """All link-scale differences of differences of A and B."""

    model: Model
    name = "R emmeans"
    packages = ("emmeans",)

    def export(self, data, folder):
        data.to_csv(folder / "data.csv", index=False)
        return ["emmeans", self.model.formula, self.model.family]
