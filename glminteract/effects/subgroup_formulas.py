"""The formula of a subgroup variable's model, in words that patsy and formulaic read as we do."""

import keyword

import numpy as np
import pandas as pd

from glminteract.models.model import Model


def with_subgroups(formula: str, overall: Model, name: str, arm: str, column: pd.Series) -> str:
    """Add a variable, whose values are `column`, and its product with the treatment."""
    left, _, right = formula.partition("~")
    own, treatment = _own_spelling(overall, name), _own_spelling(overall, arm)
    group = own or f"C({_quoted(name)})"
    for term in overall.design.listed_terms:
        if term.names == (name,) and term.numbers and not own and not overall.design.absorbed:
            right += f" - {term.label}"  # the factor spans it, and other libraries fail on repeated columns
    added = [group]
    sets = overall.settings.get("groups")
    if not own and overall.predictors[0].why_no_level and sets is not None:
        # Within matched sets there is no constant, so neither may a factor's columns sum to one.
        group = f"C({_quoted(name)}, {np.eye(column.nunique(), dtype=int)[:, 1:].tolist()})"
        is_matched_on = overall.rows.align(name, name).groupby(sets.codes).nunique().max() <= 1
        added = [] if is_matched_on else [group]
    added.append(f"{group}:{treatment or f'C({_quoted(arm)})'}")
    return f"{left}~ {' + '.join(added)} + {right}"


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
