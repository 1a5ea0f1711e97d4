"""The degrees of freedom of CR2, for one estimate (Bell and McCaffrey 2002) or several (Tipton and Pustejovsky 2015).

Scale q estimates so that their CR2 covariance has the identity as its mean, when the rows vary as the model says.
A Wishart matrix on v df has total variance q (q + 1) / v, and matching that gives v. For q = 1 this is Satterthwaite's.

The covariance is a sum over clusters of t t', where t is the cluster's adjusted sum of scores. So its total variance is
the sum over all pairs of clusters of tr(P P) + tr(P)^2, where P is the covariance of one cluster's t with the other's.
With the rotated rows' loadings y, leverages h and whitened rows z:

    for a cluster with itself,  P = sum of y y', over its rows with h < 1;
    for two clusters,           P = -m'm, where each one's m is the sum of z y' / sqrt(1 - h).

A sum over pairs of products is a product of sums, less the pairs of a cluster with itself. That is linear in the
number of clusters. But m is huge where h is near 1, so those few clusters are paired with the others one by one.

It also grows with the square of the number of coefficients. Where that is too much, `merging` estimates the sum.
"""

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.absorbed.operators import few_rows
from glminteract.inference.clusters.grouping import AMPLE_DF, Grouping, in_chunks
from glminteract.inference.clusters.merging import deal, merged_products
from glminteract.inference.clusters.rotation import EXACT_FIT
from glminteract.inference.clusters.units.wide import WideGrouping
from glminteract.inference.covariance import inverse_roots

_MOST_WORK = 2e8  # multiplications for each estimate; past it, clusters are merged before they are paired
_MOST_MERGED = 20 * AMPLE_DF  # where the df are not ample, any further clusters hold about 1% of the variance at most
_NEGLIGIBLE = 1e-4  # of the variance: the lightest clusters, which hold this much together, are not paired
_MOST_ESTIMATES = 256  # a test of more would leave too few groups to merge the clusters into


def row_df(grouping: Grouping, directions: Array) -> Array:
    """Return each estimate's df."""
    df = np.full(len(directions), np.nan)
    if isinstance(grouping, WideGrouping):  # where each estimate takes many passes over the rows
        mixing, rows = few_rows(directions)
        if mixing is not None:
            return _mixtures_df(grouping, mixing, rows)
    for chunk in grouping.rotated.chunks(len(directions), _size_of_moves(grouping, 1)):
        loadings = [each.transpose(2, 0, 1)[..., None] for each in grouping.loadings(directions[chunk])]
        df[chunk] = _wishart_df(grouping, loadings)
    return df


def _mixtures_df(grouping: Grouping, mixing: Array, directions: Array) -> Array:
    """Return the df of many mixtures of a few estimates, from the cross-products of those in each cluster."""
    batches = grouping.rotated.batches
    seen = [batch.seen(each[None]) for batch, each in zip(batches, grouping.loadings(directions), strict=True)]
    adjusted = [batch.adjusted(each) for batch, each in zip(batches, seen, strict=True)]

    def squares(loadings: list[Array]) -> Array:
        grams = np.concatenate([each[0].transpose(0, 2, 1) @ each[0] for each in loadings])
        return np.einsum("ns,gst,nt->ng", mixing, grams, mixing, optimize=True)

    own = squares(seen)
    means, variances = own.sum(axis=1), np.square(own).sum(axis=1)
    greatest_share = (own / np.where(means > 0, means, np.inf)[:, None]).max(axis=0)
    merging = deal(np.argsort(-greatest_share), grouping.rotated.copies, len(directions))
    products = merged_products(grouping, [each[0] for each in adjusted], merging)
    for place, weights in enumerate(mixing):
        variances[place] += np.square(weights @ np.tensordot(weights, products, axes=1)).sum()
    return np.maximum(means**2 / np.where(variances > 0, variances, np.inf), 1)


def joint_df(grouping: Grouping, directions: Array) -> float:
    """Return the df of the covariance of some independent estimates."""
    orthonormal = np.linalg.qr(directions.T)[0].T
    return float(_wishart_df(grouping, [each[None] for each in grouping.loadings(orthonormal)])[0])


def spent_df(grouping: Grouping, directions: Array, charged: Array | None = None) -> float:
    """Return how many of `joint_df` the coefficients have cost, or only those along the `charged` directions.

    G like clusters with leverage h have G (1 - h) df. The sum that gives G of their loadings gives G (1 - h)^2 of
    their adjusted loadings.
    """
    orthonormal, batches = np.linalg.qr(directions.T)[0].T, grouping.rotated.batches
    seen = _standardised(grouping, [each[None] for each in grouping.loadings(orthonormal)])

    def df_under(leverages: list[Array]) -> float:
        left = [np.maximum(1 - leverage, EXACT_FIT)[..., None] for leverage in leverages]
        adjusted = [each / np.sqrt(share) for each, share in zip(seen, left, strict=True)]
        return float(np.sqrt(_untied_df(grouping, seen) * _untied_df(grouping, adjusted))[0])

    others = [np.zeros_like(batch.leverage) for batch in batches]
    if charged is not None:
        others, charged = [batch.leverage.copy() for batch in batches], np.linalg.qr(charged.T)[0].T
        for chunk in grouping.rotated.chunks(len(charged)):
            for leverage, loadings in zip(others, grouping.loadings(charged[chunk]), strict=True):
                leverage -= np.square(loadings).sum(axis=-1)
    return df_under(others) - df_under([batch.leverage for batch in batches])


def _size_of_moves(grouping: Grouping, q: int) -> int:
    """Count the entries of all clusters' m, or return 0 if pairing them would take too long."""
    count, width = len(grouping.rotated.clusters), grouping.frame.shape[1]
    if count * width * min(count, width * q) > _MOST_WORK:
        return 0
    return count * width * q


def _wishart_df(grouping: Grouping, loadings: list[Array]) -> Array:
    """Find the df from each batch's loadings, as tests by clusters by rows by the q estimates of a test."""
    batches, counts, q = grouping.rotated.batches, grouping.rotated.copies, loadings[0].shape[-1]
    seen = _standardised(grouping, loadings)
    adjusted = [batch.adjusted(each) for batch, each in zip(batches, seen, strict=True)]

    # The adjusted residuals would vary more if they were not tied to one another, which gives a bound.
    df = _untied_df(grouping, adjusted)
    tests = np.flatnonzero(df < AMPLE_DF)
    if len(tests) and _size_of_moves(grouping, q):
        is_heavy = np.concatenate([batch.is_heavy for batch in batches])
        variance = np.hstack([_with_itself(each[tests]) for each in seen]) @ counts
        variance += _between_clusters(grouping.moves([each[tests] for each in adjusted]), counts, is_heavy)
        df[tests] = q * (q + 1) / variance
    else:
        for test in tests:
            variance = _merged_variance(grouping, [each[test] for each in seen], [each[test] for each in adjusted])
            df[test] = q * (q + 1) / variance
    return np.maximum(df, 1)


def _merged_variance(grouping: Grouping, seen: list[Array], adjusted: list[Array]) -> Array:
    """Estimate one test's total variance, by pairing the clusters that carry it in merged groups.

    The others count as if each were tied to clusters like itself, which gives the G (1 - h) of `spent_df`.
    """
    batches, counts, q = grouping.rotated.batches, grouping.rotated.copies, seen[0].shape[-1]
    own = np.concatenate([_with_itself(each) for each in seen]) * counts
    untied = np.concatenate([_with_itself(each) for each in adjusted]) * counts
    variances = np.sqrt(own * untied)
    if q > _MOST_ESTIMATES:
        return variances.sum()

    paired = _heaviest(untied, _NEGLIGIBLE * own.sum())
    variances[paired] = own[paired]
    if counts.max() > 1:  # a cluster's copies are tied to one another
        moves = [
            each * np.sqrt(batch.leverage.clip(0))[..., None] for batch, each in zip(batches, adjusted, strict=True)
        ]
        variances[paired] += (np.concatenate([_with_itself(each) for each in moves]) * counts * (counts - 1))[paired]
    pairs = merged_products(grouping, adjusted, deal(paired, counts, q))
    return variances.sum() + np.einsum("sgth,tgsh->", pairs, pairs) + np.square(np.einsum("sgsh->gh", pairs)).sum()


def _heaviest(variances: Array, negligible: float) -> Array:
    """List the clusters from the greatest variance down, until what is left is negligible."""
    count = min(len(variances), _MOST_MERGED)
    greatest = np.argpartition(-variances, count - 1)[:count]
    greatest = greatest[np.argsort(-variances[greatest])]
    from_here_on = np.cumsum(variances[greatest][::-1])[::-1]
    return greatest[from_here_on >= negligible]


def _untied_df(grouping: Grouping, loadings: list[Array]) -> Array:
    """Return the df that standardised loadings would give if the clusters' sums were independent."""
    q = loadings[0].shape[-1]
    with np.errstate(divide="ignore"):
        return q * (q + 1) / (np.hstack([_with_itself(each) for each in loadings]) @ grouping.rotated.copies)


def _standardised(grouping: Grouping, loadings: list[Array]) -> list[Array]:
    """Return the loadings that residuals show, recombined so that each test's covariance has the identity as mean."""
    batches = grouping.rotated.batches
    seen = [batch.seen(each) for batch, each in zip(batches, loadings, strict=True)]
    counts = np.split(grouping.rotated.copies, np.cumsum([len(batch.clusters) for batch in batches])[:-1])
    mean = np.zeros(1)
    for each, count in zip(seen, counts, strict=True):
        stacked = (each * np.sqrt(count)[:, None, None]).reshape(len(each), -1, each.shape[-1])
        mean = mean + stacked.transpose(0, 2, 1) @ stacked
    scaling = inverse_roots(mean)
    return [(each.reshape(len(each), -1, each.shape[-1]) @ scaling).reshape(each.shape) for each in seen]


def _with_itself(rows: Array) -> Array:
    """Return tr(P P) + tr(P)^2, where P holds the cross-products of each matrix in a stack."""
    trace = np.einsum("...ij,...ij->...", rows, rows)
    if min(rows.shape[-2:]) == 1:
        return 2 * trace**2
    if rows.shape[-2] > rows.shape[-1]:
        rows = rows.swapaxes(-1, -2)
    return np.square(rows @ rows.swapaxes(-1, -2)).sum(axis=(-1, -2)) + trace**2


def _between_clusters(moves: Array, counts: Array, is_heavy: Array) -> Array:
    """Sum over pairs of different clusters. `moves` holds each m, as tests by clusters by directions by estimates."""
    n_tests, n_clusters, width, q = moves.shape
    if n_clusters <= width * q:  # then it is quicker to pair them all one by one
        is_heavy = np.ones(n_clusters, bool)
    total = np.zeros(n_tests)
    if not is_heavy.all():
        light, light_counts = moves[:, ~is_heavy], counts[~is_heavy]
        flat = light.reshape(n_tests, -1, width * q) * np.sqrt(light_counts)[:, None]
        sums = (flat.transpose(0, 2, 1) @ flat).reshape(n_tests, width, q, width, q)
        total += np.einsum("nasbt,nasbt->n", sums, sums + sums.transpose(0, 1, 4, 3, 2))
        total -= _with_itself(light) @ light_counts
    heavy = np.flatnonzero(is_heavy)
    stacked = moves.transpose(0, 1, 3, 2).reshape(n_tests, n_clusters * q, width)
    for chunk in in_chunks(len(heavy), n_tests * n_clusters * q * q):
        some = heavy[chunk]
        left = moves[:, some].transpose(0, 1, 3, 2).reshape(n_tests, -1, width)
        pairs = (left @ stacked.transpose(0, 2, 1)).reshape(n_tests, len(some), q, n_clusters, q)
        terms = np.einsum("ngsht,ngths->ngh", pairs, pairs) + np.einsum("ngshs->ngh", pairs) ** 2
        n_pairs = np.outer(counts[some], counts * np.where(is_heavy, 1, 2))  # a light cluster is never on the left
        n_pairs[np.arange(len(some)), some] -= counts[some]
        total += np.einsum("ngh,gh->n", terms, n_pairs)
    return total
