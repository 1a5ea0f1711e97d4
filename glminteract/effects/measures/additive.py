"""Additive interaction in a multiplicative model: RERI, attributable proportion and synergy index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special
from statsmodels.genmod.families import links

from glminteract.arrays import Array, Matrix
from glminteract.diagnostics.estimability import NOT_ESTIMABLE
from glminteract.effects.answer import Answer
from glminteract.effects.asking import ask
from glminteract.effects.contrasts import contrast_axis
from glminteract.effects.description import Axis
from glminteract.effects.mapping import mapped
from glminteract.effects.query import offset_for_risks, read_query, read_references, values_of
from glminteract.errors import GlmInteractError, listing, spell_cell
from glminteract.fitting.links import Link
from glminteract.formula.values.levels import find_level
from glminteract.inference.functions import WorkingScale
from glminteract.models.model import Model
from glminteract.models.pooled.rows import PooledFunctions

MEASURES = ("reri", "attributable_proportion", "synergy_index")
NULL_VALUES = "No additive interaction gives 0 for reri and attributable_proportion, and 1 for synergy_index."

# Each measure's numerator and denominator, as weights on R00, R10, R01 and R11.
_FRACTIONS = np.array(
    [
        [[1, -1, -1, 1], [1, 0, 0, 0]],
        [[1, -1, -1, 1], [0, 0, 0, 1]],
        [[-1, 0, 0, 1], [-2, 1, 1, 0]],
    ]
).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class _Measures:
    """The `Map` from log ratios to the three measures."""

    picks: Array  # the rows of R10, R01 and R11, for each comparison

    def __call__(self, log_ratios: Array) -> tuple[Array, Matrix]:
        picks, log_ratios = _in_batch(self.picks, log_ratios), log_ratios.ravel()
        r10, r01, r11 = np.exp(log_ratios[picks])
        reri, excess = r11 - r10 - r01 + 1, r10 + r01 - 2
        proportion, index = reri / r11, (r11 - 1) / excess
        # By measure, by the log of each ratio, and by comparison.
        gradient = np.array(
            [
                [-r10, -r01, r11],
                [-r10 / r11, -r01 / r11, 1 - proportion],
                [-index * r10 / excess, -index * r01 / excess, r11 / excess],
            ]
        )
        gradient = np.where(np.isfinite(log_ratios[picks]), gradient, np.nan)  # a ratio at its limit is still used
        return np.column_stack([reri, proportion, index]).ravel(), _as_matrix(gradient, picks, len(log_ratios))


@dataclass(frozen=True, eq=False)
class _Fractions:
    """The `Map` to the measures' numerators and denominators, of risks that are scaled to sum to 1."""

    picks: Array

    def __call__(self, log_ratios: Array) -> tuple[Array, Matrix]:
        picks, log_ratios = _in_batch(self.picks, log_ratios), log_ratios.ravel()
        shares = special.softmax(np.insert(log_ratios[picks], 0, 0, axis=0), axis=0)
        values = _FRACTIONS @ shares
        gradient = (_FRACTIONS[:, 1:, None] - values[:, None, :]) * shares[1:]
        return values.T.ravel(), _as_matrix(gradient, picks, len(log_ratios))


def _in_batch(picks: Array, log_ratios: Array) -> Array:
    """Repeat the picks for each vector of a batch, as places in all of it."""
    starts = np.arange(0, log_ratios.size, log_ratios.shape[-1])
    return (picks[:, None, :] + starts[:, None]).reshape(3, -1)


def _as_matrix(gradient: Array, picks: Array, n_ratios: int) -> Matrix:
    """Lay out a gradient by result, by ratio and by comparison, with each comparison's results in adjacent rows."""
    n_results, _, count = gradient.shape
    rows, columns = np.broadcast_arrays(np.arange(n_results)[:, None, None] + n_results * np.arange(count), picks)
    return sparse.csr_array((gradient.ravel(), (rows.ravel(), columns.ravel())), (n_results * count, n_ratios))


def log_risks(
    model: Model,
    names: Sequence[str],
    *,
    at: Any,
    reference: Any,
    average: str | None,
    weights: Any,
    level: float,
) -> Answer:
    """Return the log risk in each cell, whose last two variables are the exposures: the model's own, or averaged.

    Each exposure's reference level comes first.
    """
    rows, labels, exposures = model.rows, model.labels, names[-2:]
    if model.is_many:
        raise GlmInteractError("Additive interaction is for one response. For many, use gi.interaction.")
    scale, offset = "ratio", offset_for_risks(model)
    if average is None:
        scale, average, offset = "link", "balanced", 0
        if labels.exponential is None or labels.link == "identity":
            raise GlmInteractError(
                f"Additive interaction needs a log or logit link, not {labels.link}. "
                'Pass average= to work from averaged risks, or use gi.interaction(fit, a, b, scale="response").'
            )
    query = read_query(rows, names, at=at, scale=scale, average=average, offset=offset, weights=weights)
    for name in exposures:
        if not (rows.has_levels(rows.design.variables[name]) or name in query.at):
            raise GlmInteractError(
                f"{name} is a number. Give its unexposed and exposed values, as in at={{{name!r}: [0, 1]}}."
            )
    if average == "observed" and len(names) == len(exposures):  # both are set, so the one group has all rows
        query = replace(query, average="counterfactual")
    ordered = dict(query.at)
    for name, first in read_references(rows, query, exposures, reference).items():
        values = values_of(rows, query, name)
        place = find_level(rows.design.variables[name].shown(values), first, f"level of {name}")
        ordered[name] = np.append(values[place], np.delete(values, place))
    return ask(model, replace(query, at=ordered, setting=exposures), level)[0]


def additive_measures(logs: Answer) -> Answer:
    """Turn log risks, whose last two axes are the exposures, into the measures of their additive interaction."""
    *groups, first, second = logs.description.axes
    ratios = logs.contrast("reference", [first.name, second.name])
    # Number each cell by the row of its ratio to its group's first cell.
    n_cells = len(first.levels) * len(second.levels)
    numbers = np.insert(np.arange(len(ratios.functions)).reshape(-1, n_cells - 1), 0, -1, axis=1)
    cells = numbers.reshape(-1, len(first.levels), len(second.levels))
    picks = np.stack(np.broadcast_arrays(cells[:, 1:, :1], cells[:, :1, 1:], cells[:, 1:, 1:])).reshape(3, -1)
    why_undefined = "the separate effects sum to zero, so the index is undefined"
    functions = mapped(logs.model, ratios.functions, _Measures(picks), why_undefined)
    is_index = np.tile([False, False, True], picks.shape[1])
    working = WorkingScale(Link(links.Log()), (0, np.inf), is_index)
    functions = replace(functions, working=working, n_measures=len(MEASURES))
    if not isinstance(functions, PooledFunctions):  # a mean of the copies' measures is no such fraction
        functions = replace(functions, fractions=mapped(logs.model, ratios.functions, _Fractions(picks), why_undefined))

    notes = [*logs.description.notes, NULL_VALUES]
    if logs.scale == "link" and logs.model.labels.link == "logit":
        note = "Odds ratios stand in for risk ratios, which holds only if the outcome is rare."
        if not logs.model.outcomes.refusal:
            note += ' Except in a case-control study, average="counterfactual" works from the risks themselves.'
        notes.append(note)
    if not any({first.name, second.name} <= set(term.names) for term in logs.model.design.terms):
        notes.append(
            f"The model has no product of {first.name} and {second.name}, so these measures only restate their "
            f"separate effects. To let the data show their joint effect, fit {first.name} * {second.name}."
        )
    has_reri = functions.base_status[:: len(MEASURES)] != NOT_ESTIMABLE  # or no reference would help
    separate = ratios.evaluated.estimate[picks[:2, has_reri], 0]
    protective = [axis.name for axis, own in zip((first, second), separate, strict=True) if (own < 0).any()]
    if protective:
        references = spell_cell({axis.name: axis.levels[0] for axis in (first, second)})
        notes.append(
            f"For {listing(protective)}, a ratio to the reference ({references}) is estimated below 1, which makes "
            "these measures hard to read: a synergy index above 1 may then go with a negative RERI. Give the cell of "
            "lowest risk as reference=."
        )
    exposures = [contrast_axis([axis], "reference")[0] for axis in (first, second)]
    axes = [*groups, *exposures, Axis("measure", MEASURES)]
    geometric_over = ratios.described(base=logs.model.labels.base).geometric_over
    measures = replace(logs, functions=functions, before=ratios).described(geometric_over=geometric_over)
    return measures.described(quantity="additive", axes=axes, scales=["response"], base=None, notes=notes)
