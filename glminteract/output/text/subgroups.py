"""The footnotes and sentences of a table of subgroups, which keep what each of its models has to say."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from glminteract.effects.answer import Answer
from glminteract.effects.description import Description, Method
from glminteract.effects.subgroups.assignment import Assignment
from glminteract.effects.subgroups.visits import crossed_with
from glminteract.effects.tallies import tally_notes
from glminteract.errors import listing
from glminteract.models.foreign.adopting import UNRELIABLE
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import facts, phrases
from glminteract.output.text.sentences import OPEN, context
from glminteract.output.text.summaries import Telling

UNADJUSTED = "Intervals and tests are not adjusted for the number of subgroups."
_MOST_LISTED = 12  # of the visits


@dataclass(frozen=True)
class Subgroup:
    """One variable's part of the table."""

    variable: str
    effects: Answer
    p_interaction: float
    remark: str  # why there is no test, or why it is not the usual one
    assignment: Assignment
    n_lacking: int  # rows without a subgroup, which were dropped before a fitter could count them


@dataclass(frozen=True)
class Reading:
    """How to read the table's numbers, beyond what its `Description` says."""

    at: Collection[str] = ()  # the variables that the user has set
    choosing: Collection[str] = ()  # those of them that choose the counted rows
    is_one_visit: bool = False  # so that a row is a patient
    counted: str = "n"  # or rows, if a patient may have several
    per: float = 1  # the patients that a risk difference is for


def _by_variables(texts: Mapping[str, Sequence[str]], known: Sequence[str]) -> dict[str, str]:
    """Name the variables that have each text, leaving out those that are `known` from the overall model."""
    users: dict[str, list[str]] = {}
    for variable, own in texts.items():
        for text in own:
            if text not in known:
                users.setdefault(text, []).append(variable)
    return {text: listing(variables) for text, variables in users.items()}


def describe_subgroups(overall: Answer, parts: Sequence[Subgroup]) -> Description:
    method = Method.of_parts({"": overall.method} | {part.variable: part.effects.method for part in parts})
    others = _by_variables({part.variable: [part.effects.method.covariance] for part in parts}, [method.covariance])
    covariances = [method.covariance, *(f"for {variables}, {text}" for text, variables in others.items())]
    method = replace(method, covariance="; ".join(covariances))
    description = facts.completed(replace(overall.description, method=method, notes=()), [overall])
    answers = [overall, *(part.effects for part in parts)]
    geometric_over = dict.fromkeys(name for answer in answers for name in answer.geometric_over)
    return replace(description, geometric_over=list(geometric_over), marginal_scale="")


def _notes_of(answer: Answer) -> list[str]:
    return [*answer.description.notes, *facts.cautions([answer])]


def average_notes(
    overall: Answer,
    parts: Sequence[Subgroup],
    reading: Reading,
    relabel: Callable[[Description], Description] = lambda description: description,
) -> list[str]:
    """Say which visits and other values the effects are for, and which rows are counted."""

    def notes_of(answer: Answer) -> list[str]:
        return _setting_notes(answer, reading, relabel(answer.description))

    common = notes_of(overall)
    own = _by_variables({part.variable: notes_of(part.effects) for part in parts}, common)
    notes = [*common, *(f"For {variables}: {note}" for note, variables in own.items())]
    if common:
        apart = [part.variable for part in parts if not notes_of(part.effects)]
        notes += [f"For {listing(apart)}, each subgroup keeps its own visits."] if apart else []
    assigned = _by_variables({part.variable: _assignment_notes(part.assignment) for part in parts}, [])
    return [*notes, *(f"For {variables}, {note}" for note, variables in assigned.items())]


def _assignment_notes(assignment: Assignment) -> list[str]:
    if not assignment.terms:
        return []
    names = listing(assignment.names)
    if assignment.is_own:
        return [f"each subgroup has its own effects of {names}, and so its own controls."]
    return [f"no subgroup has controls of its own, so all are assumed to share the effects of {names}."]


def _setting_notes(answer: Answer, reading: Reading, shown: Description) -> list[str]:
    query, averaging = answer.query, answer.description.averaging
    assert query and averaging and shown.averaging
    settings = dict(zip(averaging.at, shown.averaging.at.items(), strict=True))
    notes = []
    for name, (label, values) in settings.items():
        if name not in reading.at and name in query.together[1:]:  # it follows from the first
            continue
        if name in query.together and query.shares is not None:
            labels = listing(settings[each][0] for each in query.together)
            mix = _mix(values, query.shares) if len(query.together) == 1 else ""
            notes.append(f"Every subgroup's effect is averaged over the mix of {labels} in all rows{mix}.")
            continue
        levels = list(dict.fromkeys(values))
        where = f"{label} = {listing(map(phrases.level, levels), most=_MOST_LISTED)}"
        note = f"Effects are at {where}"
        if len(levels) > 1:
            note = f"Effects are averaged over {where}, with equal weights in every subgroup"
        if name in reading.at:
            note += ", and the counts are of those rows" if name in reading.choosing else ", whatever the rows counted"
        notes.append(f"{note}.")
    return notes


def _mix(values: Sequence[Any], shares: Any) -> str:
    if len(values) > _MOST_LISTED:
        return f", at {len(values)} of its values from {phrases.level(values[0])} to {phrases.level(values[-1])}"
    return ": " + listing(f"{phrases.level(value)} ({share:.0%})" for value, share in zip(values, shares, strict=True))


def _advice(overall: Answer, parts: Sequence[Subgroup], reading: Reading) -> list[str]:
    """Say what an average over the treatment's products hides, and what ``at`` cannot do without them."""
    assert overall.query
    (arm,), notes = overall.query.setting, []
    crossed = crossed_with(overall.model, arm)
    visits: dict[str, None] = {}
    own: dict[str, None] = {}
    for part in parts:
        query, averaging = part.effects.query, part.effects.description.averaging
        assert query and averaging
        if set(query.together) & set(crossed) and not set(query.together) & set(reading.at):
            visits[query.together[0]] = None
        own |= dict.fromkeys(name for name in averaging.over_rows if name in crossed)
    if visits:
        notes.append(f"To leave out any visit before treatment, choose the values of {listing(visits)} with at=.")
    if own:
        notes.append(
            f"The model lets the effect change with {listing(own)}, so subgroups can differ through their mix of that "
            "alone. To hold it equal, use at=."
        )
    common = [name for name in reading.choosing if name not in crossed]
    if common and not set(overall.query.together) & set(crossed):
        notes.append(f"The model has no product of {arm} with {listing(common)}, so all rows inform the effects.")
    return notes


def _divergence(overall: Answer, part: Subgroup) -> str:
    """Say what was added to a model that then failed, and what the data leave open in it."""
    model = part.effects.model
    known = [set(term.names) for term in overall.model.design.terms]
    added = [":".join(term.names) for term in model.design.terms if set(term.names) not in known]
    note = f"The model for {part.variable} adds {listing(added)}."
    causes = [text for fault in model.faults if fault.kind == "separation" for _, text in fault.causes]
    if not causes:
        return f"{UNRELIABLE} {note}"
    return (
        f"THE FIT DID NOT CONVERGE, since {listing(causes, most=3)}. {note} Merge levels, drop a product from the "
        "formula, or use cluster= in place of fitter=, which allows for such cells."
    )


def subgroup_cautions(overall: Answer, parts: Sequence[Subgroup], reading: Reading) -> list[str]:
    """List the overall model's notes, then those that only some variables' models or tests have."""
    common = _notes_of(overall)
    texts = {
        part.variable: [_divergence(overall, part) if note == UNRELIABLE else note for note in _notes_of(part.effects)]
        for part in parts
    }
    own = _by_variables(texts, common)
    notes = [*_advice(overall, parts, reading), *tally_notes(overall.model, is_one_visit=reading.is_one_visit), *common]
    notes += [f"With {variables} in the model: {note}" for note, variables in own.items()]
    for part in parts:
        if part.n_lacking:
            notes.append(f"Rows dropped for a missing {part.variable}: {part.n_lacking:,}.")
        if math.isnan(part.p_interaction):
            notes.append(f"There is no test of interaction for {part.variable}: {part.remark}.")
        elif part.remark:
            notes.append(f"The p for interaction of {part.variable}: {part.remark}.")
    return notes


def _verdict(part: Subgroup, alpha: float) -> str:
    if math.isnan(part.p_interaction):
        return f"Whether the effect differs by {part.variable} cannot be tested."
    verdict = "There is evidence that" if part.p_interaction < alpha else "The data are inconclusive about whether"
    return f"{verdict} the effect on this scale differs by {part.variable} ({phrases.p_value(part.p_interaction)})."


def explain_subgroups(overall: Answer, parts: Sequence[Subgroup], description: Description, reading: Reading) -> Prose:
    """Tell the overall effect, and then each variable's effects and whether they differ."""
    alpha = 1 - description.level
    paragraphs = [Telling(overall).each_row()]
    for part in parts:
        paragraphs.append([*Telling(part.effects).each_row(with_tests=False), _verdict(part, alpha)])
    remarks = [UNADJUSTED]
    if any(part.p_interaction >= alpha for part in parts):
        remarks.append(OPEN.format("interaction"))
    notes = [*context(description), *average_notes(overall, parts, reading)]
    return Prose.of(*paragraphs, remarks, context=[*notes, *subgroup_cautions(overall, parts, reading)])
