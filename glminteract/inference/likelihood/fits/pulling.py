"""The sure way to a constrained maximum: tie the row to an anchor with a spring, and move the anchor.

The maximum of the log-likelihood less stiffness / 2 * (row - anchor)^2 is an unconstrained problem, so every step
can be checked. And it is exactly the constrained maximum for whatever value the row ends at, with the spring's
force as the multiplier. That value rises with the anchor, and the statistic falls, so a search in one dimension
finds a null value or a critical one. An anchor that runs away shows that an interval has no end.

Rows are measured from their value at the origin, in their standard errors there. The search for a bound may go
far, so there the measure turns logarithmic.

A row's curvature only guides the steps, and costs an evaluation for each direction. In a large sample that is dear,
and nearly all of it lies in the few directions that rest on few events. So the first attempt looks at those alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glminteract.arrays import Array
from glminteract.inference.likelihood.fits.climbing import Penalty, climb
from glminteract.inference.likelihood.fits.stepping import Goals, dots, signed_root, solve_each
from glminteract.inference.likelihood.fits.targets import Targets
from glminteract.inference.likelihood.surfaces import Surface, differenced

_STIFFNESSES = (30.0, 2000.0)  # a soft spring is climbed quickly, but may jump where the profile is not concave
_MAX_ANCHORS = 60
_GROWTH = 5.0  # of the anchor's steps, until they bracket the goal
_REACHED = 1e-7  # in the statistic
_NEARLY_REACHED = 1e-4  # where the bracket has closed, and rounding in the climb allows no better
_CLOSED = 1e-9  # the relative width of such a bracket
_STEEPEST = 100.0  # a gap that changes faster than this with the anchor has jumped
_FLAT = 0.02  # a smaller statistic, far from the origin, is the barrier's alone
_FAR = 30.0  # standard errors; and as a logarithm, beyond any ratio of interest
_LINEAR = 3.0  # standard errors, beyond which the measure turns logarithmic
_FAR_ANCHOR = _LINEAR * np.arcsinh(_FAR / _LINEAR)
_LONGEST_TO_BOUND = _LINEAR  # an anchor's step, while the row still follows it
_MOST_STRIKES = 3  # climbs that fail
_SINGULAR = 100.0  # a standard error that has grown by this factor marks a point where the row is 0 / 0
_CERTAIN = 39.0  # beyond this statistic, a p-value underflows to 0


@dataclass(frozen=True)
class _Springs(Penalty):
    targets: Targets
    rows: Array
    anchors: Array
    stiffness: float
    is_logarithmic: bool
    directions: Array  # those in which the rows' curvature is allowed for

    def standardised(self, points: Array, fits: Array) -> tuple[Array, Array]:
        rows = self.rows[fits]
        centres, errors = _units(self.targets, rows)
        values, gradients = self.targets.each(points, rows)
        values = (values - centres) / errors
        if self.is_logarithmic:
            errors = errors * np.hypot(1, values / _LINEAR)
            values = _LINEAR * np.arcsinh(values / _LINEAR)
        return values, gradients / errors[:, None]

    def height(self, points: Array, fits: Array) -> Array:
        extension = self.standardised(points, fits)[0] - self.anchors[fits]
        return self.stiffness * extension**2 / 2

    def bend(self, points: Array, fits: Array) -> tuple[Array, Array]:
        values, gradients, seconds = differenced(self.standardised, points, fits, self.directions)
        forces = self.stiffness * (values - self.anchors[fits])
        along = self.stiffness * gradients[:, :, None] * gradients[:, None, :]
        return forces[:, None] * gradients, along + forces[:, None, None] * seconds

    def read(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the rows' values, their statistics and their standard errors, at the springs' maxima."""
        surface = self.targets.surface
        values, gradients = self.standardised(points, np.arange(len(points)))
        informations = surface.expand(points)[1]
        (along,) = solve_each(informations, gradients)
        variances, forces = dots(gradients, along), self.stiffness * (values - self.anchors)
        statistics = signed_root(forces, variances, surface.excess(points, informations, forces**2 * variances))
        if surface.guard:  # where a score collapses, so does its variance, but the statistic still moves at this rate
            variances = np.where(np.abs(statistics) > _FLAT, np.fmax(variances, (statistics / forces) ** 2), variances)
        return values, statistics, np.sqrt(variances)


def _units(targets: Targets, rows: Array) -> tuple[Array, Array]:
    """Return the values and the standard errors from which the rows are measured."""
    return targets.at_origin[0][rows], targets.errors[rows]


class _Search:
    """Secant steps toward the roots of rising functions, kept within their brackets."""

    def __init__(self, guesses: Array) -> None:
        self.guesses = guesses
        self._low, self._high = np.full(len(guesses), -np.inf), np.full(len(guesses), np.inf)
        self._last, self._last_gap = np.full((2, len(guesses)), np.nan)

    def is_closed(self, fits: Array) -> Array:
        """Mark the brackets that have closed on a jump, or on rounding."""
        least = np.maximum(np.abs(self._last_gap[fits]) / _STEEPEST, _CLOSED * (1 + np.abs(self.guesses[fits])))
        return self._high[fits] - self._low[fits] < least

    def is_open(self, fits: Array) -> Array:
        return np.isinf(self._high[fits] - self._low[fits])

    def advance(self, fits: Array, gaps: Array, most: Array | float) -> None:
        now = self.guesses[fits]
        low = self._low[fits] = np.where(gaps < 0, now, self._low[fits])
        high = self._high[fits] = np.where(gaps > 0, now, self._high[fits])
        moved = now - self._last[fits]
        slopes = np.where(np.isnan(moved), 1, (gaps - self._last_gap[fits]) / moved)
        longest = np.minimum(_GROWTH * np.fmax(np.abs(moved), 1), most)
        secant = now - np.sign(gaps) * np.where(slopes > 0, np.minimum(np.abs(gaps / slopes), longest), longest)
        is_slow = np.abs(gaps) > np.abs(self._last_gap[fits]) / 2
        bisects = ~self.is_open(fits) & (is_slow | (secant <= low) | (secant >= high))
        self._last[fits], self._last_gap[fits] = now, gaps
        self.guesses[fits] = np.where(bisects, (low + high) / 2, secant)


def by_pulling(targets: Targets, goals: Goals) -> Array:
    """Return each fit's statistic or bound, or NaN if it failed."""
    results = np.full(len(goals.rows), np.nan)
    surface = targets.surface
    attempts = [(stiffness, np.eye(surface.rank)) for stiffness in _STIFFNESSES]
    if not targets.functions.is_linear and 2 * surface.loose.shape[1] < surface.rank:
        attempts.insert(0, (_STIFFNESSES[0], surface.loose))
    for stiffness, directions in attempts:
        left = np.flatnonzero(np.isnan(results))
        if len(left):
            results[left] = _pull(targets, goals.take(left), stiffness, directions)
    return results


def _pull(targets: Targets, goals: Goals, stiffness: float, directions: Array) -> Array:
    count = len(goals.rows)
    kind = _ToBounds if goals.are_statistics else _ToNulls
    quest = kind(targets, goals)
    search = _Search(quest.wanted * (1 + 1 / stiffness))
    points, results = np.zeros((count, targets.surface.rank)), np.full(count, np.nan)
    active, strikes = np.arange(count), np.zeros(count)
    for _ in range(_MAX_ANCHORS):
        rows, anchors = goals.rows[active], search.guesses[active]
        springs = _Springs(targets, rows, anchors, stiffness, goals.are_statistics, directions)
        points[active], converged = climb(targets.surface, springs, points[active])
        verdict = quest.judge(active, springs, points[active], converged)
        search.advance(active, verdict.gaps, verdict.longest)
        is_closed, is_endless = search.is_closed(active), ~np.isnan(verdict.limits)
        is_reached = converged & (np.abs(verdict.misses) < np.where(is_closed, _NEARLY_REACHED, _REACHED))
        results[active] = np.where(is_reached, verdict.found, verdict.limits)
        strikes[active] += ~converged
        is_lost = (strikes[active] == _MOST_STRIKES) | ~np.isfinite(verdict.gaps)
        active = active[~(is_reached | is_endless | is_closed | is_lost)]
        if not len(active):
            break
    return results


class _Verdict(NamedTuple):
    gaps: Array  # from the goal, rising with the anchor
    misses: Array  # the same, in units of the statistic
    found: Array  # the result, if there is no gap
    limits: Array  # the result, if no anchor can close the gap; otherwise NaN
    longest: Array | float  # the anchor's next step


class _ToNulls:
    """Seek the statistics at null values."""

    def __init__(self, targets: Targets, goals: Goals) -> None:
        centres, errors = _units(targets, goals.rows)
        self.wanted = (goals.values - centres) / errors
        self._least_errors = targets.least_errors[goals.rows] / errors

    def judge(self, fits: Array, springs: _Springs, points: Array, converged: Array) -> _Verdict:
        values, statistics, errors = springs.read(points)
        gaps, anchors = values - self.wanted[fits], springs.anchors
        # A row at the end of its range has no error to measure a gap by, and its statistic stays 0.
        errors = np.where(np.abs(statistics) < _FLAT, np.maximum(errors, 1 / _FLAT), errors)
        gaps[errors < self._least_errors[fits]] = np.nan  # which gives the fit up
        # The statistic is past all doubt, and the null value lies further still: perhaps out of the row's range.
        is_endless = (np.abs(statistics) > _CERTAIN) & (np.abs(anchors - values) > _FAR) & (gaps * anchors < 0)
        limits = np.where(is_endless, np.copysign(np.inf, statistics), np.nan)
        return _Verdict(gaps, gaps / errors, statistics, limits, np.inf)


class _ToBounds:
    """Seek the values that have critical statistics."""

    def __init__(self, targets: Targets, goals: Goals) -> None:
        self.wanted = -goals.values
        self._centres, self._errors = _units(targets, goals.rows)
        self._values, self._statistics = np.full((2, len(goals.rows)), np.nan)  # at the last anchors

    def judge(self, fits: Array, springs: _Springs, points: Array, converged: Array) -> _Verdict:
        values, statistics, errors = springs.read(points)
        wanted, anchors = self.wanted[fits], springs.anchors
        gaps = -statistics - wanted
        found = self._centres[fits] + self._errors[fits] * _LINEAR * np.sinh(values / _LINEAR)
        is_endless, limits = _ends(anchors, values, statistics, found)
        is_endless |= _levels_off(values, statistics, self._values[fits], self._statistics[fits], gaps)
        limits[~(is_endless & converged & (gaps * anchors < 0))] = np.nan
        is_singular = ~converged & (errors > _SINGULAR) & (anchors * wanted > 0)
        if is_singular.any():
            is_singular &= _whole_statistics(springs.targets.surface, points) < np.abs(wanted)
            limits[is_singular] = np.copysign(np.inf, wanted[is_singular])
        self._values[fits], self._statistics[fits] = values, statistics
        return _Verdict(gaps, gaps, found, limits, _LONGEST_TO_BOUND + _GROWTH * np.abs(anchors - values))


def _ends(anchors: Array, values: Array, statistics: Array, found: Array) -> tuple[Array, Array]:
    """Mark the rows that move at no cost. Their bound is infinite, or else the end of the row's range."""
    is_flat = (np.abs(statistics) < _FLAT) & (np.abs(anchors) > _FAR_ANCHOR)
    has_stopped = np.abs(anchors - values) > np.abs(anchors) / 2
    is_endless = is_flat & (has_stopped | (np.abs(found) > _FAR))
    return is_endless, np.where(has_stopped, found, np.copysign(np.inf, anchors))


def _whole_statistics(surface: Surface, points: Array) -> Array:
    """Test the points themselves. If one at which a row is 0 / 0 is not rejected, no value of the row is."""
    scores, informations = surface.expand(points)
    decrements = dots(scores, solve_each(informations, scores)[0])
    return np.sqrt(decrements + surface.excess(points, informations, decrements))


def _levels_off(values: Array, statistics: Array, last_values: Array, last_statistics: Array, gaps: Array) -> Array:
    """Mark the statistics that will stop short of their goal, as a ratio's does if its denominator may be 0.

    Such a statistic nears its limit as 1 / value, so all that it will yet gain is its gain by the value's logarithm.
    """
    to_come = np.abs((statistics - last_statistics) / (values - last_values)) * _LINEAR
    is_far = np.minimum(np.abs(values), np.abs(last_values) + 2 * _LINEAR) > _FAR_ANCHOR
    return is_far & (to_come < np.abs(gaps) / 2) & (to_come < np.abs(statistics) / 10) & (np.abs(statistics) > _FLAT)
