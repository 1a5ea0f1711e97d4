"""Read the family, the rows and the kind of covariance out of a statsmodels result."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.fitting.families import Family, read_family
from glminteract.fitting.sample import Sample, check_range
from glminteract.formula.engines import rebuild
from glminteract.formula.rows import Rows
from glminteract.formula.table import Table
from glminteract.inference.sandwich import COV_TYPES

_FAMILIES = {
    "OLS": ("gaussian",),
    "WLS": ("gaussian",),
    "MixedLM": ("gaussian",),
    "Logit": ("binomial",),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson",),
}
BEYOND_GLM = ("GEE", "MixedLM", "NegativeBinomial")
_SUPPORTED = (*_FAMILIES, "GLM", *BEYOND_GLM)


def kind_of(result: Any) -> str:
    """Name the model's exact class, since a subclass may mean another model, or refuse the result."""
    model: Any = getattr(result, "__dict__", {}).get("model")
    kind = type(model).__name__
    if type(result).__name__ in _SUPPORTED:
        raise GlmInteractError("This model has not been fitted. Call its .fit(), and pass the result.")
    if kind not in _SUPPORTED or not hasattr(result, "cov_params"):
        raise GlmInteractError(
            f"A {type(result).__name__} of {kind} is not a supported fit. ".replace(" of NoneType", "")
            + "Pass a result of gi.glm, gi.fit_many or gi.from_coefficients, or of smf.glm, ols, wls, "
            "logit, probit, poisson, negativebinomial, gee or mixedlm."
        )
    is_penalized = getattr(result, "regularized", False) or type(result).__name__.startswith("L1")
    if is_penalized or hasattr(result, "constraints") or getattr(model, "constraint", None) is not None:
        raise GlmInteractError("A penalized or constrained fit has no ordinary covariance. Use .fit().")
    if getattr(model.data, "frame", None) is None or _spec(model) is None:
        raise GlmInteractError(
            "This result was fitted without a formula, so its variables are unknown. "
            "Fit it with gi.glm or statsmodels.formula.api."
        )
    if model.exog is None:
        raise GlmInteractError("This result's data were removed with remove_data(). Fit it again.")
    return kind


def _spec(model: Any) -> Any:
    """statsmodels 0.15 calls it model_spec, and 0.14 design_info."""
    return getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)


def scale_of(result: Any) -> str | float | None:
    """Return the ``scale=`` that a GLM was fitted with. The model keeps only that of its latest fit."""
    model, scale = result.model, float(result.scale)
    if getattr(model, "scale", None) == scale or not np.isfinite(scale):
        return model.scaletype
    if scale == 1 and read_family(model.family).is_discrete:
        return None
    pearson = np.sum(model.iweights * (model.endog - result.mu) ** 2 / model.family.variance(result.mu))
    estimates = {
        "X2": pearson,
        "dev": model.family.deviance(model.endog, result.mu, model.var_weights, model.freq_weights),
    }
    return next(
        (name for name, total in estimates.items() if np.isclose(total, scale * result.df_resid, 1e-6, 0)), scale
    )


def family_of(result: Any, kind: str, scale: str | float | None) -> Family:
    model = result.model
    if kind in _FAMILIES:
        return read_family(*_FAMILIES[kind])
    if kind == "NegativeBinomial":
        alpha = 1.0 if model.loglike_method == "geometric" else float(result.params[-1])
        return Family(families.NegativeBinomial(alpha=alpha if alpha > 0 else 1e-8))
    family = read_family(model.family)
    return replace(family, quasi=family.is_discrete and isinstance(scale, str))


def covariance_of(result: Any, kept: Array | slice) -> tuple[str | None, Array | None]:
    """Return the covariance's type and clusters as `glm` takes them; None if only statsmodels has it."""
    name, options = str(result.cov_type), getattr(result, "cov_kwds", None) or {}
    if name == "cluster" and options.get("use_correction", True):
        groups = np.squeeze(np.asarray(options["groups"]))
        return (name, pd.factorize(groups[kept])[0]) if groups.ndim == 1 else (None, None)
    return {known.lower(): known for known in COV_TYPES}.get(name.lower()), None


def rows_of(model: Any, kind: str, family: Family) -> tuple[Rows, Sample, Array | slice]:
    """Return the design and the sample of the rows with any weight, and which of the fit's rows those are."""
    table = Table(model.data.frame)
    sample = _sample(model, kind, table)
    kept = slice(None) if sample.weights is None or sample.weights.all() else sample.weights > 0
    sample = sample.take(kept)
    if kind != "GEE" or family.is_discrete:  # a GEE needs no more of its family than the variance
        check_range(sample, family)
    return _design(model, table, kept), sample, kept


def _sample(model: Any, kind: str, table: Table) -> Sample:
    def side(name: str, idle: float) -> Array | None:
        values = getattr(model, name, None)
        if values is None or np.all(values == idle):
            return None
        return np.broadcast_to(values, len(model.endog)).astype(float)

    label, event, trials = model.endog_names, None, side("n_trials", 1)
    if not isinstance(label, str):  # two columns: successes and failures, or the levels of a factor
        levels = re.fullmatch(r"(.*?)\[(.*)\]\n\1\[.*\]", "\n".join(label), re.DOTALL)
        label, event = levels.groups() if levels and trials is None else (f"cbind({', '.join(label)})", None)
    elif label in table and pd.api.types.is_bool_dtype(table.series(label)):
        event = "True"  # formulaic reads booleans as numbers
    if np.ndim(model.endog) != 1:
        raise GlmInteractError(f"The response {label} has several columns. Code it as one column of numbers.")
    offsets = [values for name in ("offset", "exposure") if (values := side(name, 0)) is not None]
    offset = np.sum(offsets, axis=0) if offsets else None  # the exposure is already logged
    weights = side("weights" if kind in ("WLS", "GEE") else "var_weights", 1)
    return Sample(label, np.array(model.endog, dtype=float), event, trials, side("freq_weights", 1), weights, offset)


def _design(model: Any, table: Table, kept: Array | slice) -> Rows:
    """Rebuild the design from the caller's frame, which may have changed since, and check it against the fit."""
    rows, fault = _used_rows(model, table), ""
    if len(rows) == len(model.exog):
        is_all = isinstance(kept, slice) and np.array_equal(rows, np.arange(len(table)))
        chosen, n_dropped = slice(None) if is_all else rows[kept], len(table) - len(rows)
        try:
            design = rebuild(str(model.formula), _spec(model), table, chosen, n_dropped)
            if _reproduces(design, model.exog, kept):
                return design
        except GlmInteractError as error:
            fault = f" ({error})"
    raise GlmInteractError(
        f"The fit's design cannot be rebuilt from its data frame{fault}. Either the frame has changed since "
        "the fit, or the formula engine misread a column, as it does small integers and nullable types. "
        "Fit again, or use gi.glm, which keeps its own copy."
    )


def _reproduces(rows: Rows, exog: Array, kept: Array | slice) -> bool:
    """Compare one random combination of the columns, as closely as float32 data allow."""
    if sum(block.width for block in rows.design.blocks) != exog.shape[1]:
        return False
    size = np.abs(exog[:: len(exog) // 500 + 1]).max(axis=0)
    probe = np.random.default_rng(0).uniform(1, 2, len(size)) / np.where(size > 0, size, 1)
    expected, rebuilt = (exog @ probe)[kept], rows.times(probe)
    return bool(np.abs(rebuilt - expected).max() <= 1e-5 * max(np.abs(expected).max(), 1))


def _used_rows(model: Any, table: Table) -> Array:
    labels = model.data.row_labels
    if table.index.equals(labels):
        return np.arange(len(table))
    if table.index.is_unique:
        rows = table.index.get_indexer(labels)
        return rows[rows >= 0]
    if len(dropped := getattr(model.data, "missing_row_idx", [])):
        return np.delete(np.arange(len(table)), dropped)
    # A GEE does not record its dropped rows.
    used = [name for name in table.names if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", str(model.formula))]
    return np.flatnonzero(np.all([table.series(name).notna() for name in used], axis=0))
