"""Johnson-Neyman regions: where along a moderator an effect can be told from zero."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.display import footnotes
from glminteract.display.description import Description, column_for
from glminteract.display.tables import Sheet, Shown, tidy
from glminteract.effects.estimates import Estimates
from glminteract.effects.grid import read_names
from glminteract.effects.marginal import At, Names, estimate
from glminteract.effects.models import read_fit
from glminteract.effects.tabulation import critical_values, key_columns
from glminteract.errors import GlmInteractError, choose
from glminteract.fitting.fit import OK, STATUSES, Fit
from glminteract.formulas.variables import Variable

_POINTS = 161
_OWN_COLUMNS = ("low", "high", "sign", "share", "value", "status", "reason")


class Regions(Shown):
    """The result of `johnson_neyman`.

    Attributes
    ----------
    boundaries : DataFrame
        Each ``value`` of the moderator at which the effect becomes, or stops being, distinguishable from zero;
        ascending within each curve.
    table : DataFrame
        The intervals from ``low`` to ``high``, each with its ``sign`` (1, -1, or 0 where the effect cannot be
        told from zero) and its ``share`` of the rows.
    curve : DataFrame
        The effect and its band along the moderator.

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.johnson_neyman(fit, "colour", "age").table["sign"].tolist()
    [1.0, 0.0]
    """

    def __init__(
        self,
        fit: Fit,
        moderator: Variable,
        description: Description,
        curve: pd.DataFrame,
        table: pd.DataFrame,
        boundaries: pd.DataFrame,
    ) -> None:
        self._fit, self._moderator, self._description = fit, moderator, description
        self.curve, self.table, self.boundaries = curve, table, boundaries

    def sheets(self) -> list[Sheet]:
        description, name = self._description, self._moderator.name
        words = {1.0: "positive", -1.0: "negative", 0.0: "unclear"}
        frame, reasons = tidy(self.table.assign(sign=self.table["sign"].map(words)))
        focal = (
            f"slope of {description.wrt[0]}"
            if description.wrt
            else f"effect of {description.contrasted[0].name}"
        )
        note = f"Only the observed range of {name} is searched. Unclear means that the interval covers zero, not that there is no effect."
        return [
            Sheet(
                f"Where along {name} the {focal} can be told from zero",
                frame,
                [*reasons, note, *footnotes.footnotes(description), *self._fit.cautions],
            )
        ]


def johnson_neyman(
    fit: Any,
    focal: str,
    moderator: str,
    *,
    by: Names = None,
    at: At = None,
    scale: str = "link",
    adjust: str = "none",
    contrast: Any = "pairwise",
    average: str = "balanced",
    offset: float | str = 0,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Regions:
    """Find where, within the moderator's observed range, the effect of `focal` can be told from zero.

    Parameters
    ----------
    fit
        A result of `glm` or ``statsmodels.formula.api``.
    focal : str
        A number, whose slope is the effect, or a factor, whose levels are contrasted.
    moderator : str
        A numeric variable. It may enter the model through splines or any other transform.
    by : str or list of str, optional
        Find the regions within each combination of these, over that group's own rows.
    scale : {"link", "response"}
        The scale of the effect.
    adjust : {"none", "scheffe"}
        ``"scheffe"`` makes the band hold along the whole moderator at once, for all pairs of a group.
    contrast : str or dict
        How to contrast a factor, as in `Estimates.contrast`.
    at, average, offset, level, df, cov
        As in `means`.

    Returns
    -------
    Regions

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
    >>> gi.johnson_neyman(fit, "colour", "age").boundaries["value"].round(1).tolist()
    [41.2]
    """
    model = read_fit(fit, df, cov)
    choose("scale", scale, ("link", "response"))
    choose("adjustment", adjust, ("none", "scheffe"))
    effect, along, groups = (
        model.design.variable(focal),
        model.design.variable(moderator),
        read_names(model, by, "by"),
    )
    given = (
        {model.design.variable(name).name: values for name, values in at.items()}
        if isinstance(at, Mapping)
        else at or {}
    )
    if model.many or not model.design.n_rows:
        raise GlmInteractError(
            "Johnson-Neyman regions need one response and its data. Use gi.slopes with at= instead."
        )
    if along.is_factor or along.bounds[0] == along.bounds[1]:
        raise GlmInteractError(
            f"The moderator {along.name} must be a number that varies. For a factor, use gi.slopes or gi.means with by=."
        )
    if (
        not isinstance(given, dict)
        or along.name in (*groups, *given)
        or (effect.is_factor and effect.name in groups)
    ):
        raise GlmInteractError(
            f"at must be a dict, and neither it nor by may fix the moderator {along.name} or a focal factor."
        )

    def curves(values: Array) -> Estimates:
        factors, wrt = ([effect.name], []) if effect.is_factor else ([], [effect.name])
        result = estimate(
            model,
            [*groups, along.name, *factors],
            wrt,
            given | {along.name: values},
            scale,
            average,
            offset,
            level,
        )
        result = result.contrast(contrast, over=effect.name) if factors else result
        return result._with(groups=groups, adjust=adjust)

    def arrange(column: Array, count: int) -> Array:
        """Give each curve a row, with the moderator along it."""
        return column.reshape(n_groups, count, -1).transpose(0, 2, 1).reshape(-1, count)

    def statistics(values: Array) -> Array:
        unique, inverse = np.unique(values, return_inverse=True)
        result = curves(unique)._rows[0].evaluated
        return arrange(result.estimate / result.error, len(unique))[:, inverse.ravel()]

    some = along.values[:: len(along.values) // 10_000 + 1]
    grid = np.unique(
        [*np.linspace(*along.bounds, _POINTS), *np.nanquantile(some, np.linspace(0.025, 0.975, 39))]
    )
    estimates = curves(grid)
    description, rows = estimates._description, estimates._rows[0]
    n_groups = math.prod(len(axis.levels) for axis in description.axes[: len(groups)])
    statistic = rows.evaluated.estimate / rows.evaluated.error
    critical = arrange(critical_values(rows, description, statistic, statistic * 0 + 0.5)[1], len(grid)).max(
        axis=1
    )
    crossings = _crossings(statistics, grid, arrange(statistic, len(grid)), critical)

    axes = [axis for axis in description.axes if axis.name != along.name]
    keys = pd.DataFrame(
        key_columns(axes, [column_for(axis.name, _OWN_COLUMNS) for axis in axes]), index=range(len(critical))
    )
    status, reason = (arrange(column, len(grid)) for column in (rows.evaluated.status, rows.evaluated.reason))
    records, edges = [], []
    for curve, found in enumerate(crossings):
        cell = rows.locate(curve // (len(critical) // n_groups) * (len(rows.quantities.values) // n_groups))
        values, weights = _rows_of(model, along, {name: cell[name][0] for name in groups})
        inner = [value for value in found if values.min() < value < values.max()]
        ends = [values.min(), *inner, values.max()]
        shares = np.bincount(np.searchsorted(inner, values), weights, len(inner) + 1)
        edges += [(curve, value) for value in inner]
        records += [
            (curve, *pair, share) for *pair, share in zip(ends, ends[1:], shares / shares.sum(), strict=False)
        ]
    curve_of, low, high, share = (np.array(column) for column in zip(*records, strict=True))
    middle = statistics((low + high) / 2)[curve_of, np.arange(len(low))]
    sign = np.sign(middle) * (np.abs(middle) > critical[curve_of]) + 0.0
    worst = status[curve_of].argmax(axis=1)
    verdict = np.where(np.isnan(sign), status[curve_of, worst], OK)
    table = (
        keys.iloc[curve_of]
        .reset_index(drop=True)
        .assign(
            low=low,
            high=high,
            sign=sign,
            share=share,
            status=STATUSES[verdict],
            reason=np.where(np.isnan(sign), reason[curve_of, worst], ""),
        )
    )
    boundaries = (
        keys.iloc[[curve for curve, _ in edges]]
        .reset_index(drop=True)
        .assign(value=np.array([value for _, value in edges], dtype=float))
    )
    return Regions(model, along, description, estimates.table, table, boundaries)


def _crossings(
    statistics: Callable[[Array], Array], grid: Array, values: Array, critical: Array
) -> list[list[float]]:
    """Find where each curve's statistic crosses either critical value, closing in on all crossings at once."""
    targets = np.stack([critical, -critical])
    excess = values - targets[..., None]
    side, curve, place = np.nonzero(
        ((excess[..., :-1] > 0) != (excess[..., 1:] > 0)) & np.isfinite(np.diff(excess))
    )
    found: list[list[float]] = [[] for _ in critical]
    if not len(curve):
        return found
    low, high, each = grid[place], grid[place + 1], np.arange(len(curve))
    for _ in range(3):
        points = np.linspace(low, high, 9, axis=1)
        gaps = (
            statistics(points).reshape(len(critical), *points.shape)[curve, each] - targets[side, curve, None]
        )
        step = np.argmax((gaps[:, :-1] > 0) != (gaps[:, 1:] > 0), axis=1)
        low, high, before, after = (
            points[each, step],
            points[each, step + 1],
            gaps[each, step],
            gaps[each, step + 1],
        )
    roots = low + (high - low) * np.clip(before / np.where(before == after, 1, before - after), 0, 1)
    for index in np.argsort(roots):
        found[curve[index]].append(float(roots[index]))
    return found


def _rows_of(fit: Fit, moderator: Variable, cell: Mapping[str, Any]) -> tuple[Array, Array | None]:
    """Return the moderator and the weights in the rows of one group, or in all rows if it has none."""
    chosen = ~np.isnan(moderator.values)
    for name, level in cell.items():
        variable = fit.design.variables[name]
        own = chosen & (variable.values == (variable.levels.index(level) if variable.levels else level))
        chosen = own if (variable.is_factor or variable.is_binary) and own.any() else chosen
    return moderator.values[chosen], None if moderator.weights is None else moderator.weights[chosen]
