"""The rows of one scale in words: a sentence for each, or a summary of a long table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.description import Description
from glminteract.output.tables.sheets import by_strength
from glminteract.output.text import footnotes
from glminteract.output.text.phrases import count
from glminteract.output.text.row_sentences import Row

MOST_SENTENCES = 6  # per scale; a longer table is summarised


@dataclass(frozen=True, eq=False)
class Scale:
    """The rows of one scale. With many responses, those of one combination of the axes are adjacent."""

    description: Description
    name: str
    table: pd.DataFrame

    @property
    def n_responses(self) -> int:
        return len(self.table) // math.prod(len(axis.levels) for axis in self.description.axes)

    @cached_property
    def p(self) -> Any:
        return self.table.get("p_adjusted", self.table["p_value"]).to_numpy()

    @cached_property
    def is_clear(self) -> Any:
        return self.p < 1 - self.description.level

    @cached_property
    def is_open(self) -> Any:
        return self.p >= 1 - self.description.level

    @cached_property
    def sign(self) -> Any:
        return np.sign(self.table["estimate"].to_numpy() - self.description.no_effect)

    def row(self, index: int) -> Row:
        values = self.table.iloc[[index]].to_dict("records")[0]
        return Row(self.description, self.name, index // self.n_responses, values)

    def sentences(self) -> list[str]:
        if len(self.table) <= MOST_SENTENCES:
            return [self.row(index).sentence for index in range(len(self.table))]
        is_tested = self.description.is_comparison or self.description.hypothesis
        summary = self._tested() if is_tested and not np.isnan(self.p).all() else self._extremes()
        return [*summary, *self._undetermined()]

    def _extremes(self) -> list[str]:
        estimates = self.table["estimate"].where(self.table["status"] == "ok").to_numpy()
        if np.isnan(estimates).all():
            return []
        ends = (self.row(int(find(estimates))).sentence for find in (np.nanargmin, np.nanargmax))
        return [f"Of {count(len(estimates), 'estimate')}, these are the lowest and the highest.", *ends]

    def _tested(self) -> list[str]:
        description, tested = self.description, ~np.isnan(self.p)
        rule = f"{'adjusted ' * description.is_adjusted}p < {1 - description.level:.3g}"
        if self.n_responses > 1 and len(self.table) <= MOST_SENTENCES * self.n_responses:
            counts = [self._across_responses(each, rule) for each in range(len(self.table) // self.n_responses)]
        else:
            counts = [
                f"For {self.is_clear.sum():,} of {count(tested.sum(), 'tested row')}, the data show that the "
                f"estimate {footnotes.claim(description)} ({rule})."
            ]
        strongest = [self.row(index).sentence for index in by_strength(self.table)[: min(3, tested.sum())]]
        return [*counts, "The smallest p-values are these.", *strongest]

    def _across_responses(self, position: int, rule: str) -> str:
        rows = slice(position * self.n_responses, (position + 1) * self.n_responses)
        row, signs = Row(self.description, self.name, position, {}), self.sign[rows][self.is_clear[rows]]
        tested = count((~np.isnan(self.p[rows])).sum(), "tested response")
        claim = f"{row.where}the {row.subject} {footnotes.claim(self.description)}"
        if not len(signs):
            return f"For none of {tested} do the data show that {claim} ({rule})."
        above, below = (signs > 0).sum(), (signs < 0).sum()
        sides = f"above {self.description.no_effect:g} for {above:,} and below for {below:,}"
        return f"For {len(signs):,} of {tested}, the data show that {claim} ({rule}): it is {sides}."

    def _undetermined(self) -> list[str]:
        sentences = []
        for status, words in (("not_estimable", "not estimable"), ("separated",) * 2, ("fixed",) * 2):
            if len(rows := np.flatnonzero(self.table["status"] == status)):
                sentences.append(f"{count(len(rows), 'row')} {'are' if rows[1:].size else 'is'} {words}.")
                sentences.append(self.row(rows[0]).sentence)
        return sentences
