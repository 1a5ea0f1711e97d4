"""A sample arranged for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis, solve_cholesky
from glminteract.cells.cells import Cells
from glminteract.fitting.families import Family
from glminteract.fitting.sample import Sample
from glminteract.formula.rows import Rows


@dataclass(frozen=True)
class Problem:
    """A sample, moved into the slots of a cells."""

    cells: Cells
    family: Family
    y: Array
    weights: Array
    offset: Array | None
    folded: Array | None = None  # the part of each row's offset that went into the weights
    sides: Array | None = None  # marks the slots that are set aside as separated

    @classmethod
    def of(cls, rows: Rows, family: Family, sample: Sample) -> "Problem":
        y, weights, offset = sample.y, sample.weights, sample.offset
        for bound in family.finite_bounds:  # a barrier, which keeps the maximum just inside the link's range
            y = np.where(y == bound, bound + 1e-9 * (y.mean() - bound), y)
        # An exposure is a weight on a Poisson rate, so such rows can still be merged by cell.
        is_rate = (family.kind, family.link.name) == ("poisson", "log")
        cells = Cells(rows, weights, collapse=offset is None or (is_rate and bool(np.ptp(offset) < 20)))
        if not cells.is_collapsed:
            offset = None if offset is None else cells.pick(offset)
            return cls(cells, family, cells.pick(y), cells.weights, offset)
        totals, exposure, folded = cells.total(y if weights is None else y * weights), cells.weights, None
        if offset is not None:
            folded, offset = offset - offset.max(), np.full(len(totals), offset.max())
            exposure = cells.total(np.exp(folded) * (1 if weights is None else weights))
        return cls(cells, family, totals / np.where(exposure > 0, exposure, 1), exposure, offset, folded)

    def without(self, separated: Array) -> "Problem":
        """Set more slots aside."""
        sides = separated if self.sides is None else self.sides + separated
        return replace(self, weights=self.weights * (sides == 0), sides=sides)

    def predictor(self, matrix: Matrix, coefficients: Array) -> Array:
        eta = self.cells.times(matrix @ coefficients)
        if self.offset is not None:
            eta += self.offset
        if self.sides is not None:  # any value in range will do for a slot without weight
            eta[self.sides != 0] = self.family.link(np.array(0.5))
        return eta

    def project(self, basis: Basis, eta: Array) -> Array:
        """Return the coefficients that come closest to a linear predictor."""
        target = self.weights * (eta if self.offset is None else eta - self.offset)
        return solve_cholesky(basis.cholesky, basis.working.T @ self.cells.sums(target))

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
        return self.cells.panels.totals(self.weights), self.cells.panels.totals(self.weights * self.y)

    @cached_property
    def centre(self) -> float:
        """The overall mean, moved inside the link's range."""
        weight, total = (float(sums.sum()) for sums in self._cell_sums)
        if self.family.kind == "gaussian":
            is_allowed = total > 0 or self.family.link.name == "identity"
            return total / weight if is_allowed else float(np.abs(self.y).mean())
        is_inside = total > 0 and (total < weight or self.family.kind != "binomial")
        return total / weight if is_inside else (total + 0.25) / (weight + 0.5)

    @cached_property
    def _cell_means(self) -> Array:
        """Each cell's mean, kept off the bounds by shrinking it toward the centre."""
        (weights, totals), prior = self._cell_sums, 0.1 * (self.weights.max() or 1)
        shrunk = (totals + prior * self.centre) / (weights + prior)
        if self.family.kind == "gaussian":
            return shrunk
        # A mean that is well inside its range stays exact, so that a saturated model starts at its maximum.
        return np.clip(totals / np.maximum(weights, 1e-300), shrunk / 2, (shrunk + self.family.bounds[1]) / 2)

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
        cells, means = self.cells.panels, self._cell_means
        with np.errstate(all="ignore"):
            eta = self.family.link(means)
            slope = self.family.link.inverse(eta)[1]
            guess = cells.spread(1 / slope)
            guess *= self.y
            guess += cells.spread(eta - means / slope)
        if self.offset is not None:  # a cell's mean already holds its average offset
            average = cells.totals(self.weights * self.offset) / np.maximum(self._cell_sums[0], 1e-300)
            guess += self.offset - cells.spread(average)
        return guess
