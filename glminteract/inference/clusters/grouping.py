"""One way of grouping a fit's rows into clusters, and its sandwiches.

Functions enter as `directions`: their Jacobian times the root of the inverse information.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError
from glminteract.inference.clusters.rotation import EXACT_FIT, Batch, rotate
from glminteract.inference.clusters.scores import Scores
from glminteract.limits import LIMITS

# Where no cluster has more leverage than this, CR2 adds at most 1% to a variance, and leaves at least 100 df.
SLIGHT_LEVERAGE = 0.01
LIGHT = 1e-3  # clusters with less leverage need no adjustment, and leave at least 1,000 df
MANY_LIGHT = 2000  # fewer such clusters cost little to rotate one by one
AMPLE_DF = 1000  # a lower bound above this gives the same tests as the df, to three digits
_MANY_EXACT = 64  # fewer exact rows than this are not worth taking out of the products
_MOST_WORK = 2e11  # the sum of the cubed sides of the clusters' blocks, which takes about a minute
_CHUNK_ENTRIES = 1 << 22  # 32 MB


def in_chunks(count: int, entries_each: int, most_entries: int = _CHUNK_ENTRIES) -> list[slice]:
    """Split so many items into runs whose entries fit in memory."""
    step = max(most_entries // entries_each, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


@dataclass(frozen=True)
class Rotated:
    """All rotated rows. The other fields have a value for each cluster, in the batches' order."""

    batches: Sequence[Any]  # each is a `Batch`, or for wide clusters a `Stack`
    clusters: Array
    copies: Array
    sizes: Array

    def chunks(self, count: int, entries_each: int = 0) -> list[slice]:
        """Split so many estimates into runs whose loadings, and `entries_each` more, fit in memory."""
        return in_chunks(count, sum(batch.size for batch in self.batches) + entries_each)


@dataclass(frozen=True, eq=False)
class Grouping:
    scores: Scores
    name: str
    cluster_of_entry: Array
    labels: Sequence[Any]
    sizes: Array  # how much each cluster holds, in any unit
    copies: Array  # how many equal clusters each one stands for

    @classmethod
    def of(cls, scores: Scores, name: str, clusters: pd.Categorical) -> "Grouping":
        """Group by a factor whose levels all occur."""
        labels, codes = clusters.categories, clusters.codes[scores.row_of_entry]
        if len(labels) < 2:
            raise GlmInteractError(f"{name} has only one value. A cluster-robust covariance needs two or more.")
        return cls(scores, name, codes, labels, np.bincount(codes, scores.information), np.ones(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def within_units(self) -> "Grouping":
        """The same clusters, without the columns of any units that lie within them."""
        return self

    @property
    def width(self) -> int:
        """The rank of `within_units`."""
        return self.scores.rank

    @cached_property
    def totals(self) -> Matrix:
        """Each cluster's sum of scores."""
        return self.scores.totals(self.cluster_of_entry, len(self))

    @cached_property
    def _leverage(self) -> Array:
        """Each cluster's sum of leverages. It needs no rotation, and is a bound on that of any rotated row."""
        return np.bincount(self.cluster_of_entry, self.scores.leverage)

    @property
    def is_ample(self) -> bool:
        """Whether every cluster counts for so little that the classical test holds its level for any estimate."""
        return bool(self._leverage.max() <= SLIGHT_LEVERAGE)

    @cached_property
    def rotated(self) -> Rotated:
        """The rotated rows. Where thousands of clusters are light, copies of their average stand for them."""
        scores, codes, copies, sizes = self.scores, self.cluster_of_entry, self.copies.copy(), self.sizes.copy()
        is_light = self._leverage <= LIGHT
        if np.count_nonzero(is_light) >= MANY_LIGHT and not sparse.issparse(scores.columns):
            stand_in, count = np.argmax(is_light), copies[is_light].sum()
            shares = np.where(is_light, copies / count, 1)[codes]
            scores = replace(scores, information=scores.information * shares, score=scores.score * ~is_light[codes])
            codes = np.where(is_light[codes], stand_in, codes)
            copies[stand_in], sizes[stand_in] = count, sizes[is_light].mean()
        self._refuse_long_work(np.bincount(codes, minlength=len(self)))
        batches = rotate(scores, codes, len(self))
        clusters = np.concatenate([batch.clusters for batch in batches])
        return Rotated(batches, clusters, copies[clusters], sizes[clusters])

    def _refuse_long_work(self, heights: Array) -> None:
        widths = np.full(len(self), self.scores.rank)
        if sparse.issparse(self.scores.columns):
            widths = np.diff(self.totals.indptr)
        sides = np.minimum(widths, heights).astype(float)
        if np.sum(sides**3) > _MOST_WORK or sides @ widths > LIMITS["matrix entries"]:
            raise GlmInteractError(
                f"A cluster of {self.name} involves up to {widths.max():,} coefficients, which is too many to find "
                "what rests on a single one. Leave out the large factor that crosses the clusters, or cluster by it."
            )

    @cached_property
    def n_exact(self) -> int:
        """Count the directions that a single cluster determines."""
        if self._leverage.max() <= 1 - EXACT_FIT:
            return 0
        return sum(int(batch.is_exact.sum()) for batch in self.rotated.batches)

    @property
    def n_unjudged(self) -> int:
        """Count the first directions, of which it is not known whether single clusters determine them."""
        return 0

    @property
    def may_hide(self) -> bool:
        """Whether any estimate could rest on a single cluster."""
        return self.n_exact + self.n_unjudged > 0

    def loadings(self, directions: Array) -> list[Array]:
        """Return each rotated row's weight in some estimates: for each batch, clusters by rows by estimates."""
        coefficients = self.scores.whitening @ directions.T
        return [batch.times(coefficients) for batch in self.rotated.batches]

    def moves(self, adjusted: list[Array]) -> Array:
        """Sum each cluster's rows, in the frame, times their adjusted loadings. Directions replace rows."""
        frame, pairs = dense(self.frame), zip(self.rotated.batches, adjusted, strict=True)
        return np.concatenate([batch.times(frame).transpose(0, 2, 1) @ own for batch, own in pairs], axis=1)

    def merged_moves(self, adjusted: list[Array], merging: Matrix) -> Matrix:
        """Return `merging` times one estimate's moves, in any orthonormal directions, without forming them all."""
        rows, starts = self._sparse_rows
        loadings = np.concatenate([each.ravel() for each in adjusted])
        by_cluster = sparse.csr_array((loadings, np.arange(len(loadings)), starts))
        return merging @ by_cluster @ rows @ self._whitening

    @cached_property
    def _sparse_rows(self) -> tuple[Matrix, Array]:
        """All rotated rows, and where each cluster's start."""
        batches, rank = self.rotated.batches, self.scores.rank
        rows = sparse.vstack([_chosen_rows(each, np.ones_like(each.is_exact), rank) for each in batches], format="csr")
        rows.eliminate_zeros()
        heights = np.concatenate([np.full(*batch.leverage.shape) for batch in batches])
        return rows, np.append(0, np.cumsum(heights))

    @property
    def _whitening(self) -> Matrix:
        return self.scores.whitening

    @cached_property
    def _complement(self) -> Array | None:
        """Orthonormal directions that span all but the exact rows, where leaving those out saves work.

        Every other rotated row is orthogonal to the exact ones. With an effect for each cluster, few directions remain.
        """
        rank, whitening = self.scores.rank, self.scores.whitening
        if rank <= _MANY_EXACT or self.n_exact <= max(rank / 2, _MANY_EXACT):
            return None
        exact = sparse.vstack([_chosen_rows(each, each.is_exact, rank) for each in self.rotated.batches], format="csr")
        probes = np.random.default_rng(0).standard_normal((rank, rank - self.n_exact))
        for _ in range(2):  # the second pass removes the rounding of the first
            probes -= whitening.T @ (exact.T @ (exact @ (whitening @ probes)))
            probes = np.linalg.qr(probes)[0]
        return probes

    @cached_property
    def frame(self) -> Array:
        """Coefficients of X, in columns of unit information, that span all that the residuals can show."""
        if self._complement is None:
            return self.scores.whitener
        return self.scores.whitening @ self._complement

    def root(self, totals: Matrix) -> Array:
        """Return a root of the sandwich around these sums of scores."""
        return self.scores.sandwich(totals, self._complement)

    @cached_property
    def adjusted_totals(self) -> Matrix:
        """The sums of scores under CR2. Only the changes are added, so a row without information keeps its score."""
        shape = self.totals.shape
        changes = [batch.sums(batch.residuals * (batch.adjustment - 1), shape) for batch in self.rotated.batches]
        change = sum(changes[1:], changes[0])
        if sparse.issparse(self.totals):
            return self.totals + change
        return self.totals + dense(change)


def _chosen_rows(batch: Batch, is_chosen: Array, rank: int) -> Matrix:
    clusters, _ = np.nonzero(is_chosen)
    values = batch.rows[is_chosen]
    columns = np.broadcast_to(batch.columns, (len(batch.clusters), values.shape[1]))[clusters]
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), rank))
