"""A sample arranged for the solver: a response, a weight and an offset for each slot.

Rows that share a linear predictor have the likelihood of their weighted mean, with the sum of their weights. So a
design of factors alone is fitted on its merged rows. Offsets prevent that, except that of a Poisson rate: a count
y with exposure t is the rate y / t with weight t.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis
from glminteract.cells.cells import Cells
from glminteract.cells.triangles import solve_cholesky
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import TINY, Family
from glminteract.formula.rows import Rows

# A response on a bound that the link can reach moves this share of the way to the mean. That barrier keeps the
# maximum inside the link's range, by less than any printed digit and by far more than rounding.
_BARRIER = 1e-9
_WIDEST_LOG_EXPOSURE = 20  # exposures that differ by more would, as weights, cost half the digits of the sums
_PRIOR_ROWS = 0.1  # of the heaviest slot's weight: what a cell's mean gains from the centre, for a first guess


@dataclass(frozen=True)
class Problem:
    """A sample, moved into slots."""

    cells: Cells
    family: Family
    y: Array
    weights: Array
    offset: Array | None
    folded: Array | None = None  # the part of each row's offset that went into the weights
    sides: Array | None = None  # for a slot that is set aside as separated, the sign of its limit; otherwise 0

    @classmethod
    def of(cls, rows: Rows, family: Family, sample: Sample) -> "Problem":
        y, weights, offset = sample.y, sample.weights, sample.offset
        for bound in family.finite_bounds:
            inside = y.mean() if (y != bound).any() else 0.5
            y = np.where(y == bound, bound + _BARRIER * (inside - bound), y)
        cells = Cells(rows, weights, collapse=can_merge(family, offset))
        if not cells.is_collapsed:
            if offset is not None:
                offset = cells.pick(offset)
            return cls(cells, family, cells.pick(y), cells.weights, offset)
        totals = cells.total(_weighted(y, weights))
        slot_weights, folded = cells.weights, None
        if offset is not None:
            folded, offset = offset - offset.max(), np.full(len(totals), offset.max())
            slot_weights = cells.total(_weighted(np.exp(folded), weights))
        means = totals / np.where(slot_weights > 0, slot_weights, 1)
        return cls(cells, family, means, slot_weights, offset, folded)

    def without(self, separated: Array) -> "Problem":
        """Set more slots aside."""
        sides = separated if self.sides is None else self.sides + separated
        return replace(self, weights=self.weights * (sides == 0), sides=sides)

    def predictor(self, matrix: Matrix, coefficients: Array) -> Array:
        return self.with_offset(self.cells.times(matrix @ coefficients))

    def with_offset(self, eta: Array, slots: slice = slice(None)) -> Array:
        """Complete the linear predictor of a run of slots, in place."""
        if self.offset is not None:
            eta += self.offset[slots]
        if self.sides is not None:  # any value in range will do for a separated slot, or a copy that pads
            eta[self.weights[slots] == 0] = self._harmless
        return eta

    @cached_property
    def _harmless(self) -> Array:
        return self.family.link(np.array(0.5))

    def project(self, basis: Basis, eta: Array) -> Array:
        """Return the coefficients that come closest to a linear predictor."""
        if self.offset is not None:
            eta = eta - self.offset
        return solve_cholesky(basis.cholesky, basis.working.T @ self.cells.sums(self.weights * eta))

    def deviance(self, eta: Array) -> float:
        """Return the deviance, up to a constant that all models of one problem share."""
        return self.family.deviance(eta, self.y, self.weights)

    @cached_property
    def lightest(self) -> float:
        """A bound on the least weight of any slot that has one."""
        if not self.cells.is_weighted and self.folded is None:
            return 1.0
        return float(self.weights[self.weights > 0].min(initial=np.inf))

    @cached_property
    def _cell_sums(self) -> tuple[Array, Array]:
        """The weight, which separation may leave 0, and the weighted response in each cell of the intercept's part."""
        return self.cells.anchor.totals(self.weights), self.cells.anchor.totals(self.weights * self.y)

    @cached_property
    def centre(self) -> float:
        """The overall mean, moved inside the link's range."""
        weight, total = (float(sums.sum()) for sums in self._cell_sums)
        if self.family.kind == "gaussian":
            if total > 0 or self.family.link.name == "identity":
                return total / weight
            return float(np.abs(self.y).mean())
        low, high = self.family.bounds
        if weight > 0 and any(abs(total / weight - bound) < _BARRIER for bound in self.family.finite_bounds):
            return 0.5  # every response is on the bound, and the barrier moved it toward this
        if weight > 0 and low < total / weight < high:
            return total / weight
        return (total + 0.25) / (weight + 0.5)  # as if half a row more lay at 0.5

    @cached_property
    def _cell_means(self) -> Array:
        """Each cell's mean, kept off the bounds by shrinking it toward the centre."""
        weights, totals = self._cell_sums
        prior = _PRIOR_ROWS * (self.weights.max() or 1)
        shrunk = (totals + prior * self.centre) / (weights + prior)
        if self.family.kind == "gaussian":
            return shrunk
        # A mean that is well inside its range stays exact, so that a saturated model starts at its maximum.
        return np.clip(totals / np.maximum(weights, TINY), shrunk / 2, (shrunk + self.family.bounds[1]) / 2)

    @cached_property
    def energy(self) -> float:
        """The deviance that a change in all means by their own size would make: the unit of convergence."""
        if self.family.kind == "gaussian":
            return float((self.weights * self.y) @ self.y)
        means = self._cell_means
        sizes = np.minimum(means, self.family.bounds[1] - means)
        return float(self._cell_sums[0] @ (sizes * (sizes / self.family.variance(means))))

    def first_guess(self) -> Array:
        """Return the working response around each cell's mean."""
        if self.family.link.name == "identity" and self.offset is None:  # then it is the same around any mean
            return self.y
        part, means = self.cells.anchor, self._cell_means
        with np.errstate(all="ignore"):
            eta = self.family.link(means)
            slope = self.family.link.inverse(eta)[1]
            guess = part.spread(1 / slope)
            guess *= self.y
            guess += part.spread(eta - means / slope)
        if self.offset is not None:  # a cell's mean already holds its average offset
            average = part.totals(self.weights * self.offset) / np.maximum(self._cell_sums[0], TINY)
            guess += self.offset - part.spread(average)
        return guess


def can_merge(family: Family, offset: Array | None) -> bool:
    """Tell whether the rows of a cell may share one slot, in spite of any offsets."""
    if offset is None:
        return True
    return (family.kind, family.link.name) == ("poisson", "log") and bool(np.ptp(offset) < _WIDEST_LOG_EXPOSURE)


def _weighted(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights
