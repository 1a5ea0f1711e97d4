"""The uncertainty of many responses: each has its own covariance, moderated variance, df and estimability."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import FIXED, NOT_ESTIMABLE, OK
from glminteract.errors import GlmInteractError, unknown
from glminteract.fitting.many.batched import Batch
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.inference.wald import estimable_part, wald

_LOST = 1e-7  # of a function's length: a larger part in a response's null space makes it not estimable
# By the status that each goes with.
_REASONS = np.array(
    [
        "the response has no residual variation to estimate a variance from",
        "the response is constant",
        "",
        "the response has no values in the samples that it needs",
    ],
    dtype=object,
)


@dataclass(frozen=True, eq=False)
class Moderated(Uncertainty):
    root: Array  # from the coordinates of the batch to the coefficients
    batch: Batch
    variance: Array
    df: Array
    label: str
    names: pd.Index
    constant: Array
    values: Array  # responses by samples

    def with_df(self, df: float) -> "Moderated":
        return replace(self, df=np.full(len(self.names), df))

    def response_keys(self) -> dict[str, Any]:
        return {"response": self.names.to_flat_index()}

    def response_facts(self) -> dict[str, Array]:
        return {"mean": self.batch.mean, "variance": self.batch.variance, "variance_moderated": self.variance}

    def spread(self, functions: Functions) -> Array:
        if len(self.names) > 1:
            raise GlmInteractError("Each of many responses has its own covariance. Choose one with response=.")
        return functions.times(self.root) @ self.batch.root[..., 0] * np.sqrt(self.variance[0])

    def errors(self, functions: Functions) -> Errors:
        shared, batch = functions.times(self.root), self.batch
        own = np.tensordot(shared, batch.root, 1)
        error = np.sqrt(np.einsum("ikg,ikg->ig", own, own) * self.variance)
        status = np.full(error.shape, OK, np.int8)
        status[:, self.constant] = FIXED
        outside = np.linalg.norm(np.tensordot(shared, batch.null, 1), axis=1)
        is_lost = outside > _LOST * np.linalg.norm(shared, axis=1, keepdims=True)
        status[:, batch.deficient] = np.where(is_lost, NOT_ESTIMABLE, status[:, batch.deficient])
        return Errors(error, self.df, _REASONS[status], status)

    def test_whole(self, restriction: Restriction) -> Joint:
        shared, batch = restriction.functions.times(self.root), self.batch
        values = restriction.departures.T.copy()
        own = np.moveaxis(np.tensordot(shared, batch.root, 1), 2, 0)
        lost = batch.deficient
        if len(lost) and len(shared):
            own = np.broadcast_to(own, (len(values), *own.shape[1:])).copy()
            projector = estimable_part(np.moveaxis(np.tensordot(shared, batch.null, 1), 2, 0))
            own[lost] = projector @ own[lost]
            values[lost] = (projector @ values[lost, :, None])[..., 0]
        size = np.sqrt(np.einsum("ijg,ijg->g", batch.root, batch.root))
        size[size == 0] = 1
        chi2, df = wald(values / size[:, None], own / size[:, None, None])
        return Joint(chi2 / self.variance, df, self.df)

    def test(self, restriction: Restriction) -> Joint:
        joint = super().test(restriction)
        status = np.where(self.constant, FIXED, OK)
        status = np.where(joint.df == 0, NOT_ESTIMABLE, status)
        return replace(joint, status=status, reason=_REASONS[status])

    def of_response(self, response: Any) -> tuple[int, "Moderated", Array]:
        if not pd.api.types.is_hashable(response) or response not in self.names:
            raise unknown("response", response, self.names[:1000].tolist())
        place = int(self.names.get_indexer_for([response])[0])
        own, batch = [place], self.batch
        is_lost = batch.deficient == place
        batch = Batch(
            coefficients=batch.coefficients[:, own],
            root=batch.root[..., [place % batch.root.shape[2]]],
            variance=batch.variance[own],
            df=batch.df[own],
            mean=batch.mean[own],
            constant=batch.constant[own],
            deficient=np.zeros(is_lost.sum(), np.intp),
            null=batch.null[..., is_lost],
        )
        kept = {name: getattr(self, name)[own] for name in ("variance", "df", "names", "constant", "values")}
        return place, replace(self, batch=batch, **kept), self.values[place]
