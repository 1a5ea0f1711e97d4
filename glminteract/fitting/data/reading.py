"""Read a GLM's rows and sample from a formula and data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.data.sample import Sample, check_range, read_response
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.families import Family
from glminteract.formula.learning.frame import ModelFrame, model_frame, open_table
from glminteract.formula.values.frames import is_dask
from glminteract.formula.values.table import as_factor, require_finite

_MOST_LISTED = 4  # a longer list is one of labels


def read_sample(formula: str, data: Any, family: Family, **extras: Any) -> tuple[ModelFrame, Sample]:
    """Read the design, the response and the side arrays of a model."""
    table = open_table(formula, data, extras.values())
    frame = model_frame(formula, table, weights_are_trials=family.kind == "binomial", **extras)
    if frame.response is None:
        refuse_no_response(formula)
    sample = read_response(frame.response, family)
    if sample.trials is not None and not sample.trials.all():  # rows without trials count for nothing
        trials = np.ones(len(table))
        trials[frame.positions] = sample.trials
        return read_sample(formula, table, family, **extras, trials=trials)
    return frame, with_sides(sample, family, frame.offset, frame.extras)


def refuse_no_response(formula: str) -> NoReturn:
    raise GlmInteractError(f'The formula {formula!r} has no response. Put one on the left, as in "y ~ A * x".')


def with_sides(sample: Sample, family: Family, offset: Array | None, extras: Mapping[str, Any]) -> Sample:
    """Check a response, and add the formula's `offset` and the side arrays."""
    check_range(sample, family)
    return replace(
        sample,
        offset=_whole_offset(offset, extras, family),
        freq_weights=extras.get("freq_weights"),
        var_weights=extras.get("var_weights"),
        sampling_weights=extras.get("sampling_weights"),
    )


def _whole_offset(of_formula: Array | None, extras: Mapping[str, Any], family: Family) -> Array | None:
    """Add the formula's offsets, ``offset=`` and the log of ``exposure=``."""
    parts = [part for part in (of_formula, extras.get("offset")) if part is not None]
    if "exposure" in extras:
        parts.append(log_exposure(extras["exposure"], family))
    if not parts:
        return None
    offset = sum(parts[1:], parts[0])
    require_finite(offset, "The offset", "Remove those rows.")
    return offset


def split_clusters(cluster: Any) -> dict[str, Any]:
    """Return the one or two columns that ``cluster=`` holds, under their roles in `model_frame`."""
    columns = [cluster]
    if is_dask(cluster) and cluster.ndim == 2:
        columns = [cluster[name] for name in cluster.columns]
    elif isinstance(cluster, pd.DataFrame):
        columns = [column for _, column in cluster.items()]
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        columns = list(cluster.T)
    elif isinstance(cluster, list | tuple) and _lists_columns(cluster):
        columns = list(cluster)
    if len(columns) not in (1, 2):
        raise GlmInteractError(f"cluster= takes one or two columns, not {len(columns):,}.")
    return dict(zip(("cluster", "second cluster"), columns, strict=False))


def _lists_columns(items: Sequence[Any]) -> bool:
    """Tell a few names or arrays from a list with a label for each row, in which labels repeat."""
    if len(items) > _MOST_LISTED:
        return False
    if all(isinstance(item, str) for item in items):
        return len(items) <= 2 or len(set(items)) == len(items)
    return all(isinstance(item, str) or np.ndim(item) == 1 for item in items)


def name_of(values: Any, role: str) -> str:
    """Return the name by which the user knows a side array."""
    if isinstance(values, str):
        return values
    if (isinstance(values, pd.Series) or is_dask(values)) and isinstance(values.name, str):
        return values.name
    return role


def name_clusters(columns: Mapping[str, Any]) -> dict[str, str]:
    """Return the role of each column of clusters, under the name by which the user knows it."""
    roles = {}
    for role, values in columns.items():
        name = name_of(values, role)
        if name in roles:
            name = role
        roles[name] = role
    return roles


def read_clusters(frame: ModelFrame, columns: Mapping[str, Any]) -> dict[str, pd.Categorical]:
    """Return the groupings of the fit's rows, by name."""
    return {name: frame.extras[role] for name, role in name_clusters(columns).items()}


def read_sampling(frame: ModelFrame, cluster: Any, strata: Any) -> Sampling:
    """Read a survey's design from all rows of the data. Without `cluster`, each row is a unit."""
    table = frame.rows.source
    assert table is not None
    if cluster is None:
        name, units = "row", pd.Categorical.from_codes(np.arange(len(table)), pd.RangeIndex(1, len(table) + 1))
    else:
        name, units = name_of(cluster, "cluster"), as_factor(table.align(cluster, "cluster"))
    if strata is None:
        return Sampling.of(name, units, pd.Categorical.from_codes(np.zeros(len(table), int), ["all"]), frame.positions)
    return Sampling.of(name, units, as_factor(table.align(strata, "strata")), frame.positions)


def log_exposure(exposure: Array, family: Family) -> Array:
    if family.link.name != "log":
        raise GlmInteractError(
            f"exposure needs the log link, not {family.link.name}. For a rate under another link, fit I(events / time) "
            'with var_weights="time". For a binary response under the cloglog link, pass log(time) as offset=.'
        )
    if (exposure <= 0).any():
        seen = listing(map(spell, np.unique(exposure[exposure <= 0]).tolist()), most=3)
        raise GlmInteractError(f"exposure must be above 0, but holds {seen}. Remove those rows.")
    return np.log(exposure)
