"""Read a GLM's rows and sample from a formula and data."""

from dataclasses import replace
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.families import Family
from glminteract.fitting.sample import Sample, check_range, read_response
from glminteract.formula.learning import ModelFrame, model_frame
from glminteract.formula.table import Table, require_finite


def read_sample(formula: str, data: Any, family: Family, **extras: Any) -> tuple[ModelFrame, Sample]:
    """Read the design, the response and the side arrays of a model."""
    table = Table(data)
    frame = model_frame(formula, table, **extras)
    if frame.response is None:
        raise GlmInteractError(f'The formula {formula!r} has no response. Put one on the left, as in "y ~ A * x".')
    sample = read_response(frame.response, family)
    if sample.trials is not None and not sample.trials.all():  # rows without trials count for nothing
        trials = np.ones(len(table))
        trials[frame.positions] = sample.trials
        return read_sample(formula, data, family, **extras, trials=trials)
    check_range(sample, family)
    logged = log_exposure(frame.extras["exposure"], family) if "exposure" in frame.extras else None
    offsets = [frame.offset, frame.extras.get("offset"), logged]
    given = [offset for offset in offsets if offset is not None]
    offset = sum(given[1:], given[0]) if given else None
    if offset is not None:
        require_finite(offset, "The offset", "Remove those rows.")
    repeats, precisions = frame.extras.get("freq_weights"), frame.extras.get("var_weights")
    return frame, replace(sample, offset=offset, freq_weights=repeats, var_weights=precisions)


def log_exposure(exposure: Array, family: Family) -> Array:
    if family.link.name != "log":
        raise GlmInteractError(f"exposure needs the log link, not {family.link.name}. Pass offset= instead.")
    if (exposure <= 0).any():
        seen = listing(map(spell, np.unique(exposure[exposure <= 0]).tolist()), most=3)
        raise GlmInteractError(f"exposure must be above 0, but holds {seen}. Remove those rows.")
    return np.log(exposure)
