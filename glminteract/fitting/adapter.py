"""Turn a result that the user fitted with statsmodels into a `Fit`."""

import re
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, warn
from glminteract.fitting.covariance import COV_TYPES, Covariance, square_root
from glminteract.fitting.estimation import assemble, solve_sample
from glminteract.fitting.families import Family, read_family
from glminteract.fitting.fit import Fit
from glminteract.fitting.sample import Sample, check_range
from glminteract.fitting.solver import Solution
from glminteract.formulas.design import DesignSpec
from glminteract.formulas.engines import rebuild
from glminteract.formulas.table import Table

_NAMED_FAMILIES = {
    "OLS": ("gaussian",),
    "WLS": ("gaussian",),
    "MixedLM": ("gaussian",),
    "Logit": ("binomial",),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson",),
}
_SUPPORTED = (*_NAMED_FAMILIES, "GLM", "GEE", "NegativeBinomial")
_ADAPTED: "weakref.WeakKeyDictionary[Any, Fit]" = weakref.WeakKeyDictionary()


def as_fit(result: Any) -> Fit:
    """Return the `Fit` behind anything that the public functions accept."""
    if isinstance(result, Fit):
        return result
    inner = getattr(result, "__dict__", {}).get("_results", result)
    if own := getattr(inner, "__dict__", {}).get("glminteract_fit"):
        return own
    kind = _check_supported(inner)
    if inner not in _ADAPTED:
        _ADAPTED[inner] = _adapt(inner, kind)
    return _ADAPTED[inner]


def _check_supported(result: Any) -> str:
    model = getattr(result, "__dict__", {}).get("model")
    kind = "GLM" if type(model).__name__ == "CellGLM" else type(model).__name__
    if type(result).__name__ in _SUPPORTED:
        raise GlmInteractError("This model has not been fitted. Call its .fit(), and pass the result.")
    if kind not in _SUPPORTED or not hasattr(result, "cov_params"):
        raise GlmInteractError(
            f"A {type(result).__name__} is not a supported fit. Pass a result of gi.glm, gi.fit_many or "
            "gi.from_coefficients, or of smf.glm, ols, wls, logit, probit, poisson, negativebinomial, gee or mixedlm."
        )
    if hasattr(result, "constraints") or type(result).__name__.startswith("L1"):
        raise GlmInteractError(
            "A penalized or constrained fit has no ordinary covariance. Use a plain .fit()."
        )
    if getattr(model.data, "frame", None) is None or _spec(model) is None:
        raise GlmInteractError(
            "This result was fitted without a formula, so its variables are unknown. "
            "Fit it with gi.glm or statsmodels.formula.api."
        )
    if model.exog is None:
        raise GlmInteractError("This result's data were removed with remove_data(). Fit it again.")
    return kind


def _spec(model: Any) -> Any:
    return getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)


def _adapt(result: Any, kind: str) -> Fit:
    model = result.model
    family, sample = _family(result, kind), _sample(model, kind)
    kept = slice(None) if sample.weights is None or (sample.weights > 0).all() else sample.weights > 0
    sample = replace(
        sample,
        **{k: v[kept] for k, v in vars(sample).items() if isinstance(v, np.ndarray) and k != "weights"},
    )
    if kind != "GEE" or family.is_discrete:
        check_range(sample, family)
    table = Table(model.data.frame)
    if sample.label in table and pd.api.types.is_bool_dtype(table.series(sample.label)) and not sample.event:
        sample = replace(sample, event="True")  # formulaic reads booleans as numbers
    design = _design(model, table, kept, sample)
    theirs = np.array(result.params, dtype=float)[: len(design.columns)]
    problem, solution = solve_sample(design, family, sample, theirs)
    cov_type, clusters = _cov_type(result, kind, kept)
    dispersion = float(result.scale) if kind == "GLM" and model.scaletype not in (None, "x2", "X2") else None
    fit = assemble(design, problem, solution, sample, cov_type or "nonrobust", clusters, dispersion)
    if dispersion and isinstance(model.scaletype, float):
        fit = replace(fit, covariance=replace(fit.covariance, df=np.inf))
    if kind in ("GEE", "MixedLM", "NegativeBinomial"):
        return _with_their_estimates(fit, result, kind, theirs)
    return _reconcile(fit, solution, result, theirs, cov_type)


def _family(result: Any, kind: str) -> Family:
    model = result.model
    if kind in _NAMED_FAMILIES:
        return read_family(*_NAMED_FAMILIES[kind])
    if kind == "NegativeBinomial":
        alpha = 1.0 if model.loglike_method == "geometric" else float(result.params[-1])
        return Family(families.NegativeBinomial(alpha=alpha if alpha > 0 else 1e-8))
    family = read_family(model.family)
    return replace(family, quasi=family.is_discrete and isinstance(model.scaletype, str) and kind == "GLM")


def _sample(model: Any, kind: str) -> Sample:
    def array(name: str) -> Array | None:
        values = getattr(model, name, None)
        return (
            None
            if values is None or np.all(values == 1)
            else np.broadcast_to(values, len(model.endog)).astype(float)
        )

    offsets = [
        np.asarray(v, dtype=float)
        for name in ("offset", "exposure")
        if (v := getattr(model, name, None)) is not None
    ]
    offset = np.zeros(len(model.endog)) + sum(offsets) if offsets else None  # the exposure is already logged
    label, event = model.endog_names, None
    if not isinstance(label, str):
        levels = [re.fullmatch(r"(.*?)\[(.*)\]", name, re.DOTALL) for name in label]
        is_factor = levels[0] and levels[1] and levels[0][1] == levels[1][1] and array("n_trials") is None
        label, event = (
            (levels[0][1], levels[0][2]) if is_factor and levels[0] else (f"cbind({', '.join(label)})", None)
        )
    if np.ndim(model.endog) != 1:
        raise GlmInteractError(f"The response {label} has several columns. Code it as one column of numbers.")
    weights = array("weights" if kind in ("WLS", "GEE") else "var_weights")
    return Sample(
        label,
        np.array(model.endog, dtype=float),
        event,
        array("n_trials"),
        array("freq_weights"),
        weights,
        offset,
    )


def _design(model: Any, table: Table, kept: Array | slice, sample: Sample) -> DesignSpec:
    """Rebuild the design from the caller's frame, which may have changed since, and check it against the fit."""
    rows, fault = _rows(model, table), ""
    try:
        if len(rows) == len(model.exog):
            chosen = (
                slice(None)
                if isinstance(kept, slice) and np.array_equal(rows, np.arange(len(table)))
                else rows[kept]
            )
            design = rebuild(
                str(model.formula), _spec(model), table, chosen, sample.freq_weights, len(table) - len(rows)
            )
            if sum(block.width for block in design.blocks) == model.exog.shape[1]:
                size = np.abs(model.exog[:: len(rows) // 500 + 1]).max(axis=0)
                probe = np.random.default_rng(0).uniform(1, 2, len(size)) / np.where(size > 0, size, 1)
                expected = (model.exog @ probe)[kept]
                # The engines compute in the data's own precision, which may be float32.
                if np.abs(design.times(probe, design.training, design.n_rows) - expected).max() <= 1e-5 * max(
                    np.abs(expected).max(), 1
                ):
                    return design
    except GlmInteractError as error:
        fault = f" ({error})"
    raise GlmInteractError(
        f"The fit's design cannot be rebuilt from its data frame{fault}. Either the frame has changed since the fit, "
        "or the formula engine misread a column, as it does small integers and nullable types. "
        "Fit again, or use gi.glm, which keeps its own copy."
    )


def _rows(model: Any, table: Table) -> Array:
    """Find the rows of the frame that the fit used."""
    labels = pd.Index(model.data.row_labels)
    if labels.equals(table.index):
        return np.arange(len(table))
    if table.index.is_unique:
        rows = table.index.get_indexer(labels)
        return rows[rows >= 0]
    dropped = getattr(model.data, "missing_row_idx", [])
    if len(dropped):
        return np.delete(np.arange(len(table)), dropped)
    # GEE does not record its dropped rows.
    used = [
        name for name in table.names if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", str(model.formula))
    ]
    return np.flatnonzero(np.all([table.series(name).notna() for name in used], axis=0))


def _cov_type(result: Any, kind: str, kept: Array | slice) -> tuple[str | None, Array | None]:
    """Return the covariance in the terms of `glm`, or None if only statsmodels has it."""
    name, options = str(getattr(result, "cov_type", "")), getattr(result, "cov_kwds", None) or {}
    if kind in ("GEE", "MixedLM", "NegativeBinomial"):
        return None, None
    if (
        name == "cluster"
        and np.ndim(groups := np.squeeze(options["groups"])) == 1
        and options.get("use_correction", True)
    ):
        return name, pd.factorize(np.asarray(groups)[kept])[0]
    return {known.lower(): known for known in COV_TYPES}.get(name.lower()), None


def _reconcile(fit: Fit, solution: Solution, result: Any, theirs: Array, cov_type: str | None) -> Fit:
    """Keep statsmodels' numbers where they are sound, and otherwise ours, saying so."""
    sample, problem, notes = fit.sample, solution.problem, list(fit.notes)
    assert sample and fit.diagnosis
    is_linear = type(result.model).__name__ in ("OLS", "WLS")
    eta = problem.predictor(problem.layout.matrix(fit.design.blocks), theirs)
    with np.errstate(all="ignore"):
        gap = (
            (problem.family.deviance(eta, problem.y, problem.weights) - solution.deviance) / fit.dispersion
            if solution.iterations > 1 or solution.basis.extra.size
            else 0
        )
        rank = (
            sample.size
            - result.df_resid
            + (len(result.model.endog) - len(sample.y)) * (sample.freq_weights is None)
        )
    went_wrong = gap > 0.01 or not np.isfinite(theirs).all() or round(rank) < solution.basis.rank
    if went_wrong and not fit.separation:
        notes.append(
            "statsmodels did not find this model's maximum (a large offset or slow convergence does that), "
            "so its own summary is wrong. These numbers are from a refit; use gi.glm."
        )
        warn(notes[-1])
    is_regular = not (went_wrong or fit.diagnosis.is_deficient or fit.separation or solution.basis.extra.size)
    if cov_type is None:
        if went_wrong or fit.separation:
            raise GlmInteractError(
                f"The fit is separated or has not converged, so its {result.cov_type} covariance is not valid. Use gi.glm, with cluster= or an HC cov_type."
            )
        return _with_their_estimates(fit, result, "", theirs)
    if cov_type == "nonrobust":
        is_right = np.isnan(fit.dispersion) or abs(fit.dispersion / float(result.scale) - 1) < 1e-4
        if is_regular and not is_right:
            notes.append(
                f"statsmodels' dispersion of {float(result.scale):.4g} leaves out the trials or counts rows of weight 0. "
                f"Pearson's chi-square over the residual df, {fit.dispersion:.4g}, is used instead."
            )
    else:
        is_right = len(sample.y) == len(result.model.endog) and (
            is_linear or (cov_type in ("HC0", "cluster") and sample.weights is None)
        )
        if not (is_right and is_regular):
            cause = (
                "computes HC0 in its place"
                if cov_type in COV_TYPES[2:] and not is_linear
                else "is not reliable with such weights or such a design"
            )
            notes.append(f"The {cov_type} covariance was recomputed, because statsmodels {cause}.")
    if is_regular and is_right and np.isfinite(fit.covariance.root).all() and fit.covariance.blind is None:
        fit = replace(
            fit,
            coefficients=theirs,
            covariance=replace(fit.covariance, root=square_root(np.asarray(result.cov_params()))),
        )
    return replace(fit, notes=notes)


def _with_their_estimates(fit: Fit, result: Any, kind: str, theirs: Array) -> Fit:
    """Take the coefficients and the covariance as they stand, where we have no way to compute them."""
    assert fit.diagnosis
    basis, name = fit.diagnosis.basis, str(getattr(result, "cov_type", "nonrobust"))
    matrix = np.asarray(result.cov_params(), dtype=float)[: len(theirs), : len(theirs)]
    if not np.isfinite(matrix).all() or (basis.size @ np.abs(basis.extra)).max(initial=0) > 1e6:
        causes = (
            " ".join(finding.message for finding in fit.faults) or "Centre any variable with a large offset."
        )
        raise GlmInteractError(
            f"statsmodels could not compute a sound covariance for this fit. {causes} Fit again, or use gi.glm."
        )
    is_robust = name not in ("nonrobust", "naive", "fixed scale", "eim")
    label = f"{kind} {'model-based' if name == 'nonrobust' else name}".strip()
    df = getattr(result, "df_resid_inference", None) or (fit.covariance.df if not kind else result.df_resid)
    df = df if (getattr(result, "use_t", False) if kind else np.isfinite(fit.covariance.df)) else np.inf
    model_root = fit.covariance.root if is_robust else None
    notes = []
    if not getattr(result, "converged", True) or not (getattr(result, "mle_retvals", None) or {}).get(
        "converged", True
    ):
        notes.append(
            "statsmodels reports that THIS FIT DID NOT CONVERGE, so these numbers may be unreliable."
        )
    root = square_root(matrix)
    if not np.allclose(np.square(root).sum(axis=1), np.diag(matrix), rtol=1e-6, atol=0):
        notes.append("The covariance is not positive semidefinite, so its negative eigenvalues are set to 0.")
    if kind == "MixedLM":
        notes.append("Only the fixed effects are used. Normal tests are too liberal when groups are few.")
    reasons = {
        "GEE": "a GEE has no likelihood",
        "MixedLM": "refitting the fixed effects alone would ignore the random effects",
    }
    if getattr(result.model, "loglike_method", "") == "nb1":
        reasons[kind] = "an NB1 model is not a GLM"
    outcome = fit.diagnosis.outcome
    diagnosis = (
        replace(fit.diagnosis, outcome=replace(outcome, pearson=None)) if outcome and kind else fit.diagnosis
    )
    covariance = Covariance(root, label, df, model_root)
    return replace(
        fit,
        coefficients=theirs,
        covariance=covariance,
        diagnosis=diagnosis,
        notes=notes,
        no_likelihood=reasons.get(kind, ""),
    )
