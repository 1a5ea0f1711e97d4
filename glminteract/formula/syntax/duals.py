"""Exact derivatives of an expression, by running it on dual numbers.

A dual number is a + b e, where e e = 0. Any smooth f then gives f(a + b e) = f(a) + f'(a) b e, so an expression that
is handed x + e returns its value and its slope together. No step is taken, so no digit is lost to a difference. For a
mixed derivative, a and b are dual numbers themselves.

Whatever has no rule here raises an error, and so does a point on a kink or a jump. The caller then takes differences.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from glminteract.arrays import Array
from glminteract.formula.values.dates import SECONDS_A_DAY

# The derivative of each function of one argument.
_SLOPES: dict[np.ufunc, Callable[[Any], Any]] = {
    np.positive: lambda x: 1.0,
    np.negative: lambda x: -1.0,
    np.square: lambda x: 2 * x,
    np.sqrt: lambda x: 0.5 / np.sqrt(x),
    np.exp: np.exp,
    np.expm1: np.exp,
    np.log: lambda x: 1 / x,
    np.log2: lambda x: 1 / (x * np.log(2)),
    np.log10: lambda x: 1 / (x * np.log(10)),
    np.log1p: lambda x: 1 / (1 + x),
    np.sin: np.cos,
    np.cos: lambda x: -np.sin(x),
}

# The derivatives of each function of two arguments, by the first and by the second.
_PARTIALS: dict[np.ufunc, tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]] = {
    np.add: (lambda x, y: 1.0, lambda x, y: 1.0),
    np.subtract: (lambda x, y: 1.0, lambda x, y: -1.0),
    np.multiply: (lambda x, y: y, lambda x, y: x),
    np.divide: (lambda x, y: 1 / y, lambda x, y: -x / y**2),
    np.power: (lambda x, y: y * x ** (y - 1), lambda x, y: np.log(x) * x**y),
    np.maximum: (lambda x, y: 1.0 * (x > y), lambda x, y: 1.0 * (y > x)),
    np.minimum: (lambda x, y: 1.0 * (x < y), lambda x, y: 1.0 * (y < x)),
}

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


class Dual(NDArrayOperatorsMixin):
    """Values with their slopes, in arrays of one shape."""

    __pandas_priority__ = 5000  # above a Series', so that a Series leaves the arithmetic to this class

    def __init__(self, value: Any, slope: Any) -> None:
        self.value, self.slope = value, slope

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def __getitem__(self, key: Any) -> "Dual":
        return Dual(self.value[key], self.slope[key])

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("an array would lose the slopes")

    def __bool__(self) -> bool:
        raise TypeError("many values have no one truth")

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if function is np.absolute:
            return np.maximum(self, -self)
        values = [_value(argument) for argument in arguments]
        if function in _COMPARISONS:
            if np.equal(*values).any():
                raise ValueError("a point is on the threshold")
            return function(*values)
        if function in _SLOPES:
            return Dual(function(*values), self.slope * _SLOPES[function](*values))
        if function not in _PARTIALS:
            return NotImplemented
        if function in (np.maximum, np.minimum):
            np.equal(*arguments)  # refuses a point on the kink
        value = function(*values)
        slope = np.zeros(value.shape)
        for argument, partial in zip(arguments, _PARTIALS[function], strict=True):
            if isinstance(argument, Dual):
                slope = slope + argument.slope * partial(*values)
        return Dual(value, slope)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            condition, *choices = arguments
            return _gathered(lambda parts: np.where(condition, *parts), choices)
        if function is np.column_stack:
            return _gathered(np.column_stack, arguments[0])
        return NotImplemented

    @property
    def dt(self) -> "_Duration":
        return _Duration(self)


class _Duration:
    """What pandas' ``.dt`` gives of a duration, when the duration is a number of days."""

    def __init__(self, days: Dual) -> None:
        self._days = days

    @property
    def days(self) -> Dual:
        """The whole days, which rise by one a day."""
        return self._days - plain(self._days) % 1

    def total_seconds(self) -> Dual:
        return self._days * SECONDS_A_DAY


def _value(number: Any) -> Any:
    return number.value if isinstance(number, Dual) else np.asarray(number, dtype=float)


def _slope(number: Any) -> Any:
    if isinstance(number, Dual):
        return number.slope
    return np.zeros(np.shape(number))


def _gathered(gather: Callable[[list[Any]], Any], numbers: Sequence[Any]) -> Dual:
    """Apply a function that only moves its arguments' entries, to the values and to the slopes."""
    values = [_value(number) for number in numbers]
    return Dual(gather(values), gather([_slope(number) for number in numbers]))


def plain(number: Any) -> Any:
    """Return the values alone."""
    while isinstance(number, Dual):
        number = number.value
    return number


def seeded(values: Array, moves: Sequence[bool]) -> Any:
    """Make a variable's dual number for a mixed derivative. `moves` says which of the derivatives are by it."""
    number: Any = values
    for is_own in moves:
        number = Dual(number, np.full(values.shape, float(is_own)))
    return number


def slope_of(result: Any, order: int) -> Array:
    """Read the mixed derivative out of an expression's result."""
    for _ in range(order):
        result = _slope(result)
    return np.asarray(result)


def through(basis: Callable[[Array, int], Array], x: Any, order: int = 0) -> Any:
    """Evaluate columns that know their own derivatives, such as a spline's, at numbers or at dual numbers."""
    if not isinstance(x, Dual):
        return basis(x, order)
    return Dual(through(basis, x.value, order), through(basis, x.value, order + 1) * x.slope[:, None])
