"""Type 3 hypotheses: the contrasts that a term adds to its margins, with all else balanced or at its mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.averaging import on_link_scale
from glminteract.effects.background import make_grid
from glminteract.effects.functionals import functionals
from glminteract.effects.grid import default_values
from glminteract.effects.hypotheses import independent_rows
from glminteract.fitting.fit import Fit
from glminteract.formulas.derivatives import PRECISION
from glminteract.formulas.design import DesignSpec
from glminteract.formulas.pieces import FactorPiece, NumberPiece, Piece
from glminteract.formulas.terms import Term


def curved_numbers(design: DesignSpec) -> dict[str, Piece]:
    """Find the numbers that several pieces share, as in ``x + I(x^2)``, each with the piece that is its slope."""
    numbers = [piece for piece in design.pieces if isinstance(piece, NumberPiece)]
    found: dict[str, Piece] = {}
    for piece in sorted(numbers, key=lambda piece: not piece.expression.is_column):
        variable = piece.inputs[0]
        is_line = len(piece.inputs) == len(piece.suffixes) == 1 and not variable.is_factor
        if is_line and sum(variable.name in other.names for other in numbers) > 1:
            found.setdefault(variable.name, piece)
    return found


def balanced_hypothesis(fit: Fit, term: Term) -> Array:
    """Return independent rows that span the estimable part of the term's hypothesis."""
    design, slopes = fit.design, curved_numbers(fit.design).values()
    margins = [t.keys for t in design.terms if t.keys < term.keys and set(t.numbers) == set(term.numbers)]
    spaces = [
        [piece for piece in term.pieces if piece.key in keys]
        for keys in design.spanned
        if keys and set(term.numbers) <= keys <= term.keys and not any(keys <= margin for margin in margins)
    ]
    is_plain = all(factor.is_variable for factor in term.factors) and all(
        number.expression.is_column or number in slopes for number in term.numbers
    )
    parts = [_of_means(fit, term, pieces) if is_plain else _of_columns(design, pieces) for pieces in spaces]
    rows = np.concatenate([np.zeros((0, len(design.columns))), *parts])
    return independent_rows(fit, rows, PRECISION * any(number in slopes for number in term.numbers)) @ rows


def _of_means(fit: Fit, term: Term, pieces: Sequence[Piece]) -> Array:
    """Difference the balanced means, or slopes, along each factor."""
    grid = make_grid(fit, [piece.names[0] for piece in pieces if isinstance(piece, FactorPiece)], None, "balanced", 0)
    # A nested factor's own term compares its levels within one outer level, not across them.
    grid = replace(grid, nestings=[nesting for nesting in grid.nestings if nesting.inner.name not in term.names])
    rows = on_link_scale(grid, tuple(number.names[0] for number in term.numbers)).jacobian.reshape(*grid.shape, -1)
    for axis in range(len(grid.shape)):
        rows = np.diff(rows, axis=axis)
    return rows.reshape(-1, rows.shape[-1])


def _of_columns(design: DesignSpec, pieces: Sequence[Piece]) -> Array:
    """Take every column of a curve, and every difference of a factor that is computed from other variables."""

    def elsewhere(piece: Piece) -> Array:
        if isinstance(piece, FactorPiece):
            return np.full(len(piece.levels), 1 / len(piece.levels))
        axes = np.meshgrid(*(default_values(v) if v.is_factor else [v.mean] for v in piece.inputs))
        return piece.at({name: axis.ravel() for name, axis in zip(piece.names, axes, strict=True)}).mean(axis=1)

    differences = {p.key: np.diff(np.eye(len(p.levels)), axis=0) for p in pieces if isinstance(p, FactorPiece)}
    return functionals(design, pieces, differences, elsewhere)
