"""Give the design the margins that its sets absorb.

Take ``x + x:m``, in sets that were matched on m. The formula seems to say that m has no effect where x is 0. But each
set has a baseline of its own, which leaves the effect of m open. So the model is that of ``x * m``, and it is written
so here. The added columns have no information and change no estimate, and whatever needs them is not estimable.
"""

import itertools
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from glminteract.arrays import Array
from glminteract.errors import spell
from glminteract.formula.columns.operands import FactorOperand, Operand
from glminteract.formula.columns.terms import Term, lay_out
from glminteract.formula.learning.frame import model_frame
from glminteract.formula.rows import Rows
from glminteract.formula.syntax.codings import Coding
from glminteract.formula.values.variables import Variable
from glminteract.models.multiple.within_sets.likelihood import ABSORBED, WithinSets

AnySets = TypeVar("AnySets", bound=WithinSets)


def with_margins_of_sets(likelihood: AnySets) -> AnySets:
    """Add, after the other columns, each margin of a term that is missing and is constant within sets."""
    rows, design = likelihood.rows, likelihood.rows.design
    missing, points = _missing_margins(rows), rows.points()
    parents = {parent: points.of(parent) for margin in missing for parent in margin.operands}
    absorbed: dict[Operand, list[Coding]] = {}  # a number has no coding
    for parent, values in parents.items():
        if isinstance(parent, FactorOperand):
            coding = _between_sets(likelihood, parent, values)
            if coding.suffixes:
                absorbed[parent] = [coding]
        elif _is_constant(likelihood, values):
            absorbed[parent] = []

    added = []
    for margin in missing:
        if absorbed.keys() >= set(margin.operands):
            codings = [coding for parent in margin.operands for coding in absorbed[parent]]
            added.append((margin, margin.operands, codings))
    if not added:
        return likelihood
    blocks = lay_out([*((block.term, block.operands, block.codings) for block in design.blocks), *added])
    names = [name for block in blocks[len(design.blocks) :] for name in block.column_names]
    design = replace(design, blocks=blocks, columns=[*design.columns, *names])
    operands = {**rows.operands, **{parent: parents[parent] for parent in absorbed}}
    return replace(likelihood, rows=replace(rows, design=design, operands=operands))


def _missing_margins(rows: Rows) -> list[Term]:
    """List the products of some of a term's parents that the design lacks. The parents of I(x * m) are x and m."""
    design, margins = rows.design, {}
    of_variable = cache(partial(_operand_of, rows))
    for term in design.terms:
        parents: dict[Any, Operand] = {}
        for operand in term.operands:
            if len(operand.names) > 1:
                parents |= {parent.key: parent for parent in map(of_variable, operand.inputs)}
            else:
                parents[operand.key] = operand
        for size in range(1, len(parents) + 1):
            for margin in map(Term.of, itertools.combinations(parents.values(), size)):
                margins[margin.keys] = margin
    return [margin for keys, margin in margins.items() if keys not in design.spanned]


def _operand_of(rows: Rows, variable: Variable) -> Operand:
    """Return the operand that is a variable as it stands."""
    for operand in rows.design.operands:
        if operand.key is variable or (operand.expression.is_column and operand.inputs == (variable,)):
            return operand
    column = {variable.name: variable.column(rows.values[variable])}
    (operand,) = model_frame(f"~ 0 + `{variable.name}`", column).rows.design.operands
    if isinstance(operand, FactorOperand):
        return replace(operand, inputs=(variable,), variable=variable)
    return replace(operand, inputs=(variable,))


def _information(likelihood: WithinSets, columns: Array) -> Array:
    """Return the information in some columns, each of length 1, where all predictors are equal."""
    lengths = np.linalg.norm(columns, axis=0)
    return likelihood.expand_in(np.zeros(len(columns)), columns / np.where(lengths > 0, lengths, 1)).information


def _is_constant(likelihood: WithinSets, numbers: Array) -> bool:
    centred = numbers.T - numbers.mean(axis=1)
    return bool(_information(likelihood, centred).diagonal().max() <= ABSORBED)


def _between_sets(likelihood: WithinSets, factor: FactorOperand, codes: Array) -> Coding:
    """Code the differences between levels that no chain of sets compares. There may be none, or they may be all."""
    indicators = np.equal.outer(codes, np.arange(len(factor.levels))).astype(float)
    count, chain_of_level = connected_components(np.abs(_information(likelihood, indicators)) > ABSORBED)
    matrix = np.equal.outer(chain_of_level, np.arange(1, count))
    return Coding(matrix, [f"[T.{spell(factor.levels[first])}]" for first in matrix.argmax(axis=0)])
