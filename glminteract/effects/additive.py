"""Additive interaction in a multiplicative model: RERI, attributable proportion and synergy index."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from statsmodels.genmod.families import links

from glminteract.arrays import Array, Matrix
from glminteract.effects.answer import Answer
from glminteract.effects.contrasts import contrast_axis
from glminteract.effects.description import Axis
from glminteract.effects.mapping import mapped
from glminteract.errors import listing, spell
from glminteract.fitting.links import Link
from glminteract.inference.functions import WorkingScale

MEASURES = ("reri", "attributable_proportion", "synergy_index")


@dataclass(frozen=True, eq=False)
class _Measures:
    """The `Map` from log ratios to the three measures."""

    picks: Array  # the rows of R10, R01 and R11, for each comparison

    def __call__(self, log_ratios: Array) -> tuple[Array, Matrix]:
        r10, r01, r11 = np.exp(log_ratios[self.picks])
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
        gradient = np.where(np.isfinite(log_ratios[self.picks]), gradient, np.nan)  # a ratio at its limit is still used
        count = self.picks.shape[1]
        rows, columns = np.broadcast_arrays(np.arange(3)[:, None, None] + 3 * np.arange(count), self.picks)
        matrix = sparse.csr_array((gradient.ravel(), (rows.ravel(), columns.ravel())), (3 * count, len(log_ratios)))
        return np.column_stack([reri, proportion, index]).ravel(), matrix


def additive_measures(log_risks: Answer) -> Answer:
    """Turn log risks, whose last two axes are the exposures, into the measures of their additive interaction."""
    *groups, first, second = log_risks.description.axes
    ratios = log_risks.contrast("reference", [first.name, second.name])
    # Number each cell by the row of its ratio to its group's first cell.
    n_cells = len(first.levels) * len(second.levels)
    numbers = np.insert(np.arange(len(ratios.functions)).reshape(-1, n_cells - 1), 0, -1, axis=1)
    cells = numbers.reshape(-1, len(first.levels), len(second.levels))
    picks = np.stack(np.broadcast_arrays(cells[:, 1:, :1], cells[:, :1, 1:], cells[:, 1:, 1:])).reshape(3, -1)
    why_undefined = "the separate effects sum to zero, so the index is undefined"
    functions = mapped(log_risks.model, ratios.functions, _Measures(picks), why_undefined)
    is_index = np.tile([False, False, True], picks.shape[1])
    functions = replace(functions, working=WorkingScale(Link(links.Log()), (0, np.inf), is_index))

    notes = [
        *log_risks.description.notes,
        "No additive interaction gives 0 for reri and attributable_proportion, and 1 for synergy_index.",
    ]
    if log_risks.scale == "link" and log_risks.model.labels.exponential == "odds":
        notes.append(
            "Odds ratios stand in for risk ratios, which holds only if the outcome is rare. "
            'average="counterfactual" works from the risks themselves.'
        )
    separate = ratios.evaluated.estimate[picks[:2], 0]
    protective = [axis.name for axis, logs in zip((first, second), separate, strict=True) if (logs < 0).any()]
    if protective:
        references = listing(f"{axis.name} = {spell(axis.levels[0])}" for axis in (first, second))
        notes.append(
            f"{listing(protective)} {'are' if len(protective) > 1 else 'is'} protective against the reference "
            f"({references}), which makes these measures hard to read, and leaves a negative synergy index "
            "without an interval. Order the levels so that the lowest risk comes first."
        )
    exposures = [contrast_axis([axis], "reference")[0] for axis in (first, second)]
    axes = [*groups, *exposures, Axis("measure", MEASURES)]
    measures = replace(log_risks, functions=functions)
    return measures.described(quantity="additive", axes=axes, scales=["response"], base=None, notes=notes)
