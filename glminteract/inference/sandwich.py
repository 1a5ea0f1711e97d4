"""The covariance of a GLM's coefficients: model-based, or a sandwich of its scores."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import CHUNK, Array, dense
from glminteract.cells.basis import pivoted_cholesky
from glminteract.cells.cells import cross
from glminteract.errors import GlmInteractError
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.sample import Sample
from glminteract.fitting.solver import Solution
from glminteract.inference.covariance import Covariance

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3")


def glm_covariance(fit: GlmFit, dispersion: float, cov_type: str, clusters: Array | None) -> Covariance:
    """Return the model-based covariance, or a sandwich with the expected information as its bread."""
    solution, sample = fit.solution, fit.sample
    root, df = solution.to_columns(solution.whitener), fit.df_resid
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
