"""The names and numbers that sentences, titles and axis labels are made of. All words for scales come from `Labels`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.description import Axis, Description
from glminteract.errors import listing, spell
from glminteract.output.tables.numbers import magnitude, paper_p

MEASURES = {"reri": "RERI", "attributable_proportion": "Attributable proportion", "synergy_index": "Synergy index"}
SIGNS = {1.0: "positive", -1.0: "negative", 0.0: "unclear"}  # of a region
STATUSES = {"not_estimable": "not estimable", "separated": "separated", "fixed": "fixed"}
_MOST_DIGITS = 12
_PLAIN = (1e-5, 1e15)  # sizes that a sentence writes without an exponent
_DAY = pd.Timedelta(days=1)


def number(value: Any, margin: float = math.nan) -> str:
    """Write a number to the second digit of a margin, or to three digits without one. A date's margin is in days."""
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return _moment(value, margin)
    if not value or not math.isfinite(value):
        return f"{value:zg}".replace("inf", "infinity")
    digits = 3
    if 0 < margin < math.inf:
        digits = min(max(magnitude(value) - magnitude(margin) + 2, 2), _MOST_DIGITS)
    if not _PLAIN[0] <= abs(value) < _PLAIN[1]:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - magnitude(value), 0)}f}"


def _moment(value: pd.Timestamp | pd.Timedelta, margin: float) -> str:
    if isinstance(value, pd.Timedelta):
        return f"{number(value / _DAY, margin)} days"
    return value.strftime("%Y-%m-%d" if margin >= 1 else "%Y-%m-%d %H:%M:%S")


def p_value(value: float) -> str:
    text = paper_p(value)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(n: float, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n:,.0f} {noun}s"


def plural(noun: str) -> str:
    """Give the plural of what is measured, as in "probits of the probability"."""
    head, of, rest = noun.partition(" of ")
    if head.endswith("y"):
        head = head[:-1] + "ies"
    elif not (head.endswith("s") or head.split()[-1].isupper()):  # odds, or a unit such as CPM
        head += "s"
    return head + of + rest


def level(value: Any) -> str:
    """Write a level, a combination of levels, or a number's value."""
    if isinstance(value, tuple):
        return f"({', '.join(map(level, value))})"
    if not isinstance(value, float):
        return spell(value)
    return f"{value:.5g}" if abs(value) < 1e3 else spell(round(value, 2))


def cell(levels: Mapping[str, Any]) -> str:
    return listing(f"{name} = {level(value)}" for name, value in levels.items())


def axis_name(axis: Axis) -> str:
    """Name an axis. A contrast of combinations is named after all its factors."""
    if axis.sources and (len(axis.sources) > 1 or axis.sources[0].method):
        return " × ".join(map(axis_name, axis.sources))
    return axis.name


def entries(description: Description, axis: Axis) -> Sequence[Any]:
    """Return an axis's entries as the table shows them."""
    if axis.method and description.base is not None:
        return axis.ratios
    return axis.levels


def names(description: Description, axis: Axis) -> list[str]:
    """Write an axis's entries. A number's default values say what they are, and get only the digits they need."""
    shown = entries(description, axis)
    if not axis.meanings:
        return [level(entry) for entry in shown]
    gap = min(high - low for low, high in itertools.pairwise(shown))
    if isinstance(gap, pd.Timedelta):
        gap /= _DAY
    return [f"{number(value, gap)} ({meaning})" for value, meaning in zip(shown, axis.meanings, strict=True)]


def titles(description: Description, axes: Sequence[Axis], most: int | None = None) -> list[str]:
    """Name each combination of the axes' entries, as in "wool = A, tension: M - L"."""
    parts = []
    for axis in axes:
        joint = ": " if axis.method else " = "
        parts.append([axis_name(axis) + joint + name for name in names(description, axis)])
    return [", ".join(each) for each in itertools.islice(itertools.product(*parts), most)]


def per(description: Description, wrt: Sequence[str]) -> str:
    """Give a slope's unit, as in " per unit of x and per day of visit"; nothing if there is no slope."""
    units = []
    for name in wrt:
        unit = f" per unit of {name}"
        if name in description.in_days:
            unit = " per day" if len(description.wrt) == 1 else f" per day of {name}"
        if description.base is not None and name in description.bent:  # a whole unit has another ratio
            unit += " along the tangent"
        units.append(unit)
    return " and".join(units)


def per_exposure(description: Description) -> str:
    """Say what exposure the means of a model of rates are for, as in "per 1,000 units of years"."""
    assert description.averaging and description.averaging.offset is not None
    offset = float(description.averaging.offset)
    amount = "unit" if offset == 0 else f"{np.exp(offset):,.7g} units"
    return f"per {amount} of {description.model.exposure}"


def rate_unit(description: Description, scale: str) -> str:
    """Give the unit of rates after a space; nothing for other rows, or for comparisons that it cancels from."""
    if not (description.is_rate and description.model.rate and description.is_of_means):
        return ""
    if description.is_comparison and (scale != "response" or description.base is not None):
        return ""
    return f" {per_exposure(description)}"


def ratio(description: Description, order: int) -> str:
    """Name a ratio of some order, as in "odds ratio" or "ratio of ratios of means"."""
    scale, averaging = description.scales[0], description.averaging
    measured = description.measured(scale)
    if description.is_many:
        name = "fold change"
    elif description.geometric_over:
        name = f"ratio of {plural(measured)}"
    elif measured.endswith(("odds", "hazard", "rate")):
        name = f"{measured} ratio"
    elif measured == "probability" or (measured == "mean" and description.is_risk):
        name = "risk ratio"
    else:
        name = f"ratio of {plural(measured)}"
    if description.is_conditional and not description.geometric_over:
        name = f"conditional {name}"
    elif scale == "odds_ratio" and averaging and averaging.over_rows:
        name = f"marginal {name}"
    for _ in range(order - 1):
        name = f"ratio of {plural(name)}"
    return name


def _own_ratio(description: Description) -> str:
    """Name the ratio that a table's rows are. A coefficient is itself a difference."""
    order = description.order
    if description.quantity == "coefficient":
        order += 1
    return ratio(description, order)


def difference(order: int) -> str:
    return {1: "difference", 2: "difference of differences"}.get(order, f"{order}-way difference")


def between_groups(description: Description) -> str:
    """Name a contrast of additive measures."""
    if description.has_sums:
        return "weighted sum"
    if not all(axis.pairs for axis in description.across_groups):
        return "contrast"
    return difference(sum(axis.depth for axis in description.across_groups))


def effect_name(description: Description) -> str:
    """Name a contrast of two groups in a column's heading, as in "Risk ratio" or "Risk difference"."""
    if description.base is not None:
        return capital(ratio(description, 1))
    measured = description.measured(description.scales[0]).replace("probability", "risk")
    if measured == "mean" and description.is_risk:
        measured = "risk"
    if " " in measured:
        return f"Difference in {measured}"
    return capital(f"{measured} difference")


def weighted_sum(description: Description, scale: str) -> str:
    """Name rows whose weights do not sum to 0, which are neither differences nor ratios."""
    if description.base is None:
        return "weighted sum"
    if scale == "link":
        return "exponential of a weighted sum"
    return "product of powers"


def subject(description: Description, scale: str, wrt: Sequence[str], outcome: str | None = None) -> str:
    """Name the mean, or its derivative by each of `wrt` in turn."""
    outcome = outcome or description.outcome_on(scale)
    measured = description.measured(scale)
    unit = rate_unit(description, scale)
    if not wrt:
        return f"{measured} of {outcome}{unit}"
    if description.base is not None:
        return f"{ratio(description, len(wrt))} of {outcome}{per(description, wrt)}"
    if len(wrt) > 1:
        return f"change in the {subject(description, scale, wrt[:1], outcome)}{per(description, wrt[1:])}"
    if measured == "mean":
        return f"slope of {outcome} on {wrt[0]}"
    return f"slope of the {measured} of {outcome}{unit} on {wrt[0]}"


def axis_label(description: Description, scale: str) -> str:
    """Name what all of a table's rows are, on one scale."""
    if description.origin is not None:
        return f"function of the {axis_label(description.origin, scale)}"
    if description.has_sums:
        summed = subject(description.as_logarithms, scale, description.wrt)
        return f"{weighted_sum(description, scale)} of the {summed}"
    if description.is_ratio:
        name = _own_ratio(description)
        return f"{name} of {description.outcome_on(scale)}{per(description, description.wrt)}"
    name = subject(description, scale, description.wrt)
    if description.quantity == "coefficient":
        return f"coefficient ({name})"
    if description.contrasted:
        return f"{difference(description.n_differences)} in {name}"
    if description.baseline:
        return f"difference in {name}"
    return name


def heading(description: Description) -> str:
    """Name a table's estimates in a word or two, for a paper."""
    if len(description.scales) > 1 or description.wrt:  # the scales have different units, and a slope has two
        return _kind_of_estimate(description)
    return _kind_of_estimate(description) + rate_unit(description, description.scales[0])


def _kind_of_estimate(description: Description) -> str:
    if description.across_groups:
        return capital(between_groups(description))
    if description.quantity in ("additive", "transform") or description.has_sums:
        return "Estimate"
    if description.is_ratio:
        return capital(_own_ratio(description))
    if description.has_trends:
        return "Contrast"
    if description.contrasted:
        name = difference(description.n_differences)
        return capital(f"{name} in slope" if description.wrt else name)
    if len(description.wrt) > 1:
        return "Change in slope"
    if description.quantity != "mean":
        return capital(description.quantity)
    if len(description.scales) > 1:
        return "Estimate"
    return capital(description.measured(description.scales[0]))
