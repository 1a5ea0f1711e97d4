"""How much a fit's events would vary if they were independent. Each sum is over the rows of one partition."""

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.glm_fit import GlmFit

_WHOLE = 1e-6  # the rounding of a count that was rebuilt from a proportion
_TINY = np.finfo(float).tiny


def dispersion(fit: GlmFit) -> float:
    """Return Pearson's dispersion as Fletcher (2012) corrects it, so that single events at small means do not raise it.

    It is 1 for a binary response, and at least 1 for any counts.
    """
    pearson, expected, n_fractions = fit.reduce(_dispersion_sums)
    if not pearson > 0:
        return 1.0
    if n_fractions:
        return float(pearson / expected)
    return float(max(pearson / expected, 1))


def event_size(fit: GlmFit) -> float:
    """Return what one event amounts to. Counts may come in clumps, or in any units, which their dispersion shows.

    A success is always one event, so that totals of successes agree with their rows.
    """
    if fit.family.kind == "binomial" and not fit.reduce(_count_fractions):
        return 1.0
    return dispersion(fit)


def _count_fractions(fit: GlmFit) -> int:
    """Count the rows whose events are not a whole number."""
    sample = fit.sample
    events = sample.y * _product(len(sample.y), sample.trials, sample.var_weights)
    return int(np.count_nonzero(np.abs(events - np.rint(events)) > _WHOLE * np.minimum(events, 1)))


def _dispersion_sums(fit: GlmFit) -> Array:
    sample, family = fit.sample, fit.family
    eta, kept = fit.solution.by_row()
    y, mean = sample.y[kept], family.link.inverse(eta[kept])[0]
    standing = _product(len(eta), sample.freq_weights, sample.sampling_weights)[kept]
    precision = _product(len(eta), sample.trials, sample.var_weights)[kept]
    residuals = y - mean
    scaled = standing * residuals / np.maximum(family.variance(mean), _TINY)
    expected = standing.sum() + np.sum(scaled * family.variance_slope(mean))
    return np.array([scaled @ (precision * residuals), expected, _count_fractions(fit)])


def _product(count: int, *factors: Array | None) -> Array:
    product = np.ones(count)
    for factor in factors:
        if factor is not None:
            product *= factor
    return product


def slot_information(fit: GlmFit) -> Array:
    """Return each slot's information, which is 0 if it is separated."""
    solution = fit.solution
    return fit.family.working(solution.eta, solution.problem.y, solution.problem.weights)[0]


def cumulants(fit: GlmFit) -> tuple[Array, Array]:
    """Return the variance of each slot's score, and its fourth cumulant if events are rare, for events of size 1."""
    sample, problem = fit.sample, fit.problem
    second = fourth = slot_information(fit)
    if not fit.family.is_canonical:
        mean, slope = fit.family.link.inverse(fit.solution.eta)
        fourth = second * np.square(slope / np.maximum(fit.family.variance(mean), _TINY))
    if sample.sampling_weights is None:
        return second, fourth
    # The information holds a row's weight once. Rows that share a slot have it in these proportions.
    shares = _product(len(sample.y), sample.weights)
    if problem.folded is not None:
        shares *= np.exp(problem.folded)
    total, first, third = (problem.cells.total(shares * sample.sampling_weights**power) for power in (0, 1, 3))
    total = np.maximum(total, _TINY)
    return second * (first / total), fourth * (third / total)
