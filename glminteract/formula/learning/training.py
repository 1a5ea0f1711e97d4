"""Train a formula's expressions on columns, which gives the model's variables and operands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.columns.operands import Extent, FactorOperand, NumberOperand, Operand, Probe, Result
from glminteract.formula.columns.repeats import train_counted
from glminteract.formula.syntax.codings import Scheme
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.values.dates import Clock
from glminteract.formula.values.oddities import refuse_measurements
from glminteract.formula.values.table import (
    Column,
    Table,
    as_column,
    as_factor,
    is_numeric,
    require_finite,
    used_levels,
)
from glminteract.formula.values.variables import Summary, Variable


def take(column: Column, rows: Array | slice) -> Column:
    """Select rows, and drop the levels that none of them has, unless none is selected."""
    chosen = column[rows]
    if isinstance(chosen, pd.Categorical) and len(chosen):
        return used_levels(chosen)
    return chosen


def read_columns(table: Table, expressions: Sequence[Expression]) -> dict[str, Column]:
    """Read the expressions' inputs. A number that any of them wraps in ``factor()`` is held by its levels."""
    factors = {name for expression in expressions for name in expression.factors}
    columns: dict[str, Column] = {}
    for expression in expressions:
        for name in expression.inputs:
            if name not in columns:
                series = table.series(name)
                columns[name] = as_factor(series) if name in factors else as_column(series)
    for expression in filter(lambda each: each.is_column, expressions):
        (name,) = expression.inputs
        if name not in factors:
            if isinstance(columns[name], pd.Categorical) and not table.is_categorical(name):
                refuse_measurements(name, columns[name])
        elif expression.clocks or is_numeric(table.series(name)):
            # In factor(x) + A:x, the bare x is still a number, computed from its level.
            expression.is_column = expression.is_coded_column = False
    return columns


@dataclass(frozen=True)
class Learned:
    """A formula's variables and operands, with their values on the rows kept."""

    variables: dict[str, Variable] = field(default_factory=dict)
    operands: dict[Any, Operand] = field(default_factory=dict)  # by the keys of their expressions
    values: dict[Variable, Array] = field(default_factory=dict)
    operand_values: dict[Operand, Array] = field(default_factory=dict)

    def add_variable(self, name: str, column: Column, clock: Clock | None = None) -> Variable:
        variable, values = Variable.of(name, column, clock)
        self.values[variable] = values
        return variable

    def add_number(
        self, expression: Expression, inputs: tuple[Variable, ...], values: Array, suffixes: list[str]
    ) -> NumberOperand:
        operand = number_operand(expression, {variable: self.values[variable] for variable in inputs}, values, suffixes)
        self.operand_values[operand] = values
        return operand

    def add_factor(
        self, expression: Expression, variable: Variable, inputs: tuple[Variable, ...], scheme: Scheme
    ) -> Operand:
        codes = self.values[variable]
        if codes.min(initial=0) < 0:
            raise GlmInteractError(
                f"{expression.label} has no level in some rows. Cover every value, or filter them out."
            )
        probe = Probe.of({each.name: self.values[each] for each in inputs}, codes)
        operand = FactorOperand(expression, inputs, probe, variable, variable in self.variables.values(), scheme)
        self.operand_values[operand] = codes
        return operand


def number_operand(
    expression: Expression, inputs: Mapping[Variable, Array], values: Array, suffixes: list[str]
) -> NumberOperand:
    """Make the operand of a trained expression, from its inputs and its values in the training rows."""
    extents = {}
    for variable, column in inputs.items():
        if not (expression.is_column or variable.is_factor):
            summary = Summary(column)
            extents[variable.name] = Extent(summary.bounds, summary.sd)
    probe = Probe.of({variable.name: column for variable, column in inputs.items()}, values)
    return NumberOperand(expression, tuple(inputs), probe, suffixes, extents)


def learn_operands(
    expressions: Mapping[Any, Expression],
    columns: Mapping[str, Column],
    *,
    rows: Array | slice = slice(None),
    counts: Array | None = None,
) -> Learned:
    """Train each expression on the columns, whose rows count `counts` times, and keep its values on `rows`."""
    results = {key: train(expression, columns, counts) for key, expression in expressions.items()}
    columns = {**columns, **_reordered(expressions, results, columns)}
    uses = Counter(name for expression in expressions.values() for name in expression.inputs)
    clocks = {name: clock for expression in expressions.values() for name, clock in expression.clocks.items()}
    learned = Learned()
    variables = learned.variables
    for name in uses:
        variables[name] = learned.add_variable(name, take(columns[name], rows), clocks.get(name))
    for key, expression in expressions.items():
        result, inputs = results[key], tuple(variables[name] for name in expression.inputs)
        if not isinstance(result, Factor):
            values, suffixes = result[0][:, rows], result[1]
            _require_finite(values, expression, {each: learned.values[each] for each in inputs})
            learned.operands[key] = learned.add_number(expression, inputs, values, suffixes)
            continue
        if expression.is_coded_column:
            variable = inputs[0]
        elif all(uses[each.name] == 1 and not each.is_factor for each in inputs):  # it stands for its inputs
            name = inputs[0].name if len(inputs) == 1 else expression.label
            for each in inputs:
                del variables[each.name]
            variable = variables[name] = learned.add_variable(name, take(result.values, rows))
        else:
            variable = learned.add_variable(expression.label, take(result.values, rows))
        learned.operands[key] = learned.add_factor(expression, variable, inputs, result.scheme)
    return learned


def _require_finite(values: Array, expression: Expression, inputs: Mapping[Variable, Array]) -> None:
    if np.isfinite(values).all():
        return
    source = {}
    if not expression.is_column:
        source = {variable.name: variable.shown(column) for variable, column in inputs.items()}
    require_finite(values, expression.label, "Remove those rows, or set them to NaN.", source)


def train(expression: Expression, columns: Mapping[str, Column], counts: Array | None) -> Result:
    """Evaluate an expression for the first time."""
    if not expression.inputs:
        raise GlmInteractError(f"{expression.label} uses no column of the data. Make it a column, and name that.")
    column = columns[expression.inputs[0]]
    if expression.is_column:
        if isinstance(column, pd.Categorical):
            return Factor(column)
        return (column[None], [""])
    if expression.is_coded_column:
        return _on_levels(expression, used_levels(column))
    return train_counted(expression, expression.label, columns, counts)


def _on_levels(wrapper: Expression, factor: pd.Categorical) -> Factor:
    """Evaluate a wrapper on one row for each level, which is all that it needs."""
    levels = pd.Categorical.from_codes(np.arange(len(factor.categories)), dtype=factor.dtype)
    return wrapper({wrapper.inputs[0]: levels})


def _reordered(
    expressions: Mapping[Any, Expression], results: Mapping[Any, Any], columns: Mapping[str, Column]
) -> dict[str, Column]:
    """Return the columns that a ``levels=`` puts in another order, which their variables then follow."""
    reordered = {}
    for key, expression in expressions.items():
        if not expression.wraps_column:
            continue
        (name,) = expression.inputs
        factor = used_levels(columns[name])
        coded = results[key] if expression.is_coded_column else _on_levels(expression, factor)
        places = pd.Index(coded.values.codes)
        if places.is_unique and not places.is_monotonic_increasing:  # labels= may merge levels
            reordered[name] = factor.reorder_categories(factor.categories[places.argsort()])
    return reordered
