"""Families by name or as statsmodels objects, and the per-row arithmetic of a scoring step."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from statsmodels.genmod import families

from glminteract.arrays import CHUNK, Array
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.links import LINKS, Link


class _Known(NamedTuple):
    source: type  # statsmodels' class
    default_link: str  # R's


_FAMILIES = {
    "gaussian": _Known(families.Gaussian, "identity"),
    "binomial": _Known(families.Binomial, "logit"),
    "poisson": _Known(families.Poisson, "log"),
    "gamma": _Known(families.Gamma, "inverse"),
    "inverse_gaussian": _Known(families.InverseGaussian, "inverse_squared"),
    "negativebinomial": _Known(families.NegativeBinomial, "log"),
    "quasipoisson": _Known(families.Poisson, "log"),
    "quasibinomial": _Known(families.Binomial, "logit"),
}
_FITTED_ELSEWHERE = {"ordinal": "OrderedModel", "multinomial": "MNLogit", "cox": "PHReg"}
# Under these links the mean's slope is its variance, so the score is y - mean.
_CANONICAL = {("gaussian", "identity"), ("binomial", "logit"), ("poisson", "log")}
# Under these, the slope's square is the variance, so a row's information is its weight at any mean.
_STEADY = {("gaussian", "identity"), ("gamma", "log")}
_SPELLINGS = {
    "normal": "gaussian",
    "inversegaussian": "inverse_gaussian",
    "negative_binomial": "negativebinomial",
    "1/mu^2": "inverse_squared",
    "cauchy": "cauchit",
}
TINY = 1e-300  # stands in for a mean or a variance that has underflowed to 0
_EPSILON = float(np.finfo(float).eps)  # and this for 1 - mean
_STRAY = 1e-6  # an outcome with a smaller chance is worked in logs, since 1 - mean has lost six digits by then


@dataclass(frozen=True)
class Family:
    """A private copy of a statsmodels family, for responses that are means with prior weights."""

    source: Any
    quasi: bool = False
    estimates_shape: bool = False

    @cached_property
    def link(self) -> Link:
        return Link(self.source.link)

    @cached_property
    def kind(self) -> str:
        """The family's name, without "quasi"."""
        for name, known in _FAMILIES.items():
            if isinstance(self.source, known.source):
                return name
        return type(self.source).__name__.lower()

    @property
    def name(self) -> str:
        return f"quasi{self.kind}" if self.quasi else self.kind

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("binomial", "poisson", "negativebinomial")

    @property
    def fixes_dispersion(self) -> bool:
        return self.is_discrete and not self.quasi

    @cached_property
    def is_canonical(self) -> bool:
        return (self.kind, self.link.name) in _CANONICAL

    @property
    def is_logistic(self) -> bool:
        return self.kind == "binomial" and self.is_canonical

    @cached_property
    def has_fixed_information(self) -> bool:
        return (self.kind, self.link.name) in _STEADY

    @cached_property
    def takes_zero(self) -> bool:
        """Whether the response is never negative, but may be exactly 0."""
        if isinstance(self.source, families.Tweedie):
            return bool(0 < self.source.var_power < 2)
        return self.is_discrete

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The open range of the mean."""
        if self.kind == "binomial":
            return 0.0, 1.0
        if self.kind == "gaussian" or (isinstance(self.source, families.Tweedie) and self.source.var_power == 0):
            return -np.inf, np.inf
        return 0.0, np.inf

    @cached_property
    def escapes(self) -> tuple[int, int]:
        """The infinities at which the mean reaches each bound that the response can take; 0 for none."""
        below = above = 0
        if self.takes_zero or (self.kind, self.link.name) == ("gaussian", "log"):
            below = self.link.infinity_at(0)
        if self.kind == "binomial":
            above = self.link.infinity_at(1)
        return below, above

    def sides_at_bounds(self, y: Array) -> Array:
        """Give each response the side that its linear predictor could run to, which is 0 unless it is on a bound."""
        sides = np.zeros(len(y), np.int8)
        for bound, side in enumerate(self.escapes):
            if side:
                sides += np.int8(side) * (y == bound)
        return sides

    @cached_property
    def finite_bounds(self) -> list[float]:
        """The bounds that the response can take, and that the link reaches at a finite value."""
        if not self.is_discrete:
            return []
        return [bound for bound, side in zip(self.bounds, self.escapes, strict=True) if bound < np.inf and not side]

    def variance(self, mean: Array) -> Array:
        if self.kind == "binomial":
            return np.maximum(mean, TINY) * np.maximum(1 - mean, _EPSILON)
        if self.kind == "negativebinomial":
            return np.maximum(mean, TINY) * (1 + self.source.alpha * mean)
        if self.kind == "poisson":
            return np.maximum(mean, TINY)
        return np.maximum(self.source.variance(mean), TINY)

    def variance_slope(self, mean: Array) -> Array:
        """Differentiate a discrete family's variance by its mean."""
        if self.kind == "binomial":
            return 1 - 2 * mean
        if self.kind == "negativebinomial":
            return 1 + 2 * self.source.alpha * mean
        return np.ones_like(mean)

    def information_slope(self, eta: Array) -> Array:
        """Differentiate one discrete observation's information, slope^2 / variance, by the linear predictor."""
        mean, slope, bend = self.link.inverse(eta, 2)
        if self.is_canonical:
            return bend
        ratio = slope / self.variance(mean)
        return ratio * (2 * bend - ratio * slope * self.variance_slope(mean))

    def working(self, eta: Array, y: Array, weights: Array) -> tuple[Array, Array, float, float]:
        """Return each row's expected information and score, and the least and greatest mean."""
        if len(eta) <= CHUNK:
            return self._working(eta, y, weights)
        information, score = np.empty(len(eta)), np.empty(len(eta))
        ends: list[float] = []
        for start in range(0, len(eta), CHUNK):
            rows = slice(start, start + CHUNK)
            information[rows], score[rows], least, greatest = self._working(eta[rows], y[rows], weights[rows])
            ends += [least, greatest]
        return information, score, np.min(ends), np.max(ends)

    def _working(self, eta: Array, y: Array, weights: Array) -> tuple[Array, Array, float, float]:
        mean, slope = self.link.inverse(eta)
        with np.errstate(all="ignore"):
            scaled = weights if self.is_canonical else weights * slope / self.variance(mean)
            information, score = scaled * slope, y - mean
            score *= scaled
            strays = self._strays(mean, y)
            if len(strays):
                (_, rise), (_, fall) = self._log_chances(eta[strays])
                information[strays] = weights[strays] * rise * fall
                score[strays] = weights[strays] * (y[strays] * rise - (1 - y[strays]) * fall)
        return information, score, mean.min(), mean.max()

    def _strays(self, mean: Array, y: Array) -> Array:
        """Find the rows with an outcome that their mean all but rules out. Rounding would hide their pull."""
        if self.kind != "binomial" or not self.link.has_thin_tails or _STRAY < mean.min() <= mean.max() < 1 - _STRAY:
            return np.zeros(0, np.intp)
        return np.flatnonzero(((mean < _STRAY) & (y > 0)) | ((mean > 1 - _STRAY) & (y < 1)))

    def _log_chances(self, eta: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Return the log of an event's chance with the size of its derivative, and the same for no event."""
        assert self.link.mirror
        return self.link.log_mean(eta), self.link.mirror.log_mean(-eta)

    def allows(self, least: float, greatest: float) -> bool:
        """Tell whether means are in range. One that only underflowed to its bound is."""
        (low, high), (below, above) = self.bounds, self.escapes
        is_above_low = least > low or (least == low and below != 0)
        is_below_high = greatest < high or (greatest == high and above != 0)
        return bool(is_above_low and is_below_high)

    def pearson(self, eta: Array, y: Array, weights: Array | None) -> Array:
        """Return each row's squared Pearson residual."""
        squares = np.empty(len(eta))
        with np.errstate(all="ignore"):
            for start in range(0, len(eta), CHUNK):
                rows = slice(start, start + CHUNK)
                mean = self.link.inverse(eta[rows])[0]
                squares[rows] = (y[rows] - mean) ** 2 / self.variance(mean)
        return squares if weights is None else squares * weights

    def deviance(self, eta: Array, y: Array, weights: Array) -> float:
        """Return -2 times the log-likelihood, up to a constant."""
        runs = [slice(start, start + CHUNK) for start in range(0, len(eta), CHUNK)]
        with np.errstate(all="ignore"):
            return sum(self._deviance(eta[rows], y[rows], weights[rows]) for rows in runs)

    def _deviance(self, eta: Array, y: Array, weights: Array) -> float:
        if self.is_logistic:
            return float(-2 * (weights @ logistic_density(eta, y)))
        mean = self.link.inverse(eta)[0]
        if self.escapes[0]:
            mean = np.maximum(mean, TINY)
        strays = self._strays(mean, y)
        if not len(strays):
            return float(self.source.deviance(y, mean, weights))
        others = self.source.deviance(*(np.delete(each, strays) for each in (y, mean, weights)))
        own, ((of_event, _), (of_none, _)) = y[strays], self._log_chances(eta[strays])
        halves = -special.entr(own) - special.entr(1 - own) - own * of_event - (1 - own) * of_none
        return float(others + 2 * weights[strays] @ halves)

    def with_shape(self, alpha: float) -> "Family":
        return Family(families.NegativeBinomial(self.source.link, alpha, check_link=False), estimates_shape=True)


def logistic_density(eta: Array, y: Array) -> Array:
    """Return the log-likelihood of one trial, with all its digits however large the log-odds are."""
    return y * eta - np.maximum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))


def _spelled(name: str) -> str:
    name = name.lower().replace(".", "_").replace(" ", "_").replace("quasi_", "quasi")
    return _SPELLINGS.get(name, name)


def _read_link(link: Any) -> Any:
    """Return the statsmodels link that a name, a class or an instance stands for."""
    if isinstance(link, type) and issubclass(link, families.links.Link):
        return link()
    if link is None or isinstance(link, families.links.Link):
        return link
    name = _spelled(str(link))
    choose("link", name, LINKS)
    return LINKS[name]()


def _from_name(name: str, link: Any) -> Family:
    if name in _FITTED_ELSEWHERE:
        raise GlmInteractError(
            f"gi.glm does not fit {name} models. Fit statsmodels' {_FITTED_ELSEWHERE[name]}, and pass its result to "
            "any function here: see docs/more-models.md."
        )
    choose("family", name, _FAMILIES)
    known = _FAMILIES[name]
    link = link or LINKS[known.default_link]()
    if name == "negativebinomial":
        return Family(known.source(link, alpha=1.0, check_link=False), estimates_shape=True)
    return Family(known.source(link, check_link=False), quasi=name.startswith("quasi"))


def read_family(family: Any, link: Any = None) -> Family:
    """Return the family that a name, a class or an instance stands for."""
    link = _read_link(link)
    if isinstance(family, type) and issubclass(family, families.Family):
        names = [name for name, known in _FAMILIES.items() if known.source is family]
        family = names[0] if names else family()
    if isinstance(family, families.Family):
        source = copy.copy(family)  # a Binomial keeps the trials of the last fit that used it
        source.n, source._link = 1, link or family.link
        chosen = Family(source)
    else:
        chosen = _from_name(_spelled(str(family)), link)
    if link and chosen.kind not in ("binomial", "gaussian") and chosen.link.infinity_at(1):
        raise GlmInteractError(
            f"The {chosen.link.name} link keeps the mean below 1, which does not suit the {chosen.name} family. "
            'Use link="log", or family="binomial".'
        )
    return chosen
