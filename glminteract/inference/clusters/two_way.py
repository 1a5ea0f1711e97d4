"""Errors and tests for rows that are clustered in two ways at once (Cameron, Gelbach and Miller 2011).

The variance is that from the first grouping, plus that from the second, less that from their crossing, which both
have counted. With few clusters the difference is noisy, and may even be negative. So the default never lets it fall
below either one-way variance, takes those from CR2, and refers the result to the fewer of their df.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.absorbed.operators import few_rows, is_unknown
from glminteract.inference.clusters.one_way import Clustered, bias_reduced
from glminteract.inference.covariance import Covariance, added_part, lengths, square_root
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction, with_lengths

_NOT_POSITIVE = "its two-way variance is not positive, as can happen with few clusters"
_ROUNDING = 1e-12  # of a model-based variance: a smaller one is the rounding of parts that cancel
_AT_ONCE = 16  # estimates, each of which may take an entry for every row
_MOST_CLIPPED = 1000  # coefficients; the eigenvalues of more take seconds


def _is_large(root: Matrix) -> bool:
    """Tell whether so many effects were eliminated that `root` is left as the first way's."""
    return not isinstance(root, np.ndarray) and len(root) > _MOST_CLIPPED


@dataclass(frozen=True, eq=False)
class TwoWay(Covariance):
    """The two-way variance as it stands. `root` has the nearest covariance, without negative eigenvalues."""

    ways: tuple[Clustered, Clustered] = field(kw_only=True)
    crossing: Array = field(kw_only=True)  # the root of what is subtracted

    @classmethod
    def of(cls, first: Clustered, second: Clustered, crossing: Array, label: str) -> "TwoWay":
        root = first.root
        if not is_unknown(root) and not _is_large(root):
            one, other, both = (each @ dense(each).T for each in (first.root, second.root, crossing))
            root = square_root(one + other - both)
        df = min(first.df, second.df)
        return cls(root, label, df, first.model_root, ways=(first, second), crossing=crossing)

    def _variances(self, functions: Functions, first: Array, second: Array) -> Array:
        """Combine the rows' one-way variances."""
        return first + second - self._crossing_errors(functions) ** 2

    def _crossing_errors(self, functions: Functions) -> Array:
        """Beside many units, the crossing's root may have a column for each row, so few estimates take it at once."""
        if isinstance(self.crossing, np.ndarray) or len(functions) <= _AT_ONCE:
            return lengths(functions.times(self.crossing))
        mixing, rows = few_rows(dense(functions.jacobian))
        if mixing is not None:
            return lengths(mixing @ np.linalg.qr((rows @ self.crossing).T, mode="r").T)
        starts = range(0, len(rows), _AT_ONCE)
        return np.concatenate([lengths(rows[start : start + _AT_ONCE] @ self.crossing) for start in starts])

    def errors(self, functions: Functions) -> Errors:
        first, second = (way.errors(functions) for way in self.ways)
        variance = self._variances(functions, first.error[:, 0] ** 2, second.error[:, 0] ** 2)[:, None]
        reason = np.where(np.isnan(first.error), first.reason, second.reason)
        reason[variance < 0] = _NOT_POSITIVE
        error = np.sqrt(np.where(variance < 0, np.nan, variance))
        return Errors(error, np.minimum(np.minimum(first.df, second.df), self.df), reason)

    def spread(self, functions: Functions) -> Array:
        """Take the correlations from `root`, and the lengths from the rows' own variances."""
        if _is_large(self.root):  # the nearest covariance of these rows alone
            one, other, both = (functions.times(root) for root in (self.ways[0].root, self.ways[1].root, self.crossing))
            spread = square_root(np.nan_to_num(one @ one.T + other @ other.T - both @ both.T))
        else:
            spread = functions.times(self.root)
        first, second = (lengths(way.spread(functions)) ** 2 for way in self.ways)
        return with_lengths(spread, np.sqrt(np.maximum(self._variances(functions, first, second), 0)))

    def with_df(self, df: float) -> "TwoWay":
        first, second = (Clustered.of(way.with_df(df), way.grouping) for way in self.ways)
        return replace(self, df=df, ways=(first, second))

    def scaled(self, factor: float) -> "TwoWay":
        first, second = (replace(way, root=way.root * np.sqrt(factor)) for way in self.ways)
        return TwoWay.of(first, second, self.crossing * np.sqrt(factor), super().scaled(factor).label)

    def why_untestable(self, functions: Functions) -> str:
        first, second = (way.why_untestable(functions) for way in self.ways)
        return first or second

    def wald_test(self, restriction: Restriction) -> Joint:
        assert self.model_root is not None
        functions, size = restriction.functions, len(restriction.functions)
        units = lengths(functions.times(self.model_root))[:, None]
        first, second = (way.spread(functions) / units for way in self.ways)
        crossing = functions.times(self.crossing) / units
        values, vectors = np.linalg.eigh(first @ first.T + second @ second.T - crossing @ crossing.T)
        if (values <= _ROUNDING).any():
            return Joint.withheld(size, self.df, _NOT_POSITIVE)
        rotated = vectors.T @ (restriction.departures / units)
        return Joint((1 / values) @ rotated**2, np.array([size]), self.df)


class GuardedTwoWay(TwoWay):
    """The two-way variance, but never less than either one-way variance."""

    def _variances(self, functions: Functions, first: Array, second: Array) -> Array:
        return np.maximum(super()._variances(functions, first, second), np.maximum(first, second))

    def test(self, restriction: Restriction) -> Joint:
        return self.test_whole(added_part(restriction, self.ways[0].grouping.scores.root))

    def test_whole(self, restriction: Restriction) -> Joint:
        """Take the least of the three Wald statistics, and the fewer df."""
        size, joints = len(restriction.functions), []
        for way in self.ways:
            joint = way.test_whole(restriction)
            if not size or restriction.separated:
                return joint
            if np.isnan(joint.chi2).all():
                return replace(joint, reason=self.why_untestable(restriction.functions) or joint.reason)
            joints.append(joint)
        statistics = [way.wald_test(restriction).chi2[0] for way in self.ways]
        least = np.nanmin([*statistics, self.wald_test(restriction).chi2[0]])
        fewer = int(joints[1].df_resid < joints[0].df_resid)
        if least < statistics[fewer]:  # Hotelling's factor stays with its df
            return replace(joints[fewer], chi2=joints[fewer].chi2 * least / statistics[fewer])
        return joints[fewer]


def guarded(classical: TwoWay) -> TwoWay:
    """Return the default for two groupings."""
    first, second = (bias_reduced(way) for way in classical.ways)
    counts = " by ".join(f"{len(way.grouping):,}" for way in classical.ways)
    label = f"two-way cluster-robust ({counts} clusters, at least the larger one-way variance)"
    if (first, second) != classical.ways:
        label = f"two-way cluster-robust (CR2, {counts} clusters, Satterthwaite df)"
    return GuardedTwoWay.of(first, second, classical.crossing, label)
