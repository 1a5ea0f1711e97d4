"""The estimable part of a hypothesis, and the table of its tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import NOT_ESTIMABLE, OK, SEPARATED, STATUSES
from glminteract.diagnostics.finding import summarize
from glminteract.distributions import f_tail
from glminteract.effects.tabulation import stack
from glminteract.inference import multiplicity
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Joint, Restriction
from glminteract.models.evaluation import causes_within, level_of
from glminteract.models.model import Model

_DEPENDENT = 1e-9  # rows of unit length with a smaller singular value say the same thing
_NULL_RANK = 1e-7  # likewise for their null components, which keep fewer digits
_MARGIN = 10  # times the precision of a Jacobian from differences, within which a singular value is noise


def _coordinates(model: Model, jacobian: Array) -> Array:
    """Give every estimable function a length, whatever the covariance and the units."""
    columns = []
    for predictor in model.predictors:
        own = jacobian[:, predictor.positions]
        if model.diagnosis and predictor.design is model.diagnosis.design:
            columns.append(own @ model.diagnosis.basis.span.root)
        else:
            coefficients = Functions.linear(np.eye(jacobian.shape[1])[predictor.positions])
            spread = np.nan_to_num(model.uncertainty.spread(coefficients), nan=1.0)
            columns.append(own * np.linalg.norm(spread, axis=1))
    return np.hstack(columns)


def independent_rows(model: Model, functions: Functions, unknown: Array | None = None) -> Array:
    """Return the weights of orthonormal combinations of the rows that span their estimable part.

    `unknown` holds further null components, beside those of the design.
    """
    jacobian, precision = functions.jacobian, functions.precision
    nulls = [jacobian[:, :0]]
    if unknown is not None:
        nulls.append(unknown)
    for predictor in model.predictors:
        if predictor.estimability.span:
            nulls.append(predictor.estimability.span.outside(jacobian[:, predictor.positions], precision))
        if predictor.why_no_level and functions.is_linear:
            nulls.append(level_of(predictor, jacobian)[:, None])
    null = np.hstack(nulls)
    null = null[:, null.any(axis=0)]
    null /= np.abs(null).max(axis=0, initial=0)

    # Each row gets length 1. One that is wholly null gets the longest row's scale, and a row of zeros stays zero.
    coordinates = _coordinates(model, jacobian)
    if functions.sampled is not None:
        coordinates = functions.sampled.beside(coordinates)
    scale = np.linalg.norm(coordinates, axis=1)
    longest = scale.max() if scale.any() else 1.0
    has_no_length = ~(scale > 0)
    scale[has_no_length] = np.where(null[has_no_length].any(axis=1), longest, np.inf)
    null /= scale[:, None]
    coordinates /= scale[:, None]
    if null.size:
        lost = linalg.orth(null / np.abs(null).max(axis=0), _NULL_RANK)
        coordinates -= lost @ (lost.T @ coordinates)
    if not coordinates.size:
        return np.zeros((0, len(jacobian)))
    vectors, sizes, _ = np.linalg.svd(coordinates, full_matrices=False)
    kept = sizes > max(_DEPENDENT, _MARGIN * precision) * np.sqrt(len(jacobian))
    return (vectors[:, kept] / sizes[kept]).T / scale


def estimable_part(model: Model, rows: Array, precision: float = 0.0) -> Array:
    """Return independent functions of the design's coefficients that span the estimable part of some others."""
    jacobian = np.zeros((len(rows), len(model.parameters)))
    jacobian[:, model.predictors[0].positions] = rows
    return independent_rows(model, Functions.linear(jacobian, precision)) @ rows


def restrict_to_zero(model: Model, rows: Array, given: Restriction | None = None) -> Restriction:
    """Return the hypothesis that independent, estimable functions of the design's coefficients are zero.

    It holds for every predictor of the link scale, as for each outcome of a multinomial model.
    """
    functions = Functions.linear(model.on_link_predictors(rows))
    return Restriction(functions, linear_parts(model, functions), why_separated(model, functions), given)


def linear_parts(model: Model, functions: Functions) -> Array:
    """Return linear functions less their constants, in rows by responses."""
    return functions.jacobian @ model.parameters.reshape(len(model.parameters), -1)


def why_separated(model: Model, functions: Functions) -> str:
    """Return the cause, if any of some linear functions is separated."""
    for predictor in model.predictors:
        separation = predictor.estimability.separation
        if separation and separation.span.outside(functions.jacobian[:, predictor.positions]).any():
            return summarize(causes_within(model, {}, SEPARATED), 3) or "some rows are separated"
    return ""


def tabulate_tests(model: Model, keys: dict[str, Any], results: Sequence[Joint]) -> pd.DataFrame:
    """Refer each statistic to F on its `df_resid`, or to chi-square where that is infinite."""

    def gathered(name: str, dtype: Any) -> Array:
        values = [np.broadcast_to(np.asarray(getattr(result, name), dtype), model.n_responses) for result in results]
        return np.array(values, dtype).reshape(-1, model.n_responses)

    chi2, df, df_resid = gathered("chi2", float), gathered("df", int), gathered("df_resid", float)
    status, reason = gathered("status", np.int8), gathered("reason", object)
    is_empty = (df == 0) & ((status == OK) | (status == NOT_ESTIMABLE))
    status[is_empty] = NOT_ESTIMABLE
    terms = keys.get("term", [""] * len(results))
    for row in np.flatnonzero(is_empty.any(axis=1)).tolist():
        causes = summarize(causes_within(model, {}, NOT_ESTIMABLE, terms[row]), 3)
        if causes:
            reason[row, is_empty[row] & (is_empty[row].all() | (reason[row] == ""))] = causes
    reason[is_empty & (reason == "")] = "the data leave nothing of it to test"
    with np.errstate(all="ignore"):
        ratio = np.where(status == OK, chi2 / df, np.nan)
        p_value = f_tail(ratio, df, df_resid)
    reason[~np.isnan(p_value)] = ""
    columns = {"statistic": np.where(np.isinf(df_resid), ratio * df, ratio), "df": df, "df_resid": df_resid}
    columns["p_value"] = p_value
    if model.is_many:
        columns["p_adjusted"] = np.array([multiplicity.adjust_p("bh", row) for row in p_value]).reshape(p_value.shape)
    return stack(model.uncertainty, keys, columns | {"status": STATUSES[status], "reason": reason}, len(results))
