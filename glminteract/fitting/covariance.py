"""Covariances of the coefficients, each kept as a root: the covariance is ``root @ root.T``.

A root loses half as many digits as a covariance when a variable has a large offset.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import CHUNK, Array, dense
from glminteract.diagnostics.rank import pivoted_cholesky
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.sample import Sample
from glminteract.fitting.solver import Solution
from glminteract.formulas.layout import cross

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Covariance:
    """A covariance, and what is needed to tell where it says nothing."""

    root: Array
    label: str
    df: float | Array  # of the reference distribution: inf for the normal
    model_root: Array | None = None  # the model-based root, if this one is robust
    blind: Array | None = None  # directions, in model-based errors, whose variance the data do not show
    why_blind: str = (
        "the residuals behind it cancel, as they do within one cluster, so it has no robust standard error"
    )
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
    if isinstance(matrix, pd.DataFrame) and matrix.index.dtype.kind != "i":
        if absent := [name for name in names if name not in matrix.index or name not in matrix.columns]:
            raise GlmInteractError(
                f"cov has no row and column for {listing(map(repr, absent))}. Label it by the coefficients' names."
            )
        matrix = matrix.loc[names, names]
    values = np.asarray(matrix)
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
    problem, family, layout = solution.problem, solution.problem.family, solution.problem.layout
    chi2 = family.pearson(solution.eta, problem.y, problem.weights).sum()
    if layout.is_collapsed:
        y, weights, slots = sample.y, sample.weights, layout.slot_of_row
        if problem.folded is not None:
            exposure = np.exp(problem.folded)
            y, weights = y / exposure, exposure if weights is None else exposure * weights
        squares = problem.y.take(slots)
        squares -= y
        squares *= squares if weights is None else squares * weights
        chi2 += np.sum(layout.total(squares) / family.variance(family.link.inverse(solution.eta)[0]))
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
    df = sample.size - solution.basis.rank
    root = solution.to_columns(solution.whitener)
    model_root = root * np.sqrt(dispersion)
    use_t = not solution.problem.family.fixes_dispersion
    if not solution.converged:
        return Covariance(root * np.nan, "none", np.inf, why_none="the fit did not converge")
    pinned = _pinned_slots(solution)
    reason = "a fitted mean lies on the edge of its range, where no standard error is valid"
    if cov_type == "nonrobust" and clusters is None:
        blind = _directions(solution, model_root, pinned)
        return Covariance(model_root, "model-based", df if use_t else np.inf, None, blind, reason)

    problem, layout = solution.problem, solution.problem.layout
    reason = reason if len(pinned) else Covariance.why_blind
    eta, rows = solution.by_row()
    weights = np.zeros(len(eta))
    weights[rows] = 1 if sample.weights is None else sample.weights[rows]
    information, score, *_ = problem.family.working(eta, sample.y, weights)
    working = solution.active.working
    if clusters is None:
        repeats = 1 if sample.freq_weights is None else sample.freq_weights
        leverage = information / repeats * _unit_leverage(solution)[layout.slot_of_row]
        alone = leverage > 1 - 1e-8
        inflation = np.where(alone, 1, 1 - leverage) ** -{"HC2": 1, "HC3": 2}.get(cov_type, 0)
        meat = cross(working, layout.moments(layout.total(score**2 / repeats * inflation)), working)
        factor, label = sample.size / max(df, 1e-300) if cov_type == "HC1" else 1, f"robust ({cov_type})"
        if alone.any():
            pinned = np.union1d(pinned, layout.slot_of_row[alone])
            reason = "it rests on a row that the model fits exactly, whose variance a robust covariance cannot estimate"
    else:
        count = int(clusters.max()) + 1
        if count < 2:
            raise GlmInteractError(
                "cluster has only one value. A cluster-robust covariance needs two or more."
            )
        by_cluster = (
            sparse.csr_array((score, (clusters, layout.slot_of_row)), (count, len(problem.y))) @ layout.rows()
        )
        scores = by_cluster @ working
        meat = dense(scores.T @ scores)
        factor = count / (count - 1) * (sample.size - 1) / max(df, 1e-300)
        label, df = f"cluster-robust ({count:,} clusters)", count - 1
    upper, order = pivoted_cholesky(solution.whitener.T @ meat @ solution.whitener, -1)
    sandwich = (
        root[:, order]
        @ upper.T
        * np.sqrt(factor if np.isfinite(dispersion) and sample.size > solution.basis.rank else np.nan)
    )
    return Covariance(
        sandwich,
        label,
        df if use_t else np.inf,
        model_root,
        _directions(solution, model_root, pinned),
        reason,
    )


def _unit_leverage(solution: Solution) -> Array:
    """Return each slot's x' (X'WX)^-1 x."""
    layout = solution.problem.layout
    whitened = solution.active.working @ solution.whitener
    step = max(CHUNK * 8 // (whitened.shape[1] + 1), 256)
    chunks = (
        layout.rows(slice(start, start + step)) @ whitened for start in range(0, len(layout.weights), step)
    )
    return np.concatenate([np.einsum("ij,ij->i", chunk, chunk) for chunk in chunks])


def _pinned_slots(solution: Solution) -> Array:
    """Return the slots whose mean sits on a bound that the link reaches at a finite value."""
    problem, family = solution.problem, solution.problem.family
    if not family.finite_bounds:
        return np.zeros(0, np.intp)
    mean = family.link.inverse(solution.eta)[0]
    distance = np.min([np.abs(mean - bound) for bound in family.finite_bounds], axis=0)
    return np.flatnonzero((distance < 1e-7 * problem.centre) & (problem.weights > 0))


def _directions(solution: Solution, model_root: Array, slots: Array) -> Array | None:
    """Return how these slots move the coefficients, in units of the model-based errors."""
    if not len(slots):
        return None
    rows = dense(solution.problem.layout.rows(slots) @ solution.active.working) @ solution.whitener
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return model_root @ (np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows).T
