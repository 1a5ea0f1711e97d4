"""The functions and constants that a formula may use without importing them."""

from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import patsy
from formulaic import transforms
from formulaic.transforms import stateful_transform
from scipy.interpolate import BSpline

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.codings import C, Factor, contr, factor, relevel
from glminteract.limits import check_limit

_MOST_DEGREE = 50


def _knots(x: Array, count: int, knots: Any, bounds: Any) -> Array:
    """Return a spline's ends with the knots between them, at quantiles unless they are given."""
    ends = [x.min() if bounds[0] is None else bounds[0], x.max() if bounds[1] is None else bounds[1]]
    if count < 0 or ends[0] >= ends[1]:
        raise GlmInteractError("A spline needs a larger df and a variable that varies.")
    check_limit("columns", count, "This spline", "Use a smaller df.")
    if knots is None:
        knots = np.quantile(x[(x >= ends[0]) & (x <= ends[1])], np.linspace(0, 1, count + 2)[1:-1])
    return np.sort(np.concatenate([ends, np.atleast_1d(knots)]))


@stateful_transform
def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    _state: Any = None,
) -> Array:
    """Evaluate a B-spline basis, with R's or patsy's options, by scipy: five times formulaic's speed."""
    x, dropped = np.asarray(x, dtype=float), not (intercept or include_intercept)
    if not _state:
        bounds = (lower_bound, upper_bound) if Boundary_knots is None else Boundary_knots
        _state["knots"] = _knots(x, 0 if df is None else df - degree - 1 + dropped, knots, bounds)
    low, high = _state["knots"][[0, -1]]
    if x.min() < low or x.max() > high:
        value = x.min() if x.min() < low else x.max()
        raise GlmInteractError(
            f"{value:.12g} is outside the spline's range, {low:.12g} to {high:.12g}. "
            "Stay within it, or use ns(), which continues as a line."
        )
    padded = np.pad(_state["knots"], degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, int(dropped) :], degree)(x)


@stateful_transform
def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = (None, None),
    _state: Any = None,
) -> Array:
    """Evaluate R's natural cubic spline basis: B-splines with no curvature at the ends, linear beyond them."""
    x = np.asarray(x, dtype=float)
    if not _state:
        _state["knots"] = _knots(x, 0 if df is None else df - 1 - intercept, knots, Boundary_knots)
    ends, padded = _state["knots"][[0, -1]], np.pad(_state["knots"], 3, mode="edge")
    columns = np.eye(len(padded) - 4)[:, int(not intercept) :]
    curvature = BSpline(padded, columns, 3)(ends, nu=2)
    spline = BSpline(padded, columns @ np.linalg.qr(curvature.T, mode="complete")[0][:, 2:], 3)
    inside = np.clip(x, *ends)
    return spline(inside) + (x - inside)[:, None] * spline(ends, nu=1)[(x > ends[1]).astype(np.intp)]


@stateful_transform
def poly(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    if not isinstance(degree, Real) or not 1 <= degree <= _MOST_DEGREE:
        raise GlmInteractError(f"poly takes one variable and a degree from 1 to {_MOST_DEGREE}. Or use ns(x, df).")
    return transforms.poly(x, degree, raw, _state=_state)


@stateful_transform
def cut(
    x: Any, breaks: Any, labels: Any = None, include_lowest: bool = False, right: bool = True, _state: Any = None
) -> Any:
    """Bin numbers as R does, keeping the training rows' breaks."""
    bins = _state.get("breaks", breaks)
    if include_lowest and not right and np.ndim(breaks):  # R then includes the highest break
        x = x.mask(x == max(breaks), np.nextafter(max(breaks), -np.inf))
    binned, _state["breaks"] = pd.cut(x, bins, right, labels, retbins=True, include_lowest=include_lowest and right)
    return binned + 1 if labels is False else binned.cat.rename_categories(str)


@stateful_transform
def as_numeric(x: Any, _state: Any = None) -> Array:
    """Number the levels from 1. Outside ``factor()``, levels that spell numbers are read as those numbers."""
    if isinstance(x, Factor):
        levels = x.values.categories
        places = _state.setdefault("places", pd.Series(x.places or range(len(levels)), levels))
        return places.reindex(levels).to_numpy()[x.values.codes] + 1.0
    if not isinstance(x.dtype, pd.CategoricalDtype):
        return np.asarray(x, dtype=float)
    spelled = np.asarray(pd.to_numeric(x.cat.categories.astype(str), errors="coerce"), dtype=float)
    return x.cat.codes.to_numpy() + 1.0 if np.isnan(spelled).any() else spelled[x.cat.codes]


@stateful_transform
def as_integer(x: Any, _state: Any = None) -> Array:
    return np.trunc(as_numeric(x, _state=_state))


def _across(function: np.ufunc, *columns: Any) -> Any:
    """Take any number of columns: numpy would write its result into the third."""
    return reduce(function, columns)


def _columns(*columns: Any) -> Array:
    return np.column_stack(columns)


def _vector(*values: Any) -> Array:
    return np.array(values)


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


# These give a formula its structure, so the caller's names never replace them.
KEYWORDS: dict[str, Any] = {
    "C": C,
    "factor": factor,
    "as_factor": factor,
    **dict.fromkeys(("ordered", "as_ordered"), partial(factor, ordered=True)),
    "relevel": relevel,
    "contr": contr,
    "I": transforms.identity,
    "cbind": _columns,
    "is_in": np.isin,
}

FACTOR_CALLS = ("C", "factor", "as_factor", "ordered", "as_ordered", "relevel")

DEFAULTS: dict[str, Any] = {
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{name: transforms.TRANSFORMS[name] for name in ("scale", "center", "standardize", "cr", "cc")},
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sign", "floor", "round", "mean", "median", "pi")},
    "np": np,
    "pd": pd,
    "log": _log,
    "bs": bs,
    "ns": ns,
    "poly": poly,
    "cut": cut,
    "as_numeric": as_numeric,
    "as_integer": as_integer,
    "is_na": pd.isna,
    "ceiling": np.ceil,
    "c": _vector,
    "quantile": lambda x, probs=(0, 0.25, 0.5, 0.75, 1): np.quantile(x, probs),
    "sd": partial(np.std, ddof=1),
    "ifelse": np.where,
    "pmin": partial(_across, np.minimum),
    "pmax": partial(_across, np.maximum),
    "TRUE": True,
    "FALSE": False,
    "Inf": np.inf,
}
