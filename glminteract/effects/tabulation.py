"""Tests, multiplicity and intervals for evaluated rows, and the table that holds them."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, combinations, slices
from glminteract.diagnostics.estimability import STATUSES
from glminteract.distributions import t_quantile, t_tail
from glminteract.effects.description import Axis, Description, Hypothesis, Method, Source
from glminteract.inference import multiplicity
from glminteract.inference.functions import Evaluated, Functions
from glminteract.inference.likelihood.score import ScoreTests
from glminteract.inference.pivots import Pivot
from glminteract.inference.uncertainty import Uncertainty


def key_columns(axes: Sequence[Axis], columns: Sequence[str], *, ratios: bool = False) -> dict[str, pd.Index]:
    """List every combination of the axes' levels."""
    levels = [list(axis.ratios if ratios and axis.method else axis.levels) for axis in axes]
    places = combinations([len(each) for each in levels])
    keys = zip(columns, levels, places, strict=True)
    return {column: pd.Index(each, tupleize_cols=False)[place] for column, each, place in keys}


def families(axes: Sequence[Axis], groups: Sequence[str]) -> Array:
    """Return the table's rows, one family per row of the result."""
    inner = [place for place, axis in enumerate(axes) if axis.name not in groups]
    return slices([len(axis.levels) for axis in axes], inner)


def stack(uncertainty: Uncertainty, keys: dict[str, Any], values: dict[str, Any], n_rows: int) -> pd.DataFrame:
    """Build a table from key columns, and from values that broadcast to rows by responses."""
    response_keys = uncertainty.response_keys()
    count = max(map(len, response_keys.values()), default=1)
    if response_keys:
        responses = np.tile(np.arange(count), n_rows)
        repeated = {name: np.repeat(column, count) for name, column in keys.items()}
        keys = {name: column[responses] for name, column in response_keys.items()} | repeated
    values = values | uncertainty.response_facts()
    flat = {name: np.broadcast_to(column, (n_rows, count)).flatten() for name, column in values.items()}
    return pd.DataFrame(keys | flat, copy=False)


def _test(pivot: Pivot, hypothesis: Hypothesis | None) -> tuple[Array, Array]:
    """Return each row's statistic and p-value."""
    df = pivot.df
    if hypothesis is None or (hypothesis.alternative == "two-sided" and not hypothesis.threshold):
        statistic = pivot.statistic(hypothesis.null if hypothesis else None)
        return statistic, 2 * t_tail(np.abs(statistic), df)
    upper, lower = hypothesis.null + hypothesis.threshold, hypothesis.null - hypothesis.threshold
    if hypothesis.alternative == "greater":
        statistic = pivot.statistic(upper)
        return statistic, t_tail(statistic, df)
    if hypothesis.alternative == "less":
        statistic = pivot.statistic(lower)
        return statistic, t_tail(-statistic, df)
    # How far the estimate lies beyond the nearer and the farther end of the margin.
    above, below = pivot.statistic(upper), -pivot.statistic(lower)
    near, far = np.maximum(above, below), -np.minimum(above, below)
    if hypothesis.alternative == "equivalence":
        return near, t_tail(-near, df)
    # McCarthy and Smyth's test that the size exceeds the threshold.
    return np.sign(above - below) * np.maximum(near, 0), t_tail(near, df) + t_tail(far, df)


def adjust_rows(
    uncertainty: Uncertainty,
    functions: Functions,
    df: Array,
    description: Description,
    statistic: Array,
    p_value: Array,
) -> tuple[Array, Array]:
    """Return the adjusted p-values and each row's critical value."""
    method = description.adjust or "none"
    alternative = description.tested_against.alternative
    one_sided = alternative != "two-sided"
    tail = (1 - description.level) / (1 if one_sided else 2)
    is_one_df = df.strides[0] == 0 or (df == df[:1]).all()  # which saves a quantile for every row
    critical = np.broadcast_to(t_quantile(tail, df[:1] if is_one_df else df), p_value.shape)
    if description.is_many:
        return np.array([multiplicity.adjust_p(method, row) for row in p_value]), critical
    adjusted, critical = p_value.copy(), critical.copy()
    if method == "none":
        return adjusted, critical
    evidence = statistic[:, 0]
    if alternative == "less":
        evidence = -evidence
    for members in families(description.axes, description.groups):
        tested = members[~np.isnan(p_value[members, 0])]
        if len(tested):
            n_means = None
            if method == "tukey":
                n_means = _means_compared(np.isin(members, tested))
            spread = partial(_spread, uncertainty, functions, tested)
            family = multiplicity.Comparisons(
                evidence[tested], p_value[tested, 0], df[tested, 0], one_sided, spread, n_means
            )
            adjusted[tested, 0], critical[tested, 0] = multiplicity.adjust(method, family, description.level)
    return adjusted, critical


def _spread(uncertainty: Uncertainty, functions: Functions, rows: Array) -> Array:
    """Return a root of the covariance of rows that have a test."""
    if isinstance(uncertainty, ScoreTests):
        return uncertainty.family_spread(functions.take(rows))
    return uncertainty.spread(functions.take(rows))


def _means_compared(is_tested: Array) -> int:
    """Count the means that take part in a tested pair."""
    count = math.isqrt(2 * len(is_tested)) + 1
    return len(np.unique(np.array(np.triu_indices(count, 1))[:, is_tested]))


def _statistics_at_ends(critical: Array, alternative: str) -> list[Array]:
    """Return the statistics at the low and the high end of each interval."""
    if alternative == "less":
        return [np.full(critical.shape, np.inf), -critical]
    if alternative == "greater":
        return [critical, np.full(critical.shape, -np.inf)]
    return [critical, -critical]


def with_failures(reason: Array, pivot: Pivot) -> Array:
    """Add to the rows' reasons why any of their constrained fits failed."""
    failures = pivot.failures()
    if not failures:
        return reason
    reason = reason.copy()
    for row, text in failures.items():
        reason[row] = "; ".join(filter(None, [reason[row, 0], text]))
    return reason


def infer(
    uncertainty: Uncertainty, functions: Functions, evaluated: Evaluated, pivot: Pivot, description: Description
) -> dict[str, Any]:
    """Return the table's columns for one scale."""
    estimate, error = evaluated.estimate, evaluated.error
    alternative = description.tested_against.alternative
    with np.errstate(all="ignore"):
        statistic, p_value = _test(pivot, description.hypothesis)
        adjusted, critical = adjust_rows(uncertainty, functions, pivot.df, description, statistic, p_value)
        low, high = pivot.bounds(_statistics_at_ends(critical, alternative))
        if description.base is not None:
            estimate, low, high = (description.base**each for each in (estimate, low, high))
            error = error * estimate * math.log(description.base)
    reason = with_failures(evaluated.reason, pivot)
    columns = {
        "scale": np.array(description.scale_label(description.scales[0]), dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "df": np.where(np.isnan(evaluated.error) & np.isnan(statistic), np.nan, pivot.df),
        "p_value": p_value,
    }
    if description.adjust:
        columns["p_adjusted"] = adjusted
    return columns | {"conf_low": low, "conf_high": high, "status": STATUSES[evaluated.status], "reason": reason}


def describe_method(uncertainty: Uncertainty, df: Any, sources: Mapping[str, Source]) -> Method:
    """Sum up a table's df, and what the tests on each of its scales come from."""
    df = np.asarray(df, dtype=float)
    df = df[~np.isnan(df)]
    if not df.size:
        df = np.asarray(uncertainty.df, dtype=float)
    common_df = float(df.max()) if df.min() == df.max() else None
    return Method(uncertainty.label, common_df, sources)
