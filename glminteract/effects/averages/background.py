"""Turn a query into a grid: its `by` values, and the background that each of them is averaged over."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.factors import Nesting
from glminteract.effects.averages.grid import OFFSET, Grid, Layer
from glminteract.effects.averages.offsets import split_offset
from glminteract.effects.description import Averaging
from glminteract.effects.query import Query, default_values, picks_rows
from glminteract.errors import listing
from glminteract.formula.operands import NumberOperand
from glminteract.formula.rows import Rows
from glminteract.formula.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.model import Model

_ROUNDED_RATE = 0.01  # a file may give rates to three digits


def make_grid(model: Model, query: Query) -> Grid:
    rows = model.rows if query.weights is None else replace(model.rows, counts=query.weights)
    variables, given = rows.design.variables, dict(query.at)
    if not len(rows):  # a stated model's numbers stand at 0
        for name, variable in variables.items():
            if not variable.is_factor and name not in query.by:
                given.setdefault(name, np.zeros(1))
    by = {name: pd.unique(given[name]) if name in given else default_values(rows, variables[name]) for name in query.by}
    count = math.prod([len(values) for values in by.values()], start=1.0)
    for limit, size in (("estimates", count), ("matrix entries", count * len(model.parameters))):
        check_limit(limit, size, f"A table by {listing(by)}", "Use fewer variables or values.")

    held = {name: values for name, values in given.items() if name not in by}
    free = [variable for name, variable in variables.items() if name not in by and name not in given]
    averaging = _describe(model, rows, query, held, free)

    following: list[NumberOperand] = []
    observed_offset = model.sample.offset if model.sample and query.offset == "observed" else None
    if observed_offset is None:
        held[OFFSET] = np.array([0.0 if query.offset == "observed" else float(query.offset)])
    else:
        rows, following, observed_offset = split_offset(rows, observed_offset)
        inputs = dict.fromkeys(variable for operand in following for variable in operand.inputs)
        free += [variable for variable in inputs if variable.name not in variables]

    if query.average == "balanced":
        for variable in free:
            is_factor = variable.is_factor
            held[variable.name] = (
                default_values(rows, variable) if is_factor else np.array([rows.summary(variable).mean])
            )
        if observed_offset is not None:
            held[OFFSET] = np.array([np.average(observed_offset, weights=rows.counts)])
        layers = [Layer({name: values}, len(values)) for name, values in held.items()]
        return Grid(rows, by, [], layers, _declared_nestings(model, query.by), averaging, following)

    selecting = _selecting(rows, query)
    layers = [Layer({name: values}, len(values)) for name, values in held.items()]
    layers += _row_layer(rows, [*free, *selecting], given, observed_offset, _row_weights(model, rows, query))
    return Grid(rows, by, [variable.name for variable in selecting], layers, [], averaging, following)


def _selecting(rows: Rows, query: Query) -> list[Variable]:
    """List the by variables whose groups keep their own rows. The others are set."""
    return [rows.design.variables[name] for name in query.by if picks_rows(rows, query, name)]


def _has_log_exposure(model: Model) -> bool:
    return model.sample is not None and model.sample.offset is not None and model.labels.link == "log"


def _is_weighted_rate(model: Model) -> bool:
    """Tell whether the response is counts over their exposure, which is then its ``var_weights``."""
    sample, family = model.sample, model.family
    if sample is None or family is None or sample.var_weights is None:
        return False
    if not family.is_discrete or family.kind == "binomial" or np.array_equal(sample.y, np.rint(sample.y)):
        return False
    events = sample.y * sample.var_weights
    return bool(np.allclose(events, np.rint(events), rtol=_ROUNDED_RATE, atol=0))


def _is_per_exposure(model: Model, query: Query) -> bool:
    """Tell whether an average over the rows is a rate, so that a row counts for its exposure."""
    has_exposure = _has_log_exposure(model) or _is_weighted_rate(model)
    return has_exposure and query.average != "balanced" and query.offset != "observed" and query.weights is None


def _row_weights(model: Model, rows: Rows, query: Query) -> Array | None:
    if not _is_per_exposure(model, query):
        return rows.counts
    assert model.sample
    exposure = np.ones(len(rows))
    if model.sample.offset is not None and _has_log_exposure(model):
        exposure = np.exp(model.sample.offset - model.sample.offset.max())
    if model.sample.var_weights is not None and _is_weighted_rate(model):
        exposure = exposure * model.sample.var_weights
    return exposure if rows.counts is None else exposure * rows.counts


def _row_layer(
    rows: Rows, variables: Sequence[Variable], given: Mapping[str, Array], offset: Array | None, weights: Array | None
) -> list[Layer]:
    """Return the rows as a layer, without those whose group `at` leaves out; none if nothing varies over them."""
    masks = [np.isin(rows.values[each], given[each.name]) for each in variables if each.name in given]
    chosen = np.flatnonzero(np.all(masks, axis=0)) if masks else slice(None)
    columns = {variable.name: rows.values[variable][chosen] for variable in variables}
    if offset is not None:
        columns[OFFSET] = offset[chosen]
    if not columns:
        return []
    size = len(next(iter(columns.values())))
    return [Layer(columns, size, None if weights is None else weights[chosen], chosen)]


def _declared_nestings(model: Model, by: Sequence[str]) -> list[Nesting]:
    """List the nestings that the formula states, and that an average must therefore respect."""
    if model.diagnosis is None:
        return []
    declared = [nesting for nesting in model.diagnosis.nestings if nesting.is_declared(model.design.terms)]
    return [each for each in declared if each.names <= model.design.variables.keys() and not each.names <= set(by)]


def _describe(model: Model, rows: Rows, query: Query, held: Mapping[str, Array], free: list[Variable]) -> Averaging:
    has_offset = model.sample is not None and model.sample.offset is not None
    averaging = Averaging(
        query.average,
        at={name: rows.design.variables[name].shown(values) for name, values in held.items()},
        offset=query.offset if has_offset or query.offset not in (0, "observed") else None,
    )
    if query.average != "balanced":
        names = [variable.name for variable in free]
        setting = query.setting if query.average == "observed" else ()
        return replace(averaging, over_rows=names, weights=_weights_phrase(model, query), setting=setting)
    factors = [variable.name for variable in free if variable.is_factor]
    numbers = [variable for variable in free if not variable.is_factor]
    means = {each.name: each.shown(np.array([rows.summary(each).mean]))[0] for each in numbers}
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
    return f"a row counts for its {listing(kinds)}" if kinds else None
