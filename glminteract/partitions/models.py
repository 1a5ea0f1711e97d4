"""The `Model` of a GLM in partitions, and how its effects reach the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.fitting.families import Family
from glminteract.formula.rows import Rows
from glminteract.models.glm import glm_model
from glminteract.models.model import Model
from glminteract.partitions.fitting import sandwiches, surfaces  # noqa: F401  (they register themselves)
from glminteract.partitions.fitting.fit import fit_study
from glminteract.partitions.reading.passes import Combine
from glminteract.partitions.reading.rows import PartitionedRows, Piece
from glminteract.partitions.reading.study import read_study


def partitioned_model(
    formula: str,
    data: Any,
    family: Family,
    context: Mapping[str, Any] | None,
    sides: Mapping[str, Any],
    clusters: Mapping[str, Any],
    cov_type: str,
    penalty: str | None,
) -> Model:
    study = read_study(formula, data, family, context, sides, clusters)
    return glm_model(fit_study(study, penalty), cov_type, study.clusters)


def partitioned_diagnosis(formula: str, data: Any, family: Family | None, context: Any, freq_weights: Any) -> Diagnosis:
    """Diagnose a design, and with a family its fit."""
    study = read_study(formula, data, family, context, {"freq_weights": freq_weights}, {})
    return fit_study(study, design_only=family is None).diagnose()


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
