"""`fit_many` and `fit_counts`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from glminteract.api.glm import warn_of_faults
from glminteract.api.many.result import ManyFit
from glminteract.errors import check_flags, choose
from glminteract.fitting.many.counts.normalising import normalise
from glminteract.fitting.many.counts.voom import weigh_counts
from glminteract.fitting.many.fit import Moderation, fit_responses, linear_model, on_log_scale
from glminteract.fitting.many.reading.matrices import read_assay
from glminteract.fitting.many.reading.pseudobulk import average_values, sum_counts
from glminteract.fitting.many.study import read_study
from glminteract.models.adapters import as_model


def fit_many(
    formula: str,
    samples: Any,
    responses: Any = None,
    *,
    transform: str | None = None,
    weights: Any = None,
    sample_weights: bool = False,
    block: Any = None,
    correlation: float | None = None,
    trend: Any = False,
    robust: bool = False,
    moderate: bool = True,
    pseudobulk: str | bool | None = None,
    genes: Any = None,
    layer: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> ManyFit:
    """Fit one linear model to every row of `responses`, and moderate their variances by empirical Bayes.

    Parameters
    ----------
    formula : str
        The design, such as ``"~ genotype * treatment"``.
    samples : DataFrame or AnnData
        One row per sample. An AnnData, which may be sparse or backed, also supplies the responses.
    responses : DataFrame or array
        Responses by samples, on a log scale for expression. Labelled columns are matched to the index of
        `samples`. NaN or a mask marks a missing value; each response gets its own covariance, df and estimability.
    transform : {"log2", "none"}, optional
        Take logarithms, with zeros as missing, or fit the values as they are. Without it, values that are
        evidently not on a log scale are refused. Read counts belong in `fit_counts`.
    weights : str, Series, DataFrame or array, optional
        Precision weights: a vector in the order of `samples`, or a matrix laid out as `responses`. With an
        AnnData, a matrix is laid out as ``X``, and may be named as a layer.
    sample_weights : bool
        Estimate a weight for each sample from all the responses, so that a noisy sample counts for less. Errors
        allow for the weights being estimated, unless a question asks for ``inference="classical"``.
    block : str, Series or array, optional
        Labels of samples that share a correlation, such as a subject's.
    correlation : float, optional
        That correlation. By default it is estimated as a consensus over the responses.
    trend : bool, str, Series or array
        Let the prior variance follow each response's mean, or else one number for each response, such as the
        logarithm of a peptide count. A string names a column of `genes`.
    robust : bool
        Keep outlying variances from shaping the prior, and shrink them less.
    moderate : bool
        If false, each response keeps its own variance, as in `glm`.
    pseudobulk : str or False, optional
        The column of donors, if the rows are single cells. The cells of each donor and combination of the formula's
        variables are averaged into one sample. False says that the rows are independent, however they look.
        A donor's several samples form a block, unless `block` or the formula says otherwise.
    genes : DataFrame or Series, optional
        Annotation, matched to the responses by id, for tables and plots. The default is an AnnData's ``var``.
    layer : str, optional
        The AnnData layer to use in place of ``X``.
    context : dict, optional
        Functions and constants for the formula, as in `glm`.

    Returns
    -------
    ManyFit

    Examples
    --------
    >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
    >>> gi.interaction(fit, "mol.biol", "sex").top(2)[["response", "estimate", "p_adjusted"]].round(3)
         response  estimate  p_adjusted
    717  35683_at    -0.716       0.376
    160    276_at     2.515       0.376
    """
    check_flags(robust=robust, moderate=moderate)
    if transform is not None:
        choose("transform", transform, ("log2", "none"))
    assay = read_assay(samples, responses, what="responses", layer=layer, weights=weights)
    combine = partial(average_values, refuse_counts=transform is None)
    study = read_study(formula, assay, block, genes, pseudobulk, combine, context)
    study = on_log_scale(study, transform)
    model = linear_model(study, correlation, sample_weights)
    moderation = Moderation.read(study, moderate=moderate, robust=robust, trend=trend)
    fit = ManyFit(fit_responses(study, model, model.weigh(study.values, study.weights), moderation))
    warn_of_faults(as_model(fit))
    return fit


def fit_counts(
    formula: str,
    samples: Any,
    counts: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    robust: bool = False,
    sample_weights: bool = False,
    pseudobulk: str | bool | None = None,
    genes: Any = None,
    layer: str | None = None,
    min_count: float = 10,
    context: Mapping[str, Any] | None = None,
) -> ManyFit:
    """Fit one model to the read counts of every gene, in log2 counts per million.

    Genes with too few reads are left out (Chen, Lun and Smyth 2016), the libraries are normalised by TMM
    (Robinson and Oshlack 2010), and each value is weighted by its precision (voom; Law et al. 2014).

    Parameters
    ----------
    formula : str
        The design, such as ``"~ genotype * treatment"``.
    samples : DataFrame or AnnData
        One row per sample. An AnnData, which may be sparse or backed, also supplies the counts.
    counts : DataFrame, array or sparse matrix
        Raw counts, genes by samples. They may be fractional, as when they are estimated from transcripts.
    block, correlation, robust, sample_weights, genes, layer, context
        As in `fit_many`.
    pseudobulk : str or False, optional
        The column of donors, if the rows are single cells. The cells of each donor and combination of the formula's
        variables are summed into one sample. False says that the rows are independent, however they look.
        A donor's several samples form a block, unless `block` or the formula says otherwise.
    min_count : float
        The reads, in a library of median size, that a gene needs in about as many samples as the smallest group has.

    Returns
    -------
    ManyFit
        Its ``responses`` are the genes that were kept. Its ``samples`` have ``lib_size`` and ``norm_factor``.

    Examples
    --------
    >>> sheet = pd.DataFrame({"genotype": list("aaaabbbb"), "treatment": list("uuvvuuvv")})
    >>> counts = np.random.default_rng(0).negative_binomial(20, 0.05, (500, 8))
    >>> counts[7, 6:] *= 16
    >>> counts[400:] = 0
    >>> fit = gi.fit_counts("~ genotype * treatment", sheet, counts)
    >>> len(fit.responses), gi.interaction(fit, "genotype", "treatment").top(1)["response"].tolist()
    (400, [7])
    """
    check_flags(robust=robust)
    assay = read_assay(samples, counts, what="counts", layer=layer)
    study = read_study(formula, assay, block, genes, pseudobulk, sum_counts, context)
    model = linear_model(study, correlation, sample_weights)
    study, sizes = normalise(study, min_count)
    weighting, mean_variance = weigh_counts(model, study.values, sizes)
    fit = ManyFit(fit_responses(study, model, weighting, Moderation(is_robust=robust)), mean_variance)
    warn_of_faults(as_model(fit))
    return fit
