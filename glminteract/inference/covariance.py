"""Covariances of the coefficients, each kept as a root: the covariance is ``root @ root.T``.

A root loses half as many digits as a covariance when a variable has a large offset.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from glminteract.arrays import CHUNK, Array, dense
from glminteract.cells.basis import pivoted_cholesky
from glminteract.cells.cells import cross
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.sample import Sample
from glminteract.fitting.solver import Solution
from glminteract.formula.table import as_array

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Covariance:
    """A covariance, and what is needed to tell where it says nothing."""

    root: Array
    label: str
    df: float | Array  # of the reference distribution: inf for the normal
    model_root: Array | None = None  # the model-based root, if this one is robust
    blind: Array | None = None  # directions, in model-based errors, whose variance the data do not show
    why_blind: str = "the residuals behind it cancel, as they do within one cluster, so it has no robust standard error"
    why_none: str = "no residual variation is left to estimate a standard error from"  # if the root is NaN


def square_root(covariance: Array) -> Array:
    """Factor a symmetric matrix, whatever the units of its rows. Negative eigenvalues count as zero."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    kept = values > 1e-15 * values.max(initial=0)
    return vectors[:, kept] * np.sqrt(values[kept]) * scale[:, None]


def read_covariance(matrix: Any, names: list[str]) -> Array:
    """Return the root of a covariance that the user gave, by its labels or in the order of `names`."""
    labels = list(getattr(matrix, "columns", ()))
    if set(labels) & set(names) and np.shape(matrix) == (len(labels),) * 2:
        rows = getattr(matrix, "index", None)  # rows without labels are in the order of the columns
        matrix = pd.DataFrame(np.asarray(matrix), labels if rows is None or rows.dtype.kind == "i" else rows, labels)
    if isinstance(matrix, pd.DataFrame) and matrix.index.dtype.kind != "i":
        if absent := [name for name in names if name not in matrix.index or name not in matrix.columns]:
            raise GlmInteractError(
                f"cov has no row and column for {listing(map(repr, absent))}. Label it by the coefficients' names."
            )
        matrix = matrix.loc[names, names]
    values = as_array(matrix, "cov")
    if values.shape != (len(names),) * 2 or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise GlmInteractError(
            f"cov must be a {len(names)} by {len(names)} matrix of finite numbers, one row per coefficient."
        )
    root, scale = square_root(values.astype(float)), np.sqrt(np.abs(np.diag(values)))
    if (np.abs(root @ root.T - values) > 1e-3 * np.outer(scale, scale)).any():
        raise GlmInteractError("cov is not a covariance: it must be symmetric and positive semidefinite.")
    return root


def pearson_chi2(solution: Solution, sample: Sample) -> float:
    """Sum the squared Pearson residuals: those of the slots, and those of merged rows around their slot's mean."""
    problem, family, cells = solution.problem, solution.problem.family, solution.problem.cells
    chi2 = family.pearson(solution.eta, problem.y, problem.weights).sum()
    if cells.is_collapsed:
        y, weights, slots = sample.y, sample.weights, cells.slot_of_row
        if problem.folded is not None:
            exposure = np.exp(problem.folded)
            y, weights = y / exposure, exposure if weights is None else exposure * weights
        squares = problem.y.take(slots)
        squares -= y
        squares *= squares if weights is None else squares * weights
        chi2 += np.sum(cells.total(squares) / family.variance(family.link.inverse(solution.eta)[0]))
    return float(chi2)


def estimate_dispersion(solution: Solution, sample: Sample) -> float:
    """Return Pearson's chi-square over the residual df, or NaN if no variation is left to estimate it from."""
    df, problem = sample.size - solution.basis.rank, solution.problem
    chi2 = pearson_chi2(solution, sample) if df > 0 else 0.0
    rounding = (
        1e-28
        * (problem.weights * problem.y)
        @ (problem.y / problem.family.variance(np.where(problem.y == 0, 1, problem.y)))
    )
    return chi2 / df if chi2 > (0 if problem.family.kind == "binomial" else rounding) else np.nan


def covariance(
    solution: Solution, sample: Sample, dispersion: float, cov_type: str, clusters: Array | None
) -> Covariance:
    """Return the model-based covariance, or a sandwich with the expected information as its bread."""
    root, df = solution.to_columns(solution.whitener), sample.size - solution.basis.rank
    if not solution.converged:
        return Covariance(root * np.nan, "none", np.inf, why_none="the fit did not converge")
    fixed, pinned = solution.problem.family.fixes_dispersion, _pinned_slots(solution)
    model = Covariance(root * np.sqrt(dispersion), "model-based", np.inf if fixed else df)
    model = _blinded(model, solution, pinned, "a fitted mean lies on the edge of its range, where no error is valid")
    if cov_type == "nonrobust" and clusters is None:
        return model
    robust = replace(model, label=f"robust ({cov_type})", model_root=model.root)
    correction = (sample.size if clusters is None else sample.size - 1) / df if df > 0 else np.nan
    if clusters is None:
        meat, alone = _row_meat(solution, sample, {"HC2": 1, "HC3": 2}.get(cov_type, 0))
        reason = "it rests on a row that the model fits exactly, whose variance a robust covariance cannot estimate"
        robust = _blinded(robust, solution, np.union1d(pinned, alone), reason) if len(alone) else robust
        correction = correction if cov_type == "HC1" or df <= 0 else 1
    else:
        count = int(clusters.max()) + 1
        if count < 2:
            raise GlmInteractError("cluster has only one value. A cluster-robust covariance needs two or more.")
        meat, correction = _cluster_meat(solution, sample, clusters), correction * count / (count - 1)
        robust = replace(robust, label=f"cluster-robust ({count:,} clusters)", df=np.inf if fixed else count - 1)
    upper, order = pivoted_cholesky(solution.whitener.T @ meat @ solution.whitener, -1)
    sandwich = root[:, order] @ upper.T * np.sqrt(correction) if len(upper) else np.zeros((len(root), 1))
    return replace(robust, root=sandwich * (np.nan if np.isnan(dispersion) else 1))


def _scores(solution: Solution, sample: Sample) -> tuple[Array, Array]:
    """Return each row's information and score; both are zero for a separated row."""
    eta, rows = solution.by_row()
    weights = np.zeros(len(eta))
    weights[rows] = 1 if sample.weights is None else sample.weights[rows]
    return solution.problem.family.working(eta, sample.y, weights)[:2]


def _row_meat(solution: Solution, sample: Sample, power: int) -> tuple[Array, Array]:
    """Sum the rows' squared scores, each over (1 - leverage) to a power. Also return the slots of leverage 1."""
    cells, working = solution.problem.cells, solution.active.working
    (information, score), repeats = _scores(solution, sample), 1 if sample.freq_weights is None else sample.freq_weights
    leverage = information / repeats * _unit_leverage(solution)[cells.slot_of_row]
    alone = leverage > 1 - 1e-8
    squares = score**2 / repeats / np.where(alone, 1, 1 - leverage) ** power
    return cross(working, cells.moments(cells.total(squares)), working), cells.slot_of_row[alone]


def _cluster_meat(solution: Solution, sample: Sample, clusters: Array) -> Array:
    cells, score = solution.problem.cells, _scores(solution, sample)[1]
    by_slot = sparse.csr_array((score, (cells.slot_of_row, clusters)), (len(cells.weights), int(clusters.max()) + 1))
    totals = by_slot.T.tocsr() @ cells.rows() @ solution.active.working
    return dense(totals.T @ totals)


def _unit_leverage(solution: Solution) -> Array:
    """Return each slot's x' (X'WX)^-1 x."""
    cells = solution.problem.cells
    whitened = solution.active.working @ solution.whitener
    step = max(CHUNK * 8 // (whitened.shape[1] + 1), 256)
    chunks = (cells.rows(slice(start, start + step)) @ whitened for start in range(0, len(cells.weights), step))
    return np.concatenate([np.einsum("ij,ij->i", chunk, chunk) for chunk in chunks])


def _pinned_slots(solution: Solution) -> Array:
    """Return the slots whose mean sits on a bound that the link reaches at a finite value."""
    problem, family = solution.problem, solution.problem.family
    if not family.finite_bounds:
        return np.zeros(0, np.intp)
    mean = family.link.inverse(solution.eta)[0]
    distance = np.min([np.abs(mean - bound) for bound in family.finite_bounds], axis=0)
    return np.flatnonzero((distance < 1e-7 * problem.centre) & (problem.weights > 0))


def _blinded(covariance: Covariance, solution: Solution, slots: Array, reason: str) -> Covariance:
    """Record how these slots move the coefficients, in units of the model-based errors."""
    if not len(slots):
        return covariance
    rows = dense(solution.problem.cells.rows(slots) @ solution.active.working) @ solution.whitener
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if len(rows) > rows.shape[1]:
        rows = linalg.qr(rows, mode="r")[0][: rows.shape[1]]
    return replace(covariance, blind=covariance.root @ rows.T, why_blind=reason)
