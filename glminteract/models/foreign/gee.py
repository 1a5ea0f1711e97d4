"""statsmodels' generalized estimating equations."""

from typing import Any

from statsmodels.genmod.generalized_estimating_equations import GEE, NominalGEE, OrdinalGEE

from glminteract.errors import GlmInteractError
from glminteract.fitting.families import read_family
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import adopt
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.refitting import refit
from glminteract.models.model import Model


@as_model.register(GEE)
def _(result: Any) -> Model:
    model = model_of(result)
    if model.constraint is not None:
        raise GlmInteractError("A constrained fit has no ordinary covariance. Leave out constraint=.")
    family = read_family(model.family)
    own = refit(result, family, ["offset", "exposure", "weights"], in_range=family.is_discrete)
    return adopt(own, "GEE", no_likelihood="a GEE has no likelihood", converged=result.converged)


@as_model.register(OrdinalGEE)
@as_model.register(NominalGEE)
def _(result: Any) -> Model:
    name = type(model_of(result)).__name__
    raise GlmInteractError(f"{name} is not a supported fit: it turns each row into one for each threshold or outcome.")
