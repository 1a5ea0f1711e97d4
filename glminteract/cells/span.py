"""The one test of estimability.

Some rows split the coefficients' space in two. Along `root` they give columns of unit length, so a function's
*length* there is its unscaled standard error. Along `null` they give columns of zeros, to within `noise`.

A function is estimable if it has no null component. But a component is never exactly zero in floating point, so
ask what it could be: if a null column were really as long as its noise, the component would add component / noise
to the standard error. While that is below the function's length, it is rounding. The rule depends on neither
units, offsets nor coding.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense, exact_product

_N_NULL_PROBES, _N_ROOT_PROBES = 2, 3  # enough that all of one kind are not small together by chance
_NO_NOISE = 1e-100  # stands in for that of a column of exact zeros, so that it can be divided by


def beyond_noise(components: Array, lengths: Array, noise: Array | float) -> Array:
    """Mark the null components that rounding cannot explain, in functions of these lengths."""
    return np.abs(components) > noise * lengths


@dataclass(frozen=True)
class Span:
    """What some rows determine: `root` maps to orthonormal columns, and `null` to columns of zeros."""

    root: Matrix
    null: Matrix
    noise: Array  # how long each null column may be

    def with_null(self, null: Array, noise: Array) -> "Span":
        """Leave more directions undetermined."""
        return Span(self.root, np.hstack([self.null, null]), np.append(self.noise, noise))

    def outside(self, rows: Matrix, precision: float = 0.0) -> Array:
        """Return the rows' null components, with exact zeros for those that are estimable.

        `precision` is the relative error of the rows themselves, as when they come from differences.
        """
        if sparse.issparse(self.null):
            rows = dense(rows)
        components = exact_product(rows, self.null)
        suspects = np.flatnonzero(components.any(axis=1))
        if len(suspects):
            rows, sizes = rows[suspects], np.abs(components[suspects])
            if precision:
                sizes = np.maximum(sizes - precision * dense(abs(rows) @ abs(self.null)), 0)
            lengths = np.linalg.norm(dense(rows @ self.root), axis=1, keepdims=True)
            components[suspects] *= beyond_noise(sizes, lengths, self.noise)
        return components

    @cached_property
    def probes(self) -> Array:
        """Random mixtures of the null columns, in units of their noise, and then of the root's.

        A point's products with them estimate its null component and its length, whatever the size of the design.
        """
        rng = np.random.default_rng(0)
        n_null = len(self.noise)
        null = self.null @ (rng.normal(size=(n_null, _N_NULL_PROBES)) / np.maximum(self.noise, _NO_NOISE)[:, None])
        root = self.root @ rng.normal(size=(self.root.shape[1], _N_ROOT_PROBES)) * np.sqrt(n_null)
        return np.column_stack([null, root]).T

    @staticmethod
    def probed_length(probed: list[Array]) -> Array:
        """Estimate points' lengths from their products with the probes, generously enough for all null columns."""
        return np.sqrt(sum(values**2 for values in probed[_N_NULL_PROBES:]))

    @staticmethod
    def is_outside(probed: list[Array], noise: float = 1.0) -> Array:
        """Tell which points are not estimable, from their products with the probes. `noise` multiplies the span's."""
        component = np.sqrt(sum(values**2 for values in probed[:_N_NULL_PROBES]))
        return beyond_noise(component, Span.probed_length(probed), noise)
