"""Seeded data for the speed benchmarks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

SEED = 0
N_SAMPLES = 48
MANY_FORMULA = "~ genotype * treatment + batch"


def rows(
    n: int,
    *,
    family: str,
    factors: Mapping[str, int],
    numbers: tuple[str, ...] = (),
    imbalance: float = 1,
    text: bool = False,
) -> pd.DataFrame:
    """Draw factors with the given numbers of levels, normal covariates, and a response ``y``.

    A factor's commonest level is `imbalance` times as likely as its rarest. The first factor interacts with
    the second, and with the first number.
    """
    rng = np.random.default_rng(SEED)
    codes = {name: _codes(rng, n, levels, imbalance) for name, levels in factors.items()}
    values = {name: rng.normal(size=n) for name in numbers}
    spread = 0.4 / np.sqrt(len(factors) + len(numbers))
    eta = sum(rng.normal(0, spread, factors[name])[code] for name, code in codes.items())
    eta += sum(rng.normal(0, spread) * value for value in values.values())
    first, second, *_ = factors
    eta += rng.normal(0, 0.1, (factors[first], factors[second]))[codes[first], codes[second]]
    if numbers:
        eta += rng.normal(0, 0.1, factors[first])[codes[first]] * values[numbers[0]]
    columns = {name: _factor(name, code, factors[name]) for name, code in codes.items()}
    frame = pd.DataFrame(columns | values | {"y": _response(rng, family, eta)})
    return frame.astype(dict.fromkeys(factors, object)) if text else frame


def exposed_rows(n: int, **design: object) -> pd.DataFrame:
    """Draw counts over unequal exposures, with their offset ``log_time`` and weights ``w``."""
    rng = np.random.default_rng(SEED + 1)
    frame, observed = rows(n, family="poisson", **design), rng.uniform(0.3, 1, n)
    counts = rng.binomial(frame["y"].astype(int), observed).astype(float)
    return frame.assign(y=counts, log_time=np.log(observed), w=rng.uniform(0.5, 2, n))


def _codes(rng: np.random.Generator, n: int, levels: int, imbalance: float) -> np.ndarray:
    shares = np.geomspace(imbalance, 1, levels)
    return rng.choice(levels, n, p=shares / shares.sum())


def _factor(name: str, codes: np.ndarray, levels: int) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, [f"{name.lower()}{level:04}" for level in range(levels)])


def _response(rng: np.random.Generator, family: str, eta: np.ndarray) -> np.ndarray:
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "poisson": lambda: rng.poisson(np.exp(1 + eta)),
        "binomial": lambda: rng.logistic(size=len(eta)) < eta,
        "gamma": lambda: rng.gamma(4, np.exp(eta) / 4),
    }
    return draws[family]().astype(float)


@dataclass(frozen=True)
class Experiment:
    """A sample sheet, with responses (and perhaps weights) by samples."""

    samples: pd.DataFrame
    responses: pd.DataFrame
    weights: np.ndarray | None


def experiment(n: int, *, weighted: bool = False, missing: float = 0, blocked: bool = False) -> Experiment:
    """Draw `n` responses of a 2x2 in three batches. Each subject gives a sample under both treatments."""
    rng = np.random.default_rng(SEED)
    index = np.arange(N_SAMPLES)
    codes = {"genotype": index // 2 % 2, "treatment": index % 2, "batch": index // 16, "subject": index // 2}
    samples = pd.DataFrame({name: _factor(name, code, code.max() + 1) for name, code in codes.items()})
    samples.index = [f"s{sample}" for sample in index]
    weights = rng.uniform(0.5, 2, (n, N_SAMPLES)) if weighted else None
    noise = rng.normal(size=(n, N_SAMPLES)) / np.sqrt(weights if weighted else 1)
    if blocked:
        noise += 0.7 * rng.normal(size=(n, N_SAMPLES // 2))[:, codes["subject"]]
    mean = rng.normal(8, 2, (n, 1))
    variance = 0.25 * np.exp((8 - mean) / 10) * 6 / rng.chisquare(6, (n, 1))
    effect = rng.normal(size=(n, 1)) * (rng.random((n, 1)) < 0.1)
    values = mean + effect * codes["genotype"] * codes["treatment"] + np.sqrt(variance) * noise
    values[rng.random(values.shape) < missing] = np.nan
    return Experiment(samples, pd.DataFrame(values, columns=samples.index), weights)
