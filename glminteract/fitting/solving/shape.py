"""The negative binomial's shape, by maximum likelihood."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
import pandas as pd
from scipy import optimize, special

from glminteract.arrays import Array, Matrix
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.solving.problem import Problem
from glminteract.fitting.solving.solver import Solution, solve

# The smallest alpha, where the variance is mean + alpha * mean^2. It stands for the Poisson limit.
LEAST_ALPHA = 1e-8

_MAX_ROUNDS = 50  # each gains a digit or more, since alpha and the coefficients are nearly orthogonal
_CONVERGED = 1e-9  # a relative change in alpha, as close as the coefficients come
_NEGLIGIBLE_ALPHA = 1e-3  # below this the change is judged absolutely, since the variance hardly feels it
_ROOT_TOLERANCE = 1e-11  # in log alpha, well inside `_CONVERGED`
# Half-widths of a bracket in log alpha: around the last round's, around the moment estimate, and at most.
_NEAR, _ROUGH, _WIDEST = 0.01, 0.5, 20


def solve_with_shape(problem: Problem, matrix: Matrix, sample: Sample) -> Solution:
    """Alternate between the coefficients and alpha, which are nearly orthogonal."""
    alpha, start = LEAST_ALPHA, None
    for _ in range(_MAX_ROUNDS):
        solution = solve(replace(problem, family=problem.family.with_shape(alpha)), matrix, start)
        previous, alpha = alpha, _best_alpha(*fitted_counts(sample, solution), alpha)
        if abs(alpha - previous) <= _CONVERGED * (alpha + _NEGLIGIBLE_ALPHA):
            return solution
        start = solution.eta
    return replace(solution, converged=False)


@singledispatch
def fitted_counts(sample: Sample, solution: Solution) -> tuple[Array, Array, Array]:
    """Return the count, the fitted mean and the weight of each row that is not separated."""
    eta, rows = solution.by_row()
    return sample.y[rows], solution.problem.family.link.inverse(eta[rows])[0], sample.weights_or_ones()[rows]


def _best_alpha(y: Array, mean: Array, weights: Array, near: float) -> float:
    """Maximize the likelihood over alpha, with the means held."""
    excess = weights @ ((y - mean) ** 2 - y)
    if excess <= 0:
        return LEAST_ALPHA
    codes, counts = pd.factorize(y)
    frequency = np.bincount(codes, weights)

    def score(log_alpha: float) -> float:
        """Differentiate the log-likelihood by the size, 1 / alpha. It is negative below the best alpha."""
        size = np.exp(-log_alpha)
        gammas = frequency @ (special.digamma(counts + size) - special.digamma(size))
        return float(gammas + weights @ ((mean - y) / (size + mean) - np.log1p(mean / size)))

    if near > LEAST_ALPHA:
        centre, width = np.log(near), _NEAR
    else:
        centre, width = np.log(excess / (weights @ mean**2)), _ROUGH
    while score(centre - width) * score(centre + width) > 0:
        if width > _WIDEST:
            return LEAST_ALPHA
        width *= 4
    log_alpha = optimize.brentq(score, centre - width, centre + width, xtol=_ROOT_TOLERANCE)
    return max(float(np.exp(log_alpha)), LEAST_ALPHA)
