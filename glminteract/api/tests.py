"""`Tests`: the table of term tests or joint tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.effects.cautions.units import fixed_unit_notes, pooled_error_notes
from glminteract.effects.hypotheses.anova import TermTests
from glminteract.errors import GlmInteractError
from glminteract.models.model import Model
from glminteract.output.results.estimates import sheet_of_tests
from glminteract.output.tables.sheets import Prose, Sheet, Shown, by_strength
from glminteract.output.text import hypothesis_notes
from glminteract.output.text.hypothesis_sentences import explain_tests


class Tests(Shown):
    """Tests of terms or of joint hypotheses.

    Attributes
    ----------
    table : DataFrame
        ``statistic`` (chi-square, or F where ``df_resid`` is finite), ``df``, ``df_resid``, ``p_value``,
        ``status`` and ``reason``, after the columns that say what is tested.

    Examples
    --------
    >>> tests = gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks))
    >>> tests.table["df"].tolist()
    [1, 2, 2]
    """

    __test__ = False  # not a class for pytest to collect

    def __init__(self, table: pd.DataFrame, title: str, notes: Sequence[str], cautions: Sequence[str]) -> None:
        self.table, self._title, self._notes, self._cautions = table, title, notes, cautions

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    def __len__(self) -> int:
        return len(self.table)

    def top(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows with the smallest p-values.

        Parameters
        ----------
        n : int
            How many rows.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks)).top(1)["term"].tolist()
        ['tension']
        """
        return strongest(self.table, n)

    def explain(self) -> Prose:
        """Put the tests into plain sentences, judged at 5%. A long table is summarised.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> gi.anova(gi.glm("breaks ~ wool * tension", warpbreaks)).explain()
        The data are inconclusive about the term wool (F = 3.77 on 1 and 48 df, p = 0.058). There is ...
        """
        return explain_tests(self.table, [*self._notes, *self._cautions])

    def sheets(self) -> list[Sheet]:
        return [sheet_of_tests(self._title, self.table, [*self._notes, *self._cautions])]


def tests_of_terms(model: Model, tests: TermTests, title: str = "") -> Tests:
    own_title, notes = hypothesis_notes.describe_term_tests(model, tests)
    cautions, tested = [fault.message for fault in model.faults], set(tests.table["term"][tests.table["df"] > 0])
    for term in model.design.terms:
        if term.label in tested:
            cautions += fixed_unit_notes(model, term.names)
    if tested:
        cautions += pooled_error_notes(model)
    return Tests(tests.table, title or own_title, notes, [*dict.fromkeys(cautions), *model.cautions])


def strongest(table: pd.DataFrame, n: int) -> pd.DataFrame:
    if not isinstance(n, int | np.integer) or n < 1:
        raise GlmInteractError(f"n must be a whole number of rows, 1 or more, not {n!r}.")
    return table.iloc[by_strength(table)[:n]]
