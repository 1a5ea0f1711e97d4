"""A fit's estimating equations, row by row. They are all that a sandwich needs to know of a model."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from operator import getitem
from typing import Any, Self

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import Cells, cross
from glminteract.cells.parts import Part
from glminteract.cells.triangles import pivoted_cholesky

_NARROW = 64  # with no more columns than this, dense rows are faster than sparse ones
_SUMS_PER_SLOT = 10  # a larger table of clusters by cells is mostly empty
_MOST_WIDTH = 12  # numeric columns of the parts: a pass for each pair of more costs more than the rows of X
_LARGE = 500  # a smaller whitener costs too little to be worth a search for zeros
_MOSTLY_ZERO = 0.05  # the share of nonzero entries below which a sparse product is the faster


@dataclass(frozen=True, eq=False)
class Scores:
    """The equations X' `score` = 0, whose information is X' diag(`information`) X.

    X has full rank. It is held as ``stored(slot_of_entry) @ working``, so that it is never formed whole. Its entries
    are the fit's rows, in any order, and perhaps some copies without information or score.
    """

    stored: Callable[[Array | slice], Matrix]  # returns the rows of some slots
    working: Matrix
    row_of_entry: Array | slice
    slot_of_entry: Array
    information: Array  # for each entry
    score: Array
    variances: Callable[[], Array]  # finds that of each entry's linear predictor, which is not always needed
    whitener: Matrix  # X times it has unit information
    root: Matrix  # the whitener, with a row for each of the model's parameters

    @classmethod
    def of_rows(
        cls, design: Matrix, information: Array, score: Array, root: Matrix, row_of_entry: Array | slice = slice(None)
    ) -> Self:
        """Make scores from a design that is formed whole, and whose columns have unit information."""
        identity = np.eye(design.shape[1])
        return cls(
            stored=partial(getitem, design),
            working=identity,
            row_of_entry=row_of_entry,
            slot_of_entry=np.arange(design.shape[0]),
            information=information,
            score=score,
            variances=partial(_squared_lengths, design),
            whitener=identity,
            root=root,
        )

    @classmethod
    def like(cls, scores: "Scores", **changes: Any) -> Self:
        """Make scores of this kind from the plain fields of others."""
        return cls(**{each.name: getattr(scores, each.name) for each in fields(Scores)} | changes)

    @property
    def rank(self) -> int:
        return len(self.whitener)

    @cached_property
    def leverage(self) -> Array:
        return self.information * self.variances()

    @cached_property
    def shift(self) -> Array:
        """The direction in which every linear predictor rises alike."""
        sums = replace(self, score=self.information).totals(np.zeros(len(self.score), np.intp), 1)
        return self.whitener.T @ dense(sums)[0]

    @cached_property
    def columns(self) -> Matrix:
        """`working`, in the form that gives rows of X fastest."""
        if self.rank <= _NARROW or isinstance(self.working, np.ndarray):
            return dense(self.working)
        return sparse.csr_array(self.working)

    @cached_property
    def whitening(self) -> Matrix:
        """The whitener, as a sparse array where unit effects leave it nearly empty."""
        if self.rank > _LARGE and np.count_nonzero(self.whitener) < _MOSTLY_ZERO * self.whitener.size:
            return sparse.csr_array(self.whitener)
        return self.whitener

    def rows(self, slots: Array, multipliers: Array) -> Matrix:
        """Return rows of X, each times a number."""
        return (sparse.diags_array(multipliers) @ self.stored(slots)) @ self.columns

    def totals(self, cluster_of_entry: Array, n_clusters: int) -> Matrix:
        """Sum the rows of X times their scores, with a row for each cluster."""
        stored = self.stored(slice(None))
        by_slot = sparse.csr_array((self.score, (cluster_of_entry, self.slot_of_entry)), (n_clusters, stored.shape[0]))
        return (by_slot @ stored) @ self.columns

    def whitened_products(self, cells: Cells, weights: Array) -> Array:
        """Return X' diag(`weights`) X in coordinates of unit information, if the slots are those of these cells."""
        moments = cells.moments(np.bincount(self.slot_of_entry, weights, len(cells.weights)))
        return self.whitening.T @ cross(self.working, moments, self.working) @ self.whitening

    def cross_products(self, cluster_of_entry: Array, n_clusters: int) -> Array | None:
        """Return each cluster's information, if there is a quicker way to it than from its rows of X."""
        return None

    def cluster_sandwich(self, cluster_of_entry: Array, n_clusters: int) -> Matrix:
        """Return a root of the plain sandwich for some clusters."""
        return self.sandwich(self.totals(cluster_of_entry, n_clusters))

    def sandwich(self, totals: Matrix, within: Array | None = None) -> Array:
        """Return a root of the sandwich around sums of scores, which may lie `within` some orthonormal directions."""
        root, whitening = self.root, self.whitening
        if within is not None:
            root, whitening = root @ within, whitening @ within
        if root.shape[1] < totals.shape[0] and sparse.issparse(totals):
            return sandwich_root(root, dense(whitening.T @ ((totals.T @ totals) @ whitening)))
        whitened = dense(totals @ whitening)
        if len(whitened) <= root.shape[1]:
            return root @ whitened.T
        return sandwich_root(root, whitened.T @ whitened)


@dataclass(frozen=True, eq=False)
class SlotScores(Scores):
    """Scores whose entries are the slots of some cells, in their order. Their sums then need no sparse rows."""

    cells: Cells

    @property
    def parts(self) -> list[Part]:
        """The first parts of the cells, which are all that the sums need."""
        return self.cells.parts

    @property
    def _size(self) -> int:
        return sum(part.n_cells * part.width for part in self.parts)

    def totals(self, cluster_of_entry: Array, n_clusters: int) -> Matrix:
        if sparse.issparse(self.columns) or n_clusters * self._size > _SUMS_PER_SLOT * len(self.score):
            return super().totals(cluster_of_entry, n_clusters)
        totals = np.zeros((n_clusters, self.rank))
        for part, own in zip(self.parts, self.cells.by_part(self.columns), strict=False):
            pair = cluster_of_entry.astype(np.intp) * part.n_cells + part.cell
            for place, column in enumerate(part.columns):
                sums = np.bincount(pair, self.score * column, n_clusters * part.n_cells)
                totals += sums.reshape(n_clusters, -1) @ own[:, place]
        return totals

    def cross_products(self, cluster_of_entry: Array, n_clusters: int) -> Array | None:
        parts = self.parts
        pairs = itertools.combinations(parts, 2)
        n_sums = max([self.rank**2, self.rank * self._size, *(one.n_cells * other.n_cells for one, other in pairs)])
        is_quick = n_clusters * n_sums <= _SUMS_PER_SLOT * len(self.score) and n_clusters * self.rank <= len(self.score)
        if not is_quick or self.rank > _NARROW or sum(part.width for part in parts) > _MOST_WIDTH:
            return None
        half, owns = np.zeros((n_clusters, self.rank, self.rank)), self.cells.by_part(self.columns)[: len(parts)]
        for place, (part, own) in enumerate(zip(parts, owns, strict=True)):
            key = cluster_of_entry.astype(np.intp) * part.n_cells + part.cell
            for i, weighted in enumerate(part.weighted(self.information)):
                # For each cluster and cell: this column's products with itself and with all that follow it.
                products = np.zeros((n_clusters, part.n_cells, self.rank))
                for j in range(i, part.width):
                    sums = np.bincount(key, weighted * part.columns[j], n_clusters * part.n_cells)
                    share = 0.5 if i == j else 1.0  # the transpose adds the other half of a square
                    products += sums.reshape(n_clusters, -1, 1) * (own[:, j] * share)
                for other, theirs in zip(parts[place + 1 :], owns[place + 1 :], strict=True):
                    pair, shape = key * other.n_cells + other.cell, (n_clusters, part.n_cells, other.n_cells)
                    for j, product in enumerate(other.weighted(weighted)):
                        products += np.bincount(pair, product, np.prod(shape)).reshape(shape) @ theirs[:, j]
                half += own[:, i].T @ products
        return half + half.transpose(0, 2, 1)


def _squared_lengths(rows: Matrix) -> Array:
    return (rows * rows).sum(axis=1)


def sandwich_root(bread_root: Array, meat: Array) -> Array:
    """Return a root of B M B', which has at least one column."""
    upper, order = pivoted_cholesky(meat, -1)
    if not len(upper):
        return np.zeros((len(bread_root), 1))
    return bread_root[:, order] @ upper.T
