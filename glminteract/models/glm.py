"""The `Model` of a GLM that our solver has fitted."""

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import Estimability
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.shape import LEAST_ALPHA
from glminteract.inference.automatic import likelihood_inferences
from glminteract.inference.sandwich import glm_covariance
from glminteract.models.model import Model, Predictor
from glminteract.models.transformed import response_scale


def glm_model(
    fit: GlmFit, cov_type: str = "nonrobust", clusters: Array | None = None, dispersion: float | None = None
) -> Model:
    """Add the dispersion, the covariance, the diagnosis and the notes to a fit."""
    if dispersion is None:
        dispersion = 1.0 if fit.family.fixes_dispersion else fit.pearson_dispersion
    diagnosis = fit.diagnose(robust=cov_type != "nonrobust" or clusters is not None)
    outcomes, labels = response_scale(fit.sample.label, fit.family, fit.sample.event)
    covariance = glm_covariance(fit, dispersion, cov_type, clusters)
    return Model(
        predictors=[Predictor(Estimability.of(diagnosis))],
        parameters=fit.coefficients,
        outcomes=outcomes,
        uncertainty=covariance,
        inferences={} if covariance.is_robust else likelihood_inferences(fit, covariance),
        labels=labels,
        rows=fit.rows,
        sample=fit.sample,
        family=fit.family,
        diagnosis=diagnosis,
        fit=fit,
        dispersion=dispersion,
        notes=_notes(fit),
    )


def _notes(fit: GlmFit) -> list[str]:
    notes = []
    if not fit.solution.converged:
        notes.append(
            f"THE FIT DID NOT CONVERGE in {fit.solution.iterations} iterations, so its estimates are unreliable and "
            "have no standard errors. Try the family's usual link, or a simpler model."
        )
    if fit.family.estimates_shape:
        alpha = fit.family.source.alpha
        if alpha > LEAST_ALPHA:
            notes.append(f"The negative binomial's alpha is estimated as {alpha:.4g} (theta = {1 / alpha:.4g}).")
        else:
            notes.append("The counts are not overdispersed, so the negative binomial's alpha is 0: the Poisson limit.")
    return notes
