"""`subgroups`: a treatment's effect in each subgroup, as a trial reports it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.glm import glm
from glminteract.api.options import read_model
from glminteract.api.pool import pool
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.description import Description, Method
from glminteract.effects.hypotheses.joint import joint_tests
from glminteract.effects.query import RATIO_SCALES, Query, read_list
from glminteract.effects.tallies import tally, tally_notes
from glminteract.errors import DesignWarning, GlmInteractError, check_level, choose, listing
from glminteract.formula.table import Table, is_numeric
from glminteract.formula.values.frames import refuse_dask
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
        ``events_treated``, ``n_control`` and ``events_control``, and for a rate the exposures ``at_risk_treated`` and
        ``at_risk_control``; the ``estimate`` with its ``scale``, error, interval and ``p_value``;
        its variable's ``p_interaction``; and its ``status`` and ``reason``.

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
    fitter: Callable[[str, Any], Any] | None = None,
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
        As in `glm`. `data` may also be a list of imputed copies, whose fits are pooled.
    treatment : str
        A factor, or a number with two values.
    subgroups : str or list of str
        Columns of the data: factors, or numbers that are codes.
    fitter : callable, optional
        For another kind of model: a function of a formula and the data that returns a fit, such as
        ``lambda formula, data: smf.phreg(formula, data, status="died").fit()``. It stands in for `glm`.
    scale : {"ratio", "odds_ratio", "response", "link"}, optional
        The scale of the effects, and of the tests of interaction. The default is ``"ratio"`` under a log or logit
        link, and otherwise ``"response"``: a difference. A Cox or ordinal model gives its own ratios.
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
    refuse_dask(data)
    level, copies = check_level(level), _read_copies(data)
    if fitter is None:
        fitter = partial(_fit_glm, family, options)
    elif options or family != "gaussian":
        raise GlmInteractError("fitter= makes the whole fit, so give it the family and any options of the model.")

    def model_of(formula: str) -> Model:
        fits = [fitter(formula, copy) for copy in copies]
        return read_model(pool(fits) if len(fits) > 1 else fits[0], inference)

    overall = model_of(formula)
    arm = overall.design.variable(treatment).name
    if not overall.rows.has_levels(overall.design.variables[arm]):
        raise GlmInteractError(f"{arm} is a number with more than two values. If they are arms, write factor({arm}).")
    names = _read_subgroups(copies[0], subgroups, arm)
    first = _effects(overall, [], arm, scale, reference, level)
    tables, answers = [_rows(first, "Overall", np.nan)], {_OVERALL: first}
    notes = [*tally_notes(overall), *overall.cautions]
    for name in names:
        with warnings.catch_warnings(action="ignore", category=DesignWarning):  # each row's reason says the same
            model = model_of(_with_subgroups(formula, overall, name, arm))
        answers[name] = _effects(model, [name], arm, scale, reference, level)
        p_value, why = _test_of_interaction(answers[name], name)
        tables.append(_rows(answers[name], name, p_value))
        if why:
            notes.append(f"There is no test of interaction for {name}: {why}.")
        lost = model.rows.n_dropped - overall.rows.n_dropped
        if lost:
            notes.append(f"Rows without a value of {name} are left out of its subgroups: {lost:,}.")
    method = Method.of_parts({part: answer.method for part, answer in answers.items()})
    if any(answer.method.covariance != method.covariance for answer in answers.values()):
        method = replace(method, covariance=f"each model's own, which for {_OVERALL} is {method.covariance}")
    description = replace(first.description, method=method)
    return Subgroups(pd.concat(tables, ignore_index=True), description, notes)


def _fit_glm(family: Any, options: Mapping[str, Any], formula: str, data: Any) -> Any:
    return glm(formula, data, family, **options)


def _read_copies(data: Any) -> list[Any]:
    """Tell a list of imputed copies from one table."""
    is_copies = isinstance(data, list | tuple) and len(data) > 0 and all(np.ndim(each) == 2 for each in data)
    return list(data) if is_copies else [data]


def _default_scale(model: Model) -> str:
    if model.outcomes.refusal or model.outcomes.levels:  # there is no one mean
        return "link"
    return "ratio" if model.labels.link in ("log", "logit") else "response"


def _effects(model: Model, by: list[str], arm: str, scale: str | None, reference: Any, level: float) -> Answer:
    """Compare each arm with the control, over each group's own rows."""
    chosen = _default_scale(model) if scale is None else scale
    choose("scale", chosen, (*RATIO_SCALES, "response", "link"))
    (means,) = ask(model, Query([*by, arm], scale=chosen, average="observed", setting=[arm]), level)
    if means.outcome_axes:
        raise GlmInteractError("This table has one effect for each subgroup, not one for each outcome. Use gi.compare.")
    effects = means.contrast("reference", arm, "none", reference)
    if scale is None and chosen == "link" and model.labels.base:
        return effects.described(base=model.labels.base)
    return effects


def _with_subgroups(formula: str, overall: Model, name: str, arm: str) -> str:
    """Add a variable and its product with the treatment, in words that patsy and formulaic read as we do."""
    left, _, right = formula.partition("~")
    group = _spelling(overall, name)
    for term in overall.design.listed_terms:
        if term.names == (name,) and term.numbers and term.label != group and not overall.design.absorbed:
            right += f" - {term.label}"  # the factor spans it, and other libraries fail on repeated columns
    return f"{left}~ {group} + {group}:{_spelling(overall, arm)} + {right}"


def _spelling(model: Model, name: str) -> str:
    """Write a variable as a factor: in the formula's own way if it has one, since another would repeat columns."""
    variable = model.design.variables.get(name)
    if variable is not None and model.rows.has_levels(variable):
        for term in model.design.listed_terms:
            if term.names == (name,) and (term.factors or not variable.is_factor):
                return term.label
    return f"C(Q({name!r}))"


def _read_subgroups(data: Any, subgroups: Any, treatment: str) -> list[str]:
    table = Table(data)
    names = list(dict.fromkeys(str(name) for name in read_list(subgroups)))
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
    totals = tally(effects.model, effects.query, effects.query.by)
    for role, side in (("treated", 0), ("control", 1)):
        places = [known.index(pair[side]) for pair in arms.pairs]
        columns |= {f"{kind}_{role}": sums[..., places].ravel() for kind, sums in totals.items()}
    columns |= {name: table[name] for name in _RESULTS}
    return pd.DataFrame(
        columns | {"p_interaction": p_interaction, "status": table["status"], "reason": table["reason"]}
    )
