"""statsmodels' `OrderedModel`: the outcome is at most level k when a latent variable falls below threshold k.

Adding a constant to the predictor and to every threshold changes nothing. statsmodels settles that by dropping the
intercept. Here the first threshold is 0 instead, so that a reference cell which is wholly at one end of the scale
runs off alone, and does not take the thresholds with it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special, stats
from statsmodels.genmod.families import links
from statsmodels.miscmodels.ordinal_model import OrderedModel

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.errors import listing, spell
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.links import Link
from glminteract.models.adapters import as_model
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import ignored
from glminteract.models.labels import Labels
from glminteract.models.model import CONSTANT, Model, Predictor
from glminteract.models.multiple.levels import one_level, outcome_levels
from glminteract.models.multiple.maximum.causes import perfect_predictions
from glminteract.models.multiple.maximum.estimating import MaximumFit, Particulars
from glminteract.models.multiple.maximum.likelihood import NEGLIGIBLE, Orthogonal, RowLikelihood, RowTerms
from glminteract.models.multiple.maximum.term_tests import CorrectedRatios
from glminteract.models.multiple.reading import Layout, checked_model, read_offset, read_sandwich, rows_with_intercept
from glminteract.models.outcomes import Outcomes, Predictors

_STEP = 1e-4  # for the slope of a density that has no formula here
_NO_LEVEL = "the latent scale has no origin, so only its contrasts and slopes mean anything"


@dataclass(frozen=True)
class Latent:
    """The distribution of the latent error. The two usual ones bypass scipy.stats, which is ten times slower."""

    source: Any

    @cached_property
    def name(self) -> str:
        for name, known in (("logit", stats.logistic), ("probit", stats.norm)):
            if type(self.source) is type(known):
                return name
        return "latent"

    def below(self, x: Array) -> Array:
        return np.asarray({"logit": special.expit, "probit": special.ndtr}.get(self.name, self.source.cdf)(x))

    def above(self, x: Array) -> Array:
        if self.name == "latent":
            return np.asarray(self.source.sf(x))
        return self.below(-x)

    def between(self, low: Array, high: Array) -> Array:
        """Subtract within the nearer tail, which keeps the digits of a small probability."""
        return np.where(low > 0, self.above(low) - self.above(high), self.below(high) - self.below(low))

    def density(self, x: Array) -> Array:
        if self.name == "logit":
            odds = np.exp(-np.abs(x))
            return odds / (1 + odds) ** 2
        if self.name == "probit":
            return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
        return np.asarray(self.source.pdf(x))

    def slope(self, x: Array) -> Array:
        """Return the derivative of the density."""
        if self.name == "logit":
            return -self.density(x) * np.tanh(x / 2)
        if self.name == "probit":
            return -self.density(x) * x
        return (self.density(x + _STEP) - self.density(x - _STEP)) / (2 * _STEP)


@dataclass(frozen=True, eq=False)
class Categories(Outcomes):
    """Each level's probability, from the latent predictor and the thresholds after the first."""

    latent: Latent
    estimabilities: Sequence[Estimability]
    levels: Sequence[Any]
    link = Link(links.Logit())
    bounds = (0, 1)

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        eta, *thresholds = np.broadcast_arrays(*etas)
        gaps = np.array([-eta, *(threshold - eta for threshold in thresholds)])
        below, above, density = self.latent.below(gaps), self.latent.above(gaps), self.latent.density(gaps)
        middle = np.where(gaps[:-1] > 0, above[:-1] - above[1:], below[1:] - below[:-1])
        gradient = np.zeros((len(self.levels), len(etas), *eta.shape))
        gradient[:-1, 0] -= density
        gradient[1:, 0] += density
        for place in range(1, len(etas)):
            gradient[place, place], gradient[place + 1, place] = density[place], -density[place]
        return np.concatenate([below[:1], middle, above[-1:]]), gradient

    def at_limits(self, limit_of: Callable[[Estimability], Array], etas: Predictors) -> tuple[Array, Array]:
        eta, *thresholds = map(limit_of, self.estimabilities)
        limits = np.zeros((len(self.levels), len(eta)))
        limits[0], limits[-1] = eta < 0, eta > 0
        limits[:, ~np.isinf(eta) | np.any(thresholds, axis=0)] = np.nan
        return limits, np.zeros(limits.shape, bool)


@dataclass(frozen=True, eq=False)
class Ordinal(RowLikelihood):
    y: Array  # positions among the levels
    levels: Sequence[Any]
    latent: Latent
    offset: Array | None

    @cached_property
    def predictors(self) -> Sequence[Orthogonal]:
        return [self.columns, *[Orthogonal.constant(len(self.y))] * (len(self.levels) - 2)]

    def start(self) -> Array:
        cuts = self.latent.source.ppf(np.cumsum(np.bincount(self.y))[:-1] / len(self.y))
        coefficients = np.zeros(len(self.rows.design.columns))
        coefficients[0] = -cuts[0] - (0 if self.offset is None else self.offset.mean())
        return self.to_coordinates @ np.concatenate([coefficients, cuts[1:] - cuts[0]])

    @cached_property
    def _bounded(self) -> tuple[Array, Array]:
        """Whether each row's level has a threshold below it, and one above it."""
        return self.y > 0, self.y < len(self.levels) - 1

    @cached_property
    def _signs(self) -> tuple[Array, Array]:
        """How each predictor enters each row's lower and upper gap: a threshold minus the latent predictor."""
        places = np.arange(len(self.predictors))[:, None]
        lower, upper = (places == self.y - 1).astype(float), (places == self.y).astype(float)
        lower[0], upper[0] = -1, -1
        return lower * self._bounded[0], upper * self._bounded[1]

    def _gaps(self, etas: Sequence[Array]) -> list[Array]:
        """Return each row's two gaps, with 0 for one that it lacks."""
        stacked = np.array(etas)
        if self.offset is not None:
            stacked[0] += self.offset
        return [(signs * stacked).sum(axis=0) for signs in self._signs]

    def row_terms(self, etas: Sequence[Array]) -> RowTerms:
        latent = self.latent
        low, high = self._gaps(etas)
        has_low, has_high = self._bounded
        probability = latent.between(np.where(has_low, low, -np.inf), np.where(has_high, high, np.inf))
        lower, upper = self._signs
        first = (upper * latent.density(high) - lower * latent.density(low)) / probability
        second = upper[:, None] * (upper * (latent.slope(high) / probability))
        second -= lower[:, None] * (lower * (latent.slope(low) / probability))
        second -= first[:, None] * first
        return RowTerms(np.log(probability), first, second)

    def rays(self, coordinates: Array, directions: Array) -> Array:
        moves = np.array(self.etas(directions))
        lower, upper = (np.einsum("jn,jnd->nd", signs, moves) for signs in self._signs)
        return np.concatenate([-lower, upper])

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        low, high = self._gaps(self.etas(coordinates))
        has_low, has_high = self._bounded
        is_not_lower = has_low & (self.latent.below(low) < NEGLIGIBLE)
        is_not_higher = has_high & (self.latent.above(high) < NEGLIGIBLE)
        states = {
            f"{self.response} is always {spell(self.levels[0])}": is_not_higher & ~has_low,
            f"{self.response} is always {spell(self.levels[-1])}": is_not_lower & ~has_high,
            f"{self.response} is separated at a threshold": (is_not_lower | is_not_higher) & has_low & has_high,
        }
        moves = self.columns.to_parameters @ directions[self.places[0]]
        return perfect_predictions(self.diagnosis, states, moves, self.response)


@as_model.register(OrderedModel)
def _(result: Any) -> Model:
    source = model_of(result)
    rows, response = rows_with_intercept(source), source.endog_names
    present, y = np.unique(source.endog, return_inverse=True)
    labels = outcome_levels(rows, response, list(source.labels))
    notes, theirs = ignored(source, ["offset"]), None
    if len(present) < 2:
        raise one_level(response)
    if len(present) < len(labels):
        absent = listing(spell(level) for place, level in enumerate(labels) if place not in present)
        notes.append(f"No row has {response} = {absent}, so these numbers are from a refit with the other levels.")
    else:
        params = np.asarray(result.params, dtype=float)
        cuts = source.transform_threshold_params(params)[1:-1]
        theirs = np.concatenate([-cuts[:1], params[: source.k_vars], cuts[1:] - cuts[0]])
    levels = [labels[place] for place in present]
    likelihood = Ordinal(rows, response, y, levels, Latent(source.distr), read_offset(source))
    sandwich = read_sandwich(result, len(likelihood.to_parameters))
    estimate = MaximumFit(likelihood, _particulars, notes, sandwich, start=theirs)
    width = source.k_vars
    return checked_model(result, estimate, Layout(slice(width), slice(1, width + 1), partial(_in_their_form, width)))


def _in_their_form(width: int, parameters: Array) -> Array:
    """statsmodels has the coefficients, the first threshold, and the logarithms of the steps between thresholds."""
    steps = np.diff(parameters[width + 1 :], prepend=0)
    return np.concatenate([parameters[1 : width + 1], -parameters[:1], np.log(steps)])


def _particulars(estimate: MaximumFit[Ordinal]) -> Particulars:
    ordinal = estimate.likelihood
    latent, *thresholds = ordinal.positions
    predictors = [Predictor(estimate.link_estimability(estimate.to_coefficients(0)), latent, why_no_level=_NO_LEVEL)]
    for place, positions in enumerate(thresholds, start=1):
        estimability = estimate.estimability(CONSTANT, estimate.to_coefficients(place), None)
        predictors.append(Predictor(estimability, positions, is_link_scale=False))
    outcomes = Categories(ordinal.latent, [each.estimability for each in predictors], ordinal.levels)
    sample = Sample(ordinal.response, ordinal.y.astype(float), offset=ordinal.offset)
    return Particulars(predictors, outcomes, _labels(ordinal), CorrectedRatios, sample=sample)


def _labels(ordinal: Ordinal) -> Labels:
    response, name = ordinal.response, ordinal.latent.name
    order = " < ".join(map(spell, ordinal.levels))
    labels = Labels(response, "ordered levels and a cumulative link", name, "latent mean", "probability")
    labels = replace(labels, meaning=f"Higher values mean higher levels of {response}: {order}.")
    if name == "latent":
        return labels
    labels = replace(labels, kind=f"ordered levels and the cumulative {name} link")
    if name == "probit":
        return labels
    return replace(
        labels,
        link_scale="cumulative log-odds",
        exponential="cumulative odds",
        base=math.e,
        link_outcome=f"a higher level of {response}",
    )
