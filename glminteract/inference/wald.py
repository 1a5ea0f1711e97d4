"""The Wald test of the estimable part of a hypothesis, for one response or many at once."""

import numpy as np

from glminteract.arrays import Array

_NULL_COMPONENT = 1e-7  # null components keep about nine digits, so a smaller one is their rounding
_DEPENDENT = 1e-8  # rows of unit length with a smaller singular value say the same thing


def estimable_projector(null: Array) -> Array:
    """Return the projector on the combinations of rows whose null components cancel.

    `null` is (..., rows, directions), with rows and columns scaled so that real components are not tiny.
    """
    vectors, sizes, _ = np.linalg.svd(null, full_matrices=False)
    vectors = vectors * (sizes > _NULL_COMPONENT)[..., None, :]
    return np.eye(null.shape[-2]) - vectors @ np.swapaxes(vectors, -1, -2)


def wald(values: Array, spread: Array, tolerance: float = _DEPENDENT) -> tuple[Array, Array]:
    """Return the chi-square statistic and its rank for each response.

    `values` is (responses, rows), and `spread` (responses or 1, rows, r) is a root of their covariance, with
    rows of length about 1 or 0. Dependent rows are allowed.
    """
    if not spread.size:
        return np.zeros(len(values)), np.zeros(len(spread), int)
    if spread.shape[1] == 1:  # a batch of decompositions costs a microsecond each, even at this size
        vectors, sizes = np.ones((len(spread), 1, 1)), np.linalg.norm(spread, axis=2)
    else:
        vectors, sizes, _ = np.linalg.svd(spread, full_matrices=False)
    kept = sizes > tolerance
    whitener = vectors / np.where(kept, sizes, np.inf)[:, None, :]
    z = values @ whitener[0] if len(whitener) == 1 else np.einsum("gq,gqk->gk", values, whitener)
    return np.einsum("gk,gk->g", z, z), kept.sum(axis=1)
