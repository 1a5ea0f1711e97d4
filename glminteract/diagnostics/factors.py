"""The cells of each term: how many rows they hold, which are empty, and which cannot exist."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glminteract.arrays import Array, joint_code, value_by_level
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

Factors = tuple[Variable, ...]


def factors_of(term: Term) -> Factors:
    return tuple(dict.fromkeys(operand.variable for operand in term.factors))


def factor_sets(terms: Iterable[Term]) -> list[Factors]:
    """List each set of factors that a term crosses, once, smallest first."""
    sets = {frozenset(factors): factors for factors in map(factors_of, terms) if factors}
    return sorted(sets.values(), key=len)


def widest(sets: Sequence[Factors]) -> list[Factors]:
    """Keep the sets that lie within no other."""
    return [own for own in sets if not any(set(own) < set(other) for other in sets)]


def shape_of(factors: Sequence[Variable]) -> tuple[int, ...]:
    return tuple(factor.n_levels for factor in factors)


def cell_of_rows(rows: Rows, factors: Sequence[Variable]) -> Array:
    return joint_code([rows.values[factor] for factor in factors], shape_of(factors))


def cells_where(factors: Factors, mask: Array) -> list[dict[str, Any]]:
    """Name the cells that a mask of the factors' shape marks."""
    return [
        {factor.name: (factor.levels or [])[code] for factor, code in zip(factors, codes, strict=True)}
        for codes in np.argwhere(mask).tolist()
    ]


def align_table(table: Array, own: Factors, factors: Factors) -> Array:
    """Align a table over some factors with a table over more, for broadcasting."""
    order = [own.index(factor) for factor in factors if factor in own]
    absent = [axis for axis, factor in enumerate(factors) if factor not in own]
    return np.expand_dims(table.transpose(order), absent)


def beyond_margins(masks: dict[Factors, Array]) -> dict[Factors, Array]:
    """Clear the cells that a mask over fewer factors already explains."""
    fresh = dict(masks)
    for small, large in itertools.permutations(masks, 2):
        if set(small) < set(large):
            fresh[large] = fresh[large] & ~align_table(masks[small], small, large)
    return fresh


@dataclass(frozen=True, eq=False)
class Nesting:
    """Each level of `inner` occurs with one level of `outer`."""

    outer: Variable
    inner: Variable
    occurs: Array  # outer levels by inner levels

    @property
    def is_strict(self) -> bool:
        """Whether `inner` is finer, rather than the same factor under other names."""
        return self.occurs.shape[1] > self.occurs.shape[0]

    @property
    def names(self) -> set[str]:
        return {self.outer.name, self.inner.name}

    @property
    def shares(self) -> Array:
        """Weights that let each outer level count equally, through the inner levels that it has."""
        return self.occurs / self.occurs.sum(axis=1, keepdims=True)

    def is_declared(self, terms: Iterable[Term]) -> bool:
        """Tell whether the formula states the nesting, as ``outer / inner`` does."""
        with_inner = [term for term in terms if self.inner.name in term.names]
        return self.is_strict and all(self.outer.name in term.names for term in with_inner)


def find_nestings(rows: Rows, factors: Sequence[Variable]) -> list[Nesting]:
    found = []
    for outer, inner in itertools.combinations(sorted(factors, key=lambda factor: factor.n_levels), 2):
        owner = value_by_level(rows.values[outer], rows.values[inner], inner.n_levels)
        if owner is not None:
            found.append(Nesting(outer, inner, owner == np.arange(outer.n_levels)[:, None]))
    return found
