"""`effect_modification`: the table that Knol and VanderWeele (2012) ask a paper to give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.api.options import read_model
from glminteract.effects.answer import Answer
from glminteract.effects.description import Description, Method
from glminteract.effects.measures.additive import additive_measures, log_risks
from glminteract.effects.query import read_names, takes_levels
from glminteract.effects.tallies import tally, tally_notes
from glminteract.errors import GlmInteractError, check_level
from glminteract.output.results.modification import modification_sheets
from glminteract.output.tables.sheets import Prose, Sheet, Shown
from glminteract.output.text import facts
from glminteract.output.text.sentences import explain_modification

_RESULTS = ["scale", "estimate", "std_error", "conf_low", "conf_high", "p_value", "status", "reason"]
_COUNTS = {"events": "cases", "n": "total", "at_risk": "at_risk"}
_PARTS = ("the cells", "the exposure's ratios", "the modifier's ratios", "the ratio of ratios", "the additive measures")


class EffectModification(Shown):
    """The result of `effect_modification`.

    Attributes
    ----------
    table : DataFrame
        A row for each ``measure``, ``exposure`` and ``modifier``. The measures are ``joint``, the ratio of a cell to
        the reference cell, with its ``cases``, its ``total`` and a rate's exposure ``at_risk``; ``within_modifier``
        and ``within_exposure``, the ratios within strata;
        ``multiplicative``, the ratio of ratios; and ``reri``, ``attributable_proportion`` and
        ``synergy_index``. Each has its estimate, interval, p-value and status.

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * employed + checks", arrests, family="binomial")
    >>> gi.effect_modification(fit, "colour", "employed").table["cases"].head(4).tolist()
    [229.0, 537.0, 726.0, 2842.0]
    """

    def __init__(
        self, table: pd.DataFrame, description: Description, notes: Sequence[str], interactions: Sequence[Answer]
    ) -> None:
        self.table, self._description, self._notes, self._interactions = table, description, notes, interactions

    def explain(self) -> Prose:
        """Put into plain sentences the exposure's ratio in each stratum, and its interaction on both scales.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> fit = gi.glm("released ~ colour * employed + checks", arrests, family="binomial")
        >>> gi.effect_modification(fit, "colour", "employed").explain()
        With employed = No, the odds of released = Yes are 1.59 times as high for colour = White ...
        """
        return explain_modification(self._interactions, self._description, self._notes)

    def sheets(self) -> list[Sheet]:
        return modification_sheets(self.table, self._description, self._notes)


def effect_modification(
    fit: Any,
    exposure: str,
    modifier: str,
    *,
    reference: Any = None,
    at: Any = None,
    average: str | None = None,
    weights: Any = None,
    level: float = 0.95,
    inference: str = "auto",
    df: float | None = None,
    cov: Any = None,
) -> EffectModification:
    """Tabulate an exposure's effect by a modifier, on the multiplicative and the additive scale.

    The table has the cases and totals, each cell's ratio against the first level of both variables, the ratios
    within strata, the ratio of ratios, and RERI.

    Parameters
    ----------
    fit
        A result with a log or logit link, or of a Cox model; with `average`, under any link.
    exposure, modifier : str
        Factors or two-valued numbers, or any number with its values in `at`.
    reference : optional
        ``{variable: level}``, or a level that only one of the two has, to stand in place of the first.
    average : {"balanced", "observed", "counterfactual"}, optional
        As in `additive_interaction`: give ratios of averaged risks, in place of the model's own ratios. Every
        cell is compared with one reference, so ``"observed"`` is over all rows, as ``"counterfactual"`` is.
    at, weights, level, inference, df, cov
        As in `means`.

    Returns
    -------
    EffectModification

    Examples
    --------
    >>> fit = gi.glm("released ~ colour * employed + checks", arrests, family="binomial")
    >>> table = gi.effect_modification(fit, "colour", "employed").table
    >>> table.loc[table["measure"] == "within_modifier", ["exposure", "modifier", "estimate"]].round(2)
            exposure modifier  estimate
    4  White / Black       No      1.59
    5  White / Black      Yes      1.68
    """
    model = read_model(fit, inference, df, cov)
    names = read_names(model.rows, [modifier, exposure], "effect_modification")
    logs = log_risks(
        model, names, at=at, reference=reference, average=average, weights=weights, level=check_level(level)
    )
    if logs.outcome_axes:
        raise GlmInteractError("This table is for one outcome. Use gi.compare and gi.additive_interaction.")
    assert logs.query
    ratios = logs if logs.description.base else logs.exp(None)
    strata, exposures = ratios.description.axes
    within = ratios.contrast("reference", exposures.name, "none")
    answers = {
        "joint": ratios.contrast("reference", names, "none"),
        "within_modifier": within,
        "within_exposure": ratios.contrast("reference", strata.name, "none"),
        "multiplicative": within.contrast("reference", strata.name, "none"),
        "additive": additive_measures(logs),
    }

    joint = answers["joint"].table
    first_cell = {"scale": joint["scale"][0], "estimate": 1.0, "status": "fixed", "reason": "the reference cell"}
    cells = pd.concat([pd.DataFrame([first_cell]), joint[_RESULTS]], ignore_index=True)[_RESULTS]
    keys = pd.MultiIndex.from_product([strata.levels, exposures.levels], names=["modifier", "exposure"])
    cells = pd.concat([keys.to_frame(index=False).astype(object), cells], axis=1).assign(measure="joint")
    counts: dict[str, Any] = {"cases": np.nan, "total": np.nan}
    rows, notes = model.rows, []
    if len(rows) and all(takes_levels(rows, logs.query, name) for name in names):
        counts |= {_COUNTS[kind]: sums.ravel() for kind, sums in tally(model, logs.query, names).items()}
        notes = tally_notes(model)
    tables = [cells.assign(**counts)]
    tables += [_keyed(answer, names, measure) for measure, answer in answers.items() if measure != "joint"]
    table = pd.concat(tables, ignore_index=True)[["measure", "exposure", "modifier", *counts, *_RESULTS]]

    notes += [note for answer in answers.values() for note in answer.description.notes]
    notes += facts.cautions([answers["joint"]])
    method = Method.of_parts({part: answer.method for part, answer in zip(_PARTS, answers.values(), strict=True)})
    description = facts.completed(replace(answers["joint"].description, method=method), [answers["joint"]])
    description = replace(description, marginal_scale="")  # this table has no scale=
    interactions = [answers["multiplicative"], answers["additive"]]
    return EffectModification(table, description, list(dict.fromkeys(notes)), interactions)


def _keyed(answer: Answer, names: Sequence[str], measure: str) -> pd.DataFrame:
    """Return an answer's rows under the table's own key columns."""
    axes, table = [axis.name for axis in answer.description.axes], answer.table
    columns = [answer.description.columns[axes.index(name)] for name in names]
    modifier, exposure = (table[column].astype(object) for column in columns)
    return table[_RESULTS].assign(
        measure=table["measure"] if measure == "additive" else measure, exposure=exposure, modifier=modifier
    )
