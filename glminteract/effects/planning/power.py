"""The power of an interaction's joint test.

Information grows in proportion to the rows. So the Wald statistic that the true coefficients would give on some
rows, divided by their number, is the noncentrality that each further row adds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from glminteract.arrays import Array
from glminteract.effects.planning.growth import Replicates, fixed_coefficients, fixed_cost
from glminteract.errors import GlmInteractError
from glminteract.inference.clusters.one_way import Clustered
from glminteract.inference.clusters.two_way import TwoWay
from glminteract.models.model import Model

MOST_ROWS = 10**12
_ROUNDING = 1e-3  # of a row: the df of a mixed model are only as exact as its variances
_CERTAIN = 1e6  # a noncentrality at which any test rejects; far above it, scipy's series are slow or give NaN


@dataclass(frozen=True)
class PowerCurve:
    noncentrality: float  # for each row
    df: int
    alpha: float
    df_per_row: float  # the denominator's df are this times n, less `df_spent`; infinite for a chi-square
    df_spent: float

    @property
    def fewest(self) -> int:
        """The least number of rows that gives a test."""
        if np.isinf(self.df_per_row):
            return max(int(self.df_spent), 1)
        return int(np.ceil((self.df_spent + 1) / self.df_per_row - _ROUNDING))

    def power(self, n: Array | int) -> Array:
        shift = np.minimum(self.noncentrality * np.asarray(n, dtype=float), _CERTAIN)
        if np.isinf(self.df_per_row):
            return stats.ncx2.sf(stats.chi2.isf(self.alpha, self.df), self.df, shift)
        df_resid = self.df_per_row * np.asarray(n) - self.df_spent
        with np.errstate(divide="ignore"):  # at one residual df, scipy 1.13 raises this flag beside the right value
            return stats.ncf.sf(stats.f.isf(self.alpha, self.df, df_resid), self.df, df_resid, shift)

    def rows_for(self, power: float) -> int:
        """Return the least number of rows that reaches a power."""
        too_few, enough = self.fewest - 1, self.fewest
        while self.power(enough) < power:
            if enough > MOST_ROWS:
                raise GlmInteractError(f"No study reaches a power of {power:g}: the interaction is zero, or nearly.")
            too_few, enough = enough, 2 * enough
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self.power(middle) < power:
                too_few = middle
            else:
                enough = middle
        return enough


def n_observations(model: Model) -> float:
    """Count the rows with their trials and frequencies, and without a survey's weights."""
    rows = model.rows
    if model.sample is not None and model.sample.sampling_weights is not None:
        return float(np.sum(rows.counts / model.sample.sampling_weights))
    return rows.total


def power_curve(
    model: Model, units: Replicates | None, test: pd.Series, run_test: Callable[[Model], pd.Series], alpha: float
) -> PowerCurve:
    """Scale the planned model's `test`, which `run_test` gave as a row of a table, to any number of rows."""
    n, df, df_resid = n_observations(model), int(test["df"]), float(test["df_resid"])
    if np.isinf(df_resid):
        return PowerCurve(test["statistic"] / n, df, alpha, np.inf, fixed_coefficients(model, units))
    chi2 = test["statistic"] * df
    if isinstance(model.uncertainty, Clustered | TwoWay) and df_resid != model.uncertainty.df:
        chi2 *= (df_resid + df - 1) / df_resid  # Hotelling's F shrinks the statistic with the df that it spends
    cost = fixed_cost(model, units, test, run_test)
    if model.diagnosis and model.diagnosis.df_resid < 1:  # one row a cell, whose test was made on a nominal df
        df_resid = model.diagnosis.df_resid
    return PowerCurve(chi2 / n, df, alpha, (df_resid + cost) / n, cost)
