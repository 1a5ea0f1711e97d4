"""Read any data frame into two kinds of column: float64 arrays and Categoricals."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glminteract.arrays import Array, occurring
from glminteract.errors import GlmInteractError, listing, unknown
from glminteract.formula.values.dates import clock_of
from glminteract.formula.values.frames import (
    collect,
    foreign_series,
    from_arrow,
    open_frame,
    refuse_dask,
    to_pandas,
    with_column,
)
from glminteract.formula.values.levels import are_plain_words, factor_of, is_held_as_number, tidy
from glminteract.formula.values.oddities import not_numbers, quoted

Column: TypeAlias = Array | pd.Categorical

_MANY_ROWS = 1000  # with fewer, hashing integers is as quick as a table of them
_FIRST_LOOK = 9  # values, in which a column of text nearly always shows itself
EXACT_INTEGERS = 2**53  # a float64 holds every whole number below this
_NUMBERS_AS_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


class Table:
    """A table of pandas, polars, pyarrow or DuckDB, or a dict of columns, read one column at a time.

    A lazy table is computed here, once. `needed` picks from the names of its columns those to compute.
    """

    def __init__(self, data: Any, needed: Callable[[list[str]], Collection[str]] = list) -> None:
        given = data.values() if isinstance(data, Mapping) else [data]
        self._has_index = any(isinstance(each, pd.DataFrame | pd.Series) for each in given)
        if isinstance(data, Mapping):
            data = _from_columns(data)
        elif not isinstance(data, pd.DataFrame):
            data = open_frame(data)
        self._lazy = None
        if isinstance(data, nw.LazyFrame):
            self._lazy, keys = data, data.collect_schema().names()
            data = collect(data, needed(keys))
        else:
            keys = list(data.columns)
        self._frame = data
        self._keys = {str(key): key for key in keys}
        self._series: dict[str, pd.Series] = {}
        if isinstance(data, pd.DataFrame):
            self.index = data.index
        else:
            self.index = pd.RangeIndex(len(data))

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._frame, pd.DataFrame):
            return self.__dict__
        # Neither narwhals' wrappers nor a connection to a database can be pickled.
        frame = pd.DataFrame({name: self.series(name) for name in self._frame.columns})
        return self.__dict__ | {"_frame": frame, "_lazy": None, "_keys": {name: name for name in frame}}

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self._series or (name is not None and name in self.index.names)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def snapshot(self) -> "Table":
        """Return a table for a fit to keep, whose rows stay in order if the caller sorts the data in place."""
        kept = object.__new__(Table)
        vars(kept).update(vars(self))
        if isinstance(self._frame, pd.DataFrame):
            kept._frame = self._frame.copy(deep=False)
        return kept

    def add(self, name: str, values: Any) -> None:
        """Let values from outside the data stand as a column."""
        self._series[name] = self.align(values, name)

    def series(self, name: str) -> pd.Series:
        """Return a column, or else a level of the index, as it was given. It may share the caller's memory."""
        if name not in self._series:
            if name not in self._keys and name in self:
                return _plain_series(self.index.get_level_values(name).to_series(self.index))
            if name not in self._keys:
                raise unknown("column", name, self.names)
            if self._lazy is not None and name not in self._frame.columns:
                self._frame = with_column(self._frame, self._lazy, name)
            column = self._frame[self._keys[name]]
            if isinstance(column, pd.DataFrame):
                raise GlmInteractError(f"The data have several columns named {name!r}. Rename all but one.")
            if isinstance(column, pd.Series):
                self._series[name] = _plain_series(column)
            else:
                self._series[name] = to_pandas(column)
        return self._series[name]

    def is_categorical(self, name: str) -> bool:
        """Tell a column that its owner made a factor from Arrow's text, which `series` also holds by its levels."""
        column = self._frame[self._keys[name]] if name in self._keys else self.series(name)
        if isinstance(column, pd.Series) and not isinstance(column.dtype, pd.ArrowDtype):
            return isinstance(column.dtype, pd.CategoricalDtype)
        return nw.from_native(column, series_only=True).dtype in (nw.Categorical, nw.Enum)

    def align(self, values: Any, what: str) -> pd.Series:
        """Line up a column name, a Series (by its index), an array or a number with the rows."""
        if isinstance(values, str):
            return self.series(values)
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            return _plain_series(self._by_index(values, what))
        values = _in_row_order(values, what)
        if values.ndim == 0:
            values = np.full(len(self), values)
        elif values.shape[1:] == (1,):
            values = values[:, 0]
        if values.shape != (len(self),):
            raise GlmInteractError(
                f"{what} has shape {values.shape}, but the data have {len(self):,} rows. Give one value per row."
            )
        return _plain_series(pd.Series(values, copy=False))

    def _by_index(self, values: pd.Series, what: str) -> pd.Series:
        if values.index.equals(self.index):
            return values
        if not (self._has_index and values.index.is_unique and self.index.isin(values.index).all()):
            raise GlmInteractError(
                f"The index of {what} does not match the rows of the data. "
                "Pass a column name, a Series with the data's index, or an array in row order."
            )
        return values.reindex(self.index)


def _plain_series(series: pd.Series) -> pd.Series:
    """Take a column out of Arrow, some of whose types pandas holds but cannot compute with."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    return from_arrow(series.array.__arrow_array__()).set_axis(series.index).rename(series.name)


def _in_row_order(values: Any, what: str) -> Any:
    """Return a numpy or pandas array, without an index."""
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values).array
    foreign = foreign_series(values)
    return as_array(values, what) if foreign is None else foreign.array


def as_array(values: Any, what: str) -> Array:
    """Return values as a numpy array, in which those that were masked are missing."""
    refuse_dask(values)
    is_sequence = isinstance(values, list | tuple)
    try:
        if is_sequence and any(isinstance(each, np.ma.MaskedArray) for each in values):
            values = np.ma.stack(values)
        array = np.asarray(values)
    except ValueError:
        raise GlmInteractError(f"{what} has rows of different lengths. Give a rectangular array.") from None
    if is_sequence and array.dtype.kind in "US":  # numpy would spell a gap as "nan"
        return np.array(values, dtype=object)
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        return _unmasked(array, np.ma.getmaskarray(values))
    return array


def _unmasked(values: Array, hidden: Array) -> Array:
    kind = values.dtype.kind
    if kind in "Mm":
        return np.where(hidden, np.array("NaT", values.dtype), values)
    if kind == "f" or (kind in "iu" and np.abs(values).max() < EXACT_INTEGERS):
        return np.where(hidden, np.nan, values)
    objects = values.astype(object)
    objects[hidden] = None
    return objects


def _from_columns(given: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {}
    for name, values in given.items():
        is_foreign = np.ma.isMaskedArray(values) or foreign_series(values) is not None
        columns[name] = _in_row_order(values, str(name)) if is_foreign else values
    try:
        single_row = bool(columns) and all(np.ndim(values) == 0 for values in columns.values())
        return pd.DataFrame(columns, index=[0] if single_row else None, copy=False)
    except (TypeError, ValueError) as fault:
        raise GlmInteractError(f"The dict is not a table ({fault}). Give columns of one length.") from None


def is_numeric(series: pd.Series) -> bool:
    """Tell numbers, however they are stored, from text, booleans, dates and categories."""
    if series.dtype != object:
        return series.dtype.kind in "iuf"
    objects = series.to_numpy()
    if not all(map(_is_number_or_gap, objects[:_FIRST_LOOK])):
        return False
    return pd.api.types.infer_dtype(objects) in _NUMBERS_AS_OBJECTS or all(map(_is_number_or_gap, objects))


def _is_number_or_gap(value: Any) -> bool:
    return is_held_as_number(value) or tidy(value) is None or pd.isna(value) is True


def as_column(series: pd.Series) -> Column:
    """Copy a Series into a Categorical, or into a float64 array of its numbers or days."""
    if is_numeric(series):
        return _floats(series)
    clock = clock_of(series)
    if clock is None:
        factor = as_factor(series)
        if factor.categories.inferred_type != "mixed" or series.dtype != object:
            return factor
        clock = next(filter(None, map(clock_of, factor.categories)), None)  # dates may stand behind a word
        if clock is None:
            return factor
    return clock.days(series, str(series.name or "A column of dates"))


def as_numbers(series: pd.Series, what: str) -> Array:
    """Copy a Series that must hold numbers. Booleans count as 0 and 1, and durations in days."""
    if is_numeric(series) or pd.api.types.infer_dtype(series) == "boolean":
        return _floats(series)
    clock = clock_of(series)
    if clock is not None and clock.is_duration:
        return clock.days(series, what)
    values = as_factor(series).remove_unused_categories().categories.tolist()
    seen = quoted(not_numbers(values)) or f"text or levels, such as {quoted(values[:1])}"
    raise GlmInteractError(f"{what} must be numbers, but holds {seen}. Convert it with pd.to_numeric.")


def _floats(series: pd.Series) -> Array:
    if series.dtype == object:
        objects = series.to_numpy()
        if pd.api.types.infer_dtype(objects) not in _NUMBERS_AS_OBJECTS:  # there may be blanks
            objects = np.array([tidy(value) for value in objects], dtype=object)
        return np.where(pd.isna(objects), np.nan, objects).astype(float)
    if isinstance(series.dtype, np.dtype):
        return np.array(series, dtype=float)
    return np.array(series.to_numpy(dtype=float, na_value=np.nan))


def as_factor(series: pd.Series) -> pd.Categorical:
    """Copy a Series into a Categorical, with its own order of levels if it has one."""
    series = _plain_series(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        factor = series.array
        is_text = factor.categories.dtype.kind in "OU" and not isinstance(factor.categories, pd.IntervalIndex)
        if not is_text or are_plain_words(factor.categories.tolist()):
            return factor.copy()
        return factor_of(factor.codes, factor.categories.tolist(), has_order=True, ordered=bool(factor.ordered))
    if series.dtype == np.int64 and len(series) >= _MANY_ROWS:
        values = series.to_numpy()
        least, greatest = int(values.min()), int(values.max())
        if greatest - least < len(values):
            return _factor_of_integers(values - least, least, greatest)
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:
        raise GlmInteractError(
            f"{series.name or 'A column'} holds lists or other containers. Give one number or label per row."
        ) from None
    if distinct.dtype in (np.float32, pd.Float32Dtype()):  # through text, its 0.1 is the 0.1 that users type
        return factor_of(codes, [float(str(value)) for value in distinct.to_numpy(np.float32)])
    return factor_of(codes, distinct.tolist())


def _factor_of_integers(places: Array, least: int, greatest: int) -> pd.Categorical:
    """Number identifiers from a narrow range by a table, which needs no hashing and no sort."""
    is_used = occurring(places, greatest - least + 1)
    if not is_used.all():
        places = (np.cumsum(is_used) - 1).take(places)
    return pd.Categorical.from_codes(places, pd.Index(least + np.flatnonzero(is_used)), validate=False)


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
    columns = np.atleast_2d(values)
    is_bad = ~np.isfinite(columns)
    rows = np.flatnonzero(is_bad.any(axis=0))
    first = rows[0]
    example = columns[is_bad[:, first], first][0]
    message = f"{what} is {example} in {len(rows):,} of {columns.shape[1]:,} rows"
    if source:
        where = listing(f"{name} = {np.asarray(column)[first]}" for name, column in source.items())
        message += f" (such as where {where})"
    raise GlmInteractError(f"{message}. {remedy}")
