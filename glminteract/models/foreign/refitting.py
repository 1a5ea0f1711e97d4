"""Run our solver on a statsmodels model's rows. From the fit's own coefficients, one pass finds the rank and any
separation, and shows whether the fit is at the maximum.

statsmodels stores any option that a model is given, and ignores those that its class does not know. So each adapter
names the arrays that its class uses, and only those are read.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.data.sample import Sample, check_range
from glminteract.fitting.families import Family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.values.table import Table
from glminteract.models.foreign.reading import model_of, rebuild_rows

OFFSETS = ("offset", "exposure")
# The arrays that statsmodels' models take, each with the value at which it does nothing.
_IDLE = {"offset": 0, "exposure": 0, "freq_weights": 1, "var_weights": 1, "weights": 1, "n_trials": 1}
_LEVELS = re.compile(r"(.*?)\[(.*)\]\n\1\[.*\]", re.DOTALL)  # the two columns of a factor, as y[no] and y[yes]


@dataclass(frozen=True)
class Refit:
    """A statsmodels result beside our own fit of its rows."""

    result: Any
    fit: GlmFit
    kept: Array | slice  # which of the result's rows have any weight
    coefficients: Array  # the result's, without those that follow them, such as a shape
    notes: list[str]
    settings: Mapping[str, Any] = field(default_factory=dict)  # as a `Model` has them


def refit(
    result: Any, family: Family, uses: Collection[str] = (), *, precisions: Array | None = None, in_range: bool = True
) -> Refit:
    """Fit a GLM of this family to the result's rows, with the arrays that its class `uses`.

    `precisions` are weights that the model holds in another form. A model that needs no more of its family than the
    variance passes ``in_range=False``.
    """
    model = model_of(result)
    sample = sample_of(model, uses)
    if precisions is not None:
        sample = replace(sample, var_weights=precisions)
    kept: Array | slice = slice(None)
    if sample.weights is not None and not sample.weights.all():
        kept = sample.weights > 0
        sample = sample.take(kept)
    if in_range:
        check_range(sample, family)
    rows = rebuild_rows(model, kept)
    coefficients = np.array(result.params, dtype=float)[: len(rows.design.columns)]
    return Refit(result, GlmFit.of(rows, family, sample, coefficients), kept, coefficients, ignored(model, uses))


def sample_of(model: Any, uses: Collection[str]) -> Sample:
    """Copy a model's response, with the arrays that its class `uses`."""
    arrays = {name: _array(model, name) for name in uses}
    label, event = _response_names(model, has_trials=arrays.get("n_trials") is not None)
    if np.ndim(model.endog) != 1:
        raise GlmInteractError(f"The response {label} has several columns. Code it as one column of numbers.")
    offset, exposure = arrays.get("offset"), arrays.get("exposure")  # the exposure is already logged
    if offset is None:
        offset = exposure
    elif exposure is not None:
        offset = offset + exposure
    return Sample(
        label,
        np.array(model.endog, dtype=float),
        event,
        trials=arrays.get("n_trials"),
        freq_weights=arrays.get("freq_weights"),
        var_weights=arrays.get("var_weights", arrays.get("weights")),
        offset=offset,
    )


def _array(model: Any, name: str) -> Array | None:
    """Copy one of a model's arrays, unless it does nothing."""
    if name in OFFSETS and name in model._init_keys and name not in vars(model):
        return None  # statsmodels deletes these two when they are not given
    values = getattr(model, name)
    if values is None or np.all(values == _IDLE[name]):
        return None
    return np.broadcast_to(values, len(model.endog)).astype(float)


def _response_names(model: Any, *, has_trials: bool) -> tuple[str, str | None]:
    """Return the response's label, and the level whose probability is modelled."""
    names = model.endog_names
    if isinstance(names, str):
        table = Table(model.data.frame)
        if names in table and pd.api.types.is_bool_dtype(table.series(names)):
            return names, "True"  # formulaic reads booleans as numbers
        return names, None
    levels = _LEVELS.fullmatch("\n".join(names))
    if levels and not has_trials:
        if not all(name.removeprefix(levels[1])[1:-1].strip() for name in names):
            raise GlmInteractError(
                f"statsmodels fitted a blank as a level of the response {levels[1]}. "
                "Replace blanks by None if they are missing, or by a word if they are not, and fit again."
            )
        return levels[1], levels[2]
    return f"cbind({', '.join(names)})", None


def ignored(model: Any, uses: Collection[str]) -> list[str]:
    """Return a note on the arrays that a model was given and that its class does not use, if there are any."""
    names = []
    for name in _IDLE:
        is_given = name in model._init_keys and vars(model).get(name) is not None
        if is_given and name not in uses and name != "n_trials":  # a binomial model lists its own trials
            names.append(name)
    return ignored_note(model, names)


def ignored_note(model: Any, names: list[str]) -> list[str]:
    if not names:
        return []
    options = listing(f"{name}=" for name in names)
    return [f"statsmodels' {type(model).__name__} ignored {options}, and so do these numbers."]
