"""Inverse links with derivatives of any order, which stay finite where statsmodels' do not.

For most links there is a quantity t, such as the mean itself for the logit, in which both t' and slope' / slope
are polynomials. Every higher derivative of the mean is then the slope times a polynomial in t, and the product
rule gives each polynomial from the last. So a link states only its mean, its slope and those two polynomials.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import special
from statsmodels.genmod.families import links

from glminteract.arrays import Array

LINKS = {
    "identity": links.Identity,
    "log": links.Log,
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "loglog": links.LogLog,
    "cauchit": links.Cauchy,
    "inverse": links.InversePower,
    "inverse_squared": links.InverseSquared,
    "sqrt": links.Sqrt,
    "logc": links.LogC,
}
_POWERS = {1: "identity", -1: "inverse", -2: "inverse_squared", 0.5: "sqrt"}

_LARGEST = 1e308  # stands in for an overflow, since inf * 0 would be NaN
_LOG_LARGEST_HAZARD = 7  # beyond it, exp(-hazard) is 0 already
_LOG_STEEPEST = 100  # a hazard that no maximum comes near, and whose square is still finite
_STEP = 1e-5  # of a first central difference, relatively: the cube root of the rounding error
_LEAST_SCALE = 0.01  # keeps that step above 0 where the linear predictor is 0
_FAR = 1e12  # a linear predictor at which even the cauchit's mean is within `_AT_LIMIT` of its limit
_AT_LIMIT = 1e-5


def _chain(mean: Array, slope: Array, t: Array, growth: list[float], drift: list[float], order: int) -> list[Array]:
    """Continue the derivatives, given the coefficients of ``slope' / slope`` (growth) and ``t'`` (drift) in t."""
    derivatives = [mean, slope]
    for count in range(1, order):
        leading, *others = _factor(tuple(growth), tuple(drift), count)[::-1]
        value = leading
        for coefficient in others:  # Horner's rule, which passes over t half as often as np.polyval does
            value = value * t + coefficient
        derivatives.append(slope * value)
    return derivatives


@cache
def _factor(growth: tuple[float, ...], drift: tuple[float, ...], count: int) -> Array:
    """Return the polynomial in t that turns the slope into its derivative of order `count`."""
    if count == 0:
        return np.ones(1)
    previous = _factor(growth, drift, count - 1)
    from_slope = polynomial.polymul(previous, growth)
    from_previous = polynomial.polymul(polynomial.polyder(previous), drift)
    return polynomial.polyadd(from_slope, from_previous)


def _logit(eta: Array, order: int) -> list[Array]:
    odds_against = np.exp(-eta)
    mean = 1 / (1 + odds_against)
    slope = np.minimum(odds_against, _LARGEST)
    slope *= mean
    slope *= mean
    return _chain(mean, slope, mean, [1, -2], [0, 1, -1], order)


def _probit(eta: Array, order: int) -> list[Array]:
    return _chain(special.ndtr(eta), np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi), eta, [0, -1], [1], order)


def _cloglog(eta: Array, order: int) -> list[Array]:
    hazard = np.exp(np.minimum(eta, _LOG_LARGEST_HAZARD))
    return _chain(-np.expm1(-hazard), hazard * np.exp(-hazard), hazard, [1, -1], [0, 1], order)


def _loglog(eta: Array, order: int) -> list[Array]:
    hazard = np.exp(np.minimum(-eta, _LOG_LARGEST_HAZARD))
    mean = np.exp(-hazard)
    return _chain(mean, hazard * mean, hazard, [-1, 1], [0, -1], order)


def _cauchit(eta: Array, order: int) -> list[Array]:
    # The slope is the imaginary part of -1 / (pi (eta + i)), whose derivatives are powers.
    higher = [(special.factorial(k) * (-1 / (eta + 1j)) ** (k + 1)).imag / np.pi for k in range(1, order)]
    return [np.arctan2(1, -eta) / np.pi, 1 / (np.pi * (1 + eta * eta)), *higher]


def _log(eta: Array, order: int) -> list[Array]:
    return [np.exp(eta)] * (order + 1)


def _logc(eta: Array, order: int) -> list[Array]:
    return [-np.expm1(eta), *[-np.exp(eta)] * order]


def _probit_tail(eta: Array) -> tuple[Array, Array]:
    return special.log_ndtr(eta), np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))


def _cloglog_tail(eta: Array) -> tuple[Array, Array]:
    hazard = np.exp(np.minimum(eta, _LOG_LARGEST_HAZARD))
    share = special.exprel(-hazard)  # the mean over the hazard
    return np.log(share) + np.minimum(eta, _LOG_LARGEST_HAZARD), np.exp(-hazard) / share


def _loglog_tail(eta: Array) -> tuple[Array, Array]:
    hazard = np.exp(np.minimum(-eta, _LOG_STEEPEST))
    return -hazard, hazard


_TAILS = {"probit": _probit_tail, "cloglog": _cloglog_tail, "loglog": _loglog_tail}
_MIRRORS = {"probit": "probit", "cauchit": "cauchit", "cloglog": "loglog", "loglog": "cloglog"}
_KERNELS: dict[str, Callable[[Array, int], list[Array]]] = {
    "logit": _logit,
    "probit": _probit,
    "cloglog": _cloglog,
    "loglog": _loglog,
    "cauchit": _cauchit,
    "log": _log,
    "logc": _logc,
}
# statsmodels' own links clip the mean at 2e-16, and lose the digits of a small one.
_FORWARD: dict[str, Callable[[Array], Array]] = {
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
    "loglog": lambda mean: -np.log(-np.log(mean)),
    "cauchit": lambda mean: -1 / np.tan(np.pi * mean),
    "log": np.log,
    "logc": lambda mean: np.log1p(-mean),
}


@dataclass(frozen=True)
class Link:
    """A statsmodels link."""

    source: Any

    @cached_property
    def name(self) -> str:
        """Its name, from its exact class: Probit and CLogLog are subclasses of Logit."""
        kind = type(self.source)
        if kind.__module__ == links.__name__ and kind.__name__.islower():  # a deprecated alias
            kind = kind.__bases__[0]
        if isinstance(self.source, links.Power):
            return _POWERS.get(self.source.power, f"power {self.source.power:g}")
        for name, known in LINKS.items():
            if known is kind:
                return name
        return f"{kind.__name__} link"

    def __call__(self, mean: Array) -> Array:
        if self.name in _FORWARD:
            with np.errstate(all="ignore"):
                return _FORWARD[self.name](mean)
        return np.asarray(self.source(mean), dtype=float)

    def inverse(self, eta: Array, order: int = 1) -> list[Array]:
        """Return the mean and its first `order` derivatives. Out of range they are inf or NaN, silently."""
        with np.errstate(all="ignore"):
            if self.name in _KERNELS:
                return _KERNELS[self.name](eta, order)
            if isinstance(self.source, links.Power):
                return self._power(eta, order)
            return self._custom(eta, order)

    def _power(self, eta: Array, order: int) -> list[Array]:
        if self.name == "identity":
            return [eta, np.ones_like(eta), *[np.zeros_like(eta)] * (order - 1)]
        power = 1 / self.source.power
        if self.name != "inverse":  # the other powers are one to one above 0 only
            eta = np.where(eta > 0, eta, np.nan)
        mean = eta**power
        return _chain(mean, power * mean / eta, 1 / eta, [0, power - 1], [0, 0, -1], order)

    def _custom(self, eta: Array, order: int) -> list[Array]:
        """Take a link that we do not know at its word, with differences for its higher derivatives."""
        if order == 1:
            return [self.source.inverse(eta), self.source.inverse_deriv(eta)]
        step = _STEP * 10.0 ** (order - 2) * (np.abs(eta) + _LEAST_SCALE)  # each order needs a longer step
        above, below = self._custom(eta + step, order - 1)[-1], self._custom(eta - step, order - 1)[-1]
        return [*self._custom(eta, order - 1), (above - below) / (2 * step)]

    @cached_property
    def mirror(self) -> "Link | None":
        """The link that gives 1 - mean, with all its digits, to the negative of the linear predictor."""
        if self.name not in _MIRRORS:
            return None
        return Link(LINKS[_MIRRORS[self.name]]())

    @property
    def has_thin_tails(self) -> bool:
        """Whether a mean rounds to 0 or 1 at linear predictors that a single stray row can have."""
        return self.name in _TAILS

    def log_mean(self, eta: Array) -> tuple[Array, Array]:
        """Return the log of a mean with thin tails, and its derivative, where the mean itself may underflow."""
        return _TAILS[self.name](eta)

    @cached_property
    def direction(self) -> float:
        """1 if the mean rises with the linear predictor, and -1 if it falls."""
        return float(np.sign(self.inverse(self(np.array([0.5])))[1][0]))

    def ends(self, eta: Array) -> Array:
        """Map the ends of intervals to means. A power link's range stops at 0."""
        if self.name == "identity" or not isinstance(self.source, links.Power):
            return self.inverse(eta)[0]
        with np.errstate(divide="ignore"):
            return np.maximum(eta, 0.0) ** (1 / self.source.power)

    def infinity_at(self, mean: float) -> int:
        """Return -1 or 1 if the linear predictor runs to that infinity as the mean nears `mean`, else 0."""
        low, high = self.inverse(np.array([-_FAR, _FAR]))[0]
        if abs(low - mean) < _AT_LIMIT:
            return -1
        if abs(high - mean) < _AT_LIMIT:
            return 1
        return 0
