"""Learn a design from a formula and data."""

import ast
import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy.redundancy import pick_contrasts_for_term

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.operands import Extent, FactorOperand, NumberOperand, Operand, Probe, interpret
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec, evaluate_offset
from glminteract.formula.syntax.binding import Scope, caller_names
from glminteract.formula.syntax.codings import Factor
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.parsing import parse
from glminteract.formula.table import (
    Column,
    Table,
    as_column,
    as_factor,
    as_numbers,
    is_numeric,
    missing,
    require_finite,
    used_levels,
)
from glminteract.formula.terms import Block, Term, lay_out
from glminteract.formula.variables import Summary, Variable, refuse_measurements
from glminteract.limits import check_limit

_HANDLES_GAPS = re.compile(r"\b(fillna|is\.?na|isnan|isnull|notna|notnull|nan_to_num)\(")
_GROUPINGS = ("cluster", "block")


@dataclass(frozen=True)
class Response:
    """The left side of a formula: a Categorical, or an array with a row per column."""

    label: str
    values: Column
    is_sum: bool  # written a + b, which statsmodels reads as two columns


@dataclass(frozen=True)
class ModelFrame:
    """A design with what stands beside it, all on the same complete rows."""

    rows: Rows
    response: Response | None
    offset: Array | None
    extras: dict[str, Any]
    positions: Array | slice  # which rows of the data those are


def model_frame(
    formula: str,
    data: Any,
    *,
    with_response: bool = True,
    keep: slice = slice(None),
    context: Any = None,
    **extras: Any,
) -> ModelFrame:
    """Read a formula, its data and any side arrays, dropping incomplete rows from all by one mask.

    The design is trained on all the complete rows, and holds on to those in `keep`.
    """
    table = data if isinstance(data, Table) else Table(data)
    parsed = parse(formula, table.names)
    scope = Scope(table, parsed.aliases, ChainMap(dict(context or {}), caller_names()))
    expressions = {code: Expression(code, scope) for code in dict.fromkeys(c for t in parsed.terms for c in t)}
    offsets = [Expression(code, scope) for code in parsed.offsets]
    left, is_sum = _response(parsed.response, scope) if parsed.response and with_response else (None, False)

    columns = read_columns(table, list(expressions.values()))
    for name in (name for expression in [*offsets, *filter(None, [left])] for name in expression.inputs):
        columns.setdefault(name, as_column(table.series(name)))
    given = {
        name: as_factor(table.align(values, name))
        if name in _GROUPINGS
        else as_numbers(table.align(values, name), name)
        for name, values in extras.items()
        if values is not None
    }
    rows, n_dropped = _complete_rows(columns, given, expressions.values(), len(table))
    columns = {name: take(column, rows) for name, column in columns.items()}
    given = {name: take(column, rows) for name, column in given.items()}
    index = table.index[rows]

    learned = learn_operands(expressions, columns, rows=keep)
    operands = learned.operands
    terms = [
        Term(":".join(operands[code].label for code in term) or "Intercept", tuple(operands[code] for code in term))
        for term in parsed.terms
    ]
    blocks = code_terms(terms)
    names = [name for block in blocks for name in block.column_names]
    learned_offsets = [_learn_offset(learned, expression, columns, len(index), keep) for expression in offsets]
    design = DesignSpec(formula, learned.variables, blocks, names, learned_offsets)
    kept = Rows(
        design, learned.values, learned.operand_values, index[keep], n_dropped, given.get("freq_weights"), table, rows
    )
    offset = None
    if learned_offsets:
        offset = np.sum([kept.operands[each][0] for each in learned_offsets], axis=0)
    response = None if left is None else _evaluate_response(left, is_sum, columns, len(index))
    return ModelFrame(kept, response, offset, given, rows)


def take(column: Column, rows: Array | slice) -> Column:
    """Select rows, and drop the levels that none of them has, unless none is selected."""
    chosen = column[rows]
    return used_levels(chosen) if isinstance(chosen, pd.Categorical) and len(chosen) else chosen


def read_columns(table: Table, expressions: Sequence[Expression]) -> dict[str, Column]:
    """Read the expressions' inputs. A number that any of them wraps in ``factor()`` is held by its levels."""
    factors = {name for expression in expressions for name in expression.factors}
    columns = {}
    for name in dict.fromkeys(name for expression in expressions for name in expression.inputs):
        series = table.series(name)
        columns[name] = column = as_factor(series) if name in factors else as_column(series)
        if name not in factors and isinstance(column, pd.Categorical) and series.dtype != "category":
            refuse_measurements(name, column)
    for expression in expressions:  # in factor(x) + A:x, the bare x is still a number, computed from its level
        if expression.is_column and expression.inputs[0] in factors and is_numeric(table.series(expression.inputs[0])):
            expression.is_column = expression.is_coded_column = False
    return columns


def _response(code: str, scope: Scope) -> tuple[Expression, bool]:
    node = ast.parse(code, mode="eval").body
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        pair = f"cbind({ast.unparse(node.left)}, {ast.unparse(node.right)})"
        return Expression(pair, scope, scope.aliases.show(code)), True
    return Expression(code, scope), False


def _evaluate_response(left: Expression, is_sum: bool, columns: Mapping[str, Column], n_rows: int) -> Response:
    result = _train(left, columns) if left.is_column else interpret(left(columns), left.label, n_rows)
    if isinstance(result, Factor):
        return Response(left.label, result.values, is_sum)
    source = {} if left.is_column else {name: columns[name] for name in left.inputs}
    require_finite(result[0], f"The response {left.label}", "Remove those rows, or set them to NaN.", source)
    return Response(left.label, result[0], is_sum)


def _complete_rows(
    columns: Mapping[str, Column], extras: Mapping[str, Any], expressions: Iterable[Expression], n_rows: int
) -> tuple[Array | slice, int]:
    """Find the rows with no gap and some weight, and count those with a gap."""
    gaps = {name: gap for name, column in [*columns.items(), *extras.items()] if (gap := missing(column)).any()}
    for expression in expressions:
        if _HANDLES_GAPS.search(expression.label) and (names := gaps.keys() & expression.inputs):
            raise GlmInteractError(
                f"{expression.label} handles missing values, but rows where {listing(names)} is missing are "
                "dropped before any term is computed. Compute it as a column of the data instead."
            )
    dropped = np.logical_or.reduce([np.zeros(n_rows, bool), *gaps.values()])
    n_incomplete = int(dropped.sum()) if gaps else 0
    for name in ("freq_weights", "var_weights", "trials"):
        if name in extras:
            bad = extras[name][(extras[name] < 0) | np.isinf(extras[name])]
            if len(bad):
                raise GlmInteractError(f"{name} must be finite and not negative, but holds {listing(bad, most=3)}.")
            dropped |= extras[name] == 0
    if dropped.all():
        counts = listing(f"{name} is missing in {gap.sum():,}" for name, gap in gaps.items())
        cause = counts or ("all have weight 0" if n_rows else "the table is empty")
        raise GlmInteractError(
            f"No rows are left to fit, of {n_rows:,}: {cause}. Check the data's filters, or leave that variable out."
        )
    return (~dropped if dropped.any() else slice(None)), n_incomplete


@dataclass(frozen=True)
class Learned:
    """A formula's variables and operands, with their values on the rows kept."""

    variables: dict[str, Variable]
    operands: dict[Any, Operand]  # by the keys of their expressions
    values: dict[Variable, Array]
    operand_values: dict[Operand, Array]

    def add_variable(self, name: str, column: Column) -> Variable:
        variable, values = Variable.of(name, column)
        self.values[variable] = values
        return variable

    def add_number(
        self, expression: Expression, inputs: tuple[Variable, ...], values: Array, suffixes: list[str]
    ) -> NumberOperand:
        operand = number_operand(expression, {variable: self.values[variable] for variable in inputs}, values, suffixes)
        self.operand_values[operand] = values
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
    expressions: Mapping[Any, Expression], columns: Mapping[str, Column], *, rows: Array | slice = slice(None)
) -> Learned:
    """Train each expression on the columns, and keep its values on `rows`."""
    results = {key: _train(expression, columns) for key, expression in expressions.items()}
    columns = {**columns, **dict(_reordered(expressions, results, columns))}
    uses = Counter(name for expression in expressions.values() for name in expression.inputs)
    learned = Learned({}, {}, {}, {})
    variables = learned.variables
    for name in uses:
        variables[name] = learned.add_variable(name, take(columns[name], rows))
    for key, expression in expressions.items():
        result, inputs = results[key], tuple(variables[name] for name in expression.inputs)
        if not isinstance(result, Factor):
            values, source = result[0][:, rows], {}
            if not expression.is_column:
                source = {each.name: each.column(learned.values[each]) for each in inputs}
            require_finite(values, expression.label, "Remove those rows, or set them to NaN.", source)
            learned.operands[key] = learned.add_number(expression, inputs, values, result[1])
            continue
        variable = inputs[0]
        if not expression.is_coded_column:
            stands_for_inputs = all(uses[each.name] == 1 and not each.is_factor for each in inputs)
            name = inputs[0].name if stands_for_inputs and len(inputs) == 1 else expression.label
            variable = learned.add_variable(name, take(result.values, rows))
            if stands_for_inputs:
                for each in inputs:
                    del variables[each.name]
                variables[name] = variable
        codes = learned.values[variable]
        if codes.min(initial=0) < 0:
            raise GlmInteractError(
                f"{expression.label} has no level in some rows. Cover every value, or filter them out."
            )
        probe = Probe.of({each.name: learned.values[each] for each in inputs}, codes)
        operand = FactorOperand(expression, inputs, probe, variable, variable in variables.values(), result.scheme)
        learned.operands[key], learned.operand_values[operand] = operand, codes
    return learned


def _learn_offset(
    learned: Learned, expression: Expression, columns: Mapping[str, Column], n_rows: int, keep: slice
) -> NumberOperand:
    """Make an offset an operand, which shares the variables that it has in common with the terms."""
    values = evaluate_offset(expression, columns, n_rows)
    require_finite(values, "The offset", "Remove those rows.", {name: columns[name] for name in expression.inputs})
    known = {variable.name: variable for operand in learned.operand_values for variable in operand.inputs}
    inputs = tuple(known.get(name) or learned.add_variable(name, columns[name][keep]) for name in expression.inputs)
    return learned.add_number(expression, inputs, values[None, keep], [""])


def _train(expression: Expression, columns: Mapping[str, Column]) -> Factor | tuple[Array, list[str]]:
    if not expression.inputs:
        raise GlmInteractError(f"{expression.label} uses no column of the data. Make it a column, and name that.")
    column = columns[expression.inputs[0]]
    if expression.is_column:
        return Factor(column) if isinstance(column, pd.Categorical) else (column[None], [""])
    if expression.is_coded_column:
        return _on_levels(expression, used_levels(column))
    return interpret(expression(columns), expression.label, len(column))


def _on_levels(wrapper: Expression, factor: pd.Categorical) -> Factor:
    """Evaluate a wrapper on one row for each level, which is all that it needs."""
    return wrapper({wrapper.inputs[0]: pd.Categorical(factor.categories, factor.categories)})


def _reordered(
    expressions: Mapping[Any, Expression], results: Mapping[Any, Any], columns: Mapping[str, Column]
) -> Iterator[tuple[str, Column]]:
    """Yield the columns that a ``levels=`` puts in another order, which their variables then follow."""
    for key, expression in expressions.items():
        if expression.wraps_column:
            name = expression.inputs[0]
            factor = used_levels(columns[name])
            coded = results[key] if expression.is_coded_column else _on_levels(expression, factor)
            places = pd.Index(coded.values.codes)
            if places.is_unique and not places.is_monotonic_increasing:  # labels= may merge levels
                yield name, factor.reorder_categories(factor.categories[places.argsort()])


def code_terms(terms: Sequence[Term]) -> list[Block]:
    """Order and code the terms as statsmodels does: each factor in full only where no margin covers it."""
    for term in terms:
        sizes = [max(size - 1, 1) for size in term.shape] + [len(operand.suffixes) for operand in term.numbers]
        remedy = "A column of identifiers is not a factor: leave it out, or pass it as cluster=."
        check_limit("columns", math.prod(sizes), f"The term {term.label}", remedy)
        check_limit("columns", math.prod(term.shape) / 4, f"The term {term.label}", remedy)
        if single := next((factor for factor in term.factors if len(factor.levels) < 2), None):
            raise GlmInteractError(
                f"{single.label} has only the level {single.levels[0]!r} in the rows used, so it has no effect "
                "to estimate. Leave it out of the formula."
            )
    buckets: dict[frozenset[Operand], list[Term]] = {frozenset(): []}
    for term in terms:
        buckets.setdefault(frozenset(term.numbers), []).append(term)
    specifications = []
    for numbers, bucket in buckets.items():
        spanned: set[Any] = set()
        for term in sorted(bucket, key=lambda term: len(term.operands)):
            keys = SimpleNamespace(factors=[operand.key for operand in term.operands])
            for is_full in pick_contrasts_for_term(keys, numbers, spanned):
                operands = [operand for operand in term.operands if operand.key in is_full or operand in numbers]
                codings = [f.coding(full=True) if is_full[f.key] else f.reduced for f in term.factors if f in operands]
                specifications.append((term, operands, codings))
    blocks = lay_out(specifications)
    width = sum(block.width for block in blocks)
    check_limit("columns", width, "The model", "Leave out terms, or merge levels.")
    if not width:
        raise GlmInteractError("The model has no columns. Add a term, or keep the intercept.")
    return blocks
