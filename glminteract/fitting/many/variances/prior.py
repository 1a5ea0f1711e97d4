"""The prior that many responses' variances share (Smyth 2004; Phipson et al. 2016).

True variances are s0^2 * d0 / chi-square(d0), so an estimate on d df is s0^2 times F(d, d0).
Matching the mean and variance of its logarithm gives s0^2 and d0.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from glminteract.arrays import Array
from glminteract.distributions import f_tail
from glminteract.fitting.many.variances.smoothers import lowess, natural_spline

_FLOOR = 1e-5  # of the median variance; the logarithm of a variance near 0 would swamp the moments
_TAILS = np.array([0.05, 0.10])  # the shares that the robust prior Winsorizes, below and above
_DF_RANGE = (0.05, 1e6)  # where F's quantiles are reliable
_WIDEST_DF_RANGE = (1e-3, 1e20)  # where the moments of log chi-square are
_TAIL_RANGE = (1e-100, 1 - 1e-12)  # tail probabilities whose F quantiles are finite and positive
_ROBUST_SPAN = 0.4  # of the lowess curve that stands for the trend in the robust prior
_QUADRATURE = np.polynomial.legendre.leggauss(32)


@dataclass(frozen=True)
class Prior:
    """The distribution of the true variances across responses.

    Attributes
    ----------
    df : float or ndarray
        The prior degrees of freedom, d0: how much the other responses say about each one's
        variance. It is infinite when the variances differ no more than sampling explains. Under
        ``robust=True`` there is one for each response, and outliers get less.
    variance : float or ndarray
        The prior variance, s0^2, toward which each residual variance is drawn. Under
        ``trend=`` there is one for each response.

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3(1), article 3.

    Phipson, Lee, Majewski, Alexander and Smyth (2016), Annals of Applied Statistics 10, 946-963.

    Examples
    --------
    With 4 residual df, a variance of 3 moves halfway to this prior's 1:

    >>> prior = Prior(df=4.0, variance=1.0)
    >>> (prior.df * prior.variance + 4 * 3.0) / (prior.df + 4)
    2.0
    """

    df: float | Array
    variance: float | Array


def estimate_prior(
    variance: Array, df: Array, usable: Array, *, covariate: Array | None = None, robust: bool = False
) -> Prior:
    """Estimate the prior from the usable responses, with a trend in the covariate if there is one."""
    variance, df = variance[usable], df[usable]
    variance = np.maximum(variance, _FLOOR * np.median(variance))
    if covariate is not None:
        covariate = np.where(np.isnan(covariate), np.median(covariate[usable]), covariate)
    if robust:
        return _robust_prior(variance, df, usable, covariate)
    return _moment_prior(variance, df, usable, covariate)


def moderate(variance: Array, df: Array, usable: Array, prior: Prior) -> tuple[Array, Array]:
    """Return each response's posterior variance, and its df, which cannot exceed the pooled df."""
    own_share = df / (df + prior.df)
    posterior = own_share * np.where(df > 0, variance, 0) + (1 - own_share) * prior.variance
    return posterior, np.minimum(df + prior.df, df[usable].sum())


def _moment_prior(variance: Array, df: Array, usable: Array, covariate: Array | None) -> Prior:
    """Match the plain moments. Here and below, `variance` and `df` hold only the usable responses."""
    distinct, which = np.unique(df, return_inverse=True)
    unbiased = np.log(variance) - _log_bias(distinct)[which]
    if covariate is None:
        centre, used = unbiased.mean(), 1
        residuals = unbiased - centre
    else:
        curve, used = natural_spline(covariate[usable], unbiased, _count_knots(len(df)))
        centre = curve(covariate)
        residuals = unbiased - centre[usable]
    excess = residuals @ residuals / (len(df) - used) - _log_variance(distinct)[which].mean()
    if excess > 0:
        prior_df = _solve_df(_log_variance, excess, _WIDEST_DF_RANGE)
        return Prior(prior_df, _exp(centre + _log_bias(prior_df)))
    if covariate is None:  # one true variance, which the plain mean estimates best
        return Prior(np.inf, float(variance.mean()))
    return Prior(np.inf, np.exp(centre))


def _count_knots(n_responses: int) -> int:
    if n_responses >= 30:
        return 4
    if n_responses >= 6:
        return 3
    return 2


def _exp(log_variance: Array | float) -> Array | float:
    """Exponentiate, giving a plain number where all responses share one."""
    if np.ndim(log_variance):
        return np.exp(log_variance)
    return float(np.exp(log_variance))


def _log_bias(df: Array | float) -> Array:
    """Return the mean of log(chi-square / df)."""
    return special.digamma(df / 2) - np.log(df / 2)


def _log_variance(df: Array | float) -> Array:
    """Return the variance of log(chi-square / df)."""
    return special.polygamma(1, df / 2)


def _solve_df(falling: Callable[[float], Array | float], target: float, bounds: tuple[float, float]) -> float:
    """Find the df at which a falling function meets its target, or else the nearer bound."""
    low, high = bounds
    if falling(low) <= target:
        return low
    if falling(high) >= target:
        return high
    return float(np.exp(optimize.brentq(lambda x: falling(np.exp(x)) - target, np.log(low), np.log(high))))


def _robust_prior(variance: Array, df: Array, usable: Array, covariate: Array | None) -> Prior:
    """Match Winsorized moments, then lower the prior df of outlying variances."""
    plain = _moment_prior(variance, df, usable, covariate)
    if len(df) * _TAILS.max() < 1:  # too few for a tail to hold one
        return Prior(np.full(len(usable), plain.df), plain.variance)
    common_df = df.max()
    log_variance = np.log(_on_common_df(variance, df, plain, usable))
    trend: Array | float = 0.0
    if covariate is not None:
        trend = lowess(covariate[usable], log_variance, _ROBUST_SPAN)(covariate)
    residuals = log_variance - np.broadcast_to(trend, usable.shape)[usable]
    bulk_df, log_scale = _match_winsorized(residuals, common_df, float(plain.df))
    prior_df = np.full(len(usable), bulk_df)
    prior_df[usable] = _discount_outliers(np.exp(residuals - log_scale), common_df, bulk_df, df.sum())
    return Prior(prior_df, _exp(trend + log_scale))


def _on_common_df(variance: Array, df: Array, prior: Prior, usable: Array) -> Array:
    """Replace each variance by the one on the largest df that has the same tail probability."""
    fewer = df < df.max()
    scale = np.broadcast_to(prior.variance, usable.shape)[usable][fewer]
    prior_df = np.clip(prior.df, *_DF_RANGE)
    tail = np.clip(f_tail(variance[fewer] / scale, df[fewer], prior_df), *_TAIL_RANGE)
    equivalent = variance.copy()
    equivalent[fewer] = scale / special.fdtri(prior_df, df.max(), tail)
    return equivalent


def _match_winsorized(residuals: Array, df: float, plain_df: float) -> tuple[float, float]:
    """Return the d0 and log s0^2 under which log variances have these Winsorized moments."""
    winsorized = np.clip(residuals, *np.quantile(residuals, [_TAILS[0], 1 - _TAILS[1]]))
    bounds = np.clip(plain_df, *_DF_RANGE), _DF_RANGE[1]  # setting outliers aside can only raise d0
    prior_df = _solve_df(lambda d0: _winsorized_log_f(df, d0)[1], winsorized.var(ddof=1), bounds)
    log_scale = winsorized.mean() - _winsorized_log_f(df, prior_df)[0]
    if prior_df == _DF_RANGE[1]:
        return np.inf, log_scale
    return prior_df, log_scale


def _winsorized_log_f(df: float, prior_df: float) -> tuple[float, float]:
    """Return the mean and variance of Winsorized log F, by integrating its quantile function."""
    nodes, weights = _QUADRATURE
    half_width = (1 - _TAILS.sum()) / 2
    chances = _TAILS[0] + half_width * (1 + np.append(nodes, [-1, 1]))
    weights = np.append(half_width * weights, _TAILS)
    log_f = np.log(special.fdtri(df, prior_df, chances))
    mean = weights @ log_f
    return mean, weights @ (log_f - mean) ** 2


def _discount_outliers(ratio: Array, df: float, bulk_df: float, pooled_df: float) -> Array:
    """Mix the bulk's prior df with an outlier's, by each variance's chance of belonging to the bulk."""
    order = np.argsort(ratio)[::-1]
    ranks = np.arange(1, len(ratio) + 1)
    belongs = np.minimum(f_tail(ratio[order], df, bulk_df) * len(ratio) / (ranks - 0.5), 1)
    # A larger variance must never get more df: pool the top ranks as far as their mean falls.
    running_mean = np.cumsum(belongs) / ranks
    belongs[: running_mean.argmin() + 1] = running_mean.min()
    belongs = np.maximum.accumulate(belongs)
    finite_df = pooled_df if np.isinf(bulk_df) else bulk_df
    # An outlier's df is that at which the largest variance would be the median.
    outlier_df = _solve_df(lambda d0: f_tail(ratio.max(), df, d0), 0.5, (_WIDEST_DF_RANGE[0], finite_df))
    outlying = (belongs < 1) & (outlier_df < finite_df)
    prior_df = np.empty(len(ratio))
    prior_df[order] = np.where(outlying, belongs * finite_df + (1 - belongs) * outlier_df, bulk_df)
    return prior_df
