"""Derivatives of numeric operands with respect to the raw variables, through any transform.

Dual numbers give the exact derivative of arithmetic, of the usual functions, and of our own transforms. Where they
cannot go, or a point lies on a kink, the derivative comes from differences.
"""

from collections.abc import Mapping

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, spell
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.syntax.duals import plain, seeded, slope_of

# The relative error to allow for in a derivative that came from differences.
PRECISION = 1e-7

_SAME_VALUES = 1e-12  # dual numbers do the same arithmetic as plain ones, perhaps in another order
_VALUE_NOISE = 1e-15  # the relative error of a value, which a difference magnifies
_SLOPE_NOISE = 1e-10  # and that of a slope, which a mixed derivative magnifies
_AGREEMENT = 1e-6  # between the estimates of two steps. The finer one is then 64 times closer still.
_NOISE_MARGIN = 20  # two estimates hold six rounded values, and a one-sided one weighs them more
_STEP_POWER = 0.27  # of the noise: a little above the cube root, which balances rounding against curvature
_LEAST_STEP = 1000  # in units of a float64's last digit, so that the first step can shrink three times
_SHRINK = 8  # the ratio of one step to the next
_MOST_STEPS = 13  # by then a step is at the last digits of a float64
_FALLS_TO_ZERO = 4  # estimates that halve this many times in a row are those of a zero slope


def derivative(operand: NumberOperand, values: Mapping[str, Array], wrt: tuple[str, ...]) -> Array:
    """Differentiate an operand once by each of its inputs in `wrt`."""
    if not wrt:
        return operand.at(values)
    if operand.expression.is_column:
        return np.ones((1,) * (values[wrt[0]].ndim + 1))
    arrays = np.broadcast_arrays(*(values[name] for name in operand.names))
    flat = {name: array.ravel() for name, array in zip(operand.names, arrays, strict=True)}
    slopes = _exact(operand, flat, wrt)
    if slopes is None:
        slopes = _Differences(operand, flat, wrt).converge()
    return slopes.reshape(len(slopes), *arrays[0].shape)


def _exact(operand: NumberOperand, values: Mapping[str, Array], wrt: tuple[str, ...]) -> Array | None:
    """Run the expression on dual numbers; None if it does not take them, or gives other values with them."""
    expected = operand.at(values)
    columns, shifts = operand.columns(values), {}
    for variable in operand.inputs:
        moves = [name == variable.name for name in wrt]
        if any(moves) and variable.is_factor and variable.name in operand.expression.scored:
            shifts[variable.name] = seeded(np.zeros(expected.shape[1]), moves)
        elif any(moves):  # a factor's column holds its levels, which are then numbers
            columns[variable.name] = seeded(np.asarray(columns[variable.name], dtype=float), moves)
    try:
        result = operand.expression(columns, shifts=shifts)
        found = np.asarray(plain(result), dtype=float).reshape(expected.shape[::-1]).T
        slopes = slope_of(result, len(wrt)).reshape(expected.shape[::-1]).T
    except (TypeError, ValueError):
        return None
    is_same = np.array_equal(found, expected) or np.allclose(found, expected, rtol=_SAME_VALUES, atol=0)
    return slopes if is_same and np.isfinite(slopes).all() else None


class _Differences:
    """Slopes by the first name in `wrt`, of the derivative by the others, from ever smaller steps.

    Each point's step shrinks until two estimates agree, so ``log(x + 1)`` is right at 0 however wide x is.
    Steps stay inside the training range, where a spline ends.
    """

    def __init__(self, operand: NumberOperand, values: Mapping[str, Array], wrt: tuple[str, ...]) -> None:
        self._operand, self._values = operand, values
        self._name, self._others = wrt[0], wrt[1:]
        if self._name not in operand.extents:
            raise GlmInteractError(
                f"{operand.label} has no slope in the factor {self._name}. Make that a column of numbers first."
            )
        self._x, self._extent = values[self._name], operand.extents[self._name]
        self._noise = _SLOPE_NOISE if self._others else _VALUE_NOISE
        self._centre = derivative(operand, values, self._others)
        self._low, self._high = self._ends()

    def _ends(self) -> tuple[Array, Array]:
        x = self._x
        if self._extent.sd:
            low, high = self._extent.bounds
            return np.full(x.shape, low), np.full(x.shape, high)
        # Without data there is no range, but a log or a root may end at 0.
        return np.where(x > 0, x / 2, -np.inf), np.where(x < 0, x / 2, np.inf)

    def _first_step(self) -> Array:
        """Follow the variable's spread, or its size where it has none or a large product may round."""
        size, sd = np.abs(self._x), self._extent.sd
        share = self._noise**_STEP_POWER
        if not sd:
            step = share * np.maximum(size, 1)
        elif len(self._operand.inputs) > 1:
            step = np.minimum(share * np.maximum(size, sd), sd / 10)
        else:
            step = np.full(size.shape, share * sd)
        return np.maximum(step, _LEAST_STEP * np.spacing(size))

    def _estimate(self, rows: Array, step: Array) -> Array:
        """Differentiate the parabola through each point and two neighbours."""
        here, low, high = self._x[rows], self._low[rows], self._high[rows]
        first = np.where((here <= high) & (here + step > high), here - 2 * step, here + step)
        second = np.where((here >= low) & (here - step < low), here + 2 * step, here - step)
        points = {name: column[rows] for name, column in self._values.items()}

        def rise(there: Array) -> Array:
            return derivative(self._operand, points | {self._name: there}, self._others) - self._centre[:, rows]

        a, b = first - here, second - here
        return (rise(first) * (b / a) - rise(second) * (a / b)) / (b - a)

    def converge(self) -> Array:
        x, step = self._x, self._first_step()
        rows = np.arange(len(x))  # those whose estimates do not agree yet
        slopes = self._estimate(rows, step)
        falls = np.zeros(slopes.shape, np.int8)
        typical = np.abs(self._centre).mean()
        for _ in range(_MOST_STEPS):
            step /= _SHRINK
            if (x[rows] + step[rows] == x[rows]).any():
                break
            coarse, fine = slopes[:, rows], self._estimate(rows, step[rows])
            # Estimates of a zero slope, as of x^3 at 0, never agree: they keep falling with the step.
            falls[:, rows] = np.where(np.abs(fine) < np.abs(coarse) / 2, falls[:, rows] + 1, 0)
            is_zero = falls[:, rows] >= _FALLS_TO_ZERO
            coarse[is_zero] = fine[is_zero] = 0
            slopes[:, rows] = fine
            size = np.abs(fine).max(axis=0)
            # A value is rounded, and so is x, which moves the value by x times the slope.
            noise = _NOISE_MARGIN * self._noise / step[rows]
            of_value = noise * (np.abs(self._centre[:, rows]).max(axis=0) + typical)
            of_x = noise * np.abs(x[rows]) * size
            differs = np.abs(fine - coarse).max(axis=0) > _AGREEMENT * size + of_value + of_x
            # At a jump the estimates grow until their own size would excuse any difference.
            grows = size > 2 * np.abs(coarse).max(axis=0) + of_value
            rows = rows[differs | grows]
            if not len(rows):
                return slopes
        variable = self._operand.inputs[self._operand.names.index(self._name)]
        (place,) = variable.shown(x[rows[:1]])
        raise GlmInteractError(
            f"{self._operand.label} has no slope at {self._name} = {spell(place)}: it jumps or is vertical there. "
            "Choose other values with at=."
        )
