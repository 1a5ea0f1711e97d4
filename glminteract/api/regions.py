"""Johnson-Neyman regions: where along a moderator an effect can be told from zero."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.options import read_model
from glminteract.api.questions import At, Names
from glminteract.arrays import Array
from glminteract.diagnostics.finding import summarize
from glminteract.effects.answer import gather
from glminteract.effects.curves.boundaries import Search
from glminteract.effects.curves.tracing import find_crossings, small_step
from glminteract.effects.description import column_for
from glminteract.effects.query import Query, default_values, read_names, read_query, values_of
from glminteract.effects.tabulation import key_columns
from glminteract.errors import GlmInteractError, check_level, choose, spell_cell
from glminteract.limits import check_limit
from glminteract.models.model import Model
from glminteract.output.tables.sheets import Prose, Sheet, Shown, with_reasons_as_notes
from glminteract.output.text import facts, footnotes, phrases
from glminteract.output.text.hypothesis_sentences import explain_regions
from glminteract.output.text.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHORT = 0.9  # of the moderator's range
_GRID, _REFINED = 200, 18  # values of the moderator for each curve: in all, and around two boundaries
_COPIES = 4  # of the Jacobian, that the search holds at once
_BINS, _FEWEST_WHOLE_BINS, _MOST_WHOLE_BINS = 30, 5, 40  # of the histogram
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
        self._search, self._moderator = search, search.moderator.name
        ((description, self.curve),) = gather([search.answer])
        axes = [axis for axis in description.axes if axis.name != self._moderator]
        description = facts.completed(description, [search.answer])
        self._description = replace(description, axes=axes, notes=[*description.notes, *_short_levels(search)])
        self._regions = search.regions()
        keys = key_columns(axes, [column_for(axis.name, _OWN_COLUMNS) for axis in axes])
        keys = {name: column[self._regions.index] for name, column in keys.items()}
        self.table = pd.DataFrame(keys | {name: column.to_numpy() for name, column in self._regions.items()})
        for end in ("low", "high"):
            self.table[end] = search.moderator.shown(self.table[end].to_numpy())
        inner = self.table.loc[self._regions.index.duplicated(), [*keys, "low"]]
        self.boundaries = inner.rename(columns={"low": "value"}).reset_index(drop=True)

    def plot(self, ax: Any = None, *, colors: Any = None, labels: Mapping[Any, str] | None = None) -> "Figure":
        """Draw the effect and its band above the moderator's distribution, with a panel for each curve.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw.
        colors : list or dict, optional
            Matplotlib colours for ``"positive"``, ``"negative"`` and ``"unclear"``.
        labels : dict, optional
            As in `Estimates.plot`.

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
        from glminteract.output.plots.captions import MOST_PANELS
        from glminteract.output.plots.look import Look
        from glminteract.output.plots.scales import Line

        search = self._search
        columns = [search.by_curve(self.curve[name].to_numpy()) for name in ("estimate", "conf_low", "conf_high")]
        curves = np.stack(columns, axis=1)[:MOST_PANELS]
        regions = [own for _, own in self._regions.groupby(level=0)]
        histograms = search.histograms(partial(_bin_edges, search), len(curves))
        line, look = Line(search.grid, search.moderator.clock), Look(colors, labels)
        return draw_bands(self._description, self._moderator, line, curves, regions, histograms, ax, look)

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
        search, description = self._search, self._description
        crossings = find_crossings(search.answer, self._moderator) if description.contrasted else []
        rows = [Row(description, curve, search.answer.outcome_axes) for curve in self._regions.index]
        margin = small_step(search.grid)
        return explain_regions(description, self.table, rows, self._moderator, margin, crossings, search.model.cautions)

    def sheets(self) -> list[Sheet]:
        description, name = self._description, self._moderator
        frame, reasons = with_reasons_as_notes(self.table.assign(sign=self.table["sign"].map(phrases.SIGNS)))
        if self._search.moderator.clock:
            margin = small_step(self._search.grid)
            for end in ("low", "high"):
                frame[end] = [phrases.number(moment, margin) for moment in frame[end]]
        wrt = description.wrt
        focal = f"slope of {wrt[0]}" if wrt else f"effect of {description.contrasted[0].name}"
        note = (
            f"Only the observed range of {name} is searched. "
            "Unclear means that the interval covers zero, not that there is no effect."
        )
        notes = [*reasons, note, *footnotes.footnotes(description), *self._search.model.cautions]
        headings = {"low": f"From {name}", "high": "To", "sign": "Sign", "share": "Share of rows"}
        return [Sheet(f"Where along {name} the {focal} can be told from zero", frame, notes, headings)]


def _short_levels(search: Search) -> list[str]:
    """Name the compared levels whose own rows cover little of the moderator's range."""
    rows, moderator = search.model.rows, search.moderator
    if search.query.wrt:
        return []
    focal = rows.design.variables[search.query.by[-1]]
    short, levels = [], focal.shown(default_values(rows, focal))
    compared = focal.shown(values_of(rows, search.query, focal.name))
    for level, low, high in zip(levels, *rows.ranges(moderator, (focal,)), strict=True):
        if level in compared and high - low < _SHORT * np.ptp(rows.summary(moderator).bounds):
            least, greatest = map(phrases.level, moderator.shown(np.array([low, high])))
            short.append(f"{least} to {greatest} where {spell_cell({focal.name: level})}")
    if not short:
        return []
    return [
        f"{moderator.name} runs only from {summarize(short, 4)}. Beyond that, comparisons rest on the model's form."
    ]


def _bin_edges(search: Search, curve: int, low: float, high: float) -> Array:
    """Give whole numbers bins of whole widths, which would otherwise beat."""
    if low == high:
        return np.linspace(low - 0.5, high + 0.5, _BINS + 1)
    is_whole = not (search.model.rows.witnesses.values[search.moderator] % 1 > 0).any()
    if not is_whole or high - low + 1 < _FEWEST_WHOLE_BINS:
        return np.linspace(low, high, _BINS + 1)
    width = np.ceil((high - low + 1) / _MOST_WHOLE_BINS)
    return np.arange(low - 0.5, high + width, width)


def _check_size(model: Model, query: Query, moderator: str, contrast: Any) -> None:
    """Refuse a search that would take minutes: every cell is estimated near the boundaries of every curve."""
    sizes = [len(values_of(model.rows, query, name)) for name in query.by if name != moderator]
    n_cells = n_curves = math.prod(sizes)
    if not query.wrt and contrast == "pairwise":
        n_curves = math.prod(sizes[:-1]) * math.comb(sizes[-1], 2)
    n_rows = n_curves * (_GRID + n_cells * _REFINED)
    remedy = "Choose some levels with at=, or use gi.compare with a few values of the moderator."
    check_limit("matrix entries", n_rows * len(model.parameters) * _COPIES, f"Searching {n_curves:,} curves", remedy)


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
    weights: Any = None,
    offset: float | str = 0,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> Regions:
    """Find where, within the moderator's observed range, the effect of `focal` can be told from zero.

    Parameters
    ----------
    fit
        Any fit of one response that `means` takes.
    focal : str
        A number, whose slope is the effect, or a factor or two-valued number, whose values are contrasted.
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
    at, average, weights, offset, level, inference, df, cov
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
    model = read_model(fit, inference, df, cov)
    choose("scale", scale, ("link", "response"))
    choose("adjustment", adjust, ("none", "scheffe"))
    rows = model.rows
    if model.is_many or not len(rows):
        raise GlmInteractError("Johnson-Neyman regions need one response and its data. Use gi.slopes with at= instead.")
    effect, along, groups = rows.design.variable(focal), rows.design.variable(moderator), read_names(rows, by, "by")
    if along.is_factor or not rows.summary(along).sd:
        raise GlmInteractError(
            f"The moderator {along.name} must be a number that varies. "
            "For a factor, use gi.slopes or gi.compare with by=."
        )
    query = read_query(rows, [*groups, along.name], at=at, scale=scale, average=average, offset=offset, weights=weights)
    is_contrasted = rows.has_levels(effect) and effect is not along
    if along.name in (*groups, *query.at) or (is_contrasted and effect.name in groups):
        raise GlmInteractError(f"Neither at nor by may fix the moderator {along.name} or a focal factor.")
    if is_contrasted:
        query = replace(query, by=[*query.by, effect.name], setting=[effect.name])
    elif not (isinstance(contrast, str) and contrast == "pairwise"):
        raise GlmInteractError(f"contrast= is for a factor, and the effect of {effect.name} is a slope. Leave it out.")
    else:
        query = replace(query, wrt=[effect.name])
    _check_size(model, query, along.name, contrast)
    return Regions(Search(model, query, along, contrast, adjust, check_level(level)))
