"""The count part of a zero-inflated model: each row's log-probability, with its derivatives by the log mean and by
the shape, if the law has one. All three have the mean exp(eta), in statsmodels' parameterizations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from glminteract.arrays import Array
from glminteract.models.multiple.maximum.likelihood import RowTerms


@dataclass(frozen=True)
class Poisson:
    name: str = "Poisson"
    first_shapes: ClassVar[tuple[float, ...]] = ()  # where to start from

    def terms(self, y: Array, etas: Sequence[Array]) -> RowTerms:
        (eta,) = etas
        mean = np.exp(eta)
        return RowTerms(y * eta - mean - special.gammaln(y + 1), (y - mean)[None], -mean[None, None])


@dataclass(frozen=True)
class NegativeBinomial:
    """The variance is ``mean + alpha * mean**p``, and the shape is log(alpha)."""

    p: float
    name: ClassVar[str] = "negative binomial"
    first_shapes: ClassVar[tuple[float, ...]] = (-1.0,)

    def terms(self, y: Array, etas: Sequence[Array]) -> RowTerms:
        eta, shape = etas
        power = 2 - self.p
        s = power * eta - shape  # the logarithm of the size
        mean, size, share, rest = np.exp(eta), np.exp(s), special.expit(eta - s), special.expit(s - eta)
        log_share, log_rest = special.log_expit(eta - s), special.log_expit(s - eta)
        # The beta function keeps its digits at a large size, where a difference of log gammas does not.
        ways = -special.betaln(size, y + 1) - np.log(y + size)
        by_eta, by_eta_eta = (y - mean) * rest, -(y + size) * share * rest
        by_s = size * (special.digamma(y + size) - special.digamma(size) + log_rest) - by_eta
        by_eta_s = by_eta * share
        trigammas = special.polygamma(1, y + size) - special.polygamma(1, size)
        by_s_s = by_s + size**2 * trigammas + size * share + by_eta * rest
        mixed = -by_eta_s - power * by_s_s
        second = [[by_eta_eta + 2 * power * by_eta_s + power**2 * by_s_s, mixed], [mixed, by_s_s]]
        value = ways + size * log_rest + y * log_share
        return RowTerms(value, np.array([by_eta + power * by_s, -by_s]), np.array(second))


@dataclass(frozen=True)
class GeneralizedPoisson:
    """The variance is ``mean * (1 + t)**2`` with ``t = alpha * mean**(p - 1)``, and the shape is alpha."""

    p: float
    name: ClassVar[str] = "generalized Poisson"
    first_shapes: ClassVar[tuple[float, ...]] = (0.0,)

    def terms(self, y: Array, etas: Sequence[Array]) -> RowTerms:
        eta, alpha = etas
        power = self.p - 1
        mean, unit = np.exp(eta), np.exp(power * eta)
        t = alpha * unit
        a, b = mean + t * y, 1 + t
        value = eta + (y - 1) * np.log(a) - y * np.log(b) - a / b - special.gammaln(y + 1)
        # The derivatives by m, which is eta where t is held still, and by t.
        ratio = mean / a
        by_m = 1 + (y - 1) * ratio - mean / b
        by_t = y * (y - 1) / a - y / b + (mean - y) / b**2
        by_m_m = (y - 1) * ratio * (t * y / a) - mean / b
        by_m_t = mean / b**2 - y * (y - 1) * ratio / a
        by_t_t = y / b**2 - (y - 1) * (y / a) ** 2 - 2 * (mean - y) / b**3
        rate = power * t  # of t along eta
        mixed = unit * (power * by_t + by_m_t + rate * by_t_t)
        by_eta_eta = by_m_m + 2 * rate * by_m_t + rate**2 * by_t_t + power * rate * by_t
        second = [[by_eta_eta, mixed], [mixed, unit**2 * by_t_t]]
        return RowTerms(value, np.array([by_m + rate * by_t, unit * by_t]), np.array(second))
