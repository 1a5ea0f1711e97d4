"""Uncertainties that keep another's standard errors, and test by constrained fits where Wald's tests would fail."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.fitting.data.sampling import Sampling
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.fits.joint import joint_statistic
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.pivot import ConstrainedPivot, speakers
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS, Thinness
from glminteract.inference.pivots import WALD, Pivot
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty

ALL_ALIKE = "the outcomes that could show it are all alike"

_DISAGREEMENT = 0.2  # between two statistics, as between p-values of 0.04 and 0.06
_DECISIVE = 4.0  # larger statistics all lead to one conclusion

# The default spends no more than about a minute on a table. A row's work is about rank^2 + _OVERHEAD.
_MOST_RANK = 300
_MOST_WORK = 1e7
_OVERHEAD = 400
_TOO_LARGE = (
    "Wald's method, which is too liberal for the rows that rest on few events (score tests would take long for a "
    'table or a model of this size: ask for fewer rows, or for inference="score")'
)


@dataclass(frozen=True, eq=False)
class Constrained(Uncertainty):
    """Errors and df are those of `wald`."""

    wald: Uncertainty

    row_method: ClassVar[str]
    joint_method: ClassVar[str]

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.wald.label

    @property
    def df(self) -> float | Array:  # type: ignore[override]
        return self.wald.df

    @property
    def is_robust(self) -> bool:
        return self.wald.is_robust

    @property
    def trusts_family(self) -> bool:
        return self.wald.trusts_family

    @property
    def counted_sampling(self) -> Sampling | None:
        return self.wald.counted_sampling

    def errors(self, functions: Functions) -> Errors:
        return self.wald.errors(functions)

    def spread(self, functions: Functions) -> Array:
        return self.wald.spread(functions)

    def with_df(self, df: float) -> Uncertainty:
        return self.wald.with_df(df)

    @abstractmethod
    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        """Mark the rows that need constrained fits."""

    @abstractmethod
    def _solver(self, *, at_limit: bool) -> Solver:
        """Return the solver of rows that have a standard error, or of those that are at a limit."""

    @property
    def _counts_events(self) -> bool:
        return True

    def _can_afford(self, n_rows: int) -> bool:
        return True

    def _inflation(self, functions: Functions, evaluated: Evaluated) -> Array:
        """Return the factors by which the rows' errors exceed those on the solver's surface."""
        return np.ones(len(functions))

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        wald = self.wald.pivot(functions, evaluated)
        has_error = ~np.isnan(evaluated.error[:, 0])
        is_chosen = self._choose(functions, evaluated)
        if functions.n_measures > 1:
            is_chosen = is_chosen | (has_error & _need_one_test(wald, is_chosen, has_error, functions.n_measures))
        if not is_chosen.any():
            return wald
        if not self._can_afford(is_chosen.sum()):
            wald.method = _TOO_LARGE
            return wald
        solvers = []
        for at_limit, rows in ((False, is_chosen & has_error), (True, is_chosen & ~has_error)):
            if rows.any():
                solvers.append((self._solver(at_limit=at_limit), rows))
        method = self.row_method
        if (has_error & ~is_chosen).any():
            is_curvature = functions.outermost or functions.n_measures > 1 or not self._counts_events
            condition = "a row is curved" if is_curvature else "events are few"
            method = f"{self.row_method} where {condition} (and {WALD} elsewhere)"
        speaker = speakers(functions, is_chosen, can_speak=has_error)
        df, inflation = wald.df[speaker], self._inflation(functions, evaluated)[speaker]
        return ConstrainedPivot(wald, functions, evaluated, solvers, df, inflation, method)

    def _may_pin(self, restriction: Restriction) -> bool:
        """Tell whether a fit under this hypothesis may hold means on an edge that other rows have a say in."""
        return False

    def _joint(self, restriction: Restriction, surface: Surface) -> Joint:
        chi2, df = joint_statistic(surface, restriction.functions, restriction.null, self._may_pin(restriction))
        if not df:
            return Joint.withheld(0, self.df, ALL_ALIKE, SEPARATED)
        reason = "the fit constrained to this hypothesis did not converge"
        name = "chi-square" if np.isinf(self.df).all() else "F"
        return Joint(np.array([chi2]), np.array([df]), self.df, OK, reason, f"{self.joint_method} {name}")


def _need_one_test(wald: Pivot, is_chosen: Array, has_error: Array, n_measures: int) -> Array:
    """Mark all measures of a hypothesis if any needs a constrained fit or has no Wald test, or if those disagree."""
    sizes = np.minimum(np.abs(wald.statistic(None)), _DECISIVE).reshape(-1, n_measures)
    disagree = np.fmax.reduce(sizes, axis=1) - np.fmin.reduce(sizes, axis=1) > _DISAGREEMENT
    needs_fit = is_chosen.reshape(sizes.shape) | (has_error.reshape(sizes.shape) & np.isnan(sizes))
    return np.repeat(disagree | needs_fit.any(axis=1), n_measures)


def is_mean(functions: Functions) -> Array:
    """Mark the rows whose Wald statistics are made on a working scale, such as a mean's link."""
    if functions.working is None:
        return np.zeros(len(functions), bool)
    return functions.working.applies


def affords(rank: int, n_rows: int) -> bool:
    return rank <= _MOST_RANK and n_rows * (rank**2 + _OVERHEAD) <= _MOST_WORK


def thin_rows(thinness: Thinness, functions: Functions, errors: Array, is_eligible: Array) -> Array:
    """Mark the eligible rows that rest on few events."""
    rows = np.flatnonzero(is_eligible)
    is_thin = np.zeros(len(errors), bool)
    if len(rows) * _OVERHEAD > _MOST_WORK:  # too many to judge one by one, or to fit
        is_thin[rows] = thinness.least_events < ENOUGH_EVENTS
    elif len(rows) == len(errors):
        is_thin = thinness.is_thin(functions, errors)
    elif len(rows):
        is_thin[rows] = thinness.is_thin(functions.take(rows), errors[rows])
    return is_thin
