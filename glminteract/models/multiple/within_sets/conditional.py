"""statsmodels' `ConditionalLogit`: the chance that these rows of a group are its cases, given how many cases it has.

That chance is the product of the cases' odds, over the sum of such products for every way to choose as many rows.
Walk through a group's rows, and let the state be the number of cases still to choose. A pass from the last row back
gives that sum for each state, and so the chance that a row is chosen in it. A pass from the first row on then gives
the mean and the covariance of the chosen rows' totals, which are the score and the information.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from statsmodels.discrete.conditional_models import ConditionalLogit, ConditionalPoisson

from glminteract.arrays import Array
from glminteract.diagnostics.finding import Finding
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.sample import Sample
from glminteract.models.adapters import as_model
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import ignored
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.multiple.maximum.causes import separated_otherwise
from glminteract.models.multiple.maximum.estimating import MaximumFit, Particulars
from glminteract.models.multiple.maximum.likelihood import Derivatives, Regression
from glminteract.models.multiple.maximum.term_tests import ScoresOfFewEvents
from glminteract.models.multiple.reading import checked_model, read_offset, rows_with_intercept
from glminteract.models.multiple.within_sets.likelihood import WithinSets
from glminteract.models.multiple.within_sets.margins import with_margins_of_sets
from glminteract.models.multiple.within_sets.reading import their_parameters
from glminteract.models.outcomes import NoOutcomes

_NO_LEVEL = "a conditional logit leaves each group's own odds open, so only contrasts and slopes mean anything"
_NO_MEANS = "A conditional logit gives odds ratios, but no probability, since it leaves each group's own odds open."


@dataclass(frozen=True, eq=False)
class Conditional(WithinSets):
    y: Array
    group: Array  # codes

    @cached_property
    def is_mixed(self) -> Array:
        """Mark the groups that have both outcomes. The others say nothing."""
        n_cases = np.bincount(self.group, self.y)
        return (n_cases > 0) & (n_cases < np.bincount(self.group))

    @cached_property
    def _batches(self) -> list[Array]:
        """The rows of the mixed groups of each size, as places by groups."""
        order, sizes = np.argsort(self.group, kind="stable"), np.bincount(self.group)
        starts = np.cumsum(sizes) - sizes
        batches = []
        for size in np.unique(sizes[self.is_mixed]):
            batches.append(order[starts[self.is_mixed & (sizes == size)] + np.arange(size)[:, None]])
        return batches

    def _moments(self, eta: Array, matrix: Array) -> tuple[Derivatives, Array]:
        """Also return each row's chance of being a case."""
        value, information, chances = 0.0, np.zeros((matrix.shape[1],) * 2), self.y.copy()
        for rows in self._batches:
            y, own = self.y[rows], matrix[rows]
            log_sums, chances[rows], covariance = _walk(eta[rows], own - own.mean(axis=0), y.sum(axis=0).astype(int))
            value += float(np.sum(np.sum(y * eta[rows], axis=0) - log_sums))
            information += covariance
        return Derivatives(value, (self.y - chances) @ matrix, information), chances

    def expand_in(self, eta: Array, matrix: Array) -> Derivatives:
        return self._moments(eta, matrix)[0]

    def regressions(self, coordinates: Array) -> list[Regression]:
        matrix = self.predictors[0].matrix
        chances = self._moments(self.eta(coordinates), matrix[:, :0])[1]
        return [Regression(matrix, chances * (1 - chances), self.y - chances, np.arange(len(matrix)))]

    def rays(self, coordinates: Array, directions: Array) -> Array:
        """A gap is a case's predictor less that of a control in its group."""
        moves, kinds = self.kinds(directions)
        cases, controls = (sparse.csr_array((marked, (kinds, self.group))) for marked in (self.y, 1 - self.y))
        case_kinds, control_kinds = (cases @ controls.T).nonzero()
        return moves[case_kinds] - moves[control_kinds]

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        terms = self.terms_of(self.to_parameters @ directions)
        return [separated_otherwise(f"the cases of some groups are predicted perfectly by {terms}")]


def _walk(eta: Array, columns: Array, n_cases: Array) -> tuple[Array, Array, Array]:
    """Return each group's log sum, each row's chance, and the summed covariance of the columns' totals.

    `eta` is places by groups, and `columns` has a further axis. Arrays within are groups by states.
    """
    every = np.arange(len(n_cases))
    log_sums = np.full((len(n_cases), n_cases.max() + 1), -np.inf)
    log_sums[:, 0] = 0
    choices = np.zeros((len(eta), *log_sums.shape))
    for place in reversed(range(len(eta))):
        with_row = eta[place, :, None] + log_sums[:, :-1]
        log_sums[:, 1:] = np.logaddexp(with_row, log_sums[:, 1:])
        choices[place, :, 1:] = np.exp(with_row - np.nan_to_num(log_sums[:, 1:], neginf=0))

    states = np.zeros(log_sums.shape)
    states[every, n_cases] = 1
    totals = np.zeros((*states.shape, columns.shape[2]))  # of the rows chosen so far, times the state's chance
    chances, with_earlier = np.empty(eta.shape), np.empty(columns.shape)
    for place, choice in enumerate(choices):
        moving, moving_totals = states * choice, totals * choice[..., None]
        chances[place], with_earlier[place] = moving.sum(axis=1), moving_totals.sum(axis=1)
        states, totals = states - moving, totals - moving_totals
        states[:, :-1] += moving[:, 1:]
        totals[:, :-1] += moving_totals[:, 1:] + moving[:, 1:, None] * columns[place, :, None]

    # Each row with itself, and with each earlier row in both orders.
    half = np.tensordot(columns, columns * chances[..., None] / 2 + with_earlier, ((0, 1), (0, 1)))
    means = totals[:, 0]
    return log_sums[every, n_cases], chances, half + half.T - means.T @ means


@as_model.register(ConditionalLogit)
def _(result: Any) -> Model:
    source = model_of(result)
    groups = read_groups(source.groups)
    y, codes = np.array(source.endog, dtype=float), groups.codes.astype(np.intp)
    likelihood = Conditional(rows_with_intercept(source), source.endog_names, read_offset(source), y, codes)
    likelihood = with_margins_of_sets(likelihood)
    notes = ignored(source, ["offset"])
    n_alike = np.count_nonzero(~likelihood.is_mixed)
    if n_alike:
        notes.append(f"Groups whose outcomes are all alike add nothing: {n_alike:,} of {len(groups.categories):,}.")
    theirs, layout = their_parameters(result, likelihood)
    estimate = MaximumFit(likelihood, _particulars, notes, settings={"groups": groups}, start=theirs)
    return checked_model(result, estimate, layout)


@as_model.register(ConditionalPoisson)
def _(result: Any) -> Model:
    raise GlmInteractError(
        "ConditionalPoisson has the estimates and errors of a Poisson model with an effect for each group. "
        'Fit that, as in gi.glm("y ~ a * b | group", data, family="poisson"), which also allows for overdispersion.'
    )


def _particulars(estimate: MaximumFit[Conditional]) -> Particulars:
    likelihood, faults = estimate.likelihood, []
    if likelihood.absorbed.size:
        cause = f"the groups absorb {likelihood.what_is_absorbed}"
        effect = "Those effects are not estimable. Comparisons within a group stand, and so do their interactions."
        faults.append(Finding("confounded", [({}, cause)], effect, "Keep such a variable only in its interactions."))
    labels = Labels.of_log_odds(likelihood.response, "the logit link, conditional on each group's number of cases")
    predictors = [Predictor(likelihood.estimability(estimate), why_no_level=_NO_LEVEL)]
    sample = Sample(likelihood.response, likelihood.y, offset=likelihood.offset)
    return Particulars(predictors, NoOutcomes(_NO_MEANS), labels, ScoresOfFewEvents, sample=sample, faults=faults)
