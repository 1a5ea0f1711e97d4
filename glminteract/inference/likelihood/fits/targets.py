"""The rows that constrained fits hold still, as functions of a surface's points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, dense
from glminteract.inference.functions import Functions, Pullback
from glminteract.inference.likelihood.surfaces import Surface

_RESOLVED = 1e-12  # of the terms that a row adds up: some thousands of their rounding errors


@dataclass(frozen=True, eq=False)
class Targets:
    """Some rows. A mean is taken on its working scale, where it is nearly linear and has no bounds."""

    surface: Surface
    functions: Functions
    is_working: Array | None = None  # for each row; None leaves all on their own scale
    tick: Callable[[], object] = lambda: None  # called at each evaluation, to show progress

    @cached_property
    def _line(self) -> tuple[Array, Array]:
        """The values of linear rows at the origin, and their slopes."""
        values = self.functions.at(self.surface.origin[None])[0][0]
        return values, dense(self.functions.jacobian @ self.surface.root)

    def together(self, points: Array, needed: Array | None = None) -> tuple[Array, Pullback]:
        """Return all rows at each point, on their own scale, and their pullback."""
        if self.functions.is_linear:
            values, slopes = self._line
            return values + points @ slopes.T, lambda shares: shares @ slopes
        values, pullback = self.functions.at(self.surface.parameters(points), needed)
        return values, lambda shares: pullback(shares) @ self.surface.root

    def each(self, points: Array, rows: Array) -> tuple[Array, Array]:
        """Return the value and the gradient of one row at each point."""
        if self.functions.is_linear:
            values, slopes = (each[rows] for each in self._line)
            values = values + np.sum(points * slopes, axis=1)
        else:
            values, slopes = self._replayed(points, rows)
        working = self.functions.working
        if working and self.is_working is not None and self.is_working[rows].any():
            applies = self.is_working[rows]
            slopes[applies] *= working.stretch(values[applies])[:, None]
            values[applies] = working.forward(values[applies])
        return values, slopes

    def _replayed(self, points: Array, rows: Array) -> tuple[Array, Array]:
        assert self.functions.replay
        self.tick()
        weights = self._weights[rows]
        needed = weights != 0
        base, pullback = self.functions.replay(self.surface.parameters(points), needed)
        return np.sum(base * weights, axis=1, where=needed), pullback(weights) @ self.surface.root

    @cached_property
    def _weights(self) -> Array:
        return dense(self.functions.weight_matrix)

    def at(self, point: Array) -> tuple[Array, Array]:
        """Return the value and the gradient of every row at one point."""
        count = len(self.functions)
        return self.each(np.tile(point, (count, 1)), np.arange(count))

    @cached_property
    def at_origin(self) -> tuple[Array, Array]:
        """Each row's value, and its gradient, whose length is its standard error."""
        return self.at(np.zeros(self.surface.rank))

    @cached_property
    def least_errors(self) -> Array:
        """A row whose error shrinks below this meets values by rounding alone, as when two risks round to 1."""
        values = np.nan_to_num(self.functions.base_values, posinf=0, neginf=0)
        terms = abs(self.functions.weight_matrix) @ np.abs(values)
        if self.is_working is not None:
            terms[self.is_working] = 0
        return _RESOLVED * terms

    @cached_property
    def errors(self) -> Array:
        """Each row's standard error at the origin."""
        return np.linalg.norm(self.at_origin[1], axis=1)
