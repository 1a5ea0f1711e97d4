"""Satterthwaite's df for a linear mixed model (Giesbrecht and Burns 1985; Fai and Cornelius 1996).

An estimate's variance depends on the estimated variance parameters. The delta method gives the variance of that
variance, and a chi-square with the same coefficient of variation has df = 2 variance^2 / its variance.

An F statistic is a mean of squared t statistics along uncorrelated axes, and its df is chosen to match their mean.
The axes here are also uncorrelated under least squares. That sets the comparisons between groups apart from those
within them, and it does not depend on how the hypothesis is written.

The mean of a squared t grows without bound as its df fall to 2, so one such axis would rule a test of many. There the
df match the mean of the axes' critical values instead, as Cochran's (1964) test of two means does.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, special

from glminteract.arrays import Array
from glminteract.fitting.variance_components import Curvature
from glminteract.inference.covariance import Covariance, added_part
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Errors, Joint, Restriction

_LEAST_DF = 0.05  # fewer come only from a variance of which the likelihood says nothing
_FEWEST_FOR_MEAN = 3  # df of an axis, below which critical values are matched in place of means
_MATCHED_QUANTILE = 0.95
_UNKNOWN = "it rests on a variance that the data do not determine, as when the groups are also fixed effects"
_METHOD = "Wald F with Satterthwaite's df"


@dataclass(frozen=True, eq=False)
class Satterthwaite(Covariance):
    """The covariance at the variances' REML estimates, with df by row and by test. `df` is only their ceiling."""

    # The covariance's changes, in the coordinates of `root`, along each of the variances' independent errors.
    changes: Array = field(kw_only=True)
    least_squares: Array = field(kw_only=True)  # the root of the covariance of least squares
    n_groups: int = field(kw_only=True)

    @classmethod
    def of(cls, minimum: Curvature, least_squares: Array, label: str, df: float, n_groups: int) -> "Satterthwaite":
        """`least_squares` turns the coefficients of `minimum` into the model's."""
        errors = np.sqrt(2) * minimum.inverse_root()  # the deviance is twice the negative log-likelihood
        changes = np.tensordot(errors.T, minimum.changes, 1)
        return cls(
            least_squares @ minimum.root, label, df, changes=changes, least_squares=least_squares, n_groups=n_groups
        )

    def with_df(self, df: float) -> Covariance:
        return Covariance(self.root, self.label, df)

    def as_if_known(self, functions: Functions | None) -> "Satterthwaite":
        """Return the df that tests would have if some functions of the coefficients were known, or all of them.

        Each gives back to the variances the information that REML takes for it. That is exact in a balanced design.
        """
        known = np.eye(self.root.shape[1]) if functions is None else linalg.orth(self.spread(functions).T)
        freed = (known.T @ self.changes @ known).reshape(len(self.changes), -1)
        lower = np.linalg.cholesky(np.eye(len(freed)) + freed @ freed.T / 2)
        return replace(self, changes=np.tensordot(np.linalg.inv(lower), self.changes, 1), df=self.df + known.shape[1])

    def _df_along(self, spread: Array) -> Array:
        variance, wobble = np.square(spread).sum(axis=1), np.zeros(len(spread))
        for change in self.changes:
            wobble += np.einsum("ij,ij->i", spread @ change, spread) ** 2
        with np.errstate(invalid="ignore"):  # a fixed row has neither
            return np.fmin(2 * variance**2 / wobble, self.df)

    def errors(self, functions: Functions) -> Errors:
        df = self._df_along(self.spread(functions))[:, None]
        return Errors(np.where(df < _LEAST_DF, np.nan, super().errors(functions).error), df, _UNKNOWN)

    def test(self, restriction: Restriction) -> Joint:
        # Under the estimated covariance, a main effect would weigh its simple effects unevenly in a balanced design.
        return self.test_whole(added_part(restriction, self.least_squares))

    def test_whole(self, restriction: Restriction) -> Joint:
        wald, functions = replace(super().test_whole(restriction), method=_METHOD), restriction.functions
        if not len(functions) or np.isnan(wald.chi2).all():
            return replace(wald, df_resid=np.nan)
        triangle = np.linalg.qr(functions.times(self.least_squares).T, mode="r")
        spread = linalg.solve_triangular(triangle, self.spread(functions), trans="T")
        dfs = self._df_along(np.linalg.svd(spread, full_matrices=False)[2])
        if dfs.min() < _LEAST_DF:
            return replace(Joint.withheld(len(dfs), np.nan, _UNKNOWN), method=_METHOD)
        return replace(wald, df_resid=_combined(dfs))


def _combined(dfs: Array) -> float:
    """Return the df of an F statistic whose axes have these."""
    if dfs.min() >= _FEWEST_FOR_MEAN:
        return float(2 + 1 / np.mean(1 / (dfs - 2)))
    critical = special.fdtri(len(dfs), dfs, _MATCHED_QUANTILE).mean()
    return float(special.fdtridfd(len(dfs), _MATCHED_QUANTILE, critical))
