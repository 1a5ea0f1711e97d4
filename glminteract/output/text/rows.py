"""One row of estimates in words. A sentence gives size, direction, scale and uncertainty."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.description import Axis, Description
from glminteract.errors import listing
from glminteract.output.tables.numbers import paper_end, paper_number
from glminteract.output.text import footnotes, phrases
from glminteract.output.text.phrases import axis_name, capital

_MEASURES = {
    "reri": "relative excess risk due to interaction (RERI)",
    "attributable_proportion": "proportion attributable to interaction",
    "synergy_index": "synergy index",
}
_NOISE = 1e-12  # a row that the model fixes at 0 is computed as less than this

Place = tuple[Axis, int]


@dataclass(frozen=True)
class Row:
    """One row of a table on one scale, with the words for it."""

    description: Description
    position: int  # among the combinations of the axes
    outcome_axes: Sequence[str] = ()
    values: Mapping[str, Any] = field(default_factory=dict)  # none, to speak of a row for all of many responses
    decimals: int = 2

    @property
    def scale(self) -> str:
        return self.description.scales[0]

    @property
    def is_ratio(self) -> bool:
        return self.description.base is not None

    @cached_property
    def places(self) -> list[Place]:
        axes = self.description.axes
        if not axes:
            return []
        places = np.unravel_index(self.position, self.description.shape)
        return [(axis, int(place)) for axis, place in zip(axes, places, strict=True)]

    @property
    def _contrasts(self) -> list[Place]:
        return [(axis, place) for axis, place in self.places if axis.method]

    @property
    def _own_label(self) -> str:
        """The coefficient, the measure or the quantity, which the last axis holds."""
        axis, place = self.places[-1]
        return str(axis.levels[place])

    @property
    def conditions(self) -> dict[str, str]:
        """The values of the variables that the row is for."""
        description, found = self.description, {}
        places = self.places if description.is_of_means else self.places[:-1]
        for axis, place in places:
            if axis.method or axis.name in self.outcome_axes:
                continue
            if axis.meanings:
                found[axis.name] = phrases.names(description, axis)[place]
            else:
                found[axis.name] = phrases.level(axis.levels[place])
        averaging = description.averaging
        is_curved = self.scale != "link" and not description.model.has_one_scale
        if averaging:
            for name in description.wrt if is_curved else description.bent:  # where a slope changes along the curve
                if name in averaging.at_means:
                    found[name] = phrases.level(averaging.at_means[name])
                elif len(averaging.at.get(name, ())) == 1:
                    found[name] = phrases.level(averaging.at[name][0])
        return found

    @property
    def where(self) -> str:
        return with_(self.conditions)

    @property
    def _response(self) -> str:
        """Name one of many responses, by its symbol if it has one."""
        for key in reversed(self.description.response_keys):
            name = self.values.get(key, "")
            if name != "" and pd.isna(name) is not True:
                return str(name)
        return "the response"

    @property
    def _outcome(self) -> str:
        description, model = self.description, self.description.model
        if description.is_many:
            return self._response
        for axis, place in self.places:
            if axis.name in self.outcome_axes:
                outcome = f"{model.response} = {phrases.level(axis.levels[place])}"
                if self.scale == "link" and model.against is not None:
                    return f"{outcome} rather than {model.against}"
                return outcome
        return description.outcome_on(self.scale)

    def _noun(self, wrt: Sequence[str], contrasts: Sequence[Place]) -> str:
        """Name some of the row's slopes and contrasts in one flat phrase, however many there are."""
        description = self.description
        subject = phrases.subject(description, self.scale, wrt, self._outcome)
        if not contrasts:
            return subject
        compared = listing(_compared(axis, place, is_ratio=self.is_ratio) for axis, place in contrasts)
        depth = sum(axis.depth for axis, _ in contrasts)
        if description.has_sums:
            summed = phrases.subject(description.as_logarithms, self.scale, wrt, self._outcome)
            return f"{phrases.weighted_sum(description, self.scale)} of the {summed} for {compared}"
        if self.is_ratio:
            name = phrases.ratio(description, len(wrt) + depth)
            return f"{name} of {self._outcome}{phrases.per(description, wrt)} for {compared}"
        if depth == 1 and contrasts[0][0].method in ("polynomial", "planned") and not contrasts[0][0].pairs:
            return f"{compared.removeprefix('the ')} in the {subject}"
        return f"{phrases.difference(depth)} in the {subject} for {compared}"

    @property
    def noun(self) -> str:
        """What the row's number is."""
        description = self.description
        if description.quantity == "additive":
            compared = [_compared(*each) for each in self._contrasts]
            name = f"{_MEASURES[self._own_label]} for {listing(compared[:2])}"
            if description.across_groups:
                return f"{phrases.between_groups(description)}, for {listing(compared[2:])}, in the {name}"
            return name
        if description.origin is not None:
            name = f'quantity "{self._own_label}"'
            if self._contrasts:
                name = f"contrast {self._own_label}"
            return f"{name}, from the {phrases.axis_label(description.origin, self.scale)},"
        if description.quantity == "coefficient" and not self._contrasts:
            kind = "exponentiated coefficient" if self.is_ratio else "coefficient"
            return f"{kind} {self._own_label}, for the {self._noun((), ())},"
        return self._noun(description.wrt, self._contrasts)

    @cached_property
    def comparison(self) -> tuple[str, str] | None:
        """Split the row into what is higher or lower, and between what; None if it has no such reading."""
        description, wrt = self.description, self.description.wrt
        if not description.is_of_means or description.has_sums:
            return None
        if not self._contrasts:
            if not wrt:
                return None
            return self._noun(wrt[:-1], ()), phrases.per(description, wrt[-1:]).strip()
        axis, place = self._contrasts[-1]
        if not axis.pairs or axis.depth > 1:
            return None
        later, earlier = _sides(axis, place)
        than = "as" if self.is_ratio else "than"
        return self._noun(wrt, self._contrasts[:-1]), f"for {later} {than} for {earlier}"

    def _number(self, value: float) -> str:
        return paper_number(value, self.decimals).replace("∞", "infinity")

    def _end(self, value: float, *, worded: bool) -> str:
        estimate = self.values["estimate"]
        if not worded or value == 0:
            return paper_end(value, self.decimals, estimate).replace("∞", "infinity")
        return f"{paper_end(abs(value), self.decimals, estimate).replace('∞', 'infinitely')} {_way(value)}"

    def _interval(self, *, worded: bool) -> str:
        low, high = self.values["conf_low"], self.values["conf_high"]
        name = f"{footnotes.percent(self.description)} CI"
        alternative = self.description.tested_against.alternative
        if alternative == "greater":
            return f"{name} from {self._end(low, worded=worded)} upward"
        if alternative == "less":
            return f"{name} from {self._end(high, worded=worded)} downward"
        if worded and (low > 0 or high < 0):  # both ends lie the way that the sentence has said
            low, high = sorted([abs(low), abs(high)])
            worded = False
        return f"{name} {self._end(low, worded=worded)} to {self._end(high, worded=worded)}"

    def _evidence(self, *, worded: bool, with_test: bool) -> str:
        """Give the interval, the test and any reason for doubt, to follow the estimate."""
        description, values = self.description, self.values
        reason = values["reason"]
        if math.isnan(values["conf_low"]):
            return f" (no interval: {reason})" if reason else " (no interval)"
        evidence, verdict = [self._interval(worded=worded)], ""
        p = values.get("p_adjusted", values["p_value"])
        if with_test and not math.isnan(p):
            test = phrases.p_value(p)
            if description.is_adjusted:
                test = f"adjusted {test}"
            if description.hypothesis:
                shows = "show" if p < 1 - description.level else "do not show"
                what = "the signed estimate" if worded else "it"
                verdict = f"; the data {shows} that {what} {footnotes.claim(description)} ({test})"
            elif description.is_comparison and description.origin is None:
                evidence.append(test)
        if reason:
            verdict += f"; {reason}"
        return f" ({'; '.join(evidence)}){verdict}"

    @property
    def has_size(self) -> bool:
        """Whether there is an estimate that one can call so much higher or lower."""
        estimate = self.values["estimate"]
        if self.values["status"] in ("fixed", "not_estimable") or not math.isfinite(estimate):
            return False
        return estimate > 0 or not self.is_ratio

    def predicate(self, noun: str, *, with_test: bool = True) -> str:
        """Say what the row's own number is, as in "is 2.1 (95% CI ...)"."""
        status, estimate, reason = (self.values[name] for name in ("status", "estimate", "reason"))
        if status == "not_estimable":
            return f"cannot be estimated: {reason}"
        if status == "fixed":
            return f"{_be(noun)} fixed at {phrases.level(0.0 if abs(estimate) < _NOISE else estimate)}: {reason}"
        if self.has_size:
            size = self._number(estimate)
        elif math.isnan(estimate):
            size = "not determined"
        else:
            size = f"at {'their' if _be(noun) == 'are' else 'its'} limit of {self._number(estimate)}"
        return f"{_be(noun)} {size}{self._evidence(worded=False, with_test=with_test)}"

    def _change(self, noun: str) -> str:
        estimate = self.values["estimate"]
        if not self.is_ratio:
            return f"{_be(noun)} {self._number(abs(estimate))} {_way(estimate)}"
        if self._contrasts:
            return f"{_be(noun)} {self._number(estimate)} times as high"
        return f"{_be(noun)} multiplied by {self._number(estimate)}"

    def sentence(self, *, with_test: bool = True, after: "Row | None" = None) -> str:
        """Write the row. After one that compares the same things, only what differs is said again."""
        if not (self.comparison and self.has_size):
            return capital(f"{self.where}the {self.noun} {self.predicate(self.noun, with_test=with_test)}.")
        noun, between = self.comparison
        evidence = self._evidence(worded=not self.is_ratio, with_test=with_test)
        if after and after.has_size and after.comparison == self.comparison:
            changed = {name: value for name, value in self.conditions.items() if after.conditions[name] != value}
            pronoun = "they" if _be(noun) == "are" else "it"
            return capital(f"{with_(changed)}{pronoun} {self._change(noun)}{evidence}.")
        return capital(f"{self.where}the {noun} {self._change(noun)} {between}{evidence}.")


def in_turn(rows: Sequence[Row], *, with_tests: bool = True) -> list[str]:
    """Write some rows, each after the one before."""
    earlier = [None, *rows[:-1]]
    return [row.sentence(with_test=with_tests, after=last) for last, row in zip(earlier, rows, strict=True)]


def with_(conditions: Mapping[str, str]) -> str:
    return f"with {phrases.cell(conditions)}, " if conditions else ""


def _way(value: float) -> str:
    return "lower" if value < 0 else "higher"


def _be(noun: str) -> str:
    return "are" if noun.partition(" of ")[0].endswith("odds") else "is"


def _sides(axis: Axis, place: int) -> tuple[str, str]:
    """Name the later and the earlier side of a difference. Combinations are spelled out with their factors."""
    later, earlier = axis.pairs[place]
    if len(axis.sources) == 1:
        return f"{axis_name(axis.sources[0])} = {phrases.level(later)}", phrases.level(earlier)
    names = [axis_name(source) for source in axis.sources]
    return phrases.cell(dict(zip(names, later, strict=True))), phrases.cell(dict(zip(names, earlier, strict=True)))


def _compared(axis: Axis, place: int, *, is_ratio: bool = False) -> str:
    if axis.depth > 1:
        return f'the contrast "{axis.levels[place]}" of {axis_name(axis)}'
    if axis.pairs:
        return " against ".join(_sides(axis, place))
    label = axis.levels[place]
    if axis.method == "polynomial":
        return f"the {label} trend over {axis_name(axis)}"
    if axis.method == "effect":
        mean = "geometric mean" if is_ratio else "mean"
        return f"{axis_name(axis)} = {label.removesuffix(' - mean')} against the {mean} of all"
    kind = "weights" if any(axis.sums) else "contrast"
    return f'the {kind} "{label}" of {axis_name(axis)}'
