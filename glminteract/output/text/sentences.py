"""A table of estimates in plain sentences, with the remarks that guard against misreading it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.curves.tracing import find_crossings
from glminteract.effects.description import Description
from glminteract.effects.query import RATIO_SCALES
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import facts, footnotes, phrases, stories
from glminteract.output.text.crossings import crossing_sentences
from glminteract.output.text.summaries import Telling

OPEN = "A large p-value leaves the question open: it does not show that there is no {}."
_INTERVALS = {
    "simultaneous": "The intervals beside adjusted p-values are simultaneous.",
    "pointwise": "The p-values are adjusted for multiple comparisons, and the intervals are not.",
}
_OWN_SCALE = "An interaction belongs to a scale, so say which you mean."
_MIXED = (
    "A result that is clear in one group and not in another does not show that the groups differ; "
    "gi.interaction tests that."
)


def reads_as_ratio(answer: Answer) -> bool:
    """Tell whether rows are differences of logarithms, which people read as ratios."""
    description = answer.description
    if answer.scale != "link" or not answer.is_logarithm or description.model.base is None:
        return False
    # Fold changes of many responses are read in logs, and so is a margin that the user gave in logs.
    if description.is_many or description.hypothesis or description.has_sums:
        return False
    return description.is_of_means and description.order > 0 and not description.has_trends


def _spoken(answers: Sequence[Answer]) -> list[Answer]:
    """Choose the scales to speak of. Nobody says a mean on the link scale, where it has its own."""
    description = answers[0].description
    if not (description.is_tested or description.contrasted):
        return [answers[-1]]
    return [answer.exp(None) if reads_as_ratio(answer) else answer for answer in facts.informative(answers)]


def _scale_warning(description: Description) -> str:
    """Warn against reading link-scale changes as changes in the mean."""
    model = description.model
    if model.has_one_scale or description.scales[0] != "link" or not description.order:
        return ""
    if description.base is not None:
        measured = description.exponential
        if measured.endswith(("odds", "hazard")):
            return f"A ratio of {phrases.plural(measured)} is not a ratio of probabilities."
        return ""
    link, mean = (f"{description.measured(each)} of {description.outcome_on(each)}" for each in ("link", "response"))
    warning = f"Changes in the {link} are not changes in the {mean}"
    return f"{warning}, and run the other way." if model.is_falling else f"{warning}."


def _disagreement(link: Telling, response: Telling) -> list[str]:
    """Point out the rows whose sign, or whose verdict, depends on the scale."""
    description = link.description
    if not description.is_interaction or description.hypothesis or description.columns != response.description.columns:
        return []
    if len(link.table) != len(response.table):  # as when the link scale lacks the base outcome
        return []
    signs = {1: "positive", -1: "negative"}
    first, link_signs = f"in the {description.model.link_scale}", signs
    if description.base is not None:
        first, link_signs = "as a ratio", {1: "above 1", -1: "below 1"}
    second = f"as a difference in {phrases.plural(response.description.measured(response.answer.scale))}"
    before, after = link.table["status"].to_numpy(), response.table["status"].to_numpy()
    turn = -1 if description.model.is_falling else 1  # under a falling link, opposite signs agree
    is_reversed = (before == "ok") & (after == "ok") & (turn * link.sign * response.sign < 0)
    kinds = {}
    for sign in signs:
        kinds[f"{link_signs[sign]} {first} but {signs[-turn * sign]} {second}"] = is_reversed & (link.sign == sign)
    kinds[f"absent {first} by the model's form, but not {second}"] = (before == "fixed") & (after == "ok")
    kinds[f"clear {first} but not {second}"] = link.is_clear & response.is_open
    kinds[f"clear {second} but not {first}"] = link.is_open & response.is_clear
    found = [f"{_which(response, np.flatnonzero(mask))} is {words}" for words, mask in kinds.items() if mask.any()]
    if not found:
        return []
    return [f"The two scales disagree: {'; '.join(found)}.", _OWN_SCALE]


def _which(scale: Telling, rows: Array) -> str:
    if len(scale.table) == 1:
        return "the interaction"
    keys = [scale.table[column].iloc[rows[0]] for column in scale.description.columns]
    first = f"the interaction in the row ({', '.join(map(phrases.level, keys))})"
    return f"{first} and {len(rows) - 1:,} more" if len(rows) > 1 else first


def _misreadings(scales: Sequence[Telling]) -> list[str]:
    description, remarks = scales[0].description, []
    if description.quantity == "coefficient":
        remarks.append("A coefficient depends on the coding: it holds where the columns that multiply it are zero.")
    if not description.is_comparison or description.hypothesis or description.origin:
        return remarks
    if any(scale.is_open.any() for scale in scales):
        remarks.append(OPEN.format(_doubted(description)))
    groups = [axis for axis in description.axes if not axis.method and axis.name not in scales[0].answer.outcome_axes]
    has_groups = description.is_of_means and any(len(axis.levels) > 1 for axis in groups)
    if has_groups and any(scale.is_open.any() and scale.is_clear.any() for scale in scales):
        remarks.append(_MIXED)
    return remarks


def _doubted(description: Description) -> str:
    if description.quantity == "additive":
        return "difference between the groups" if description.across_groups else "additive interaction"
    if description.is_interaction:
        return "interaction"
    if description.contrasted:
        return "difference"
    return "slope" if description.wrt else "effect"


def context(description: Description) -> list[str]:
    """Say what the sentences do not: what was held or averaged, and by what method."""
    sentences = [*description.remedies, *footnotes.meaning_notes(description)]
    if description.scales[0] in RATIO_SCALES and description.averaging and description.averaging.mixed:
        sentences.append(f"Ratios are taken after the {phrases.plural(description.model.mean)} are averaged.")
    if any(not axis.pairs for axis in description.contrasted):
        sentences += footnotes.direction_notes(description)
    sentences += [*footnotes.tangent_notes(description), *footnotes.averaging_notes(description)]
    sentences += [*footnotes.conditional_notes(description), footnotes.inference_note(description)]
    if description.is_adjusted:
        sentences.append(_INTERVALS[footnotes.interval_kind(description)])
    return [*sentences, *description.notes]


def _told(description: Description, answers: Sequence[Answer]) -> Description:
    """Widen a table's description to all that its sentences tell, such as the effects behind an interaction."""
    own = [answer for answer in answers if answer.scale in description.scales]
    told = []
    for answer in own:
        describe = stories.with_effects_terms if stories.has_story(answer) else facts.with_terms
        told.append(describe(description, answer))
    # The last scale depends on the most variables, and only the first can be of logarithms.
    return replace(told[-1], geometric_over=told[0].geometric_over, marginal_scale=told[0].marginal_scale)


def explain(answers: Sequence[Answer], response: int | None, cautions: Sequence[str]) -> Prose:
    """Put answers into words: paragraphs for each scale, then what a reader could miss."""
    spoken = _spoken(answers)
    scales = [Telling(answer, response) for answer in spoken]
    paragraphs = [paragraph for scale in scales for paragraph in scale.paragraphs()]
    remarks = [_scale_warning(scales[0].description)]
    if len(scales) == 2:
        remarks += _disagreement(*scales)
    remarks += crossing_sentences(find_crossings(answers[0]))
    remarks += _misreadings(scales)
    setting = [sentence for description, _ in facts.tables(spoken) for sentence in context(_told(description, spoken))]
    return Prose.of(*paragraphs, remarks, context=list(dict.fromkeys([*setting, *cautions])))


def explain_modification(interactions: Sequence[Answer], description: Description, notes: Sequence[str]) -> Prose:
    """Tell the multiplicative interaction, with the ratios behind it, and then the additive one."""
    tellings = [Telling(answer) for answer in interactions]
    paragraphs = [paragraph for telling in tellings for paragraph in telling.paragraphs()]
    remarks = [_scale_warning(tellings[0].description), _OWN_SCALE]
    if any(telling.is_open.any() for telling in tellings):
        remarks.append(OPEN.format("interaction"))
    setting = [*context(description.as_logarithms), *notes]  # not all of the measures are ratios
    return Prose.of(*paragraphs, remarks, context=list(dict.fromkeys(setting)))
