"""Joint tests: the estimable part of a hypothesis, its Wald statistic, and the table of results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from glminteract.arrays import Array
from glminteract.diagnostics.finding import summarize
from glminteract.distributions import f_tail
from glminteract.effects.evaluation import CONSTANT, NO_VALUES, causes_within
from glminteract.effects.tabulation import stack
from glminteract.inference import multiplicity
from glminteract.inference.wald import estimable_part, wald
from glminteract.models.model import FIXED, NOT_ESTIMABLE, OK, SEPARATED, STATUSES, Fit


@dataclass(frozen=True)
class Joint:
    """A chi-square statistic and its df, for each response."""

    chi2: Array
    df: Array
    status: int = OK
    reason: str = ""

    def __sub__(self, other: "Joint") -> "Joint":
        return Joint(
            np.maximum(self.chi2 - other.chi2, 0),
            self.df - other.df,
            max(self.status, other.status),
            self.reason or other.reason,
        )


def _yardstick(fit: Fit) -> Array:
    """Return a root that gives every estimable function a length, whatever the covariance."""
    if fit.diagnosis:
        return fit.diagnosis.basis.span.root
    return np.diag(np.linalg.norm(np.nan_to_num(fit.covariance.root, nan=1.0), axis=1))


def independent_rows(fit: Fit, jacobian: Array, precision: float = 0.0, unknown: Array | None = None) -> Array:
    """Return the weights of orthonormal combinations of the rows that span their estimable part.

    `unknown` holds further null components, beside those of the design.
    """
    null = fit.span.outside(jacobian, precision) if fit.span else jacobian[:, :0]
    null = null if unknown is None else np.column_stack([null, unknown])
    null = null[:, null.any(axis=0)]
    coordinates = jacobian @ _yardstick(fit)
    length = np.linalg.norm(coordinates, axis=1)
    null /= np.abs(null).max(axis=0, initial=0)
    scale = np.where(length > 0, length, np.where(null.any(axis=1), length.max(initial=0) or 1, np.inf))
    null /= scale[:, None]
    lost = linalg.orth(null / np.abs(null).max(axis=0, initial=0), 1e-7) if null.size else null
    coordinates /= scale[:, None]
    coordinates -= lost @ (lost.T @ coordinates)
    if not coordinates.size:
        return np.zeros((0, len(jacobian)))
    vectors, sizes, _ = np.linalg.svd(coordinates, full_matrices=False)
    kept = sizes > max(1e-9, 10 * precision) * np.sqrt(len(jacobian))
    return (vectors[:, kept] / sizes[kept]).T / scale


def wald_test(fit: Fit, rows: Array, values: Array | None = None) -> Joint:
    """Test independent, estimable rows, whose `values` (rows by responses) default to their estimates."""
    values = rows @ fit.coefficients.reshape(rows.shape[1], -1) if values is None else values
    covariance, df = fit.covariance, np.array([len(rows)])
    spread = rows @ covariance.root
    if fit.many:
        return _for_many(fit, spread, values.T.copy())
    untested = np.full(1, np.nan)
    if fit.separation and fit.separation.span.outside(rows).any():
        cause = summarize(causes_within(fit, {}, SEPARATED), 3)
        return Joint(untested, df, SEPARATED, f"{cause}, so a Wald test is not valid; use the likelihood-ratio test")
    if np.isnan(spread).any():
        return Joint(untested, df, OK, covariance.why_none)
    if covariance.blind is not None and fit.is_blind(rows, np.linalg.norm(spread, axis=1)).any():
        return Joint(untested, df, OK, covariance.why_blind)
    # In units of the model-based errors, a robust covariance that lacks a direction is plainly singular.
    reference = spread if covariance.model_root is None else rows @ covariance.model_root
    units = np.linalg.norm(reference, axis=1, keepdims=True)
    units[units == 0] = 1
    chi2, rank = wald((values / units).T, (spread / units)[None], 1e-9 if covariance.model_root is None else 1e-6)
    if rank[0] < len(rows):
        return Joint(untested, df, OK, f"the {covariance.label} covariance has too low a rank to test {len(rows)} df")
    return Joint(chi2, df)


def _for_many(fit: Fit, spread: Array, values: Array) -> Joint:
    assert fit.many
    batch = fit.many.batch
    own = np.moveaxis(np.tensordot(spread, batch.root, 1), 2, 0)
    lost = batch.deficient
    if len(lost) and len(spread):
        own = np.broadcast_to(own, (len(values), *own.shape[1:])).copy()
        projector = estimable_part(np.moveaxis(np.tensordot(spread, batch.null, 1), 2, 0))
        own[lost], values[lost] = projector @ own[lost], (projector @ values[lost, :, None])[..., 0]
    size = np.sqrt(np.einsum("ijg,ijg->g", batch.root, batch.root))
    size[size == 0] = 1
    chi2, df = wald(values / size[:, None], own / size[:, None, None])
    return Joint(chi2 / fit.many.variance, df)


def tabulate_tests(fit: Fit, keys: dict[str, Any], results: Sequence[Joint], df_resid: Any) -> pd.DataFrame:
    """Refer each statistic to F on `df_resid`, or to chi-square where that is infinite."""
    count = len(fit.many.names) if fit.many else 1
    chi2, df = (
        np.array([np.broadcast_to(getattr(result, name), count) for result in results]).reshape(-1, count)
        for name in ("chi2", "df")
    )
    status = np.repeat(np.array([result.status for result in results], dtype=np.int8)[:, None], count, axis=1)
    reason = np.repeat(np.array([result.reason for result in results], dtype=object)[:, None], count, axis=1)
    empty = (df == 0) & (status == OK)
    if empty.any():
        status[empty] = NOT_ESTIMABLE
        reason[empty] = summarize(causes_within(fit, {}, NOT_ESTIMABLE), 3) or NO_VALUES
    if fit.many:
        constant = fit.many.constant & (status == OK)
        status[constant], reason[constant] = FIXED, CONSTANT
    reason[(status == OK) & np.isnan(chi2) & (reason == "")] = fit.covariance.why_none
    with np.errstate(all="ignore"):
        ratio = np.where(status == OK, chi2 / df, np.nan)
        p_value = f_tail(ratio, df, df_resid)
    columns = {
        "statistic": np.where(np.isinf(df_resid), ratio * df, ratio),
        "df": df,
        "df_resid": np.asarray(df_resid, dtype=float),
        "p_value": p_value,
    }
    if fit.many:
        columns["p_adjusted"] = np.array([multiplicity.adjust_p("bh", row) for row in p_value]).reshape(p_value.shape)
    return stack(fit, keys, columns | {"status": STATUSES[status], "reason": reason}, len(results))
