"""The responses of all partitions, as far as a fit needs them: their number, and the counts behind a shape."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.shape import fitted_counts
from glminteract.fitting.solving.solver import Solution
from glminteract.partitions.fitting.bridge import Bridge

_Tables: TypeAlias = tuple[pd.Series, pd.DataFrame]  # the weights by count; the weights and the events by mean

_LOG_STEP = 0.002  # between the means that stand for all: a cubic through four of them errs by 1e-12


@dataclass(frozen=True)
class WitnessSample(Sample):
    """The witnesses' responses, weights and offsets, which show of what kind those of all rows are."""

    bridge: Bridge = field(kw_only=True)
    n_observations: float = field(kw_only=True)

    @cached_property
    def size(self) -> float:
        return self.n_observations


@fitted_counts.register
def _(sample: WitnessSample, solution: Solution) -> tuple[Array, Array, Array]:
    """Return a few rows, some of negative weight, that give any sum of f(y) + g(mean) + y h(mean) its value.

    The likelihood of a negative binomial's shape is such a sum, and so is its excess over the Poisson variance.
    """
    by_count, by_mean = sample.bridge.reduce(solution, _condense_counts, combine=_add_tables)
    counts, frequencies = by_count.index.to_numpy(), by_count.to_numpy()
    means = np.exp(by_mean.index.to_numpy() * _LOG_STEP)
    weights, events = by_mean.to_numpy().T
    # Rows of 0 and 1 carry g and h. The counts, at any one mean, carry f, and two more rows take their g and h away.
    anywhere, n_events = np.average(means, weights=weights), frequencies @ counts
    y = np.concatenate([np.zeros(len(means)), np.ones(len(means)), counts, [0, 1]])
    mean = np.concatenate([means, means, np.full(len(counts) + 2, anywhere)])
    return y, mean, np.concatenate([weights - events, events, frequencies, [n_events - frequencies.sum(), -n_events]])


def _condense_counts(fit: GlmFit) -> _Tables | None:
    """Sum the weights by count, and share them and the events among the four nearest of a grid of log means."""
    y, mean, weights = fitted_counts(fit.sample, fit.solution)
    if not len(y):
        return None
    place = np.log(np.maximum(mean, np.finfo(float).tiny)) / _LOG_STEP
    below = np.floor(place).astype(np.intp)
    t = place - below
    lagrange = {  # the cubic's weight on each node, by its distance from the node below
        -1: -t * (t - 1) * (t - 2) / 6,
        0: (t + 1) * (t - 1) * (t - 2) / 2,
        1: -(t + 1) * t * (t - 2) / 2,
        2: (t + 1) * t * (t - 1) / 6,
    }
    first, last = below.min() - 1, below.max() + 2
    size = last - first + 1
    sums = np.zeros((2, size))
    for distance, shares in lagrange.items():
        nodes = below + distance - first
        sums[0] += np.bincount(nodes, shares * weights, size)
        sums[1] += np.bincount(nodes, shares * weights * y, size)
    used = np.flatnonzero(sums.any(axis=0))
    return pd.Series(weights).groupby(y).sum(), pd.DataFrame(sums.T[used], first + used)


def _add_tables(first: _Tables, second: _Tables) -> _Tables:
    return first[0].add(second[0], fill_value=0), first[1].add(second[1], fill_value=0)
