"""A design: its variables, terms and blocks, learned once from the training rows. It keeps none of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.errors import GlmInteractError, is_number, unknown
from glminteract.formula.columns.derivatives import PRECISION
from glminteract.formula.columns.elimination import find_second
from glminteract.formula.columns.expansion import multiply
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand, interpret
from glminteract.formula.columns.repeats import train_counted
from glminteract.formula.columns.terms import Block, Points, Term, lay_out, linear_predictor
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.values.dates import clock_of, is_date_text
from glminteract.formula.values.table import Table, is_numeric, require_finite
from glminteract.formula.values.variables import Variable
from glminteract.limits import check_limit

_FEW_COLUMNS = 64  # up to here, a dense matrix is quicker than a sparse one
_DENSE_ENTRIES = 16 * CHUNK  # of the dense design at once: four megabytes
_FEWEST_ROWS = 64  # of it at once, or the overhead of each block would outweigh its products


@dataclass(frozen=True, eq=False)
class DesignSpec:
    """Everything needed to evaluate a model's columns, on the training rows or at new points."""

    formula: str
    variables: dict[str, Variable]
    blocks: list[Block]
    columns: list[str]
    offsets: Sequence[NumberOperand] = ()
    unused: Mapping[str, list[Any]] = field(default_factory=dict)  # levels without rows that another engine kept
    absorbed: Sequence[Term] = ()  # the terms after a bar: columns like any others, but not listed
    units: Block | None = None  # a large additive factor, whose effects the solver eliminates
    why_unknown: str = "Only these are in the model."  # said to someone who names another variable

    @cached_property
    def second(self) -> list[Block]:
        """The blocks of a second large absorbed term, whose effects the solver eliminates after the units'."""
        return find_second(self.blocks, self.units, self.absorbed)

    @cached_property
    def terms(self) -> list[Term]:
        """The terms without the intercept, by their order of interaction."""
        terms = dict.fromkeys(block.term for block in self.blocks if block.term.operands)
        return sorted(terms, key=lambda term: len(term.operands))

    @cached_property
    def listed_terms(self) -> list[Term]:
        """The terms that are not absorbed."""
        return [term for term in self.terms if term not in self.absorbed]

    @cached_property
    def listed(self) -> Array:
        """The positions of the columns that are not absorbed."""
        return np.delete(np.arange(len(self.columns)), self.columns_of(self.absorbed))

    @cached_property
    def selection(self) -> Matrix:
        """The matrix that picks the listed coefficients from them all."""
        count = len(self.listed)
        if len(self.columns) <= _FEW_COLUMNS:
            return np.eye(len(self.columns))[self.listed]
        return sparse.csr_array((np.ones(count), self.listed, np.arange(count + 1)), (count, len(self.columns)))

    @cached_property
    def listed_columns(self) -> list[str]:
        return [self.columns[place] for place in self.listed.tolist()]

    @cached_property
    def operands(self) -> list[Operand]:
        return list(dict.fromkeys(operand for block in self.blocks for operand in block.term.operands))

    @cached_property
    def spanned(self) -> dict[frozenset[Any], tuple[Term, tuple[Operand, ...]]]:
        """The contrast spaces that the columns span, by their keys, each with its term and its operands."""
        spaces = ((block.term, operands) for block in self.blocks for operands in block.subspaces())
        return {frozenset(operand.key for operand in operands): (term, operands) for term, operands in spaces}

    def variable(self, name: Any) -> Variable:
        """Find a variable by its name in the data, or by the expression that wraps it."""
        if isinstance(name, str):
            if name in self.variables:
                return self.variables[name]
            for operand in self.operands:
                if operand.label == name and isinstance(operand, FactorOperand) and operand.is_variable:
                    return operand.variable
                if operand.label == name and operand.expression.is_scored_column:
                    return operand.inputs[0]
        raise GlmInteractError(f"{unknown('variable', name, self.variables)} {self.why_unknown}")

    def has_slope(self, variable: Variable) -> bool:
        """Tell whether a variable enters as a number.

        A factor does if its only use is as in ``as.numeric(visit)``, or if its levels are numbers that a term
        computes with, as in ``treated * year + factor(year)``.
        """
        uses = [operand for operand in self.operands if variable.name in operand.names]
        numbers = [operand for operand in uses if isinstance(operand, NumberOperand)]
        if not variable.is_factor:
            return bool(numbers)
        if any(variable.name in operand.expression.factors - operand.expression.scored for operand in numbers):
            return False
        if all(operand in numbers and variable.name in operand.expression.scored for operand in uses):
            return True
        return bool(numbers) and all(map(is_number, variable.levels or ()))

    def precision(self, wrt: tuple[str, ...]) -> float:
        """Return the relative error of the columns' derivative by `wrt`, which is 0 unless it needs differences."""
        for operand in self.operands:
            if set(wrt) & set(operand.names) and not operand.expression.is_column:
                return PRECISION
        return 0.0

    def columns_of(self, terms: Sequence[Term]) -> Array:
        spans = [np.arange(block.start, block.start + block.width) for block in self.blocks if block.term in terms]
        return np.concatenate([np.zeros(0, np.intp), *spans])

    def submodel(self, terms: Sequence[Term]) -> list[Block]:
        """Return blocks that span the intercept, these terms and their margins, as far as the design does.

        Dropping columns would not do: without an intercept, which columns a term has depends on the others.
        """
        specifications = []
        for keys, (owner, operands) in self.spanned.items():
            is_margin = any(set(term.numbers) <= keys <= term.keys for term in terms)
            if is_margin or not keys:
                codings = [operand.reduced for operand in operands if isinstance(operand, FactorOperand)]
                specifications.append((owner, operands, codings))
        return lay_out(specifications)

    def matrix(self, points: Points, n_rows: int) -> Array:
        """Form the dense design, which only users who ask for it pay for."""
        remedy = "Work with the fit's tables, which never form it."
        check_limit("matrix entries", n_rows * len(self.columns), "The dense design matrix", remedy)
        matrix = np.empty((len(self.columns), n_rows))
        for block in self.blocks:
            matrix[block.columns] = multiply(block.parents(points))
        return matrix.T

    def derivative(self, points: Points, shape: tuple[int, ...], wrt: tuple[str, ...]) -> Array:
        """Form the dense design, or its derivative by `wrt`, at points that broadcast to `shape`."""
        matrix = np.zeros((len(self.columns), *shape))
        for block in self.blocks:
            numeric = block.numeric(points, wrt)
            if numeric is None:
                continue
            pairs = zip(block.factors, block.codings, strict=True)
            coded = [coding.of_codes(points.of(factor)) for factor, coding in pairs]
            parents = [*coded[::-1], numeric] if block.numbers else coded[::-1]
            matrix[block.positions.ravel()] = multiply(parents) if parents else 1
        return matrix.reshape(len(matrix), -1).T

    def chunks(self, points: Points, n_rows: int, size: int = CHUNK) -> Iterator[tuple[slice, Points]]:
        for start in range(0, n_rows, size):
            rows = slice(start, min(start + size, n_rows))
            yield rows, Points({}, {operand: points.of(operand)[..., rows] for operand in self.operands})

    def dense_chunks(self, points: Points, n_rows: int) -> Iterator[tuple[slice, Array]]:
        """Yield the dense design a few megabytes at a time."""
        for rows, chunk in self.chunks(points, n_rows, max(_DENSE_ENTRIES // len(self.columns), _FEWEST_ROWS)):
            yield rows, self.matrix(chunk, rows.stop - rows.start)

    def predictor(self, coefficients: Array) -> Callable[..., Array]:
        """Return a function of points (and `wrt`) that multiplies the design by coefficients without forming it."""
        return partial(linear_predictor, self.blocks, [block.by_cell(coefficients) for block in self.blocks])

    def times(self, coefficients: Array, points: Points, n_rows: int) -> Array:
        predict, result = self.predictor(coefficients), np.empty(n_rows)
        for rows, chunk in self.chunks(points, n_rows):
            result[rows] = predict(chunk)
        return result

    @cached_property
    def derived(self) -> dict[str, FactorOperand]:
        """The factors that stand for a numeric column, as in ``pd.cut(x, bins)``."""
        factors = (operand for operand in self.operands if isinstance(operand, FactorOperand) and operand.is_variable)
        return {operand.variable.name: operand for operand in factors if not operand.expression.is_coded_column}

    def encode(self, variable: Variable, given: Sequence[Any]) -> Array:
        """Turn values in the data's own units into a variable's codes or numbers."""
        series, operand = pd.Series(list(given), dtype=object), self.derived.get(variable.name)
        if operand is not None and len(operand.inputs) == 1:
            (number,) = operand.inputs
            is_date = number.clock is not None and (clock_of(series) or all(map(is_date_text, given)))
            if is_date or is_numeric(series):
                return operand.from_inputs({number.name: number.encode(series)})
        return variable.encode(series)

    @property
    def inputs(self) -> set[str]:
        """The columns of the data that the design reads."""
        return {name for operand in [*self.operands, *self.offsets] for name in operand.expression.inputs}

    def open(self, data: Any, extras: Iterable[Any] = ()) -> Table:
        """Open new data. Of a lazy table, compute only the design's inputs and the columns that `extras` name."""
        names = self.inputs | {extra for extra in extras if isinstance(extra, str)}
        return Table(data, lambda _: names)

    def read(self, table: Table) -> tuple[Points, Array]:
        """Return the complete rows of new data as points, and which rows those are."""
        inputs = {variable.name: variable for operand in self.operands for variable in operand.inputs}
        values = {name: variable.encode(table.series(name)) for name, variable in inputs.items()}
        complete = np.ones(len(table), bool)
        for name, column in values.items():
            complete &= column >= 0 if inputs[name].is_factor else ~np.isnan(column)
        if not complete.any():
            return Points({}, {operand: operand.no_values() for operand in self.operands}), complete
        if not complete.all():
            values = {name: column[complete] for name, column in values.items()}
        for name, column in values.items():
            require_finite(column, name, "Remove those rows, or set them to NaN.")
        return Points(values | {name: operand.from_inputs(values) for name, operand in self.derived.items()}), complete

    def offset(self, columns: Mapping[str, Any], n_rows: int) -> Array | None:
        """Sum the formula's ``offset()`` terms."""
        if not self.offsets:
            return None
        return np.sum([evaluate_offset(offset.expression, columns, n_rows) for offset in self.offsets], axis=0)


def evaluate_offset(
    expression: Expression, columns: Mapping[str, Any], n_rows: int, counts: Array | None = None
) -> Array:
    label = f"offset({expression.label})"
    if expression.inputs:
        result = train_counted(expression, label, columns, counts)
    else:
        result = interpret(expression(columns), label, n_rows)
    if not isinstance(result, tuple) or len(result[0]) != 1:
        raise GlmInteractError(f"{label} must be one column of numbers.")
    return result[0][0]
