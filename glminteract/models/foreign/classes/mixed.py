"""statsmodels' linear mixed model.

statsmodels gives normal tests, and its optimizer often stops short of a variance of 0 or reports a failure there. So
the variances are estimated again, from its values. The default errors are those at REML's estimates, for an ML fit too:
ML's variances are too small when groups are few, and no df make up for that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg
from statsmodels.regression.mixed_linear_model import MixedLM

from glminteract.arrays import Array, dense
from glminteract.errors import GlmInteractError, listing, warn
from glminteract.fitting.families import read_family
from glminteract.fitting.variance_components import Curvature, Group, MixedLikelihood, variance_forms
from glminteract.inference.covariance import Covariance
from glminteract.inference.satterthwaite import Satterthwaite
from glminteract.models.adapters import as_model
from glminteract.models.foreign.adopting import NEAR_MAXIMUM, adopt, covariance_matrix, is_regular
from glminteract.models.foreign.groups import read_groups
from glminteract.models.foreign.refitting import Refit, refit
from glminteract.models.model import Model

_NO_LIKELIHOOD = "refitting the fixed effects alone would ignore the random effects"
_OFF_ZERO = 1e-4  # of the residual variance: a start at exactly 0 has no gradient, and could not leave it
_DEPENDENT = 1e-12  # random effects' columns whose correlations have a smaller eigenvalue are not made orthogonal
_FAR_SHORT = 1.0  # in deviance: the variances are a standard error or more from their estimates
_REFITTED = (
    "statsmodels did not find this model's maximum, so its own summary is wrong. These numbers are from a refit."
)


@as_model.register(MixedLM)
def _(result: Any) -> Model:
    own = refit(result, read_family("gaussian"))
    if result.cov_pen is not None or result.model.fe_pen is not None:  # only the model remembers the second
        raise GlmInteractError("A penalized fit has no ordinary covariance. Fit the model without fe_pen= or cov_pen=.")
    settings = {
        "groups": read_groups(result.model.groups),
        "random effects": listing([*(result.model.data.exog_re_names or []), *result.model.exog_vc.names]),
        "methods": "REML" if result.reml else "ML",
    }
    own = replace(own, settings=settings)
    variances = _Variances.of(own)
    minimum = variances.restricted
    if not result.reml:
        minimum = variances.likelihood.minimum(variances.start, is_restricted=False)
    if minimum is None:
        return adopt(own, "MixedLM", no_likelihood=_NO_LIKELIHOOD, converged=False)

    root: Array | None = variances.least_squares @ minimum.root
    if not result.converged or _is_short(variances.likelihood.at(variances.theirs, is_restricted=result.reml), minimum):
        warn(_REFITTED)
        coefficients = own.fit.coefficients + variances.least_squares @ minimum.coefficients
        own = replace(own, coefficients=coefficients, notes=[*own.notes, _REFITTED])
    elif is_regular(own.fit) and (np.diag(covariance_matrix(result, len(own.coefficients))) > 0).all():
        root = None  # statsmodels' own covariance is sound
    model = adopt(own, "MixedLM", no_likelihood=_NO_LIKELIHOOD, root=root)
    return replace(model, inferences={"auto": variances.satterthwaite}, total_variance=variances.total)


def _is_short(theirs: Curvature, minimum: Curvature) -> bool:
    distance = np.linalg.solve(minimum.root, theirs.coefficients - minimum.coefficients)
    return bool(distance @ distance > NEAR_MAXIMUM or theirs.deviance - minimum.deviance > _FAR_SHORT)


@dataclass(frozen=True)
class _Variances:
    """A fit's likelihood, for the residuals of least squares on orthonormal columns, which keep their digits."""

    likelihood: MixedLikelihood
    theirs: Array  # the parameters that statsmodels found
    start: Array  # the same, but off 0
    least_squares: Array  # turns coefficients of those columns into the model's
    df_resid: float
    n_groups: int
    groups: Callable[[], Iterator[Group]]

    @classmethod
    def of(cls, own: Refit) -> "_Variances":
        model, least_squares = own.result.model, own.fit.solution.covariance_root()
        fixed = np.column_stack([model.exog @ least_squares, model.endog - model.exog @ own.fit.coefficients])
        scaling = _scaling(own.result)
        roots, theirs = _parameters(own.result, scaling, 0)
        start = _parameters(own.result, scaling, _OFF_ZERO)[1]
        groups = partial(_groups, model, fixed, scaling)
        likelihood = MixedLikelihood(groups(), variance_forms(roots, model.k_re))
        return cls(likelihood, theirs, start, least_squares, own.fit.df_resid, model.n_groups, groups)

    @cached_property
    def restricted(self) -> Curvature | None:
        return self.likelihood.minimum(self.start, is_restricted=True)

    def total(self) -> tuple[float, float]:
        """Return a row's variance about the fixed effects, and the error of that estimate."""
        if self.restricted is None:
            return np.nan, np.nan
        diagonals = np.vstack([group.diagonals() for group in self.groups()])
        if not np.allclose(diagonals, diagonals[0]):
            raise GlmInteractError(
                "These random effects, like any random slope, give the rows different variances, so bias_adjust does "
                "not apply. Leave it out for geometric means, or fit the model with random intercepts alone."
            )
        half_gradient = np.tensordot(diagonals[0], self.likelihood.forms, 1) @ self.restricted.parameters
        errors = np.sqrt(2) * self.restricted.inverse_root()  # the deviance is twice the negative log-likelihood
        return float(half_gradient @ self.restricted.parameters), float(np.linalg.norm(2 * half_gradient @ errors))

    def satterthwaite(self) -> Covariance:
        if self.restricted is None:
            return Covariance.unconverged(len(self.least_squares))
        curvature, is_singular = self.likelihood.in_variances(self.restricted, self.start)
        label = "MixedLM model-based (REML variances, Satterthwaite df)"
        if is_singular:
            label = "MixedLM model-based (REML variances, Satterthwaite df that allow for a singular fit)"
        return Satterthwaite.of(curvature, self.least_squares, label, self.df_resid, self.n_groups)


def _scaling(result: Any) -> Array:
    """Return the triangle that divides the random effects' columns, and then each component's, into ones of size 1.

    The correlated columns become orthogonal too, unless ``free=`` has tied the model to them as they are.
    """
    model, blocks = result.model, []
    if model.k_re:
        products = model.exog_re.T @ model.exog_re / len(model.exog_re)
        sizes = np.sqrt(np.diag(products))
        sizes = np.where(sizes > 0, sizes, 1)
        if result.freepat is None and np.linalg.eigvalsh(products / sizes / sizes[:, None])[0] > _DEPENDENT:
            blocks.append(linalg.cholesky(products))
        else:
            blocks.append(np.diag(sizes))
    for matrices in model.exog_vc.mats:
        squares = sum(np.square(dense(matrix)).sum() for matrix in matrices)
        blocks.append(np.sqrt(squares / len(model.endog)) or 1.0)
    return linalg.block_diag(*blocks)


def _groups(model: Any, fixed: Array, scaling: Array) -> Iterator[Group]:
    n_effects = model.k_re
    effects = np.zeros((len(fixed), 0))
    if n_effects:
        effects = model.exog_re @ np.linalg.inv(scaling[:n_effects, :n_effects])
    sizes = np.diag(scaling)[n_effects:]
    for place, label in enumerate(model.group_labels):
        rows = np.array(model.row_indices[label])
        components = [dense(each[place]) / size for each, size in zip(model.exog_vc.mats, sizes, strict=True)]
        yield Group(effects[rows], components, fixed[rows])


def _parameters(result: Any, scaling: Array, least: float) -> tuple[Array, Array]:
    """Return what each parameter multiplies in the root of the covariance, and their values in the result.

    The first is the residual SD. An entry that ``free=`` holds keeps its ratio to that, as it does in statsmodels.
    The other variances are lifted by `least` times the residual variance.
    """
    n_effects, n_components = result.k_re, result.k_vc
    is_free = np.tril(linalg.block_diag(np.ones((n_effects, n_effects)), np.eye(n_components))) > 0
    if result.freepat is not None:
        is_free &= linalg.block_diag(result.freepat.cov_re, np.diag(result.freepat.vcomp)) != 0
    covariance = linalg.block_diag(np.asarray(result.cov_re), np.diag(result.vcomp))
    ratios = scaling @ covariance @ scaling.T / result.scale
    lift = np.where(np.diag(is_free), least, 0) + _DEPENDENT * (1 + np.diag(ratios))
    lower = np.linalg.cholesky(ratios + np.diag(lift))

    rows, columns = np.nonzero(is_free)
    roots = np.zeros((1 + len(rows), 1 + len(lower), 1 + len(lower)))
    roots[0] = linalg.block_diag(1, np.where(is_free, 0, lower))
    roots[1 + np.arange(len(rows)), 1 + rows, 1 + columns] = 1
    return roots, np.sqrt(result.scale) * np.append(1, lower[is_free])
