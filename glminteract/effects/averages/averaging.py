"""Average the linear predictors, the outcomes or their derivatives over a grid, with analytic Jacobians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from glminteract.arrays import Array, per_total
from glminteract.diagnostics.estimability import NOT_ESTIMABLE, OK, SEPARATED, Estimability
from glminteract.effects.averages.chain_rule import Order, differentiate, orders_within
from glminteract.effects.averages.grid import OFFSET, Chunk, Grid
from glminteract.effects.averages.sums import ColumnSums, group_blocks, sum_by
from glminteract.formula.columns.terms import linear_predictor
from glminteract.formula.spec import DesignSpec
from glminteract.models.model import Model
from glminteract.models.outcomes import Mean


@dataclass(frozen=True)
class Averages:
    """One value for each outcome and row of a grid, the outcome varying slowest."""

    values: Array
    jacobian: Array
    status: Array
    is_empty: Array  # whether the row's group has no points
    is_out_of_range: Array  # whether the outcome is undefined at one of its points

    @property
    def defined_values(self) -> Array:
        return np.where(self.is_out_of_range, np.nan, self.values)


def count_outcomes(model: Model) -> int:
    return len(model.outcomes.levels or [None])


def _repeat_over(values: Array, narrow: Grid, grid: Grid) -> Array:
    """Repeat the rows of a restricted grid over the axes that it lacks."""
    shape = [len(axis) if name in narrow.by else 1 for name, axis in grid.by.items()]
    width = values.size // narrow.size
    return np.broadcast_to(values.reshape(*shape, width), (*grid.shape, width)).reshape(grid.size, width)


def average_columns(grid: Grid, design: DesignSpec, wrt: Order) -> Array:
    """Average the design's columns term by term, so that the grid never grows with factors that a term lacks."""
    blocks = [block for block in design.blocks if set(wrt) <= {name for each in block.numbers for name in each.names}]
    jacobian = np.zeros((grid.size, len(design.columns)))
    for group in group_blocks(blocks):
        narrow = grid.restricted(group.widest.names)
        narrow.check_size()
        sums, totals = ColumnSums([group], narrow.size), np.zeros(narrow.size)
        for chunk in narrow.chunks(sums.size // 2):
            totals += sum_by(chunk.group, chunk.weights, narrow.size)
            sums.add(chunk, {wrt: chunk.weights})
        columns = np.concatenate([block.positions.ravel() for block in group.blocks])
        jacobian[:, columns] = _repeat_over(sums.means(totals, len(design.columns))[:, columns], narrow, grid)
    return jacobian


def _average_offset(grid: Grid, wrt: Order) -> tuple[Array, Array]:
    """Return each row's average offset, or its derivative, and its total weight."""
    names = {OFFSET, *(nesting.inner.name for nesting in grid.nestings)}
    narrow = grid.restricted(names.union(*(operand.names for operand in grid.offsets)))
    narrow.check_size()
    sums, totals = np.zeros((2, narrow.size))
    for chunk in narrow.chunks():
        totals += sum_by(chunk.group, chunk.weights, narrow.size)
        if (offset := chunk.offset(wrt)) is not None:
            sums += sum_by(chunk.group, chunk.weights * offset, narrow.size)
    return _repeat_over(per_total(sums, totals), narrow, grid)[:, 0], _repeat_over(totals, narrow, grid)[:, 0]


def on_link_scale(model: Model, grid: Grid, wrt: Order) -> Averages:
    """Average each predictor of the link scale. The values hold only the offset, which no parameter multiplies."""
    jacobian = model.on_link_predictors(average_columns(grid, model.design, wrt))
    offset, totals = (np.tile(each, len(jacobian) // grid.size) for each in _average_offset(grid, wrt))
    status = np.where(totals == 0, NOT_ESTIMABLE, OK).astype(np.int8)
    return Averages(offset, jacobian, status, totals == 0, np.zeros(len(offset), bool))


def add_offset(model: Model, etas: Sequence[Array], offset: Array | None) -> list[Array]:
    """Add an offset to the predictors that take it."""
    if offset is None:
        return list(etas)
    pairs = zip(model.predictors, etas, strict=True)
    return [eta + offset if predictor.is_link_scale else eta for predictor, eta in pairs]


def predictors_at(model: Model, parameters: Array, wrt: Order) -> Callable[[Chunk], dict[Order, list[Array]]]:
    """Return a function that gives the predictors at some points, and their derivatives by each part of `wrt`."""
    predicts = []
    for predictor in model.predictors:
        groups = group_blocks(predictor.design.blocks)
        tables = [group.table(parameters[predictor.positions]) for group in groups]
        predicts.append(partial(linear_predictor, [group.widest for group in groups], tables))

    def at(chunk: Chunk) -> dict[Order, list[Array]]:
        etas = {}
        for order in orders_within(wrt):
            own = [np.atleast_2d(predict(chunk.points, order)) for predict in predicts]
            etas[order] = add_offset(model, own, chunk.offset(order))
        return etas

    return at


def on_response_scale(model: Model, grid: Grid, wrt: Order, parameters: Array | None = None) -> Averages:
    """Map each point to its outcomes, and then average. At other `parameters`, every point is taken as determined."""
    grid.check_size()
    size, n_outcomes = grid.size, count_outcomes(model)
    is_in_doubt = parameters is None and _is_in_doubt(model)
    chosen = model.parameters if parameters is None else parameters
    etas_at = predictors_at(model, chosen, wrt)
    column_sums: dict[tuple[int, int], ColumnSums] = {}
    for place, predictor in enumerate(model.predictors):
        groups = group_blocks(predictor.design.blocks)
        column_sums |= {(outcome, place): ColumnSums(groups, size) for outcome in range(n_outcomes)}
    sums, totals = np.zeros((n_outcomes, size)), np.zeros(size)
    status, is_out_of_range = np.zeros((n_outcomes, size), np.int8), np.zeros(size, bool)
    for chunk in grid.chunks(max(each.size for each in column_sums.values()) // 2):
        etas = etas_at(chunk)
        with np.errstate(all="ignore"):
            values, gradients = differentiate(model.outcomes, etas, wrt)
            if is_in_doubt or not np.isfinite(values.sum() + gradients[()].sum()):
                screened = _screen(model, chunk, wrt) if is_in_doubt else np.zeros((), np.int8)
                by_point, values, is_undefined = _withhold(model, chunk, wrt, screened, etas[()], values, gradients[()])
                is_left_out = (by_point > OK) | (chunk.weights == 0)
                gradients = {order: np.where(is_left_out[:, None], 0, each) for order, each in gradients.items()}
                group = np.broadcast_to(chunk.group, is_undefined.shape)
                for of_rows, of_points in zip(status, by_point, strict=True):
                    np.maximum.at(of_rows, group[of_points > OK], of_points[of_points > OK])
                is_out_of_range[group[is_undefined]] = True
            for outcome in range(n_outcomes):
                sums[outcome] += sum_by(chunk.group, chunk.weigh(values[outcome]), size)
        totals += sum_by(chunk.group, chunk.weights, size)
        for key, own_sums in column_sums.items():
            own_sums.add(chunk, {order: chunk.weigh(gradient[key]) for order, gradient in gradients.items()})
    jacobian = np.zeros((n_outcomes, size, len(chosen)))
    for (outcome, place), own_sums in column_sums.items():
        predictor = model.predictors[place]
        jacobian[outcome][:, predictor.positions] += own_sums.means(totals, len(predictor.design.columns))
    status[:, totals == 0] = NOT_ESTIMABLE
    flags = (np.tile(each, n_outcomes) for each in (totals == 0, is_out_of_range))
    return Averages(per_total(sums, totals).ravel(), jacobian.reshape(-1, len(chosen)), status.ravel(), *flags)


def values_or_limits(model: Model, chunk: Chunk, wrt: Order, etas: dict[Order, list[Array]]) -> Array:
    """Return the outcomes or their derivatives at some points, with their limits where those are separated."""
    with np.errstate(all="ignore"):
        values, gradients = differentiate(model.outcomes, etas, wrt)
        if not _is_in_doubt(model):
            return values
        return _withhold(model, chunk, wrt, _screen(model, chunk, wrt), etas[()], values, gradients[()])[1]


def _is_in_doubt(model: Model) -> bool:
    return not all(each.estimability.is_complete for each in model.predictors)


def _screen(model: Model, chunk: Chunk, wrt: Order) -> Array:
    """Return each point's worst status, over the predictors and their derivatives."""
    status = np.zeros((), np.int8)
    for predictor in model.predictors:
        for order in orders_within(wrt):
            status = np.maximum(status, predictor.estimability.screen(chunk.points, order))
    return status


def _withhold(
    model: Model, chunk: Chunk, wrt: Order, status: Array, etas: Sequence[Array], values: Array, gradient: Array
) -> tuple[Array, Array, Array]:
    """Return each outcome's status at each point, its values or their limits, and the points where it is undefined."""
    shape = np.broadcast_shapes(values.shape[1:], chunk.weights.shape, chunk.group.shape)
    has_weight = np.broadcast_to(chunk.weights > 0, shape)
    status, values = status * has_weight, np.where(has_weight, values, 0)
    is_undefined = (status == OK) & has_weight & ~np.isfinite(values.sum(axis=0) + gradient.sum(axis=(0, 1)))
    status[is_undefined] = NOT_ESTIMABLE
    is_separated = status == SEPARATED
    status, as_fitted = np.tile(status, (len(values), 1, 1)), values[:, is_separated]
    values[status > OK] = np.nan
    if is_separated.any():
        limit_of = partial(_limit_of, chunk, wrt, is_separated)
        if isinstance(model.outcomes, Mean):
            eta = limit_of(model.predictors[0].estimability)
            limits, stands = model.outcomes.evaluate([eta])[0], np.zeros(as_fitted.shape, bool)
        else:
            own = [np.broadcast_to(eta, shape)[is_separated] for eta in etas]
            limits, stands = model.outcomes.at_limits(limit_of, own)
        if wrt:  # a mean at its bound is flat
            limits = np.where(np.isfinite(limits), 0, np.nan)
        values[:, is_separated] = np.where(stands, as_fitted, limits)
        status[:, is_separated] = np.where(stands, OK, SEPARATED)
    return status, values, is_undefined


def _limit_of(chunk: Chunk, wrt: Order, where: Array, estimability: Estimability) -> Array:
    """Return a predictor's limit at the marked points: 0 if it and its derivatives stay finite, NaN if it has none."""
    limits, points = np.zeros(where.shape), chunk.points
    for order in orders_within(wrt)[1:]:
        limits[where & (estimability.screen(points, order) != OK)] = np.nan
    runs_off = where & (estimability.screen(points) == SEPARATED)
    if runs_off.any():
        limits[runs_off] = estimability.limits_at(points, runs_off, chunk.group)
    return limits[where]
