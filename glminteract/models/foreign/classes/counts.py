"""statsmodels' models for overdispersed counts. Each has the log link, and its shape follows its coefficients."""

from dataclasses import replace
from typing import Any

from statsmodels.discrete.discrete_model import GeneralizedPoisson, NegativeBinomial, NegativeBinomialP
from statsmodels.genmod import families

from glminteract.fitting.families import Family, read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.shape import LEAST_ALPHA
from glminteract.inference.automatic import likelihood_inferences
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import covariance_of, is_regular
from glminteract.models.foreign.likelihoods import adopt_likelihood
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.reconciling import reconcile
from glminteract.models.foreign.refitting import OFFSETS, refit
from glminteract.models.glm import glm_model
from glminteract.models.model import Model


@as_model.register(NegativeBinomial)
def _(result: Any) -> Model:
    method = model_of(result).loglike_method
    if method == "geometric":
        return reconcile(refit(result, Family(families.NegativeBinomial(alpha=1.0)), OFFSETS))
    if method == "nb1":
        return _other_counts(result, "NB1", "negative binomial (NB1)")
    return _nb2(result)


@as_model.register(NegativeBinomialP)
def _(result: Any) -> Model:
    power = model_of(result).parameterization
    if power == 2:
        return _nb2(result)
    return _other_counts(result, f"NB{power:g}", f"negative binomial (NB{power:g})")


@as_model.register(GeneralizedPoisson)
def _(result: Any) -> Model:
    return _other_counts(result, "generalized Poisson", "generalized Poisson")


def _nb2(result: Any) -> Model:
    """At its shape this is a GLM, so it has likelihood-ratio tests, and our solver can take over from statsmodels'."""
    alpha = float(result.params[-1])
    if not LEAST_ALPHA < alpha < 1 / LEAST_ALPHA:  # the optimizer left the range, or gave NaN
        alpha = LEAST_ALPHA
    own = refit(result, Family(families.NegativeBinomial(alpha=alpha)), OFFSETS)
    if result.cov_type != "nonrobust":
        return adopt_likelihood(own, "NegativeBinomial")
    if is_regular(own.fit):
        model = adopt_likelihood(own, "NegativeBinomial")
        if model.fit:  # it has converged
            fit = _with_estimated_shape(model.fit)
            return replace(model, fit=fit, inferences=likelihood_inferences(fit, covariance_of(model)))
    model = glm_model(GlmFit.of(own.fit.rows, read_family("negativebinomial"), own.fit.sample))
    note = "statsmodels did not reach a maximum with a sound covariance, so these numbers are from a refit."
    return replace(model, notes=[*model.notes, note, *own.notes])


def _with_estimated_shape(fit: GlmFit) -> GlmFit:
    """Mark a fit's shape as estimated, which small-sample inference allows for, without estimating it again."""
    family = replace(fit.family, estimates_shape=True)
    solution = replace(fit.solution, problem=replace(fit.solution.problem, family=family))
    return replace(fit, problem=replace(fit.problem, family=family), solution=solution)


def _other_counts(result: Any, name: str, distribution: str) -> Model:
    own = refit(result, read_family("poisson"), OFFSETS)
    model = adopt_likelihood(own, name, f"this {name} model is not a GLM")
    return replace(model, labels=replace(model.labels, kind=f"the {distribution} distribution and the log link"))
