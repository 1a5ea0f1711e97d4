"""Clusters that cross many units, as years do, and any clusters beside a second large factor."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import CHUNK, Array, Matrix
from glminteract.cells.absorbed.columns import picks
from glminteract.cells.basis import restrict
from glminteract.inference.clusters.grouping import LIGHT, Rotated
from glminteract.inference.clusters.rotation import NO_LEVERAGE, alike
from glminteract.inference.clusters.units.groupings import UnitGrouping
from glminteract.inference.clusters.units.scores import Totals
from glminteract.inference.clusters.units.stacks import Stack, stack_of
from glminteract.limits import check_limit

_ALL_KEPT = 4_000_000  # entries of the centred columns; with more, their light directions are left unadjusted
_STACK_ROWS = 2 * CHUNK  # whose vectors stay in the cache
_STACK_ENTRIES = 1 << 22  # of those rows in the centred columns


class WideGrouping(UnitGrouping):
    """Its batches are stacks, which act on the rows as they are."""

    @property
    def is_ample(self) -> bool:
        return False

    @property
    def n_unjudged(self) -> int:
        factor = self.scores.factor
        if not factor.n_levels:
            return 0
        return len(factor.units) + factor.n_levels

    @cached_property
    def totals(self) -> Matrix:
        return Totals(self.scores, self.cluster_of_entry, len(self))

    def root(self, totals: Matrix) -> Matrix:
        return self.scores.sandwich(totals)

    @cached_property
    def _stacks(self) -> list[Stack]:
        scores, entries = self.scores, np.flatnonzero(self.scores.information)
        codes, units = self.cluster_of_entry[entries], scores.cells.anchor
        unit = units.cell[scores.slot_of_entry[entries]].astype(np.min_scalar_type(units.n_cells))  # which sorts fast
        entries, heights = entries[np.lexsort((unit, codes))], np.bincount(codes, minlength=len(self))
        starts, centred = np.cumsum(heights) - heights, scores.factor.centred(scores.whitener.corner)
        width = max(centred.shape[1], 1)
        least = NO_LEVERAGE if len(entries) * width <= _ALL_KEPT else LIGHT
        n_kept = min(len(entries), width / least)  # the directions' leverages add up to about their number of columns
        subject = f"Allowing for the leverage of each {self.name}"
        check_limit("matrix entries", (2 * heights.max() + n_kept) * width, subject, "Fit fewer coefficients.")
        stacks = []
        for clusters in alike(heights, lambda height: min(_STACK_ROWS, _STACK_ENTRIES // width) // height):
            steps, own_heights = np.arange(heights[clusters[0]]), heights[clusters, None]
            own = entries[starts[clusters, None] + np.minimum(steps, own_heights - 1)]
            stacks.append(stack_of(scores, clusters, own, steps < own_heights, centred, least, self._count_exact))
        return stacks

    def _count_exact(self, cluster: int) -> int:
        """Count the combinations of the listed columns that the other clusters leave undetermined."""
        scores = self.scores
        others = scores.by_slot(scores.information * (self.cluster_of_entry != cluster))
        rest = restrict(scores.cells, scores.basis, scores.cells.weights * (others > 0))
        return scores.basis.dense_rank - rest.dense_rank

    @cached_property
    def rotated(self) -> Rotated:
        clusters = np.concatenate([stack.clusters for stack in self._stacks])
        return Rotated(self._stacks, clusters, self.copies[clusters], self.sizes[clusters])

    @cached_property
    def frame(self) -> Matrix:
        return self.scores.whitener

    @cached_property
    def _exact(self) -> tuple[Array, Matrix]:
        """Orthonormal directions that single clusters determine, as the rows of a sparse array, and those clusters."""
        clusters, directions, rank = [], [], self.scores.rank
        for stack in self._stacks:
            place, unit = (each[stack.is_whole] for each in stack.places)
            clusters.append(stack.clusters[place])
            directions.append(picks(rank, unit).T.tocsr())
            for vector in stack.exact.transpose(1, 0, 2):
                has_one = vector.any(axis=1)
                clusters.append(stack.clusters[has_one])
                directions.append(stack.directions(vector, rank).tocsr()[has_one])
        return np.concatenate(clusters), sparse.vstack(directions, format="csr")

    @cached_property
    def n_exact(self) -> int:
        return len(self._exact[0])

    def exact_loadings(self, directions: Array) -> tuple[Array, Array]:
        clusters, exact = self._exact
        return clusters, exact @ directions.T

    def loadings(self, directions: Array) -> list[Array]:
        subject = f"A test of {len(directions):,} df, clustered by {self.name},"
        check_limit("matrix entries", 4 * len(directions) * len(self.cluster_of_entry), subject, 'Pass cov_type="HC1".')
        loadings = [np.empty((*stack.roots.shape, len(directions))) for stack in self._stacks]
        for place, coefficients in enumerate((self.scores.whitener @ directions.T).T):
            predictor = self.scores.predictor(coefficients)
            for stack, own in zip(self._stacks, loadings, strict=True):
                own[..., place] = stack.roots * predictor.take(stack.entries)
        return loadings

    def moves(self, adjusted: list[Array]) -> Array:
        n_tests, n_estimates = len(adjusted[0]), adjusted[0].shape[-1]
        moves = np.empty((n_tests, len(self.rotated.clusters), self.scores.rank, n_estimates))
        for test, estimate in np.ndindex(n_tests, n_estimates):
            moves[test, ..., estimate] = self._sparse_moves([own[test, ..., estimate] for own in adjusted]).toarray()
        return moves

    def merged_moves(self, adjusted: list[Array], merging: Matrix) -> Matrix:
        return merging @ self._sparse_moves(adjusted)

    def _sparse_moves(self, adjusted: list[Array]) -> Matrix:
        pairs = zip(self._stacks, adjusted, strict=True)
        return sparse.vstack([stack.directions(own, self.scores.rank) for stack, own in pairs])

    @cached_property
    def adjusted_totals(self) -> Matrix:
        score = self.scores.score.copy()  # a row without information keeps its own
        for stack in self._stacks:
            is_real = stack.roots > 0
            residuals = score[stack.entries] / np.where(is_real, stack.roots, np.inf)
            score[stack.entries[is_real]] = (stack.roots * stack.adjusted_residuals(residuals))[is_real]
        return Totals(replace(self.scores, score=score), self.cluster_of_entry, len(self))
