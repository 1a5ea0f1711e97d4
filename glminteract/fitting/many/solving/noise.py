"""The covariance of many responses' samples: weights, gaps and correlated blocks.

Sample i has variance 1 / weight, and the samples of a block share one correlation. A block's
correlation matrix stretches its mean by 1 + (size - 1) * correlation and everything else by
1 - correlation, so each power of it needs only sums within blocks, whichever samples are missing.

Arrays have samples first and responses last. A last axis of length one serves every response.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix


def block_members(blocks: Array) -> Matrix:
    """Return the sparse blocks-by-samples matrix of membership."""
    codes = np.unique(blocks, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def largest_block(blocks: Array) -> int:
    """Count the samples in the largest block."""
    return int(np.unique(blocks, return_counts=True)[1].max())


@dataclass(frozen=True)
class Noise:
    """The unscaled covariance of the samples, for each of several responses."""

    weights: Array  # 0 where a value is missing
    members: Matrix = None  # None when the samples are independent
    correlation: float = 0.0

    @cached_property
    def observed(self) -> Array:
        """Which samples count."""
        return self.weights > 0

    @cached_property
    def root_weights(self) -> Array:
        """The inverse of each sample's standard deviation."""
        return np.sqrt(self.weights, order="C")

    @cached_property
    def block_sizes(self) -> Array:
        """How many samples of each block count."""
        return self.members @ self.observed

    def block_sums(self, basis: Array) -> Array:
        """Sum the weighted rows of the basis within blocks, giving (responses, r, blocks)."""
        sums = np.stack([self.members @ (column[:, None] * self.root_weights) for column in basis.T])
        return np.ascontiguousarray(np.moveaxis(sums, -1, 0))

    def block_discount(self, correlation: float) -> Array:
        """Return c for each block, whose inverse correlation matrix is (I - c 11') / (1 - correlation)."""
        return correlation / (1 + (self.block_sizes - 1) * correlation)

    def weigh(self, values: Array) -> Array:
        """Multiply by the inverse covariance."""
        if self.members is None and self.weights.shape[1] == 1 and (self.weights == 1).all():
            return values
        if self.members is None:
            return self.weights * values
        return self.root_weights * self.correlate(self.root_weights * values, -1)

    def whiten(self, basis: Array) -> Array:
        """Return the (responses, n, r) designs under which the noise is independent and equal."""
        return np.stack([self.whiten_values(column[:, None]) for column in basis.T]).T

    def whiten_values(self, values: Array) -> Array:
        """Multiply by the inverse root of the covariance."""
        return self.observed * self.correlate(self.root_weights * values, -0.5)

    def correlate(self, values: Array, power: float) -> Array:
        """Multiply by a power of the correlation matrix of the observed samples."""
        if self.members is None:
            return values
        of_rest = (1 - self.correlation) ** power
        of_mean = (1 + (self.block_sizes - 1) * self.correlation) ** power
        block_means = self.members @ values / np.maximum(self.block_sizes, 1)
        return of_rest * values + self.members.T @ ((of_mean - of_rest) * block_means)
