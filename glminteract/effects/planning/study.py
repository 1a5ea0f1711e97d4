"""The model that a planned study would give: the true coefficients, with the covariance of its mix of rows."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from glminteract.arrays import Array, combinations, dense
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.data.sample import Sample
from glminteract.fitting.families import Family
from glminteract.formula.learning.frame import model_frame
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec, evaluate_offset
from glminteract.formula.syntax.parsing import parse
from glminteract.formula.values.table import Table, as_column, as_numbers, is_numeric
from glminteract.inference.clusters.one_way import Clustered, FewClusters
from glminteract.inference.covariance import Covariance
from glminteract.inference.events.floor import FewEvents
from glminteract.inference.likelihood.constrained import Constrained
from glminteract.inference.likelihood.dispersion import is_overdispersed
from glminteract.limits import check_limit
from glminteract.models.model import Model
from glminteract.models.pooled.model import for_each_copy
from glminteract.models.pooled.rows import Pooled
from glminteract.models.stated import NO_COVARIANCE

_SAME = 1e-6  # of a column's largest value, which allows for one that was stored in single precision


def planned_model(model: Model, data: Any, sd: float | None) -> Model:
    """Return the model on the planned mix of rows, with the covariance that those rows would give it."""
    if model.is_many:
        raise GlmInteractError("Power is for one response. State its coefficients with gi.from_coefficients.")
    if any(predictor.estimability.separation for predictor in model.predictors):
        raise GlmInteractError("This fit is separated, so it has no true values to plan with. State them instead.")
    model = for_each_copy(model, _with_overdispersion)
    uncertainty, family = model.uncertainty, model.family
    has_own_errors = len(model.rows) and uncertainty.label != NO_COVARIANCE
    if data is None and sd is None and has_own_errors:
        return _with_default_df(model)
    is_stated = model.is_stated or not has_own_errors
    one_copy = uncertainty.copies[0] if isinstance(uncertainty, Pooled) else model
    if family is None or not (is_stated or one_copy.fit is not None):
        raise GlmInteractError("data= and sd= are for a GLM. Leave them out, to plan more of the same rows.")
    if uncertainty.is_robust:
        raise GlmInteractError(
            f"This fit's covariance is {uncertainty.label}, which is known for its own rows alone. Leave out data= "
            "and sd=, to plan more of the same rows, or pass a fit with the model-based covariance."
        )
    if is_stated and family.estimates_shape:
        raise GlmInteractError(
            "Power depends on alpha. State it, as in family=sm.families.NegativeBinomial(alpha=0.5)."
        )
    if family.fixes_dispersion and sd is not None:
        raise GlmInteractError(f"The {family.name} family sets its own variance, so sd= does not apply.")
    if not family.fixes_dispersion and sd is None and is_stated:
        raise GlmInteractError("Give sd=, the residual standard deviation: power depends on the effect over it.")
    dispersion = model.dispersion if sd is None else sd**2

    rows, sample = _planned_rows(model, family, data)
    diagnosis = Diagnosis.of_rows(rows)
    root = _covariance_root(model.parameters, family, diagnosis, sample) * np.sqrt(dispersion)
    # Only whether the df are finite is read here: the power curve counts them at each n.
    df = np.inf if family.fixes_dispersion and dispersion == 1 else max(diagnosis.df_resid, 1)
    return replace(
        model,
        predictors=[replace(model.predictors[0], estimability=Estimability.of(diagnosis))],
        uncertainty=Covariance(root, "model-based", df),
        rows=rows,
        sample=sample,
        diagnosis=diagnosis,
        fit=None,
    )


def _with_default_df(model: Model) -> Model:
    """Take the covariance and the df that the default analysis would. A smaller study may have few clusters."""
    wald = model.under("auto").uncertainty
    if isinstance(wald, Constrained):
        wald = wald.wald
    if isinstance(wald, FewEvents):  # whose floor belongs to the events of this sample
        wald = wald.sandwich
    if type(wald) is Clustered and "auto" in model.inferences:
        wald = FewClusters.of(replace(wald, df=float(len(wald.grouping))), wald.grouping)
    if model.fit is not None and not wald.is_robust:
        return model
    return replace(model, uncertainty=wald, inferences={})


def _with_overdispersion(model: Model) -> Model:
    """Allow for the dispersion that the default analysis would, since without it a study would be far too small."""
    fit, covariance = model.fit, model.uncertainty
    if fit is None or not isinstance(covariance, Covariance) or covariance.is_robust:
        return model
    if model.dispersion != 1 or not is_overdispersed(fit):
        return model
    dispersion = fit.pearson_dispersion
    return replace(
        model,
        uncertainty=replace(covariance, root=covariance.root * np.sqrt(dispersion), df=fit.df_resid),
        dispersion=dispersion,
        notes=[*model.notes, f"The fit's dispersion of {dispersion:.3g}, where the family has 1, is allowed for."],
    )


def _covariance_root(coefficients: Array, family: Family, diagnosis: Diagnosis, sample: Sample) -> Array:
    """Return a root of the inverse of the expected information, at a dispersion of 1."""
    rows = diagnosis.rows
    eta = rows.times(coefficients)
    if sample.offset is not None:
        eta = eta + sample.offset
    with np.errstate(all="ignore"):
        mean, slope = family.link.inverse(eta)
    if not ((mean > family.bounds[0]) & (mean < family.bounds[1])).all():
        raise GlmInteractError(
            f"The coefficients give some of these rows a mean that is impossible for the {family.name} family."
        )
    information = slope**2 / family.variance(mean)
    if sample.weights is not None:
        information = information * sample.weights
    orthonormal = dense(diagnosis.basis.span.root)
    gram = np.zeros((diagnosis.basis.rank,) * 2)
    for chosen, matrix in rows.design.dense_chunks(rows.points(), len(rows)):
        columns = matrix @ orthonormal
        gram += columns.T @ (columns * information[chosen, None])
    return linalg.solve_triangular(linalg.cholesky(gram), orthonormal.T, trans="T").T


def _planned_rows(model: Model, family: Family, data: Any) -> tuple[Rows, Sample]:
    """Return the rows of `data`, with their offset and weights; without it the fit's own, or one for each cell."""
    if data is None and model.sample is not None:
        return model.rows, model.sample
    table = Table(_equal_cells(model) if data is None else data)
    rows = _read_rows(model.design, table)
    if model.predictors[0].estimability.screen(rows.points()).any():
        raise GlmInteractError(
            "The fit does not determine the mean in some rows of data, so it has no true values to plan with there. "
            "Leave those rows out, or state the coefficients with gi.from_coefficients."
        )
    offset = _planned_offset(model, table, rows)
    if offset is not None and not np.isfinite(offset).all():
        raise GlmInteractError("The offset must be finite in every row of data, and so an exposure must be above 0.")
    sample = Sample(model.labels.response, np.zeros(len(rows)), offset=offset)
    if model.sample is not None:
        sample = replace(
            sample,
            trials=_planned_weights(model, rows, model.sample.trials, "trials"),
            freq_weights=_planned_weights(model, rows, model.sample.freq_weights, "freq_weights"),
            var_weights=_planned_weights(model, rows, model.sample.var_weights, "var_weights"),
        )
    return replace(rows, counts=sample.counts(family)), sample


def _read_rows(design: DesignSpec, table: Table) -> Rows:
    """Evaluate a design on the complete rows of new data."""
    lacking = [name for name in design.variables if name not in table]
    if lacking:
        raise GlmInteractError(f"data has no column for {listing(lacking)}. Give typical values of every variable.")
    points, is_complete = design.read(table)
    if not is_complete.any():
        raise GlmInteractError("data has no complete rows. Give typical values of every variable of the model.")
    values = {variable: points.values[name] for name, variable in design.variables.items()}
    operands = {operand: points.of(operand) for operand in design.operands}
    values |= {factor.variable: operands[factor] for term in design.terms for factor in term.factors}
    return Rows(design, values, operands, table.index[is_complete], source=table, positions=is_complete)


def _equal_cells(model: Model) -> dict[str, Any]:
    variables = list(model.design.variables.values())
    numbers = [variable.name for variable in variables if not variable.is_factor]
    if numbers:
        raise GlmInteractError(f"Power depends on the spread of {listing(numbers)}. Give typical rows as data=.")
    sizes = [len(variable.levels or []) for variable in variables]
    check_limit("cells", float(np.prod(sizes, dtype=float)), "A plan with equal cells", "Give typical rows as data=.")
    return {each.name: each.column(codes) for each, codes in zip(variables, combinations(sizes), strict=True)}


def _stated_offset(design: DesignSpec, table: Table) -> Array | None:
    """Evaluate the offset of a model without rows, which only its formula holds."""
    parsed = parse(design.formula, table.names)
    if not parsed.offsets:
        return None
    terms = [f"offset({parsed.aliases.show(code)})" for code in parsed.offsets]
    try:
        frame = model_frame(f"~ {' + '.join(terms)}", table, with_response=False)
    except GlmInteractError as error:
        raise GlmInteractError(f"Power depends on {listing(terms)}. Give typical rows as data=. {error}") from None
    offset = np.full(len(table), np.nan)
    offset[frame.positions] = frame.offset
    return offset


def _planned_offset(model: Model, table: Table, rows: Rows) -> Array | None:
    """Read the offset from the planned rows. What they do not give of it stands at the fit's average."""
    if model.sample is None:
        stated = _stated_offset(model.design, table)
        return None if stated is None else stated[rows.positions]
    if model.sample.offset is None:
        return None
    offset, rest = np.zeros(len(rows)), model.sample.offset
    for operand in model.design.offsets:
        if all(name in table for name in operand.names):
            columns = {name: as_column(table.series(name))[rows.positions] for name in operand.names}
            with np.errstate(all="ignore"):
                offset = offset + evaluate_offset(operand.expression, columns, len(rows))
            rest = rest - model.rows.operands[operand][0]
    return offset + _rest_of_offset(model, rows, rest)


def _rest_of_offset(model: Model, rows: Rows, fitted: Array) -> Array | float:
    """Follow an offset or an exposure that was given beside the formula."""
    if not fitted.any():
        return 0.0
    for function in (np.log, np.positive):
        planned = _carried_over(model.rows, rows, fitted, function)
        if planned is not None:
            return planned
    if model.labels.link == "log":
        return float(np.log(np.average(np.exp(fitted), weights=model.rows.counts)))
    return float(np.average(fitted, weights=model.rows.counts))


def _planned_weights(model: Model, rows: Rows, fitted: Array | None, kind: str) -> Array | None:
    """Read one kind of weights from the planned rows. Without them a row is one observation, of average precision."""
    if fitted is None:
        return None
    planned = _carried_over(model.rows, rows, fitted, np.positive, in_pairs=kind == "trials")
    if planned is None:
        is_precision = kind == "var_weights" and not model.labels.is_probability
        return np.full(len(rows), np.average(fitted, weights=model.rows.counts)) if is_precision else None
    if not (np.isfinite(planned) & (planned > 0)).all():
        raise GlmInteractError(f"The {kind} must be above 0 in every row of data. Remove the other rows.")
    return planned


def _carried_over(
    old: Rows, new: Rows, fitted: Array, function: Callable[[Array], Array], in_pairs: bool = False
) -> Array | None:
    """Find the column of the fit's data that a side array was made from, and make it from the new data's.

    A statsmodels fit keeps no names for such arrays, so the values must show it. Trials may be two columns' sum.
    """
    if old.source is None or new.source is None:
        return None
    shared = [name for name in new.source.names if name in old.source and is_numeric(old.source.series(name))]
    choices: list[tuple[str, ...]] = [(name,) for name in shared]
    if in_pairs:
        choices += itertools.combinations(shared, 2)
    columns = {name: as_numbers(old.align(name, name), name) for name in shared}
    with np.errstate(all="ignore"):
        for names in choices:
            made = function(np.sum([columns[name] for name in names], axis=0))
            if np.abs(made - fitted).max() <= _SAME * np.abs(fitted).max():
                return function(np.sum([as_numbers(new.align(name, name), name) for name in names], axis=0))
    return None
