"""The value, standard error and status of any functions of a model's parameters. They are computed here, once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glminteract.arrays import CHUNK, Array, Matrix, dense
from glminteract.diagnostics.estimability import FIXED, NOT_ESTIMABLE, OK, SEPARATED
from glminteract.diagnostics.finding import summarize
from glminteract.inference.functions import Evaluated, Functions
from glminteract.models.model import Model, Predictor

_CANCELLED = 1e-9  # weights on an intercept that sum to less than this cancel
_CHUNK_ENTRIES = 32 * CHUNK  # rows times parameters, that are evaluated at once
_MOST_CAUSES = 3  # that a row's reason names
# The reason of a base function whose gradient is 0 only by rounding.
UNDERFLOW = 'it is too near the edge of its range for an error to be computed; scale="link" has one'


def evaluate(model: Model, functions: Functions) -> Evaluated:
    step = max(_CHUNK_ENTRIES // model.parameters.size, 1)
    if len(functions) <= step:
        chunks = [_evaluate(model, functions)]
    else:
        chunks = [_evaluate(model, functions.take(slice(i, i + step))) for i in range(0, len(functions), step)]
    estimate, error, df, status, reason, shared = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
    if not functions.is_linear and UNDERFLOW in functions.reasons.values():
        is_flat = (shared == FIXED) & functions.touches(_underflows(functions))
        shared[is_flat], status[is_flat], reason[is_flat] = OK, OK, UNDERFLOW
    for row, text in _reasons(model, functions, shared).items():
        reason[row] = text
    return Evaluated(estimate, error, df, status, reason)


def _underflows(functions: Functions) -> Array:
    marked = np.zeros(len(functions.base_values), bool)
    marked[[position for position, text in functions.reasons.items() if text == UNDERFLOW]] = True
    return marked


def _evaluate(model: Model, functions: Functions) -> tuple[Array, ...]:
    """Return the fields of `Evaluated`, then the status that all responses share."""
    estimate, shared = locate_values(model, functions)
    errors = model.uncertainty.errors(functions)
    if errors.estimate is not None:
        estimate = errors.estimate
    is_determined = (shared == OK)[:, None]
    status = np.broadcast_to(np.where(is_determined, errors.status, shared[:, None]), estimate.shape).astype(np.int8)
    error = np.where(status == OK, errors.error, np.nan)
    estimate[status == NOT_ESTIMABLE] = np.nan
    reason = np.full(estimate.shape, "", dtype=object)
    is_withheld = is_determined & np.isnan(error)
    reason[is_withheld] = np.broadcast_to(errors.reason, estimate.shape)[is_withheld]
    return estimate, error, np.broadcast_to(errors.df, estimate.shape), status, reason, shared


def locate_values(model: Model, functions: Functions) -> tuple[Array, Array]:
    """Return the values, or limits, in rows by responses, and the status that the design gives each row."""
    jacobian = functions.jacobian
    with np.errstate(invalid="ignore"):  # limits may be inf - inf
        estimate = functions.weigh(functions.base_values)[:, None].copy()
    status = np.where((jacobian != 0).sum(axis=1), OK, FIXED).astype(np.int8)
    if functions.is_linear:
        assessed, limits = assess(model, jacobian, functions.precision)
        status = np.maximum(status, assessed)
        estimate = estimate + jacobian @ model.parameters.reshape(jacobian.shape[1], -1)
        estimate[status == SEPARATED] = limits[status == SEPARATED, None]
    for worse in (SEPARATED, NOT_ESTIMABLE):
        marked = functions.base_status == worse
        if marked.any():
            touched = functions.touches(marked)
            status[touched] = np.maximum(status[touched], worse)
    estimate[status == NOT_ESTIMABLE] = np.nan
    return estimate, status


def assess(model: Model, jacobian: Matrix, precision: float = 0.0) -> tuple[Array, Array]:
    """Return the status of linear functions of the parameters, and the limits of those separated."""
    status, limits = np.zeros(jacobian.shape[0], np.int8), np.zeros(jacobian.shape[0])
    for predictor in model.predictors:
        if predictor.why_no_level:
            status[level_of(predictor, jacobian) != 0] = NOT_ESTIMABLE
        if not predictor.estimability.is_complete:
            own, own_limits = predictor.estimability.assess(jacobian[:, predictor.positions], precision)
            status = np.maximum(status, own)
            with np.errstate(invalid="ignore"):
                limits += np.where(own == SEPARATED, own_limits, 0)
    return status, limits


def level_of(predictor: Predictor, jacobian: Matrix) -> Array:
    """Return how far each function would move if a constant were added to the predictor."""
    intercept = predictor.design.columns.index("Intercept")
    weights = dense(jacobian[:, predictor.positions][:, [intercept]])[:, 0]
    return np.where(np.abs(weights) > _CANCELLED, weights, 0)


def _reasons(model: Model, functions: Functions, status: Array) -> dict[int, str]:
    """Name the causes of each row that is not ok, from the undetermined base functions behind it."""
    fixed = np.flatnonzero(status == FIXED).tolist()
    reasons = dict.fromkeys(fixed, "the model's form sets it, so there is nothing to test")
    undetermined = np.flatnonzero(status >= SEPARATED)
    if not len(undetermined):
        return reasons
    base = functions.base_status
    if functions.is_linear:
        base = np.maximum(base, assess(model, functions.base_jacobian, functions.precision)[0])
    causes: dict[int, list[str]] = {}
    for position in np.flatnonzero(base >= SEPARATED).tolist():
        if position in functions.reasons:
            causes[position] = [functions.reasons[position]]
        else:
            causes[position] = causes_within(model, functions.locate(position), base[position])
    elsewhere = _causes_elsewhere(model, functions, np.flatnonzero(status == NOT_ESTIMABLE))
    for row in undetermined.tolist():
        behind = functions.behind(row)
        worst = [each for each in behind if base[each] == status[row]] or behind
        texts = list(dict.fromkeys(text for each in worst for text in causes.get(each, ())))
        is_unexplained = not texts or all(base[each] != status[row] for each in behind)
        if is_unexplained and model.predictors[0].why_no_level:  # the base functions are levels, which say nothing
            own = (causes_within(model, functions.locate(each), status[row]) for each in behind)
            texts = list(dict.fromkeys(text for each in own for text in each))
        texts = [text for text in texts if text not in elsewhere.get(row, ())] or texts
        reasons[row] = summarize(texts, _MOST_CAUSES) or "the data do not determine it; see gi.audit(fit)"
    for predictor in model.predictors:
        if predictor.why_no_level and functions.is_linear:
            has_level = level_of(predictor, functions.take(undetermined).jacobian) != 0
            reasons |= dict.fromkeys(undetermined[has_level].tolist(), predictor.why_no_level)
    return reasons


def _causes_elsewhere(model: Model, functions: Functions, rows: Array) -> dict[int, list[str]]:
    """List, for some linear rows, the causes that are about terms which the row gives no weight."""
    elsewhere: dict[int, list[str]] = {}
    if not functions.is_linear or len(model.predictors) > 1 or len(model.faults) < 2 or not len(rows):
        return elsewhere
    design, step = model.design, max(_CHUNK_ENTRIES // model.parameters.size, 1)
    for finding in model.faults:
        texts = [text for cell, text in finding.causes if not cell]
        columns = design.columns_of([term for term in design.terms if term.label in finding.terms])
        if not texts or not len(columns):
            continue
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            weights = functions.take(some).jacobian[:, model.predictors[0].positions][:, columns]
            for row in some[(weights != 0).sum(axis=1) == 0].tolist():
                elsewhere.setdefault(row, []).extend(texts)
    return elsewhere


def causes_within(model: Model, levels: Mapping[str, list[Any]], status: int, term: str = "") -> list[str]:
    """List the audit's causes that lie within these levels: those that name a cell, or else the others.

    If some of them are about the `term`, the others are left out.
    """
    local, general = [], []
    of_term = [finding for finding in model.faults if term in finding.terms]
    for finding in of_term or model.faults:
        is_separation = finding.kind == "separation"
        if finding.kind in ("no_residual_df", "singleton") or is_separation != (status == SEPARATED):
            continue
        for cell, text in finding.causes:
            if not cell:
                general.append(text)
            elif all(name not in levels or level in levels[name] for name, level in cell.items()):
                local.append(text)
    return local or general
