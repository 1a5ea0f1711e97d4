"""Choose between a statsmodels result's numbers and ours, and say so wherever ours replace them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, warn
from glminteract.inference.covariance import Covariance, square_root
from glminteract.models.model import Model

_NO_LIKELIHOOD = {
    "GEE": "a GEE has no likelihood",
    "MixedLM": "refitting the fixed effects alone would ignore the random effects",
    "nb1": "an NB1 model is not a GLM",
}


def reconcile(model: Model, result: Any, theirs: Array, cov_type: str | None) -> Model:
    """Keep statsmodels' numbers where they are sound. `model` is our own fit of the same model."""
    assert model.fit
    went_wrong = bool(model.fit.solution.separation) or _missed_the_maximum(model, result, theirs)
    if cov_type is None:
        if went_wrong:
            raise GlmInteractError(
                f"The fit is separated or has not converged, so its {result.cov_type} covariance is not valid. "
                "Use gi.glm, with cluster= or an HC cov_type."
            )
        return adopt(model, result, theirs)
    notes = list(model.notes)
    if went_wrong and not model.fit.solution.separation:
        notes.append(
            "statsmodels did not find this model's maximum (a large offset or slow convergence does that), "
            "so its own summary is wrong. These numbers are from a refit; use gi.glm."
        )
        warn(notes[-1])
    is_regular = not (went_wrong or model.diagnosis.is_deficient or model.fit.solution.basis.extra.size)
    if fault := _fault_of_covariance(model, result, cov_type, is_regular):
        return replace(model, notes=[*notes, fault])
    if not is_regular or model.uncertainty.blind is not None or np.isnan(model.uncertainty.root).any():
        return replace(model, notes=notes)
    covariance = replace(model.uncertainty, root=square_root(np.asarray(result.cov_params())))
    return replace(model, parameters=theirs, uncertainty=covariance)


def _missed_the_maximum(model: Model, result: Any, theirs: Array) -> bool:
    assert model.fit and model.sample
    solution, problem = model.fit.solution, model.fit.solution.problem
    size = len(result.model.endog) if model.sample.freq_weights is None else model.sample.size
    if not np.isfinite(theirs).all() or round(size - result.df_resid) < solution.basis.rank:
        return True
    if solution.iterations == 1 and model.fit.family.link.name != "identity":
        return False
    eta = problem.predictor(problem.cells.matrix(model.design.blocks), theirs)
    return problem.deviance(eta) - solution.deviance > 0.01 * model.dispersion  # a tenth of a standard error


def _fault_of_covariance(model: Model, result: Any, cov_type: str, is_regular: bool) -> str:
    """Say why statsmodels' covariance is known to be wrong, if it is."""
    assert model.sample
    if cov_type == "nonrobust":
        if is_regular and abs(model.dispersion - result.scale) > 1e-4 * model.dispersion:
            return (
                f"statsmodels' dispersion of {result.scale:.4g} leaves out the trials or counts rows of weight 0. "
                f"Pearson's chi-square over the residual df, {model.dispersion:.4g}, is used instead."
            )
        return ""
    is_linear = type(result.model).__name__ in ("OLS", "WLS")
    has_all_rows = len(model.sample.y) == len(result.model.endog)
    if not is_linear and cov_type in ("HC1", "HC2", "HC3"):
        return f"The {cov_type} covariance was recomputed, because statsmodels gives HC0 in its place."
    if not is_regular or not has_all_rows or (not is_linear and model.sample.weights is not None):
        return f"The {cov_type} covariance was recomputed: statsmodels' fails with such weights or such a design."
    return ""


def _covariance_of(result: Any, size: int) -> Array:
    """Leave out the parameters that follow the coefficients, such as a shape or the random effects' variances."""
    try:
        return np.asarray(result.cov_params(), dtype=float)[:size, :size]
    except ValueError:  # statsmodels could not invert the Hessian
        return np.full((size, size), np.nan)


def is_sound(model: Model, result: Any) -> bool:
    """Tell whether statsmodels' covariance has digits left for what is estimable."""
    assert model.diagnosis
    basis = model.diagnosis.basis
    matrix = _covariance_of(result, len(basis.size))
    if not np.isfinite(matrix).all() or (basis.size @ np.abs(basis.extra)).max(initial=0) > 1e6:
        return False
    # Inverting a singular Hessian puts huge variances along the null space, and they drown the rest.
    scaled = matrix * np.outer(basis.size, basis.size)
    null = linalg.orth(basis.null * basis.size[:, None]) if model.diagnosis.is_deficient else basis.null
    estimable = scaled - null @ (null.T @ scaled)
    estimable -= estimable @ null @ null.T
    return bool(np.abs(estimable).max() >= 1e-6 * np.abs(scaled).max())


def adopt(model: Model, result: Any, theirs: Array, kind: str = "") -> Model:
    """Take the coefficients and covariance as they stand, for a model `kind` or a covariance that is not ours."""
    assert model.diagnosis
    diagnosis, name = model.diagnosis, str(getattr(result, "cov_type", "nonrobust"))
    if not is_sound(model, result):
        causes = " ".join(finding.message for finding in model.faults) or "Centre any variable with a large offset."
        raise GlmInteractError(f"statsmodels' covariance of this fit is not sound. {causes} Or use gi.glm.")
    matrix = _covariance_of(result, len(theirs))
    root = square_root(matrix)
    uses_t = getattr(result, "use_t", False) if kind else np.isfinite(model.uncertainty.df)
    df = (getattr(result, "df_resid_inference", None) or result.df_resid) if uses_t else np.inf
    is_robust = name not in ("nonrobust", "naive", "fixed scale", "eim")
    label = f"{kind} {'model-based' if name == 'nonrobust' else name}".strip()
    if diagnosis.outcome and kind:  # these models allow for overdispersion themselves
        diagnosis = replace(diagnosis, outcome=replace(diagnosis.outcome, pearson=None))
    no_likelihood = _NO_LIKELIHOOD.get(getattr(result.model, "loglike_method", kind), "")
    return replace(
        model,
        parameters=theirs,
        uncertainty=Covariance(root, label, df, model.uncertainty.root if is_robust else None),
        diagnosis=diagnosis,
        notes=_cautions(result, kind, np.allclose(np.square(root).sum(axis=1), np.diag(matrix), 1e-6, 0)),
        fit=None if no_likelihood else model.fit,
        no_likelihood=no_likelihood,
    )


def _cautions(result: Any, kind: str, is_semidefinite: bool) -> list[str]:
    outcome = getattr(result, "mle_retvals", None) or {}
    converged = getattr(result, "converged", True) and outcome.get("converged", True)
    notes = {
        "statsmodels reports that THIS FIT DID NOT CONVERGE, so these numbers may be unreliable.": not converged,
        "The covariance is not positive semidefinite, so its negative eigenvalues are set to 0.": not is_semidefinite,
        "Only the fixed effects are used. Normal tests are too liberal when groups are few.": kind == "MixedLM",
    }
    return [note for note, applies in notes.items() if applies]
