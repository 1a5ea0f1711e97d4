"""The error that an average over a survey's rows has, because those rows are a sample too.

A weighted average of some g over the rows misses the population's even at the true coefficients. To first order it
misses by the sum of w (g - average) / sum(w) over the rows (Graubard and Korn 1999). So each average has one more
unknown, whose estimate is 0 and whose score in a sampling unit is that unit's part of this sum. Any function of the
averages has a gradient in these unknowns, as it has in the coefficients: its `loadings`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense, per_total
from glminteract.fitting.data.sampling import Sampling
from glminteract.inference.strata import about_strata, covariance_of_sums, membership, root_and_inverse

_CANCELLED = 1e-6  # of the errors that a row weighs together: less is what rounding leaves of terms that cancel
_ALONE = 1 - 1e-7  # a unit with this share of a group's weight is all of it
_SLIGHT_BIAS = 1.02  # a variance that needs a smaller factor is left as it is
_FEW_UNITS, _UNITS_AN_AVERAGE = 200, 4  # with no more units than either, their scores serve as a root


@dataclass(frozen=True)
class Portions:
    """The parts of the groups that lie in single units, in the order of the units. Only those with rows are listed."""

    unit: Array
    group: Array
    shares: Array  # of the group's weight
    squares: Array  # the sums of squared weights
    shape: tuple[int, int]  # units by groups

    def by_group(self, values: Array) -> Array:
        """Sum the portions' values."""
        return np.bincount(self.group, values, self.shape[1])

    def by_unit(self, values: Array) -> Matrix:
        """Turn values in settings by portions into a matrix of units by averages, whose groups vary fastest."""
        (n_units, n_groups), n_settings = self.shape, len(values)
        if n_groups == 1 and len(self.unit) == n_units:
            return values.T
        columns = np.add.outer(self.group, n_groups * np.arange(n_settings), dtype=np.int32)
        starts = np.append(0, np.cumsum(np.bincount(self.unit, minlength=n_units) * n_settings)).astype(np.int32)
        return sparse.csr_array((values.T.ravel(), columns.ravel(), starts), (n_units, n_settings * n_groups))


@dataclass(frozen=True, eq=False)
class Sampled:
    """How some functions depend on the rows that were drawn. A group is the rows that some averages share."""

    loadings: Matrix  # functions by averages
    scores: Matrix  # units by the averages that were evaluated
    inverse: Array | None  # of those averages' root; None if that is their scores `about_strata`
    root: Array  # of the averages' covariance
    corrections: Array  # for each average, the factor on its error that allows for units with much of its weight
    members: Matrix  # marks each average's group
    overlap: Matrix  # of the groups' shares in the units; for one group it is 1 / df
    unseen: Matrix  # stands in for the root of the averages over a single unit, whose scores are 0
    _shared: dict[int, tuple[Matrix, Array]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, scores: Array, portions: Portions, sampling: Sampling, source: Array) -> "Sampled":
        """Take the scores in settings by portions. `source` holds each average's column in `Portions.by_unit`."""
        (n_units, n_groups), n_settings = portions.shape, len(scores)
        squares = np.array([portions.by_group(own**2) for own in scores])
        matrix, inverse = portions.by_unit(scores), None
        if n_units <= max(_FEW_UNITS, _UNITS_AN_AVERAGE * squares.size):
            root = about_strata(dense(matrix), sampling).T
        else:
            root, inverse = root_and_inverse(covariance_of_sums(matrix, matrix, sampling), np.sqrt(squares.ravel()))
        root[np.square(root).sum(axis=1) <= _CANCELLED**2 * squares.ravel()] = 0  # the strata fix these averages

        # A single unit's rows would vary as those of the other groups do, or else in every way.
        is_alone = portions.by_group(portions.shares > _ALONE) > 0
        elsewhere = np.eye(n_settings)
        if is_alone.any() and not is_alone.all():
            elsewhere = np.transpose(np.linalg.qr(root.reshape(n_settings, -1).T, mode="r"))
        unseen = sparse.csr_array(sparse.kron(elsewhere, sparse.eye_array(n_groups, format="csr")[:, is_alone]))

        portions = replace(portions, shares=np.where(is_alone[portions.group], 0, portions.shares))
        bias, overlap = _bias_and_overlap(portions)
        corrections = _corrections(scores, portions, squares * bias, sampling).ravel()
        loadings = sparse.eye_array(len(source), format="csr")
        members = sparse.csr_array(membership(source % n_groups).T)
        return cls(loadings, matrix, inverse, root[source], corrections[source], members, overlap, unseen[source])

    def shared(self, totals: Matrix, sampling: Sampling) -> Array:
        """Return the covariances of the columns of `root` with the sums of other totals. Those last given are kept."""
        if id(totals) not in self._shared:
            self._shared.clear()
            self._shared[id(totals)] = totals, self.inverse @ covariance_of_sums(self.scores, totals, sampling)
        return self._shared[id(totals)][1]

    def combined(self, weights: Matrix) -> "Sampled":
        """Return the same for weighted sums of the functions."""
        return replace(self, loadings=sparse.csr_array(weights) @ self.loadings)

    def _weighed(self, root: Matrix) -> Array:
        """Weigh rows for the averages into rows for the functions, with exact zeros where they cancel."""
        weighed = dense(self.loadings @ root)
        rounding = _CANCELLED * (abs(self.loadings) @ np.sqrt((root * root).sum(axis=1)))
        return weighed * (np.linalg.norm(weighed, axis=1) > rounding)[:, None]

    @cached_property
    def spread(self) -> Array:
        """A root of the functions' covariance, if the coefficients were known."""
        return self._weighed(self.root)

    @property
    def is_unseen(self) -> Array:
        """Mark the functions that depend on the covariates in a group with a single unit."""
        return np.asarray(self._weighed(self.unseen).any(axis=1))

    def correction_and_df(self) -> tuple[Array, Array]:
        """Return each function's factor on its error and its df, from the parts that the averages have in it."""
        parts = (self.loadings * self.loadings) @ sparse.diags_array(np.square(self.root).sum(axis=1))
        totals = parts.sum(axis=1)
        parts = sparse.diags_array(per_total(np.ones(len(totals)), totals)) @ parts
        by_group = parts @ self.members
        inverse_df = (by_group * (by_group @ self.overlap)).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.sqrt(parts @ self.corrections**2), np.maximum(1 / inverse_df, 1)

    def beside(self, coordinates: Array) -> Array:
        """Add to the functions' coordinates in the coefficients those in which their groups' rows set them apart.

        Averages over the same rows need none: whatever cancels from their coefficients cancels from their rows.
        """
        spread = self.spread
        if self.members.shape[1] == 1 or not spread.any() or not coordinates.any():
            return coordinates
        return np.hstack([coordinates, spread * np.abs(coordinates).max() / np.abs(spread).max()])


def _corrections(scores: Array, portions: Portions, biased: Array, sampling: Sampling) -> Array:
    """Return each average's error under CR2, freed of its bias, over the classical one.

    `biased` holds each average's sum of squared scores, times that bias.
    """
    n_units, growth = sampling.n_drawn.sum(), 1 / (1 - portions.shares)
    adjusted = np.array([portions.by_group(own**2 * growth) for own in scores])
    factors = per_total(adjusted, biased * n_units / (n_units - 1))
    return np.sqrt(np.where(factors > _SLIGHT_BIAS, factors, 1))


def _bias_and_overlap(portions: Portions) -> tuple[Array, Matrix]:
    """Return the mean of each group's CR2 variance over the true one, and the products of its units' parts in it.

    This is `surveys.working_model` for a mean, without strata. A unit's leverage is its share s of the weight. If the
    rows were independent, it would have a share q of the variance, and two units' scores the covariance s(s - q) - qs.
    """
    total, s = portions.by_group, portions.shares
    q, growth = per_total(portions.squares, total(portions.squares)[portions.group]), 1 / (1 - s)
    with_itself = s * (s - 2 * q) * growth
    parts = q * growth + with_itself
    ss, sq, qq = total(s * s * growth), total(s * q * growth), total(q * q * growth)
    ties = ss**2 - 4 * ss * sq + 2 * ss * qq + 2 * sq**2 - total(with_itself**2)  # the squared covariances of all pairs
    bias, own = total(parts), total(parts**2)
    parts *= np.sqrt(per_total(own + ties, own * bias**2))[portions.group]  # so that their squares add up to 1 / df
    by_unit = portions.by_unit(parts[None])
    return bias, sparse.csr_array(by_unit.T @ by_unit)
