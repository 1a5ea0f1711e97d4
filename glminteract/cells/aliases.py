"""Write each dependent column of a design as a combination of the others."""

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense

_INVOLVED = 1e-5  # a column with a smaller part in the null space is not blamed for a dependency
_MOST_LONG = 50  # directions that share no rows, and are reduced as dense columns
_NEGLIGIBLE_SHARE = 1e-14  # skipping these keeps the elimination sparse
_NEGLIGIBLE_WEIGHT = 1e-9  # in a combination of columns of length 1


def find_aliases(null: Matrix, sizes: Array, order: Array) -> dict[int, dict[int, float]]:
    """Given the null directions and the columns' lengths, blame first the columns that come later in `order`."""
    live = order[sizes[order] > 0]
    size, null = sizes[live], null[live]
    null = sparse.diags_array(size) @ null[:, np.flatnonzero(abs(null).sum(axis=0))]
    if sparse.issparse(null):
        blamed, reduced = _reduce_sparse(sparse.csc_array(null))
    else:
        blamed, reduced = _reduce(null)
    found: dict[int, dict[int, float]] = {column: {} for column in np.flatnonzero(sizes == 0).tolist()}
    reduced.sort_indices()
    for place, column in enumerate(blamed.tolist()):
        entries = slice(reduced.indptr[place], reduced.indptr[place + 1])
        others, weights = reduced.indices[entries], reduced.data[entries]
        is_used = (others != column) & (np.abs(weights) > _NEGLIGIBLE_WEIGHT)
        in_own_units = -weights[is_used] * size[column] / size[others[is_used]]
        found[int(live[column])] = dict(zip(live[others[is_used]].tolist(), in_own_units.tolist(), strict=True))
    return dict(sorted(found.items()))


def _reduce(null: Array) -> tuple[Array, Matrix]:
    """Blame a row for each null direction. Recombine those to have 1 in their own such row, and 0 in the others."""
    null = np.linalg.qr(null)[0]
    blamed = np.array(_last_independent_rows(null), np.intp)
    return blamed, sparse.csc_array(np.linalg.solve(null[blamed].T, null.T).T)


def _reduce_sparse(null: Matrix) -> tuple[Array, Matrix]:
    """Reduce thousands of directions. Most are short and end in a row of their own, so they need no search."""
    null.sort_indices()
    ends = null.indptr[1:] - 1
    last, magnitudes = null.indices[ends], abs(null)
    is_simple = np.diff(null.indptr) * _MOST_LONG < null.shape[0]
    is_simple &= magnitudes.data[ends] > _INVOLVED * magnitudes.max(axis=0).toarray().ravel()  # not mere rounding
    is_alone = is_simple & (np.bincount(null[:, is_simple].indices, minlength=null.shape[0])[last] == 1)
    alone, last = null[:, is_alone] @ sparse.diags_array(1 / null.data[ends[is_alone]]), last[is_alone]
    rest = dense(null[:, ~is_alone])
    blamed, reduced = _reduce(rest - alone @ rest[last])
    alone = alone - reduced @ alone[blamed]
    return np.concatenate([last, blamed]), sparse.hstack([alone, reduced], format="csc")


def _last_independent_rows(matrix: Array) -> list[int]:
    """Choose independent rows from the last to the first, by Gram-Schmidt."""
    remaining = matrix.copy()
    chosen: list[int] = []
    for row in np.flatnonzero(np.linalg.norm(matrix, axis=1) > _INVOLVED)[::-1].tolist():
        if len(chosen) == matrix.shape[1]:
            break
        length = np.linalg.norm(remaining[row])
        if length > _INVOLVED:
            direction = remaining[row] / length
            shares = remaining[:row] @ direction
            touched = np.flatnonzero(np.abs(shares) > _NEGLIGIBLE_SHARE)
            remaining[touched] -= np.outer(shares[touched], direction)
            chosen.append(row)
    return chosen
