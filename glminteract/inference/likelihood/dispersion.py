"""Errors for counts whose variance is in doubt."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.shape import LEAST_ALPHA, fitted_counts
from glminteract.fitting.solving.solver import solve

_HARMLESS = 1.1  # a dispersion below this leaves a 5% test below 6.2%
_DOUBT = 0.1  # a test at 5% would miss too many dispersions near 1.5 in small samples

# A negative binomial sample is large if it has this many residual df, in all and for each coefficient.
_ENOUGH_DF, _ENOUGH_DF_EACH = 200, 30
_MOST_ALPHA = 1e4  # the most that is searched: nearly every count is then 0
_POISSON_ALPHA = 1e-6  # the least that is searched: below it, log-gamma loses the digits that tell two apart
_AT_POISSON = 10 * _POISSON_ALPHA  # a search that ends below this has run into that limit
_LOG_ALPHA_TOLERANCE = 1e-6  # more digits than any error is read to


def is_overdispersed(fit: GlmFit) -> bool:
    """Tell whether the residuals of a Poisson or grouped binomial fit cast doubt on a dispersion of 1."""
    return fit.diagnose().is_overdispersed(_HARMLESS, _DOUBT)


def is_small(fit: GlmFit) -> bool:
    """Tell whether a negative binomial's shape is too biased and uncertain to be taken as known."""
    return 0 < fit.regular_df < max(_ENOUGH_DF, _ENOUGH_DF_EACH * fit.solution.active.rank)


def with_adjusted_shape(fit: GlmFit) -> GlmFit:
    """Refit with the shape that maximizes the likelihood less half the log of det I (Cox and Reid 1987).

    As for a normal variance, the adjustment gives back the df that the coefficients used up.
    """
    solution = fit.solution
    y, mean, weights = fitted_counts(fit.sample, solution)

    def loss(log_alpha: float) -> float:
        alpha = np.exp(log_alpha)
        gammas = special.gammaln(y + 1 / alpha) - special.gammaln(1 / alpha)
        height = weights @ (gammas + y * log_alpha - (y + 1 / alpha) * np.log1p(alpha * mean))
        problem = replace(solution.problem, family=fit.family.with_shape(alpha))
        _, factor = replace(solution, problem=problem).expand(solution.active.working)
        return float(np.log(factor.diagonal()).sum() - height)

    ends = np.log([_POISSON_ALPHA, _MOST_ALPHA])
    alpha = float(np.exp(optimize.minimize_scalar(loss, bounds=ends, options={"xatol": _LOG_ALPHA_TOLERANCE}).x))
    if alpha < _AT_POISSON:
        alpha = LEAST_ALPHA
    problem = replace(fit.problem, family=fit.family.with_shape(alpha))
    matrix = problem.cells.matrix(fit.rows.design.blocks)
    return replace(fit, problem=problem, solution=solve(problem, matrix))
