"""Which uncertainty ``inference="auto"`` and ``"score"`` stand for, in a GLM. docs/inference.md states the rule."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.absorbed.operators import is_unknown
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.covariance import Covariance
from glminteract.inference.likelihood.dispersion import is_overdispersed, is_small, with_adjusted_shape
from glminteract.inference.likelihood.distance import DistanceTests
from glminteract.inference.likelihood.score import ProfileTests, ScoreTests
from glminteract.inference.uncertainty import Uncertainty

Builders = dict[str, Callable[[], Uncertainty]]


def likelihood_inferences(
    fit: GlmFit, covariance: Covariance, dispersion: float | None = None, judge: GlmFit | None = None
) -> Builders:
    """Return the inferences of a fit with its model-based covariance. None stands for the family's dispersion.

    Overdispersion is judged by the fit's own residuals, or by those of `judge`, a larger model of the same counts.
    """
    family, judge = fit.family, judge or fit
    if not family.is_discrete or not fit.solution.basis.rank or is_unknown(covariance.root):
        return {}
    if fit.solution.is_penalised:
        return {"auto": partial(_penalised, fit, covariance, judge), "score": _refuse_score}
    if dispersion is None:
        dispersion = 1.0 if family.fixes_dispersion else fit.pearson_dispersion
    builders: Builders = {"auto": partial(_automatic, fit, covariance, dispersion, judge)}
    if family.name in ("binomial", "poisson") and dispersion == 1:
        builders["score"] = partial(ScoreTests, covariance, fit, dispersion, is_automatic=False)
    return builders


def distance_tests(wald: Uncertainty, parameters: Array, fit: GlmFit | None = None) -> Uncertainty:
    """Return what ``"auto"`` makes of an uncertainty that has no likelihood behind it.

    `fit` is a GLM of the same design and response, if there are rows.
    """
    if fit is not None and not fit.family.is_discrete:
        return wald
    return DistanceTests(wald, parameters, fit)


def _refuse_score() -> Uncertainty:
    raise GlmInteractError(
        'A fit with penalty="firth" is tested by its penalised likelihood. Use inference="auto", or leave out the '
        "penalty: score tests need none."
    )


def _automatic(fit: GlmFit, covariance: Covariance, dispersion: float, judge: GlmFit) -> Uncertainty:
    if fit.family.estimates_shape and is_small(fit):
        adjusted = with_adjusted_shape(fit)
        label = f"model-based, at the Cox-Reid estimate of alpha, {adjusted.family.source.alpha:.3g}"
        wald = replace(covariance, root=adjusted.solution.covariance_root(), label=label, df=fit.regular_df)
        return ScoreTests(wald, adjusted, 1.0, is_automatic=True, is_widened=True)
    if dispersion == 1 and is_overdispersed(judge):
        return ScoreTests(_quasi(judge, covariance), fit, judge.regular_dispersion, is_automatic=True, is_widened=True)
    if not fit.family.fixes_dispersion and 0 < fit.regular_df < fit.df_resid:
        dilution = fit.df_resid / fit.regular_df
        label = "model-based, with the dispersion of the rows that are not separated"
        wald = replace(covariance, root=covariance.root * np.sqrt(dilution), label=label, df=fit.regular_df)
        return ScoreTests(wald, fit, dispersion * dilution, is_automatic=True)
    return ScoreTests(covariance, fit, dispersion, is_automatic=True)


def _penalised(fit: GlmFit, covariance: Covariance, judge: GlmFit) -> Uncertainty:
    if is_overdispersed(judge):  # the penalised likelihood would be as overconfident as the plain one
        return _quasi(judge, covariance)
    return ProfileTests(covariance, fit)


def _quasi(fit: GlmFit, covariance: Covariance) -> Covariance:
    pearson = fit.regular_dispersion
    label = (
        f"quasi-likelihood, since the data show a dispersion of {pearson:.3g} where the family has 1 "
        '(a missing term can cause that; inference="classical" keeps 1)'
    )
    return replace(covariance, root=covariance.root * np.sqrt(pearson), label=label, df=fit.regular_df)
