"""statsmodels' linear mixed model."""

from dataclasses import replace
from typing import Any

from statsmodels.regression.mixed_linear_model import MixedLM

from glminteract.fitting.families import read_family
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import adopt
from glminteract.models.foreign.refitting import refit
from glminteract.models.model import Model


@as_model.register(MixedLM)
def _(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    reason = "refitting the fixed effects alone would ignore the random effects"
    model = adopt(own, "MixedLM", no_likelihood=reason, converged=result.converged)
    note = "Only the fixed effects are used. Normal tests are too liberal when groups are few."
    return replace(model, notes=[*model.notes, note])
