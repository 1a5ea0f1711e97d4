"""Sums over the rows at risk at each event time, without a subtraction.

Number the event times of all strata in turn. A row is then at risk over one interval of them. Running totals would add
it at one end and subtract it at the other, which loses every digit when hazards differ as they do under a monotone
likelihood. Instead each interval is cut into a few nodes of a binary tree over the times. A time's sum is that over
the nodes above it, so both steps are products with sparse matrices of ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glminteract.arrays import Array, Matrix


@dataclass(frozen=True)
class RiskSets:
    nodes: Matrix  # nodes by rows: those that make up each row's interval
    above: Matrix  # times by nodes
    events: Array  # the rows that have one
    times: Array  # the number of each event's time
    has_tied_entries: bool  # whether a row enters at the very time of an event

    @classmethod
    def of(cls, time: Array, is_event: Array, entry: Array, strata: Array) -> "RiskSets":
        """A row is at risk after its entry, up to and including its time. One of no length is at risk at its time."""
        moments, ranks = np.unique(np.concatenate([entry, time]), return_inverse=True)
        starts, ends = ranks.reshape(2, -1) + strata * len(moments)
        keys, times = np.unique(ends[is_event], return_inverse=True)
        after_entry = np.minimum(starts + 1, ends)
        first, stop = np.searchsorted(keys, after_entry), np.searchsorted(keys, ends, side="right")
        # Node 1 is the root, node k has the children 2k and 2k + 1, and the times are the leaves.
        depth = len(keys).bit_length()
        low, high = first + 2**depth, stop + 2**depth
        nodes, rows = [], []
        for _ in range(depth + 1):
            takes_low = np.flatnonzero((low < high) & (low % 2 == 1))
            takes_high = np.flatnonzero((low < high) & (high % 2 == 1))
            nodes += [low[takes_low], high[takes_high] - 1]
            rows += [takes_low, takes_high]
            low, high = (low + 1) // 2, high // 2
        ancestors = (np.arange(len(keys)) + 2**depth)[:, None] >> np.arange(depth + 1)
        n_nodes = 2 ** (depth + 1)
        return cls(
            _ones(np.concatenate(nodes), np.concatenate(rows), (n_nodes, len(time))),
            _ones(np.repeat(np.arange(len(keys)), depth + 1), ancestors.ravel(), (len(keys), n_nodes)),
            np.flatnonzero(is_event),
            times,
            bool(np.isin(starts[starts < ends], keys).any()),
        )

    def at_risk(self, values: Array) -> Array:
        """Sum the rows' values over those at risk at each time."""
        return np.asarray(self.above @ (self.nodes @ values))

    def while_at_risk(self, values: Array) -> Array:
        """Sum the times' values over those at which each row is at risk."""
        return np.asarray(self.nodes.T @ (self.above.T @ values))

    def by_time(self, values: Array) -> Array:
        """Sum the events' values over those at each time."""
        count = len(self.events)
        return np.asarray(_ones(self.times, np.arange(count), (self.above.shape[0], count)) @ values)

    def ranks(self) -> Array:
        """Return the share of the events tied with each one that come before it, in any fixed order."""
        order, counts = np.argsort(self.times, kind="stable"), np.bincount(self.times)
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        return ranks / counts[self.times]


def _ones(rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
