"""Questions that move one variable, and hold still another that was computed from it.

Their rows are withheld. On the link scale, though, a difference or a slope over a third variable loses every term
that lacks that variable. If the held column is in none of the terms that remain, it no longer matters: in
``y ~ trt * age + age2``, the effect of trt at each age stands.

A variable that follows a finer one is no conflict, except at a value between its bands.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.dependence import Dependence, find_dependences
from glminteract.diagnostics.estimability import NOT_ESTIMABLE
from glminteract.effects.contrasts import spell_briefly
from glminteract.effects.query import Query, set_names, values_of
from glminteract.effects.ties import Tie, followers, ties_of
from glminteract.formula.rows import Rows
from glminteract.inference.functions import Functions
from glminteract.models.model import Model
from glminteract.models.pooled.rows import PooledFunctions

_DIGITS = 7  # which tell the ends of a narrow gap apart


@dataclass(frozen=True)
class Conflict:
    reasons: Array  # for each combination of the by variables; empty where there is none
    cancelled_by: frozenset[str]  # the by variables whose differences are free of it

    def withhold(self, functions: Functions) -> Functions:
        if isinstance(functions, PooledFunctions):
            return PooledFunctions.of([self.withhold(each) for each in functions.copies])
        own = np.resize(self.reasons, len(functions))  # further outcomes repeat the rows
        status = np.where(own != "", NOT_ESTIMABLE, functions.base_status).astype(np.int8)
        reasons = {row: reason for row, reason in enumerate(own) if reason}
        return replace(functions, base_status=status, reasons={**functions.reasons, **reasons})


def find_conflict(model: Model, query: Query, terms_cancel: bool) -> Conflict | None:
    """Return why rows of a query are impossible, if any are. `terms_cancel` says that they are sums of the terms."""
    rows, following = model.rows, followers(model, query)
    moved = {*query.wrt, *set_names(rows, query)}
    if not moved:
        return None
    found: list[Array] = []
    cancelled_by = set(query.setting if query.average == "observed" else query.by)
    taken_along = moved | {tie.coarse.name for tie in following}
    for dependence, reasons in (*_held_still(model, query, taken_along), *_between_bands(rows, query, following)):
        changed = moved if dependence.variable in taken_along - moved else taken_along
        apart = _apart_from(rows, dependence, changed) if terms_cancel else set()
        if apart.isdisjoint(query.wrt):
            cancelled_by &= apart
            found.append(np.asarray(reasons, object))
    if not found:
        return None
    first = np.full([len(values_of(rows, query, name)) for name in query.by], "", object)
    for reasons in found:
        first = np.where(first == "", reasons, first)
    return Conflict(first.ravel(), frozenset(cancelled_by))


def _held_still(model: Model, query: Query, moved: set[str]) -> Iterator[tuple[Dependence, str]]:
    """Yield the dependences that a query breaks, each with the reason of all its rows."""
    rows, ties = model.rows, ties_of(model, query)
    renamings = [tie for tie in ties if tie.is_renaming(rows)]
    given = {*query.by, *query.at, *(tie.coarse.name for tie in ties if tie not in renamings)}
    for dependence in (*find_dependences(rows, moved), *(_as_dependence(tie, "renamed") for tie in renamings)):
        # A product's own slope is its coefficient, which people do ask for.
        causes = dependence.inputs if len(dependence.inputs) > 1 else dependence.names
        culprits = [name for name in causes if name in moved]
        is_stated = set(dependence.names) <= given and not query.wrt
        if culprits and not is_stated:
            remedy = f"write {dependence.term} in place of {dependence.variable}"
            yield dependence, f"{dependence.phrase}, so {culprits[0]} cannot change alone; {remedy}"


def _between_bands(rows: Rows, query: Query, ties: list[Tie]) -> Iterator[tuple[Dependence, Array]]:
    """Yield the ties that cannot follow a number to some of its values, each with the reasons along that axis."""
    for tie in ties:
        name, values = tie.fine.name, values_of(rows, query, tie.fine.name)
        reasons = np.full(len(values), "", object)
        for place in np.flatnonzero(tie.is_between(values)):
            gap = tie.gaps[tie.at({name: values[place]}) - 1]
            low, high = (spell_briefly(end, _DIGITS) for end in tie.fine.shown(gap))
            where = f"{tie.coarse.name} changes somewhere between {name} = {low} and {high}"
            reasons[place] = f"{where}; give its value in at="
        if reasons.any():
            if name not in query.by:  # every row averages over them
                reasons = reasons[reasons != ""][:1]
            yield _as_dependence(tie, "in bands"), reasons.reshape([-1 if each == name else 1 for each in query.by])


def _as_dependence(tie: Tie, how: str) -> Dependence:
    coarse, fine = tie.coarse.name, tie.fine.name
    return Dependence(coarse, (fine,), f"{coarse} is {fine} {how}", fine)


def _apart_from(rows: Rows, dependence: Dependence, moved: set[str]) -> set[str]:
    """Name the variables outside a dependence that share no term with the columns which should have followed."""
    stale = set()
    if moved.intersection(dependence.inputs):
        stale.add(dependence.variable)
    if dependence.variable in moved:
        stale.update(dependence.inputs)
    dependences = find_dependences(rows)
    for _ in dependences:  # a column that was computed from one of them should have too
        stale |= {each.variable for each in dependences if stale.intersection(each.inputs)}
    apart = set(rows.design.variables) - set(dependence.names)
    for term in rows.design.terms:
        if stale.intersection(term.names):
            apart -= set(term.names)
    return apart
