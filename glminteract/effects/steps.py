"""A number that modifies an effect only through steps, as age does in ``trt * I(age >= 70) + ns(age, 3)``.

The effect is flat between the steps, so its slope is 0 however strong the interaction is. What such a model says is
how the effect differs from one step to the next.
"""

from collections.abc import Sequence

import pandas as pd

from glminteract.arrays import Array
from glminteract.formula.operands import FactorOperand
from glminteract.formula.rows import Rows


def typical_of_steps(rows: Rows, names: Sequence[str]) -> dict[str, Array]:
    """Return the median within each step, for each number that enters the interaction of `names` by steps alone."""
    terms = [term for term in rows.design.terms if set(names) <= set(term.names)]
    found = {}
    for name in names:
        variable = rows.design.variables[name]
        uses = dict.fromkeys(operand for term in terms for operand in term.operands if name in operand.names)
        are_steps = [isinstance(operand, FactorOperand) and operand.names == (name,) for operand in uses]
        if len(rows) and rows.is_continuous(variable) and uses and all(are_steps):
            steps = pd.Series(rows.values[variable]).groupby([rows.operands[operand] for operand in uses])
            found[name] = steps.quantile(0.5, interpolation="lower").sort_values().to_numpy()
    return found
