"""The negative binomial's shape, by maximum likelihood."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize, special

from glminteract.arrays import Array, Matrix
from glminteract.fitting.problem import Problem
from glminteract.fitting.sample import Sample
from glminteract.fitting.solver import Solution, solve

# The smallest alpha, where the variance is mean + alpha * mean^2. It stands for the Poisson limit.
LEAST_ALPHA = 1e-8


def solve_with_shape(problem: Problem, matrix: Matrix, sample: Sample) -> Solution:
    """Alternate between the coefficients and alpha, which are nearly orthogonal."""
    alpha, start = LEAST_ALPHA, None
    for _ in range(50):
        solution = solve(replace(problem, family=problem.family.with_shape(alpha)), matrix, start)
        eta, rows = solution.by_row()
        weights = np.ones(len(eta)) if sample.weights is None else sample.weights
        previous, alpha = (
            alpha,
            _best_alpha(sample.y[rows], problem.family.link.inverse(eta[rows])[0], weights[rows], alpha),
        )
        if abs(alpha - previous) <= 1e-9 * (alpha + 1e-3):
            return solution
        start = solution.eta
    return replace(solution, converged=False)


def _best_alpha(y: Array, mean: Array, weights: Array, near: float) -> float:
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

    centre, width = (np.log(near), 0.01) if near > LEAST_ALPHA else (np.log(excess / (weights @ mean**2)), 0.5)
    while score(centre - width) * score(centre + width) > 0:
        if width > 20:
            return LEAST_ALPHA
        width *= 4
    return max(float(np.exp(optimize.brentq(score, centre - width, centre + width, xtol=1e-11))), LEAST_ALPHA)
