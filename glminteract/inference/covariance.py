"""Covariances of the coefficients, each kept as a root: the covariance is ``root @ root.T``.

A root loses half as many digits as a covariance when a variable has a large offset.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from glminteract.arrays import Array, Matrix
from glminteract.diagnostics.estimability import SEPARATED
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.values.table import as_array
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.inference.wald import wald

_NEGLIGIBLE = 1e-6  # of a model-based error: a robust one this small is the rounding of residuals that cancel
_SINGULAR = 1e-9  # the least singular value of independent rows of unit length
_ROUNDED_EIGENVALUE = 1e-15  # of the largest: a smaller one is the rounding of a 0
_PRINTED = 1e-3  # a covariance copied from a paper is symmetric and semidefinite only to about three digits
NOT_CONVERGED = "the fit did not converge"


@dataclass(frozen=True, eq=False)
class Covariance(Uncertainty):
    """The delta method on one covariance, with what is needed to tell where it says nothing."""

    root: Matrix  # an operator, beside the effects of many units
    label: str
    df: float  # inf for the normal
    model_root: Matrix | None = None  # the model-based root, if this one is robust
    blind: Matrix | None = None  # directions, in model-based errors, whose variance the data do not show
    why_blind: str = "the residuals behind it cancel, as they do within one cluster, so it has no robust standard error"
    why_none: str = "no residual variation is left to estimate a standard error from"  # if the root is NaN

    @staticmethod
    def unconverged(size: int) -> "Covariance":
        """Return the covariance of `size` parameters that withholds every error, test and interval."""
        return Covariance(np.full((size, 1), np.nan), "none", np.inf, why_none=NOT_CONVERGED)

    @classmethod
    def extending(cls, covariance: "Covariance", **own_fields: Any) -> Self:
        """Make a covariance of this kind from the plain fields of another."""
        return cls(**{each.name: getattr(covariance, each.name) for each in fields(Covariance)}, **own_fields)

    def without_root(self) -> Self:
        """Return a covariance that withholds every error, for the reason `why_none`."""
        return replace(self, root=np.full((len(self.root), 1), np.nan))

    @property
    def is_robust(self) -> bool:
        return self.model_root is not None

    def spread(self, functions: Functions) -> Array:
        return functions.times(self.root)

    def with_df(self, df: float) -> "Covariance":
        return replace(self, df=df)

    def scaled(self, factor: float) -> "Covariance":
        """Return the covariance times a number."""
        return replace(self, root=self.root * np.sqrt(factor), label=f"{self.label}, times {factor:g}")

    def errors(self, functions: Functions) -> Errors:
        error = lengths(self.spread(functions))
        reason = np.array([self.why_blind, self.why_none], dtype=object)[np.isnan(error).astype(np.intp)]
        if self.is_robust or self.blind is not None:
            error[self._is_blind(functions, error)] = np.nan
        return Errors(error[:, None], self.df, reason[:, None])

    def _is_blind(self, functions: Functions, error: Array) -> Array:
        """Mark the functions whose standard error would rest on nothing."""
        return (error < _NEGLIGIBLE * self._model_errors(functions)) | self.touches_blind(functions)

    def touches_blind(self, functions: Functions) -> Array:
        """Mark the functions that move along a direction whose variance the data do not show."""
        if self.blind is None:
            return np.zeros(len(functions), bool)
        return lengths(functions.times(self.blind)) > _NEGLIGIBLE * self._model_errors(functions)

    def _model_errors(self, functions: Functions) -> Array:
        return lengths(functions.times(self.root if self.model_root is None else self.model_root))

    def why_untestable(self, functions: Functions) -> str:
        """Say why some combination of the functions has no standard error, if one has none."""
        if np.isnan(self.spread(functions)).any():
            return self.why_none
        if self.touches_blind(functions).any():
            return self.why_blind
        return ""

    def test_whole(self, restriction: Restriction) -> Joint:
        size = len(restriction.functions)
        if restriction.separated:
            reason = f"{restriction.separated}, so a Wald test is not valid"
            if not self.is_robust:
                reason += "; use the likelihood-ratio test"
            return Joint.withheld(size, self.df, reason, SEPARATED)
        reason = self.why_untestable(restriction.functions)
        if reason:
            return Joint.withheld(size, self.df, reason)
        return self.wald_test(restriction)

    def wald_test(self, restriction: Restriction) -> Joint:
        """Return the plain Wald test of a restriction whose every part has a standard error."""
        functions, size = restriction.functions, len(restriction.functions)
        spread = self.spread(functions)
        # In units of the model-based errors, a robust covariance that lacks a direction is plainly singular.
        units = self._model_errors(functions)
        tolerance = _NEGLIGIBLE if self.is_robust else _SINGULAR
        units = np.where(units > 0, units, 1)[:, None]
        chi2, rank = wald((restriction.departures / units).T, (spread / units)[None], tolerance)
        if rank[0] < size:
            return Joint.withheld(size, self.df, self._why_singular(rank[0], size))
        return Joint(chi2, np.array([size]), self.df)

    def _why_singular(self, rank: int, size: int) -> str:
        return f"the covariance holds the variance of only {rank} of its {size} df, so they have no joint test"


def added_part(restriction: Restriction, root: Array) -> Restriction:
    """Return what a restriction adds to its given part: the combinations that are uncorrelated with that part.

    `root` is that of a model-based covariance, so that the hypothesis does not depend on the residuals.
    """
    given = restriction.given
    if given is None or restriction.separated:
        return restriction
    vectors, triangle = np.linalg.qr(restriction.functions.times(root).T)
    assumed = vectors.T @ given.functions.times(root).T
    complement = linalg.qr(assumed)[0][:, assumed.shape[1] :]
    weights = linalg.solve_triangular(triangle, complement).T
    null = weights @ np.broadcast_to(restriction.null, len(restriction.functions))
    return Restriction(restriction.functions.combined(weights), weights @ restriction.departures, null=null)


def lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def inverse_roots(covariances: Array) -> Array:
    """Return, for each of a stack of covariances, combinations that have the identity as theirs, or else 0."""
    values, vectors = np.linalg.eigh(covariances)
    return vectors / np.sqrt(np.where(values > 0, values, np.inf))[..., None, :]


def square_root(covariance: Array) -> Array:
    """Factor a symmetric matrix, whatever the units of its rows. Negative eigenvalues count as zero."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0))
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    kept = values > _ROUNDED_EIGENVALUE * values.max(initial=0)
    return vectors[:, kept] * np.sqrt(values[kept]) * scale[:, None]


def read_covariance(matrix: Any, names: list[str]) -> Array:
    """Return the root of a covariance that the user gave, by its labels or in the order of `names`."""
    labels = list(getattr(matrix, "columns", ()))
    if set(labels) & set(names) and np.shape(matrix) == (len(labels),) * 2:
        rows = labels  # rows without labels are in the order of the columns
        if isinstance(matrix, pd.DataFrame) and matrix.index.dtype.kind != "i":
            rows = list(matrix.index)
        matrix = pd.DataFrame(np.asarray(matrix), rows, labels)
    if isinstance(matrix, pd.DataFrame) and matrix.index.dtype.kind != "i":
        absent = [name for name in names if name not in matrix.index or name not in matrix.columns]
        if absent:
            raise GlmInteractError(
                f"cov has no row and column for {listing(map(repr, absent))}. Label it by the coefficients' names."
            )
        matrix = matrix.loc[names, names]
    values = as_array(matrix, "cov")
    if values.shape != (len(names),) * 2 or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise GlmInteractError(
            f"cov must be a {len(names)} by {len(names)} matrix of finite numbers, one row per coefficient."
        )
    root = square_root(values.astype(float))
    scale = np.sqrt(np.abs(np.diag(values)))
    if (np.abs(root @ root.T - values) > _PRINTED * np.outer(scale, scale)).any():
        raise GlmInteractError("cov is not a covariance: it must be symmetric and positive semidefinite.")
    return root
