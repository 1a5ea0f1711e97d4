"""Fitted values and residuals of many responses, and what they say about each sample."""

import numpy as np
from scipy import linalg

from glminteract.arrays import CHUNK, Array
from glminteract.fitting.many.fit import ResponseFits

_FITTED_EXACTLY = 1e-8  # a residual with less than this share of its observation's variance is rounding error


class Residuals:
    """Responses by samples, computed for some of the responses at a time."""

    def __init__(self, fits: ResponseFits) -> None:
        self._fits, self._basis, self._values = fits, fits.study.basis, fits.study.values
        weights = fits.weighting.weights
        self._weights = np.broadcast_to(1.0 if weights is None else weights, self._values.shape)
        # With blocks, a sample alone in its cell has a residual, but only as an echo of its block's others.
        self._is_alone = 1 - np.sum(self._basis**2, axis=1) <= _FITTED_EXACTLY

    def fitted(self, rows: Array | slice) -> Array:
        return self._fits.batch.coefficients[:, rows].T @ self._basis.T

    def raw(self, rows: Array | slice) -> Array:
        return self._values[rows] - self.fitted(rows)

    def standardised(self, rows: Array | slice) -> Array:
        """Divide residuals by their own standard errors, which allow for weight and leverage."""
        root = self._fits.batch.root
        if root.shape[2] > 1:
            root = root[..., rows]
        spread = np.tensordot(self._basis, root, 1)
        with np.errstate(all="ignore"):
            total = 1 / self._weights[rows]
            left = total - np.einsum("ikg,ikg->gi", spread, spread)
            left[(left <= _FITTED_EXACTLY * total) | self._is_alone] = np.nan
            errors = np.sqrt(left * self._fits.variance[rows, None])
            errors[self._fits.constant[rows]] = np.nan
            return self.raw(rows) / errors

    def by_sample(self) -> dict[str, Array]:
        """Return the number, the mean and the root mean square of each sample's standardised residuals."""
        count, total, squares = np.zeros((3, len(self._basis)))
        step = 8 * CHUNK // self._basis.size + 1
        for start in range(0, len(self._values), step):
            scores = self.standardised(slice(start, start + step))
            count += np.isfinite(scores).sum(axis=0)
            total += np.nansum(scores, axis=0)
            squares += np.nansum(scores**2, axis=0)
        divisor = np.where(count > 0, count, np.nan)
        return {"n": count.astype(int), "shift": total / divisor, "spread": np.sqrt(squares / divisor)}


def principal_components(values: Array, most: int) -> tuple[Array, Array, int]:
    """Place the samples by the responses that vary most, among those with the fewest gaps.

    Return two coordinates for each sample, each one's share of the variance, and the number of responses used.
    Distances are root mean square differences, in the responses' units.
    """
    n_observed = np.count_nonzero(~np.isnan(values), axis=1)
    means = np.nansum(values, axis=1) / np.maximum(n_observed, 1)
    centred = np.nan_to_num(values - means[:, None], copy=False)  # a gap counts as the response's mean
    squares = np.einsum("gn,gn->g", centred, centred)
    chosen = np.lexsort([-squares, -n_observed, squares == 0])[:most]
    directions, sizes, _ = linalg.svd(centred[chosen].T, full_matrices=False)

    places, shares = np.zeros((len(directions), 2)), np.zeros(2)
    for number, size in enumerate(sizes[sizes > 0][:2]):
        place = directions[:, number] * size / np.sqrt(len(chosen))
        places[:, number] = place * np.sign(place[np.abs(place).argmax()])  # a direction's sign is arbitrary
        shares[number] = size**2 / np.sum(sizes**2)
    return places, shares, len(chosen)
