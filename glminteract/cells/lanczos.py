"""Powers of a positive definite matrix A that is known only by its products.

From a vector v, Lanczos' recurrence builds orthonormal columns Q in which A is a small tridiagonal T. Then A^p v is
close to |v| Q T^p e, where e is the first unit vector. For p = -1 this is the method of conjugate gradients, and for
any p from -1 to 1 it converges at least as fast. So that method's residual, which comes free, says when to stop.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array

_LEAST_EIGENVALUE = 1e-14  # of an A whose largest is about 1: rounding can push a smaller one below 0


@dataclass(frozen=True)
class Step:
    """A column of Q, with T's entries on and below the diagonal, for each vector."""

    column: Array
    diagonal: Array
    below: Array


def steps(times: Callable[[Array], Array], vectors: Array, tolerance: float, most: int) -> Iterator[Step]:
    """Take up to `most` steps from vectors along the last axis, until each residual is `tolerance` times its vector."""
    lengths = _lengths(vectors)
    is_open = lengths > 0
    column, before = vectors * _reciprocals(lengths, is_open)[..., None], None
    below, pivot, residual = np.zeros(lengths.shape), np.ones(lengths.shape), np.ones(lengths.shape)
    for _ in range(most):
        if not is_open.any():
            return
        following = times(column)
        if before is not None:
            following -= below[..., None] * before
        diagonal = np.where(is_open, np.einsum("...i,...i->...", column, following), 1)
        following -= diagonal[..., None] * column
        pivot = np.maximum(diagonal - below**2 / pivot, _LEAST_EIGENVALUE)  # of T's Cholesky factor, squared
        below = _lengths(following)
        residual *= below / pivot
        is_open = residual > tolerance
        below *= is_open  # a vector that has converged goes on as zeros
        yield Step(column, diagonal, below)
        following *= _reciprocals(below, is_open)[..., None]
        column, before = following, column


def power_times(times: Callable[[Array], Array], power: float, vectors: Array, tolerance: float, most: int) -> Array:
    """Multiply the vectors along the last axis by a power of the matrix that `times` multiplies them by."""
    taken, result = list(steps(times, vectors, tolerance, most)), np.zeros(vectors.shape)
    if not taken:
        return result
    lower = np.zeros((*vectors.shape[:-1], len(taken) + 1, len(taken)))
    for place, step in enumerate(taken):
        lower[..., place, place], lower[..., place + 1, place] = step.diagonal, step.below
    values, turns = np.linalg.eigh(lower[..., :-1, :])
    powers = np.maximum(values, _LEAST_EIGENVALUE) ** power
    weights = np.einsum("...ij,...j->i...", turns, powers * turns[..., 0, :]) * _lengths(vectors)
    for weight, step in zip(weights, taken, strict=True):
        result += weight[..., None] * step.column
    return result


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def _reciprocals(values: Array, is_wanted: Array) -> Array:
    return 1 / np.where(is_wanted, values, np.inf)
