"""Derivatives of numeric operands with respect to the raw variables, through any transform."""

from collections.abc import Mapping

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.operands import NumberOperand

# The relative error to allow for in a derivative that came from differences.
PRECISION = 1e-7


def derivative(operand: NumberOperand, values: Mapping[str, Array], wrt: tuple[str, ...]) -> Array:
    """Differentiate an operand once by each of its inputs in `wrt`.

    Each point's step shrinks until two estimates agree, so ``log(x + 1)`` is right at 0 however wide x is.
    Steps stay inside the training range, where a spline ends.
    """
    if not wrt:
        return operand.at(values)
    if operand.expression.is_column:
        return np.ones((1,) * (values[wrt[0]].ndim + 1))
    by, extent = wrt[0], operand.extents[wrt[0]]
    arrays = np.broadcast_arrays(*(values[name] for name in operand.names))
    flat = {name: array.ravel() for name, array in zip(operand.names, arrays, strict=True)}
    x, noise = flat[by], 1e-15 if len(wrt) == 1 else 1e-10
    # The first step follows the variable's spread. It grows with the value where there is none, and where a
    # second difference may magnify the rounding of a large product.
    reach = np.abs(x) if len(operand.inputs) > 1 or not extent.sd else 0
    step = np.minimum(noise**0.27 * np.maximum(reach, extent.sd or 1), extent.sd / 10 or np.inf)
    step = np.maximum(step, 1e3 * np.spacing(np.abs(x)))
    # Without data there is no range, but a log or a root may end at 0.
    ends = extent.bounds if extent.sd else (np.where(x > 0, x / 2, -np.inf), np.where(x < 0, x / 2, np.inf))
    lows, highs = (np.broadcast_to(end, x.shape) for end in ends)
    centre = derivative(operand, flat, wrt[1:])

    def estimate(rows: Array | slice, step: Array) -> Array:
        """Differentiate the parabola through each point and two neighbours."""
        here, low, high = x[rows], lows[rows], highs[rows]
        first = np.where((here <= high) & (here + step > high), here - 2 * step, here + step)
        second = np.where((here >= low) & (here - step < low), here + 2 * step, here - step)
        others = {name: column[rows] for name, column in flat.items()}
        rises = [derivative(operand, others | {by: there}, wrt[1:]) - centre[:, rows] for there in (first, second)]
        a, b = first - here, second - here
        return (rises[0] * (b / a) - rises[1] * (a / b)) / (b - a)

    result = estimate(slice(None), step)
    rows, falls = np.arange(len(x)), np.zeros(result.shape, np.int8)
    for _ in range(13):
        step /= 8
        if (x[rows] + step[rows] == x[rows]).any():
            break
        coarse, fine = result[:, rows], estimate(rows, step[rows])
        # Estimates of a zero slope, as of x^3 at 0, never agree: they keep falling with the step.
        falls[:, rows] = (falls[:, rows] + 1) * (np.abs(fine) < np.abs(coarse) / 2)
        coarse, fine = (np.where(falls[:, rows] < 4, each, 0) for each in (coarse, fine))
        result[:, rows] = fine
        size = np.abs(fine).max(axis=0)
        magnitude = np.abs(centre[:, rows]).max(axis=0) + np.abs(x[rows]) * size + np.abs(centre).mean()
        rounding = 20 * noise * magnitude / step[rows]
        rows = rows[np.abs(fine - coarse).max(axis=0) > 1e-6 * size + rounding]
        if not len(rows):
            return result.reshape(len(result), *arrays[0].shape)
    raise GlmInteractError(
        f"{operand.label} has no slope at {by} = {x[rows[0]]:.12g}: it jumps or is vertical there. "
        "Choose other values with at=."
    )
