"""Estimating equations whose first columns are the units' indicators."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, group_order
from glminteract.cells.absorbed.bordered import Bordered
from glminteract.cells.absorbed.operators import Operator, Product, Triangle
from glminteract.cells.basis import Basis
from glminteract.cells.cells import Cells
from glminteract.cells.leverage import dense_if_quick
from glminteract.cells.parts import Part
from glminteract.inference.clusters.scores import Scores, SlotScores, sandwich_root
from glminteract.limits import check_limit

_FEW_ESTIMATES = 12  # a pass over the rows for each costs less than the sums of every column by cluster
_N_PROBES = 2  # enough that a row's residuals are not all small by chance
_NO_RESIDUAL = 1e-6  # of a probe whose values have variance 1


def whitener_for_sandwich(cells: Cells, factor: Bordered, *, needs_leverage: bool) -> Matrix:
    """Give a second large factor a dense corner, where that is quick or each row's exact leverage is needed."""
    if not needs_leverage:
        return dense_if_quick(cells, factor).inverse
    subject = "The leverage of each row, beside a second absorbed factor,"
    check_limit("columns", factor.n_levels, subject, 'Pass cov_type="HC1", or cluster=.')
    return factor.with_dense_corner.inverse


@dataclass(frozen=True, eq=False)
class UnitScores(Scores):
    cells: Cells
    basis: Basis  # of the working columns

    @property
    def factor(self) -> Bordered:
        return self.whitener.factor

    @cached_property
    def shift(self) -> Array:
        return np.pad(self.factor.roots[:, 0], (0, len(self.factor.corner)))

    @cached_property
    def columns(self) -> Matrix:
        return sparse.csr_array(self.working)

    @cached_property
    def whitening(self) -> Matrix:
        if self.factor.n_levels:
            return self.whitener
        return self.whitener.as_sparse()

    @cached_property
    def leverage(self) -> Array:
        """Beside a second large factor this is a lower bound, except that each leverage of 1 is found."""
        leverage = self.information * self.variances()
        if not self.factor.n_levels:
            return leverage
        # Such a row is fitted exactly whatever the response, so it has no residual in a fit to random numbers.
        roots, is_exact = np.sqrt(self.information), self.information > 0
        for probe in np.random.default_rng(0).standard_normal((_N_PROBES, len(roots))):
            sums = self.working.T @ self.cells.sums(self.by_slot(roots * probe))
            fitted = roots * self.predictor(self.factor.solve_both(sums[:, None])[:, 0])
            is_exact &= np.abs(probe - fitted) < _NO_RESIDUAL
        return np.where(is_exact, 1, leverage)

    def by_slot(self, values: Array) -> Array:
        """Sum the entries' values in each slot. Unless rows were merged, the entries are the slots."""
        if self.cells.is_collapsed:
            return self.cells.total(values)
        return values

    def of_slots(self, values: Array) -> Array:
        """Give each entry its slot's value."""
        if self.cells.is_collapsed:
            return values.take(self.slot_of_entry)
        return values

    def predictor(self, coefficients: Array) -> Array:
        """Multiply X by a vector."""
        return self.of_slots(self.cells.times(self.working @ coefficients))

    def centred(self) -> Scores:
        """Return the equations of the other columns, centred within units, for clusters of whole units."""
        factor, frame = self.factor, self.whitener.corner
        variances = self.leverage / np.where(self.information > 0, self.information, np.inf)
        variances -= self.of_slots(self.cells.anchor.spread(factor.moments.reciprocals))
        centred = {"working": factor.centred(np.eye(len(frame))), "whitener": frame, "root": frame}
        if self.cells.is_collapsed or self.basis.extra.size:  # an extra column's squares may be nearly all its means'
            return Scores.like(self, variances=variances.copy, **centred)
        return _CentredScores.like(self, variances=variances.copy, cells=self.cells, **centred)

    def cluster_sandwich(self, cluster_of_entry: Array, n_clusters: int) -> Matrix:
        return self.sandwich(Totals(self, cluster_of_entry, n_clusters))

    def sandwich(self, totals: Matrix, within: Array | None = None) -> Matrix:
        return Product(self.root, self.whitener.T, totals.T)

    def row_sandwich(self, squares: Array) -> Matrix:
        """Return a root of the sandwich around each row's squared score. Its meat is bordered as the bread is."""
        if self.factor.n_levels:  # but then only the rows themselves are a root of it
            return replace(self, score=np.sqrt(squares)).cluster_sandwich(np.arange(len(squares)), len(squares))
        factor, moments = self.factor, self.cells.moments(self.by_slot(squares))
        corner = sandwich_root(np.eye(len(factor.corner)), moments.cross_within(factor.others)).T
        return self.sandwich(replace(factor, moments=moments, corner=Triangle(corner)))


class _CentredScores(SlotScores):
    """A unit's scores add up to 0, and centring takes the squares of its means from the cross-products."""

    @property
    def parts(self) -> list[Part]:
        return self.cells.parts[:-1]

    def cross_products(self, cluster_of_entry: Array, n_clusters: int) -> Array | None:
        gram, units = super().cross_products(cluster_of_entry, n_clusters), self.cells.anchor
        if gram is None:
            return None
        cluster_of_unit = np.zeros(units.n_cells, np.intp)
        cluster_of_unit[units.cell] = cluster_of_entry
        order, counts = group_order(cluster_of_unit)
        means = self.working[-units.n_cells :] * np.sqrt(units.totals(self.information))[:, None]
        for cluster, own in enumerate(np.split(means[order], np.cumsum(counts)[:-1])):
            gram[cluster] -= own.T @ own
        return gram


class Totals(Operator):
    """Each cluster's sum of the rows of X times their scores, formed only if many estimates need it.

    The columns of X before `first` are left out.
    """

    def __init__(self, scores: UnitScores, cluster_of_entry: Array, n_clusters: int, first: int = 0) -> None:
        self._scores, self._clusters, self._first = scores, cluster_of_entry, first
        self.shape = (n_clusters, scores.rank - first)

    @cached_property
    def _matrix(self) -> Matrix:
        return self._scores.totals(self._clusters, len(self))[:, self._first :]

    def times(self, right: Array) -> Array:
        if right.shape[1] > _FEW_ESTIMATES:
            return self._matrix @ right
        sums = np.empty((right.shape[1], len(self)))
        for place, column in enumerate(right.T):
            products = self._scores.predictor(np.pad(column, (self._first, 0)))
            products *= self._scores.score
            sums[place] = np.bincount(self._clusters, products, len(self))
        return sums.T

    def transposed_times(self, right: Array) -> Array:
        return self._matrix.T @ right
