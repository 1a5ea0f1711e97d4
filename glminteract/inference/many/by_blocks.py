"""Tests of many responses that judge each comparison by its own variation from block to block.

With three samples or more in a block, a pooled variance takes all comparisons within blocks to vary alike. They do not
if subjects have their own slopes, or if near times are more alike than far ones. So a comparison's pooled variance, on
D df, is taken apart into the comparison's own, on d df (`fitting.many.variances.by_block`), and the rest, on D - d.

The ratio of the two gets a prior across the responses, as any variance does. If pooling is right, that ratio follows
F(d, D - d), so the prior has scale 1 and D - d df, and the pooled variance returns with its df. If not, the prior finds
another scale and fewer df, and the comparison's own variance counts for more.

A joint test takes the mean ratio over its directions. As far as these vary unequally, it has fewer df on both sides.
Tables still count the directions in `df`, so they show the F that has the same p-value on that number.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import OK
from glminteract.distributions import f_tail
from glminteract.fitting.many.fit import ResponseFits
from glminteract.fitting.many.reading.genes import Catalogue
from glminteract.fitting.many.variances.by_block import BlockVariance, block_variances
from glminteract.inference.functions import Functions
from glminteract.inference.many.moderated import Moderated
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty

_LEAST_REST = 0.05  # of the pooled variance; the rest is found by subtraction, which can overshoot in uneven designs
_SMALLEST_P = 1e-250  # whose quantile of F can still be found
_FEWEST_DF = 0.5  # a rest with fewer is what uneven weights leave of nothing


@dataclass(frozen=True, eq=False)
class Corrections:
    """Finds the factors on the pooled variances, and their df, always from all the responses."""

    pooled: Moderated
    fits: ResponseFits
    blocks: Array
    _latest: dict[bytes, Array] = field(default_factory=dict)  # plots ask for the same rows, a response at a time

    def of_rows(self, functions: Functions) -> Array:
        """Return the factors and the df, each as rows by responses."""
        gradients = functions.times(self.pooled.to_coefficients)
        key = gradients.tobytes()
        if key not in self._latest:
            errors = self.pooled.errors(functions)
            pooled = np.where((errors.status == OK) & (errors.error > 0), errors.error**2, np.nan)
            pooled_df, found = np.broadcast_to(errors.df, pooled.shape), np.empty((2, *pooled.shape))
            for row, own in enumerate(self._own(list(gradients[:, None, None]))):
                found[:, row] = self._moderate(own, pooled[row], pooled_df[row])
            self._latest.clear()
            self._latest[key] = found
        return self._latest[key]

    def of_test(self, restriction: Restriction) -> tuple[Array, Array, Array]:
        """Return each response's factor, its df, and the share of the test's own df that is left."""
        joint = self.pooled.test(restriction)
        is_tested = (joint.status == OK) & np.isfinite(joint.chi2)
        pooled_df = np.broadcast_to(joint.df_resid, is_tested.shape)
        if not is_tested.any():
            return np.ones(len(is_tested)), pooled_df, np.ones(len(is_tested))
        gradients = self.pooled.standardised(restriction)
        (own,) = self._own([gradients])
        ranks = np.maximum(np.count_nonzero(gradients.any(axis=2), axis=1), 1)

        is_known, unevenness = is_tested & (own.total > 0), ranks * own.concentration
        if self.fits.moderation.is_on and is_known.any():
            # A response's own figure is noisy, and one that is too low would make its test eager.
            unevenness = np.maximum(unevenness, unevenness[is_known].mean())
        epsilon = np.where(is_known, 1 / np.clip(unevenness, 1, ranks), 1)
        return *self._moderate(own, np.where(is_tested, ranks, np.nan), pooled_df, epsilon), epsilon

    def _own(self, sets: list[Array]) -> list[BlockVariance]:
        return block_variances(self.fits.observations(), self.blocks, sets)

    def _moderate(
        self, own: BlockVariance, pooled: Array, pooled_df: Array, epsilon: Array | float = 1
    ) -> tuple[Array, Array]:
        """Return the moderated ratios of own variances to pooled ones, and their df. Without one, pooling stands."""
        ratio, df = own.total / pooled, own.df
        is_known = (ratio > 0) & (pooled_df > 0)
        with np.errstate(all="ignore"):
            has_rest = is_known & (pooled_df - df >= _FEWEST_DF)
            rest = np.where(has_rest, np.maximum((pooled_df - df * ratio) / (pooled_df - df), _LEAST_REST), 1)
            log_df = np.where(has_rest, own.log_df * epsilon, 0)
            prior, _, _ = self.fits.moderation.apply(ratio / rest, log_df, self.fits.batch.mean)
            total_df = df * epsilon
            if prior is not None:
                prior_df = np.where(has_rest, np.minimum(prior.df, pooled_df - df), 0)
                total_df = total_df + prior_df
                ratio = ratio + prior_df / total_df * (prior.variance * rest - ratio)
        return np.where(is_known, ratio, 1), np.where(is_known, total_df, pooled_df)


@dataclass(frozen=True, eq=False)
class ByBlocks(Uncertainty):
    """The pooled errors and tests of some responses, corrected."""

    pooled: Moderated
    corrections: Corrections
    places: Array  # of these responses, among all
    given_df: float | None = None

    @property
    def label(self) -> str:  # type: ignore[override]
        unit = self.corrections.fits.study.pairing(besides=())[0]
        return f"{self.pooled.label}, and corrected by how each comparison varies from {unit} to {unit}"

    @property
    def df(self) -> Array:  # type: ignore[override]
        return self.pooled.df

    @property
    def catalogue(self) -> Catalogue:
        return self.pooled.catalogue

    def with_df(self, df: float) -> "ByBlocks":
        return replace(self, pooled=self.pooled.with_df(df), given_df=df)

    def errors(self, functions: Functions) -> Errors:
        errors = self.pooled.errors(functions)
        factor, df = self.corrections.of_rows(functions)[..., self.places]
        return replace(errors, error=errors.error * np.sqrt(factor), df=errors.df if self.given_df else df)

    def test(self, restriction: Restriction) -> Joint:
        joint = self.pooled.test(restriction)
        factor, df, epsilon = (each[self.places] for each in self.corrections.of_test(restriction))
        df_resid = joint.df_resid if self.given_df else df
        return replace(joint, chi2=_on_full_df(joint.chi2 / factor, joint.df, df_resid, epsilon), df_resid=df_resid)

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def spread(self, functions: Functions) -> Array:
        return self.pooled.spread(functions) * np.sqrt(self.corrections.of_rows(functions)[0][:, self.places])

    def response_keys(self) -> dict[str, Any]:
        return self.pooled.response_keys()

    def response_facts(self) -> dict[str, Array]:
        return self.pooled.response_facts()

    def take(self, places: Array) -> "ByBlocks":
        """Keep some of the responses."""
        return replace(self, pooled=self.pooled.take(places), places=self.places[places])

    def of_response(self, response: Any) -> tuple[int, "ByBlocks", Array]:
        place, _, values = self.pooled.of_response(response)
        return place, self.take(np.array([place])), values


def _on_full_df(chi2: Array, df: Array, df_resid: Array | float, epsilon: Array) -> Array:
    """Return the statistic that has on `df` the p-value that this one has on ``epsilon * df``."""
    with np.errstate(all="ignore"):
        p_value = np.where(epsilon < 1, f_tail(chi2 / df, epsilon * df, df_resid), np.nan)
        equivalent = df / special.fdtri(df_resid, df, p_value)
    return np.where(p_value > _SMALLEST_P, equivalent, epsilon * chi2)
