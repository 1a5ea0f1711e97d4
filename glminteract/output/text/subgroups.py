"""The footnotes and sentences of a table of subgroups, which keep what each of its models has to say."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from glminteract.effects.answer import Answer
from glminteract.effects.description import Description, Method
from glminteract.effects.tallies import tally_notes
from glminteract.errors import listing
from glminteract.output.tables.sheets import Prose
from glminteract.output.text import facts, phrases
from glminteract.output.text.sentences import OPEN, context
from glminteract.output.text.summaries import Telling

UNADJUSTED = "Intervals and tests are not adjusted for the number of subgroups."


@dataclass(frozen=True)
class Subgroup:
    """One variable's part of the table."""

    variable: str
    effects: Answer
    p_interaction: float
    remark: str  # why there is no test, or why it is not the usual one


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


def subgroup_cautions(overall: Answer, parts: Sequence[Subgroup]) -> list[str]:
    """List the overall model's notes, then those that only some variables' models or tests have."""
    common = _notes_of(overall)
    own = _by_variables({part.variable: _notes_of(part.effects) for part in parts}, common)
    notes = [*tally_notes(overall.model), *common]
    notes += [f"With {variables} in the model: {note}" for note, variables in own.items()]
    for part in parts:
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


def explain_subgroups(overall: Answer, parts: Sequence[Subgroup], description: Description) -> Prose:
    """Tell the overall effect, and then each variable's effects and whether they differ."""
    alpha = 1 - description.level
    paragraphs = [Telling(overall).each_row()]
    for part in parts:
        paragraphs.append([*Telling(part.effects).each_row(with_tests=False), _verdict(part, alpha)])
    remarks = [UNADJUSTED]
    if any(part.p_interaction >= alpha for part in parts):
        remarks.append(OPEN.format("interaction"))
    return Prose.of(*paragraphs, remarks, context=[*context(description), *subgroup_cautions(overall, parts)])
