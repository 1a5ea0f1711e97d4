"""The coefficients under other codings, without refitting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import patsy

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.asking import outcome_axes
from glminteract.effects.description import Axis
from glminteract.effects.hypotheses.functionals import functionals
from glminteract.errors import GlmInteractError, choose
from glminteract.formula.columns.layout import code_terms
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.columns.terms import Term
from glminteract.formula.syntax.codings import Scheme, contr
from glminteract.inference.functions import Functions
from glminteract.models.model import Model

_ROUNDING = 1e-14  # of the largest weight in a row; a smaller one is a zero
_CODINGS = {
    "treatment": patsy.Treatment,
    "sum": patsy.Sum,
    "helmert": patsy.Helmert,
    "polynomial": patsy.Poly,
    "poly": patsy.Poly,
    "successive": contr.diff,
    "diff": contr.diff,
}


def recoded(model: Model, codings: Any, level: float) -> Answer:
    design = model.design
    if not isinstance(codings, Mapping):
        raise GlmInteractError(f'codings must be a dict, such as {{"A": "sum"}}, not {codings!r}.')
    schemes = {design.variable(name): _scheme(coding) for name, coding in codings.items()}
    if number := next((variable for variable in schemes if not variable.is_factor), None):
        raise GlmInteractError(f"{number.name} is a number, and only a factor has a coding.")
    operands = {operand: _recoded(operand, schemes) for operand in design.operands}
    terms = [
        Term(term.label, tuple(operands[operand] for operand in term.operands))
        for term in dict.fromkeys(block.term for block in design.blocks)
    ]
    absorbed = {term.label for term in design.absorbed}
    blocks = [block for block in code_terms(terms) if block.term.label not in absorbed]
    inverses = {operand.key: _inverse(operand) for operand in operands.values() if isinstance(operand, FactorOperand)}

    def elsewhere(operand: Operand) -> Array:
        if isinstance(operand, NumberOperand):
            return np.zeros(len(operand.suffixes))
        return inverses[operand.key][0]

    rows = []
    for block in blocks:
        operators = {}
        for factor, coding in zip(block.factors, block.codings, strict=True):
            is_full = len(coding.suffixes) == len(factor.levels)
            operators[factor.key] = np.linalg.inv(coding.matrix) if is_full else inverses[factor.key][1:]
        rows.append(functionals(design, block.operands, operators, elsewhere))
    names = Axis("coefficient", [name for block in blocks for name in block.column_names])
    functions = Functions.linear(model.on_link_predictors(np.concatenate(rows)))
    return Answer.of(model, None, functions, "coefficient", [*outcome_axes(model, "link"), names], "link", level)


def _scheme(coding: Any) -> Scheme:
    if isinstance(coding, str):
        choose("coding", coding.lower(), _CODINGS)
        coding = _CODINGS[coding.lower()]
    if isinstance(coding, Mapping) and list(coding) == ["reference"]:
        return Scheme(first=coding["reference"])
    return Scheme(coding() if callable(coding) else coding)


def _recoded(operand: Operand, schemes: Mapping[Any, Scheme]) -> Operand:
    if not isinstance(operand, FactorOperand) or operand.variable not in schemes:
        return operand
    return replace(
        operand, expression=operand.expression.named(operand.variable.name), scheme=schemes[operand.variable]
    )


def _inverse(factor: FactorOperand) -> Array:
    """Return the weights on the levels that give the constant, and then each coding column's coefficient."""
    matrix = np.column_stack([np.ones(len(factor.levels)), factor.reduced.matrix])
    if matrix.shape[1] != len(matrix) or np.linalg.matrix_rank(matrix) < len(matrix):
        raise GlmInteractError(
            f"The coding of {factor.label} needs {len(matrix) - 1} columns that, with a constant, "
            "tell all its levels apart. "
            "A smaller one is another model: fit it."
        )
    inverse = np.linalg.inv(matrix)
    return np.where(np.abs(inverse) < _ROUNDING * np.abs(inverse).max(axis=1, keepdims=True), 0, inverse)
