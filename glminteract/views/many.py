"""`fit_many`: one design, thousands of responses."""

from functools import cached_property
from typing import Any

import pandas as pd

from glminteract.display.tables import Sheet, Shown
from glminteract.errors import GlmInteractError
from glminteract.fitting.fit import Fit
from glminteract.fitting.glm import warn_of_faults
from glminteract.fitting.many import fit_responses
from glminteract.fitting.matrices import from_anndata
from glminteract.inference.prior import Prior


class ManyFit(Shown):
    """The result of `fit_many`. Pass it to `means`, `slopes`, `interaction`, `anova`, `audit` or `report`.

    Attributes
    ----------
    prior : Prior or None
        The variance prior, with ``df`` (d0) and ``variance`` (s0^2); None without moderation.
    correlation : float or None
        The correlation of samples in one block.

    Examples
    --------
    >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
    >>> round(fit.prior.df, 2)
    2.59
    """

    def __init__(self, fit: Fit, prior: Prior | None, correlation: float | None) -> None:
        assert fit.many
        self.glminteract_fit, self._many, self.prior, self.correlation = fit, fit.many, prior, correlation

    @property
    def notes(self) -> list[str]:
        """The cautions that stand under every table."""
        return list(self.glminteract_fit.cautions)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """Each response's ``mean``, raw and moderated variance, residual and total df, and whether it is ``constant``."""
        many = self._many
        columns = {
            "mean": many.batch.mean,
            "variance": many.batch.variance,
            "variance_moderated": many.variance,
        }
        columns |= {
            "df_resid": many.batch.df,
            "df": self.glminteract_fit.covariance.df,
            "constant": many.constant,
        }
        return pd.DataFrame(columns, many.names, copy=True)

    def sheets(self) -> list[Sheet]:
        fit = self.glminteract_fit
        title = f"{fit.design.formula}: {len(self._many.names):,} responses, {fit.design.n_rows:,} samples"
        return [
            Sheet(
                title,
                None,
                [
                    f"Variances: {fit.covariance.label}.",
                    *(finding.message for finding in fit.faults),
                    *self.notes,
                ],
            )
        ]


def fit_many(
    formula: str,
    samples: Any,
    responses: Any = None,
    *,
    weights: Any = None,
    block: Any = None,
    correlation: float | None = None,
    trend: bool = False,
    robust: bool = False,
    moderate: bool = True,
    layer: str | None = None,
) -> ManyFit:
    """Fit one linear model to every row of `responses`, and moderate their variances by empirical Bayes.

    Parameters
    ----------
    formula : str
        The design, such as ``"~ genotype * treatment"``.
    samples : DataFrame or AnnData
        One row per sample. An AnnData also supplies the responses.
    responses : DataFrame or array
        Responses by samples, on a log scale for expression. Labelled columns are matched to the index of
        `samples`. NaN is missing; each response gets its own covariance, df and estimability.
    weights : str, Series, DataFrame or array, optional
        Precision weights, per sample or per observation.
    block : str, Series or array, optional
        Labels of samples that share a correlation, such as a subject's.
    correlation : float, optional
        That correlation. By default it is estimated as a consensus over the responses.
    trend : bool
        Let the prior variance follow each response's mean.
    robust : bool
        Keep outlying variances from shaping the prior, and shrink them less.
    moderate : bool
        If false, each response keeps its own variance, as in `glm`.
    layer : str, optional
        The AnnData layer to use in place of ``X``.

    Returns
    -------
    ManyFit

    Examples
    --------
    >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
    >>> gi.interaction(fit, "mol.biol", "sex").top(2)[["response", "estimate", "p_adjusted"]].round(3)
    """
    if responses is None and hasattr(samples, "obs_names"):
        samples, responses = from_anndata(samples, layer)
    elif responses is None or layer is not None or hasattr(samples, "obs_names"):
        raise GlmInteractError(
            "Pass a sample sheet with a matrix of responses, or an AnnData alone (with layer=, if need be)."
        )
    fit, prior, correlation = fit_responses(
        formula,
        samples,
        responses,
        weights,
        block,
        correlation,
        trend=bool(trend),
        robust=bool(robust),
        moderate=moderate,
    )
    warn_of_faults(fit)
    return ManyFit(fit, prior, correlation)
