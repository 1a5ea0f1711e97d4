"""The ways in which one column may be computed from others, and the proof that it is.

A relation holds if, in every row, it is as close as the rounding of the columns allows. It must also be too good
for chance. Any two values lie on a line, so a form with fitted constants needs several values to spare; a form
without any, such as a plain square, is believed on three.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glminteract.arrays import Array, regress
from glminteract.diagnostics.relations.columns import RoundedColumn

# Residuals, in units of their bound from rounding. Uniform rounding has a root mean square of 0.58 at most.
_TYPICAL = 0.75
_LARGEST = 2.0  # above 1, since fitted constants carry some error too
# The values to spare must agree to this many digits in all, so that thousands of trials find no coincidence.
_CONVINCING_DIGITS = 8
_MOST_DIGITS = 3  # that one value counts for: small whole numbers agree exactly by chance
_HIGHEST_POWER = 4  # a higher one is all in its largest value, and so proves little
_SPLINE_WINDOWS = 8  # the fewest runs of five values that show a curve to be piecewise cubic
_CUBIC_SHARE = 0.75  # of those runs: the others may each hold a knot


@dataclass(frozen=True)
class Form:
    """A function of one or two columns. In the texts, {0} and {1} stand for their labels."""

    phrase: str
    term: str
    columns: Callable[..., list[Array]]
    is_fitted: bool = False  # if so, the function is any constant plus any combination of the columns


def _centred(x: Array) -> Array:
    return x - x.mean()


def _polynomial(degree: int, name: str) -> Form:
    def powers(x: Array) -> list[Array]:
        return list(np.vander(_centred(x), degree + 1).T[:-1])

    return Form(f"a {name} in {{0}}", f"poly({{0}}, {degree})", powers, is_fitted=True)


def _rescaled(form: Form) -> Form:
    return Form(f"{form.phrase}, rescaled", form.term, form.columns, is_fitted=True)


_CURVES = [
    Form("{0} squared", "I({0}^2)", lambda x: [x**2]),
    Form("{0} cubed", "I({0}^3)", lambda x: [x**3]),
    Form("{0} to the power 4", "I({0}^4)", lambda x: [x**4]),
    Form("the log of {0}", "log({0})", lambda x: [np.log(x)]),
    Form("the log of 1 + {0}", "log1p({0})", lambda x: [np.log1p(x)]),
    Form("the square root of {0}", "sqrt({0})", lambda x: [np.sqrt(x)]),
    Form("the exponential of {0}", "exp({0})", lambda x: [np.exp(x)]),
    Form("the reciprocal of {0}", "I(1 / {0})", lambda x: [1 / x]),
]
COPY = Form("{0}", "{0}", lambda x: [x])
LINE = Form("{0}, rescaled", "{0}", lambda x: [x], is_fitted=True)
PLAIN_CURVES = [
    *_CURVES,
    Form("the log of {0} to base 10", "log10({0})", lambda x: [np.log10(x)]),
    Form("the log of {0} to base 2", "log2({0})", lambda x: [np.log2(x)]),
    Form("{0}, centred and squared", "I(center({0})^2)", lambda x: [_centred(x) ** 2]),
]
FITTED_CURVES = [_rescaled(form) for form in _CURVES]
POLYNOMIALS = [_polynomial(2, "quadratic"), _polynomial(3, "cubic"), _polynomial(4, "quartic")]

SUM = Form("a weighted sum of {0} and {1}", "{0} + {1}", lambda x, z: [x, z], is_fitted=True)
_RATIO = Form("{0} divided by {1}", "I({0} / {1})", lambda x, z: [x / z])
PLAIN_PRODUCTS = [
    Form("{0} times {1}", "{0}:{1}", lambda x, z: [x * z]),
    _RATIO,
    Form("{0} times {1}, both centred", "center({0}):center({1})", lambda x, z: [_centred(x) * _centred(z)]),
    Form("{0}, centred, times {1}", "center({0}):{1}", lambda x, z: [_centred(x) * z]),
]
FITTED_PRODUCTS = [
    _rescaled(_RATIO),
    Form("{0} times {1}, rescaled", "{0} * {1}", lambda x, z: [x, z, _centred(x) * _centred(z)], is_fitted=True),
]


def power_law(target: RoundedColumn, x: RoundedColumn) -> list[Form]:
    """Return the power of x, to two decimals, that the logs suggest, if there is one to try."""
    positive = (target.values > 0) & (x.values > 0)
    logs = np.log(x.values[positive])
    if not len(logs) or np.ptp(logs) == 0:
        return []
    logs = _centred(logs)
    power = round(logs @ np.log(target.values[positive]) / (logs @ logs), 2)
    if abs(power) > _HIGHEST_POWER:
        return []
    return [Form(f"{{0}} to the power {power:g}", f"I({{0}}^{power:g})", lambda x: [x**power], is_fitted=True)]


def misfit(form: Form, target: RoundedColumn, inputs: Sequence[RoundedColumn], slack: float = 1) -> float | None:
    """Return the largest residual as a share of the target's spread, or None if rounding cannot explain them."""
    given = [column.values for column in inputs]
    with np.errstate(all="ignore"):
        columns = np.array(form.columns(*given))
        # How each input's rounding moves the columns.
        shifts = []
        for place, column in enumerate(inputs):
            moved = list(given)
            moved[place] = column.nudged
            shifts.append(np.array(form.columns(*moved)) - columns)
        if not np.isfinite(np.square([columns, *shifts]).sum()):
            return None
    weights, constant = np.ones(1), 0.0
    allowed = target.error
    for _ in range(2):  # the allowance depends on the weights, and their fit on the allowance
        if form.is_fitted:
            constant, weights = _least_squares(columns, target.values, allowed)
        allowed = target.error + sum(np.abs(weights @ shift) for shift in shifts)
    residuals = np.abs(target.values - constant - weights @ columns)
    ratios = residuals / (slack * allowed)
    if ratios.max() > _LARGEST or np.mean(ratios**2) > _TYPICAL**2:
        return None
    return float((residuals / target.reach).max())


def _least_squares(columns: Array, values: Array, errors: Array) -> tuple[float, Array]:
    """Return the constant and the columns' weights that come closest to values with these errors."""
    precision = (errors.min() / errors) ** 2
    centres, level = np.average(columns, axis=1, weights=precision), np.average(values, weights=precision)
    design = (columns - centres[:, None]) / errors
    weights = regress(design.T, ((values - level) / errors)[:, None])[:, 0]
    return float(level - weights @ centres), weights


def holds(form: Form, target: RoundedColumn, inputs: Sequence[RoundedColumn]) -> bool:
    """Tell whether the target is this function of the inputs in every row, beyond coincidence."""
    if not form.is_fitted:
        return misfit(form, target, inputs) is not None
    with np.errstate(all="ignore"):
        n_constants = 1 + len(form.columns(*(column.values[:1] for column in inputs)))
    # A product can be zero at many values of its inputs, which prove nothing.
    witness = inputs[0] if len(inputs) == 1 else target
    spare = witness.n_distinct - n_constants
    if spare * _MOST_DIGITS < _CONVINCING_DIGITS or target.n_distinct < 3:
        return False
    share = misfit(form, target, inputs)
    return share is not None and share <= 10 ** (-_CONVINCING_DIGITS / spare)


def is_piecewise_cubic(target: RoundedColumn, x: RoundedColumn) -> bool:
    """Tell whether the target is a spline in x: one value at each x, and most runs of five on a cubic."""
    if x.n_distinct < _SPLINE_WINDOWS + 4:
        return False
    order = np.lexsort((target.values, x.values))
    at, values = x.values[order], target.values[order]
    steepest = 3 * np.ptp(values) / np.ptp(at)  # as a cubic is at its end
    allowed = (target.error + steepest * x.error)[order]
    is_new = np.diff(at, prepend=-np.inf) > 0
    if (np.diff(values, prepend=values[0]) > 2 * allowed)[~is_new].any():
        return False
    places, heights, errors = (sliding_window_view(each[is_new], 5) for each in (at, values, allowed))
    gaps = (places[:, :, None] - places[:, None, :]) / np.ptp(at) + np.eye(5)
    weights = 1 / gaps.prod(axis=2)  # of the fourth divided difference, which is zero on a cubic
    is_cubic = np.abs((weights * heights).sum(axis=1)) <= (np.abs(weights) * errors).sum(axis=1)
    return bool(is_cubic.sum() >= max(_SPLINE_WINDOWS, _CUBIC_SHARE * len(is_cubic)))
