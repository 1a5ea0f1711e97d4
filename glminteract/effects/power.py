"""The power of an interaction's joint test.

Information grows in proportion to the rows. So the Wald statistic that the true coefficients would give on some
rows, divided by their number, is the noncentrality that each further row adds.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, stats

from glminteract.arrays import Array, combinations
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.estimability import Estimability
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.sample import Sample
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec, evaluate_offset
from glminteract.formula.table import Table, as_column
from glminteract.inference.covariance import Covariance
from glminteract.limits import check_limit
from glminteract.models.model import Model

_MOST_ROWS = 10**12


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
        return 1 if np.isinf(self.df_per_row) else int(np.ceil((self.df_spent + 1) / self.df_per_row))

    def power(self, n: Array | int) -> Array:
        shift = self.noncentrality * np.asarray(n, dtype=float)
        if np.isinf(self.df_per_row):
            return stats.ncx2.sf(stats.chi2.isf(self.alpha, self.df), self.df, shift)
        df_resid = self.df_per_row * np.asarray(n) - self.df_spent
        return stats.ncf.sf(stats.f.isf(self.alpha, self.df, df_resid), self.df, df_resid, shift)

    def rows_for(self, power: float) -> int:
        """Return the least number of rows that reaches a power."""
        too_few, enough = self.fewest - 1, self.fewest
        while self.power(enough) < power:
            if enough > _MOST_ROWS:
                raise GlmInteractError(f"No study reaches a power of {power:g}: the interaction is zero, or nearly.")
            too_few, enough = enough, 2 * enough
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self.power(middle) < power:
                too_few = middle
            else:
                enough = middle
        return enough


def planned_model(model: Model, data: Any, sd: float | None) -> Model:
    """Return the model on the planned mix of rows, with the covariance that those rows would give it."""
    if model.is_many:
        raise GlmInteractError("Power is for one response. State its coefficients with gi.from_coefficients.")
    if any(predictor.estimability.separation for predictor in model.predictors):
        raise GlmInteractError("This fit is separated, so it has no true values to plan with. State them instead.")
    if data is None and len(model.rows) and sd is None:
        return model
    family = model.family
    if (
        family is None
        or len(model.predictors) > 1
        or (len(model.rows) and (model.fit is None or model.uncertainty.is_robust))
    ):
        raise GlmInteractError(
            "data= and sd= are for a GLM of independent rows. Leave them out, to plan more of the same rows."
        )
    if family.fixes_dispersion and sd is not None:
        raise GlmInteractError(f"The {family.name} family sets its own variance, so sd= does not apply.")
    if not family.fixes_dispersion and sd is None and not len(model.rows):
        raise GlmInteractError("Give sd=, the residual standard deviation: power depends on the effect over it.")
    dispersion = model.dispersion if sd is None else sd**2

    rows, sample = _planned_rows(model, data)
    diagnosis = Diagnosis.of_rows(rows)
    eta = rows.times(model.parameters) + (0 if sample.offset is None else sample.offset)
    weights = np.ones(len(rows)) if sample.weights is None else sample.weights
    mean, slope = family.link.inverse(eta)
    if not ((mean > family.bounds[0]) & (mean < family.bounds[1])).all():
        raise GlmInteractError(
            f"The coefficients give some of these rows a mean that is impossible for the {family.name} family."
        )
    information, orthonormal = weights * slope**2 / family.variance(mean), diagnosis.basis.span.root
    gram = np.zeros((diagnosis.basis.rank,) * 2)
    for chosen, matrix in rows.design.dense_chunks(rows.points(), len(rows)):
        columns = matrix @ orthonormal
        gram += columns.T @ (columns * information[chosen, None])
    root = linalg.solve_triangular(linalg.cholesky(gram / dispersion), orthonormal.T, trans="T").T
    # Only whether the df are finite is read here: the curve counts them at each n.
    covariance = Covariance(root, "model-based", np.inf if family.fixes_dispersion else max(diagnosis.df_resid, 1))
    predictor = replace(model.predictors[0], estimability=Estimability.of(diagnosis))
    return replace(
        model, predictors=[predictor], uncertainty=covariance, rows=rows, sample=sample, diagnosis=diagnosis, fit=None
    )


def _planned_rows(model: Model, data: Any) -> tuple[Rows, Sample]:
    """Return the rows of `data`; without it the fit's own, or one for each cell."""
    design = model.design
    if data is None and model.sample is not None:
        return model.rows, model.sample
    table = Table(_equal_cells(model) if data is None else data)
    rows = _read_rows(design, table)
    offset = None
    if model.sample is not None and model.sample.offset is not None:
        # What the data do not give of the offset stands at the fit's average.
        rest, offset = model.sample.offset, np.zeros(len(rows))
        for operand in design.offsets:
            if all(name in table for name in operand.names):
                columns = {name: as_column(table.series(name))[rows.positions] for name in operand.names}
                offset = offset + evaluate_offset(operand.expression, columns, len(rows))
                rest = rest - model.rows.operands[operand][0]
        is_exposure = model.labels.link == "log"
        offset = offset + (np.log(np.exp(rest).mean()) if is_exposure else rest.mean())
    return rows, Sample(model.labels.response, np.zeros(len(rows)), offset=offset)


def _read_rows(design: DesignSpec, table: Table) -> Rows:
    """Evaluate a design on the complete rows of new data."""
    points, is_complete = design.read(table)
    if not is_complete.any():
        raise GlmInteractError("data has no complete rows. Give typical values of every variable of the model.")
    values = {variable: points.values[name] for name, variable in design.variables.items()}
    operands = {operand: points.of(operand) for operand in design.operands}
    values |= {factor.variable: operands[factor] for term in design.terms for factor in term.factors}
    return Rows(design, values, operands, table.index[is_complete], positions=is_complete)


def _equal_cells(model: Model) -> dict[str, Any]:
    variables = list(model.design.variables.values())
    if numbers := [variable.name for variable in variables if not variable.is_factor]:
        raise GlmInteractError(f"Power depends on the spread of {listing(numbers)}. Give typical rows as data=.")
    sizes = [len(variable.levels or []) for variable in variables]
    check_limit("cells", float(np.prod(sizes, dtype=float)), "A plan with equal cells", "Give typical rows as data=.")
    return {each.name: each.column(codes) for each, codes in zip(variables, combinations(sizes), strict=True)}


def power_curve(model: Model, chi2: float, df: int, alpha: float) -> PowerCurve:
    """Scale the Wald statistic of the planned model to any number of rows."""
    rows, uncertainty = model.rows, model.uncertainty
    counts = rows.counts
    if counts is not None and model.sample is not None and model.sample.sampling_weights is not None:
        counts = counts / model.sample.sampling_weights
    n = float(len(rows) if counts is None else counts.sum())
    df_resid = float(uncertainty.df)
    if np.isinf(df_resid):
        return PowerCurve(chi2 / n, df, alpha, np.inf, 0)
    if model.diagnosis and model.sample and df_resid == max(model.diagnosis.df_resid, 1):
        return PowerCurve(chi2 / n, df, alpha, model.sample.size / n, model.diagnosis.basis.rank)
    return PowerCurve(chi2 / n, df, alpha, (df_resid + 1) / n, 1)  # the clusters grow in step with the rows
