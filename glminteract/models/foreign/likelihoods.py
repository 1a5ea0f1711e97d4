"""Check and complete a maximum-likelihood result with its model's own score and Hessian.

An optimizer's flag does not tell whether it found the maximum: Nelder-Mead stops short and reports success, and BFGS
reports failure at the maximum when rounding stops its line search. The score test of the estimates does tell.
A deficient or separated design makes the information singular, but not within the directions that are determined.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.cells.triangles import invert_upper
from glminteract.inference.covariance import square_root
from glminteract.models.foreign.adopting import NEAR_MAXIMUM, adopt, cov_type_of, covariance_of, is_regular
from glminteract.models.foreign.refitting import Refit
from glminteract.models.model import Model


def adopt_likelihood(own: Refit, name: str, no_likelihood: str = "") -> Model:
    """Adopt a result whose parameters are the coefficients, then any others of its likelihood."""
    result, size, solution = own.result, len(own.coefficients), own.fit.solution
    theirs = result.normalized_cov_params
    is_usable = is_regular(own.fit) and theirs is not None and np.isfinite(theirs).all() and np.diag(theirs).min() > 0
    root: Array | None
    if is_usable:
        root = square_root(np.asarray(theirs))
    else:
        others = np.eye(len(result.params) - size)
        root = _information_root(result, linalg.block_diag(solution.covariance_root(), others))
    if root is None or not _is_at_maximum(result, root):
        return adopt(own, name, converged=False)
    if cov_type_of(result) == "nonrobust":
        return adopt(own, name, no_likelihood=no_likelihood, root=root[:size])
    model = adopt(own, name, no_likelihood=no_likelihood)
    if cov_type_of(result).upper() in ("HC1", "HC2", "HC3"):
        note = f"statsmodels gives this model the HC0 covariance in place of {result.cov_type}."
        covariance = replace(covariance_of(model), label=f"{name} HC0")
        return replace(model, uncertainty=covariance, notes=[*model.notes, note])
    return model


def _information_root(result: Any, directions: Array) -> Array | None:
    """Return a root of the inverse information within the span of the columns of `directions`.

    It is None where the likelihood does not curve down in all of them, as it must at a maximum.
    """
    with np.errstate(all="ignore"):
        information = -directions.T @ result.model.hessian(np.asarray(result.params)) @ directions
    try:
        return directions @ invert_upper(linalg.cholesky(information))
    except ValueError:  # it is not finite, or not positive definite
        return None


def _is_at_maximum(result: Any, root: Array) -> bool:
    """Tell whether one more Newton step would leave the estimates where they are. `root` is of all the parameters."""
    with np.errstate(all="ignore"):
        step = result.model.score(np.asarray(result.params)) @ root
    return bool(step @ step <= NEAR_MAXIMUM)
