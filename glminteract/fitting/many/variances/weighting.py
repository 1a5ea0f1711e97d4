"""The fit of many responses, with whatever of their noise must first be estimated from them all."""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.solving.batch import BatchFit, fit_batch
from glminteract.fitting.many.solving.solver import Observations
from glminteract.fitting.many.variances.correlation import consensus_correlation
from glminteract.fitting.many.variances.sample_weights import estimate_sample_weights, find_judged


@dataclass(frozen=True)
class Weighting:
    """The weights and the correlation that a fit uses."""

    weights: Array | None  # for each sample or each observation, with the sample weights multiplied in
    sample_weights: Array | None  # if they were estimated
    correlation: float | None  # if there are blocks
    is_judged: Array  # whether each sample's weight was estimated


@dataclass(frozen=True)
class LinearModel:
    """The model that all responses share."""

    basis: Array  # orthonormal columns that span the design
    blocks: Array | None = None
    correlation: float | None = None  # within blocks; None to estimate it
    weighs_samples: bool = False

    @property
    def estimates_noise(self) -> bool:
        """Whether `weigh` learns anything from the values."""
        return self.weighs_samples or self.blocks is not None

    def weigh(self, values: Array, weights: Array | None) -> Weighting:
        """Estimate the sample weights, and under them the correlation, as far as these are wanted."""
        sample_weights, is_judged = None, np.zeros(len(self.basis), bool)
        if self.weighs_samples:
            is_judged = find_judged(Observations(self.basis, values, weights))
            sample_weights = estimate_sample_weights(self.basis, values, weights, is_judged)
            weights = sample_weights if weights is None else np.multiply(weights, sample_weights)
        correlation = self.correlation
        if self.blocks is not None and correlation is None:
            correlation = consensus_correlation(self.basis, values, weights, self.blocks)
        return Weighting(weights, sample_weights, correlation, is_judged)

    def fit(self, values: Array, weights: Array | None = None, correlation: float | None = None) -> BatchFit:
        """Fit every response. Without a correlation, the samples are independent."""
        if correlation is None:
            return fit_batch(self.basis, values, weights)
        return fit_batch(self.basis, values, weights, self.blocks, correlation)
