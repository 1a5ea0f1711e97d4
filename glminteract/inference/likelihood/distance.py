"""Tests of nonlinear rows where there is only a covariance, and no likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.clusters.two_way import TwoWay
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.bending import bent_rows
from glminteract.inference.likelihood.constrained import Constrained, affords, is_mean, thin_rows
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.surfaces import Surface
from glminteract.inference.likelihood.thinness import Thinness
from glminteract.inference.uncertainty import Joint, Restriction, Uncertainty

# An average over more points is seldom bent, and to find out would take longer than its table.
_MOST_POINTS = 2000
_MOST_ENTRIES = 8e6  # of the design of all a table's points


def metric_root(wald: Uncertainty, n_parameters: int) -> Array:
    """Return a root of the parameters' covariance, with no more columns than rows."""
    # Two-way clusters have no one covariance. The sum of both ways' gives the shape, and `_inflation` the size.
    ways = wald.ways if isinstance(wald, TwoWay) else [wald]
    root = np.hstack([way.spread(Functions.linear(np.eye(n_parameters))) for way in ways])
    if root.shape[1] > n_parameters:
        return np.transpose(np.linalg.qr(root.T, mode="r"))
    return root


@dataclass(frozen=True, eq=False)
class DistanceTests(Constrained):
    """For a fit without a likelihood: the distance to the nearest parameters that give a row its null value.

    It is measured in the covariance's metric, so for a linear row it is Wald's statistic, and it does not depend
    on the scale of a hypothesis. Only rows that rest on few events, or are curved, need it.

    Parameters
    ----------
    wald
        Any uncertainty of one response. Its df may vary by row.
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
    def _root(self) -> Array:
        return metric_root(self.wald, len(self.parameters))

    @cached_property
    def _only_solver(self) -> Solver:
        return Solver(Surface(self.parameters, self._root))

    @cached_property
    def _thinness(self) -> Thinness:
        assert self.fit
        return Thinness(self.fit.solution)

    def _solver(self, *, at_limit: bool) -> Solver:
        return self._only_solver

    @property
    def _counts_events(self) -> bool:
        return self.fit is not None

    def _can_afford(self, n_rows: int) -> bool:
        return affords(len(self.parameters), n_rows)

    def _inflation(self, functions: Functions, evaluated: Evaluated) -> Array:
        """Keep each row's own error where no one covariance gives them all, as with two-way clusters or pooling."""
        with np.errstate(all="ignore"):
            inflation = evaluated.error[:, 0] / lengths(functions.times(self._root))
        return np.where(np.isfinite(inflation), inflation, 1)

    def _choose(self, functions: Functions, evaluated: Evaluated) -> Array:
        errors = evaluated.error[:, 0]
        if functions.is_linear:
            return np.zeros(len(errors), bool)
        return self._is_bent(functions, errors, ~np.isnan(errors) & ~is_mean(functions))

    def _is_bent(self, functions: Functions, errors: Array, is_eligible: Array) -> Array:
        if not is_eligible.any():
            return is_eligible
        is_bent = np.zeros(len(errors), bool)
        own_errors = functions.errors_in_parameters(errors)
        is_judged = is_eligible & ~np.isnan(own_errors)
        if self.fit:
            is_bent = thin_rows(self._thinness, functions, own_errors, is_judged)
        elif self._is_quick(functions):
            is_bent = bent_rows(self.parameters, self._root, functions, is_judged)
            is_eligible = is_eligible & ~is_judged
        if functions.outermost and self._can_afford(len(errors)):
            is_bent |= bent_rows(self.parameters, self._root, functions.outermost_alone, is_eligible & ~is_bent)
        return is_bent

    def _is_quick(self, functions: Functions) -> bool:
        if functions.n_points > _MOST_POINTS * len(functions.base_values):
            return False
        return functions.n_points * len(self.parameters) <= _MOST_ENTRIES and self._can_afford(len(functions))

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
        if functions.rest_on_drawn_rows(spread):
            return wald
        if self.fit:
            is_bent = self._thinness.is_jointly_thin(functions, spread)
        else:
            is_bent = bool(self._is_bent(functions, lengths(spread), np.ones(len(spread), bool)).any())
        if not is_bent:
            return wald
        surface = self._only_solver.surface
        own = self._joint(restriction, surface)
        plain = np.square(np.linalg.pinv(functions.times(surface.root)) @ restriction.departures).sum()
        return replace(own, chi2=own.chi2 * wald.chi2 / plain, df=wald.df, df_resid=wald.df_resid)
