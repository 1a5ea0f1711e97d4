"""Rows to predict, with their offsets. A prediction is NaN or a limit wherever the fit does not determine it."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.api.result.specs import refuse_absorbed
from glminteract.arrays import Array
from glminteract.diagnostics.estimability import NOT_ESTIMABLE, SEPARATED
from glminteract.errors import GlmInteractError, check_flags
from glminteract.fitting.data.reading import log_exposure
from glminteract.fitting.families import Family
from glminteract.formula.columns.terms import Points
from glminteract.formula.values.table import Table, as_array, as_column, as_numbers
from glminteract.models.model import Model
from glminteract.partitions.models import without_rows
from glminteract.partitions.reading.dataset import as_columns

_PER_UNIT = {"offset": "offset=0", "exposure": "exposure=1"}


@dataclass(frozen=True)
class Offsets:
    """A fit's offsets, by the way that each was given, so that a prediction can replace them."""

    of_formula: Array | None
    values: Mapping[str, Array]  # of offset= and exposure=
    names: Mapping[str, str]  # of those that were given as columns

    @classmethod
    def of(cls, of_formula: Array | None, values: Mapping[str, Any], given: Mapping[str, Any]) -> "Offsets":
        """Pick the offsets from the values of a fit's extra columns, and from how they were given, both by role."""
        names = {role: given[role] for role in _PER_UNIT if isinstance(given.get(role), str)}
        return cls(of_formula, {role: values[role] for role in _PER_UNIT if role in values}, names)

    def without_rows(self) -> "Offsets":
        """Keep only which there are, which is all that a worker needs."""
        empty = np.zeros(0)
        return Offsets(None if self.of_formula is None else empty, dict.fromkeys(self.values, empty), self.names)

    def replaced_by(self, given: Set[str]) -> Set[str]:
        """Return the kinds that arguments replace: each its own, or the other kind if the fit has only that."""
        own = set(self.values)
        if self.of_formula is not None:
            own.add("offset")
        if given <= own:
            return given
        return given | own


@dataclass(frozen=True)
class NewData:
    """Rows to predict: points, or a design matrix that the user built."""

    model: Model
    rows: Points | Array  # the complete ones
    complete: Array
    offset: Array
    index: pd.Index | None
    counts: Array | None = None  # what each row stands for, if these are the fit's own

    @classmethod
    def read(cls, model: Model, data: Any, transform: bool, offset: Any, exposure: Any, offsets: Offsets) -> "NewData":
        """Read new rows. Their offset comes from the arguments, the formula, and the columns that the fit named."""
        check_flags(transform=transform)
        given = {role: values for role, values in (("offset", offset), ("exposure", exposure)) if values is not None}
        if data is None:
            return cls._of_fit(model, given, offsets)
        if not transform or isinstance(data, np.ndarray):
            return cls._of_matrix(model, data, given, offsets)
        return cls._of_table(model, data, given, offsets)

    @classmethod
    def _of_fit(cls, model: Model, given: dict[str, Any], offsets: Offsets) -> "NewData":
        replaced, rows = offsets.replaced_by(given.keys()), model.rows
        kept = {role: values for role, values in offsets.values.items() if role not in replaced}
        for role, values in given.items():
            if isinstance(values, list | tuple):
                values = as_array(values, role)
            kept[role] = rows.align(values, role).to_numpy()
        offset = _total(Table(pd.DataFrame(index=rows.index)), kept, family_of(model))
        if offsets.of_formula is not None and "offset" not in replaced:
            offset += offsets.of_formula
        return cls(model, rows.points(), np.ones(len(rows), bool), offset, rows.index, rows.counts)

    @classmethod
    def _of_matrix(cls, model: Model, data: Any, given: dict[str, Any], offsets: Offsets) -> "NewData":
        refuse_absorbed(model.design)
        matrix, width = np.atleast_2d(as_array(data, "The matrix")), len(model.design.columns)
        if matrix.shape[1:] != (width,) or matrix.dtype.kind not in "biuf":
            raise GlmInteractError(f"A matrix needs {width} columns of numbers. Pass a data frame.")
        replaced = offsets.replaced_by(given.keys())
        _require(offsets.values.keys() - replaced, "a matrix does not hold it")
        if offsets.of_formula is not None:
            _require({"offset"} - set(replaced), "a matrix does not hold it")
        index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(matrix))
        offset = _total(Table(pd.DataFrame(index=index)), given, family_of(model))
        complete = ~np.isnan(matrix).any(axis=1)
        labels = None if isinstance(data, np.ndarray) else index
        return cls(model, matrix[complete].astype(float), complete, offset, labels)

    @classmethod
    def _of_table(cls, model: Model, data: Any, given: dict[str, Any], offsets: Offsets) -> "NewData":
        design, replaced = model.design, offsets.replaced_by(given.keys())
        _require(offsets.values.keys() - offsets.names.keys() - replaced, "it was not given as the name of a column")
        if isinstance(data, pd.Series):  # one variable, or one row
            data = data.to_frame() if data.name in design.variables else data.to_frame().T
        wanted = {role: name for role, name in offsets.names.items() if role not in replaced} | given
        table = design.open(data, wanted.values())
        points, complete = design.read(table)
        offset = _total(table, wanted, family_of(model))
        if design.offsets and "offset" not in replaced:
            names = [name for each in design.offsets for name in each.expression.inputs]
            offset += design.offset({name: as_column(table.series(name)) for name in names}, len(table))
        return cls(model, points, complete, offset, table.index)

    def in_place(self, values: Array) -> Array:
        """Spread the values of the complete rows over all rows."""
        if len(values) == len(self.complete):
            return values
        result = np.full((len(self.complete), *values.shape[1:]), np.nan)
        result[self.complete] = values
        return result

    def matrices(self) -> Iterator[tuple[slice, Array]]:
        """Yield the design of the complete rows, a few megabytes at a time."""
        if isinstance(self.rows, Points):
            yield from self.model.design.dense_chunks(self.rows, int(self.complete.sum()))
        elif len(self.rows):
            yield slice(None), self.rows

    def predictor(self) -> Array:
        """Return the linear predictor of every row."""
        model, estimability = self.model, self.model.predictors[0].estimability
        if isinstance(self.rows, Points):
            eta = model.design.times(model.parameters, self.rows, int(self.complete.sum()))
            if not estimability.is_complete:
                status = np.broadcast_to(estimability.screen(self.rows), len(eta))
                eta[status == NOT_ESTIMABLE] = np.nan
                eta[status == SEPARATED] = estimability.limits_at(self.rows, status == SEPARATED)
        else:
            status, limits = estimability.assess(self.rows)
            eta = np.where(status >= SEPARATED, limits, self.rows @ model.parameters)
        return self.in_place(eta) + self.offset

    def predict(self, which: str) -> Array:
        values, family = self.predictor(), family_of(self.model)
        if which != "linear":
            values = family.link.inverse(values)[0]
        if which == "var_unscaled":
            values = family.source.variance(values)
        return values


def predict_lazily(model: Model, data: Any, offset: Any, exposure: Any, offsets: Offsets, which: str) -> Any:
    """Predict each partition of a Dask DataFrame, when that is computed."""
    if data.ndim == 1:
        data = data.to_frame()
    data, given = as_columns(data, {"offset": offset, "exposure": exposure})
    for name in sorted(model.design.inputs | set(given.values())):
        Table(data._meta).series(name)  # so that a missing column is refused now
    needed = model.design.inputs | {*given.values(), *offsets.names.values()}
    data = data[[key for key in data.columns if str(key) in needed]]
    predict = partial(_predict_partition, without_rows(model), given, offsets.without_rows(), which)
    return data.map_partitions(predict, meta=pd.Series(dtype=float))


def _predict_partition(
    model: Model, given: Mapping[str, str], offsets: Offsets, which: str, frame: pd.DataFrame
) -> pd.Series:
    if not len(frame):
        return pd.Series(index=frame.index, dtype=float)
    new = NewData.read(model, frame, True, given.get("offset"), given.get("exposure"), offsets)
    return pd.Series(new.predict(which), frame.index, float)


def family_of(model: Model) -> Family:
    assert model.family
    return model.family


def _require(roles: Set[str], why: str) -> None:
    """Refuse to predict without an offset that the fit has and the new rows lack."""
    if roles:
        role = min(roles)
        raise GlmInteractError(
            f"The fit has an {role}, and {why}. Pass {role}= for the new rows, "
            f"or {_PER_UNIT[role]} for predictions per unit."
        )


def _total(table: Table, offsets: Mapping[str, Any], family: Family) -> Array:
    """Add an offset and the logarithm of an exposure, each a column's name or values."""
    total = np.zeros(len(table))
    for role, given in offsets.items():
        if isinstance(given, str) and given not in table:
            raise GlmInteractError(
                f"The new data have no column {given!r}, the {role}. Add it, "
                f"or pass {_PER_UNIT[role]} for predictions per unit."
            )
        values = as_numbers(table.align(given, role), role)
        if role == "exposure":
            values = log_exposure(values, family)
        total += values
    return total
