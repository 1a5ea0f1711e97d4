"""The quick way to a constrained maximum: scoring steps with the constraint linearised.

At the maximum the score U is a multiple m of the row's gradient G. With information I, the step is I^-1 (U - m G),
and the signed root of the score statistic is m sqrt(G' I^-1 G). To test a null value, choose m so that the step
reaches that value. To find an end of an interval, choose m so that the statistic is the critical value.

The steps ignore the row's curvature, so in small cells they overshoot or crawl. Anderson's acceleration mends that:
it takes the mixture of recent steps that leaves the least to do. A fit that does not settle is left to `pulling`.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.covariance import lengths
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface, made_finite, solve_all

_MAX_STEPS = 25
_MEMORY = 3  # older steps mislead where the row bends
_SETTLED = 1e-6  # a step, in standard errors, after which a result has about seven digits
_MISSED = 0.01  # of a row's standard error; a fit that has settled misses its null value by far less
_LONGEST = 3.0  # in standard errors: the first limit on a step, which is halved whenever the steps grow
_HOPELESS = 2 * _MAX_STEPS  # a step of so many times that limit leads further than the fit could ever go
_RIDGE = 1e-9  # lets dependent steps be mixed


@dataclass(frozen=True)
class Goals:
    """What some fits seek: for each, a row and either its null value or its statistic."""

    rows: Array
    values: Array
    are_statistics: bool

    def take(self, chosen: Array) -> "Goals":
        return Goals(self.rows[chosen], self.values[chosen], self.are_statistics)


def solve_each(matrices: Array, *vectors: Array) -> Array:
    """Solve a batch of systems for each of some right-hand sides. A matrix that is not finite gives NaN."""
    matrices, is_valid = made_finite(matrices)
    solutions = solve_all(matrices, np.stack(vectors, axis=2))
    solutions[~is_valid] = np.nan
    return solutions.transpose(2, 0, 1)


def dots(left: Array, right: Array) -> Array:
    return np.einsum("bk,bk->b", left, right)


def signed_root(multipliers: Array, variances: Array, excess: Array) -> Array:
    """Return the statistic at a constrained maximum."""
    return np.sign(multipliers) * np.sqrt(np.maximum(multipliers**2 * variances + excess, 0))


def by_steps(targets: Targets, goals: Goals, start: Array, frozen: Array) -> tuple[Array, Array, Array]:
    """Return each fit's statistic or bound, or NaN if it did not settle; and its last point and multiplier.

    They start from one point, or from one each, and do not move along the columns of `frozen`.
    """
    count = len(goals.rows)
    results, multipliers, reached, errors = np.full((4, count), np.nan)
    starts = np.broadcast_to(start, (count, targets.surface.rank))
    points, active = starts.copy(), np.arange(count)
    recent: deque[Array] = deque(maxlen=_MEMORY + 1)  # each holds points and their steps
    longest, previous = np.full(count, _LONGEST), np.full(count, np.inf)
    for number in range(_MAX_STEPS):
        own = goals.take(active)
        reached[active], gradients = targets.each(points[active], own.rows)
        errors[active] = lengths(gradients)
        steps, results_now, multipliers[active] = _step(
            targets.surface, own, points[active], reached[active], gradients, frozen
        )
        sizes = lengths(steps)
        if number == 0:
            longest = np.fmax(longest, sizes / 2)
        longest[active] *= np.where(sizes > previous[active], 1 / 2, 1)
        previous[active] = sizes
        is_settled = sizes < _SETTLED
        results[active[is_settled]] = results_now[is_settled]
        latest = np.zeros((2, *points.shape))
        latest[:, active] = points[active], steps
        recent.append(latest)
        is_lost = ~np.isfinite(sizes) | (sizes > _HOPELESS * longest[active])
        active = active[~is_settled & ~is_lost]
        if not len(active):
            break
        moves = _accelerated(np.array(recent)[:, :, active])
        points[active] += moves * np.minimum(longest[active] / lengths(moves), 1)[:, None]
    if goals.are_statistics:  # a step may have jumped over a pole, as of a ratio
        estimates = targets.each(starts, goals.rows)[0]
        results[(results - estimates) * goals.values > 0] = np.nan
    else:  # steps also vanish at a pole, far from the null value, and where two risks both round to 1
        results[errors < targets.least_errors[goals.rows]] = np.nan
        results[np.abs(reached - goals.values) > _MISSED * targets.errors[goals.rows]] = np.nan
    return results, points, multipliers


def _step(
    surface: Surface, goals: Goals, points: Array, values: Array, gradients: Array, frozen: Array
) -> tuple[Array, Array, Array]:
    """Return the step, the statistic or bound that it leads to, and the multiplier."""
    score, information = surface.expand(points)
    if frozen.size:
        projector = frozen @ frozen.T
        score, gradients = score - score @ projector, gradients - gradients @ projector
        information += projector
    free, along = solve_each(information, score, gradients)
    variances, unconstrained = dots(gradients, along), values + dots(gradients, free)
    excess = surface.excess(points, information, dots(score, free))
    if goals.are_statistics:
        multipliers = np.sign(goals.values) * np.sqrt(np.maximum(goals.values**2 - excess, 0) / variances)
        results = unconstrained - multipliers * variances
    else:
        multipliers = (unconstrained - goals.values) / variances
        results = signed_root(multipliers, variances, excess)
    return free - multipliers[:, None] * along, results, multipliers


def _accelerated(recent: Array) -> Array:
    """Return the moves, from an array of iterations by (point, step) by fits by coordinates."""
    steps = recent[-1, 1]
    if len(recent) == 1:
        return steps
    moved, changed = np.diff(recent, axis=0).transpose(1, 2, 0, 3)
    sizes = np.linalg.norm(changed, axis=2, keepdims=True)
    units = changed / sizes
    products = units @ units.transpose(0, 2, 1) + _RIDGE * np.eye(len(recent) - 1)
    (shares,) = solve_each(products, (units @ steps[:, :, None])[:, :, 0])
    return steps - (shares[:, None, :] @ ((moved + changed) / sizes))[:, 0]
