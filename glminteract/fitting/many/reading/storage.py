"""Matrices with samples in rows, whether dense, masked, sparse or on disk, read a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError
from glminteract.formula.values.table import as_array, as_numbers
from glminteract.limits import check_limit

_CHUNK_ENTRIES = 20_000_000  # entries, counting zeros


def frame_values(frame: pd.DataFrame, what: str) -> Matrix:
    """Return a frame's numbers, sparse if they are, and perhaps sharing its memory."""
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes):
        return frame.to_numpy()
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo().tocsc()
    return np.column_stack([as_numbers(column, f"The {what} of sample {name}") for name, column in frame.items()])


def chunks(matrix: Any) -> Iterator[tuple[slice, slice, Matrix]]:
    """Yield the rows, the columns and the values of each chunk, cutting along the axis that is stored whole."""
    everything = slice(None)
    n_rows, n_columns = matrix.shape
    is_backed = hasattr(matrix, "group")  # AnnData's sparse matrix on disk
    if hasattr(matrix, "format") and matrix.format == "csc":
        for columns in _cuts(n_columns, n_rows):
            chunk = _read(matrix, columns, n_rows).T if is_backed else matrix[:, columns]
            yield everything, columns, chunk
        return
    for rows in _cuts(n_rows, n_columns):
        chunk = _read(matrix, rows, n_columns) if is_backed else matrix[rows]
        if not sparse.issparse(chunk):
            chunk = as_array(chunk, "The matrix")
        yield rows, everything, chunk


def _read(backed: Any, lines: slice, width: int) -> Matrix:
    """Read stored rows or columns as rows. anndata 0.12.6, which pandas 3 installs, cannot slice them itself."""
    starts = backed.group["indptr"][lines.start : lines.stop + 1]
    entries = slice(starts[0], starts[-1])
    arrays = backed.group["data"][entries], backed.group["indices"][entries], starts - starts[0]
    return sparse.csr_array(arrays, shape=(len(starts) - 1, width))


def _cuts(length: int, width: int) -> list[slice]:
    step = _CHUNK_ENTRIES // width + 1
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def stored_values(chunk: Matrix) -> Array:
    """Return a chunk's values, without the zeros that a sparse one leaves out."""
    return chunk.data if sparse.issparse(chunk) else chunk


def share_of_zeros(matrix: Any) -> float:
    """Return the share of the entries that are 0."""
    n_others = sum(np.count_nonzero(stored_values(chunk)) for _, _, chunk in chunks(matrix))
    return 1 - n_others / (matrix.shape[0] * matrix.shape[1])


def load(matrix: Any, what: str) -> Array:
    """Copy a matrix into a float64 array, with responses in rows."""
    remedy = "If the samples are single cells, sum them with pseudobulk=. Otherwise fit the responses in batches."
    check_limit("matrix entries", float(matrix.shape[0]) * matrix.shape[1], f"The matrix of {what}", remedy)
    if isinstance(matrix, np.ndarray):
        return np.array(as_array(matrix, what), dtype=float).T  # in its own layout, which is the quickest to copy
    values = np.empty(matrix.shape)
    for rows, columns, chunk in chunks(matrix):
        values[rows, columns] = dense(chunk)
    return values.T


def require_numbers(matrix: Any, what: str) -> None:
    """Refuse an empty matrix, or one whose type is not that of real numbers."""
    if 0 in matrix.shape:
        raise GlmInteractError(f"The matrix of {what} is empty.")
    if matrix.dtype.kind not in "biuf":
        raise GlmInteractError(f"The {what} must be real numbers, not {matrix.dtype}. Convert them with astype(float).")
