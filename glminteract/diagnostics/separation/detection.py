"""Separation: slots whose fitted mean runs to the edge of its range, and what that leaves undetermined.

The likelihood rises for ever along a direction d of the coefficients if d moves some slots toward the bound that
their response is on, and moves no other slot at all. So d lies in the null space of the other slots. There each
separated slot is a *ray*: its null components, signed so that it needs ``ray @ d >= 0``.

A function without null components is estimated from the other slots as usual. Any other has the limit inf if it
is a sum of rays, since every such d then raises it; -inf if its negative is; and otherwise no limit.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from glminteract.arrays import CHUNK, Array, dense
from glminteract.cells.absorbed.operators import SideBySide
from glminteract.cells.basis import Basis, restrict
from glminteract.cells.cells import Cells
from glminteract.cells.span import Span
from glminteract.cells.triangles import invert_upper
from glminteract.diagnostics.separation.cones import Cone, maximize, unique_directions
from glminteract.diagnostics.separation.effects import Groups, separated_by_effects
from glminteract.errors import GlmInteractError

_MOVED = 1e-8  # a ray of length 1, along a direction in the unit box: a hundred times the program's tolerance
_UNIT_NOISE = 1e-9  # a unit's indicator is exact, so this is only for the rounding of a function's weights on it
_RUN = 32 * CHUNK  # entries of the slots' rows of working columns that are formed at once
_MOST_ENTRIES = 100_000_000  # of the null directions, if a program must search them
_MOST_BESIDE_LEVELS = 300  # null directions; beside a second large factor each takes several iterative solutions


@dataclass(frozen=True)
class Separation:
    """The likelihood rises for ever along each direction d of `span.null` with ``rays @ d >= 0``."""

    sides: Array  # for each slot: -1 or 1 if its linear predictor runs to that infinity, else 0
    span: Span  # of the other slots
    rays: Array
    scales: Array  # the rays' components are the null components times these

    @cached_property
    def _cone(self) -> Cone:
        return Cone(self.rays)

    def limits(self, components: Array) -> Array:
        """Return inf, -inf or NaN for rows with these null components: where every such direction takes them."""
        if not len(components):
            return np.zeros(0)
        points, inverse = unique_directions(components * self.scales)
        sides = np.sign(points @ self._cone.inward)  # one such direction rules out one of the limits
        has_limit = (sides != 0) & self._cone.holds(points * sides[:, None])
        return np.where(has_limit, np.copysign(np.inf, sides), np.nan)[inverse]

    def escape(self) -> Array:
        """Return one direction of the coefficients along which every separated slot moves."""
        return self.span.null @ (self._cone.inward * self.scales)


@dataclass(frozen=True)
class SeparatedUnits(Separation):
    """Whole units alone are separated. Each has a null direction of its own, whose sign is in `scales`."""

    def limits(self, components: Array) -> Array:
        signed = components * self.scales
        rises, falls = (signed > 0).any(axis=1), (signed < 0).any(axis=1)
        return np.select([rises == falls, rises], [np.nan, np.inf], -np.inf)

    def escape(self) -> Array:
        return self.span.null @ self.scales


@dataclass(frozen=True)
class SeparatedGroups(Separation):
    """The effects of two large factors alone separate. Each null direction moves one group of units and levels."""

    groups: Groups

    def limits(self, components: Array) -> Array:
        return self.groups.limits(components)

    def escape(self) -> Array:
        return self.span.null @ self.groups.inward


def find_separated(cells: Cells, basis: Basis, weights: Array, suspects: Array) -> Array:
    """Return `suspects` (-1, 0 or 1 per slot) with zeros but for the slots that some direction separates."""
    found = np.zeros_like(suspects)
    if not suspects.any():
        return found
    rest = restrict(cells, basis, weights * (suspects == 0))
    if rest.units is not None and rest.dense_rank == basis.dense_rank:  # only the eliminated effects can move
        return separated_by_effects(cells, basis, suspects, weights > 0)
    rest = _with_empty_units(rest)
    if not rest.null.size:
        return found
    rays, inverse, _ = _rays(cells, basis, _working_span(basis, rest), suspects)
    is_separated = np.zeros(len(rays), bool)
    remaining = np.flatnonzero(rays.any(axis=1))
    # A ray that one direction moves puts no constraint on the next: a long step along the first makes up.
    while len(remaining):
        direction = maximize(rays[remaining].mean(axis=0), rays[remaining])[0]
        moved = rays[remaining] @ direction > _MOVED
        if not moved.any():
            break
        is_separated[remaining[moved]] = True
        remaining = remaining[~moved]
    slots = np.flatnonzero(suspects)[is_separated[inverse]]
    found[slots] = suspects[slots]
    return found


def describe_separation(cells: Cells, whole: Basis, rest: Basis, sides: Array) -> Separation:
    """Combine the design's basis with `rest`, the basis that the other slots give its working columns."""
    if rest.units is not None and rest.levels is not None and rest.dense_rank == whole.dense_rank:
        shifts = sparse.hstack([rest.levels.null, -rest.units.empty], format="csc")
        slots = np.flatnonzero(sides)
        rays = sparse.diags_array(sides[slots] * 1.0) @ cells.rows(slots) @ (whole.working @ shifts)
        span = Span(whole.to_columns(rest.span.root), whole.recipes @ shifts, np.full(shifts.shape[1], _UNIT_NOISE))
        return SeparatedGroups(sides, span, np.zeros((0, 0)), np.ones(shifts.shape[1]), Groups.of(rays))
    if rest.units is not None and not rest.null.size:
        assert whole.units
        signs = np.sign(cells.anchor.totals(sides))[whole.units.units]
        null = whole.recipes @ rest.units.empty
        span = Span(whole.to_columns(rest.span.root), null, np.full(null.shape[1], _UNIT_NOISE))
        return SeparatedUnits(sides, span, np.zeros((0, 0)), signs[signs != 0])
    span = _working_span(whole, _with_empty_units(rest))
    rays, _, scales = _rays(cells, whole, span, sides)
    return Separation(sides, Span(whole.to_columns(span.root), whole.to_columns(span.null), span.noise), rays, scales)


def _with_empty_units(rest: Basis) -> Basis:
    """List the units that have no weight among the null directions, for a search of them all together."""
    if rest.units is None:
        return rest
    empty = rest.units.empty
    n_null = empty.shape[1] + rest.null.shape[1]
    if empty.shape[0] * n_null > _MOST_ENTRIES or (rest.levels is not None and n_null > _MOST_BESIDE_LEVELS):
        raise GlmInteractError(
            f"The outcome is separated in {empty.shape[1]:,} units, and by other terms as well, which is too large a "
            "search. Leave out the units whose outcomes are all alike, which changes no effect within units."
        )
    return replace(rest, null=dense(rest.null)).with_null(empty, np.full(empty.shape[1], _UNIT_NOISE))


def _working_span(whole: Basis, rest: Basis) -> Span:
    """Return the span of `rest`, with a root that also gives a length to functions of the separated slots alone."""
    orthonormal = np.linalg.qr(whole.cholesky @ rest.null)[0]
    if whole.units is not None:
        return Span(SideBySide(rest.span.root, invert_upper(whole.cholesky) @ orthonormal), rest.null, rest.noise)
    null_root = linalg.solve_triangular(whole.cholesky, orthonormal, check_finite=False)
    return Span(np.hstack([rest.span.root, null_root]), rest.null, rest.noise)


def _rays(cells: Cells, whole: Basis, span: Span, sides: Array) -> tuple[Array, Array, Array]:
    """Return the distinct rays of the marked slots, each slot's ray, and the scales that make them of order 1."""
    slots = np.flatnonzero(sides)
    step = max(_RUN // (whole.rank + 1), 1)
    in_cells = Span(whole.working @ span.root, whole.working @ span.null, span.noise)  # takes rows of S
    chunks = [in_cells.outside(cells.rows(slots[start : start + step])) for start in range(0, len(slots), step)]
    components = np.concatenate(chunks) * sides[slots, None]
    largest = np.abs(components).max(axis=0)
    scales = 1 / np.where(largest > 0, largest, 1)
    return *unique_directions(components * scales), scales
