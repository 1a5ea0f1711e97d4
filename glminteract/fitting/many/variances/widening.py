"""How much wider the errors are because the sample weights were estimated.

Independent responses give the weights almost exactly. Genes move together, so thousands of them may say no more than
twenty independent ones would, and the weights then follow the noise that the genes share. That makes the estimates
vary more, and their apparent variances smaller, each by the same share to first order (Kackar and Harville 1984;
Kenward and Roger 1997). In a response's whitened design U, with orthonormal columns, that share is

    L = U' K U,  with K = C * M

where C is the covariance of the log weights, M projects on the residuals, and * multiplies entry by entry. So the
root of the response's covariance is multiplied by I + L.

C is what one response would give, over the effective number of independent responses. That number is read from the
products of two samples' standardised residuals, averaged over the responses: the fewer there are, the further these
stray from M. What poor samples could cause is set aside, and the rest is noise that the responses share.

First order is not enough where one factor rules the noise, as when a batch is missing from the formula. The weights
then take one batch for good and the other for poor, and hide much of the factor. So the number is also read before the
weights, as k, and the one after them is multiplied by (1 - 2 / k)^2. One such factor is exact for large cells, whose
errors grow by k / (k - 2). The other, for what the weights hide, comes from simulation.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.solving.noise import Noise
from glminteract.fitting.many.solving.solver import BatchSolver, Observations
from glminteract.fitting.many.variances.sample_weights import log_weight_covariance, precisions, residual_projector

_NO_INFORMATION = 1e-9  # M * M has eigenvalues up to 1, so a smaller one is rounding error
_NO_STRAYS = 1e-12  # a sum of squares that is found by subtraction can round to 0 or below
_LEAST_DISCOUNT = 0.2  # keeps the errors finite where the genes move as one


def widen(root: Array, responses: Observations, sample_weights: Array, is_judged: Array) -> Array:
    """Widen the roots of the responses' covariances, which are laid out as a `BatchFit` has them."""
    kernel = _kernel(responses, is_judged) / _effective_number(responses, sample_weights)
    if responses.shared:
        return _widen_chunk(root, responses.shared, kernel)
    return np.dstack([_widen_chunk(root[..., rows], solver, kernel) for rows, _, solver in responses.chunks()])


def _widen_chunk(root: Array, solver: BatchSolver, kernel: Array) -> Array:
    design, own_root = solver.noise.whiten(solver.basis), np.moveaxis(solver.root, 2, 0)
    covariance = own_root @ own_root.swapaxes(1, 2)
    share = covariance @ (design.swapaxes(1, 2) @ kernel @ design)  # L, in the coordinates of the basis
    return root + np.moveaxis(share @ np.moveaxis(root, 2, 0), 0, 2)


def _correlations(responses: Observations, power: float) -> Array:
    """Return a power of the samples' correlation matrix."""
    n_samples = len(responses.basis)
    noise = Noise(np.ones((n_samples, 1)), responses.members, responses.correlation)
    return noise.correlate(np.eye(n_samples), power)


def _kernel(responses: Observations, is_judged: Array) -> Array:
    """Return K for a typical response, if it alone had given the weights."""
    covariance = log_weight_covariance(responses, _correlations(responses, 1), is_judged)
    colouring, whitening = _correlations(responses, 0.5), _correlations(responses, -0.5)
    to_residuals = residual_projector(whitening @ responses.typical_design)

    # The weights stand on both sides of the inverse correlation matrix, so a change in them acts half from each.
    # Without blocks the four terms are all C * M.
    halves = [(colouring, whitening), (whitening, colouring)]
    kernel = np.zeros(covariance.shape)
    for (outer_left, inner_left), (outer_right, inner_right) in product(halves, repeat=2):
        kernel += outer_left @ (covariance * (inner_left @ to_residuals @ inner_right)) @ outer_right
    return kernel / 4


def _effective_number(responses: Observations, sample_weights: Array) -> float:
    """Count the independent responses that would give the weights as precisely as these do."""
    unweighted = replace(responses, weights=responses.weights / sample_weights)
    after, before = _count_independent(responses), _count_independent(unweighted)
    if after is None or before is None:
        # The weights can fit any shared noise, so none is left to see. All their spread may be such noise.
        return _count_from(np.sum(_stray_products(unweighted) ** 2), responses, n_fitted=1)
    return after * max(1 - 2 / before, _LEAST_DISCOUNT) ** 2


def _count_independent(responses: Observations) -> float | None:
    """Count from the part of the stray products that no poor samples could cause, if there is such a part."""
    whitening = _correlations(responses, -0.5)
    traces = residual_projector(whitening @ responses.typical_design) @ whitening  # of each sample, in the residuals
    strays = _stray_products(responses)
    along = np.sum(traces * (strays @ traces), axis=0)
    sizes, _, n_fitted, _ = np.linalg.lstsq((traces.T @ traces) ** 2, along, rcond=_NO_INFORMATION)
    if n_fitted == _count_products(responses):
        return None
    return _count_from(np.sum(strays**2) - sizes @ along, responses, int(n_fitted))


def _count_products(responses: Observations) -> int:
    """Count the products of residuals that are free to vary."""
    return responses.df * (responses.df + 1) // 2


def _count_from(squares: float, responses: Observations, n_fitted: int) -> float:
    """Count the independent responses whose stray products would be expected to have this sum of squares."""
    of_one = 2 * responses.df / (responses.df + 2) * (_count_products(responses) - n_fitted)
    return of_one / max(squares, _NO_STRAYS)


def _stray_products(responses: Observations) -> Array:
    """Average the products of each two samples' standardised residuals, less their expectations."""
    n_samples = len(responses.basis)
    excess, n_complete = np.zeros((n_samples, n_samples)), 0.0
    for _, values, solver in responses.chunks():
        noise = solver.noise
        _, residuals, squares = solver.solve(values)
        precision = precisions(solver, squares)
        standardised = noise.whiten_values(residuals) * np.sqrt(precision)

        counts = (precision > 0).astype(float)  # of the responses that each of the solver's designs serves
        if responses.shared:
            counts = counts.sum(keepdims=True)
        design = noise.whiten(solver.basis) @ np.moveaxis(solver.root, 2, 0)
        fitted = np.tensordot(design * counts[:, None, None], design, ((0, 2), (0, 2)))
        excess += standardised @ standardised.T - (np.diag(noise.observed @ counts) - fitted)
        n_complete += noise.observed.mean(axis=0) ** 2 @ counts  # a product needs both of its samples
    return excess / n_complete
