"""`glm`: an R-style formula in, a statsmodels result out."""

from typing import Any

from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from glminteract.api.result.prediction import Offsets
from glminteract.api.result.results import wrap
from glminteract.errors import GlmInteractError, choose, warn
from glminteract.fitting.estimation import assemble, read_sample, solve_sample
from glminteract.fitting.families import read_family
from glminteract.inference.covariance import COV_TYPES
from glminteract.models.model import Fit


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: Any = None,
    offset: Any = None,
    exposure: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
    cov_type: str = "nonrobust",
    cluster: Any = None,
) -> GLMResultsWrapper:
    """Fit a generalized linear model.

    Parameters
    ----------
    formula : str
        In R's spelling or Python's, such as ``"y ~ A * x + log(z)"``. It is evaluated as Python code.
    data : DataFrame or dict
        A pandas, polars or pyarrow table, or a dict of columns. Rows with a missing value are dropped.
    family : str or statsmodels family
        ``gaussian``, ``binomial``, ``poisson``, ``quasipoisson``, ``quasibinomial``, ``gamma``,
        ``inverse_gaussian`` or ``negativebinomial`` (whose shape is estimated).
    link : str or statsmodels link, optional
        ``identity``, ``log``, ``logit``, ``probit``, ``cloglog``, ``loglog``, ``cauchit``, ``inverse``,
        ``inverse_squared``, ``sqrt`` or ``logc``. The default is R's.
    offset, exposure, freq_weights, var_weights : str, Series or array, optional
        A column name, a Series (aligned by index) or an array. Rows of weight 0 count for nothing.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3"}
        The covariance of the coefficients.
    cluster : str, Series or array, optional
        Cluster labels, for a cluster-robust covariance.

    Returns
    -------
    statsmodels.genmod.generalized_linear_model.GLMResultsWrapper
        It gives no standard error, p-value or interval for what the data do not determine.

    Warns
    -----
    DesignWarning
        If the design is rank-deficient or separated, with the cause.
    statsmodels.tools.sm_exceptions.ConvergenceWarning
        If the fit does not converge.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="quasipoisson")
    >>> float(fit.params["wool[T.B]:tension[T.M]"].round(3))
    0.638
    """
    chosen = read_family(family, link)
    cov_type = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower(), cov_type)
    if cluster is None:
        choose("cov_type (for clusters, pass cluster=)", cov_type, COV_TYPES)
    elif cov_type not in ("nonrobust", "cluster", "HC1"):
        raise GlmInteractError(f"cluster= sets the covariance itself. Leave out cov_type={cov_type!r}.")
    extras = {"offset": offset, "exposure": exposure}
    frame, sample = read_sample(
        formula, data, chosen, **extras, freq_weights=freq_weights, var_weights=var_weights, cluster=cluster
    )
    problem, solution = solve_sample(frame.design, chosen, sample)
    clusters = None if cluster is None else frame.extras["cluster"].codes
    fit = assemble(frame.design, problem, solution, sample, cov_type, clusters)
    if not solution.converged:
        warn(fit.notes[0], ConvergenceWarning)
    warn_of_faults(fit)
    values = {role: frame.extras[role] for role in extras if role in frame.extras}
    names = {role: name for role, name in extras.items() if isinstance(name, str)}
    return wrap(fit, cov_type if cluster is None else "cluster", Offsets(frame.offset, values, names))


def warn_of_faults(fit: Fit) -> None:
    if fit.faults:
        warn(" ".join(finding.message for finding in fit.faults) + " See gi.audit(fit) for remedies.")
