"""Linear functions of the coefficients that are defined by levels, and so hold under any coding."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from glminteract.arrays import Array, exact_product
from glminteract.formulas.design import DesignSpec
from glminteract.formulas.pieces import FactorPiece, Piece


def functionals(
    design: DesignSpec, pieces: Sequence[Piece], operators: Mapping[object, Array], elsewhere: Callable[[Piece], Array]
) -> Array:
    """Return the rows that apply an operator along each of `pieces`, the first varying fastest.

    A factor's operator, found by the piece's key, weighs its levels; a number's picks each of its columns.
    `elsewhere` gives the one row of weights for any other piece.
    """
    matrices = {p.key: operators[p.key] if isinstance(p, FactorPiece) else np.eye(len(p.values)) for p in pieces}
    rows = np.zeros((int(np.prod([len(matrix) for matrix in matrices.values()])), len(design.columns)))
    for block in design.blocks:
        if any(not isinstance(piece, FactorPiece) and piece not in block.numbers for piece in pieces):
            continue
        codings = {piece.key: coding.matrix for piece, coding in zip(block.factors, block.codings, strict=True)}
        own = [piece.key for piece in block.pieces]
        weights = matrices | {piece.key: elsewhere(piece)[None] for piece in block.pieces if piece.key not in matrices}
        # A block without a factor is constant over its levels.
        parts = {
            key: matrix
            if key in own and key not in codings
            else exact_product(matrix, codings.get(key, np.ones((matrix.shape[1], 1))))
            for key, matrix in weights.items()
        }
        columns = np.arange(block.start, block.start + block.width).reshape(
            [parts[key].shape[1] for key in own], order="F"
        )
        columns = columns.transpose([own.index(key) for key in parts if key in own]).ravel(order="F")
        rows[:, columns] = reduce(lambda slow, fast: np.kron(slow, fast), [np.ones((1, 1)), *reversed(parts.values())])
    return rows
