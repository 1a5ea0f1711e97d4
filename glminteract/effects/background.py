"""Turn `by`, `at`, `average` and `offset` into a grid."""

import math
from collections.abc import Mapping, Sequence
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.factors import Nesting
from glminteract.effects.description import Averaging
from glminteract.effects.grid import OFFSET, Grid, Layer, default_values, shown
from glminteract.errors import GlmInteractError, choose, is_number, listing
from glminteract.formula.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.model import Fit

AVERAGES = ("balanced", "observed", "counterfactual")


def make_grid(fit: Fit, by: Sequence[str], at: Any, average: str, offset: Any) -> Grid:
    choose("average", average, AVERAGES)
    if not (is_number(offset) or (isinstance(offset, str) and offset == "observed")):
        raise GlmInteractError(f'offset must be a finite number or "observed", not {offset!r}.')
    if not fit.design.n_rows and (average != "balanced" or offset == "observed"):
        raise GlmInteractError('A stated model has no rows to average over. Use average="balanced" with at=.')
    variables, given = fit.design.variables, _read_at(fit, at)
    if not fit.design.n_rows:
        given = {n: np.zeros(1) for n, v in variables.items() if not v.is_factor and n not in by} | given
    axes = {name: pd.unique(given[name]) if name in given else _default_axis(fit, variables[name]) for name in by}
    count = math.prod([len(values) for values in axes.values()], start=1.0)
    for limit, size in (("estimates", count), ("matrix entries", count * len(fit.design.columns))):
        check_limit(limit, size, f"A table by {listing(by)}", "Use fewer variables or values.")

    held = {name: values for name, values in given.items() if name not in by}
    free = [variable for name, variable in variables.items() if name not in by and name not in given]
    offsets = fit.sample.offset if fit.sample else None
    is_balanced = average == "balanced"
    averaging = Averaging(
        average,
        over_levels=[variable.name for variable in free if is_balanced and variable.is_factor],
        over_rows=[variable.name for variable in free if not is_balanced],
        at_means={variable.name: variable.mean for variable in free if is_balanced and not variable.is_factor},
        at={name: shown(variables[name], values) for name, values in held.items()},
        offset=offset if offsets is not None or offset not in (0, "observed") else None,
    )
    weights = fit.sample.freq_weights if fit.sample else None
    if offset != "observed" or offsets is None:
        held[OFFSET], offsets = np.array([0.0 if offset == "observed" else float(offset)]), None
    if is_balanced:
        held |= {v.name: default_values(v) if v.is_factor else np.array([v.mean]) for v in free}
        held |= {} if offsets is None else {OFFSET: np.array([np.average(offsets, weights=weights)])}
    layers = [Layer({name: values}, len(values)) for name, values in held.items()]
    if is_balanced:
        return Grid(fit, axes, [], layers, _declared_nestings(fit, by), averaging)
    grouping = [v for v in map(variables.__getitem__, by) if v.is_factor or (v.name not in given and v.is_binary)]
    selecting = grouping if average == "observed" else []
    layers += _rows([*free, *selecting], given, offsets, weights)
    return Grid(fit, axes, [variable.name for variable in selecting], layers, [], averaging)


def _default_axis(fit: Fit, variable: Variable) -> Array:
    """Keep the default values within the data, where a transform such as a log or a spline ends before them."""
    values = default_values(variable)
    try:
        for operand in fit.design.operands:
            if operand.names == (variable.name,):
                operand.at({variable.name: values})
    except GlmInteractError:
        return np.unique(np.clip(values, *variable.bounds))
    return values


def _read_at(fit: Fit, at: Any) -> dict[str, Array]:
    if not isinstance(at, Mapping | None):
        raise GlmInteractError(f'at must be a dict, such as {{"x": [1, 2]}}, not {at!r}.')
    found = {}
    for name, given in (at or {}).items():
        variable = fit.design.variable(name)
        is_level = isinstance(given, tuple) and given in (variable.levels or ())
        is_list = pd.api.types.is_list_like(given) and not is_level
        check_limit("estimates", length_hint(given), f"The grid of {name}", "Give fewer values.")
        values = fit.design.encode(variable, given if is_list else [given])
        if not len(values) or not (values >= 0 if variable.is_factor else np.isfinite(values)).all():
            raise GlmInteractError(f"at gives {name} as {given!r}. Give one or more values, none missing or infinite.")
        # Levels keep the model's order, so that "later minus earlier" means one thing.
        found[variable.name] = np.unique(values) if variable.is_factor else values
    return found


def _rows(
    variables: Sequence[Variable], given: Mapping[str, Array], offsets: Array | None, weights: Array | None
) -> list[Layer]:
    """Return the training rows as a layer, without those whose group `at` leaves out."""
    chosen = [np.isin(variable.values, given[variable.name]) for variable in variables if variable.name in given]
    rows = np.flatnonzero(np.all(chosen, axis=0)) if chosen else slice(None)
    columns = {variable.name: variable.values[rows] for variable in variables}
    columns |= {} if offsets is None else {OFFSET: offsets[rows]}
    sizes = {len(column) for column in columns.values()}
    return [Layer(columns, size, None if weights is None else weights[rows], rows) for size in sizes]


def _declared_nestings(fit: Fit, by: Sequence[str]) -> list[Nesting]:
    """List the nestings that the formula states, and that an average must therefore respect."""
    return [
        nesting
        for nesting in (fit.diagnosis.nestings if fit.diagnosis else ())
        if nesting.is_declared(fit.design.terms) and nesting.names <= fit.design.variables.keys()
        if not nesting.names <= set(by)
    ]
