"""statsmodels' tests of linear hypotheses, made by the model's own uncertainty."""

from dataclasses import replace
from typing import Any

import numpy as np
import patsy
from statsmodels.stats.contrast import ContrastResults

from glminteract.api.result.rows import InferredRows, shared_df
from glminteract.arrays import Array
from glminteract.effects.hypotheses.restrictions import independent_rows
from glminteract.errors import GlmInteractError
from glminteract.inference.functions import Functions
from glminteract.inference.uncertainty import Restriction
from glminteract.models.model import Model

_CONSISTENT = 1e-7  # dependent rows must agree on their values as closely as their rank can be told


def read_hypothesis(model: Model, hypothesis: Any) -> tuple[Array, Array]:
    """Return the rows and their null values, from text, a matrix or a pair of the two."""
    try:
        constraint = patsy.DesignInfo(model.design.listed_columns).linear_constraint(hypothesis)
    except (patsy.PatsyError, ValueError) as fault:
        raise GlmInteractError(f"Cannot read the hypothesis: {fault}\nThe coefficients are in params.") from None
    return constraint.coefs @ model.design.selection, constraint.constants[:, 0]


def require_determined(model: Model, rows: Array) -> None:
    if np.isnan(InferredRows(model, [Functions.linear(rows)]).error).any():
        raise GlmInteractError(
            "The data do not determine all of this hypothesis. "
            "gi.anova(fit) and joint_test() test the part that they do."
        )


class SeparateTests(ContrastResults):
    """The result of ``t_test``."""

    def __init__(self, model: Model, rows: Array, nulls: Array) -> None:
        self._nulls = nulls
        self._departures = InferredRows(model, [replace(Functions.linear(rows), base_values=-nulls)])
        statistic, p_value = self._departures.test()
        effect, error, df = self._departures.estimate + nulls, self._departures.error, self._departures.df
        if len(rows) == 1:  # statsmodels gives one test these shapes
            statistic, error = statistic[None], error[None]
        if np.isfinite(df).any():
            super().__init__(effect=effect, t=statistic, sd=error, df_denom=shared_df(df))
        else:
            super().__init__(effect=effect, statistic=statistic, sd=error, distribution="norm")
        self.pvalue = np.squeeze(p_value)

    def conf_int(self, alpha: float = 0.05) -> Array:
        return self._departures.interval(alpha) + self._nulls[:, None]


def joint_test(model: Model, rows: Array, nulls: Array, *, scalar: bool) -> ContrastResults:
    """Return an F test, or a chi-square test if the model's df are infinite."""
    require_determined(model, rows)
    combinations = independent_rows(model, Functions.linear(rows))
    _refuse_contradictions(rows, nulls, len(combinations))
    functions, values = Functions.linear(combinations @ rows), combinations @ nulls
    departures = functions.jacobian @ model.parameters - values
    joint = model.uncertainty.test(Restriction(functions, departures[:, None], null=values))
    chi2, df, df_resid = (float(np.ravel(each)[0]) for each in (joint.chi2, joint.df, joint.df_resid))
    if np.isnan(chi2):
        raise GlmInteractError(f"This hypothesis cannot be tested: {np.ravel(joint.reason)[0]}.")
    statistic = chi2 if scalar else np.full((1, 1), chi2)
    if np.isfinite(df_resid):
        return ContrastResults(F=statistic / df, df_denom=df_resid, df_num=df)
    return ContrastResults(statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,))


def _refuse_contradictions(rows: Array, nulls: Array, rank: int) -> None:
    if not rank:
        raise GlmInteractError("This hypothesis gives every coefficient the weight 0, so there is nothing to test.")
    if rank < len(rows):
        closest = rows @ np.linalg.lstsq(rows, nulls, rcond=None)[0]
        if np.abs(closest - nulls).max() > _CONSISTENT * np.abs(nulls).max():
            raise GlmInteractError("The rows of this hypothesis contradict each other. Leave out those that repeat.")
