"""`ManyFit`: what `fit_many` and `fit_counts` return."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.many import plotting
from glminteract.effects.description import RESERVED, column_for
from glminteract.effects.query import read_names
from glminteract.errors import GlmInteractError, choose, listing
from glminteract.fitting.many.counts.voom import MeanVariance
from glminteract.fitting.many.fit import ResponseFits
from glminteract.fitting.many.groups import cells_of
from glminteract.fitting.many.reading.genes import Catalogue
from glminteract.fitting.many.residuals import Residuals
from glminteract.models.adapters import as_model
from glminteract.models.many import many_model
from glminteract.models.model import Model
from glminteract.output.page import Picture
from glminteract.output.plots.look import Look
from glminteract.output.tables.sheets import Element, Prose, Sheet, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STANDS_OUT = 1.5  # times the median spread
_OWN_COLUMNS = {"response", "mean", "variance", "variance_prior", "variance_moderated", "constant", "trend", "pattern"}
_CHECKS = {
    "map": "A map of the samples",
    "mean_variance": "The mean-variance curve of the counts",
    "variance": "The variances and their prior",
    "samples": "The spread of each sample's residuals",
    "p_values": "Histograms of the terms' p-values",
    "residuals": "Residuals against fitted values",
}


class ManyFit(Shown):
    """The result of `fit_many` or `fit_counts`. Pass it to `means`, `interaction`, `anova`, `patterns` or `report`.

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

    def __init__(self, fits: ResponseFits, mean_variance: MeanVariance | None = None) -> None:
        self._fits, self._mean_variance = fits, mean_variance
        self._catalogue = _catalogue(fits)
        self._model = many_model(fits, self._catalogue)
        self.prior, self.correlation = fits.prior, fits.weighting.correlation

    @property
    def notes(self) -> list[str]:
        """The cautions that stand under every table."""
        return list(self._model.cautions)

    @property
    def is_paired(self) -> bool:
        """Whether some samples share a subject: by ``block=``, or by a factor of the formula."""
        study = self._fits.study
        return study.blocks is not None or bool(study.subjects)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """A row for each response, followed by its annotation.

        The columns are its ``mean``; its ``variance``, ``variance_prior`` and ``variance_moderated``; its
        ``df_resid`` and total ``df``; whether it is ``constant``; and any covariate of the ``trend``.
        """
        fits = self._fits
        columns = {
            "mean": fits.batch.mean,
            "variance": fits.batch.variance,
            "variance_prior": self.prior.variance if self.prior else np.nan,
            "variance_moderated": fits.variance,
            "df_resid": fits.batch.df,
            "df": fits.df,
            "constant": fits.constant,
        }
        if fits.moderation.covariate is not None:
            columns["trend"] = fits.moderation.covariate
        annotation = {name: column.array for name, column in self._catalogue.annotation.items()}
        return pd.DataFrame(columns | annotation, fits.study.names, copy=True)

    def _matrix(self, values: Any) -> pd.DataFrame:
        study = self._fits.study
        return pd.DataFrame(np.broadcast_to(values, study.values.shape), study.names, self._model.rows.index, copy=True)

    @cached_property
    def values(self) -> pd.DataFrame:
        """The values that were fitted, responses by samples: for counts, log2 counts per million."""
        return self._matrix(self._fits.study.values)

    @cached_property
    def weights(self) -> pd.DataFrame:
        """The precision weight of each of the `values`, with any sample weights multiplied in."""
        weights = self._fits.weighting.weights
        return self._matrix(1.0 if weights is None else weights)

    @cached_property
    def residuals(self) -> pd.DataFrame:
        """Observed minus fitted values, responses by samples; NaN for a missing value or a weight of 0."""
        return self._matrix(Residuals(self._fits).raw(slice(None)))

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample, which says how far it stands out.

        ``n`` counts its standardised residuals, ``shift`` is their mean and ``spread`` their root mean square: near
        0 and 1 if the model holds. A sample ``stands_out`` when its spread is over 1.5 times the median sample's.
        One that the model fits exactly, such as the only one in its cell, cannot be judged: its ``stands_out`` is
        missing, and its ``weight`` is held at 1.

        Where they apply, there are also ``n_cells``, ``lib_size``, ``norm_factor`` and the estimated ``weight``.
        """
        columns = self._fits.study.facts.copy()
        if self._fits.weighting.sample_weights is not None:
            columns["weight"] = self._fits.weighting.sample_weights
        table = pd.DataFrame(columns | Residuals(self._fits).by_sample(), self._model.rows.index, copy=True)
        stands_out = (table["spread"] > _limit(table)).astype("boolean")
        return table.assign(stands_out=stands_out.mask(table["spread"].isna()))

    def n_observed(self, by: Any = None) -> pd.DataFrame:
        """Count each response's observed values in each cell of the design.

        Parameters
        ----------
        by : str or list of str, optional
            The variables that make the cells. The default is the factors of the widest term.

        Returns
        -------
        DataFrame
            Responses by cells.

        Examples
        --------
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression.mask(expression < 4))
        >>> fit.n_observed("sex").max().to_dict()
        {'F': 7, 'M': 9}
        """
        study = self._fits.study
        names = self._cell_variables(by)
        cells, members = cells_of(self._model.rows, names)
        columns = pd.DataFrame(cells).set_index(list(names)).index
        return pd.DataFrame((~np.isnan(study.values) @ members).astype(int), study.names, columns)

    def plot(self, kind: str = "variance", *, ax: Any = None) -> "Figure":
        """Draw a check of the model.

        Parameters
        ----------
        kind : {"variance", "mean_variance", "map", "samples", "residuals", "p_values"}
            Each response's variance, with the prior; the curve that the weights of counts come from; the samples'
            first two principal components; each sample's spread, as in `samples`; standardised residuals against
            fitted values; or a histogram of each term's p-values.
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
        from glminteract.output.plots.many import checks

        choose("kind", kind, _CHECKS)
        if kind == "map":
            return plotting.sample_map(self._fits.study, ax)
        if kind == "residuals":
            return plotting.residuals(self._fits, ax)
        if kind == "p_values":
            return plotting.term_p_values(self._model, ax)
        if kind == "samples":
            samples = self.samples.set_axis(self._fits.study.labels)
            return checks.draw_samples(samples, _limit(samples), ax)
        relation = self._mean_variance
        if kind == "mean_variance" and relation:
            curve = relation.curve.knots, relation.curve.heights
            return checks.draw_mean_variance(relation.log_count, relation.root_sd, curve, ax)
        return checks.draw_variances(self.responses, ax)

    def plot_genes(
        self,
        genes: Any,
        x: str,
        by: Any = None,
        *,
        data: bool = True,
        colors: Any = None,
        labels: Mapping[Any, Any] | None = None,
        ax: Any = None,
        **options: Any,
    ) -> "Figure":
        """Draw a panel for each of some responses: its samples, and its fitted means with their intervals.

        A line joins the samples of one subject or block.

        Parameters
        ----------
        genes : id, symbol, list of them, or a table with a ``response`` column
            Up to 30, such as ``gi.interaction(fit, "a", "b").top(6)``.
        x : str
            The variable for the horizontal axis.
        by : str or list of str, optional
            The variables whose combinations, up to six, get the colours.
        data : bool
            Whether to draw the samples.
        colors : optional
            A list of colours, or a dict by level.
        labels : dict, optional
            Other words for variables, levels and responses.
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw.
        **options
            Those of `means`, such as ``at``, ``average`` and ``level``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
        >>> top = gi.interaction(fit, "mol.biol", "sex").top(2)
        >>> [ax.get_title("left") for ax in fit.plot_genes(top, "mol.biol", "sex", ax=Figure()).axes]
        ['35683_at', '276_at']
        """
        places = self._catalogue.find_all(genes)
        return plotting.gene_panels(
            self._fits.study, self._model, places, x, by, data, Look(colors, labels), ax, options
        )

    def plot_heatmap(self, genes: Any, by: Any = None, *, ax: Any = None, **options: Any) -> "Figure":
        """Draw the fitted cell means of some responses, each centred on its own mean, with like shapes together.

        Parameters
        ----------
        genes : list of ids or symbols, or a table with a ``response`` column
            Up to 2,000, such as ``gi.anova(fit, term="a:b").top(40)``.
        by : str or list of str, optional
            The variables that make the cells. The default is the factors of the widest term.
        ax : Axes or Figure, optional
            Where to draw.
        **options
            Those of `means`, such as ``at`` and ``average``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
        >>> figure = fit.plot_heatmap(gi.anova(fit, term="mol.biol:sex").top(20), ax=Figure())
        >>> figure.axes[0].images[0].get_array().shape
        (20, 4)
        """
        return plotting.heat_map(self._model, self._catalogue.find_all(genes), self._cell_variables(by), ax, options)

    def _cell_variables(self, by: Any) -> Sequence[str]:
        names = read_names(self._model.rows, by, "by") or self._fits.study.main_factors
        if not names:
            raise GlmInteractError("The formula has no factor to make cells of. Name a variable in by=.")
        return names

    def checks(self) -> list[Element]:
        """Return the checks that a report opens with: of the samples, the variances and the p-values."""
        kinds = ["map", "mean_variance" if self._mean_variance else "variance", "samples", "p_values"]
        elements: list[Element] = [Picture(partial(self.plot, kind), _CHECKS[kind]) for kind in kinds]
        samples = self.samples.set_axis(self._fits.study.labels)
        if len(samples.columns.drop(["n", "shift", "spread", "stands_out"])):
            elements.append(Sheet("Samples", samples.drop(columns="n").rename_axis("sample").reset_index()))
        return [*elements, Prose(_verdict(samples))]

    def sheets(self) -> list[Sheet]:
        model = self._model
        title = f"{model.design.formula}: {model.n_responses:,} responses, {len(model.rows):,} samples"
        faults = [f"{finding.severity.capitalize()}: {finding.message}" for finding in model.faults]
        return [Sheet(title, None, [f"Variances: {self._fits.label}.", *faults, *self.notes])]


@as_model.register
def _(fit: ManyFit) -> Model:
    return fit._model


def _catalogue(fits: ResponseFits) -> Catalogue:
    """Give the annotation's columns names that overwrite nothing in a table."""
    study = fits.study
    taken = {*RESERVED, *_OWN_COLUMNS, *study.diagnosis.rows.design.variables}
    headings = []
    for heading in study.annotation.columns:
        headings.append(column_for(heading, taken))
        taken.add(headings[-1])
    return Catalogue(study.names, study.annotation.set_axis(headings, axis=1))


def _verdict(samples: pd.DataFrame) -> str:
    """Say which samples stand out, and which cannot be judged."""
    stands_out = samples["stands_out"].dropna()
    unjudged = samples.index[samples["stands_out"].isna()]
    sentences = []
    if len(unjudged):
        sentences.append(f"Samples that have no residuals, and so cannot be checked: {listing(unjudged)}.")
    if stands_out.any():
        sentences.append(f"Samples whose residuals stand out: {listing(stands_out.index[stands_out])}.")
        if "weight" not in samples:
            sentences.append("Pass sample_weights=True to make them count for less.")
    elif len(stands_out):
        sentences.append(f"No {'other ' if len(unjudged) else ''}sample's residuals stand out.")
    return " ".join(sentences)


def _limit(samples: pd.DataFrame) -> float:
    return _STANDS_OUT * samples["spread"].dropna().median()
