"""Passes over a Dask DataFrame, on whichever scheduler its user has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import add
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm  # tqdm.auto warns on import in a notebook without ipywidgets

from glminteract.errors import GlmInteractError, unknown
from glminteract.partitions.reading.columns import Partition, Reader, Tally

Combine: TypeAlias = Callable[[Any, Any], Any]
Tallied: TypeAlias = tuple[Tally, Any]  # the result is None if there are no complete rows

_FAN_IN = 8  # results that one task combines, so that no process holds those of all partitions
_QUIET = 3  # seconds before a pass shows its progress
_ROWS_PER_BUCKET = 2_000_000  # that go into the sums by key which one task holds
_STAMPS = 2**64  # stamps are equal up to a multiple of this
_KEY, _STAMP = "key", "stamp"


def add_each(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    """Combine two tuples of sums."""
    return tuple(map(add, first, second))


def stack_frames(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Join rows as Dask does, which keeps categories that differ between partitions."""
    from dask.dataframe.dispatch import concat

    return concat([first, second])


class Passes:
    """The columns that a reader needs. The first pass leaves a `tally`, which all later ones must match."""

    def __init__(self, frame: Any, reader: Reader) -> None:
        self.frame, self.reader = frame, reader
        self._tally: Tally | None = None
        self._weights_stamp: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_delayed"}

    @property
    def tally(self) -> Tally:
        assert self._tally is not None
        return self._tally

    @cached_property
    def _delayed(self) -> list[Any]:
        keys = {str(key): key for key in self.frame.columns}
        for name in self.reader.names:
            if name not in keys:
                raise unknown("column", name, keys)
        return self.frame[[keys[name] for name in self.reader.names]].to_delayed()

    @property
    def n_partitions(self) -> int:
        return len(self._delayed)

    def weighted(self, name: str) -> "Passes":
        """Return passes in which the rows count for a further column."""
        passes = Passes(self.frame, replace(self.reader, weights=name))
        passes._tally = self._tally
        return passes

    def reduce(self, function: Callable[[Partition], Any], combine: Combine = add) -> Any:
        """Combine a function's results on the partitions that have complete rows, in their order. None is no result."""
        tally, result = _compute(self._map(partial(_apply, self.reader, function)), combine)
        self._check(tally)
        return result

    def reduce_by_key(
        self, function: Callable[[Partition], pd.DataFrame], width: int, finish: Callable[[pd.DataFrame], Any]
    ) -> Any:
        """Sum tables by their index, and add up what `finish` makes of the sums, each of which holds some of the keys.

        A table has an index of hashes, and `width` columns of floats. There may be too many keys for one process.
        """
        import dask.dataframe as dd

        empty = pd.DataFrame(np.zeros((0, width)))
        leaves = self._map(partial(_apply_keyed, self.reader, function, empty))
        tables = dd.from_delayed(leaves, _keyed(empty, 0).iloc[:0], verify_meta=False)
        n_buckets = min(self.tally.n_kept // _ROWS_PER_BUCKET + 1, self.n_partitions)
        buckets = tables.shuffle(_KEY, npartitions=n_buckets).to_delayed()
        task = _task(partial(_finish_keyed, finish))
        tally, result = _compute([task(bucket) for bucket in buckets], add)
        self._check(tally)
        return result

    def _map(self, function: Callable[[pd.DataFrame, int], Any]) -> list[Any]:
        task = _task(function)
        return [task(partition, number) for number, partition in enumerate(self._delayed)]

    def _check(self, tally: Tally) -> None:
        if self._tally is None:
            self._tally = tally
        if self._weights_stamp is None:
            self._weights_stamp = tally.weights_stamp
        if (tally.stamp - self._tally.stamp) % _STAMPS or (tally.weights_stamp - self._weights_stamp) % _STAMPS:
            raise GlmInteractError(
                "The data have changed since the fit first read them, so their sums would not belong together. "
                "If the files were written again, fit again. If the frame draws random values, or takes them from "
                "the clock, give it a seed, or call .persist() on it first."
            )


class _Opaque:
    """A function that Dask does not search for collections, nor hash."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _task(function: Callable[..., Any]) -> Any:
    import dask

    return dask.delayed(_Opaque(function), pure=False)


def _apply(reader: Reader, function: Callable[[Partition], Any], frame: pd.DataFrame, number: int) -> Tallied:
    partition = reader.read(frame, number)
    if not len(partition):
        return partition.tally, None
    return partition.tally, function(partition)


def _keyed(sums: pd.DataFrame, stamp: int) -> pd.DataFrame:
    """Make the keys a column, and add a row of zeros that carries the stamp."""
    table = pd.DataFrame(np.vstack([sums, np.zeros(sums.shape[1])])).rename(columns=str)
    table[_KEY] = np.append(sums.index.to_numpy(np.uint64), np.uint64(0))
    table[_STAMP] = np.append(np.zeros(len(sums), np.uint64), np.uint64(stamp % _STAMPS))
    return table


def _apply_keyed(
    reader: Reader, function: Callable[[Partition], pd.DataFrame], empty: pd.DataFrame, frame: pd.DataFrame, number: int
) -> pd.DataFrame:
    tally, sums = _apply(reader, function, frame, number)
    if sums is None:
        sums = empty
    return _keyed(sums, tally.stamp)


def _finish_keyed(finish: Callable[[pd.DataFrame], Any], bucket: pd.DataFrame) -> Tallied:
    tally = Tally(stamp=int(bucket[_STAMP].to_numpy().sum()))
    sums = bucket[bucket[_KEY] != 0].drop(columns=_STAMP).groupby(_KEY).sum()
    if not len(sums):
        return tally, None
    return tally, finish(sums)


def _merge(combine: Combine, *results: Tallied) -> Tallied:
    tally, total = Tally(), None
    for own_tally, result in results:
        tally += own_tally
        if result is not None:
            total = result if total is None else combine(total, result)
    return tally, total


def _compute(leaves: list[Any], combine: Combine) -> Tallied:
    """Combine results in a tree, and count the leaves as they are done."""
    import dask

    merge, level = _task(partial(_merge, combine)), leaves
    while len(level) > 1:
        level = [merge(*level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    (root,) = level
    with tqdm(desc="Reading partitions", total=len(leaves), delay=_QUIET, leave=False) as progress:
        client = getattr(dask.base.get_scheduler(collections=[root]), "__self__", None)  # a local one is a function
        if client is None:
            keys = {leaf.key for leaf in leaves}
            counter = dask.callbacks.Callback(posttask=lambda key, *_: progress.update(key in keys))
            return root.compute(callbacks=[counter._callback, *dask.callbacks.Callback.active])
        from distributed import as_completed

        tick = _task(bool)
        whole, *ticks = client.compute([root, *map(tick, leaves)])
        for _ in as_completed(ticks, raise_errors=False, loop=client.loop):
            if whole.done():
                break
            progress.update()
        return whole.result()
