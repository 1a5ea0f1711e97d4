"""Check on all rows what the witnesses say of the rank and of separation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glminteract.arrays import Array, Matrix
from glminteract.cells.span import Span
from glminteract.diagnostics.estimability import Estimability
from glminteract.fitting.solving.solver import Solution
from glminteract.partitions.fitting.bridge import Bridge, Carried
from glminteract.partitions.reading import witnesses
from glminteract.partitions.reading.columns import Reader
from glminteract.partitions.reading.rows import Piece
from glminteract.partitions.reading.witnesses import Witnesses, draw_witnesses, join_witnesses

_STRAYS = 0.05  # of the sample's size: the rows that one pass adds to the witnesses
_WORST = 8  # in each partition: the rows that a direction of separation moves least toward their outcome


class Strays(NamedTuple):
    """Rows that the witnesses should have."""

    contrary: Witnesses | None  # they add to the rank, or they are not separated as the witnesses say
    separated: Witnesses | None  # the extremes among those that are, which narrow the directions of separation


def find_strays(bridge: Bridge, solution: Solution, matrix: Matrix, deficient: Estimability | None = None) -> Strays:
    """Check a solution's separation on all rows, and that they leave open what a `deficient` design does."""
    escape = None
    if solution.separation:
        escape = bridge.coefficients((matrix @ solution.separation.escape())[:, None])[:, 0]
    passes = bridge.rows.passes
    quota = _STRAYS * witnesses.SAMPLE / passes.n_partitions
    look = partial(_own_strays, passes.reader, quota, bridge.carry(solution), escape, deficient)
    return bridge.rows.over_pieces(look, partial(_join_strays, passes.reader))


def _own_strays(
    reader: Reader, quota: float, carried: Carried, escape: Array | None, deficient: Estimability | None, piece: Piece
) -> Strays:
    rows, partition = piece.rows, piece.partition
    is_contrary = np.zeros(len(rows), bool)
    separated, worst = None, np.zeros(0, np.intp)
    if deficient is not None:
        is_contrary |= deficient.screen(rows.points()) > 0
    if escape is not None and carried.probes is not None:
        outside = np.flatnonzero(Span.is_outside([rows.times(probe) for probe in carried.probes.T]))
        gains = (rows.times(escape) * carried.family.sides_at_bounds(piece.sample.y))[outside]
        is_contrary[outside[gains <= 0]] = True
        worst = outside[np.argsort(gains)[:_WORST]]
        if len(outside):
            separated = draw_witnesses(partition, reader, quota, outside) + Witnesses.of(partition, reader, worst)
    if not is_contrary.any():
        return Strays(None, separated)
    contrary = draw_witnesses(partition, reader, quota, np.flatnonzero(is_contrary))
    return Strays(contrary + Witnesses.of(partition, reader, worst), separated)


def _join_strays(reader: Reader, first: Strays, second: Strays) -> Strays:
    joined = []
    for one, other in zip(first, second, strict=True):
        if one is None or other is None:
            joined.append(one or other)
        else:
            joined.append(join_witnesses(reader, one, other))
    return Strays(*joined)
