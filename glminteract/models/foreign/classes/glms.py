"""statsmodels' GLM, and the discrete models that are GLMs."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, Poisson, Probit
from statsmodels.genmod.generalized_linear_model import GLM

from glminteract.fitting.families import Family, read_family
from glminteract.inference.covariance import square_root
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import NEAR_MAXIMUM, adopt
from glminteract.models.foreign.reading import model_of
from glminteract.models.foreign.reconciling import reconcile
from glminteract.models.foreign.refitting import OFFSETS, Refit, refit
from glminteract.models.model import Model

_SAME_SUM = 1e-9  # statsmodels' own formula at its own estimates, so only rounding differs
_MEANS = np.array([0.2, 0.7])  # any two that every family allows
_USUAL_VARIANCES = {
    "gaussian": 1,
    "binomial": _MEANS * (1 - _MEANS),
    "poisson": _MEANS,
    "gamma": _MEANS**2,
    "inverse_gaussian": _MEANS**3,
}


@as_model.register(Logit)
def _(result: Any) -> Model:
    return reconcile(refit(result, read_family("binomial"), ["offset"]))


@as_model.register(Probit)
def _(result: Any) -> Model:
    return reconcile(refit(result, read_family("binomial", "probit"), ["offset"]))


@as_model.register(Poisson)
def _(result: Any) -> Model:
    return reconcile(refit(result, read_family("poisson"), OFFSETS))


@as_model.register(GLM)
def _(result: Any) -> Model:
    """Read ``scale=`` from the result, since the model remembers only its latest fit.

    A scale that was given is held as an array, one that was estimated as a numpy float, and the 1 of a discrete
    family as a Python float.
    """
    family = read_family(model_of(result).family)
    uses = [*OFFSETS, "freq_weights", "var_weights", "n_trials"]
    if _has_own_variance(family):
        return _quasi_likelihood(result, family, uses)
    if isinstance(result.scale, np.floating):
        own = refit(result, replace(family, quasi=family.is_discrete), uses)
        return reconcile(own, _deviance_dispersion(own))
    own = refit(result, family, uses)
    if family.is_discrete and result.scale == 1:
        return reconcile(own)
    return reconcile(own, float(result.scale), is_known=True)


def _has_own_variance(family: Family) -> bool:
    """Tell whether the user has replaced a family's variance function, as statsmodels' manual shows how to do."""
    if family.kind not in _USUAL_VARIANCES:
        return False
    return not np.allclose(family.source.variance(_MEANS), _USUAL_VARIANCES[family.kind], _SAME_SUM, 0)


def _quasi_likelihood(result: Any, family: Family, uses: list[str]) -> Model:
    own = refit(result, read_family(family.kind, family.link.source), uses, in_range=family.is_discrete)
    root = square_root(np.asarray(result.normalized_cov_params) / result.scale)
    step = result.model.score(result.params, scale=1.0) @ root
    reason = "its variance function is the user's own"
    model = adopt(own, "quasi-likelihood", no_likelihood=reason, converged=bool(step @ step <= NEAR_MAXIMUM))
    kind = f"a variance function of your own and the {family.link.name} link"
    return replace(model, labels=replace(model.labels, kind=kind))


def _deviance_dispersion(own: Refit) -> float | None:
    """Return the deviance over the residual df, if that is the result's scale and Pearson's is not."""
    result, fit = own.result, own.fit
    if not np.isfinite(fit.pearson_dispersion) or np.isclose(result.scale, fit.pearson_dispersion, _SAME_SUM, 0):
        return None
    if fit.family.kind == "gaussian" or not np.isclose(result.scale * result.df_resid, result.deviance, _SAME_SUM, 0):
        return None
    return float(result.deviance / fit.df_resid)
