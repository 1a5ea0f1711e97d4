"""For a model that our solver fits too: keep statsmodels' numbers where they are sound, and say where ours are used."""

from dataclasses import replace

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import RegressionResults

from glminteract.errors import GlmInteractError, warn
from glminteract.inference.automatic import likelihood_inferences
from glminteract.inference.covariance import square_root
from glminteract.inference.sandwich import COV_TYPES
from glminteract.models.foreign.adopting import (
    FIXED_SCALE,
    NEAR_MAXIMUM,
    adopted_covariance,
    covariance_of,
    is_regular,
    result_df,
)
from glminteract.models.foreign.dispatch import registered_class
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.refitting import Refit
from glminteract.models.glm import glm_model
from glminteract.models.model import Model

_SAME_DISPERSION = 1e-4  # two solvers that have converged agree on Pearson's statistic far more closely


def reconcile(own: Refit, dispersion: float | None = None, *, is_known: bool = False) -> Model:
    """Return the model of a GLM. Without a `dispersion`, it has its family's or Pearson's.

    A dispersion that `is_known` was not estimated, so tests are normal.
    """
    result = own.result
    cov_type, clusters = _read_cov_type(own)
    model = glm_model(own.fit, cov_type or "nonrobust", clusters, dispersion)
    model = replace(model, notes=[*model.notes, *own.notes])
    is_short = not own.fit.solution.separation and _missed_the_maximum(own, model.dispersion)
    if is_short and type(result.model) is not registered_class(result.model):
        raise GlmInteractError(
            f"The estimates of this {type(result.model).__name__} do not maximize the likelihood of its parent class, "
            "so it has not converged or is another model. Add its class with gi.as_model.register, or use gi.glm."
        )
    if cov_type is None:
        return _with_their_covariance(model, own, is_short=is_short)
    if is_short:
        note = (
            "statsmodels did not find this model's maximum (a large offset or slow convergence does that), "
            "so its own summary is wrong. These numbers are from a refit; use gi.glm."
        )
        warn(note)
        model = replace(model, notes=[*model.notes, note])
    model = _with_their_options(model, own, is_known=is_known)
    model = _with_their_numbers(model, own, cov_type, is_plain=is_regular(own.fit) and not is_short)
    if cov_type != "nonrobust":
        return model
    return replace(model, inferences=likelihood_inferences(own.fit, covariance_of(model), dispersion))


def _read_cov_type(own: Refit) -> tuple[str | None, dict[str, pd.Categorical]]:
    """Return the covariance's type and clusters as `glm_model` takes them; None if only statsmodels has it."""
    name = own.result.cov_type.lower()
    if name in FIXED_SCALE:
        return "nonrobust", {}
    if name in ("cluster", "cluster-jk", "cluster-crv3"):
        if not own.result.cov_kwds["use_correction"]:
            name = "HC0"
        return name, _read_clusters(own)
    for known in COV_TYPES:
        if name == known.lower():
            return known, {}
    return None, {}


def _read_clusters(own: Refit) -> dict[str, pd.Categorical]:
    columns = np.asarray(own.result.cov_kwds["groups"]).reshape(len(own.result.model.endog), -1)[own.kept].T
    roles = ("groups", "second groups")
    return {role: read_groups(column) for role, column in zip(roles, columns, strict=False)}


def _missed_the_maximum(own: Refit, dispersion: float) -> bool:
    fit, solution = own.fit, own.fit.solution
    if not np.isfinite(own.coefficients).all():
        return True
    size = fit.sample.size
    if fit.sample.freq_weights is None:
        size = len(own.result.model.endog)  # statsmodels counts rows of weight 0
    if round(size - own.result.df_resid) < solution.basis.rank:  # it took a real column for rounding error
        return True
    if solution.iterations == 1 and fit.family.link.name != "identity":
        return False
    problem = solution.problem
    eta = problem.predictor(problem.cells.matrix(fit.rows.design.blocks), own.coefficients)
    return problem.deviance(eta) - solution.deviance > NEAR_MAXIMUM * dispersion


def _with_their_covariance(model: Model, own: Refit, *, is_short: bool) -> Model:
    """Take a covariance that only statsmodels has, such as HAC."""
    if is_short or own.fit.solution.separation:
        raise GlmInteractError(
            f"The fit is separated or has not converged, so its {own.result.cov_type} covariance is not valid. "
            "Use gi.glm, with cluster= or an HC cov_type."
        )
    uses_t = own.result.use_t or not own.fit.family.fixes_dispersion
    covariance, notes = adopted_covariance(model, own.result, result_df(own.result, uses_t=uses_t))
    return replace(
        model, parameters=own.coefficients, uncertainty=covariance, inferences={}, notes=[*model.notes, *notes]
    )


def _with_their_options(model: Model, own: Refit, *, is_known: bool) -> Model:
    """Honour a known scale, ``use_t=``, ``df_correction=`` and ``scaling_factor=``."""
    result, covariance = own.result, covariance_of(model)
    df, options = covariance.df, result.cov_kwds  # which holds only the options of its own kind of covariance
    has_default_t = isinstance(result, RegressionResults) and result.cov_type == "nonrobust"
    if is_known or (has_default_t and not result.use_t):
        df = np.inf
    if result.use_t and (np.isinf(df) or options.get("adjust_df") is False):
        df = vars(result).get("df_resid_inference", own.fit.df_resid)
    covariance = covariance.with_df(df)
    if options.get("scaling_factor") is None:
        return replace(model, uncertainty=covariance)
    # The user has chosen a correction for small samples, so ours is not added to it.
    return replace(model, uncertainty=covariance.scaled(options["scaling_factor"]), inferences={})


def _with_their_numbers(model: Model, own: Refit, cov_type: str, *, is_plain: bool) -> Model:
    """Take the coefficients and the covariance, unless the fit is not plain or its covariance is known to be wrong."""
    if cov_type == "nonrobust":
        fault = _fault_of_dispersion(model, own) if is_plain else ""
    else:
        fault = _fault_of_sandwich(own, cov_type, is_plain=is_plain)
    if fault:
        return replace(model, notes=[*model.notes, fault])
    ours = covariance_of(model)
    if not is_plain or ours.blind is not None or np.isnan(ours.root).any():
        return model
    try:
        matrix = np.asarray(own.result.cov_params())
    except ValueError:  # it was fitted with skip_hessian=True
        return model
    return replace(model, parameters=own.coefficients, uncertainty=replace(ours, root=square_root(matrix)))


def _fault_of_dispersion(model: Model, own: Refit) -> str:
    theirs = float(own.result.scale)
    if own.result.cov_type in FIXED_SCALE or not abs(model.dispersion - theirs) > _SAME_DISPERSION * model.dispersion:
        return ""
    return (
        f"statsmodels' dispersion of {theirs:.4g} leaves out the trials or counts rows of weight 0. "
        f"The corrected value, {model.dispersion:.4g}, is used instead."
    )


def _fault_of_sandwich(own: Refit, cov_type: str, *, is_plain: bool) -> str:
    is_linear = isinstance(own.result, RegressionResults)
    if not is_linear and cov_type in ("HC1", "HC2", "HC3"):
        return f"The {cov_type} covariance was recomputed, because statsmodels gives HC0 in its place."
    has_all_rows = isinstance(own.kept, slice)
    has_weights = own.fit.sample.weights is not None
    if not is_plain or not has_all_rows or (has_weights and not is_linear):
        return f"The {cov_type} covariance was recomputed: statsmodels' fails with such weights or such a design."
    return ""
