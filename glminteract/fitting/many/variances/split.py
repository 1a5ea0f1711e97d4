"""Each response's own variance between blocks, and within them.

One correlation serves all responses, but some vary far more between subjects than others do. For those, a comparison
of groups of subjects would be too eager. So split the whitened residuals, as the analysis of a split plot does, into
their blocks' means and the rest. If the common correlation suits a response, both mean squares estimate its one
variance. If not, each estimates that of its own part.

The coefficients split in the same way. Turn the columns of a response's root so that each draws a definite share of
its information from the blocks' means. Its variance is then that mixture of the two mean squares.
"""

from dataclasses import dataclass

import numpy as np

from glminteract.arrays import Array
from glminteract.fitting.many.solving.solver import Observations, block_products


@dataclass(frozen=True)
class Split:
    """Arrays have the responses last. The first axis of `squares` and `df` is between blocks, then within."""

    root: Array  # as a `BatchFit` has it, but turned
    between: Array  # the share of each of its columns
    squares: Array
    df: Array


def split_variances(responses: Observations) -> Split:
    """Split each response's residuals and coefficients into their parts between blocks and within them."""
    basis, correlation = responses.basis, responses.correlation
    rank, n_responses = basis.shape[1], len(responses.values)
    root, between = np.empty((rank, rank, n_responses)), np.empty((rank, n_responses))
    squares, df = np.empty((2, 2, n_responses))
    for rows, chunk, solver in responses.chunks():
        noise, sizes = solver.noise, solver.noise.block_sizes
        precisions = 1 / np.where(sizes > 0, sizes * (1 + (sizes - 1) * correlation), np.inf)  # of the blocks' sums
        information = block_products(solver.root.T @ noise.block_sums(basis), precisions)
        shares, turns = np.linalg.eigh(information.T)
        root[..., rows] = np.einsum("ijg,gjk->ikg", solver.root, turns)
        between[:, rows] = np.clip(shares.T, 0, 1)

        _, residuals, total = solver.solve(chunk)
        squares[0, rows] = np.sum(precisions * np.square(noise.members @ (noise.root_weights * residuals)), axis=0)
        squares[1, rows] = total - squares[0, rows]
        df[0, rows] = np.count_nonzero(sizes, axis=0) - shares.sum(axis=1)
        df[1, rows] = solver.df - df[0, rows]
    return Split(root, between, np.maximum(squares, 0), np.maximum(df, 0))
