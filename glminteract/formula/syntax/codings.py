"""Codings of a factor: R's, patsy's and formulaic's spellings all give one kind of matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from formulaic.transforms import contrasts as formulaic_contrasts

from glminteract.arrays import Array, exact_product
from glminteract.errors import GlmInteractError, listing, spell, unknown
from glminteract.formula.values.levels import find_level, locate_levels
from glminteract.limits import check_limit

# Polynomial codings hold 1e-17 for 0, which would hide a column of zeros.
_ROUNDED_ZERO = 1e-14
_MANY_LEVELS = 64  # with more, picking a level's column is quicker than a product with the coding


@dataclass(frozen=True)
class Coding:
    """A matrix with one row per level, and what each column adds to the factor's name."""

    matrix: Array
    suffixes: Sequence[str]
    is_exact: bool = False  # it holds float64 without rounding error, which spares a large matrix several passes

    def __post_init__(self) -> None:
        if self.is_exact:
            return
        matrix = np.array(self.matrix, dtype=float)
        sizes = np.abs(matrix)
        matrix[sizes < _ROUNDED_ZERO * sizes.max(axis=0, initial=0)] = 0
        object.__setattr__(self, "matrix", matrix)

    def of_codes(self, codes: Array) -> Array:
        """Return the columns at some levels, columns first."""
        return self.matrix.T[:, codes]

    def to_levels(self, table: Array) -> Array:
        """Turn coefficients of the columns, along the second axis, into effects of the levels, along the last."""
        return np.tensordot(table, self.matrix, axes=(1, 1))

    def to_columns(self, sums: Array) -> Array:
        """Turn rows of sums by level into rows of sums by column."""
        return exact_product(sums, self.matrix)

    def for_levels(self, own: Sequence[Any], wanted: Sequence[Any]) -> "Coding":
        """Pick and order the rows, which stand for the levels `own`."""
        rows = locate_levels(own, wanted)
        if -1 in rows:
            raise unknown("level", wanted[rows.index(-1)], own)
        return Coding(self.matrix[rows], self.suffixes, is_exact=True)

    def completed(self) -> "Coding":
        """Add orthonormal columns until every difference between levels can be fitted, as R does."""
        n_levels, width = self.matrix.shape
        if width >= n_levels - 1:
            return self
        given = np.column_stack([np.ones(n_levels), self.matrix])
        if np.linalg.matrix_rank(given) <= width:
            raise GlmInteractError("The coding's columns must differ from each other and from a constant.")
        others = np.linalg.qr(given, mode="complete")[0][:, width + 1 :]
        suffixes = [f"[custom{column}]" for column in range(width, n_levels - 1)]
        return Coding(np.hstack([self.matrix, others]), [*self.suffixes, *suffixes])


class Indicators(Coding):
    """A treatment coding, whose every column marks one level. Its matrix is formed only if someone reads it."""

    marked: Array  # each column's level
    n_levels: int

    def __init__(self, marked: Array, n_levels: int, suffixes: Sequence[str]) -> None:
        vars(self).update(marked=marked, n_levels=n_levels, suffixes=suffixes, is_exact=True)

    @cached_property
    def matrix(self) -> Array:
        remedy = "The fit's tables and predictions do not need it."
        check_limit("columns", len(self.marked), "This call forms a dense coding, which", remedy)
        matrix = np.zeros((self.n_levels, len(self.marked)))
        matrix[self.marked, np.arange(len(self.marked))] = 1
        return matrix

    def of_codes(self, codes: Array) -> Array:
        if self.n_levels <= _MANY_LEVELS:
            return super().of_codes(codes)
        return np.equal.outer(self.marked, codes).astype(float)

    def to_levels(self, table: Array) -> Array:
        if self.n_levels <= _MANY_LEVELS:
            return super().to_levels(table)
        table = np.moveaxis(table, 1, -1)
        effects = np.zeros((*table.shape[:-1], self.n_levels))
        effects[..., self.marked] = table
        return effects

    def to_columns(self, sums: Array) -> Array:
        return sums[:, self.marked]


@dataclass(frozen=True)
class Scheme:
    """How to code a factor: by a contrast of R, patsy or formulaic, or by a matrix."""

    contrast: Any = None
    first: Any = None  # the level to put first
    how_many: int | None = None  # columns to keep, where fewer are asked for than the levels need

    def code(self, levels: Sequence[Any], *, full: bool = False, complete: bool = True) -> Coding:
        """Code the levels, with a column fewer than levels unless `full`.

        R would `complete` a matrix that has fewer columns still. patsy and formulaic would not.
        """
        order = list(levels)
        if self.first is not None:
            order.insert(0, order.pop(find_level(order, self.first, "reference level")))
        coding = _code(self.contrast, order, full)
        if complete and not full and not isinstance(coding, Indicators):
            coding = coding.completed()
        if not full and self.how_many is not None:
            coding = Coding(coding.matrix[:, : self.how_many], coding.suffixes[: self.how_many])
        return coding if self.first is None else coding.for_levels(order, levels)


def _code(contrast: Any, levels: list[Any], full: bool) -> Coding:
    if len(levels) == 1 and not full:
        return Coding(np.zeros((1, 0)), [])
    if isinstance(contrast, _Contr):
        contrast = contrast.for_levels(levels)
    if contrast is None:
        return _treatment(levels, 0, full)
    if isinstance(contrast, _Treatment):
        return _treatment(levels, contrast.place, full)
    if isinstance(contrast, patsy.Treatment) and not isinstance(contrast.reference, int | None):
        return _treatment(levels, find_level(levels, contrast.reference, "reference level"), full)
    if isinstance(contrast, patsy.Poly):
        return _patsy_polynomial(contrast, levels, full)
    if isinstance(contrast, formulaic_contrasts.PolyContrasts) and not full:
        suffixes = [f"[{name}]" for name in contrast.get_coding_column_names(levels)]
        return Coding(_polynomials(contrast.scores, len(levels))[:, 1:], suffixes)
    if hasattr(contrast, "code_without_intercept"):
        coded = contrast.code_with_intercept(levels) if full else contrast.code_without_intercept(levels)
        return Coding(coded.matrix, coded.column_suffixes)
    if isinstance(contrast, formulaic_contrasts.Contrasts):
        return from_formulaic(contrast, levels, full)
    if full:
        return _treatment(levels, 0, full)
    return _from_matrix(contrast, levels)


def _treatment(levels: list[Any], reference: int, full: bool) -> Coding:
    if full:
        return Indicators(np.arange(len(levels)), len(levels), [f"[{level}]" for level in levels])
    others, columns = levels[:reference] + levels[reference + 1 :], np.arange(len(levels) - 1)
    return Indicators(columns + (columns >= reference), len(levels), [f"[T.{level}]" for level in others])


def _polynomials(scores: Any, n_levels: int) -> Array:
    """Return orthonormal polynomials of every degree, at the levels' scores.

    Each is the scores times the one before, made orthogonal to all the others. Powers themselves, or a recurrence
    in three terms, lose every digit by degree 60.
    """
    x = np.arange(float(n_levels)) if scores is None else np.asarray(scores, dtype=float)
    if x.shape != (n_levels,) or len(np.unique(x[np.isfinite(x)])) < n_levels:
        raise GlmInteractError(f"A polynomial coding needs a different score for each of the {n_levels} levels.")
    x = x - x.mean()
    rows = np.full((n_levels, n_levels), n_levels**-0.5)
    for degree in range(1, n_levels):
        earlier, row = rows[:degree], x * rows[degree - 1]
        for _ in range(2):  # the second pass removes the rounding of the first
            row -= earlier @ row @ earlier
        rows[degree] = row / np.linalg.norm(row)
    return rows.T


def _patsy_polynomial(contrast: patsy.Poly, levels: list[Any], full: bool) -> Coding:
    matrix = _polynomials(contrast.scores, len(levels))
    matrix[:, 0] = 1
    names = [".Constant", ".Linear", ".Quadratic", ".Cubic", *(f"^{degree}" for degree in range(4, len(levels)))]
    first = 0 if full else 1
    return Coding(matrix[:, first:], names[first : len(levels)])


def from_formulaic(contrast: Any, levels: list[Any], full: bool) -> Coding:
    matrix = contrast.get_coding_matrix(levels, reduced_rank=not full)
    pattern = contrast.get_factor_format(levels, reduced_rank=not full)
    return Coding(matrix.to_numpy(), [pattern.format(name="", field=field) for field in matrix.columns])


def _from_matrix(matrix: Any, levels: list[Any]) -> Coding:
    if isinstance(matrix, patsy.ContrastMatrix):
        values, suffixes = matrix.matrix, matrix.column_suffixes
    elif isinstance(matrix, pd.DataFrame | pd.Series | dict):
        frame = pd.DataFrame(matrix)
        rows = [row for row in locate_levels(frame.index.tolist(), levels) if row >= 0]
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


@dataclass(frozen=True)
class _Treatment:
    """Treatment coding against the level at a place. patsy and formulaic would take a number for a level."""

    place: int


@dataclass(frozen=True)
class _Contr:
    """A call such as ``contr.sum(3)``, whose first argument can only be read beside the levels.

    In R it is the number of levels, or the levels themselves. In formulaic it is the contrast's own first option: a
    base level, or scores. It is read as R's where it can be that, and as formulaic's otherwise.
    """

    kind: type
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def for_levels(self, levels: list[Any]) -> Any:
        """Return the contrast that the call means."""
        arguments, options = list(self.arguments), dict(self.options)
        if "n" in options:
            arguments.insert(0, options.pop("n"))
        is_r = bool(arguments) and self._describes(arguments[0], levels)
        if is_r:
            del arguments[0]
        if issubclass(self.kind, formulaic_contrasts.TreatmentContrasts):
            return self._with_base(levels, is_r, *arguments, **options)
        if arguments and _is_count(arguments[0]):
            raise GlmInteractError(f"The coding is for {arguments[0]} levels, but there are {len(levels)}.")
        return self.kind(*arguments, **options)

    def _describes(self, argument: Any, levels: list[Any]) -> bool:
        if not isinstance(argument, list):
            return _is_count(argument) and argument == len(levels)
        are_scores = self.kind is formulaic_contrasts.PolyContrasts and not isinstance(argument[0], str)
        return not are_scores and locate_levels(levels, argument) == list(range(len(levels)))

    def _with_base(self, levels: list[Any], is_r: bool, base: Any = None) -> Any:
        """R counts the base level from 1, and formulaic names it."""
        if base is None:
            place = len(levels) - 1 if self.kind is formulaic_contrasts.SASContrasts else 0
        elif is_r and _is_count(base):
            if not 1 <= base <= len(levels):
                raise GlmInteractError(f"base must be from 1 to {len(levels)}, not {spell(base)}.")
            place = base - 1
        else:
            place = find_level(levels, base, "reference level")
        return _Treatment(place)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _contr(kind: type, *arguments: Any, **options: Any) -> _Contr:
    plain = {name: np.asarray(value).tolist() for name, value in options.items()}
    return _Contr(kind, tuple(np.asarray(value).tolist() for value in arguments), plain)


contr = SimpleNamespace(
    treatment=partial(_contr, formulaic_contrasts.TreatmentContrasts),
    sum=partial(_contr, formulaic_contrasts.SumContrasts),
    helmert=partial(_contr, formulaic_contrasts.HelmertContrasts),
    poly=partial(_contr, formulaic_contrasts.PolyContrasts),
    diff=partial(_contr, formulaic_contrasts.DiffContrasts),
    sdif=partial(_contr, formulaic_contrasts.DiffContrasts),
    SAS=partial(_contr, formulaic_contrasts.SASContrasts),
    custom=formulaic_contrasts.CustomContrasts,
)
