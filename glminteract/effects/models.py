"""Accept any kind of fit with the user's overrides, and describe it for display."""

from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.effects.description import Model
from glminteract.errors import GlmInteractError, is_number
from glminteract.inference.covariance import Covariance, read_covariance
from glminteract.models.adapters import as_fit
from glminteract.models.model import Fit


def read_fit(result: Any, df: float | None = None, cov: Any = None) -> Fit:
    """Return the fit, with another covariance or other df for its reference distribution if they are given."""
    fit = as_fit(result)
    if cov is not None:
        if fit.many:
            raise GlmInteractError("Each of many responses has its own covariance, so cov= does not apply.")
        fit = replace(
            fit,
            covariance=Covariance(
                read_covariance(cov, fit.design.columns),
                "as given by cov=",
                fit.covariance.df,
                fit.covariance.model_root,
            ),
        )
    if df is not None:
        if not (df > 0 if is_number(df) else isinstance(df, float) and df == np.inf):
            raise GlmInteractError(f"df must be a number above 0 (inf for the normal), not {df!r}.")
        fit = replace(fit, covariance=replace(fit.covariance, df=float(df)))
    return fit


def check_level(level: Any) -> float:
    if not is_number(level) or not 0 < level < 1:
        raise GlmInteractError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def describe(fit: Fit) -> Model:
    df = fit.covariance.df
    event, family = fit.sample.event if fit.sample else None, fit.family
    shared_df = float(np.max(df)) if np.min(df) == np.max(df) else None
    return Model(
        fit.response, event, family.name, family.link.name, fit.covariance.label, shared_df, fit.many is not None
    )
