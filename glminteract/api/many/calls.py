"""`calls`: how many responses each contrast finds to be up, and how many down."""

from typing import TYPE_CHECKING, Any

import numpy as np

from glminteract.api.estimates import Estimates
from glminteract.errors import GlmInteractError, check_level
from glminteract.output.tables.sheets import Sheet, Shown
from glminteract.output.text import footnotes, phrases
from glminteract.output.text.calls import call_rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Calls(Shown):
    """The responses that each contrast finds, counted by direction.

    Attributes
    ----------
    table : DataFrame
        The key columns and ``scale``, then the numbers ``down``, ``no_evidence``, ``up`` and ``untested``.

    Examples
    --------
    >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
    >>> gi.calls(gi.interaction(fit, "mol.biol", "sex")).table["no_evidence"].tolist()
    [1500]
    """

    def __init__(self, estimates: Estimates, alpha: float) -> None:
        (answer,) = estimates._answers
        self._description, self._alpha, self._cautions = answer.description, alpha, answer.model.cautions
        table, n_responses = estimates.table, answer.model.n_responses
        self._p_values, adjusted, statistics = (
            table[name].to_numpy().reshape(-1, n_responses) for name in ("p_value", "p_adjusted", "statistic")
        )
        self.table = table[[*self._description.columns, "scale"]].iloc[::n_responses].reset_index(drop=True)
        self.table["down"] = np.sum((adjusted < alpha) & (statistics < 0), axis=1)
        self.table["no_evidence"] = np.sum(adjusted >= alpha, axis=1)
        self.table["up"] = np.sum((adjusted < alpha) & (statistics >= 0), axis=1)
        self.table["untested"] = np.sum(np.isnan(adjusted), axis=1)

    def plot(self, ax: Any = None) -> "Figure":
        """Draw a histogram of each contrast's unadjusted p-values.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
        >>> len(gi.calls(gi.compare(fit, "mol.biol", by="sex")).plot(Figure()).axes)
        2
        """
        from glminteract.output.plots.many.checks import draw_p_values

        keys = self.table[list(self._description.columns)]
        titles = [phrases.cell(row.to_dict()) for _, row in keys.iterrows()]
        return draw_p_values(dict(zip(titles, self._p_values, strict=True)), ax)

    def sheets(self) -> list[Sheet]:
        description = self._description
        notes = [
            f"Within its row, a call needs {call_rule(description, self._alpha)}.",
            f"Up is above {description.null:.6g}, in the direction that the row's labels give.",
            *self._cautions,
        ]
        return [Sheet(f"Calls: {footnotes.title(description)}", self.table.drop(columns="scale"), notes)]


def calls(estimates: Estimates, *, alpha: float = 0.05) -> Calls:
    """Count, for each contrast or slope of many responses, those that are up, down or undecided.

    Parameters
    ----------
    estimates : Estimates
        Contrasts or slopes of a `ManyFit`. Use `Estimates.test` first, to ask for a least size.
    alpha : float
        The bound on the adjusted p-values, which by default is a false discovery rate.

    Returns
    -------
    Calls

    Examples
    --------
    >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
    >>> gi.calls(gi.compare(fit, "mol.biol", by="sex"), alpha=0.2).table[["sex", "down", "up"]]
      sex  down  up
    0   F     1   0
    1   M     0   0
    """
    if not isinstance(estimates, Estimates) or not estimates._answers[0].description.is_many:
        raise GlmInteractError(
            'calls takes contrasts or slopes of many responses, such as gi.interaction(gi.fit_many(...), "a", "b"). '
            "A term's test has no direction: gi.anova(fit).explain() counts the responses that each term finds."
        )
    description = estimates._answers[0].description
    if not (description.is_comparison or description.hypothesis):
        raise GlmInteractError("Means are neither up nor down. Contrast them first, or test them against a value.")
    if description.hypothesis and description.hypothesis.alternative == "equivalence":
        raise GlmInteractError("A test of equivalence finds what is neither up nor down. Count its p_adjusted instead.")
    check_level(alpha, "alpha", 0.05)
    return Calls(estimates, alpha)
