"""Answer a query: one `Answer` for each scale."""

import math
from dataclasses import replace

import numpy as np

from glminteract.diagnostics.estimability import OK
from glminteract.effects.answer import Answer, Withheld, is_smeared
from glminteract.effects.averages.averaging import Averages, on_link_scale, on_response_scale
from glminteract.effects.averages.background import make_grid
from glminteract.effects.averages.drawn import sampled_rows
from glminteract.effects.averages.grid import Grid
from glminteract.effects.averages.partitioned import average, replay_of
from glminteract.effects.cautions.conflicts import find_conflict
from glminteract.effects.description import Axis, column_for
from glminteract.effects.mapping import log_odds, logarithm, mapped
from glminteract.effects.query import RATIO_SCALES, Query, default_meanings
from glminteract.effects.ties import find_ties, followers
from glminteract.errors import GlmInteractError, listing, spell_cell
from glminteract.formula.columns.operands import FactorOperand
from glminteract.inference.functions import Functions, WorkingScale
from glminteract.models.evaluation import UNDERFLOW
from glminteract.models.model import Model
from glminteract.models.outcomes import Mean
from glminteract.models.pooled.rows import Pooled, PooledFunctions


def ask(model: Model, query: Query, level: float = 0.95) -> list[Answer]:
    _check_slopes(model, query)
    scales, grid = _scales(model, query), make_grid(model, query, followers(model, query))
    if scales != ["link"] and not model.outcomes.is_identity:
        grid.check_size()  # the response scale may be refused, so that comes before any work
    return [_answer(model, replace(query, scale=scale), grid, level) for scale in scales]


def _scales(model: Model, query: Query) -> list[str]:
    outcomes = model.outcomes
    if query.scale == "both":
        return ["link"] if outcomes.is_identity or outcomes.refusal else ["link", "response"]
    if query.scale != "link" and outcomes.refusal:
        raise GlmInteractError(f'{outcomes.refusal} Use scale="link", and exp() for ratios.')
    if query.scale == "odds_ratio" and outcomes.bounds != (0, 1) and not _is_linear_probability(model):
        raise GlmInteractError('Odds need a probability, and this response is not one. Use scale="ratio".')
    return [query.scale]


def _is_linear_probability(model: Model) -> bool:
    """Tell whether a response is a probability under another family. A rate is none, though its events be 0 or 1."""
    sample = model.sample
    if sample is None or sample.offset is not None or model.labels.original:
        return False
    return bool(((sample.y >= 0) & (sample.y <= 1)).all())


def _check_slopes(model: Model, query: Query) -> None:
    design = model.rows.design
    for name in query.wrt:
        if not design.has_slope(design.variables[name]):
            raise GlmInteractError(
                f"{name} enters the model as a factor, so it has no slope. "
                f"Compare its levels with gi.compare(fit, {name!r})."
            )
        if query.scale in RATIO_SCALES:
            raise GlmInteractError(
                f"A ratio compares two values of {name}. Give them, as in at={{{name!r}: [low, high]}}."
            )


def _is_curved(model: Model, query: Query) -> bool:
    """Tell whether each point passes through a curve before it is averaged."""
    return query.scale != "link" and not model.outcomes.is_identity


def _averages(model: Model, query: Query, grid: Grid) -> Functions:
    if isinstance(model.uncertainty, Pooled):
        copies = model.uncertainty.copies
        grids = [make_grid(copy, query, followers(copy, query)) for copy in copies]
        return PooledFunctions.of([_averages(copy, query, own) for copy, own in zip(copies, grids, strict=True)])
    wrt, is_curved = tuple(query.wrt), _is_curved(model, query)
    precision, on_scale = model.rows.design.precision(wrt), on_link_scale
    if is_curved:
        precision, on_scale = max(precision, model.outcomes.precision(len(wrt))), on_response_scale
    functions = _functions(model, grid, average(model, grid, on_scale, wrt), precision)
    functions = replace(functions, base_sampled=sampled_rows(model, grid, wrt, precision, is_curved=is_curved))
    if not is_curved:
        return functions
    functions = replace(functions, replay=replay_of(model, grid, wrt), n_points=grid.n_points)
    functions = replace(functions, reasons={**functions.reasons, **_underflows(model, grid, wrt, functions)})
    if wrt or not model.outcomes.link:
        return functions
    low, high = model.outcomes.bounds
    is_inside = (functions.base_values >= low) & (functions.base_values <= high)
    return replace(functions, working=WorkingScale(model.outcomes.link, (low, high), is_inside))


def _underflows(model: Model, grid: Grid, wrt: tuple[str, ...], functions: Functions) -> dict[int, str]:
    """Find the rows that the parameters move on the link scale, but whose gradient has rounded to 0."""
    is_flat = (functions.base_status == OK) & ~functions.base_jacobian.any(axis=1)
    if not (is_flat.any() and isinstance(model.outcomes, Mean)):
        return {}
    is_moved = average(model, grid, on_link_scale, wrt).jacobian.any(axis=1)
    return dict.fromkeys(np.flatnonzero(is_flat & is_moved).tolist(), UNDERFLOW)


def _answer(model: Model, query: Query, grid: Grid, level: float) -> Answer:
    wrt, functions = tuple(query.wrt), _averages(model, query, grid)
    terms_cancel = not (_is_curved(model, query) or query.scale in RATIO_SCALES or grid.nestings)
    conflict, withheld = find_conflict(model, query, terms_cancel), None
    if conflict is not None:
        if conflict.cancelled_by:
            withheld = Withheld(functions, conflict.cancelled_by)
        functions = conflict.withhold(functions)
    base = None
    if query.scale in RATIO_SCALES:
        function, bounds = (log_odds, "between 0 and 1") if query.scale == "odds_ratio" else (logarithm, "above 0")
        functions, base = mapped(model, functions, function, f"an average behind it is not {bounds}"), math.e
    outcomes = outcome_axes(model, query.scale)
    axes = [*outcomes, *_axes(query, grid)]
    answer = Answer.of(model, query, functions, "slope" if wrt else "mean", axes, query.scale, level)
    return replace(answer, withheld=withheld).described(
        wrt=wrt,
        averaging=replace(grid.averaging, is_sampled=functions.sampled is not None),
        base=base,
        groups=[axis.name for axis in outcomes],
        notes=_notes(model, query, grid),
    )


def outcome_axes(model: Model, scale: str) -> list[Axis]:
    """Return the axis of outcomes, if the model has several on this scale."""
    outcomes = list(model.outcomes.levels or [None])
    if scale == "link":
        outcomes = [predictor.outcome for predictor in model.predictors if predictor.is_link_scale]
    if outcomes == [None]:
        return []
    return [Axis(column_for("outcome", model.rows.design.variables), outcomes)]


def _functions(model: Model, grid: Grid, averages: Averages, precision: float) -> Functions:
    reasons = {}
    for row in np.flatnonzero(averages.is_out_of_range).tolist():
        reasons[row] = _why_undefined(model)
    for row in np.flatnonzero(averages.is_empty).tolist():
        cell = {name: values[0] for name, values in grid.levels_at(row).items() if len(values) == 1}
        reasons[row] = f"no rows with {spell_cell(cell)}"
    return Functions(averages.values, averages.jacobian, averages.status, None, precision, reasons, grid.levels_at)


def _why_undefined(model: Model) -> str:
    if not np.isfinite(model.parameters).all():
        return "the fit diverged, and has no finite coefficients"
    inverse = model.labels.response if model.labels.original else f"the {model.labels.link} link"
    return f"the linear predictor is outside the range of {inverse}"


def _axes(query: Query, grid: Grid) -> list[Axis]:
    axes = []
    for name, values in grid.by.items():
        variable = grid.rows.design.variables[name]
        meanings = [] if name in query.at else default_meanings(grid.rows, variable)
        axes.append(Axis(name, variable.shown(values), not variable.is_factor, meanings=meanings))
    return axes


def _notes(model: Model, query: Query, grid: Grid) -> list[str]:
    """Warn of the wrong readings that a table invites."""
    design, notes = model.rows.design, []
    steps = [each.label for each in design.operands if isinstance(each, FactorOperand) and {*query.wrt} & {*each.names}]
    steps += [tie.coarse.name for tie in find_ties(model, query.wrt, {*query.by, *query.at, *query.wrt})]
    for label in steps:
        notes.append(f"The jumps of {label} are no part of a slope. To see them, use gi.compare with at=.")
    for name in query.wrt:
        if _is_curved(model, query) and model.rows.has_levels(design.variables[name]):
            notes.append(f"{name} has two values, and its slope is not the difference between them: use gi.compare.")
    labels, averaging = model.labels, grid.averaging
    if labels.original and not is_smeared(model) and query.scale != "link" and averaging.mixed:
        notes.append(
            f"Each point's {labels.mean} is taken first, and these are averaged in the units of {labels.original}. "
            f"That is not the {labels.mean} of all the points together."
        )
    if query.weights is not None and query.average == "balanced" and averaging.over_levels:
        notes.append(
            f"weights= does not weight the levels of {listing(averaging.over_levels)} in a balanced average. "
            'For that, use average="counterfactual".'
        )
    if query.offset != "observed":
        moved = {*query.by, *query.wrt}
        for name in dict.fromkeys(name for offset in design.offsets for name in offset.names if name in moved):
            notes.append(f'The offset is made from {name}, and is held still here. With offset="observed" it follows.')
    return notes
