"""From a formula and an assay to the samples that are fitted, with their design in an orthonormal basis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.errors import GlmInteractError, warn
from glminteract.fitting.many.groups import indicators
from glminteract.fitting.many.reading import storage
from glminteract.fitting.many.reading.genes import read_annotation, repeated_ids
from glminteract.fitting.many.reading.matrices import Assay
from glminteract.fitting.many.reading.pseudobulk import Pseudobulk, group_cells
from glminteract.fitting.many.reading.replicates import check_replicates
from glminteract.fitting.many.subjects import Subjects, find_subjects
from glminteract.formula.learning.frame import ModelFrame, model_frame


@dataclass(frozen=True, eq=False)
class Study:
    """The complete samples, and what was measured on them."""

    diagnosis: Diagnosis  # which holds the rows
    basis: Array  # orthonormal columns that span the design
    to_coefficients: Array  # from coordinates in that basis
    blocks: Array | None
    values: Array  # responses by samples; a copy
    weights: Array | None
    names: pd.Index  # of the responses
    annotation: pd.DataFrame
    labels: pd.Index  # of the samples, for messages
    facts: dict[str, Array]  # about each sample, such as its number of cells
    notes: list[str]
    unit: str = ""  # of the values, where they are known to be log2
    zeros: sparse.csr_array | None = None  # of counts: marks the values that stand for no reads

    @cached_property
    def subjects(self) -> list[Subjects]:
        """The formula's factors that stand for subjects."""
        return find_subjects(self.diagnosis.rows)

    @cached_property
    def main_factors(self) -> list[str]:
        """The factors of the widest term, or if it has only one, all the factors. Subjects do not count."""
        rows, subjects = self.diagnosis.rows, [each.name for each in self.subjects]
        factors = [name for name, variable in rows.design.variables.items() if rows.has_levels(variable)]
        factors = [name for name in factors if name not in subjects] or factors
        by_term = [[name for name in term.names if name in factors] for term in rows.design.terms]
        widest = max(by_term, key=len, default=[])
        return widest if len(widest) > 1 else factors

    def pairing(self, besides: Sequence[str]) -> tuple[str, Array]:
        """Return what links the samples, and a code for each. Without a link, each sample has a code of its own."""
        if self.blocks is not None:
            return "block", self.blocks
        for subjects in self.subjects:
            if subjects.name not in besides:
                return subjects.name, subjects.codes
        return "", np.arange(len(self.basis))


def read_study(
    formula: str,
    assay: Assay,
    block: Any,
    genes: Any,
    pseudobulk: Any,
    combine: Callable[[Assay, Pseudobulk], Assay],
    context: Any,
) -> Study:
    """Read the design, and load the matrix. Single cells are first made into samples by `combine`."""
    annotation = read_annotation(genes, assay)
    frame = _read_frame(formula, assay, block, context)
    notes, facts = [], {}
    if isinstance(pseudobulk, str):
        if block is not None and not isinstance(block, str):
            block = _add_column(assay, "block", block)
        bulk = _group_cells(assay, frame, pseudobulk, block)
        assay = combine(assay, bulk)
        frame = _read_frame(formula, assay, block, context)
        notes += bulk.notes
        if block is None and _leaves_donors_out(bulk, frame, pseudobulk):
            block = pseudobulk
            frame = _read_frame(formula, assay, block, context)
            notes.append(f"Each {block} gives several samples, which form a block.")
        facts["n_cells"] = bulk.sheet["n_cells"].to_numpy()[frame.positions]
    elif pseudobulk is None:
        notes += _check_replicates(assay, frame, block)
    elif pseudobulk is not False:
        raise GlmInteractError('pseudobulk= takes the name of the column that holds the donors, such as "donor".')
    if not assay.names.is_unique:
        notes.append(f"Some responses share an id, and each keeps its own row: {repeated_ids(assay.names)}.")
        warn(notes[-1], UserWarning)

    diagnosis, basis, to_coefficients = _orthonormal_design(frame)
    values = storage.load(assay.matrix, assay.what)[:, frame.positions]
    weights = None if assay.weights is None else assay.weights[..., frame.positions]
    blocks = None if block is None else frame.extras["block"].codes.astype(np.intp)
    labels = assay.labels[frame.positions]
    return Study(
        diagnosis, basis, to_coefficients, blocks, values, weights, assay.names, annotation, labels, facts, notes
    )


def _read_frame(formula: str, assay: Assay, block: Any, context: Any) -> ModelFrame:
    per_sample = None
    if assay.weights is not None and assay.weights.ndim == 1:
        per_sample = assay.weights
    frame = model_frame(
        formula, assay.samples, with_response=False, context=context, block=block, var_weights=per_sample
    )
    if frame.offset is not None:
        raise GlmInteractError("A model of many responses takes no offset(). Subtract it from the responses.")
    return frame


def _add_column(assay: Assay, name: str, values: Any) -> str:
    """Add a column to the sheet, under a name that overwrites none, and return that name."""
    while name in assay.samples:
        name += "_"
    assay.samples.add(name, values)
    return name


def _columns(assay: Assay, frame: ModelFrame) -> tuple[list[str], list[str]]:
    """List the sheet's columns that the formula uses as factors, and those that it uses as numbers."""
    variables = [variable for name, variable in frame.rows.design.variables.items() if name in assay.samples]
    factors = [variable.name for variable in variables if frame.rows.has_levels(variable)]
    numbers = [variable.name for variable in variables if variable.name not in factors]
    return factors, numbers


def _group_cells(assay: Assay, frame: ModelFrame, donor: str, block: str | None) -> Pseudobulk:
    if assay.weights is not None:
        raise GlmInteractError("weights= would be of the cells, which pseudobulk= combines. Use sample_weights=True.")
    factors, numbers = _columns(assay, frame)
    if block is not None:
        factors.append(block)
    return group_cells(assay.samples, donor, factors, numbers)


def _leaves_donors_out(bulk: Pseudobulk, frame: ModelFrame, donor: str) -> bool:
    """Tell whether donors give several samples, which the formula would take as independent."""
    codes = pd.factorize(bulk.sheet[donor].iloc[frame.positions])[0]
    if codes.max() + 1 == len(codes):
        return False
    matrix, donors = frame.rows.matrix(), indicators(codes)
    return bool(np.linalg.matrix_rank(np.hstack([matrix, donors])) > np.linalg.matrix_rank(matrix))


def _check_replicates(assay: Assay, frame: ModelFrame, block: Any) -> list[str]:
    modelled = list(frame.rows.design.variables)
    if isinstance(block, str):
        modelled.append(block)
    doubt = check_replicates(assay, _columns(assay, frame)[0], modelled)
    if not doubt:
        return []
    warn(doubt)
    return [doubt]


def _orthonormal_design(frame: ModelFrame) -> tuple[Diagnosis, Array, Array]:
    diagnosis = Diagnosis.of_rows(frame.rows, has_blocks=True)
    if diagnosis.df_resid <= 0:
        raise GlmInteractError(
            f"The model has as many parameters as samples ({len(frame.rows)}), which leaves no residual df to "
            "estimate a variance from. Leave out the highest interaction, or add replicates."
        )
    root = diagnosis.basis.span.root
    basis, triangle = np.linalg.qr(frame.rows.matrix() @ root)
    return diagnosis, basis, linalg.solve_triangular(triangle, root.T, trans="T").T
