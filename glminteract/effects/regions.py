"""Johnson-Neyman regions: where along a moderator an effect can be told from zero."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.finding import summarize
from glminteract.effects.boundaries import Search
from glminteract.effects.curves import find_crossings
from glminteract.effects.description import column_for
from glminteract.effects.estimates import Estimates
from glminteract.effects.grid import read_names
from glminteract.effects.marginal import At, Names, estimate
from glminteract.effects.models import read_fit
from glminteract.effects.tabulation import key_columns
from glminteract.errors import GlmInteractError, choose, spell_cell
from glminteract.formula.variables import Variable
from glminteract.models.model import Fit
from glminteract.output.tables.sheets import Prose, Sheet, Shown, tidy
from glminteract.output.text import footnotes
from glminteract.output.text.test_sentences import explain_regions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWN_COLUMNS = ("low", "high", "sign", "share", "value", "status", "reason")


class Regions(Shown):
    """The result of `johnson_neyman`.

    Attributes
    ----------
    boundaries : DataFrame
        Each ``value`` of the moderator at which the effect becomes, or stops being, distinguishable from
        zero; ascending within each curve.
    table : DataFrame
        The intervals from ``low`` to ``high``, each with its ``sign`` (1, -1, or 0 where the effect cannot be
        told from zero) and its ``share`` of the rows.
    curve : DataFrame
        The effect and its band along the moderator.

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.johnson_neyman(fit, "colour", "age").table["sign"].tolist()
    [1.0, 0.0, -1.0]
    """

    def __init__(self, search: Search) -> None:
        self._search, self._fit, self._moderator = search, search.estimates._fit, search.moderator.name
        description = search.estimates._description
        axes = [axis for axis in description.axes if axis.name != self._moderator]
        self._description = replace(description, axes=axes, notes=[*description.notes, *_short_levels(search)])
        self._regions = search.regions()
        keys = key_columns(axes, [column_for(axis.name, _OWN_COLUMNS) for axis in axes])
        keys = {name: column[self._regions.index] for name, column in keys.items()}
        self.curve = search.estimates.table
        self.table = pd.DataFrame(keys | {name: column.to_numpy() for name, column in self._regions.items()})
        inner = self.table.loc[self._regions.index.duplicated(), [*keys, "low"]]
        self.boundaries = inner.rename(columns={"low": "value"}).reset_index(drop=True)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the effect and its band above the moderator's distribution, with a panel for each curve.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
        >>> gi.johnson_neyman(fit, "colour", "age").plot(Figure()).axes[0].get_xlabel()
        'age'
        """
        from glminteract.output.plots.bands import draw_bands

        search = self._search
        columns = [search.by_curve(self.curve[name].to_numpy()) for name in ("estimate", "conf_low", "conf_high")]
        curves = [np.array([search.grid, *own]) for own in zip(*columns, strict=True)]
        regions = [own for _, own in self._regions.groupby(level=0)]
        histograms = [_histogram(*search.rows_of(curve)) for curve in range(len(curves))]
        return draw_bands(self._description, self._moderator, curves, regions, histograms, ax)

    def explain(self) -> Prose:
        """Put the regions into plain sentences.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
        >>> gi.johnson_neyman(fit, "colour", "age").explain()
        For age from 12.0 to ...
        """
        description = self._search.estimates._description
        crossings = find_crossings(self._fit, description, self._moderator) if description.contrasted else []
        curves = self._regions.index.tolist()
        return explain_regions(self._description, self.table, curves, self._moderator, crossings, self._fit.cautions)

    def sheets(self) -> list[Sheet]:
        description, name = self._description, self._moderator
        words = {1.0: "positive", -1.0: "negative", 0.0: "unclear"}
        frame, reasons = tidy(self.table.assign(sign=self.table["sign"].map(words)))
        wrt = description.wrt
        focal = f"slope of {wrt[0]}" if wrt else f"effect of {description.contrasted[0].name}"
        note = (
            f"Only the observed range of {name} is searched. "
            "Unclear means that the interval covers zero, not that there is no effect."
        )
        notes = [*reasons, note, *footnotes.footnotes(description), *self._fit.cautions]
        return [Sheet(f"Where along {name} the {focal} can be told from zero", frame, notes)]


def _short_levels(search: Search) -> list[str]:
    """Name the compared levels whose own rows cover little of the moderator's range."""
    along, variables = search.moderator, search.estimates._fit.design.variables
    short = []
    for focal in (variables[axis.name] for axis in search.estimates._description.contrasted):
        ends = pd.Series(along.values).groupby(focal.values).agg(["min", "max"])
        short += [
            f"{low:.5g} to {high:.5g} where {spell_cell({focal.name: (focal.levels or [])[code]})}"
            for code, low, high in ends.itertuples()
            if high - low < 0.75 * np.ptp(along.bounds)
        ]
    note = f"{along.name} runs only from {summarize(short, 4)}. Beyond that, comparisons rest on the model's form."
    return [note] * bool(short)


def _histogram(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """Count the rows in bins. Whole numbers get bins of whole widths, which would otherwise beat."""
    width = np.ceil((np.ptp(values) + 1) / 40)
    if (values % 1).any() or np.ptp(values) < 4:
        return np.histogram(values, 30, weights=weights)
    return np.histogram(values, np.arange(values.min() - 0.5, values.max() + width, width), weights=weights)


def johnson_neyman(
    fit: Any,
    focal: str,
    moderator: str,
    *,
    by: Names = None,
    at: At = None,
    scale: str = "link",
    adjust: str = "none",
    contrast: Any = "pairwise",
    average: str = "balanced",
    offset: float | str = 0,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Regions:
    """Find where, within the moderator's observed range, the effect of `focal` can be told from zero.

    Parameters
    ----------
    fit
        A result of `glm` or ``statsmodels.formula.api``.
    focal : str
        A number, whose slope is the effect, or a factor, whose levels are contrasted.
    moderator : str
        A numeric variable. It may enter the model through splines or any other transform.
    by : str or list of str, optional
        Find the regions within each combination of these, over that group's own rows.
    scale : {"link", "response"}
        The scale of the effect.
    adjust : {"none", "scheffe"}
        ``"scheffe"`` makes the band hold along the whole moderator at once, for all pairs of a group.
    contrast : str or dict
        How to contrast a factor, as in `Estimates.contrast`.
    at, average, offset, level, df, cov
        As in `means`.

    Returns
    -------
    Regions

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.johnson_neyman(fit, "colour", "age").boundaries["value"].round(1).tolist()
    [36.9, 64.5]
    """
    model = read_fit(fit, df, cov)
    choose("scale", scale, ("link", "response"))
    choose("adjustment", adjust, ("none", "scheffe"))
    effect, along = model.design.variable(focal), model.design.variable(moderator)
    groups = read_names(model, by, "by")
    given = _read_at(model, effect, along, groups, at)
    factors, wrt = ([effect.name], []) if effect.is_factor else ([], [effect.name])

    def effects_at(values: Array) -> Estimates:
        names, points = [*groups, along.name, *factors], given | {along.name: values}
        result = estimate(model, names, wrt, points, scale, average, offset, level)
        result = result.contrast(contrast, over=effect.name) if factors else result
        return result._with(groups=groups, adjust=adjust)

    return Regions(Search(effects_at, along))


def _read_at(fit: Fit, effect: Variable, along: Variable, groups: list[str], at: Any) -> dict[str, Any]:
    """Return ``at`` by the variables' own names, once the request is known to have regions."""
    if fit.many or not fit.design.n_rows:
        raise GlmInteractError("Johnson-Neyman regions need one response and its data. Use gi.slopes with at= instead.")
    if along.is_factor or along.bounds[0] == along.bounds[1]:
        raise GlmInteractError(
            f"The moderator {along.name} must be a number that varies. "
            "For a factor, use gi.slopes or gi.means with by=."
        )
    if not isinstance(at, Mapping | None):
        raise GlmInteractError(f'at must be a dict, such as {{"x": [1, 2]}}, not {at!r}.')
    given = {fit.design.variable(name).name: values for name, values in (at or {}).items()}
    if along.name in (*groups, *given) or (effect.is_factor and effect.name in groups):
        raise GlmInteractError(f"Neither at nor by may fix the moderator {along.name} or a focal factor.")
    return given
