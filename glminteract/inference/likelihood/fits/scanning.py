"""The last way to an end of an interval: test a ladder of values, and close in on the outermost that is accepted.

A search from the estimate finds one crossing of the critical value. Beside a zero cell, or across the pole of a ratio,
the accepted values may lie in several pieces. Here values rise outward from the estimate, so a low end is mirrored.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from glminteract.arrays import Array

_RUNGS = 4.0 ** np.arange(-1, 6)  # in the row's unit; a row that is accepted at the last has no end
_PRECISION = 1e-7  # of the row's unit
_REACHED = 1e-3  # in the statistic
_MOST_FAILURES = 4  # of the fits toward one end, each of which takes long to fail
_BESIDE = 0.01  # of the row's unit: fits fail this near to an estimate at which the statistic jumps


class End(NamedTuple):
    value: float  # NaN if the fits failed
    leaves_out: bool  # whether the test accepts values beyond it


def outermost_end(
    excess: Callable[[Array], Array], estimate: float, found: float, tested: dict[float, float], unit: float
) -> End:
    """Return the outermost value that is accepted, short of any null value that was rejected.

    Parameters
    ----------
    excess
        By how much the statistics at some values exceed the critical one. It is NaN where a fit fails.
    estimate
        The row's estimate, or NaN.
    found
        The end that the search from the estimate found, or NaN.
    tested
        The excess at the estimate, and at each null value that has a p-value.
    unit
        A distance over which the statistic changes.
    """
    barrier = min((value for value, over in tested.items() if over > 0), default=np.inf)
    centres = list(tested) if np.isnan(estimate) else [found, estimate, *tested]
    centre = next((value for value in centres if np.isfinite(value)), 0.0)
    rungs = centre + unit * np.concatenate([-_RUNGS[::-1], _RUNGS])
    rungs = rungs[~(rungs <= estimate) & ~(rungs <= (found if found < barrier else np.nan))]
    known = dict(zip(rungs.tolist(), excess(rungs).tolist(), strict=True))
    if len(rungs) and known[rungs[-1]] <= 0:
        known[np.inf] = 0.0
    if not np.isnan(found):
        known[found] = 0.0
    known |= tested

    accepted = [value for value, over in known.items() if over <= 0]
    inner = max((value for value in accepted if value <= barrier), default=np.nan)
    leaves_out = any(value > barrier for value in accepted)
    if not np.isfinite(inner) or inner == found:
        return End(inner if inner > -np.inf else np.nan, leaves_out)
    beyond = [value for value in known if inner < value < np.inf]
    outer = min([value for value in beyond if known[value] > 0] or beyond, default=np.nan)
    end = np.nan if np.isnan(outer) else _crossing(excess, known, inner, outer, unit)
    if np.isnan(end) and found < barrier and all(value <= found for value, over in tested.items() if over <= 0):
        return End(found, leaves_out=True)  # the piece around the estimate has an end, if the outer one has not
    if np.isnan(end) and any(over > 0 for value, over in known.items() if inner < value < estimate + _BESIDE * unit):
        end = estimate
    return End(float(np.minimum(end, np.nextafter(barrier, -np.inf))), leaves_out)


def _crossing(
    excess: Callable[[Array], Array], known: dict[float, float], inner: float, outer: float, unit: float
) -> float:
    """Return where the test turns from accepting to rejecting, or NaN if its fits fail there. `known` grows."""
    failed = []

    def gap(value: float) -> float:
        if value not in known:
            known[value] = float(excess(np.array([value]))[0])
        if not np.isnan(known[value]):
            return min(known[value], 1)
        failed.append(value)  # mostly because the value is far out, so the search turns inward
        return 1 if len(failed) < _MOST_FAILURES else 0

    root = optimize.brentq(gap, inner, outer, xtol=_PRECISION * unit, disp=False)
    is_reached = abs(known[root]) < _REACHED
    is_jump = all(abs(value - root) > _BESIDE * unit for value in failed)
    return root if is_reached or is_jump else np.nan
