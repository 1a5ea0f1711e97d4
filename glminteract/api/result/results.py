"""A real statsmodels result without the dense design. Only this module leans on statsmodels' internals."""

import copy
import html
import textwrap
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import sparse
from statsmodels.base import _prediction_inference as predictions
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults, GLMResultsWrapper
from statsmodels.iolib.summary import Summary
from statsmodels.regression._prediction import PredictionResults

from glminteract.api.result.prediction import NewData, Offsets, finite_coefficients, linear
from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.links import Link
from glminteract.models.adapters import as_model
from glminteract.models.model import Model


class CellGLM(GLM):
    """A GLM whose `exog` is built when it is first read."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        """Give a plain GLM to statsmodels, which builds its submodels by calling a model's class with arrays."""
        return GLM(*args, **options) if args and not isinstance(args[0], Model) else super().__new__(cls)

    def __init__(self, fit: Model, exposure: Array | None) -> None:
        sample, design = fit.sample, fit.design
        assert sample and fit.diagnosis
        self._fit, self._is_ready = fit, False
        self._exog: Array | None = None
        y = sample.y if sample.trials is None else np.column_stack([sample.y, 1 - sample.y]) * sample.trials[:, None]
        endog = pd.DataFrame(y, fit.rows.index, copy=False)
        offset = sample.offset if exposure is None else sample.offset - np.log(exposure)
        # Weights of 1 are broadcast, and the family is set last, so that statsmodels makes no pass over the rows.
        super().__init__(pd.Series([0.0, 1.0]), None)
        self.data.orig_endog, self.data.endog, self.endog = endog, y, sample.y
        self.data.xnames, self.data.ynames = list(design.columns), sample.label
        ones = np.broadcast_to(1.0, len(y))
        self.nobs, self.family = len(y), copy.copy(fit.family.source)
        self._has_offset, self._has_exposure = offset is not None and bool(np.any(offset)), exposure is not None
        if self._has_offset:  # without one, statsmodels 0.14 expects no attribute, and 0.15 None
            self.offset = offset
        if exposure is not None:
            self.exposure = np.log(exposure)
        self._offset_exposure = 0.0 if sample.offset is None else sample.offset
        self._has_freq_weights, self._has_var_weights = (
            sample.freq_weights is not None,
            sample.var_weights is not None,
        )
        self.freq_weights = ones if sample.freq_weights is None else sample.freq_weights
        self.var_weights = ones if sample.var_weights is None else sample.var_weights
        self.iweights = (
            self.freq_weights * self.var_weights if self._has_freq_weights or self._has_var_weights else ones
        )
        self.n_trials = ones if sample.trials is None else sample.trials
        if fit.family.kind == "binomial":
            self.family.n = 1 if sample.trials is None else sample.trials
            self._init_keys.append("n_trials")
        self.scaletype = "x2" if fit.family.quasi else None
        self.k_constant = self.data.k_constant = int(frozenset() in design.spanned)
        self.data.const_idx = design.columns.index("Intercept") if "Intercept" in design.columns else None
        self.formula, self._is_ready = design.formula, True

    def initialize(self) -> None:
        assert self._fit.sample and self._fit.diagnosis
        self.wnobs, rank = self._fit.sample.size, self._fit.diagnosis.basis.rank
        self.df_model, self.df_resid = rank - 1, self.wnobs - rank

    @property
    def exog(self) -> Array | None:
        if self._exog is None and self._is_ready:
            self._exog = self.data.exog = self._fit.rows.matrix()
        return self._exog

    @exog.setter
    def exog(self, matrix: Array | None) -> None:
        self._exog = matrix

    def predict(
        self,
        params: Any,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        which: str = "mean",
        **options: Any,
    ) -> Any:
        if exog is not None or exposure is not None or offset is not None or which == "var_unscaled":
            return super().predict(params, exog, exposure, offset, which, **options)
        eta = self._fit.rows.times(np.asarray(params)) + self._offset_exposure
        mean = self._fit.family.link.inverse(eta)[0]
        if self._fit.predictors[
            0
        ].estimability.separation:  # statsmodels' likelihoods take the logs of the mean and of 1 - mean
            mean = np.clip(mean, 1e-100, self._fit.family.bounds[1] - 1e-16)
        return eta if which == "linear" else mean

    def hessian(self, params: Any, scale: Any = None, observed: Any = None) -> Array:
        self._tmp_like_exog = np.empty_like(self.exog)
        return super().hessian(params, scale, observed)


class CellResults(GLMResults):
    """GLM results that withhold inference for what the data do not determine."""

    def __init__(self, model: CellGLM, cov_type: str, sides: Offsets) -> None:
        self.glminteract_fit = fit = model._fit
        solution = fit.fit.solution
        assert solution
        super().__init__(
            model, finite_coefficients(fit), None, fit.dispersion, use_t=bool(np.isfinite(fit.uncertainty.df))
        )
        del self.normalized_cov_params  # so that it is computed when first read
        self._sides = sides
        self.method, self.converged = "IRLS", solution.converged
        self.fit_history = {"iteration": solution.iterations}
        self.mle_settings = {"optimizer": "IRLS"}
        self.cov_type = cov_type
        if cov_type != "nonrobust":
            self.cov_kwds = {"description": f"Standard errors are {fit.uncertainty.label}."}
        if self.use_t:
            self.df_resid_inference = fit.uncertainty.df

    @cached_property
    def _coefficients(self) -> tuple[Array, Array]:
        return linear(self.glminteract_fit, sparse.eye_array(len(self.params), format="csr"))

    @cached_property
    def bse(self) -> Array:
        return self._coefficients[1]

    @cached_property
    def normalized_cov_params(self) -> Array:
        covariance = self.glminteract_fit.uncertainty
        root = covariance.root if covariance.model_root is None else covariance.model_root
        return _withhold(root @ root.T / self.scale, self.bse, self.bse)

    @cached_property
    def cov_params_default(self) -> Array:
        root = self.glminteract_fit.uncertainty.root
        return _withhold(root @ root.T, self.bse, self.bse)

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Array:
        """Return the covariance, or that of `r_matrix`'s rows, which may be determined where coefficients are not."""
        if r_matrix is None or cov_p is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        fit = self.glminteract_fit
        root = fit.uncertainty.root
        left, right = (np.atleast_2d(rows).astype(float) for rows in (r_matrix, r_matrix if other is None else other))
        covariance = _withhold((left @ root) @ (right @ root).T, linear(fit, left)[1], linear(fit, right)[1])
        return covariance if np.ndim(r_matrix) == 2 else covariance.squeeze()

    def _constraints(self, r_matrix: Any) -> Array:
        try:
            return patsy.DesignInfo(self.model.data.xnames).linear_constraint(r_matrix).coefs
        except (patsy.PatsyError, ValueError) as fault:
            raise GlmInteractError(f"Cannot read the hypothesis: {fault}\nThe coefficients are in params.") from None

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: Any = None) -> Any:
        effect = linear(self.glminteract_fit, self._constraints(r_matrix))[0]
        with np.errstate(invalid="ignore"):
            test = super().t_test(r_matrix, cov_p, use_t)
        test.effect = effect
        return test

    def wald_test(self, r_matrix: Any, *args: Any, **options: Any) -> Any:
        if np.isnan(linear(self.glminteract_fit, self._constraints(r_matrix))[1]).any():
            raise GlmInteractError(
                "The data do not determine all of this hypothesis. "
                "gi.anova(fit) and joint_test() test the part that they do."
            )
        return super().wald_test(r_matrix, *args, **options)

    def wald_test_terms(self, *args: Any, **options: Any) -> Any:
        raise GlmInteractError('Use gi.anova(fit, type=3, test="wald"), whose tests do not depend on the coding.')

    def t_test_pairwise(self, *args: Any, **options: Any) -> Any:
        raise GlmInteractError("Use gi.means(fit, factor).contrast(), which also holds when the factor interacts.")

    def get_margeff(self, *args: Any, **options: Any) -> Any:
        fit = self.glminteract_fit
        uses = [name for term in fit.design.terms for name in term.names]
        if fit.faults or len(set(uses)) < len(uses):
            raise GlmInteractError(
                "get_margeff moves one column at a time, which is wrong for this model. "
                'Use gi.slopes(fit, x, average="observed").'
            )
        return super().get_margeff(*args, **options)

    def remove_data(self) -> None:
        raise GlmInteractError("This fit cannot do without its rows. Store its params, cov_params() or tables instead.")

    def predict(
        self, exog: Any = None, transform: bool = True, exposure: Any = None, offset: Any = None, which: str = "mean"
    ) -> Any:
        """Predict means, or with ``which="linear"`` the linear predictor. What is not estimable is NaN."""
        choose("which", which, ("mean", "linear", "var_unscaled"))
        new = NewData.read(self.glminteract_fit, exog, transform, offset, exposure, self._sides)
        values = new.predictor()
        if which != "linear":
            values = self.glminteract_fit.family.link.inverse(values)[0]
        if which == "var_unscaled":
            values = self.family.variance(values)
        return values if exog is None or new.index is None else pd.Series(values, new.index)

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        which: str | None = None,
        average: bool = False,
        agg_weights: Any = None,
        row_labels: Any = None,
    ) -> Any:
        """Predict with standard errors and intervals, which are NaN for what is not determined."""
        fit = self.glminteract_fit
        new = NewData.read(fit, exog, transform, offset, exposure, self._sides)
        choose("which", which or "mean", ("mean", "linear"))
        eta, errors = new.predictor(), new.errors()
        mean, slope = fit.family.link.inverse(eta)
        shared = {
            "df": fit.uncertainty.df,
            "dist": "t" if self.use_t else "norm",
            "row_labels": new.index if row_labels is None else row_labels,
        }
        if average:
            value, error = new.average(agg_weights, on_link_scale=which == "linear")
            return predictions.PredictionResultsBase(value, error**2, **shared | {"row_labels": None})
        if which == "linear":
            return predictions.PredictionResultsBase(eta, errors**2, **shared)
        # statsmodels maps an interval's ends as they come, which turns it round under a falling link.
        link = copy.copy(self.family.link)
        link.inverse = partial(_interval, fit.family.link)
        if which == "mean":
            return predictions.PredictionResultsMonotonic(
                mean, (slope * errors) ** 2, eta, errors, link.inverse, link.inverse_deriv, **shared
            )
        on_link = PredictionResults(eta, errors**2, self.scale, **shared)
        return predictions.PredictionResultsMean(
            mean, (slope * errors) ** 2, self.scale, linpred=on_link, link=link, **shared
        )

    def _shown(self) -> "CellResults":
        """Return a copy whose undetermined coefficients are NaN or their limits, to be printed."""
        shown = copy.copy(self)
        shown._cache = {**self._cache, "mu": self.mu}
        shown.params = self._coefficients[0]
        return shown

    def _remarks(self) -> list[str]:
        fit = self.glminteract_fit
        remarks = [finding.message for finding in fit.faults] + fit.cautions
        if fit.sample and fit.sample.event:
            remarks.append(f"The model is for the probability that {fit.labels.response} = {fit.sample.event}.")
        return remarks

    def summary(self, *args: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            summary = GLMResults.summary(self._shown(), *args, **options)
        summary.__class__ = _Summary
        if remarks := self._remarks():
            summary.add_extra_txt([textwrap.fill(remark, 78) for remark in remarks])
        return summary

    def summary2(self, *args: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            return GLMResults.summary2(self._shown(), *args, **options)


@as_model.register
def _(result: CellResults) -> Model:
    return result.glminteract_fit


class _Summary(Summary):
    """A summary whose names and levels stay text in HTML."""

    def as_html(self) -> str:
        return f"<pre>{html.escape(self.as_text())}</pre>"


def _interval(link: Link, ends: Array) -> Array:
    return np.sort(link.ends(ends)) if np.ndim(ends) == 2 else link.inverse(np.asarray(ends))[0]


def _withhold(covariance: Array, row_errors: Array, column_errors: Array) -> Array:
    return np.where(np.isnan(row_errors)[:, None] | np.isnan(column_errors), np.nan, covariance)


def wrap(fit: Model, cov_type: str, sides: Offsets) -> GLMResultsWrapper:
    """Dress a fit as a statsmodels result."""
    return GLMResultsWrapper(CellResults(CellGLM(fit, sides.values.get("exposure")), cov_type, sides))
