"""Constrained fits of single rows, in batches: the quick way, then the sure way, and last from another start."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from tqdm import tqdm

from glminteract.arrays import Array
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Functions
from glminteract.inference.likelihood.fits.climbing import Penalty, climb
from glminteract.inference.likelihood.fits.pulling import by_pulling
from glminteract.inference.likelihood.fits.stepping import Goals, by_steps, solve_each
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.guards import Guard
from glminteract.inference.likelihood.surfaces import (
    LikelihoodSurface,
    PenalisedSurface,
    Surface,
    differenced,
    made_finite,
)

_BATCH_NUMBERS = 1 << 16  # a batch's arrays of this size stay in the cache
_LARGEST_BATCH = 128  # which bounds the work of replaying averages over rows
_SEPARATED_INFORMATION = 1e-4  # of the origin's: a direction with less is held by the barrier alone
_RIGID = 1e3  # a curvature along the row's gradient that leaves only the directions within the constraint
_UNMOVED = 1e-4  # of a row's standard error at the origin: a smaller gradient is the barrier's doing


@dataclass(frozen=True, eq=False)
class Solver:
    surface: Surface
    has_barrier: bool = False

    @cached_property
    def _start(self) -> tuple[Array, Array]:
        """The maximum, and the directions in which it is at a limit."""
        origin = np.zeros((1, self.surface.rank))
        if not self.has_barrier:
            return origin[0], np.zeros((self.surface.rank, 0))
        summit = climb(self.surface, Penalty(), origin)[0]
        informations, directions = np.linalg.eigh(self.surface.expand(summit)[1][0])
        return summit[0], directions[:, informations < _SEPARATED_INFORMATION]

    def guarded(self, guard: Guard | None) -> "Solver":
        """Return the solver whose score statistics are checked against the likelihood ratios'."""
        if guard is None:
            return self
        with np.errstate(all="ignore"):
            summit = float(self.surface.height(self._start[0][None])[0])
        return replace(self, surface=replace(self.surface, guard=guard, summit=summit))

    def solve(self, functions: Functions, is_working: Array, goals: Goals) -> Array:
        """Return each goal's statistic or bound, or NaN if its fit failed."""
        results = np.empty(len(goals.rows))
        size = int(np.clip(_BATCH_NUMBERS // self.surface.size, 1, _LARGEST_BATCH))
        order = np.argsort(goals.rows, kind="stable")
        # A batch's fits end together, so a lone batch would stand at 0 until it is done. It counts its steps instead.
        counts_steps = len(order) <= size
        total, unit = (None, " steps") if counts_steps else (len(order), " fits")
        progress = tqdm(desc="Constrained fits", total=total, unit=unit, leave=False, miniters=0, delay=3)
        with np.errstate(all="ignore"), progress:
            for first in range(0, len(order), size):
                batch = order[first : first + size]
                rows, places = np.unique(goals.rows[batch], return_inverse=True)
                own = functions if len(rows) == len(functions) else functions.take(rows)
                targets = Targets(self.surface, own, is_working[rows], partial(progress.update, int(counts_steps)))
                results[batch] = self._solve(targets, Goals(places, goals.values[batch], goals.are_statistics))
                progress.update(len(batch))
        return results

    def _solve(self, targets: Targets, goals: Goals) -> Array:
        results = np.full(len(goals.rows), np.nan)
        quick = np.flatnonzero(self._can_step(targets)[goals.rows])
        if len(quick):
            results[quick], points, multipliers = by_steps(targets, goals.take(quick), *self._start)
            if self.has_barrier:
                results[quick[~self._stay_at_limits(targets, goals.rows[quick], points, multipliers)]] = np.nan
            if isinstance(self.surface, PenalisedSurface) and self.surface.size < _BATCH_NUMBERS:
                results[quick[~_are_maxima(targets, goals.rows[quick], points, multipliers)]] = np.nan
        left = np.flatnonzero(np.isnan(results))
        if len(left):
            results[left] = by_pulling(targets, goals.take(left))
        left = np.flatnonzero(~np.isfinite(results))
        if len(left) and not (goals.are_statistics or self.has_barrier or targets.functions.is_linear):
            own = goals.take(left)
            again = by_steps(targets, own, _link_scale_nulls(targets, own), self._start[1])[0]
            results[left] = np.where(np.isnan(again), results[left], again)
        return results

    def _can_step(self, targets: Targets) -> Array:
        """Mark the rows that can move while the separated slots stay at their limits, and do not move with them."""
        count = len(targets.functions)
        if not self.has_barrier:
            return np.ones(count, bool)
        assert isinstance(self.surface, LikelihoodSurface)
        if self.surface.family.finite_bounds:
            return np.zeros(count, bool)
        summit, frozen = self._start
        gradients = targets.at(summit)[1]
        least = _UNMOVED * targets.errors
        return (np.linalg.norm(gradients @ frozen, axis=1) < least) & (np.linalg.norm(gradients, axis=1) > least)

    def _stay_at_limits(self, targets: Targets, rows: Array, points: Array, multipliers: Array) -> Array:
        """Tell where the constraint is too weak to draw any separated slot back from its limit."""
        surface, frozen = self.surface, self._start[1]
        assert isinstance(surface, LikelihoodSurface)
        if not frozen.size:
            return np.ones(len(rows), bool)
        forces = multipliers[:, None] * targets.each(points, rows)[1]
        (steps,) = solve_each(frozen.T @ surface.expand(points)[1] @ frozen, -forces @ frozen)
        # The slot's own response pulls it outward by one unit of the log of its distance from the bound.
        mean, slope = surface.family.link.inverse(surface.predictor(points))
        distances = np.where(mean < surface.family.bounds[1] / 2, mean, mean - 1)
        inward = surface.columns.times(steps @ frozen.T) * slope / distances
        return ~(np.nanmax(inward, axis=1, initial=0) >= 1) & np.isfinite(steps).all(axis=1)


def _link_scale_nulls(targets: Targets, goals: Goals) -> Array:
    """Return the nearest points at which the rows have their null values, if taken as linear about no effects at all.

    Near a bound, a difference of risks shrinks fastest by taking both risks to that bound. A fit from the estimates
    runs off that way and never arrives, while these points already have the two risks about equal.
    """
    surface = targets.surface
    no_effects = Surface(np.zeros(len(surface.origin)), np.column_stack([surface.root, surface.origin]))
    values, slopes = (each[goals.rows] for each in replace(targets, surface=no_effects).at_origin)
    gradients, gaps = slopes[:, :-1], values + slopes[:, -1] - goals.values
    return -gradients * (gaps / lengths(gradients) ** 2)[:, None]


def _are_maxima(targets: Targets, rows: Array, points: Array, multipliers: Array) -> Array:
    """Tell maxima from saddles. Jeffreys' prior makes those in small samples, and accelerated steps settle on them."""
    _, gradients, bends = differenced(targets.each, points, rows, np.eye(targets.surface.rank))
    units = gradients / np.linalg.norm(gradients, axis=1, keepdims=True)
    curvature = targets.surface.bend(points)[1] + multipliers[:, None, None] * bends
    curvature, is_valid = made_finite(curvature + _RIGID * units[:, :, None] * units[:, None, :])
    return is_valid & (np.linalg.eigvalsh(curvature)[:, 0] > 0)
