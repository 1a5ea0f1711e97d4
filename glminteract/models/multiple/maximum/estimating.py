"""From a likelihood to a `Model`: its parameters, what the data leave open, its uncertainty and its audit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.span import Span
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.separation.cones import unique_directions
from glminteract.diagnostics.separation.detection import Separation
from glminteract.fitting.data.sample import Sample
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.inference.clusters.one_way import Clustered
from glminteract.inference.covariance import NOT_CONVERGED, Covariance
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.multiple.maximum.likelihood import Likelihood
from glminteract.models.multiple.maximum.newton import Maximum, find_maximum
from glminteract.models.multiple.maximum.sandwich import Sandwich
from glminteract.models.multiple.maximum.term_tests import CorrectedRatios, LikelihoodRatios
from glminteract.models.outcomes import Outcomes

NOISE = 1e-6  # of a direction that was found as an eigenvector of the information, beside columns of length 1
_ENOUGH_DF = 100  # past these, a normal test in place of t has a level below 5.3%

AnyLikelihood = TypeVar("AnyLikelihood", bound=Likelihood)


@dataclass(frozen=True)
class Particulars:
    """The parts of a `Model` that only its adapter knows."""

    predictors: Sequence[Predictor]
    outcomes: Outcomes
    labels: Labels
    term_tests: type[LikelihoodRatios]  # the default's
    sample: Sample | None = None
    rows: Rows | None = None  # if they hold more variables than the link scale's
    faults: Sequence[Finding] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class MaximumFit(Generic[AnyLikelihood]):
    """A likelihood at its maximum, or at its limit."""

    likelihood: AnyLikelihood
    describe: Callable[["MaximumFit[AnyLikelihood]"], Particulars]
    notes: Sequence[str] = ()
    sandwich: Sandwich | None = None
    df: float = np.inf
    settings: Mapping[str, Any] = field(default_factory=dict)
    start: Array | None = None  # parameters near the maximum

    @cached_property
    def maximum(self) -> Maximum:
        if self.start is None:
            return find_maximum(self.likelihood)
        return find_maximum(self.likelihood, self.likelihood.to_coordinates @ self.start)

    @cached_property
    def _particulars(self) -> Particulars:
        return self.describe(self)

    @cached_property
    def _rays(self) -> Array:
        """The distinct rays of a separation."""
        rays = self.likelihood.rays(self.maximum.coordinates, self.maximum.flat)
        sizes = np.abs(rays).max(axis=1)
        rays = rays[sizes > NOISE * sizes.max(initial=0)]
        rays[np.abs(rays) < NOISE * np.abs(rays).max(axis=1, keepdims=True, initial=0)] = 0
        return unique_directions(rays)[0]

    def estimability(self, design: DesignSpec, to_columns: Array, span: Span | None) -> Estimability:
        """Say what is left open of a predictor whose coefficients are ``to_columns @ coordinates``."""
        flat = self.maximum.flat
        own = np.abs(to_columns).any(axis=0)
        if np.abs(flat[own]).max(initial=0) < NOISE:
            return Estimability(design, span)
        running = Span(to_columns[:, own], to_columns @ flat, np.full(flat.shape[1], NOISE))
        if not len(self._rays):  # the likelihood is level in both senses of these directions
            if span is not None:
                running = running.with_null(span.null, span.noise)
            return Estimability(design, running)
        return Estimability(design, span, Separation(np.zeros(0), running, self._rays, np.ones(flat.shape[1])))

    def link_estimability(self, to_columns: Array) -> Estimability:
        """Say what is left open of a predictor on the link scale's design."""
        diagnosis = self.likelihood.diagnosis
        return self.estimability(diagnosis.design, to_columns, Estimability.of(diagnosis).span)

    def to_coefficients(self, place: int) -> Array:
        """Return the map from the coordinates to the coefficients of one predictor."""
        return self.likelihood.to_parameters[self.likelihood.positions[place]]

    def model(self) -> Model:
        likelihood, maximum, particulars = self.likelihood, self.maximum, self._particulars
        faults = list(particulars.faults)
        if maximum.flat.size:
            faults += likelihood.explain_separation(maximum.coordinates, maximum.flat)
        parameters = likelihood.to_parameters @ maximum.coordinates
        settings = dict(self.settings)
        if self.sandwich is not None and self.sandwich.clusters is not None:
            settings["clusters"] = self.sandwich.clusters
        model = Model(
            predictors=particulars.predictors,
            parameters=parameters,
            outcomes=particulars.outcomes,
            uncertainty=Covariance.unconverged(len(parameters)),
            labels=particulars.labels,
            rows=likelihood.rows if particulars.rows is None else particulars.rows,
            sample=particulars.sample,
            diagnosis=replace(likelihood.diagnosis, known_faults=faults),
            no_likelihood=NOT_CONVERGED,
            notes=[*self.notes, *particulars.notes],
            settings=settings,
        )
        if not maximum.converged:
            return model

        covariance = Covariance(likelihood.to_parameters @ maximum.root, "model-based", self.df)
        if self.sandwich is not None:
            covariance = self.sandwich.classical(likelihood, maximum, covariance)
        return replace(
            model,
            uncertainty=covariance,
            likelihood_ratios=LikelihoodRatios.of(covariance, likelihood, maximum),
            small_sample_ratios=particulars.term_tests.of(covariance, likelihood, maximum),
            inferences={"auto": partial(self._automatic, covariance)},
            refit=self._refit,
        )

    def _automatic(self, covariance: Covariance) -> Covariance:
        if self.sandwich is not None:
            assert isinstance(covariance, Clustered)
            covariance = self.sandwich.automatic(covariance)
        elif self._particulars.term_tests is CorrectedRatios:  # by the same analogy, a row's statistic follows t
            df = max(self.likelihood.n_informative - self.likelihood.n_coefficients, 1)
            if df < _ENOUGH_DF:
                covariance = covariance.with_df(min(covariance.df, df))
        return covariance

    def _refit(self, rows: Rows) -> Model:
        return replace(self, likelihood=replace(self.likelihood, rows=rows), start=None).model()
