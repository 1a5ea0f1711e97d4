"""Add the margins that the factors after a bar absorb.

Take ``x + x:m | unit``, where m is constant within units. The formula seems to say that m has no effect where x is 0.
But each unit has an effect of its own, which leaves that of m open. So m is added. The model stays the same, and
whatever needs that effect is not estimable. ``treated:post | unit + year`` is then also coded by its one contrast.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from glminteract.arrays import Array, distinct, value_by_level
from glminteract.formula.columns.operands import Operand
from glminteract.formula.columns.terms import Term
from glminteract.formula.learning.training import Learned
from glminteract.formula.syntax.codings import Scheme
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.scope import Scope
from glminteract.formula.values.variables import Variable


def with_absorbed_margins(terms: list[Term], absorbed: list[Term], learned: Learned, scope: Scope) -> list[Term]:
    """Put before each term those of its missing margins that are constant within some absorbed term."""
    whole, written = list(terms), {term.keys for term in terms}
    lacking = [term for term in terms if term not in absorbed and _may_lack_margins(term, written)]
    if not lacking:
        return terms
    for each in absorbed:
        within = _Within(each, learned, scope)
        for term in lacking:
            parents = {parent.key: parent for parent in within.constant_parents(term)}
            for size in range(1, len(parents) + 1):
                for margin in map(Term.of, itertools.combinations(parents.values(), size)):
                    if all(margin.keys != other.keys for other in whole):
                        whole.insert(whole.index(term), margin)
    return whole


def _may_lack_margins(term: Term, written: set[frozenset[Any]]) -> bool:
    if any(len(operand.names) > 1 for operand in term.operands):
        return True
    return len(term.keys) > 1 and any(term.keys - {key} not in written for key in term.keys)


class _Within:
    """The levels of an absorbed term."""

    def __init__(self, absorbed: Term, learned: Learned, scope: Scope) -> None:
        codes = [learned.operand_values[factor] for factor in absorbed.factors]
        self._level, _ = distinct(codes, absorbed.shape, len(codes[0]))
        self._learned, self._scope = learned, scope

    def _is_constant(self, values: Array) -> bool:
        return value_by_level(values, self._level, self._level.max() + 1) is not None

    def constant_parents(self, term: Term) -> Iterator[Operand]:
        """Yield what the term multiplies that is constant within the levels. The parents of I(x * m) are x and m."""
        for operand in term.operands:
            if self._is_constant(self._learned.operand_values[operand]):
                yield operand
            elif len(operand.names) > 1:
                constant = [each for each in operand.inputs if self._is_constant(self._learned.values[each])]
                yield from map(self._operand_of, constant)

    def _operand_of(self, variable: Variable) -> Operand:
        """Return the operand that is a variable as it stands."""
        learned = self._learned
        for operand in learned.operand_values:
            if operand.expression.is_coded_column and operand.inputs == (variable,):
                return operand
        expression = Expression(self._scope.aliases.for_column(variable.name), self._scope)
        if variable.is_factor:
            return learned.add_factor(expression, variable, (variable,), Scheme())
        return learned.add_number(expression, (variable,), learned.values[variable][None], [""])
