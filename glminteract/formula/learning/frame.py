"""Learn a design from a formula and data."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.columns.elimination import check_dense_columns, find_units
from glminteract.formula.columns.layout import code_terms
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.columns.terms import Block, Term
from glminteract.formula.learning.margins import with_absorbed_margins
from glminteract.formula.learning.powers import centred_codes, refuse_lost_curves
from glminteract.formula.learning.training import Learned, learn_operands, read_columns, take, train
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec, evaluate_offset
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.syntax.parsing import Formula, mentioned, parse
from glminteract.formula.syntax.scope import Scope, caller_names
from glminteract.formula.values.oddities import refuse_strays, warn_of_odd_levels
from glminteract.formula.values.table import Column, Table, as_column, as_factor, as_numbers, missing, require_finite

_HANDLES_GAPS = re.compile(r"\b(fillna|is\.?na|isnan|isnull|notna|notnull|nan_to_num)\(")
_GROUPINGS = ("cluster", "second cluster", "strata", "block")
_WEIGHTS = ("freq_weights", "sampling_weights", "var_weights", "trials")


@dataclass(frozen=True)
class Response:
    """The left side of a formula: a Categorical, or an array with a row per column."""

    label: str
    values: Column
    is_sum: bool  # written a + b, which statsmodels reads as two columns
    expression: Expression | None = None

    @property
    def is_counts(self) -> bool:
        """Whether it can be successes and failures."""
        values = self.values
        return isinstance(values, np.ndarray) and len(values) == 2 and bool(values.min() >= 0 and values.any())


@dataclass(frozen=True)
class ModelFrame:
    """A design with what stands beside it, all on the same complete rows."""

    rows: Rows
    response: Response | None
    offset: Array | None
    extras: dict[str, Any]
    positions: Array | slice  # which rows of the data those are
    n_lacking_weight: int  # of the dropped rows, those that lack a sampling weight and nothing else


def open_table(formula: str, data: Any, extras: Iterable[Any] = ()) -> Table:
    """Open the data. Of a lazy table, compute only the columns that the formula or one of the `extras` names."""
    if isinstance(data, Table):
        return data
    named = {extra for extra in extras if isinstance(extra, str)}
    return Table(data, lambda columns: named | mentioned(str(formula), columns))


def model_frame(
    formula: str,
    data: Any,
    *,
    with_response: bool = True,
    keep: slice = slice(None),
    context: Mapping[str, Any] | None = None,
    weights_are_trials: bool = False,
    absorbs: bool = False,
    teach: Callable[[Expression, Mapping[str, Column], bool], None] | None = None,
    **extras: Any,
) -> ModelFrame:
    """Read a formula, its data and any `extras`, dropping incomplete rows from all by one mask.

    The design is trained on all the complete rows, and holds on to those in `keep`. In training, a row counts for the
    observations that it stands for: its frequency weight, times its trials. Those are the sum of a response of two
    columns, and its `var_weights` too if `weights_are_trials`.

    Only a caller that `absorbs` can take a bar, and gets a design with `units`. If the data are a sample,
    `teach` trains each expression on all the rows, given these columns and whether it is the response.
    """
    table = open_table(formula, data, extras.values())
    parsed = parse(formula, table.names, has_block="block" in extras)
    if parsed.absorbed and not absorbs:
        _refuse_bar(parsed)
    scope = Scope(table, parsed.aliases, caller_names(context))
    codes = dict.fromkeys(code for term in parsed.terms for code in term)
    expressions = {code: Expression(code, scope) for code in codes}
    offsets = [Expression(code, scope) for code in parsed.offsets]
    left = LeftSide(parsed.response, scope) if parsed.response and with_response else None
    beside = [*offsets, left.expression] if left else offsets

    columns, given, positions, n_dropped, gaps = _read_complete(table, list(expressions.values()), beside, extras)
    index = table.index[positions]
    if teach is not None:
        for expression in [*expressions.values(), *beside]:
            teach(expression, columns, left is not None and expression is left.expression)
    response = left.evaluate(columns, count_observations(given, None, False)) if left else None
    for name, column in [*columns.items(), *given.items()]:
        if isinstance(column, pd.Categorical):
            warn_of_odd_levels(name, column)
    counts = count_observations(given, response, weights_are_trials)

    learned = _learn(parsed, scope, expressions, columns, keep, counts)
    blocks, absorbed = _code(parsed, learned, scope)
    units = find_units(blocks) if absorbs else None
    check_dense_columns(blocks, units, absorbed)
    names = [name for block in blocks for name in block.column_names]
    learned_offsets = [_learn_offset(learned, each, columns, len(index), keep, counts) for each in offsets]
    design = DesignSpec(formula, learned.variables, blocks, names, learned_offsets, absorbed=absorbed, units=units)
    rows = Rows(
        design, learned.values, learned.operand_values, index[keep], n_dropped, counts, table.snapshot(), positions
    )
    offset = None
    if learned_offsets:
        offset = np.sum([rows.operands[each][0] for each in learned_offsets], axis=0)
    return ModelFrame(rows, response, offset, given, positions, _count_lacking_weight(gaps))


def _count_lacking_weight(gaps: Mapping[str, Array]) -> int:
    if "sampling_weights" not in gaps:
        return 0
    return int(np.count_nonzero(gaps["sampling_weights"] & (np.sum(list(gaps.values()), axis=0) == 1)))


def _read_complete(
    table: Table, of_terms: Sequence[Expression], beside: Sequence[Expression], extras: Mapping[str, Any]
) -> tuple[dict[str, Column], dict[str, Any], Array | slice, int, dict[str, Array]]:
    """Return the columns and extras in the rows with no gap and some weight, those rows, and what `find_gaps` found."""
    columns = read_columns(table, of_terms)
    for expression in beside:
        for name in expression.inputs:
            if name not in columns:
                columns[name] = as_column(table.series(name))
    given = {name: _read_extra(table, name, values) for name, values in extras.items() if values is not None}
    gaps, dropped, n_dropped = find_gaps(columns, given, len(table))
    n_gaps = {name: int(gap.sum()) for name, gap in gaps.items()}
    refuse_lost_rows(n_gaps, [*of_terms, *beside], len(table), dropped.all())
    positions = ~dropped if dropped.any() else slice(None)
    columns = {name: take(column, positions) for name, column in columns.items()}
    given = {name: take(column, positions) for name, column in given.items()}
    if "sampling_weights" in given:  # their scale means nothing, so it must not reach a count or a deviance
        given["sampling_weights"] = given["sampling_weights"] / given["sampling_weights"].mean()
    return columns, given, positions, n_dropped, gaps


def _code(parsed: Formula, learned: Learned, scope: Scope) -> tuple[list[Block], list[Term]]:
    """Return the design's blocks, and the terms among them that stand after the bar."""
    terms = [Term.of([learned.operands[code] for code in term]) for term in parsed.terms]
    after_bar = {frozenset(learned.operands[code].key for code in term) for term in parsed.absorbed}
    absorbed = [term for term in terms if term.keys in after_bar]
    blocks = code_terms(with_absorbed_margins(terms, absorbed, learned, scope), absorbed)
    with_columns = {block.term for block in blocks}  # a second spelling of a term has none
    return blocks, [term for term in absorbed if term in with_columns]


def _refuse_bar(parsed: Formula) -> None:
    terms = " + ".join(":".join(map(parsed.aliases.show, term)) for term in parsed.absorbed)
    raise GlmInteractError(f"Only gi.glm and gi.audit absorb factors after a bar. Here, write + {terms} in its place.")


def _read_extra(table: Table, name: str, values: Any) -> Column:
    series = table.align(values, name)
    return as_factor(series) if name in _GROUPINGS else as_numbers(series, name)


class LeftSide:
    """The response, before it is evaluated."""

    def __init__(self, code: str, scope: Scope) -> None:
        label, self._is_sum = scope.aliases.show(code), False
        match ast.parse(code, mode="eval").body:
            case ast.BinOp(first, ast.Add(), second):
                code, self._is_sum = f"cbind({ast.unparse(first)}, {ast.unparse(second)})", True
        self.expression = Expression(code, scope, label)
        self.expression.is_coded_column = self.expression.is_column  # factor(y) needs a value in every row

    @property
    def is_pair(self) -> bool:
        """Whether it is written as two columns."""
        return self._is_sum or self.expression.label.startswith("cbind(")

    def evaluate(self, columns: Mapping[str, Column], counts: Array | None) -> Response:
        expression, subject = self.expression, f"The response {self.expression.label}"
        result = train(expression, columns, counts)
        if isinstance(result, Factor):
            refuse_strays(subject, result.values)
            return Response(expression.label, result.values, self._is_sum, expression)
        source = {} if expression.is_column else {name: columns[name] for name in expression.inputs}
        require_finite(result[0], subject, "Remove those rows, or set them to NaN.", source)
        return Response(expression.label, result[0], self._is_sum, expression)


def find_gaps(
    columns: Mapping[str, Column], extras: Mapping[str, Any], n_rows: int
) -> tuple[dict[str, Array], Array, int]:
    """Mark each column's gaps, and the rows with a gap or without weight. Count those that a gap alone keeps out."""
    is_weightless = np.zeros(n_rows, bool)
    for name, weights in extras.items():
        if name in _WEIGHTS:
            bad = weights[(weights < 0) | np.isinf(weights)]
            if len(bad):
                raise GlmInteractError(f"{name} must be finite and not negative, but holds {listing(bad, most=3)}.")
            is_weightless |= weights == 0
    gaps, dropped = {}, is_weightless.copy()
    for name, column in [*columns.items(), *extras.items()]:
        gap = missing(column)
        if gap.any():
            gap = gap & ~is_weightless
        if gap.any():
            gaps[name] = gap
            dropped |= gap
    return gaps, dropped, int(np.count_nonzero(dropped) - np.count_nonzero(is_weightless))


def refuse_lost_rows(
    gaps: Mapping[str, int], expressions: Iterable[Expression], n_rows: int, are_all_lost: Any
) -> None:
    """Refuse to drop all rows, or any whose gaps an expression was written for."""
    for expression in expressions:
        names = [name for name in expression.inputs if name in gaps]
        if names and _HANDLES_GAPS.search(expression.label):
            raise GlmInteractError(
                f"{expression.label} handles missing values, but rows where {listing(names)} is missing are "
                "dropped before any term is computed. Compute it as a column of the data instead."
            )
    if are_all_lost:
        raise GlmInteractError(
            f"No rows are left to fit, of {n_rows:,}: {_why_none(gaps, n_rows)}. "
            "Check the data's filters, or leave that variable out."
        )


def _why_none(gaps: Mapping[str, int], n_rows: int) -> str:
    if gaps:
        return listing(f"{name} is missing in {count:,}" for name, count in gaps.items())
    return "all have weight 0" if n_rows else "the table is empty"


def count_observations(given: Mapping[str, Any], response: Response | None, weights_are_trials: bool) -> Array | None:
    """Count the observations that each row stands for; None if each is one."""
    multipliers = [given.get("freq_weights"), given.get("sampling_weights")]
    if weights_are_trials:
        multipliers.append(given.get("var_weights"))
    if response is not None and response.is_counts:
        multipliers.append(np.sum(response.values, axis=0))
    present = [multiplier for multiplier in multipliers if multiplier is not None]
    return math.prod(present[1:], start=present[0]) if present else None


def _learn(
    parsed: Formula,
    scope: Scope,
    expressions: dict[str, Expression],
    columns: Mapping[str, Column],
    keep: slice,
    counts: Array | None,
) -> Learned:
    """Learn the operands, and learn them again about a centre if their powers are too large to hold."""
    learned = learn_operands(expressions, columns, rows=keep, counts=counts)
    centred = centred_codes(parsed.terms, learned, parsed.aliases)
    if centred:
        expressions = expressions | {code: Expression(new, scope) for code, new in centred.items()}
        learned = learn_operands(expressions, columns, rows=keep, counts=counts)
    refuse_lost_curves(learned)
    return learned


def _learn_offset(
    learned: Learned,
    expression: Expression,
    columns: Mapping[str, Column],
    n_rows: int,
    keep: slice,
    counts: Array | None,
) -> NumberOperand:
    """Make an offset an operand, which shares the variables that it has in common with the terms."""
    values = evaluate_offset(expression, columns, n_rows, counts)
    require_finite(values, "The offset", "Remove those rows.", {name: columns[name] for name in expression.inputs})
    known = {variable.name: variable for operand in learned.operand_values for variable in operand.inputs}
    for name in expression.inputs:
        if name not in known:
            known[name] = learned.add_variable(name, columns[name][keep], expression.clocks.get(name))
    inputs = tuple(known[name] for name in expression.inputs)
    return learned.add_number(expression, inputs, values[None, keep], [""])
