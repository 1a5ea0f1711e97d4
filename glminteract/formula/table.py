"""Read any data frame into two kinds of column: float64 arrays and Categoricals."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glminteract.arrays import Array, occurring
from glminteract.errors import GlmInteractError, listing, unknown

Column: TypeAlias = Array | pd.Categorical

_NUMBERS_AS_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class Table:
    """A pandas, polars or pyarrow table, or a dict of columns, read one column at a time."""

    def __init__(self, data: Any) -> None:
        parts = data.values() if isinstance(data, Mapping) else [data]
        self._has_index = any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)
        if isinstance(data, Mapping):
            data = _from_columns(data)
        if not isinstance(data, pd.DataFrame):
            try:
                data = nw.from_native(data, eager_only=True)
            except TypeError:
                raise GlmInteractError(
                    f"The data are a {type(data).__name__}. Pass a pandas, polars or pyarrow table "
                    "(collect a lazy one first), or a dict of columns."
                ) from None
        self._frame = data
        self._keys = {str(key): key for key in data.columns}
        self._added: dict[str, pd.Series] = {}
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self._added

    def __len__(self) -> int:
        return len(self.index)

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def add(self, name: str, values: Any) -> None:
        """Let values from outside the data stand as a column."""
        self._added[name] = self.align(values, name)

    def series(self, name: str) -> pd.Series:
        """Return a column as it was given, which may share memory with the caller's data."""
        if name in self._added:
            return self._added[name]
        if name not in self._keys:
            raise unknown("column", name, self.names)
        column = self._frame[self._keys[name]]
        if isinstance(column, pd.DataFrame):
            raise GlmInteractError(f"The data have several columns named {name!r}. Rename all but one.")
        return column if isinstance(column, pd.Series) else _to_pandas(column)

    def align(self, values: Any, what: str) -> pd.Series:
        """Line up a column name, a Series (by its index), an array or a number with the rows."""
        if isinstance(values, str):
            return self.series(values)
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            if values.index.equals(self.index):
                return values
            if not (self._has_index and values.index.is_unique and self.index.isin(values.index).all()):
                raise GlmInteractError(
                    f"The index of {what} does not match the rows of the data. "
                    "Pass a column name, a Series with the data's index, or an array in row order."
                )
            return values.reindex(self.index)
        if not isinstance(values, pd.Categorical):
            values = as_array(values, what)
            values = np.full(len(self), values) if values.ndim == 0 else values
            values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.shape != (len(self),):
            raise GlmInteractError(
                f"{what} has shape {values.shape}, but the data have {len(self):,} rows. Give one value per row."
            )
        return pd.Series(values, copy=False)


def as_array(values: Any, what: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise GlmInteractError(f"{what} has rows of different lengths. Give a rectangular array.") from None


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    try:
        single_row = bool(columns) and all(np.ndim(values) == 0 for values in columns.values())
        return pd.DataFrame(dict(columns), index=[0] if single_row else None, copy=False)
    except (TypeError, ValueError) as fault:
        raise GlmInteractError(f"The dict is not a table ({fault}). Give columns of one length.") from None


def _to_pandas(column: Any) -> pd.Series:
    """Convert a narwhals column, coding text in its own library, where that is fastest."""
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_numpy()).astype("Int64")
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return pd.Series(column.to_numpy(), copy=False)
    if column.dtype == nw.Categorical and column.implementation.is_pyarrow():
        return pd.Series(_from_dictionary(column.to_native()))
    # A polars Categorical has no order of its own; an Enum does.
    is_ordered = column.dtype == nw.Enum
    levels = column.cat.get_categories().to_list() if is_ordered else sorted(column.drop_nulls().unique().to_list())
    codes = column.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32).fill_null(-1)
    return pd.Series(pd.Categorical.from_codes(codes.to_numpy(), levels))


def _from_dictionary(chunks: Any) -> pd.Categorical:
    """Convert an Arrow dictionary column. Intervals come out of Arrow as dicts, which cannot be levels."""
    column = chunks.unify_dictionaries().combine_chunks()
    levels = [tuple(level.values()) if isinstance(level, dict) else level for level in column.dictionary.to_pylist()]
    return pd.Categorical.from_codes(column.indices.cast("int64").fill_null(-1), pd.Index(levels, tupleize_cols=False))


def is_numeric(series: pd.Series) -> bool:
    """Tell numbers, however they are stored, from text, booleans, dates and categories."""
    if series.dtype == object:
        return all(_holds_numbers(part) for part in (series.iloc[:9], series))
    real = pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_complex_dtype(series)
    return real and not pd.api.types.is_bool_dtype(series)


def _holds_numbers(objects: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(objects)
    if kind in ("mixed", "mixed-integer", "datetime"):  # pandas' word for gaps of NaT, or for unusual numbers
        return all(isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in objects.dropna())
    return kind in _NUMBERS_AS_OBJECTS


def as_column(series: pd.Series) -> Column:
    """Copy a Series into a float64 array or a Categorical."""
    return _floats(series) if is_numeric(series) else as_factor(series)


def as_numbers(series: pd.Series, what: str) -> Array:
    """Copy a Series that must hold numbers; booleans count as 0 and 1."""
    if not is_numeric(series) and pd.api.types.infer_dtype(series) != "boolean":
        seen = listing(map(repr, series.dropna().astype(str).unique()), most=4)
        raise GlmInteractError(f"{what} must be numbers, but holds {seen}. Convert it with pd.to_numeric.")
    return _floats(series)


def _floats(series: pd.Series) -> Array:
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return np.array(series, dtype=float)
    return np.array(series.to_numpy(dtype=float, na_value=np.nan))


def as_factor(series: pd.Series) -> pd.Categorical:
    """Copy a Series into a Categorical, in its own order or else sorted."""
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "ordered"):
        return _from_dictionary(series.array.__arrow_array__())
    if isinstance(series.dtype, pd.CategoricalDtype):
        return series.array.copy()
    try:
        codes, values = pd.factorize(series)
    except TypeError:
        raise GlmInteractError(
            f"{series.name} holds lists or other containers. Give one number or label per row."
        ) from None
    # float32 goes through text, so that its 0.1 is the 0.1 that users type.
    levels = [float(str(v)) for v in values.to_numpy()] if values.dtype == np.float32 else values.tolist()
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        order = sorted(range(len(levels)), key=lambda i: str(levels[i]))
    ranks = np.append(np.argsort(order), -1).astype(np.int32)
    return pd.Categorical.from_codes(ranks[codes], pd.Index([levels[i] for i in order], tupleize_cols=False))


def missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, pd.Categorical) else np.isnan(column)


def used_levels(factor: pd.Categorical) -> pd.Categorical:
    """Drop the levels without rows."""
    is_used = occurring(factor.codes, len(factor.categories))
    return factor if is_used.all() else factor.set_categories(factor.categories[is_used])


def require_finite(values: Array, what: str, remedy: str, source: Mapping[str, Any] | None = None) -> None:
    """Refuse infinities and NaN, showing the `source` values behind the first."""
    if np.isfinite(values).all():
        return
    bad = ~np.isfinite(np.atleast_2d(values))
    rows = np.flatnonzero(bad.any(axis=0))
    where = listing(f"{name} = {np.asarray(column)[rows[0]]}" for name, column in (source or {}).items())
    raise GlmInteractError(
        f"{what} is {np.atleast_2d(values)[:, rows[0]][bad[:, rows[0]]][0]} in {len(rows):,} of {bad.shape[1]:,} rows"
        f"{f' (such as where {where})' if where else ''}. {remedy}"
    )
