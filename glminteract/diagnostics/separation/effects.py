"""Separation by the eliminated effects alone, which needs no search however many they are.

One factor separates the units whose responses all lie on one bound. With two, give each level its effect as a height,
and each unit minus its effect, so that a row's predictor is a difference of heights. A row on a bound lets that
difference move one way, and any other row holds it still. Draw an arrow wherever one height may not rise above another.
The heights on a circuit of arrows must move together, and the separated rows are those that lie on no circuit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, sparse
from scipy.sparse import csgraph

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Basis
from glminteract.cells.cells import Cells
from glminteract.diagnostics.separation.cones import unique_directions


def separated_by_effects(cells: Cells, basis: Basis, may_run: Array, has_weight: Array) -> Array:
    """Keep the side that each slot `may_run` to (-1, 0 or 1) only if the eliminated effects can take it there."""
    units = cells.anchor
    if basis.levels is None:
        is_alike = np.abs(units.totals(may_run * has_weight)) == units.totals(has_weight)
        return units.spread(is_alike) * has_weight * may_run
    levels = cells.parts[-2]
    node_of_level = np.zeros(levels.n_cells, np.intp)  # the levels without an effect stay together
    node_of_level[basis.levels.levels] = 1 + np.arange(len(basis.levels.levels))
    level, unit = levels.spread(node_of_level), 1 + levels.n_cells + units.cell
    is_below, is_above = has_weight & (may_run <= 0), has_weight & (may_run >= 0)
    lower, upper = np.append(level[is_below], unit[is_above]), np.append(unit[is_below], level[is_above])
    group = csgraph.connected_components(_arrows(lower, upper, unit.max() + 1), connection="strong")[1]
    return (group[level] != group[unit]) * has_weight * may_run


def _arrows(starts: Array, ends: Array, n_nodes: int) -> Matrix:
    return sparse.csr_array((np.ones(len(starts)), (starts, ends)), (n_nodes, n_nodes))


@dataclass(frozen=True)
class Groups:
    """The groups whose heights move together. They are numbered from 1, and 0 stands for those that stay still."""

    rays: Matrix  # sparse: each has 1 for a group that rises beyond another, and -1 for that other

    @classmethod
    def of(cls, rays: Matrix) -> "Groups":
        """Keep one of each kind of ray."""
        first = np.unique(rays @ _powers(rays.shape[1]), axis=0, return_index=True)[1]
        return cls(sparse.csr_array(rays)[first])

    def limits(self, components: Array) -> Array:
        """Return inf, -inf or NaN for rows with these null components."""
        if not len(components):
            return np.zeros(0)
        points, inverse = unique_directions(components)
        limits = np.full(len(points), np.nan)
        for place, point in enumerate(points):
            side = np.sign(point @ self.inward)
            if side and optimize.linprog(np.ones(self.rays.shape[0]), A_eq=self.rays.T, b_eq=side * point).success:
                limits[place] = side * np.inf
        return limits[inverse]

    @cached_property
    def inward(self) -> Array:
        """Heights that move every ray."""
        count, width = self.rays.shape
        return optimize.linprog(self.rays.sum(axis=0), -self.rays, -np.ones(count), bounds=[(None, None)] * width).x

    @property
    def tags(self) -> Array:
        """Two sets of heights, in columns: each group's number, and its square."""
        return _powers(self.rays.shape[1])

    def limits_of_tagged(self, first: Array, second: Array) -> Array:
        """Return the limits at separated points, from how far the two `tags` move them."""
        n_groups = self.rays.shape[1] + 1
        arrows = _arrows(*_groups_of(*(self.rays @ self.tags).T), n_groups)
        high, low = _groups_of(first, second)
        limits = np.full(len(high), np.nan)
        limits[arrows[high, low] > 0], limits[arrows[low, high] > 0] = np.inf, -np.inf
        is_open = np.isnan(limits)  # no row of the data joins these, but a path may
        for start in np.unique(high[is_open]).tolist():
            own = np.flatnonzero(is_open & (high == start))
            for graph, limit in ((arrows, np.inf), (arrows.T, -np.inf)):
                reached = csgraph.breadth_first_order(graph, start, return_predecessors=False)
                limits[own[np.isin(low[own], reached)]] = limit
        return limits


def _powers(n_groups: int) -> Array:
    return np.arange(1.0, n_groups + 1)[:, None] ** [1, 2]


def _groups_of(difference: Array, difference_of_squares: Array) -> tuple[Array, Array]:
    """Recover two numbers from their difference, and that of their squares."""
    total = difference_of_squares / difference
    return np.rint((total + difference) / 2).astype(np.intp), np.rint((total - difference) / 2).astype(np.intp)
