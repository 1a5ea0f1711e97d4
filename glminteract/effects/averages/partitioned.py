"""Averages over rows that are in partitions. Each partition averages its own, and those are weighed together."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from glminteract.arrays import Array, per_total
from glminteract.diagnostics.estimability import NOT_ESTIMABLE, OK
from glminteract.effects.averages.averaging import Averages, on_response_scale
from glminteract.effects.averages.chain_rule import Order
from glminteract.effects.averages.grid import Grid
from glminteract.effects.averages.replay import AveragesAt
from glminteract.effects.averages.sums import sum_by
from glminteract.formula.rows import Rows
from glminteract.inference.functions import Pullback, Replay
from glminteract.models.model import Model
from glminteract.partitions.models import over_rows

AddRows = Callable[[Grid, Model, Rows], Grid]
Weighed = tuple[Array, list[Averages]]  # the weight behind each row of a grid, and averages with that weight


@dataclass(frozen=True)
class PartitionedGrid(Grid):
    """A grid without its layer of rows, which each partition adds."""

    add_rows: AddRows = field(kw_only=True)


def with_own_rows(model: Model, grid: Grid, add_rows: AddRows) -> Grid:
    if grid.rows.witnesses is grid.rows:
        return add_rows(grid, model, grid.rows)
    return PartitionedGrid(**vars(grid), add_rows=add_rows)


def average(model: Model, grid: Grid, on_scale: Callable[..., Averages], wrt: Order) -> Averages:
    if isinstance(grid, PartitionedGrid):
        return _over_partitions(model, grid, [partial(on_scale, wrt=wrt)])[0]
    return on_scale(model, grid, wrt)


def replay_of(model: Model, grid: Grid, wrt: Order) -> Replay:
    if isinstance(grid, PartitionedGrid):
        return partial(_replay, model, grid, wrt)
    return AveragesAt(model, grid, wrt)


def _replay(
    model: Model, grid: PartitionedGrid, wrt: Order, parameters: Array, needed: Array | None = None
) -> tuple[Array, Pullback]:
    results = _over_partitions(
        model, grid, [partial(on_response_scale, wrt=wrt, parameters=each) for each in parameters]
    )
    values = np.array([result.defined_values for result in results])
    return values, partial(np.einsum, "brk,br->bk", np.array([result.jacobian for result in results]))


def _over_partitions(model: Model, grid: PartitionedGrid, functions: list[Any]) -> list[Averages]:
    """Take several averages in one pass."""
    bare = replace(grid, rows=None)  # type: ignore[arg-type]
    return over_rows(model, grid.rows, partial(_average_own, bare, functions), _weigh_together)[1]


def _average_own(bare: PartitionedGrid, functions: list[Any], model: Model, rows: Rows) -> Weighed:
    grid = bare.add_rows(bare, model, rows)
    own = grid.layers[-1]
    # Only the rows' own weights differ between partitions, and only the variables that pick them divide those.
    alone = replace(grid, by={name: values for name, values in grid.by.items() if name in grid.picking}, layers=[own])
    weights = np.zeros(alone.size)
    for chunk in alone.chunks():
        weights += sum_by(chunk.group, chunk.weights, alone.size)
    shape = [len(values) if name in grid.picking else 1 for name, values in grid.by.items()]
    return np.broadcast_to(weights.reshape(shape), grid.shape).ravel(), [each(model, grid) for each in functions]


def _weigh_together(first: Weighed, second: Weighed) -> Weighed:
    total = first[0] + second[0]
    shares = per_total(first[0], total), per_total(second[0], total)
    return total, [_mix(shares, *pair) for pair in zip(first[1], second[1], strict=True)]


def _mix(shares: tuple[Array, Array], one: Averages, other: Averages) -> Averages:
    values, jacobian, status = np.zeros(len(one.values)), np.zeros(one.jacobian.shape), np.zeros_like(one.status)
    for share, own in zip(shares, (one, other), strict=True):
        with np.errstate(invalid="ignore"):  # limits may be inf - inf
            values += share * own.values
        jacobian += share[:, None] * own.jacobian
        status = np.maximum(status, np.where(share > 0, own.status, OK))
    is_empty = shares[0] + shares[1] == 0
    status[is_empty] = NOT_ESTIMABLE
    return Averages(values, jacobian, status.astype(np.int8), is_empty, one.is_out_of_range | other.is_out_of_range)
