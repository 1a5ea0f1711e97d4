"""Test linear restrictions by fitting under them, which stays valid under separation.

The likelihood ratio is too liberal in small cells, so the default has a remedy for each kind of likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, dense
from glminteract.diagnostics.estimability import SEPARATED
from glminteract.inference.covariance import Covariance
from glminteract.inference.likelihood.constrained import ALL_ALIKE
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS
from glminteract.inference.uncertainty import Joint, Restriction
from glminteract.models.multiple.maximum.likelihood import Likelihood
from glminteract.models.multiple.maximum.newton import Maximum, find_maximum, inverse_root

_INDEPENDENT = 1e-8  # the least singular value of independent restrictions of length 1
_SLIGHT = 0.97  # a statistic that needs a factor nearer 1 than this has a level below 5.7%, on up to 4 df


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodRatios(Covariance):
    likelihood: Likelihood
    maximum: Maximum

    @classmethod
    def of(cls, covariance: Covariance, likelihood: Likelihood, maximum: Maximum) -> "LikelihoodRatios":
        return cls(covariance.root, covariance.label, np.inf, likelihood=likelihood, maximum=maximum)

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def test(self, restriction: Restriction) -> Joint:
        inner, outer = self._left_free(restriction), self._left_free(restriction.given)
        df = outer.shape[1] - inner.shape[1]
        if df <= 0:
            return Joint(np.zeros(1), np.zeros(1, int))
        small, large = self._fit(inner), self._fit(outer)
        if not (small.converged and large.converged):
            return Joint.withheld(df, np.inf, "a fit behind this test did not converge")
        chi2 = max(2 * (large.expansion.value - small.expansion.value), 0)
        return self._for_small_samples(Joint(np.array([chi2]), np.array([df])), small, inner, outer)

    def _left_free(self, restriction: Restriction | None) -> Array:
        """Return orthonormal directions of the coordinates in which a restriction holds."""
        if restriction is None or not len(restriction.functions):
            return np.eye(len(self.maximum.coordinates))
        rows = dense(restriction.functions.jacobian) @ self.likelihood.to_parameters
        return linalg.null_space(rows / np.linalg.norm(rows, axis=1, keepdims=True), _INDEPENDENT)

    def _fit(self, within: Array) -> Maximum:
        full = self.maximum
        if within.shape[1] == len(within):
            return full
        return find_maximum(self.likelihood, None if full.flat.size else full.coordinates, within)

    def _for_small_samples(self, ratio: Joint, small: Maximum, inner: Array, outer: Array) -> Joint:
        """Replace the likelihood ratio of the fit within `inner` against that within `outer`, if it would mislead."""
        return ratio


class ScoresOfFewEvents(LikelihoodRatios):
    """For outcomes that are counted in classes: the score test, by the rule of a binomial GLM."""

    def _for_small_samples(self, ratio: Joint, small: Maximum, inner: Array, outer: Array) -> Joint:
        narrow, wide = (inverse_root(small.expansion.information, within) for within in (inner, outer))
        df = wide.shape[1] - narrow.shape[1]  # an outcome that the smaller model rules out can show no effect
        if df <= 0:
            return Joint.withheld(0, np.inf, ALL_ALIKE, SEPARATED)
        effective_events = df / self.likelihood.joint_moves(small.coordinates, wide @ wide.T - narrow @ narrow.T)
        if effective_events >= ENOUGH_EVENTS:
            return replace(ratio, df=np.array([df]))
        chi2 = np.square(small.expansion.score @ wide).sum()
        return Joint(np.array([chi2]), np.array([df]), method="Score chi-square")


class CorrectedRatios(LikelihoodRatios):
    """For a likelihood that learns its own yardstick from the same rows: thresholds, extra zeros or a baseline hazard.

    A normal linear model does so for its variance. Bartlett's factor for it is 1 - (p - q / 2 + 1) / n, for a test of
    q among p coefficients on n rows. The same factor serves here, with n the rows that carry information. That is an
    analogy, which the calibration bears out.
    """

    def _for_small_samples(self, ratio: Joint, small: Maximum, inner: Array, outer: Array) -> Joint:
        n_coefficients = self.likelihood.n_coefficients - (len(outer) - outer.shape[1])
        factor = max(1 - (n_coefficients - ratio.df[0] / 2 + 1) / self.likelihood.n_informative, 0)
        if factor > _SLIGHT:
            return ratio
        return replace(ratio, chi2=ratio.chi2 * factor, method="Bartlett-corrected likelihood-ratio chi-square")
