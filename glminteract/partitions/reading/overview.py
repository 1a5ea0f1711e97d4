"""The first pass, which needs no design: it draws the witnesses, and sums what the numbers and the cells hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glminteract.arrays import Array, distinct
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.sample import Sample
from glminteract.limits import LIMITS
from glminteract.partitions.reading import witnesses
from glminteract.partitions.reading.columns import Partition, Reader
from glminteract.partitions.reading.passes import Passes
from glminteract.partitions.reading.witnesses import Witnesses, draw_witnesses, example_of, join_witnesses

_MOST_EXAMPLES = 200_000  # of cells, over all partitions


@dataclass(frozen=True)
class Moments:
    """The weight of some values, their mean, and their squares about it, for each of some groups.

    Squares about each partition's own mean keep the digits that raw sums of squares would lose.
    """

    weight: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> "Moments":
        """Return those of one group."""
        weight = len(values) if weights is None else weights.sum()
        with np.errstate(all="ignore"):  # an infinite value is refused later, by name
            mean = np.average(values, weights=weights) if weight else 0.0
            centred = values - mean
            squares = centred @ (centred if weights is None else centred * weights)
        return cls(np.array([weight], float), np.array([mean]), np.array([squares]))

    @classmethod
    def by_group(cls, group: Array, values: Array, weights: Array | None) -> "Moments":
        """Return those of groups that all have weight."""
        weight = np.bincount(group, weights).astype(float)
        with np.errstate(all="ignore"):
            mean = np.bincount(group, values if weights is None else values * weights) / weight
            squares = np.square(values - mean.take(group))
            return cls(weight, mean, np.bincount(group, squares if weights is None else squares * weights))

    def beside(self, other: "Moments") -> "Moments":
        """List another's groups after these."""
        weight, mean = np.append(self.weight, other.weight), np.append(self.mean, other.mean)
        return Moments(weight, mean, np.append(self.squares, other.squares))

    def merged(self, group: Array) -> "Moments":
        """Merge these groups into larger ones."""
        between = Moments.by_group(group, self.mean, self.weight)
        return Moments(between.weight, between.mean, between.squares + np.bincount(group, self.squares))


@dataclass(frozen=True)
class CellSums:
    """A row of each cell of each partition, with the moments of the cell's response and its observations."""

    examples: Witnesses  # each stands for the observations of its cell
    response: Moments


@dataclass(frozen=True)
class Overview:
    """What the first pass found."""

    witnesses: Witnesses
    numbers: Mapping[str, Moments]  # by partition
    size: float  # the observations, by their frequency weights
    total: float  # the same, times their trials
    cells: CellSums | None


def take_overview(passes: Passes, response: str | None) -> Overview | None:
    """Make the first pass, which gives nothing if no row is complete.

    The moments of the column `response` are summed in the cells of all factors, if those are few. They are the
    audit's counts, and all that a model of factors alone needs.
    """
    look = partial(_look, passes.reader, response, passes.n_partitions)
    return passes.reduce(look, partial(_join, passes.reader))


def _look(reader: Reader, response: str | None, n_partitions: int, partition: Partition) -> Overview:
    numbers, factors = {}, {}
    for name, column in partition.columns.items():
        if isinstance(column, pd.Categorical):
            _refuse_identifiers(name, column)
            factors[name] = column
        else:
            numbers[name] = Moments.of(column, partition.counts)
    cells, n_cells = None, math.prod(len(factor.categories) for factor in factors.values())
    if response is not None and n_cells * n_partitions <= _MOST_EXAMPLES:
        cells = _sum_cells(reader, partition, list(factors.values()), response)
    repeats = partition.extras.get("freq_weights")
    size = len(partition) if repeats is None else repeats.sum()
    total = len(partition) if partition.counts is None else partition.counts.sum()
    drawn = draw_witnesses(partition, reader, witnesses.SAMPLE / n_partitions)
    return Overview(drawn, numbers, float(size), float(total), cells)


def _refuse_identifiers(name: str, factor: pd.Categorical) -> None:
    """Refuse a factor whose levels, each with its witness, would gather the rows."""
    if len(factor.categories) > LIMITS["columns"]:
        raise GlmInteractError(
            f"{name} has over {LIMITS['columns']:,} levels, which is too many for data in partitions, even after a "
            "bar. Pass it as cluster= instead, or, if it holds numbers as text, convert it with dd.to_numeric."
        )


def _sum_cells(reader: Reader, partition: Partition, factors: list[pd.Categorical], response: str) -> CellSums:
    sizes = [len(factor.categories) for factor in factors]
    cell, _ = distinct([factor.codes for factor in factors], sizes, len(partition))
    y, repeats = partition.columns[response], partition.extras.get("freq_weights")
    if isinstance(y, pd.Categorical):  # which is constant in each cell, and is read from the examples
        y = np.zeros(len(partition))
    weights = Sample(response, y, freq_weights=repeats, var_weights=partition.extras.get("var_weights")).weights
    observations = np.bincount(cell, repeats).astype(float)
    examples = Witnesses.of(partition, reader, example_of(cell, len(observations)), observations)
    return CellSums(examples, Moments.by_group(cell, y, weights))


def _join(reader: Reader, first: Overview, second: Overview) -> Overview:
    numbers = {name: own.beside(second.numbers[name]) for name, own in first.numbers.items() if name in second.numbers}
    cells = None
    if first.cells is not None and second.cells is not None:
        examples = first.cells.examples + second.cells.examples
        cells = CellSums(examples, first.cells.response.beside(second.cells.response))
    both = join_witnesses(reader, first.witnesses, second.witnesses)
    return Overview(both, numbers, first.size + second.size, first.total + second.total, cells)
