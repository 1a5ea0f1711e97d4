"""Variables that enter an interaction in another way than they enter the rest of the model.

In ``trt * I(age >= 70) + ns(age, 3)`` age is a number, but the effect of trt is flat between its steps: a slope would
be 0 however strong the interaction. In ``trt * year + factor(year)`` year is a factor, but the effect of trt follows
a line in it: contrasts of years would all repeat that one slope.
"""

from collections.abc import Sequence

import pandas as pd

from glminteract.arrays import Array
from glminteract.formula.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.rows import Rows


def _uses(rows: Rows, name: str, names: Sequence[str]) -> list[Operand]:
    """List the operands through which a variable enters the interaction of `names`."""
    terms = [term for term in rows.design.terms if set(names) <= set(term.names)]
    return list(dict.fromkeys(operand for term in terms for operand in term.operands if name in operand.names))


def is_trend(rows: Rows, name: str, names: Sequence[str]) -> bool:
    """Tell whether a factor of several numbers enters the interaction of `names` only as those numbers."""
    variable, uses = rows.design.variables[name], _uses(rows, name, names)
    if len(variable.levels or ()) <= 2 or not uses or not rows.design.has_slope(variable):
        return False
    return all(isinstance(operand, NumberOperand) and name not in operand.expression.scored for operand in uses)


def typical_of_steps(rows: Rows, names: Sequence[str]) -> dict[str, Array]:
    """Return the median within each step, for each number that enters the interaction of `names` by steps alone."""
    found = {}
    for name in names:
        variable = rows.design.variables[name]
        uses = _uses(rows, name, names)
        are_steps = [isinstance(operand, FactorOperand) and operand.names == (name,) for operand in uses]
        if len(rows) and rows.is_continuous(variable) and uses and all(are_steps):
            known = rows.witnesses
            steps = pd.Series(known.values[variable]).groupby([known.operands[operand] for operand in uses])
            found[name] = steps.quantile(0.5, interpolation="lower").sort_values().to_numpy()
    return found
