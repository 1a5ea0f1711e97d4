"""A floor under the robust error of an estimate that rests on few events.

A sandwich reads a variance from the events that happened. If a handful share a cluster, or weigh little, their scores
can all but cancel, and it shows a precision that so few events cannot have. It is the same fault as a standard error
of 0 for no events in n trials.

If the rows were independent, an estimate with E effective events (see `thinness`) would have some variance M, of which
each event supplies M / E. The sandwich may show a variance below M, as for paired data, but not below that of
`LEAST_EVENTS` events: the floor is M min(1, LEAST_EVENTS / E). Let the estimate move each slot's predictor by d, and
let the slot's score have variance a and fourth cumulant b. Then M = sum(a d^2), and M / E = sum(b d^4) / M.

For several estimates, d is a vector and the floor is a matrix. It raises their covariance only in its thin directions.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from glminteract.arrays import Array, Matrix, dense
from glminteract.cells.cells import cross
from glminteract.cells.leverage import slot_variances
from glminteract.fitting.data.sampling import Sampling
from glminteract.fitting.families import TINY
from glminteract.fitting.glm_fit import GlmFit
from glminteract.inference.clusters.one_way import HOTELLING
from glminteract.inference.covariance import Covariance, added_part, lengths
from glminteract.inference.events.noise import cumulants_at, event_size, overall_risk
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.distance import DistanceTests, metric_root
from glminteract.inference.likelihood.thinness import Thinness
from glminteract.inference.pivots import WALD, Pivot
from glminteract.inference.uncertainty import Errors, Joint, Restriction

LEAST_EVENTS = 5  # the usual rule for a normal approximation to counts
_RAISED = "with errors raised to what few events can support"
_ROUNDING = 1e-9  # of a variance or an error: a smaller gap to its floor is rounding


@dataclass(frozen=True, eq=False)
class FewEvents(Covariance):
    """A `sandwich` with a floor under its errors and tests. The df, the correlations and what is withheld are its."""

    sandwich: Covariance = field(kw_only=True)
    fit: GlmFit = field(kw_only=True)

    @property
    def counted_sampling(self) -> Sampling | None:
        return self.sandwich.counted_sampling

    def spread(self, functions: Functions) -> Array:
        return self.sandwich.spread(functions)

    def with_df(self, df: float) -> "FewEvents":
        return replace(self, df=df, sandwich=self.sandwich.with_df(df))

    @cached_property
    def whitening(self) -> Matrix:
        """Takes gradients to `directions`, in coordinates of unit information."""
        return self.fit.solution.covariance_root()

    @cached_property
    def event_size(self) -> float:
        return event_size(self.fit)

    @cached_property
    def _risk(self) -> float | None:
        return overall_risk(self.fit)

    @cached_property
    def _highest_floor(self) -> float:
        """A quick bound on any floor, as a multiple of the variance that the information gives."""
        solution, weights = self.fit.solution, self.fit.sample.sampling_weights
        if not solution.active.rank:
            return 0.0
        largest = self.event_size
        if weights is not None:
            largest *= weights.max()
        if not isinstance(solution.whitener, np.ndarray):  # beside many units, a closer bound costs more than it saves
            return largest
        return largest * min(LEAST_EVENTS * largest / Thinness(solution).least_events, 1)

    def floors(self, functions: Functions, errors: Array) -> Array:
        """Return each row's least error, or 0 where that is plainly below `errors`."""
        directions, floors = functions.times(self.whitening), np.zeros(len(errors))
        rows = np.flatnonzero(errors**2 < self._highest_floor * lengths(directions) ** 2)
        if len(rows):
            second, fourth = self.fit.reduce(partial(_sums_by_row, directions[rows], self._risk))
            variances = second * self.event_size
            floors[rows] = np.sqrt(np.minimum(variances, LEAST_EVENTS * fourth * self.event_size**3 / variances))
        return floors

    def errors(self, functions: Functions) -> Errors:
        errors = self.sandwich.errors(functions)
        return replace(errors, error=np.maximum(errors.error, self.floors(functions, errors.error[:, 0])[:, None]))

    def lacking(self, directions: Array, spread: Array) -> Array:
        """Return a root of what the covariance of some independent estimates lacks of its floor."""
        orthonormal, triangle = np.linalg.qr(directions.T)
        spread = np.linalg.solve(triangle.T, spread)
        covariance = spread @ spread.T
        if np.linalg.eigvalsh(covariance)[0] >= self._highest_floor * len(directions):
            return np.zeros((len(directions), 0))
        root = np.linalg.cholesky(self.fit.reduce(partial(_second_moments, orthonormal, self._risk)) * self.event_size)
        standardising = np.linalg.inv(root).T  # to estimates whose M is the identity
        one_event = (
            self.fit.reduce(partial(_fourth_moments, orthonormal @ standardising, self._risk)) * self.event_size**3
        )
        shares, axes = np.linalg.eigh(one_event)
        floor = (axes * np.minimum(LEAST_EVENTS * shares, 1)) @ axes.T
        gaps, axes = np.linalg.eigh(floor - standardising.T @ covariance @ standardising)
        is_short = gaps > _ROUNDING
        return triangle.T @ root @ axes[:, is_short] * np.sqrt(gaps[is_short])

    def test(self, restriction: Restriction) -> Joint:
        return self._floored(self.sandwich.test(restriction), added_part(restriction, self.whitening))

    def test_whole(self, restriction: Restriction) -> Joint:
        return self._floored(self.sandwich.test_whole(restriction), restriction)

    def _floored(self, joint: Joint, restriction: Restriction) -> Joint:
        """Shrink a test's statistic as the floor shrinks Wald's."""
        functions, departures = restriction.functions, restriction.departures[:, 0]
        if not joint.chi2[0] > 0 or functions.outnumber_parameters:
            return joint
        wald = joint.chi2[0]
        if joint.method == HOTELLING:  # undo its factor
            wald *= 1 + (len(functions) - 1) / joint.df_resid
        # The sandwich may have corrected its covariance for this test, which a factor on its root stands for.
        spread = self.spread(functions)
        spread = spread * np.sqrt(_distance(departures, spread) / wald)
        lacking = self.lacking(functions.times(self.whitening), spread)
        if not lacking.size:
            return joint
        chi2 = joint.chi2 * _distance(departures, np.hstack([spread, lacking])) / wald
        return replace(joint, chi2=chi2, remark=_RAISED)


class FlooredTests(DistanceTests):
    """Distance tests, in a metric that has the floor in every direction."""

    wald: FewEvents

    @cached_property
    def _root(self) -> Array:
        root, whitening = metric_root(self.wald.sandwich, len(self.parameters)), dense(self.wald.whitening)
        units = np.maximum(lengths(whitening), TINY)[:, None]
        whitened = np.linalg.lstsq(whitening / units, root / units, rcond=None)[0]
        lacking = self.wald.lacking(np.eye(len(whitened)), whitened)
        if not lacking.size:
            return root
        return whitening @ np.transpose(np.linalg.qr(np.hstack([whitened, lacking]).T, mode="r"))

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        pivot, errors = super().pivot(functions, evaluated), evaluated.error[:, 0] * (1 - _ROUNDING)
        if (self.wald.floors(functions, errors) > errors).any():
            pivot.method, pivot.remark = pivot.method or WALD, _RAISED
        return pivot


def _in_cells(fit: GlmFit, directions: Array) -> Array:
    """Turn directions into coefficients of S, the columns by cell."""
    return dense(fit.solution.active.working @ (fit.solution.whitener @ directions))


def _sums_by_row(directions: Array, risk: float | None, fit: GlmFit) -> Array:
    """Return sum(a d^2) and sum(b d^4) for each row of `directions`."""
    second, fourth = cumulants_at(fit, risk)
    sums = np.empty((2, len(directions)))
    for row, direction in enumerate(directions):
        squares = np.square(fit.problem.cells.times(_in_cells(fit, direction)))
        sums[:, row] = second @ squares, (fourth * squares) @ squares
    return sums


def _second_moments(directions: Array, risk: float | None, fit: GlmFit) -> Array:
    """Return sum(a d d'), for the columns of `directions`."""
    columns = _in_cells(fit, directions)
    return cross(columns, fit.problem.cells.moments(cumulants_at(fit, risk)[0]), columns)


def _fourth_moments(directions: Array, risk: float | None, fit: GlmFit) -> Array:
    """Return sum(b d'd d d')."""
    cells, columns = fit.problem.cells, _in_cells(fit, directions)
    return cross(columns, cells.moments(cumulants_at(fit, risk)[1] * slot_variances(cells, columns)), columns)


def _distance(departures: Array, spread: Array) -> float:
    """Return Wald's statistic."""
    units = lengths(spread)
    return float(np.square(np.linalg.lstsq(spread / units[:, None], departures / units, rcond=None)[0]).sum())
