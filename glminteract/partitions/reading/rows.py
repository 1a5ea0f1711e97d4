"""A design's rows in partitions: each is encoded when a pass reaches it, and none is kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.reading import with_sides
from glminteract.fitting.data.sample import Sample, read_response
from glminteract.fitting.families import Family
from glminteract.formula.columns.operands import FactorOperand, Operand
from glminteract.formula.learning.frame import Response
from glminteract.formula.rows import Rows, check_weights, wider_bounds
from glminteract.formula.spec import DesignSpec
from glminteract.formula.values.table import Column
from glminteract.formula.values.variables import Summary, Variable
from glminteract.partitions.reading.columns import Partition
from glminteract.partitions.reading.overview import Moments
from glminteract.partitions.reading.passes import Combine, Passes
from glminteract.partitions.reading.teaching import Counted, around_quantiles

_EQUAL = "equal"


def refuse_rows(what: str = "This call") -> NoReturn:
    raise GlmInteractError(
        f"{what} needs every row at once, and the rows of a Dask DataFrame are never gathered. predict() gives the "
        "fitted values as a Dask Series. For the rest, fit a sample in memory, as in data.sample(frac=0.01).compute()."
    )


@dataclass(frozen=True)
class Piece:
    """A partition, in the terms of the design. Its rows' summaries are those of all partitions."""

    partition: Partition
    rows: Rows
    sample: Sample


@dataclass(frozen=True)
class Encoder:
    """All that a worker needs to turn a partition into a piece."""

    design: DesignSpec
    family: Family
    response: Response | None  # as the witnesses gave it, without their values
    outcome: Operand | None  # which computes it
    summaries: Mapping[Variable, Summary]
    counts_once: bool = False  # whether each row counts once, whatever it stands for

    def encode(self, partition: Partition) -> Piece:
        design = self.design
        values: dict[Variable, Array] = {}
        operands = {operand: _evaluate(operand, partition, values) for operand in (*design.operands, *design.offsets)}
        for variable in design.variables.values():
            if variable not in values:  # its term is a second spelling of another
                values[variable] = _encode(variable, partition.columns[variable.name])
        counts = None if self.counts_once else partition.counts
        rows = Rows(design, values, operands, pd.RangeIndex(len(partition)), counts=counts)
        rows._summaries.update(self.summaries)

        offset = None
        if design.offsets:
            offset = np.sum([operands[each][0] for each in design.offsets], axis=0)
        return Piece(partition, rows, with_sides(self._read_response(partition), self.family, offset, partition.extras))

    def _read_response(self, partition: Partition) -> Sample:
        if self.response is None or self.outcome is None:
            return Sample("", np.zeros(len(partition)))
        values: Column = _evaluate(self.outcome, partition, {})
        if isinstance(self.outcome, FactorOperand):
            values = self.outcome.variable.column(values)
        sample = read_response(replace(self.response, values=values), self.family)
        if sample.trials is not None and not np.array_equal(sample.trials, partition.extras.get("trials", ())):
            raise GlmInteractError(f"For data in partitions, write {sample.label} as cbind(successes, failures).")
        return sample


def _encode(variable: Variable, column: Column) -> Array:
    if isinstance(column, np.ndarray) and not variable.is_factor:
        return column
    if isinstance(column, np.ndarray) or not variable.is_factor:  # its kind differs between partitions
        return variable.encode(pd.Series(column))
    codes = variable.encode(pd.Series(column.categories))
    return codes.astype(np.min_scalar_type(-codes.max() - 1)).take(column.codes)


def _evaluate(operand: Operand, partition: Partition, values: dict[Variable, Array]) -> Array:
    """Return an operand's values, and add those of its variables to `values`."""
    for variable in operand.inputs:
        if variable not in values:
            values[variable] = _encode(variable, partition.columns[variable.name])
    inputs = {variable.name: values[variable] for variable in operand.inputs}
    if not isinstance(operand, FactorOperand):
        return operand.at(inputs)
    if operand.variable not in values:
        values[operand.variable] = operand.from_inputs(inputs)
    return values[operand.variable]


def number_summaries(witnesses: Rows, numbers: Mapping[str, Moments], n_rows: int) -> dict[Variable, Summary]:
    """Join the extremes of each number, which the witnesses have, to its moments in the `n_rows` that have weight."""
    summaries = {}
    for variable, values in witnesses.values.items():
        if variable.is_factor:
            continue
        seen, by_partition = Summary(values), numbers[variable.name]
        whole = by_partition.merged(np.zeros(len(by_partition.weight), np.intp))
        (weight,), (squares,) = whole.weight, whole.squares
        # Three values stand for all: the mean, which has all the weight, and the two extremes.
        summary = Summary(np.append(whole.mean, seen.bounds).clip(*seen.bounds), np.array([1.0, 0, 0]))
        summary.is_binary, summary.sd = seen.is_binary, 0.0
        count = max(weight, n_rows)  # as in `Summary.sd`
        if count > 1 and seen.bounds[0] < seen.bounds[1]:
            summary.sd = float(np.sqrt(squares / weight * count / (count - 1)))
        summaries[variable] = summary
    return summaries


class PartitionedRows(Rows):
    """Rows that answer by passes, and refuse to give their values."""

    passes: Passes
    encoder: Encoder
    _witnesses: Rows
    _total: float
    _counted: dict[str, "PartitionedRows"]

    def __init__(self, passes: Passes, encoder: Encoder, witnesses: Rows, total: float) -> None:
        # Rows is frozen, and its own fields are refused below, so these are set past both.
        own = {"passes": passes, "encoder": encoder, "_witnesses": witnesses, "_total": total, "_counted": {}}
        vars(self).update(own, design=encoder.design, n_dropped=passes.tally.n_incomplete, _ranges={})

    @property
    def _refused(self) -> NoReturn:
        refuse_rows()

    values = operands = index = counts = source = positions = _refused

    def __repr__(self) -> str:
        return f"{len(self):,} rows in {self.passes.n_partitions:,} partitions"

    def __len__(self) -> int:
        return self.passes.tally.n_kept

    @property
    def total(self) -> float:
        return self._total

    @property
    def witnesses(self) -> Rows:
        return self._witnesses

    def over_pieces(self, function: Callable[[Piece], Any], combine: Combine = add) -> Any:
        return self.passes.reduce(partial(_on_piece, self.encoder, function), combine)

    def reduce(self, function: Callable[[Rows], Any], combine: Combine = add) -> Any:
        return self.over_pieces(partial(_on_rows, function), combine)

    def summary(self, number: Variable) -> Summary:
        return self.encoder.summaries[number]

    def ranges(self, number: Variable, groups: tuple[Variable, ...]) -> Array:
        if (number, groups) not in self._ranges:
            self._ranges[number, groups] = self.reduce(partial(Rows.ranges, number=number, groups=groups), wider_bounds)
        return self._ranges[number, groups]

    def quantiles(self, number: Variable, shares: Sequence[float]) -> Array:
        column = partial(_counted_column, number.name)
        values, counts = around_quantiles(self.passes, column, self.witnesses.values[number], shares)
        order, places = np.argsort(values), np.rint(np.multiply(shares, self.total - 1))
        return values[order].take(np.searchsorted(np.cumsum(counts[order]), places, side="right"), mode="clip")

    def read_weights(self, weights: Any) -> str:
        if not isinstance(weights, str):
            raise GlmInteractError('For data in partitions, weights= is "equal", or the name of one of their columns.')
        self.counted(weights)
        return weights

    def counted(self, weights: Any) -> "PartitionedRows":
        if weights is None:
            return self
        if weights not in self._counted:
            passes = self.passes
            if weights != _EQUAL:
                passes = passes.weighted(weights)
            encoder = replace(self.encoder, counts_once=weights == _EQUAL)
            found = passes.reduce(partial(_on_piece, encoder, _Weighted.of))
            if found is None:  # no partition has any weight
                check_weights(np.zeros(1))
            encoder = replace(encoder, summaries=number_summaries(self.witnesses, found.numbers, found.n_rows))
            self._counted[weights] = PartitionedRows(passes, encoder, self.witnesses, found.total)
        return self._counted[weights]


def _on_piece(encoder: Encoder, function: Callable[[Piece], Any], partition: Partition) -> Any:
    return function(encoder.encode(partition))


def _on_rows(function: Callable[[Rows], Any], piece: Piece) -> Any:
    return function(piece.rows)


def _counted_column(name: str, partition: Partition) -> Counted:
    return partition.columns[name], np.ones(len(partition)) if partition.counts is None else partition.counts


@dataclass(frozen=True)
class _Weighted:
    """What some rows hold under the weights of an average."""

    total: float
    n_rows: int  # that have any weight
    numbers: Mapping[str, Moments]  # by partition

    @classmethod
    def of(cls, piece: Piece) -> "_Weighted | None":
        rows, n_rows = piece.rows, len(piece.rows)
        if rows.counts is not None:
            check_weights(np.append(rows.counts, 1))  # one partition's may all be 0
            n_rows = int(np.count_nonzero(rows.counts))
        if not n_rows:
            return None
        numbers = [variable for variable in rows.values if not variable.is_factor]
        return cls(
            rows.total, n_rows, {number.name: Moments.of(rows.values[number], rows.counts) for number in numbers}
        )

    def __add__(self, other: "_Weighted") -> "_Weighted":
        numbers = {name: own.beside(other.numbers[name]) for name, own in self.numbers.items()}
        return _Weighted(self.total + other.total, self.n_rows + other.n_rows, numbers)
