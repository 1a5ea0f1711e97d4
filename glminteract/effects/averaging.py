"""Average the linear predictor, the mean or their derivatives over a grid, with analytic Jacobians."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add, mul

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.grid import OFFSET, Chunk, Grid
from glminteract.fitting.links import Link
from glminteract.formula.derivatives import PRECISION
from glminteract.formula.terms import Block
from glminteract.models.model import NOT_ESTIMABLE, SEPARATED, Fit

Variables = tuple[str, ...]


@dataclass(frozen=True)
class Quantities:
    """Functions of the coefficients on one scale, one per row of a grid.

    Linear ones equal ``jacobian @ coefficients + values``, and their Jacobian tells whether they are
    estimable. Nonlinear ones equal `values`, and carry a `status` from the points behind them, so that two
    undetermined rows can never cancel.
    """

    scale: str
    is_linear: bool
    values: Array
    jacobian: Array
    status: Array
    precision: float = 0.0  # of the Jacobian, where it came from differences
    reasons: dict[int, str] = field(default_factory=dict)  # for causes that the audit does not know
    link: Link | None = None  # the scale on which the rows marked `linked` get their intervals
    linked: Array | bool = True


def _sum_by(index: Array, values: Array, size: int) -> Array:
    if index.shape[1] == 1:
        values = values.sum(axis=1, keepdims=True)
    index, values = np.broadcast_arrays(index, values)
    return np.bincount(index.ravel(), values.ravel(), size)


class _BlockSums:
    """Weighted sums of one block's columns, per row of the grid. They are kept per cell until the end."""

    def __init__(self, block: Block, n_groups: int) -> None:
        self.block, self._n_groups, self._n_cells = block, n_groups, math.prod(block.shape)
        self.size = n_groups * self._n_cells
        self._sums = np.zeros((len(block.positions), self.size))

    def add(self, chunk: Chunk, multipliers: dict[Variables, Array]) -> None:
        """Add each multiplier times that derivative of the columns."""
        block = self.block
        addends = [[multipliers[()]]] if not block.numbers and () in multipliers else []
        for wrt, weights in multipliers.items() if block.numbers else ():
            if (numeric := block.numeric(chunk.points, wrt)) is not None:
                addends.append([weights * column for column in numeric])
        index = chunk.group * self._n_cells + block.cells(chunk.points) if block.factors else chunk.group
        for sums, *values in zip(self._sums, *addends, strict=True) if addends else ():
            sums += _sum_by(index, reduce(add, values), self.size)

    def means(self, totals: Array) -> Array:
        sums = self._sums.reshape(len(self._sums), self._n_groups, self._n_cells).transpose(1, 0, 2)
        return self.block.by_column(sums / np.where(totals > 0, totals, 1)[:, None, None]).reshape(self._n_groups, -1)


def _spread(values: Array, part: Grid, grid: Grid) -> Array:
    """Repeat the rows of a restricted grid over the axes that it lacks."""
    shape = [len(axis) if name in part.by else 1 for name, axis in grid.by.items()]
    return np.broadcast_to(values.reshape(*shape, -1), (*grid.shape, values.size // part.size)).reshape(grid.size, -1)


def _precision(fit: Fit, wrt: Variables) -> float:
    transformed = any(
        set(wrt) & set(operand.names) and not operand.expression.is_column for operand in fit.design.operands
    )
    return PRECISION * transformed


def _empty_groups(totals: Array) -> tuple[Array, dict[int, str]]:
    reasons = dict.fromkeys(np.flatnonzero(totals == 0).tolist(), "")
    return np.where(totals == 0, NOT_ESTIMABLE, 0).astype(np.int8), reasons


def on_link_scale(grid: Grid, wrt: Variables, scale: str = "link") -> Quantities:
    """Average term by term, so that the grid never grows with factors that a term does not involve."""
    design = grid.fit.design
    jacobian = np.zeros((grid.size, len(design.columns)))
    groups: dict[frozenset[str], list[Block]] = {frozenset([OFFSET] * (not wrt)): []}
    for block in design.blocks:
        if set(wrt) <= {name for operand in block.numbers for name in operand.names}:
            groups.setdefault(frozenset(block.names), []).append(block)
    for place, (names, blocks) in enumerate(groups.items()):
        part = grid.restricted(names if place else {*names, *(nesting.inner.name for nesting in grid.nestings)})
        part.check_size()
        sums, totals, offsets = (
            [_BlockSums(block, part.size) for block in blocks],
            np.zeros(part.size),
            np.zeros(part.size),
        )
        for chunk in part.chunks(max((each.size for each in sums), default=0) // 2):
            totals += _sum_by(chunk.group, chunk.weights, part.size)
            if OFFSET in names:
                offsets += _sum_by(chunk.group, chunk.weights * chunk.points.values[OFFSET], part.size)
            for each in sums:
                each.add(chunk, {wrt: chunk.weights})
        for each in sums:
            jacobian[:, each.block.positions.ravel()] = _spread(each.means(totals), part, grid)
        if not place:
            values = _spread(offsets / np.where(totals > 0, totals, 1), part, grid)[:, 0]
            status, reasons = _empty_groups(_spread(totals, part, grid)[:, 0])
    return Quantities(scale, True, values, jacobian, status, _precision(grid.fit, wrt), reasons)


def _partitions(items: Variables) -> Iterator[list[Variables]]:
    """Yield every way to split the variables into groups: the terms of the chain rule for higher derivatives."""
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [items[:1], *rest]
        for place, group in enumerate(rest):
            yield [items[:1] + group, *rest[:place], *rest[place + 1 :]]


def _chain_rule(
    means: Sequence[Array], etas: dict[Variables, Array], wrt: Variables
) -> tuple[Array, dict[Variables, Array]]:
    """Return the mean's derivative by `wrt`, and how it changes with each derivative of the linear predictor."""
    value: list[Array] = []
    changes: dict[Variables, list[Array]] = {key: [] for key in etas}
    for groups in _partitions(wrt):
        value.append(reduce(mul, [etas[group] for group in groups], means[len(groups)]))
        changes[()].append(reduce(mul, [etas[group] for group in groups], means[len(groups) + 1]))
        for own in groups:
            changes[own].append(reduce(mul, [etas[group] for group in groups if group != own], means[len(groups)]))
    return reduce(add, value), {key: reduce(add, terms) for key, terms in changes.items()}


def on_response_scale(grid: Grid, wrt: Variables) -> Quantities:
    """Pass each point through the inverse link, and then average."""
    fit, size = grid.fit, grid.size
    grid.check_size()
    predict = fit.design.predictor(fit.coefficients)
    orders = [subset for count in range(len(wrt) + 1) for subset in itertools.combinations(wrt, count)]
    sums = [_BlockSums(block, size) for block in fit.design.blocks]
    values, totals, status, undefined = (np.zeros(size), np.zeros(size), np.zeros(size, np.int8), np.zeros(size, bool))
    for chunk in grid.chunks(max(each.size for each in sums) // 2):
        etas = {order: predict(chunk.points, order) for order in orders}
        etas[()] = etas[()] + chunk.points.values[OFFSET]
        with np.errstate(all="ignore"):
            value, changes = _chain_rule(fit.family.link.inverse(etas[()], len(wrt) + 1), etas, wrt)
            if fit.span or fit.separation or not np.isfinite(value.sum() + changes[()].sum()):
                verdicts, value, out_of_range = _screen(fit, chunk, orders, value, changes[()])
                changes = {
                    order: np.where(verdicts | (chunk.weights == 0), 0, change) for order, change in changes.items()
                }
                group = np.broadcast_to(chunk.group, verdicts.shape)
                np.maximum.at(status, group[verdicts > 0], verdicts[verdicts > 0])
                undefined[group[out_of_range]] = True
            values += _sum_by(chunk.group, value * chunk.weights, size)
        totals += _sum_by(chunk.group, chunk.weights, size)
        multipliers = {order: change * chunk.weights for order, change in changes.items()}
        for each in sums:
            each.add(chunk, multipliers)
    jacobian = np.zeros((size, len(fit.design.columns)))
    for each in sums:
        jacobian[:, each.block.positions.ravel()] = each.means(totals)
    empty, reasons = _empty_groups(totals)
    reasons |= dict.fromkeys(
        np.flatnonzero(undefined).tolist(),
        f"the linear predictor is outside the range of the {fit.family.link.name} link",
    )
    values /= np.where(totals > 0, totals, 1)
    link = None if wrt else fit.family.link
    return Quantities(
        "response", False, values, jacobian, np.maximum(status, empty), _precision(fit, wrt), reasons, link
    )


def _screen(fit: Fit, chunk: Chunk, orders: list[Variables], value: Array, change: Array) -> tuple[Array, Array, Array]:
    """Return each point's status, its value or limit, and whether it lies outside the link's range."""
    shape = np.broadcast_shapes(value.shape, chunk.weights.shape, chunk.group.shape)
    each = [np.broadcast_to(fit.screen(chunk.points, order), shape) * (chunk.weights > 0) for order in orders]
    verdicts = np.max(each, axis=0)
    value = np.where(chunk.weights > 0, np.broadcast_to(value, shape), 0)
    out_of_range = (verdicts == 0) & (chunk.weights > 0) & ~np.isfinite(value + change)
    verdicts[out_of_range] = NOT_ESTIMABLE
    value[verdicts > 0] = np.nan
    if (runs_off := (each[0] == SEPARATED) & (verdicts == SEPARATED)).any():
        limits = fit.family.link.inverse(fit.limits_at(chunk.points, runs_off))[0]
        value[runs_off] = (
            np.where(np.isfinite(limits), 0, np.nan) if len(orders) > 1 else limits
        )  # a mean at its bound is flat
    return verdicts, value, out_of_range
