"""Nonlinear functions of a table's rows: logarithms for ratios, RERI, and the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.diagnostics.estimability import NOT_ESTIMABLE, OK, SEPARATED
from glminteract.errors import GlmInteractError
from glminteract.inference.functions import Evaluated, Functions, Pullback
from glminteract.models.evaluation import UNDERFLOW, evaluate
from glminteract.models.model import Model
from glminteract.models.pooled.rows import Pooled, PooledFunctions

# Given the rows' values, a map returns its own values, and their gradient by the rows.
Map: TypeAlias = Callable[[Array], tuple[Array, Matrix]]

_STEP = 1e-3  # in standard errors. Four-point differences then keep about ten digits.
_LEAST_STEP = 1e-7  # of the value, above its rounding
_PRECISION = 1e-9  # of such differences
_STAND_INS = (0.2, 0.8)  # where logarithms, odds and quotients are all defined
_MOST_DIFFERENCES = 200  # rows times results; constrained fits would call a larger function for seconds
_EDGE_GAP = 1e-7  # of the overall mean; the solver's barrier keeps a mean a hundredth of this from an edge
_NO_MATTER = 1e-3  # of a standard error, so that a row that is merely in small units is not rounded


@dataclass(frozen=True, eq=False)
class _MappedAt:
    """The `Replay` of a map."""

    rows: Functions
    function: Map

    def __call__(self, parameters: Array, needed: Array | None = None) -> tuple[Array, Pullback]:
        if self.function in (logarithm, log_odds):
            return self._row_by_row(parameters, needed)
        if isinstance(self.function, Differenced):
            return self._one_by_one(self.function, parameters)
        return self._stacked(parameters)

    def _one_by_one(self, function: "Differenced", parameters: Array) -> tuple[Array, Pullback]:
        """Take two-point differences. Their six digits are enough to steer a constrained fit, at half the calls."""
        inner, inner_pullback = self.rows.at(parameters)
        with np.errstate(all="ignore"):
            values, gradients = zip(*(function(rows, is_rough=True) for rows in inner), strict=True)
        slopes = np.nan_to_num(np.array(gradients), posinf=0, neginf=0)
        return np.array(values), lambda weights: inner_pullback(np.einsum("bi,bij->bj", weights, slopes))

    def _stacked(self, parameters: Array) -> tuple[Array, Pullback]:
        """Apply a map that takes a batch of rows, and returns its values and gradient as if they were one."""
        inner, inner_pullback = self.rows.at(parameters)
        with np.errstate(all="ignore"):
            values, gradient = self.function(inner)
        transposed, count = _finite(gradient).T, len(parameters)
        return values.reshape(count, -1), lambda w: inner_pullback((transposed @ w.ravel()).reshape(count, -1))

    def _row_by_row(self, parameters: Array, needed: Array | None) -> tuple[Array, Pullback]:
        """Apply a map that takes each row alone, to the whole batch at once."""
        inner, inner_pullback = self.rows.at(parameters, needed)
        with np.errstate(all="ignore"):
            values, gradient = self.function(inner.ravel())
        slopes = np.nan_to_num(gradient.diagonal(), posinf=0, neginf=0).reshape(inner.shape)
        return values.reshape(inner.shape), lambda weights: inner_pullback(weights * slopes)


def _finite(gradient: Matrix) -> Matrix:
    gradient = sparse.csr_array(gradient, copy=True)
    gradient.data[~np.isfinite(gradient.data)] = 0
    return gradient


def mapped(model: Model, rows: Functions, function: Map, why_undefined: str) -> Functions:
    """Apply a map to some rows. A result has the worst status of the rows in which its gradient is not 0."""
    if model.is_many:
        raise GlmInteractError(
            "This is not linear in the coefficients, so it takes one response. For fold changes, use exp()."
        )
    if isinstance(model.uncertainty, Pooled):
        pairs = model.uncertainty.split(rows)
        functions = PooledFunctions.of([mapped(copy, own, function, why_undefined) for copy, own in pairs])
        if not isinstance(function, Differenced):
            return functions
        return replace(functions, common_replay=_MappedAt(model.uncertainty.at_common_parameters(rows), function))
    evaluated = evaluate(model, rows)
    inner = np.where(evaluated.status[:, 0] >= SEPARATED, evaluated.status[:, 0], OK)
    with np.errstate(all="ignore"):
        values, gradient = function(_at_their_edges(model, evaluated))
    gradient = sparse.csr_array(gradient)
    uses = (gradient != 0).tocsr()
    status, reasons = np.zeros(len(values), np.int8), {}
    for row in np.flatnonzero(uses @ (inner > OK)).tolist():
        used = uses.indices[uses.indptr[row] : uses.indptr[row + 1]]
        worst = used[inner[used].argmax()]
        status[row], reasons[row] = inner[worst], evaluated.reason[worst, 0]
    is_undefined = (status == OK) & ~(np.isfinite(values) & np.isfinite(abs(gradient).sum(axis=1)))
    status[is_undefined] = NOT_ESTIMABLE
    reasons |= dict.fromkeys(np.flatnonzero(is_undefined).tolist(), why_undefined)
    is_flat = (status == OK) & (uses @ (evaluated.reason[:, 0] == UNDERFLOW))
    reasons |= dict.fromkeys(np.flatnonzero(is_flat).tolist(), UNDERFLOW)
    slopes = dense(rows.jacobian)
    jacobian = _finite(gradient) @ slopes
    results = Functions(values, jacobian, status, _MappedAt(rows, function), max(rows.precision, _PRECISION), reasons)
    if rows.sampled is not None:
        results = replace(results, base_sampled=rows.sampled.combined(_finite(gradient)))
    if not isinstance(function, Differenced):
        return replace(results, n_points=rows.n_points)
    if len(rows) * len(values) > _MOST_DIFFERENCES:
        return replace(results, n_points=np.inf)
    tangents = Functions(evaluated.estimate[:, 0] - slopes @ model.parameters, slopes, inner)
    return replace(results, n_points=rows.n_points, outermost=_MappedAt(tangents, function))


def _at_their_edges(model: Model, evaluated: Evaluated) -> Array:
    """Round what the solver left just short of an edge of the range, since a ratio of two such gaps means nothing."""
    values, errors = evaluated.estimate[:, 0], evaluated.error[:, 0]
    if model.family is None or model.sample is None or not model.family.finite_bounds:
        return values
    edges = np.clip(np.round(values), -1, 1)  # -1 is a difference of two
    widest = _EDGE_GAP * np.average(model.sample.y, weights=model.sample.weights)
    return np.where(np.abs(values - edges) <= np.fmin(widest, _NO_MATTER * errors), edges, values)


def logarithm(values: Array) -> tuple[Array, Matrix]:
    return np.log(values), sparse.diags_array(1 / values)


def log_odds(values: Array) -> tuple[Array, Matrix]:
    return np.log(values / (1 - values)), sparse.diags_array(1 / (values * (1 - values)))


@dataclass(frozen=True, eq=False)
class Differenced:
    """A map from any function of the rows, with its gradient by differences."""

    function: Callable[[Array], Array]
    errors: Array  # the rows' standard errors, which set the steps

    def __call__(self, rows: Array, *, is_rough: bool = False) -> tuple[Array, Array]:
        # An undetermined row has no value to move from. A stand-in shows which results use it.
        is_known = np.isfinite(rows)
        stand_ins = np.random.default_rng(0).uniform(*_STAND_INS, len(rows))
        centre = np.where(is_known, rows, stand_ins)
        sizes = np.where(centre == 0, 1, np.abs(centre))
        steps = np.maximum(_STEP * np.fmin(self.errors, sizes), _LEAST_STEP * sizes)
        values = self.function(centre)
        gradient = np.zeros((len(values), len(rows)))
        for place, step in enumerate(steps):
            move = np.where(np.arange(len(rows)) == place, step, 0)
            slope = (self.function(centre + move) - self.function(centre - move)) / (2 * step)
            if not is_rough:
                wide = (self.function(centre + 2 * move) - self.function(centre - 2 * move)) / (4 * step)
                slope = (4 * slope - wide) / 3
            gradient[:, place] = slope
        is_lost = ~np.isfinite(gradient)
        if is_lost.any():
            # A result that is undefined here still uses only the rows that it uses elsewhere.
            elsewhere = self.function(stand_ins)
            for place in np.flatnonzero(is_lost.any(axis=0)).tolist():
                moved = self.function(np.where(np.arange(len(rows)) == place, stand_ins / 2, stand_ins))
                gradient[is_lost[:, place] & np.isclose(moved, elsewhere, 0, 0, equal_nan=True), place] = 0
        # A function may skip NaN, as pandas' sum does, so only infinite limits are passed to it.
        if not is_known.all():
            values = self.function(np.where(np.isnan(rows), stand_ins, rows))
            values[gradient[:, np.isnan(rows)].any(axis=1)] = np.nan
        return values, gradient
