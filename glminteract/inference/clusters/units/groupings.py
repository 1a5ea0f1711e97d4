"""Clusters of whole units, and rows that are clusters of their own.

Usually each unit lies in one cluster. Its mean is then a rotated row of leverage 1, and a function's direction for
that unit is its loading on that row. Every other rotated row is one of the columns centred within units. So those
few columns give the sandwich, CR2 and the df, and the units add only to what rests on single clusters.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix
from glminteract.cells.absorbed.operators import Product
from glminteract.cells.cells import cross
from glminteract.cells.leverage import leverage_bound
from glminteract.inference.clusters.grouping import SLIGHT_LEVERAGE, Grouping, Rotated, in_chunks
from glminteract.inference.clusters.rotation import EXACT_FIT, Batch
from glminteract.inference.clusters.scores import sandwich_root
from glminteract.inference.clusters.units.scores import Totals, UnitScores
from glminteract.limits import check_limit

_MOST_COMPLEMENT = 100_000_000  # entries, past which leaving out the exact rows costs more than it saves


class RowGrouping(Grouping):
    """Clusters that are each a single row, beside units."""

    scores: UnitScores

    @cached_property
    def rotated(self) -> Rotated:
        scores, entries = self.scores, np.flatnonzero(self.scores.information)
        clusters = self.cluster_of_entry[entries]
        # A cluster of one row is rotated already.
        roots = np.sqrt(scores.information[entries])
        matrix = scores.rows(scores.slot_of_entry[entries], roots)
        widths = np.diff(matrix.indptr)
        is_entry = np.arange(widths.max()) < widths[:, None]
        columns, rows = np.zeros(is_entry.shape, np.intp), np.zeros(is_entry.shape)
        columns[is_entry], rows[is_entry] = matrix.indices, matrix.data
        residuals = scores.score[entries] / roots
        batch = Batch(clusters, columns, rows[:, None], scores.leverage[entries, None], residuals[:, None])
        return Rotated([batch], clusters, self.copies[clusters], self.sizes[clusters])

    @cached_property
    def _complement(self) -> Array | None:
        scores = self.scores
        if scores.whitening is scores.whitener or scores.rank * (scores.rank - self.n_exact) > _MOST_COMPLEMENT:
            return None
        return super()._complement

    @cached_property
    def _whitening(self) -> Matrix:
        """The directions of a second large factor are left out, since each product with them takes a solve."""
        if self.scores.factor.n_levels:
            return self.scores.whitener.as_sparse()
        return self.scores.whitening

    def root(self, totals: Matrix) -> Matrix:
        return self.scores.sandwich(totals)


class UnitGrouping(Grouping):
    """Clusters whose exact rows are found without rotating the others."""

    scores: UnitScores

    @abstractmethod
    def exact_loadings(self, directions: Array) -> tuple[Array, Array]:
        """Return the cluster of each row of leverage 1, and that row's loadings."""

    def chunks(self, count: int) -> list[slice]:
        """Split so many estimates into runs whose loadings fit in memory."""
        return in_chunks(count, self.scores.rank)

    @cached_property
    def _moments_by_size(self) -> Matrix:
        scores = self.scores
        return scores.cells.moments(scores.by_slot(scores.information * self.sizes.take(self.cluster_of_entry)))

    def covariance_by_size(self, directions: Array) -> Array:
        """Return the covariance of some estimates, if each cluster's variance is its size."""
        columns = self.scores.working @ (self.scores.whitener @ directions.T)
        return cross(columns, self._moments_by_size, columns)


@dataclass(frozen=True, eq=False)
class NestedGrouping(UnitGrouping):
    """Clusters of whole units. Its totals, rotated rows and frame are those of the columns centred within units."""

    scores: UnitScores
    cluster_of_unit: Array = field(kw_only=True)  # for the units that are not separated

    @property
    def n_units(self) -> int:
        return len(self.cluster_of_unit)

    @cached_property
    def frame(self) -> Array:
        return self.scores.whitener.corner

    @property
    def width(self) -> int:
        return len(self.frame)

    @cached_property
    def _members(self) -> Matrix:
        """Sums over units, into clusters."""
        shape = (len(self), self.scores.cells.anchor.n_cells)
        return sparse.csr_array((np.ones(self.n_units), (self.cluster_of_unit, self.scores.factor.units)), shape)

    @cached_property
    def totals(self) -> Matrix:
        """A unit's scores add up to 0, so the other columns need no centring."""
        return Totals(self.scores, self.cluster_of_entry, len(self), first=self.n_units)

    def root(self, totals: Matrix) -> Matrix:
        last = sparse.eye_array(self.n_units + self.width, self.width, k=-self.n_units, format="csr")
        if totals is self.totals:
            return Product(self.scores.root, last, self.frame.T, totals.T)
        meat = self.frame.T @ (totals.T @ totals) @ self.frame
        return Product(self.scores.root, last, sandwich_root(np.eye(self.width), meat))

    @cached_property
    def adjusted_totals(self) -> Matrix:
        return self.within_units.adjusted_totals

    @cached_property
    def _greatest_leverage(self) -> float:
        """A bound on the leverage of any rotated row but the units' means."""
        scores = self.scores
        information = scores.by_slot(scores.information)
        quick = leverage_bound(scores.cells, scores.whitener, information, self._members, SLIGHT_LEVERAGE)
        if quick <= SLIGHT_LEVERAGE:
            return quick
        return float((self._leverage - np.diff(self._members.indptr)).max())

    @property
    def is_ample(self) -> bool:
        return self._greatest_leverage <= SLIGHT_LEVERAGE

    @cached_property
    def within_units(self) -> Grouping:
        """The same clusters, for the columns centred within units."""
        scores, width = self.scores, self.width
        remedy = 'Pass cov_type="HC1", or absorb fewer levels beside the units.'
        entries = (np.minimum(np.bincount(self.cluster_of_entry), width).sum() + scores.cells.size) * width
        check_limit("matrix entries", entries, f"Allowing for the leverage of each {self.name}", remedy)
        return Grouping(scores.centred(), self.name, self.cluster_of_entry, self.labels, self.sizes, self.copies)

    @cached_property
    def rotated(self) -> Rotated:
        return self.within_units.rotated

    @cached_property
    def n_exact(self) -> int:
        if self._greatest_leverage <= 1 - EXACT_FIT:
            return self.n_units
        return self.n_units + self.within_units.n_exact

    def loadings(self, directions: Array) -> list[Array]:
        return self.within_units.loadings(directions[:, self.n_units :])

    def merged_moves(self, adjusted: list[Array], merging: Matrix) -> Matrix:
        return self.within_units.merged_moves(adjusted, merging)

    def exact_loadings(self, directions: Array) -> tuple[Array, Array]:
        clusters, loadings = [self.cluster_of_unit], [directions[:, : self.n_units].T]
        if self.n_exact > self.n_units:
            for batch, own in zip(self.rotated.batches, self.loadings(directions), strict=True):
                clusters.append(batch.clusters[np.nonzero(batch.is_exact)[0]])
                loadings.append(own[batch.is_exact])
        return np.concatenate(clusters), np.concatenate(loadings)

    def chunks(self, count: int) -> list[slice]:
        if self.n_exact > self.n_units:
            return self.rotated.chunks(count, self.n_units)
        return super().chunks(count)
