"""`subgroups`: a treatment's effect in each subgroup, as a trial reports it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.glm import glm
from glminteract.api.options import read_model
from glminteract.effects.answer import Answer, gather
from glminteract.effects.asking import ask
from glminteract.effects.description import Description, Method
from glminteract.effects.hypotheses.joint import joint_tests
from glminteract.effects.query import RATIO_SCALES, Query
from glminteract.effects.tallies import tally
from glminteract.errors import DesignWarning, GlmInteractError, check_level, choose, listing
from glminteract.formula.table import Table, is_numeric
from glminteract.models.model import Model
from glminteract.output.results.subgroups import subgroup_sheet
from glminteract.output.tables.sheets import Sheet, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CODES = 12  # a number with more values than this is a measurement
_OVERALL = "the overall effect"
_RESULTS = ["scale", "estimate", "std_error", "conf_low", "conf_high", "p_value"]


class Subgroups(Shown):
    """The result of `subgroups`.

    Attributes
    ----------
    table : DataFrame
        An overall row, then one for each ``variable`` and ``level``: the ``comparison`` of arms; ``n_treated``,
        ``events_treated``, ``n_control`` and ``events_control``; the ``estimate`` with its ``scale``, error, interval
        and ``p_value``; its variable's ``p_interaction``; and its ``status`` and ``reason``.

    Examples
    --------
    >>> result = gi.subgroups("released ~ colour + checks", arrests, "colour", ["employed", "citizen"], "binomial")
    >>> result.table["variable"].tolist()
    ['Overall', 'employed', 'employed', 'citizen', 'citizen']
    """

    def __init__(self, table: pd.DataFrame, description: Description, notes: Sequence[str]) -> None:
        self.table, self._description, self._notes = table, description, notes

    def plot(self, ax: Any = None, *, labels: Mapping[Any, str] | None = None, color: Any = None) -> "Figure":
        """Draw the forest plot that journals print, with the numbers beside it.

        Parameters
        ----------
        ax : Axes or Figure, optional
            Where to draw. The numbers stand to the left and right of an Axes, so leave room for them.
        labels : dict, optional
            Words to print in place of variables' names and levels.
        color : optional
            A matplotlib colour for the estimates.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> result = gi.subgroups("released ~ colour", arrests, "colour", ["employed", "citizen"], "binomial")
        >>> result.plot(Figure(), labels={"employed": "Employed"}).axes[0].get_xscale()
        'log'
        """
        from glminteract.output.plots.subgroups import draw_subgroups

        return draw_subgroups(self.table, self._description, ax, labels or {}, color)

    def sheets(self) -> list[Sheet]:
        return [subgroup_sheet(self.table, self._description, self._notes)]


def subgroups(
    formula: str,
    data: Any,
    treatment: str,
    subgroups: str | Sequence[str],
    family: Any = "gaussian",
    *,
    scale: str | None = None,
    reference: Any = None,
    level: float = 0.95,
    inference: str = "auto",
    **options: Any,
) -> Subgroups:
    """Estimate a treatment's effect overall and in each subgroup, with a test of interaction for each variable.

    For each subgroup variable, `formula` gains that variable and its product with `treatment`, and is fitted again.
    The effect is that of `compare` with ``average="observed"``: each subgroup's rows, treated against untreated.

    Parameters
    ----------
    formula : str
        The overall model, with the treatment and any covariates.
    data, family
        As in `glm`.
    treatment : str
        A factor, or a number with two values.
    subgroups : str or list of str
        Columns of the data: factors, or numbers that are codes.
    scale : {"ratio", "odds_ratio", "response", "link"}, optional
        The scale of the effects, and of the tests of interaction. The default is ``"ratio"`` under a log or logit
        link, and otherwise ``"response"``: a difference.
    reference : optional
        The control arm, if it is not the first level.
    level, inference
        As in `means`.
    **options
        Any options of `glm`, such as ``exposure=`` or ``cluster=``.

    Returns
    -------
    Subgroups

    Examples
    --------
    >>> result = gi.subgroups("released ~ colour + checks", arrests, "colour", "employed", "binomial")
    >>> result.table[["variable", "level", "estimate", "p_interaction"]].round(2)
       variable level  estimate  p_interaction
    0   Overall           1.10            NaN
    1  employed    No      1.15           0.14
    2  employed   Yes      1.08           0.14
    """
    level = check_level(level)
    overall = read_model(glm(formula, data, family, **options), inference)
    arm = overall.design.variable(treatment)
    if not overall.rows.has_levels(arm):
        raise GlmInteractError(f"{arm.name} is a number with many values. If they are arms, write factor({arm.name}).")
    if scale is None:
        scale = "ratio" if overall.labels.link in ("log", "logit") else "response"
    choose("scale", scale, (*RATIO_SCALES, "response", "link"))
    names = _read_subgroups(data, subgroups, arm.name)

    def effects(model: Model, by: list[str]) -> Answer:
        query = Query([*by, arm.name], scale=scale, average="observed", setting=[arm.name])
        return ask(model, query, level)[0].contrast("reference", arm.name, "none", reference)

    first = effects(overall, [])
    tables, answers, notes = [_rows(first, "Overall", np.nan)], {_OVERALL: first}, list(overall.cautions)
    left, _, right = formula.partition("~")
    for name in names:
        group, arms = f"factor({_quoted(name)})", _quoted(arm.name)
        arms = f"factor({arms})" if arm.is_factor else arms
        with warnings.catch_warnings(action="ignore", category=DesignWarning):  # each row's reason says the same
            fit = glm(f"{left}~ {group} + {group}:{arms} + {right}", data, family, **options)
        answer = effects(read_model(fit, inference), [name])
        p_value, why = _test_of_interaction(answer, name)
        tables.append(_rows(answer, name, p_value))
        answers[name] = answer
        if why:
            notes.append(f"There is no test of interaction for {name}: {why}.")
        if not fit.converged:
            notes.append(f"In the model with {name}: {answer.model.notes[0]}")
        lost = answer.model.rows.n_dropped - overall.rows.n_dropped
        if lost:
            notes.append(f"Rows without a value of {name} are left out of its subgroups: {lost:,}.")
    descriptions = {part: gather([answer])[0][0] for part, answer in answers.items()}
    method = Method.shared({part: each.method for part, each in descriptions.items()}, "for {}")
    if any(each.method.covariance != method.covariance for each in descriptions.values()):
        method = replace(method, covariance=f"each model's own, which for {_OVERALL} is {method.covariance}")
    description = replace(descriptions[_OVERALL], method=method)
    return Subgroups(pd.concat(tables, ignore_index=True), description, notes)


def _read_subgroups(data: Any, subgroups: Any, treatment: str) -> list[str]:
    table = Table(data)
    given = subgroups if pd.api.types.is_list_like(subgroups) else [subgroups]
    names = list(dict.fromkeys(str(name) for name in given))
    if not names or treatment in names:
        raise GlmInteractError(f"subgroups must name one or more columns other than the treatment, {treatment}.")
    columns = {name: table.series(name) for name in names}
    constant = [name for name, column in columns.items() if column.nunique() < 2]
    if constant:
        raise GlmInteractError(f"{listing(constant)} cannot define subgroups, with fewer than two different values.")
    measured = [name for name, column in columns.items() if is_numeric(column) and column.nunique() > _MOST_CODES]
    if measured:
        raise GlmInteractError(
            f"{listing(measured)} cannot define subgroups, with more than {_MOST_CODES} different numbers. "
            "Make groups with pd.cut, or keep the number whole and use gi.johnson_neyman."
        )
    return names


def _quoted(name: str) -> str:
    """Write a column's name so that a formula can only read it as that."""
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def _test_of_interaction(effects: Answer, name: str) -> tuple[float, str]:
    """Test that the effects are the same in all subgroups. Without a test, say why."""
    try:
        table, _ = joint_tests([effects.contrast("reference", name)], by=[])
    except GlmInteractError:
        return np.nan, "fewer than two of its subgroups have an effect that can be estimated"
    return table["p_value"][0], table["reason"][0]


def _rows(effects: Answer, variable: str, p_interaction: float) -> pd.DataFrame:
    """Put the counts of both arms beside each effect."""
    assert effects.query
    *groups, arms = effects.description.axes
    levels, known = list(groups[0].levels) if groups else [""], list(arms.sources[0].levels)
    table = effects.table
    columns: dict[str, Any] = {
        "variable": variable,
        "level": pd.Series(levels, dtype=object).repeat(len(arms.levels)).to_numpy(),
        "comparison": table[effects.description.columns[-1]],
    }
    totals, events = tally(effects.model, effects.query, effects.query.by)
    for role, side in (("treated", 0), ("control", 1)):
        places = [known.index(pair[side]) for pair in arms.pairs]
        columns[f"n_{role}"] = totals[..., places].ravel()
        if events is not None:
            columns[f"events_{role}"] = events[..., places].ravel()
    columns |= {name: table[name] for name in _RESULTS}
    return pd.DataFrame(
        columns | {"p_interaction": p_interaction, "status": table["status"], "reason": table["reason"]}
    )
