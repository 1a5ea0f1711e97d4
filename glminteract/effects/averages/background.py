"""Turn a query into a grid: its `by` values, and the background that each of them is averaged over."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.factors import Nesting
from glminteract.effects.averages.grid import OFFSET, Grid, Layer
from glminteract.effects.averages.offsets import find_following, split_offset
from glminteract.effects.averages.partitioned import with_own_rows
from glminteract.effects.averages.rates import is_weighted_rate
from glminteract.effects.description import Averaging
from glminteract.effects.query import Query, balanced_values, picking_names, values_of
from glminteract.effects.ties import Tie
from glminteract.errors import listing
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.model import Model
from glminteract.partitions.models import over_rows


def make_grid(model: Model, query: Query, ties: Sequence[Tie] = ()) -> Grid:
    rows = model.rows.counted(query.weights)
    variables, given = rows.design.variables, dict(query.at)
    if not len(rows):  # a stated model's numbers stand at 0
        for name, variable in variables.items():
            if not variable.is_factor and name not in query.by:
                given.setdefault(name, np.zeros(1))
    by = {name: values_of(rows, query, name) for name in query.by}
    count = math.prod([len(values) for values in by.values()], start=1.0)
    for limit, size in (("estimates", count), ("matrix entries", count * len(model.parameters))):
        check_limit(limit, size, f"A table by {listing(by)}", "Use fewer variables or values.")

    held = {name: values for name, values in given.items() if name not in by}
    leaders = {tie.coarse.name: tie.fine.name for tie in ties}
    free = [variable for name, variable in variables.items() if name not in (*by, *given, *leaders)]
    averaging = replace(_describe(model, rows, query, held, free), following=leaders)

    has_own_offset = query.offset == "observed" and _offset_of(model) is not None
    following: list[NumberOperand] = []
    if has_own_offset:
        following = find_following(rows.witnesses, model.sample)
        inputs = dict.fromkeys(variable for operand in following for variable in operand.inputs)
        free += [variable for variable in inputs if variable.name not in variables]
    else:
        held[OFFSET] = np.array([0.0 if query.offset == "observed" else float(query.offset)])

    if query.average == "balanced":
        held |= {variable.name: balanced_values(rows, variable) for variable in free}
        if has_own_offset:
            held[OFFSET] = np.array([over_rows(model, rows, partial(_sum_offset, following)) / rows.total])
        return Grid(rows, by, _crossed(held, query), _declared_nestings(model, query.by), averaging, following, ties)

    grid = Grid(rows, by, _crossed(held, query), [], averaging, following, ties)
    free += [variables[name] for name in averaging.picking]
    if not (free or has_own_offset):  # nothing varies over the rows
        return grid
    own_rows = _OwnRows(free, given, has_own_offset, *_exposure(model, query))
    return with_own_rows(model, grid, own_rows.add_to)


def _crossed(held: Mapping[str, Array], query: Query) -> list[Layer]:
    layers = [Layer({name: values}, len(values)) for name, values in held.items() if name not in query.together]
    if query.together:
        size = len(held[query.together[0]])
        # They average 1, as the weights of the other layers do.
        weights = None if query.shares is None else size * query.shares
        layers.append(Layer({name: held[name] for name in query.together}, size, weights))
    return layers


def _offset_of(model: Model) -> Array | None:
    return None if model.sample is None else model.sample.offset


def _sum_offset(following: list[NumberOperand], model: Model, rows: Rows) -> float:
    _, rest = split_offset(rows, following, model.sample)
    return float(rest.sum() if rows.counts is None else rest @ rows.counts)


def _log_exposure(model: Model) -> Array | None:
    return _offset_of(model) if model.labels.link == "log" else None


def _is_per_exposure(model: Model, query: Query) -> bool:
    """Tell whether an average over the rows is a rate, so that a row counts for its exposure."""
    has_exposure = _log_exposure(model) is not None or is_weighted_rate(model)
    return has_exposure and query.average != "balanced" and query.offset != "observed" and query.weights is None


def _exposure(model: Model, query: Query) -> tuple[float | None, bool]:
    """Say what a row counts for: the log of the unit of its exposure if it has one, and whether its ``var_weights``."""
    if not _is_per_exposure(model, query):
        return None, False
    logs = _log_exposure(model)
    return None if logs is None else logs.max(), is_weighted_rate(model)


@dataclass(frozen=True)
class _OwnRows:
    """How an average takes in the rows, which is the same for every partition of them."""

    variables: Sequence[Variable]  # that keep their own values
    given: Mapping[str, Array]
    has_own_offset: bool
    log_unit: float | None  # the largest log exposure, which keeps the weights from overflowing
    is_weighted_rate: bool

    def add_to(self, grid: Grid, model: Model, rows: Rows) -> Grid:
        """Add the rows as the last layer, without those whose group `at` leaves out."""
        masks = [
            np.isin(rows.values[each], self.given[each.name]) for each in self.variables if each.name in self.given
        ]
        chosen = np.flatnonzero(np.all(masks, axis=0)) if masks else slice(None)
        columns = {variable.name: rows.values[variable][chosen] for variable in self.variables}
        weights = self._weights(model.sample, rows)
        if self.has_own_offset:
            rows, rest = split_offset(rows, grid.offsets, model.sample)
            columns[OFFSET] = rest[chosen]
        size = len(next(iter(columns.values())))
        layer = Layer(columns, size, None if weights is None else weights[chosen], chosen)
        return replace(grid, rows=rows, layers=[*grid.layers, layer])

    def _weights(self, sample: Any, rows: Rows) -> Array | None:
        weights = rows.counts
        if self.log_unit is not None:
            exposure = np.exp(sample.offset - self.log_unit)
            weights = exposure if weights is None else exposure * weights
        if self.is_weighted_rate:
            weights = sample.var_weights if weights is None else sample.var_weights * weights
        return weights


def _declared_nestings(model: Model, by: Sequence[str]) -> list[Nesting]:
    """List the nestings that the formula states, and that an average must therefore respect."""
    if model.diagnosis is None:
        return []
    declared = [nesting for nesting in model.diagnosis.nestings if nesting.is_declared(model.design.terms)]
    return [each for each in declared if each.names <= model.design.variables.keys() and not each.names <= set(by)]


def _describe(model: Model, rows: Rows, query: Query, held: Mapping[str, Array], free: list[Variable]) -> Averaging:
    has_offset = _offset_of(model) is not None or query.offset not in (0, "observed")
    averaging = Averaging(
        query.average,
        at={name: rows.design.variables[name].shown(values) for name, values in held.items()},
        offset=query.offset if has_offset else None,
    )
    if query.average != "balanced":
        return replace(
            averaging,
            over_rows=[variable.name for variable in free],
            weights=_weights_phrase(model, query),
            setting=query.setting if query.average == "observed" else (),
            picking=picking_names(rows, query),
        )
    factors = [variable.name for variable in free if variable.is_factor]
    numbers = [variable for variable in free if not variable.is_factor]
    means = {each.name: each.shown(balanced_values(rows, each))[0] for each in numbers}
    return replace(averaging, over_levels=factors, at_means=means, weights=query.weights_label if means else None)


def _weights_phrase(model: Model, query: Query) -> str | None:
    sample = model.sample
    if query.weights is not None or sample is None:
        return query.weights_label
    kinds = []
    if sample.freq_weights is not None:
        kinds.append("frequency")
    if model.labels.is_probability and (sample.trials is not None or sample.var_weights is not None):
        kinds.append("trials")
    if sample.sampling_weights is not None:
        kinds.append("sampling weight")
    if _is_per_exposure(model, query):
        kinds.append("exposure")
    phrases = []
    if kinds:
        phrases.append(f"a row counts for its {listing(kinds)}")
    if sample.var_weights is not None and not (model.labels.is_probability or is_weighted_rate(model)):
        phrases.append("var_weights are precisions, and count only if you pass them as weights=")
    return "; ".join(phrases) or None
