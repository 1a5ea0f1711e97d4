"""From a likelihood to what a `Model` needs: parameters, what the data leave open, a covariance and the audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, dense
from glminteract.cells.span import Span
from glminteract.diagnostics.cones import unique_directions
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.separation import Separation
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.inference.covariance import Covariance
from glminteract.inference.uncertainty import Joint, Restriction, Uncertainty
from glminteract.models.model import Model
from glminteract.models.multiple.likelihood import Likelihood
from glminteract.models.multiple.newton import Maximum, maximize

NOISE = 1e-6  # of a direction that was found as an eigenvector of the information, beside columns of length 1
_INDEPENDENT = 1e-8  # the least singular value of independent restrictions of length 1
_WHOLLY = 1 - 1e-9  # a column of length 1 with this much in one cluster lies wholly within it
_LEAST = 1e-9  # a direction with less information is undetermined, and is withheld as that
_RESTS_ON_ONE = "it rests on one cluster or row alone, whose variance a robust covariance cannot estimate"


@dataclass(frozen=True)
class Sandwich:
    """How a robust covariance sums the rows' scores."""

    label: str
    clusters: Array | None = None  # codes; without them each row stands alone
    factor: float = 1.0  # multiplies the covariance


@dataclass(frozen=True, eq=False)
class Estimate:
    """A likelihood at its maximum, or at its limit."""

    likelihood: Likelihood
    maximum: Maximum
    sandwich: Sandwich | None = None
    df: float = np.inf

    @property
    def parameters(self) -> Array:
        return self.likelihood.to_parameters @ self.maximum.coordinates

    @cached_property
    def _rays(self) -> tuple[Array, Array]:
        """The distinct rays of a separation, and the units that make them of order 1."""
        rays = self.likelihood.rays(self.maximum.coordinates, self.maximum.flat)
        sizes = np.abs(rays).max(axis=1)
        rays = rays[sizes > NOISE * sizes.max(initial=0)]
        rays[np.abs(rays) < NOISE * np.abs(rays).max(axis=1, keepdims=True, initial=0)] = 0
        return unique_directions(rays)[0], np.ones(rays.shape[1])

    def estimability(self, design: DesignSpec, to_columns: Array, span: Span | None) -> Estimability:
        """Say what is left open of a predictor whose coefficients are ``to_columns @ coordinates``."""
        flat = self.maximum.flat
        own = np.abs(to_columns).any(axis=0)
        if np.abs(flat[own]).max(initial=0) < NOISE:
            return Estimability(design, span)
        running = Span(to_columns[:, own], to_columns @ flat, np.full(flat.shape[1], NOISE))
        rays, units = self._rays
        if not len(rays):  # the likelihood is level in both senses of these directions
            return Estimability(design, _joined(running, span))
        return Estimability(design, span, Separation(np.zeros(0), running, rays, units))

    def link_estimability(self, to_columns: Array) -> Estimability:
        """Say what is left open of a predictor on the link scale's design."""
        diagnosis = self.likelihood.diagnosis
        return self.estimability(diagnosis.design, to_columns, Estimability.of(diagnosis).span)

    def group(self, place: int) -> Array:
        """Return the map from the coordinates to one group of the parameters."""
        return self.likelihood.to_parameters[self.likelihood.positions[place]]

    @cached_property
    def covariance(self) -> Covariance:
        to_parameters = self.likelihood.to_parameters
        if not self.maximum.converged:
            return no_covariance(len(to_parameters))
        root = to_parameters @ self.maximum.root
        if self.sandwich is None:
            return Covariance(root, "model-based", self.df)
        scores = self.likelihood.row_scores(self.maximum.coordinates) @ self.maximum.root
        clusters = self.sandwich.clusters
        if clusters is None:
            clusters = np.arange(len(scores))
        membership = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        robust = root @ np.transpose(np.linalg.qr(membership @ scores, mode="r")) * np.sqrt(self.sandwich.factor)
        return Covariance(robust, self.sandwich.label, self.df, root, self._blind(clusters), _RESTS_ON_ONE)

    def _blind(self, clusters: Array) -> Array:
        """Return the directions that move one cluster alone, in model-based errors. Its residuals there are 0."""
        likelihood = self.likelihood
        directions = [np.zeros((len(likelihood.to_parameters), 0))]
        for columns, positions in zip(likelihood.designs, likelihood.positions, strict=True):
            lengths = np.linalg.norm(columns.matrix, axis=0)
            matrix = columns.matrix / lengths
            for cluster in np.flatnonzero(np.bincount(clusters, np.square(matrix).sum(axis=1)) > _WHOLLY):
                _, sizes, vectors = np.linalg.svd(matrix[clusters == cluster], full_matrices=False)
                own = np.zeros((len(likelihood.to_parameters), np.count_nonzero(sizes > _WHOLLY)))
                own[positions] = columns.to_parameters / lengths @ vectors[sizes > _WHOLLY].T
                directions.append(own)
        blind = likelihood.to_coordinates @ np.hstack(directions)
        information = (blind * (self.maximum.expansion.information @ blind)).sum(axis=0)
        return np.asarray(
            likelihood.to_parameters @ blind[:, information > _LEAST] / np.sqrt(information[information > _LEAST])
        )

    def automatic(self) -> Uncertainty:
        """Return the default's uncertainty. G clusters' scores sum to 0, which leaves their covariance G - 1 df."""
        covariance = self.covariance
        if self.sandwich is not None and self.sandwich.clusters is not None:
            covariance = replace(covariance, df=min(covariance.df, float(self.sandwich.clusters.max())))
        return covariance

    def _refit(self, build: Callable[["Estimate"], Model], rows: Rows) -> Model:
        likelihood = replace(self.likelihood, rows=rows)
        return build(replace(self, likelihood=likelihood, maximum=maximize(likelihood)))

    def model(self, build: Callable[["Estimate"], Model], faults: Sequence[Finding] = (), **fields: Any) -> Model:
        """Build the model from the fields that only its adapter knows. `build` is the function that calls this."""
        likelihood, maximum, covariance = self.likelihood, self.maximum, self.covariance
        if maximum.flat.size:
            faults = [*faults, *likelihood.explain_separation(maximum.coordinates, maximum.flat)]
        fields.setdefault("rows", likelihood.rows)
        fields.setdefault("inferences", {"auto": self.automatic})
        ratios = None
        if maximum.converged:
            ratios = LikelihoodRatios(covariance.root, covariance.label, np.inf, estimate=self)
        return Model(
            parameters=self.parameters,
            uncertainty=covariance,
            diagnosis=replace(likelihood.diagnosis, known_faults=faults),
            likelihood_ratios=ratios,
            no_likelihood="the fit did not converge",
            refit=partial(self._refit, build),
            **fields,
        )


def _joined(one: Span, other: Span | None) -> Span:
    if other is None:
        return one
    return Span(one.root, np.hstack([one.null, other.null]), np.append(one.noise, other.noise))


def no_covariance(size: int) -> Covariance:
    return Covariance(np.full((size, 1), np.nan), "none", np.inf, why_none="the fit did not converge")


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodRatios(Covariance):
    """Tests linear restrictions by fitting under them, which stays valid under separation."""

    estimate: Estimate

    def test_whole(self, restriction: Restriction) -> Joint:
        likelihood, full = self.estimate.likelihood, self.estimate.maximum
        rows = dense(restriction.functions.jacobian) @ likelihood.to_parameters
        if not len(rows):
            return Joint(np.zeros(1), np.zeros(1, int))
        within = linalg.null_space(rows / np.linalg.norm(rows, axis=1, keepdims=True), _INDEPENDENT)
        df = len(within) - within.shape[1]
        smaller = maximize(likelihood, None if full.flat.size else full.coordinates, within)
        if not smaller.converged:
            return Joint.withheld(df, np.inf, "a fit behind this test did not converge")
        return Joint(np.array([max(2 * (full.expansion.value - smaller.expansion.value), 0)]), np.array([df]))
