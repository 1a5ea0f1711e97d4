"""Products of columns: the one expansion behind ``A:B``, ``A:x`` and `product_block`.

A product has a column for every choice of one column from each parent, and the first parent's choice varies fastest,
as in patsy and formulaic. The functions here give those columns' values, names and places, all in that order.
"""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from glminteract.arrays import Array


def multiply(parents: Sequence[Array]) -> Array:
    """Form the columns. A parent's first axis runs over its columns; the other axes run over rows, and broadcast."""

    def pair(fast: Array, slow: Array) -> Array:
        products = slow[:, None] * fast[None]
        return products.reshape(len(slow) * len(fast), *products.shape[2:])

    return reduce(pair, parents) if parents else np.ones((1, 1))


def product_names(labels: Sequence[str], suffixes: Sequence[Sequence[str]]) -> list[str]:
    """Name the columns, from each parent's label and the suffixes of its columns."""
    parents = [[label + suffix for suffix in own] for label, own in zip(labels, suffixes, strict=True)]
    if len(parents) == 1:
        return parents[0]
    return [":".join(reversed(names)) for names in itertools.product(*reversed(parents))]


def product_places(widths: Sequence[int]) -> Array:
    """Number the columns, in an array with an axis for each parent."""
    return np.arange(math.prod(widths)).reshape(widths, order="F")
