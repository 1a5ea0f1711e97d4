"""The `Fit` behind anything that the public functions accept."""

import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.fitting.estimation import assemble, solve_sample
from glminteract.fitting.fit import Fit
from glminteract.fitting.foreign import reading
from glminteract.fitting.foreign.reconciling import adopt, reconcile

_ADAPTED: "weakref.WeakKeyDictionary[Any, Fit]" = weakref.WeakKeyDictionary()


def as_fit(result: Any) -> Fit:
    if isinstance(result, Fit):
        return result
    inner = getattr(result, "__dict__", {}).get("_results", result)
    if own := getattr(inner, "__dict__", {}).get("glminteract_fit"):
        return own
    kind = reading.kind_of(inner)
    if inner not in _ADAPTED:
        _ADAPTED[inner] = _adapt(inner, kind)
    return _ADAPTED[inner]


def _adapt(result: Any, kind: str) -> Fit:
    """Run our solver from the fit's own coefficients: one pass finds its rank, any separation, and any error."""
    family = reading.family_of(result, kind)
    design, sample, kept = reading.rows_of(result.model, kind, family)
    theirs = np.array(result.params, dtype=float)[: len(design.columns)]
    problem, solution = solve_sample(design, family, sample, theirs)
    if kind in reading.BEYOND_GLM:
        return adopt(assemble(design, problem, solution, sample), result, theirs, kind)
    cov_type, clusters = reading.covariance_of(result, kept)
    scale = getattr(result.model, "scaletype", None)
    dispersion = None if scale is None or str(scale).lower() == "x2" else float(result.scale)
    fit = assemble(design, problem, solution, sample, cov_type or "nonrobust", clusters, dispersion)
    if isinstance(scale, float):
        fit = replace(fit, covariance=replace(fit.covariance, df=np.inf))
    return reconcile(fit, result, theirs, cov_type)
