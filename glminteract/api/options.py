"""Accept any kind of fit, with the options that choose its uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from glminteract.errors import GlmInteractError, check_df, choose
from glminteract.inference.covariance import Covariance, read_covariance
from glminteract.models.adapters import as_model
from glminteract.models.model import INFERENCES, Model
from glminteract.models.pooled.model import for_each_copy
from glminteract.models.pooled.rows import Pooled
from glminteract.models.smearing import smeared

_NOT_GIVEN = "it rests on parameters that cov= does not cover, such as absorbed effects, thresholds or an inflation"


def read_model(
    fit: Any, inference: str = "auto", df: float | None = None, cov: Any = None, bias_adjust: bool = False
) -> Model:
    """Return the model under this inference, with another covariance or other df if they are given."""
    choose("bias_adjust", bias_adjust, (False, True))
    model = _with_uncertainty(as_model(fit), inference, df, cov)
    return for_each_copy(model, smeared) if bias_adjust else model


def _with_uncertainty(model: Model, inference: str, df: float | None, cov: Any) -> Model:
    choose("inference", inference, INFERENCES)
    if df is None and cov is None:
        return model.under(inference)
    if inference == "score":
        raise GlmInteractError('df= and cov= describe a Wald test, so they do not go with inference="score".')
    if cov is None:
        uncertainty = model.under(inference).uncertainty
    elif model.is_many:
        raise GlmInteractError("Each of many responses has its own covariance, so cov= does not apply.")
    elif isinstance(model.uncertainty, Pooled):
        raise GlmInteractError("Each imputed copy has its own covariance, so cov= does not apply.")
    else:
        uncertainty = _given_covariance(model, cov)
    if df is not None:
        uncertainty = uncertainty.with_df(check_df(df))
    return replace(model, uncertainty=uncertainty, inferences={}, inference="classical")


def _given_covariance(model: Model, cov: Any) -> Covariance:
    """Take the covariance of the listed coefficients. A row that rests on any other parameter gets no error."""
    own, first, design = model.uncertainty, model.predictors[0], model.design
    if sum(predictor.is_link_scale for predictor in model.predictors) > 1:
        raise GlmInteractError(
            "Each outcome has its own coefficients, so cov= does not apply. Fit it with the covariance that you want."
        )
    columns = design.listed
    if first.why_no_level:  # then the fit itself lists no intercept
        columns = columns[np.array(design.listed_columns) != "Intercept"]
    everything = np.arange(len(model.parameters))
    given = everything[first.positions][columns]
    given_root = read_covariance(cov, [design.columns[place] for place in columns])
    root = np.zeros((len(everything), given_root.shape[1]))
    root[given] = given_root

    model_root = own.model_root if isinstance(own, Covariance) else None
    covariance = Covariance(root, "as given by cov=", float(own.df), model_root)
    if len(given) == len(everything):
        return covariance
    others = sparse.eye_array(len(everything), format="csc")[:, np.delete(everything, given)]
    return replace(covariance, blind=others, why_blind=_NOT_GIVEN)
