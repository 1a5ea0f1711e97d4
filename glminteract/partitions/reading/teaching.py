"""Train a formula's expressions on all partitions, though they run on the witnesses.

When a call such as ``scale(log(x))`` asks its `Population` about a column, the same expression is run on each
partition, as far as it has learned. The first question there is this one, so it is stopped at that question, and
its column is caught. Each partition then condenses its column to a few counted values.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import interpret
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.syntax.summaries import Population, quadrature
from glminteract.formula.values.dates import in_days
from glminteract.formula.values.levels import locate_levels
from glminteract.formula.values.table import Column, used_levels
from glminteract.partitions.reading.columns import Partition, Reader
from glminteract.partitions.reading.passes import Passes
from glminteract.partitions.reading.witnesses import Witnesses, example_of

Counted: TypeAlias = tuple[Array, Array]  # values, and how many observations each stands for

_BINS = 4096  # the search for a quantile fetches about one of so many parts of a column
_SAME = 1e-9  # rounding may differ with the length of an array, but by no more than this


class NewLevels(Exception):
    """An expression has levels that no witness has. The design must be learned again, with these rows too."""

    def __init__(self, examples: Witnesses) -> None:
        self.examples = examples


def teach(passes: Passes, expression: Expression, columns: Mapping[str, Column], is_response: bool) -> None:
    """Train an expression, whose `columns` are those of the witnesses."""
    if expression.is_coded_column or not expression.inputs:
        return
    n_rows = len(columns[expression.inputs[0]])
    population = _AllRows(passes, expression, n_rows, is_response)
    result = interpret(expression(columns, population), expression.label, n_rows)
    population.refuse_other_constants()
    _refuse_dependence(expression, columns, result)
    if isinstance(result, Factor):
        known = used_levels(result.values).categories.tolist()
        examples = passes.reduce(partial(_new_levels, passes.reader, expression, known))
        if examples is not None:
            raise NewLevels(examples)


def _refusal(expression: Expression) -> GlmInteractError:
    return GlmInteractError(
        f"{expression.label} takes something from the other rows that cannot be summed over partitions. A formula "
        "can learn the mean, SD, quantiles and extremes of a whole column, and scale(), poly(), cut(), bs() and "
        "ns(). Write it with those, or compute it as a column of the Dask frame."
    )


def _refuse_dependence(expression: Expression, columns: Mapping[str, Column], whole: Any) -> None:
    """Refuse an expression that gives some rows other values without the rest, as a rank or ``pd.qcut`` does."""
    n_rows = len(columns[expression.inputs[0]])
    is_kept = np.random.default_rng(0).random(n_rows) < 0.5
    for name in expression.inputs:
        if isinstance(columns[name], np.ndarray):
            is_kept[[columns[name].argmin(), columns[name].argmax()]] = False
    rows = np.flatnonzero(is_kept)[::-1]
    if not len(rows):
        return
    some = interpret(expression({name: columns[name][rows] for name in expression.inputs}), expression.label, len(rows))
    if isinstance(whole, Factor):
        is_same = isinstance(some, Factor) and pd.Index(np.asarray(some)).equals(pd.Index(np.asarray(whole)[rows]))
    else:
        is_same = isinstance(some, tuple) and np.allclose(some[0], whole[0][:, rows], _SAME, _SAME, equal_nan=True)
    if not is_same:
        raise _refusal(expression)


def _new_levels(reader: Reader, expression: Expression, known: list[Any], partition: Partition) -> Witnesses | None:
    result = interpret(expression(partition.columns), expression.label, len(partition))
    assert isinstance(result, Factor)
    factor = used_levels(result.values)
    is_new = np.array(locate_levels(known, factor.categories.tolist())) < 0
    if not is_new.any():
        return None
    examples = example_of(factor.codes, len(is_new) + 1)[:-1]  # the last place takes the code -1, of a missing value
    return Witnesses.of(partition, reader, examples[is_new])


class _Caught(BaseException):
    """Carries a column out of an expression, which turns any `Exception` into a message."""


@dataclass
class _Catcher(Population):
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def ends(self, values: Any, *_: Any, **__: Any) -> NoReturn:
        raise _Caught(values)

    nodes = ranks = ends


def _catch(expression: Expression, partition: Partition) -> Any:
    try:
        expression.fork()(partition.columns, _Catcher(len(partition)))
    except _Caught as caught:
        return caught.args[0]
    raise _refusal(expression)


def _catch_counted(expression: Expression, is_response: bool, partition: Partition) -> Counted:
    values = np.asarray(in_days(_catch(expression, partition)), dtype=float)
    counts = partition.extras.get("freq_weights") if is_response else partition.counts
    if values.shape != (len(partition),):
        raise _refusal(expression)
    if not np.isfinite(values).all():
        raise GlmInteractError("it is given values that are infinite or undefined. Remove those rows.")
    return values, np.ones(len(values)) if counts is None else counts


class _AllRows(Population):
    def __init__(self, passes: Passes, expression: Expression, n_rows: int, is_response: bool) -> None:
        self._passes, self._expression, self._n_rows, self._is_response = passes, expression, n_rows, is_response
        self._n_answered = 0  # the calls that have asked, each of which learns one constant

    def __len__(self) -> int:
        return self._n_rows

    def _count_constants(self) -> int:
        """Count what the expression has learned. The places of levels need only the witnesses."""
        return sum(not (isinstance(each, dict) and "places" in each) for each in self._expression.constants)

    def refuse_other_constants(self) -> None:
        if self._count_constants() > self._n_answered:
            raise _refusal(self._expression)

    def _ask(self) -> Expression:
        self.refuse_other_constants()
        self._n_answered = self._count_constants() + 1
        return self._expression.fork()

    def _column(self) -> Callable[[Partition], Counted]:
        return partial(_catch_counted, self._ask(), self._is_response)

    def ends(self, values: Any) -> Any:
        ends = self._passes.reduce(partial(_own_ends, self._ask()), _wider)
        return ends if isinstance(values, pd.Series) else ends.to_numpy()

    def nodes(self, values: Any, count: int) -> Counted:
        return self._passes.reduce(partial(_own_nodes, self._column(), count), partial(_join_nodes, count))

    def ranks(self, values: Any, shares: Any, low: float, high: float) -> Counted:
        column = partial(_within, self._column(), low, high)
        if not np.size(shares):
            return np.zeros(1), np.ones(1)
        return around_quantiles(self._passes, column, np.asarray(in_days(values), dtype=float), shares)


def _ends(values: pd.Series) -> pd.Series:
    return pd.Series([values.min(), values.max()], dtype=values.dtype)


def _own_ends(expression: Expression, partition: Partition) -> pd.Series:
    return _ends(pd.Series(_catch(expression, partition)))


def _wider(first: pd.Series, second: pd.Series) -> pd.Series:
    return _ends(pd.concat([first, second]))


def _own_nodes(column: Callable[[Partition], Counted], count: int, partition: Partition) -> Counted:
    return quadrature(*column(partition), count)


def concatenate(first: Counted, second: Counted) -> Counted:
    return np.append(first[0], second[0]), np.append(first[1], second[1])


def _join_nodes(count: int, first: Counted, second: Counted) -> Counted:
    return quadrature(*concatenate(first, second), count)


def _within(column: Callable[[Partition], Counted], low: float, high: float, partition: Partition) -> Counted:
    values, counts = column(partition)
    is_inside = (values >= low) & (values <= high)
    return values[is_inside], counts[is_inside]


def around_quantiles(passes: Passes, column: Callable[[Partition], Counted], sample: Array, shares: Any) -> Counted:
    """Condense a column, keeping the values exact around some quantiles.

    A `sample` of it gives the edges of bins. One pass counts the bins, and another fetches those with a quantile.
    """
    edges = np.unique(np.sort(sample)[:: len(sample) // _BINS + 1])
    counts = passes.reduce(partial(_count_bins, column, edges))
    ends = np.cumsum(counts)
    places = np.floor(np.ravel(shares) * (ends[-1] - 1))
    is_wanted = np.zeros(len(counts), bool)
    is_wanted[np.minimum(np.searchsorted(ends, [places, places + 1], side="right"), np.argmax(ends))] = True
    exact = passes.reduce(partial(_fetch_bins, column, edges, is_wanted), concatenate)
    is_lumped = ~is_wanted & (counts > 0)
    return concatenate(exact, (np.append(-np.inf, edges)[is_lumped], counts[is_lumped]))


def _count_bins(column: Callable[[Partition], Counted], edges: Array, partition: Partition) -> Array:
    values, counts = column(partition)
    return np.bincount(np.searchsorted(edges, values, side="right"), counts, len(edges) + 1)


def _fetch_bins(
    column: Callable[[Partition], Counted], edges: Array, is_wanted: Array, partition: Partition
) -> Counted:
    values, counts = column(partition)
    chosen = is_wanted[np.searchsorted(edges, values, side="right")]
    distinct, places = np.unique(values[chosen], return_inverse=True)
    return distinct, np.bincount(places, counts[chosen], len(distinct))
