"""Tests of separated rows under a sandwich: the score test, divided by a design effect.

A separated row has no error, robust or not. The score test of the likelihood needs none, and `DesignEffects` allows
for the weights, the clusters and the dispersion that the likelihood ignores (after Rao and Scott 1984, and Korn and
Graubard 1998). The same serves a mean on the edge of its range. All other rows keep the sandwich's own tests.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK, SEPARATED
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import Covariance, added_part, lengths
from glminteract.inference.events.design_effects import DesignEffects
from glminteract.inference.events.floor import FewEvents, FlooredTests
from glminteract.inference.events.submodel import Submodel
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.pivot import ConstrainedPivot, speakers
from glminteract.inference.likelihood.score import ScoreTests
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.pivots import WALD, Pivot
from glminteract.inference.surveys.unconditional import sampling_effects
from glminteract.inference.uncertainty import Joint, Restriction, Uncertainty

_SCALED = "the score statistic over a design effect"


def allowing_for_events(
    sandwich: Covariance, fit: GlmFit, parameters: Array, clusters: Mapping[str, pd.Categorical]
) -> Uncertainty:
    """Give a sandwich its floor, and tests of separated rows. `clusters` holds its groupings of the rows, by name."""
    if not fit.family.is_discrete:
        return sandwich
    wald = FewEvents.extending(sandwich, sandwich=sandwich, fit=fit)
    others = FlooredTests(wald, parameters, fit)
    if fit.solution.separation is None and not fit.family.finite_bounds:
        return others
    if type(fit) is not GlmFit:  # design effects need all rows in memory, which those in partitions are not
        return others
    return ScaledScoreTests(wald, fit, 1.0, is_automatic=True, others=others, effects=DesignEffects(wald, clusters))


@dataclass(frozen=True, eq=False)
class ScaledScoreTests(ScoreTests):
    """Score tests over design effects for the rows at a limit, and the `others`' tests for the rest."""

    wald: FewEvents
    others: FlooredTests = field(kw_only=True)
    effects: DesignEffects = field(kw_only=True)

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

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        others, status = self.others.pivot(functions, evaluated), evaluated.status[:, 0]
        rows = np.flatnonzero((status == SEPARATED) | ((status == OK) & self._is_on_edge(functions)))
        if not len(rows) or not self._can_afford(len(rows)):
            return others
        rows = rows[self._can_move(functions.take(rows))]
        effects, df = np.full(len(functions), np.nan), np.array(others.df)
        if len(rows):
            effects[rows], df[rows, 0] = self.effects.of_rows(self._directions(functions.take(rows)))
        effects *= sampling_effects(self.wald, functions)
        is_chosen = ~np.isnan(effects)
        if not is_chosen.any():
            return others
        speaker = speakers(functions, is_chosen, can_speak=is_chosen)
        effects, df = effects[speaker], df[speaker]
        method = _SCALED
        if not np.isnan(evaluated.error).all():
            method = f"{_SCALED} for rows without a standard error, and otherwise from {others.method or WALD}"
        solvers = [(self._barrier_solver, is_chosen)]
        pivot = ConstrainedPivot(others, functions, evaluated, solvers, df, np.sqrt(effects), method)
        pivot.remark = others.remark
        return pivot

    def family_spread(self, functions: Functions) -> Array:
        is_separated = functions.touches(functions.base_status == SEPARATED)
        separation = self.fit.solution.separation
        if functions.is_linear and separation:
            is_separated = separation.span.outside(functions.jacobian)
        if is_separated.any() or self._is_on_edge(functions).any():
            return super().family_spread(functions)
        return self.spread(functions)

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def test(self, restriction: Restriction) -> Joint:
        functions, given = restriction.functions, restriction.given
        is_at_limit = restriction.separated or self._is_on_edge(functions).any()
        if not is_at_limit or not self._can_afford(1):
            return self.others.test(restriction)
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
        effect, df_resid = self.effects.of_test(directions)
        effect *= sampling_effects(self.wald, added).max()
        return replace(joint, chi2=joint.chi2 / effect, df_resid=df_resid, method="Score F over a design effect")
