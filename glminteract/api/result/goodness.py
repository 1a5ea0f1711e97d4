"""Likelihoods, residuals and diagnostics, where statsmodels' own would disagree with the fit or with R."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod.generalized_linear_model import GLMResults
from statsmodels.stats.outliers_influence import GLMInfluence

from glminteract.api.result.model import fit_of
from glminteract.api.result.specs import refuse_absorbed
from glminteract.arrays import Array, dense
from glminteract.errors import GlmInteractError, check_flags
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.models.model import Model


def log_likelihood(family: Family, sample: Sample, mean: Array, scale: float) -> float:
    source = copy.copy(family.source)
    precisions = 1.0 if sample.var_weights is None else sample.var_weights
    repeats = 1.0 if sample.freq_weights is None else sample.freq_weights
    if sample.trials is not None:
        source.n = sample.trials
    elif family.kind == "binomial":  # the weight of a proportion is its trials
        source.n, precisions = precisions, 1.0
    return source.loglike(sample.y, mean, precisions, repeats, scale)


class Goodness(GLMResults):
    """The part of the result that does not depend on its covariance."""

    glminteract_fit: Model

    @property
    def _fit(self) -> GlmFit:
        return fit_of(self.glminteract_fit)

    def _log_likelihood(self, *, of_null: bool, scale: float | None) -> float:
        """Return NaN where there is no likelihood, as R does. A quasi family has one at a given scale, for QAIC."""
        family, sample = self._fit.family, self._fit.sample
        if sample.sampling_weights is not None or (family.quasi and scale is None):
            return np.nan
        if scale is None and (family.kind, family.link.name) == ("gaussian", "identity"):
            scale = (self.null_deviance if of_null else self.deviance) / sample.size
        elif scale is None:
            scale = self.scale
        return self._sum_log_densities(of_null=of_null, scale=scale)

    def _sum_log_densities(self, *, of_null: bool, scale: float) -> float:
        return log_likelihood(self._fit.family, self._fit.sample, self.null if of_null else self.mu, scale)

    def llf_scaled(self, scale: float | None = None) -> float:
        return self._log_likelihood(of_null=False, scale=scale)

    @cached_property
    def llnull(self) -> float:
        return self._log_likelihood(of_null=True, scale=None)

    def info_criteria(self, crit: str, scale: Any = None, dk_params: int = 0) -> float:
        if self._fit.family.estimates_shape:
            dk_params += 1
        return super().info_criteria(crit, scale, dk_params)

    def pseudo_rsquared(self, kind: str = "cs") -> float:
        if kind.lower() in ("cs", "lr") or kind.lower().startswith("cox"):  # statsmodels ignores frequencies here
            return 1 - np.exp(2 * (self.llnull - self.llf) / self._fit.sample.size)
        return super().pseudo_rsquared(kind)

    @cached_property
    def resid_working(self) -> Array:
        """statsmodels multiplies these by the trials, twice."""
        return (self._endog - self.mu) * self.family.link.deriv(self.mu)

    def score_test(
        self,
        exog_extra: Any = None,
        params_constrained: Any = None,
        hypothesis: str = "joint",
        cov_type: str | None = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        solution = self._fit.solution
        is_plain = solution.converged and not solution.is_penalised and not self.glminteract_fit.faults
        if not is_plain or (cov_type or self.cov_type) not in ("nonrobust", "HC0"):
            raise GlmInteractError(
                "statsmodels' score test needs an ordinary maximum of full rank, with the model-based or HC0 "
                "covariance. Fit the larger model, and use gi.anova."
            )
        if exog_extra is not None and np.ndim(exog_extra) == 1:
            exog_extra = np.asarray(exog_extra)[:, None]
        return super().score_test(exog_extra, params_constrained, hypothesis, cov_type, *args, **options)

    def _whitened(self, observed: bool) -> tuple[Array, Array]:
        """Return a root of the inverse information at a dispersion of 1, and each observation's weight in it."""
        check_flags(observed=observed)
        solution = self._fit.solution
        refuse_absorbed(self._fit.rows.design)
        root = dense(solution.covariance_root())
        weights = self.model.hessian_factor(self.params, scale=1.0, observed=observed)
        if observed:
            columns = self.model.exog @ root
            root = root @ np.linalg.inv(np.linalg.cholesky((columns.T * weights) @ columns)).T
        return root, weights / self._freq_weights

    def get_hat_matrix_diag(self, observed: bool = False) -> Array:
        """Return the leverage of one observation in each row, from the expected information as R does."""
        root, weights = self._whitened(observed)
        return weights * np.square(self.model.exog @ root).sum(axis=1)

    def get_influence(self, observed: bool = False) -> GLMInfluence:
        """Return what leaving out one observation of each row would do."""
        root, weights = self._whitened(observed)
        columns = self.model.exog @ root
        leverage = weights * np.square(columns).sum(axis=1)
        influence = _Influence(self, resid=self.resid_pearson / np.sqrt(self.scale), hat_matrix_diag=leverage)
        scores = self.model.score_factor(self.params, scale=1.0) / self._freq_weights
        with np.errstate(divide="ignore", invalid="ignore"):  # a row of leverage 1 cannot be left out
            influence.d_params = (columns * (scores / (1 - leverage))[:, None]) @ root.T
        influence.k_vars = self._fit.solution.basis.rank
        return influence


class _Influence(GLMInfluence):
    d_params: Any = None  # statsmodels' own has the wrong sign under a falling link, and fails without full rank
