"""Linear functions of the coefficients that are defined by levels, and so hold under any coding."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from glminteract.arrays import Array, exact_product
from glminteract.formula.columns.operands import NumberOperand, Operand
from glminteract.formula.columns.terms import Block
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
    applied = {}
    for operand in operands:
        if isinstance(operand, NumberOperand):
            applied[operand.key] = np.eye(len(operand.suffixes))
        else:
            applied[operand.key] = operators[operand.key]
    numbers = {operand for operand in operands if isinstance(operand, NumberOperand)}
    rows = np.zeros((math.prod(map(len, applied.values())), len(design.columns)))
    for block in design.blocks:
        if not numbers <= set(block.numbers):
            continue
        weights = dict(applied)
        for operand in block.operands:
            if operand.key not in applied:
                weights[operand.key] = elsewhere(operand)[None]
        coded = _on_columns(block, weights)
        own = [operand.key for operand in block.operands]
        columns = np.arange(block.start, block.start + block.width)
        columns = columns.reshape([coded[key].shape[1] for key in own], order="F")
        columns = columns.transpose([own.index(key) for key in coded if key in own]).ravel(order="F")
        product: Array = np.ones((1, 1))
        for matrix in coded.values():
            product = np.kron(matrix, product)
        rows[:, columns] = product
    return rows


def _on_columns(block: Block, weights: Mapping[object, Array]) -> dict[object, Array]:
    """Turn weights on each factor's levels into weights on its columns in a block."""
    codings = {factor.key: coding for factor, coding in zip(block.factors, block.codings, strict=True)}
    coded: dict[object, Array] = {}
    for key, matrix in weights.items():
        if key in block.numbers:
            coded[key] = matrix
        elif key in codings:
            coded[key] = codings[key].to_columns(matrix)
        else:  # a block without a factor is the same at all its levels
            coded[key] = exact_product(matrix, np.ones((matrix.shape[1], 1)))
    return coded
