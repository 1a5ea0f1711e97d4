"""Combine single cells into one sample for each donor and condition.

The sums are a product with a sparse matrix of membership, taken a chunk at a time, so the cells are never dense.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.many.groups import combine_codes
from glminteract.fitting.many.reading import storage
from glminteract.fitting.many.reading.counts import refuse_fractions, require_countable
from glminteract.fitting.many.reading.matrices import Assay
from glminteract.fitting.many.reading.scales import is_whole
from glminteract.formula.values.table import Table, as_factor
from glminteract.limits import check_limit

_MOST_SETTINGS = 24  # values of a dose or a time in one donor; a number with more was measured on each cell
_FEW_CELLS = 10  # a sample of fewer is named in a note, since it is far noisier than the others
_LARGEST_DOSAGE = 2  # whole numbers up to this may be genotypes, whose mean is meaningful


@dataclass(frozen=True)
class Pseudobulk:
    """Which cells make each sample."""

    sheet: pd.DataFrame  # a row for each sample
    members: Matrix  # samples by cells; a cell without a donor or a condition is in none
    notes: list[str]


def group_cells(cells: Table, donor: str, factors: Sequence[str], numbers: Sequence[str]) -> Pseudobulk:
    """Group the cells by donor and by the values of the model's variables."""
    names = list(dict.fromkeys([donor, *factors, *numbers]))
    columns = {name: as_factor(cells.series(name)) for name in names}
    kept = np.flatnonzero(np.all([column.codes >= 0 for column in columns.values()], axis=0))
    if not len(kept):
        raise GlmInteractError(f"No cell has a value for each of {listing(names)}.")
    codes = {name: column.codes[kept] for name, column in columns.items()}
    for name in numbers:
        _refuse_measured(name, codes[name], donor, codes[donor])

    samples = combine_codes(list(codes.values()), len(kept))
    _, first, n_cells = np.unique(samples, return_index=True, return_counts=True)
    sheet = pd.DataFrame({name: cells.series(name).iloc[kept[first]].reset_index(drop=True) for name in names})
    sheet.index = _name_samples(sheet)
    sheet["n_cells"] = n_cells
    members = sparse.csc_array((np.ones(len(kept)), (samples, kept)), shape=(len(sheet), len(cells)))

    notes = [f"{len(kept):,} cells make {len(sheet):,} samples, one for each combination of {listing(names)}."]
    if len(kept) < len(cells):
        notes.append(f"Cells dropped for missing values: {len(cells) - len(kept):,}.")
    if (n_cells < _FEW_CELLS).any():
        small = listing(map(repr, sheet.index[n_cells < _FEW_CELLS]), most=4)
        notes.append(f"Samples of fewer than {_FEW_CELLS} cells: {small}.")
    return Pseudobulk(sheet, members, notes)


def _refuse_measured(name: str, values: Array, donor: str, donors: Array) -> None:
    """Refuse a number that differs from cell to cell, which would leave each cell a sample of its own."""
    by_donor = pd.Series(values).groupby(donors)
    n_values = by_donor.nunique()
    is_own = (n_values > 1) & (n_values == by_donor.size())
    if n_values.max() > _MOST_SETTINGS or is_own.all():
        raise GlmInteractError(
            f"{name} differs between the cells of one {donor}, so a combined sample has no one value of it. "
            f"Leave it out of the formula, or replace it by its mean for each {donor}."
        )


def _name_samples(sheet: pd.DataFrame) -> pd.Index:
    """Name each sample by its donor, the first column, and by whatever else varies within a donor."""
    donor = sheet.columns[0]
    n_values = sheet.groupby(donor, observed=True).nunique().max()
    naming = sheet[[donor, *n_values.index[n_values > 1]]]
    return pd.Index([", ".join(map(spell, row)) for row in naming.itertuples(index=False)], name="sample")


def sum_counts(assay: Assay, bulk: Pseudobulk) -> Assay:
    """Add up each sample's counts. The cells are checked, since sums would hide what is wrong with them."""
    sums = _zeros(assay, bulk)
    sizes = np.zeros(len(assay.samples))
    top, peak, are_whole = 0.0, "", True
    for rows, columns, chunk in _chunks(assay):
        values = storage.stored_values(chunk)
        names, labels = assay.names[columns], assay.labels[rows]
        require_countable(chunk.T, names, labels)
        are_whole = are_whole and is_whole(values)
        if not are_whole and values.max(initial=0) > top:
            cell, gene = np.unravel_index(chunk.argmax(), chunk.shape)
            peak = f"{names[gene]} in cell {labels[cell]}"
        top = max(top, values.max(initial=0))
        sizes[rows] += chunk @ np.ones(chunk.shape[1])
        sums[:, columns] += dense(bulk.members[:, rows].tocsr() @ chunk)
    if not are_whole:
        refuse_fractions(top, peak or "a whole count", sizes[sizes > 0])
    return _combined(assay, bulk, sums)


def average_values(assay: Assay, bulk: Pseudobulk, *, refuse_counts: bool) -> Assay:
    """Average each sample's observed values. Their sum would follow the number of cells."""
    sums, n_missing = _zeros(assay, bulk), _zeros(assay, bulk)
    top, are_counts = 0.0, refuse_counts
    for rows, columns, chunk in _chunks(assay):
        members = bulk.members[:, rows].tocsr()
        if np.isnan(storage.stored_values(chunk)).any():
            is_missing = np.isnan(dense(chunk))
            n_missing[:, columns] += members @ is_missing
            chunk = np.where(is_missing, 0, dense(chunk))
        values = storage.stored_values(chunk)
        are_counts = are_counts and is_whole(values) and values.min(initial=0) >= 0
        top = max(top, values.max(initial=0))
        sums[:, columns] += dense(members @ chunk)
    if are_counts and top > _LARGEST_DOSAGE:
        raise GlmInteractError(
            'The cells hold whole numbers, which look like counts. Use gi.fit_counts, or pass transform="log2" '
            'for the logarithms of their means, or transform="none" for the means as they are.'
        )
    n_observed = bulk.sheet["n_cells"].to_numpy()[:, None] - n_missing
    return _combined(assay, bulk, sums / np.where(n_observed > 0, n_observed, np.nan))


def _chunks(assay: Assay) -> Iterator[tuple[slice, slice, Matrix]]:
    """Yield chunks of float64, in which sums neither overflow nor lose small counts."""
    for rows, columns, chunk in storage.chunks(assay.matrix):
        yield rows, columns, chunk.astype(float)


def _zeros(assay: Assay, bulk: Pseudobulk) -> Array:
    shape = len(bulk.sheet), len(assay.names)
    remedy = "Name a column that many cells share, such as their donor."
    check_limit("matrix entries", shape[0] * shape[1], "The matrix that pseudobulk= makes", remedy)
    return np.zeros(shape)


def _combined(assay: Assay, bulk: Pseudobulk, matrix: Array) -> Assay:
    return replace(assay, samples=Table(bulk.sheet), matrix=matrix, labels=bulk.sheet.index)
