"""The covariance of a GLM's coefficients: model-based, or a sandwich with the expected information as its bread."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense, distinct
from glminteract.cells.absorbed.operators import Operator, Product, is_unknown
from glminteract.cells.leverage import slot_variances
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.solving.solver import Solution
from glminteract.inference.automatic import Builders
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.one_way import Clustered, FewClusters, bias_reduced
from glminteract.inference.clusters.rotation import EXACT_FIT
from glminteract.inference.clusters.scores import Scores, SlotScores, sandwich_root
from glminteract.inference.clusters.two_way import TwoWay, guarded
from glminteract.inference.clusters.units import RowGrouping, UnitScores, group, whitener_for_sandwich
from glminteract.inference.covariance import Covariance
from glminteract.inference.events.separated import allowing_for_events
from glminteract.inference.surveys.covariance import Surveyed, bias_reduced_survey, design_based
from glminteract.inference.uncertainty import Uncertainty

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3")

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of 1 - leverage, which divides a squared score
ON_THE_BOUND = 1e-7  # of the overall mean; the solver's barrier keeps a mean a hundredth of this from its bound
_ON_THE_EDGE = "a fitted mean lies on the edge of its range, where no error is valid"
FITTED_EXACTLY = "it rests on a row that the model fits exactly, whose variance a robust covariance cannot estimate"


def glm_covariance(
    fit: GlmFit,
    dispersion: float,
    cov_type: str = "nonrobust",
    clusters: Mapping[str, Any] | None = None,
    sampling: Sampling | None = None,
) -> Covariance:
    """Return the classical covariance. `clusters` holds one or two groupings of the rows, by name."""
    solution = fit.solution
    if not solution.converged:
        return Covariance.unconverged(len(fit.coefficients))
    root = solution.covariance_root()
    df = np.inf if fit.family.fixes_dispersion else fit.df_resid
    model = Covariance(root * np.sqrt(dispersion), "model-based", df)
    model = _blinded(model, solution, _pinned_slots(solution), _ON_THE_EDGE)
    if cov_type == "nonrobust" and not clusters and sampling is None:
        return model
    robust = replace(model, label=f"robust ({cov_type})", model_root=model.root)
    if np.isnan(dispersion) or fit.df_resid <= 0:
        return robust.without_root()
    if sampling is not None:
        return design_based(robust, group(scores_of(fit, root), sampling.name, sampling.units), sampling)
    if clusters:
        return _clustered(robust, fit, cov_type, *group_clusters(fit, root, clusters))
    return row_sandwich(fit, robust, root, cov_type)


def sandwich_inferences(fit: GlmFit, classical: Covariance, cov_type: str, clusters: Mapping[str, Any]) -> Builders:
    """Say what ``inference="auto"`` stands for. With clusters, HC1 is the name of the classical covariance."""
    if is_unknown(classical.root) and not isinstance(classical, Surveyed):  # a survey's may only lack df
        return {}
    if cov_type == "HC1" and isinstance(classical, Clustered | TwoWay):
        return {}
    return {"auto": partial(automatic_sandwich, fit, classical, fit.coefficients, clusters)}


def count_clusters(classical: Uncertainty) -> int:
    """Count the clusters of the coarser grouping; 1 if a covariance has none, as that of a failed fit has not."""
    if isinstance(classical, TwoWay):
        return min(len(way.grouping) for way in classical.ways)
    return len(classical.grouping) if isinstance(classical, Clustered) else 1


def automatic_sandwich(
    fit: GlmFit, classical: Covariance, parameters: Array, clusters: Mapping[str, Any] | None = None
) -> Uncertainty:
    """Allow for few clusters or rows behind an estimate, and for few events. `clusters` groups the fit's rows."""
    if isinstance(classical, TwoWay):
        sandwich: Covariance = guarded(classical)
    elif isinstance(classical, Surveyed):
        sandwich = bias_reduced_survey(classical, fit)
        clusters = {classical.sampling.name: classical.sampling.units}
    elif isinstance(classical, Clustered):
        sandwich = bias_reduced(classical)
    else:
        sandwich = _with_df_by_row(fit, classical)
    return allowing_for_events(sandwich, fit, parameters, clusters or {}, _pinned_slots(fit.solution))


def scores_of(fit: GlmFit, root: Array, *, needs_leverage: bool = False) -> Scores:
    """Gather each row's information and score. Both are zero for a separated row."""
    solution, cells = fit.solution, fit.solution.problem.cells
    whitener = solution.whitener
    kind: Callable[..., Scores] = Scores
    if isinstance(whitener, Operator):
        whitener = whitener_for_sandwich(cells, solution.cholesky, needs_leverage=needs_leverage)
        root = solution.to_columns(whitener)
        kind = partial(UnitScores, cells=cells, basis=solution.active)
    elif not cells.is_collapsed:
        kind = partial(SlotScores, cells=cells)

    rows: Array | slice
    if cells.is_collapsed:  # the entries are the rows, since those that share a slot have scores of their own
        rows, slots = slice(None), cells.slot_of_row
        eta, kept = solution.by_row()
        y, weights = fit.sample.y, np.zeros(len(eta))
        weights[kept] = fit.sample.weights_or_ones()[kept]
    else:
        eta, y, weights = solution.eta, solution.problem.y, solution.problem.weights
        rows, slots = cells.pick(np.arange(len(fit.sample.y))), np.arange(len(eta))
    information, score, _, _ = fit.family.working(eta, y, weights)
    return kind(
        stored=cells.rows,
        working=solution.active.working,
        row_of_entry=rows,
        slot_of_entry=slots,
        information=information,
        score=score,
        variances=partial(_entry_variances, solution, whitener),
        whitener=whitener,
        root=root,
    )


def _entry_variances(solution: Solution, whitener: Matrix) -> Array:
    cells = solution.problem.cells
    variances = slot_variances(cells, solution.active.working @ whitener)
    if cells.is_collapsed:
        return variances[cells.slot_of_row]
    return variances


def of_one_copy(scores: Scores, repeats: Array | None) -> Scores:
    """Take the frequency weights out of the rows, since each copy of a row is an observation of its own."""
    if repeats is None:
        return scores
    repeats = repeats[scores.row_of_entry]
    return replace(scores, information=scores.information / repeats, score=scores.score / repeats)


def row_squares(fit: GlmFit, scores: Scores, cov_type: str) -> tuple[Array, Array]:
    """Return the entries' squared scores, but for HC1's factor, and the slots of leverage 1."""
    single = of_one_copy(scores, fit.sample.freq_weights)
    is_exact = single.leverage > 1 - EXACT_FIT
    squares = scores.score * single.score / np.where(is_exact, 1, 1 - single.leverage) ** _LEVERAGE_POWERS[cov_type]
    return squares, scores.slot_of_entry[is_exact]


def row_factor(fit: GlmFit, cov_type: str) -> float:
    return fit.sample.size / fit.df_resid if cov_type == "HC1" else 1.0


def row_meat(fit: GlmFit, scores: Scores, squares: Array) -> Array:
    """Sum the rows' products times their squared scores, in coordinates of unit information."""
    return scores.whitened_products(fit.problem.cells, squares)


@singledispatch
def row_sandwich(fit: GlmFit, robust: Covariance, root: Matrix, cov_type: str) -> Covariance:
    """Put the sandwich around the rows' squared scores in place of a model-based covariance."""
    scores = scores_of(fit, root, needs_leverage=cov_type in ("HC2", "HC3"))
    squares, exact = row_squares(fit, scores, cov_type)
    squares *= row_factor(fit, cov_type)
    if len(exact):
        robust = _blinded(robust, fit.solution, np.union1d(_pinned_slots(fit.solution), exact), FITTED_EXACTLY)
    if isinstance(scores, UnitScores):
        return replace(robust, root=scores.row_sandwich(squares))
    return replace(robust, root=sandwich_root(scores.root, row_meat(fit, scores, squares)))


@singledispatch
def group_rows(fit: GlmFit, root: Matrix) -> Grouping:
    """Make each row a cluster."""
    repeats = fit.sample.freq_weights
    scores = of_one_copy(scores_of(fit, root), repeats)
    count = len(fit.rows)
    copies = np.ones(count) if repeats is None else repeats
    rows = np.arange(count)[scores.row_of_entry]
    kind = RowGrouping if isinstance(scores, UnitScores) else Grouping
    return kind(scores, "row", rows, fit.rows.index, np.ones(count), copies)


def _with_df_by_row(fit: GlmFit, classical: Covariance) -> Covariance:
    """Keep the errors that were asked for, with the df that they have when each row is a cluster."""
    grouping = group_rows(fit, fit.solution.covariance_root())
    if grouping.is_ample:
        return classical
    label = f"{classical.label.removesuffix(')')}, Satterthwaite df)"
    return replace(FewClusters.of(classical, grouping), label=label, df=fit.df_resid)


class CrossedClusters(NamedTuple):
    """The clusters that two groupings make together."""

    n_clusters: int
    sandwich: Callable[[], Matrix]  # finds its root


@singledispatch
def group_clusters(
    fit: GlmFit, root: Matrix, clusters: Mapping[str, Any]
) -> tuple[list[Grouping], CrossedClusters | None]:
    """Return one grouping, or two with their crossing."""
    scores = scores_of(fit, root)
    groupings = [group(scores, *each) for each in clusters.items()]
    if len(groupings) == 1:
        return groupings, None
    codes = [grouping.cluster_of_entry for grouping in groupings]
    crossed, pairs = distinct(codes, [len(grouping) for grouping in groupings], len(codes[0]))
    count = len(pairs[0])
    return groupings, CrossedClusters(count, partial(groupings[0].scores.cluster_sandwich, crossed, count))


def _clustered(
    robust: Covariance, fit: GlmFit, cov_type: str, groupings: list[Grouping], crossing: CrossedClusters | None
) -> Covariance:
    ways = [_one_way(robust, fit, cov_type, grouping) for grouping in groupings]
    if crossing is None:
        return ways[0]
    counts = [len(grouping) for grouping in groupings]
    if crossing.n_clusters == max(counts):  # one grouping lies within the other, so its two terms cancel
        return ways[int(np.argmin(counts))]
    root = crossing.sandwich() * _usual_factor(fit, cov_type, crossing.n_clusters)
    return TwoWay.of(ways[0], ways[1], root, f"two-way cluster-robust ({counts[0]:,} by {counts[1]:,} clusters)")


def _one_way(robust: Covariance, fit: GlmFit, cov_type: str, grouping: Grouping) -> Clustered:
    count = len(grouping)
    covariance = replace(
        robust,
        root=grouping.root(grouping.totals) * _usual_factor(fit, cov_type, count),
        label=f"cluster-robust ({count:,} clusters)",
        df=np.inf if fit.family.fixes_dispersion else count - 1.0,
    )
    return Clustered.of(covariance, grouping)


def _usual_factor(fit: GlmFit, cov_type: str, n_clusters: int) -> float:
    """Return the factor that Stata and statsmodels put on clustered errors. HC0 has none."""
    if cov_type == "HC0":
        return 1.0
    return float(np.sqrt((fit.sample.size - 1) / fit.df_resid * n_clusters / (n_clusters - 1)))


def _pinned_slots(solution: Solution) -> Array:
    """Return the slots whose mean sits on a bound that the link reaches at a finite value."""
    problem, family = solution.problem, solution.problem.family
    if not family.finite_bounds:
        return np.zeros(0, np.intp)
    mean = family.link.inverse(solution.eta)[0]
    distance = np.min([np.abs(mean - bound) for bound in family.finite_bounds], axis=0)
    return np.flatnonzero((distance < ON_THE_BOUND * problem.centre) & (problem.weights > 0))


def _blinded(covariance: Covariance, solution: Solution, slots: Array, reason: str) -> Covariance:
    """Record how these slots move the coefficients, in units of the model-based errors."""
    if not len(slots):
        return covariance
    cells, working, whitener = solution.problem.cells, solution.active.working, solution.whitener
    if isinstance(whitener, Operator):
        lengths = np.sqrt(slot_variances(cells, working @ whitener)[slots])
        scaled = sparse.diags_array(1 / lengths) @ cells.rows(slots) @ working
        return replace(covariance, blind=Product(covariance.root, whitener.T, scaled.T), why_blind=reason)
    return blind_along(covariance, dense(cells.rows(slots) @ working) @ whitener, reason)


def blind_along(covariance: Covariance, rows: Array, reason: str) -> Covariance:
    """Do the same for rows in coordinates of unit information."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    if len(rows) > rows.shape[1]:
        rows = linalg.qr(rows, mode="r")[0][: rows.shape[1]]
    return replace(covariance, blind=covariance.root @ rows.T, why_blind=reason)
