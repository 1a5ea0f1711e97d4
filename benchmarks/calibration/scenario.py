"""A scenario draws data and asks one question. Running it measures each kind of inference on the same draws."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import trange

ALPHA = 0.05
_SHARE_WITH_EFFECT = 0.5  # as many replicates again, times this, measure power and coverage


@dataclass(frozen=True)
class Scenario:
    """A design, with a version in which the tested effect is absent and one in which it is present."""

    name: str
    # Given a generator and whether the effect is present: a fit, and the true value of the rows (None for a term).
    draw: Callable[[np.random.Generator, bool], tuple[Any, Any]]
    # Given the fit and an inference: a table with p_value. Of several rows, any p_adjusted below 5% is a rejection.
    ask: Callable[[Any, str], pd.DataFrame]
    target: float | None = 6.5  # the highest level allowed, in percent; None if the test must be withheld
    remedy: str | None = None  # the inference, or any other word that `ask` knows, whose power the default must match


def simulate(scenario: Scenario, replicates: int, seed: int = 0) -> pd.DataFrame:
    """Return the level, answers, coverage and power in percent, with a row for each inference."""
    inferences = ["auto", "classical"]
    if scenario.remedy:
        inferences.append(scenario.remedy)
    rng = np.random.default_rng([seed, zlib.crc32(scenario.name.encode())])
    null = _rates(scenario, False, inferences[:2], replicates, rng)
    effect = _rates(scenario, True, inferences, max(round(replicates * _SHARE_WITH_EFFECT), 1), rng)
    columns = {"level": null["rejects"], "answers": null["answers"]}
    return pd.DataFrame(columns | {"coverage": effect["covers"], "power": effect["rejects"]})


def _rates(
    scenario: Scenario, has_effect: bool, inferences: list[str], replicates: int, rng: np.random.Generator
) -> pd.DataFrame:
    records = []
    for _ in trange(replicates, desc=scenario.name, disable=None, leave=False):
        fit, truth = scenario.draw(rng, has_effect)
        for inference in inferences:
            records.append({"inference": inference, **_judge(scenario.ask(fit, inference), truth)})
    return 100 * pd.DataFrame(records).groupby("inference").mean()


def _judge(table: pd.DataFrame, truth: Any) -> dict[str, float]:
    """A row without an interval counts as a miss, and one without a test as no rejection."""
    p_values = table.get("p_adjusted", table["p_value"]).to_numpy()
    covers = np.nan
    if truth is not None:
        covers = np.all((table["conf_low"].to_numpy() <= truth) & (truth <= table["conf_high"].to_numpy()))
    return {
        "rejects": float((p_values < ALPHA).any()),
        "answers": float(not np.isnan(p_values).any()),
        "covers": float(covers),
    }


def report(scenario: Scenario, rates: pd.DataFrame) -> dict[str, str]:
    """Return a row of the manual's table: the default, then the classical figure in parentheses."""
    row = {"scenario": scenario.name}
    for measure in rates.columns:
        default, classical = rates.loc[["auto", "classical"], measure]
        row[measure] = ""
        if not np.isnan(default):
            row[measure] = f"{default:.1f} ({classical:.1f})"
    row["remedy's power"] = ""
    if scenario.remedy:
        row["remedy's power"] = f"{rates.loc[scenario.remedy, 'power']:.1f}"
    for measure in shortfalls(scenario, rates):
        row[measure] = f"**{row[measure]}**"
    return row


def shortfalls(scenario: Scenario, rates: pd.DataFrame) -> list[str]:
    """List the measures on which the default misses its target."""
    default = rates.loc["auto"]
    if scenario.target is None:
        misses = {"answers": default["answers"] > 0}
    else:
        misses = {
            "level": default["level"] > scenario.target,
            "answers": default["answers"] < 99,
            "coverage": default["coverage"] < 100 - scenario.target,
        }
    if scenario.remedy:
        misses["power"] = default["power"] < rates.loc[scenario.remedy, "power"] - 3
    return [measure for measure, is_missed in misses.items() if is_missed]
