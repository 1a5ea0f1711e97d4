"""The names and numbers that sentences and axis labels are made of."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from glminteract.effects.description import Axis, Description
from glminteract.errors import listing, spell
from glminteract.output.tables.numbers import magnitude


def number(value: float, margin: float = math.nan) -> str:
    """Write a number to the second digit of its margin of error, or to three digits without one."""
    if not value or not math.isfinite(value):
        return f"{value:zg}".replace("inf", "infinity")
    digits = min(max(magnitude(value) - magnitude(margin) + 2, 2), 12) if 0 < margin < math.inf else 3
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - magnitude(value), 0)}f}"


def p_value(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:#.2g}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"


def level(value: Any) -> str:
    """Write a level, a combination of levels, or a number's value."""
    if isinstance(value, tuple):
        return f"({', '.join(map(level, value))})"
    if not isinstance(value, float):
        return spell(value)
    return f"{value:.5g}" if abs(value) < 1e3 else spell(round(value, 2))


def cell(levels: Mapping[str, Any]) -> str:
    return listing(f"{name} = {level(value)}" for name, value in levels.items())


def labels(description: Description, axis: Axis) -> Sequence[Any]:
    """Return an axis's entries as the table shows them."""
    return axis.ratios if axis.method and description.base is not None else axis.levels


def names(description: Description, axis: Axis) -> list[str]:
    """Write an axis's entries for a plot. Computed values, such as a mean and an SD, get only the digits they need."""
    entries = labels(description, axis)
    if axis.is_numeric and entries[1:] and any(float(level(value)) != value for value in entries):
        gap = min(high - low for low, high in itertools.pairwise(sorted(entries)))
        return [number(value, gap) for value in entries]
    return [level(entry) for entry in entries]


def titles(description: Description, axes: Sequence[Axis], most: int | None = None) -> list[str]:
    """Name each combination of the axes' entries, as in "wool = A, tension: M - L"."""
    parts = [[f"{a.name}{':' if a.method else ' ='} {name}" for name in names(description, a)] for a in axes]
    return [", ".join(each) for each in itertools.islice(itertools.product(*parts), most)]


def ratios(description: Description, *, plural: bool = False) -> str:
    """Name a row after exp(), as in "ratio of odds ratios" or "ratio of means"."""
    order = len(description.wrt) + len(description.contrasted) + (description.quantity == "coefficient")
    measured = description.measured(description.scales[0])
    several = {"odds": "odds", "probability": "probabilities"}.get(measured, f"{measured}s")
    if not order:
        return several if plural else measured
    words = "ratios of " * (order - 1) + ("odds ratios" if measured == "odds" else f"ratios of {several}")
    return words if plural else words.replace("ratios", "ratio", 1)


def scale_adjective(description: Description, scale: str) -> str:
    """Name a scale in a word, as in "the log-odds slope"."""
    model = description.model
    if scale == "response" or model.link == "identity":
        return "probability" if model.is_probability else "response"
    return "log-odds" if model.link == "logit" else model.link


def slope_of(description: Description, scale: str, wrt: Sequence[str], outcome: str | None = None) -> str:
    """Name the mean, or its derivative by each of `wrt` in turn."""
    if not wrt:
        return f"{description.measured(scale)} of {outcome or description.outcome}"
    if description.base is not None:
        ratio = "odds ratio" if description.model.link == "logit" else "ratio"
        return f"{ratio} per unit of {listing(wrt, last='and of')}"
    if wrt[1:]:
        return f"change in the {slope_of(description, scale, wrt[:-1], outcome)} per unit of {wrt[-1]}"
    adjective = scale_adjective(description, scale)
    if description.model.link == "identity":
        return f"slope of {outcome or description.outcome} on {wrt[0]}"
    return f"{adjective}{'' if adjective in ('log-odds', 'probability') else '-scale'} slope of {wrt[0]}"


def contrast_of(description: Description, axis: Axis, place: int, subject: str) -> str:
    """Name one contrast of a subject, as in "tension difference (M - L) in the mean of breaks"."""
    label, is_ratio = labels(description, axis)[place], description.base is not None
    if axis.method == "polynomial":
        return f"{label} trend{' ratio' * is_ratio} over {axis.name} in the {subject}"
    if axis.method == "planned":
        return f'contrast "{label}"{", as a ratio," * is_ratio} in the {subject}'
    name = "" if axis.name == "contrast" else f"{axis.name} "
    return f"{name}ratio ({label}) of the {subject}" if is_ratio else f"{name}difference ({label}) in the {subject}"


def axis_label(description: Description, scale: str) -> str:
    """Name what all of a table's rows are, on one scale."""
    order = len(description.contrasted)
    if description.base is not None:
        per = f" per unit of {listing(description.wrt, last='and of')}" * bool(description.wrt)
        return f"{ratios(description)} of {description.outcome}{per}"
    subject = slope_of(description, scale, description.wrt)
    if description.quantity == "coefficient":
        return f"coefficient ({subject})"
    return f"difference{' of differences' * (order - 1)} in {subject}" if order else subject
