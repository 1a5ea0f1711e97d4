"""Errors, tests and intervals for some functions of the coefficients, as plain arrays."""

from collections.abc import Iterable

import numpy as np

from glminteract.arrays import Array
from glminteract.diagnostics.estimability import FIXED, OK
from glminteract.distributions import t_quantile, t_tail
from glminteract.errors import GlmInteractError, is_number
from glminteract.inference.functions import Functions
from glminteract.models.evaluation import evaluate
from glminteract.models.model import Model


class InferredRows:
    """What a model says of functions that come a chunk at a time. What is undetermined is NaN, or a limit."""

    def __init__(self, model: Model, chunks: Iterable[Functions]) -> None:
        evaluations, self._pivots = [], []
        for functions in chunks:
            evaluations.append(evaluate(model, functions))
            self._pivots.append(model.uncertainty.pivot(functions, evaluations[-1]))
        self.estimate = _join(each.estimate for each in evaluations)
        self._is_fixed = _join(each.status for each in evaluations) == FIXED
        self.error = np.where(self._is_fixed, 0, _join(each.error for each in evaluations))
        self.df = _join(pivot.df for pivot in self._pivots)
        self._evaluations = evaluations

    @property
    def why_withheld(self) -> list[str]:
        """The reasons why rows that the data determine have no error."""
        reasons = [each.reason[(each.status == OK) & np.isnan(each.error)] for each in self._evaluations]
        return list(dict.fromkeys(reason for own in reasons for reason in own))

    @property
    def methods(self) -> list[str]:
        """Footnotes that name the method, unless it is Wald's."""
        return list(dict.fromkeys(pivot.description for pivot in self._pivots if pivot.method))

    def test(self) -> tuple[Array, Array]:
        """Return the statistics and two-sided p-values against 0."""
        statistic = _join(pivot.statistic(None) for pivot in self._pivots)
        return statistic, 2 * t_tail(np.abs(statistic), self.df)

    def interval(self, alpha: float) -> Array:
        """Return the lower and upper ends, as two columns."""
        if not is_number(alpha) or not 0 < alpha < 1:
            raise GlmInteractError(f"alpha must lie between 0 and 1, such as 0.05, not {alpha!r}.")
        low, high = [], []
        for pivot in self._pivots:
            critical = np.broadcast_to(t_quantile(alpha / 2, shared_df(pivot.df)), pivot.df.shape)
            low.append(pivot.bound(critical))
            high.append(pivot.bound(-critical))
        ends = np.column_stack([_join(low), _join(high)])
        ends[self._is_fixed] = self.estimate[self._is_fixed, None]
        return ends


def _join(columns: Iterable[Array]) -> Array:
    return np.concatenate([np.zeros(0), *(column[:, 0] for column in columns)])


def shared_df(df: Array) -> Array | float:
    """Return one number where all rows have it, as statsmodels' classes expect."""
    least = np.fmin.reduce(df, axis=None, dtype=float, initial=np.inf)
    if not (df > least).any():
        return float(least)
    return df
