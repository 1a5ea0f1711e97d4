"""Choose the picture that suits a table of estimates, and compute what it needs beyond the table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from glminteract.effects.answer import Answer
from glminteract.effects.curves.observed import observe
from glminteract.effects.curves.tracing import relative, trace
from glminteract.effects.description import Axis
from glminteract.effects.query import Query, values_of
from glminteract.errors import GlmInteractError, check_flags
from glminteract.output.plots.canvas import BLUE, RED
from glminteract.output.plots.captions import MOST_PANELS
from glminteract.output.plots.forests import draw_forest
from glminteract.output.plots.look import Look
from glminteract.output.plots.many.volcanoes import draw_volcano
from glminteract.output.plots.profiles.chart import MOST_SERIES, Chart
from glminteract.output.plots.profiles.drawing import draw_profiles
from glminteract.output.plots.scales import Line
from glminteract.output.text import facts, phrases

_FEWEST_ALONG = 5  # values of a by variable, for contrasts to run along it


def _is_curve(answer: Answer, axis: Axis) -> bool:
    """Tell whether an axis is a number that curves can run along."""
    description, rows = answer.description, answer.model.rows
    if not axis.is_numeric or not description.is_of_means:
        return False
    if description.contrasted:
        return len(axis.levels) >= _FEWEST_ALONG
    is_free = len(axis.levels) > 1 or (not len(rows) and list(axis.levels) == [0])  # not held by at=
    return is_free and rows.is_continuous(rows.design.variables[axis.name])


def _events(answer: Answer, axis: Axis) -> Line | None:
    """Place comparisons at levels that are numbers or dates. A contrast stands at its later level."""
    description = answer.description
    if not description.order or not description.is_of_means or axis.name in answer.outcome_axes:
        return None
    if not axis.method:
        return Line.of_levels(axis.levels) if len(axis.levels) >= _FEWEST_ALONG else None
    if axis.method not in ("reference", "consecutive") or len(axis.sources) > 1 or len(axis.levels) < 2:
        return None
    levels = [later for later, _ in axis.pairs]
    if axis.method == "reference":
        levels.append(axis.pairs[0][1])
    return Line.of_levels(levels)


def _horizontal(answer: Answer) -> int | None:
    """Choose a number for curves, or the times of events; else the first factor for means, and none for comparisons."""
    description, axes = answer.description, answer.description.axes
    numbers = [place for place, axis in enumerate(axes) if _is_curve(answer, axis)]
    if numbers:
        return max(numbers, key=lambda place: (len(axes[place].levels), axes[place].name in description.wrt))
    times = [place for place, axis in enumerate(axes) if _events(answer, axis)]
    if times:
        return max(times, key=lambda place: len(axes[place].levels))
    if not axes or description.is_comparison or description.contrasted:
        return None
    return min(len(answer.outcome_axes), len(axes) - 1)


def _first_panels(answer: Answer, x: str) -> Query:
    """Narrow the query to the levels that there are panels for, since each curve takes a hundred estimates."""
    assert answer.query
    rows, query = answer.model.rows, answer.query
    values = {name: values_of(rows, query, name) for name in query.by if name != x}
    at, faster = dict(query.at), 1
    for name in reversed(values):
        needed = max(math.ceil(MOST_PANELS / faster), MOST_SERIES + 1)  # with fewer, its panels would become series
        if len(values[name]) > needed:
            at[name] = values[name][:needed]
        faster *= len(values[name])
    return replace(query, at=at)


def _at_levels(answers: Sequence[Answer], place: int) -> Chart:
    last = answers[-1]
    if last.description.is_plain_means and last.scale == "link" and last.model.predictors[0].why_no_level:
        answers = [relative(last)]
    ((description, table),) = facts.tables(answers)
    return Chart(description, table, place, "levels", n_outcome_axes=len(last.outcome_axes))


def _curves(answers: Sequence[Answer], place: int) -> tuple[Answer, Chart]:
    """Estimate again at many values of a number."""
    description = answers[-1].description
    name = description.axes[place].name
    query = _first_panels(answers[-1], name)
    traced, ranges = trace(answers, query, name)
    last = traced[-1]
    assert last.query
    line = Line(last.query.at[name], last.model.rows.design.variables[name].clock)
    chart = replace(_at_levels(traced, place), kind="curves", line=line, ranges=ranges)
    n_curves = len(answers[-1].functions) // len(description.axes[place].levels)
    return last, replace(chart, n_left_out=n_curves // chart.n_series - chart.n_panels)


def _chart(answers: Sequence[Answer], place: int, *, data: bool) -> Chart:
    last = answers[-1]
    axis = last.description.axes[place]
    is_curve = _is_curve(last, axis)
    if is_curve and not last.description.contrasted:
        last, chart = _curves(answers, place)
    else:
        chart, events = _at_levels(answers, place), _events(last, axis)
        if is_curve:
            chart = replace(chart, kind="curves", line=Line.of_levels(axis.levels))
        elif events:
            chart = replace(chart, kind="events", line=events)
    if data and not chart.description.baseline:
        return replace(chart, observed=observe(last, place, as_curves=is_curve))
    return chart


def _side_by_side(answers: Sequence[Answer]) -> list[Answer]:
    """Keep the scales that have the same rows as the last."""
    answers = facts.informative(answers)
    return [answer for answer in answers if answer.description.shape == answers[-1].description.shape]


def draw(answers: Sequence[Answer], ax: Any, x: str | None, look: Look, *, data: bool) -> Figure:
    check_flags(data=data)
    answers = _side_by_side(answers)
    last = answers[-1]
    if last.model.n_responses > 1:
        if not last.description.is_tested:
            raise GlmInteractError("Means are plotted for one response at a time. Choose it with response=.")
        ((description, table),) = facts.tables(answers)
        colours = look.palette(["up", "down"], (RED, BLUE))
        return draw_volcano(look.relabel(description), table, last.model.n_responses, ax, colours)
    place = _horizontal(last) if x is None else last.places([x], "x")[0]
    if place is None:
        ((description, table),) = facts.tables(answers)
        return draw_forest(look.relabel(description), table, ax, look.palette()[0])
    chart = _chart(answers, place, data=data)
    colours = look.palette(phrases.entries(chart.description, chart.series)) if chart.series else look.palette()
    return draw_profiles(replace(chart, description=look.relabel(chart.description), colours=colours), ax)
