"""statsmodels' `PHReg`: Cox's partial likelihood, with Breslow's or Efron's treatment of ties.

Each event adds its own predictor, less the logarithm of the hazards summed over its risk set. Efron takes a share of
the tied events' hazards out of that sum: 0, 1/d, 2/d and so on for d of them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from glminteract.arrays import Array
from glminteract.diagnostics.finding import Finding
from glminteract.errors import GlmInteractError, warn
from glminteract.fitting.data.sample import Sample
from glminteract.models.adapters import as_model
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import ignored
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.multiple.maximum.causes import separated_cells, separated_otherwise
from glminteract.models.multiple.maximum.estimating import MaximumFit, Particulars
from glminteract.models.multiple.maximum.likelihood import NEGLIGIBLE, Derivatives, Regression
from glminteract.models.multiple.maximum.newton import FLAT
from glminteract.models.multiple.maximum.sandwich import Sandwich
from glminteract.models.multiple.maximum.term_tests import CorrectedRatios
from glminteract.models.multiple.reading import checked_model, read_offset, rows_with_intercept
from glminteract.models.multiple.within_sets.likelihood import WithinSets
from glminteract.models.multiple.within_sets.margins import with_margins_of_sets
from glminteract.models.multiple.within_sets.reading import their_parameters
from glminteract.models.multiple.within_sets.risk_sets import RiskSets
from glminteract.models.outcomes import NoOutcomes

_WHOLLY = 1 - 1e-9  # a column of length 1 with this much in one cluster lies wholly within it
_MOST_KINDS = 100  # of events, whose rays are listed. Fewer rays leave some limits unknown, and make none wrong.
_NO_LEVEL = "a Cox model leaves the baseline hazard open, so only contrasts and slopes mean anything"
_NO_MEANS = "A Cox model gives hazard ratios, but no mean or risk, since it leaves the baseline hazard open."
_STRATA_ARE_NO_VARIABLE = (
    "Only these are in the formula. Every effect is the same in all strata, unless the formula has its product with "
    "their column."
)
_TIED_ENTRIES = (
    "Some rows enter at the very time of an event. statsmodels counts them as at risk of it, so a subject split into "
    "intervals counts twice. These numbers are from a refit in which they are not, as in R."
)


@dataclass(frozen=True)
class _Hazards:
    """The sums behind the partial likelihood, for some columns."""

    value: float
    weights: Array  # each row's relative hazard
    totals: Array  # of each event's risk set
    means: Array  # of the columns, in each event's risk set


@dataclass(frozen=True, eq=False)
class Cox(WithinSets):
    risk_sets: RiskSets
    strata: Array  # codes
    shares: Array  # for each event, how much of the hazards of those tied with it has left the risk set

    @property
    def status(self) -> Array:
        return np.bincount(self.risk_sets.events, minlength=len(self.rows)).astype(float)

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

    def expand_in(self, eta: Array, matrix: Array) -> Derivatives:
        hazards = self._hazards(eta, matrix)
        score = (matrix[self.risk_sets.events] - hazards.means).sum(axis=0)
        information = matrix.T @ (matrix * self._expected(hazards)[:, None]) - hazards.means.T @ hazards.means
        return Derivatives(hazards.value, score, information)

    @cached_property
    def n_informative(self) -> int:
        """An event counts as two rows while risk sets stay full, as in a Poisson model, and less as they empty.

        The weight falls to 2/3 where every row has its event. That curve was chosen by simulation.
        """
        return round(len(self.risk_sets.events) * (2 - 4 / 3 * self._depletion() ** 2))

    def _depletion(self) -> float:
        """Tell how far the events use up their risk sets, from 0 to 1, at which half are gone at the average event."""
        sets = self.risk_sets
        at_risk = pd.Series(sets.at_risk(np.ones(len(self.rows))))
        strata = np.empty(len(at_risk), int)
        strata[sets.times] = self.strata[sets.events]
        with_event = 1 - np.exp(-(np.bincount(sets.times) / at_risk).groupby(strata).cumsum())
        gone = 1 - at_risk / at_risk.groupby(strata).transform("max")  # less, if rows enter late or have many events
        return float(min(2 * np.minimum(with_event, gone)[sets.times].mean(), 1))

    def regressions(self, coordinates: Array) -> list[Regression]:
        """Regress each row's martingale residual on its distance from the means of the risk sets that it was in.

        An event's own risk set has another mean, so each event adds an entry without information for the difference.
        """
        sets, matrix = self.risk_sets, self.predictors[0].matrix
        hazards = self._hazards(self.eta(coordinates), matrix)
        expected = self._expected(hazards)
        centres = self._accrued(hazards, hazards.means) / np.where(expected > 0, expected, 1)[:, None]
        tied_means = sets.by_time(hazards.means) / np.bincount(sets.times)[:, None]
        ones = np.ones(len(sets.events))
        regression = Regression(
            matrix=np.vstack([matrix - centres, centres[sets.events] - tied_means[sets.times]]),
            information=np.append(expected, 0 * ones),
            score=np.append(self.status - expected, ones),
            rows=np.append(np.arange(len(matrix)), sets.events),
        )
        return [regression]

    def lone_directions(self, clusters: Array, information: Array) -> Array:
        """Centring on the risk sets spreads one cluster's column over the others, so look in the design itself."""
        matrix = self.columns.matrix
        found = [np.zeros((matrix.shape[1], 0))]
        for cluster in np.flatnonzero(np.bincount(clusters, np.square(matrix).sum(axis=1)) > _WHOLLY):
            _, sizes, vectors = np.linalg.svd(matrix[clusters == cluster], full_matrices=False)
            found.append(vectors[sizes > _WHOLLY].T)
        directions = self.directions[0].T @ np.hstack(found)
        sizes = (directions * (information @ directions)).sum(axis=0)
        return np.asarray(self.to_parameters @ directions[:, sizes > FLAT] / np.sqrt(sizes[sizes > FLAT]))

    def rays(self, coordinates: Array, directions: Array) -> Array:
        """A gap is an event's predictor less that of a row at risk."""
        sets, rays = self.risk_sets, []
        moves, kinds = self.kinds(directions)
        for kind in np.unique(kinds[sets.events])[:_MOST_KINDS]:
            is_compared = sets.while_at_risk(sets.by_time(1.0 * (kinds[sets.events] == kind))) > 0
            rays.append(moves[kind] - moves[np.unique(kinds[is_compared])])
        return np.concatenate(rays)

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        matrix = self.predictors[0].matrix
        is_spared = self._expected(self._hazards(self.eta(coordinates), matrix)) < NEGLIGIBLE
        findings = separated_cells(self.rows, {"there are no events": is_spared})[0]
        if sum(len(finding.causes) for finding in findings) < directions.shape[1]:
            terms = self.terms_of(self.to_parameters @ directions)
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
    entry[entry == 0] = -np.inf  # a row that is there from the start is at risk of an event at time 0
    strata = np.zeros(len(time), np.intp) if source.strata is None else pd.factorize(source.strata)[0]
    sets = RiskSets.of(time, source.status == 1, entry, strata)
    shares = sets.ranks() if source.ties == "efron" else np.zeros(len(sets.events))
    groups = vars(result).get("groups", source.groups)  # statsmodels 0.14 keeps them only on the model
    sandwich = None if groups is None else Sandwich(read_groups(groups))
    settings = {"treatment of ties": source.ties, "entry times": "delayed" if np.isfinite(entry).any() else "none"}
    if strata.any():
        rows = replace(rows, design=replace(rows.design, why_unknown=_STRATA_ARE_NO_VARIABLE))
        settings["strata"] = pd.Categorical(strata)
    likelihood = with_margins_of_sets(Cox(rows, source.endog_names, read_offset(source), sets, strata, shares))
    theirs, layout = their_parameters(result, likelihood)
    notes = ignored(source, ["offset"])
    estimate = MaximumFit(likelihood, _particulars, notes, sandwich, settings=settings, start=theirs)
    if sets.has_tied_entries:
        warn(_TIED_ENTRIES)
        estimate = replace(estimate, notes=[*notes, _TIED_ENTRIES], start=None)
    return checked_model(result, estimate, layout)


def _particulars(estimate: MaximumFit[Cox]) -> Particulars:
    cox = estimate.likelihood
    faults = [_absorption(cox)] if cox.absorbed.size else []
    n_strata = cox.strata.max() + 1
    labels = Labels(
        cox.response,
        "proportional hazards",
        link="log hazard",
        link_scale="log hazard",
        mean="hazard",
        exponential="hazard",
        base=math.e,
        link_outcome="the event",
        is_survival=True,
        meaning=f"The model compares rows within each of {n_strata:,} strata." if n_strata > 1 else None,
    )
    predictors = [Predictor(cox.estimability(estimate), why_no_level=_NO_LEVEL)]
    sample = Sample(cox.response, cox.status, offset=cox.offset)
    return Particulars(predictors, NoOutcomes(_NO_MEANS), labels, CorrectedRatios, sample=sample, faults=faults)


def _absorption(cox: Cox) -> Finding:
    terms = cox.terms_of(cox.absorbed)
    effect = "Those effects are not estimable. Comparisons within a risk set stand, and so do their interactions."
    if cox.strata.any():
        cause, remedy = f"the strata absorb {cox.what_is_absorbed}", "To estimate those effects, fit without strata."
    else:
        cause, remedy = f"the rows at risk at each event do not differ in {terms}", "Leave that out, or merge levels."
    return Finding("confounded", [({}, cause)], effect, remedy)
