"""Rubin's rules, for estimates from m imputed copies of the data.

The pooled estimate is the mean of the copies'. Its variance is the mean of theirs, plus (1 + 1/m) times the variance
between them. The second part is estimated from only m values, which is what costs degrees of freedom.
"""

import numpy as np
from scipy import linalg

from glminteract.arrays import Array


def total_root(estimates: Array, roots: list[Array]) -> Array:
    """Return a root of the total covariance, from estimates in copies by rows and each copy's own root."""
    m = len(estimates)
    between = (estimates - estimates.mean(axis=0)).T * np.sqrt((1 + 1 / m) / (m - 1))
    return np.hstack([*(root / np.sqrt(m) for root in roots), between])


def pool_rows(estimates: Array, errors: Array, df: Array) -> tuple[Array, Array, Array]:
    """Return the estimates, errors and df of Barnard and Rubin (1999). `df` is what complete data would have."""
    m = len(estimates)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = np.square(errors).mean(axis=0) + between
    lost = between / total
    return estimates.mean(axis=0), np.sqrt(total), 1 / (lost**2 / (m - 1) + 1 / (_observed_df(df) * (1 - lost)))


def _observed_df(df: Array | float) -> Array | float:
    """Return df (df + 1) / (df + 3), in a form that holds for the normal too."""
    return df * (1 - 2 / (df + 3))


def pool_test(estimates: Array, roots: list[Array], df: float) -> tuple[float, float]:
    """Return k times the statistic D1 of Li, Raghunathan and Rubin (1991), and its denominator df.

    D1 takes the variance between copies as proportional to that within, since m copies cannot show a whole matrix.
    """
    m, k = estimates.shape
    within = np.linalg.qr(np.hstack(roots).T / np.sqrt(m), mode="r")
    whitened = linalg.solve_triangular(within, estimates.T, trans="T").T
    increase = (1 + 1 / m) * whitened.var(axis=0, ddof=1).mean()
    return float(np.square(whitened.mean(axis=0)).sum() / (1 + increase)), _denominator_df(k, m, increase, df)


def _denominator_df(k: int, m: int, increase: float, df: float) -> float:
    t, observed = k * (m - 1), _observed_df(df)
    if t > 4:
        a = increase * t / (t - 2)
        c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
        if np.isinf(df):
            return 4 + (t - 4) * (1 + 1 / a) ** 2 if a > 0 else np.inf
        if c2 > 0:  # Reiter (2007), for small samples
            terms = c1 / (1 + a) ** 2 + (8 * c1 / c2 + 4) / (1 + a) + 4 / c1 + 16 * c1 / c2**2 + 8 / c2
            return float(4 + c2 / (1 + a**2 * terms / (t - 4)))
    # Too few copies or rows for those. Join the df of Li and others for few copies to the data's, as for one row.
    lost = increase / (1 + increase)
    inverse = 2 * lost**2 / (t * (1 + 1 / k)) + 1 / (observed * (1 - lost))
    return float(1 / inverse) if inverse > 0 else np.inf
