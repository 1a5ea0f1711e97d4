"""One replicate of the simulation of many responses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import glminteract as gi

N_RESPONSES = 5_000
CELL_SAMPLES = [3, 4, 4, 5]
PRIOR_VARIANCE = 0.25
SHARE_WITH_EFFECT = 0.1
FDR = 0.05


@dataclass(frozen=True)
class Scenario:
    """An unbalanced 2x2, whose variances come from the prior with `prior_df` and PRIOR_VARIANCE."""

    name: str
    prior_df: float = 4
    weighted: bool = False
    missing: float = 0
    robust: bool = False

    def replicate(self, rng: np.random.Generator) -> dict[str, float]:
        genotype, treatment = np.divmod(np.repeat(np.arange(4), CELL_SAMPLES), 2)
        shape = N_RESPONSES, len(genotype)
        variance = PRIOR_VARIANCE * self.prior_df / rng.chisquare(self.prior_df, (N_RESPONSES, 1))
        effect = rng.normal(0, 2, N_RESPONSES) * (rng.random(N_RESPONSES) < SHARE_WITH_EFFECT)
        weights = rng.uniform(0.25, 4, shape) if self.weighted else None
        mean = rng.normal(8, 2, (N_RESPONSES, 1)) + np.outer(effect, genotype * treatment)
        responses = rng.normal(mean, np.sqrt(variance / (weights if self.weighted else 1)))
        responses[rng.random(shape) < self.missing] = np.nan

        samples = pd.DataFrame({"genotype": genotype, "treatment": treatment}).astype("category")
        fit = gi.fit_many("~ genotype * treatment", samples, responses, weights=weights, robust=self.robust)
        table = gi.interaction(fit, "genotype", "treatment").table
        found = table["p_adjusted"].to_numpy() < FDR
        covered = (table["conf_low"] <= effect) & (effect <= table["conf_high"])
        return {
            "d0": float(np.median(fit.prior.df)),  # a robust prior has one for each response
            "s0^2": float(fit.prior.variance),
            "false discoveries, %": 100 * np.sum(found & (effect == 0)) / max(found.sum(), 1),
            "coverage, %": 100 * covered[table["status"] == "ok"].mean(),
        }


SCENARIOS = [
    Scenario("plain"),
    Scenario("similar variances", prior_df=20),
    Scenario("weights", weighted=True),
    Scenario("10% missing", missing=0.1),
    Scenario("robust", robust=True),
]
