"""An offset follows the variables that it is made from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.data.sample import Sample
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.learning.training import number_operand
from glminteract.formula.rows import Rows
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.parsing import Aliases
from glminteract.formula.syntax.scope import Scope
from glminteract.formula.values.table import Table
from glminteract.formula.values.variables import Variable

_EXACT = 1e-6  # of an offset's range, which allows for a column that was stored in single precision


def find_following(rows: Rows, sample: Sample | None) -> list[NumberOperand]:
    """Return the parts of an offset that are made from the model's variables."""
    assert sample is not None and sample.offset is not None
    variables, offset = rows.design.variables, sample.offset
    following = []
    for operand in rows.design.offsets:
        shared = [each for each in operand.inputs if each.name in variables]
        if shared and all(variables[each.name] is each for each in shared):
            following.append(operand)
            offset = offset - rows.operands[operand][0]
    # An offset that came as an array has lost its formula, but its values can still show it.
    for variable in variables.values():
        found = _made_from(rows, variable, offset)
        if found is not None:
            return [*following, found]
    return following


def split_offset(rows: Rows, following: Sequence[NumberOperand], sample: Sample | None) -> tuple[Rows, Array]:
    """Return the rows with the values of the parts that follow, and the rest of their offset."""
    assert sample is not None and sample.offset is not None
    rest = sample.offset
    for operand in following:
        if operand not in rows.operands:
            values = operand.at({variable.name: rows.values[variable] for variable in operand.inputs})
            rows = replace(rows, operands={**rows.operands, operand: values})
        rest = rest - rows.operands[operand][0]
    return rows, rest


def _made_from(rows: Rows, variable: Variable, offset: Array) -> NumberOperand | None:
    """Return the offset as a multiple of a number or of its logarithm, if it is one up to a constant."""
    column = variable.column(rows.values[variable])
    if variable.levels is not None and not all(isinstance(level, int | float) for level in variable.levels):
        return None
    numbers, low, high = np.asarray(column, dtype=float), offset.argmin(), offset.argmax()
    rise = offset[high] - offset[low]
    if rise <= _EXACT * np.abs(offset).max():
        return None
    with np.errstate(all="ignore"):
        for pattern, basis in (("log({})", np.log(numbers)), ("{}", numbers)):
            factor = rise / (basis[high] - basis[low])
            if not np.ptp(offset - factor * basis) <= _EXACT * rise:
                continue
            # Any two values lie on some line, so then only the plain variable or logarithm counts.
            if abs(factor - 1) <= _EXACT or len(np.unique(numbers)) > 2:
                table, aliases = Table({variable.name: column}), Aliases({variable.name})
                code = f"{float(factor)!r} * {pattern.format(aliases.for_column(variable.name))}"
                expression, values = Expression(code, Scope(table, aliases, {})), factor * basis
                return number_operand(expression, {variable: rows.values[variable]}, values[None], [""])
    return None
