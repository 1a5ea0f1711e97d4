"""The mean and the df of a survey's variance estimate, if the rows were independent and varied as their family says.

A sampling weight w is no precision. The fit counts it as information, so a row's score then has w times the variance
that its information says. In coordinates of unit information, let a unit have information H, and let its sum of scores
u have covariance F. The H add up to the identity, and the F to the true covariance T of the coefficients.

The fit takes H times the sum of all u from each unit's. So along a direction a, which is an estimate's gradient, or
that gradient as CR2 adjusts it for the unit, a unit shows t = a'u - m'(sum of all u), with m = H a. With f = F a,

    the covariance of two units' t is   m'(T m - f) - f'm,   and a unit's variance has a'F a besides.

That is a diagonal matrix D, plus a product L R' of two thin ones. The variance estimate is t'K t, where K has 1 on its
diagonal and -1 / (n - 1) for two of a stratum's n units. With C = D + L R', its mean is tr(K C) and its variance is
2 tr(K C K C), and neither needs a matrix of units by units. Several estimates are matched to a Wishart matrix, as in
`clusters.freedom`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import Cells
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.clusters.grouping import AMPLE_DF, LIGHT, MANY_LIGHT, SLIGHT_LEVERAGE, Grouping, in_chunks
from glminteract.inference.clusters.rotation import Batch, rotate
from glminteract.inference.clusters.scores import Scores
from glminteract.inference.clusters.units.wide import WideGrouping
from glminteract.inference.covariance import inverse_roots
from glminteract.inference.strata import membership

_MOST_RANK = 1000  # of the coordinates, which are dense
_MOST_ENTRIES = 5e7  # of the units' rotated rows in those coordinates
_MOST_DF = 1e9  # which an estimate gets if no followed unit has a part in it
# Multiplications for one estimate, and for one joint test. Past them, the df leave out the ties between the residuals.
_MOST_WORK, _MOST_JOINT_WORK = 2e8, 1e10
_CHUNK_ENTRIES = 1 << 20  # fewer than for clusters, since `_moments` holds several such arrays


@dataclass(frozen=True)
class _Units:
    """Some units, in arrays of units by rotated rows, and by coordinates."""

    clusters: Array
    rows: Array  # whose cross-products are H
    noise: Array  # whose cross-products are F
    adjustment: Array


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """Directions come as arrays of tests by coordinates by the estimates of a test."""

    grouping: Grouping
    sampling: Sampling
    score_variances: Array  # for each entry
    cells: Cells

    @staticmethod
    def can_hold(grouping: Grouping) -> bool:
        if isinstance(grouping, WideGrouping):
            return False
        width = grouping.width
        heights = np.minimum(np.bincount(grouping.cluster_of_entry), width)
        return 0 < width <= _MOST_RANK and heights.sum() * width <= _MOST_ENTRIES

    @classmethod
    def of(cls, grouping: Grouping, sampling: Sampling, fit: GlmFit) -> "WorkingModel":
        grouping = grouping.within_units
        scores, weights = grouping.scores, fit.sample.sampling_weights
        score_variances = scores.information
        if weights is not None:
            score_variances = score_variances * weights[scores.row_of_entry]
        return cls(grouping, sampling, score_variances, fit.problem.cells)

    @cached_property
    def truth(self) -> Array:
        """T."""
        return self.grouping.scores.whitened_products(self.cells, self.score_variances)

    @cached_property
    def _shares(self) -> Array:
        """For each unit, a bound on its leverage, and on its share of any estimate's variance."""
        scores, codes = self.grouping.scores, self.grouping.cluster_of_entry
        weights = self.score_variances / np.where(scores.information > 0, scores.information, np.inf)
        shares = np.bincount(codes, scores.leverage * weights) / np.linalg.eigvalsh(self.truth)[0]
        return np.maximum(shares, np.bincount(codes, scores.leverage))

    @property
    def is_ample(self) -> bool:
        return bool(self._shares.max() <= SLIGHT_LEVERAGE)

    @cached_property
    def _weighted_truth(self) -> Array:
        """The sum of each unit's F times its share, which counts for more in a stratum of few units."""
        drawn = self.sampling.n_drawn
        shares = self._shares * (drawn / (drawn - 1))[self.sampling.stratum_of_unit]
        weights = self.score_variances * shares[self.grouping.cluster_of_entry]
        return self.grouping.scores.whitened_products(self.cells, weights)

    def rests_on_many(self, directions: Array) -> Array:
        """Mark the estimates (rows) whose own units have slight shares on average. It takes no pass over them."""
        own = directions[:, -len(self.truth) :]
        return ((own @ (self._weighted_truth - SLIGHT_LEVERAGE * self.truth)) * own).sum(axis=1) < 0

    @cached_property
    def _units(self) -> list[_Units]:
        """The units that are followed: the variance of thousands of light ones counts as known.

        Rotating them by the scores' variances, as well, gives a root of each F.
        """
        own, codes, count = self.grouping.scores, self.grouping.cluster_of_entry, len(self.grouping)
        is_followed = self._shares > LIGHT
        if np.count_nonzero(~is_followed) < MANY_LIGHT:
            is_followed[:] = True
        is_followed[np.argmax(self._shares)] = True
        whitener = dense(own.whitener)
        plain = Scores.like(own, working=own.columns, score=np.zeros(len(codes)), whitener=whitener, root=whitener)

        def rotated(information: Array) -> list[Batch]:
            return rotate(replace(plain, information=information * is_followed[codes]), codes, count)

        units = []
        for batch, noise in zip(rotated(own.information), rotated(self.score_variances), strict=True):
            units.append(_Units(batch.clusters, batch.times(whitener), noise.times(whitener), batch.adjustment))
        return units

    @cached_property
    def _strata(self) -> tuple[Matrix, Array]:
        """Sums over the followed units into their strata, and 1 / (n - 1) for each stratum."""
        followed = np.concatenate([each.clusters for each in self._units])
        strata, places = np.unique(self.sampling.stratum_of_unit[followed], return_inverse=True)
        return membership(places), 1 / (self.sampling.n_drawn[strata] - 1)

    def _contrast(self, values: Array) -> Array:
        """Multiply by K, along the second axis."""
        members, ties = self._strata
        flat = _by_unit(values)
        others = members.T @ (ties[:, None] * (members @ flat)) - (members.T @ ties)[:, None] * flat
        return values - others.reshape(values.swapaxes(0, 1).shape).swapaxes(0, 1)

    @cached_property
    def _exact(self) -> Array:
        """Orthonormal rows: the directions that a single unit determines."""
        return np.vstack([each.rows[each.adjustment == 0] for each in self._units])

    def _visible(self, directions: Array) -> Array:
        """Leave out what no residual shows. An estimate with much of that is withheld anyway."""
        within = directions[..., -len(self.truth) :, :]  # the coordinates before are those of absorbed units
        return within - self._exact.T @ (self._exact @ within)

    def standardising(self, directions: Array) -> Array:
        """Return the combinations of each test's estimates that have the identity as their true covariance."""
        vectors, triangle = np.linalg.qr(self._visible(directions))
        return np.linalg.pinv(triangle) @ inverse_roots(_turned(vectors) @ self.truth @ vectors)

    def moments(self, directions: Array, *, is_adjusted: bool) -> tuple[Array, Array]:
        """Return the mean of each test's estimated covariance, for its standardised estimates, and its df."""
        count, _, size = directions.shape
        means, df = np.empty((count, size, size)), np.empty(count)
        if not count:
            return means, df
        n_followed = sum(len(each.clusters) for each in self._units)
        for tests in in_chunks(count, n_followed * len(self.truth) * size, _CHUNK_ENTRIES):
            standardised = self._visible(directions[tests]) @ self.standardising(directions[tests])
            means[tests], df[tests] = self._moments(standardised, is_adjusted)
        return means, df

    def _moments(self, directions: Array, is_adjusted: bool) -> tuple[Array, Array]:
        """Work in arrays of tests by units by coordinates by estimates."""
        size = directions.shape[-1]
        parts = [_terms(each, directions[:, None], is_adjusted) for each in self._units]
        followed, diagonal, moves, pulls = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        left = self._contrast(np.concatenate([moves, pulls], axis=2))
        right = np.concatenate([self.truth @ moves - pulls, -moves], axis=2)
        known = np.eye(size) - followed.sum(axis=1)
        mean = known + (diagonal + _turned(left) @ right).sum(axis=1)

        scaling = inverse_roots(mean)[:, None]
        diagonal = _turned(scaling) @ diagonal @ scaling
        variance = self._variance_of_diagonal(diagonal)
        n_units, width = left.shape[1:3]
        work = n_units * width * min(n_units, width)
        if work <= _MOST_WORK and size**2 * work <= _MOST_JOINT_WORK:
            few = np.flatnonzero(variance * AMPLE_DF > size * (size + 1))
            if len(few):
                variance[few] += self._variance_of_ties(
                    diagonal[few], left[few] @ scaling[few], right[few] @ scaling[few]
                )
        with np.errstate(divide="ignore"):
            return mean, np.clip(size * (size + 1) / variance, 1, _MOST_DF)

    def _variance_of_diagonal(self, diagonal: Array) -> Array:
        """Sum tr(K D K D) over the entries of the covariance, and add that of its trace."""
        traces = np.trace(diagonal, axis1=2, axis2=3)
        entries = np.concatenate([diagonal.reshape(*traces.shape, -1), traces[..., None]], axis=2)
        members, ties = self._strata
        flat = _by_unit(entries)
        squares = members @ flat**2
        total = squares.sum(axis=0) + ties**2 @ ((members @ flat) ** 2 - squares)
        return total.reshape(len(entries), -1).sum(axis=1)

    def _variance_of_ties(self, diagonal: Array, left: Array, right: Array) -> Array:
        """Return what L R' adds. `left` holds K L."""
        own = _turned(left) @ self._contrast(right)
        total = 2 * np.einsum("ngst,ngts->n", diagonal, own)
        total += 2 * np.einsum("ngss,ngtt->n", diagonal, own)
        side_by_side = (*left.shape[:2], -1)
        total += _trace_of_square(left.reshape(side_by_side), right.reshape(side_by_side))
        by_estimate = np.ascontiguousarray(np.moveaxis(right, -1, 0))
        for one in np.ascontiguousarray(np.moveaxis(left, -1, 0)):
            total += _trace_of_square(one, by_estimate).sum(axis=0)
        return total


def _terms(units: _Units, directions: Array, is_adjusted: bool) -> tuple[Array, Array, Array, Array]:
    """Return each unit's part of the true covariance, and its D, m and f."""
    loadings, noise = units.rows @ directions, units.noise @ directions
    part = _turned(noise) @ noise
    if is_adjusted:
        adjustment = units.adjustment[..., None]
        # This is (adjustment - 1) / leverage, in a form that holds for a leverage of 0.
        growth = np.where(adjustment > 0, adjustment**2 / (adjustment + 1), -1)
        noise = noise + units.noise @ (_turned(units.rows) @ (growth * loadings))
        loadings = loadings * adjustment
    return part, _turned(noise) @ noise, _turned(units.rows) @ loadings, _turned(units.noise) @ noise


def _by_unit(values: Array) -> Array:
    """Give each unit one row, which holds its values in all tests."""
    return values.swapaxes(0, 1).reshape(values.shape[1], -1)


def _turned(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _trace_of_square(left: Array, right: Array) -> Array:
    """Return tr(L R' L R'), from the smaller of the two products that give it."""
    if left.shape[-2] < left.shape[-1]:
        product = left @ _turned(right)
    else:
        product = _turned(right) @ left
    return np.einsum("...ij,...ji->...", product, product)
