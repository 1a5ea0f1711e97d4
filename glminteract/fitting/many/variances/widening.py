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
stray from M. A poor sample does not make them stray, since its weight has put it right.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.solving.noise import Noise
from glminteract.fitting.many.solving.solver import BatchSolver, Observations
from glminteract.fitting.many.variances.sample_weights import log_weight_covariance, precisions, residual_projector

_NO_INFORMATION = 1e-9  # M * M has eigenvalues up to 1, so a smaller one is rounding error


def widen(root: Array, responses: Observations, sample_weights: Array) -> Array:
    """Widen the roots of the responses' covariances, which are laid out as a `BatchFit` has them."""
    kernel = _kernel(responses) * _shared_noise(responses, sample_weights)
    if responses.shared:
        return _widen_chunk(root, responses.shared, kernel)
    return np.dstack([_widen_chunk(root[..., rows], solver, kernel) for rows, _, solver in responses.chunks()])


def _widen_chunk(root: Array, solver: BatchSolver, kernel: Array) -> Array:
    design, own_root = solver.noise.whiten(solver.basis), np.moveaxis(solver.root, 2, 0)
    covariance = own_root @ own_root.swapaxes(1, 2)
    share = covariance @ (design.swapaxes(1, 2) @ kernel @ design)  # L, in the coordinates of the basis
    return root + np.moveaxis(share @ np.moveaxis(root, 2, 0), 0, 2)


def _kernel(responses: Observations) -> Array:
    """Return K for a typical response, if it alone had given the weights."""
    identity = np.eye(len(responses.basis))
    noise = Noise(np.ones((len(identity), 1)), responses.members, responses.correlation)
    covariance = log_weight_covariance(responses, noise.correlate(identity, 1))
    colouring, whitening = noise.correlate(identity, 0.5), noise.correlate(identity, -0.5)
    to_residuals = residual_projector(whitening @ responses.typical_design)

    # The weights stand on both sides of the inverse correlation matrix, so a change in them acts half from each.
    # Without blocks the four terms are all C * M.
    sides = [(colouring, whitening), (whitening, colouring)]
    kernel = np.zeros(identity.shape)
    for (outer_left, inner_left), (outer_right, inner_right) in product(sides, repeat=2):
        kernel += outer_left @ (covariance * (inner_left @ to_residuals @ inner_right)) @ outer_right
    return kernel / 4


def _shared_noise(responses: Observations, sample_weights: Array) -> float:
    """Return one over the effective number of independent responses."""
    df = len(responses.basis) - responses.basis.shape[1]
    n_products = df * (df + 1) // 2
    to_residuals = residual_projector(responses.typical_design)
    n_fitted = np.linalg.matrix_rank(to_residuals**2, _NO_INFORMATION, hermitian=True)
    if n_fitted == n_products:
        # The weights can fit any shared noise, so none is left to see. All their spread may be such noise.
        responses, n_fitted = replace(responses, weights=responses.weights / sample_weights), 1
    one_response = 2 * df / (df + 2) * (n_products - n_fitted)  # the sum of squares that it would be expected to give
    return float(np.sum(_stray_products(responses) ** 2) / one_response)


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
