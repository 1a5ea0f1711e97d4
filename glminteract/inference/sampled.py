"""The error that an average over a survey's rows has, because those rows are a sample too.

A weighted average of some g over the rows misses the population's even at the true coefficients. To first order it
misses by the sum of w (g - average) / sum(w) over the rows (Graubard and Korn 1999). So each average has one more
unknown, whose estimate is 0 and whose score in a sampling unit is that unit's part of this sum. Any function of the
averages has a gradient in these unknowns, as it has in the coefficients: its `loadings`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.fitting.data.sampling import Sampling

_NO_DIRECTION = 1e-9  # a singular value of columns of length 1 that is only their rounding
_CANCELLED = 1e-6  # of the errors that a row weighs together: less is what rounding leaves of terms that cancel
_ALONE = 1 - 1e-7  # a unit with this share of a group's weight is all of it
_SLIGHT_BIAS = 1.02  # a variance that needs a smaller factor is left as it is


def membership(groups: Array) -> Matrix:
    """Return the matrix that sums things into their groups, such as units into their strata."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def about_strata(totals: Array, sampling: Sampling) -> Array:
    """Turn the units' totals into rows whose cross-product is the design-based covariance of their sum.

    One more row for each stratum stands for its units that have no rows in the fit, and so have totals of zero.
    """
    strata, drawn = sampling.stratum_of_unit, sampling.n_drawn
    means = (membership(strata) @ totals) / drawn[:, None]
    factors = np.sqrt(drawn / (drawn - 1))
    present = (totals - means[strata]) * factors[strata, None]
    absent = means * (factors * np.sqrt(drawn - np.bincount(strata)))[:, None]
    return np.vstack([present, absent])


@dataclass(frozen=True, eq=False)
class Sampled:
    """How some functions depend on the rows that were drawn. A group is the rows that some averages share."""

    loadings: Matrix  # functions by averages
    basis: Array  # orthonormal columns that span the scores `about_strata`
    root: Array  # of the averages' covariance, in that basis
    corrections: Array  # for each average, the factor on its error that allows for units with much of its weight
    members: Matrix  # marks each average's group
    overlap: Array  # of the groups' shares in the units; for one group it is 1 / df
    unseen: Matrix  # stands in for the root of the averages over a single unit, whose scores are 0

    @classmethod
    def of(cls, scores: Array, shares: Array, squares: Array, sampling: Sampling) -> "Sampled":
        """Take the scores in settings by groups by units. The groups vary fastest among the averages.

        `shares` holds each group's shares of weight in the units, and `squares` its sums of squared weights.
        """
        n_settings, n_groups, n_units = scores.shape
        centred = about_strata(scores.reshape(-1, n_units).T, sampling)
        errors = np.sqrt(np.einsum("ua,ua->a", centred, centred))
        centred /= np.where(errors > 0, errors, 1)
        basis, sizes, turn = np.linalg.svd(centred, full_matrices=False)
        kept = sizes > _NO_DIRECTION
        root = errors[:, None] * turn[kept].T * sizes[kept]

        # A single unit's rows would vary as those of the other groups do, or else in every way.
        is_alone = shares.max(axis=1) > _ALONE
        elsewhere = np.transpose(np.linalg.qr(root.reshape(n_settings, -1).T, mode="r"))
        if is_alone.all():
            elsewhere = np.eye(n_settings)
        unseen = sparse.csr_array(sparse.kron(elsewhere, sparse.eye_array(n_groups, format="csr")[:, is_alone]))

        shares = np.where(is_alone[:, None], 0, shares)
        bias, overlap = _bias_and_overlap(shares, squares)
        corrections = _corrections(scores, shares, bias, sampling).ravel()
        loadings = sparse.eye_array(len(root), format="csr")
        members = sparse.csr_array(membership(np.tile(np.arange(n_groups), n_settings)).T)
        return cls(loadings, basis[:, kept], root, corrections, members, overlap, unseen)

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
        parts = sparse.diags_array(_ratio(np.ones(len(totals)), totals)) @ parts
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


def _corrections(scores: Array, shares: Array, bias: Array, sampling: Sampling) -> Array:
    """Return each average's error under CR2, freed of its `bias`, over the classical one."""
    n_units = sampling.n_drawn.sum()
    classical = np.einsum("sgu,sgu->sg", scores, scores) * n_units / (n_units - 1)
    factors = _ratio(np.einsum("sgu,sgu,gu->sg", scores, scores, 1 / (1 - shares)), classical * bias)
    return np.sqrt(np.where(factors > _SLIGHT_BIAS, factors, 1))


def _bias_and_overlap(shares: Array, squares: Array) -> tuple[Array, Array]:
    """Return the mean of each group's CR2 variance over the true one, and the products of its units' parts in it.

    This is `surveys.working_model` for a mean, without strata. A unit's leverage is its share s of the weight. If the
    rows were independent, it would have a share q of the variance, and two units' scores the covariance s(s - q) - qs.
    """
    variances = _ratio(squares, squares.sum(axis=1, keepdims=True))
    adjustment = 1 / np.sqrt(1 - shares)
    left = np.stack([shares, variances], axis=1) * adjustment[:, None]
    right = np.stack([shares - variances, -shares], axis=1) * adjustment[:, None]
    with_itself = (left * right).sum(axis=1)
    parts = variances * adjustment**2 + with_itself
    ties = np.einsum("gab,gab->g", left @ left.swapaxes(1, 2), right @ right.swapaxes(1, 2))
    ties -= np.square(with_itself).sum(axis=1)
    bias, own = parts.sum(axis=1), np.square(parts).sum(axis=1)
    parts *= np.sqrt(_ratio(own + ties, own * bias**2))[:, None]  # so that their squares add up to 1 / df
    return bias, parts @ parts.T


def _ratio(parts: Array, wholes: Array) -> Array:
    """Divide, where nothing over nothing is nothing."""
    return parts / np.where(wholes > 0, wholes, 1)
