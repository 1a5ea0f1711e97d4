"""Type 3 hypotheses: the contrasts that a term adds to its margins, with all else balanced or at its mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.averaging import on_link_scale
from glminteract.effects.background import make_grid
from glminteract.effects.functionals import functionals
from glminteract.effects.grid import default_values
from glminteract.effects.hypotheses import independent_rows
from glminteract.formula.derivatives import PRECISION
from glminteract.formula.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.spec import DesignSpec
from glminteract.formula.terms import Term
from glminteract.models.model import Fit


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


def balanced_hypothesis(fit: Fit, term: Term) -> Array:
    """Return independent rows that span the estimable part of the term's hypothesis."""
    design, slopes = fit.design, curved_numbers(fit.design).values()
    margins = [t.keys for t in design.terms if t.keys < term.keys and set(t.numbers) == set(term.numbers)]
    spaces = [
        [operand for operand in term.operands if operand.key in keys]
        for keys in design.spanned
        if keys and set(term.numbers) <= keys <= term.keys and not any(keys <= margin for margin in margins)
    ]
    is_plain = all(factor.is_variable for factor in term.factors) and all(
        number.expression.is_column or number in slopes for number in term.numbers
    )
    parts = [_of_means(fit, term, operands) if is_plain else _of_columns(design, operands) for operands in spaces]
    rows = np.concatenate([np.zeros((0, len(design.columns))), *parts])
    return independent_rows(fit, rows, PRECISION * any(number in slopes for number in term.numbers)) @ rows


def _of_means(fit: Fit, term: Term, operands: Sequence[Operand]) -> Array:
    """Difference the balanced means, or slopes, along each factor."""
    grid = make_grid(
        fit, [operand.names[0] for operand in operands if isinstance(operand, FactorOperand)], None, "balanced", 0
    )
    # A nested factor's own term compares its levels within one outer level, not across them.
    grid = replace(grid, nestings=[nesting for nesting in grid.nestings if nesting.inner.name not in term.names])
    rows = on_link_scale(grid, tuple(number.names[0] for number in term.numbers)).jacobian.reshape(*grid.shape, -1)
    for axis in range(len(grid.shape)):
        rows = np.diff(rows, axis=axis)
    return rows.reshape(-1, rows.shape[-1])


def _of_columns(design: DesignSpec, operands: Sequence[Operand]) -> Array:
    """Take every column of a curve, and every difference of a factor that is computed from other variables."""

    def elsewhere(operand: Operand) -> Array:
        if isinstance(operand, FactorOperand):
            return np.full(len(operand.levels), 1 / len(operand.levels))
        axes = np.meshgrid(*(default_values(v) if v.is_factor else [v.mean] for v in operand.inputs))
        return operand.at({name: axis.ravel() for name, axis in zip(operand.names, axes, strict=True)}).mean(axis=1)

    differences = {p.key: np.diff(np.eye(len(p.levels)), axis=0) for p in operands if isinstance(p, FactorOperand)}
    return functionals(design, operands, differences, elsewhere)
