"""Notice when the rows are many cells of a few donors.

Cells of one donor share that donor's departure from the group, so they are not replicates of a treatment. Taken as
such, they make most genes significant. The sign is a column that gathers the rows into a few units, each with many
rows under one condition. A batch does that too, so a refusal needs a second sign: the column's name, a matrix that
is mostly zeros, thousands of rows, or units that each lie in one group.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.findings.subjects import is_named, names_individuals
from glminteract.errors import GlmInteractError
from glminteract.fitting.many.groups import combine_codes
from glminteract.fitting.many.reading.matrices import Assay
from glminteract.fitting.many.reading.storage import share_of_zeros

_FEWEST_ROWS = 100  # a smaller sheet is taken for bulk samples
_MANY_EACH = 10  # rows of one unit under one condition
_MANY_ROWS = 500  # enough that a matrix of mostly zeros suggests single cells
_MORE_THAN_BULK = 1000  # rows, which few studies of bulk samples reach
_MOSTLY = 0.5  # share of zeros, which bulk samples seldom pass
_SPECIMENS = "sample|specimen|replicate|origident"


def check_replicates(assay: Assay, factors: Sequence[str], modelled: Sequence[str]) -> str:
    """Refuse cells that would be taken as replicates. Where that is only a doubt, return a warning's text.

    `factors` are the formula's, and `modelled` all the columns that the formula or block= allows for.
    """
    n_rows = len(assay.samples)
    if n_rows < _FEWEST_ROWS:
        return ""
    conditions = {name: _codes(assay.samples.series(name)) for name in factors}
    doubts = []
    for name in sorted(assay.samples.names):
        names_units = names_individuals(name) or is_named(name, _SPECIMENS)
        series = assay.samples.series(name)
        if not names_units and (name in modelled or series.dtype.kind == "f"):
            continue
        units = _codes(series)
        others = [codes for factor, codes in conditions.items() if factor != name]
        if not _gathers_rows(units, others):
            continue

        is_nested = name not in modelled and any(_lies_within(units, codes) for codes in others)
        if names_units:
            is_certain = is_nested or n_rows >= _MORE_THAN_BULK or _is_sparse(assay)
            is_doubtful = name not in modelled
        else:
            is_certain = is_nested and _is_sparse(assay)
            is_doubtful = is_nested and n_rows >= _MORE_THAN_BULK
        message = (
            f"The {n_rows:,} rows come from only {units.max() + 1:,} levels of {name}. Cells of one donor are not "
            f"replicates: combine them with pseudobulk={name!r}. If the rows are independent, pass pseudobulk=False."
        )
        if is_certain:
            raise GlmInteractError(message)
        if is_doubtful:
            doubts.append(message)
    if doubts:
        return doubts[0]
    if n_rows >= _MANY_ROWS and _is_sparse(assay):
        return (
            f"The {n_rows:,} rows are mostly zeros, as single cells are. Cells of one donor are not replicates: "
            "name the donors' column in pseudobulk=. If the rows are independent, pass pseudobulk=False."
        )
    return ""


def _codes(series: pd.Series) -> Array:
    return pd.factorize(series.astype(str), use_na_sentinel=False)[0]


def _count_combinations(codes: Sequence[Array], n_rows: int) -> int:
    return int(combine_codes(codes, n_rows).max()) + 1


def _gathers_rows(units: Array, conditions: list[Array]) -> bool:
    """Tell whether the units divide the conditions further, and still hold many rows under each."""
    n_conditions = _count_combinations(conditions, len(units))
    n_samples = _count_combinations([units, *conditions], len(units))
    return n_conditions < n_samples <= len(units) / _MANY_EACH


def _lies_within(units: Array, groups: Array) -> bool:
    n_units = int(np.max(units)) + 1
    return 1 < groups.max() + 1 < n_units and _count_combinations([units, groups], len(units)) == n_units


def _is_sparse(assay: Assay) -> bool:
    return share_of_zeros(assay.matrix) > _MOSTLY
