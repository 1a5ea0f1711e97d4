"""Uncertainties that keep another's standard errors, and test by constrained fits where Wald's tests would fail."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from glminteract.arrays import Array, dense
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.building import barrier_surface, surface_at
from glminteract.inference.likelihood.joint import joint_statistic
from glminteract.inference.likelihood.pivot import ConstrainedPivot
from glminteract.inference.likelihood.solving import Solver
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.targets import Targets
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS, Thinness
from glminteract.inference.pivots import Pivot
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty

ALL_ALIKE = "the outcomes that could show it are all alike"

# The default spends no more than about a minute on a table. A row's work is about rank^2 + _OVERHEAD.
MOST_RANK = 300
_MOST_WORK = 1e7
_OVERHEAD = 400
_BENT = 1 / np.sqrt(ENOUGH_EVENTS)  # the relative change of a gradient over one standard error, at the threshold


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

    def _can_afford(self, n_rows: int) -> bool:
        return True

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        wald = self.wald.pivot(functions, evaluated)
        is_chosen = self._choose(functions, evaluated)
        if not is_chosen.any():
            return wald
        if not self._can_afford(is_chosen.sum()):
            wald.method = _TOO_LARGE
            return wald
        has_error = ~np.isnan(evaluated.error[:, 0])
        shares = []
        for at_limit, rows in ((False, is_chosen & has_error), (True, is_chosen & ~has_error)):
            if rows.any():
                shares.append((self._solver(at_limit=at_limit), rows))
        method = f"{self.row_method}."
        if (has_error & ~is_chosen).any():
            method = f"{self.row_method}, for rows that rest on few events; Wald's for the others."
        return ConstrainedPivot(wald, functions, evaluated, shares, wald.df, method)

    def _joint(self, restriction: Restriction, surface: Surface) -> Joint:
        chi2, df = joint_statistic(surface, restriction.functions, restriction.null)
        if not df:
            return Joint.withheld(0, self.df, ALL_ALIKE, SEPARATED)
        reason = "the fit constrained to this hypothesis did not converge"
        name = "chi-square" if np.isinf(self.df).all() else "F"
        return Joint(np.array([chi2]), np.array([df]), self.df, OK, reason, f"{self.joint_method} {name}")


_TOO_LARGE = (
    "Some rows rest on few events, where Wald's tests are too liberal. Score tests would take long for a table or "
    'a model of this size: ask for fewer rows, or for inference="score".'
)


def _is_mean(functions: Functions) -> Array:
    """Mark the rows whose Wald statistics are made on a working scale, such as a mean's link."""
    if functions.working is None:
        return np.zeros(len(functions), bool)
    return functions.working.applies


def _affords(rank: int, n_rows: int) -> bool:
    return rank <= MOST_RANK and n_rows * (rank**2 + _OVERHEAD) <= _MOST_WORK


def _thin_rows(thinness: Thinness, functions: Functions, errors: Array, is_eligible: Array) -> Array:
    rows = np.flatnonzero(is_eligible)
    is_thin = np.zeros(len(errors), bool)
    if len(rows) * _OVERHEAD > _MOST_WORK:  # too many to judge one by one, or to fit
        is_thin[rows] = thinness.least_events < ENOUGH_EVENTS
    elif len(rows) == len(errors):
        is_thin = thinness.is_thin(functions, errors)
    elif len(rows):
        is_thin[rows] = thinness.is_thin(functions.take(rows), errors[rows])
    return is_thin


@dataclass(frozen=True, eq=False)
class ScoreTests(Constrained):
    """Score tests: of every row, or if `is_automatic`, of those that are separated or rest on few events."""

    fit: GlmFit
    dispersion: float
    is_automatic: bool
    allows_dispersion: bool = False  # whether `wald` was widened for a dispersion that the family does not have

    row_method = "score, at the constrained maximum"
    joint_method = "Score"

    @property
    def trusts_family(self) -> bool:
        return not self.allows_dispersion

    @cached_property
    def thinness(self) -> Thinness:
        return Thinness(self.fit.solution)

    @cached_property
    def _inner(self) -> Solver:
        if self.fit.family.finite_bounds:  # any constraint may press a mean against its bound
            return replace(self._outer, has_barrier=False)
        return Solver(surface_at(self.fit.solution, self.dispersion, may_summarize=self.is_automatic))

    @cached_property
    def _outer(self) -> Solver:
        surface = barrier_surface(self.fit.problem, self.fit.solution, self.dispersion, may_summarize=self.is_automatic)
        return Solver(surface, has_barrier=True)

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._outer if at_limit else self._inner

    def _can_afford(self, n_rows: int) -> bool:
        return not self.is_automatic or _affords(self.fit.solution.basis.rank, n_rows)

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        status, errors = evaluated.status[:, 0], evaluated.error[:, 0]
        has_error = ~np.isnan(errors)
        is_at_limit = (status == SEPARATED) | ((status == OK) & ~has_error)
        if is_at_limit.any() and self._can_afford(is_at_limit.sum()):
            is_at_limit &= dense(self.regular(functions).jacobian != 0).any(axis=1)  # or the model's form sets it
        if not self.is_automatic:
            return is_at_limit | has_error
        if self.fit.family.finite_bounds:  # such a link's own scale is no better than the response's
            is_eligible = has_error
        elif functions.is_linear:
            return is_at_limit
        else:
            is_eligible = has_error & ~_is_mean(functions)
        return is_at_limit | _thin_rows(self.thinness, functions, errors, is_eligible)

    def regular(self, functions: Functions) -> Functions:
        """Give separated rows the Jacobian that they have short of their limits."""
        if functions.replay is None or not (functions.base_status == SEPARATED).any():
            return functions
        is_separated = functions.base_status == SEPARATED
        picks = np.eye(len(is_separated))[is_separated]
        jacobian = dense(functions.base_jacobian).copy()
        with np.errstate(all="ignore"):
            pullback = functions.replay(np.tile(self._outer.surface.origin, (len(picks), 1)), picks > 0)[1]
            jacobian[is_separated] = np.nan_to_num(pullback(picks), posinf=0, neginf=0)
        return replace(functions, base_jacobian=jacobian, _products={})

    def family_spread(self, functions: Functions) -> Array:
        """Return a root of the rows' covariance, as a multiplicity adjustment needs it, separated rows included."""
        if self.fit.solution.separation is None and not self.fit.family.finite_bounds:
            return self.spread(functions)
        return self.regular(functions).times(self._outer.surface.root)

    def test_whole(self, restriction: Restriction) -> Joint:
        functions = restriction.functions
        if restriction.separated:
            if not self._can_afford(1):
                return self.wald.test_whole(restriction)
            return self._joint(restriction, self._outer.surface)
        if self.is_automatic:
            if functions.is_linear and not self.fit.family.finite_bounds:
                return self.wald.test_whole(restriction)
            is_on_edge = np.isnan(self.errors(functions).error).any()
            is_thin = is_on_edge or self.thinness.is_jointly_thin(functions, self.spread(functions))
            if not (is_thin and self._can_afford(1)):
                return self.wald.test_whole(restriction)
        return self._joint(restriction, self._inner.surface)


@dataclass(frozen=True, eq=False)
class ProfileTests(Constrained):
    """Tests from the profile of Firth's penalised likelihood. The prior is always that of the full model."""

    fit: GlmFit

    row_method = "from the profile of the penalised likelihood"
    joint_method = "Penalised likelihood-ratio"

    @cached_property
    def _only_solver(self) -> Solver:
        return Solver(surface_at(self.fit.solution, 1.0))

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._only_solver

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        return ~np.isnan(evaluated.error[:, 0])

    def test_whole(self, restriction: Restriction) -> Joint:
        return self._joint(restriction, self._only_solver.surface)


@dataclass(frozen=True, eq=False)
class DistanceTests(Constrained):
    """For a fit without a likelihood: the distance to the nearest parameters that give a row its null value.

    It is measured in the covariance's metric, so for a linear row it is Wald's statistic, and it does not depend
    on the scale of a hypothesis. Only nonlinear rows that rest on few events need it.

    Parameters
    ----------
    wald
        Any uncertainty whose `spread` is linear in the rows. Its df may vary by row.
    parameters
        The estimates.
    fit
        A GLM of the same design, whose fitted means count the events. Without one, a row's curvature decides.
    """

    parameters: Array
    fit: GlmFit | None = None

    row_method = "from the distance to the null value, in the covariance's metric"
    joint_method = "Minimum-distance"

    @cached_property
    def _only_solver(self) -> Solver:
        root = self.wald.spread(Functions.linear(np.eye(len(self.parameters))))
        if root.shape[1] > len(root):
            root = np.linalg.qr(root.T, mode="r").T
        return Solver(Surface(self.parameters, root))

    @cached_property
    def _thinness(self) -> Thinness:
        assert self.fit
        return Thinness(self.fit.solution)

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._only_solver

    def _can_afford(self, n_rows: int) -> bool:
        return _affords(len(self.parameters), n_rows)

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        errors = evaluated.error[:, 0]
        if functions.is_linear:
            return np.zeros(len(errors), bool)
        return self._is_bent(functions, errors, ~np.isnan(errors) & ~_is_mean(functions))

    def _is_bent(self, functions: Functions, errors: Array, is_eligible: Array) -> Array:
        if self.fit:
            return _thin_rows(self._thinness, functions, errors, is_eligible)
        rows, is_bent = np.flatnonzero(is_eligible), is_eligible.copy()
        if len(rows) and self._can_afford(len(rows)):
            own = functions.take(rows)
            targets = Targets(self._only_solver.surface, own, np.zeros(len(rows), bool))
            with np.errstate(all="ignore"):
                gradients = targets.at_origin[1]
                moved = targets.each(gradients / errors[rows, None], np.arange(len(rows)))[1]
            is_bent[rows] = ~(np.linalg.norm(moved - gradients, axis=1) < _BENT * errors[rows])
        return is_bent

    def test(self, restriction: Restriction) -> Joint:
        if restriction.functions.is_linear:
            return self.wald.test(restriction)
        return super().test(restriction)

    def test_whole(self, restriction: Restriction) -> Joint:
        """Rescale the Wald test, so that it keeps its df and any small-sample factor."""
        functions, wald = restriction.functions, self.wald.test_whole(restriction)
        if functions.is_linear or not wald.chi2[0] > 0 or not self._can_afford(1):
            return wald
        spread = self.spread(functions)
        if self.fit:
            is_bent = self._thinness.is_jointly_thin(functions, spread)
        else:
            is_bent = bool(self._is_bent(functions, lengths(spread), np.ones(len(spread), bool)).any())
        if not is_bent:
            return wald
        own = self._joint(restriction, self._only_solver.surface)
        plain = np.square(np.linalg.pinv(spread) @ restriction.departures).sum()
        return replace(own, chi2=own.chi2 * wald.chi2 / plain, df=wald.df, df_resid=wald.df_resid)
