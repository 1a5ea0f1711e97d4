"""The coefficients under other codings, without refitting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import patsy

from glminteract.arrays import Array
from glminteract.effects.averaging import Quantities
from glminteract.effects.description import Axis, Description
from glminteract.effects.estimates import Estimates
from glminteract.effects.evaluation import anywhere
from glminteract.effects.functionals import functionals
from glminteract.effects.models import check_level, describe, read_fit
from glminteract.errors import GlmInteractError, choose
from glminteract.formula.learning import code_terms
from glminteract.formula.operands import FactorOperand, Operand
from glminteract.formula.syntax.codings import Scheme, contr
from glminteract.formula.terms import Term

_CODINGS = {
    "treatment": patsy.Treatment,
    "sum": patsy.Sum,
    "helmert": patsy.Helmert,
    "polynomial": patsy.Poly,
    "poly": patsy.Poly,
    "successive": contr.diff,
    "diff": contr.diff,
}


def recode(
    fit: Any, codings: Mapping[str, Any], *, level: float = 0.95, df: float | None = None, cov: Any = None
) -> Estimates:
    """Give the coefficients that the model would have under other codings, without refitting.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    codings : dict
        For each factor to recode: ``"treatment"``, ``"sum"``, ``"helmert"``, ``"polynomial"``, ``"successive"``,
        ``{"reference": level}``, a patsy or formulaic contrast, or a matrix with a row per level.
    level, df, cov
        As in `means`.

    Returns
    -------
    Estimates
        With a ``coefficient`` column.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool + tension", warpbreaks)
    >>> table = gi.recode(fit, {"wool": "sum", "tension": {"reference": "H"}}).table
    >>> table[["coefficient", "estimate"]].round(2)
        coefficient  estimate
    0     Intercept     21.67
    1     wool[S.A]      2.89
    2  tension[T.L]     14.72
    3  tension[T.M]      4.72
    """
    model = read_fit(fit, df, cov)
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
    blocks = code_terms(terms)
    inverses = {operand.key: _inverse(operand) for operand in operands.values() if isinstance(operand, FactorOperand)}

    def elsewhere(operand: Operand) -> Array:
        return inverses[operand.key][0] if isinstance(operand, FactorOperand) else np.zeros(len(operand.values))

    rows = []
    for block in blocks:
        operators = {
            factor.key: np.linalg.inv(coding.matrix)
            if len(coding.suffixes) == len(factor.levels)
            else inverses[factor.key][1:]
            for factor, coding in zip(block.factors, block.codings, strict=True)
        }
        rows.append(functionals(design, block.operands, operators, elsewhere))
    names = [name for block in blocks for name in block.column_names]
    quantities = Quantities("link", True, np.zeros(len(names)), np.concatenate(rows), np.zeros(len(names), np.int8))
    description = Description(
        describe(model), "coefficient", [Axis("coefficient", names)], ["link"], level=check_level(level)
    )
    return Estimates(model, [quantities], anywhere, description)._adjusted(None, None)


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
    return np.where(np.abs(inverse) < 1e-14 * np.abs(inverse).max(axis=1, keepdims=True), 0, inverse)
