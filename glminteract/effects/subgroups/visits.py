"""The visits of repeated measures, which all subgroups must weigh alike.

An effect that grows over time is smaller in the rows of a subgroup that drops out early, though the treatment works
just as well there. So each subgroup's rows are set to the same visits. Their other covariates stay their own.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.findings.subjects import names_visits
from glminteract.effects.averages.rates import has_exposure, is_weighted_rate
from glminteract.effects.query import Query
from glminteract.effects.tallies import units_of
from glminteract.errors import GlmInteractError, listing
from glminteract.models.model import Model
from glminteract.models.pooled.rows import Pooled

MOST_VISITS = 30  # of a schedule. This many quantiles stand for times that follow none.
_LEAST_ATTENDED = 0.5  # of a schedule's visits, by the unit that has most. A measurement has far more values.
_AS_ONE = "the rows of one patient or cluster together count as one of them does"


@dataclass(frozen=True)
class Visits:
    """The variables that say when a row was measured: one of a schedule and those that follow from it, or any times."""

    names: Sequence[str] = ()
    is_schedule: bool = False  # then the visits count equally, and otherwise as they do in all rows together
    is_once_each: bool = False  # whether no unit has a visit twice, so that the units are evidently patients


def crossed_with(model: Model, arm: str) -> list[str]:
    """Name the variables that the treatment's effect changes with."""
    names = [name for term in model.design.terms if arm in term.names for name in term.names]
    return [name for name in dict.fromkeys(names) if name != arm]


def find_visits(model: Model, arm: str, scale: str, subgroup: str | None = None) -> Visits:
    """Find the visits that an effect on some scale depends on, overall or within the model's variable `subgroup`."""
    units, rows = units_of(model), model.rows
    if units is None:
        return Visits()
    columns = {name: rows.values[variable] for name, variable in rows.design.variables.items()}
    groups = None if subgroup is None else columns[subgroup]
    others = [name for name in columns if name not in (arm, subgroup) and not follows(columns[name], units)]
    if has_exposure(model):  # then a row is a stretch of follow-up, as in a band of age, unless a name says otherwise
        named = [columns[name] for name in others if names_visits(name)]
        others = [name for name in others if any(follows(columns[name], visits) for visits in named)]
    crossed = [name for name in crossed_with(model, arm) if name in others]
    cancels = scale == "link" or model.outcomes.is_identity or (scale == "ratio" and model.labels.link == "log")

    for visit in dict.fromkeys([*crossed, *others]):
        values = columns[visit]
        if not _is_schedule(visit, values, units) or follows(columns[arm], values):
            continue
        if groups is not None and follows(groups, values):  # the subgroups are themselves periods
            return Visits()
        names = [visit, *(name for name in others if name != visit and follows(columns[name], values))]
        if not cancels or set(names) & set(crossed):
            return Visits(names, True, _is_once_each(values, units))

    # Without a schedule, the sign of repeated measures is that a unit keeps its subgroup. A clinic's patients do not.
    is_longitudinal = "groups" in model.settings or follows(columns[arm], units)
    if crossed and is_longitudinal and groups is not None and follows(groups, units):
        return Visits(crossed)
    return Visits()


def follows(values: Array, keys: Array) -> bool:
    """Tell whether rows with the same key have the same value."""
    codes, distinct = pd.factorize(keys)
    one_each = np.empty(len(distinct), values.dtype)
    one_each[codes] = values
    return bool((one_each[codes] == values).all())


def _is_once_each(values: Array, units: Array) -> bool:
    return not pd.DataFrame({"unit": units, "value": values}).duplicated().any()


def _is_schedule(name: str, values: Array, units: Array) -> bool:
    """Tell whether the units share a few values, once each. In clusters of patients, only its name tells a visit."""
    count = len(pd.unique(values))
    if count > MOST_VISITS:
        return False
    is_shared = np.bincount(units).max() >= _LEAST_ATTENDED * count
    return names_visits(name) or (is_shared and _is_once_each(values, units))


def over_visits(model: Model, query: Query, visits: Visits) -> Query:
    """Set the rows of an average to the visits, or to those of them that the query's ``at`` chooses."""
    rows = model.rows
    given = {name: values for name, values in query.at.items() if name in visits.names}
    names = [name for name in visits.names if name not in given]
    # Without these weights, the covariates of those who attend most would count most. Copies must share their rows.
    copies = model.uncertainty.copies if isinstance(model.uncertainty, Pooled) else []
    if visits.is_once_each and all(copy.rows.index.equals(rows.index) for copy in copies):
        query = replace(query, weights=_unit_weights(model, query), weights_label=_AS_ONE)
    if not names:
        return query
    if visits.is_schedule:
        names = list(visits.names)
    table = pd.DataFrame({name: rows.values[rows.design.variables[name]] for name in names})
    if visits.is_schedule:
        table, shares = _chosen(table.drop_duplicates().sort_values(names), given), None
    else:
        table, shares = _pooled(table, rows.counts)
    at = {**query.at, **{name: table[name].to_numpy() for name in names}}
    return replace(query, at=at, together=names, shares=shares)


def _unit_weights(model: Model, query: Query) -> Array:
    """Divide what each row counts for, such as its exposure, by the number of its unit's rows."""
    units, sample = units_of(model), model.sample
    assert units is not None
    weights = 1 / np.bincount(units)[units]
    if model.rows.counts is not None:
        weights = weights * model.rows.counts
    if sample is None or query.offset == "observed":
        return weights
    if sample.offset is not None and model.labels.link == "log":
        weights = weights * np.exp(sample.offset - sample.offset.max())
    if sample.var_weights is not None and is_weighted_rate(model):
        weights = weights * sample.var_weights
    return weights


def _chosen(schedule: pd.DataFrame, given: Mapping[str, Array]) -> pd.DataFrame:
    names = list(schedule)
    for name, values in given.items():
        schedule = schedule[schedule[name].isin(values)]
    if not all(np.isin(values, schedule[name]).all() for name, values in given.items()):
        raise GlmInteractError(f"{listing(names)} go together. In at=, give values that some rows have, or give each.")
    return schedule


def _pooled(table: pd.DataFrame, counts: Array | None) -> tuple[pd.DataFrame, Array]:
    """Return the distinct times with their shares of the rows, or some quantiles if they are many."""
    totals = pd.Series(1.0 if counts is None else counts, table.index).groupby([table[name] for name in table]).sum()
    times, shares = totals.index.to_frame(index=False), totals.to_numpy() / totals.sum()
    if len(times) <= MOST_VISITS:
        return times, shares
    middles = (np.arange(MOST_VISITS) + 0.5) / MOST_VISITS
    places, repeats = np.unique(np.searchsorted(np.cumsum(shares), middles), return_counts=True)
    return times.iloc[places], repeats / MOST_VISITS


def choosing_rows(model: Model, at: Mapping[str, Array]) -> Collection[str]:
    """Name the variables of ``at`` whose values choose rows, as visits do, and are not points on a measurement."""
    names = []
    for name, values in at.items():
        variable = model.rows.design.variables[name]
        own = pd.unique(model.rows.values[variable])
        if variable.is_factor or (len(own) <= MOST_VISITS and np.isin(values, own).all()):
            names.append(name)
    return names


def is_once_in_units(model: Model, chosen: Mapping[str, Array]) -> bool:
    """Tell whether no unit has two of the rows that some values choose."""
    units, rows = units_of(model), model.rows
    if units is None or not chosen:
        return False
    masks = [np.isin(rows.values[rows.design.variables[name]], values) for name, values in chosen.items()]
    return pd.Series(units[np.all(masks, axis=0)]).is_unique
