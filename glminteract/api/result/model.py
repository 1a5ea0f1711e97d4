"""A real statsmodels GLM, made without a pass over the rows and without the dense design."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLM

from glminteract.api.result.prediction import family_of
from glminteract.api.result.specs import LazyData
from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.near_limit import near_limit
from glminteract.models.adapters import as_model
from glminteract.models.model import Model

# statsmodels' likelihoods take the logarithms of the mean and of 1 - mean, so a separated one stays this far inside.
_ABOVE_ZERO, _BELOW_ONE = 1e-100, 1e-16


def fit_of(model: Model) -> GlmFit:
    assert model.fit
    return model.fit


def keep_inside(mean: Array, family: Family) -> Array:
    return np.clip(mean, _ABOVE_ZERO, family.bounds[1] - _BELOW_ONE)


def _finite_coefficients(model: Model) -> Array:
    """Return coefficients that reproduce the fitted values: under separation, far along a separating direction."""
    separation = model.predictors[0].estimability.separation
    if separation is None:
        return model.parameters.copy()
    return near_limit(fit_of(model), separation, model.parameters)


class CellGLM(GLM):
    """A GLM whose `exog` is built when it is first read."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        """Give a plain GLM to statsmodels, which builds its submodels by calling a model's class with arrays."""
        if args and not isinstance(args[0], Model):
            return GLM(*args, **options)
        return super().__new__(cls)

    def __init__(self, model: Model, exposure: Array | None) -> None:
        self._model, self._is_ready = model, False
        # The absorbed ones among these stay as they are, whatever params are given.
        self._coefficients = _finite_coefficients(model)
        # statsmodels sets itself up on two rows, and then the real ones are put in their place.
        super().__init__(pd.Series([0.0, 1.0]), None)
        sample, family = fit_of(model).sample, family_of(model)
        response = sample.y
        if sample.trials is not None:
            response = np.column_stack([sample.y, 1 - sample.y]) * sample.trials[:, None]
        self.data = LazyData(model.rows.witnesses, response, sample.label)
        self.endog, self.nobs, self.k_constant = sample.y, len(sample.y), self.data.k_constant
        self._set_offsets(sample.offset, exposure)
        self._set_weights(sample)
        self.family = copy.copy(family.source)
        if family.kind == "binomial":
            self.family.n = 1 if sample.trials is None else sample.trials
            self._init_keys.append("n_trials")
        self.scaletype = "x2" if family.quasi else None
        self.formula, self._is_ready = model.design.formula, True

    def _set_offsets(self, total: Array | None, exposure: Array | None) -> None:
        """Set only those that there are: without one, statsmodels 0.14 expects no attribute, and 0.15 None."""
        self._offset_exposure = 0.0 if total is None else total
        self._has_exposure, offset = exposure is not None, self._offset_exposure
        if exposure is not None:
            self.exposure = np.log(exposure)
            offset = offset - self.exposure
        self._has_offset = bool(np.any(offset))
        if self._has_offset:
            self.offset = offset

    def _set_weights(self, sample: Sample) -> None:
        precisions = sample.var_weights
        if sample.sampling_weights is not None:  # they enter the score and the deviance as precisions do
            precisions = sample.sampling_weights * (1 if precisions is None else precisions)
        ones = np.broadcast_to(1.0, len(sample.y))
        self._has_freq_weights, self._has_var_weights = sample.freq_weights is not None, precisions is not None
        self.freq_weights = ones if sample.freq_weights is None else sample.freq_weights
        self.var_weights = ones if precisions is None else precisions
        self.n_trials = ones if sample.trials is None else sample.trials
        self.iweights = ones
        if self._has_freq_weights or self._has_var_weights:
            self.iweights = self.freq_weights * self.var_weights

    def initialize(self) -> None:
        fit = fit_of(self._model)
        self.wnobs, self.df_model, self.df_resid = fit.sample.size, fit.solution.basis.rank - 1, fit.df_resid

    @property
    def exog(self) -> Array | None:
        return self.data.exog if self._is_ready else None

    @exog.setter
    def exog(self, matrix: Array | None) -> None:
        self.data.exog = matrix

    def predict(
        self,
        params: Any,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        which: str = "mean",
        **options: Any,
    ) -> Any:
        is_own_rows = exog is None and exposure is None and offset is None
        if options or not is_own_rows or which not in ("mean", "linear") or np.iscomplexobj(params):
            return super().predict(params, exog, exposure, offset, which, **options)
        coefficients = self._coefficients.copy()
        coefficients[self._model.design.listed] = params
        eta = self._model.rows.times(coefficients) + self._offset_exposure
        if which == "linear":
            return eta
        family = family_of(self._model)
        mean = family.link.inverse(eta)[0]
        if fit_of(self._model).solution.separation:
            return keep_inside(mean, family)
        return mean

    def _estimate_x2_scale(self, mu: Array) -> float:
        """Count the trials, which statsmodels leaves out. Its score, Hessian and influence all divide by this."""
        squares = (self.endog - mu) ** 2 / self.family.variance(mu)
        return np.sum(squares * self.iweights * self.n_trials) / self.df_resid

    def hessian(self, params: Any, scale: Any = None, observed: Any = None) -> Array:
        self._tmp_like_exog = np.empty_like(self.exog)  # statsmodels' workspace, which it made for two rows
        return super().hessian(params, scale, observed)

    def fit(self, *args: Any, **options: Any) -> Any:
        """Fit a copy, since statsmodels' fit resets its model's kind of scale. A quasi family keeps its dispersion."""
        if self.scaletype is not None:
            options.setdefault("scale", self.scaletype)
        return GLM.fit(copy.copy(self), *args, **options)


@as_model.register(CellGLM)
def _(result: Any) -> Model:
    raise GlmInteractError(
        "This is the model of a gi.glm result, or statsmodels' own fit of it. Pass that result itself."
    )
