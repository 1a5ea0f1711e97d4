"""Every reported quantity is a function of the parameters, with a Jacobian, that can be evaluated again anywhere.

A table's rows are weighted sums of some base functions, such as cell means. The weights are kept apart from the
base, so that a million contrasts of a thousand means cost sparse products, and so that a row's status can be
read from the base functions that it touches.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.fitting.links import Link
from glminteract.inference.sampled import Sampled

# Given weights on the functions for each of B parameter vectors, a pullback returns the B gradients of their sums.
Pullback: TypeAlias = Callable[[Array], Array]
# Given B parameter vectors as rows, a replay returns the functions' B rows of values, and their pullback.
# Its second argument may mark the values that are needed. The others are then arbitrary, and must get no weight.
Replay: TypeAlias = Callable[[Array, Array | None], tuple[Array, Pullback]]
# Given a base function's position, a locator returns the levels that it is confined to.
Locator: TypeAlias = Callable[[int], Mapping[str, list[Any]]]

_CANCELLED = 1e-13  # a sum this small beside its terms is zero by the model's form
_DEPENDENT = 1e-6  # a gradient of length 1 that is this near the span of others adds nothing to them
_MOSTLY = 0.5  # of a variance
_LAST_DIGITS = 1e-14  # of a bound: a value that is nearer to it keeps under two digits of the distance
_LEAST_DISTANCE = 1e-150  # from a bound of 0: the squares that make up the error of a nearer value underflow


def anywhere(position: int) -> Mapping[str, list[Any]]:
    """Locate a function that is confined to no levels."""
    return {}


@dataclass(frozen=True)
class WorkingScale:
    """A scale on which some rows are closer to normal, such as a mean's link. It is turned so that it rises."""

    link: Link
    bounds: tuple[float, float]  # of the rows' own values
    applies: Array  # for each row

    def forward(self, values: Array | float) -> Array:
        return self.link(np.asarray(values, dtype=float)) * self.link.direction

    def stretch(self, values: Array) -> Array:
        """Return the working scale's derivative at these values."""
        return 1 / np.abs(self.link.inverse(self.link(values))[1])

    def is_lost(self, values: Array) -> Array:
        """Mark the values so near a bound that rounding has lost where they lie on the working scale."""
        is_lost = np.zeros(values.shape, bool)
        for bound in filter(np.isfinite, self.bounds):
            is_lost |= np.abs(values - bound) < max(_LAST_DIGITS * abs(bound), _LEAST_DISTANCE)
        return is_lost

    def back(self, values: Array) -> Array:
        return np.clip(self.link.ends(values * self.link.direction), *self.bounds)


@dataclass(frozen=True, eq=False)
class Functions:
    """Weighted sums of base functions.

    Linear ones equal ``base_jacobian @ parameters + base_values``, and their Jacobian tells whether they are
    estimable. The others equal `base_values`, and have a `replay`. They carry a status from the points behind
    them, so that two undetermined rows can never cancel.
    """

    base_values: Array
    base_jacobian: Matrix
    base_status: Array
    replay: Replay | None = None
    precision: float = 0.0  # of the Jacobian, where it came from differences
    reasons: Mapping[int, str] = field(default_factory=dict)  # for causes that the audit does not know
    locate: Locator = anywhere
    working: WorkingScale | None = None
    weights: Matrix | None = None  # None leaves the base as it is
    n_points: float = 1  # that a replay visits, which tells what it costs
    outermost: Replay | None = None  # the user's own function, of rows that are taken as linear: a cheap replay
    n_measures: int = 1  # each run of this many rows has one null hypothesis, and measures it on different scales
    fractions: "Functions | None" = None  # if the rows are such measures: the numerator and the denominator of each
    base_sampled: Sampled | None = None  # how a survey's averages depend on the rows that were drawn
    _products: dict[int, tuple[Array, Array]] = field(default_factory=dict, repr=False)

    @classmethod
    def linear(cls, jacobian: Matrix, precision: float = 0.0) -> "Functions":
        """Return the functions ``jacobian @ parameters``."""
        count = jacobian.shape[0]
        return cls(np.zeros(count), jacobian, np.zeros(count, np.int8), precision=precision)

    def __len__(self) -> int:
        return len(self.base_values) if self.weights is None else self.weights.shape[0]

    @property
    def is_linear(self) -> bool:
        return self.replay is None

    @property
    def outermost_alone(self) -> "Functions":
        """These rows, as if only the user's own function were curved."""
        return replace(self, replay=self.outermost)

    def with_base_jacobian(self, jacobian: Matrix) -> Self:
        """Return the same rows with another Jacobian of their base, which shares no products with this one."""
        return replace(self, base_jacobian=jacobian, _products={})

    def with_gradients_at(self, parameters: Array, marked: Array) -> Self:
        """Give the marked base functions the gradients that they have at other parameters."""
        if self.replay is None or not marked.any():
            return self
        picks = np.eye(len(marked))[marked]
        jacobian = dense(self.base_jacobian).copy()
        with np.errstate(all="ignore"):
            pullback = self.replay(np.tile(parameters, (len(picks), 1)), picks > 0)[1]
            jacobian[marked] = np.nan_to_num(pullback(picks), posinf=0, neginf=0)
        return self.with_base_jacobian(jacobian)

    def combined(self, weights: Matrix) -> "Functions":
        """Return weighted sums of these rows."""
        weights = sparse.csr_array(weights)
        if self.weights is not None:
            weights = weights @ self.weights
        return replace(self, weights=weights, working=None, n_measures=1, fractions=None)

    def take(self, rows: Array | slice) -> "Functions":
        """Return some of these rows."""
        working = self.working and replace(self.working, applies=self.working.applies[rows])
        return replace(self, weights=self.weight_matrix[rows], working=working, n_measures=1, fractions=None)

    @cached_property
    def weight_matrix(self) -> Matrix:
        if self.weights is None:
            return sparse.eye_array(len(self), format="csr")
        return self.weights

    def weigh(self, base: Matrix) -> Matrix:
        """Turn anything with a row for each base function into the same for these rows."""
        return base if self.weights is None else self.weights @ base

    def touches(self, marked: Array) -> Array:
        """Tell which rows give weight to any of the marked base functions."""
        return marked if self.weights is None else abs(self.weights) @ marked > 0

    def behind(self, row: int) -> list[int]:
        """List the base functions that a row weighs."""
        if self.weights is None:
            return [row]
        return self.weights.indices[self.weights.indptr[row] : self.weights.indptr[row + 1]].tolist()

    @cached_property
    def jacobian(self) -> Matrix:
        """The Jacobian, with exact zeros where the model's form makes terms cancel."""
        if self.weights is None:
            return self.base_jacobian
        jacobian = self.weights @ self.base_jacobian
        rounding = max(self.precision, _CANCELLED) * (abs(self.weights) @ abs(self.base_jacobian))
        return jacobian * (abs(jacobian) > rounding)

    @cached_property
    def sampled(self) -> Sampled | None:
        if self.base_sampled is None or self.weights is None:
            return self.base_sampled
        return self.base_sampled.combined(self.weights)

    def independent_in_parameters(self) -> Array:
        """List some rows whose gradients are independent, and span those of the others."""
        gradients = dense(self.jacobian)
        for axis in (0, 1):  # so that neither the parameters' units nor the rows' matter
            sizes = np.linalg.norm(gradients, axis=axis, keepdims=True)
            gradients = gradients / np.where(sizes > 0, sizes, 1)
        triangle, order = linalg.qr(gradients.T, mode="r", pivoting=True)
        return order[: np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)]

    @property
    def outnumber_parameters(self) -> bool:
        """Whether only the sampling of the averaged rows makes these rows independent."""
        return self.sampled is not None and len(self.independent_in_parameters()) < len(self)

    def errors_in_parameters(self, errors: Array) -> Array:
        """Take the averaged rows' part out of the errors; NaN where it is the greater part.

        Such a row is nearly normal, and the shape that it has in the parameters alone would mislead.
        """
        if self.sampled is None:
            return errors
        drawn = np.square(self.sampled.spread).sum(axis=1)
        return np.sqrt(np.where(drawn < _MOSTLY * errors**2, errors**2 - drawn, np.nan))

    def rest_on_drawn_rows(self, spread: Array) -> bool:
        """Tell whether the averaged rows' part is the greater in any combination, given a root of the covariance."""
        if self.sampled is None or not self.sampled.spread.any():
            return False
        return bool(np.linalg.norm(np.linalg.pinv(spread) @ self.sampled.spread, 2) ** 2 > _MOSTLY)

    def times(self, matrix: Matrix) -> Array:
        """Return ``jacobian @ matrix``. All rows of one base share its product."""
        if self._products.get(id(matrix), (None,))[0] is not matrix:
            self._products[id(matrix)] = matrix, dense(self.base_jacobian @ matrix)
        return self.weigh(self._products[id(matrix)][1])

    def at(self, parameters: Array, needed: Array | None = None) -> tuple[Array, Pullback]:
        """Evaluate the rows at other parameters: this is their `Replay`."""
        if self.replay is None:
            values = parameters @ self.jacobian.T + self.weigh(self.base_values)
            return values, lambda shares: shares @ self.jacobian
        if self.weights is None:
            return self.replay(parameters, needed)
        if needed is not None:
            needed = (abs(self.weights).T @ needed.T).T > 0
        base, pullback = self.replay(parameters, needed)
        return (self.weights @ base.T).T, lambda shares: pullback((self.weights.T @ shares.T).T)


@dataclass(frozen=True)
class Evaluated:
    """What a model says of some functions, in arrays of rows by responses."""

    estimate: Array  # a limit if separated, and NaN if not estimable
    error: Array  # NaN where it is withheld
    df: Array
    status: Array
    reason: Array
