"""Tests that rest on a likelihood: the score, and the profile of a penalised one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.bending import bent_rows
from glminteract.inference.likelihood.building import barrier_surface, surface_at
from glminteract.inference.likelihood.constrained import Constrained, affords, is_mean, thin_rows
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.thinness import Thinness
from glminteract.inference.uncertainty import Joint, Restriction


@dataclass(frozen=True, eq=False)
class ScoreTests(Constrained):
    """Score tests: of every row, or if `is_automatic`, of those that are separated or rest on few events."""

    fit: GlmFit
    dispersion: float
    is_automatic: bool
    is_widened: bool = False  # whether `wald` allows for more variance than the fit itself does

    row_method = "the score statistic"
    joint_method = "Score"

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
        return self._tempering(Solver(surface))

    @cached_property
    def _barrier_solver(self) -> Solver:
        """The solver of all slots, within a barrier."""
        surface = barrier_surface(self.fit.problem, self.fit.solution, self.dispersion, may_summarize=self.is_automatic)
        return self._tempering(Solver(surface, has_barrier=True))

    def _tempering(self, solver: Solver) -> Solver:
        if self.is_automatic:
            return solver.tempering()
        return solver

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
        if not self._can_afford(1):  # then no separated row has a test
            return self.spread(functions)
        return self.regular(functions).times(self._barrier_solver.surface.root)

    def test_whole(self, restriction: Restriction) -> Joint:
        functions = restriction.functions
        if restriction.separated:
            if not self._can_afford(1):
                return self.wald.test_whole(restriction)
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
