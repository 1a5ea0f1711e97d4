"""Find what rests on a single cluster.

A sandwich reads a cluster's variance from its residuals. A rotated row of leverage 1 has no residual, so the part of
an estimate's variance that comes through such rows is hidden from every kind of sandwich. That part is known exactly
if the rows are independent. If they are not, it grows with the size of its cluster. An estimate is withheld when too
much is hidden in either case. Shares of a variance do not depend on the coding, the units or the order of the rows.

Where every cluster has an effect of its own, the overall level is hidden altogether. Then so is every mean, even one
so far out along a slope that the slope supplies most of its variance.
"""

import numpy as np
from scipy import linalg

from glminteract.arrays import Array
from glminteract.errors import listing, spell
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.units.groupings import UnitGrouping

_MOST_HIDDEN = 0.1  # a test at 5% whose variance lacks a tenth rejects 6.3% of the time
_ALL = 1 - 1e-6  # of a variance, but for rounding
_NONE = 1e-9  # a smaller share is rounding
_NAMED = 0.1  # a cluster is named if it hides this share of what the worst one does
_MOST_NAMES = 3
_UNJUDGED = "it rests on the absorbed effects of two large factors, whose variances the clusters may not show"


def why_hidden(grouping: Grouping, directions: Array, may_be_level: Array | bool = False) -> dict[int, str]:
    """Find the estimates that rest on single clusters, and name those. Means and linear rows `may_be_level`."""
    most = np.full(len(directions), _MOST_HIDDEN)
    if np.any(may_be_level) and grouping.n_exact >= np.count_nonzero(grouping.sizes):
        shift = grouping.scores.shift
        is_level = may_be_level & ((directions @ shift) ** 2 > _NONE * (shift @ shift) * (directions**2).sum(axis=1))
        if is_level.any() and _why_hidden(grouping, shift[None], np.array([_ALL])):
            most[is_level] = 0
    return _why_hidden(grouping, directions, most)


def _why_hidden(grouping: Grouping, directions: Array, most: Array) -> dict[int, str]:
    """Withhold the estimates of which more than the share `most` is hidden."""
    if isinstance(grouping, UnitGrouping):
        return _why_hidden_in_units(grouping, directions, most)
    rotated, reasons = grouping.rotated, {}
    for chunk in rotated.chunks(len(directions)):
        whole_parts, hidden_parts = [], []
        for batch, loadings in zip(rotated.batches, grouping.loadings(directions[chunk]), strict=True):
            squares = loadings**2
            whole_parts.append(squares.sum(axis=1))
            hidden_parts.append(np.einsum("gr,grq->gq", batch.is_exact, squares))
        whole, hidden = np.vstack(whole_parts), np.vstack(hidden_parts)
        for weights in _cluster_variances(grouping):
            for row in np.flatnonzero(weights @ hidden > most[chunk] * (weights @ whole)).tolist():
                reasons[chunk.start + row] = _naming(grouping, rotated.clusters, weights * hidden[:, row])
    return reasons


def why_any_hidden(grouping: Grouping, directions: Array) -> str:
    """Name the single clusters that any combination of some independent estimates rests on."""
    orthonormal = linalg.qr(directions.T, mode="economic")[0].T
    if isinstance(grouping, UnitGrouping):
        return _why_any_hidden_in_units(grouping, orthonormal)
    batches, loadings = grouping.rotated.batches, grouping.loadings(orthonormal)
    rows = np.concatenate([each.reshape(-1, len(directions)) for each in loadings])
    is_exact = np.concatenate([batch.is_exact.ravel() for batch in batches])
    heights = np.concatenate([np.full(*batch.leverage.shape) for batch in batches])
    owner = np.repeat(np.arange(len(heights)), heights)
    for weights in _cluster_variances(grouping):
        scaled = rows * np.sqrt(weights[owner, None])
        squares = _in_hidden_combinations(scaled[is_exact], scaled.T @ scaled)
        if squares.any():
            return _naming(grouping, grouping.rotated.clusters[owner[is_exact]], squares)
    return ""


def _in_hidden_combinations(exact: Array, whole: Array) -> Array:
    """Return what each exact row adds to the combinations that have too much hidden, of their `whole` covariance."""
    shares, combinations = linalg.eigh(exact.T @ exact, whole)
    return np.square(exact @ combinations[:, shares > _MOST_HIDDEN]).sum(axis=1)


def _why_hidden_in_units(grouping: UnitGrouping, directions: Array, most: Array) -> dict[int, str]:
    """Apply the same rule from the exact rows alone, since a direction's squared length is its whole variance."""
    reasons = {}
    least, greatest = grouping.sizes[grouping.sizes > 0].min(), grouping.sizes.max()
    for chunk in grouping.chunks(len(directions)):
        clusters, loadings = grouping.exact_loadings(directions[chunk])
        squares, sizes = loadings**2, grouping.sizes[clusters]
        whole, hidden, by_size = np.square(directions[chunk]).sum(axis=1), squares.sum(axis=0), sizes @ squares
        # What the other rows add by size lies between two bounds, and is worth a pass only if that matters.
        whole_by_size = by_size + (whole - hidden) * greatest
        in_doubt = by_size <= _MOST_HIDDEN * whole_by_size
        in_doubt &= by_size > _MOST_HIDDEN * (by_size + (whole - hidden) * least)
        if in_doubt.any():
            whole_by_size[in_doubt] = grouping.covariance_by_size(directions[chunk][in_doubt]).diagonal()
        allowed = np.maximum(most[chunk], _MOST_HIDDEN)
        is_hidden_by_size = by_size > allowed * whole_by_size
        unjudged = np.square(directions[chunk, : grouping.n_unjudged]).sum(axis=1)
        for row in np.flatnonzero(unjudged > allowed * whole).tolist():
            reasons[chunk.start + row] = _UNJUDGED
        for row in np.flatnonzero((hidden > most[chunk] * whole) | is_hidden_by_size).tolist():
            own = squares[:, row] * sizes if is_hidden_by_size[row] else squares[:, row]
            reasons[chunk.start + row] = _naming(grouping, clusters, own)
    return reasons


def _why_any_hidden_in_units(grouping: UnitGrouping, orthonormal: Array) -> str:
    clusters, loadings = grouping.exact_loadings(orthonormal)
    variances = (
        (np.ones(len(grouping)), np.eye(len(orthonormal))),
        (grouping.sizes, grouping.covariance_by_size(orthonormal)),
    )
    for weights, whole in variances:
        squares = _in_hidden_combinations(loadings * np.sqrt(weights[clusters, None]), whole)
        if squares.any():
            return _naming(grouping, clusters, squares)
    unjudged = orthonormal[:, : grouping.n_unjudged]
    if linalg.eigvalsh(unjudged @ unjudged.T)[-1] > _MOST_HIDDEN:
        return _UNJUDGED
    return ""


def _cluster_variances(grouping: Grouping) -> tuple[Array, Array]:
    """Return the rotated clusters' variances, up to a factor, if their rows are independent and if they move as one."""
    rotated = grouping.rotated
    return rotated.copies, rotated.copies * rotated.sizes


def _naming(grouping: Grouping, clusters: Array, hidden: Array) -> str:
    """Name the clusters that hide the most, from parts of a variance and the cluster of each."""
    by_cluster = np.bincount(clusters, hidden)
    culprits = np.flatnonzero(by_cluster >= _NAMED * by_cluster.max())
    names = [spell(grouping.labels[cluster]) for cluster in culprits[:_MOST_NAMES]]
    if len(culprits) == 1:
        return f"it rests on a single cluster, {grouping.name} = {names[0]}, whose variance the data cannot show"
    if len(culprits) > len(names):
        names.append(f"{len(culprits) - len(names):,} more")
    return (
        f"it rests on effects that each belong to a single cluster ({grouping.name} = {listing(names)}), "
        "whose variances the data cannot show"
    )
