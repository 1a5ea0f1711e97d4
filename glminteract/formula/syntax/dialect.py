"""The functions and constants that a formula may use without importing them."""

from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy
from formulaic.transforms import TRANSFORMS, identity

from glminteract.arrays import Array
from glminteract.formula.syntax import summaries, transforms
from glminteract.formula.syntax.arithmetic import as_number, beside
from glminteract.formula.syntax.codings import contr
from glminteract.formula.syntax.factors import C, factor, relevel
from glminteract.formula.values.dates import in_days


def _across(function: np.ufunc, *columns: Any) -> Any:
    """Take any number of columns: numpy would write its result into the third."""
    return reduce(lambda left, right: function(beside(left, right), beside(right, left)), columns)


def _ifelse(condition: Any, yes: Any, no: Any) -> Any:
    if np.asarray(condition).dtype.kind in "OU" and pd.api.types.infer_dtype(np.ravel(condition)) == "string":
        raise TypeError("its condition is text")
    return np.where(condition, in_days(yes), in_days(no))


def _columns(*columns: Any) -> Array:
    return np.column_stack(columns)


def _vector(*values: Any) -> Array:
    has_text = any(isinstance(value, str) for value in values)
    return np.array(values, dtype=object if has_text else None)


def _log(x: Any, base: float | None = None) -> Any:
    logarithm = np.log(as_number(x))
    return logarithm if base is None else logarithm / np.log(base)


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> Any:
    return np.quantile(x, probs)


def _sd(x: Any) -> Any:
    return np.std(x, ddof=1)


# These give a formula its structure, so the caller's names never replace them.
KEYWORDS: dict[str, Any] = {
    "C": C,
    "factor": factor,
    "as_factor": factor,
    "ordered": partial(factor, ordered=True),
    "as_ordered": partial(factor, ordered=True),
    "relevel": relevel,
    "contr": contr,
    "I": identity,
    "cbind": _columns,
}

FACTOR_CALLS = ("C", "factor", "as_factor", "ordered", "as_ordered", "relevel")

# The functions whose result depends on how many observations each row stands for.
SUMMARIES = (*summaries.FUNCTIONS, _quantile, _sd)

DEFAULTS: dict[str, Any] = {
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sign", "floor", "round", "mean", "median", "pi")},
    **{function.__name__: function for function in transforms.LEARNERS},
    "np": np,
    "pd": pd,
    "cr": TRANSFORMS["cr"],
    "cc": TRANSFORMS["cc"],
    "log": _log,
    "as_Date": transforms.as_date,
    "is_na": pd.isna,
    "ceiling": np.ceil,
    "c": _vector,
    "quantile": _quantile,
    "sd": _sd,
    "ifelse": _ifelse,
    "pmin": partial(_across, np.minimum),
    "pmax": partial(_across, np.maximum),
    "TRUE": True,
    "FALSE": False,
    "Inf": np.inf,
}

# The functions that take the rows' counts, or need none. formulaic's splines would place their knots without them.
COUNTED = (*KEYWORDS.values(), *(each for name, each in DEFAULTS.items() if name not in ("cr", "cc")))
