"""Linear functions of the coefficients that are defined by levels, and so hold under any coding."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import numpy as np

from glminteract.arrays import Array, exact_product
from glminteract.formula.operands import FactorOperand, Operand
from glminteract.formula.spec import DesignSpec


def functionals(
    design: DesignSpec,
    operands: Sequence[Operand],
    operators: Mapping[object, Array],
    elsewhere: Callable[[Operand], Array],
) -> Array:
    """Return the rows that apply an operator along each of `operands`, the first varying fastest.

    A factor's operator, found by the operand's key, weighs its levels; a number's picks each of its columns.
    `elsewhere` gives the one row of weights for any other operand.
    """
    matrices = {p.key: operators[p.key] if isinstance(p, FactorOperand) else np.eye(len(p.values)) for p in operands}
    rows = np.zeros((int(np.prod([len(matrix) for matrix in matrices.values()])), len(design.columns)))
    for block in design.blocks:
        if any(not isinstance(operand, FactorOperand) and operand not in block.numbers for operand in operands):
            continue
        codings = {operand.key: coding.matrix for operand, coding in zip(block.factors, block.codings, strict=True)}
        own = [operand.key for operand in block.operands]
        weights = matrices | {
            operand.key: elsewhere(operand)[None] for operand in block.operands if operand.key not in matrices
        }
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
