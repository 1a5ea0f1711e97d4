"""`subgroups`: a treatment's effect in each subgroup, as a trial reports it."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.papers.refits import Refits, read_copies
from glminteract.effects.answer import Answer
from glminteract.effects.averages.rates import has_exposure
from glminteract.effects.query import RATIO_SCALES, offset_for_risks, read_list, read_query
from glminteract.effects.subgroups.assignment import Assignment, find_assignment
from glminteract.effects.subgroups.comparing import compare_arms, compare_subgroups
from glminteract.effects.subgroups.refitting import is_table_of_counts, judged_by, with_cells, with_subgroups
from glminteract.effects.subgroups.visits import Visits, choosing_rows, find_visits, is_once_in_units, over_visits
from glminteract.effects.tallies import row_notes, tally, tally_notes
from glminteract.errors import DesignWarning, GlmInteractError, check_level, choose, is_number, listing, spell
from glminteract.formula.values.frames import refuse_dask
from glminteract.formula.values.table import Table, is_numeric
from glminteract.models.model import Model
from glminteract.output.results.subgroups import subgroup_sheet
from glminteract.output.tables.sheets import Prose, Sheet, Shown
from glminteract.output.text import facts
from glminteract.output.text.subgroups import (
    Reading,
    Subgroup,
    average_notes,
    describe_subgroups,
    explain_subgroups,
    subgroup_cautions,
)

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

    def __init__(self, overall: Answer, parts: Sequence[Subgroup], reading: Reading) -> None:
        self._overall, self._parts, self._reading = overall, parts, reading
        self._description = describe_subgroups(overall, parts)
        tables = [_rows(part.effects, part.variable, part.p_interaction, reading) for part in parts]
        self.table = pd.concat([_rows(overall, "Overall", np.nan, reading), *tables], ignore_index=True)

    def exp(self, *, base: float | None = None) -> "Subgroups":
        """Turn effects on the link scale into ratios, such as the usual adjusted odds ratios. The tests stay the same.

        Parameters
        ----------
        base : float, optional
            As in `Estimates.exp`.

        Returns
        -------
        Subgroups

        Examples
        --------
        >>> logs = gi.subgroups("released ~ colour + checks", arrests, "colour", "employed", "binomial", scale="link")
        >>> logs.exp().table["scale"].tolist()
        ['odds ratio', 'odds ratio', 'odds ratio']
        """
        if self._description.base is not None:
            raise GlmInteractError('These effects are ratios already. For conditional ones, use scale="link" first.')
        if not self._overall.is_logarithm or self._reading.per != 1:
            raise GlmInteractError('exp() needs effects on the link scale, and these are not. Ask for scale="link".')
        parts = [replace(part, effects=part.effects.exp(base)) for part in self._parts]
        return Subgroups(self._overall.exp(base), parts, self._reading)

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

        look, reading = Look(color, labels), self._reading
        notes = average_notes(self._overall, self._parts, reading, look.relabel)
        notes += tally_notes(self._overall.model, is_one_visit=reading.is_one_visit)
        return draw_subgroups(self.table, self._description, reading, notes, ax, look)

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
        return explain_subgroups(self._overall, self._parts, self._description, self._reading)

    def sheets(self) -> list[Sheet]:
        averages = average_notes(self._overall, self._parts, self._reading)
        cautions = subgroup_cautions(self._overall, self._parts, self._reading)
        return [subgroup_sheet(self.table, self._description, self._reading, averages, cautions)]


def subgroups(
    formula: str,
    data: Any,
    treatment: str,
    subgroups: str | Sequence[str],
    family: Any = "gaussian",
    *,
    fitter: Callable[[str, Any], Any] | None = None,
    at: Any = None,
    scale: str | None = None,
    per: float = 1,
    reference: Any = None,
    level: float = 0.95,
    inference: str = "auto",
    **options: Any,
) -> Subgroups:
    """Estimate a treatment's effect overall and in each subgroup, with a test of interaction for each variable.

    For each subgroup variable, `formula` gains that variable and its product with `treatment`, and is fitted again.
    The effect is that of `compare` with ``average="observed"``: each subgroup's rows, treated against untreated.

    Repeated measures are those of a mixed model, a GEE or ``cluster=``. There the variable is also crossed with the
    treatment's products, such as ``arm:visit``, and all subgroups are averaged over the same visits with the same
    weights. So a subgroup that drops out sooner does not seem to respond differently. Where the treatment starts at
    some time, as in a panel or a stepped wedge, each subgroup also gets its own effects of the periods and units.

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
        ``lambda formula, data: smf.phreg(formula, data, status="died").fit()``. It stands in for `glm`, and must take
        every column from the data that it is given, which lack the rows without a subgroup.
    at : dict, optional
        Values of the formula's other variables, such as ``{"visit": "week 12"}``. Several are averaged equally. The
        counts are then of those rows, and each subgroup gets its own product of the treatment with those variables,
        if the formula has one.
    scale : {"ratio", "odds_ratio", "response", "link"}, optional
        The scale of the effects, and of the tests of interaction. The default is ``"ratio"`` under a log or logit
        link or for ``log(y)``, and otherwise ``"response"``: a difference. A Cox or ordinal model gives its own ratios.
        ``"odds_ratio"`` is marginal; for conditional odds ratios, use ``"link"`` and `Subgroups.exp`.
    per : float
        What a difference is for: 1000 person-years for rates, say, or 100 patients for risks in percentage points.
        `Subgroups.explain` still speaks of probabilities. An offset that is not a rate's exposure stays as each
        row has it.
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
    level, copies = check_level(level), read_copies(data)
    if not (is_number(per) and per > 0):
        raise GlmInteractError(
            f"per must be a number of patients or an amount of exposure above 0, such as 100, not {per!r}."
        )
    refits = Refits(copies, family, fitter, options)
    overall = refits.model(formula)
    arm = overall.design.variable(treatment).name
    if not overall.rows.has_levels(overall.design.variables[arm]):
        raise GlmInteractError(f"{arm} is a number with more than two values. If they are arms, write factor({arm}).")
    columns = _read_subgroups(copies[0], subgroups, arm)
    given = read_query(overall.rows, [], at=at).at
    if taken := [name for name in given if name in (arm, *columns)]:
        raise GlmInteractError(f"at= cannot set {listing(taken)}: the table compares the arms within all subgroups.")
    chosen = _default_scale(overall) if scale is None else scale
    choose("scale", chosen, (*RATIO_SCALES, "response", "link"))
    is_per_exposure = per != 1 and has_exposure(overall)
    offset = math.log(per) if is_per_exposure else offset_for_risks(overall)

    new, judge = [name for name in columns if name not in overall.design.variables], None
    if is_table_of_counts(overall, columns):
        with warnings.catch_warnings(action="ignore"):  # it is often saturated, and only its residuals are used
            judge = refits.model(with_cells(formula, [*columns, arm]), new).fit

    def effects_in(model: Model, by: list[str], visits: Visits) -> Answer:
        if judge is not None:
            model = judged_by(judge, model)
        query = read_query(model.rows, [*by, arm], at=at, scale=chosen, average="observed", offset=offset)
        query = over_visits(model, replace(query, setting=[arm]), visits)
        effects = compare_arms(model.under(inference), query, reference, level)
        if scale is None and chosen == "link" and model.labels.base:
            return effects.described(base=model.labels.base)
        return effects

    def wider_model(name: str, wider: str, assignment: Assignment) -> Model:
        pairs = [*assignment.large.names, name] if assignment.large else []
        with warnings.catch_warnings(action="ignore", category=DesignWarning):  # each row's reason says the same
            try:
                return refits.model(wider, [name] if name in new else [], pairs)
            except np.linalg.LinAlgError as error:
                raise GlmInteractError(
                    f"The fitter failed on the model for {name} ({error}). {_likely_cause(overall, name)}. "
                    f"Merge some levels of {name}, or leave it out."
                ) from error

    schedule = find_visits(overall, arm, chosen)
    first, parts = effects_in(overall, [], schedule), []
    reading = _reading(first, given, 1 if is_per_exposure else per)
    for name, column in columns.items():
        assignment = find_assignment(overall, arm, name, can_absorb=fitter is None)
        wider = with_subgroups(formula, overall, name, arm, column, [*schedule.names, *given], assignment)
        model = wider_model(name, wider, assignment)
        # Irregular times are told by the subgroups' own rows, and then need their products too.
        visits = find_visits(model, arm, chosen, name)
        timed = with_subgroups(formula, overall, name, arm, column, [*visits.names, *given], assignment)
        effects = effects_in(model if timed == wider else wider_model(name, timed, assignment), [name], visits)
        n_lacking = 0 if fitter is None else len(overall.rows) - len(effects.model.rows)
        parts.append(Subgroup(name, effects, *compare_subgroups(effects, name, reference), assignment, n_lacking))
    return Subgroups(first, parts, reading)


def _likely_cause(overall: Model, name: str) -> str:
    """Say why another library may have failed to fit the model for some subgroups."""
    if overall.sample is not None:
        has_events = pd.Series(overall.sample.y != 0).groupby(overall.rows.align(name, name).to_numpy()).any()
        if not has_events.all():
            return f"There are no events where {name} = {listing(map(spell, has_events.index[~has_events]), most=6)}"
    return "A subgroup may lack an arm or events, or be confounded with another term"


def _reading(overall: Answer, at: Mapping[str, Any], per: float) -> Reading:
    """Find which rows are counted, and check that effects `per` some patients are differences of risks."""
    model, description = overall.model, facts.completed(overall.description, [overall])
    is_risk = model.labels.is_probability or description.is_risk
    is_difference = overall.scale == "response" or (overall.scale == "link" and model.labels.has_one_scale)
    if per != 1 and not (is_risk and is_difference):
        raise GlmInteractError(
            "per= is for rates, which need a log link and an exposure, and for risk differences, which need "
            'scale="response".'
        )
    choosing = choosing_rows(model, at)
    is_one_visit = is_once_in_units(model, {name: at[name] for name in choosing})
    counted = "rows" if row_notes(model) and not is_one_visit else "n"
    return Reading(list(at), choosing, is_one_visit, counted, per)


def _default_scale(model: Model) -> str:
    if model.outcomes.refusal or model.outcomes.levels:  # there is no one mean
        return "link"
    labels = model.labels
    is_logged = labels.unlogged is not None and labels.unlogged == labels.original
    return "ratio" if is_logged or labels.link in ("log", "logit") else "response"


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


def _rows(effects: Answer, variable: str, p_interaction: float, reading: Reading) -> pd.DataFrame:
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
    at = {name: effects.query.at[name] for name in reading.choosing}
    totals = tally(effects.model, replace(effects.query, at=at), effects.query.by, reading.choosing)
    for role, side in (("treated", 0), ("control", 1)):
        places = [known.index(pair[side]) for pair in arms.pairs]
        columns |= {f"{kind}_{role}": sums[..., places].ravel() for kind, sums in totals.items()}
    columns |= {name: table[name] for name in _RESULTS}
    columns |= {name: reading.per * table[name] for name in ("estimate", "std_error", "conf_low", "conf_high")}
    return pd.DataFrame(
        columns | {"p_interaction": p_interaction, "status": table["status"], "reason": table["reason"]}
    )
