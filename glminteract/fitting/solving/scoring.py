"""Fisher scoring: climb a likelihood by Newton steps that use the expected information.

With score g and information I, the step is I^-1 g, and the *decrement* g' I^-1 g is the fall in deviance
that it promises. The decrement depends on neither the coding nor the units of the columns, and it comes free
with the step. So it decides when to stop, and nearly always whether a step helped; the deviance, which costs a
logarithm for each slot, is computed only in doubt.

A step that leaves the mean's range, or does not help, is halved. Where the expected information is a poor guide
to the curvature, scoring crawls, and the steps are then corrected by the curvature that recent ones showed.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix
from glminteract.cells.absorbed.bordered import factor_beside_units
from glminteract.cells.basis import Basis
from glminteract.cells.cells import cross
from glminteract.cells.triangles import invert_upper, ridged_cholesky, solve_cholesky, whiten
from glminteract.errors import GlmInteractError
from glminteract.fitting.solving.problem import Problem

MAX_ITERATIONS = 200  # most fits take under ten; separation and a crawl toward a bound take dozens
_MAX_HALVINGS = 60  # more than a float has bits
_FLAT_HALVINGS = 3  # after these, a step that changes neither the deviance nor the decrement is given up
_WIDE = 10_000  # a slot's deviance costs as much as a twentieth of this in rank cubed
_MEMORY = 8  # recent points whose curvature corrects a step

# Decrements, in units of the problem's energy. The means would change by about their square roots, relatively.
_CONVERGED = 1e-19  # nine digits, before the last step adds more
_ROUNDING = 1e-14  # below this, a decrement that has stopped falling is rounding error
_STALLED = 1.05  # it has stopped falling if it falls by less than this factor
# The same in units of the lightest slot, so that small counts converge beside huge ones.
_CONVERGED_COUNT = 1e-12
_FLAT = 1e-13  # a relative change in deviance that the rounding of its sum could make

_LOST_DIGITS = 1e-7  # a column with a smaller share of its information unexplained has lost half its digits


@dataclass(frozen=True)
class Point:
    """Coefficients of the working columns, with the scoring step from them."""

    gamma: Array
    gradient: Array  # the score
    cholesky: Matrix  # the information is cholesky.T @ cholesky
    mean_range: tuple[float, float]  # the least and the greatest mean
    is_exact: bool  # false if the information was too singular to factor
    converged: bool = False

    @cached_property
    def step(self) -> Array:
        return solve_cholesky(self.cholesky, self.gradient)

    @cached_property
    def decrement(self) -> float:
        """The fall in deviance that the step promises. Rounding never makes it negative."""
        if not len(self.gradient):
            return 0.0
        if not isinstance(self.cholesky, np.ndarray):  # each solve may then be a long iteration
            return abs(float(self.gradient @ self.step))
        whitened = whiten(self.cholesky, self.gradient)
        return linalg.blas.ddot(whitened, whitened)


@dataclass(frozen=True)
class WorkingLikelihood:
    """The likelihood of a problem, as a function of the coefficients of a basis's working columns."""

    problem: Problem
    basis: Basis

    plain_steps: ClassVar[int] = 16  # before any is corrected; separation shows itself in these
    trusts_decrement: ClassVar[bool] = True  # whether a step that halves the decrement has surely helped

    def at(self, gamma: Array) -> Point | None:
        """Return the score, the information and the step at some coefficients; None if a mean is out of range."""
        problem, cells, working = self.problem, self.problem.cells, self.basis.working
        ends: list[float] = []

        def derive(product: Array, slots: slice) -> tuple[Array, Array]:
            eta = problem.with_offset(product, slots)
            information, score, least, greatest = self.slot_derivatives(eta, problem.y[slots], problem.weights[slots])
            ends.extend([least, greatest])
            return information, score

        with np.errstate(all="ignore"):
            if problem.family.has_fixed_information:
                moments, sums = None, cells.sums(derive(cells.times(working @ gamma), slice(None))[1])
            else:
                moments, sums = cells.sweep(working @ gamma, derive)
            least, greatest = np.min(ends), np.max(ends)
            if not problem.family.allows(least, greatest):
                return None
            if moments is None:
                factor, is_exact = self.basis.cholesky, True
            elif np.isfinite(moments.diagonal()).all():
                factor, is_exact = factor_information(working, moments)
            else:
                return None
            point = Point(gamma, working.T @ sums, factor, (least, greatest), is_exact)
            return point if np.isfinite(point.decrement) else None

    def slot_derivatives(self, eta: Array, y: Array, weights: Array) -> tuple[Array, Array, float, float]:
        """Return some slots' information and score, and their least and greatest mean."""
        return self.problem.family.working(eta, y, weights)

    def eta(self, gamma: Array) -> Array:
        """Return the linear predictor of each slot."""
        return self.problem.predictor(self.basis.working, gamma)

    @property
    def is_wide(self) -> bool:
        """Whether factoring the information costs so much more than a deviance that each trial should check that."""
        return self.basis.dense_rank**3 > _WIDE * len(self.problem.y)

    def is_surely_above(self, gamma: Array, deviance: float) -> bool:
        """Tell, without the cost of factoring the information, whether some coefficients have a larger deviance."""
        own = self.problem.deviance(self.eta(gamma))
        return own - deviance > _FLAT * abs(deviance)

    def deviance(self, point: Point) -> float:
        """Return -2 times the log-likelihood, up to a constant."""
        return self.problem.deviance(self.eta(point.gamma))


def factor_information(working: Matrix, moments: Matrix, refine: bool = True) -> tuple[Matrix, bool]:
    """Return the upper Cholesky factor of the columns' cross-products, and whether it needed no ridge."""
    bordered = factor_beside_units(working, moments)
    if bordered is not None:
        return bordered
    information = cross(working, moments, working)
    diagonal = information.diagonal().copy()
    factor, is_exact = ridged_cholesky(information, diagonal)
    if refine and (factor.diagonal() ** 2 < _LOST_DIGITS * diagonal).any():
        # Weights of very different sizes cost digits. Columns that are nearly orthonormal win them back.
        second, is_exact = factor_information(working @ invert_upper(factor), moments, refine=False)
        return second @ factor, is_exact
    return factor, is_exact


def first_point(likelihood: WorkingLikelihood, guess: Array | None) -> Point:
    """Start from a guess at the linear predictor, or if that is far off, walk toward it from a constant mean."""
    problem, basis = likelihood.problem, likelihood.basis
    if guess is None:
        guess = problem.first_guess()
    with np.errstate(all="ignore"):
        gamma = problem.project(basis, guess)
        level = problem.family.link(np.array(problem.centre))
    point = None
    if not likelihood.is_wide or not likelihood.is_surely_above(gamma, problem.deviance(np.full(len(guess), level))):
        point = likelihood.at(gamma)
    if point and point.is_exact and point.decrement <= problem.energy:
        return point
    offset = np.zeros(len(guess)) if problem.offset is None else problem.offset
    for shift in dict.fromkeys((offset.mean(), offset.max(), offset.min())):
        constant = likelihood.at(problem.project(basis, np.nan_to_num(level + offset - shift)))
        if constant:
            return _advance(likelihood, constant, gamma - constant.gamma) or constant
    point = likelihood.at(gamma)
    if point is None:
        raise GlmInteractError(
            f"No coefficients were found that keep the {problem.family.name} mean in range under the "
            f"{problem.family.link.name} link. Keep the intercept, or use the family's usual link."
        )
    return point


def iterate(likelihood: WorkingLikelihood, point: Point) -> Iterator[Point]:
    """Yield each iteration's point, beginning with the one given. Only the last can be `converged`."""
    problem = likelihood.problem
    goal, rounding = _CONVERGED * problem.energy, _ROUNDING * problem.energy
    if problem.family.is_discrete:
        goal = min(goal, _CONVERGED_COUNT * problem.lightest)
    previous = np.inf
    recent: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
    for count in range(MAX_ITERATIONS):
        if point.decrement <= goal or previous / _STALLED < point.decrement <= rounding:
            yield replace(point, converged=True)
            return
        yield point
        following = None
        if recent:
            following = _advance(likelihood, point, _corrected_step(point, recent))
        if following is None:
            following = _advance(likelihood, point, point.step)
        if following is None and point.decrement > rounding:
            return
        if count >= likelihood.plain_steps:
            recent.append((point.gamma, point.gradient))
        previous = point.decrement
        point = following or point


def _advance(likelihood: WorkingLikelihood, point: Point, step: Array) -> Point | None:
    """Halve a step until it stays in range and helps. Return None if it never does."""
    before = likelihood.deviance(point) if likelihood.is_wide else None
    for halvings in range(_MAX_HALVINGS):
        gamma = point.gamma + step / 2**halvings
        if before is not None and likelihood.is_surely_above(gamma, before):
            continue
        trial = likelihood.at(gamma)
        if trial is None:
            continue
        if likelihood.trusts_decrement and trial.decrement < point.decrement / 2:
            return trial
        if before is None:
            before = likelihood.deviance(point)
        rise = likelihood.deviance(trial) - before
        if abs(rise) <= _FLAT * abs(before):  # the deviance cannot tell, so the decrement must
            if trial.decrement < point.decrement:
                return trial
            if halvings > _FLAT_HALVINGS:
                break
        elif rise < 0:
            return trial
    return None


def _corrected_step(point: Point, recent: Sequence[tuple[Array, Array]]) -> Array:
    """Correct the scoring step by the curvature that recent coefficients and scores show, as L-BFGS does."""
    differences = np.diff([*recent, (point.gamma, point.gradient)], axis=0)
    pairs = [(move, -change) for move, change in differences if move @ change < 0]
    gradient, shares = point.gradient, []
    for move, fall in reversed(pairs):
        shares.append(move @ gradient / (move @ fall))
        gradient = gradient - shares[-1] * fall
    step = solve_cholesky(point.cholesky, gradient)
    for (move, fall), share in zip(pairs, reversed(shares), strict=True):
        step += (share - fall @ step / (move @ fall)) * move
    return step
