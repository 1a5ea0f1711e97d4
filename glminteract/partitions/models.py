"""The `Model` of a GLM in partitions, and how its effects reach the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.errors import GlmInteractError
from glminteract.fitting.families import Family
from glminteract.formula.rows import Rows
from glminteract.models.glm import GlmRequest, glm_model
from glminteract.models.model import Model
from glminteract.partitions.fitting import sandwiches, surfaces  # noqa: F401  (they register themselves)
from glminteract.partitions.fitting.fit import fit_dataset
from glminteract.partitions.reading.dataset import read_dataset
from glminteract.partitions.reading.passes import Combine
from glminteract.partitions.reading.rows import PartitionedRows, Piece


def partitioned_model(request: GlmRequest) -> Model:
    if request.is_survey:
        raise GlmInteractError(
            "A survey's errors need all its strata and sampling units at once, so its data cannot stay in partitions. "
            'Call .compute() on them. For weights alone, var_weights= with cov_type="HC1" gives nearly the same errors.'
        )
    dataset = read_dataset(
        request.formula, request.data, request.family, request.context, request.extras, request.clusters
    )
    return glm_model(fit_dataset(dataset, request.penalty), request.cov_type, dataset.clusters)


def partitioned_diagnosis(formula: str, data: Any, family: Family | None, context: Any, freq_weights: Any) -> Diagnosis:
    """Diagnose a design, and with a family its fit."""
    dataset = read_dataset(formula, data, family, context, {"freq_weights": freq_weights}, {})
    return fit_dataset(dataset, design_only=family is None).diagnose()


def without_rows(model: Model) -> Model:
    """Return what a worker needs of a model to predict."""
    return replace(model, rows=None, sample=None, diagnosis=None, fit=None, uncertainty=None, inferences={})  # type: ignore[arg-type]


def over_rows(model: Model, rows: Rows, function: Callable[[Model, Rows], Any], combine: Combine = add) -> Any:
    """Combine ``function(model, rows)`` over the partitions of a model's rows. Rows in memory are one.

    On a partition, the model has that partition's sample, and neither a fit nor an uncertainty.
    """
    if not isinstance(rows, PartitionedRows):
        return function(model, rows)
    return rows.over_pieces(partial(_on_piece, without_rows(model), function), combine)


def _on_piece(model: Model, function: Callable[[Model, Rows], Any], piece: Piece) -> Any:
    return function(replace(model, rows=piece.rows, sample=piece.sample), piece.rows)
