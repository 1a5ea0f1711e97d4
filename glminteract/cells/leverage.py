"""The variance of each slot's linear predictor, without forming the design.

A slot's row of the design is s'M, so its variance is s'Cs, where C = M V M' and V is the coefficients' covariance.
But s is zero outside one cell of each part. So only the blocks of C within a cell, and between the cells of two
parts, are ever read: the same blocks that `Cells.moments` fills.
"""

import itertools

import numpy as np

from glminteract.arrays import Array
from glminteract.cells.cells import Cells


def slot_variances(cells: Cells, root: Array) -> Array:
    """Return the squared length of each row of S `root`. Times a slot's information, that is its leverage."""
    owned = list(zip(cells.parts, cells.by_part(root), strict=True))
    variances = np.zeros(len(cells.weights))
    for part, own in owned:
        within = own @ own.transpose(0, 2, 1)
        for place, column in enumerate(part.columns):
            variances += column * part.times(within[:, place])
    for (one, left), (other, right) in itertools.combinations(owned, 2):
        between = 2 * np.tensordot(left, right, axes=(2, 2))
        pair = one.cell * other.n_cells + other.cell
        for i, j in itertools.product(range(one.width), range(other.width)):
            variances += one.columns[i] * other.columns[j] * between[:, i, :, j].take(pair)
    return variances
