"""Fisher scoring on a design held by cells: the one solver behind every fit and refit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix
from glminteract.diagnostics.rank import Basis, find_basis, invert_upper, restrict, solve_cholesky
from glminteract.diagnostics.separation import Separation, describe_separation, find_separated
from glminteract.errors import GlmInteractError
from glminteract.fitting.families import Family
from glminteract.fitting.sample import Sample
from glminteract.formulas.design import DesignSpec
from glminteract.formulas.layout import Layout, cross

MAX_ITERATIONS = 200
# Stop when the next step would change the means by about the square root of this, relatively.
TOLERANCE = 1e-19


def _inside(y: Array, family: Family) -> Array:
    """Move responses a hair off any bound that the link can reach: a barrier that keeps the maximum inside."""
    for bound in family.finite_bounds:
        y = np.where(y == bound, bound + 1e-9 * (y.mean() - bound), y)
    return y


@dataclass(frozen=True)
class Problem:
    """A sample, moved into the slots of a layout."""

    layout: Layout
    family: Family
    y: Array
    weights: Array
    offset: Array | None
    folded: Array | None = None  # the part of each row's offset that went into the weights
    sides: Array | None = None  # marks the slots that are set aside as separated

    @classmethod
    def of(cls, design: DesignSpec, family: Family, sample: Sample) -> "Problem":
        y, weights, offset = _inside(sample.y, family), sample.weights, sample.offset
        # An exposure is a weight on a Poisson rate, so such rows can still be merged by cell.
        is_rate = (
            offset is not None
            and (family.kind, family.link.name) == ("poisson", "log")
            and np.ptp(offset) < 20
        )
        layout = Layout(design, weights, collapse=offset is None or is_rate)
        if not layout.is_collapsed:
            return cls(
                layout,
                family,
                layout.pick(y),
                layout.weights,
                None if offset is None else layout.pick(offset),
            )
        totals, exposure = layout.total(y if weights is None else y * weights), layout.weights
        folded = None
        if offset is not None:
            folded = offset - offset.max()
            exposure = layout.total(np.exp(folded) * (1 if weights is None else weights))
            offset = np.full(len(totals), offset.max())
        return cls(layout, family, totals / np.where(exposure > 0, exposure, 1), exposure, offset, folded)

    def predictor(self, matrix: Matrix, coefficients: Array) -> Array:
        eta = self.layout.times(matrix @ coefficients)
        if self.offset is not None:
            eta += self.offset
        if self.sides is not None:  # any value in range will do for a slot without weight
            eta[self.sides != 0] = self.family.link(np.array(0.5))
        return eta

    def project(self, basis: Basis, eta: Array) -> Array:
        """Return the coefficients that come closest to a linear predictor."""
        target = self.weights * (eta if self.offset is None else eta - self.offset)
        return solve_cholesky(basis.cholesky, basis.working.T @ self.layout.sums(target))

    @cached_property
    def lightest(self) -> float:
        """The least weight of any slot that has one."""
        return (
            float(self.weights[self.weights > 0].min(initial=np.inf))
            if self.layout.is_weighted or self.folded is not None
            else 1.0
        )

    @cached_property
    def centre(self) -> float:
        """The overall mean, moved just inside the link's range."""
        total = self.weights.sum()
        mean = self.y @ self.weights / max(total, 1e-300)
        if self.family.is_discrete or any(self.family.escapes):
            return (
                float((mean * total + 0.25) / (total + 0.5))
                if not 0 < mean < self.family.bounds[1]
                else float(mean)
            )
        return float(mean if self.family.link.name == "identity" or mean > 0 else np.abs(self.y).mean())

    def first_guess(self) -> tuple[Array, float]:
        """Linearize the link around each cell's mean. Also return the signal's energy, the unit of convergence."""
        part, family = self.layout.panels, self.family
        totals, sums = part.totals(self.weights), part.totals(self.y * self.weights)
        prior = 0.1 * (self.weights.max() or 1)
        means = (sums + prior * self.centre) / (totals + prior)
        with np.errstate(all="ignore"):
            eta = family.link(means)
            slope = family.link.inverse(eta)[1]
            guess = part.spread(1 / slope)
            guess *= self.y
            guess += part.spread(eta - means / slope)
            energy = totals @ (
                np.minimum(np.abs(means), family.bounds[1] - means) ** 2 / family.variance(means)
            )
        if family.kind == "gaussian":
            energy = (self.weights * self.y) @ self.y
        if self.offset is not None:  # the cell's mean already holds its average offset
            guess += self.offset - part.spread(
                part.totals(self.weights * self.offset) / np.maximum(totals, 1e-300)
            )
        return guess, float(energy)


@dataclass(frozen=True)
class _Point:
    """The coefficients of one iteration, with the scoring step from them."""

    gamma: Array
    eta: Array
    cholesky: Array
    step: Array
    decrement: float  # the fall in deviance that the step promises
    slack: float  # how near any mean comes to a bound at which it could be separated
    is_exact: bool  # false if the information was too singular to factor as it stood


def _evaluate(problem: Problem, basis: Basis, gamma: Array) -> _Point | None:
    """Return None where a mean is out of range."""
    eta, family, layout = problem.predictor(basis.working, gamma), problem.family, problem.layout
    information, score, least, greatest = family.working(eta, problem.y, problem.weights)
    if not family.allows(least, greatest):
        return None
    with np.errstate(all="ignore"):
        gram = cross(basis.working, layout.moments(information), basis.working)
        if not np.isfinite(diagonal := gram.diagonal().copy()).all():
            return None
        cholesky, failed = linalg.lapack.dpotrf(gram.T, clean=True) if basis.rank else (gram, 0)
        if failed:
            gram[np.diag_indices_from(gram)] += 1e-10 * diagonal + 1e-300
            cholesky = linalg.lapack.dpotrf(gram.T, clean=True)[0]
        gradient = basis.working.T @ layout.sums(score)
        step = solve_cholesky(cholesky, gradient)
        decrement = float(step @ gradient)
    slack = min(least if family.escapes[0] else np.inf, 1 - greatest if family.escapes[1] else np.inf)
    return (
        _Point(gamma, eta, cholesky, step, decrement, slack, not failed) if np.isfinite(decrement) else None
    )


def _descend(problem: Problem, basis: Basis, point: _Point, step: Array) -> _Point | None:
    """Halve a step until it stays in range and helps. The deviance is computed only when in doubt."""
    before = None
    for halvings in range(60):
        trial = _evaluate(problem, basis, point.gamma + step / 2**halvings)
        if trial is None:
            continue
        if trial.decrement < point.decrement / 2:
            return trial
        before = before or problem.family.deviance(point.eta, problem.y, problem.weights)
        after = problem.family.deviance(trial.eta, problem.y, problem.weights)
        if abs(after - before) <= 1e-13 * abs(before):  # flat to rounding, so the decrement decides
            if trial.decrement < point.decrement:
                return trial
            if halvings > 3:
                break
        elif after < before:
            return trial
    return None


def _start(problem: Problem, basis: Basis, guess: Array, energy: float) -> _Point:
    """Start from the guess, or if that is far off, walk toward it from a constant mean."""
    gamma = problem.project(basis, guess) if np.isfinite(guess.sum()) else None
    point = None if gamma is None else _evaluate(problem, basis, gamma)
    if point and point.is_exact and point.decrement <= energy:
        return point
    with np.errstate(all="ignore"):
        constant = np.full(len(guess), problem.family.link(np.array(problem.centre)))
    offset = np.zeros(1) if problem.offset is None else problem.offset
    for level in (offset.mean(), offset.max(), offset.min()):
        if safe := _evaluate(
            problem, basis, problem.project(basis, np.nan_to_num(constant + offset - level))
        ):
            return (gamma is not None and _descend(problem, basis, safe, gamma - safe.gamma)) or safe
    if point:
        return point
    raise GlmInteractError(
        f"No coefficients were found that keep the {problem.family.name} mean in range under the "
        f"{problem.family.link.name} link. Keep the intercept, or use the family's usual link."
    )


def _iterate(problem: Problem, basis: Basis, start: Array | None) -> Iterator[tuple[_Point, bool]]:
    """Yield each iteration's point, and whether it has converged."""
    guess, energy = problem.first_guess()
    point: _Point | None = _start(problem, basis, guess if start is None else start, energy)
    del guess
    previous = np.inf
    for _ in range(MAX_ITERATIONS):
        if point is None:
            return
        at_rounding = previous / 1.05 < point.decrement <= 1e-14 * energy
        converged = point.decrement <= TOLERANCE * energy or at_rounding
        yield point, converged
        if converged:
            return
        previous, stuck, point = point.decrement, point, _descend(problem, basis, point, point.step)
        if point is None and stuck.decrement <= 1e-14 * energy:
            yield stuck, True


@dataclass(frozen=True)
class Solution:
    """The maximum of the likelihood, or under separation its limit."""

    problem: Problem  # without weight on separated slots
    basis: Basis  # of the whole design
    rest: Basis | None  # of `basis.working` on the slots that are not separated
    gamma: Array
    cholesky: Array  # of the information about `gamma`
    separation: Separation | None
    converged: bool
    iterations: int

    @property
    def active(self) -> Basis:
        return self.rest or self.basis

    def to_columns(self, values: Array) -> Array:
        return self.basis.to_columns(self.rest.to_columns(values) if self.rest else values)

    @cached_property
    def coefficients(self) -> Array:
        return self.to_columns(self.gamma)

    @cached_property
    def whitener(self) -> Array:
        """The matrix that turns the working columns into ones of unit information."""
        return invert_upper(self.cholesky)

    @property
    def eta(self) -> Array:
        """The linear predictor of each slot."""
        return self.problem.predictor(self.active.working, self.gamma)

    def by_row(self) -> tuple[Array, Array | slice]:
        """Return the linear predictor of each row, and the rows that are not separated."""
        problem, slots = self.problem, self.problem.layout.slot_of_row
        eta = self.eta[slots] if problem.folded is None else self.eta[slots] + problem.folded
        return eta, slice(None) if problem.sides is None else problem.sides[slots] == 0

    @cached_property
    def deviance(self) -> float:
        """The deviance, up to a constant that all models of one problem share."""
        return self.problem.family.deviance(self.eta, self.problem.y, self.problem.weights)


def solve(problem: Problem, matrix: Matrix, start: Array | None = None) -> Solution:
    """Fit the columns S `matrix`, setting separated rows aside as they show themselves."""
    layout, iterations = problem.layout, 0
    whole = basis = find_basis(layout, matrix, problem.weights)
    lightest = problem.lightest
    while True:
        found, cleared = None, False
        for count, (point, converged) in enumerate(_iterate(problem, basis, start), start=1):
            # Under separation the decrement is at least the smallest squared Pearson residual.
            cleared = (
                cleared
                or (point.is_exact and point.decrement < 1e-3 * lightest * min(point.slack, 1))
                or point.slack == np.inf
            )
            if (
                not cleared
                and (converged or count % 8 == 0)
                and (found := _separated(problem, basis, point)).any()
            ):
                break
        else:
            found = None if cleared or converged else _separated(problem, basis, point)
        iterations += count
        if found is None or not found.any():
            break
        sides = found if problem.sides is None else problem.sides + found
        problem = replace(problem, weights=problem.weights * (sides == 0), sides=sides)
        basis, start = restrict(layout, whole, problem.weights), point.eta
    rest = None if problem.sides is None else basis
    separation = None if problem.sides is None else describe_separation(layout, whole, basis, problem.sides)
    # The last step is far inside the tolerance, but could cross a bound that a mean is pressed against.
    gamma = point.gamma + point.step * (converged and not problem.family.finite_bounds)
    return Solution(
        problem, whole, rest, gamma, point.cholesky, separation, converged and point.is_exact, iterations
    )


def _separated(problem: Problem, basis: Basis, point: _Point) -> Array:
    """Test the rows at a bound whose residual has all but vanished."""
    below, above = problem.family.escapes
    sides = (below * (problem.y == 0) + above * (problem.y == 1)).astype(np.int8)
    residuals = problem.family.pearson(point.eta, problem.y, problem.weights)
    suspects = sides * (
        (problem.weights > 0) & (residuals <= max(100 * point.decrement, 1e-6 * problem.lightest))
    )
    return find_separated(problem.layout, basis, problem.weights, suspects)
