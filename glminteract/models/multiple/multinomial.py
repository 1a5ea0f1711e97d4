"""statsmodels' `MNLogit`: one predictor for the log-odds of each outcome against the first."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.genmod.families import links

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.finding import Finding
from glminteract.errors import spell, warn
from glminteract.fitting.links import Link
from glminteract.models.adapters import as_model
from glminteract.models.foreign.reading import model_of, rebuild_rows
from glminteract.models.foreign.refitting import ignored
from glminteract.models.labels import Labels
from glminteract.models.model import Model, Predictor
from glminteract.models.multiple.levels import one_level, outcome_levels, response_name
from glminteract.models.multiple.maximum.causes import perfect_predictions
from glminteract.models.multiple.maximum.estimating import MaximumFit, Particulars
from glminteract.models.multiple.maximum.likelihood import NEGLIGIBLE, Orthogonal, RowLikelihood, RowTerms
from glminteract.models.multiple.maximum.term_tests import ScoresOfFewEvents
from glminteract.models.multiple.reading import checked_model, read_sandwich
from glminteract.models.outcomes import Outcomes, Predictors

_MISSING_AS_OUTCOME = (
    "statsmodels took the missing values of {}, whose code is -1, for an outcome, so its own summary is of another "
    "model. These numbers are from a refit without those rows. Drop them before fitting."
)


def _with_base(etas: Predictors) -> Array:
    return np.array(np.broadcast_arrays(0.0, *etas))


def _gradient(probabilities: Array) -> Array:
    """Return the derivative of each probability by each predictor."""
    gradient = -probabilities[:, None] * probabilities[1:]
    for place in range(1, len(probabilities)):
        others = np.delete(probabilities, place, axis=0).sum(axis=0)  # 1 - p, without its cancellation
        gradient[place, place - 1] = probabilities[place] * others
    return gradient


@dataclass(frozen=True, eq=False)
class Choices(Outcomes):
    """Each outcome's probability."""

    pairs: Mapping[tuple[int, int], Estimability]  # of the log-odds of the second outcome against the first
    levels: Sequence[Any]
    link = Link(links.Logit())
    bounds = (0, 1)

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        probabilities = special.softmax(_with_base(etas), axis=0)
        return probabilities, _gradient(probabilities)

    def at_limits(self, limit_of: Callable[[Estimability], Array], etas: Predictors) -> tuple[Array, Array]:
        """An outcome vanishes if its odds against any other do. The rest stand if the odds among them are finite."""
        probabilities = self.evaluate(etas)[0]
        odds = {pair: limit_of(estimability) for pair, estimability in self.pairs.items()}
        vanishes = np.zeros(probabilities.shape, bool)
        for (first, second), limit in odds.items():
            vanishes[first] |= limit > 0
            vanishes[second] |= limit < 0
        is_settled = (probabilities * vanishes).sum(axis=0) < NEGLIGIBLE
        for (first, second), limit in odds.items():
            is_settled &= vanishes[first] | vanishes[second] | (limit == 0)
        is_left, is_alone = is_settled & ~vanishes, (~vanishes).sum(axis=0) == 1
        limits = np.where(vanishes, 0.0, np.nan)
        limits[is_left & is_alone] = 1
        return limits, is_left & ~is_alone


@dataclass(frozen=True, eq=False)
class Multinomial(RowLikelihood):
    y: Array  # positions among the levels
    levels: Sequence[Any]

    @property
    def predictors(self) -> Sequence[Orthogonal]:
        return [self.columns] * (len(self.levels) - 1)

    def start(self) -> Array:
        return np.zeros(len(self.to_coordinates))

    def row_terms(self, etas: Sequence[Array]) -> RowTerms:
        logs = special.log_softmax(_with_base(etas), axis=0)
        probabilities, is_observed = np.exp(logs), np.arange(len(logs))[:, None] == self.y
        first = np.where(is_observed, -np.expm1(logs), -probabilities)[1:]
        return RowTerms((logs * is_observed).sum(axis=0), first, -_gradient(probabilities)[1:])

    def joint_moves(self, coordinates: Array, added: Array) -> float:
        """Sum over the log-odds of every two outcomes, so that it does not matter which is the base."""
        probabilities = special.softmax(_with_base(self.etas(coordinates)), axis=0)
        identity = np.eye(len(coordinates))
        picks = _with_base([identity[place] for place in self.places])
        total = 0.0
        for first, second in itertools.combinations(range(len(self.levels)), 2):
            odds = picks[second] - picks[first]
            variances = self.columns.variances(odds @ added @ odds.T)
            total += (probabilities[first] * probabilities[second]) @ np.square(variances)
        return total

    def rays(self, coordinates: Array, directions: Array) -> Array:
        moves = _with_base(self.etas(directions))
        return (moves[self.y, np.arange(len(self.y))] - moves).reshape(-1, directions.shape[1])

    def explain_separation(self, coordinates: Array, directions: Array) -> list[Finding]:
        is_ruled_out = special.softmax(_with_base(self.etas(coordinates)), axis=0) < NEGLIGIBLE
        pairs = zip(self.levels, is_ruled_out, strict=True)
        states = {f"{self.response} is never {spell(level)}": marked for level, marked in pairs}
        moves = np.hstack([self.columns.to_parameters @ directions[place] for place in self.places])
        return perfect_predictions(self.diagnosis, states, moves, self.response)


@as_model.register(MNLogit)
def _(result: Any) -> Model:
    source = model_of(result)
    rows, response = rebuild_rows(source), source.endog_names
    name, notes = response_name(rows, response), ignored(source, [])
    # The model keeps only a spelling of each value, so the values are read from the column that it was given.
    given = np.asarray(source.data.orig_endog).ravel()
    kept: Array | slice = slice(None)
    theirs: Array | None = np.asarray(result.params, dtype=float).flatten(order="F")
    if name != response and (given < 0).any():  # a Categorical's code for a missing value is -1
        kept, theirs = given >= 0, None
        rows = replace(rebuild_rows(source, kept), n_dropped=rows.n_dropped + int(np.sum(given < 0)))
        notes.append(_MISSING_AS_OUTCOME.format(name))
        warn(notes[-1])
    values, y = np.unique(given[kept], return_inverse=True)
    if len(values) < 2:
        raise one_level(name)
    likelihood = Multinomial(rows, name, y, outcome_levels(rows, response, values.tolist()))
    sandwich = read_sandwich(result, len(likelihood.to_parameters), kept)
    return checked_model(result, MaximumFit(likelihood, _particulars, notes, sandwich, start=theirs))


def _particulars(estimate: MaximumFit[Multinomial]) -> Particulars:
    multinomial = estimate.likelihood
    levels = multinomial.levels
    maps = _with_base([estimate.to_coefficients(place) for place in range(len(levels) - 1)])
    pairs = {}
    for first, second in itertools.combinations(range(len(levels)), 2):
        pairs[first, second] = estimate.link_estimability(maps[second] - maps[first])
    predictors = []
    for place, positions in enumerate(multinomial.positions, start=1):
        predictors.append(Predictor(pairs[0, place], positions, levels[place]))
    kind = "unordered levels and the multinomial logit link"
    labels = Labels.of_log_odds(multinomial.response, kind, against=spell(levels[0]))
    return Particulars(predictors, Choices(pairs, levels), labels, ScoresOfFewEvents)
