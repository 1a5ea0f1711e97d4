"""Fisher scoring with step halving."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis, invert_upper, solve_cholesky
from glminteract.cells.cells import cross
from glminteract.errors import GlmInteractError
from glminteract.fitting.problem import Problem

MAX_ITERATIONS = 200
_PATIENCE = 16  # plain steps, in which separation shows itself
# In units of the problem's energy: the means would change by about the square root of these, relatively.
_TOLERANCE, _ROUNDING = 1e-19, 1e-14


@dataclass(frozen=True)
class Point:
    """The coefficients of one iteration, with the scoring step from them."""

    gamma: Array
    eta: Array
    cholesky: Array  # of the information
    step: Array
    decrement: float  # the fall in deviance that the step promises
    slack: float  # a bound on the squared Pearson residual of any row that could be separated
    is_exact: bool  # false if the information was too singular to factor
    converged: bool = False

    @property
    def gradient(self) -> Array:
        return self.cholesky.T @ (self.cholesky @ self.step)


def _newton(working: Matrix, moments: Matrix, sums: Array, refine: bool = True) -> tuple[Array, Array, float, bool]:
    """Solve the scoring equations. Return the information's factor, the step, its decrement, and if it is exact."""
    gram = cross(working, moments, working)
    diagonal = gram.diagonal().copy()
    cholesky, failed = linalg.lapack.dpotrf(gram.T, clean=True) if len(gram) else (gram, 0)
    if failed:
        gram[np.diag_indices_from(gram)] += 1e-12 * diagonal + 1e-300
        cholesky = linalg.lapack.dpotrf(gram.T, clean=True)[0]
    if refine and (cholesky.diagonal() ** 2 < 1e-7 * diagonal).any():
        # Weights of very different sizes cost digits. Columns that are nearly orthonormal win them back.
        whitener = invert_upper(cholesky)
        second, step, decrement, is_exact = _newton(working @ whitener, moments, sums, refine=False)
        return second @ cholesky, whitener @ step, decrement, is_exact
    gradient = working.T @ sums
    step = solve_cholesky(cholesky, gradient)
    return cholesky, step, float(step @ gradient), not failed


def _evaluate(problem: Problem, basis: Basis, gamma: Array) -> Point | None:
    """Return None where a mean is out of range."""
    family, cells = problem.family, problem.cells
    with np.errstate(all="ignore"):
        eta = problem.predictor(basis.working, gamma)
        information, score, least, greatest = family.working(eta, problem.y, problem.weights)
        if not family.allows(least, greatest):
            return None
        moments = cells.moments(information)
        if not np.isfinite(moments.diagonal()).all():
            return None
        cholesky, step, decrement, is_exact = _newton(basis.working, moments, cells.sums(score))
    power = 2 if family.kind == "gaussian" else 1  # of a mean, in the squared Pearson residual of a zero
    slack = min(min(least, 1) ** power if family.escapes[0] else np.inf, 1 - greatest if family.escapes[1] else np.inf)
    return Point(gamma, eta, cholesky, step, decrement, slack, is_exact) if np.isfinite(decrement) else None


def _descend(problem: Problem, basis: Basis, point: Point, step: Array) -> Point | None:
    """Halve a step until it stays in range and helps. The deviance is computed only when in doubt."""
    before = None
    for halvings in range(60):
        trial = _evaluate(problem, basis, point.gamma + step / 2**halvings)
        if trial is None:
            continue
        if trial.decrement < point.decrement / 2:
            return trial
        before = before or problem.deviance(point.eta)
        rise = problem.deviance(trial.eta) - before
        is_flat = abs(rise) <= 1e-13 * abs(before)  # to rounding, so the decrement must decide
        if trial.decrement < point.decrement if is_flat else rise < 0:
            return trial
        if is_flat and halvings > 3:
            break
    return None


def _quasi_newton(point: Point, recent: Sequence[tuple[Array, Array]]) -> Array:
    """Correct the scoring step by the curvature that recent coefficients and gradients show, as L-BFGS does."""
    moves = np.diff([*recent, (point.gamma, point.gradient)], axis=0)
    pairs = [(move, -change) for move, change in moves if move @ change < 0]
    gradient, shares = point.gradient, []
    for move, change in reversed(pairs):
        shares.append(move @ gradient / (move @ change))
        gradient = gradient - shares[-1] * change
    step = solve_cholesky(point.cholesky, gradient)
    for (move, change), share in zip(pairs, reversed(shares), strict=True):
        step += (share - change @ step / (move @ change)) * move
    return step


def _start(problem: Problem, basis: Basis, guess: Array) -> Point:
    """Start from the guess, or if that is far off, walk toward it from a constant mean."""
    with np.errstate(all="ignore"):
        gamma, level = problem.project(basis, guess), problem.family.link(np.array(problem.centre))
    point = _evaluate(problem, basis, gamma)
    if point and point.is_exact and point.decrement <= problem.energy:
        return point
    offset = np.zeros(len(guess)) if problem.offset is None else problem.offset
    for shift in dict.fromkeys((offset.mean(), offset.max(), offset.min())):
        if safe := _evaluate(problem, basis, problem.project(basis, np.nan_to_num(level + offset - shift))):
            return _descend(problem, basis, safe, gamma - safe.gamma) or safe
    if point is None:
        raise GlmInteractError(
            f"No coefficients were found that keep the {problem.family.name} mean in range under the "
            f"{problem.family.link.name} link. Keep the intercept, or use the family's usual link."
        )
    return point


def iterate(problem: Problem, basis: Basis, start: Array | None) -> Iterator[Point]:
    """Yield each iteration's point, from the linear predictor `start` if one is given."""
    point = _start(problem, basis, problem.first_guess() if start is None else start)
    goal, rounding = _TOLERANCE * problem.energy, _ROUNDING * problem.energy
    if problem.family.is_discrete:  # small counts must converge too, beside huge ones
        goal = min(goal, 1e-12 * problem.lightest)
    previous, recent = np.inf, deque[tuple[Array, Array]](maxlen=8)
    for count in range(MAX_ITERATIONS):
        if point.decrement <= goal or previous / 1.05 < point.decrement <= rounding:
            yield replace(point, converged=True)
            return
        yield point
        # Scoring crawls where the expected information is far from the observed, as in a poorly fitting model.
        leap = _descend(problem, basis, point, _quasi_newton(point, recent)) if recent else None
        following = leap or _descend(problem, basis, point, point.step)
        if count >= _PATIENCE:
            recent.append((point.gamma, point.gradient))
        if following is None and point.decrement > rounding:
            return
        previous, point = point.decrement, following or point
