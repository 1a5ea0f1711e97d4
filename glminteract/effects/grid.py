"""The points that an estimate averages over: a grid of `by` values, crossed with a background."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import CHUNK, Array, distinct
from glminteract.diagnostics.cells import Nesting, shape_of
from glminteract.diagnostics.faults import is_declared
from glminteract.display.description import Averaging, Axis
from glminteract.errors import GlmInteractError, choose, listing
from glminteract.fitting.fit import Fit
from glminteract.formulas.terms import Points
from glminteract.formulas.variables import Variable
from glminteract.limits import check_limit

AVERAGES = ("balanced", "observed", "counterfactual")
OFFSET = "\0offset"  # no column can have this name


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


@dataclass(frozen=True)
class Grid:
    fit: Fit
    by: dict[str, Array]  # codes or numbers
    selecting: list[str]  # the by variables that select rows, rather than being set
    layers: list[Layer]
    nestings: list[Nesting]
    averaging: Averaging

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.by.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Axis]:
        variables = [self.fit.design.variables[name] for name in self.by]
        return [Axis(v.name, shown(v, self.by[v.name]), not v.is_factor) for v in variables]

    def restricted(self, names: Collection[str]) -> "Grid":
        """Keep only what a term of these variables can tell apart."""
        kept = {*names, *self.selecting}
        for nesting in self.nestings:
            kept |= pair if kept & (pair := {nesting.outer.name, nesting.inner.name}) else set()
        layers = [
            replace(layer, values={k: v for k, v in layer.values.items() if k in kept})
            for layer in self.layers
        ]
        nestings = [nesting for nesting in self.nestings if nesting.inner.name in kept]
        by = {name: values for name, values in self.by.items() if name in kept}
        return replace(self, by=by, layers=[layer for layer in layers if layer.values], nestings=nestings)

    def _merged(self, layer: Layer) -> Layer:
        """Merge equal rows of a layer of factors."""
        variables = [self.fit.design.variables.get(name) for name in layer.values]
        factors = [variable for variable in variables if variable and variable.is_factor]
        if (
            layer.rows is None
            or len(factors) < len(variables)
            or math.prod(shape_of(factors)) * 4 > layer.size
        ):
            return layer
        cell, codes = distinct(list(layer.values.values()), shape_of(factors), layer.size)
        weights = np.bincount(cell, layer.weights).astype(float)
        return Layer(dict(zip(layer.values, codes, strict=True)), len(weights), weights)

    def check_size(self) -> None:
        points = math.prod([len(v) for k, v in self.by.items() if k not in self.selecting], start=1.0)
        points *= math.prod(
            [
                float(self._merged(layer).size) if points * layer.size > 1e8 else layer.size
                for layer in self.layers
            ]
        )
        if self.averaging.kind == "balanced":
            remedy = 'Use average="counterfactual", fix some factors with at=, or ask for scale="link".'
            check_limit("grid points", points, "A balanced average on the response scale", remedy)
        check_limit("row evaluations", points, "This average", 'Use fewer by values, or average="observed".')

    def chunks(self, least: int = 0) -> Iterator[Chunk]:
        """Yield all points, some `least` or more at a time."""
        strides = dict(zip(self.by, np.cumprod((1, *self.shape[:0:-1]))[::-1].tolist(), strict=False))
        setting = [name for name in self.by if name not in self.selecting]
        places = np.indices([len(self.by[name]) for name in setting]).reshape(
            len(setting), math.prod(len(self.by[n]) for n in setting), 1
        )
        fixed = {name: self.by[name][place] for name, place in zip(setting, places, strict=True)}
        base = sum(
            (strides[name] * place for name, place in zip(setting, places, strict=True)),
            np.zeros((1, 1), np.intp),
        )
        layers = [self._merged(layer) for layer in self.layers]
        fixed |= {
            name: values[None] for layer in layers if layer.size == 1 for name, values in layer.values.items()
        }
        layers = [layer for layer in layers if layer.size != 1]
        sizes = [layer.size for layer in layers]
        step = max(max(2 * CHUNK, least) // len(base), 64)
        for start in range(0, math.prod(sizes), step):
            stop = min(start + step, math.prod(sizes))
            picks = (
                np.unravel_index(np.arange(start, stop), sizes)
                if len(layers) > 1
                else [slice(start, stop)] * len(layers)
            )
            values, known, weights = dict(fixed), {}, np.ones((1, stop - start))
            for layer, pick in zip(layers, picks, strict=True):
                values |= {name: column[None, pick] for name, column in layer.values.items()}
                weights = weights if layer.weights is None else weights * layer.weights[pick]
                if layer.rows is not None:  # the pieces that are left as observed need no evaluation
                    rows = pick if isinstance(layer.rows, slice) else layer.rows[pick]
                    pieces = (
                        piece for piece in self.fit.design.pieces if set(piece.names) <= layer.values.keys()
                    )
                    known = {piece: piece.values[..., None, rows] for piece in pieces}
            for nesting in self.nestings:
                weights = (
                    weights * _nested_weights(nesting)[values[nesting.outer.name], values[nesting.inner.name]]
                )
            group = sum(
                (self._positions(name, values[name]) * strides[name] for name in self.selecting), base
            )
            yield Chunk(Points(values, known), weights, group)

    def _positions(self, name: str, values: Array) -> Array:
        """Find where the rows' own values stand on a by axis."""
        variable, axis = self.fit.design.variables[name], self.by[name]
        if not variable.is_factor:
            return (values == axis[1]).astype(np.intp)
        positions = np.zeros(len(variable.levels or []), np.intp)
        positions[axis] = np.arange(len(axis))
        return positions.take(values)

    def levels_at(self, row: int) -> dict[str, list[Any]]:
        """Return the values that a row of the grid is confined to."""
        places = np.unravel_index(row, self.shape) if self.by else ()
        variables = self.fit.design.variables
        own = {
            name: shown(variables[name], values[[place]])
            for (name, values), place in zip(self.by.items(), places, strict=True)
        }
        return {name: list(values) for name, values in self.averaging.at.items()} | own


def _nested_weights(nesting: Nesting) -> Array:
    """Let each outer level count equally, through the inner levels that it has."""
    return nesting.occurs / nesting.occurs.sum(axis=1, keepdims=True)


def shown(variable: Variable, values: Array) -> list[Any]:
    return values.tolist() if variable.levels is None else [variable.levels[code] for code in values.tolist()]


def read_names(fit: Fit, names: Any, what: str) -> list[str]:
    """Turn a name, a list of names or None into the model's variable names."""
    given = [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]
    found = [fit.design.variable(name).name for name in given]
    if len(set(found)) < len(found):
        raise GlmInteractError(f"{what} names a variable twice: {listing(found)}. Name each once.")
    return found


def _read_at(fit: Fit, at: Any) -> dict[str, Array]:
    if not isinstance(at, Mapping | None):
        raise GlmInteractError(f'at must be a dict, such as {{"x": [1, 2]}}, not {at!r}.')
    found = {}
    for name, given in (at or {}).items():
        variable = fit.design.variable(name)
        is_level = isinstance(given, tuple) and given in (variable.levels or ())
        values = fit.design.encode(
            variable, given if pd.api.types.is_list_like(given) and not is_level else [given]
        )
        if not len(values) or not (values >= 0 if variable.is_factor else np.isfinite(values)).all():
            raise GlmInteractError(
                f"at gives {name} the values {given!r}. Give one or more, none missing or infinite."
            )
        # Levels keep the model's order, so that "later minus earlier" means one thing.
        found[variable.name] = np.unique(values) if variable.is_factor else values
    return found


def default_values(variable: Variable) -> Array:
    """Return all of a factor's levels; a number's two values; or its mean and one SD either side."""
    if variable.levels is not None:
        return np.arange(len(variable.levels))
    if variable.is_binary:
        return np.array(variable.bounds)
    return np.unique(variable.mean + variable.sd * np.array([-1.0, 0, 1]))


def make_grid(fit: Fit, by: Sequence[str], at: Any, average: str, offset: Any) -> Grid:
    choose("average", average, AVERAGES)
    variables, given, sample = fit.design.variables, _read_at(fit, at), fit.sample
    if not (
        offset == "observed"
        if isinstance(offset, str)
        else isinstance(offset, Real) and math.isfinite(offset)
    ):
        raise GlmInteractError(f'offset must be a finite number or "observed", not {offset!r}.')
    if not fit.design.n_rows and (average != "balanced" or offset == "observed"):
        raise GlmInteractError('A stated model has no rows to average over. Use average="balanced" with at=.')
    axes = {name: pd.unique(given[name]) if name in given else default_values(variables[name]) for name in by}
    count = math.prod([len(values) for values in axes.values()], start=1.0)
    check_limit("estimates", count, f"A table by {listing(by)}", "Use fewer variables or values.")
    check_limit(
        "matrix entries",
        count * len(fit.design.columns),
        f"A table by {listing(by)}",
        "Use fewer variables or values.",
    )
    held = {name: values for name, values in given.items() if name not in by}
    layers = [Layer({name: values}, len(values)) for name, values in held.items()]
    free = [variable for name, variable in variables.items() if name not in by and name not in given]
    offsets = sample.offset if sample else None
    weights = sample.freq_weights if sample else None
    has_offset = offsets is not None or offset not in (0, "observed")
    averaging = Averaging(
        average,
        at={name: shown(variables[name], values) for name, values in held.items()},
        offset=offset if has_offset else None,
    )
    selecting, nestings = [], []
    if average == "balanced":
        for variable in free:
            values = default_values(variable) if variable.is_factor else np.array([variable.mean])
            layers.append(Layer({variable.name: values}, len(values)))
        numbers = {variable.name: variable.mean for variable in free if not variable.is_factor}
        averaging = replace(averaging, over_levels=[variable.name for variable in free if variable.is_factor])
        averaging = (
            replace(averaging, at_means=numbers)
            if fit.design.n_rows
            else replace(averaging, at={**averaging.at, **dict.fromkeys(numbers, [0])})
        )
        nestings = [
            nesting
            for nesting in (fit.diagnosis.nestings if fit.diagnosis else ())
            if nesting.is_strict
            and fit.diagnosis
            and is_declared(fit.diagnosis, nesting.outer.name, nesting.inner.name)
            if {nesting.outer.name, nesting.inner.name} <= variables.keys()
            and not {nesting.outer.name, nesting.inner.name} <= set(by)
        ]
    else:
        if average == "observed":
            selecting = [
                name
                for name in by
                if variables[name].is_factor or (name not in given and variables[name].is_binary)
            ]
        rows: Array | slice = slice(None)
        if chosen := [np.isin(variables[name].values, given[name]) for name in selecting if name in given]:
            rows = np.flatnonzero(np.all(chosen, axis=0))
        columns = {
            name: variables[name].values[rows] for name in [*(variable.name for variable in free), *selecting]
        }
        if offset == "observed" and offsets is not None:
            columns[OFFSET] = offsets[rows]
        if columns:
            layers.append(
                Layer(
                    columns,
                    len(next(iter(columns.values()))),
                    None if weights is None else weights[rows],
                    rows,
                )
            )
        averaging = replace(averaging, over_rows=[variable.name for variable in free])
    if not any(OFFSET in layer.values for layer in layers):
        level = (
            offset if offset != "observed" else 0 if offsets is None else np.average(offsets, weights=weights)
        )
        layers.append(Layer({OFFSET: np.array([float(level)])}, 1))
    return Grid(fit, axes, selecting, layers, nestings, averaging)
