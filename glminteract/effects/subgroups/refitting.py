"""The models behind a table of subgroups: their formulas, and how their dispersion is judged.

A table of counts is split by every subgroup variable, and each model leaves most of those out. Its lack of fit is then
no overdispersion, as the same people's 0/1 rows would show. So a model that crosses them all judges for the others.
"""

import keyword
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from glminteract.effects.subgroups.assignment import Assignment
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.spec import DesignSpec
from glminteract.inference.automatic import likelihood_inferences
from glminteract.inference.covariance import Covariance
from glminteract.inference.likelihood.dispersion import is_overdispersed
from glminteract.models.model import Model

_LEAST_FILLED = 0.25  # of its cells, that a table fills. Patients who fill as many nearly always share some.


def with_subgroups(
    formula: str,
    overall: Model,
    name: str,
    arm: str,
    column: pd.Series,
    times: Collection[str],
    assignment: Assignment,
) -> str:
    """Add a variable, whose values are `column`, and its product with the treatment, as any library reads them.

    Each subgroup also gets its own course of the effect along `times`, and its own terms of the `assignment`.
    """
    left, _, right = formula.partition("~")
    design = overall.design
    own, own_arm = _own_spelling(overall, name), _own_spelling(overall, arm)
    group, treatment = own or f"C({_quoted(name)})", own_arm or f"C({_quoted(arm)})"
    for term in design.listed_terms:
        if term.names == (name,) and term.numbers and not own and not design.absorbed:
            right += f" - {term.label}"  # the factor spans it, and other libraries fail on repeated columns
    sets = overall.settings.get("groups", overall.settings.get("strata"))
    if sets is None or not overall.predictors[0].why_no_level:
        is_tied = _starts_from_zero(overall, arm, name)
        along = times if sets is None and not is_tied else design.variables
        crossed = _terms_of_effect(overall, arm, name, along)
        if not is_tied:
            crossed.insert(0, treatment)
        if assignment.terms and assignment.is_own:
            crossed += [term.label for term in assignment.terms if term not in (*design.absorbed, assignment.large)]
            right = _with_absorbed(right, design, name, group, assignment)
        return f"{left}~ {group} + {' + '.join(f'{group}:{term}' for term in crossed)} + {right}"
    if own:
        return f"{left}~ {group} + {group}:{treatment} + {right}"
    # Matched sets and strata absorb the constant, and perhaps the variable, so no columns may add up to those.
    group, arms = _without_first_level(name, column.nunique()), overall.design.variables[arm].levels
    if arms:
        treatment = _without_first_level(arm, len(arms))
    if overall.rows.align(name, name).groupby(sets.codes).nunique().max() <= 1:
        if arms and own_arm:  # patsy would fill in a margin that is spelled otherwise, and so repeat its columns
            right += f" - {own_arm} + {treatment}"
        return f"{left}~ {group}:{treatment} + {right}"
    return f"{left}~ {group} + {group}:{treatment} + {right}"


def _with_absorbed(right: str, design: DesignSpec, name: str, group: str, assignment: Assignment) -> str:
    """Give each subgroup its own effects of the assignment's absorbed terms."""
    large = assignment.large
    listed = right.rpartition("|")[0] if design.absorbed else right
    kept = [term for term in design.absorbed if term != large]
    absorbed = [term.label for term in kept] + [f"{group}:{term.label}" for term in kept if term in assignment.terms]
    if large is not None:
        absorbed.insert(0, name_of_pairs([*large.names, name]))
        if large not in design.absorbed:
            listed += f" - {large.label}"
    return f"{listed} | {' + '.join(absorbed)}" if absorbed else listed


def name_of_pairs(names: Sequence[str]) -> str:
    return re.sub(r"\W|^(?=\d)", "_", "_by_".join(names))


def _starts_from_zero(overall: Model, arm: str, name: str) -> bool:
    """Tell whether the arms differ only through products with numbers, as ``t + t:arm`` ties them at the baseline."""
    terms = [term for term in overall.design.terms if arm in term.names]
    if any(name in term.names for term in terms):
        return False
    return all(any(arm not in number.names for number in term.numbers) for term in terms)


def _terms_of_effect(overall: Model, arm: str, name: str, along: Collection[str]) -> list[str]:
    """Spell the treatment's products with some variables, such as arm:time, and what it multiplies in them.

    A mixed model or GEE weighs a patient's rows unevenly. If the subgroups shared arm:time, their own product with the
    treatment would be read from the baseline, where a trial has no effect.
    """
    spelled = []
    for term in overall.design.listed_terms:
        others = [operand.label for operand in term.operands if arm not in operand.names]
        if arm in term.names and name not in term.names and others and set(term.names) & set(along):
            spelled += [":".join(others), term.label]
    return spelled


def with_cells(formula: str, names: Collection[str]) -> str:
    """Add an effect for each combination of some variables."""
    left, _, right = formula.partition("~")
    return f"{left}~ {':'.join(f'C({_quoted(name)})' for name in names)} + {right}"


def _without_first_level(name: str, n_levels: int) -> str:
    """Code a factor by a matrix, which patsy keeps whatever margins the formula lacks."""
    return f"C({_quoted(name)}, {np.eye(n_levels, dtype=int)[:, 1:].tolist()})"


def _own_spelling(model: Model, name: str) -> str:
    """Return the term that gives a variable's levels their effects, if any. Another would repeat its columns."""
    variable = model.design.variables.get(name)
    if variable is not None and model.rows.has_levels(variable):
        for term in model.design.listed_terms:
            if term.names == (name,) and (term.factors or not variable.is_factor):
                return term.label
    return ""


def _quoted(name: str) -> str:
    """Quote a name only if it needs it, since statsmodels cannot find a quoted column when it drops missing rows."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})"


def is_table_of_counts(overall: Model, names: Collection[str]) -> bool:
    """Tell whether rows that could seem overdispersed are the cells of the model's variables and some others."""
    fit, rows = overall.fit, overall.rows
    if fit is None or not fit.shows_dispersion or overall.uncertainty.is_robust or overall.dispersion != 1:
        return False
    columns = {name: rows.values[variable] for name, variable in rows.design.variables.items()}
    keys = pd.DataFrame(columns | {name: rows.align(name, name).to_numpy() for name in names})
    return len(keys) >= _LEAST_FILLED * math.prod(keys.nunique().tolist()) and not keys.duplicated().any()


def judged_by(judge: GlmFit, model: Model) -> Model:
    """Let a larger model's residuals say whether a model's counts are overdispersed, and by how much."""
    assert model.fit and model.diagnosis and model.diagnosis.outcome and isinstance(model.uncertainty, Covariance)
    diagnosis = model.diagnosis
    if not is_overdispersed(judge):  # then the model's own residuals are no reason for a caution either
        diagnosis = replace(diagnosis, outcome=replace(model.diagnosis.outcome, pearson=None))
    inferences = likelihood_inferences(model.fit, model.uncertainty, judge=judge)
    return replace(model, inferences=inferences, diagnosis=diagnosis)
