"""Bring a sample sheet with its matrix, or an AnnData, into one form. Nothing sparse is made dense yet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, unknown
from glminteract.fitting.many.reading import matching, storage
from glminteract.formula.values.table import Table, as_array, as_numbers, is_numeric


@dataclass(frozen=True)
class Assay:
    """What was measured on each sample."""

    what: str  # the user's word for the values
    samples: Table
    matrix: Any  # a row for each sample, in any form that `storage` reads; it may be the caller's own
    names: pd.Index  # of the responses
    labels: pd.Index  # of the samples, for messages
    weights: Array | None = None  # one for each sample, or responses by samples
    genes: pd.DataFrame | None = None  # an AnnData's own annotation


@dataclass(frozen=True)
class _Labelled:
    """A matrix as it was given, with responses in rows."""

    values: Any
    rows: pd.Index
    columns: pd.Index

    def take(self, places: Array, what: str) -> Any:
        """Return these columns as the rows of a matrix of numbers."""
        is_all = np.array_equal(places, np.arange(len(self.columns)))
        if isinstance(self.values, pd.DataFrame):
            matrix = storage.frame_values(self.values if is_all else self.values.iloc[:, places], what)
        else:
            matrix = self.values if is_all else self.values[:, places]
        storage.require_numbers(matrix, what)
        return matrix.T


def read_assay(samples: Any, responses: Any, *, what: str, layer: str | None, weights: Any = None) -> Assay:
    """Read the arguments of `fit_many` or `fit_counts`."""
    is_anndata = hasattr(samples, "obs_names")
    if is_anndata and responses is None:
        return _from_anndata(samples, what, layer, weights)
    if is_anndata or responses is None or layer is not None:
        raise GlmInteractError(
            f"Pass a sample sheet with a matrix of {what}, or an AnnData alone (with layer=, if need be)."
        )
    sheet = Table(samples)
    given = _label(responses, sheet, what)
    if isinstance(responses, pd.DataFrame) and matching.is_unlabelled(given.columns):
        matching.refuse_reordered(sheet.index, what, "the sample sheet")
    places = matching.find_columns(given.rows, given.columns, sheet, what)
    labels = sheet.index if matching.is_unlabelled(given.columns) else given.columns[places]
    matrix = given.take(places, what)
    return Assay(what, sheet, matrix, given.rows, labels, _read_weights(weights, sheet, given, places))


def _from_anndata(data: Any, what: str, layer: str | None, weights: Any) -> Assay:
    if layer is not None and layer not in data.layers:
        raise unknown("layer", layer, list(data.layers))
    matrix = _layer(data, layer)
    if matrix is None:
        raise GlmInteractError(f"The AnnData has no X. Choose a layer= from {listing(data.layers)}.")
    storage.require_numbers(matrix, what)
    if sparse.issparse(matrix):
        matrix = _compressed(matrix)

    if isinstance(weights, str) and weights in data.layers and weights not in data.obs:
        weights = _layer(data, weights)
    if np.shape(weights) == data.shape and not isinstance(weights, pd.DataFrame):
        weights = storage.load(weights, "weights")
    sheet = Table(data.obs)
    given = _Labelled(None, data.var_names, data.obs_names)
    weights = _read_weights(weights, sheet, given, np.arange(len(sheet)))
    return Assay(what, sheet, matrix, data.var_names, data.obs_names, weights, data.var)


def _layer(data: Any, layer: str | None) -> Any:
    """Return a layer, or X. A view drops a masked array's mask, so that is sliced again from the whole."""
    if data.is_view and not data.isbacked:
        whole = _layer(data._adata_ref, layer)
        if np.ma.isMaskedArray(whole):
            return whole[data._oidx][:, data._vidx]
    return data.X if layer is None else data.layers[layer]


def _compressed(matrix: Any) -> Any:
    """Return a sparse matrix in a format that can be sliced."""
    return matrix if matrix.format in ("csr", "csc") else matrix.tocsc()


def as_frame(table: Any) -> pd.DataFrame:
    """Return a table of any library as a pandas frame."""
    if isinstance(table, pd.DataFrame):
        return table
    columns = Table(table)
    return pd.DataFrame({name: columns.series(name) for name in columns.names})


def _label(matrix: Any, samples: Table, what: str) -> _Labelled:
    if hasattr(matrix, "columns"):
        frame = _index_by_ids(as_frame(matrix), samples, what)
        return _Labelled(frame, frame.index, frame.columns)
    if sparse.issparse(matrix):
        array = _compressed(matrix)
    else:
        array = as_array(matrix, f"The matrix of {what}")
    if array.ndim != 2:
        raise GlmInteractError(f"The {what} must be a matrix of responses by samples, not of shape {array.shape}.")
    rows, columns = map(pd.RangeIndex, array.shape)
    if array.dtype == object:  # such as numbers with None among them
        array = pd.DataFrame(array)
    return _Labelled(array, rows, columns)


def _index_by_ids(frame: pd.DataFrame, samples: Table, what: str) -> pd.DataFrame:
    """Name the rows by the first column of text that is no sample, if the index holds only row numbers."""
    has_names = frame.index.dtype.kind != "i" or frame.index.name is not None
    if has_names or matching.is_unlabelled(frame.columns):
        return frame
    labels = np.concatenate(list(matching.sample_labels(samples).values()))
    is_spare = ~matching.as_text(frame.columns).isin(labels)
    for place in np.flatnonzero(is_spare):
        if not is_numeric(frame.iloc[:, place]):
            return frame.set_index(frame.columns[place])

    # Row numbers would pass for numeric ids, such as Entrez's. Whole numbers may as well be a spare sample's counts.
    if not is_spare.all():
        for place in np.flatnonzero(is_spare):
            name, column = frame.columns[place], frame.iloc[:, place]
            if column.dtype.kind in "iu" and column.is_unique:
                raise GlmInteractError(
                    f"The {what} have a column {name!r} of distinct whole numbers, which is no sample in the sheet. "
                    f"If it names the rows, say so with set_index({name!r}), or make it text. If not, drop it."
                )
    return frame


def _read_weights(weights: Any, samples: Table, responses: _Labelled, places: Array) -> Array | None:
    """Return weights per sample or per observation. A missing weight counts as 0."""
    if weights is None:
        return None
    if np.ndim(weights) < 2:
        values = as_numbers(samples.align(weights, "weights"), "weights")
    else:
        values = _weights_beside(responses, places, weights, samples)
    if np.isnan(values.max()):
        values[np.isnan(values)] = 0
    if values.min() < 0 or values.max() == np.inf:
        raise GlmInteractError(
            f"weights must be finite and not negative, but run from {values.min():g} to {values.max():g}."
        )
    return values


def _weights_beside(responses: _Labelled, places: Array, weights: Any, samples: Table) -> Array:
    """Line up a matrix of weights with the responses: by label, or where it has none, as they were given."""
    given = _label(weights, samples, "weights")
    if isinstance(weights, pd.DataFrame):
        for own, other in [(given.rows, responses.rows), (given.columns, responses.columns)]:
            if matching.is_unlabelled(own):
                matching.refuse_reordered(other, "weights", "the responses")
        if matching.is_reordered(given.rows) and not isinstance(responses.values, pd.DataFrame):
            raise GlmInteractError(
                "The rows of the weights are numbered out of order, and the responses have no labels to match them by. "
                "Pass both as frames, or both as arrays."
            )

    if not matching.is_unlabelled(given.columns):
        places = matching.find_columns(given.rows, given.columns, samples, "weights")
    elif len(given.columns) != len(responses.columns):
        shape = len(responses.rows), len(responses.columns)
        raise GlmInteractError(f"The weights have shape {given.values.shape}. Give them the responses', {shape}.")
    values = storage.load(given.take(places, "weights"), "weights")

    if not matching.is_unlabelled(given.rows) and not given.rows.equals(responses.rows):
        if not given.rows.is_unique or not responses.rows.isin(given.rows).all():
            raise GlmInteractError(
                "The rows of the weights do not have the responses' labels. Give them the same index."
            )
        values = values[given.rows.get_indexer(responses.rows)]
    if len(values) != len(responses.rows):
        raise GlmInteractError(
            f"The weights have {len(values):,} rows, for {len(responses.rows):,} responses. Give one row to each."
        )
    return values
