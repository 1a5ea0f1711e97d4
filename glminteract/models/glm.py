"""A request for a GLM, and the `Model` of one that our solver has fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from glminteract.diagnostics.estimability import Estimability
from glminteract.diagnostics.findings.absorbed import incidental_bias
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.shape import LEAST_ALPHA
from glminteract.inference.automatic import likelihood_inferences
from glminteract.inference.sandwich import glm_covariance, sandwich_inferences
from glminteract.models.model import Model, Predictor
from glminteract.models.transformed import response_scale

POISSON_LIMIT = "The counts are not overdispersed, so the negative binomial's alpha is 0: the Poisson limit."


@dataclass(frozen=True, eq=False)
class GlmRequest:
    """The arguments of `gi.glm`, once they are known to go together."""

    formula: str
    data: Any
    family: Family
    context: Mapping[str, Any] | None
    extras: Mapping[str, Any]  # the weights, offsets and strata that were given, by role
    clusters: Mapping[str, Any]  # none, one or two columns, by role
    cov_type: str
    penalty: str | None

    @property
    def is_survey(self) -> bool:
        return "sampling_weights" in self.extras or "strata" in self.extras


def glm_model(
    fit: GlmFit,
    cov_type: str = "nonrobust",
    clusters: Mapping[str, Any] | None = None,
    dispersion: float | None = None,
    sampling: Sampling | None = None,
) -> Model:
    """Add the dispersion, the covariance, the diagnosis and the notes to a fit.

    `clusters` holds one or two groupings of the rows by name, each without unused levels; for rows in partitions,
    it holds their columns' names. `sampling` is a survey's.
    """
    if dispersion is None:
        dispersion = 1.0 if fit.family.fixes_dispersion else fit.pearson_dispersion
    diagnosis = fit.diagnose(robust=cov_type != "nonrobust" or bool(clusters) or sampling is not None)
    outcomes, labels = response_scale(fit.sample.label, fit.family, fit.sample.event)
    covariance = glm_covariance(fit, dispersion, cov_type, clusters, sampling)
    if covariance.is_robust:
        inferences = sandwich_inferences(fit, covariance, cov_type, clusters or {})
    else:
        inferences = likelihood_inferences(fit, covariance)
    return Model(
        predictors=[Predictor(Estimability.of(diagnosis))],
        parameters=fit.coefficients,
        outcomes=outcomes,
        uncertainty=covariance,
        inferences=inferences,
        labels=labels,
        rows=fit.rows,
        sample=fit.sample,
        family=fit.family,
        diagnosis=diagnosis,
        fit=fit,
        dispersion=dispersion,
        notes=_notes(fit),
        settings=dict(zip(("clusters", "second clusters"), (clusters or {}).values(), strict=False)),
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
            notes.append(POISSON_LIMIT)
    if fit.family.kind == "binomial" and fit.family.link.name != "identity" and not fit.solution.is_penalised:
        notes += incidental_bias(fit.rows)
    return notes
