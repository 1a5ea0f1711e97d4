"""Read a matrix of responses, and its weights, matching the samples by label."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, dense
from glminteract.errors import GlmInteractError, listing, unknown
from glminteract.formula.table import Table, as_array, as_numbers, is_numeric
from glminteract.limits import check_limit

_TRANSPOSE = "Put responses in rows and samples in columns: pass its transpose, .T."


def from_anndata(data: Any, layer: str | None, weights: Any) -> tuple[pd.DataFrame, pd.DataFrame, Any]:
    """Return the sample sheet, the responses and the weights of an AnnData, which holds samples in rows."""
    if layer is not None and layer not in data.layers:
        raise unknown("layer", layer, list(data.layers))
    matrix = data.X if layer is None else data.layers[layer]
    if matrix is None:
        raise GlmInteractError(f"The AnnData has no X. Choose a layer= from {listing(data.layers)}.")
    check_limit(
        "matrix entries", float(np.prod(matrix.shape)), "The response matrix", "Aggregate cells to samples first."
    )
    if isinstance(weights, str) and weights in data.layers and weights not in data.obs:
        weights = data.layers[weights]
    if getattr(weights, "shape", None) == data.shape and not isinstance(weights, pd.DataFrame):
        weights = weights.T
    values = dense(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return data.obs, pd.DataFrame(values.T, data.var_names, data.obs_names, copy=False), weights


def read_matrices(responses: Any, weights: Any, samples: Table) -> tuple[Array, pd.Index, Array | None, list[str]]:
    """Return the responses with a column for each row of `samples`, their labels, the weights, and any notes."""
    matrix = _as_frame(responses, samples, "responses")
    if isinstance(responses, pd.DataFrame) and _is_unlabelled(matrix.columns):
        _refuse_reordered(samples.index, "responses", "the sample sheet")
    places, notes = _match(matrix, samples, "responses")
    values = _values(matrix, places, "responses")
    return values, matrix.index, None if weights is None else _weights(weights, samples, matrix, places), notes


def _as_frame(matrix: Any, samples: Table, what: str) -> pd.DataFrame:
    if hasattr(matrix, "columns") and not isinstance(matrix, pd.DataFrame):
        table = Table(matrix)
        matrix = pd.DataFrame({name: table.series(name) for name in table.names})
    if not isinstance(matrix, pd.DataFrame):
        array = dense(matrix) if sparse.issparse(matrix) else as_array(matrix, f"The matrix of {what}")
        if array.ndim != 2:
            raise GlmInteractError(f"The {what} must be a matrix of responses by samples, not of shape {array.shape}.")
        matrix = pd.DataFrame(array, copy=False)
    place = _id_column(matrix, samples) if matrix.index.dtype.kind == "i" and matrix.index.name is None else None
    return matrix if place is None else matrix.set_index(matrix.columns[place])


def _id_column(matrix: pd.DataFrame, samples: Table) -> int | None:
    """Find the column that names the responses: text, or else distinct whole numbers among decimals."""
    kinds = np.array([dtype.kind for dtype in matrix.dtypes])
    if _is_unlabelled(matrix.columns) or (kinds == "f").all():
        return None
    labels = [label for each in _candidates(samples).values() for label in each]
    is_spare = ~matrix.columns.astype(str).isin(labels)
    spare = {int(place): matrix.iloc[:, place] for place in np.flatnonzero(is_spare & (kinds != "f"))}
    texts = [place for place, column in spare.items() if not is_numeric(column)]
    numbers = [place for place, column in spare.items() if (kinds[~is_spare] == "f").all() and column.is_unique]
    return next(iter(texts or numbers), None)


def _values(matrix: pd.DataFrame, places: Array, what: str) -> Array:
    """Return a float64 copy of these columns."""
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
    return values


def _is_unlabelled(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


def _refuse_reordered(index: pd.Index, numbered: str, other: str) -> None:
    """Refuse to guess whether a frame's default numbers are labels or positions."""
    if (
        index.dtype.kind == "i"
        and not index.is_monotonic_increasing
        and np.array_equal(np.sort(index), range(len(index)))
    ):
        raise GlmInteractError(
            f"The {numbered} are numbered from 0, with the same numbers in another order in {other}. "
            f"Sort that with sort_index() to match by number, or pass {numbered}.to_numpy() to match by position."
        )


def _match(matrix: pd.DataFrame, samples: Table, what: str) -> tuple[Array, list[str]]:
    """Find each sample's column, with a note if that rests on a column of numbers."""
    if _is_unlabelled(matrix.columns):
        if matrix.shape[1] == len(samples):
            return np.arange(len(samples)), []
        remedy = _TRANSPOSE if len(matrix) == len(samples) else "Give one column per sample."
        raise GlmInteractError(
            f"The matrix of {what} has {matrix.shape[1]:,} columns, for {len(samples):,} samples. {remedy}"
        )
    columns, candidates = matrix.columns.astype(str), _candidates(samples)
    fitting = {key: labels for key, labels in candidates.items() if labels.is_unique and labels.isin(columns).all()}
    if not fitting:
        raise _mismatch(matrix, list(candidates.values()), what)
    key, labels = next(iter(fitting.items()))
    is_chosen = key is None and samples.index.name is not None
    if not is_chosen and any(not labels.equals(other) for other in fitting.values()):
        sources = listing("its index" if name is None else f"its column {name!r}" for name in fitting)
        raise GlmInteractError(
            f"The sample sheet could name the columns of the {what} by {sources}, which disagree. "
            "Choose one with set_index()."
        )
    wanted = np.flatnonzero(columns.isin(labels))
    if len(wanted) > len(labels):
        raise GlmInteractError(
            f"The {what} have several columns named {columns[wanted][columns[wanted].duplicated()][0]!r}. "
            "Give each sample one."
        )
    is_guess = key is not None and is_numeric(samples.series(key))
    return wanted[columns[wanted].get_indexer(labels)], [f"Samples were matched by the column {key}."] * is_guess


def _candidates(samples: Table) -> dict[str | None, pd.Index]:
    """Return what may label the samples: the index, under None, and if that is row numbers, each column."""
    names = samples.names if samples.index.dtype.kind == "i" else []
    return {None: samples.index.astype(str), **{name: pd.Index(samples.series(name).astype(str)) for name in names}}


def _mismatch(matrix: pd.DataFrame, candidates: list[pd.Index], what: str) -> GlmInteractError:
    columns, labels = matrix.columns.astype(str), candidates[0]
    if not labels.is_unique:
        return GlmInteractError(
            f"The sample {labels[labels.duplicated()][0]!r} is listed twice. Give each sample one row."
        )
    if len(matrix) == len(labels) and any(each.isin(matrix.index.astype(str)).all() for each in candidates):
        return GlmInteractError(f"The matrix of {what} has the samples in its rows. {_TRANSPOSE}")
    return GlmInteractError(
        f"The {what} have no column for the samples {listing(map(repr, labels[~labels.isin(columns)]), most=4)}; "
        f"their columns are {listing(map(repr, columns), most=4)}. Index the sample sheet by these labels, "
        "or pass an array to match by position."
    )


def _weights(weights: Any, samples: Table, responses: pd.DataFrame, places: Array) -> Array:
    """Return weights per sample or per observation. NaN counts as 0."""
    if np.ndim(weights) < 2:
        values = as_numbers(samples.align(weights, "weights"), "weights")
    else:
        matrix = _as_frame(weights, samples, "weights")
        for own, other in zip(matrix.axes, responses.axes, strict=True):
            if isinstance(weights, pd.DataFrame) and _is_unlabelled(own):
                _refuse_reordered(other, "weights", "the responses")
        values = _weights_beside(responses, places, matrix, samples)
    if not values.min() >= 0 or values.max() == np.inf:
        values[np.isnan(values)] = 0
        if values.min() < 0 or values.max() == np.inf:
            raise GlmInteractError(
                f"weights must be finite and not negative, but run from {values.min():g} to {values.max():g}."
            )
    return values


def _weights_beside(responses: pd.DataFrame, places: Array, weights: pd.DataFrame, samples: Table) -> Array:
    """Line up a matrix of weights with the responses: by label, or where it has none, as they were given."""
    if not _is_unlabelled(weights.columns):
        places = _match(weights, samples, "weights")[0]
    elif weights.shape[1] != responses.shape[1]:
        raise GlmInteractError(f"The weights have shape {weights.shape}. Give them the responses', {responses.shape}.")
    values, rows, names = _values(weights, places, "weights"), weights.index, responses.index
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
    return values
