"""How much a fit's events would vary if they were independent. Each sum is over the rows of one partition."""

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.families import TINY
from glminteract.fitting.glm_fit import GlmFit

_WHOLE = 1e-6  # the rounding of a count that was rebuilt from a proportion
_KEPT = 0.4  # at 0.25, a test of 8 rows against 60 at a risk of 0.8 rejects 9% of true nulls, and here 3%
_TRACE = 1e-9  # of the information, which leaves a direction without events some variance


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
    events = fit.sample.y * fit.sample.precisions()
    return int(np.count_nonzero(np.abs(events - np.rint(events)) > _WHOLE * np.minimum(events, 1)))


def _dispersion_sums(fit: GlmFit) -> Array:
    """Return Pearson's chi-square, Fletcher's divisor of it, and the count of fractions."""
    sample, family = fit.sample, fit.family
    eta, kept = fit.solution.by_row()
    y, mean = sample.y[kept], family.link.inverse(eta[kept])[0]
    multiplicity, precision = sample.multiplicities()[kept], sample.precisions()[kept]
    residuals = y - mean
    scaled = multiplicity * residuals / family.variance(mean)
    expected = multiplicity.sum() + np.sum(scaled * family.variance_slope(mean))
    return np.array([scaled @ (precision * residuals), expected, _count_fractions(fit)])


def overall_risk(fit: GlmFit) -> float | None:
    """Return the mean of a 0/1 response that has a count's family, as in modified Poisson regression."""
    if fit.family.kind == "binomial" or fit.sample.offset is not None:
        return None
    n_others, events, total = fit.reduce(_risk_sums)
    if n_others:
        return None
    return float(events / total)


def _risk_sums(fit: GlmFit) -> Array:
    y, weights = fit.sample.y, fit.sample.weights_or_ones()
    return np.array([np.count_nonzero((y != 0) & (y != 1)), weights @ y, weights.sum()])


def cumulants_at(fit: GlmFit, risk: float | None) -> tuple[Array, Array]:
    """Return the `cumulants`, with a 0/1 response's own variance if it has an `overall_risk`.

    That is 1 - mean of a count's. A cell of events alone keeps a part of the overall share, or it would have none.
    """
    second, fourth = cumulants(fit)
    if risk is None:
        return second, fourth
    share = np.maximum(1 - fit.family.link.inverse(fit.solution.eta)[0], _KEPT * (1 - risk) + _TRACE)
    return second * share, fourth * share


def cumulants(fit: GlmFit) -> tuple[Array, Array]:
    """Return the variance of each slot's score, and its fourth cumulant if events are rare, for events of size 1."""
    if fit.sample.sampling_weights is not None:
        return _weighted_cumulants(fit, fit.sample.sampling_weights)
    second = fit.solution.slot_information()
    if fit.family.is_canonical:
        return second, second
    mean, slope = fit.family.link.inverse(fit.solution.eta)
    return second, second * np.square(slope / fit.family.variance(mean))


def _weighted_cumulants(fit: GlmFit, weights: Array) -> tuple[Array, Array]:
    """Sum over the events and non-events that were seen, each with its own weight.

    Weights may depend on the outcome, as in a case-control study. A heavy non-event then tells nothing of what an event
    would weigh, so the fitted means cannot stand for the outcomes here.
    """
    sample, family, cells = fit.sample, fit.family, fit.problem.cells
    eta, kept = fit.solution.by_row()
    y, (mean, slope) = sample.y[kept], family.link.inverse(eta[kept])
    variance = family.variance(mean)
    if family.kind == "binomial":
        of_event, of_other = np.square(1 - mean), np.square(mean)
        second = y * of_event + (1 - y) * of_other
        fourth = (y * of_event**2 + (1 - y) * of_other**2) / (1 - 3 * variance)  # so that both have one expectation
    else:
        second = fourth = y * variance / np.maximum(mean, TINY)
    counts = sample.precisions()[kept]
    squares = np.square(weights[kept] * slope / variance)
    by_row = np.zeros((2, len(eta)))
    by_row[0, kept], by_row[1, kept] = counts * squares * second, counts * squares**2 * fourth
    trace = _TRACE * weights.min() * fit.solution.slot_information()
    return cells.total(by_row[0]) + trace, cells.total(by_row[1])
