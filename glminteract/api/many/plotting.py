"""Gather what each picture of many responses shows. Importing matplotlib is slow, so it waits until one is drawn."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.anova import anova
from glminteract.api.questions import means
from glminteract.arrays import Array
from glminteract.effects.description import Axis
from glminteract.effects.query import read_names
from glminteract.errors import GlmInteractError, check_flags, spell
from glminteract.fitting.many.fit import ResponseFits
from glminteract.fitting.many.residuals import Residuals, principal_components
from glminteract.fitting.many.study import Study
from glminteract.formula.rows import Rows
from glminteract.inference.many.by_blocks import ByBlocks
from glminteract.inference.many.moderated import Moderated
from glminteract.models.many import some_responses
from glminteract.models.model import Model
from glminteract.output.plots.captions import MOST_PANELS
from glminteract.output.plots.look import COLOURS, Look
from glminteract.output.text import phrases

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RESIDUALS = 300_000
_RESPONSES_ON_MAP = 500
_MOST_ROWS = 2000  # of a heat map
_CURVE_POINTS = 60


def residuals(fits: ResponseFits, ax: Any) -> "Figure":
    """Draw the residuals of all responses, or of some that are spread evenly over their means."""
    from glminteract.output.plots.many.checks import draw_residuals

    step = fits.study.values.size // _MOST_RESIDUALS + 1
    rows = np.sort(np.argsort(fits.batch.mean)[::step])
    note = f"One response in {step:,} is shown." if step > 1 else ""
    return draw_residuals(Residuals(fits).fitted(rows), Residuals(fits).standardised(rows), note, ax)


def sample_map(study: Study, ax: Any) -> "Figure":
    """Draw the samples' principal components, marked by the main factors."""
    from glminteract.output.plots.many.checks import draw_sample_map

    rows, factors = study.diagnosis.rows, {}
    for name in study.main_factors:
        variable = rows.design.variables[name]
        values, codes = np.unique(rows.values[variable], return_inverse=True)
        if len(values) <= len(COLOURS):
            factors[name] = pd.Categorical.from_codes(codes, [spell(level) for level in variable.shown(values)])
    places, shares, n_used = principal_components(study.values, _RESPONSES_ON_MAP)
    note = f"Principal components of the {n_used:,} responses that vary most. Replicates should lie together."
    return draw_sample_map(pd.DataFrame(places, study.labels), shares.tolist(), factors, note, ax)


def term_p_values(model: Model, ax: Any) -> "Figure":
    """Draw the p-values of each term."""
    from glminteract.output.plots.many.checks import draw_p_values

    if not model.design.terms:
        raise GlmInteractError("The model has no terms, and so no p-values to draw.")
    by_term = anova(model).table.groupby("term", sort=False)["p_value"]
    return draw_p_values({term: p_values.to_numpy() for term, p_values in by_term}, ax)


class _Means:
    """The cell means of some responses. Where a balanced average is not estimable, it is over each cell's samples."""

    def __init__(self, model: Model, places: Array, names: Sequence[str], options: Mapping[str, Any]) -> None:
        chosen = some_responses(model, places)
        assert isinstance(chosen.uncertainty, Moderated | ByBlocks)
        self.titles = chosen.uncertainty.catalogue.titles
        self.notes = []
        estimates = means(chosen, names, **options)
        has_levels = all(model.rows.has_levels(model.design.variables[name]) for name in names)
        if has_levels and "average" not in options and estimates.table["estimate"].isna().any():
            observed = means(chosen, names, average="observed", **options)
            if observed.table["estimate"].count() > estimates.table["estimate"].count():
                estimates = observed
                self.notes.append("Each mean is over its own cell's samples.")
        self._table, self.description = estimates.table, estimates._answers[0].description

    def column(self, name: str) -> Array:
        """Return responses by cells."""
        return self._table[name].to_numpy().reshape(-1, len(self.titles)).T


def _cell_names(axes: Sequence[Axis]) -> list[str]:
    return [", ".join(map(phrases.level, cell)) for cell in itertools.product(*(axis.levels for axis in axes))]


def heat_map(
    model: Model,
    places: Array,
    names: Sequence[str],
    ax: Any,
    options: Mapping[str, Any],
    *,
    classes: Sequence[str] = (),
    within_first: bool = False,
) -> "Figure":
    """Draw the responses' cell means, centred over all cells or within each level of the first variable.

    With `classes` the responses keep their order; without, like shapes go together.
    """
    from glminteract.output.plots.many.heat_maps import centre, draw_heat_map, order_by_shape

    if len(places) > _MOST_ROWS:
        raise GlmInteractError(f"A heat map shows up to {_MOST_ROWS:,} responses, not {len(places):,}. Choose fewer.")
    cells = _Means(model, places, names, options)
    n_groups, centring = 1, "Fitted means, less each row's average."
    if within_first:
        n_groups = len(cells.description.axes[0].levels)
        centring = f"Fitted means, less each row's average at that level of {names[0]}."
    centred = centre(cells.column("estimate").reshape(len(places), n_groups, -1)).reshape(len(places), -1)
    order = np.arange(len(places)) if classes else order_by_shape(centred)
    return draw_heat_map(
        centred[order],
        cells.titles[order].tolist(),
        _cell_names(cells.description.axes),
        x_label=", ".join(names),
        colour_label=f"Centred {model.labels.link_scale}",
        classes=classes,
        caption=[centring, *cells.notes],
        ax=ax,
    )


def gene_panels(
    study: Study,
    model: Model,
    places: Array,
    x: str,
    by: Any,
    shows_data: bool,
    look: Look,
    ax: Any,
    options: Mapping[str, Any],
) -> "Figure":
    """Draw a panel for each response."""
    from glminteract.output.plots.many.panels import Gene, Placement, draw_genes
    from glminteract.output.plots.scales import Line

    check_flags(data=shows_data)
    if len(places) > MOST_PANELS:
        raise GlmInteractError(
            f"A figure has up to {MOST_PANELS} panels, not {len(places):,}. Choose fewer responses, or a heat map."
        )
    rows, along = model.rows, model.design.variable(x)
    names = [*(name for name in read_names(rows, by, "by") if name != along.name), along.name]
    is_curve = rows.is_continuous(along)
    if is_curve:
        whole_range = along.shown(np.linspace(*rows.summary(along).bounds, _CURVE_POINTS))
        options = {**options, "at": {along.name: whole_range} | dict(options.get("at") or {})}
    cells = _Means(model, places, names, options)
    *series_axes, x_axis = cells.description.axes
    series = _cell_names(series_axes)
    if len(series) > len(COLOURS):
        raise GlmInteractError(
            f"by= makes {len(series):,} series, and colours tell {len(COLOURS)} apart. "
            "Put the variable with many levels on the axis, choose levels with at=, or draw a heat map."
        )

    sample_series = _locate(rows, series_axes)
    if is_curve:
        grid, sample_x = along.encode(pd.Series(x_axis.levels)), rows.values[along]
        is_shown = (sample_x >= grid.min()) & (sample_x <= grid.max())
    else:
        grid, sample_x = np.arange(len(x_axis.levels)), _locate(rows, [x_axis])
        is_shown = sample_x >= 0
    is_shown &= (sample_series >= 0) & bool(shows_data)
    subject, subjects = study.pairing(besides=names)
    *shown_series, shown_x = look.relabel(cells.description).axes
    placement = Placement(
        x_name=shown_x.name,
        levels=[] if is_curve else _cell_names([shown_x]),
        grid=Line(grid, along.clock if is_curve else None),
        series_name=", ".join(axis.name for axis in shown_series),
        series=_cell_names(shown_series),
        colours=look.palette(series_axes[0].levels if len(series_axes) == 1 else series),
        sample_x=sample_x[is_shown],
        sample_series=sample_series[is_shown],
        subjects=subjects[is_shown],
    )
    numbers = np.stack([cells.column(name) for name in ("estimate", "conf_low", "conf_high")], axis=1)
    numbers = numbers.reshape(len(places), 3, len(series), len(grid))
    genes = []
    for title, place, own in zip(cells.titles, places, numbers, strict=True):
        genes.append(Gene(look.name(title), study.values[place, is_shown], *own))

    caption = ["Fitted means.", *cells.notes]
    if np.isfinite(numbers[:, 1]).any():
        caption[0] = f"Fitted means, with pointwise {100 * cells.description.level:.4g}% intervals."
    if subject and shows_data:
        caption.append(f"Grey lines join the samples of one {subject}.")
    return draw_genes(genes, placement, study.unit or "Response", caption, ax)


def _locate(rows: Rows, axes: Sequence[Axis]) -> Array:
    """Find each sample's combination of the axes' levels, or -1 if it has none of them."""
    places = np.zeros(len(rows), int)
    is_found = np.ones(len(rows), bool)
    for axis in axes:
        variable = rows.design.variables[axis.name]
        matches = rows.values[variable][:, None] == variable.encode(pd.Series(axis.levels))
        places = places * len(axis.levels) + matches.argmax(axis=1)
        is_found &= matches.any(axis=1)
    return np.where(is_found, places, -1)
