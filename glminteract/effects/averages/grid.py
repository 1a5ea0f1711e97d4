"""The points that an estimate averages over: a grid of `by` values, crossed with a background."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from glminteract.arrays import CHUNK, Array, combinations, distinct, joint_code, slices
from glminteract.diagnostics.factors import Nesting, shape_of
from glminteract.effects.description import Averaging
from glminteract.effects.ties import Tie
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.columns.terms import Points
from glminteract.formula.rows import Rows
from glminteract.limits import check_limit

OFFSET = "\0offset"  # no column can have this name
_WORTH_MERGING = 4  # rows in an average cell, from which merging them saves more than it costs
_LEAST_STEP = 64  # points of the background in a chunk, however many settings there are


@dataclass(frozen=True)
class Layer:
    """Variables that take their values together. The background crosses its layers."""

    values: dict[str, Array]
    size: int
    weights: Array | None = None
    rows: Array | slice | None = None  # the training rows that these are


@dataclass(frozen=True)
class Chunk:
    """Points in an array with one row per combination of the variables that are set."""

    points: Points
    weights: Array
    group: Array  # each point's position in the grid
    offsets: Sequence[NumberOperand] = ()
    is_weighted: bool = True  # false if the weights are all 1

    def weigh(self, values: Array) -> Array:
        """Multiply by the points' weights."""
        if not self.is_weighted:
            return np.broadcast_to(values, (len(values), self.weights.shape[1]))
        return values * self.weights

    def offset(self, wrt: tuple[str, ...]) -> Array | None:
        """Return the offset at the points, or its derivative; None if that is zero."""
        addends = [self.points.of(each, wrt)[0] for each in self.offsets if set(wrt) <= set(each.names)]
        if not wrt:
            addends.append(self.points.values[OFFSET])
        return reduce(add, addends) if addends else None


@dataclass(frozen=True)
class Grid:
    rows: Rows
    by: dict[str, Array]  # codes or numbers
    layers: list[Layer]
    nestings: list[Nesting]
    averaging: Averaging
    offsets: Sequence[NumberOperand] = ()  # the parts of the offset that follow the variables
    ties: Sequence[Tie] = ()  # the variables that follow one which is set

    @property
    def picking(self) -> Sequence[str]:
        return self.averaging.picking

    @property
    def has_covariates(self) -> bool:
        """Whether the rows that are averaged keep any values of their own, beside those that pick them."""
        is_own_offset = self.averaging.offset == "observed"
        return self.averaging.kind != "balanced" and (bool(self.averaging.over_rows) or is_own_offset)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.by.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def restricted(self, names: Collection[str]) -> "Grid":
        """Keep only what a term of these variables can tell apart."""
        kept = {*names, *self.picking}
        # A nesting may bring in any follower.
        kept |= {tie.fine.name for tie in self.ties if tie.coarse.name in kept or self.nestings}
        for nesting in self.nestings:
            if kept & nesting.names:
                kept |= nesting.names
        layers = [replace(layer, values={k: v for k, v in layer.values.items() if k in kept}) for layer in self.layers]
        nestings = [nesting for nesting in self.nestings if nesting.inner.name in kept]
        by = {name: values for name, values in self.by.items() if name in kept}
        return replace(self, by=by, layers=[layer for layer in layers if layer.values], nestings=nestings)

    def pieces_with(self, is_wanted: Array) -> Iterator[tuple["Grid", Array]]:
        """Yield grids that hold the marked rows at least cost, each with the numbers of its own rows."""
        names = list(self.by)
        rows = slices(self.shape, [axis for axis, name in enumerate(names) if name in self.picking])
        wanted = np.flatnonzero(is_wanted[rows].any(axis=1))  # the combinations of the variables that are set
        if 2 * len(wanted) > len(rows):
            yield self, np.arange(self.size)
            return
        for place in wanted:
            setting = {name: self.by[name][places[place]] for name, places in self._setting.items()}
            yield replace(self, by=self.by | setting, layers=self._background), rows[place]

    def _merged(self, layer: Layer) -> Layer:
        """Merge equal rows of a layer of factors."""
        variables = [self.rows.design.variables.get(name) for name in layer.values]
        factors = [variable for variable in variables if variable and variable.is_factor]
        is_factors = layer.rows is not None and len(factors) == len(variables)
        if not is_factors or math.prod(shape_of(factors)) * _WORTH_MERGING > layer.size:
            return layer
        cell, codes = distinct(list(layer.values.values()), shape_of(factors), layer.size)
        weights = np.bincount(cell, layer.weights).astype(float)
        return Layer(dict(zip(layer.values, codes, strict=True)), len(weights), weights)

    @cached_property
    def _background(self) -> list[Layer]:
        return [self._merged(layer) for layer in self.layers]

    @cached_property
    def _setting(self) -> dict[str, Array]:
        """Each combination of the variables that are set, as a column of places on their axes."""
        sizes = {name: len(values) for name, values in self.by.items() if name not in self.picking}
        return dict(zip(sizes, combinations(list(sizes.values()))[..., None], strict=True))

    @property
    def n_points(self) -> float:
        sizes = [len(self.by[name]) for name in self._setting] + [layer.size for layer in self._background]
        return math.prod(sizes, start=1.0)

    def check_size(self) -> None:
        points = self.n_points
        if self.averaging.kind == "balanced":
            remedy = 'Use average="counterfactual", fix some factors with at=, or ask for scale="link".'
            check_limit("grid points", points, "A balanced average on the response scale", remedy)
        check_limit("row evaluations", points, "This average", 'Use fewer by values, or average="observed".')

    def chunks(self, least: int = 0) -> Iterator[Chunk]:
        """Yield all points, some `least` or more at a time."""
        fixed = {name: self.by[name][places] for name, places in self._setting.items()}
        layers = []
        for layer in self._background:
            if layer.size == 1 and layer.weights is None:  # a lone cell's weight still counts beside other partitions'
                fixed |= {name: values[None] for name, values in layer.values.items()}
            else:
                layers.append(layer)
        sizes = [layer.size for layer in layers]
        n_settings = math.prod(len(self.by[name]) for name in self._setting)
        step = max(max(2 * CHUNK, least) // n_settings, _LEAST_STEP)
        for start in range(0, math.prod(sizes), step):
            stop = min(start + step, math.prod(sizes))
            picks: Sequence[Any] = [slice(start, stop)] * len(layers)
            if len(layers) > 1:
                picks = np.unravel_index(np.arange(start, stop), sizes)
            yield self._chunk(dict(fixed), zip(layers, picks, strict=True), stop - start)

    def _chunk(self, values: dict[str, Array], picks: Iterable[tuple[Layer, Any]], size: int) -> Chunk:
        ones = np.ones((1, size))
        known, weights = {}, ones
        for layer, pick in picks:
            values |= {name: column[None, pick] for name, column in layer.values.items()}
            if layer.weights is not None:
                weights = weights * layer.weights[pick]
            if layer.rows is not None:  # the operands that are left as observed need no evaluation
                rows = pick if isinstance(layer.rows, slice) else layer.rows[pick]
                for operand in (*self.rows.design.operands, *self.offsets):
                    if set(operand.names) <= layer.values.keys():
                        known[operand] = self.rows.operands[operand][..., None, rows]
        values |= {tie.coarse.name: tie.levels[tie.at(values)] for tie in self.ties if tie.fine.name in values}
        for nesting in self.nestings:
            weights = weights * nesting.shares[values[nesting.outer.name], values[nesting.inner.name]]
        places = self._setting | {name: self._positions(name, values[name]) for name in self.picking}
        group = np.atleast_2d(joint_code([places[name] for name in self.by], self.shape))
        return Chunk(Points(values, known), weights, group, self.offsets, weights is not ones)

    def _positions(self, name: str, values: Array) -> Array:
        """Find where the rows' own values stand on a by axis."""
        variable, axis = self.rows.design.variables[name], self.by[name]
        if not variable.is_factor:
            return (values != axis[0]).astype(np.intp)
        positions = np.zeros(len(variable.levels or []), np.intp)
        positions[axis] = np.arange(len(axis))
        return positions.take(values)

    def levels_at(self, row: int) -> dict[str, list[Any]]:
        """Return the values that a row of the grid is confined to. Rows of further outcomes repeat the grid."""
        levels = {name: list(values) for name, values in self.averaging.at.items()}
        places = np.unravel_index(row % self.size, self.shape) if self.by else ()
        for (name, values), place in zip(self.by.items(), places, strict=True):
            levels[name] = self.rows.design.variables[name].shown(values[[place]])
        return levels
