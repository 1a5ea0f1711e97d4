"""Tests, multiplicity and intervals for evaluated rows, and the table that holds them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.display.description import Axis, Description, Hypothesis
from glminteract.effects.evaluation import Rows
from glminteract.fitting.fit import STATUSES, Fit
from glminteract.inference import multiplicity
from glminteract.inference.distributions import t_quantile, t_tail


def key_columns(axes: Sequence[Axis], columns: Sequence[str], *, ratios: bool = False) -> dict[str, pd.Index]:
    """List every combination of the axes' levels."""
    places = np.indices([len(axis.levels) for axis in axes]).reshape(
        len(axes), math.prod(len(a.levels) for a in axes)
    )
    levels = [
        pd.Index(list(axis.ratios if ratios and axis.method else axis.levels), tupleize_cols=False)
        for axis in axes
    ]
    return {column: index[place] for column, index, place in zip(columns, levels, places, strict=True)}


def families(axes: Sequence[Axis], groups: Sequence[str]) -> Array:
    """Return the table's rows, one family per row of the result."""
    shape = [len(axis.levels) for axis in axes]
    outer = [place for place, axis in enumerate(axes) if axis.name in groups]
    order = [*outer, *(place for place in range(len(axes)) if place not in outer)]
    return (
        np.arange(math.prod(shape))
        .reshape(shape)
        .transpose(order)
        .reshape(math.prod(shape[place] for place in outer), -1)
    )


def stack(fit: Fit, keys: dict[str, Any], values: dict[str, Any], n_rows: int) -> pd.DataFrame:
    """Build a table from key columns, and from values that broadcast to rows by responses."""
    count = len(fit.many.names) if fit.many else 1
    table: dict[str, Any] = {
        name: np.repeat(column, count) if count > 1 else column for name, column in keys.items()
    }
    if fit.many:
        table = {"response": fit.many.names.to_flat_index()[np.tile(np.arange(count), n_rows)]} | table
        values = values | {
            "mean": fit.many.batch.mean,
            "variance": fit.many.batch.variance,
            "variance_moderated": fit.many.variance,
        }
    return pd.DataFrame(
        table | {name: np.broadcast_to(column, (n_rows, count)).flatten() for name, column in values.items()},
        copy=False,
    )


def _test(
    estimate: Array, error: Array, df: Any, hypothesis: Hypothesis, null: Array | float
) -> tuple[Array, Array]:
    """Return the statistic and the p-value. With a threshold this is McCarthy and Smyth's test."""
    shift, margin = estimate - null, hypothesis.threshold
    if hypothesis.alternative != "two-sided":
        sign = 1 if hypothesis.alternative == "greater" else -1
        statistic = (shift - sign * margin) / error
        return statistic, t_tail(sign * statistic, df)
    near = (np.abs(shift) - margin) / error
    if not margin:
        return shift / error, 2 * t_tail(near, df)
    return np.sign(shift) * np.maximum(near, 0), t_tail(near, df) + t_tail(
        (np.abs(shift) + margin) / error, df
    )


def critical_values(
    rows: Rows, description: Description, statistic: Array, p_value: Array
) -> tuple[Array, Array]:
    """Return the adjusted p-values and each row's critical value."""
    fit, method = rows.fit, description.adjust or "none"
    alternative = (description.hypothesis or Hypothesis()).alternative
    pointwise = t_quantile(
        (1 - description.level) / (2 if alternative == "two-sided" else 1), fit.covariance.df
    )
    if fit.many:
        return np.array([multiplicity.adjust_p(method, row) for row in p_value]), pointwise
    adjusted, critical = p_value.copy(), np.full(p_value.shape, pointwise)
    for members in families(description.axes, description.groups) if method != "none" else ():
        members = members[~np.isnan(p_value[members, 0])]
        if len(members):
            # The estimable rows of all pairs are all the pairs of fewer means.
            n_means = (
                math.ceil((1 + math.sqrt(1 + 8 * len(members))) / 2 - 1e-9) if method == "tukey" else None
            )
            evidence = statistic[members, 0] * (-1 if alternative == "less" else 1)
            family = multiplicity.Family(
                evidence,
                p_value[members, 0],
                float(fit.covariance.df),
                alternative != "two-sided",
                partial(rows.spread, members),
                n_means,
            )
            adjusted[members, 0], critical[members] = multiplicity.adjust(method, family, description.level)
    return adjusted, critical


def infer(rows: Rows, description: Description) -> dict[str, Any]:
    """Return the table's columns for one scale."""
    result, fit, quantities = rows.evaluated, rows.fit, rows.quantities
    hypothesis = description.hypothesis or Hypothesis()
    estimate, error, df = result.estimate, result.error, fit.covariance.df
    centre, width, null = estimate, error, np.full((len(rows), 1), hypothesis.null)
    link = quantities.link if rows.weights is None else None
    bounds = fit.family.bounds if description.quantity == "mean" else (0, np.inf)
    with np.errstate(all="ignore"):
        if link:
            linked = np.broadcast_to(quantities.linked, len(rows))[:, None] & (
                (estimate > bounds[0]) & (estimate < bounds[1]) | (description.quantity != "mean")
            )
            eta = link(estimate)
            slope = link.inverse(eta)[1]
            eta, turn = (
                eta * np.sign(slope),
                np.sign(slope),
            )  # so that "greater" is greater under a falling link too
            centre, width = np.where(linked, eta, estimate), np.where(linked, error / np.abs(slope), error)
            if description.hypothesis is None or (
                not hypothesis.threshold and bounds[0] < hypothesis.null < bounds[1]
            ):
                null = np.where(linked, turn * link(null) if description.hypothesis else 0, null)
                statistic, p_value = _test(centre, width, df, hypothesis, null)
            else:
                statistic, p_value = _test(estimate, error, df, hypothesis, null)
        else:
            statistic, p_value = _test(estimate, error, df, hypothesis, null)
        adjusted, critical = critical_values(rows, description, statistic, p_value)
        half = critical * width
        ends = np.stack(
            [
                centre - half * (np.inf if hypothesis.alternative == "less" else 1),
                centre + half * (np.inf if hypothesis.alternative == "greater" else 1),
            ]
        )
        if link:
            ends = np.where(linked, np.sort(np.clip(link.ends(ends * turn), *bounds), axis=0), ends)
        if description.base is not None:
            estimate, ends = description.base**estimate, description.base**ends
            error = error * estimate * math.log(description.base)
    columns = {
        "scale": np.array(description.scale_label(quantities.scale), dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "df": np.where(np.isnan(result.error), np.nan, df),
        "p_value": p_value,
        "p_adjusted": adjusted,
        "conf_low": ends[0],
        "conf_high": ends[1],
        "status": STATUSES[result.status],
        "reason": result.reason,
    }
    return {name: column for name, column in columns.items() if name != "p_adjusted" or description.adjust}


def tabulate(scales: Sequence[Rows], description: Description) -> pd.DataFrame:
    keys = key_columns(description.axes, description.columns, ratios=description.base is not None)
    tables = [stack(rows.fit, keys, infer(rows, description), len(rows)) for rows in scales]
    return pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
