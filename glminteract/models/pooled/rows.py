"""Pool a table's rows.

Each copy answers a question from its own rows and its own estimates, so no error comes from pooled coefficients; only
the test of a bent row does, and a synergy index that is negative in some copy. A table's rows are weighted sums of base
functions, and the weights are the same in every copy. So the pooled functions only carry each copy's base, and
contrasts need to know nothing of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import fmean

import numpy as np

from glminteract.arrays import Array, dense
from glminteract.diagnostics.estimability import FIXED, OK, SEPARATED
from glminteract.inference.covariance import lengths
from glminteract.inference.functions import Evaluated, Functions, Pullback, Replay
from glminteract.inference.likelihood.distance import DistanceTests
from glminteract.inference.pivots import Pivot, WaldPivot
from glminteract.inference.pooled import pool_rows, pool_test, total_root
from glminteract.inference.uncertainty import Errors, Joint, Restriction, Uncertainty
from glminteract.inference.wald import wald
from glminteract.models.evaluation import evaluate, locate_values
from glminteract.models.model import Model
from glminteract.models.records import recast

_NO_WORKING_SCALE = "in some imputed copies it lies outside the scale on which its interval is made"


@dataclass(frozen=True, eq=False)
class PooledFunctions(Functions):
    """The first copy's functions, which stand for their form, with the base functions of all copies."""

    copies: Sequence[Functions] = ()
    common_replay: Replay | None = None  # a map of the copies' mean, which is quicker than the mean of their maps

    @classmethod
    def of(cls, copies: Sequence[Functions]) -> "PooledFunctions":
        status = np.max([each.base_status for each in copies], axis=0)
        reasons = {row: text for each in reversed(copies) for row, text in each.reasons.items()}
        return recast(copies[0], cls, base_status=status, reasons=reasons, copies=copies)


@dataclass(frozen=True, eq=False)
class Pooled(Uncertainty):
    copies: Sequence[Model]
    conversions: Sequence[Array]  # from each copy's coefficients to those of the first copy's design
    fixed_df: float | None = None  # the user's, in place of Barnard and Rubin's

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.copies[0].uncertainty.label}, pooled over {len(self.copies)} imputations"

    @property
    def df(self) -> float:  # type: ignore[override]
        return self.fixed_df or fmean(float(copy.uncertainty.df) for copy in self.copies)

    @property
    def is_robust(self) -> bool:
        return self.copies[0].uncertainty.is_robust

    @property
    def trusts_family(self) -> bool:
        return self.copies[0].uncertainty.trusts_family

    @cached_property
    def to_common(self) -> list[Array]:
        """The maps from each copy's parameters to the first copy's."""
        pairs = zip(self.copies, self.conversions, strict=True)
        return [_map_parameters(copy, self.copies[0], conversion) for copy, conversion in pairs]

    @cached_property
    def parameters(self) -> Array:
        """The mean of the copies' parameters."""
        return np.mean([to @ copy.parameters for to, copy in zip(self.to_common, self.copies, strict=True)], axis=0)

    def with_df(self, df: float) -> "Pooled":
        return replace(self, fixed_df=df)

    def each(self, change: Callable[[Model], Model]) -> "Pooled":
        """Make one change to every copy."""
        return replace(self, copies=[change(copy) for copy in self.copies])

    def split(self, functions: Functions) -> list[tuple[Model, Functions]]:
        """Pair each copy with its own version of some rows."""
        if isinstance(functions, PooledFunctions):
            own = [replace(each, weights=functions.weights) for each in functions.copies]
        else:  # linear in the coefficients of the common design, as a term's hypothesis is
            own = [functions.with_base_jacobian(functions.base_jacobian @ to) for to in self.to_common]
        return list(zip(self.copies, own, strict=True))

    def errors(self, functions: Functions) -> Errors:
        evaluated = [evaluate(copy, own) for copy, own in self.split(functions)]
        estimates = np.array([each.estimate[:, 0] for each in evaluated])  # copies by rows
        errors = np.array([each.error[:, 0] for each in evaluated])
        statuses = np.array([each.status[:, 0] for each in evaluated])
        reasons = np.array([each.reason[:, 0] for each in evaluated])
        df = np.mean([each.df[:, 0] for each in evaluated], axis=0)
        errors[statuses == FIXED] = 0
        # A row is fixed only if it is so in every copy. Otherwise it has the worst copy's status and reason.
        status = np.where((statuses <= FIXED).all(axis=0), statuses.min(axis=0), statuses.max(axis=0))
        worst = (statuses + np.isnan(errors)).argmax(axis=0)
        reason = reasons[worst, np.arange(len(status))]
        with np.errstate(all="ignore"):
            estimate, error, pooled_df = pool_rows(estimates, errors, df)
            if functions.working:
                scale = functions.working
                centre, width, own_df = pool_rows(scale.forward(estimates), errors * scale.stretch(estimates), df)
                reason[scale.applies & np.isfinite(error) & ~np.isfinite(centre)] = _NO_WORKING_SCALE
                is_off_scale = scale.applies & ~np.isfinite(centre) & (status == OK)
                if functions.n_measures > 1 and is_off_scale.any():  # one copy near its pole would rule their mean
                    common = self.at_common_parameters(functions).at(self.parameters[None])[0][0]
                    estimate = np.where(is_off_scale, common, estimate)
                estimate = np.where(scale.applies & np.isfinite(centre), scale.back(centre), estimate)
                error = np.where(scale.applies, width / scale.stretch(estimate), error)
                pooled_df = np.where(scale.applies, own_df, pooled_df)
        # A limit stands only if every copy runs to it.
        is_open = status >= SEPARATED
        estimate[is_open] = np.where((estimates == estimates[0]).all(axis=0), estimates[0], np.nan)[is_open]
        return Errors(
            error[:, None], self.fixed_df or pooled_df[:, None], reason[:, None], status[:, None], estimate[:, None]
        )

    def spread(self, functions: Functions) -> Array:
        pairs = self.split(functions)
        if functions.is_linear:  # one that is undetermined may still be a part of rows that are not
            estimates = np.array([own.at(copy.parameters[None])[0][0] for copy, own in pairs])
        else:
            estimates = np.array([locate_values(copy, own)[0][:, 0] for copy, own in pairs])
        with np.errstate(all="ignore"):
            root = total_root(estimates, [copy.uncertainty.spread(own) for copy, own in pairs])
            if functions.working:
                root *= self.errors(functions).error / lengths(root)[:, None]
        return root

    def pivot(self, functions: Functions, evaluated: Evaluated) -> Pivot:
        first = self.copies[0]
        if first.inference == "auto" and not self.fixed_df and not functions.is_linear:
            classical = self.each(lambda copy: replace(copy, inference="classical"))
            tests = DistanceTests(classical, self.parameters, first.counted_fit)
            return tests.pivot(self.at_common_parameters(functions), evaluated)
        pivot = WaldPivot(evaluated, functions.working)
        pivot.method = "Rubin's rules on each imputed copy's own estimates"
        if not self.fixed_df:
            pivot.method += ", with Barnard and Rubin's df"
        return pivot

    def at_common_parameters(self, functions: Functions) -> Functions:
        """Return the mean of the copies' rows, as a function of one vector of parameters."""
        if not isinstance(functions, PooledFunctions):
            return functions
        bases = [replace(own, weights=None) for own in functions.copies]
        pairs = [(own, np.linalg.pinv(to)) for own, to in zip(bases, self.to_common, strict=True)]
        jacobian = np.mean([dense(own.jacobian @ back) for own, back in pairs], axis=0)
        replay = functions.common_replay
        if replay is None and not functions.is_linear:
            replay = partial(_replay_all, pairs)
        return replace(functions.with_base_jacobian(jacobian), replay=replay)

    def test_whole(self, restriction: Restriction) -> Joint:
        return self.test(replace(restriction, given=None))

    def test(self, restriction: Restriction) -> Joint:
        given = restriction.given
        size = len(restriction.functions) - (len(given.functions) if given else 0)
        if size <= 0:
            return Joint(np.zeros(1), np.zeros(1, int))
        wholes = self._restrictions(restriction)
        for own in wholes:
            if own.separated:
                return Joint.withheld(size, self.df, f"{own.separated}, so a Wald test is not valid", SEPARATED)
        if given:
            wholes = [replace(own, given=part) for own, part in zip(wholes, self._restrictions(given), strict=True)]
        alone = [copy.uncertainty.test(own) for copy, own in zip(self.copies, wholes, strict=True)]
        for joint in alone:
            if np.isnan(joint.chi2).any():
                return replace(joint, df=np.array([size]))
        estimates, roots = self._added(wholes, size)
        chi2, df = pool_test(estimates, roots, float(np.hstack([joint.df_resid for joint in alone]).mean()))
        # A small-sample test scales Wald's statistic down, and the pooled one must be scaled alike.
        plain = sum(wald(own[None], root[None], 0)[0][0] for own, root in zip(estimates, roots, strict=True))
        if plain > 0:
            chi2 *= sum(joint.chi2[0] for joint in alone) / plain
        return Joint(np.array([chi2]), np.array([size]), self.fixed_df or df, OK, method="pooled Wald (D1)")

    def _restrictions(self, restriction: Restriction) -> list[Restriction]:
        """State all of a restriction in each copy."""
        restrictions = []
        for copy, own in self.split(restriction.functions):
            values = own.weigh(np.nan_to_num(own.base_values, nan=0, posinf=0, neginf=0))
            separated = restriction.separated
            if own.is_linear:
                values = values + own.jacobian @ copy.parameters
                evaluated = evaluate(copy, own)
                separated = next(iter(evaluated.reason[evaluated.status == SEPARATED]), separated)
            restrictions.append(
                Restriction(own, (values - restriction.null)[:, None], separated, None, restriction.null)
            )
        return restrictions

    def _added(self, restrictions: Sequence[Restriction], size: int) -> tuple[Array, list[Array]]:
        """Return each copy's estimates of what a restriction adds to its given part, and their roots.

        Regressing them on the given part makes them the estimates of the model in which that part is 0.
        """
        estimates, roots = [], []
        for copy, own in zip(self.copies, restrictions, strict=True):
            estimate, root = own.departures[:, 0], copy.uncertainty.spread(own.functions)
            if own.given:
                known = copy.uncertainty.spread(own.given.functions)
                shares = np.linalg.lstsq(known.T, root.T, rcond=None)[0].T
                estimate, root = estimate - shares @ own.given.departures[:, 0], root - shares @ known
            estimates.append(estimate)
            roots.append(root)
        kept = np.linalg.svd(roots[0], full_matrices=False)[0][:, :size]
        return np.array(estimates) @ kept, [kept.T @ root for root in roots]


def _replay_all(
    copies: Sequence[tuple[Functions, Array]], parameters: Array, needed: Array | None = None
) -> tuple[Array, Pullback]:
    """Average the copies' replays. Each comes with the map from the common parameters to its own."""
    replays = [(*own.at(parameters @ back.T, needed), back) for own, back in copies]

    def pullback(weights: Array) -> Array:
        return np.mean([own(weights) @ back for _, own, back in replays], axis=0)

    return np.mean([values for values, _, _ in replays], axis=0), pullback


def _map_parameters(copy: Model, first: Model, conversion: Array) -> Array:
    """Return the map from a copy's parameters to the first copy's."""
    matrix = np.zeros((len(first.parameters), len(copy.parameters)))
    for common, own in zip(first.predictors, copy.predictors, strict=True):
        rows, columns = np.arange(len(matrix))[common.positions], np.arange(matrix.shape[1])[own.positions]
        matrix[np.ix_(rows, columns)] = conversion if own.is_link_scale else np.eye(len(rows), len(columns))
    return matrix
