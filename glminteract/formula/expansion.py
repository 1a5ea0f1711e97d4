"""Products of columns: the one expansion behind ``A:B``, ``A:x`` and `product_block`."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from glminteract.arrays import Array


def multiply(parents: Sequence[Array]) -> Array:
    """Form every product of one column from each parent, the first parent's varying fastest.

    A parent's first axis runs over its columns; the other axes run over rows, and broadcast.
    """

    def pair(fast: Array, slow: Array) -> Array:
        products = slow[:, None] * fast[None]
        return products.reshape(len(slow) * len(fast), *products.shape[2:])

    return reduce(pair, parents) if parents else np.ones((1, 1))


def product_names(parents: Sequence[Sequence[str]]) -> list[str]:
    """Name the columns of `multiply`."""
    return [":".join(reversed(names)) for names in itertools.product(*reversed(parents))]
