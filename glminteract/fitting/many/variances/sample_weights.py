"""A weight for each sample, from how far it strays across all responses (Ritchie et al. 2006).

Response g has variance sigma_g^2 / (w_gj * v_j) in sample j. If the sample weights v are right, a sample's
weighted squared residual, over the response's variance, averages 1 - leverage. The excess, summed over the
responses, is the score of the restricted likelihood for log v_j, and Fisher scoring brings it to 0.

Some weights are not determined. A sample without a residual, such as the only one in its cell, is held at 1. Two
replicates have one residual between them, which cannot say whose fault it is, so they share a weight. That still gives
their mean its true variance, which needs only the sum of theirs. For the rest, a few imaginary responses, in which all
samples are equally good, join the real ones.
"""

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.groups import indicators
from glminteract.fitting.many.solving.solver import BatchSolver, Observations

_PRIOR_RESPONSES = 10  # imaginary ones; limma documents the same number
_FEWEST_DF = 2  # with one residual df, a response's own variance takes up all that its residuals say
_LONGEST_STEP = 1.0  # in a log weight; the likelihood is far from quadratic beyond that
_CONVERGED = 1e-5  # a step's gain in likelihood for each observation; limma documents the same tolerance
_ROUNDING = 1e-8  # in a leverage or a correlation, or the length of a unit vector
_MOST_STEPS = 200


def find_judged(responses: Observations) -> Array:
    """Mark the samples that have a residual in some response that takes part."""
    is_judged = np.zeros(len(responses.basis), bool)
    for _, values, solver in responses.chunks():
        takes_part = precisions(solver, solver.solve(values)[2]) > 0
        has_residual = solver.noise.observed - solver.leverages() > _ROUNDING
        is_judged |= (has_residual & takes_part).any(axis=1)
        if is_judged.all():
            break
    if not is_judged.any():
        raise GlmInteractError(
            f"Sample weights need responses with at least {_FEWEST_DF} residual df, and there are none. "
            "Leave sample_weights= out."
        )
    return is_judged


def estimate_sample_weights(basis: Array, values: Array, weights: Array | None, is_judged: Array) -> Array:
    """Return the samples' weights, with geometric mean 1, that multiply any given `weights`."""
    given = np.ones(len(basis)) if weights is None else weights
    directions = _directions(basis, is_judged)
    log_weights = np.zeros(len(basis))
    for _ in range(_MOST_STEPS):
        estimates = np.exp(log_weights)
        responses = Observations(basis, values, given * estimates)
        excess, n_responses = _excess(responses)
        score = -excess - _PRIOR_RESPONSES * (estimates - 1)
        information = n_responses * _information(residual_projector(responses.typical_design))
        information += _PRIOR_RESPONSES * np.diag(np.maximum(estimates, 1))
        step = directions @ np.linalg.solve(directions.T @ information @ directions, directions.T @ score)
        log_weights += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        if score @ step < _CONVERGED * (n_responses + _PRIOR_RESPONSES) * (len(basis) - 1):
            return np.exp(log_weights)
    raise GlmInteractError(
        "The sample weights do not settle, as when one sample copies another. "
        "Remove any such copy, or leave sample_weights= out."
    )


def log_weight_covariance(responses: Observations, correlations: Array, is_judged: Array) -> Array:
    """Return the covariance of the log weights, times the effective number of independent responses.

    It is a sandwich, since the weights were estimated without the samples' `correlations`.
    """
    directions, to_residuals = _directions(responses.basis, is_judged), residual_projector(responses.typical_design)
    prior = _PRIOR_RESPONSES / len(responses.values) * np.eye(len(correlations))
    information = _information(to_residuals) + prior
    bread = directions @ np.linalg.solve(directions.T @ information @ directions, directions.T)
    return 2 * bread @ _information(to_residuals @ correlations @ to_residuals) @ bread


def residual_projector(design: Array) -> Array:
    """Return the matrix that takes values to their least-squares residuals."""
    columns = np.linalg.qr(design)[0]
    return np.eye(len(design)) - columns @ columns.T


def precisions(solver: BatchSolver, squares: Array) -> Array:
    """Return one over each response's variance, or 0 if it takes no part."""
    takes_part = (squares > 0) & (solver.df >= _FEWEST_DF)
    return np.divide(solver.df, squares, out=np.zeros(len(squares)), where=takes_part)


def _excess(responses: Observations) -> tuple[Array, int]:
    """Sum each sample's squared standardised residuals less their expectations, and count the responses."""
    excess, n_responses = np.zeros(len(responses.basis)), 0
    for _, values, solver in responses.chunks():
        _, residuals, squares = solver.solve(values)
        precision = precisions(solver, squares)
        counts = precision > 0
        expected = solver.noise.observed - solver.leverages()
        excess += (solver.noise.weights * residuals**2) @ precision
        excess -= np.broadcast_to(expected, residuals.shape) @ counts
        n_responses += int(counts.sum())
    return excess, n_responses


def _information(residual_covariance: Array) -> Array:
    """Return twice the information that one response has on the log weights, given its own variance."""
    shares = residual_covariance.diagonal()
    return residual_covariance**2 - np.outer(shares, shares) / shares.sum()


def _directions(basis: Array, is_judged: Array) -> Array:
    """Span the changes of the judged samples' log weights that sum to 0, and treat alike those of one residual."""
    # Leaving the others out changes no residual, but may cost the basis some rank.
    to_residuals = residual_projector(linalg.orth(basis[is_judged], _ROUNDING))
    variances = np.maximum(to_residuals.diagonal(), _ROUNDING)
    is_twin = to_residuals**2 > (1 - _ROUNDING) * np.outer(variances, variances)
    np.fill_diagonal(is_twin, True)
    first_twin = is_twin.argmax(axis=1)
    members = indicators(np.unique(first_twin, return_inverse=True)[1])
    directions = np.zeros((len(basis), members.shape[1] - 1))
    directions[is_judged] = (members - members.mean(axis=0))[:, 1:]
    return directions
