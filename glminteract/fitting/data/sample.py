"""The response, weights and offset of a fit, checked against its family."""

import dataclasses
import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.families import Family
from glminteract.formula.learning.frame import Response


@dataclass(frozen=True)
class Sample:
    """One value per row of the design. A binomial response is a proportion."""

    label: str
    y: Array
    event: str | None = None  # the level that a binomial model predicts
    trials: Array | None = None
    freq_weights: Array | None = None
    var_weights: Array | None = None
    offset: Array | None = None
    sampling_weights: Array | None = None

    def take(self, rows: Array | slice) -> "Sample":
        taken = {}
        for field in dataclasses.fields(self):
            values = getattr(self, field.name)
            if isinstance(values, np.ndarray):
                taken[field.name] = values[rows]
        return dataclasses.replace(self, **taken)  # type: ignore[arg-type]

    @cached_property
    def weights(self) -> Array | None:
        """The prior weights, or None if all are 1."""
        return _product(self.trials, self.freq_weights, self.var_weights, self.sampling_weights)

    def precisions(self) -> Array:
        """Return how much less each row varies than one observation does."""
        return self._or_ones(_product(self.trials, self.var_weights))

    def multiplicities(self) -> Array:
        """Return how many rows like it each row stands for, in the data or in the population."""
        return self._or_ones(_product(self.freq_weights, self.sampling_weights))

    def weights_or_ones(self) -> Array:
        return self._or_ones(self.weights)

    def _or_ones(self, weights: Array | None) -> Array:
        return np.ones(len(self.y)) if weights is None else weights

    def counts(self, family: Family) -> Array | None:
        """Return the observations that each row stands for, or None if that is one.

        A precision weight stands for nothing, but that of a proportion is its number of trials.
        """
        if family.kind == "binomial":
            return self.weights
        return _product(self.freq_weights, self.sampling_weights)

    def as_sampled(self) -> tuple[Array, Array]:
        """Return the response, and the prior weights without the sampling weights."""
        return self.y, self._or_ones(_product(self.trials, self.freq_weights, self.var_weights))

    @property
    def lacks_trials(self) -> bool:
        """Whether a binomial response is proportions of unknown totals."""
        return self.weights is None and bool(((self.y > 0) & (self.y < 1)).any())

    @cached_property
    def size(self) -> float:
        """The number of observations."""
        return float(len(self.y) if self.freq_weights is None else self.freq_weights.sum())


def _product(*factors: Array | None) -> Array | None:
    given = [factor for factor in factors if factor is not None]
    if not given:
        return None
    return functools.reduce(np.multiply, given)


def read_response(response: Response, family: Family) -> Sample:
    """Turn the left side of a formula into numbers."""
    label, values = response.label, response.values
    if isinstance(values, pd.Categorical):
        return _from_levels(label, values, family)
    if len(values) == 1:
        return Sample(label, values[0])
    if family.kind != "binomial" or len(values) != 2:
        remedy = f"Write I({label}) for the sum." if response.is_sum else "For many responses, use gi.fit_many."
        raise GlmInteractError(
            f"The response {label} has {len(values)} columns; only a binomial response may have two, "
            f"cbind(successes, failures). {remedy}"
        )
    _refuse(
        label,
        values,
        values < 0,
        "counts of successes and failures, which are not negative",
        "The second column is failures, not trials.",
    )
    trials = values.sum(axis=0)
    return Sample(label, values[0] / np.where(trials > 0, trials, 1), trials=trials)


def _from_levels(label: str, values: pd.Categorical, family: Family) -> Sample:
    levels = values.categories.tolist()
    if all(isinstance(level, bool) for level in levels):
        return Sample(label, np.asarray(values, dtype=float), "True")
    if family.kind == "binomial" and len(levels) == 2:
        return Sample(label, values.codes.astype(float), spell(levels[1]))
    if values.categories.dtype.kind in "iuf":
        return Sample(label, np.asarray(values, dtype=float))
    if family.kind == "binomial":
        remedy = f"A binomial response needs two; choose the event, as in I({label} == {levels[-1]!r})."
    else:
        remedy = (
            f"The {family.name} family needs numbers: convert them with pd.to_numeric, "
            'or use family="binomial" for two levels.'
        )
    raise GlmInteractError(f"The response {label} has the levels {listing(map(repr, levels), most=5)}. {remedy}")


def check_range(sample: Sample, family: Family) -> None:
    """Refuse a response that the family cannot produce."""
    label, y = sample.label, sample.y
    low, high = family.bounds
    if y.min() > low and y.max() <= high:
        return
    remedy = "Correct those rows, or choose another family."
    if family.kind == "binomial":
        remedy = f"For counts, write cbind(successes, failures); for an event, I({label} == {spell(float(y.max()))})."
        _refuse(label, y, (y < 0) | (y > 1), "0 and 1, or proportions", remedy)
    elif family.takes_zero:
        _refuse(label, y, y < 0, f"0 or more for the {family.name} family", remedy)
    else:
        _refuse(label, y, y <= 0, f"above 0 for the {family.name} family", remedy)


def _refuse(label: str, values: Array, bad: Array, needs: str, remedy: str) -> None:
    if bad.any():
        seen = listing(map(spell, np.unique(values[bad]).tolist()), most=4)
        raise GlmInteractError(f"The response {label} must be {needs}, but holds {seen}. {remedy}")
