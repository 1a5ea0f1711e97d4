"""A survey's errors with the sampling of the averaged rows, where a function has any: see `inference.sampled`.

In each unit, a function's linearised score is the sum of two parts: that of the coefficients, and that of the rows.
Each part gets its own correction for few units, and has its own df. Both mostly rest on the same units, so it is the
roots of 1 / df that add up, weighted by the parts' shares of the variance. For other units that is on the safe side.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import Array, dense
from glminteract.fitting.data.sampling import Sampling
from glminteract.inference.clusters.one_way import HOTELLING, Clustered, hotelling
from glminteract.inference.covariance import Covariance, lengths
from glminteract.inference.functions import Functions
from glminteract.inference.sampled import Sampled
from glminteract.inference.strata import about_strata, covariance_of_sums, root_and_inverse
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.inference.wald import wald

_ENOUGH = 0.8  # of the df of a classical joint test, which keeps its form while the rows leave it this many
_UNSEEN = "it averages over the rows of a single sampling unit, so the data cannot show how its covariates vary"


@dataclass(frozen=True, eq=False)
class Unconditional(Clustered):
    """Adds the rows' part to the uncertainty of the `coefficients`, which alone serves all other functions."""

    coefficients: Covariance = field(kw_only=True)
    sampling: Sampling = field(kw_only=True)
    has_fixed_df: bool = field(default=False, kw_only=True)

    @property
    def counted_sampling(self) -> Sampling:
        return self.sampling

    def with_df(self, df: float) -> "Unconditional":
        return replace(self, df=df, coefficients=self.coefficients.with_df(df), has_fixed_df=True)

    @cached_property
    def _meat(self) -> Array:
        """The classical covariance of the coefficients, in coordinates of unit information."""
        totals, whitening = self.grouping.totals, self.grouping.scores.whitening
        return whitening.T @ covariance_of_sums(totals, totals, self.sampling) @ whitening

    def _parts(self, functions: Functions, sampled: Sampled) -> tuple[Array, Array]:
        """Return the two parts of a root of the classical covariance: the coefficients' and the rows'."""
        totals, sampling = self.grouping.totals, self.sampling
        axes, mixing = np.linalg.qr(self.directions(functions).T)
        # The totals may leave out the first columns, those of absorbed units, whose scores add up to 0.
        columns = dense(self.grouping.scores.whitening @ axes)[-totals.shape[1] :]
        if sampled.inverse is None:
            return (about_strata(dense(totals @ columns), sampling) @ mixing).T, sampled.spread
        if isinstance(totals, np.ndarray) or sparse.issparse(totals):
            shared, whole = sampled.shared(totals, sampling) @ columns, axes.T @ self._meat @ axes
        else:  # an operator, which may have too many columns to take them all
            scores = dense(totals @ columns)
            shared, whole = sampled.shared(scores, sampling), covariance_of_sums(scores, scores, sampling)
        rest, _ = root_and_inverse(whole - shared.T @ shared, np.sqrt(np.abs(whole.diagonal())))
        return mixing.T @ np.hstack([shared.T, rest]), np.pad(sampled.spread, ((0, 0), (0, rest.shape[1])))

    def spread(self, functions: Functions) -> Array:
        sampled = functions.sampled
        if sampled is None or not sampled.spread.any():
            return self.coefficients.spread(functions)
        return np.add(*self._parts(functions, sampled))

    def _joined_df(self, variances: tuple[Array, Array], df: tuple[Array, Array]) -> Array:
        """Return the df of the sum of the two parts."""
        roots = variances[0] / np.sqrt(df[0]) + variances[1] / np.sqrt(np.minimum(df[1], self.df))
        return np.square((variances[0] + variances[1]) / roots)

    def errors(self, functions: Functions) -> Errors:
        errors, sampled = self.coefficients.errors(functions), functions.sampled
        if sampled is None:
            return errors
        error, df = errors.error.copy(), np.array(np.broadcast_to(errors.df, errors.error.shape), float)
        rows = np.flatnonzero(sampled.spread.any(axis=1) & (error[:, 0] > 0))
        if len(rows):
            fitted, drawn = (part[rows] for part in self._parts(functions, sampled))
            correction, own_df = (each[rows] for each in sampled.correction_and_df())
            fitted *= error[rows] / lengths(fitted)[:, None]
            drawn *= correction[:, None]
            error[rows, 0] = lengths(fitted + drawn)
            if not self.has_fixed_df:
                df[rows, 0] = self._joined_df((lengths(fitted) ** 2, lengths(drawn) ** 2), (df[rows, 0], own_df))
        is_unseen = sampled.is_unseen[:, None] & ~np.isnan(error)
        error[is_unseen] = np.nan
        return Errors(error, df, np.where(is_unseen, _UNSEEN, np.asarray(errors.reason, object)))

    def test(self, restriction: Restriction) -> Joint:
        if restriction.functions.sampled is None:
            return self.coefficients.test(restriction)
        return self.test_whole(restriction)  # only hypotheses about terms have a given part

    def test_whole(self, restriction: Restriction) -> Joint:
        functions, size = restriction.functions, len(restriction.functions)
        sampled = functions.sampled
        if sampled is not None and sampled.is_unseen.any():
            return Joint.withheld(size, np.nan, _UNSEEN)
        if sampled is None or not sampled.spread.any():
            return self.coefficients.test_whole(restriction)

        # The coefficients' own test, of as much as they have a part in, tells their correction and their df.
        moved = functions.independent_in_parameters()
        departures = restriction.departures[moved]
        alone = self.coefficients.test_whole(
            replace(restriction, functions=functions.take(moved), departures=departures)
        )
        if np.isnan(alone.chi2).any():
            return replace(alone, df=np.array([size]))
        fitted, drawn = self._parts(functions, sampled)
        fitted_df, statistic = float(alone.df_resid) + len(moved) - 1, alone.chi2[0]
        is_hotelling = alone.method == HOTELLING
        if is_hotelling:
            statistic *= fitted_df / float(alone.df_resid)
        if statistic > 0:
            fitted *= np.sqrt(_wald(departures, fitted[moved])[0] / statistic)

        # Take combinations that are uncorrelated in both parts, so that nothing depends on how the rows were coded.
        whitener = linalg.pinv(linalg.qr(np.hstack([fitted, drawn]).T, mode="economic")[1]).T
        axes = np.linalg.svd(whitener @ drawn, full_matrices=drawn.shape[1] < size)[0].T @ whitener
        correction, own_df = sampled.combined(axes).correction_and_df()
        fitted, drawn = axes @ fitted, axes @ drawn * correction[:, None]
        chi2, rank = _wald(axes @ restriction.departures, fitted + drawn)
        if rank < size:
            return Joint.withheld(size, self.df, f"the {self.label} covariance has too low a rank to test {size} df")
        joint = Joint(np.array([chi2]), np.array([size]), self.df)
        if self.has_fixed_df:
            return joint
        variances = lengths(fitted) ** 2, lengths(drawn) ** 2
        df = float(1 / np.mean(1 / self._joined_df(variances, (np.array(fitted_df), own_df))))
        if is_hotelling or df < _ENOUGH * alone.df_resid:
            return hotelling(joint, df)
        return replace(joint, df_resid=min(df, float(alone.df_resid)))


def _wald(departures: Array, spread: Array) -> tuple[float, int]:
    """Return Wald's statistic and its rank."""
    units = lengths(spread)[:, None]
    units[units == 0] = 1
    chi2, rank = wald((departures / units).T, (spread / units)[None])
    return float(chi2[0]), int(rank[0])


def sampling_effects(uncertainty: Uncertainty, functions: Functions) -> Array:
    """Return the factors by which the sampling of the averaged rows raises the variances of some separated rows.

    They have no errors, so it is judged by their points that are not separated. That errs on the safe side,
    and far so if the model predicts those almost perfectly. A linear row is infinite anyway.
    """
    if functions.sampled is None or functions.is_linear:
        return np.ones(len(functions))
    whole = uncertainty.errors(functions).error[:, 0]
    fitted = uncertainty.errors(replace(functions, base_sampled=None)).error[:, 0]
    with np.errstate(all="ignore"):
        return np.where((whole > fitted) & (fitted > 0), np.square(whole / fitted), 1)
