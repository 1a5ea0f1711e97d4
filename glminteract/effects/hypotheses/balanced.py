"""Type 3 hypotheses: the contrasts that a term adds to its margins, with all else balanced or at its mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.averages.averaging import average_columns
from glminteract.effects.averages.background import make_grid
from glminteract.effects.hypotheses.functionals import functionals
from glminteract.effects.hypotheses.restrictions import estimable_part
from glminteract.effects.query import Query, balanced_values
from glminteract.formula.columns.derivatives import PRECISION
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.models.model import Model


def curved_numbers(design: DesignSpec) -> dict[str, Operand]:
    """Find the numbers that several operands share, as in ``x + I(x^2)``, each with the operand that is its slope."""
    numbers = [operand for operand in design.operands if isinstance(operand, NumberOperand)]
    found: dict[str, Operand] = {}
    for operand in sorted(numbers, key=lambda operand: not operand.expression.is_column):
        variable = operand.inputs[0]
        is_line = len(operand.inputs) == len(operand.suffixes) == 1 and not variable.is_factor
        if is_line and sum(variable.name in other.names for other in numbers) > 1:
            found.setdefault(variable.name, operand)
    return found


def balanced_hypothesis(model: Model, term: Term) -> Array:
    """Return independent functions of the design's coefficients that span the estimable part of a term."""
    design = model.design
    slopes = list(curved_numbers(design).values())
    is_plain = all(factor.is_variable for factor in term.factors)
    is_plain = is_plain and all(number.expression.is_column or number in slopes for number in term.numbers)
    rows = [np.zeros((0, len(design.columns)))]
    for operands in _own_spaces(design, term):
        rows.append(_of_means(model, term, operands) if is_plain else _of_columns(model.rows, design, operands))
    has_derivative = any(number in slopes for number in term.numbers)
    return estimable_part(model, np.concatenate(rows), PRECISION if has_derivative else 0.0)


def _own_spaces(design: DesignSpec, term: Term) -> list[list[Operand]]:
    """List the contrast spaces that a term adds to its margins, each by its operands."""
    numbers = set(term.numbers)
    margins = [other.keys for other in design.terms if other.keys < term.keys and set(other.numbers) == numbers]
    spaces = []
    for keys in design.spanned:
        if keys and numbers <= keys <= term.keys and not any(keys <= margin for margin in margins):
            spaces.append([operand for operand in term.operands if operand.key in keys])
    return spaces


def _of_means(model: Model, term: Term, operands: Sequence[Operand]) -> Array:
    """Difference the balanced means, or slopes, along each factor."""
    factors = [operand.names[0] for operand in operands if isinstance(operand, FactorOperand)]
    grid = make_grid(model, Query(by=factors))
    # A nested factor's own term compares its levels within one outer level, not across them.
    grid = replace(grid, nestings=[nesting for nesting in grid.nestings if nesting.inner.name not in term.names])
    wrt = tuple(number.names[0] for number in term.numbers)
    rows = average_columns(grid, model.design, wrt).reshape(*grid.shape, -1)
    for axis in range(len(grid.shape)):
        rows = np.diff(rows, axis=axis)
    return rows.reshape(-1, rows.shape[-1])


def _of_columns(rows: Rows, design: DesignSpec, operands: Sequence[Operand]) -> Array:
    """Take every column of a curve, and every difference of a factor that is computed from other variables."""

    def elsewhere(operand: Operand) -> Array:
        if isinstance(operand, FactorOperand):
            return np.full(len(operand.levels), 1 / len(operand.levels))
        values = [balanced_values(rows, variable) for variable in operand.inputs]
        points = {name: axis.ravel() for name, axis in zip(operand.names, np.meshgrid(*values), strict=True)}
        return operand.at(points).mean(axis=1)

    factors = [operand for operand in operands if isinstance(operand, FactorOperand)]
    differences = {factor.key: np.diff(np.eye(len(factor.levels)), axis=0) for factor in factors}
    return functionals(design, operands, differences, elsewhere)
