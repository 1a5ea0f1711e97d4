"""Separation: rows whose fitted mean runs to the edge of its range, and what that leaves undetermined."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from glminteract.arrays import CHUNK, Array
from glminteract.cells.basis import Basis, Span, invert_upper, restrict
from glminteract.cells.cells import Cells

_MARGIN = 1e-8  # of a row of unit length along a direction in the unit box


@dataclass(frozen=True)
class Separation:
    """The likelihood rises for ever along each direction d of `span.null` with ``rays @ d >= 0``."""

    sides: Array  # for each slot: -1 or 1 if its linear predictor runs to that infinity, else 0
    span: Span  # of the other rows
    rays: Array
    units: Array  # the rays' components are the null components times these

    def limits(self, components: Array) -> Array:
        """Return inf, -inf or NaN for rows with these null components: where every such direction takes them."""
        points, inverse = _unique_directions(components * self.units)
        # One such direction rules out one limit. Most points are then separated rows of the data.
        sides = np.sign(points @ self._escape)
        points *= sides[:, None]
        settled = np.isin(_fingerprints(points), _fingerprints(self.rays))
        settled[~settled] = _in_cone(self.rays, points[~settled])
        return np.where(settled & (sides != 0), np.copysign(np.inf, sides), np.nan)[inverse]

    @cached_property
    def _escape(self) -> Array:
        return _maximize(np.zeros(self.rays.shape[1]), self.rays, floor=1, box=None)[0]

    def escape(self) -> Array:
        """Return one direction of the coefficients along which every separated row moves."""
        return self.span.null @ (self._escape * self.units)


def _yardstick(whole: Basis, rest: Basis) -> Array:
    """Return a root that also gives a length to functions of the separated rows alone."""
    return np.column_stack([rest.span.root, invert_upper(whole.cholesky) @ np.linalg.qr(whole.cholesky @ rest.null)[0]])


def _components(cells: Cells, whole: Basis, rest: Basis, sides: Array) -> tuple[Array, Array]:
    """Return the signed null components of the marked slots, scaled to order 1, and the scales."""
    slots = np.flatnonzero(sides)
    # In the coordinates (root, null), the same test of estimability runs on rows of S.
    span = Span(whole.working @ _yardstick(whole, rest), whole.working @ rest.null, rest.noise)
    step = max(CHUNK * 32 // (whole.rank + 1), 1)
    chunks = [span.outside(cells.rows(slots[start : start + step])) for start in range(0, len(slots), step)]
    components = np.concatenate(chunks) * sides[slots, None]
    largest = np.abs(components).max(axis=0)
    units = 1 / np.where(largest > 0, largest, 1)
    return components * units, units


def find_separated(cells: Cells, basis: Basis, weights: Array, suspects: Array) -> Array:
    """Return `suspects` (-1, 0 or 1 per slot) with zeros but for the slots that some direction separates."""
    found = np.zeros_like(suspects)
    if not suspects.any():
        return found
    rest = restrict(cells, basis, weights * (suspects == 0))
    if not rest.null.size:
        return found
    rays, inverse = _unique_directions(_components(cells, basis, rest, suspects)[0])
    separated = np.zeros(len(rays), bool)
    # A row that one direction separates puts no constraint on the next: a long step along the first makes up.
    while (open_ := np.flatnonzero(~separated & rays.any(axis=1))).size:
        moved = rays[open_] @ _maximize(rays[open_].mean(axis=0), rays[open_], floor=0, box=1)[0] > _MARGIN
        if not moved.any():
            break
        separated[open_[moved]] = True
    slots = np.flatnonzero(suspects)[separated[inverse]]
    found[slots] = suspects[slots]
    return found


def describe_separation(cells: Cells, whole: Basis, rest: Basis, sides: Array) -> Separation:
    """Combine the design's basis with `rest`, the basis that the other rows give its working columns."""
    components, units = _components(cells, whole, rest, sides)
    span = Span(whole.to_columns(_yardstick(whole, rest)), whole.to_columns(rest.null), rest.noise)
    return Separation(sides, span, _unique_directions(components)[0], units)


def _unique_directions(rows: Array) -> tuple[Array, Array]:
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(length > 0, length, 1)
    _, first, inverse = np.unique(_fingerprints(rows), return_index=True, return_inverse=True)
    return rows[first], inverse


def _fingerprints(rows: Array) -> Array:
    return np.round(rows @ np.random.default_rng(0).uniform(1, 2, (rows.shape[1], 2)), 11) @ [1, 1j]


def _maximize(objective: Array, rays: Array, *, floor: float, box: float | None) -> tuple[Array, Array]:
    """Maximize subject to ``rays @ d >= floor``, and return d with the rays that hold it back.

    Few rays ever bind, so they are added as they are violated.
    """
    batch = 200 + 2 * rays.shape[1]
    active = np.zeros(len(rays), bool)
    active[:: len(rays) // batch + 1] = True
    settings = {"bounds": (box and -box, box), "options": {"primal_feasibility_tolerance": 1e-10}}
    while True:
        result = optimize.linprog(-objective, -rays[active], np.full(active.sum(), -floor), **settings)
        if result.x is None:
            return np.zeros(len(objective)), rays[:0]
        margins = np.where(active, np.inf, rays @ result.x - floor)
        violated = np.flatnonzero(margins < -1e-10)
        if not len(violated):
            return result.x, rays[active][result.ineqlin.marginals != 0]
        active[violated[np.argsort(margins[violated])[:batch]]] = True


def _in_cone(rays: Array, points: Array) -> Array:
    """Tell which points are sums of rays. Each program settles every point that shares its certificate."""
    if len(rays) == rays.shape[1]:
        return np.linalg.solve(rays.T, points.T).min(axis=0) >= -1e-7
    inside, unsettled = np.zeros(len(points), bool), np.arange(len(points))
    while len(unsettled):
        rest = points[unsettled]
        direction, face = _maximize(-rest[0], rays, floor=0, box=1)
        settled = rest @ direction < -1e-7
        if not settled[0]:
            shares = rest @ np.linalg.pinv(face)
            settled = (shares.min(axis=1, initial=0) >= -1e-7) & (np.abs(shares @ face - rest).max(axis=1) < 1e-7)
            settled[0] = True
            inside[unsettled[settled]] = True
        unsettled = unsettled[~settled]
    return inside
