"""Whether the data determine a linear function of a design's coefficients, and if it runs off, where to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.basis import Span
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.separation import Separation
from glminteract.formula.spec import DesignSpec
from glminteract.formula.terms import Points

# A row's status is the worst of those behind it, so they are numbered from best to worst.
STATUSES = np.array(["ok", "fixed", "separated", "not_estimable"], dtype=object)
OK, FIXED, SEPARATED, NOT_ESTIMABLE = range(4)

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
        status = np.zeros((), np.int8)
        for verdict, probes in self._probes:
            probed = [probe(points, wrt) for probe in probes]
            if self.design.precision(wrt):
                probed[2:] = [_LOST_BY_DIFFERENCES ** len(wrt) * values for values in probed[2:]]
            status = np.where(Span.is_outside(probed), np.int8(verdict), status)
        return status

    def limits_at(self, points: Points, where: Array) -> Array:
        """Return the limit of the linear predictor at the separated points that `where` marks."""
        chosen = {}
        for operand in self.design.operands:
            values = points.of(operand)
            columns = values.shape[: values.ndim - where.ndim]
            chosen[operand] = np.broadcast_to(values, columns + where.shape)[..., where]
        chunks = self.design.dense_chunks(Points({}, chosen), int(where.sum()))
        return np.concatenate([np.zeros(0), *(self.assess(matrix)[1] for _, matrix in chunks)])
