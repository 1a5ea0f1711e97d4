"""Variables that enter an interaction in another way than they enter the rest of the model.

In ``trt * I(age >= 70) + ns(age, 3)`` age is a number, but the effect of trt is flat between its steps: a slope would
be 0 however strong the interaction. In ``trt * year + factor(year)`` year is a factor, but the effect of trt follows
a line in it: contrasts of years would all repeat that one slope.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from glminteract.arrays import Array, joint_code
from glminteract.effects.ties import Tie, find_ties
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable
from glminteract.models.model import Model

Steps = Sequence[FactorOperand | Tie]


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


def typical_of_steps(model: Model, names: Sequence[str], given: Collection[str] = ()) -> dict[str, Array]:
    """Return a value within each step, for each number that enters the interaction of `names` by steps alone.

    The steps may be another column's, as in ``trt * post + month``. Numbers and columns that are `given` are left out.
    """
    rows, found = model.rows, {}
    for name in names:
        variable, uses = rows.design.variables[name], _uses(rows, name, names)
        steps = [operand for operand in uses if isinstance(operand, FactorOperand) and operand.names == (name,)]
        if name in given or not (len(rows) and rows.is_continuous(variable) and steps == uses):
            continue
        others = [each for each in names if each != name]
        ties = find_ties(model, [name], {*names, *given})
        bands = [tie for tie in ties if _uses(rows, tie.coarse.name, [*others, tie.coarse.name])]
        if steps or bands:
            found[name] = _typical(rows, variable, [*steps, *bands])
    return found


def _typical(rows: Rows, number: Variable, steps: Steps) -> Array:
    """Return each step's mean. A step in two pieces, as of ``abs(x) > 1``, may not hold its mean, and gives its end."""
    totals, sums = rows.reduce(partial(_sums_by_step, number, steps))
    used = np.flatnonzero(totals)
    means = sums[used] / totals[used]
    is_within = _step_of(steps, number, means) == used
    known, ends = rows.witnesses.values[number], np.full(len(totals), -np.inf)
    np.maximum.at(ends, _step_of(steps, number, known), known)
    return np.sort(np.where(is_within, means, ends[used]))


def _step_of(steps: Steps, number: Variable, values: Array) -> Array:
    return joint_code([step.at({number.name: values}) for step in steps], [len(step.levels) for step in steps])


def _sums_by_step(number: Variable, steps: Steps, rows: Rows) -> Array:
    places, size = _step_of(steps, number, rows.values[number]), math.prod(len(s.levels) for s in steps)
    counts = np.ones(len(rows)) if rows.counts is None else rows.counts
    return np.array([np.bincount(places, counts, size), np.bincount(places, counts * rows.values[number], size)])
