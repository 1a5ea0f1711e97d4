"""statsmodels' beta regression. The coefficients of its precision follow those of its mean, and do not move it."""

from dataclasses import replace
from typing import Any

from statsmodels.othermod.betareg import BetaModel

from glminteract.fitting.families import read_family
from glminteract.models.adapters import as_model
from glminteract.models.foreign.likelihoods import adopt_likelihood
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import refit
from glminteract.models.model import Model


@as_model.register(BetaModel)
def _(result: Any) -> Model:
    own = refit(result, read_family("quasibinomial", model_of(result).link))
    model = adopt_likelihood(own, "beta", "a beta regression is not a GLM")
    link = model.labels.link
    labels = replace(
        model.labels,
        kind=f"the beta distribution and the {link} link",
        link_scale=model.labels.link_scale.replace("probability", "mean"),
        mean="mean",
        exponential={"logit": "odds", "log": "mean"}.get(link),
    )
    return replace(model, labels=labels)
