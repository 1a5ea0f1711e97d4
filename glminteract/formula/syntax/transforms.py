"""The functions of a formula that learn from the training rows: splines, polynomials, scales, bins and scores.

Each takes `_state`, a dict that is empty at the first call and that it fills. `_counts` then says how many
observations each row stands for, or is None if each is one.
"""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from scipy.interpolate import BSpline

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, check_flags
from glminteract.formula.syntax.duals import Dual, plain, through
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.syntax.summaries import Counts, for_extremes, for_moments, quantiles_within
from glminteract.formula.values.dates import Clock, clock_of, in_days, is_date_text
from glminteract.formula.values.levels import spelled_number
from glminteract.formula.values.oddities import refuse_false_ranks
from glminteract.limits import check_limit

_MOST_DEGREE = 50  # of poly, whose recurrence in three terms loses every digit soon after
_FIRST_LOOK = 1000  # rows, which nearly always hold enough different values


def _numbers(x: Any) -> Any:
    """Read the variable of a transform. A date is its number of days."""
    if isinstance(x, Factor) or (isinstance(x, pd.Series) and isinstance(x.dtype, pd.CategoricalDtype)):
        raise TypeError("it needs numbers")
    return x if isinstance(x, Dual) else np.asarray(in_days(x), dtype=float)


def _places(values: Any, x: Any) -> Array:
    """Read knots, which are dates if the variable `x` is."""
    clock = clock_of(x)
    places = np.atleast_1d(values)
    if clock is None or places.dtype.kind in "iuf":
        return places.astype(float)
    return clock.days(pd.Series(list(places), dtype=object), "A knot")


def _knots(variable: Any, counts: Counts, number: int, knots: Any, bounds: Any) -> Array:
    """Return a spline's ends with the knots between them, at quantiles unless they are given."""
    x = _numbers(variable)
    extremes = for_extremes(x, counts)
    low, high = np.nanmin(extremes), np.nanmax(extremes)
    if bounds[0] is not None:
        (low,) = _places(bounds[0], variable)
    if bounds[1] is not None:
        (high,) = _places(bounds[1], variable)
    if number < 0 or low >= high:
        raise GlmInteractError("A spline needs a larger df and a variable that varies.")
    check_limit("columns", number, "This spline", "Use a smaller df.")
    if knots is not None:
        return np.sort([low, high, *_places(knots, variable)])
    return np.sort([low, high, *quantiles_within(x, counts, np.linspace(0, 1, number + 2)[1:-1], low, high)])


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: Any = None,
    upper_bound: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: Any,
    _counts: Counts,
) -> Any:
    """Evaluate a B-spline basis, with R's or patsy's options, by scipy: five times formulaic's speed."""
    check_flags(intercept=intercept, include_intercept=include_intercept)
    dropped = 0 if intercept or include_intercept else 1
    if not _state:
        bounds = (lower_bound, upper_bound) if Boundary_knots is None else Boundary_knots
        number = 0 if df is None else df - degree - 1 + dropped
        _state["knots"] = _knots(x, _counts, number, knots, bounds)
    numbers, ends = _numbers(x), _state["knots"][[0, -1]]
    for value in (plain(numbers).min(), plain(numbers).max()):
        if value < ends[0] or value > ends[1]:
            shown = _spelled([value, *ends], clock_of(x))
            raise GlmInteractError(
                f"{shown[0]} is outside the spline's range, {shown[1]} to {shown[2]}. "
                "Stay within it, or use ns(), which continues as a line."
            )
    if degree < 2 and isinstance(numbers, Dual) and np.isin(plain(numbers), _state["knots"][1:-1]).any():
        raise ValueError("a point is on a kink")
    padded = np.pad(_state["knots"], degree, mode="edge")
    return through(BSpline(padded, np.eye(len(padded) - degree - 1)[:, dropped:], degree), numbers)


def _spelled(days: list[float], clock: Clock | None) -> list[str]:
    if clock is None:
        return [f"{value:.12g}" for value in days]
    return [str(date) for date in clock.dates(np.array(days))]


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = (None, None),
    *,
    _state: Any,
    _counts: Counts,
) -> Any:
    """Evaluate R's natural cubic spline basis: B-splines with no curvature at the ends, linear beyond them."""
    check_flags(intercept=intercept)
    if not _state:
        number = 0 if df is None else df - 1 - intercept
        _state["knots"] = _knots(x, _counts, number, knots, Boundary_knots)
    ends, padded = _state["knots"][[0, -1]], np.pad(_state["knots"], 3, mode="edge")
    dropped = 0 if intercept else 1
    columns = np.eye(len(padded) - 4)[:, dropped:]
    curvature = BSpline(padded, columns, 3)(ends, nu=2)
    straight_ends = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    spline = BSpline(padded, columns @ straight_ends, 3)

    def basis(points: Array, order: int) -> Array:
        inside = np.clip(points, *ends)
        beyond = (points - inside)[:, None]
        if order == 0:
            return spline(inside) + beyond * spline(ends, nu=1)[(points > ends[1]).astype(np.intp)]
        if order == 1:
            return spline(inside, nu=1)
        return spline(inside, nu=order) * (beyond == 0)

    return through(basis, _numbers(x))


def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: Any, _counts: Counts) -> Any:
    """Evaluate R's polynomials, which are orthonormal over the training rows.

    Each is x times the one before, less its parts along the two before; it has none along the others.
    """
    if not isinstance(degree, Real) or degree not in range(1, _MOST_DEGREE + 1):
        raise GlmInteractError(f"poly takes one variable and a degree from 1 to {_MOST_DEGREE}. Or use ns(x, df).")
    check_flags(raw=raw)
    x, powers = _numbers(x), range(1, int(degree) + 1)
    if raw:
        return np.column_stack([x**power for power in powers])
    if not _state:
        _state.update(_recurrence(*for_moments(x, _counts, len(powers)), len(powers)))
    x = x - _state["origin"]
    columns, length = [0.0, _state["size"] ** -0.5], 0.0
    for power in powers:
        before, last = columns[-2:]
        centre, next_length = _state[power]
        columns.append(((x - centre) * last - length * before) / next_length)
        length = next_length
    matrix = np.column_stack(columns[2:])
    if isinstance(x, Dual):
        return matrix
    return FactorValues(matrix, column_names=tuple(map(str, powers)))


def _recurrence(x: Array, counts: Array | None, degree: int) -> dict[Any, Any]:
    """Learn the origin and the size of `poly`, and the centre and the length of each power."""
    if len(pd.unique(x[:_FIRST_LOOK])) <= degree and len(pd.unique(x)) <= degree:
        raise GlmInteractError(f"A polynomial of degree {degree} needs more than {degree} different values.")
    if counts is None:
        counts = np.ones(x.shape)
    state: dict[Any, Any] = {"origin": np.average(x, weights=counts), "size": counts.sum()}
    x = x - state["origin"]
    before, last, length = 0.0, state["size"] ** -0.5, 0.0
    for power in range(1, degree + 1):
        centre = counts @ (x * last**2)
        following = (x - centre) * last - length * before
        length = np.sqrt(counts @ following**2)
        state[power] = centre, length
        before, last = last, following / length
    return state


def scale(x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: Any, _counts: Counts) -> Any:
    """Subtract the mean and divide by the SD, as R does. Either may be turned off, or given as a number."""
    x = _numbers(x)
    if not _state and (center is True or scale is True):
        values, counts = for_moments(x, _counts, 1)
        if center is True:
            center = _state["mean"] = np.average(values, axis=0, weights=counts)
        if scale is True:
            size = len(values) if counts is None else counts.sum()
            mean_square = np.average((values - center) ** 2, axis=0, weights=counts)
            _state["sd"] = np.sqrt(mean_square * size / (size - ddof))
    centred = x - _state.get("mean", center)
    return centred if scale is False else centred / _state.get("sd", scale)


def center(x: Any, **learning: Any) -> Any:
    return scale(x, scale=False, **learning)


def standardize(x: Any, center: Any = True, rescale: Any = True, ddof: float = 0, **learning: Any) -> Any:
    return scale(x, center, rescale, ddof, **learning)


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    *,
    _state: Any,
    _counts: Counts,
) -> Any:
    """Bin numbers as R does. Breaks that come from the training rows' range are kept."""
    check_flags(include_lowest=include_lowest, right=right)
    clock = clock_of(x)
    if clock is not None and np.ndim(breaks):
        breaks = pd.Index(clock.dates(_places(breaks, x)))
    if include_lowest and not right and np.ndim(breaks):  # R then includes the highest break
        x = x.mask(x == max(breaks), sorted(breaks)[-2])
    include_lowest = include_lowest and right
    if not np.ndim(breaks) and not _state:
        _state["breaks"] = pd.cut(for_extremes(x, _counts), breaks, right, retbins=True)[1]
    binned = pd.cut(x, _state.get("breaks", breaks), right, labels, include_lowest=include_lowest)
    if labels is False:
        return binned + 1
    return binned.cat.rename_categories(str)


def as_numeric(x: Any, *, _state: Any, **_: Any) -> Any:
    """Number the levels from 1. Outside ``factor()``, levels that spell numbers or dates are read as those."""
    if isinstance(x, Factor):
        levels = x.values.categories
        places = _state.setdefault("places", pd.Series(x.places or range(len(levels)), levels))
        return places.reindex(levels).to_numpy()[x.values.codes] + 1.0
    if isinstance(x, pd.Series) and isinstance(x.dtype, pd.CategoricalDtype):
        return np.append(_scores(x.array), np.nan)[x.array.codes]
    return _numbers(x)


def _scores(factor: pd.Categorical) -> Array:
    """Give each level its number. Ranks stand in only for words: for numbers or dates they would be wrong."""
    levels = factor.categories.tolist()
    numbers = [spelled_number(level) for level in levels]
    if None not in numbers or factor.categories.inferred_type == "boolean":
        return np.array(levels, dtype=float)
    if all(is_date_text(level) or clock_of(level) for level in levels):
        return np.asarray(in_days(as_date(pd.Series(levels))))
    refuse_false_ranks(factor)
    return np.arange(1.0, len(levels) + 1)


def as_integer(x: Any, **learning: Any) -> Any:
    return np.trunc(as_numeric(x, **learning))


def as_date(x: Any) -> Any:
    """Read text that spells dates, year first."""
    if isinstance(x, Dual) or clock_of(x) is not None:
        return x
    dates = Clock().dates(Clock().days(pd.Series(x), "as.Date"))
    return dates if np.ndim(x) else dates[0]


LEARNERS = (bs, ns, poly, scale, center, standardize, cut, as_numeric, as_integer)
