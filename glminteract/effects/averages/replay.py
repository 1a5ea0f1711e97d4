"""Response-scale averages at other parameters, as constrained fits need them: many small ones at once.

Each fit of a batch constrains one contrast, so it needs only a few of the averages. The work is therefore arranged
by average: each has its own points, and its own list of the parameter vectors that need it. Padded to one length,
those make a stack of small matrix products.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.averages.averaging import add_offset, count_outcomes, on_response_scale
from glminteract.effects.averages.chain_rule import Order, differentiate, orders_within
from glminteract.effects.averages.grid import Grid
from glminteract.inference.functions import Pullback
from glminteract.models.model import Model

_MOST_DENSE = 8_000_000  # entries of the points' design; past this, sums by cell are smaller


@dataclass(frozen=True)
class _PaddedPoints:
    """The points of each average, padded with weightless copies."""

    shares: Array  # averages by points, each row summing to 1
    designs: dict[Order, list[Array]]  # averages by points by columns, for each derivative and predictor
    offsets: dict[Order, Array]


@dataclass(frozen=True, eq=False)
class AveragesAt:
    """The `Replay` of response-scale averages."""

    model: Model
    grid: Grid
    wrt: Order

    def __call__(self, parameters: Array, needed: Array | None = None) -> tuple[Array, Pullback]:
        model, count = self.model, len(parameters)
        shape = (count, count_outcomes(model), self.grid.size)
        is_needed: Array = np.ones((count, self.grid.size), bool)
        if needed is not None:
            is_needed = np.asarray(needed.reshape(shape).any(axis=1))
        points = self._points
        if points is None:
            return self._one_by_one(parameters, is_needed)
        used = np.flatnonzero(is_needed.any(axis=0))
        users, is_user = _padded_lists(is_needed.T[used])
        stacked, shares = parameters[users], points.shares[used, None, :]
        designs = points.designs
        if len(used) < self.grid.size:
            designs = {order: [design[used] for design in own] for order, own in designs.items()}

        etas = {}
        for order, own_designs in designs.items():
            pairs = zip(model.predictors, own_designs, strict=True)
            own = [stacked[..., predictor.positions] @ design.transpose(0, 2, 1) for predictor, design in pairs]
            etas[order] = add_offset(model, own, points.offsets[order][used, None, :])
        with np.errstate(all="ignore"):
            at_points, gradients = differentiate(model.outcomes, etas, self.wrt)
            averages = at_points @ shares.transpose(0, 2, 1)
        vector, average = users[is_user], used[np.nonzero(is_user)[0]]
        values = np.zeros(shape)
        values[vector, :, average] = averages[:, is_user, 0].T

        def pullback(weights: Array) -> Array:
            result = np.zeros(parameters.shape)
            for outcome, own_weights in enumerate(weights.reshape(shape)[vector, :, average].T):
                jacobians = np.zeros(stacked.shape)
                for order, own_designs in designs.items():
                    for place, predictor in enumerate(model.predictors):
                        by_point = gradients[order][outcome, place] * shares
                        jacobians[..., predictor.positions] += by_point @ own_designs[place]
                has_weight = own_weights != 0
                np.add.at(result, vector[has_weight], (own_weights[:, None] * jacobians[is_user])[has_weight])
            return result

        return values.reshape(count, -1), pullback

    def _one_by_one(self, parameters: Array, is_needed: Array) -> tuple[Array, Pullback]:
        values = np.zeros((len(parameters), count_outcomes(self.model), self.grid.size))
        jacobians = np.zeros((*values.shape, parameters.shape[1]))
        for vector, own in enumerate(parameters):
            for grid, rows in self.grid.pieces_with(is_needed[vector]):
                result = on_response_scale(self.model, grid, self.wrt, own)
                values[vector][:, rows] = result.defined_values.reshape(-1, len(rows))
                jacobians[vector][:, rows] = result.jacobian.reshape(-1, len(rows), len(own))
        stacked = jacobians.reshape(len(parameters), -1, parameters.shape[1])
        return values.reshape(len(parameters), -1), lambda weights: np.einsum("br,brk->bk", weights, stacked)

    @cached_property
    def _points(self) -> _PaddedPoints | None:
        """The points' design, unless it is too large to hold."""
        n_parameters = len(self.model.parameters)
        if self.grid.n_points * n_parameters > _MOST_DENSE:
            return None
        chunk = next(self.grid.chunks(max(int(self.grid.n_points), 1)))
        shape = np.broadcast_shapes(chunk.group.shape, chunk.weights.shape)
        group, weights = (np.broadcast_to(each, shape).ravel() for each in (chunk.group, chunk.weights))
        all_designs, all_offsets = {}, {}
        for order in orders_within(self.wrt):
            all_designs[order] = [each.design.derivative(chunk.points, shape, order) for each in self.model.predictors]
            offset = chunk.offset(order)
            all_offsets[order] = np.broadcast_to(0.0 if offset is None else offset, shape).ravel()
        keys = [group, *all_offsets.values(), *(column for own in all_designs.values() for m in own for column in m.T)]
        kept, weights = _merged(keys, weights)
        sizes = np.bincount(group[kept], minlength=self.grid.size)
        if sizes.max() * len(sizes) * n_parameters > 2 * _MOST_DENSE:
            return None
        members, is_member = _pad(kept, sizes)
        shares = weights[members] * is_member
        shares[sizes > 0] /= shares[sizes > 0].sum(axis=1, keepdims=True)
        designs = {order: [matrix[members] for matrix in own] for order, own in all_designs.items()}
        offsets = {order: offset[members] for order, offset in all_offsets.items()}
        return _PaddedPoints(shares, designs, offsets)


def _merged(keys: list[Array], weights: Array) -> tuple[Array, Array]:
    """Keep one of the weighted points that agree in all keys, with their total weight, in the order of the first key.

    Covariates are mostly recorded coarsely, so thousands of rows come down to hundreds of points.
    """
    kept = np.flatnonzero(weights)
    kept = kept[np.lexsort([key[kept] for key in reversed(keys)])]
    is_first = np.ones(len(kept), bool)
    is_first[1:] = np.any([key[kept[1:]] != key[kept[:-1]] for key in keys], axis=0)
    totals = np.zeros(len(weights))
    totals[kept[is_first]] = np.bincount(np.cumsum(is_first) - 1, weights[kept])
    return kept[is_first], totals


def _padded_lists(marks: Array) -> tuple[Array, Array]:
    """List the marked places of each row."""
    return _pad(np.nonzero(marks)[1], marks.sum(axis=1))


def _pad(entries: Array, sizes: Array) -> tuple[Array, Array]:
    """Cut entries into lists of these sizes, padded with copies of their first. Also mark the real entries."""
    places = np.arange(sizes.max(initial=0))
    is_real = places < sizes[:, None]
    starts = np.minimum(np.cumsum(sizes) - sizes, len(entries) - 1)
    return entries[starts[:, None] + places * is_real], is_real
