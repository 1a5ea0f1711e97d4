"""`Tests`: the table of term tests or joint tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glminteract.display.tables import Sheet, Shown, tidy
from glminteract.errors import GlmInteractError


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

    def __init__(self, table: pd.DataFrame, title: str, notes: Sequence[str]) -> None:
        self.table, self._title, self._notes = table, title, notes

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    def __len__(self) -> int:
        return len(self.table)

    def top(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows with the smallest p-values."""
        return strongest(self.table, n)

    def sheets(self) -> list[Sheet]:
        hide = ["mean", "variance", "variance_moderated"] + ["df_resid"] * (
            not np.isfinite(self.table["df_resid"]).any()
        )
        frame, reasons = tidy(self.table, hide, withheld="No test")
        return [Sheet(self._title, frame, [*reasons, *self._notes])]


def strongest(table: pd.DataFrame, n: int) -> pd.DataFrame:
    if not isinstance(n, int | np.integer) or n < 1:
        raise GlmInteractError(f"n must be a whole number of rows, 1 or more, not {n!r}.")
    order = np.lexsort([-np.abs(table["statistic"].to_numpy()), table["p_value"].to_numpy()])
    return table.iloc[order[:n]]
