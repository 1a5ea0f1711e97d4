"""Pair very many clusters, by merging them into a few groups first.

The df need the sum, over pairs of different clusters, of the squared products of their m (see `freedom`). Give each
cluster a random sign, and add up the m in each group. The product of two groups is then a signed sum of their clusters'
products, so its square has the sum of their squares as its mean. The errors average out over the pairs of groups.

The heaviest clusters each go to a different group. So the sum is exact if no more clusters count than there are
groups, which is where the df are few. The seed is fixed.
"""

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix, dense
from glminteract.inference.clusters.grouping import Grouping

_MOST_GROUPS = 256  # the pairs within a group are lost, and they are one in so many
_MOST_PAIRED = 3072  # groups times estimates, whose every pair has a product
_FILLED = 0.1  # a column with a larger share of nonzero entries is multiplied faster as a dense one


def deal(clusters: Array, copies: Array, n_estimates: int) -> Matrix:
    """Deal some clusters, heaviest first, to groups in shuffled rounds. Return groups by all clusters."""
    rng, count = np.random.default_rng(0), len(clusters)
    n_groups = min(count, _MOST_GROUPS, _MOST_PAIRED // n_estimates)
    rounds = np.tile(np.arange(n_groups), (count // n_groups + 1, 1))
    groups = rng.permuted(rounds, axis=1).ravel()[:count]
    weights = rng.choice([-1, 1], count) * np.sqrt(copies[clusters])
    return sparse.csr_array((weights, (groups, clusters)), (n_groups, len(copies)))


def merged_products(grouping: Grouping, adjusted: list[Array], merging: Matrix) -> Array:
    """Multiply the m of different groups, as estimates by groups by estimates by groups.

    `adjusted` holds each batch's loadings, as clusters by rows by estimates.
    """
    n_groups, q = merging.shape[0], adjusted[0].shape[-1]
    moves = [grouping.merged_moves([each[..., estimate] for each in adjusted], merging) for estimate in range(q)]
    products = _row_products(moves).reshape(q, n_groups, q, n_groups)
    products[:, np.arange(n_groups), :, np.arange(n_groups)] = 0
    return products


def _row_products(blocks: list[Matrix]) -> Array:
    """Multiply all rows of some blocks by one another. A unit's column is nearly empty, but the others are full."""
    if not sparse.issparse(blocks[0]):
        rows = np.vstack(blocks)
        return rows @ rows.T
    rows = sparse.vstack(blocks, format="csr")
    is_filled = np.bincount(rows.indices, minlength=rows.shape[1]) > _FILLED * rows.shape[0]
    filled, others = dense(rows[:, is_filled]), rows[:, ~is_filled]
    return filled @ filled.T + dense(others @ others.T)
