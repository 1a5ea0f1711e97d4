"""`Query`: a question about a model, frozen, so that it can be asked again with one thing changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, choose, is_number, listing
from glminteract.formula.rows import Rows
from glminteract.formula.values.levels import locate_levels
from glminteract.formula.values.variables import Variable
from glminteract.limits import check_limit
from glminteract.models.model import Model

AVERAGES = ("balanced", "observed", "counterfactual")
SCALES = ("both", "link", "response")
RATIO_SCALES = ("ratio", "odds_ratio")


@dataclass(frozen=True, eq=False)
class Query:
    """The average of the mean, or of its derivative by `wrt`, within each combination of `by`."""

    by: Sequence[str] = ()
    wrt: Sequence[str] = ()
    at: Mapping[str, Array] = field(default_factory=dict)  # codes or numbers
    scale: str = "both"
    average: str = "balanced"
    offset: float | str = 0
    weights: Any = None  # of the rows, in place of what each stands for, as `Rows.counted` takes them
    weights_label: str | None = None
    setting: Sequence[str] = ()  # the by variables that are set even in an average over each group's own rows
    together: Sequence[str] = ()  # variables whose values in `at` are taken side by side, and not crossed
    shares: Array | None = None  # what each of those places counts for, unless they count equally


def read_query(
    rows: Rows,
    by: Sequence[str],
    *,
    wrt: Sequence[str] = (),
    at: Any = None,
    scale: str = "both",
    average: str = "balanced",
    offset: Any = 0,
    weights: Any = None,
) -> Query:
    """Check the options that all questions share."""
    choose("average", average, AVERAGES)
    if not (is_number(offset) or (isinstance(offset, str) and offset == "observed")):
        raise GlmInteractError(f'offset must be a finite number or "observed", not {offset!r}.')
    if not len(rows) and (average != "balanced" or offset == "observed" or weights is not None):
        raise GlmInteractError('A stated model has no rows to average over. Use average="balanced" with at=.')
    return Query(by, wrt, _read_at(rows, at), scale, average, offset, *_read_weights(rows, weights))


def offset_for_risks(model: Model) -> float | str:
    """Choose the offset of a table that has no option for it: a rate's is one unit, and any other is each row's own."""
    has_offset = model.sample is not None and model.sample.offset is not None
    return "observed" if has_offset and not model.labels.rate else 0


def read_list(given: Any) -> list[Any]:
    """Take one name as a list of one."""
    return list(given) if pd.api.types.is_list_like(given) else [given]


def read_names(rows: Rows, names: Any, what: str) -> list[str]:
    """Turn a name, a list of names or None into the model's variable names."""
    if names is None:
        return []
    found = [rows.design.variable(name).name for name in read_list(names)]
    if len(set(found)) < len(found):
        raise GlmInteractError(f"{what} names a variable twice: {listing(found)}. Name each once.")
    return found


def _read_at(rows: Rows, at: Any) -> dict[str, Array]:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise GlmInteractError(f'at must be a dict, such as {{"x": [1, 2]}}, not {at!r}.')
    found = {}
    for name, given in at.items():
        variable = rows.design.variable(name)
        is_level = isinstance(given, tuple) and given in (variable.levels or ())
        is_list = pd.api.types.is_list_like(given) and not is_level
        check_limit("estimates", length_hint(given), f"The grid of {name}", "Give fewer values.")
        values = rows.design.encode(variable, given if is_list else [given])
        is_known = values >= 0 if variable.is_factor else np.isfinite(values)
        if not len(values) or not is_known.all():
            raise GlmInteractError(f"at gives {name} as {given!r}. Give one or more values, none missing or infinite.")
        # Levels keep the model's order, so that "later minus earlier" means one thing.
        found[variable.name] = np.unique(values) if variable.is_factor else values
    return found


def _read_weights(rows: Rows, weights: Any) -> tuple[Any, str | None]:
    """Return the rows' weights in an average, and a phrase for them."""
    if weights is None:
        return None, None
    if isinstance(weights, Mapping):
        raise GlmInteractError(
            "weights= takes one weight for each row, not a dict by level. To standardise to a population, give each "
            "row its level's share over that level's number of rows, and use average=\"counterfactual\"."
        )
    values = rows.read_weights(weights)
    if isinstance(weights, str) and weights == "equal":
        return values, "each row counts once"
    source = weights if isinstance(weights, str) else "the weights given"
    return values, f"rows are weighted by {source}"


def read_references(rows: Rows, query: Query, factors: Sequence[str], reference: Any) -> dict[str, Any]:
    """Return the reference level of each variable that is given one."""
    if reference is None:
        return {}
    if isinstance(reference, Mapping):
        references = {rows.design.variable(name).name: level for name, level in reference.items()}
        for name in references:
            choose("factor in reference={factor: level}", name, factors)
        return references
    owners = []
    for name in factors:
        levels = rows.design.variables[name].shown(values_of(rows, query, name))
        if locate_levels(levels, [reference]) != [-1]:
            owners.append(name)
    if len(owners) != 1:
        which = f"{listing(owners)} both have" if owners else "No contrasted variable has"
        raise GlmInteractError(f"{which} the level {reference!r}. Write reference={{factor: level}}.")
    return {owners[0]: reference}


def picking_names(rows: Rows, query: Query) -> list[str]:
    """Name the by variables that pick out each group's own rows, rather than being set in them."""
    if query.average != "observed":
        return []
    return [name for name in query.by if name not in query.setting and takes_levels(rows, query, name)]


def set_names(rows: Rows, query: Query) -> set[str]:
    """Name the variables that a query sets. One that only picks a group's own rows leaves them as they are."""
    return {*query.by, *query.at}.difference(picking_names(rows, query))


def values_of(rows: Rows, query: Query, name: str) -> Array:
    """Return the codes or numbers that a variable takes in ``by``."""
    if name in query.at:
        return pd.unique(query.at[name])
    return default_values(rows, rows.design.variables[name])


def takes_levels(rows: Rows, query: Query, name: str) -> bool:
    """Tell whether a variable's values are levels, which rows either have or lack."""
    variable = rows.design.variables[name]
    if variable.is_factor:
        return True
    ends = rows.summary(variable).bounds
    return rows.has_levels(variable) and bool(np.isin(values_of(rows, query, name), ends).all())


def default_values(rows: Rows, variable: Variable) -> Array:
    """Return all of a factor's levels; a number's two values; or its mean and one SD either side, within its range."""
    if variable.levels is not None:
        return np.arange(len(variable.levels))
    summary = rows.summary(variable)
    if summary.is_binary:
        return np.array(summary.bounds)
    return np.unique(np.clip(summary.mean + summary.sd * np.array([-1.0, 0, 1]), *summary.bounds))


def balanced_values(rows: Rows, variable: Variable) -> Array:
    """Return what a balanced average takes of a variable: all of a factor's levels, or a number's mean."""
    if variable.is_factor:
        return default_values(rows, variable)
    return np.array([rows.summary(variable).mean])


def default_meanings(rows: Rows, variable: Variable) -> list[str]:
    """Say what each default value of a continuous number is."""
    if not len(rows) or not rows.is_continuous(variable):
        return []
    summary = rows.summary(variable)
    below = "mean - SD" if summary.mean - summary.sd >= summary.bounds[0] else "minimum"
    above = "mean + SD" if summary.mean + summary.sd <= summary.bounds[1] else "maximum"
    meanings = [below, "mean", above]
    return meanings if len(default_values(rows, variable)) == len(meanings) else []
