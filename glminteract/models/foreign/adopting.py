"""Take a result's coefficients and covariance, for a model that our solver does not fit.

What the data determine depends on the design and on where the response is at a bound, and not on the rest of the
likelihood. So a GLM of the same rows gives the audit, and the result gives the numbers.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import Covariance, square_root
from glminteract.models.foreign.refitting import Refit
from glminteract.models.glm import glm_model
from glminteract.models.model import Model

NEAR_MAXIMUM = 0.01  # a chi-square: the estimates are within a tenth of a standard error of the maximum
UNRELIABLE = (
    "THE FIT DID NOT CONVERGE, so its estimates are unreliable and have no standard errors. "
    "Fit it again with more iterations, another method or a simpler model."
)
FIXED_SCALE = ("fixed scale", "fixed_scale")
_MODEL_BASED = ("naive", "eim", *FIXED_SCALE)
_DIGITS_LEFT = 1e-6  # a covariance that has lost more than six digits may have none that are right
_FAR_ORIGIN = 1e6  # a column's distance from 0, over its spread, at which its cross-products lose twelve digits


def adopt(
    own: Refit, name: str, *, no_likelihood: str = "", converged: bool = True, root: Array | None = None
) -> Model:
    """Return the result's numbers, with the audit of our own fit. `name` heads the covariance's label.

    `no_likelihood` says why our fit cannot give likelihood-ratio tests, if it cannot. `root` replaces that of the
    result's covariance. A fit that has not `converged` gets no errors.
    """
    model, result = glm_model(own.fit), own.result
    _refuse_far_origin(model)
    if converged:
        covariance, notes = adopted_covariance(model, result, result_df(result, uses_t=result.use_t), root)
        covariance = replace(covariance, label=f"{name} {covariance.label}")
    else:
        covariance, notes = Covariance.unconverged(len(own.coefficients)), [UNRELIABLE]
        no_likelihood = "it did not converge"
    diagnosis = model.diagnosis
    assert diagnosis
    if diagnosis.outcome:  # these models allow for overdispersion themselves
        diagnosis = replace(diagnosis, outcome=replace(diagnosis.outcome, pearson=None))
    return replace(
        model,
        parameters=own.coefficients,
        uncertainty=covariance,
        inferences={},
        diagnosis=diagnosis,
        notes=[*notes, *own.notes],
        fit=None if no_likelihood else model.fit,
        no_likelihood=no_likelihood,
        settings=own.settings,
    )


def result_df(result: Any, *, uses_t: bool) -> float:
    if not uses_t:
        return np.inf
    return float(vars(result).get("df_resid_inference", result.df_resid))  # only clusters set the first


def cov_type_of(result: Any) -> str:
    """Name a result's covariance. Classes that offer no choice, such as RLM and MixedLM, record none."""
    return str(vars(result).get("cov_type", "nonrobust"))


def is_regular(fit: GlmFit) -> bool:
    """Tell whether a design is one that statsmodels can invert: of full rank, well scaled and not separated."""
    basis = fit.solution.basis
    return not (fit.solution.separation or basis.extra.size or basis.rank < len(fit.rows.design.columns))


def adopted_covariance(model: Model, result: Any, df: float, root: Array | None = None) -> tuple[Covariance, list[str]]:
    """Return the result's covariance with any notes on it, or refuse it. `model` is our own GLM of its rows."""
    _refuse_far_origin(model)
    notes = []
    if root is None:
        matrix = covariance_matrix(result, len(model.parameters))
        if not _is_sound(model, matrix):
            causes = "".join(f"{finding.message} " for finding in model.faults)
            raise GlmInteractError(
                f"statsmodels' covariance of this fit is not sound. {causes}Fit a simpler model, or use gi.glm."
            )
        root = square_root(matrix)
        if not np.allclose(np.square(root).sum(axis=1), np.diag(matrix), _DIGITS_LEFT, 0):
            notes.append("The covariance is not positive semidefinite, so its negative eigenvalues are set to 0.")
    cov_type = cov_type_of(result)
    if cov_type == "nonrobust":
        return Covariance(root, "model-based", df), notes
    if cov_type in _MODEL_BASED:
        return Covariance(root, cov_type, df), notes
    return Covariance(root, cov_type, df, model_root=covariance_of(model).root), notes


def covariance_of(model: Model) -> Covariance:
    assert isinstance(model.uncertainty, Covariance)
    return model.uncertainty


def _refuse_far_origin(model: Model) -> None:
    assert model.diagnosis
    basis = model.diagnosis.basis
    if (basis.size @ np.abs(basis.extra)).max(initial=0) > _FAR_ORIGIN:
        raise GlmInteractError(
            "statsmodels' covariance of this fit is not sound. Centre any variable with a large offset, or use gi.glm."
        )


def covariance_matrix(result: Any, size: int) -> Array:
    """Return the covariance of the first `size` parameters, which is NaN if statsmodels has none."""
    try:
        return np.asarray(result.cov_params(), dtype=float)[:size, :size]
    except ValueError:  # it could not invert the Hessian
        return np.full((size, size), np.nan)


def _is_sound(model: Model, matrix: Array) -> bool:
    """Tell whether a covariance has digits left for what is estimable."""
    assert model.diagnosis
    basis = model.diagnosis.basis
    if not np.isfinite(matrix).all():
        return False
    if not model.diagnosis.is_deficient:
        return True
    # Inverting a singular Hessian puts huge variances along the null space, and they drown the rest.
    scaled = matrix * np.outer(basis.size, basis.size)
    null = linalg.orth(basis.null * basis.size[:, None])
    estimable = scaled - null @ (null.T @ scaled)
    estimable -= estimable @ null @ null.T
    return bool(np.abs(estimable).max() >= _DIGITS_LEFT * np.abs(scaled).max())
