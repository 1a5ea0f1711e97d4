"""Array types and the few array idioms that every layer uses."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a numpy array or a scipy sparse array

# Row-wise work runs on this many values at a time, so that its temporaries stay in the cache.
CHUNK = 1 << 15

_CANCELLED = 1e-13  # of the sizes of a sum's terms: some hundreds of roundings
_SAMPLED_A_CODE, _LEAST_SAMPLE = 64, 10_000  # a sample of so many nearly always shows every code
_TABLED_A_ROW, _SMALL_TABLE = 4, 1024  # a table with so many combinations is quicker than a sort of the rows
_FIRST_LOOK = 1000  # rows in which a variable nearly always shows that it varies within a level
_LARGEST_CODE = 2**62  # with room to spare in an int64


def dense(matrix: Matrix) -> Array:
    """Return a sparse or dense matrix as a numpy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def exact_product(left: Matrix, right: Matrix) -> Array:
    """Multiply two matrices, and write 0 where the terms cancel to rounding error."""
    product = left @ right
    product[np.abs(product) <= _CANCELLED * (abs(left) @ abs(right))] = 0
    return product


def regress(columns: Array, targets: Array) -> Array:
    """Return the least-squares weights of the columns (rows) for each target (columns), whatever their units."""
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1
    return np.linalg.lstsq(columns / sizes, targets, rcond=None)[0] / sizes[:, None]


def combinations(sizes: Sequence[int]) -> Array:
    """List every combination of codes, one per column, the first code varying slowest."""
    return np.indices(sizes).reshape(len(sizes), math.prod(sizes))


def slices(shape: Sequence[int], inner: Sequence[int]) -> Array:
    """Number the cells of a grid, with a row for each combination of the axes that are not `inner`."""
    order = [*(axis for axis in range(len(shape)) if axis not in inner), *inner]
    numbers = np.arange(math.prod(shape)).reshape(shape).transpose(order)
    return numbers.reshape(-1, math.prod(shape[axis] for axis in inner))


def joint_code(codes: Sequence[Array], sizes: Sequence[int]) -> Array:
    """Number the combinations of several codes, the first varying slowest."""
    narrowest = np.min_scalar_type(-math.prod(sizes) - 1)  # a fraction of the memory to pass over
    joint = np.asarray(codes[0] if codes else 0, dtype=narrowest)
    for code, size in zip(codes[1:], sizes[1:], strict=True):
        joint = joint * size + code
    return joint.astype(np.intp, copy=False)


def occurring(codes: Array, size: int) -> Array:
    """Mark the codes below `size` that occur. A code of -1 marks nothing."""
    seen = np.zeros(size + 1, bool)
    sample = codes[:: len(codes) // max(_SAMPLED_A_CODE * size, _LEAST_SAMPLE) + 1]
    seen[sample.astype(np.intp, copy=False)] = True  # indexing converts narrow integers far more slowly
    if len(sample) < len(codes) and not seen[:size].all():
        seen[codes.astype(np.intp, copy=False)] = True
    return seen[:size]


def distinct(codes: Sequence[Array], sizes: Sequence[int], n_rows: int) -> tuple[Array, list[Array]]:
    """Number the combinations that occur, and return each row's number and each one's codes."""
    if not codes:
        return np.zeros(n_rows, np.intp), []
    size = np.prod(sizes, dtype=float)
    if size <= _TABLED_A_ROW * n_rows + _SMALL_TABLE:
        joint = joint_code(codes, sizes)
        seen = occurring(joint, int(size))
        if not seen.all():
            joint = (np.cumsum(seen) - 1)[joint]
        return joint, list(np.unravel_index(np.flatnonzero(seen), sizes))
    joint, count = np.zeros(n_rows, np.intp), 1
    for code, levels in zip(codes, sizes, strict=True):
        if count * levels >= _LARGEST_CODE:  # renumber, or the product overflows
            joint, count = _ranks(joint), n_rows
        joint, count = joint * levels + code, count * levels
    joint = _ranks(joint)
    example = np.zeros(joint.max(initial=-1) + 1, np.intp)
    example[joint] = np.arange(n_rows)
    return joint, [code[example] for code in codes]


def value_by_level(values: Array, codes: Array, n_levels: int) -> Array | None:
    """Return each level's value, or None if some level has several. Values have their rows along the last axis."""
    table = np.zeros((*values.shape[:-1], n_levels), values.dtype)
    for rows in (slice(_FIRST_LOOK), slice(None)):
        table[..., codes[rows]] = values[..., rows]
        if (table[..., codes[rows]] != values[..., rows]).any():
            return None
    return table


def group_order(codes: Array) -> tuple[Array, Array]:
    """Return the order that sorts rows by their codes and keeps ties as they are, and the count of each code."""
    if len(codes) < CHUNK:
        return np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable"), np.bincount(codes)
    # Transposing the codes' indicators is a counting sort, three times as fast as numpy's sort of small integers.
    index = np.promote_types(np.int32, np.min_scalar_type(-len(codes) - 1))
    entries = np.ones(len(codes), bool), codes.astype(index), np.arange(len(codes) + 1, dtype=index)
    by_code = sparse.csr_array(entries).tocsc()
    return by_code.indices, np.diff(by_code.indptr)


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def per_total(sums: Array, totals: Array) -> Array:
    """Divide, where nothing over nothing is nothing."""
    return sums / np.where(totals > 0, totals, 1)
