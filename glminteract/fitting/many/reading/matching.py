"""Match the columns of a matrix to the rows of a sample sheet: by label where there are labels, else by position."""

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.values.table import Table, is_numeric

_TRANSPOSE = "Put responses in rows and samples in columns: pass its transpose, .T."


def is_unlabelled(index: pd.Index) -> bool:
    """Tell whether an index is the one that pandas gives by default."""
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


def is_reordered(index: pd.Index) -> bool:
    """Tell whether an index is the default one in another order, as sorting a frame leaves it."""
    if index.dtype.kind != "i" or index.is_monotonic_increasing:
        return False
    return np.array_equal(np.sort(index), range(len(index)))


def as_text(index: pd.Index) -> pd.Index:
    """Write labels as text, so that 7 matches "7". Those of several levels become one each."""
    if index.nlevels > 1:
        return pd.Index([str(label) for label in index.tolist()])
    return index.astype(str)


def refuse_reordered(index: pd.Index, numbered: str, other: str) -> None:
    """Refuse to guess whether a frame's default numbers are labels or positions."""
    if is_reordered(index):
        raise GlmInteractError(
            f"The {numbered} are numbered from 0, with the same numbers in another order in {other}. "
            f"Sort that with sort_index() to match by number, or pass {numbered}.to_numpy() to match by position."
        )


def sample_labels(samples: Table) -> dict[str | None, pd.Index]:
    """Return what may label the samples: the index, under None, and if that is row numbers, each column."""
    labels: dict[str | None, pd.Index] = {None: as_text(samples.index)}
    if samples.index.dtype.kind == "i":
        for name in samples.names:
            labels[name] = pd.Index(samples.series(name).astype(str))
    return labels


def find_columns(rows: pd.Index, columns: pd.Index, samples: Table, what: str) -> Array:
    """Find each sample's place among the columns of a matrix with these labels."""
    if is_unlabelled(columns):
        if len(columns) == len(samples):
            return np.arange(len(samples))
        remedy = _TRANSPOSE if len(rows) == len(samples) else "Give one column per sample."
        raise GlmInteractError(
            f"The matrix of {what} has {len(columns):,} columns, for {len(samples):,} samples. {remedy}"
        )

    columns = as_text(columns)
    labels = _choose_labels(rows, columns, samples, what)
    places = np.flatnonzero(columns.isin(labels))
    found = columns[places]
    if not found.is_unique:
        raise GlmInteractError(
            f"The {what} have several columns named {found[found.duplicated()][0]!r}. Give each sample one."
        )
    return places[found.get_indexer(labels)]


def _choose_labels(rows: pd.Index, columns: pd.Index, samples: Table, what: str) -> pd.Index:
    """Return the sheet's one set of labels that names columns of the matrix."""
    candidates = sample_labels(samples)
    fitting = {key: labels for key, labels in candidates.items() if labels.is_unique and labels.isin(columns).all()}
    if not fitting:
        raise _mismatch(rows, columns, list(candidates.values()), what)
    if None in fitting and samples.index.name is not None:  # the user chose it
        return fitting[None]

    key, labels = next(iter(fitting.items()))
    if not all(labels.equals(other) for other in fitting.values()):
        sources = listing("its index" if name is None else f"its column {name!r}" for name in fitting)
        raise GlmInteractError(
            f"The sample sheet could name the columns of the {what} by {sources}, which disagree. "
            "Choose one with set_index()."
        )
    # A run order or a rank holds the numbers 1 to n too, so a match of numbers may be an accident.
    if all(name is not None and is_numeric(samples.series(name)) for name in fitting):
        raise GlmInteractError(
            f"The columns of the {what} are numbered, and so is the sample sheet's column {key!r}. If that names the "
            f"samples, say so with set_index({key!r}), or make it text. To match by position, pass an array."
        )
    return labels


def _mismatch(rows: pd.Index, columns: pd.Index, candidates: list[pd.Index], what: str) -> GlmInteractError:
    labels = candidates[0]
    if not labels.is_unique:
        return GlmInteractError(
            f"The sample {labels[labels.duplicated()][0]!r} is listed twice. Give each sample one row."
        )
    if len(rows) == len(labels) and any(each.isin(as_text(rows)).all() for each in candidates):
        return GlmInteractError(f"The matrix of {what} has the samples in its rows. {_TRANSPOSE}")
    absent = listing(map(repr, labels[~labels.isin(columns)]), most=4)
    present = listing(map(repr, columns), most=4)
    return GlmInteractError(
        f"The {what} have no column for the samples {absent}; their columns are {present}. "
        "Index the sample sheet by these labels, or pass an array to match by position."
    )
