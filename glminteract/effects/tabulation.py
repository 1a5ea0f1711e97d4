"""Tests, multiplicity and intervals for evaluated rows, and the table that holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array, combinations, slices
from glminteract.distributions import t_quantile, t_tail
from glminteract.effects.description import Axis, Description, Hypothesis
from glminteract.effects.evaluation import Rows
from glminteract.fitting.links import Link
from glminteract.inference import multiplicity
from glminteract.models.model import STATUSES, Fit

# The ends of an interval, in critical values.
_REACH = {"two-sided": (-1.0, 1.0), "greater": (-1.0, np.inf), "less": (-np.inf, 1.0)}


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


def stack(fit: Fit, keys: dict[str, Any], values: dict[str, Any], n_rows: int) -> pd.DataFrame:
    """Build a table from key columns, and from values that broadcast to rows by responses."""
    many, count = fit.many, len(fit.many.names) if fit.many else 1
    if many:
        responses = many.names.to_flat_index()[np.tile(np.arange(count), n_rows)]
        keys = {"response": responses} | {name: np.repeat(column, count) for name, column in keys.items()}
        values = values | {
            "mean": many.batch.mean,
            "variance": many.batch.variance,
            "variance_moderated": many.variance,
        }
    flat = {name: np.broadcast_to(column, (n_rows, count)).flatten() for name, column in values.items()}
    return pd.DataFrame(keys | flat, copy=False)


def _test(shift: Array, error: Array, df: Any, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Test each estimate's shift from the null. With a threshold this is McCarthy and Smyth's test."""
    margin = hypothesis.threshold
    if hypothesis.alternative != "two-sided":
        sign = 1 if hypothesis.alternative == "greater" else -1
        statistic = (shift - sign * margin) / error
        return statistic, t_tail(sign * statistic, df)
    near = (np.abs(shift) - margin) / error
    if not margin:
        return shift / error, 2 * t_tail(near, df)
    far = (np.abs(shift) + margin) / error
    return np.sign(shift) * np.maximum(near, 0), t_tail(near, df) + t_tail(far, df)


def critical_values(rows: Rows, description: Description, statistic: Array, p_value: Array) -> tuple[Array, Array]:
    """Return the adjusted p-values and each row's critical value."""
    method, df = description.adjust or "none", rows.fit.covariance.df
    alternative = (description.hypothesis or Hypothesis()).alternative
    one_sided = alternative != "two-sided"
    pointwise = t_quantile((1 - description.level) / (1 if one_sided else 2), df)
    if rows.fit.many:
        return np.array([multiplicity.adjust_p(method, row) for row in p_value]), pointwise
    adjusted, critical = p_value.copy(), np.full(p_value.shape, pointwise)
    evidence = statistic[:, 0] * (-1 if alternative == "less" else 1)
    for members in families(description.axes, description.groups) if method != "none" else ():
        tested = members[~np.isnan(p_value[members, 0])]
        if len(tested):
            n_means = _means_compared(np.isin(members, tested)) if method == "tukey" else None
            spread = partial(rows.spread, tested)
            family = multiplicity.Comparisons(
                evidence[tested], p_value[tested, 0], float(df), one_sided, spread, n_means
            )
            adjusted[tested, 0], critical[tested] = multiplicity.adjust(method, family, description.level)
    return adjusted, critical


def _means_compared(is_tested: Array) -> int:
    """Count the means that take part in a tested pair."""
    count = math.isqrt(2 * len(is_tested)) + 1
    return len(np.unique(np.array(np.triu_indices(count, 1))[:, is_tested]))


@dataclass(frozen=True)
class _Working:
    """The scale on which each row's interval is symmetric: its own, or for a mean its link, turned to rise."""

    link: Link | None
    linked: Array
    bounds: tuple[float, float]

    @classmethod
    def of(cls, rows: Rows, description: Description) -> "_Working":
        quantities, estimate = rows.quantities, rows.evaluated.estimate
        link = quantities.link if rows.weights is None else None
        if description.quantity != "mean":
            return cls(link, np.reshape(quantities.linked, (-1, 1)), (0, np.inf))
        low, high = rows.fit.family.bounds
        return cls(link, (estimate > low) & (estimate < high), (low, high))

    def forward(self, values: Array, errors: Array) -> tuple[Array, Array]:
        if self.link is None:
            return values, errors
        eta = self.link(values)
        stretched = errors / np.abs(self.link.inverse(eta)[1])
        return np.where(self.linked, eta * self.link.direction, values), np.where(self.linked, stretched, errors)

    def back(self, ends: Array) -> Array:
        if self.link is None:
            return ends
        means = np.sort(np.clip(self.link.ends(ends * self.link.direction), *self.bounds), axis=0)
        return np.where(self.linked, means, ends)


def infer(rows: Rows, description: Description) -> dict[str, Any]:
    """Return the table's columns for one scale."""
    result, df, hypothesis = rows.evaluated, rows.fit.covariance.df, description.hypothesis or Hypothesis()
    estimate, error, working = result.estimate, result.error, _Working.of(rows, description)
    with np.errstate(all="ignore"):
        centre, width = working.forward(estimate, error)
        if description.hypothesis is None:
            statistic, p_value = _test(centre, width, df, hypothesis)
        elif working.bounds[0] < hypothesis.null < working.bounds[1] and not hypothesis.threshold:
            null = working.forward(np.array([hypothesis.null]), error)[0]
            statistic, p_value = _test(centre - null, width, df, hypothesis)
        else:  # the link has no value for such a null
            statistic, p_value = _test(estimate - hypothesis.null, error, df, hypothesis)
        adjusted, critical = critical_values(rows, description, statistic, p_value)
        ends = working.back(centre + np.multiply.outer(_REACH[hypothesis.alternative], critical * width))
        if description.base is not None:
            estimate, ends = description.base**estimate, description.base**ends
            error = error * estimate * math.log(description.base)
    return {
        "scale": np.array(description.scale_label(rows.quantities.scale), dtype=object),
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "df": np.where(np.isnan(result.error), np.nan, df),
        "p_value": p_value,
        **({"p_adjusted": adjusted} if description.adjust else {}),
        "conf_low": ends[0],
        "conf_high": ends[1],
        "status": STATUSES[result.status],
        "reason": result.reason,
    }


def tabulate(scales: Sequence[Rows], description: Description) -> pd.DataFrame:
    keys = key_columns(description.axes, description.columns, ratios=description.base is not None)
    tables = [stack(rows.fit, keys, infer(rows, description), len(rows)) for rows in scales]
    return pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
