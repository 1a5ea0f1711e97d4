"""Choose the rows that are kept in memory.

They are a random sample, which gives the solver its start, and a row of each level and each extreme. A *stratum* is
a combination of the factors' levels, and of whether each number that is never negative is 0, as an event or a dummy
may be. A rare stratum is drawn from more heavily, and its rows then stand for fewer.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from glminteract.arrays import Array, joint_code
from glminteract.formula.values.table import Column
from glminteract.partitions.reading.columns import Partition, Reader
from glminteract.partitions.reading.passes import stack_frames

SAMPLE = 200_000  # rows, whose fit is so near that of all that two passes reach it
_MOST_SAMPLES = 3  # that may pile up before they are drawn from again, each draw adding to the noise
_MOST_SHARE = 0.1  # of the rows of a stratum
_SEED = 8_316_027_455  # unlike any that a simulation of the data would use, whose draws would be the same
_FEW_STRATA = 64  # these are crossed, however few rows are wanted
_FIRST_LOOK = 100  # rows in which a number nearly always shows a third value


@dataclass(frozen=True)
class Witnesses:
    frame: pd.DataFrame  # as the rows were read, without their clusters
    stands_for: Array  # about how many rows each was drawn from

    @classmethod
    def of(cls, partition: Partition, reader: Reader, chosen: Array, stands_for: Array | float = 1.0) -> "Witnesses":
        needed = {*reader.inputs, *reader.extras.values()}
        frame = partition.raw(chosen)
        frame = frame[[key for key in frame.columns if str(key) in needed]]
        return cls(frame, np.full(len(chosen), stands_for))

    def __len__(self) -> int:
        return len(self.frame)

    def __add__(self, other: "Witnesses") -> "Witnesses":
        return Witnesses(stack_frames(self.frame, other.frame), np.append(self.stands_for, other.stands_for))


def draw_witnesses(partition: Partition, reader: Reader, quota: float, among: Array | slice = slice(None)) -> Witnesses:
    """Draw about `quota` witnesses from some of a partition's rows."""
    columns = [column[among] for column in (*partition.columns.values(), *partition.extras.values())]
    count = len(columns[0])
    extremes = [place for column in columns if isinstance(column, np.ndarray) for place in _extremes(column)]
    is_chosen, rate = np.zeros(count, bool), np.zeros(count, np.float32)
    groups = _strata(columns, count, quota)
    for stratum, size in groups:
        sizes = np.bincount(stratum, minlength=size)
        is_chosen[example_of(stratum, size)[sizes > 0]] = True
        # Numbers in proportion to the strata's roots serve both the rare strata and the whole.
        roots = np.sqrt(np.maximum(sizes, 1))
        rates = np.minimum(quota / len(groups) / roots[sizes > 0].sum() / roots, _MOST_SHARE)
        np.maximum(rate, rates.astype(np.float32).take(stratum), out=rate)
    is_drawn = np.random.default_rng([_SEED, partition.number]).random(count, np.float32) < rate
    is_chosen[extremes] = True
    chosen = np.flatnonzero(is_chosen | is_drawn)
    stands_for = np.where(is_drawn[chosen], 1 / rate[chosen].astype(float), 1)
    if not isinstance(among, slice):
        chosen = among[chosen]
    return Witnesses.of(partition, reader, chosen, stands_for)


def join_witnesses(reader: Reader, first: Witnesses, second: Witnesses) -> Witnesses:
    """Join witnesses. Thousands of partitions each bring every level, so draw again from too many."""
    both = first + second
    if len(both) <= _MOST_SAMPLES * SAMPLE:
        return both
    frame = both.frame.set_axis(pd.RangeIndex(len(both)))
    fewer = draw_witnesses(reader.read_complete(frame), reader, SAMPLE)
    return Witnesses(fewer.frame, fewer.stands_for * both.stands_for[fewer.frame.index])


def example_of(codes: Array, size: int) -> Array:
    """Return a row that has each code, or 0 if none has."""
    examples = np.zeros(size, np.intp)
    examples[codes] = np.arange(len(codes))
    return examples


def _extremes(values: Array) -> list[int]:
    """Find the least value, the greatest, and one between them if there is any."""
    least, greatest = int(values.argmin()), int(values.argmax())
    for some in (values[:_FIRST_LOOK], values):
        is_between = (some > values[least]) & (some < values[greatest])
        if is_between.any():
            break
    return [least, greatest, int(is_between.argmax())]


def _strata(columns: Iterable[Column], n_rows: int, quota: float) -> list[tuple[Array, int]]:
    """Number the rows' strata, with the count of those. If they would be too many, each column has its own."""
    codes, sizes = [], []
    for column in columns:
        if isinstance(column, pd.Categorical):
            codes.append(column.codes)
            sizes.append(len(column.categories))
        elif column.min() == 0:
            codes.append(column == 0)
            sizes.append(2)
    if not codes:
        return [(np.zeros(n_rows, np.intp), 1)]
    if math.prod(sizes) <= max(quota, _FEW_STRATA):
        return [(joint_code(codes, sizes), math.prod(sizes))]
    return [(own.astype(np.intp), size) for own, size in zip(codes, sizes, strict=True)]
