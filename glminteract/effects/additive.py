"""Additive interaction in a multiplicative model: RERI, attributable proportion and synergy index."""

from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.genmod.families import links

from glminteract.effects.averaging import Quantities
from glminteract.effects.contrasts import contrast_axis, within_others
from glminteract.effects.description import Axis
from glminteract.effects.estimates import Estimates
from glminteract.effects.evaluation import Rows, anywhere
from glminteract.effects.grid import read_names
from glminteract.effects.marginal import At, Names, estimate
from glminteract.effects.models import read_fit
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.fitting.links import Link
from glminteract.models.model import NOT_ESTIMABLE, SEPARATED

MEASURES = ("reri", "attributable_proportion", "synergy_index")


def additive_interaction(
    fit: Any,
    a: str,
    b: str,
    *,
    by: Names = None,
    at: At = None,
    level: float = 0.95,
    df: float | None = None,
    cov: Any = None,
) -> Estimates:
    """Measure how far the joint effect of two exposures exceeds the sum of their separate effects.

    With risk ratios R10, R01 and R11 against the first level of both: the relative excess risk due to
    interaction is RERI = R11 - R10 - R01 + 1; the attributable proportion is RERI / R11; and the synergy index
    is (R11 - 1) / (R10 + R01 - 2). No additive interaction gives 0, 0 and 1.

    Parameters
    ----------
    fit
        A result with a log or logit link.
    a, b : str
        Factors or two-valued numbers, or any number with its values in `at`. Each level is set against the first.
    by, at, level, df, cov
        As in `means`. Other variables are averaged on the link scale.

    Returns
    -------
    Estimates
        With a ``measure`` column, and delta-method errors. The synergy index's interval and its test against 1
        are made on the log scale.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> table = gi.additive_interaction(fit, "wool", "tension").table
    >>> table.loc[table["measure"] == "reri", "estimate"].round(3).tolist()
    [0.474, 0.237]
    """
    model = read_fit(fit, df, cov)
    link = model.family.link.name
    if link not in ("log", "logit"):
        raise GlmInteractError(
            f"Additive interaction needs a log or logit link, not {link}. "
            'Use gi.interaction(fit, a, b, scale="response").'
        )
    names = read_names(model, [*read_names(model, by, "by"), a, b], "additive_interaction")
    means = estimate(model, names, (), at, "link", "balanced", 0, level)
    for name in names[-2:]:
        variable = model.design.variables[name]
        if not (variable.is_factor or variable.is_binary or name in (at or {})):
            raise GlmInteractError(
                f"{name} is a number. Give its unexposed and exposed values, as in at={{{name!r}: [0, 1]}}."
            )
    *groups, first, second = means._description.axes
    exposures = [contrast_axis([axis], "reference")[0] for axis in (first, second)]
    shape = [len(axis.levels) for axis in means._description.axes]
    # The log ratio of every cell to its group's first.
    _, weights = contrast_axis([first, second], "reference")
    ratios = Rows(
        model, means._quantities[0], within_others(weights, shape, [len(groups), len(groups) + 1]), means._locate
    )
    cells = np.insert(np.arange(len(ratios)).reshape(-1, weights.shape[0]), 0, -1, axis=1).reshape(-1, *shape[-2:])
    # Axes: the ratio (10, 01, 11), then the rows.
    picks = np.stack(np.broadcast_arrays(cells[:, 1:, :1], cells[:, :1, 1:], cells[:, 1:, 1:])).reshape(3, -1)
    status = ratios.evaluated.status[picks, 0]
    with np.errstate(all="ignore"):
        r10, r01, r11 = r = np.exp(ratios.evaluated.estimate[picks, 0])
        reri, excess = r11 - r10 - r01 + 1, r10 + r01 - 2
        values = np.stack([reri, reri / r11, (r11 - 1) / excess], axis=1)
        gradients = np.array(
            [
                [-r10, -r01, r11],
                [-r10 / r11, -r01 / r11, 1 - values[:, 1]],
                np.array([-values[:, 2] * r10, -values[:, 2] * r01, r11]) / excess,
            ]
        )
    jacobian = np.einsum("mkr,krp->rmp", np.nan_to_num(gradients, nan=0, posinf=0, neginf=0), ratios.jacobian()[picks])
    verdicts = np.repeat(np.where(status >= SEPARATED, status, 0).max(axis=0), 3)
    causes = np.repeat(ratios.evaluated.reason[picks[status.argmax(axis=0), np.arange(picks.shape[1])], 0], 3)
    undefined = (verdicts == 0) & ~np.isfinite(values.ravel())
    verdicts[undefined], causes[undefined] = (
        NOT_ESTIMABLE,
        "the separate effects sum to zero, so the index is undefined",
    )
    is_index = np.tile([False, False, True], len(values))
    reasons = {int(row): causes[row] for row in np.flatnonzero(verdicts)}
    quantities = Quantities(
        "response",
        False,
        values.ravel(),
        jacobian.reshape(values.size, -1),
        verdicts,
        0.0,
        reasons,
        Link(links.Log()),
        is_index,
    )

    axes = [*groups, *exposures, Axis("measure", MEASURES)]
    notes = [
        "No additive interaction gives 0 for reri and attributable_proportion, and 1 for synergy_index, "
        "whose interval and test are on the log scale."
    ]
    if link == "logit":
        notes.append("Odds ratios stand in for risk ratios, which holds only if the outcome is rare.")
    protective = [axis.name for axis, ratio in zip((first, second), r, strict=False) if (ratio < 1).any()]
    if protective:
        references = listing(f"{axis.name} = {spell(axis.levels[0])}" for axis in (first, second))
        notes.append(
            f"{listing(protective)} {'are' if protective[1:] else 'is'} protective against the reference "
            f"({references}), which makes these measures hard to read, and leaves a negative synergy index "
            "without an interval. Order the levels so that the lowest risk comes first."
        )
    return Estimates(
        model,
        [quantities],
        anywhere,
        replace(means._description, quantity="additive", axes=axes, scales=["response"], notes=notes),
    )
