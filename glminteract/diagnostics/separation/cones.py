"""Cones of directions: the sums, with weights of 0 or more, of some rays.

A point lies in a cone unless some direction d has ``rays @ d >= 0`` and ``point @ d < 0`` (Farkas), which a
linear program decides. But few programs are needed. Take as axes some rays that span all the others: the cone
then holds every point without a negative coordinate. If it holds no more, as when each separated level has a
direction of its own, signs settle everything. Otherwise only the axes that the remaining rays touch are in doubt.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize
from tqdm import tqdm

from glminteract.arrays import Array

# For rays and points of length 1, and directions in the unit box.
_FEASIBLE = 1e-10  # the closest that HiGHS will keep to a constraint
_ON_FACE = 1e-7  # a point that misses the cone by less is on its surface: the rays have about nine digits
_SPANNED = 1e-9  # a ray that adds less to those before it is no new axis
_DIGITS = 11  # rays that agree to so many are one
_BATCH = 200  # constraints added to a program at once, beside two for each unknown


def unique_directions(rows: Array) -> tuple[Array, Array]:
    """Return the distinct directions of the rows, with length 1 or 0, and which one each row has."""
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(length > 0, length, 1)
    _, first, inverse = np.unique(_fingerprints(rows), return_index=True, return_inverse=True)
    return rows[first], inverse


def _fingerprints(rows: Array) -> Array:
    """Tell rows apart by two random mixtures, which as one complex number sort fast."""
    mixtures = rows @ np.random.default_rng(0).uniform(1, 2, (rows.shape[1], 2))
    return np.round(mixtures, _DIGITS) @ [1, 1j]


def maximize(objective: Array, rays: Array, *, floor: float = 0, is_boxed: bool = True) -> tuple[Array, Array]:
    """Maximize subject to ``rays @ d >= floor``, and return d with the rays that hold it back.

    Few rays ever bind, so they are added as they are violated. The last program heeds them all.
    """
    batch = _BATCH + 2 * rays.shape[1]
    active = np.zeros(len(rays), bool)
    active[:: len(rays) // batch + 1] = True
    bounds = (-1, 1) if is_boxed else (None, None)
    options = {"primal_feasibility_tolerance": _FEASIBLE}
    while True:
        floors = np.full(active.sum(), -floor)
        result = optimize.linprog(-objective, -rays[active], floors, bounds=bounds, options=options)
        if result.x is None:
            return np.zeros(len(objective)), rays[:0]
        margins = np.where(active, np.inf, rays @ result.x - floor)
        violated = np.flatnonzero(margins < -_FEASIBLE)
        if not len(violated):
            return result.x, rays[active][result.ineqlin.marginals != 0]
        active[violated[np.argsort(margins[violated])[:batch]]] = True


@dataclass(frozen=True)
class Cone:
    """The cone of some rays of length 1 that all point to one side of a plane."""

    rays: Array

    @cached_property
    def inward(self) -> Array:
        """A direction whose product with every ray is at least 1."""
        return maximize(np.zeros(self.rays.shape[1]), self.rays, floor=1, is_boxed=False)[0]

    @cached_property
    def _axes(self) -> Array:
        """Independent rays that span the rest.

        On the plane where the product with `inward` is 1, the rays are points of a polytope. Pivoting takes the
        farthest of them each time, which is always a corner.
        """
        section = self.rays / np.maximum(self.rays @ self.inward, 1)[:, None]
        triangle, order = linalg.qr(section.T, mode="r", pivoting=True)
        chosen = order[: len(triangle.diagonal())]
        is_new = np.abs(triangle.diagonal()) > _SPANNED * np.linalg.norm(section[chosen], axis=1)
        return self.rays[chosen[is_new]]

    @cached_property
    def _to_axes(self) -> Array:
        return np.linalg.pinv(self._axes)

    def _coordinates(self, points: Array) -> Array:
        coordinates = points @ self._to_axes
        coordinates[np.abs(coordinates) < _FEASIBLE] = 0
        return coordinates

    @cached_property
    def _doubtful(self) -> tuple[Array, Array]:
        """Which axes are touched by a ray with a negative coordinate, and the cone's rays within those axes."""
        coordinates = self._coordinates(self.rays)
        beyond = coordinates[(coordinates < -_ON_FACE).any(axis=1)]
        touched: Array = np.any(beyond, axis=0)
        return touched, unique_directions(np.vstack([np.eye(touched.sum()), beyond[:, touched]]))[0]

    def holds(self, points: Array) -> Array:
        """Tell which points, of length 1, are sums of rays."""
        coordinates = self._coordinates(points)
        touched, rays = self._doubtful
        is_negative = coordinates < -_ON_FACE
        inside = np.count_nonzero(is_negative[:, ~touched], axis=1) == 0
        if len(self._axes) < points.shape[1]:
            inside &= np.abs(coordinates @ self._axes - points).max(axis=1) < _ON_FACE
        in_doubt = inside & is_negative.any(axis=1)
        if in_doubt.any():  # most such points are rays themselves: separated rows of the data
            in_doubt &= ~np.isin(_fingerprints(points), _fingerprints(self.rays))
        if in_doubt.any():
            distinct, inverse = unique_directions(coordinates[in_doubt][:, touched])
            inside[in_doubt] = _by_programs(rays, distinct)[inverse]
        return inside


def _by_programs(rays: Array, points: Array) -> Array:
    """Tell which points are sums of rays. Each program settles every point that shares its certificate."""
    inside, unsettled = np.zeros(len(points), bool), np.arange(len(points))
    with tqdm(total=len(points), desc="Finding limits under separation", delay=3, leave=False) as progress:
        while len(unsettled):
            is_inside, settled = _settle_first(rays, points[unsettled])
            inside[unsettled[settled]] = is_inside
            unsettled = unsettled[~settled]
            progress.update(np.count_nonzero(settled))
    return inside


def _settle_first(rays: Array, points: Array) -> tuple[bool, Array]:
    """Tell whether the first point is a sum of rays, and mark the points for which the same proof holds."""
    direction, face = maximize(-points[0], rays)
    is_cut_off = points @ direction < -_ON_FACE
    if is_cut_off[0]:
        return False, is_cut_off
    shares = points @ np.linalg.pinv(face)  # it is a sum of the rays that bind
    is_spanned = np.abs(shares @ face - points).max(axis=1) < _ON_FACE
    is_sum = is_spanned & (shares.min(axis=1, initial=0) >= -_ON_FACE)
    is_sum[0] = True
    return True, is_sum
