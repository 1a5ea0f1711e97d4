"""Tests of many responses in blocks, on each one's own variances between and within the blocks.

`fitting.many.variances.split` finds those. An estimate's variance is a mixture of the two, so it has Satterthwaite's
df. For q estimates, let A be the part of their whitened covariance that comes from between blocks. Then q over the df
is tr(A A) / df between + tr((I - A)(I - A)) / df within.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.fit import ResponseFits
from glminteract.fitting.many.variances.split import split_variances
from glminteract.inference.functions import Functions
from glminteract.inference.many.moderated import Moderated
from glminteract.inference.uncertainty import Errors, Joint, Restriction
from glminteract.limits import check_limit

_CLASSICAL = 'Pass inference="classical", under which the responses share one.'
_FEWEST_DF = 0.5  # a part with less has been used up by the design, but for what uneven weights leave
_DEPENDENT = 1e-8  # a smaller singular value, beside the largest, is that of a direction lost to gaps


@dataclass(frozen=True, eq=False, kw_only=True)
class BetweenAndWithin(Moderated):
    """The batch's root has been scaled by each response's own variances, so only the df are left to find."""

    between: Array  # the share of the variance along each column of that root
    split_df: Array

    def with_df(self, df: float) -> Moderated:
        return Moderated(**_fields(self)).with_df(df)

    def take(self, places: Array) -> Moderated:
        kept = _fields(super().take(places))
        return BetweenAndWithin(**kept, between=self.between[:, places], split_df=self.split_df[:, places])

    def errors(self, functions: Functions) -> Errors:
        squares = np.square(self._loadings(self._in_basis(functions)))
        with np.errstate(all="ignore"):  # a row without an error has no df
            share = np.einsum("ikg,kg->ig", squares, self.between) / squares.sum(axis=1)
            df = 1 / (share**2 / self.split_df[0] + (1 - share) ** 2 / self.split_df[1])
        return replace(super().errors(functions), df=df)

    def test(self, restriction: Restriction) -> Joint:
        projector = self._projector(restriction)
        if restriction.given is not None:
            projector = projector - self._projector(restriction.given)
        squares, inverse = np.square(projector), np.zeros(len(self.variance))
        with np.errstate(all="ignore"):
            for share, df in zip((self.between, 1 - self.between), self.split_df, strict=True):
                inverse += np.einsum("kg,gkl,lg->g", share, squares, share) / df
            return replace(super().test(restriction), df_resid=squares.sum(axis=(1, 2)) / inverse)

    def _projector(self, restriction: Restriction) -> Array:
        """Return each response's projector on the directions of its root that a restriction tests."""
        loadings = np.moveaxis(self._loadings(self._in_basis(restriction.functions)), 2, 0)
        return np.linalg.pinv(loadings, _DEPENDENT) @ loadings


def _fields(moderated: Moderated) -> dict[str, Any]:
    return {each.name: getattr(moderated, each.name) for each in fields(Moderated)}


def between_and_within(common: Moderated, fits: ResponseFits) -> Moderated:
    """Give each response its own two variances, unless the design leaves a part without residuals."""
    subject = f"A covariance of {len(common.batch.root):,} coefficients for each response"
    check_limit("matrix entries", common.batch.coefficients.size * len(common.batch.root), subject, _CLASSICAL)
    split = split_variances(fits.observations())
    has_df = split.df >= _FEWEST_DF
    if not has_df.all(axis=0).any():
        return common

    ratios, split_df = np.empty((2, *split.df.shape))
    for place in range(2):  # between blocks, then within them
        df = np.where(has_df[place], split.df[place], 0)
        with np.errstate(all="ignore"):
            _, variance, df = fits.moderation.apply(split.squares[place] / df, df, fits.batch.mean)
            ratio = variance / fits.variance
        is_known = ratio > 0  # without a prior, a response that lacks this part keeps its one variance
        ratios[place], split_df[place] = np.where(is_known, ratio, 1), np.where(is_known, df, fits.df)

    from_between = split.between * ratios[0]
    scales = from_between + (1 - split.between) * ratios[1]
    own = replace(
        common,
        batch=replace(common.batch, root=split.root * np.sqrt(scales)),
        label=fits.moderation.label_of_split,
    )
    return BetweenAndWithin(**_fields(own), between=from_between / scales, split_df=split_df)
