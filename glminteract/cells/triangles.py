"""Cholesky factors, which cost little where the first columns are orthogonal.

The dummies of one term share no rows, so their cross-products are a diagonal D. With those columns first,

    [D   B]  =  R'R,    R = [D^1/2   D^-1/2 B]
    [B'  C]                 [0       chol(C - B' D^-1 B)],

and only the small corner needs LAPACK. `pivoted_cholesky` chooses such an order, and the others notice it.
A factor that is no array is that of `absorbed`, where even the diagonal is too large to hold as a square.
"""

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, Matrix

_LARGE = 150  # with fewer columns, one call of LAPACK beats any search for structure
_WORTH_SPLITTING = 0.25  # of the columns: with fewer orthogonal ones, the copies cost what the structure saves
_RIDGE = 1e-12  # the share of its diagonal that outweighs rounding, and lets a singular matrix be factored
_TINY = 1e-300  # keeps a zero on that diagonal positive


def _diagonal_size(matrix: Array) -> int:
    """Count the first columns that have nothing above the diagonal, short of the last; 0 if too few to matter."""
    if len(matrix) < _LARGE or matrix[0, 1] != 0:
        return 0
    is_diagonal = np.argmax(matrix != 0, axis=0) == np.arange(len(matrix))
    is_diagonal &= matrix.diagonal() > 0
    is_diagonal[-1] = False
    return int(np.argmin(is_diagonal))


def _join(diagonal: Array, border: Array, corner: Array) -> Array:
    """Put a triangle together, in the order that LAPACK reads without a copy."""
    size = len(diagonal)
    whole = np.zeros((size + corner.shape[0], size + corner.shape[1]), order="F")
    whole[np.arange(size), np.arange(size)] = diagonal
    whole[:size, size:] = border
    whole[size:, size:] = corner
    return whole


def cholesky(gram: Array) -> tuple[Array, bool]:
    """Return the upper factor, and whether the matrix was positive definite."""
    size = _diagonal_size(gram)
    if not size:
        factor, failed = linalg.lapack.dpotrf(gram.T, clean=True)
        return factor, not failed
    roots = np.sqrt(gram.diagonal()[:size])
    border = gram[:size, size:] / roots[:, None]
    corner, failed = linalg.lapack.dpotrf((gram[size:, size:] - border.T @ border).T, clean=True)
    return _join(roots, border, corner), not failed


def ridged_cholesky(gram: Array, sizes: Array) -> tuple[Array, bool]:
    """Factor cross-products whose diagonal was summed from terms of these sizes. Tell whether that needed no ridge."""
    if not len(gram):
        return gram, True
    factor, is_exact = cholesky(gram)
    if not is_exact:
        gram[np.diag_indices_from(gram)] += _RIDGE * sizes + _TINY
        factor = cholesky(gram)[0]
    return factor, is_exact


def invert_upper(triangle: Matrix) -> Matrix:
    if not isinstance(triangle, np.ndarray):
        return triangle.inverse
    if not len(triangle):
        return triangle
    size = _diagonal_size(triangle)
    if not size:
        return linalg.lapack.dtrtri(triangle)[0]
    reciprocals = 1 / triangle.diagonal()[:size]
    corner = linalg.lapack.dtrtri(triangle[size:, size:])[0]
    return _join(reciprocals, -reciprocals[:, None] * triangle[:size, size:] @ corner, corner)


def whiten(upper: Array, right: Array) -> Array:
    """Solve the equations whose matrix is ``upper.T``, for one vector."""
    return linalg.blas.dtrsv(upper, right, trans=1)


def solve_cholesky(upper: Matrix, right: Array) -> Array:
    """Solve the equations whose matrix is ``upper.T @ upper``."""
    if not right.size:
        return right
    if not isinstance(upper, np.ndarray):
        return upper.solve_both(right.reshape(len(right), -1)).reshape(right.shape)
    if right.ndim == 1:  # twice as fast as LAPACK, which treats a vector as a matrix
        return linalg.blas.dtrsv(upper, whiten(upper, right))
    return linalg.lapack.dpotrs(upper, right)[0]


def pivoted_cholesky(gram: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the independent rows of the upper factor, and the order of its columns."""
    first = _orthogonal_columns(gram, tolerance)
    if len(first) <= _WORTH_SPLITTING * len(gram):
        return _pivot(gram, tolerance)
    rest = np.delete(np.arange(len(gram)), first)
    roots = np.sqrt(gram.diagonal()[first])
    border = gram[np.ix_(first, rest)] / roots[:, None]
    corner, order = _pivot(gram[np.ix_(rest, rest)] - border.T @ border, tolerance)
    return _join(roots, border[:, order], corner), np.concatenate([first, rest[order]])


def _pivot(gram: Array, tolerance: float) -> tuple[Array, Array]:
    if gram.diagonal().max(initial=0) <= max(tolerance, 0):
        return gram[:0], np.arange(len(gram))
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=tolerance)
    return np.triu(factor[:rank]), order - 1


def _orthogonal_columns(gram: Array, tolerance: float) -> Array:
    """Choose columns that are exactly orthogonal, beginning with those that overlap the fewest others."""
    chosen = []
    # A tolerance below 0 asks for LAPACK's own, which is relative to the whole matrix.
    if len(gram) >= _LARGE and tolerance > 0:
        overlaps = np.ascontiguousarray(gram != 0)
        is_barred = gram.diagonal() <= np.sqrt(tolerance)  # a short column is no safe pivot
        for column in np.argsort(np.count_nonzero(overlaps, axis=1), kind="stable").tolist():
            if not is_barred[column]:
                chosen.append(column)
                is_barred |= overlaps[column]
    return np.array(chosen, np.intp)
