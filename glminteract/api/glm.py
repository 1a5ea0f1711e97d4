"""`glm`: an R-style formula in, a statsmodels result out."""

import inspect
from collections.abc import Mapping
from typing import Any

from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from glminteract.api.result.prediction import Offsets
from glminteract.api.result.results import wrap
from glminteract.errors import GlmInteractError, choose, unknown, warn
from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.fitting.reading import read_sample
from glminteract.inference.sandwich import COV_TYPES
from glminteract.models.glm import glm_model
from glminteract.models.model import Model

# R's options that we do not take, with what to write instead.
_ELSEWHERE = {
    "weights": (
        "weights= could mean three things. Pass freq_weights= for counts of repeated rows; var_weights= for "
        "precisions, or the trials behind proportions, as R's weights are; or sampling_weights= for a survey's."
    ),
    "subset": "There is no subset=. Filter the data first, as in data[data.age > 18].",
}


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
    penalty: str | None = None,
    context: Mapping[str, Any] | None = None,
    **_refused: Any,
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
    penalty : {"firth"}, optional
        Maximize a binomial or Poisson likelihood times Jeffreys' prior, which gives finite estimates under separation.
    context : dict, optional
        Functions and constants for the formula, by name. Without it they are looked up where you make this call.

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
    for name in _refused:
        if name in _ELSEWHERE:
            raise GlmInteractError(_ELSEWHERE[name])
        raise unknown("option", name, list(inspect.signature(glm).parameters)[:-1])
    if penalty is not None:
        choose("penalty", penalty, ("firth",))
    chosen = read_family(family, link)
    cov_type = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower(), cov_type)
    if cluster is None:
        choose("cov_type (for clusters, pass cluster=)", cov_type, COV_TYPES)
    elif cov_type not in ("nonrobust", "cluster", "HC1"):
        raise GlmInteractError(f"cluster= sets the covariance itself. Leave out cov_type={cov_type!r}.")
    extras = {"offset": offset, "exposure": exposure}
    frame, sample = read_sample(
        formula,
        data,
        chosen,
        context=context,
        **extras,
        freq_weights=freq_weights,
        var_weights=var_weights,
        cluster=cluster,
    )
    fit = GlmFit.of(frame.rows, chosen, sample, penalty=penalty)
    clusters = None if cluster is None else frame.extras["cluster"].codes
    model = glm_model(fit, cov_type, clusters)
    if not fit.solution.converged:
        warn(model.notes[0], ConvergenceWarning)
    warn_of_faults(model)
    values = {role: frame.extras[role] for role in extras if role in frame.extras}
    names = {role: name for role, name in extras.items() if isinstance(name, str)}
    return wrap(model, cov_type if cluster is None else "cluster", Offsets(frame.offset, values, names))


def warn_of_faults(model: Model) -> None:
    if model.faults:
        warn(" ".join(finding.message for finding in model.faults) + " See gi.audit(fit) for remedies.")
