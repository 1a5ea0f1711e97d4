"""The result itself: statsmodels' methods, each answered by the `Model` or refused."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper

from glminteract.api.result.absorbed import absorbed_effects
from glminteract.api.result.goodness import Goodness
from glminteract.api.result.hypotheses import SeparateTests, joint_test, read_hypothesis, require_determined
from glminteract.api.result.intervals import predict_average, predict_rows
from glminteract.api.result.margins import Margins, check_margins
from glminteract.api.result.model import CellGLM, fit_of
from glminteract.api.result.prediction import NewData, Offsets, predict_lazily
from glminteract.api.result.rows import InferredRows
from glminteract.api.result.summaries import complete_summary, complete_summary2
from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError, check_flags, choose, warn
from glminteract.formula.values.frames import is_dask
from glminteract.inference.functions import Functions
from glminteract.inference.sandwich import count_clusters
from glminteract.inference.uncertainty import with_lengths
from glminteract.models.adapters import as_model
from glminteract.models.glm import GlmRequest
from glminteract.models.model import Model


class CellResultsWrapper(GLMResultsWrapper):
    """Adds the names. statsmodels' wrapper would call its own versions of these two methods, and not ours."""

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the coefficients' intervals."""
        return pd.DataFrame(self._results.conf_int(alpha), self.model.exog_names)

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Any:
        """Return the covariance of the coefficients, of some of them, or of `r_matrix`'s rows."""
        covariance = self._results.cov_params(r_matrix, column, scale, cov_p, other)
        if r_matrix is None and column is None:
            return pd.DataFrame(covariance, self.model.exog_names, self.model.exog_names)
        return covariance


class CellResults(Goodness):
    """GLM results that withhold inference for what the data do not determine."""

    _glm_class = CellGLM

    def __init__(self, model: Model, request: GlmRequest, offsets: Offsets) -> None:
        self.glminteract_fit, self._offsets = model, offsets
        cov_type, self._inference = _reported_kind(request)
        solution, uncertainty = fit_of(model).solution, model.under(self._inference).uncertainty
        glm = self._glm_class(model, offsets.values.get("exposure"))
        df = float(uncertainty.df)
        super().__init__(
            glm, glm._coefficients[model.design.listed], None, model.dispersion, use_t=bool(np.isfinite(df))
        )
        del self.normalized_cov_params  # so that it is computed when first read
        self.cov_type = cov_type
        if cov_type != "nonrobust":
            self.cov_kwds = {"description": f"Standard errors are {uncertainty.label}."}
        if self.use_t:
            self.df_resid_inference = df
        elif cov_type == "cluster":  # the fit's own tests are normal, so these serve a user who asks for t or F
            self.df_resid_inference = count_clusters(model.uncertainty) - 1 or self.df_resid
        else:
            self.df_resid_inference = self.df_resid
        self.method, self.converged = "IRLS", solution.converged
        self.fit_history = {"iteration": solution.iterations}
        self.mle_settings = {"optimizer": "IRLS"}

    def _reported(self, use_t: bool | None = None) -> Model:
        """Return the model whose tests the result reports, or the t or normal tests that the user asked for."""
        model = self.glminteract_fit.under(self._inference)
        if use_t is None:
            use_t = self.use_t
        if use_t == np.isfinite(model.uncertainty.df):
            return model
        df = self.df_resid_inference if use_t else np.inf
        return replace(model, uncertainty=model.uncertainty.with_df(df))

    @property
    def absorbed(self) -> dict[str, pd.Series]:
        """The effects of each factor after the bar, by level, measured from the first level whose effect is finite."""
        return absorbed_effects(self.glminteract_fit, self.model._coefficients)

    @property
    def _selection(self) -> Matrix:
        return self.glminteract_fit.design.selection

    @cached_property
    def _inferred(self) -> InferredRows:
        return InferredRows(self._reported(), [Functions.linear(self._selection)])

    @cached_property
    def _tests(self) -> tuple[Array, Array]:
        return self._inferred.test()

    @property
    def bse(self) -> Array:
        return self._inferred.error.copy()

    @property
    def tvalues(self) -> Array:
        return self._tests[0].copy()

    @property
    def pvalues(self) -> Array:
        return self._tests[1].copy()

    def conf_int(self, alpha: float = 0.05) -> Array:
        return self._inferred.interval(alpha)

    @cached_property
    def normalized_cov_params(self) -> Array:
        solution = self._fit.solution
        root = dense(self._selection @ solution.covariance_root())
        root = np.where(np.isnan(self.bse)[:, None], np.nan, root)
        return root @ root.T

    @cached_property
    def cov_params_default(self) -> Array:
        spread = self._spread(self._selection)
        return spread @ spread.T

    def _spread(self, rows: Matrix) -> Array:
        """Return a root of the rows' covariance, which is NaN in those that have no error."""
        model, functions = self._reported(), Functions.linear(rows)
        return with_lengths(model.uncertainty.spread(functions), InferredRows(model, [functions]).error)

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Array:
        """Return the covariance, or that of `r_matrix`'s rows, which may be determined where coefficients are not."""
        if r_matrix is None or column is not None or cov_p is not None:
            covariance = super().cov_params(r_matrix, column, None, cov_p, other)
        else:
            rows = np.atleast_2d(r_matrix)
            spread = self._spread(np.vstack([rows] if other is None else [rows, other]) @ self._selection)
            left = spread[: len(rows)]
            covariance = left @ (left if other is None else spread[len(rows) :]).T
            if np.ndim(r_matrix) == 1:
                covariance = covariance.squeeze()
        if scale is None or cov_p is not None or self._reported().uncertainty.is_robust:  # a sandwich has no scale
            return covariance.copy()
        return covariance * scale / self.scale

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: Any = None) -> Any:
        model = self._reported(use_t)
        rows, nulls = read_hypothesis(model, r_matrix)
        if cov_p is None:
            return SeparateTests(model, rows, nulls)
        require_determined(model, rows)
        return super().t_test(r_matrix, cov_p, use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: Any = None,
        df_constraints: Any = None,
        scalar: bool = True,
    ) -> Any:
        check_flags(scalar=scalar)
        model = self._reported(use_f)
        rows, nulls = read_hypothesis(model, r_matrix)
        if cov_p is None and invcov is None and df_constraints is None:
            return joint_test(model, rows, nulls, scalar=scalar)
        require_determined(model, rows)
        return super().wald_test(r_matrix, cov_p, invcov, use_f, df_constraints, scalar)

    def wald_test_terms(self, *args: Any, **options: Any) -> Any:
        raise GlmInteractError('Use gi.anova(fit, type=3, test="wald"), whose tests do not depend on the coding.')

    def t_test_pairwise(self, *args: Any, **options: Any) -> Any:
        raise GlmInteractError("Use gi.means(fit, factor).contrast(), which also holds when the factor interacts.")

    def get_margeff(
        self, at: str = "overall", method: str = "dydx", atexog: Any = None, dummy: bool = False, count: bool = False
    ) -> Any:
        check_flags(dummy=dummy, count=count)
        model = self._reported()
        check_margins(model, dummy=dummy)
        return Margins(self, (at, method, atexog, dummy, count), float(model.uncertainty.df))

    def remove_data(self) -> None:
        raise GlmInteractError("This fit cannot do without its rows. Store its params, cov_params() or tables instead.")

    def predict(
        self, exog: Any = None, transform: bool = True, exposure: Any = None, offset: Any = None, which: str = "mean"
    ) -> Any:
        """Predict means, or with ``which="linear"`` the linear predictor. What is not estimable is NaN.

        A Dask DataFrame gets a Dask Series, which is not computed.
        """
        choose("which", which, ("mean", "linear", "var_unscaled"))
        if is_dask(exog):
            return predict_lazily(self.glminteract_fit, exog, offset, exposure, self._offsets, which)
        new = NewData.read(self.glminteract_fit, exog, transform, offset, exposure, self._offsets)
        values = new.predict(which)
        if exog is None or new.index is None:
            return values
        return pd.Series(values, new.index)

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
        check_flags(average=average)
        choose("which", which or "mean", ("mean", "linear"))
        model = self._reported()
        new = NewData.read(model, exog, transform, offset, exposure, self._offsets)
        if average:
            return predict_average(model, new, which, agg_weights)
        return predict_rows(model, new, which, new.index if row_labels is None else row_labels)

    def get_distribution(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        var_weights: Any = 1.0,
        n_trials: Any = 1.0,
    ) -> Any:
        """Return scipy's distribution of the response, whose mean is that of `predict` times `n_trials`."""
        family, scale, options = self._fit.family, self.scale, {}
        if family.is_discrete:
            scale = 1.0
        if family.quasi:
            warn(f"The {family.name} family has no distribution, so this one has no overdispersion.", UserWarning)
        if family.kind == "binomial":
            options["n_trials"] = n_trials
        mean = self.predict(exog, exposure=exposure, offset=offset)
        return self.family.get_distribution(np.asarray(mean), scale, var_weights=var_weights, **options)

    def _shown(self) -> "CellResults":
        """Return a copy whose undetermined coefficients are NaN or their limits, to be printed."""
        estimate, mean = self._inferred.estimate, self.mu
        shown = copy.copy(self)
        shown.params, shown._cache = estimate, {**self._cache, "mu": mean}
        return shown

    def summary(self, *args: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            summary = GLMResults.summary(self._shown(), *args, **options)
        return complete_summary(summary, self._reported(), self._inferred, self.df_resid)

    def summary2(self, *args: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            summary = GLMResults.summary2(self._shown(), *args, **options)
        return complete_summary2(summary, self._reported(), self._inferred, self.df_resid)


@as_model.register
def _(result: CellResults) -> Model:
    return result.glminteract_fit


def _reported_kind(request: GlmRequest) -> tuple[str, str]:
    """Return the result's `cov_type`, and the inference that it reports: R's, but for clusters and a penalty."""
    if request.is_survey:
        return "survey", "classical"
    if request.clusters:
        return "cluster", "auto"
    if request.penalty is not None:
        return request.cov_type, "auto"
    return request.cov_type, "classical"
