"""statsmodels' GLMs and their relatives."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, NegativeBinomial, Poisson, Probit
from statsmodels.genmod.generalized_estimating_equations import GEE
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS
from statsmodels.regression.mixed_linear_model import MixedLM

from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.models.adapters import as_model
from glminteract.models.foreign import reading
from glminteract.models.foreign.reconciling import adopt, is_sound, reconcile
from glminteract.models.glm import glm_model
from glminteract.models.model import Model


@as_model.register(GLM)
@as_model.register(GEE)
@as_model.register(WLS)
@as_model.register(MixedLM)
@as_model.register(Logit)
@as_model.register(Probit)
@as_model.register(Poisson)
@as_model.register(NegativeBinomial)
def _(result: Any) -> Model:
    """Run our solver from the fit's own coefficients: one pass finds its rank, any separation, and any error."""
    kind = reading.kind_of(result)
    scale = reading.scale_of(result) if kind == "GLM" else None
    family = reading.family_of(result, kind, scale)
    rows, sample, kept = reading.rows_of(result.model, kind, family)
    theirs = np.array(result.params, dtype=float)[: len(rows.design.columns)]
    fit = GlmFit.of(rows, family, sample, theirs)
    if kind in reading.BEYOND_GLM:
        model = glm_model(fit)
        is_plain_nb2 = getattr(result.model, "loglike_method", "") == "nb2" and result.cov_type == "nonrobust"
        if is_plain_nb2 and (model.faults or not is_sound(model, result)):
            model = glm_model(GlmFit.of(rows, read_family("negativebinomial"), sample))
            note = "statsmodels' covariance of this fit is not sound, so these numbers are from a refit."
            return replace(model, notes=[*model.notes, note])
        return adopt(model, result, theirs, kind)
    cov_type, clusters = reading.covariance_of(result, kept)
    dispersion = None if scale is None or str(scale).lower() == "x2" else float(result.scale)
    model = glm_model(fit, cov_type or "nonrobust", clusters, dispersion)
    if isinstance(scale, float):
        model = replace(model, uncertainty=model.uncertainty.with_df(np.inf))
    return reconcile(model, result, theirs, cov_type)
