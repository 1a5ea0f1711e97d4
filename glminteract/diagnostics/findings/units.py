"""Designs with an effect for each unit, which lack rank by intent.

In ``subject + group * time`` each subject is in one group, so the subjects' effects take in the effect of group.
Nobody wanted that effect: it is in the formula as a margin of group:time, which is the question, and estimable.

The columns span one space of contrasts for each set of operands. A unit factor *absorbs* each space whose
operands are all constant within its levels. That is harmless unless it leaves nothing of a term that was written
for its own sake. And the other spaces' dimensions add up to the rank exactly when nothing else is amiss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from glminteract.arrays import value_by_level
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import Factors, factors_of
from glminteract.formula.columns.operands import FactorOperand, NumberOperand, Operand
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable


@dataclass(frozen=True)
class Absorption:
    """A unit factor, and what is constant within its levels."""

    unit: Variable
    operands: frozenset[Operand]  # its own among them

    def covers(self, operands: Sequence[Operand]) -> bool:
        """Tell whether the unit's effects span these operands' product, other than by being it."""
        is_own = all(operand.key is self.unit for operand in operands)
        return not is_own and self.operands.issuperset(operands)


@dataclass(frozen=True)
class Units:
    """What the unit effects of a design explain of its lack of rank."""

    diagnosis: Diagnosis

    @cached_property
    def _absorptions(self) -> list[Absorption]:
        design, rows = self.diagnosis.design, self.diagnosis.rows
        found = []
        for unit in design.operands:
            if not isinstance(unit, FactorOperand) or frozenset([unit.key]) not in design.spanned:
                continue
            constant = [operand for operand in design.operands if _is_constant_within(rows, operand, unit)]
            found.append(Absorption(unit.variable, frozenset(constant)))
        return found

    def absorb(self, operands: Sequence[Operand]) -> bool:
        """Tell whether some factor's effects span these operands' product."""
        return any(absorption.covers(operands) for absorption in self._absorptions)

    def _is_wanted(self, term: Term) -> bool:
        """Tell whether a term varies within units, or is how the formula gives them their effects."""
        if not self.absorb(term.operands):
            return True
        terms = self.diagnosis.design.terms
        for nesting in self.diagnosis.nestings:
            if nesting.inner in factors_of(term) and not term.numbers and nesting.is_declared(terms):
                return True
        return False

    @cached_property
    def intended(self) -> list[Absorption]:
        """The absorptions that a bar asked for, or that cost only margins of wanted terms."""
        design = self.diagnosis.design
        wanted = [term for term in design.terms if self._is_wanted(term)]
        lost = [term for term in design.terms if not any(term.keys <= other.keys for other in wanted)]
        found = []
        for absorption in self._absorptions:
            absorbs = any(absorption.covers(operands) for _, operands in design.spanned.values())
            is_asked_for = any(term.keys == {absorption.unit} for term in design.absorbed)
            if absorbs and (is_asked_for or not any(absorption.covers(term.operands) for term in lost)):
                found.append(absorption)
        return found

    def terms_of(self, absorption: Absorption) -> list[Term]:
        """List the terms whose columns an absorption makes dependent."""
        spaces = self.diagnosis.design.spanned.values()
        return [term for term, operands in spaces if operands and absorption.operands.issuperset(operands)]

    @cached_property
    def numbered(self) -> list[Factors]:
        """The pairs in ``group / subject + group * time`` whose empty cells only show that groups differ in size."""
        terms = self.diagnosis.design.terms
        found: list[Factors] = []
        for factors, empty in self.diagnosis.missing.items():
            if len(factors) != 2 or not empty.any():
                continue
            for outer, inner in (factors, factors[::-1]):
                with_inner = [term for term in terms if inner.name in term.names]
                is_nested = len(with_inner) == 1 and len(with_inner[0].operands) == 2
                others = [term for term in terms if outer.name in term.names and term not in with_inner]
                if is_nested and any(len(term.operands) > 1 for term in others):
                    found.append(factors)
        return found

    @property
    def explain_the_rank(self) -> bool:
        """Whether the design has full rank but for the intended absorptions and the unused numbers."""
        expected = -sum(int(self.diagnosis.missing[factors].sum()) for factors in self.numbered)
        for _, operands in self.diagnosis.design.spanned.values():
            if not any(absorption.covers(operands) for absorption in self.intended):
                expected += math.prod(map(_dimension, operands))
        return self.diagnosis.basis.rank >= expected


def _is_constant_within(rows: Rows, operand: Operand, unit: FactorOperand) -> bool:
    if operand.key is unit.key:
        return True
    if isinstance(operand, FactorOperand) and len(operand.levels) >= len(unit.levels):
        return False  # at best it is the unit under other names, and neither absorbs the other
    return value_by_level(rows.operands[operand], rows.operands[unit], len(unit.levels)) is not None


def _dimension(operand: Operand) -> int:
    if isinstance(operand, FactorOperand):
        return len(operand.levels) - 1
    assert isinstance(operand, NumberOperand)
    return len(operand.suffixes)
