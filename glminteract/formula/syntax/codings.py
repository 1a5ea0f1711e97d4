"""Factors with their codings: R's and patsy's spellings give one kind of matrix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from formulaic.transforms import contrasts as formulaic_contrasts

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, choose, listing, spell, unknown
from glminteract.formula.table import as_factor


@dataclass(frozen=True)
class Coding:
    """A matrix with one row per level, and what each column adds to the factor's name."""

    matrix: Array
    suffixes: Sequence[str]

    def __post_init__(self) -> None:
        # Polynomial codings hold 1e-17 for 0, which would hide a column of zeros.
        matrix = np.array(self.matrix, dtype=float)
        matrix[np.abs(matrix) < 1e-14 * np.abs(matrix).max(axis=0, initial=0)] = 0
        object.__setattr__(self, "matrix", matrix)

    def for_levels(self, own: Sequence[Any], wanted: Sequence[Any]) -> "Coding":
        """Pick and order the rows, which stand for the levels `own`."""
        rows = list(locate_levels(own, wanted))
        if -1 in rows:
            raise unknown("level", wanted[rows.index(-1)], own)
        return replace(self, matrix=self.matrix[rows])


@dataclass(frozen=True)
class Scheme:
    """How to code a factor: a patsy or formulaic contrast or a matrix, and the level to put first."""

    contrast: Any = None
    first: Any = None

    def code(self, levels: Sequence[Any], *, full: bool = False) -> Coding:
        """Code the levels, with a column fewer than levels unless `full`."""
        order = list(levels)
        if self.first is not None:
            order.insert(0, order.pop(find_level(order, self.first, "reference level")))
        return _code(self.contrast, order, full).for_levels(order, levels)


def _code(contrast: Any, levels: list[Any], full: bool) -> Coding:
    if isinstance(contrast, patsy.Treatment) and not isinstance(contrast.reference, int | None):
        contrast = patsy.Treatment(levels[find_level(levels, contrast.reference, "reference level")])
    if contrast is None:
        contrast = patsy.Treatment()
    if len(levels) == 1 and not full:
        return Coding(np.zeros((1, 0)), [])
    if hasattr(contrast, "code_without_intercept"):
        coded = contrast.code_with_intercept(levels) if full else contrast.code_without_intercept(levels)
        return Coding(coded.matrix, coded.column_suffixes)
    if isinstance(contrast, formulaic_contrasts.Contrasts):
        return from_formulaic(contrast, levels, full)
    return _code(None, levels, full) if full else _from_matrix(contrast, levels)


def from_formulaic(contrast: Any, levels: list[Any], full: bool) -> Coding:
    matrix = contrast.get_coding_matrix(levels, reduced_rank=not full)
    pattern = contrast.get_factor_format(levels, reduced_rank=not full)
    return Coding(matrix.to_numpy(), [pattern.format(name="", field=field) for field in matrix.columns])


def _from_matrix(matrix: Any, levels: list[Any]) -> Coding:
    if isinstance(matrix, patsy.ContrastMatrix):
        values, suffixes = matrix.matrix, matrix.column_suffixes
    elif isinstance(matrix, pd.DataFrame | pd.Series | dict):
        frame = pd.DataFrame(matrix)
        rows = list(takewhile(lambda row: row >= 0, locate_levels(frame.index.tolist(), levels)))
        by_position = len(rows) < len(levels) and frame.index.equals(pd.RangeIndex(len(frame)))
        values = frame if by_position else frame.iloc[rows]
        suffixes = [f"[{name}]" for name in frame.columns]
    else:
        values = np.column_stack([matrix])
        suffixes = [f"[custom{column}]" for column in range(values.shape[1])]
    if len(values) != len(levels) or not np.isfinite(np.asarray(values, dtype=float)).all():
        raise GlmInteractError(
            f"A coding matrix needs one row of numbers for each of the levels {listing(map(repr, levels))}."
        )
    return Coding(np.asarray(values), suffixes)


def locate_level(levels: Sequence[Any], value: Any) -> int:
    """Find a level by its value or its spelling, so that 4, 4.0 and "4" agree; -1 if it is absent."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    for key in (lambda level: level, spell):
        for position, level in enumerate(levels):
            if np.array_equal(key(level) == key(value), True):
                return position
    return -1


def locate_levels(levels: Sequence[Any], values: Iterable[Any]) -> Iterator[int]:
    """Locate many values, searching only for those that are spelled otherwise."""
    known = {level: position for position, level in reversed(list(enumerate(levels)))}
    return (known[value] if value in known else locate_level(levels, value) for value in values)


def find_level(levels: Sequence[Any], value: Any, what: str) -> int:
    position = locate_level(levels, value)
    if position < 0:
        raise unknown(what, value, levels)
    return position


@dataclass(frozen=True)
class Factor:
    """What ``C(...)``, ``factor(...)`` and ``relevel(...)`` return."""

    values: pd.Categorical
    scheme: Scheme = Scheme()
    places: Sequence[int] = ()  # of its levels among ``levels=``, which may also list levels without rows


def C(data: Any, contrast: Any = None, levels: Any = None, *, contrasts: Any = None) -> Factor:
    """Mark values as a factor. patsy says `contrast` where formulaic says `contrasts`."""
    coded = data if isinstance(data, Factor) else Factor(as_factor(pd.Series(data)))
    if levels is not None:
        present = coded.values.remove_unused_categories().categories.tolist()
        places = [locate_level(list(levels), level) for level in present]
        if -1 in places:
            raise GlmInteractError(
                f"The level {present[places.index(-1)]!r} is not among levels= ({listing(map(spell, levels))}). "
                "List it, or filter out its rows."
            )
        coded = Factor(
            coded.values.set_categories([present[i] for i in np.argsort(places)]), coded.scheme, sorted(places)
        )
    contrast = contrasts if contrast is None else contrast
    if isinstance(contrast, str):
        choose("coding", contrast.removeprefix("contr."), vars(contr))
        contrast = getattr(contr, contrast.removeprefix("contr."))
    contrast = contrast() if callable(contrast) else contrast
    return coded if contrast is None else replace(coded, scheme=replace(coded.scheme, contrast=contrast))


def factor(data: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False) -> Factor:
    coded = C(data, contr.poly if ordered else None, levels)
    if labels is None:
        return coded
    if len(labels) != len(coded.values.categories if levels is None else levels):
        raise GlmInteractError("labels= needs one label for each level.")
    places, distinct = pd.factorize(pd.Series(list(labels)))  # levels with one label merge
    places = places if levels is None else places[list(coded.places)]
    used, codes = np.unique(places, return_inverse=True)
    values = pd.Categorical.from_codes(np.append(codes, -1)[coded.values.codes], distinct[used])
    return Factor(values, coded.scheme, used.tolist())


def relevel(data: Any, ref: Any) -> Factor:
    coded = C(data)
    return replace(coded, scheme=replace(coded.scheme, first=ref))


def _treatment(n: Any = None, base: Any = None) -> Any:
    """R's ``contr.treatment(3, base=2)`` counts from 1; formulaic's ``contr.treatment("b")`` names a level."""
    if isinstance(n, int) and base is not None:
        return _ByPosition(base - 1)
    if isinstance(base, int):  # patsy would take it for a position
        return formulaic_contrasts.TreatmentContrasts(base)
    return patsy.Treatment(n if isinstance(n, str) else base)


@dataclass(frozen=True)
class _ByPosition:
    position: int

    def code_with_intercept(self, levels: list[Any]) -> Any:
        return patsy.Treatment().code_with_intercept(levels)

    def code_without_intercept(self, levels: list[Any]) -> Any:
        return patsy.Treatment(levels[self.position]).code_without_intercept(levels)


def _ignoring_size(contrast: type) -> Any:
    """Accept R's number of levels, as in ``contr.sum(3)``."""
    return lambda n=None, **options: contrast(**{name: np.asarray(value).tolist() for name, value in options.items()})


contr = SimpleNamespace(
    treatment=_treatment,
    sum=_ignoring_size(formulaic_contrasts.SumContrasts),
    helmert=_ignoring_size(formulaic_contrasts.HelmertContrasts),
    poly=_ignoring_size(formulaic_contrasts.PolyContrasts),
    diff=_ignoring_size(formulaic_contrasts.DiffContrasts),
    sdif=_ignoring_size(formulaic_contrasts.DiffContrasts),
    SAS=_ignoring_size(formulaic_contrasts.SASContrasts),
    custom=formulaic_contrasts.CustomContrasts,
)
