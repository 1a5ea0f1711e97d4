"""statsmodels' zero-inflated counts: a row is an extra zero with some probability, and a count otherwise.

The link scale is the count part's log mean. The response scale is the overall mean, which is that mean times the
probability of not being an extra zero. Where the data have no extra zeros that probability runs to 1, and the
overall mean is the count part's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special
from statsmodels.discrete import count_model
from statsmodels.genmod.families import links

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.findings.faults import find_faults
from glminteract.fitting.data.sample import Sample, check_range
from glminteract.fitting.families import read_family
from glminteract.fitting.links import Link
from glminteract.models.adapters import as_model
from glminteract.models.foreign.reading import model_of, rebuild_rows
from glminteract.models.foreign.refitting import OFFSETS, ignored, sample_of
from glminteract.models.glm import POISSON_LIMIT
from glminteract.models.labels import Labels
from glminteract.models.model import CONSTANT, Model, Predictor
from glminteract.models.multiple.maximum.causes import perfect_predictions, separated_cells, separated_otherwise
from glminteract.models.multiple.maximum.estimating import MaximumFit, Particulars
from glminteract.models.multiple.maximum.likelihood import NEGLIGIBLE, Orthogonal, RowLikelihood, RowTerms
from glminteract.models.multiple.maximum.newton import find_maximum
from glminteract.models.multiple.maximum.term_tests import CorrectedRatios
from glminteract.models.multiple.reading import Layout, checked_model, read_sandwich
from glminteract.models.multiple.zero_inflated.count_laws import GeneralizedPoisson, NegativeBinomial, Poisson
from glminteract.models.multiple.zero_inflated.inflation import Inflation, joined, read_inflation
from glminteract.models.outcomes import Outcomes, Predictors

_FIRST_INFLATION = -1.0  # on its link scale: about a fifth of the rows start as extra zeros
_HIGHER = 1e-4  # a log-likelihood that exceeds another by less may only have been rounded, at a tiny alpha
_REDUNDANT = 1e-9  # the singular value of dependent columns of length 1


def _log_chance(link: str, eta: Array) -> tuple[Array, Array, Array]:
    """Return the logarithm of the inverse link, with its first two derivatives."""
    if link == "logit":
        rest = special.expit(-eta)
        return special.log_expit(eta), rest, -rest * special.expit(eta)
    value = special.log_ndtr(eta)
    slope = np.exp(-eta * eta / 2 - value) / math.sqrt(2 * math.pi)
    return value, slope, -slope * (eta + slope)


@dataclass(frozen=True, eq=False)
class OverallMean(Outcomes):
    inflation_link: str
    count: Estimability
    inflation: Estimability
    link = Link(links.Log())
    bounds = (0, np.inf)

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        log_kept, slope, _ = _log_chance(self.inflation_link, -etas[1])
        mean = np.exp(etas[0] + log_kept)
        return mean[None], np.array([mean, -mean * slope])[None]

    def at_limits(self, limit_of: Callable[[Estimability], Array], etas: Predictors) -> tuple[Array, Array]:
        count, inflation = limit_of(self.count), limit_of(self.inflation)
        vanishes = (count < 0) | ((count == 0) & (inflation > 0))
        is_plain = _log_chance(self.inflation_link, etas[1])[0] < math.log(NEGLIGIBLE)
        return np.where(vanishes, 0.0, np.nan)[None], ((count == 0) & (inflation < 0) & is_plain)[None]


@dataclass(frozen=True, eq=False)
class ZeroInflated(RowLikelihood):
    """The parameters are the count part's, the inflation's, and then the shape if the law has one."""

    sample: Sample
    law: Poisson | NegativeBinomial | GeneralizedPoisson
    inflation: Inflation
    inflation_link: str

    @cached_property
    def predictors(self) -> Sequence[Orthogonal]:
        # A count's information is its mean, so this brings it to the size of the others'.
        unit = 1 / math.sqrt(max(self.sample.y.mean(), 1))
        count = Orthogonal.of(self.rows.matrix(), self.diagnosis.basis.span.root * unit)
        matrix, weights = self.inflation.rows.matrix(), self.inflation.weights
        lengths = np.linalg.norm(matrix @ weights, axis=0)
        weights = weights[:, lengths > 0] / lengths[lengths > 0]
        _, sizes, directions = np.linalg.svd(matrix @ weights, full_matrices=False)
        inflation = Orthogonal.of(matrix, weights @ directions[sizes > _REDUNDANT].T / sizes[sizes > _REDUNDANT])
        return [count, inflation, *(Orthogonal.constant(len(matrix)) for _ in self.law.first_shapes)]

    @property
    def n_informative(self) -> int:
        return int(np.count_nonzero(self.sample.y))

    @property
    def offset(self) -> Array | float:
        return 0.0 if self.sample.offset is None else self.sample.offset

    def start(self) -> Array:
        y = self.sample.y
        log_rate = math.log((y.sum() + 0.5) / np.exp(self.offset + np.zeros(len(y))).sum())
        coordinates = []
        for columns, level in zip(self.predictors, (log_rate, _FIRST_INFLATION, *self.law.first_shapes), strict=True):
            coordinates.append(level * columns.matrix.sum(axis=0) / np.square(columns.matrix).sum(axis=0))
        return np.concatenate(coordinates)

    def row_terms(self, etas: Sequence[Array]) -> RowTerms:
        """Each row is a mixture of two parts, whose derivatives are weighted by how likely it is to be of each."""
        eta, inflation, *shapes = etas
        law, is_zero = self.law.terms(self.sample.y, [eta + self.offset, *shapes]), self.sample.y == 0
        log_extra, extra_first, extra_second = _log_chance(self.inflation_link, inflation)
        log_kept, kept_first, kept_second = _log_chance(self.inflation_link, -inflation)
        log_extra, log_count = np.where(is_zero, log_extra, -np.inf), log_kept + law.value
        value = np.logaddexp(log_extra, log_count)
        extra, count = np.exp(log_extra - value), np.exp(log_count - value)

        count_first = np.insert(law.first, 1, -kept_first, axis=0)
        first, difference = count * count_first, count_first.copy()
        first[1] += extra * extra_first
        difference[1] -= extra_first
        second = count * np.insert(np.insert(law.second, 1, 0, axis=0), 1, 0, axis=1)
        second[1, 1] = count * kept_second + extra * extra_second
        return RowTerms(value, first, second + extra * count * difference[:, None] * difference)

    def ends(self, coordinates: Array) -> tuple[Array, Array]:
        """Mark the rows that are sure to be zero, and the others that are sure not to be extra zeros."""
        etas = self.etas(coordinates)
        is_sure_zero = (self.sample.y == 0) & (self.row_terms(etas).value > -NEGLIGIBLE)
        return is_sure_zero, ~is_sure_zero & (_log_chance(self.inflation_link, etas[1])[0] < math.log(NEGLIGIBLE))

    def rays(self, coordinates: Array, directions: Array) -> Array:
        """A zero is made sure by a falling count or by a rising inflation, so its gap is their difference."""
        count, inflation, *_ = self.etas(directions)
        is_sure_zero, is_plain = self.ends(coordinates)
        return np.concatenate([(inflation - count)[is_sure_zero], -inflation[is_plain]])

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        is_sure_zero, is_plain = self.ends(coordinates)
        state = f"{self.response} is all zeros"
        moves = self.predictors[0].to_parameters @ directions[self.places[0]]
        findings, unexplained = separated_cells(self.inflation.rows, {state: is_sure_zero})
        findings += perfect_predictions(self.diagnosis, {state: unexplained}, moves, "a zero")
        if is_plain.any():
            where = "" if (is_plain | is_sure_zero).all() else f" in {is_plain.sum():,} rows"
            cause = f"the zero inflation is estimated as 0{where}, which is the edge of its range"
            effect = f"The estimates there are those of a plain {self.law.name} model, and stand as such."
            findings.append(Finding("separation", [({}, cause)], effect, "Fit without that inflation."))
        return findings or [separated_otherwise("the counts do not tell the inflation from the count part")]


@as_model.register(count_model.ZeroInflatedPoisson)
def _(result: Any) -> Model:
    return _adapt(result, Poisson(), [])


@as_model.register(count_model.ZeroInflatedNegativeBinomialP)
def _(result: Any) -> Model:
    with np.errstate(all="ignore"):
        shapes = np.log(np.asarray(result.params)[-1:])
    return _adapt(result, NegativeBinomial(result.model.model_main.parameterization), shapes)


@as_model.register(count_model.ZeroInflatedGeneralizedPoisson)
def _(result: Any) -> Model:
    law = GeneralizedPoisson(result.model.model_main.parameterization + 1)
    return _adapt(result, law, np.asarray(result.params)[-1:])


def _adapt(result: Any, law: Poisson | NegativeBinomial | GeneralizedPoisson, shapes: Any) -> Model:
    source = model_of(result)
    rows, sample, notes = rebuild_rows(source), sample_of(source, OFFSETS), ignored(source, OFFSETS)
    check_range(sample, read_family("poisson"))
    likelihood = ZeroInflated(rows, sample.label, sample, law, read_inflation(source, rows), source.inflation)
    params, width = np.asarray(result.params, dtype=float), len(rows.design.columns)
    count = slice(source.k_inflate, source.k_inflate + width)
    theirs = np.concatenate([params[count], likelihood.inflation.weights @ params[: source.k_inflate], shapes])
    settings = {"link of the inflation": source.inflation, "count part": repr(law)}
    sandwich = read_sandwich(result, len(params))
    estimate = MaximumFit(likelihood, _particulars, notes, sandwich, settings=settings, start=theirs)
    if isinstance(law, NegativeBinomial) and _is_poisson_limit(likelihood, law.p, theirs):
        limit = replace(likelihood, law=Poisson(law.name))
        return checked_model(result, replace(estimate, likelihood=limit, notes=[*notes, POISSON_LIMIT], start=None))
    return checked_model(result, estimate, Layout(count, slice(width), partial(_in_their_form, likelihood)))


def _in_their_form(likelihood: ZeroInflated, parameters: Array) -> Array:
    """statsmodels has the coefficients of exog_infl, those of the count part, and then any alpha."""
    count, inflation, *shapes = (parameters[positions] for positions in likelihood.positions)
    if isinstance(likelihood.law, NegativeBinomial):
        shapes = [np.exp(shapes[0])]
    return np.concatenate([np.linalg.lstsq(likelihood.inflation.weights, inflation, rcond=None)[0], count, *shapes])


def _is_poisson_limit(likelihood: ZeroInflated, p: float, theirs: Array) -> bool:
    """Tell whether the likelihood falls as alpha rises from 0, and is no higher at statsmodels' estimates."""
    poisson = replace(likelihood, law=Poisson())
    limit = find_maximum(poisson)
    eta, inflation = poisson.etas(limit.coordinates)
    y, log_mean = poisson.sample.y, eta + poisson.offset
    with np.errstate(all="ignore"):
        log_count = _log_chance(poisson.inflation_link, -inflation)[0] + Poisson().terms(y, [log_mean]).value
        is_count = np.exp(log_count - poisson.row_terms([eta, inflation]).value)  # each row's chance of being one
        slope = is_count @ (((y - np.exp(log_mean)) ** 2 - y) * np.exp((p - 2) * log_mean))
        is_beaten = likelihood.expand(likelihood.to_coordinates @ theirs).value > limit.expansion.value + _HIGHER
    return bool(limit.converged and slope <= 0 and not is_beaten)


def _particulars(estimate: MaximumFit[ZeroInflated]) -> Particulars:
    likelihood = estimate.likelihood
    rows, own = likelihood.rows, likelihood.inflation.rows
    span, faults = None, []
    if own.design is not CONSTANT:
        rows, diagnosis = joined(rows, own), Diagnosis.of_rows(own, needs_residuals=False)
        span = Estimability.of(diagnosis).span
        known = [finding.causes for finding in find_faults(likelihood.diagnosis)]
        # Its design may hold a column twice, which is no fault of the data.
        faults = [each for each in find_faults(diagnosis) if each.causes not in known and each.causes[0][0]]
    count = estimate.link_estimability(estimate.to_coefficients(0))
    inflation = estimate.estimability(own.design, estimate.to_coefficients(1), span)
    cautions = []
    if estimate.maximum.flat.size and likelihood.ends(estimate.maximum.coordinates)[1].any():
        cautions.append(
            "The zero inflation is estimated as 0 in some or all rows, and the errors take it as known there. "
            "See gi.audit(fit)."
        )
    labels = Labels(
        likelihood.response,
        f"zero-inflated {likelihood.law.name} counts and the log link",
        link="log",
        link_scale="log count-part mean",
        exponential="count-part mean",
        rate="count-part rate",
        base=math.e,
        meaning="The count part leaves out the extra zeros, and the response scale is the overall mean with them.",
    )
    predictors = [
        Predictor(count, likelihood.positions[0]),
        Predictor(inflation, likelihood.positions[1], is_link_scale=False),
    ]
    outcomes = OverallMean(likelihood.inflation_link, count, inflation)
    return Particulars(
        predictors,
        outcomes,
        labels,
        CorrectedRatios,
        sample=likelihood.sample,
        rows=rows,
        faults=faults,
        notes=cautions,
    )
