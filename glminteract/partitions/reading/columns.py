"""Read the columns of one partition, before any design is known, and stamp them.

The *stamp* is a sum of a hash of each row. It depends on neither the order of the rows nor their partitions, so it
is the same in every pass unless the data have changed.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from glminteract.arrays import CHUNK, Array
from glminteract.formula.learning.frame import count_observations, find_gaps
from glminteract.formula.learning.training import take
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.values.table import Column, Table, as_column, as_factor, as_numbers

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, whose multiples scatter evenly
_FOLD = np.uint64(29)  # a shift that brings a float's high bits, often its only ones, down among the low


@dataclass(frozen=True)
class Tally:
    """What every pass counts beside its own work."""

    n_read: int = 0
    n_kept: int = 0
    n_incomplete: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    stamp: int = 0
    weights_stamp: int = 0  # of the weights of an average, which the fit has not seen

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: own + getattr(other, name) for name, own in vars(self).items()})


@dataclass(frozen=True)
class Partition:
    """The complete rows of a partition. Its factors have only their own levels."""

    frame: pd.DataFrame  # as it was read, with the incomplete rows
    positions: Array | slice  # marks the complete ones
    columns: Mapping[str, Column]
    extras: Mapping[str, Array]  # the weights and offsets, by role
    counts: Array | None  # what each row stands for, unless that is one
    tally: Tally
    number: int  # its place among the partitions

    def __len__(self) -> int:
        return self.tally.n_kept

    def raw(self, chosen: Array) -> pd.DataFrame:
        """Return some of the complete rows, as they were read."""
        if isinstance(self.positions, slice):
            return self.frame.iloc[chosen]
        return self.frame.iloc[np.flatnonzero(self.positions)[chosen]]

    def factor(self, name: str) -> pd.Categorical:
        """Read a column of labels."""
        factor = take(as_factor(Table(self.frame).series(name)), self.positions)
        assert isinstance(factor, pd.Categorical)
        return factor


@dataclass(frozen=True)
class Reader:
    """Which columns a model reads, and how."""

    inputs: Sequence[str]  # of the formula
    factors: Collection[str]  # those that it wraps in factor()
    extras: Mapping[str, str]  # the column of each weight and offset, by role
    groupings: Sequence[str] = ()  # the columns of clusters
    pair: Expression | None = None  # a response of successes and failures
    weights_are_trials: bool = False
    weights: str | None = None  # of an average, in place of what the rows stand for

    @property
    def names(self) -> list[str]:
        names = [*self.inputs, *self.extras.values(), *self.groupings]
        if self.weights is not None:
            names.append(self.weights)
        return list(dict.fromkeys(names))

    def read_complete(self, frame: pd.DataFrame) -> Partition:
        """Read rows that are known to have their clusters, which they need not hold."""
        return replace(self, groupings=()).read(frame)

    def read(self, frame: pd.DataFrame, number: int = 0) -> Partition:
        if not len(frame):  # whose columns may be of any type
            return Partition(frame, slice(None), {}, {}, None, Tally(), number)
        table = Table(frame)
        columns = {name: self._column(table, name) for name in self.inputs}
        labels = {name: self._column(table, name) for name in self.groupings if name not in columns}
        extras = {role: as_numbers(table.series(name), role) for role, name in self.extras.items()}
        stamp = stamp_rows([*columns.values(), *labels.values(), *extras.values()])
        if self.pair is not None:  # rows without trials count for nothing
            extras["trials"] = np.nan_to_num(np.sum(self.pair.fork()(columns), axis=1, dtype=float), nan=1)

        gaps, dropped, n_incomplete = find_gaps(columns | labels, extras, len(frame))
        positions = ~dropped if dropped.any() else slice(None)
        columns = {name: take(column, positions) for name, column in columns.items()}
        extras = {role: values[positions] for role, values in extras.items()}
        counts, weights_stamp = self._counts(extras), 0
        if self.weights is not None:
            counts = as_numbers(table.series(self.weights), "weights")[positions]
            weights_stamp = stamp_rows([*columns.values(), counts])

        n_gaps = Counter({name: int(gap.sum()) for name, gap in gaps.items()})
        n_kept = len(frame) - np.count_nonzero(dropped)
        tally = Tally(len(frame), int(n_kept), n_incomplete, n_gaps, stamp, weights_stamp)
        return Partition(frame, positions, columns, extras, counts, tally, number)

    def _column(self, table: Table, name: str) -> Column:
        series = table.series(name)
        return as_factor(series) if name in self.factors else as_column(series)

    def _counts(self, extras: Mapping[str, Array]) -> Array | None:
        counts = count_observations(extras, None, self.weights_are_trials)
        if "trials" not in extras:
            return counts
        return extras["trials"] if counts is None else counts * extras["trials"]


def hash_levels(factor: pd.Categorical) -> Array:
    """Give each level a number that is the same in every partition, though a gap make floats of its integers."""
    levels = factor.categories
    if levels.dtype.kind not in "iuf":
        return pd.util.hash_array(levels.astype(str).to_numpy(object), categorize=False)
    numbers = np.array(levels.tolist()) if levels.dtype.kind == "f" else levels.to_numpy()
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int64)
    return pd.util.hash_array(np.where(whole == numbers, whole, numbers.astype(float).view(np.int64)))


def mix(first: Array, second: Array) -> Array:
    """Hash pairs of hashes, in their order."""
    mixed = first * _ODD
    mixed ^= mixed >> _FOLD
    mixed += second
    return mixed


def stamp_rows(columns: Sequence[Column]) -> int:
    """Sum a hash of each row, up to a multiple of 2^64."""
    factors = {place: column for place, column in enumerate(columns) if isinstance(column, pd.Categorical)}
    of_levels = {place: np.append(hash_levels(factor), np.uint64(0)) for place, factor in factors.items()}
    stamp, n_rows = 0, len(columns[0])
    for start in range(0, n_rows, CHUNK):
        rows = slice(start, start + CHUNK)
        mixed = np.zeros(min(CHUNK, n_rows - start), np.uint64)
        for place, column in enumerate(columns):
            if place in factors:
                mixed = mix(mixed, of_levels[place].take(factors[place].codes[rows]))
            else:
                mixed = mix(mixed, column[rows].view(np.uint64))
        mixed = mix(mixed, mixed >> _FOLD)
        stamp += int(mixed @ mixed)
    return stamp
