"""Questions that move one variable, and hold still another that was computed from it.

Their rows are withheld. On the link scale, though, a difference or a slope over a third variable loses every term
that lacks that variable. If the held column is in none of the terms that remain, it no longer matters: in
``y ~ trt * age + age2``, the effect of trt at each age stands.
"""

from dataclasses import dataclass, replace

import numpy as np

from glminteract.diagnostics.dependence import Dependence, find_dependences
from glminteract.diagnostics.estimability import NOT_ESTIMABLE
from glminteract.effects.query import Query, picking_names
from glminteract.formula.rows import Rows
from glminteract.inference.functions import Functions
from glminteract.models.pooled.rows import PooledFunctions


@dataclass(frozen=True)
class Conflict:
    reason: str
    cancelled_by: frozenset[str]  # the by variables whose differences are free of it

    def withhold(self, functions: Functions) -> Functions:
        if isinstance(functions, PooledFunctions):
            return PooledFunctions.of([self.withhold(each) for each in functions.copies])
        status = np.full(len(functions), NOT_ESTIMABLE, np.int8)
        return replace(functions, base_status=status, reasons=dict.fromkeys(range(len(status)), self.reason))


def find_conflict(rows: Rows, query: Query, terms_cancel: bool) -> Conflict | None:
    """Return why a query is impossible, if it is. `terms_cancel` says that its rows are sums of the terms."""
    given, moved = {*query.by, *query.at}, _moved(rows, query)
    if not moved:
        return None
    reasons = []
    cancelled_by = set(query.setting if query.average == "observed" else query.by)
    for dependence in find_dependences(rows, moved):
        # A product's own slope is its coefficient, which people do ask for.
        causes = dependence.inputs if len(dependence.inputs) > 1 else dependence.names
        culprits = [name for name in causes if name in moved]
        is_stated = set(dependence.names) <= given and not query.wrt
        if is_stated or not culprits:
            continue
        apart = _apart_from(rows, dependence, moved) if terms_cancel else set()
        if apart.isdisjoint(query.wrt):
            cancelled_by &= apart
            reasons.append(
                f"{dependence.phrase}, so {culprits[0]} cannot change alone; "
                f"write {dependence.term} in place of {dependence.variable}"
            )
    return Conflict(reasons[0], frozenset(cancelled_by)) if reasons else None


def _moved(rows: Rows, query: Query) -> set[str]:
    """Name the variables that a query changes. One that only picks a group's own rows keeps every dependence."""
    return {*query.wrt} | {*query.by, *query.at}.difference(picking_names(rows, query))


def _apart_from(rows: Rows, dependence: Dependence, moved: set[str]) -> set[str]:
    """Name the variables outside a dependence that share no term with the columns which should have followed."""
    followers = set()
    if moved.intersection(dependence.inputs):
        followers.add(dependence.variable)
    if dependence.variable in moved:
        followers.update(dependence.inputs)
    dependences = find_dependences(rows)
    for _ in dependences:  # a column that was computed from a follower follows too
        followers |= {each.variable for each in dependences if followers.intersection(each.inputs)}
    apart = set(rows.design.variables) - set(dependence.names)
    for term in rows.design.terms:
        if followers.intersection(term.names):
            apart -= set(term.names)
    return apart
