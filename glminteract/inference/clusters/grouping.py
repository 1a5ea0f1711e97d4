"""One way of grouping a fit's rows into clusters: its sandwiches, and what rests on a single cluster.

A sandwich reads a cluster's variance from its residuals. A rotated row of leverage 1 has no residual, so the part of
an estimate's variance that comes through such rows is hidden from every kind of sandwich. That part is known exactly
if the rows are independent. If they are not, it grows with the size of its cluster. An estimate is withheld when too
much is hidden in either case. Shares of a variance do not depend on the coding, the units or the order of the rows.

Functions enter as `directions`: their Jacobian times the root of the inverse information.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.inference.clusters.rotation import EXACT_FIT, Batch, rotate
from glminteract.inference.clusters.scores import Scores

# Where no cluster has more leverage than this, CR2 adds at most 1% to a variance, and leaves at least 100 df.
SLIGHT_LEVERAGE = 0.01
_MOST_HIDDEN = 0.1  # a test at 5% whose variance lacks a tenth rejects 6.3% of the time
_NAMED = 0.1  # a cluster is named if it hides this share of what the worst one does
_MANY_EXACT = 64  # fewer exact rows than this are not worth taking out of the products
_MOST_WORK = 2e11  # the sum of the cubed sides of the clusters' blocks, which takes about a minute
_CHUNK_ENTRIES = 1 << 22


@dataclass(frozen=True, eq=False)
class Grouping:
    scores: Scores
    name: str
    cluster_of_row: Array
    labels: Sequence[Any]
    sizes: Array  # how much each cluster holds, in any unit

    @classmethod
    def of(cls, scores: Scores, name: str, clusters: pd.Categorical) -> "Grouping":
        """Group by a factor whose levels all occur."""
        labels, codes = clusters.categories, clusters.codes
        if len(labels) < 2:
            raise GlmInteractError(f"{name} has only one value. A cluster-robust covariance needs two or more.")
        return cls(scores, name, codes, labels, np.bincount(codes, scores.information, len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def totals(self) -> Matrix:
        """Each cluster's sum of scores."""
        return self.scores.totals(self.cluster_of_row, len(self))

    @cached_property
    def _greatest_leverage(self) -> float:
        """A bound on the leverage of any rotated row, which needs no rotation: the greatest sum in a cluster."""
        return float(np.bincount(self.cluster_of_row, self.scores.leverage).max())

    @property
    def is_ample(self) -> bool:
        """Whether every cluster counts for so little that the classical test holds its level for any estimate."""
        return self._greatest_leverage <= SLIGHT_LEVERAGE

    @cached_property
    def batches(self) -> list[Batch]:
        self._refuse_long_work()
        return rotate(self.scores, self.cluster_of_row, len(self))

    def _refuse_long_work(self) -> None:
        widths = np.full(len(self), self.scores.rank)
        if sparse.issparse(self.totals):
            widths = np.diff(self.totals.indptr)
        sides = np.minimum(widths, np.bincount(self.cluster_of_row, minlength=len(self))).astype(float)
        if np.sum(sides**3) > _MOST_WORK:
            raise GlmInteractError(
                f"A cluster of {self.name} involves up to {widths.max():,} coefficients, which is too many to find "
                "what rests on a single one. Leave out the large factor that crosses the clusters, or cluster by it."
            )

    @cached_property
    def n_exact(self) -> int:
        """Count the directions that a single cluster determines."""
        if self._greatest_leverage <= 1 - EXACT_FIT:
            return 0
        return sum(np.count_nonzero(batch.is_exact) for batch in self.batches)

    def loadings(self, directions: Array) -> list[Array]:
        """Return each rotated row's weight in some estimates: for each batch, clusters by rows by estimates."""
        coefficients = self.scores.whitening @ directions.T
        return [batch.times(coefficients) for batch in self.batches]

    def chunks(self, count: int, entries_each: int = 0) -> list[slice]:
        """Split so many estimates into runs whose loadings, and `entries_each` more, fit in memory."""
        entries = sum(batch.leverage.size + batch.columns.size for batch in self.batches) + entries_each
        step = max(_CHUNK_ENTRIES // entries, 1)
        return [slice(start, start + step) for start in range(0, count, step)]

    def why_hidden(self, directions: Array) -> dict[int, str]:
        """Find the estimates that rest on single clusters, and name those."""
        reasons: dict[int, str] = {}
        if not self.n_exact:
            return reasons
        for chunk in self.chunks(len(directions)):
            whole, hidden = np.zeros((2, len(self), len(directions[chunk])))
            for batch, loadings in zip(self.batches, self.loadings(directions[chunk]), strict=True):
                squares = loadings**2
                whole[batch.clusters] = squares.sum(axis=1)
                hidden[batch.clusters] = np.einsum("gr,grq->gq", batch.is_exact, squares)
            for weights in self._variances():
                for row in np.flatnonzero(weights @ hidden > _MOST_HIDDEN * (weights @ whole)).tolist():
                    reasons[chunk.start + row] = self._naming(weights * hidden[:, row])
        return reasons

    def why_any_hidden(self, directions: Array) -> str:
        """Name the single clusters that any combination of some independent estimates rests on."""
        if not self.n_exact or not len(directions):
            return ""
        loadings = self.loadings(linalg.qr(directions.T, mode="economic")[0].T)
        rows = np.concatenate([each.reshape(-1, len(directions)) for each in loadings])
        is_exact = np.concatenate([batch.is_exact.ravel() for batch in self.batches])
        clusters = np.concatenate([np.repeat(batch.clusters, batch.leverage.shape[1]) for batch in self.batches])
        for weights in self._variances():
            scaled = rows * np.sqrt(weights[clusters, None])
            hidden = scaled[is_exact]
            shares, combinations = linalg.eigh(hidden.T @ hidden, scaled.T @ scaled)
            if shares[-1] > _MOST_HIDDEN:
                squares = np.square(hidden @ combinations[:, shares > _MOST_HIDDEN]).sum(axis=1)
                return self._naming(np.bincount(clusters[is_exact], squares, len(self)))
        return ""

    def _variances(self) -> tuple[Array, Array]:
        """Return each cluster's variance, up to a factor, if its rows are independent and if they move as one."""
        return np.ones(len(self)), self.sizes

    def _naming(self, hidden: Array) -> str:
        culprits = np.flatnonzero(hidden >= _NAMED * hidden.max())
        names = [spell(self.labels[cluster]) for cluster in culprits[:3]]
        if len(culprits) == 1:
            return f"it rests on a single cluster, {self.name} = {names[0]}, whose variance the data cannot show"
        if len(culprits) > len(names):
            names.append(f"{len(culprits) - len(names):,} more")
        return (
            f"it rests on effects that each belong to a single cluster ({self.name} = {listing(names)}), "
            "whose variances the data cannot show"
        )

    @cached_property
    def _complement(self) -> Array | None:
        """Orthonormal directions that span all but the exact rows, where leaving those out saves work.

        Every other rotated row is orthogonal to the exact ones. With an effect for each cluster, few directions remain.
        """
        rank, whitening = self.scores.rank, self.scores.whitening
        if rank <= _MANY_EXACT or self.n_exact <= max(rank / 2, _MANY_EXACT):
            return None
        exact = sparse.vstack([_exact_rows(batch, rank) for batch in self.batches], format="csr")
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
        changes = [batch.sums(batch.residuals * (batch.adjustment - 1), shape) for batch in self.batches]
        change = sum(changes[1:], changes[0])
        if sparse.issparse(self.totals):
            return self.totals + change
        return self.totals + dense(change)


def _exact_rows(batch: Batch, rank: int) -> Matrix:
    clusters, _ = np.nonzero(batch.is_exact)
    values = batch.rows[batch.is_exact]
    columns = np.broadcast_to(batch.columns, (len(batch.clusters), values.shape[1]))[clusters]
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), rank))
