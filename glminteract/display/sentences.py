"""Estimates in plain sentences. They give size, direction, scale and uncertainty, and claim no cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.display import footnotes, phrases
from glminteract.display.description import Axis, Description
from glminteract.display.footnotes import capital
from glminteract.display.phrases import count, number
from glminteract.display.tables import Prose
from glminteract.errors import listing

MOST_SENTENCES = 6  # per scale; a longer table is summarised
OPEN = "A large p-value leaves the question open: it does not show that there is no {}."
_MIXED = (
    "A result that is clear in one group and not in another does not show that the groups differ; "
    "gi.interaction tests that."
)
_MEASURES = {
    "reri": "relative excess risk due to interaction (RERI)",
    "attributable_proportion": "proportion attributable to interaction",
    "synergy_index": "synergy index",
}


@dataclass(frozen=True)
class Crossing:
    """Where the fitted curves of two levels meet."""

    factor: str
    levels: tuple[Any, Any]  # the first is the higher one before the crossing
    x: str
    value: float
    margin: float  # a small step in x, to which the value is rounded
    within: Mapping[str, Any]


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
        outcome = str(self.values["response"]) if self.description.model.is_many and self.values else None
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
        if hypothesis and hypothesis.alternative != "two-sided":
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
        test = "adjusted " * _is_adjusted(description) + phrases.p_value(p)
        if description.hypothesis:
            shows = "show" if p < 1 - description.level else "do not settle whether"
            what = "that " * (shows == "show") + ("the signed estimate" if worded else "it")
            return f" ({interval}); the data {shows} {what} {footnotes.claim(description)} ({test})"
        return f" ({interval}; {test})" if description.is_comparison else f" ({interval})"

    def _undetermined(self) -> str:
        status, estimate, reason = (self.values[name] for name in ("status", "estimate", "reason"))
        if status == "fixed":
            return f"is fixed at {number(0.0 if abs(estimate) < 1e-12 else estimate)}: {reason}"
        if status == "not_estimable":
            return f"cannot be estimated: {reason}"
        limit = "is not determined" if math.isnan(estimate) else f"runs to its limit of {estimate:zg}"
        return f"{limit.replace('inf', 'infinity')}, and has no interval or test: {reason}"

    @property
    def sentence(self) -> str:
        estimate = self.values["estimate"]
        if self.values["status"] != "ok":
            return capital(f"{self.where}the {self.subject} {self._undetermined()}.")
        subject, between = self.comparison or (self.subject, "")
        worded = bool(between) and self.description.base is None
        size = self._size(estimate, worded=worded) + " times as high" * (bool(between) and not worded)
        statement = f"{self.where}the {subject} is {size} {between}".rstrip()
        return capital(f"{statement}{self._evidence(worded=worded)}.")


def _is_adjusted(description: Description) -> bool:
    """Tell whether p-values are adjusted over a family of more than one."""
    varying = (axis for axis in description.axes if axis.name not in description.groups and axis.levels[1:])
    return description.adjust in footnotes.ADJUSTMENTS and (description.model.is_many or any(varying))


def _versus(axis: Axis, place: int, word: str) -> str:
    later, earlier = map(phrases.level, axis.pairs[place])
    return f"{later} {word} {earlier}"


@dataclass(frozen=True, eq=False)
class Scale:
    """The rows of one scale. With many responses, those of one combination of the axes are adjacent."""

    description: Description
    name: str
    table: pd.DataFrame

    @property
    def n_responses(self) -> int:
        return len(self.table) // math.prod(len(axis.levels) for axis in self.description.axes)

    @cached_property
    def p(self) -> Any:
        return self.table.get("p_adjusted", self.table["p_value"]).to_numpy()

    @cached_property
    def is_clear(self) -> Any:
        return self.p < 1 - self.description.level

    @cached_property
    def is_open(self) -> Any:
        return self.p >= 1 - self.description.level

    @cached_property
    def sign(self) -> Any:
        return np.sign(self.table["estimate"].to_numpy() - self.description.no_effect)

    def row(self, index: int) -> Row:
        values = self.table.iloc[[index]].to_dict("records")[0]
        return Row(self.description, self.name, index // self.n_responses, values)

    def sentences(self) -> list[str]:
        if len(self.table) <= MOST_SENTENCES:
            return [self.row(index).sentence for index in range(len(self.table))]
        is_tested = self.description.is_comparison or self.description.hypothesis
        summary = self._tested() if is_tested and not np.isnan(self.p).all() else self._extremes()
        return [*summary, *self._undetermined()]

    def _extremes(self) -> list[str]:
        estimates = self.table["estimate"].where(self.table["status"] == "ok").to_numpy()
        if np.isnan(estimates).all():
            return []
        ends = (self.row(int(find(estimates))).sentence for find in (np.nanargmin, np.nanargmax))
        return [f"Of {count(len(estimates), 'estimate')}, these are the lowest and the highest.", *ends]

    def _tested(self) -> list[str]:
        description, tested = self.description, ~np.isnan(self.p)
        rule = f"{'adjusted ' * _is_adjusted(description)}p < {1 - description.level:.3g}"
        if self.n_responses > 1 and len(self.table) <= MOST_SENTENCES * self.n_responses:
            counts = [self._across_responses(each, rule) for each in range(len(self.table) // self.n_responses)]
        else:
            counts = [
                f"For {self.is_clear.sum():,} of {count(tested.sum(), 'tested row')}, the data show that the "
                f"estimate {footnotes.claim(description)} ({rule})."
            ]
        order = np.lexsort([-self.table["statistic"].abs().to_numpy(), self.table["p_value"].to_numpy()])
        strongest = [self.row(index).sentence for index in order[: min(3, tested.sum())]]
        return [*counts, "The smallest p-values are these.", *strongest]

    def _across_responses(self, position: int, rule: str) -> str:
        rows = slice(position * self.n_responses, (position + 1) * self.n_responses)
        row, signs = Row(self.description, self.name, position, {}), self.sign[rows][self.is_clear[rows]]
        tested = count((~np.isnan(self.p[rows])).sum(), "tested response")
        claim = f"{row.where}the {row.subject} {footnotes.claim(self.description)}"
        if not len(signs):
            return f"For none of {tested} do the data show that {claim} ({rule})."
        above, below = (signs > 0).sum(), (signs < 0).sum()
        sides = f"above {self.description.no_effect:g} for {above:,} and below for {below:,}"
        return f"For {len(signs):,} of {tested}, the data show that {claim} ({rule}): it is {sides}."

    def _undetermined(self) -> list[str]:
        sentences = []
        for status, words in (("not_estimable", "not estimable"), ("separated",) * 2, ("fixed",) * 2):
            if len(rows := np.flatnonzero(self.table["status"] == status)):
                sentences.append(f"{count(len(rows), 'row')} {'are' if rows[1:].size else 'is'} {words}.")
                sentences.append(self.row(rows[0]).sentence)
        return sentences


def _scale_change(description: Description) -> str:
    """Warn against reading link-scale changes as changes in the mean."""
    model = description.model
    if model.link == "identity" or description.scales[0] != "link" or not description.is_comparison:
        return ""
    if description.base is not None:
        return "A ratio of odds is not a ratio of probabilities." if model.link == "logit" else ""
    mean = "probability" if model.is_binomial else f"the mean of {description.outcome}"
    scale, opposite = (
        phrases.scale_adjective(description, "link"),
        ", and run the other way" * model.is_falling,
    )
    return f"Changes on the {scale} scale are not changes in {mean}{opposite}."


def _disagreement(link: Scale, response: Scale) -> list[str]:
    """Point out the rows whose sign, or whose verdict, depends on the scale."""
    description = link.description
    if len(description.contrasted) + len(description.wrt) < 2 or description.hypothesis:
        return []
    first, second = (f"the {phrases.scale_adjective(description, s.name)} scale" for s in (link, response))
    before, after = (scale.table["status"].to_numpy() for scale in (link, response))
    turn = -1 if description.model.is_falling else 1  # under a falling link, opposite signs agree
    is_reversed = (before == "ok") & (after == "ok") & (turn * link.sign * response.sign < 0)
    signs = {1: "positive", -1: "negative"}
    kinds = {
        f"{signs[sign]} on {first} but {signs[-turn * sign]} on {second}": is_reversed & (link.sign == sign)
        for sign in signs
    } | {
        f"zero on {first} by the model's form, but not on {second}": (before == "fixed") & (after == "ok"),
        f"clear on {first} but not on {second}": link.is_clear & response.is_open,
        f"clear on {second} but not on {first}": link.is_open & response.is_clear,
    }
    found = [f"{_which(link, np.flatnonzero(mask))} is {words}" for words, mask in kinds.items() if mask.any()]
    lesson = "An interaction belongs to a scale, so say which one you mean."
    return [f"The two scales disagree: {'; '.join(found)}.", lesson] if found else []


def _which(scale: Scale, rows: Any) -> str:
    if len(scale.table) == 1:
        return "the interaction"
    keys = [scale.table[column].iloc[rows[0]] for column in scale.description.columns]
    first = ", ".join(map(phrases.level, keys))
    return f"the interaction in the row ({first})" + f" and {len(rows) - 1:,} more" * (len(rows) > 1)


def crossing_sentences(crossings: Sequence[Crossing]) -> list[str]:
    sentences = []
    for each in crossings[:3]:
        higher, lower = map(phrases.level, each.levels)
        where = f"with {phrases.cell(each.within)}, " if each.within else ""
        value = number(each.value, each.margin)
        meet = f"{where}the fitted curves for {each.factor} = {higher} and {lower} cross at {each.x} = {value}"
        sentences.append(capital(f"{meet}: {higher} is higher just before that, and {lower} just after."))
    more = f"There {'are' if crossings[4:] else 'is'} {count(len(crossings) - 3, 'more crossing')}."
    return [
        *sentences,
        more * bool(crossings[3:]),
        "Where curves cross is itself uncertain." * bool(crossings),
    ]


def _cautions(description: Description, scales: Sequence[Scale]) -> list[str]:
    """Guard against the usual misreadings."""
    is_open = any(scale.is_open.any() for scale in scales)
    if description.quantity == "additive":
        return [OPEN.format("additive interaction") * is_open]
    if description.quantity == "coefficient":
        meaning = "A coefficient depends on the coding: it holds where the columns that multiply it are zero."
        return [meaning, OPEN.format("effect") * is_open]
    if not description.is_comparison or description.hypothesis:
        return []
    has_groups = any(len(axis.levels) > 1 and not axis.method for axis in description.axes)
    is_mixed = has_groups and any(scale.is_open.any() and scale.is_clear.any() for scale in scales)
    return [OPEN.format("difference" if description.contrasted else "slope") * is_open, _MIXED * is_mixed]


def context(description: Description) -> list[str]:
    """Say what the numbers are about, and what was held or averaged."""
    model = description.model
    is_unnamed = bool(description.wrt) and (model.link != "identity" or description.base is not None)
    has_no_pairs = any(not axis.pairs for axis in description.contrasted)
    is_simultaneous = _is_adjusted(description) and footnotes.interval_kind(description) != "pointwise"
    return [
        f"The outcome is {description.outcome}." * (is_unnamed and bool(model.response)),
        *(footnotes.direction_notes(description) if has_no_pairs else ()),
        *footnotes.averaging_notes(description.averaging),
        "The intervals are simultaneous." * is_simultaneous,
        *description.notes,
    ]


def explain(
    description: Description, table: pd.DataFrame, crossings: Sequence[Crossing], cautions: Sequence[str]
) -> Prose:
    """Put a table of estimates into words: a paragraph for each scale, then what a reader could miss."""
    size = len(table) // len(description.scales)
    scales = [
        Scale(description, name, table.iloc[place * size : (place + 1) * size])
        for place, name in enumerate(description.scales)
    ]
    paragraphs = [scale.sentences() for scale in scales]
    paragraphs[0].append(_scale_change(description))
    remarks = [*(_disagreement(*scales) if scales[1:] else ()), *crossing_sentences(crossings)]
    return Prose.of(*paragraphs, [*remarks, *_cautions(description, scales)], [*context(description), *cautions])
