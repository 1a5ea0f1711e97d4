"""Fitted values and residuals of many responses, for their design checks."""

import numpy as np

from glminteract.arrays import CHUNK, Array
from glminteract.fitting.many.fit import ResponseFits


class Residuals:
    """Responses by samples, computed for a slice of the responses at a time."""

    def __init__(self, fits: ResponseFits) -> None:
        self._many, self._weights = fits, np.broadcast_to(fits.weights, fits.values.shape)
        # The design, in the coordinates of the batch.
        self._basis = fits.diagnosis.rows.matrix() @ fits.root

    def fitted(self, rows: slice) -> Array:
        return self._many.batch.coefficients[:, rows].T @ self._basis.T

    def raw(self, rows: slice) -> Array:
        return self._many.values[rows] - self.fitted(rows)

    def standardised(self, rows: slice) -> Array:
        """Divide residuals by their own standard errors, which allow for weight and leverage."""
        many, root = self._many, self._many.batch.root
        spread = np.tensordot(self._basis, root if root.shape[2] == 1 else root[..., rows], 1)
        with np.errstate(all="ignore"):
            total = 1 / self._weights[rows]
            left = total - np.einsum("ikg,ikg->gi", spread, spread)
            errors = np.sqrt(np.where(left > 1e-8 * total, left, np.nan) * many.variance[rows, None])
            errors[many.constant[rows]] = np.nan
            return self.raw(rows) / errors

    def by_sample(self) -> dict[str, Array]:
        """Return the number, the mean and the root mean square of each sample's standardised residuals."""
        sums = np.zeros((3, len(self._basis)))
        step = 8 * CHUNK // self._basis.size + 1
        for start in range(0, len(self._many.names), step):
            scores = self.standardised(slice(start, start + step))
            sums += [np.isfinite(scores).sum(axis=0), np.nansum(scores, axis=0), np.nansum(scores**2, axis=0)]
        shift, square = sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)
        return {"n": sums[0].astype(int), "shift": shift, "spread": np.sqrt(square)}
