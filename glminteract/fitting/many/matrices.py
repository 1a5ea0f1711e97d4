"""Read a matrix of responses, and its weights, matching the samples by label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, dense
from glminteract.errors import GlmInteractError, listing, unknown
from glminteract.formulas.table import Table, as_array, as_numbers, is_numeric
from glminteract.limits import check_limit


def from_anndata(data: Any, layer: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sample sheet and the responses of an AnnData, which holds samples in rows."""
    if layer is not None and layer not in data.layers:
        raise unknown("layer", layer, list(data.layers))
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise GlmInteractError(f"The AnnData has no X. Choose a layer= from {listing(data.layers)}.")
    check_limit(
        "matrix entries", float(np.prod(matrix.shape)), "The response matrix", "Aggregate cells to samples first."
    )
    values = dense(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return data.obs, pd.DataFrame(values.T, data.var_names, data.obs_names, copy=False)


def read_matrix(matrix: Any, samples: Table, what: str) -> tuple[Array, pd.Index]:
    """Return a float64 copy with one column per row of `samples`, and the labels of its rows."""
    if hasattr(matrix, "columns") and not isinstance(matrix, pd.DataFrame):
        table = Table(matrix)
        matrix = pd.DataFrame({name: table.series(name) for name in table.names})
    if not isinstance(matrix, pd.DataFrame):
        array = dense(matrix) if sparse.issparse(matrix) else as_array(matrix, f"The matrix of {what}")
        if array.ndim != 2:
            raise GlmInteractError(f"The {what} must be a matrix of responses by samples, not of shape {array.shape}.")
        matrix = pd.DataFrame(array, copy=False)
    if (
        isinstance(matrix.index, pd.RangeIndex)
        and matrix.shape[1]
        and not is_numeric(matrix.iloc[:, 0])
        and str(matrix.columns[0]) not in samples.index.astype(str)
    ):
        matrix = matrix.set_index(matrix.columns[0])
    places = _match(matrix, samples, what)
    if not np.array_equal(places, np.arange(matrix.shape[1])):
        matrix = matrix.iloc[:, places]
    check_limit("matrix entries", matrix.size, f"The matrix of {what}", "Fit the responses in batches.")
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in matrix.dtypes):
        values = matrix.to_numpy(dtype=float, copy=True)
    else:
        values = np.column_stack(
            [as_numbers(column, f"The {what} of sample {name}") for name, column in matrix.items()]
        )
    if not values.size:
        raise GlmInteractError(f"The matrix of {what} is empty.")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise GlmInteractError(
            f"The {what} hold {values[row, column]}, first for {matrix.index[row]} in sample {matrix.columns[column]}. "
            "Add a constant before taking logs, or set such values to NaN."
        )
    return values, matrix.index


def _is_unlabelled(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


def _match(matrix: pd.DataFrame, samples: Table, what: str) -> Array:
    """Find each sample's column. A sheet without an index may hold the labels in a column."""
    columns, transposed = (
        matrix.columns.astype(str),
        "Put responses in rows and samples in columns: pass its transpose, .T.",
    )
    if _is_unlabelled(matrix.columns):
        if matrix.shape[1] == len(samples):
            return np.arange(len(samples))
        remedy = transposed if len(matrix) == len(samples) else "Give one column per sample."
        raise GlmInteractError(
            f"The matrix of {what} has {matrix.shape[1]:,} columns, for {len(samples):,} samples. {remedy}"
        )
    candidates = [samples.index.astype(str)]
    if samples.index.dtype.kind == "i":
        candidates += [pd.Index(samples.series(name).astype(str)) for name in samples.names]
    for labels in candidates:
        if labels.is_unique and labels.isin(columns).all():
            wanted = np.flatnonzero(columns.isin(labels))
            if len(wanted) > len(labels):
                raise GlmInteractError(
                    f"The {what} have several columns named {columns[wanted][columns[wanted].duplicated()][0]!r}. "
                    "Give each sample one."
                )
            return wanted[columns[wanted].get_indexer(labels)]
    labels = candidates[0]
    if not labels.is_unique:
        raise GlmInteractError(
            f"The sample {labels[labels.duplicated()][0]!r} is listed twice. Give each sample one row."
        )
    if any(labels.isin(matrix.index.astype(str)).all() for labels in candidates) and len(matrix) == len(samples):
        raise GlmInteractError(f"The matrix of {what} has the samples in its rows. {transposed}")
    raise GlmInteractError(
        f"The {what} have no column for the samples {listing(map(repr, labels[~labels.isin(columns)]), most=4)}; "
        "their columns are "
        f"{listing(map(repr, columns), most=4)}. Index the sample sheet by these labels, "
        "or pass an array to match by position."
    )


def read_weights(weights: Any, samples: Table, names: pd.Index) -> Array | None:
    """Return weights per sample or per observation. NaN counts as 0."""
    if weights is None:
        return None
    if np.ndim(weights) < 2:
        values = as_numbers(samples.align(weights, "weights"), "weights")
    else:
        values, rows = read_matrix(weights, samples, "weights")
        if not _is_unlabelled(rows) and not rows.equals(names):
            if not rows.is_unique or not names.isin(rows).all():
                raise GlmInteractError(
                    "The rows of the weights do not have the responses' labels. Give them the same index."
                )
            values = values[rows.get_indexer(names)]
        if len(values) != len(names):
            raise GlmInteractError(
                f"The weights have {len(values):,} rows, for {len(names):,} responses. Give one row to each."
            )
    if not values.min() >= 0 or values.max() == np.inf:
        values[np.isnan(values)] = 0
        if values.min() < 0 or values.max() == np.inf:
            raise GlmInteractError(
                f"weights must be finite and not negative, but run from {values.min():g} to {values.max():g}."
            )
    return values
