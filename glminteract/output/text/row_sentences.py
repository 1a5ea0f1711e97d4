"""One row of estimates as a sentence. It gives size, direction, scale and uncertainty, and claims no cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glminteract.effects.description import Axis, Description
from glminteract.errors import listing
from glminteract.output.text import footnotes, phrases
from glminteract.output.text.phrases import capital, number

_MEASURES = {
    "reri": "relative excess risk due to interaction (RERI)",
    "attributable_proportion": "proportion attributable to interaction",
    "synergy_index": "synergy index",
}


@dataclass(frozen=True)
class Row:
    """One row of a table, with the words for it."""

    description: Description
    scale: str
    position: int  # among the combinations of the axes
    values: Mapping[str, Any]

    @cached_property
    def _places(self) -> list[tuple[Axis, int]]:
        axes = self.description.axes
        places = np.unravel_index(self.position, [len(axis.levels) for axis in axes]) if axes else ()
        return [(axis, int(place)) for axis, place in zip(axes, places, strict=True)]

    @cached_property
    def _contrasts(self) -> list[tuple[Axis, int]]:
        return [(axis, place) for axis, place in self._places if axis.method]

    @property
    def _own_label(self) -> str:
        """The coefficient or the measure, which the last axis holds."""
        axis, place = self._places[-1]
        return str(axis.levels[place])

    @property
    def where(self) -> str:
        is_labelled = self.description.quantity in ("coefficient", "additive")
        places = self._places[:-1] if is_labelled else self._places
        levels = {axis.name: axis.levels[place] for axis, place in places if not axis.method}
        cell = phrases.cell(levels | self._held)
        return f"with {cell}, " if cell else ""

    @property
    def _held(self) -> dict[str, Any]:
        """Where a slope is taken, on a scale on which it changes along the curve."""
        description, averaging = self.description, self.description.averaging
        if not averaging or self.scale == "link" or description.model.link == "identity":
            return {}
        held = {name: values[0] for name, values in averaging.at.items() if len(values) == 1}
        held |= averaging.at_means
        return {name: held[name] for name in description.wrt if name in held}

    def _subject(self, wrt: Sequence[str], contrasts: Sequence[tuple[Axis, int]]) -> str:
        outcome = str(self.values["response"]) if self.description.is_many and self.values else None
        subject = phrases.slope_of(self.description, self.scale, wrt, outcome)
        if outcome and wrt and self.description.base is not None:
            subject += f" for {outcome}"
        for axis, place in contrasts:
            subject = phrases.contrast_of(self.description, axis, place, subject)
        return subject

    @property
    def subject(self) -> str:
        """What the row's number is."""
        if self.description.quantity == "additive":
            pairs = (f"{axis.name} = {_versus(axis, place, 'against')}" for axis, place in self._contrasts)
            return f"{_MEASURES[self._own_label]} for {listing(pairs)}"
        if self.description.quantity == "coefficient" and not self._contrasts:
            kind = "coefficient" if self.description.base is None else "exponentiated coefficient"
            return f"{kind} {self._own_label}, for the {self._subject((), ())},"
        return self._subject(self.description.wrt, self._contrasts)

    @property
    def comparison(self) -> tuple[str, str] | None:
        """Split the row into what is higher or lower, and between what; None if it has no such reading."""
        description, wrt = self.description, self.description.wrt
        if description.quantity == "additive":
            return None
        if not self._contrasts:
            return (self._subject(wrt[:-1], ()), f"per unit of {wrt[-1]}") if wrt else None
        axis, place = self._contrasts[-1]
        if not axis.pairs:
            return None
        name = "" if axis.name == "contrast" else f"{axis.name} = "
        versus = _versus(axis, place, "than for" if description.base is None else "as for")
        return self._subject(wrt, self._contrasts[:-1]), f"for {name}{versus}"

    @property
    def _margin(self) -> float:
        half = (self.values["conf_high"] - self.values["conf_low"]) / 2
        return half if math.isfinite(half) else 2 * self.values["std_error"]

    def _size(self, value: float, *, worded: bool) -> str:
        if not worded:
            return number(value, self._margin)
        return f"{number(abs(value), self._margin)} {'lower' if value < 0 else 'higher'}"

    def _interval(self, *, worded: bool) -> str:
        low, high = self.values["conf_low"], self.values["conf_high"]
        name = f"{footnotes.percent(self.description)} CI"
        hypothesis = self.description.hypothesis
        if hypothesis and hypothesis.alternative in ("greater", "less"):
            end, way = (low, "upward") if hypothesis.alternative == "greater" else (high, "downward")
            return f"one-sided {name} from {self._size(end, worded=worded)} {way}"
        if worded and (low > 0 or high < 0):
            (low, high), worded = sorted([abs(low), abs(high)]), False
        return f"{name} {self._size(low, worded=worded)} to {self._size(high, worded=worded)}"

    def _evidence(self, *, worded: bool) -> str:
        """Give the interval and the test, to follow the estimate."""
        description, values = self.description, self.values
        if math.isnan(values["conf_low"]):
            return f" (no interval: {values['reason']})" if values["reason"] else " (no interval)"
        interval = self._interval(worded=worded)
        p = values.get("p_adjusted", values["p_value"])
        test = "adjusted " * description.is_adjusted + phrases.p_value(p)
        if description.hypothesis:
            shows = "show that" if p < 1 - description.level else "do not show that"
            what = "the signed estimate" if worded else "it"
            return f" ({interval}); the data {shows} {what} {footnotes.claim(description)} ({test})"
        return f" ({interval}; {test})" if description.is_comparison else f" ({interval})"

    def _undetermined(self) -> str:
        be = _be(self.subject)
        status, estimate, reason = (self.values[name] for name in ("status", "estimate", "reason"))
        if status == "fixed":
            return f"{be} fixed at {number(0.0 if abs(estimate) < 1e-12 else estimate)}: {reason}"
        if status == "not_estimable":
            return f"cannot be estimated: {reason}"
        limit = "not determined" if math.isnan(estimate) else f"at a limit of {number(estimate)}"
        return f"{be} {limit}, with no interval or test: {reason}"

    @property
    def sentence(self) -> str:
        estimate = self.values["estimate"]
        if self.values["status"] != "ok":
            return capital(f"{self.where}the {self.subject} {self._undetermined()}.")
        subject, between = self.comparison or (self.subject, "")
        worded = bool(between) and self.description.base is None
        size = self._size(estimate, worded=worded) + " times as high" * (bool(between) and not worded)
        statement = f"{self.where}the {subject} {_be(subject)} {size} {between}".rstrip()
        return capital(f"{statement}{self._evidence(worded=worded)}.")


def _be(subject: str) -> str:
    return "are" if subject.startswith(("odds of ", "log-odds of ")) else "is"


def _versus(axis: Axis, place: int, word: str) -> str:
    later, earlier = map(phrases.level, axis.pairs[place])
    return f"{later} {word} {earlier}"
