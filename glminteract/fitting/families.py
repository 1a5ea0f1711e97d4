"""Families by name or as statsmodels objects, and the per-row arithmetic of a scoring step."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod import families

from glminteract.arrays import CHUNK, Array
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.links import LINKS, Link

# Each name's statsmodels class, R's default link, and the link that makes the score y - mean.
_FAMILIES = {
    "gaussian": (families.Gaussian, "identity", "identity"),
    "binomial": (families.Binomial, "logit", "logit"),
    "poisson": (families.Poisson, "log", "log"),
    "gamma": (families.Gamma, "inverse", None),
    "inverse_gaussian": (families.InverseGaussian, "inverse_squared", None),
    "negativebinomial": (families.NegativeBinomial, "log", None),
    "quasipoisson": (families.Poisson, "log", "log"),
    "quasibinomial": (families.Binomial, "logit", "logit"),
}
_SPELLINGS = {
    "normal": "gaussian",
    "inversegaussian": "inverse_gaussian",
    "negative_binomial": "negativebinomial",
    "1/mu^2": "inverse_squared",
    "cauchy": "cauchit",
}
_EPSILON = float(np.finfo(float).eps)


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
        found = (name for name, (kind, *_) in _FAMILIES.items() if isinstance(self.source, kind))
        return next(found, type(self.source).__name__.lower())

    @property
    def name(self) -> str:
        return "quasi" * self.quasi + self.kind

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("binomial", "poisson", "negativebinomial")

    @property
    def fixes_dispersion(self) -> bool:
        return self.is_discrete and not self.quasi

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The open range of the mean."""
        unbounded = self.kind == "gaussian" or getattr(self.source, "var_power", None) == 0
        return (-np.inf if unbounded else 0.0), (1.0 if self.kind == "binomial" else np.inf)

    @cached_property
    def escapes(self) -> tuple[int, int]:
        """The infinities at which the mean reaches each bound that the response can take; 0 for none."""
        is_log_gaussian = (self.kind, self.link.name) == ("gaussian", "log")
        takes_zero = self.is_discrete or is_log_gaussian or 0 < getattr(self.source, "var_power", 0) < 2
        return self.link.infinity_at(0) if takes_zero else 0, self.link.infinity_at(1) if self.kind == "binomial" else 0

    @cached_property
    def finite_bounds(self) -> list[float]:
        """The bounds that the response can take, and that the link reaches at a finite value."""
        pairs = zip(self.bounds, self.escapes, strict=True)
        return [bound for bound, side in pairs if self.is_discrete and np.isfinite(bound) and not side]

    def variance(self, mean: Array) -> Array:
        if self.kind == "binomial":
            return np.maximum(mean, 1e-300) * np.maximum(1 - mean, _EPSILON)
        if self.kind == "negativebinomial":
            return np.maximum(mean, 1e-300) * (1 + self.source.alpha * mean)
        return np.maximum(mean if self.kind == "poisson" else self.source.variance(mean), 1e-300)

    def working(self, eta: Array, y: Array, weights: Array) -> tuple[Array, Array, float, float]:
        """Return each row's expected information and score, and the least and greatest mean."""
        information, score = np.empty(len(eta)), np.empty(len(eta))
        canonical = self.link.name == _FAMILIES.get(self.kind, (None,) * 3)[2]
        ends = []
        with np.errstate(all="ignore"):
            for start in range(0, len(eta), CHUNK):
                rows = slice(start, start + CHUNK)
                mean, slope = self.link.inverse(eta[rows])
                scaled = weights[rows] if canonical else weights[rows] * slope / self.variance(mean)
                np.multiply(scaled, slope, out=information[rows])
                np.multiply(scaled, y[rows] - mean, out=score[rows])
                ends += [mean.min(), mean.max()]
        return information, score, np.min(ends), np.max(ends)

    def allows(self, least: float, greatest: float) -> bool:
        """Tell whether means are in range. One that only underflowed to its bound is."""
        (low, high), (below, above) = self.bounds, self.escapes
        return bool((least >= low if below else least > low) and (greatest <= high if above else greatest < high))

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
        with np.errstate(all="ignore"):
            mean = self.link.inverse(eta)[0]
            return float(self.source.deviance(y, np.maximum(mean, 1e-300) if self.escapes[0] else mean, weights))

    def with_shape(self, alpha: float) -> "Family":
        return Family(families.NegativeBinomial(self.source.link, alpha, check_link=False), estimates_shape=True)


def _spelled(name: str) -> str:
    name = name.lower().replace(".", "_").replace(" ", "_").replace("quasi_", "quasi")
    return _SPELLINGS.get(name, name)


def read_family(family: Any, link: Any = None) -> Family:
    """Return the family that a name, a class or an instance stands for."""
    if isinstance(link, type) and issubclass(link, families.links.Link):
        link = link()
    if link is not None and not isinstance(link, families.links.Link):
        choose("link", _spelled(str(link)), LINKS)
        link = LINKS[_spelled(link)]()
    if isinstance(family, type) and issubclass(family, families.Family):
        family = next((name for name, (kind, *_) in _FAMILIES.items() if kind is family), None) or family()
    if isinstance(family, families.Family):
        source = copy.copy(family)  # a Binomial keeps the trials of the last fit that used it
        source.n, source._link = 1, link or family.link
        chosen = Family(source)
    else:
        name = _spelled(str(family))
        choose("family", name, _FAMILIES)
        kind, default, _ = _FAMILIES[name]
        shape = {"alpha": 1.0} if name == "negativebinomial" else {}
        chosen = Family(
            kind(link or LINKS[default](), check_link=False, **shape), name.startswith("quasi"), bool(shape)
        )
    if link and chosen.kind not in ("binomial", "gaussian") and chosen.link.infinity_at(1):
        raise GlmInteractError(
            f"The {chosen.link.name} link keeps the mean below 1, which does not suit the {chosen.name} family. "
            'Use link="log", or family="binomial".'
        )
    return chosen
