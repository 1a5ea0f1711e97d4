"""Turn each cluster's rows so that its block of the hat matrix is diagonal.

Weight the rows by the roots of their information. A cluster's block of the hat matrix is then H = X V X', where X
holds its rows and V is the inverse information. Write H = U diag(h) U'. The rows U'X, with the residuals U'r, say
all that the cluster's own rows say, but each has a leverage h of its own and none on the others. So whatever HC2
does to a row, CR2 does to these. And a row with h = 1 is a direction that its cluster alone determines.

No more of the h are above 0 than the cluster has rows, or has columns that are not zero in it. The decomposition is
made on the shorter of those two sides. A cluster of a million rows thus needs only its cross-products, and a cluster
among thousands of unit effects needs only its own few columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.inference.clusters.scores import Scores

EXACT_FIT = 1e-7  # a leverage this near 1 is 1: cross-products of working columns keep about ten digits
NO_LEVERAGE = 1e-12  # a row with less is the rounding of a direction that its cluster lacks
_HEAVY = 0.9  # below this leverage, the df lose two digits at most by subtracting a cluster's pair with itself
_BATCH_ENTRIES = 1 << 20  # of the dense rows that are decomposed together
_SMALL_SHARE = 64  # padding one part in so many of a full batch costs less than another batch
_MOST_SPARSE_CLUSTERS = 128  # in a batch, since each brings columns that the others lack
_SPARSE_ENTRIES = 8 * _BATCH_ENTRIES  # most of which sparse rows never form
_TALL = 4096  # a cluster with more rows is summed in pieces of this many


@dataclass(frozen=True)
class Batch:
    """The rotated rows of some clusters, padded with zeros to one shape."""

    clusters: Array
    columns: Array  # for each cluster, or once for all: the columns of X that its rows hold
    rows: Array  # clusters by rows by columns
    leverage: Array  # clusters by rows
    residuals: Array

    @property
    def is_exact(self) -> Array:
        """Mark the rows that the model fits exactly, whatever their response."""
        return self.leverage > 1 - EXACT_FIT

    @property
    def adjustment(self) -> Array:
        """The factor that gives each residual its error's variance, or 0 where no residual is left."""
        return 1 / np.sqrt(np.where(self.is_exact, np.inf, 1 - self.leverage))

    @property
    def is_heavy(self) -> Array:
        """Mark the clusters whose adjustment is large."""
        return self.adjustment.max(axis=1) ** 2 > 1 / (1 - _HEAVY)

    @property
    def size(self) -> int:
        """Count the entries that one estimate's loadings take."""
        return self.leverage.size + self.columns.size

    def seen(self, loadings: Array) -> Array:
        """Keep the part of some loadings that the residuals can show. Their last axis is that of the estimates."""
        return loadings * ~self.is_exact[..., None]

    def adjusted(self, seen: Array) -> Array:
        return seen * self.adjustment[..., None]

    def times(self, coefficients: Array) -> Array:
        """Multiply the rows by a matrix that has a row for each column of X."""
        if len(self.columns) > 1:
            return self.rows @ coefficients[self.columns]
        stacked = self.rows.reshape(-1, self.rows.shape[2]) @ coefficients[self.columns[0]]
        return stacked.reshape(*self.leverage.shape, -1)

    def sums(self, weights: Array, shape: tuple[int, int]) -> Matrix:
        """Sum each cluster's weighted rows, into a sparse array of all clusters by all columns."""
        sums = (weights[:, None, :] @ self.rows)[:, 0]
        clusters, columns = np.broadcast_arrays(self.clusters[:, None], self.columns)
        return sparse.coo_array((sums.ravel(), (clusters.ravel(), columns.ravel())), shape)


def rotate(scores: Scores, cluster_of_entry: Array, n_clusters: int) -> list[Batch]:
    """Return the rotated rows of all clusters."""
    gram = scores.cross_products(cluster_of_entry, n_clusters)
    if gram is not None:
        clusters = np.flatnonzero(gram.any(axis=(1, 2)))
        totals = dense(scores.totals(cluster_of_entry, n_clusters))[clusters, :, None]
        return [_from_cross_products(scores, clusters, np.arange(scores.rank)[None], gram[clusters], totals)]
    # Rows of one cluster and slot have one row of X, so they merge. A complex sum merges both of their values.
    merged = sparse.csr_array(
        (scores.information + 1j * scores.score, (cluster_of_entry, scores.slot_of_entry)),
        (n_clusters, int(scores.slot_of_entry.max()) + 1),
    )
    merged.eliminate_zeros()
    roots = np.sqrt(merged.data.real)
    residuals = merged.data.imag / np.where(roots > 0, roots, np.inf)
    starts, heights = merged.indptr[:-1], np.diff(merged.indptr)
    batches = []
    for clusters in alike(heights, partial(_most_together, scores)):
        steps = np.arange(heights[clusters[0]])
        is_real = steps < heights[clusters, None]
        places = starts[clusters, None] + steps * is_real
        own = merged.indices[places], roots[places] * is_real, residuals[places] * is_real
        if len(steps) > _TALL:
            batches.append(_rotate_tall(scores, clusters, *own))
        else:
            batches.append(_rotate_together(scores, clusters, *own))
    return batches


def alike(heights: Array, most_together: Callable[[int], int]) -> Iterator[Array]:
    """Split the clusters into batches of about one height, each with its tallest first."""
    waiting = np.argsort(-heights, kind="stable")[: np.count_nonzero(heights)]
    while len(waiting):
        height = int(heights[waiting[0]])
        most = most_together(height)
        n_alike = np.count_nonzero(2 * heights[waiting[:most]] > height)
        count = max(n_alike, most // _SMALL_SHARE, 1)
        yield waiting[:count]
        waiting = waiting[count:]


def _most_together(scores: Scores, height: int) -> int:
    entries = height * max(scores.rank, 1)
    if height > _TALL:
        return 1
    if sparse.issparse(scores.columns):
        return min(_MOST_SPARSE_CLUSTERS, _SPARSE_ENTRIES // entries)
    return _BATCH_ENTRIES // entries


def _rotate_together(scores: Scores, clusters: Array, slots: Array, roots: Array, residuals: Array) -> Batch:
    matrix = scores.rows(slots.ravel(), roots.ravel())
    if sparse.issparse(matrix):
        columns, rows = _own_columns(matrix, len(clusters))
    else:
        columns, rows = np.arange(scores.rank)[None], matrix.reshape(*slots.shape, -1)
    if rows.shape[1] > rows.shape[2]:
        turned = rows.transpose(0, 2, 1)
        return _from_cross_products(scores, clusters, columns, turned @ rows, turned @ residuals[:, :, None])
    whitened = rows @ _local_whiteners(scores, columns)
    leverage, vectors = np.linalg.eigh(whitened @ whitened.transpose(0, 2, 1))
    turned = vectors.transpose(0, 2, 1)
    return Batch(clusters, columns, turned @ rows, leverage, (turned @ residuals[:, :, None])[:, :, 0])


def _rotate_tall(scores: Scores, clusters: Array, slots: Array, roots: Array, residuals: Array) -> Batch:
    gram: Matrix = 0
    totals = np.zeros(scores.rank)
    for start in range(0, slots.size, _TALL):
        piece = slice(start, start + _TALL)
        rows = scores.rows(slots[0, piece], roots[0, piece])
        gram = gram + rows.T @ rows
        totals += rows.T @ residuals[0, piece]
    columns = np.union1d(np.flatnonzero(gram.diagonal()), [0])  # a cluster without information still has a shape
    gram = dense(gram[columns][:, columns])
    return _from_cross_products(scores, clusters, columns[None], gram[None], totals[None, columns, None])


def _from_cross_products(scores: Scores, clusters: Array, columns: Array, gram: Array, totals: Array) -> Batch:
    """Rotate from X'X and X'r. If V = LL' and L'X'XL = Q diag(h) Q', then U = XLQ / sqrt(h)."""
    whiteners = _local_whiteners(scores, columns)
    leverage, vectors = np.linalg.eigh(whiteners.transpose(0, 2, 1) @ gram @ whiteners)
    lengths = np.sqrt(np.where(leverage > NO_LEVERAGE, leverage, np.inf))
    turned = (whiteners @ vectors).transpose(0, 2, 1) / lengths[:, :, None]
    return Batch(clusters, columns, turned @ gram, leverage, (turned @ totals)[:, :, 0])


def _own_columns(matrix: Matrix, n_clusters: int) -> tuple[Array, Array]:
    """Keep the columns that each cluster's sparse rows use, and pad them with others, which are zero there."""
    entries = matrix.tocoo()
    height = matrix.shape[0] // n_clusters
    cluster, row = np.divmod(entries.row, height)
    is_used = np.zeros((n_clusters, matrix.shape[1]), bool)
    is_used[cluster, entries.col] = True
    width = max(int(is_used.sum(axis=1).max()), 1)
    columns = np.argsort(~is_used, axis=1, kind="stable")[:, :width].copy()
    place = np.zeros(is_used.shape, np.int32)
    np.put_along_axis(place, columns, np.arange(width), axis=1)
    rows = np.zeros((n_clusters, height, width))
    rows[cluster, row, place[cluster, entries.col]] = entries.data
    return columns, rows


def _local_whiteners(scores: Scores, columns: Array) -> Array:
    """Return a root of the inverse information's block for each row of `columns`."""
    if not sparse.issparse(scores.columns) and columns.shape[1] == scores.rank:
        return scores.whitener[None]
    used, places = np.unique(columns, return_inverse=True)
    places = places.reshape(columns.shape)
    rows = scores.whitening[used]
    covariance = dense(rows @ rows.T)
    return np.linalg.cholesky(covariance[places[:, :, None], places[:, None, :]])
