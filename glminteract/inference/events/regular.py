"""The part of a separated estimate that comes from the rows which do have events.

An estimate moves each row's predictor by some d, and varies as the sum of d times the rows' scores. Over the regular
rows, which are neither separated nor on an edge, that sum is a linear function of the coefficients that they determine.
So the sandwich gives it a variance and df, however the rows of a cluster depend on each other.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, dense
from glminteract.cells.cells import cross
from glminteract.inference.covariance import lengths
from glminteract.inference.events.floor import FewEvents
from glminteract.inference.functions import Functions

_TRACE = 1e-6  # of a variance: a smaller part is rounding, or too small for any design effect to matter


@dataclass(frozen=True, eq=False)
class RegularParts:
    """Estimates enter as `directions`: their gradients times `root`. The slots `on_edge` are not regular."""

    wald: FewEvents
    root: Array
    on_edge: Array

    @cached_property
    def _gradients(self) -> Array:
        """Takes directions to the gradients of their regular parts."""
        fit = self.wald.fit
        cells, information = fit.problem.cells, fit.solution.slot_information().copy()
        information[self.on_edge] = 0
        columns = dense(cells.matrix(fit.rows.design.blocks))
        gradients = cross(columns @ self.root, cells.moments(information), columns)
        if not len(self.on_edge) or self.wald.blind is None:
            return gradients
        edges = dense(cells.rows(self.on_edge) @ columns)  # hold these means where they are
        whitening = dense(self.wald.whitening)
        return gradients - np.linalg.lstsq((edges @ whitening).T, (gradients @ whitening).T, rcond=None)[0].T @ edges

    @cached_property
    def _whitened(self) -> Array:
        """Takes directions to their regular parts, in coordinates of unit information."""
        return dense(self._gradients @ self.wald.whitening)

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        """Orthonormal directions as columns, and the model-based variance of the regular part of each."""
        variances, axes = np.linalg.eigh(self._whitened @ self._whitened.T)
        return axes, variances

    @property
    def _least_variance(self) -> float:
        return _TRACE * self._axes[1][-1]

    def variances(self, directions: Array) -> tuple[Array, Array]:
        """Return the model-based variances of the regular parts, and the squared lengths that move no regular row."""
        axes, variances = self._axes
        rest = directions @ axes[:, variances <= self._least_variance]
        return lengths(directions @ self._whitened) ** 2, lengths(rest) ** 2

    def of_rows(self, directions: Array) -> tuple[Array, Array]:
        """Return each regular part's design effect, which is 0 if there is no such part, and its df."""
        effects, df = np.zeros(len(directions)), np.full(len(directions), np.inf)
        variances = lengths(directions @ self._whitened) ** 2
        rows = np.flatnonzero(variances > self._least_variance * lengths(directions) ** 2)
        if len(rows):
            parts = Functions.linear(directions[rows] @ self._gradients / np.sqrt(variances[rows, None]))
            errors = self.wald.errors(replace(parts, replay=parts.at))  # as curved rows, since they are no levels
            is_withheld = np.isnan(errors.error[:, 0])  # then the clusters show at least some of the variance
            shown = np.nan_to_num(lengths(self.wald.spread(parts)))
            effects[rows] = np.where(is_withheld, shown, errors.error[:, 0]) ** 2
            df[rows] = np.where(is_withheld, np.inf, np.broadcast_to(errors.df, errors.error.shape)[:, 0])
        return effects, df

    def of_test(self, directions: Array) -> tuple[float, float]:
        """Return the same for a joint test, with Rao and Scott's second-order correction."""
        orthonormal = np.linalg.qr(directions.T)[0].T
        vectors, sizes, _ = np.linalg.svd(orthonormal @ self._whitened, full_matrices=False)
        is_kept = sizes**2 > self._least_variance
        if not is_kept.any():
            return 0.0, np.inf
        standard = (vectors[:, is_kept] / sizes[is_kept]).T @ orthonormal
        spread = np.nan_to_num(self.wald.spread(Functions.linear(standard @ self._gradients)))
        effects, df = self.of_rows(np.linalg.eigh(spread @ spread.T)[1].T @ standard)
        if not effects.any():
            return 0.0, np.inf
        with np.errstate(divide="ignore"):
            return float(effects @ effects / effects.sum()), float(effects.sum() / np.sum(effects / df))
