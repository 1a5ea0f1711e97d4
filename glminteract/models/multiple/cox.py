"""statsmodels' `PHReg`: Cox's partial likelihood, with Breslow's or Efron's treatment of ties.

Each event adds its own predictor, less the logarithm of the hazards summed over its risk set. Efron takes a share of
the tied events' hazards out of that sum: 0, 1/d, 2/d and so on for d of them. Only differences within a risk set
matter, so a direction that makes none, as the intercept or a term that the strata absorb, is not estimable.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from glminteract.arrays import Array
from glminteract.cells.span import Span
from glminteract.diagnostics.finding import Finding
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.sample import Sample
from glminteract.models.adapters import as_model
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import ignored
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.multiple.causes import separated_cells, separated_otherwise, terms_moved
from glminteract.models.multiple.estimating import NOISE, Estimate
from glminteract.models.multiple.likelihood import NEGLIGIBLE, Columns, Expansion, Likelihood
from glminteract.models.multiple.reconciling import by_clusters, note_errors, reconcile, rows_with_intercept
from glminteract.models.multiple.risk_sets import RiskSets
from glminteract.models.outcomes import NoOutcomes

_ABSORBED = 1e-11  # the information, at equal hazards, in a column of length 1 that is constant in every risk set
_MOST_KINDS = 100  # of events, whose rays are listed. Fewer rays leave some limits unknown, and make none wrong.
_NO_LEVEL = "a Cox model leaves the baseline hazard open, so only contrasts and slopes mean anything"
_NO_MEANS = "A Cox model gives hazard ratios, but no mean or risk, since it leaves the baseline hazard open."


@dataclass(frozen=True)
class _Hazards:
    """The sums behind the partial likelihood, for some columns."""

    value: float
    weights: Array  # each row's relative hazard
    totals: Array  # of each event's risk set
    means: Array  # of the columns, in each event's risk set


@dataclass(frozen=True, eq=False)
class Cox(Likelihood):
    risk_sets: RiskSets
    strata: Array  # codes
    shares: Array  # for each event, how much of the hazards of those tied with it has left the risk set
    offset: Array | None

    def _eta(self, coordinates: Array) -> Array:
        (eta,) = self.etas(coordinates)
        return eta if self.offset is None else eta + self.offset

    def _hazards(self, eta: Array, matrix: Array) -> _Hazards:
        sets, largest = self.risk_sets, np.full(self.strata.max() + 1, -np.inf)
        np.maximum.at(largest, self.strata, eta)
        eta = eta - largest[self.strata]
        weights = np.exp(eta)
        weighted = np.column_stack([weights, matrix * weights[:, None]])
        tied = sets.by_time(weighted[sets.events])
        sums = sets.at_risk(weighted)[sets.times] - self.shares[:, None] * tied[sets.times]
        totals = sums[:, 0]
        return _Hazards(float((eta[sets.events] - np.log(totals)).sum()), weights, totals, sums[:, 1:] / sums[:, :1])

    def _accrued(self, hazards: _Hazards, values: Array) -> Array:
        """Sum the events' values for each row, weighted by the row's part of each event's risk set."""
        sets, values = self.risk_sets, values / hazards.totals[:, None]
        accrued = sets.while_at_risk(sets.by_time(values))
        accrued[sets.events] -= sets.by_time(values * self.shares[:, None])[sets.times]
        return accrued * hazards.weights[:, None]

    def _expected(self, hazards: _Hazards) -> Array:
        """Return each row's expected number of events."""
        return self._accrued(hazards, np.ones((len(self.shares), 1)))[:, 0]

    def _expand(self, eta: Array, matrix: Array) -> Expansion:
        hazards = self._hazards(eta, matrix)
        score = (matrix[self.risk_sets.events] - hazards.means).sum(axis=0)
        information = matrix.T @ (matrix * self._expected(hazards)[:, None]) - hazards.means.T @ hazards.means
        return Expansion(hazards.value, score, information)

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        """The directions of the design's columns that vary within some risk set, and those that do not."""
        values, vectors = np.linalg.eigh(self._expand(np.zeros(len(self.rows)), self.columns.matrix).information)
        return vectors[:, values > _ABSORBED], vectors[:, values <= _ABSORBED]

    @cached_property
    def groups(self) -> Sequence[Columns]:
        whole, varying = self.columns, self._directions[0]
        to_parameters = whole.to_parameters @ varying
        to_parameters[0] = 0  # the intercept makes no difference
        return [Columns(whole.matrix @ varying, to_parameters, varying.T @ whole.to_coordinates)]

    @property
    def designs(self) -> Sequence[Columns]:
        return [self.columns]

    @cached_property
    def absorbed(self) -> Array:
        """The directions of the coefficients, beside the intercept, that make no difference within any risk set."""
        constant = self._directions[1]
        intercept = self.columns.to_coordinates[:, 0] @ constant
        others = np.linalg.svd(intercept[None])[2][1:].T
        absorbed = self.columns.to_parameters @ constant @ others
        absorbed[0] = 0
        return np.asarray(absorbed)

    def start(self) -> Array:
        return np.zeros(len(self.to_coordinates))

    def expand(self, coordinates: Array) -> Expansion:
        return self._expand(self._eta(coordinates), self.groups[0].matrix)

    def row_scores(self, coordinates: Array) -> Array:
        sets, matrix = self.risk_sets, self.groups[0].matrix
        hazards = self._hazards(self._eta(coordinates), matrix)
        scores = self._accrued(hazards, hazards.means) - matrix * self._expected(hazards)[:, None]
        tied_means = sets.by_time(hazards.means) / np.bincount(sets.times)[:, None]
        scores[sets.events] += matrix[sets.events] - tied_means[sets.times]
        return scores

    def rays(self, coordinates: Array, directions: Array) -> Array:
        """A gap is an event's predictor less that of a row at risk. Rows that move alike are of one kind."""
        sets, moves = self.risk_sets, self.etas(directions)[0]
        rounded = np.round(moves / np.abs(moves).max() / NOISE)
        _, examples, kinds = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
        kinds, rays = kinds.ravel(), []
        for kind in np.unique(kinds[sets.events])[:_MOST_KINDS]:
            is_compared = sets.while_at_risk(sets.by_time(1.0 * (kinds[sets.events] == kind))) > 0
            rays.append(moves[examples[kind]] - moves[examples[np.unique(kinds[is_compared])]])
        return np.concatenate(rays)

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        matrix = self.groups[0].matrix
        is_spared = self._expected(self._hazards(self._eta(coordinates), matrix)) < NEGLIGIBLE
        findings = separated_cells(self.rows, {"there are no events": is_spared})[0]
        if sum(len(finding.causes) for finding in findings) < directions.shape[1]:
            terms = listing(term.label for term in terms_moved(self.diagnosis, self.to_parameters @ directions))
            findings.append(separated_otherwise(f"the order of the events is predicted perfectly by {terms}"))
        return findings


@as_model.register(PHReg)
def _(result: Any) -> Model:
    source = model_of(result)
    rows, time = rows_with_intercept(source), np.array(source.endog, dtype=float)
    if not np.isin(source.status, (0, 1)).all() or not source.status.any():
        raise GlmInteractError(
            "status must be 1 for an event and 0 for a censored time, with at least one event. statsmodels takes any "
            "other code as censored, even the 2 that R uses for an event. Recode it, and fit again."
        )
    entry = np.zeros(len(time)) if source.entry is None else np.array(source.entry, dtype=float)
    strata = np.zeros(len(time), np.intp) if source.strata is None else pd.factorize(source.strata)[0]
    sets = RiskSets.of(time, source.status == 1, entry, strata)
    shares = sets.ranks() if source.ties == "efron" else np.zeros(len(sets.events))
    offset = None if source.offset is None else np.array(source.offset, dtype=float)
    notes = ignored(source, ["offset"])
    if sets.has_tied_entries:
        notes.append(
            "Some rows enter at the very time of an event. statsmodels counts them as at risk then, and R does not, "
            "so a subject split into intervals counts twice. To avoid it, add a little to each entry time."
        )
    groups = vars(result).get("groups", source.groups)  # statsmodels 0.14 keeps them only on the model
    sandwich = None if groups is None else by_clusters(groups)
    likelihood = Cox(rows, source.endog_names, sets, strata, shares, offset)
    theirs = np.concatenate([[0.0], result.params])
    model = reconcile(result, likelihood, theirs, lambda ours: ours[1:], partial(_model, notes=notes), sandwich)
    return note_errors(model, result, slice(None), slice(1, None))


def _model(estimate: Estimate, notes: list[str]) -> Model:
    cox = estimate.likelihood
    assert isinstance(cox, Cox)
    diagnosis, faults, span = cox.diagnosis, [], None
    if diagnosis.is_deficient or cox.absorbed.size:
        own = diagnosis.basis.span
        noise = np.append(own.noise, np.full(cox.absorbed.shape[1], NOISE))
        span = Span(own.root, np.hstack([own.null, cox.absorbed]), noise)
    if cox.absorbed.size:
        faults.append(_absorption(cox))
    estimability = estimate.estimability(diagnosis.design, cox.to_parameters, span)
    labels = Labels(
        cox.response,
        "proportional hazards",
        link="log hazard",
        link_scale="log hazard",
        mean="hazard",
        exponential="hazard",
        base=math.e,
        link_outcome="the event",
    )
    status = np.bincount(cox.risk_sets.events, minlength=len(cox.rows)).astype(float)
    return estimate.model(
        partial(_model, notes=notes),
        faults,
        predictors=[Predictor(estimability, why_no_level=_NO_LEVEL)],
        outcomes=NoOutcomes(_NO_MEANS),
        labels=labels,
        sample=Sample(cox.response, status, offset=cox.offset),
        notes=notes,
    )


def _absorption(cox: Cox) -> Finding:
    terms = listing(term.label for term in terms_moved(cox.diagnosis, cox.absorbed))
    effect = "Those effects are not estimable. Comparisons within a risk set stand, and so do their interactions."
    if cox.strata.any():
        cause, remedy = f"the strata absorb effects of {terms}", "To estimate those effects, fit without strata."
    else:
        cause, remedy = f"the rows at risk at each event do not differ in {terms}", "Leave that out, or merge levels."
    return Finding("confounded", [({}, cause)], effect, remedy)
