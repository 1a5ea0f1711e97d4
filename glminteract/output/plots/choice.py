"""Choose the picture that suits a table of estimates, and compute what it needs beyond the table."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from glminteract.effects.answer import Answer, gather
from glminteract.effects.curves import trace
from glminteract.effects.observed import observe
from glminteract.errors import GlmInteractError
from glminteract.output.plots.arrangement import Chart
from glminteract.output.plots.forests import draw_forest
from glminteract.output.plots.profiles import draw_profiles
from glminteract.output.plots.volcanoes import draw_volcano

_FEWEST_FOR_CURVE = 5  # values of a number, for contrasts along it to be joined


def _is_along(answer: Answer, place: int) -> bool:
    """Tell whether an axis is a number that curves can run along."""
    description, rows = answer.description, answer.model.rows
    axis = description.axes[place]
    if not axis.is_numeric or description.quantity == "additive":
        return False
    if description.contrasted:
        return len(axis.levels) >= _FEWEST_FOR_CURVE
    is_free = len(axis.levels) > 1 or (not len(rows) and list(axis.levels) == [0])  # not held by at=
    return is_free and rows.is_continuous(rows.design.variables[axis.name])


def _horizontal(answer: Answer) -> int | None:
    """Choose a number to draw curves along; else the first factor for means, and none for comparisons."""
    description, axes = answer.description, answer.description.axes
    numbers = [place for place in range(len(axes)) if _is_along(answer, place)]
    if numbers:
        return max(numbers, key=lambda place: (len(axes[place].levels), axes[place].name in description.wrt))
    if not axes or description.is_comparison:
        return None
    return min(len(answer.outcome_axes), len(axes) - 1)


def draw(answers: Sequence[Answer], ax: Any, x: str | None, *, data: bool) -> Figure:
    # Scales stand side by side only if they have the same rows.
    description, table = gather(answers)[-1]
    answers = answers[-len(description.scales) :]
    last = answers[-1]
    if last.model.n_responses > 1:
        if not (description.is_comparison or description.hypothesis):
            raise GlmInteractError("Means are plotted for one response at a time. Choose it with response=.")
        return draw_volcano(description, table, last.model.n_responses, ax)
    place = _horizontal(last) if x is None else last.places([x], "x")[0]
    if place is None:
        return draw_forest(description, table, ax)
    as_curves, ranges = _is_along(last, place), None
    if as_curves and not description.contrasted:
        traced = [trace(answer, description.axes[place].name) for answer in answers]
        last, ranges = traced[-1]
        ((description, table),) = gather([answer for answer, _ in traced])
    observed = observe(last, place, as_curves=as_curves) if data else None
    return draw_profiles(Chart(description, table, place, "curves" if as_curves else "levels", observed, ranges), ax)
