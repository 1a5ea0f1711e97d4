"""Tests of nonlinear rows where there is only a covariance, and no likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.constrained import Constrained, affords, is_mean, thin_rows
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.thinness import ENOUGH_EVENTS, Thinness
from glminteract.inference.uncertainty import Joint, Restriction

_BENT = 1 / np.sqrt(ENOUGH_EVENTS)  # the relative change of a gradient over one standard error, at the threshold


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

    row_method = "the minimum-distance statistic"
    joint_method = "Minimum-distance"

    @cached_property
    def _only_solver(self) -> Solver:
        root = self.wald.spread(Functions.linear(np.eye(len(self.parameters))))
        if root.shape[1] > len(root):
            root = np.transpose(np.linalg.qr(root.T, mode="r"))
        return Solver(Surface(self.parameters, root))

    @cached_property
    def _thinness(self) -> Thinness:
        assert self.fit
        return Thinness(self.fit.solution)

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._only_solver

    def _can_afford(self, n_rows: int) -> bool:
        return affords(len(self.parameters), n_rows)

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        errors = evaluated.error[:, 0]
        if functions.is_linear:
            return np.zeros(len(errors), bool)
        return self._is_bent(functions, errors, ~np.isnan(errors) & ~is_mean(functions))

    def _is_bent(self, functions: Functions, errors: Array, is_eligible: Array) -> Array:
        if self.fit:
            return thin_rows(self._thinness, functions, errors, is_eligible)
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
