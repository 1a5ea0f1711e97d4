"""The `Fit` behind anything that the public functions accept."""

import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.fitting.estimation import assemble, solve_sample
from glminteract.fitting.families import read_family
from glminteract.fitting.sample import Sample
from glminteract.formula.spec import DesignSpec
from glminteract.models.foreign import reading
from glminteract.models.foreign.reconciling import adopt, is_sound, reconcile
from glminteract.models.model import Fit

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
    scale = reading.scale_of(result) if kind == "GLM" else None
    family = reading.family_of(result, kind, scale)
    design, sample, kept = reading.rows_of(result.model, kind, family)
    theirs = np.array(result.params, dtype=float)[: len(design.columns)]
    problem, solution = solve_sample(design, family, sample, theirs)
    if kind in reading.BEYOND_GLM:
        fit = assemble(design, problem, solution, sample)
        is_plain_nb2 = getattr(result.model, "loglike_method", "") == "nb2" and result.cov_type == "nonrobust"
        if is_plain_nb2 and (fit.faults or not is_sound(fit, result)):
            return _refit_negative_binomial(design, sample)
        return adopt(fit, result, theirs, kind)
    cov_type, clusters = reading.covariance_of(result, kept)
    dispersion = None if scale is None or str(scale).lower() == "x2" else float(result.scale)
    fit = assemble(design, problem, solution, sample, cov_type or "nonrobust", clusters, dispersion)
    if isinstance(scale, float):
        fit = replace(fit, covariance=replace(fit.covariance, df=np.inf))
    return reconcile(fit, result, theirs, cov_type)


def _refit_negative_binomial(design: DesignSpec, sample: Sample) -> Fit:
    fit = assemble(design, *solve_sample(design, read_family("negativebinomial"), sample), sample)
    note = "statsmodels' covariance of this fit is not sound, so these numbers are from a refit."
    return replace(fit, notes=[*fit.notes, note])
