"""What bears on a table, beyond its description: found from the model's terms."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from glminteract.effects.answer import Answer, gather
from glminteract.effects.cautions.extrapolation import extrapolation_notes
from glminteract.effects.cautions.whole_plots import fixed_unit_notes
from glminteract.effects.description import Description
from glminteract.formula.terms import Term


def _surviving_terms(answer: Answer) -> list[Term]:
    """List the terms that do not cancel from link-scale rows: those in which every difference changes something."""
    description = answer.description
    effects = [{name} for name in description.wrt]
    effects += [axis.variables for axis in description.axes if axis.is_difference]
    return [term for term in answer.model.design.terms if all(effect & set(term.names) for effect in effects)]


def _cancelled(answers: Sequence[Answer]) -> list[str] | None:
    """List the variables whose values make no difference to a table's comparisons; None if anything may."""
    answer = answers[0]
    description, query = answer.description, answer.query
    if query is None or not description.order or not all(each.functions.is_linear for each in answers):
        return None
    compared = set().union(*(axis.variables for axis in description.contrasted))
    if not compared <= set(query.by):  # as when outcomes are compared
        return None
    if query.average == "observed" and not compared <= set(query.setting):  # groups differ in their other variables
        return None
    surviving = {name for term in _surviving_terms(answer) for name in term.names}
    return [name for name in answer.model.rows.design.variables if name not in surviving]


def _is_bent(answer: Answer, name: str) -> bool:
    for term in _surviving_terms(answer):
        operands = [operand for operand in term.operands if name in operand.names]
        if len(operands) > 1 or any(not operand.expression.is_column for operand in operands):
            return True
    return False


def informative(answers: Sequence[Answer]) -> Sequence[Answer]:
    """Leave out link-scale means that the model by its nature does not have, unless there is nothing else."""
    first = answers[0]
    if len(answers) > 1 and first.model.predictors[0].why_no_level and not first.description.is_comparison:
        return answers[1:]
    return answers


def completed(description: Description, answers: Sequence[Answer]) -> Description:
    """Add what the model's terms and variables say about a description of these answers."""
    variables = answers[0].model.rows.design.variables
    in_days = [name for name in description.wrt if variables[name].clock is not None]
    bent = [name for name in description.wrt if _is_bent(answers[0], name)]
    if description.origin is not None:
        description = replace(description, origin=replace(description.origin, scales=description.scales))
    own = [answer for answer in answers if answer.scale in description.scales] or answers
    cancelled = _cancelled(own)
    in_terms = {name for term in answers[0].model.design.terms for name in term.names}
    adjusted_for = [name for name in cancelled or () if name in in_terms]
    description = replace(description, in_days=in_days, bent=bent, cancelled=cancelled, adjusted_for=adjusted_for)
    working = own[-1].functions.working
    if working and description.quantity == "mean" and not description.contrasted and working.link.name != "identity":
        return replace(description, working_scale=working.link.name)
    return description


def tables(answers: Sequence[Answer]) -> list[tuple[Description, pd.DataFrame]]:
    return [(completed(description, answers), table) for description, table in gather(informative(answers))]


def _partial_slopes(answer: Answer) -> list[str]:
    """Say where slopes at a few points test only part of a curve."""
    notes = []
    for name in dict.fromkeys(answer.description.wrt):
        shapes = set()
        for term in _surviving_terms(answer):
            shapes.add(frozenset(operand for operand in term.numbers if name in operand.names))
        df = sum(math.prod(len(operand.suffixes) for operand in shape) for shape in shapes if shape)
        n_points = next((len(axis.levels) for axis in answer.description.axes if axis.name == name), 1)
        if n_points >= df:
            continue
        tested = "One slope leaves" if n_points == 1 else f"Slopes at {n_points} points leave"
        notes.append(
            f"{tested} out {df - n_points} of the {df} df of the curve in {name}. "
            "gi.anova tests the whole term, and gi.plot draws the curves."
        )
    return notes


def cautions(answers: Sequence[Answer]) -> list[str]:
    """List what stands under the table, under its tests and after its sentences."""
    first, model = answers[0], answers[0].model
    if first.query is None:
        return model.cautions
    notes = [*_partial_slopes(first), *extrapolation_notes(model.rows, first.query, _cancelled(answers) or ())]
    if not first.query.wrt and any(answer.table["std_error"].notna().any() for answer in answers):
        groups = [axis.variables for axis in first.description.contrasted] or [{name} for name in first.query.by]
        notes += fixed_unit_notes(model, groups, first.query.by)
    return [*notes, *model.cautions]
