"""Errors and tests from one grouping into clusters: the classical ones, and those that allow for few clusters."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.absorbed.operators import is_unknown
from glminteract.inference.clusters.freedom import joint_df, row_df
from glminteract.inference.clusters.grouping import Grouping
from glminteract.inference.clusters.lone import why_any_hidden, why_hidden
from glminteract.inference.covariance import Covariance, added_part
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction

HOTELLING = "Wald F with Hotelling's small-sample correction"


@dataclass(frozen=True, eq=False)
class Clustered(Covariance):
    """A sandwich that withholds whatever rests on a single cluster."""

    grouping: Grouping = field(kw_only=True)

    @classmethod
    def of(cls, covariance: Covariance, grouping: Grouping, **others: Any) -> Self:
        return cls.extending(covariance, grouping=grouping, **others)

    def directions(self, functions: Functions) -> Array:
        """Return the gradients in coordinates of unit information. An undetermined row may have none."""
        return np.nan_to_num(functions.times(self.grouping.scores.root), posinf=0, neginf=0)

    def errors(self, functions: Functions) -> Errors:
        errors = super().errors(functions)
        if not self.grouping.may_hide:
            return errors
        error, reasons = errors.error, np.asarray(errors.reason)
        rows = np.flatnonzero(~self.touches_blind(functions))
        may_be_level: Array | bool = functions.is_linear
        if functions.working is not None:  # which only means have
            may_be_level = may_be_level | functions.working.applies[rows]
        for place, reason in why_hidden(self.grouping, self.directions(functions)[rows], may_be_level).items():
            error[rows[place]] = np.nan
            reasons[rows[place]] = reason
        return Errors(error, errors.df, reasons)

    def why_untestable(self, functions: Functions) -> str:
        reason = super().why_untestable(functions)
        if reason or not len(functions) or not self.grouping.may_hide:
            return reason
        return why_any_hidden(self.grouping, self.directions(functions))

    def _why_singular(self, rank: int, size: int) -> str:
        return f"too few clusters lie behind it: they show the variance of only {rank} of its {size} df"


@dataclass(frozen=True, eq=False)
class FewClusters(Clustered):
    """A sandwich whose every row and test has the df that the clusters give it. `df` is only their ceiling."""

    def with_df(self, df: float) -> Clustered:
        return Clustered.of(replace(self, df=df), self.grouping)

    def errors(self, functions: Functions) -> Errors:
        errors = super().errors(functions)
        rows = np.flatnonzero(errors.error[:, 0] > 0)
        df = np.where(np.isnan(errors.error), np.nan, self.df)
        df[rows, 0] = row_df(self.grouping, self.directions(functions)[rows])
        return replace(errors, df=np.minimum(df, self.df))

    def test(self, restriction: Restriction) -> Joint:
        return self.test_whole(added_part(restriction, self.grouping.scores.root))

    def test_whole(self, restriction: Restriction) -> Joint:
        """Refer the Wald statistic to Hotelling's T-squared, on the df of its covariance."""
        wald, size = super().test_whole(restriction), len(restriction.functions)
        if not size or np.isnan(wald.chi2).all():
            return replace(wald, df_resid=np.nan, method=HOTELLING)
        return hotelling(wald, min(joint_df(self.grouping, self.directions(restriction.functions)), self.df))


def hotelling(wald: Joint, df: float) -> Joint:
    """Turn a Wald test, whose covariance has so many df, into an F test."""
    size = int(wald.df[0])
    df_resid = df - size + 1
    if df_resid <= 0:
        reason = f"its covariance has only {df:.3g} df, which are too few to test {size} df"
        return replace(Joint.withheld(size, np.nan, reason), method=HOTELLING)
    return replace(wald, chi2=wald.chi2 * df_resid / df, df_resid=df_resid, method=HOTELLING)


def bias_reduced(classical: Clustered) -> Clustered:
    """Return CR2 with Satterthwaite's df, unless the clusters are so many that it would change nothing of note."""
    grouping = classical.grouping
    if is_unknown(classical.root):
        return classical
    if grouping.is_ample:
        if not grouping.n_exact:
            return classical
        # The usual factor counts the effects of units within clusters, which take nothing from the clusters' sums.
        return replace(classical, root=grouping.root(grouping.totals) * np.sqrt(len(grouping) / (len(grouping) - 1)))
    adjusted = replace(
        classical,
        root=grouping.root(grouping.adjusted_totals),
        label=f"cluster-robust (CR2, {len(grouping):,} clusters, Satterthwaite df)",
        df=float(len(grouping)),
    )
    return FewClusters.of(adjusted, grouping)
