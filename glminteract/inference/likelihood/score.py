"""Tests that rest on a likelihood: the score, and the profile of a penalised one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.diagnostics.separation.detection import SeparatedUnits
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.bending import bent_rows
from glminteract.inference.likelihood.building import barrier_surface, surface_at
from glminteract.inference.likelihood.constrained import Constrained, affords, is_mean, thin_rows
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.guards import Guard, can_collapse, guard_of
from glminteract.inference.likelihood.idle import IdleUnits
from glminteract.inference.likelihood.thinness import Thinness
from glminteract.inference.pivots import WALD, Pivot, WaldPivot
from glminteract.inference.uncertainty import Joint, Restriction

FROM_REGULAR = "with a separated row's error taken from the data that are not separated"
_UNTESTED = (
    "the model or the table is too large for a test that allows for these rows (drop the units or levels whose "
    'outcomes are all alike, or compare within units with scale="link")'
)


def _have_regular_parts(functions: Functions) -> Array:
    """Mark the finite estimates that the rows which are not separated can move."""
    return ~functions.touches(~np.isfinite(functions.base_values)) & ((functions.jacobian != 0).sum(axis=1) > 0)


@dataclass(frozen=True, eq=False)
class ScoreTests(Constrained):
    """Score tests: of every row, or if `is_automatic`, of those that are separated or rest on few events."""

    fit: GlmFit
    dispersion: float
    is_automatic: bool
    is_widened: bool = False  # whether `wald` allows for more variance than the fit itself does

    joint_method = "Score"

    @property
    def row_method(self) -> str:  # type: ignore[override]
        if self.is_automatic and can_collapse(self.fit):
            return "the score statistic, kept near the likelihood ratio"
        return "the score statistic"

    @property
    def trusts_family(self) -> bool:
        return not self.is_widened

    @cached_property
    def thinness(self) -> Thinness:
        return Thinness(self.fit.solution)

    @cached_property
    def _plain_solver(self) -> Solver:
        """The solver that leaves separated slots out."""
        if self.fit.family.finite_bounds:  # any constraint may press a mean against its bound
            return replace(self._barrier_solver, has_barrier=False)
        surface = surface_at(self.fit.solution, self.dispersion, may_summarize=self.is_automatic)
        return Solver(surface).guarded(self._guard)

    @cached_property
    def _barrier_solver(self) -> Solver:
        """The solver of all slots, within a barrier."""
        surface = barrier_surface(self.fit.problem, self.fit.solution, self.dispersion, may_summarize=self.is_automatic)
        return Solver(surface, has_barrier=True).guarded(self._guard)

    @cached_property
    def _guard(self) -> Guard | None:
        return guard_of(self.fit, is_automatic=self.is_automatic)

    def _may_pin(self, restriction: Restriction) -> bool:
        return not restriction.separated and can_collapse(self.fit)

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._barrier_solver if at_limit else self._plain_solver

    def _can_afford(self, n_rows: int) -> bool:
        return not self.is_automatic or affords(self.fit.solution.basis.rank, n_rows)

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        status, errors = evaluated.status[:, 0], evaluated.error[:, 0]
        has_error = ~np.isnan(errors)
        is_at_limit = (status == SEPARATED) | ((status == OK) & ~has_error)
        if is_at_limit.any() and self._can_afford(is_at_limit.sum()):
            is_at_limit &= self._can_move(functions)
        if not self.is_automatic:
            return is_at_limit | has_error
        if self.fit.family.finite_bounds:  # such a link's own scale is no better than the response's
            is_eligible = has_error
        elif functions.is_linear:
            return is_at_limit
        else:
            is_eligible = has_error & ~is_mean(functions)
        is_chosen = is_at_limit | thin_rows(self.thinness, functions, errors, is_eligible)
        if functions.outermost and self._can_afford(len(errors)):
            root = self.spread(Functions.linear(np.eye(len(self.fit.coefficients))))
            is_chosen |= bent_rows(self.fit.coefficients, root, functions.outermost_alone, is_eligible & ~is_chosen)
        return is_chosen

    @cached_property
    def _idle_units(self) -> IdleUnits | None:
        """The separated units of a panel that is too large for constrained fits, if its rows are in memory."""
        separation = self.fit.solution.separation
        if self._can_afford(1) or not isinstance(separation, SeparatedUnits) or type(self.fit) is not GlmFit:
            return None
        return None if self.fit.family.finite_bounds else IdleUnits(self.fit, separation)

    def are_jointly_idle(self, functions: Functions) -> bool:
        """Tell whether a large panel's separated units add nothing to some estimates, nor to their combinations."""
        if self._idle_units is None or functions.is_linear or not _have_regular_parts(functions).all():
            return False
        if functions.touches(functions.base_status > SEPARATED).any():
            return False
        directions = functions.times(self.fit.solution.covariance_root())
        units = lengths(directions)
        if not (units > 0).all():
            return False
        vectors = np.linalg.svd(directions / units[:, None], full_matrices=False)[0]
        axes = functions.combined(vectors[:, : len(functions.independent_in_parameters())].T / units)
        return all(self._idle_units.are_idle(each, self.errors(each).error[:, 0]).all() for each in (functions, axes))

    def _own_pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        return super().pivot(functions, evaluated)

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        """Where score tests cost too much, test the rows whose separated units are idle as if those were dropped."""
        rows = np.flatnonzero(evaluated.status[:, 0] == SEPARATED)
        if functions.is_linear or not len(rows) or self._can_afford(len(rows)):
            return self._own_pivot(functions, evaluated)
        rows = rows[np.isfinite(evaluated.estimate[rows, 0]) & _have_regular_parts(functions.take(rows))]
        is_idle, reasons = np.zeros(evaluated.error.shape, bool), np.full(len(functions), _UNTESTED, object)
        if self._idle_units and len(rows):
            separated, error = functions.take(rows), evaluated.error.copy()
            errors = self.errors(separated)
            error[rows] = errors.error
            reasons[rows] = np.where(np.isnan(errors.error), errors.reason, _UNTESTED)[:, 0]
            is_idle[rows, 0] = self._idle_units.are_idle(separated, error[rows, 0])
            error, status = np.where(is_idle, error, evaluated.error), np.where(is_idle, OK, evaluated.status)
            evaluated = replace(evaluated, error=error, status=status)
        pivot = self._own_pivot(functions, evaluated)
        if is_idle.any():
            pivot.method, pivot.remark = pivot.method or WALD, pivot.remark or FROM_REGULAR
        # Where only the table is too large, a likelihood's method already says to ask for fewer rows.
        is_explained = affords(self.fit.solution.basis.rank, 0) and not self.is_robust
        if isinstance(pivot, WaldPivot) and not is_explained:
            pivot.untested = {row: reasons[row] for row in rows[~is_idle[rows, 0]].tolist()}
        return pivot

    def regular(self, functions: Functions) -> Functions:
        """Give separated rows the Jacobian that they have short of their limits."""
        is_separated = functions.base_status == SEPARATED
        if functions.replay is None or not is_separated.any():
            return functions
        return functions.with_gradients_at(self._barrier_solver.surface.origin, is_separated)

    def _can_move(self, functions: Functions) -> Array:
        """Mark the rows that the model's form does not set, though they may be at a limit."""
        return (self.regular(functions).jacobian != 0).sum(axis=1) > 0

    def family_spread(self, functions: Functions) -> Array:
        """Return a root of the rows' covariance, as a multiplicity adjustment needs it, separated rows included."""
        if self.fit.solution.separation is None and not self.fit.family.finite_bounds:
            return self.spread(functions)
        if not self._can_afford(1):  # then a separated row has at most the test of its regular part
            return self.spread(functions)
        return self.regular(functions).times(self._barrier_solver.surface.root)

    def _too_large(self, restriction: Restriction) -> Joint:
        """Say why a separated hypothesis has no test in a model that is too large for constrained fits."""
        functions = restriction.functions
        if functions.is_linear:
            return self.wald.test_whole(restriction)
        return Joint.withheld(len(functions), self.df, f"{restriction.separated}; {_UNTESTED}", SEPARATED)

    def test_whole(self, restriction: Restriction) -> Joint:
        functions = restriction.functions
        if restriction.separated:
            if not self._can_afford(1):
                return self._too_large(restriction)
            return self._joint(restriction, self._barrier_solver.surface)
        if self.is_automatic:
            if functions.is_linear and not self.fit.family.finite_bounds:
                return self.wald.test_whole(restriction)
            is_on_edge = np.isnan(self.errors(functions).error).any()
            is_thin = is_on_edge or self.thinness.is_jointly_thin(functions, self.spread(functions))
            if not (is_thin and self._can_afford(1)):
                return self.wald.test_whole(restriction)
        return self._joint(restriction, self._plain_solver.surface)


@dataclass(frozen=True, eq=False)
class ProfileTests(Constrained):
    """Tests from the profile of Firth's penalised likelihood. The prior is always that of the full model."""

    fit: GlmFit

    row_method = "the profile of the penalised likelihood"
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
