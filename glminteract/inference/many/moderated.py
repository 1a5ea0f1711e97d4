"""The uncertainty of many responses: each has its own covariance, moderated variance, df and estimability."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from glminteract.arrays import Array
from glminteract.cells.span import beyond_noise
from glminteract.diagnostics.estimability import FIXED, NOT_ESTIMABLE, OK
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.groups import Gaps
from glminteract.fitting.many.reading.genes import Catalogue
from glminteract.fitting.many.solving.batch import BatchFit
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.inference.wald import estimable_projector, wald

_NEGLIGIBLE = 1e-7  # of a function's length: a smaller part in some subspace is rounding error
_NO_VARIANCE = "the response has no residual variation to estimate a variance from"
_CONSTANT = "the response is constant"
_NO_READS = "the gene has no reads in any of the samples compared"


@dataclass(frozen=True)
class Unjudged:
    """Directions along which the estimates vary by more than the residuals show."""

    directions: Array  # orthonormal, in the coordinates of the batch
    reason: str

    def touches(self, gradients: Array) -> Array:
        along = np.linalg.norm(gradients @ self.directions, axis=1)
        return beyond_noise(along, np.linalg.norm(gradients, axis=1), _NEGLIGIBLE)


def _orthonormal(gradients: Array, root: Array, unit: Array | float) -> Array:
    """Combine gradients so that their loadings on each root are orthonormal. Dependent ones come last, as 0."""
    vectors, sizes, _ = np.linalg.svd(gradients @ root, full_matrices=False)
    sizes = np.where(sizes > _NEGLIGIBLE * unit, sizes, np.inf)
    return vectors.swapaxes(1, 2) @ gradients / sizes[..., None]


@dataclass(frozen=True, eq=False)
class Moderated(Uncertainty):
    """Moderated t and F tests. Every array has the responses last, but for `values`."""

    to_coefficients: Array  # from the coordinates of the batch
    batch: BatchFit
    variance: Array
    df: Array
    label: str
    catalogue: Catalogue
    constant: Array
    values: Array  # responses by samples
    gaps: Gaps
    unjudged: list[Unjudged]
    zeros: sparse.csr_array | None = None  # laid out as `values`; marks the counts of 0

    def with_df(self, df: float) -> "Moderated":
        return replace(self, df=np.full(len(self.variance), df))

    def response_keys(self) -> dict[str, Any]:
        return self.catalogue.keys

    def response_facts(self) -> dict[str, Array]:
        facts = {"mean": self.batch.mean, "variance": self.batch.variance, "variance_moderated": self.variance}
        return facts | self.catalogue.details

    def _in_basis(self, functions: Functions) -> Array:
        """Return the functions' gradients in the coordinates of the batch."""
        return functions.times(self.to_coefficients)

    def _loadings(self, gradients: Array) -> Array:
        """Return a root of each response's unscaled covariance of some functions, with the responses last."""
        return np.tensordot(gradients, self.batch.root, 1)

    def standardised(self, restriction: Restriction) -> Array:
        """Return each response's gradients of what a restriction adds, as uncorrelated functions of variance 1.

        They are (responses, q, r) in the coordinates of the batch, with a row of 0 for each that gaps have cost.
        """
        gradients = self._uncorrelated(restriction)
        if restriction.given is not None:
            given, root = self._uncorrelated(restriction.given), np.moveaxis(self.batch.root, 2, 0)
            overlap = (gradients @ root) @ (given @ root).swapaxes(1, 2)
            gradients = _orthonormal(gradients - overlap @ given, root, unit=1)[:, : -given.shape[1] or None]
        return gradients / np.sqrt(self.variance)[:, None, None]

    def _uncorrelated(self, restriction: Restriction) -> Array:
        gradients, root = self._in_basis(restriction.functions), np.moveaxis(self.batch.root, 2, 0)
        return _orthonormal(gradients, root, unit=np.linalg.norm(gradients @ root, axis=(1, 2))[:, None])

    def spread(self, functions: Functions) -> Array:
        if len(self.variance) > 1:
            raise GlmInteractError("Each of many responses has its own covariance. Choose one with response=.")
        return self._loadings(self._in_basis(functions))[..., 0] * np.sqrt(self.variance[0])

    def errors(self, functions: Functions) -> Errors:
        gradients, batch = self._in_basis(functions), self.batch
        loadings = self._loadings(gradients)
        error = np.sqrt(np.einsum("ikg,ikg->ig", loadings, loadings) * self.variance)
        status, reason = self._status_and_reason(error.shape)
        for unjudged in self.unjudged:
            rows = unjudged.touches(gradients)
            error[rows], reason[rows] = np.nan, unjudged.reason

        outside = np.linalg.norm(np.tensordot(gradients, batch.null, 1), axis=1)
        is_lost = beyond_noise(outside, np.linalg.norm(gradients, axis=1, keepdims=True), _NEGLIGIBLE)
        for row in np.flatnonzero(is_lost.any(axis=1)):
            lost = batch.deficient[is_lost[row]]
            status[row, lost] = NOT_ESTIMABLE
            reason[row, lost] = self.gaps.explain(gradients[[row]], self.values[lost])
        is_unread = self._compares_zeros(gradients)
        status[is_unread], reason[is_unread] = NOT_ESTIMABLE, _NO_READS
        return Errors(error, self.df, reason, status)

    def _compares_zeros(self, gradients: Array) -> Array:
        """Mark the comparisons among counts of 0 alone. Their logs per million differ only as the libraries do."""
        if self.zeros is None:
            return np.zeros((len(gradients), len(self.variance)), bool)
        by_sample = self.gaps.basis @ gradients.T
        sizes = np.abs(by_sample)
        total = sizes.sum(axis=0)
        is_comparison = np.abs(by_sample.sum(axis=0)) < _NEGLIGIBLE * total
        return np.transpose(is_comparison & (self.zeros @ sizes > (1 - _NEGLIGIBLE) * total))

    def _status_and_reason(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the status of what is estimable, and the reason that applies if it has no error."""
        status, reason = np.full(shape, OK, np.int8), np.empty(shape, dtype=object)
        reason.fill(_NO_VARIANCE)
        status[..., self.constant], reason[..., self.constant] = FIXED, _CONSTANT
        return status, reason

    def test_whole(self, restriction: Restriction) -> Joint:
        gradients, batch = self._in_basis(restriction.functions), self.batch
        values = restriction.departures.T.copy()
        loadings = np.moveaxis(self._loadings(gradients), 2, 0)
        lost = batch.deficient
        if len(lost) and len(gradients):
            loadings = np.broadcast_to(loadings, (len(values), *loadings.shape[1:])).copy()
            projector = estimable_projector(np.moveaxis(np.tensordot(gradients, batch.null, 1), 2, 0))
            loadings[lost] = projector @ loadings[lost]
            values[lost] = (projector @ values[lost, :, None])[..., 0]
        # The unit of a response's weights must not decide the rank of its test.
        size = np.sqrt(np.einsum("ijg,ijg->g", batch.root, batch.root))
        size[size == 0] = 1
        chi2, df = wald(values / size[:, None], loadings / size[:, None, None])
        return Joint(chi2 / self.variance, df, self.df)

    def test(self, restriction: Restriction) -> Joint:
        joint, gradients = super().test(restriction), self._in_basis(restriction.functions)
        status, reason = self._status_and_reason(self.variance.shape)
        for unjudged in self.unjudged:
            if unjudged.touches(gradients).any():
                joint = replace(joint, chi2=np.full(len(self.variance), np.nan))
                reason.fill(unjudged.reason)
        is_unread = self._compares_zeros(gradients).all(axis=0)
        status[is_unread], reason[is_unread] = NOT_ESTIMABLE, _NO_READS
        lost = np.flatnonzero(np.broadcast_to(joint.df == 0, status.shape))
        if len(lost):
            status[lost] = NOT_ESTIMABLE
            reason[lost] = self.gaps.explain(gradients, self.values[lost])
        return replace(joint, status=status, reason=reason)

    def take(self, places: Array) -> "Moderated":
        """Keep some of the responses."""
        return replace(
            self,
            batch=self.batch.take(places),
            variance=self.variance[places],
            df=self.df[places],
            catalogue=self.catalogue.take(places),
            constant=self.constant[places],
            values=self.values[places],
            zeros=None if self.zeros is None else self.zeros[places],
        )

    def of_response(self, response: Any) -> tuple[int, "Moderated", Array]:
        place = self.catalogue.find(response)
        return place, self.take(np.array([place])), self.values[place]
