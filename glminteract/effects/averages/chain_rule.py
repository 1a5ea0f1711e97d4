"""Derivatives of the outcomes by the variables, and how they change with the parameters.

The derivative of h(eta(x)) by several variables is a sum over every way to split them into groups. Each split gives
the derivative of h along its groups' directions, which are the derivatives of eta by those groups. A parameter
moves the derivative of eta by each subset of the variables; that is multiplied by the derivative, by the remaining
variables, of the gradient of h.
"""

import itertools
from collections.abc import Iterator, Mapping
from functools import cache, reduce
from operator import add
from typing import TypeAlias

from glminteract.arrays import Array
from glminteract.models.outcomes import Outcomes, Predictors

Order: TypeAlias = tuple[str, ...]  # the variables that a derivative is taken by


def orders_within(wrt: Order) -> list[Order]:
    """List the subsets of the variables, the empty one first."""
    return [subset for count in range(len(wrt) + 1) for subset in itertools.combinations(wrt, count)]


def _partitions(items: Order) -> Iterator[tuple[Order, ...]]:
    if not items:
        yield ()
        return
    first = items[:1]
    for rest in _partitions(items[1:]):
        yield (first, *rest)
        for place, group in enumerate(rest):
            yield (first + group, *rest[:place], *rest[place + 1 :])


def differentiate(outcomes: Outcomes, etas: Mapping[Order, Predictors], wrt: Order) -> tuple[Array, dict[Order, Array]]:
    """Return the outcomes' derivative by `wrt` (K, ...), and its gradient (K, J, ...) by each of `etas`."""
    expansion = outcomes.expand(etas[()], len(wrt))

    @cache
    def along(groups: tuple[Order, ...]) -> tuple[Array, Array]:
        return expansion([etas[group] for group in groups])

    value = reduce(add, (along(groups)[0] for groups in _partitions(wrt)))
    gradients = {}
    for order in etas:
        remaining = tuple(name for name in wrt if name not in order)
        gradients[order] = reduce(add, (along(groups)[1] for groups in _partitions(remaining)))
    return value, gradients
