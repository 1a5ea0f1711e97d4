"""The map from a model's linear predictors to its outcomes, with its derivatives.

A slope needs the map's derivative along the direction in which a variable moves the predictors, and its Jacobian
needs the same derivative of the map's gradient. A link gives these exactly. Any other map need only give its values
and its gradient, and differences do the rest.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.fitting.links import Link

Predictors: TypeAlias = Sequence[Array]  # an array of points for each linear predictor
# Given directions, an expansion returns the derivative along all of them of the outcomes (K, ...) and of their
# gradient (K, J, ...), for K outcomes and J predictors.
Expansion: TypeAlias = Callable[[Sequence[Predictors]], tuple[Array, Array]]

# By the number of directions: the step, on the predictors' scale, that balances truncation against rounding.
_STEPS = (0.0, 1e-5, 2e-4, 2e-3)
_CURVATURE = 10  # a generous ratio of a map's higher derivatives to its lower ones


class Outcomes:
    """Subclass this, and write `evaluate`, to give a model a response scale."""

    levels: Sequence[Any] | None = None  # names the outcomes, if there are several
    link: Link | None = None  # on whose scale the intervals of means are made
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of a mean
    refusal: str = ""  # why the model has no response scale, if it has none
    is_identity: bool = False  # whether the response scale is the link scale

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        """Return the outcomes (K, ...) and their gradient (K, J, ...), at J arrays of one shape."""
        raise NotImplementedError

    def at_limits(self, limit_of: Callable[[Estimability], Array], etas: Predictors) -> tuple[Array, Array]:
        """Return the outcomes' limits (K, m) at m separated points, or NaN; and mark the outcomes that stand there.

        `limit_of` tells where a predictor runs to at each point: 0 if it stays finite, and NaN if it has no limit.
        Several predictors could run off at any relative speed, so by default nothing is known.
        """
        shape = (len(self.levels or [None]), len(etas[0]))
        return np.full(shape, np.nan), np.zeros(shape, bool)

    def precision(self, order: int) -> float:
        """Return the relative error of a derivative of this order."""
        return _CURVATURE * _STEPS[order] ** 2

    def expand(self, etas: Predictors, order: int) -> Expansion:
        """Prepare derivatives along up to `order` directions."""
        return partial(self._differences, np.broadcast_arrays(*etas))

    def _differences(self, etas: Predictors, directions: Sequence[Predictors]) -> tuple[Array, Array]:
        """Take central differences: a signed sum over the corners of a small box, whose sides are the directions."""
        step = _STEPS[len(directions)]
        moves, factor = [], np.ones(())
        for direction in directions:
            size = np.max(np.abs(np.broadcast_arrays(*direction)), axis=0)
            moves.append([step * rate / np.where(size > 0, size, 1) for rate in direction])
            factor = factor * size / (2 * step)
        values, gradient = np.zeros(()), np.zeros(())
        for signs in itertools.product((1, -1), repeat=len(directions)):
            moved = list(etas)
            for sign, move in zip(signs, moves, strict=True):
                moved = [eta + sign * shift for eta, shift in zip(moved, move, strict=True)]
            corner_values, corner_gradient = self.evaluate(np.broadcast_arrays(*moved))
            values = values + math.prod(signs) * corner_values
            gradient = gradient + math.prod(signs) * corner_gradient
        return values * factor, gradient * factor


@dataclass(frozen=True)
class Mean(Outcomes):
    """The inverse link of one predictor."""

    link: Link
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def is_identity(self) -> bool:  # type: ignore[override]
        return self.link.name == "identity"

    def evaluate(self, etas: Predictors) -> tuple[Array, Array]:
        return self.expand(etas, 0)([])

    def precision(self, order: int) -> float:
        return 0.0

    def expand(self, etas: Predictors, order: int) -> Expansion:
        derivatives = self.link.inverse(etas[0], order + 1)

        def along(directions: Sequence[Predictors]) -> tuple[Array, Array]:
            value, gradient = derivatives[len(directions)], derivatives[len(directions) + 1]
            for (rate,) in directions:
                value, gradient = value * rate, gradient * rate
            return value[None], gradient[None, None]

        return along


@dataclass(frozen=True)
class NoOutcomes(Outcomes):
    """For a model whose predictor gives no mean, such as Cox's."""

    refusal: str
