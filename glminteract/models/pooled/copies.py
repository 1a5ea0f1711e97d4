"""Make the copies answer one question: the same model, at the same covariate means, on the same spline bases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, regress
from glminteract.errors import GlmInteractError, listing
from glminteract.fitting.glm_fit import GlmFit
from glminteract.formula.columns.operands import NumberOperand
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Summary, Variable
from glminteract.inference.functions import Functions
from glminteract.models.glm import glm_model
from glminteract.models.model import Model

_EXACT = 1e-8  # of a column's size: a basis that another reproduces so closely spans the same curves
_SAME_ERROR = 1e-3  # statsmodels stops its iterations about this close to ours
_ONE_MODEL = "gi.pool takes one model, fitted in the same way to each imputed copy of the data."
_STATE_THE_KNOTS = "Write each spline's knots and bounds into the formula, so that all the copies share them."


def check_alike(models: Sequence[Model]) -> None:
    """Refuse fits that are not of one model, with the first difference."""
    first = _traits(models[0])
    for number, model in enumerate(models[1:], start=2):
        traits = _traits(model)
        for what in first | traits:
            ours, theirs = first.get(what, "none"), traits.get(what, "none")
            if ours != theirs:
                raise GlmInteractError(f"Fits 1 and {number} differ in {what}: {ours} against {theirs}. {_ONE_MODEL}")
        for what, groups in models[0].settings.items():
            if isinstance(groups, pd.Categorical):
                _check_groups(what, models[0], model, number)


def _check_groups(what: str, first: Model, other: Model, number: int) -> None:
    """Refuse strata or clusters that are not of one column. That column may itself have been imputed.

    statsmodels does not keep its name, so it is found as any column of the data that groups the rows alike.
    """
    groups = [model.settings[what] for model in (first, other)]
    if _group_alike(*groups):
        return
    names = [_columns_that_group(model.rows, own) for model, own in zip((first, other), groups, strict=True)]
    if set(names[0]) & set(names[1]):
        return
    counts = [len(own.categories) for own in groups]
    if any(names) or counts[0] != counts[1]:
        shown = [own[0] if own else f"{count:,} of them" for own, count in zip(names, counts, strict=True)]
        raise GlmInteractError(
            f"Fits 1 and {number} differ in their {what}: {shown[0]} against {shown[1]}. {_ONE_MODEL}"
        )


def _group_alike(one: Any, other: Any) -> bool:
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


def _columns_that_group(rows: Rows, groups: pd.Categorical) -> list[str]:
    names = [] if rows.source is None else rows.source.names
    return [name for name in names if _group_alike(rows.align(name, name).astype(str), groups)]


def _traits(model: Model) -> dict[str, Any]:
    design, labels = model.rows.design, model.labels
    terms = [block.term.label for block in model.design.blocks]
    formula = f"{labels.response} ~ {' + '.join(dict.fromkeys(terms)).replace('Intercept', '1', 1)}"
    traits: dict[str, Any] = {"their formulas": formula, "their kind": labels.kind}
    traits["their variables"] = listing(design.variables, most=len(design.variables))
    for name, variable in design.variables.items():
        traits[f"the levels of {name}"] = variable.levels or "a number"
    traits |= {
        f"the levels of {labels.response}": model.outcomes.levels or labels.event,
        "their coefficients": model.design.columns,
        "their number of rows": _count_rows(model),
        "their offsets": "an offset" if model.sample and model.sample.offset is not None else "none",
        "their weights": _kinds_of_weights(model),
        "their penalties": "Firth's" if model.fit and model.fit.solution.is_penalised else "none",
        "their covariances": _kind_of_covariance(model),
    }
    for what, setting in model.settings.items():
        traits[f"their {what}"] = "some" if isinstance(setting, pd.Categorical) else setting
    return traits


def _count_rows(model: Model) -> int:
    """Count the rows of weight 0 too. They may mark a subpopulation by an imputed variable, which differs by copy."""
    if model.rows.source is None or _kinds_of_weights(model) == "none":
        return len(model.rows)
    return len(model.rows.source)


def _kind_of_covariance(model: Model) -> str:
    """Name the covariance, without its counts of clusters if they are those of a subpopulation."""
    if _kinds_of_weights(model) == "none":
        return model.uncertainty.label
    return re.sub(r" \(\d.*\)", "", model.uncertainty.label)


def _kinds_of_weights(model: Model) -> str:
    """Name the weights that a fit has. Their values may differ between copies, as estimated propensities do."""
    sample = model.sample
    if sample is None:
        return "none"
    kinds = {
        "freq_weights": sample.freq_weights,
        "var_weights": sample.var_weights,
        "sampling_weights": sample.sampling_weights,
    }
    return " and ".join(name for name, values in kinds.items() if values is not None) or "none"


@dataclass(frozen=True, eq=False)
class CopyRows(Rows):
    """One copy's rows, whose numbers are summarized over all the copies, so that every default is common."""

    copies: Sequence[Rows] = ()

    def __post_init__(self) -> None:
        if self._is_reweighted:
            self._require_same_rows("weights")

    @property
    def _is_reweighted(self) -> bool:
        """Whether weights= has replaced the copy's own counts."""
        return not any(self.counts is copy.counts for copy in self.copies)

    def _require_same_rows(self, what: str) -> None:
        own = np.asarray(self.positions)  # a slice, for all rows, equals only another
        if not all(np.array_equal(np.asarray(copy.positions), own) for copy in self.copies):
            raise GlmInteractError(
                f"The imputed copies have different rows in their subpopulation, so {what} cannot be the same for all. "
                "Leave it out, and give the weights to the fits."
            )

    def summary(self, number: Variable) -> Summary:
        if number not in self._summaries:
            values = [_values_of(copy, number) for copy in self.copies]
            counts = [self.counts if self._is_reweighted else copy.counts for copy in self.copies]
            weights = [np.ones(len(own)) if each is None else each for own, each in zip(values, counts, strict=True)]
            summary = Summary(np.concatenate(values), np.concatenate(weights))
            # The copies are not further observations, so the SD has the df of one.
            of_copies = list(map(Summary, values, counts))
            within, between = np.mean([own.sd**2 for own in of_copies]), np.var([own.mean for own in of_copies])
            summary.sd = float(np.sqrt(within + between))
            self._summaries[number] = summary
        return self._summaries[number]

    def align(self, values: Any, what: str) -> pd.Series:
        self._require_same_rows(what)
        if not isinstance(values, str):
            return super().align(values, what)
        aligned = [copy.align(values, what) for copy in self.copies]
        if not all(np.array_equal(own, aligned[0], equal_nan=own.dtype.kind == "f") for own in aligned):
            raise GlmInteractError(
                f"The column {values} differs between the imputed copies, and {what} must be the same in all."
            )
        return aligned[0]


def _values_of(rows: Rows, variable: Variable) -> Array:
    """Return one copy's values of another copy's variable. A factor may share its name with the number behind it."""
    by_name = {(own.name, own.is_factor): values for own, values in rows.values.items()}
    return by_name[variable.name, variable.is_factor]


def on_common_design(models: Sequence[Model]) -> tuple[list[Model], list[Array]]:
    """Return the copies, with the maps from their coefficients to those of the first one returned.

    A basis such as ``poly(x, 2)`` differs between copies but spans the same curves, so coefficients only need
    converting. A spline's knots change the model, so the others are refitted with those of the most typical copy.
    """
    fault = None
    for first in _by_typicality(models):
        ordered = [models[first], *models[:first], *models[first + 1 :]]
        try:
            rows = [_under(ordered[0], model) for model in ordered]
        except GlmInteractError as error:  # patsy's B-splines end at their own copy's range
            fault = error
            continue
        pairs = [_convert(model, common) for model, common in zip(ordered, rows, strict=True)]
        return [model for model, _ in pairs], [conversion for _, conversion in pairs]
    raise GlmInteractError(f"No copy's columns can be computed for the others ({fault}). {_STATE_THE_KNOTS}")


def _transformed(model: Model) -> list[NumberOperand]:
    """List the numbers that are computed, and so may have learned something from a copy's rows."""
    if not len(model.rows):
        return []
    numbers = [operand for operand in model.design.operands if isinstance(operand, NumberOperand)]
    return [operand for operand in numbers if not operand.expression.is_column]


def _by_typicality(models: Sequence[Model]) -> list[int]:
    """Order the copies by how close their transformed numbers are to the average copy's, whatever order they had."""
    distances = np.zeros(len(models))
    for operands in zip(*map(_transformed, models), strict=True):
        for inputs in zip(*(operand.inputs for operand in operands), strict=True):
            values = [model.rows.values[own] for model, own in zip(models, inputs, strict=True)]
            shares = np.linspace(0, 1, min(map(len, values)))  # a subpopulation may have other rows in each copy
            ordered = np.array([np.sort(own)[np.rint(shares * (len(own) - 1)).astype(int)] for own in values])
            distances += np.square(ordered - ordered.mean(axis=0)).sum(axis=1) / (ordered.var() or 1)
    return np.argsort(distances, kind="stable").tolist()


def _under(common: Model, model: Model) -> Rows | None:
    """Return a copy's rows under another copy's design, or None if that gives the same columns."""
    rows, is_same = model.rows, True
    values = {variable: _values_of(rows, variable) for variable in common.rows.values}
    wanted, own = ([*each.design.operands, *each.design.offsets] for each in (common, model))
    operands = {operand: rows.operands[other] for operand, other in zip(wanted, own, strict=True)}
    for operand in _transformed(common):
        columns = operand.from_inputs({each.name: values[each] for each in operand.inputs})
        is_same &= np.array_equal(columns, operands[operand])
        operands[operand] = columns
    if is_same:
        return None
    return replace(rows, design=common.design, values=values, operands=operands)


def _convert(model: Model, common: Rows | None) -> tuple[Model, Array]:
    unchanged = np.eye(len(model.design.columns))
    if common is None:
        return model, unchanged
    matrix, own = common.matrix(), replace(model.rows, design=model.design).matrix()
    conversion = regress(matrix, own)
    if (np.abs(matrix @ conversion - own) <= _EXACT * np.abs(own).max(axis=0)).all():
        return model, conversion
    if model.refit:
        return model.refit(common), unchanged
    # A GLM may have been given options that are not kept, so the refit must first reproduce it.
    if model.fit and not model.uncertainty.is_robust and _is_same_fit(_refit(model.fit, model.rows), model):
        return _refit(model.fit, common), unchanged
    raise GlmInteractError(
        "A term such as a spline was learned from imputed values, so it differs between the copies, and this kind "
        f"of fit cannot be refitted here. {_STATE_THE_KNOTS}"
    )


def _refit(fit: GlmFit, rows: Rows) -> Model:
    penalty = "firth" if fit.solution.is_penalised else None
    return glm_model(GlmFit.of(rows, fit.family, fit.sample, penalty=penalty))


def _is_same_fit(one: Model, other: Model) -> bool:
    if (one.uncertainty.label, one.uncertainty.df) != (other.uncertainty.label, other.uncertainty.df):
        return False
    coefficients = Functions.linear(np.eye(len(one.parameters)))
    errors = [model.uncertainty.errors(coefficients).error for model in (one, other)]
    return np.allclose(errors[0], errors[1], _SAME_ERROR, 0, equal_nan=True)
