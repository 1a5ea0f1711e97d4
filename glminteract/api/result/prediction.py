"""Predictions for rows of data, with NaN or a limit wherever the fit does not determine them."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, Matrix
from glminteract.diagnostics.estimability import FIXED, NOT_ESTIMABLE, SEPARATED
from glminteract.errors import GlmInteractError
from glminteract.fitting.reading import log_exposure
from glminteract.formula.table import Table, as_array, as_column, as_numbers
from glminteract.formula.terms import Points
from glminteract.inference.functions import Functions
from glminteract.models.evaluation import evaluate
from glminteract.models.model import Model


@dataclass(frozen=True)
class Offsets:
    """A fit's offsets, by the way that each was given, so that a prediction can replace them."""

    of_formula: Array | None
    values: Mapping[str, Array]  # of offset= and exposure=
    names: Mapping[str, str]  # of those that were given as columns

    def replaced_by(self, given: Set[str]) -> Set[str]:
        """Return the kinds that arguments replace: each its own, or the other kind if the fit has only that."""
        own = {*self.values, *["offset"] * (self.of_formula is not None)}
        return given if given <= own else given | own


@dataclass(frozen=True)
class NewData:
    """Rows to predict: points, or a design matrix that the user built."""

    fit: Model
    rows: Points | Array
    complete: Array
    offset: Array
    index: pd.Index | None

    @classmethod
    def read(cls, fit: Model, data: Any, transform: bool, offset: Any, exposure: Any, sides: Offsets) -> "NewData":
        """Read new rows. Their offset comes from the formula, and from the columns that the fit named."""
        design = fit.design
        rows: Points | Array = fit.rows.points()
        defaults: Mapping[str, Any] = {}
        given = {role: values for role, values in (("offset", offset), ("exposure", exposure)) if values is not None}
        replaced, total = sides.replaced_by(given.keys()), None
        if data is None:
            table = Table(pd.DataFrame(index=fit.rows.index))
            complete, defaults = np.ones(len(table), bool), sides.values
            total = None if "offset" in replaced else sides.of_formula
        elif not transform or isinstance(data, np.ndarray):
            rows = np.atleast_2d(as_array(data, "The matrix"))
            if rows.shape[1:] != (len(design.columns),) or rows.dtype.kind not in "biuf":
                raise GlmInteractError(f"A matrix needs {len(design.columns)} columns of numbers. Pass a data frame.")
            table = Table(pd.DataFrame(index=data.index if isinstance(data, pd.DataFrame) else range(len(rows))))
            complete = np.ones(len(rows), bool)
        else:
            if isinstance(data, pd.Series):  # one variable, or one row
                data = data.to_frame() if data.name in design.variables else data.to_frame().T
            table = Table(data)
            (rows, complete), defaults = design.read(table), sides.names
            if "offset" not in replaced:
                inputs = (name for offset in design.offsets for name in offset.names)
                total = design.offset({name: as_column(table.series(name)) for name in inputs}, len(table))
        total = np.zeros(len(table)) + (0 if total is None else total)
        kept = {role: side for role, side in defaults.items() if role not in replaced}
        for role, side in (kept | given).items():
            if isinstance(side, str) and side not in table:
                raise GlmInteractError(
                    f"The new data have no column {side!r}, the {role}. Add it, "
                    f"or pass {role}={int(role == 'exposure')} for predictions per unit."
                )
            values = as_numbers(table.align(side, role), role)
            total += values if role == "offset" else log_exposure(values, fit.family)
        return cls(fit, rows, complete, total, None if isinstance(data, np.ndarray) else table.index)

    def _in_place(self, values: Array) -> Array:
        result = np.full((len(self.complete), *values.shape[1:]), np.nan)
        result[self.complete] = values
        return result

    def _matrices(self) -> Iterator[Array]:
        if isinstance(self.rows, Points):
            yield from (matrix for _, matrix in self.fit.design.dense_chunks(self.rows, int(self.complete.sum())))
        else:
            yield self.rows

    def predictor(self) -> Array:
        fit, count = self.fit, int(self.complete.sum())
        if not isinstance(self.rows, Points):
            return linear(fit, self.rows)[0] + self.offset
        eta = fit.design.times(fit.parameters, self.rows, count)
        if fit.predictors[0].estimability.span or fit.predictors[0].estimability.separation:
            status = np.broadcast_to(fit.predictors[0].estimability.screen(self.rows), count)
            eta[status == NOT_ESTIMABLE] = np.nan
            eta[status == SEPARATED] = fit.predictors[0].estimability.limits_at(self.rows, status == SEPARATED)
        return self._in_place(eta) + self.offset

    def errors(self) -> Array:
        return self._in_place(
            np.concatenate([np.zeros(0), *(linear(self.fit, matrix)[1] for matrix in self._matrices())])
        )

    def average(self, weights: Any, *, on_link_scale: bool) -> tuple[Array, Array]:
        """Return the weighted average prediction and its error, each as an array of one value."""
        table = Table(pd.DataFrame(index=range(len(self.complete)) if self.index is None else self.index))
        shares = as_numbers(table.align(1 if weights is None else weights, "agg_weights"), "agg_weights")
        if not (np.isfinite(shares).all() and shares.sum() > 0):
            raise GlmInteractError("agg_weights must be finite, with a sum above 0.")
        shares, eta = shares / shares.sum(), self.predictor()
        values, slopes = (eta, 1) if on_link_scale else self.fit.family.link.inverse(eta)
        rows = np.concatenate([np.zeros((0, len(self.fit.parameters))), *self._matrices()])
        error = linear(self.fit, (shares * slopes)[None, self.complete] @ rows)[1] if np.isfinite(eta).all() else np.nan
        return np.atleast_1d(shares @ values), np.atleast_1d(error)


def linear(model: Model, rows: Matrix) -> tuple[Array, Array]:
    """Return the values and standard errors of linear functions, with NaN or a limit where undetermined."""
    evaluated = evaluate(model, Functions.linear(rows))
    return evaluated.estimate[:, 0], np.where(evaluated.status == FIXED, 0, evaluated.error)[:, 0]


def finite_coefficients(fit: Model) -> Array:
    """Return coefficients that reproduce the fitted values: under separation, far along a separating direction."""
    if fit.predictors[0].estimability.separation is None or fit.fit.problem is None:
        return fit.parameters.copy()
    problem, sides = fit.fit.problem, fit.predictors[0].estimability.separation.sides
    matrix, direction = problem.cells.matrix(fit.design.blocks), fit.predictors[0].estimability.separation.escape()
    speed = (problem.cells.times(matrix @ direction) * sides)[sides != 0]
    eta = problem.cells.times(matrix @ fit.parameters) + (0 if problem.offset is None else problem.offset)
    far = 1e12 if fit.family.link.name in ("cauchit", "inverse") else 30
    distance = (far - (eta * sides)[sides != 0]) / np.where(speed > 0, speed, np.inf)
    return fit.parameters + direction * max(distance.max(), 0)
