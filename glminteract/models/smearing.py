"""Arithmetic means of a transformed response, by smearing (Duan 1983).

The back-transform g of a mean eta is not the mean of y. The mean of g(eta + e) over the residuals e is. Their
difference is estimated too, so the model gains a parameter: the share of that difference to add, which is 1, with a
variance of its own.

A mixed model's residuals over-represent the groups with many rows, such as the patients who did not drop out. So they
are replaced by the normal distribution that the model has fitted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.sampling import Sampling
from glminteract.formula.syntax.summaries import quadrature
from glminteract.inference.covariance import Covariance
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.models.model import CONSTANT, Model, Predictor
from glminteract.models.outcomes import Expansion, Outcomes, Predictors
from glminteract.models.transformed import Transform

_NODES = 16  # they match 31 moments of the residuals, which gives the mean of exp(e) to rounding


def smeared(model: Model) -> Model:
    """Return the model whose response scale is the arithmetic mean."""
    link = model.outcomes.link
    if not isinstance(link, Transform):
        raise GlmInteractError("bias_adjust is for a transformed response, such as log(y). These means need none.")
    if model.sample is None or len(model.predictors) > 1:
        raise GlmInteractError("bias_adjust needs the residuals of one fit, and this model has none.")
    sum_of_eta, nodes, counts = _over_residuals(model, _condense, _join)
    centre = np.array(sum_of_eta / model.rows.total)
    if model.total_variance is None:
        outcomes = _Smeared(nodes, counts / model.rows.total, link, model.outcomes.bounds)
        error = _error_of_smearing(model, outcomes, centre)
        note = "Arithmetic means are smeared over the residuals, which takes their spread to be the same everywhere."
    else:
        variance, error_of_variance = model.total_variance()
        nodes, weights = hermegauss(_NODES)
        outcomes = _Smeared(nodes * np.sqrt(variance), weights / weights.sum(), link, model.outcomes.bounds)
        # A mean over a normal distribution grows with its variance by half its own second derivative.
        curvature = _back(link, centre, 2)[2] + outcomes.excess(centre, 2)[2]
        error = abs(curvature) / 2 * error_of_variance
        note = "Arithmetic means are over the random effects and the residuals, which are taken to be normal."

    excess = abs(outcomes.excess(centre, 0)[0])
    count = len(model.parameters)
    share = Predictor(Estimability(CONSTANT), slice(count, None), is_link_scale=False)
    return replace(
        model,
        predictors=[replace(model.predictors[0], positions=slice(count)), share],
        parameters=np.append(model.parameters, 1.0),
        outcomes=outcomes,
        uncertainty=_WithShare(model.uncertainty, float(error / excess) if excess else 0.0),
        labels=replace(model.labels, mean="mean"),
        notes=[*model.notes, note],
    )


def _error_of_smearing(model: Model, outcomes: "_Smeared", centre: Array) -> float:
    """Return the error of the smeared mean at `centre`, apart from that which it has through the coefficients."""
    assert model.sample
    link, total = outcomes.link, model.rows.total
    slope = link.inverse(centre)[1] + outcomes.excess(centre, 1)[1]
    influence = partial(_influence, link, centre, slope)
    mean, square = _over_residuals(model, partial(_moments, influence), add) / total
    variance = max(square - mean**2, 0) / model.sample.size
    for clusters in _clusters(model):
        sums = _on_residuals(partial(_sums_by_cluster, influence, mean, clusters), model.parameters, model)
        variance = max(variance, np.var(sums, ddof=1) * len(sums) / total**2)
    return float(np.sqrt(variance))


def _clusters(model: Model) -> list[pd.Categorical]:
    groupings = [model.settings[role] for role in ("clusters", "second clusters", "groups") if role in model.settings]
    if groupings and model.rows.witnesses is not model.rows:
        raise GlmInteractError(
            'With clusters, bias_adjust needs the rows in memory. For a Dask frame, fit y itself with family="gamma" '
            'and link="log".'
        )
    return groupings


def _over_residuals(model: Model, function: Callable[[Array, Array, Array], Any], combine: Any) -> Any:
    """Combine a function of the rows' linear predictors, residuals and counts, over the partitions of the rows."""
    if model.fit is None or model.rows.witnesses is model.rows:
        return _on_residuals(function, model.parameters, model)
    return model.fit.reduce(partial(_on_residuals, function, model.parameters), combine)


def _on_residuals(function: Callable[[Array, Array, Array], Any], parameters: Array, fit: Any) -> Any:
    rows, sample = fit.rows, fit.sample
    eta = rows.times(parameters)
    if sample.offset is not None:
        eta = eta + sample.offset
    return function(eta, sample.y - eta, np.ones(len(rows)) if rows.counts is None else rows.counts)


def _condense(eta: Array, residuals: Array, counts: Array) -> tuple[Any, Array, Array]:
    return counts @ eta, *quadrature(residuals, counts, _NODES)


def _join(first: Any, second: Any) -> tuple[Any, Array, Array]:
    return first[0] + second[0], *quadrature(np.append(first[1], second[1]), np.append(first[2], second[2]), _NODES)


def _influence(link: Transform, centre: Array, slope: Array, residuals: Array) -> Array:
    """Return each residual's influence, measured from that of a residual of 0."""
    return np.asarray(_back(link, centre + residuals, 1)[0] - _back(link, centre, 1)[0] - slope * residuals)


def _moments(influence: Callable[[Array], Array], _: Array, residuals: Array, counts: Array) -> Array:
    values = influence(residuals)
    return np.array([counts @ values, counts @ values**2])


def _sums_by_cluster(
    influence: Callable[[Array], Array], mean: float, clusters: Any, _: Array, residuals: Array, counts: Array
) -> Array:
    return np.bincount(clusters.codes, counts * (influence(residuals) - mean))


def _back(link: Transform, eta: Array, order: int) -> list[Array]:
    """Transform back, with derivatives. A residual may take a root below 0, and its square still counts."""
    if link.name != "sqrt":
        return link.inverse(eta, order)
    derivatives = [eta**2 - link.shift, 2 * eta, np.full_like(eta, 2)]
    while len(derivatives) <= order:
        derivatives.append(np.zeros_like(eta))
    return derivatives[: order + 1]


@dataclass(frozen=True, eq=False)
class _Smeared(Outcomes):
    nodes: Array
    weights: Array
    link: Transform
    bounds: tuple[float, float]

    def excess(self, eta: Array, order: int) -> Array:
        """Return the smeared mean less the plain one, and its derivatives."""
        plain = np.array(_back(self.link, eta, order))
        pairs = zip(self.nodes, self.weights, strict=True)
        return sum(weight * np.array(_back(self.link, eta + node, order)) for node, weight in pairs) - plain

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        return self.expand(etas, 0)([])

    def precision(self, order: int) -> float:
        return 0.0

    def expand(self, etas: Predictors, order: int) -> Expansion:
        eta, share = etas
        excess = self.excess(eta, order + 1)
        mean = np.array(self.link.inverse(eta, order + 1)) + share * excess
        if self.link.name == "inverse":  # a residual that takes 1 / y through 0 leaves y without a mean
            mean = np.where((eta + self.nodes.min()) * (eta + self.nodes.max()) > 0, mean, np.nan)

        def along(directions: Sequence[Predictors]) -> tuple[Array, Array]:
            count, rate = len(directions), np.ones(())
            for direction in directions:
                rate = rate * direction[0]
            return (mean[count] * rate)[None], np.array([[mean[count + 1] * rate, excess[count] * rate]])

        return along


@dataclass(frozen=True, eq=False)
class _WithShare(Uncertainty):
    """The coefficients' uncertainty, and that of the share. For normal residuals the two are uncorrelated."""

    coefficients: Uncertainty
    error: float

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.coefficients.label

    @property
    def df(self) -> float | Array:  # type: ignore[override]
        return self.coefficients.df

    @property
    def is_robust(self) -> bool:
        return self.coefficients.is_robust

    @property
    def counted_sampling(self) -> Sampling | None:
        return self.coefficients.counted_sampling

    def _split(self, functions: Functions) -> tuple[Functions, Array]:
        own = replace(Functions.linear(functions.jacobian[:, :-1]), base_sampled=functions.sampled)
        return own, functions.jacobian[:, -1:] * self.error

    def errors(self, functions: Functions) -> Errors:
        own, extra = self._split(functions)
        errors = self.coefficients.errors(own)
        return replace(errors, error=np.hypot(errors.error, extra))

    def spread(self, functions: Functions) -> Array:
        own, extra = self._split(functions)
        return np.hstack([self.coefficients.spread(own), extra])

    def test_whole(self, restriction: Restriction) -> Joint:
        # The share adds a term of rank one to the covariance, which shrinks the statistic by a factor.
        own, _ = self._split(restriction.functions)
        joint = self.coefficients.test_whole(replace(restriction, functions=own))
        rows = replace(restriction, functions=Functions.linear(np.eye(len(own))))
        spreads = (self.spread(restriction.functions), self.coefficients.spread(own))
        whole, part = (Covariance(spread, self.label, np.inf).test_whole(rows).chi2 for spread in spreads)
        return replace(joint, chi2=joint.chi2 * whole / np.where(part > 0, part, 1))

    def with_df(self, df: float) -> Uncertainty:
        return replace(self, coefficients=self.coefficients.with_df(df))
