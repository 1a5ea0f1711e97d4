"""A pivot that replaces some rows' Wald statistics by those of constrained fits."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from glminteract.arrays import Array
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.bending import can_cross
from glminteract.inference.likelihood.fits.scanning import outermost_end
from glminteract.inference.likelihood.fits.solving import Solver
from glminteract.inference.likelihood.fits.stepping import Goals
from glminteract.inference.pivots import Pivot

_AT_LIMIT = 1e-5  # of an interval's width: an end this close to a separated row's limit is the barrier's doing
_AT_EDGE = 1e-7  # a mean without an error that is this near an edge of its range lies on it
_ROUNDED_ZERO = 1e-12  # what is left of a difference of two means at one limit, which sets no scale for a search
_NO_END = "the fit constrained to an end of the interval did not converge"
_LEAVES_OUT = "the values that the test accepts lie in separate pieces, and the interval leaves out the farther ones"
_PAST_A_POLE = "if the interval is endless because a denominator may be 0, large values of the other sign fit too"
_UNREACHED = "the function cannot move smoothly to the null value, so test the rows that it is made from"


def speakers(functions: Functions, is_chosen: Array, *, can_speak: Array) -> Array:
    """Return the row whose test each row takes. The first measure of a hypothesis speaks for the chosen ones."""
    rows = np.arange(len(functions))
    first = rows - rows % functions.n_measures
    return np.where(is_chosen & can_speak[first], first, rows)


def _cross_multiplied(solver: Solver, fractions: Functions, goals: Goals) -> Array:
    """Test that a / b = v as a - v b = 0. That is the same hypothesis, and no pole lies between it and the estimate."""
    count, places = len(goals.rows), np.arange(len(goals.rows))
    picks = sparse.eye_array(len(fractions), format="csr")
    numerators, denominators = picks[2 * goals.rows], picks[2 * goals.rows + 1]
    differences = fractions.combined(numerators - sparse.diags_array(goals.values) @ denominators)
    statistics = solver.solve(differences, np.zeros(count, bool), Goals(places, np.zeros(count), are_statistics=False))
    signs = denominators @ fractions.at(solver.surface.origin[None])[0][0]
    return np.where(signs < 0, -statistics, statistics)


class ConstrainedPivot(Pivot):
    """`solvers` pairs each solver with the rows that it takes. The other rows keep the `wald` pivot.

    The solvers' statistics are divided by each row's `inflation`.
    """

    def __init__(
        self,
        wald: Pivot,
        functions: Functions,
        evaluated: Evaluated,
        solvers: Sequence[tuple[Solver, Array]],
        df: Array,
        inflation: Array,
        method: str,
    ) -> None:
        self.df, self.method, self._inflation = df, method, inflation
        self._wald, self._functions, self._solvers = wald, functions, solvers
        self._is_taken = np.any([rows for _, rows in solvers], axis=0)
        self._has_error = ~np.isnan(evaluated.error[:, 0])
        self._statistics: dict[float | None, Array] = {}
        self._failures: dict[int, str] = {}
        self._left_out: dict[int, str] = {}  # what a row's interval does not show
        self._estimate, self._error = evaluated.estimate[:, 0], evaluated.error[:, 0]
        self._is_working = np.zeros(len(functions), bool)
        # Means have a working scale. So has a synergy index among other measures, but it may well be negative.
        if functions.working and functions.n_measures == 1:
            self._is_working[:] = functions.working.applies[~np.isnan(self._estimate)].all()

    def _forward(self, values: Array) -> Array:
        """Move each row's value to the scale of its fits. One that is out of the row's range becomes infinite."""
        working = self._functions.working
        if working is None:
            return values
        low, high = working.bounds
        with np.errstate(all="ignore"):
            moved = working.forward(values)
        moved[values <= low], moved[values >= high] = -np.inf, np.inf
        return np.where(self._is_working, moved, values)

    def _back(self, values: Array) -> Array:
        working = self._functions.working
        if working is None:
            return values
        with np.errstate(all="ignore"):
            return np.where(self._is_working, working.back(values), values)

    def _solve(self, rows: Array, values: Array, *, are_statistics: bool) -> Array:
        results = np.full(len(rows), np.nan)
        if are_statistics:
            values = values * self._inflation[rows]
        for solver, is_own in self._solvers:
            own = np.flatnonzero(is_own[rows])
            if len(own):
                goals = Goals(rows[own], values[own], are_statistics)
                if self._functions.fractions and not are_statistics:
                    results[own] = _cross_multiplied(solver, self._functions.fractions, goals)
                else:
                    results[own] = solver.solve(self._functions, self._is_working, goals)
        if are_statistics:
            return results
        return results / self._inflation[rows]

    def statistic(self, null: float | None) -> Array:
        if null not in self._statistics:
            statistics = np.array(self._wald.statistic(null))
            statistics[self._is_taken, 0] = self._own_statistics(null)[self._is_taken]
            self._statistics[null] = statistics
        return self._statistics[null]

    def _nulls(self, null: float | None) -> Array:
        working = self._functions.working
        if null is None and working:
            return np.where(working.applies | self._is_working, working.back(np.zeros(1)), 0.0)
        return np.full(len(self._estimate), null or 0.0)

    def _own_statistics(self, null: float | None) -> Array:
        nulls = self._nulls(null)
        goals = self._forward(nulls)
        statistics = -goals  # where that is infinite
        is_met = nulls == self._estimate
        if self._functions.is_linear:  # one without a limit takes any value at the maximum
            is_met |= np.isnan(self._estimate)
        statistics[is_met] = 0
        rows = np.flatnonzero(self._is_taken & np.isfinite(goals) & ~is_met)
        if self._functions.outermost:
            rows = self._within_range(rows, goals, statistics)
        # Measures of one hypothesis have one constrained fit. The first has no pole for it to stop at.
        sources = rows
        if null is None:
            is_sought = np.isin(np.arange(len(goals)), rows)
            sources = speakers(self._functions, is_sought, can_speak=is_sought)[rows]
            sources = np.where(np.isnan(self._estimate[rows]), rows, sources)  # only its own fit tells the sign
        own = rows[sources == rows]
        statistics[own] = self._solve(own, goals[own], are_statistics=False)
        statistics[rows] = statistics[sources]
        # A fit may reach the null value across a pole, as that of 1 / x, and so from the other side.
        sided = rows[~np.isnan(self._estimate[rows])]
        statistics[sided] = np.copysign(statistics[sided], self._estimate[sided] - nulls[sided])
        for row in rows[np.isnan(statistics[rows])].tolist():
            self._failures[row] = "the fit constrained to the null value did not converge, so there is no test"
        if self._functions.outermost:  # an infinite statistic would read as evidence
            self._give_up(rows[np.isinf(statistics[rows])], statistics)
        return statistics

    def _within_range(self, rows: Array, nulls: Array, statistics: Array) -> Array:
        """Drop the rows that cannot take their null value, as a ratio of rates cannot be 0. A fit would search long."""
        solver, is_own = self._solvers[0]
        own = rows[is_own[rows] & self._has_error[rows]]
        if not len(own):
            return rows
        beyond = own[~can_cross(solver.surface, self._functions.take(own), nulls[own])]
        self._give_up(beyond, statistics)
        return np.setdiff1d(rows, beyond)

    def _give_up(self, rows: Array, statistics: Array) -> None:
        statistics[rows] = np.nan
        self._failures |= dict.fromkeys(rows.tolist(), _UNREACHED)

    def bound(self, statistic: Array) -> Array:
        return self.bounds([statistic])[0]

    def bounds(self, statistics: Sequence[Array]) -> list[Array]:
        wanted = np.array([np.broadcast_to(each, self.df.shape)[:, 0] for each in statistics])
        own = np.copysign(np.inf, -wanted)
        is_endless = np.isinf(wanted) | (own == self._forward(self._estimate))
        for place, outward in enumerate(np.sign(own)):  # a mean that the barrier keeps just short of an edge
            is_endless[place] |= ~self._has_error & (own[place] == self._forward(self._estimate + outward * _AT_EDGE))
        if self._functions.is_linear:
            is_endless |= np.isnan(self._estimate)
        side, rows = np.nonzero(self._is_taken & ~is_endless)
        own[side, rows] = self._solve(rows, wanted[side, rows], are_statistics=True)
        own = self._at_limits(self._back(own))
        is_doubtful = self._are_doubtful(own, wanted)
        for place, row in zip(side.tolist(), rows.tolist(), strict=True):
            if is_doubtful[place, row]:
                own[place, row] = self._scanned(row, own[place], wanted[place, row])
        if self._functions.outermost:
            is_half_open = (np.isinf(own) & ~is_endless).any(axis=0) & np.isfinite(own).any(axis=0)
            for row in np.flatnonzero(is_half_open & self._is_taken & self._has_error).tolist():
                self._left_out.setdefault(row, _PAST_A_POLE)
        pairs = zip(own, self._wald.bounds(statistics), strict=True)
        return [np.where(self._is_taken[:, None], mine[:, None], theirs) for mine, theirs in pairs]

    def _at_limits(self, bounds: Array) -> Array:
        """Move to the estimate an end that only the barrier keeps from it."""
        with np.errstate(invalid="ignore"):
            distances = np.abs(bounds - self._estimate)
        widths = np.max(distances, axis=0, initial=0, where=np.isfinite(distances))
        return np.where(~self._has_error & (distances < _AT_LIMIT * widths), self._estimate, bounds)

    def _tested(self) -> list[tuple[Array, Array]]:
        """List the values whose statistics are known, with those: the estimates, and the null values."""
        tested = [(self._nulls(null), statistics[:, 0]) for null, statistics in self._statistics.items()]
        return [*tested, (self._estimate, np.zeros(len(self._estimate)))]

    def _are_doubtful(self, bounds: Array, wanted: Array) -> Array:
        """Mark the ends that are missing, that contradict a test, or beyond which a ratio may return from its pole."""
        is_doubtful, inward = np.isnan(bounds), np.sign(wanted)
        with np.errstate(invalid="ignore"):
            for values, statistics in self._tested():
                excess, depth = inward * statistics - np.abs(wanted), inward * (values - bounds)
                is_doubtful |= ((excess < 0) & (depth < 0)) | ((excess > 0) & (depth >= 0))
        if self._functions.n_measures > 1 or self._functions.outermost:
            is_unbounded = (~np.isfinite(bounds) & np.isfinite(wanted)).any(axis=0)
            is_doubtful |= is_unbounded & np.isfinite(bounds)
        return is_doubtful

    def _scanned(self, row: int, bounds: Array, wanted: float) -> float:
        """Find one end of a row from its tests, given where the search put that end of every row."""
        outward = -np.sign(wanted)
        estimate, found = (outward * self._forward(values)[row] for values in (self._estimate, bounds))
        if np.isnan(found) and not self._has_error[row] and abs(estimate) < _ROUNDED_ZERO:
            self._failures.setdefault(row, _NO_END)
            return np.nan
        tested = {
            outward * self._forward(values)[row]: -outward * statistics[row] - abs(wanted)
            for values, statistics in self._tested()
            if not np.isnan(values[row] + statistics[row])
        }

        def excess(values: Array) -> Array:
            statistics = self._solve(np.full(len(values), row), outward * values, are_statistics=False)
            return (-outward * statistics if np.isnan(estimate) else np.abs(statistics)) - abs(wanted)

        sizes = np.abs([found - estimate, np.nan if self._is_working[row] else self._error[row], found, estimate, 1])
        unit = sizes[np.isfinite(sizes) & (sizes > 0)][0]
        if np.isnan(estimate):  # the search began at an arbitrary value, perhaps a huge one
            unit = min(unit, 1.0)
        end = outermost_end(excess, estimate, np.nan if found < estimate else found, tested, unit)
        if np.isnan(end.value) and found < estimate and not self._has_error[row]:  # it is at the end of its range
            return float(self._estimate[row])
        if np.isnan(end.value):
            self._failures.setdefault(row, _NO_END)
        elif end.leaves_out:
            self._left_out[row] = _LEAVES_OUT
        return float(self._back(np.full(len(bounds), outward * end.value))[row])

    def failures(self) -> dict[int, str]:
        others = {row: reason for row, reason in self._wald.failures().items() if not self._is_taken[row]}
        pieces = {row: "; ".join(filter(None, [self._failures.get(row), why])) for row, why in self._left_out.items()}
        return super().failures() | others | self._failures | pieces
