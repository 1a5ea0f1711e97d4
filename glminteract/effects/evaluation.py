"""Values, standard errors and statuses of contrasts of quantities. They are computed here, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.diagnostics.finding import summarize
from glminteract.effects.averaging import Quantities
from glminteract.errors import spell_cell
from glminteract.models.model import FIXED, NOT_ESTIMABLE, OK, SEPARATED, Fit

Locator = Callable[[int], Mapping[str, list[Any]]]
# Why a row that the design determines has no standard error after all.
_BLIND, _NO_VARIANCE, _NO_VALUES, _CONSTANT = range(1, 5)
NO_VALUES, CONSTANT = "the response has no values in the samples that it needs", "the response is constant"


def anywhere(row: int) -> Mapping[str, list[Any]]:
    """Locate a quantity that is confined to no levels."""
    return {}


@dataclass(frozen=True)
class Evaluated:
    """Arrays of rows by responses."""

    estimate: Array
    error: Array
    status: Array
    reason: Array


@dataclass(frozen=True, eq=False)
class Rows:
    """Weighted sums of the quantities of one scale."""

    fit: Fit
    quantities: Quantities
    weights: Matrix | None  # None leaves the quantities as they are
    locate: Locator  # the levels that a quantity is confined to

    def __len__(self) -> int:
        return len(self.quantities.values) if self.weights is None else self.weights.shape[0]

    def _weigh(self, base: Array, rows: Array | slice) -> Array:
        if self.weights is None:
            return base[rows]
        return self.weights[rows] @ base

    def jacobian(self, rows: Array | slice = slice(None)) -> Array:
        """Return the Jacobian, with exact zeros where the model's form makes terms cancel."""
        base = self.quantities.jacobian
        if self.weights is None:
            return base[rows]
        jacobian = self._weigh(base, rows)
        rounding = max(self.quantities.precision, 1e-13) * (abs(self.weights[rows]) @ np.abs(base))
        jacobian *= np.abs(jacobian) > rounding
        return jacobian

    @cached_property
    def _whitened(self) -> Array:
        return self.quantities.jacobian @ self.fit.covariance.root

    def spread(self, rows: Array | slice = slice(None)) -> Array:
        """Return a root of the rows' covariance; with many responses, in the coordinates of their batch."""
        return self._weigh(self._whitened, rows)

    @cached_property
    def evaluated(self) -> Evaluated:
        many = self.fit.many
        widest = max(len(self.fit.design.columns), many.batch.coefficients.size if many else 0)
        step = max(CHUNK * 32 // widest, 1)
        parts = [self._evaluate(slice(start, start + step)) for start in range(0, len(self), step)]
        estimate, error, status, why = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        covariance = self.fit.covariance
        reason = np.array(["", covariance.why_blind, covariance.why_none, NO_VALUES, CONSTANT], dtype=object)[why]
        shared = np.where(why == 0, status, OK).max(axis=1)
        for row, text in self._reasons(shared).items():
            reason[row] = text
        return Evaluated(estimate, error, status, reason)

    def _evaluate(self, rows: slice) -> tuple[Array, Array, Array, Array]:
        fit, quantities = self.fit, self.quantities
        jacobian, spread = self.jacobian(rows), self.spread(rows)
        with np.errstate(invalid="ignore"):  # limits may be inf - inf
            estimate = self._weigh(quantities.values, rows)[:, None]
        if quantities.is_linear:
            status, limits = fit.assess(jacobian, quantities.precision)
            estimate = estimate + jacobian @ fit.coefficients.reshape(jacobian.shape[1], -1)
            estimate[status == SEPARATED] = limits[status == SEPARATED, None]
        else:
            status = np.where(jacobian.any(axis=1), OK, FIXED).astype(np.int8)
        for verdict in (SEPARATED, NOT_ESTIMABLE):
            if (marked := quantities.status == verdict).any():
                touched = marked[rows] if self.weights is None else abs(self.weights[rows]) @ marked > 0
                status[touched] = np.maximum(status[touched], verdict)
        error, status, why = _for_many(fit, spread, status) if fit.many else _for_one(fit, jacobian, spread, status)
        error[(status != OK) | (why > 0)] = np.nan
        return np.where(status == NOT_ESTIMABLE, np.nan, estimate), error, status, why

    def _behind(self, row: int) -> list[int]:
        """List the quantities that a row weighs."""
        weights = self.weights
        return [row] if weights is None else weights.indices[weights.indptr[row] : weights.indptr[row + 1]].tolist()

    def _reasons(self, status: Array) -> dict[int, str]:
        """Name the causes of each row that is not ok, from the undetermined quantities behind it."""
        reasons = dict.fromkeys(
            np.flatnonzero(status == FIXED).tolist(), "the model's form sets it, so there is nothing to test"
        )
        quantities = self.quantities
        if not (status >= SEPARATED).any():
            return reasons
        base = quantities.status
        if quantities.is_linear:
            base = np.maximum(base, self.fit.assess(quantities.jacobian, quantities.precision)[0])
        causes = {row: self._causes(row, base[row]) for row in np.flatnonzero(base >= SEPARATED).tolist()}
        for row in np.flatnonzero(status >= SEPARATED).tolist():
            behind = self._behind(row)
            worst = [each for each in behind if base[each] == status[row]] or behind
            texts = list(dict.fromkeys(text for each in worst for text in causes.get(each, ())))
            reasons[row] = summarize(texts, 3) or "the data do not determine it; see gi.audit(fit)"
        return reasons

    def _causes(self, row: int, status: int) -> list[str]:
        levels = self.locate(row)
        if row in self.quantities.reasons:
            cell = {name: values[0] for name, values in levels.items() if len(values) == 1}
            return [self.quantities.reasons[row] or f"no rows with {spell_cell(cell)}"]
        return causes_within(self.fit, levels, status)


def causes_within(fit: Fit, levels: Mapping[str, list[Any]], status: int) -> list[str]:
    """List the audit's causes that lie within these levels: those that name a cell, or else the others."""
    found = [
        (bool(cell), text)
        for finding in fit.faults
        if finding.kind != "no_residual_df" and (finding.kind == "separation") == (status == SEPARATED)
        for cell, text in finding.causes
        if all(name not in levels or level in levels[name] for name, level in cell.items())
    ]
    return [text for is_local, text in found if is_local] or [text for _, text in found]


def _for_one(fit: Fit, jacobian: Array, spread: Array, status: Array) -> tuple[Array, Array, Array]:
    error = np.sqrt(np.einsum("ij,ij->i", spread, spread))
    why = np.select([status != OK, np.isnan(error), fit.is_blind(jacobian, error)], [0, _NO_VARIANCE, _BLIND], 0)
    return error[:, None], status[:, None], why[:, None].astype(np.int8)


def _for_many(fit: Fit, spread: Array, shared: Array) -> tuple[Array, Array, Array]:
    """Give each response its own standard errors and its own estimability."""
    assert fit.many
    many, batch = fit.many, fit.many.batch
    own = np.tensordot(spread, batch.root, 1)
    error = np.sqrt(np.einsum("ikg,ikg->ig", own, own) * many.variance)
    status = np.repeat(shared[:, None], len(many.names), axis=1)
    why = np.where((status == OK) & np.isnan(error), np.int8(_NO_VARIANCE), np.int8(0))
    constant = (status == OK) & many.constant
    status[constant], why[constant] = FIXED, _CONSTANT
    lost = np.zeros(status.shape, bool)
    outside = np.linalg.norm(np.tensordot(spread, batch.null, 1), axis=1)
    lost[:, batch.deficient] = outside > 1e-7 * np.linalg.norm(spread, axis=1, keepdims=True)
    lost &= shared[:, None] == OK
    status[lost], why[lost] = NOT_ESTIMABLE, _NO_VALUES
    return error, status, why
