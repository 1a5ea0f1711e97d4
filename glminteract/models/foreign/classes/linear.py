"""statsmodels' linear models: least squares, robust regression and quantile regression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import GLS, GLSAR, OLS, WLS
from statsmodels.regression.quantile_regression import QuantReg
from statsmodels.robust.robust_linear_model import RLM

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.families import read_family
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import FIXED_SCALE, adopt
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.reconciling import reconcile
from glminteract.models.foreign.refitting import Refit, ignored_note, refit
from glminteract.models.model import Model

# The last step, in standard errors, that leaves about a tenth of one to go. A quantile's reweighting creeps.
_RLM_STEP, _QUANTILE_STEP = 2e-2, 1e-3
# QuantReg raises every residual to 1e-6, whatever its units, which turns the fit into least squares below this.
_LEAST_RESIDUAL = 1e-4


@as_model.register(OLS)
def _(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    if np.any(result.model.weights != 1):  # OLS strikes these from its list of options
        own = replace(own, notes=own.notes + ignored_note(result.model, ["weights"]))
    return _least_squares(own)


@as_model.register(WLS)
def _(result: Any) -> Model:
    return _least_squares(refit(result, read_family("gaussian"), ["weights"]))


@as_model.register(GLS)
def _(result: Any) -> Model:
    sigma = model_of(result).sigma
    if sigma is None:
        return _least_squares(refit(result, read_family("gaussian")))
    if sigma.ndim == 1:
        return _least_squares(refit(result, read_family("gaussian"), precisions=1 / sigma))
    return _correlated(result)


@as_model.register(GLSAR)
def _correlated(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    model = adopt(own, "GLS", no_likelihood="a refit would ignore the correlation of the errors")
    return replace(model, labels=replace(model.labels, kind="correlated errors, by generalized least squares"))


def _least_squares(own: Refit) -> Model:
    if own.result.cov_type in FIXED_SCALE:
        return reconcile(own, float(own.result.cov_kwds["scale"]), is_known=True)
    return reconcile(own)


@as_model.register(RLM)
def _(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    if not result.scale > 0:
        raise GlmInteractError(
            "This RLM fits most rows exactly, so its scale is 0 and it has no covariance. Use gi.glm."
        )
    converged = _has_settled(own, result.fit_history["params"][1:], _RLM_STEP)  # the first is a placeholder
    if not converged:
        note = 'statsmodels\' default rule stops too soon for a response in large units. Use .fit(conv="weights").'
        own = replace(own, notes=[note, *own.notes])
    model = adopt(own, "RLM", no_likelihood="an M-estimate has no likelihood", converged=converged)
    labels = replace(
        model.labels,
        kind=f"robust regression ({result.fit_options['norm']})",
        link_scale="robust mean",
        mean=f"robust {model.labels.mean}",
    )
    return replace(model, labels=labels)


@as_model.register(QuantReg)
def _(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    if np.sqrt(own.fit.pearson_dispersion) < _LEAST_RESIDUAL:
        raise GlmInteractError(
            f"statsmodels' QuantReg cannot fit residuals as small as those of {own.fit.sample.label}. "
            "Multiply the response by a power of 10, and fit again."
        )
    if not np.isfinite(result.sparsity):
        raise GlmInteractError(
            "This QuantReg has no covariance: half its residuals are equal, or it has too few rows for its quantile."
        )
    converged = _has_settled(own, result.history["params"], _QUANTILE_STEP)
    model = adopt(own, "QuantReg", no_likelihood="a quantile regression has no likelihood", converged=converged)
    # A quantile passes through any transform of the response, and a falling one reverses the order.
    labels, own_scale = model.labels, _quantile(result.q)
    original = _quantile(1 - result.q) if labels.is_falling else own_scale
    labels = replace(labels, kind=f"quantile regression, for the {own_scale}", link_scale=own_scale, mean=original)
    if labels.exponential:
        labels = replace(labels, exponential=original)
    return replace(model, labels=labels)


def _quantile(q: float) -> str:
    if q == 0.5:
        return "median"
    return f"{q:g} quantile"


def _has_settled(own: Refit, history: Sequence[Array], tolerance: float) -> bool:
    """Tell whether iterative reweighting had stopped moving. These classes record no verdict of their own."""
    if len(history) < 2:
        return False
    step = own.fit.rows.times(np.asarray(history[-1] - history[-2]))
    # The rows' fitted variances sum to trace(X'X V), which is the squared length of a step of one error each way.
    exog = own.result.model.exog
    spread = np.sum((exog.T @ exog) * np.asarray(own.result.cov_params())) / own.fit.solution.basis.rank
    return bool(step @ step <= tolerance**2 * spread)
