"""Variables that were computed from other variables before the fit, as x2 from x in ``y ~ x + x2``.

The formula does not show such a tie, so a slope of x would hold x2 still, which no row could do.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.relations import forms, screens
from glminteract.diagnostics.relations.columns import RoundedColumn
from glminteract.diagnostics.relations.forms import Form, holds, misfit
from glminteract.errors import spell
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

# A curve or a product is believed only where a line misses by this many times what rounding allows.
_CLEARLY = 2
_COPY = 1e-3  # a column further than this share of its spread from a line in another is a second measurement


@dataclass(frozen=True)
class Dependence:
    """A numeric variable that is, in every row, a function of other variables of the model."""

    variable: str
    inputs: tuple[str, ...]
    phrase: str  # "x2 is x squared"
    term: str  # what to write in its place: "I(x^2)"

    @property
    def names(self) -> tuple[str, ...]:
        """The variables that cannot move apart."""
        return (self.variable, *self.inputs)


_FOUND: WeakKeyDictionary[Rows, list[Dependence]] = WeakKeyDictionary()


def find_dependences(rows: Rows, names: Collection[str] | None = None) -> list[Dependence]:
    """List the dependences that involve any of `names`, or all of them. The search runs once for a set of rows."""
    rows = rows.witnesses
    if rows not in _FOUND:
        _FOUND[rows] = _Search(rows).run()
    return [each for each in _FOUND[rows] if names is None or any(name in names for name in each.names)]


def _label(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"


class _Search:
    """Screens a model's numbers on a few rows, and proves what is left on all. Numbers go by their position."""

    def __init__(self, rows: Rows) -> None:
        variables, self._rows = rows.design.variables, rows
        self._factors = [variable for variable in variables.values() if variable.is_factor]
        self._names = [name for name, variable in variables.items() if not variable.is_factor]
        self._columns = [RoundedColumn(_label(name), rows.values[variables[name]]) for name in self._names]
        self._found: dict[int, Dependence] = {}

    def run(self) -> list[Dependence]:
        n_binary = sum(factor.n_levels == 2 for factor in self._factors)
        has_inputs = len(self._columns) > 1 or n_binary > 1
        if not (self._columns and has_inputs and len(self._rows)):
            return []
        rows = screens.choose_rows(self._columns)
        table = np.array([column.values[rows] for column in self._columns])
        varying = np.flatnonzero(np.ptp(table, axis=1) > 0).tolist()  # which leaves out any with NaN, too
        self._names, self._columns = [self._names[i] for i in varying], [self._columns[i] for i in varying]
        table = table[varying]
        self._find_curves(screens.curved_pairs(table))
        for triple in screens.product_triples(table):
            self._find_product(triple)
        for factor in self._factors:
            for target in screens.confined_to_level(table, self._rows.values[factor][rows]):
                self._find_within_level(target, factor)
        self._find_splines(table)
        return [self._found[target] for target in sorted(self._found)]

    def _record(self, target: int, inputs: Sequence[str], phrase: str, term: str) -> None:
        name = self._names[target]
        self._found[target] = Dependence(name, tuple(inputs), f"{name} is {phrase}", term)

    def _record_form(self, form: Form, target: int, inputs: Sequence[int]) -> None:
        names, labels = [self._names[i] for i in inputs], [self._columns[i].label for i in inputs]
        self._record(target, names, form.phrase.format(*names), form.term.format(*labels))

    def _is_open(self, target: int) -> bool:
        """Tell whether a number is yet unexplained, and varies in enough rows that no search matches it by chance."""
        if target in self._found:
            return False
        column = self._columns[target]
        n_trials = max(3 * math.comb(len(self._columns) + len(self._factors), 3), 1)  # any of three is the product
        return column.log_arrangements >= math.log(n_trials) and bool(np.isfinite(column.values).all())

    def _are_tied(self, members: Sequence[int]) -> bool:
        """Tell whether two of these numbers are already known to be functions of one variable."""
        source = {each.variable: each.inputs[0] for each in self._found.values() if len(each.inputs) == 1}
        roots = []
        for member in members:
            name = self._names[member]
            while name in source:
                name = source[name]
            roots.append(name)
        return len(set(roots)) < len(roots)

    def _readings(self, members: Sequence[int]) -> list[tuple[int, ...]]:
        """List the ways to take one member as computed from the others, the likeliest first.

        Both x2 = x^2 and x = sqrt(x2) may hold. Users name a column after its inputs, and write it after them.
        """

        def likelihood(reading: tuple[int, ...]) -> tuple[int, int]:
            name = self._names[reading[0]].lower()
            return sum(self._names[i].lower() in name for i in reading[1:]), reading[0]

        return sorted(itertools.permutations(members), key=likelihood, reverse=True)

    def _try(self, candidates: Sequence[Form], reading: Sequence[int]) -> bool:
        """Record the first form by which the first of these numbers follows from the others."""
        target, *inputs = (self._columns[i] for i in reading)
        if self._is_open(reading[0]):
            for form in candidates:
                if holds(form, target, inputs):
                    self._record_form(form, reading[0], reading[1:])
                    return True
        return False

    def _find_curves(self, pairs: Sequence[tuple[int, ...]]) -> None:
        readings = [each for pair in pairs for each in self._readings(pair) if self._columns[each[1]].n_distinct > 2]
        for reading in readings:
            if not self._are_tied(reading):
                self._try(forms.PLAIN_CURVES, reading)
        for reading in readings:
            if self._are_tied(reading):
                continue
            target, x = (self._columns[i] for i in reading)
            from_line = misfit(forms.LINE, target, [x], _CLEARLY)
            if from_line is None:
                self._try([*forms.FITTED_CURVES, *forms.power_law(target, x), *forms.POLYNOMIALS], reading)
            elif from_line <= _COPY and not self._are_side_by_side(reading):
                self._try([forms.COPY, forms.LINE], reading)

    def _are_side_by_side(self, members: Sequence[int]) -> bool:
        """Tell whether each number is a term by itself, so that a line between them is the business of the rank."""
        alone = [term.operands[0] for term in self._rows.design.terms if len(term.operands) == 1]
        names = {operand.names[0] for operand in alone if operand.expression.is_column}
        return all(self._names[member] in names for member in members)

    def _find_product(self, triple: tuple[int, ...]) -> None:
        if self._are_tied(triple):
            return
        for target in triple:
            others = [self._columns[i] for i in triple if i != target]
            if misfit(forms.SUM, self._columns[target], others, _CLEARLY) is not None:
                return  # the product adds nothing, as where two dummies are never both 1
        for candidates in (forms.PLAIN_PRODUCTS, forms.FITTED_PRODUCTS):
            if any(self._try(candidates, reading) for reading in self._readings(triple)):
                return

    def _find_within_level(self, target: int, factor: Variable) -> None:
        """Look for another variable that the target copies within one level, and is zero outside it."""
        column = self._columns[target]
        code = self._rows.values[factor][np.argmax(column.values != 0)]
        is_inside = self._rows.values[factor] == code
        if column.values[~is_inside].any() or not self._is_open(target):
            return
        inside = column.take(is_inside)
        if inside.n_distinct < 2:
            return
        level = spell((factor.levels or [])[code])
        for name, phrase, other in self._multipliers(target, factor):
            if not other.values[~is_inside].any():
                continue  # the factor adds nothing to it
            for form in (forms.COPY, forms.LINE):
                if holds(form, inside, [other.take(is_inside)]):
                    words = f"{form.phrase.format(phrase)} where {factor.name} = {level}, and 0 elsewhere"
                    self._record(target, [name, factor.name], words, f"{_label(factor.name)} * {other.label}")
                    return

    def _multipliers(self, target: int, factor: Variable) -> Iterator[tuple[str, str, RoundedColumn]]:
        """Yield the name, the description and the values of what a level's indicator may have been multiplied by."""
        for place, name in enumerate(self._names):
            if place != target:
                yield name, name, self._columns[place]
        # A treatment that starts in one unit and one year is no product of the unit and the year.
        if factor.n_levels == 2:
            for other in self._factors:
                if other is not factor and other.n_levels == 2:
                    for code, level in enumerate(other.levels or ()):
                        indicator = RoundedColumn(_label(other.name), (self._rows.values[other] == code).astype(float))
                        yield other.name, f"the indicator of {other.name} = {spell(level)}", indicator

    def _find_splines(self, table: Array) -> None:
        """Look for columns that are zero up to a knot in another, as those of linear and restricted splines are."""
        for target, column in enumerate(self._columns):
            is_zero = table[target] == 0
            if not is_zero.any() and not (column.values == 0).any():
                continue
            for x in np.flatnonzero(screens.are_apart(table, is_zero)).tolist():
                if not self._are_tied([target, x]) and _is_spline(column, self._columns[x]) and self._is_open(target):
                    name = self._names[x]
                    self._record(target, [name], f"a spline in {name}", f"ns({self._columns[x].label}, df=4)")


def _is_spline(target: RoundedColumn, x: RoundedColumn) -> bool:
    if target.n_distinct < 4:
        return False
    is_zero = target.values == 0
    if not is_zero.any() or not screens.are_apart(x.values, is_zero) or np.ptp(x.values[is_zero]) == 0:
        return False
    return forms.is_piecewise_cubic(target.take(~is_zero), x.take(~is_zero))
