"""Whether the data determine a linear function of a design's coefficients, and if it runs off, where to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.span import Span, beyond_noise
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.separation.cones import unique_directions
from glminteract.diagnostics.separation.detection import SeparatedGroups, SeparatedUnits, Separation
from glminteract.formula.columns.terms import Points
from glminteract.formula.spec import DesignSpec

# A row's status is the worst of those behind it, so they are numbered from best to worst.
STATUSES = np.array(["ok", "fixed", "separated", "not_estimable"], dtype=object)
OK, FIXED, SEPARATED, NOT_ESTIMABLE = range(4)

_FIRST_BATCH = 16  # kinds of point; a few often show that an average has no limit
_LARGEST_BATCH = 1 << 20  # null components at once
_N_MIXTURES = 3  # two angles, which different directions share only by a chance of 1e-22
_LOST_BY_DIFFERENCES = 100.0  # each order of differences loses about two more digits than the noise allows for


@dataclass(frozen=True, eq=False)
class Estimability:
    """What a design's rows leave open: the null space of its columns, and the directions of separation."""

    design: DesignSpec
    span: Span | None = None
    separation: Separation | None = None

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> "Estimability":
        span = diagnosis.basis.span if diagnosis.is_deficient else None
        return cls(diagnosis.design, span, diagnosis.separation)

    @property
    def is_complete(self) -> bool:
        """Whether every function is determined."""
        return self.span is None and self.separation is None

    def assess(self, rows: Matrix, precision: float = 0.0) -> tuple[Array, Array]:
        """Return the status of linear functions of the coefficients, and the limits of those separated."""
        status, limits = np.zeros(rows.shape[0], np.int8), np.full(rows.shape[0], np.nan)
        if self.span:
            status[self.span.outside(rows, precision).any(axis=1)] = NOT_ESTIMABLE
        if self.separation:
            components = self.separation.span.outside(rows, precision)
            status[(status == OK) & components.any(axis=1)] = SEPARATED
            limits[status == SEPARATED] = self.separation.limits(components[status == SEPARATED])
        return status, limits

    @cached_property
    def _probes(self) -> list[tuple[int, list[Callable[..., Array]]]]:
        spans = []
        if self.separation:
            spans.append((SEPARATED, self.separation.span))
        if self.span:
            spans.append((NOT_ESTIMABLE, self.span))
        return [(status, [self.design.predictor(probe) for probe in span.probes]) for status, span in spans]

    def screen(self, points: Points, wrt: tuple[str, ...] = ()) -> Array:
        """Return the status of the linear predictor, or of its derivative, at points that may be many."""
        status, noise = np.zeros((), np.int8), 1.0
        if self.design.precision(wrt):
            noise = _LOST_BY_DIFFERENCES ** len(wrt)
        for verdict, probes in self._probes:
            probed = [probe(points, wrt) for probe in probes]
            status = np.where(Span.is_outside(probed, noise), np.int8(verdict), status)
        return status

    @cached_property
    def _limits(self) -> "_LimitsByCell":
        assert self.separation
        return _LimitsByCell(self.design, self.separation)

    def limits_at(self, points: Points, where: Array, groups: Array | None = None) -> Array:
        """Return the limit of the linear predictor at the separated points that `where` marks.

        `groups` numbers the averages that the points go into. One point without a limit leaves its average without
        one, so the group's other points, which may each need a linear program, may then be returned as NaN too.
        """
        if isinstance(self.separation, SeparatedUnits):
            escapes = self.design.predictor(self.separation.escape())(points)
            return np.copysign(np.inf, np.broadcast_to(escapes, where.shape)[where])
        if isinstance(self.separation, SeparatedGroups):
            own = self.separation.groups
            tagged = (self.design.predictor(tag)(points) for tag in (self.separation.span.null @ own.tags).T)
            return own.limits_of_tagged(*(np.broadcast_to(each, where.shape)[where] for each in tagged))
        chosen = {}
        for operand in self.design.operands:
            values = points.of(operand)
            columns = values.shape[: values.ndim - where.ndim]
            chosen[operand] = np.broadcast_to(values, columns + where.shape)[..., where]
        limits = np.empty(np.count_nonzero(where))
        if groups is None:
            groups = np.arange(len(limits))
        else:
            groups = np.broadcast_to(groups, where.shape)[where]
        for rows, chunk in self.design.chunks(Points({}, chosen), len(limits)):
            limits[rows] = self._limits.at(chunk, groups[rows])
        return limits


class _LimitsByCell:
    """Limits at many points, without forming their rows of the design.

    Points with the same null components share a limit, and a few random mixtures of the components tell which
    those are. For one point of each kind, the components are then read from a table of each block's cells.
    """

    def __init__(self, design: DesignSpec, separation: Separation) -> None:
        self._design, self._separation = design, separation
        span, n_null = separation.span, len(separation.scales)
        mixtures = span.null * separation.scales @ np.random.default_rng(0).normal(size=(n_null, _N_MIXTURES))
        self._mixtures = [design.predictor(mixture) for mixture in mixtures.T]
        self._probes = [design.predictor(probe) for probe in span.probes]
        self._tables = []  # for each block: numeric products, by cells, by null components
        for block in design.blocks:
            table = block.by_cell(span.null).reshape(len(block.positions), n_null, -1)
            self._tables.append(np.ascontiguousarray(table.transpose(0, 2, 1)))

    def at(self, points: Points, groups: Array) -> Array:
        mixed = np.column_stack([np.broadcast_to(mixture(points), len(groups)) for mixture in self._mixtures])
        kinds = unique_directions(mixed)[1]
        examples = np.unique(kinds, return_index=True)[1]
        limits, is_done = np.full(len(examples), np.nan), np.zeros(len(examples), bool)
        waiting, size = np.arange(len(examples)), _FIRST_BATCH
        while len(waiting):
            batch = waiting[:: len(waiting) // size + 1]
            rows = examples[batch]
            chosen = Points({}, {operand: points.of(operand)[..., rows] for operand in self._design.operands})
            limits[batch] = self._separation.limits(self._components(chosen, len(batch)))
            is_done[batch] = True
            lost = groups[(is_done & np.isnan(limits))[kinds]]
            waiting = np.unique(kinds[~is_done[kinds] & ~np.isin(groups, lost)])
            size = min(4 * size, _LARGEST_BATCH // len(self._separation.scales) + 1)
        return limits[kinds]

    def _components(self, points: Points, count: int) -> Array:
        span = self._separation.span
        components = np.zeros((count, len(span.noise)))
        for block, table in zip(self._design.blocks, self._tables, strict=True):
            cells = block.cells(points)
            numeric = block.numeric(points) if block.numbers else None
            if numeric is None:
                components += table[0][cells]
            else:
                for by_cell, column in zip(table, numeric, strict=True):
                    components += by_cell[cells] * column[:, None]
        lengths = Span.probed_length([probe(points) for probe in self._probes]) / np.sqrt(len(span.noise))
        return components * beyond_noise(components, lengths.reshape(-1, 1), span.noise)
