"""`glm`: an R-style formula in, a statsmodels result out."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from statsmodels.genmod.generalized_linear_model import GLMResultsWrapper
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from glminteract.api.result.partitioned import PartitionedResults
from glminteract.api.result.prediction import Offsets
from glminteract.api.result.results import CellResults, CellResultsWrapper
from glminteract.errors import GlmInteractError, choose, unknown, warn
from glminteract.fitting.data.reading import read_clusters, read_sample, read_sampling, split_clusters
from glminteract.fitting.families import read_family
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.values.frames import is_dask
from glminteract.inference.sandwich import COV_TYPES
from glminteract.models.glm import GlmRequest, glm_model
from glminteract.models.model import Model
from glminteract.partitions.models import partitioned_model

_COV_SPELLINGS = {name.lower(): name for name in COV_TYPES}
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
    sampling_weights: Any = None,
    cov_type: str = "nonrobust",
    cluster: Any = None,
    strata: Any = None,
    penalty: str | None = None,
    context: Mapping[str, Any] | None = None,
    **_refused: Any,
) -> GLMResultsWrapper:
    """Fit a generalized linear model.

    Parameters
    ----------
    formula : str
        In R's spelling or Python's, such as ``"y ~ A * x + log(z)"``. It is evaluated as Python code.
        Factors after a bar, as in ``"y ~ A * x | unit + year"``, are absorbed: their effects are fitted, however many
        they are, but are listed only in the result's ``absorbed``.
    data : DataFrame or dict
        A pandas, polars or pyarrow table, or a dict of columns. Rows with a missing value are dropped. A polars
        LazyFrame or a DuckDB relation is collected, in the columns needed. A Dask DataFrame stays in its partitions,
        and its weights, offsets and clusters are then names of its columns, or Dask Series.
    family : str or statsmodels family
        ``gaussian``, ``binomial``, ``poisson``, ``quasipoisson``, ``quasibinomial``, ``gamma``,
        ``inverse_gaussian`` or ``negativebinomial`` (whose shape is estimated).
    link : str or statsmodels link, optional
        ``identity``, ``log``, ``logit``, ``probit``, ``cloglog``, ``loglog``, ``cauchit``, ``inverse``,
        ``inverse_squared``, ``sqrt`` or ``logc``. The default is R's.
    offset, exposure, freq_weights, var_weights : str, Series or array, optional
        A column name, a Series (aligned by index) or an array. Rows of weight 0 count for nothing.
    sampling_weights : str, Series or array, optional
        A survey's weights, on any scale. The errors are then design-based, and averages use the weights.
        A weight of 0 puts a row outside the subpopulation, and keeps its unit in the design.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3"}
        The covariance of the coefficients. Beside `cluster`, ``"HC1"`` gives that of Stata and statsmodels.
    cluster : str, Series or array, or a list of two, optional
        Cluster labels, for bias-reduced (CR2) errors with Satterthwaite's df. Two columns cluster in both ways.
        In a survey, these are the sampling units of the first stage.
    strata : str, Series or array, optional
        A survey's strata.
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
    extras = {
        "offset": offset,
        "exposure": exposure,
        "freq_weights": freq_weights,
        "var_weights": var_weights,
        "sampling_weights": sampling_weights,
        "strata": strata,
    }
    request = GlmRequest(
        formula,
        data,
        read_family(family, link),
        context,
        extras={role: values for role, values in extras.items() if values is not None},
        clusters={} if cluster is None else split_clusters(cluster),
        cov_type=_COV_SPELLINGS.get(str(cov_type).lower(), cov_type),
        penalty=penalty,
    )
    _check_errors(request)
    if is_dask(data):
        result: CellResults = PartitionedResults(_naming_exposure(partitioned_model(request), request), request)
    else:
        result = _fit_in_memory(request)
    model = result.glminteract_fit
    if not result.converged:
        warn(model.notes[0], ConvergenceWarning)
    warn_of_faults(model)
    return CellResultsWrapper(result)


def _fit_in_memory(request: GlmRequest) -> CellResults:
    family, extras, clusters = request.family, request.extras, request.clusters
    frame, sample = read_sample(
        request.formula, request.data, family, context=request.context, absorbs=True, **extras, **clusters
    )
    sampling = None
    if request.is_survey:
        sampling = read_sampling(frame, clusters.get("cluster"), extras.get("strata"))
    fit = GlmFit.of(frame.rows, family, sample, penalty=request.penalty)
    model = glm_model(fit, request.cov_type, read_clusters(frame, clusters), sampling=sampling)
    if frame.n_lacking_weight:
        note = (
            f"Rows that lack only their sampling weight: {frame.n_lacking_weight:,}. They are left out. If they belong "
            "to the population, as another wave may, use a weight that covers them."
        )
        model = replace(model, notes=[*model.notes, note])
    return CellResults(_naming_exposure(model, request), request, Offsets.of(frame.offset, frame.extras, extras))


def _naming_exposure(model: Model, request: GlmRequest) -> Model:
    """Let rates be told per unit of the exposure's column, unless another offset adds to it."""
    name = request.extras.get("exposure")
    if not isinstance(name, str) or "offset" in request.extras or model.design.offsets:
        return model
    return replace(model, labels=replace(model.labels, exposure=name))


def _check_errors(request: GlmRequest) -> None:
    """Refuse options that ask for two kinds of standard error."""
    cov_type = request.cov_type
    if request.is_survey:
        _check_survey(request)
    elif not request.clusters:
        choose("cov_type (for clusters, pass cluster=)", cov_type, COV_TYPES)
    elif cov_type not in ("nonrobust", "cluster", "HC1"):
        raise GlmInteractError(
            f"cluster= sets the covariance itself. Leave out cov_type={cov_type!r} for CR2, "
            'or pass cov_type="HC1" for the errors of Stata and statsmodels.'
        )
    if request.penalty is not None and (request.clusters or request.is_survey or cov_type != "nonrobust"):
        raise GlmInteractError(
            "A penalized fit's residuals hold the penalty's pull, so they give no robust standard errors. "
            "Leave out penalty=, or the clusters, survey design or cov_type."
        )


def _check_survey(request: GlmRequest) -> None:
    if request.cov_type != "nonrobust":
        raise GlmInteractError(
            f"A survey's design sets the covariance itself. Leave out cov_type={request.cov_type!r}."
        )
    if len(request.clusters) > 1:
        raise GlmInteractError("A survey's cluster= is one column: the units that were drawn at the first stage.")
    if "freq_weights" in request.extras:
        raise GlmInteractError(
            "freq_weights= does not say how a survey's repeated rows were drawn. Give each its own row, or, if "
            "they share a sampling unit, multiply sampling_weights= by the frequencies."
        )


def warn_of_faults(model: Model) -> None:
    faults = [finding for finding in model.faults if finding.severity == "fault"]
    if faults:
        warn(" ".join(finding.message for finding in faults) + " See gi.audit(fit) for remedies.")
