"""Tests of separated rows under a sandwich: the score test, divided by a design effect.

A separated row has no error, robust or not. The score test of the likelihood needs none, and `DesignEffects` allows
for the weights, the clusters and the dispersion that the likelihood ignores (after Rao and Scott 1984, and Korn and
Graubard 1998). The same serves a mean on the edge of its range. All other rows keep the sandwich's own tests.

That design effect knows only a shift that a cluster's rows share. So it is never less than the one that the sandwich
shows for an estimate's regular part (see `regular`). And where the separated rows are idle, as a panel's units without
events are, the estimate is all regular part, and has the sandwich's test of that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.fitting.families import TINY
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.near_limit import near_limit
from glminteract.inference.covariance import Covariance, added_part, lengths
from glminteract.inference.events.design_effects import DesignEffects
from glminteract.inference.events.floor import FewEvents, FlooredTests
from glminteract.inference.events.regular import RegularParts
from glminteract.inference.events.submodel import Submodel
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.idle import IDLE
from glminteract.inference.likelihood.pivot import ConstrainedPivot, speakers
from glminteract.inference.likelihood.score import FROM_REGULAR, ScoreTests
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.pivots import WALD, Pivot
from glminteract.inference.surveys.unconditional import sampling_effects
from glminteract.inference.uncertainty import Joint, Restriction, Uncertainty

_SCALED = "the score statistic over a design effect"
_DEPENDENT = 1e-6  # gradients of length 1 with a smaller singular value say the same thing


def allowing_for_events(
    sandwich: Covariance, fit: GlmFit, parameters: Array, clusters: Mapping[str, pd.Categorical], on_edge: Array
) -> Uncertainty:
    """Give a sandwich its floor, and tests of separated rows.

    `clusters` holds its groupings of the rows, by name, and `on_edge` lists the slots whose mean is on a bound.
    """
    if not fit.family.is_discrete:
        return sandwich
    wald = FewEvents.extending(sandwich, sandwich=sandwich, fit=fit)
    others = FlooredTests(wald, parameters, fit)
    if fit.solution.separation is None and not fit.family.finite_bounds:
        return others
    if type(fit) is not GlmFit:  # design effects need all rows in memory, which those in partitions are not
        return others
    return ScaledScoreTests(
        wald, fit, 1.0, is_automatic=True, others=others, effects=DesignEffects(wald, clusters), on_edge=on_edge
    )


def _larger(own: tuple[Any, Any], regular: tuple[Any, Any]) -> tuple[Array, Array]:
    """Take the larger of two design effects. The regular part's df count as far as its variance does."""
    effect = np.maximum(own[0], regular[0])
    with np.errstate(all="ignore"):
        return effect, np.fmin(own[1], regular[1] * np.square(effect / regular[0]))


@dataclass(frozen=True, eq=False)
class ScaledScoreTests(ScoreTests):
    """Score tests over design effects for the rows at a limit, and the `others`' tests for the rest."""

    wald: FewEvents
    others: FlooredTests = field(kw_only=True)
    effects: DesignEffects = field(kw_only=True)
    on_edge: Array = field(kw_only=True)

    @property
    def trusts_family(self) -> bool:
        return False

    def _is_on_edge(self, functions: Functions) -> Array:
        if not self.fit.family.finite_bounds:
            return np.zeros(len(functions), bool)
        return self.wald.touches_blind(functions)

    def _directions(self, functions: Functions) -> Array:
        """Return the rows' gradients where all means are alike, or near the estimates if they have none there."""
        flat = self.effects.flat
        with np.errstate(all="ignore"):
            directions = Targets(flat, functions).at_origin[1]
        sizes = lengths(directions)
        has_none = ~np.isfinite(sizes) | (sizes == 0)
        return np.where(has_none[:, None], self.regular(functions).times(flat.root), directions)

    @cached_property
    def _parts(self) -> RegularParts:
        """The regular parts near the estimates, where each separated direction has been lent half an event."""
        return RegularParts(self.wald, self._barrier_solver.surface.root, self.on_edge)

    def _fitted_directions(self, functions: Functions) -> Array:
        return np.nan_to_num(self.regular(functions).times(self._parts.root), posinf=0, neginf=0)

    @cached_property
    def _near_limit(self) -> FlooredTests:
        """The sandwich's tests, at coefficients that all but give the separated rows their limits."""
        separation = self.fit.solution.separation
        assert separation
        return replace(self.others, parameters=near_limit(self.fit, separation, self.others.parameters))

    def _at_limit(self, functions: Functions) -> Functions:
        """Give separated rows the gradients that they have at their limits."""
        return functions.with_gradients_at(self._near_limit.parameters, functions.base_status == SEPARATED)

    def _may_be_idle(self, functions: Functions) -> bool:
        return not functions.is_linear and self.fit.solution.separation is not None and not len(self.on_edge)

    def _are_idle(self, functions: Functions, effects: Array) -> Array:
        """Mark the estimates that events in the separated rows would hardly move, given their design effects."""
        if not self._may_be_idle(functions):
            return np.zeros(len(functions), bool)
        regular, separated = self._parts.variances(self._fitted_directions(functions))
        clumps = effects * np.sqrt(2 * separated)  # that variance is of half an event, and real ones come in clumps
        is_idle = clumps < IDLE * np.sqrt(regular * np.maximum(effects, self._regular_effects(functions)[0]))
        if is_idle.any():
            is_idle &= ~(clumps >= IDLE * self.wald.errors(self._at_limit(functions)).error[:, 0])
        return is_idle

    def _regular_effects(self, functions: Functions) -> tuple[Array, Array]:
        return self._parts.of_rows(self._fitted_directions(functions))

    def _sandwich_pivot(self, functions: Functions, evaluated: Evaluated, is_idle: Array) -> Pivot:
        """Give the idle rows the errors of their regular parts, and all rows the sandwich's tests."""
        if not is_idle.any():
            return self.others.pivot(functions, evaluated)
        regular = self._at_limit(functions)
        errors, is_idle = self.wald.errors(regular), is_idle[:, None]
        error, df = np.where(is_idle, errors.error, evaluated.error), np.where(is_idle, errors.df, evaluated.df)
        pivot = self._near_limit.pivot(regular, replace(evaluated, error=error, df=df))
        pivot.method = pivot.method or WALD
        pivot.remark = pivot.remark or FROM_REGULAR
        return pivot

    def _own_pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        status = evaluated.status[:, 0]
        rows = np.flatnonzero((status == SEPARATED) | ((status == OK) & self._is_on_edge(functions)))
        rows = rows[self._can_move(functions.take(rows))] if len(rows) and self._can_afford(len(rows)) else rows[:0]
        if not len(rows):
            return self.others.pivot(functions, evaluated)
        at_limit = functions.take(rows)
        directions = self._directions(at_limit)
        own = self.effects.of_rows(directions)
        is_idle = np.zeros(len(functions), bool)
        is_idle[rows] = self._are_idle(at_limit, own[0])
        is_idle &= np.isfinite(evaluated.estimate[:, 0])
        is_idle = is_idle.reshape(-1, functions.n_measures).all(axis=1).repeat(functions.n_measures)  # of one test
        others = self._sandwich_pivot(functions, evaluated, is_idle)

        effects, df = np.full(len(functions), np.nan), np.array(others.df)
        effects[rows], own_df = _larger(own, self._regular_effects(at_limit))
        df[rows, 0] = np.where(is_idle[rows], df[rows, 0], own_df)
        is_chosen = ~np.isnan(effects) & ~is_idle
        lone = np.flatnonzero(np.isnan(own[0]) & (status[rows] == SEPARATED) & ~is_idle[rows])
        reasons = {int(rows[place]): self.effects.why_untestable(directions[[place]]) for place in lone}
        others.untested = {**others.untested, **reasons}
        if not is_chosen.any():
            return others
        effects *= sampling_effects(self.wald, functions)
        speaker = speakers(functions, is_chosen, can_speak=is_chosen)
        effects, df = effects[speaker], df[speaker]
        method = _SCALED
        if is_idle.any() or not np.isnan(evaluated.error).all():
            which = "rows that rest on a limit" if is_idle.any() else "rows without a standard error"
            method = f"{_SCALED} for {which}, and otherwise from {others.method or WALD}"
        solvers = [(self._barrier_solver, is_chosen)]
        pivot = ConstrainedPivot(others, functions, evaluated, solvers, df, np.sqrt(effects), method)
        pivot.remark = others.remark
        return pivot

    def _is_wholly_idle(self, functions: Functions) -> bool:
        """Tell whether every combination of some estimates is idle."""
        if not self._may_be_idle(functions) or not self._can_afford(1):
            return False
        directions = self._fitted_directions(functions)
        units = np.maximum(lengths(directions), TINY)
        vectors, sizes, _ = np.linalg.svd(directions / units[:, None], full_matrices=False)
        is_kept = sizes > _DEPENDENT * sizes[0]
        if not is_kept.any():
            return False
        axes = functions.combined(vectors[:, is_kept].T / units)
        return bool(self._are_idle(axes, self.effects.of_rows(self._directions(axes))[0]).all())

    def family_spread(self, functions: Functions) -> Array:
        is_separated = functions.touches(functions.base_status == SEPARATED)
        separation = self.fit.solution.separation
        if functions.is_linear and separation:
            is_separated = separation.span.outside(functions.jacobian)
        if is_separated.any() and self._is_wholly_idle(functions):
            return self.spread(self._at_limit(functions))
        if is_separated.any() or self._is_on_edge(functions).any():
            return super().family_spread(functions)
        return self.spread(functions)

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def test(self, restriction: Restriction) -> Joint:
        functions, given = restriction.functions, restriction.given
        is_at_limit = restriction.separated or self._is_on_edge(functions).any()
        if restriction.separated and given is None and not self._can_afford(1):
            return self._too_large(restriction)
        if not is_at_limit or not self._can_afford(1):
            return self.others.test(restriction)
        if np.isfinite(restriction.departures).all() and given is None and self._is_wholly_idle(functions):
            return self._near_limit.test(replace(restriction, functions=self._at_limit(functions), separated=""))
        restriction = added_part(replace(restriction, separated=""), self.effects.flat.root)
        added = restriction.functions
        if not len(added):
            return Joint(np.zeros(1), np.zeros(1, int))
        directions = self._directions(added)
        reason = self.effects.why_untestable(directions)
        if reason:
            return Joint.withheld(len(added), np.nan, reason)
        surface: Surface = self._barrier_solver.surface
        if given is not None:
            surface = Submodel.of(surface, given)
        joint = self._joint(restriction, surface)
        if joint.status == SEPARATED:
            return replace(joint, df_resid=np.nan)
        own, regular = self.effects.of_test(directions), self._parts.of_test(self._fitted_directions(added))
        effect, df_resid = map(float, _larger(own, regular))
        effect *= sampling_effects(self.wald, added).max()
        return replace(joint, chi2=joint.chi2 / effect, df_resid=df_resid, method="Score F over a design effect")
