"""Columns of polars, Arrow and DuckDB, as pandas Series."""

from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError
from glminteract.formula.values.levels import factor_of


def is_dask(data: Any) -> bool:
    """Tell a Dask DataFrame or Series, without importing Dask."""
    return type(data).__module__.startswith("dask.dataframe")


def refuse_dask(data: Any) -> None:
    if is_dask(data):
        raise GlmInteractError(
            "This needs all its rows in memory, and does not gather those of Dask unasked. Only the data of gi.glm, "
            "gi.audit and predict may stay in partitions. Call .compute() on yours, or on a sample of them."
        )


def open_frame(data: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any]:
    """Wrap a table of any library, without computing it."""
    refuse_dask(data)
    try:
        return nw.from_native(data)
    except TypeError:
        raise GlmInteractError(
            f"The data are a {type(data).__name__}. "
            "Pass a table of pandas, polars, pyarrow or DuckDB, or a dict of columns."
        ) from None


def collect(frame: nw.LazyFrame[Any], names: Collection[str]) -> nw.DataFrame[Any]:
    """Compute these columns of a lazy table. Its rows may come in another order each time."""
    known = frame.collect_schema().names()
    chosen = [known.index(name) for name in known if name in names] or [0]  # one column still counts the rows
    return frame.select(nw.nth(*chosen)).collect()


def with_column(collected: nw.DataFrame[Any], frame: nw.LazyFrame[Any], name: str) -> nw.DataFrame[Any]:
    """Compute one more column of a lazy table, beside the earlier ones to check that the rows are the same."""
    again = collect(frame, [*collected.columns, name])
    if not again.select(collected.columns).to_native().equals(collected.to_native()):
        raise GlmInteractError(
            f"The lazy table now gives other rows, or another order, so {name} cannot be lined up with the fit. "
            "Collect the table before fitting."
        )
    return again


def foreign_series(values: Any) -> pd.Series | None:
    """Convert a polars Series or an Arrow array; None for anything else."""
    refuse_dask(values)
    if nw.dependencies.is_polars_series(values):
        return to_pandas(nw.from_native(values, series_only=True))
    if type(values).__module__ == "pyarrow.lib":
        return from_arrow(values)
    return None


def to_pandas(column: nw.Series[Any]) -> pd.Series:
    """Convert a narwhals column. Text is coded in its own library, where that is fastest."""
    dtype = column.dtype
    if column.implementation.is_pyarrow():
        return from_arrow(column.to_native())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        is_enum = dtype == nw.Enum  # a polars Categorical has no order of its own
        distinct = column.cat.get_categories() if is_enum else column.drop_nulls().unique()
        values = distinct.to_list()
        codes = column.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32).fill_null(-1)
        return pd.Series(factor_of(codes.to_numpy(), values, has_order=is_enum, ordered=is_enum))
    if dtype in (nw.Int128, nw.UInt128, nw.Struct, nw.Array):  # numpy has no such types
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        return _with_gaps(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    series = pd.Series(column.to_numpy(), copy=False)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone and series.dt.tz is None:
        return series.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return series


def from_arrow(column: Any) -> pd.Series:
    """Convert an Arrow array, chunked or not."""
    import pyarrow as pa  # an optional dependency, which whoever holds such an array has

    if not isinstance(column, pa.ChunkedArray):
        column = pa.chunked_array([column])
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return _from_dictionary(column.dictionary_encode(), has_order=False)
    if pa.types.is_dictionary(kind):
        return _from_dictionary(column, has_order=True)
    if pa.types.is_integer(kind) and column.null_count:
        return _with_gaps(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return column.to_pandas(date_as_object=False)


def _from_dictionary(column: Any, *, has_order: bool) -> pd.Series:
    """Join the chunks' dictionaries end to end: Arrow cannot merge those that hold a null."""
    values: list[Any] = []
    codes, last, start = [np.zeros(0, np.int64)], None, 0
    for chunk in column.chunks:
        if last is None or not chunk.dictionary.equals(last):
            last, start = chunk.dictionary, len(values)
            values += last.to_pylist()
        own = chunk.indices.cast("int64").fill_null(-1).to_numpy()
        codes.append(np.where(own < 0, -1, own + start))
    # Intervals come out of Arrow as dicts, which cannot be levels.
    values = [tuple(value.values()) if isinstance(value, dict) else value for value in values]
    return pd.Series(factor_of(np.concatenate(codes), values, has_order=has_order, ordered=column.type.ordered))


def _with_gaps(integers: Any, gaps: Any) -> pd.Series:
    """Keep integers exact beside missing values: float64 would merge long identifiers."""
    return pd.Series(pd.arrays.IntegerArray(integers, np.asarray(gaps)))
