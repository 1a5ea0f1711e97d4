"""Tables of other libraries, and masked arrays."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glminteract as gi
from tests.data import assert_same, glm

GAPS = np.arange(240) % 7 == 0


def slopes(table, **options):
    return gi.slopes(gi.glm("y ~ A * x", table, **options), "x", by="A")


def columns(data):
    return {name: data[name].tolist() for name in ("y", "A", "x", "g", "t")}


@pytest.mark.parametrize("name", ["y", "A", "x", "g", "t"])
def test_a_masked_value_is_missing(data, name):
    expected = slopes(data[~GAPS], cluster="g", var_weights="t")
    masked = np.ma.array(data[name].tolist(), mask=GAPS)
    table = columns(data) | {name: masked}
    assert_same(slopes(table, cluster="g", var_weights="t"), expected)
    assert_same(slopes(table, cluster=table["g"], var_weights=table["t"]), expected)


def test_a_masked_offset_or_name_of_the_caller_is_missing(data):
    masked = np.ma.array(data.w, mask=GAPS)
    assert_same(slopes(data, offset=masked), slopes(data[~GAPS], offset="w"))
    assert_same(slopes(data, offset=list(masked)), slopes(data[~GAPS], offset="w"))
    np.testing.assert_allclose(gi.glm("y ~ masked", data).params, gi.glm("y ~ w", data[~GAPS]).params)


def test_a_gap_in_a_list_of_clusters_is_missing(data):
    clusters = [np.nan if gap else f"g{group}" for gap, group in zip(GAPS, data.g, strict=True)]
    assert_same(slopes(data, cluster=clusters), slopes(data[~GAPS], cluster="g"))


def arrow_texts(data):
    text = [None if gap else level for gap, level in zip(GAPS, data.A, strict=True)]
    codes = np.where(GAPS, 3, data.A.map({"a": 0, "b": 1, "c": 2}))
    return {
        "string_view": pa.array(text, pa.string_view()),
        "large_string": pa.array(text, pa.large_string()),
        "blanks": pa.array(data.A.mask(GAPS, "").tolist()),
        "a null entry": pa.DictionaryArray.from_arrays(codes, pa.array(["a", "b", "c", None])),
        "a repeated entry": pa.DictionaryArray.from_arrays(
            pa.array(np.where(codes == 0, 3 * (data.index % 2), codes), mask=GAPS), pa.array(["a", "b", "c", "a"])
        ),
        "chunks": pa.chunked_array([pa.array(part).dictionary_encode() for part in (["a", "b", "c"], text)])[3:],
        "null entries in chunks": pa.chunked_array(
            [
                pa.array(part).dictionary_encode(null_encoding="encode")
                for part in (["a", "b", "c"], text[:99], text[99:])
            ]
        )[3:],
    }


@pytest.mark.parametrize(
    "kind",
    ["string_view", "large_string", "blanks", "a null entry", "a repeated entry", "chunks", "null entries in chunks"],
)
def test_arrows_text_is_read(data, kind):
    text = arrow_texts(data)[kind]
    in_pandas = data.assign(A=pd.arrays.ArrowExtensionArray(text))
    expected = slopes(data[~GAPS]).table
    for table in (pa.table(columns(data) | {"A": text}), columns(data) | {"A": text}, in_pandas):
        assert_same(slopes(table).table.sort_values("A", key=lambda levels: levels.astype(str)), expected)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt8, pl.Decimal(12, 2), pl.Float32])
def test_polars_numbers_are_read(data, dtype):
    whole = pl.Series([None if gap else value for gap, value in zip(GAPS, data.trials, strict=True)]).cast(dtype)
    table = pl.DataFrame(columns(data)).with_columns(x=whole)
    assert_same(slopes(table), slopes(data[~GAPS].assign(x=data.trials)))


def test_long_identifiers_stay_apart(data):
    expected = slopes(data[~GAPS], cluster="g")
    for start, dtype in ((2**100, pl.Int128), (2**62, pl.Int64)):
        ids = [None if gap else start + group for gap, group in zip(GAPS, data.g.tolist(), strict=True)]
        assert_same(slopes(data, cluster=pl.Series(ids, dtype=dtype)), expected)
    assert_same(slopes(data, cluster=pa.array(ids)), expected)
    assert_same(slopes(data, cluster=np.ma.array(data.g + 2**62, mask=GAPS)), expected)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_text_of_other_libraries_is_checked_like_pandas(data, make):
    table = make({"week": (data.g % 12).astype(str).tolist(), "v": data.x.astype(str).tolist(), "lists": [[1]] * 240})
    assert gi.design("~ week", table).columns[-1] == "week[T.11]"
    for formula, message in (("~ v", "numbers stored as text"), ("~ lists", "holds lists")):
        with pytest.raises(gi.GlmInteractError, match=message):
            gi.design(formula, table)


@pytest.mark.parametrize("library", ["polars", "duckdb"])
def test_a_lazy_table_is_computed_in_the_columns_needed(data, library):
    table = pa.table(columns(data))
    if library == "polars":
        lazy = pl.from_arrow(table).lazy().with_columns(broken=pl.col("A").cast(pl.Int64))
    else:
        lazy = duckdb.from_arrow(table).select("*, CAST(A AS INTEGER) AS broken")
    assert_same(slopes(lazy, cluster="g", var_weights="t"), slopes(data, cluster="g", var_weights="t"))
    fit = gi.glm("y ~ A * log(x)", lazy)
    np.testing.assert_allclose(fit.predict(lazy), fit.fittedvalues)
    np.testing.assert_allclose(gi.design("~ A * x", lazy).transform(lazy), gi.design("~ A * x", data).matrix)
    assert gi.audit("y ~ A * x", lazy).findings == []
    assert len(gi.design("~ 1", lazy).matrix) == len(data)
    with pytest.raises(gi.GlmInteractError, match="Did you mean 'broken'"):
        gi.glm("y ~ brokn", lazy)


def test_a_lazy_table_is_computed_once(data):
    calls = []

    def counted(frame):
        calls.append(frame.height)
        return frame

    lazy = pl.DataFrame(columns(data)).drop("g", "t").lazy().map_batches(counted)
    np.testing.assert_allclose(gi.glm("y ~ .", lazy).params, glm("y ~ A + x", data).params)
    assert calls == [len(data)]


def weighted_means(fit):
    return gi.means(fit, "A", average="observed", weights="t")


def test_a_lazy_table_gives_a_further_column_only_for_the_same_rows(data):
    frame, seeds = pl.DataFrame(columns(data)), iter(range(9))
    assert_same(weighted_means(gi.glm("y ~ A + x", frame.lazy())), weighted_means(gi.glm("y ~ A + x", data)))
    shuffled = frame.lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True, seed=next(seeds)))
    with pytest.raises(gi.GlmInteractError, match="another order, so t cannot be lined up"):
        weighted_means(gi.glm("y ~ A + x", shuffled))


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, lambda given: duckdb.from_arrow(pa.table(given))])
def test_a_fit_of_any_table_can_be_pickled(data, make):
    fit = pickle.loads(pickle.dumps(gi.glm("y ~ A + x + t", make(columns(data)))))
    assert_same(weighted_means(fit), weighted_means(gi.glm("y ~ A + x + t", data)))


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_sorting_the_data_after_the_fit_leaves_its_rows(data):
    fit, expected = gi.glm("y ~ A + x", data), weighted_means(gi.glm("y ~ A + x", data))
    data.sort_values("x", inplace=True, ignore_index=True)
    assert_same(weighted_means(fit), expected)


def test_levels_of_the_index_stand_as_columns(data):
    data = data.assign(unit=np.arange(len(data)) // 6)
    indexed = data.set_index(["unit", "A"])
    assert_same(slopes(indexed, cluster="unit"), slopes(data, cluster="unit"))
    plain, own = (gi.glm("y ~ A * x | unit", table) for table in (data, indexed))
    np.testing.assert_allclose(own.predict(indexed), plain.predict(data))
    plain, own = (gi.subgroups("y ~ B | unit", table, "B", "A", cluster="unit") for table in (data, indexed))
    pd.testing.assert_frame_equal(own.table, plain.table)


@pytest.mark.parametrize(("function", "advice"), [("lag", "shift"), ("diff", "diff")])
def test_a_lag_is_made_as_a_column(function, advice, data):
    with pytest.raises(gi.GlmInteractError, match=f"groupby.*{advice}"):
        gi.glm(f"y ~ {function}(x)", data)
