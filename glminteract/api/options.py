"""Accept any kind of fit, with the options that choose its uncertainty."""

from dataclasses import replace
from typing import Any

from glminteract.errors import GlmInteractError, check_df, choose
from glminteract.inference.covariance import Covariance, read_covariance
from glminteract.models.adapters import as_model
from glminteract.models.model import INFERENCES, Model
from glminteract.models.pooled.model import for_each_copy
from glminteract.models.pooled.rows import Pooled
from glminteract.models.smearing import smeared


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
    own, names = model.uncertainty, model.design.columns
    if len(model.parameters) > len(names) or model.predictors[0].why_no_level:
        raise GlmInteractError(
            "This model's parameters are not just its coefficients, so cov= does not apply. "
            "Fit it with the covariance that you want."
        )
    model_root = own.model_root if isinstance(own, Covariance) else None
    return Covariance(read_covariance(cov, names), "as given by cov=", float(own.df), model_root)
