"""`fit_many`: one design, thousands of responses."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.glm import warn_of_faults
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.many.fit import ResponseFits, fit_responses
from glminteract.fitting.many.matrices import from_anndata
from glminteract.fitting.many.residuals import Residuals
from glminteract.models.adapters import as_model
from glminteract.models.many import many_model
from glminteract.models.model import Model
from glminteract.output.tables.sheets import Sheet, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STANDS_OUT = 1.5  # times the median spread
_MOST_RESIDUALS = 300_000  # in a plot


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

    def __init__(self, fits: ResponseFits) -> None:
        self._fits, self._model = fits, many_model(fits)
        self.prior, self.correlation = fits.prior, fits.correlation

    @property
    def notes(self) -> list[str]:
        """The cautions that stand under every table."""
        return list(self._model.cautions)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """A row for each response.

        The columns are its ``mean``; its ``variance``, ``variance_prior`` and ``variance_moderated``; its
        ``df_resid`` and total ``df``; and whether it is ``constant``.
        """
        many = self._fits
        columns = {
            "mean": many.batch.mean,
            "variance": many.batch.variance,
            "variance_prior": self.prior.variance if self.prior else np.nan,
            "variance_moderated": many.variance,
            "df_resid": many.batch.df,
            "df": many.df,
            "constant": many.constant,
        }
        return pd.DataFrame(columns, many.names, copy=True)

    @cached_property
    def _residuals(self) -> Residuals:
        return Residuals(self._fits)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """Observed minus fitted values, responses by samples; NaN for a missing value or a weight of 0."""
        residuals = self._residuals.raw(slice(None))
        return pd.DataFrame(residuals, self._fits.names, self._model.rows.index, copy=False)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """How far each sample stands out, from its standardised residuals across the responses.

        ``n`` counts them, ``shift`` is their mean and ``spread`` their root mean square: near 0 and 1 if the
        model holds. A sample ``stands_out`` when its spread is over 1.5 times the median sample's. One that
        the model fits exactly, such as the only one in its cell, cannot be judged.
        """
        table = pd.DataFrame(self._residuals.by_sample(), self._model.rows.index)
        return table.assign(stands_out=table["spread"] > _limit(table))

    def plot(self, kind: str = "variance", *, ax: Any = None) -> "Figure":
        """Draw a check of the model.

        Parameters
        ----------
        kind : {"variance", "residuals", "samples"}
            Each response's variance against its mean, with the prior; standardised residuals against fitted
            values; or each sample's spread, as in `samples`.
        ax : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression, trend=True)
        >>> fit.plot("variance", ax=Figure()).axes[0].get_yscale()
        'log'
        """
        from glminteract.output.plots import checks

        choose("kind", kind, ("variance", "residuals", "samples"))
        if kind == "variance":
            return checks.draw_variances(self.responses, ax)
        if kind == "samples":
            return checks.draw_samples(self.samples, _limit(self.samples), ax)
        step = self._fits.values.size // _MOST_RESIDUALS + 1
        rows, note = slice(None, None, step), f"One response in {step:,} is shown." * (step > 1)
        return checks.draw_residuals(self._residuals.fitted(rows), self._residuals.standardised(rows), note, ax)

    def sheets(self) -> list[Sheet]:
        fit = self._model
        title = f"{fit.design.formula}: {len(self._fits.names):,} responses, {len(fit.rows):,} samples"
        faults = [f"Fault: {finding.message}" for finding in fit.faults]
        return [Sheet(title, None, [f"Variances: {self._fits.label}.", *faults, *self.notes])]


@as_model.register
def _(fit: ManyFit) -> Model:
    return fit._model


def _limit(samples: pd.DataFrame) -> float:
    return _STANDS_OUT * samples["spread"].dropna().median()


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
        Precision weights: a vector in the order of `samples`, or a matrix laid out as `responses`. With an
        AnnData, a matrix is laid out as ``X``, and may be named as a layer.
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
         response  estimate  p_adjusted
    717  35683_at    -0.716       0.376
    160    276_at     2.515       0.376
    """
    if responses is None and hasattr(samples, "obs_names"):
        samples, responses, weights = from_anndata(samples, layer, weights)
    elif responses is None or layer is not None or hasattr(samples, "obs_names"):
        raise GlmInteractError(
            "Pass a sample sheet with a matrix of responses, or an AnnData alone (with layer=, if need be)."
        )
    fits = fit_responses(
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
    result = ManyFit(fits)
    warn_of_faults(result._model)
    return result
