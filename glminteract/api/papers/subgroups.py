"""`subgroups`: a treatment's effect in each subgroup, as a trial reports it."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.glm import glm
from glminteract.api.pool import pool
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.averages.rates import is_weighted_rate
from glminteract.effects.hypotheses.anova import term_tests
from glminteract.effects.hypotheses.joint import joint_tests
from glminteract.effects.query import RATIO_SCALES, Query, offset_for_risks, read_list
from glminteract.effects.subgroup_models import is_table_of_counts, judged_by, with_cells, with_subgroups
from glminteract.effects.tallies import tally
from glminteract.errors import DesignWarning, GlmInteractError, check_level, choose, is_number, listing
from glminteract.formula.values.frames import refuse_dask
from glminteract.formula.values.table import Table, is_numeric
from glminteract.models.adapters import as_model
from glminteract.models.model import Model
from glminteract.output.results.subgroups import subgroup_sheet
from glminteract.output.tables.sheets import Prose, Sheet, Shown
from glminteract.output.text.subgroups import Subgroup, describe_subgroups, explain_subgroups, subgroup_cautions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CODES = 12  # a number with more values than this is a measurement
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

    def __init__(self, overall: Answer, parts: Sequence[Subgroup]) -> None:
        self._overall, self._parts = overall, parts
        self._description = describe_subgroups(overall, parts)
        tables = [_rows(part.effects, part.variable, part.p_interaction) for part in parts]
        self.table = pd.concat([_rows(overall, "Overall", np.nan), *tables], ignore_index=True)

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
        from glminteract.output.plots.look import Look
        from glminteract.output.plots.subgroups import draw_subgroups

        return draw_subgroups(self.table, self._description, ax, Look(color, labels))

    def explain(self) -> Prose:
        """Put the effects into plain sentences, with each variable's test of interaction.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> gi.subgroups("released ~ colour", arrests, "colour", "employed", "binomial").explain()
        The probability of released = Yes is 1.15... times as high for colour = White as for Black ...
        """
        return explain_subgroups(self._overall, self._parts, self._description)

    def sheets(self) -> list[Sheet]:
        return [subgroup_sheet(self.table, self._description, subgroup_cautions(self._overall, self._parts))]


def subgroups(
    formula: str,
    data: Any,
    treatment: str,
    subgroups: str | Sequence[str],
    family: Any = "gaussian",
    *,
    fitter: Callable[[str, Any], Any] | None = None,
    scale: str | None = None,
    per: float = 1,
    reference: Any = None,
    level: float = 0.95,
    inference: str = "auto",
    **options: Any,
) -> Subgroups:
    """Estimate a treatment's effect overall and in each subgroup, with a test of interaction for each variable.

    For each subgroup variable, `formula` gains that variable and its product with `treatment`, and is fitted again.
    In a mixed model or GEE, the variable is also crossed with the treatment's products, such as ``arm:time``.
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
    per : float
        The amount of exposure that a difference of rates is for, such as 1000 person-years. An offset that is not
        a rate's exposure stays as each row has it.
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
    if not (is_number(per) and per > 0):
        raise GlmInteractError(f"per must be an amount of exposure above 0, such as 1000, not {per!r}.")
    if fitter is not None and (options or family != "gaussian"):
        raise GlmInteractError("fitter= makes the whole fit, so give it the family and any options of the model.")

    def model_of(formula: str, factors: Sequence[str] = ()) -> Model:
        if fitter is None:
            fits = [glm(formula, copy, family, **options) for copy in copies]
        else:
            fits = [fitter(formula, reduce(_as_factor, factors, copy)) for copy in copies]
        return as_model(pool(fits) if len(fits) > 1 else fits[0])

    overall = model_of(formula)
    arm = overall.design.variable(treatment).name
    if not overall.rows.has_levels(overall.design.variables[arm]):
        raise GlmInteractError(f"{arm} is a number with more than two values. If they are arms, write factor({arm}).")
    columns = _read_subgroups(copies[0], subgroups, arm)

    new, judge = [name for name in columns if name not in overall.design.variables], None
    if is_table_of_counts(overall, columns):
        with warnings.catch_warnings(action="ignore"):  # it is often saturated, and only its residuals are used
            judge = model_of(with_cells(formula, [*columns, arm]), new).fit

    def effects_in(model: Model, by: list[str]) -> Answer:
        if judge is not None:
            model = judged_by(judge, model)
        return _effects(model.under(inference), by, arm, scale, per, reference, level)

    first, parts = effects_in(overall, []), []
    for name, column in columns.items():
        with warnings.catch_warnings(action="ignore", category=DesignWarning):  # each row's reason says the same
            wider = with_subgroups(formula, overall, name, arm, column)
            try:
                model = model_of(wider, new)
            except np.linalg.LinAlgError as error:
                raise GlmInteractError(
                    f"The fitter failed on the model for {name}, {wider} ({error}). A subgroup may lack an arm or "
                    f"events. Merge some levels of {name}, or leave it out."
                ) from error
        effects = effects_in(model, [name])
        parts.append(Subgroup(name, effects, *_test_of_interaction(effects, name, arm)))
    return Subgroups(first, parts)


def _as_factor(data: Any, name: str) -> Any:
    """Give a column of pandas' own types the one that patsy reads as levels, without any that no row has."""
    if not isinstance(data, pd.DataFrame) or name not in data or isinstance(data[name].dtype, np.dtype):
        return data
    if isinstance(data[name].dtype, pd.CategoricalDtype):
        return data.assign(**{name: data[name].cat.remove_unused_categories()})
    return data.assign(**{name: data[name].astype(object).astype("category")})


def _read_copies(data: Any) -> list[Any]:
    """Tell a list of imputed copies from one table."""
    is_copies = isinstance(data, list | tuple) and len(data) > 0 and all(np.ndim(each) == 2 for each in data)
    return list(data) if is_copies else [data]


def _default_scale(model: Model) -> str:
    if model.outcomes.refusal or model.outcomes.levels:  # there is no one mean
        return "link"
    return "ratio" if model.labels.link in ("log", "logit") else "response"


def _offset(model: Model, per: float) -> float | str:
    if per == 1:
        return offset_for_risks(model)
    has_exposure = (model.sample is not None and model.sample.offset is not None) or is_weighted_rate(model)
    if not (model.labels.rate and has_exposure):
        raise GlmInteractError("per= is for rates, which need a log link and an exposure.")
    return math.log(per)


def _effects(
    model: Model, by: list[str], arm: str, scale: str | None, per: float, reference: Any, level: float
) -> Answer:
    """Compare each arm with the control, over each group's own rows."""
    chosen = _default_scale(model) if scale is None else scale
    choose("scale", chosen, (*RATIO_SCALES, "response", "link"))
    query = Query([*by, arm], scale=chosen, average="observed", offset=_offset(model, per), setting=[arm])
    (means,) = ask(model, query, level)
    if means.outcome_axes:
        raise GlmInteractError("This table has one effect for each subgroup, not one for each outcome. Use gi.compare.")
    effects = means.contrast("reference", arm, "none", reference)
    if scale is None and chosen == "link" and model.labels.base:
        return effects.described(base=model.labels.base)
    return effects


def _read_subgroups(data: Any, subgroups: Any, treatment: str) -> dict[str, pd.Series]:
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
            'If they are codes, as of centres, convert them with astype("category"). If they are measurements, make '
            "groups with pd.cut, or keep the number whole and use gi.johnson_neyman."
        )
    return columns


def _test_of_interaction(effects: Answer, name: str, arm: str) -> tuple[float, str]:
    """Test that the effects are the same in all subgroups. Also say why there is no test, or why it is another."""
    try:
        table, _ = joint_tests([effects.contrast("reference", name)], by=[])
    except GlmInteractError:
        return np.nan, "fewer than two of its subgroups have an effect that can be estimated"
    model, test = effects.model, table.iloc[0]
    if np.isnan(test["p_value"]) and effects.scale == "link" and model.likelihood_ratios:
        product = [term for term in model.design.terms if set(term.names) == {name, arm}]
        test = term_tests(model, product[:1], 2, None).table.iloc[0]
        if not np.isnan(test["p_value"]):
            return test["p_value"], "it is gi.anova's test of the product, since some effects have no standard error"
    return test["p_value"], test["reason"]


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
