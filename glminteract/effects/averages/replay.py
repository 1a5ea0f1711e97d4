"""Response-scale averages at other parameters, as constrained fits need them: many small ones at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix
from glminteract.effects.averages.averaging import add_offset, on_response_scale
from glminteract.effects.averages.chain_rule import Order, differentiate, orders_within
from glminteract.effects.averages.grid import Grid
from glminteract.inference.functions import Pullback
from glminteract.models.model import Model

_MOST_DENSE = 2_000_000  # entries of the points' design; past this, sums by cell are quicker and smaller


@dataclass(frozen=True)
class _DensePoints:
    shares: Matrix  # the grid's rows by points, each row summing to 1
    designs: dict[Order, list[Array]]  # points by columns, for each derivative and predictor
    offsets: dict[Order, Array]


@dataclass(frozen=True, eq=False)
class AveragesAt:
    """The `Replay` of response-scale averages."""

    model: Model
    grid: Grid
    wrt: Order

    def __call__(self, parameters: Array) -> tuple[Array, Pullback]:
        if self.grid.n_points * parameters.shape[1] > _MOST_DENSE:
            return self._one_by_one(parameters)
        model, points = self.model, self._points
        etas = {}
        for order, designs in points.designs.items():
            pairs = zip(model.predictors, designs, strict=True)
            own = [design @ parameters[:, predictor.positions].T for predictor, design in pairs]
            etas[order] = add_offset(model, own, points.offsets[order])
        with np.errstate(all="ignore"):
            values, gradients = differentiate(model.outcomes, etas, self.wrt)

        def pullback(weights: Array) -> Array:
            result = np.zeros(parameters.shape)
            for outcome, own in enumerate(np.split(weights, len(values), axis=1)):
                by_point = points.shares.T @ own.T
                for order, designs in points.designs.items():
                    for place, predictor in enumerate(model.predictors):
                        result[:, predictor.positions] += (by_point * gradients[order][outcome, place]).T @ designs[
                            place
                        ]
            return result

        return np.concatenate([points.shares @ each for each in values]).T, pullback

    def _one_by_one(self, parameters: Array) -> tuple[Array, Pullback]:
        results = [on_response_scale(self.model, self.grid, self.wrt, each) for each in parameters]
        values = np.array([np.where(result.is_out_of_range, np.nan, result.values) for result in results])
        return values, lambda weights: np.array(
            [own @ each.jacobian for own, each in zip(weights, results, strict=True)]
        )

    @cached_property
    def _points(self) -> _DensePoints:
        chunk = next(self.grid.chunks(max(int(self.grid.n_points), 1)))
        shape = np.broadcast_shapes(chunk.group.shape, chunk.weights.shape)
        group, weights = (np.broadcast_to(each, shape).ravel() for each in (chunk.group, chunk.weights))
        kept = np.flatnonzero(weights)
        group, weights = group[kept], weights[kept]
        shares = weights / np.bincount(group, weights)[group]
        matrix = sparse.csr_array((shares, (group, np.arange(len(kept)))), (self.grid.size, len(kept)))
        designs, offsets = {}, {}
        for order in orders_within(self.wrt):
            designs[order] = [
                each.design.derivative(chunk.points, shape, order)[kept] for each in self.model.predictors
            ]
            offset = chunk.offset(order)
            offsets[order] = np.broadcast_to(0.0 if offset is None else offset, shape).reshape(-1, 1)[kept]
        is_small = matrix.shape[0] * matrix.shape[1] <= _MOST_DENSE // 100
        return _DensePoints(matrix.toarray() if is_small else matrix, designs, offsets)
