"""What bears on a table, beyond its description: found from the model's terms."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from glminteract.diagnostics.estimability import NOT_ESTIMABLE
from glminteract.effects.answer import Answer, gather, is_bent
from glminteract.effects.cautions.extrapolation import extrapolation_notes
from glminteract.effects.cautions.probabilities import impossible_risk_notes
from glminteract.effects.cautions.units import absorption_remedies, fixed_unit_notes, pooled_error_notes
from glminteract.effects.description import Description
from glminteract.models.model import Model
from glminteract.models.outcomes import Mean


def informative(answers: Sequence[Answer]) -> Sequence[Answer]:
    """Leave out link-scale means that the model by its nature does not have, unless there is nothing else."""
    first = answers[0]
    if len(answers) > 1 and first.model.predictors[0].why_no_level and not first.description.is_comparison:
        return answers[1:]
    return answers


def completed(description: Description, answers: Sequence[Answer]) -> Description:
    """Add what the model's terms and variables say about a description of some of these answers."""
    # The response scale comes last, and what cancels on the link scale alone still matters to the table.
    last = next(answer for answer in answers if answer.scale == description.scales[-1])
    working = last.functions.working
    if description.origin is not None:
        description = replace(description, origin=replace(description.origin, scales=description.scales))
    if working and description.is_plain_means and working.link.name != "identity":
        description = replace(description, working_scale=working.link.name)
    if last.query is not None and (last.evaluated.status == NOT_ESTIMABLE).any():
        remedies = absorption_remedies(last.model, last.query, last.description.compared)
        description = replace(description, remedies=remedies)
    return with_terms(replace(description, is_risk=_is_risk(last.model)), last)


def _is_risk(model: Model) -> bool:
    sample = model.sample
    if sample is None or sample.offset is not None or model.is_many or model.labels.original:
        return False
    return bool(((sample.y == 0) | (sample.y == 1)).all())


def with_terms(description: Description, answer: Answer) -> Description:
    """Say which variables bear on an answer's rows, and how. This evaluates nothing."""
    variables = answer.model.rows.design.variables
    in_terms = {name for term in answer.model.design.terms for name in term.names}
    return replace(
        description,
        in_days=[name for name in description.wrt if variables[name].clock is not None],
        bent=[name for name in description.wrt if is_bent(answer.surviving_terms, name)],
        cancelled=answer.cancelled,
        adjusted_for=[name for name in answer.cancelled or () if name in in_terms],
        geometric_over=answer.geometric_over,
        marginal_scale=_marginal_scale(answer),
    )


def _marginal_scale(answer: Answer) -> str:
    if not (answer.description.is_of_means and isinstance(answer.model.outcomes, Mean)) or answer.model.is_many:
        return ""
    if not answer.description.is_comparison:
        return "response"
    return {"logit": "odds_ratio", "log": "ratio"}.get(answer.model.labels.link, "")


def tables(answers: Sequence[Answer]) -> list[tuple[Description, pd.DataFrame]]:
    return [(completed(description, answers), table) for description, table in gather(informative(answers))]


def _partial_slopes(answer: Answer) -> list[str]:
    """Say where slopes at a few points test only part of a curve."""
    notes = []
    for name in dict.fromkeys(answer.description.wrt):
        shapes = {frozenset(each for each in term.numbers if name in each.names) for term in answer.surviving_terms}
        shapes.discard(frozenset())
        df = sum(math.prod(len(operand.suffixes) for operand in shape) for shape in shapes)
        n_points = next((len(axis.levels) for axis in answer.description.axes if axis.name == name), 1)
        if n_points >= df:
            continue
        tested = "One slope leaves" if n_points == 1 else f"Slopes at {n_points} points leave"
        whole = "gi.anova tests the whole term"
        if len(shapes) > 1:
            whole = f"A joint_test() with {name} in by, at {df} values, tests it all"
        part = f"{df - n_points} of the {df} df of the curve in {name}"
        notes.append(f"{tested} out {part}. {whole}, and gi.plot draws the curves.")
    return notes


def cautions(answers: Sequence[Answer]) -> list[str]:
    """List what stands under the table, under its tests and after its sentences."""
    first, model = answers[0], answers[0].model
    if first.query is None:
        return model.cautions
    notes = [*_partial_slopes(first), *extrapolation_notes(answers[-1])]
    notes += impossible_risk_notes(answers[-1])
    if not first.query.wrt and any(np.isfinite(answer.evaluated.error).any() for answer in answers):
        compared = [name for name in first.query.by if name in first.description.compared]
        notes += fixed_unit_notes(model, compared if first.description.contrasted else first.query.by, first.query.by)
    if first.description.order and any(np.isfinite(answer.evaluated.error).any() for answer in answers):
        notes += pooled_error_notes(model, first.query.by)
    return [*notes, *model.cautions]
