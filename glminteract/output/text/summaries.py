"""The rows of one scale in words: each of them, or a summary of a long table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.answer import Answer
from glminteract.effects.description import Description
from glminteract.output.tables.sheets import by_strength
from glminteract.output.text import facts, footnotes, stories
from glminteract.output.text.phrases import STATUSES, count
from glminteract.output.text.rows import Row, in_turn

MOST_SENTENCES = 6  # rows of a scale; a longer table is summarised
_STRONGEST = 3

Paragraphs = list[list[str]]


@dataclass(frozen=True, eq=False)
class Telling:
    """The rows of one scale. With many responses, those of one combination of the axes are adjacent."""

    answer: Answer
    response: int | None = None  # the only one of many to speak of; its p-values stay adjusted across all

    @cached_property
    def description(self) -> Description:
        return facts.completed(self.answer.description, [self.answer])

    @cached_property
    def table(self) -> pd.DataFrame:
        if self.response is None:
            return self.answer.table
        return self.answer.table.iloc[self.response :: self.answer.model.n_responses]

    @property
    def n_responses(self) -> int:
        return len(self.table) // len(self.answer.functions)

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
        """Which side of the null each estimate lies on."""
        return np.sign(self.table["estimate"].to_numpy() - self.description.null)

    def _rows(self, indices: Sequence[int]) -> list[Row]:
        rows = []
        for index, values in zip(indices, self.table.iloc[indices].to_dict("records"), strict=True):
            rows.append(Row(self.description, index // self.n_responses, self.answer.outcome_axes, values))
        return stories.with_shared_decimals(rows)

    def _told(self, indices: Sequence[int]) -> Paragraphs:
        rows = self._rows(indices)
        if not stories.has_story(self.answer):
            return [in_turn(rows)]
        if self.n_responses == 1:
            return stories.tell(self.answer, rows, self.response or 0)
        paragraphs = []
        for index, row in zip(indices, rows, strict=True):
            paragraphs += stories.tell(self.answer, [row], index % self.n_responses)
        return paragraphs

    def each_row(self, *, with_tests: bool = True) -> list[str]:
        return in_turn(self._rows(list(range(len(self.table)))), with_tests=with_tests)

    def paragraphs(self) -> Paragraphs:
        if len(self.table) <= MOST_SENTENCES:
            return self._told(list(range(len(self.table))))
        has_tests = self.description.is_tested and not np.isnan(self.p).all()
        summary = self._tested() if has_tests else self._extremes()
        return [*summary, self._undetermined()]

    def _extremes(self) -> Paragraphs:
        estimates = self.table["estimate"].where(self.table["status"] == "ok").to_numpy()
        if np.isnan(estimates).all():
            return []
        first, *rest = self._told([int(np.nanargmin(estimates)), int(np.nanargmax(estimates))])
        return [[f"Of {count(len(estimates), 'estimate')}, these are the lowest and the highest.", *first], *rest]

    def _tested(self) -> Paragraphs:
        description, n_tested = self.description, (~np.isnan(self.p)).sum()
        rule = f"p < {1 - description.level:.3g}"
        if description.is_adjusted:
            rule = f"adjusted {rule}"
        n_positions = len(self.answer.functions)
        if self.n_responses > 1 and n_positions <= MOST_SENTENCES:
            counts = [self._across_responses(position, rule) for position in range(n_positions)]
        else:
            tested, claim = count(n_tested, "tested row"), f"the estimate {footnotes.claim(description)} ({rule})"
            counts = [_how_many(self.is_clear.sum(), tested, claim) + "."]
        first, *rest = self._told(by_strength(self.table)[: min(_STRONGEST, n_tested)].tolist())
        return [[*counts, "The smallest p-values are these.", *first], *rest]

    def _across_responses(self, position: int, rule: str) -> str:
        rows = slice(position * self.n_responses, (position + 1) * self.n_responses)
        row, signs = Row(self.description, position), self.sign[rows][self.is_clear[rows]]
        tested = count((~np.isnan(self.p[rows])).sum(), "tested response")
        claim = f"{row.where}the {row.noun} {footnotes.claim(self.description)} ({rule})"
        if not len(signs) or self.description.tested_against.alternative != "two-sided":
            return _how_many(len(signs), tested, claim) + "."
        sides = f"above {self.description.null:g} for {(signs > 0).sum():,} and below for {(signs < 0).sum():,}"
        return f"{_how_many(len(signs), tested, claim)}: it is {sides}."

    def _undetermined(self) -> list[str]:
        sentences = []
        for status, words in STATUSES.items():
            indices = np.flatnonzero(self.table["status"] == status).tolist()
            if indices:
                verb = "is" if len(indices) == 1 else "are"
                sentences += [f"{count(len(indices), 'row')} {verb} {words}.", self._rows(indices[:1])[0].sentence()]
        return sentences


def _how_many(found: int, tested: str, claim: str) -> str:
    if not found:
        return f"For none of {tested} do the data show that {claim}"
    return f"For {found:,} of {tested}, the data show that {claim}"
