"""The result of a fit in partitions. What is a sum over rows takes a pass, and what has a value for each is refused."""

import copy
from functools import cached_property, partial
from typing import Any, NoReturn, cast

import numpy as np

from glminteract.api.result.goodness import log_likelihood
from glminteract.api.result.model import CellGLM, keep_inside
from glminteract.api.result.prediction import Offsets
from glminteract.api.result.results import CellResults
from glminteract.api.result.specs import LazyData
from glminteract.arrays import Array
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.scoring import MAX_ITERATIONS
from glminteract.models.glm import GlmRequest
from glminteract.models.model import Model
from glminteract.partitions.fitting.fit import PartitionedFit
from glminteract.partitions.reading.rows import PartitionedRows, refuse_rows

_CONVERGED = 1e-12  # a fall in the null model's deviance, for each observation


class _Refused:
    """An attribute that statsmodels may set and read only while it sets itself up, on the witnesses."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def __delete__(self, instance: Any) -> None:
        del vars(instance)[self._name]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if vars(instance).get("_is_sealed"):
            refuse_rows(self._name.lstrip("_"))
        if self._name not in vars(instance):
            raise AttributeError(self._name)
        return vars(instance)[self._name]


def _refusing(*names: str) -> Any:
    def decorate(cls: type) -> type:
        for name in names:
            refused = _Refused()
            refused.__set_name__(cls, name)
            setattr(cls, name, refused)
        return cls

    return decorate


@_refusing("endog", "orig_endog", "exog", "orig_exog", "frame", "row_labels")
class _Data(LazyData):
    """The witnesses' data, once statsmodels has read them."""


@_refusing("endog", "freq_weights", "var_weights", "iweights", "n_trials", "offset", "exposure", "_offset_exposure")
class PartitionedGLM(CellGLM):
    @property
    def exog(self) -> None:
        if self._is_ready:
            refuse_rows("The design matrix")

    @exog.setter
    def exog(self, matrix: None) -> None:
        pass

    def fit(self, *args: Any, **options: Any) -> NoReturn:
        refuse_rows("statsmodels' own fit")


@_refusing(
    *("mu", "fittedvalues", "null", "resid_response", "resid_pearson", "resid_working", "resid_deviance"),
    *("resid_anscombe", "resid_anscombe_scaled", "resid_anscombe_unscaled"),
    *("_endog", "_freq_weights", "_var_weights", "_iweights"),
)
class PartitionedResults(CellResults):
    _glm_class = PartitionedGLM

    def __init__(self, model: Model, request: GlmRequest) -> None:
        super().__init__(model, request, _offsets_of(model))
        glm = self.model
        self.nobs = glm.nobs = len(model.rows)
        glm.data.__class__ = _Data
        self._is_sealed = glm._is_sealed = glm.data._is_sealed = True

    @property
    def _fit(self) -> PartitionedFit:
        return cast(PartitionedFit, super()._fit)

    @cached_property
    def _null_level(self) -> float:
        """The intercept of the model that has no other term. Beside an offset, scoring finds it."""
        fit = self._fit
        weight, total, offset = fit.reduce(_weigh_response)
        with np.errstate(all="ignore"):
            level = float(fit.family.link(np.array(total / weight))) - offset / weight
        if fit.sample.offset is None or not np.isfinite(level):
            return level
        for _ in range(MAX_ITERATIONS):
            information, score = fit.reduce(partial(_null_step, level))
            level += score / information
            if not score**2 / information > _CONVERGED * weight:
                break
        return level

    @cached_property
    def deviance(self) -> float:
        return self._fit.reduce(partial(_deviance, None))

    @cached_property
    def null_deviance(self) -> float:
        return self._fit.reduce(partial(_deviance, self._null_level))

    @cached_property
    def pearson_chi2(self) -> float:
        return self._fit.pearson_chi2()

    def _sum_log_densities(self, *, of_null: bool, scale: float) -> float:
        return self._fit.reduce(partial(_own_likelihood, self._null_level if of_null else None, scale))

    def _shown(self) -> CellResults:
        shown = copy.copy(self)
        shown.params = self._inferred.estimate
        return shown

    def predict(
        self, exog: Any = None, transform: bool = True, exposure: Any = None, offset: Any = None, which: str = "mean"
    ) -> Any:
        """Predict as in memory. The fit's own data get a Dask Series, which is NaN where an input is missing."""
        if exog is None:
            exog = self._fit.rows.passes.frame
        return super().predict(exog, transform, exposure, offset, which)


def _offsets_of(model: Model) -> Offsets:
    """Return the fit's offsets, with values for the witnesses that only say which there are."""
    assert isinstance(model.rows, PartitionedRows)
    columns, ones = model.rows.passes.reader.extras, np.ones(len(model.rows.witnesses))
    return Offsets.of(ones if model.design.offsets else None, dict.fromkeys(columns, ones), columns)


def _means(level: float | None, fit: GlmFit) -> Array:
    """Return each row's fitted mean, or with a `level` that of the null model."""
    sample, family = fit.sample, fit.family
    if level is not None:
        eta = np.full(len(sample.y), level)
        return family.link.inverse(eta if sample.offset is None else eta + sample.offset)[0]
    eta, rows = fit.solution.by_row()
    if isinstance(rows, slice):
        return family.link.inverse(eta)[0]
    return keep_inside(np.where(rows, family.link.inverse(eta)[0], sample.y), family)


def _weights(fit: GlmFit) -> Array:
    return np.ones(len(fit.rows)) if fit.sample.weights is None else fit.sample.weights


def _weigh_response(fit: GlmFit) -> Array:
    weights, sample = _weights(fit), fit.sample
    return np.array([weights.sum(), weights @ sample.y, 0 if sample.offset is None else weights @ sample.offset])


def _null_step(level: float, fit: GlmFit) -> Array:
    assert fit.sample.offset is not None
    information, score, _, _ = fit.family.working(level + fit.sample.offset, fit.sample.y, _weights(fit))
    return np.array([information.sum(), score.sum()])


def _deviance(level: float | None, fit: GlmFit) -> float:
    with np.errstate(all="ignore"):
        return fit.family.source.deviance(fit.sample.y, _means(level, fit), _weights(fit))


def _own_likelihood(level: float | None, scale: float, fit: GlmFit) -> float:
    with np.errstate(all="ignore"):
        return log_likelihood(fit.family, fit.sample, _means(level, fit), scale)
