"""Design-based errors by linearisation, for sampling units that were drawn with replacement within strata.

The classical variance is that of the units' sums of scores about their stratum's mean. A unit whose rows were all
dropped, or lie outside the domain, was still drawn: it counts, with a sum of zero.

That variance is too small, and has far fewer df than the design, for an estimate that rests on few units. There the
default adjusts each unit's sum for its leverage, as CR2 does (Bell and McCaffrey 2002). Strata and weights leave some
bias even then, so the variance is divided by what is left of it under the `WorkingModel`, which also gives the df.
That model tells the level of the classical test too, and an estimate for which it is near 5% keeps that test.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse, special

from glminteract.arrays import Array, Matrix, dense
from glminteract.distributions import f_tail
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.clusters.grouping import AMPLE_DF, Grouping
from glminteract.inference.clusters.one_way import Clustered, FewClusters, hotelling
from glminteract.inference.clusters.units.wide import WideGrouping
from glminteract.inference.covariance import Covariance, added_part, square_root
from glminteract.inference.functions import Functions
from glminteract.inference.strata import about_strata, covariance_of_sums
from glminteract.inference.surveys.unconditional import Unconditional
from glminteract.inference.surveys.working_model import WorkingModel
from glminteract.inference.uncertainty import Errors, Joint, Restriction
from glminteract.limits import check_limit

_MOST_CENTRED = 2e7  # entries of the units' totals: of more, the cross-products are taken without a copy
_NOMINAL = 0.05  # the level at which a classical test is judged
_LEAST_MEAN = 0.9  # of a classical variance, over the true one: few df can hide a larger bias, but not from a reader
_GOOD_LEVELS = (0.04, 0.055)  # a classical test below these wastes power; rows that are correlated add to the upper


@dataclass(frozen=True, eq=False)
class Surveyed(Clustered):
    """The classical covariance of a survey. Its grouping holds the units that have rows in the fit."""

    sampling: Sampling = field(kw_only=True)


def design_based(robust: Covariance, grouping: Grouping, sampling: Sampling) -> Surveyed:
    """Give `robust` the survey's covariance and df."""
    n_units, n_strata, rank = len(grouping), len(sampling.n_drawn), grouping.scores.rank
    label = f"design-based ({n_units:,} sampling units in {n_strata:,} {'stratum' if n_strata == 1 else 'strata'})"
    df = n_units - n_strata - rank + 1
    if df <= 0 and grouping.n_exact:  # the units' own effects take nothing from their sums, and hold the intercept
        df += grouping.n_exact - 1
    if df > 0:
        covariance = replace(robust, root=_stratified_root(grouping, grouping.totals, sampling), label=label, df=df)
    else:
        reason = f"the design has {n_units - n_strata} df, which are too few for {rank} coefficients"
        covariance = replace(robust.without_root(), label=label, df=np.nan, why_none=reason)
    return Surveyed.of(covariance, grouping, sampling=sampling)


def _stratified_root(grouping: Grouping, totals: Matrix, sampling: Sampling) -> Matrix:
    strata, drawn = sampling.stratum_of_unit, sampling.n_drawn
    if len(drawn) == 1 and isinstance(grouping, WideGrouping):  # its totals are too many to form, and add up to about 0
        return grouping.root(totals) * np.sqrt(drawn[0] / (drawn[0] - 1))
    is_stored = isinstance(totals, np.ndarray) or sparse.issparse(totals)  # and no operator
    if is_stored and len(strata) > totals.shape[1] and len(strata) * totals.shape[1] > _MOST_CENTRED:
        return grouping.root(square_root(covariance_of_sums(totals, totals, sampling)).T)
    check_limit("matrix entries", 3 * len(strata) * totals.shape[1], "This survey's covariance", "Fit fewer terms.")
    return grouping.root(about_strata(dense(totals), sampling))


def bias_reduced_survey(classical: Surveyed, fit: GlmFit) -> Clustered:
    """Return the default for a survey."""
    coefficients = _of_coefficients(classical, fit)
    return Unconditional.of(coefficients, classical.grouping, coefficients=coefficients, sampling=classical.sampling)


def _of_coefficients(classical: Surveyed, fit: GlmFit) -> Clustered:
    """Keep the classical covariance, unless some estimate could rest on few units."""
    grouping, sampling = classical.grouping, classical.sampling
    model = None
    if WorkingModel.can_hold(grouping):
        model = WorkingModel.of(grouping, sampling, fit)
    if grouping.is_ample and (model is None or model.is_ample):
        return classical
    adjusted = replace(
        classical,
        root=_stratified_root(grouping, grouping.adjusted_totals, sampling),
        label=f"{classical.label.removesuffix(')')}, bias-reduced where few units count)",
        df=float(np.sum(sampling.n_drawn - 1)),
    )
    if model is None:  # the df of plain CR2 stand in, which know nothing of strata
        return FewClusters.of(adjusted, grouping)
    return FewUnits.of(adjusted, grouping, classical=classical, model=model)


@dataclass(frozen=True, eq=False)
class FewUnits(Clustered):
    """A survey's covariance, with each row's and each test's own bias and df. `df` is only their ceiling."""

    classical: Surveyed = field(kw_only=True)
    model: WorkingModel = field(kw_only=True)
    has_fixed_df: bool = field(default=False, kw_only=True)

    def with_df(self, df: float) -> "FewUnits":
        return replace(self, df=df, has_fixed_df=True)

    def _is_classical_good(self, directions: Array) -> Array:
        """Tell which classical tests hold their level. `directions` is tests by coordinates by estimates."""
        size = directions.shape[-1]
        means, df = self.model.moments(directions, is_adjusted=False)
        with np.errstate(all="ignore"):
            bias = 1 / np.mean(1 / np.linalg.eigvalsh(means), axis=1)
        df_resid = df - size + 1
        critical = special.fdtri(size, self.classical.df, 1 - _NOMINAL)
        level = f_tail(critical * bias * df_resid / df, size, df_resid)
        return (level > _GOOD_LEVELS[0]) & (level < _GOOD_LEVELS[1]) & (bias > _LEAST_MEAN)

    def errors(self, functions: Functions) -> Errors:
        errors = super().errors(functions)
        error, df = errors.error, np.where(np.isnan(errors.error), np.nan, self.df)
        rows = np.flatnonzero(error[:, 0] > 0)
        directions = self.directions(functions)[rows, :, None]
        is_good = self.model.rests_on_many(directions[..., 0]) & (self.classical.df >= AMPLE_DF)
        is_good[~is_good] = self._is_classical_good(directions[~is_good])
        good, poor = rows[is_good], rows[~is_good]
        if len(good):
            error[good] = self.classical.errors(functions).error[good]
            df[good] = self.classical.df
        means, own_df = self.model.moments(directions[~is_good], is_adjusted=True)
        error[poor] /= np.sqrt(means[:, 0])
        df[poor, 0] = np.minimum(own_df, self.df)
        return replace(errors, df=self.df if self.has_fixed_df else df)

    def test(self, restriction: Restriction) -> Joint:
        added = added_part(restriction, self.grouping.scores.root)
        wald = super().test_whole(added)
        if not len(added.functions) or np.isnan(wald.chi2).all():
            return replace(wald, df_resid=np.nan)
        directions = self.directions(added.functions).T
        if self._is_classical_good(directions[None])[0]:
            joint = self.classical.test(restriction)
            return replace(joint, df_resid=self.df) if self.has_fixed_df else joint
        (mean,), (df,) = self.model.moments(directions[None], is_adjusted=True)
        wald = replace(wald, chi2=self._unbiased_statistic(added, directions, mean))
        if self.has_fixed_df:
            return wald
        return hotelling(wald, min(df, self.df))

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def _unbiased_statistic(self, restriction: Restriction, directions: Array, mean: Array) -> Array:
        """Return Wald's statistic, with the covariance divided on either side by the root of its mean."""
        scaling = self.model.standardising(directions)
        values, vectors = np.linalg.eigh(mean)
        departures = (vectors * np.sqrt(values)) @ vectors.T @ (scaling.T @ restriction.departures)
        spread = scaling.T @ self.spread(restriction.functions)
        return np.sum(departures * np.linalg.solve(spread @ spread.T, departures), axis=0)
