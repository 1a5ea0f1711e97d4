"""Find out what the columns of ``exog_infl`` are. statsmodels takes them as bare numbers, with no formula.

A question sets variables, and the inflation must follow. So each of its columns is written as a combination of the
columns of a design: the count part's own where they suffice, and further terms of the data's columns where not.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelMatrix

from glminteract.arrays import Array, regress
from glminteract.errors import DesignWarning, GlmInteractError, listing
from glminteract.formula.columns.terms import lay_out
from glminteract.formula.learning.frame import model_frame
from glminteract.formula.rows import Rows
from glminteract.models.foreign.reading import rebuild_rows
from glminteract.models.model import CONSTANT

_EXACT = 1e-6  # of a column's spread, which allows for one that was stored in single precision
_MOST_LEVELS = 50  # a column with more could match anything by chance, as an identifier does


@dataclass(frozen=True, eq=False)
class Inflation:
    rows: Rows
    weights: Array  # the columns of exog_infl are the design's times these


def read_inflation(source: Any, count_rows: Rows) -> Inflation:
    """Write a model's ``exog_infl`` in terms of the data."""
    wanted, given = source.exog_infl, source.model_infl.data.orig_exog
    rows = replace(count_rows, design=CONSTANT)
    weights, is_found = _express(rows, wanted)
    candidates = _candidates(source, count_rows, given)
    while not is_found.all():
        more = next(candidates, None)
        if more is None:
            names = listing(np.array(source.model_infl.exog_names)[~is_found])
            raise GlmInteractError(
                f"exog_infl has columns that are not the data's, row for row: {names}. Take them from the data frame "
                'that the model was given, or build them with patsy.dmatrix("~ ...", data). A factor there '
                "cannot be a number in the count part."
            )
        if not _agree(count_rows, more):
            continue
        wider = joined(rows, more)
        wider_weights, is_now_found = _express(wider, wanted)
        if is_now_found.sum() > is_found.sum():
            rows, weights, is_found = wider, wider_weights, is_now_found
    return Inflation(rows, weights)


def _candidates(source: Any, count_rows: Rows, given: Any) -> Iterator[Rows]:
    """Yield designs that may hold the columns, the surest first."""
    specs = []
    if isinstance(given, ModelMatrix):
        specs.append(given.model_spec)
    elif hasattr(given, "design_info"):  # patsy marks its matrices and its data frames so
        specs.append(given.design_info)
    for spec in specs:
        with suppress(GlmInteractError):  # it may have been built from another frame
            yield rebuild_rows(source, spec=spec, exog=source.exog_infl)
    yield count_rows
    yield from _single_columns(source, count_rows)


def _single_columns(source: Any, count_rows: Rows) -> Iterator[Rows]:
    """Yield each column of the data: those that exog_infl names, then numbers, then factors by their size.

    The order matters, since a factor also gives any number that is constant within its levels.
    """
    mentioned, choices = " ".join(source.model_infl.exog_names), []
    for name, whole in pd.DataFrame(source.data.frame).items():
        column = whole.iloc[count_rows.positions].reset_index(drop=True)
        if name == source.endog_names or "`" in str(name) or column.isna().any():
            continue
        is_unnamed = str(name) not in mentioned
        if pd.api.types.is_any_real_numeric_dtype(column) and np.isfinite(column).all():
            choices.append((is_unnamed, 0, f"`{name}`", {str(name): column}))
        n_levels = column.astype(str).nunique() if column.dtype == object else column.nunique()
        if 2 <= n_levels <= min(_MOST_LEVELS, len(column) / 5):
            choices.append((is_unnamed, n_levels, f"factor(`{name}`)", {str(name): column}))
    for *_, term, data in sorted(choices, key=lambda choice: choice[:2]):
        try:
            with warnings.catch_warnings():  # a column that is only being tried must not report its own faults
                warnings.simplefilter("ignore", DesignWarning)
                rows = model_frame(f"~ 0 + {term}", data).rows
        except GlmInteractError:
            continue
        if len(rows) == len(count_rows):  # a blank counts as missing
            yield rows


def _agree(one: Rows, other: Rows) -> bool:
    """Tell whether two designs mean the same by each variable that they share."""
    ours, theirs = one.design.variables, other.design.variables
    return all(ours[name].levels == theirs[name].levels for name in ours.keys() & theirs.keys())


def joined(one: Rows, other: Rows) -> Rows:
    """Put the columns of two designs side by side, on the same rows."""
    first, second = one.design, other.design
    blocks = lay_out((block.term, block.operands, block.codings) for block in [*first.blocks, *second.blocks])
    variables = first.variables | {name: each for name, each in second.variables.items() if name not in first.variables}
    design = replace(first, variables=variables, blocks=blocks, columns=[*first.columns, *second.columns])
    return replace(
        one, design=design, values={**other.values, **one.values}, operands={**other.operands, **one.operands}
    )


def _express(rows: Rows, wanted: Array) -> tuple[Array, Array]:
    """Regress some columns on a design, and tell which it gives exactly."""
    matrix = rows.matrix()
    weights = regress(matrix, wanted)
    spread = np.ptp(wanted, axis=0)
    is_found = np.abs(matrix @ weights - wanted).max(axis=0) <= _EXACT * spread
    return weights, is_found | (spread == 0)
