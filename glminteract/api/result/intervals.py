"""statsmodels' classes for predictions with errors, with the model's own intervals in place of theirs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base import _prediction_inference as theirs
from statsmodels.regression._prediction import PredictionResults

from glminteract.api.result.prediction import NewData, family_of
from glminteract.api.result.rows import InferredRows, shared_df
from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, check_flags, choose
from glminteract.fitting.links import Link
from glminteract.formula.values.table import Table, as_numbers
from glminteract.inference.functions import Functions, Pullback
from glminteract.models.model import Model


@dataclass(frozen=True)
class _Ends:
    """The intervals of rows, on the link scale or through a link."""

    inferred: InferredRows
    new: NewData | None = None
    link: Link | None = None

    def __call__(self, alpha: float) -> Array:
        ends = self.inferred.interval(alpha)
        if self.new is not None:
            ends = self.new.in_place(ends) + self.new.offset[:, None]
        if self.link is None:
            return ends
        if self.link.direction < 0:
            ends = ends[:, ::-1]
        return self.link.ends(ends)


class _Plain(theirs.PredictionResultsBase):
    ends: _Ends

    def conf_int(self, *, alpha: float = 0.05, **_: Any) -> Array:
        return self.ends(alpha)


class _OnLinkScale(PredictionResults):
    ends: _Ends

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        check_flags(obs=obs)
        if obs:
            return super().conf_int(obs, alpha)
        return self.ends(alpha)


class _ThroughLink:
    ends: _Ends

    def conf_int(self, method: str = "endpoint", alpha: float = 0.05, **_: Any) -> Array:
        choose("method", method, ("endpoint", "delta"))
        if method == "delta":
            return super().conf_int(method, alpha)  # type: ignore[misc]
        return self.ends(alpha)


class _Monotonic(_ThroughLink, theirs.PredictionResultsMonotonic):
    pass


class _Mean(_ThroughLink, theirs.PredictionResultsMean):
    pass


def _distribution(df: Array) -> dict[str, Any]:
    if np.isfinite(df).any():
        return {"df": shared_df(df), "dist": "t"}
    return {"df": np.inf, "dist": "norm"}


def predict_rows(model: Model, new: NewData, which: str | None, row_labels: Any) -> Any:
    """Return the class that statsmodels returns for this `which`."""
    link = family_of(model).link
    inferred = InferredRows(model, (Functions.linear(matrix) for _, matrix in new.matrices()))
    eta = new.in_place(inferred.estimate) + new.offset
    error = np.where(np.isnan(eta), np.nan, new.in_place(inferred.error))
    mean, slope = link.inverse(eta)
    options = _distribution(new.in_place(inferred.df)) | {"row_labels": row_labels}
    result: Any
    if which == "linear":
        result = _Plain(eta, error**2, **options)
        result.ends = _Ends(inferred, new)
        return result
    if which == "mean":
        source = link.source
        result = _Monotonic(mean, (slope * error) ** 2, eta, error, source.inverse, source.inverse_deriv, **options)
    else:
        on_link = _OnLinkScale(eta, error**2, model.dispersion, **options)
        on_link.ends = _Ends(inferred, new)
        result = _Mean(mean, (slope * error) ** 2, model.dispersion, linpred=on_link, link=link.source, **options)
    result.ends = _Ends(inferred, new, link)
    return result


def predict_average(model: Model, new: NewData, which: str | None, weights: Any) -> Any:
    """Return the weighted average prediction. The fit's own rows count for what they stand for, as in `means`."""
    shares = _shares(new, weights)
    average = _Average(new, shares, None if which == "linear" else family_of(model).link)
    eta = new.predictor()[shares != 0]
    if not np.isfinite(eta).all():
        with np.errstate(invalid="ignore"):  # limits may be inf - inf
            limit = shares[shares != 0] @ average.outcome(eta)[0]
        return theirs.PredictionResultsBase(np.array([limit]), np.array([np.nan]))
    values, pullback = average(model.parameters[None])
    functions = Functions(values[0], pullback(np.ones((1, 1))), np.zeros(1, np.int8), replay=average)
    inferred = InferredRows(model, [functions])
    result = _Plain(inferred.estimate, inferred.error**2, **_distribution(inferred.df))
    result.ends = _Ends(inferred)
    return result


def _shares(new: NewData, weights: Any) -> Array:
    if weights is None:
        weights = 1 if new.counts is None else new.counts
    index = pd.RangeIndex(len(new.complete)) if new.index is None else new.index
    values = as_numbers(Table(pd.DataFrame(index=index)).align(weights, "agg_weights"), "agg_weights")
    if not (np.isfinite(values).all() and values.sum() > 0):
        raise GlmInteractError("agg_weights must be finite, with a sum above 0.")
    return values / values.sum()


@dataclass(frozen=True)
class _Average:
    """The `Replay` of an average over new rows, which have no grid for the package's averaging to walk."""

    new: NewData
    shares: Array
    link: Link | None

    def outcome(self, eta: Array) -> list[Array]:
        if self.link is None:
            return [eta, np.ones_like(eta)]
        return self.link.inverse(eta)

    def __call__(self, parameters: Array, needed: Array | None = None) -> tuple[Array, Pullback]:
        shares, offset = self.shares[self.new.complete], self.new.offset[self.new.complete]
        values, gradient = np.zeros(len(parameters)), np.zeros(parameters.shape)
        for rows, matrix in self.new.matrices():
            counted = shares[rows] != 0
            own, matrix = shares[rows][counted], matrix[counted]
            mean, slope = self.outcome(parameters @ matrix.T + offset[rows][counted])
            values += mean @ own
            gradient += (slope * own) @ matrix
        return values[:, None], lambda weights: weights * gradient
