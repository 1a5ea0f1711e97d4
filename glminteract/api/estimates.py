"""`Estimates`: the one class that means, slopes and all their contrasts share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.tests import Tests, strongest
from glminteract.effects.answer import Answer, join
from glminteract.effects.description import Hypothesis
from glminteract.effects.hypotheses.joint import joint_tests
from glminteract.effects.measures.across import contrast_measures, for_joint_test
from glminteract.effects.measures.transforming import transform
from glminteract.errors import GlmInteractError, choose, is_number
from glminteract.limits import check_limit
from glminteract.output.results.estimates import sheet_of_estimates
from glminteract.output.tables.sheets import Prose, Sheet, Shown
from glminteract.output.text import facts, hypothesis_notes, sentences

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Shown):
    """Means, slopes or contrasts, each with its uncertainty and its status.

    Every method returns a new object, so calls chain. Printed or in a notebook, the table comes with
    footnotes that give its scale and direction.

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> ratios = gi.means(fit, ["wool", "tension"]).contrast("reference", over="tension").exp()
    >>> ratios.table[["wool", "tension", "estimate"]].round(2)
      wool tension  estimate
    0    A   M / L      0.54
    1    A   H / L      0.55
    2    B   M / L      1.02
    3    B   H / L      0.67
    """

    _answers: Sequence[Answer]  # one for each scale

    @cached_property
    def table(self) -> pd.DataFrame:
        """The key columns, then ``scale``, ``estimate``, ``std_error``, ``statistic``, ``df``, ``p_value``,
        ``p_adjusted`` (for contrasts), ``conf_low``, ``conf_high``, ``status`` and ``reason``."""
        return join([answer.table for answer in self._answers])

    def _of_response(self, response: Any) -> Sequence[Answer]:
        if response is None:
            return self._answers
        return [answer.of_response(response) for answer in self._answers]

    @cached_property
    def _cautions(self) -> list[str]:
        return facts.cautions(self._answers)

    def contrast(
        self,
        method: str | Mapping[str, Mapping[Any, float]] = "pairwise",
        *,
        over: str | Sequence[str] | None = None,
        adjust: str | None = None,
        reference: Any = None,
        scores: Any = None,
    ) -> "Estimates":
        """Contrast rows, later level minus earlier, within each combination of the other columns.

        Parameters
        ----------
        method : str or dict
            ``"pairwise"``, ``"reference"``, ``"consecutive"``, ``"polynomial"``, ``"effect"``, or planned
            contrasts as ``{name: {level: weight}}``, with tuples of levels when `over` is several variables.
        over : str or list of str, optional
            What to contrast. The default is every variable that has not been contrasted yet.
        adjust : str, optional
            ``none``, ``holm``, ``bonferroni``, ``sidak``, ``bh``, ``by``, ``tukey``, ``scheffe`` or ``mvt``.
            The default is ``tukey`` for all pairs, ``bh`` across many responses, and otherwise ``holm``.
        reference : optional
            The level that ``"reference"`` compares with, if not the first, or ``{factor: level}``.
        scores : sequence or dict, optional
            Where each level lies, for ``"polynomial"``. Levels that are numbers or dates, or spell numbers, are
            their own scores; others are equally spaced.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> means = gi.means(gi.glm("breaks ~ wool * tension", warpbreaks), "tension")
        >>> planned = means.contrast({"raised": {"M": 0.5, "H": 0.5, "L": -1}})
        >>> planned.table["estimate"].round(2).tolist()
        [-12.36]
        """
        contrast = contrast_measures if self._answers[0].description.quantity == "additive" else Answer.contrast
        return Estimates([contrast(answer, method, over, adjust, reference, scores) for answer in self._answers])

    def exp(self, *, base: float | None = None) -> "Estimates":
        """Turn link-scale rows into rates, odds, ratios and ratios of ratios. Tests stay on the log scale.

        Parameters
        ----------
        base : float, optional
            The base of the logarithm, if the response was logged beforehand: 2 for log2 expression. It is not
            needed where the formula, `fit_counts` or ``transform="log2"`` took the logarithm.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
        >>> gi.interaction(fit, "wool", "tension").exp().table["estimate"].round(2).tolist()
        [1.89, 1.21, 0.64]
        """
        logarithms = [answer for answer in self._answers if answer.is_logarithm]
        if not logarithms:
            raise GlmInteractError('exp() needs rows on the link scale, and these are not. Ask for scale="link".')
        return Estimates([answer.exp(base) for answer in logarithms])

    def transform(self, function: Callable[[pd.Series], Any]) -> "Estimates":
        """Estimate any function of the rows, with delta-method errors and the rows' statuses.

        Parameters
        ----------
        function : callable
            It gets the estimates of one scale, as a Series indexed by the key columns, and returns a number or
            a dict of numbers. It must be smooth, and is called several times for each row.

        Returns
        -------
        Estimates
            With the key column ``quantity``.

        Examples
        --------
        >>> means = gi.means(gi.glm("breaks ~ wool + tension", warpbreaks), "wool")
        >>> change = means.transform(lambda m: {"percent": 100 * (m["B"] / m["A"] - 1)})
        >>> change.table[["quantity", "estimate", "std_error"]].round(1)
          quantity  estimate  std_error
        0  percent     -18.6        9.3
        """
        return Estimates([transform(answer, function) for answer in self._answers])

    def test(
        self,
        *,
        null: float = 0,
        threshold: float = 0,
        alternative: str = "two-sided",
        equivalence: float | None = None,
        adjust: str | None = None,
    ) -> "Estimates":
        """Test each row against a value, or that its size is above a threshold (McCarthy and Smyth 2009) or below one.

        Parameters
        ----------
        null : float
            The value under the null hypothesis. For ratios it is a ratio, and 1 by default.
        threshold : float
            How far from `null` an estimate must be to matter. For ratios it is a factor, such as 1.5.
        alternative : {"two-sided", "greater", "less"}
            One-sided tests come with one-sided intervals.
        equivalence : float, optional
            Test that the estimate lies within this margin of `null`, by two one-sided tests. For ratios it is a
            factor, such as 1.25. The intervals agree with the test, so at a level of 0.95 they are 90% ones.
        adjust : str, optional
            As in `contrast`. A default of Tukey's becomes Holm's for one-sided and threshold tests.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> wool = gi.means(gi.glm("breaks ~ wool + tension", warpbreaks), "wool").contrast()
        >>> wool.test(threshold=2).table["p_value"].round(3).tolist()
        [0.128]
        """
        alternative = str(alternative).replace(".", "-").replace("_", "-")
        choose("alternative", alternative, ("two-sided", "greater", "less"))
        if not (is_number(null) and is_number(threshold)) or threshold < 0:
            raise GlmInteractError(
                f"null must be a number and threshold a number of 0 or more, not {null!r} and {threshold!r}."
            )
        if equivalence is not None:
            if threshold or alternative != "two-sided":
                raise GlmInteractError("equivalence= is a test of its own. Leave out threshold= and alternative=.")
            description = self._answers[0].description
            if not is_number(equivalence) or equivalence <= description.no_effect or description.level <= 0.5:
                raise GlmInteractError(
                    f"equivalence must be a margin above {description.no_effect:g}, at a level above 0.5, "
                    f"not {equivalence!r}."
                )
            threshold, alternative = equivalence, "equivalence"
        hypothesis = Hypothesis(float(null), float(threshold), alternative)
        return Estimates([answer.test(hypothesis, adjust) for answer in self._answers])

    def joint_test(self, *, by: str | Sequence[str] | None = None) -> Tests:
        """Test that all rows are zero, by one test of their estimable part, for each scale and group.

        The test follows the ``inference=`` of the call that made the rows.

        Parameters
        ----------
        by : str or list of str, optional
            The groups. The default is the variables that a contrast was made within; for plain means and
            slopes, none.

        Returns
        -------
        Tests

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
        >>> gi.interaction(fit, "wool", "tension").joint_test().table[["statistic", "df"]].round(2)
           statistic  df
        0       4.19   2
        """
        answers = [for_joint_test(answer) for answer in self._answers]
        table, results = joint_tests(answers, by)
        title, notes = hypothesis_notes.describe_joint_test(answers, results)
        return Tests(table, title, notes, self._cautions)

    def cov(self, *, response: Any = None) -> pd.DataFrame:
        """Return the covariance of the table's estimates, in its order, with NaN for rows without an error.

        Parameters
        ----------
        response : optional
            Which of many responses.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> gi.means(gi.glm("breaks ~ wool + tension", warpbreaks), "wool").contrast().cov().round(2)
              0
        0  10.0
        """
        answers = self._of_response(response)
        n_rows = sum(len(answer.functions) for answer in answers)
        check_limit("matrix entries", float(n_rows) ** 2, "This covariance", "Ask for fewer rows.")
        spread = np.concatenate([answer.spread() for answer in answers])
        return pd.DataFrame(spread @ spread.T)

    def top(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows of the table with the smallest p-values.

        Parameters
        ----------
        n : int
            How many rows.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
        >>> gi.interaction(fit, "wool", "tension").top(1)["tension"].tolist()
        ['M - L']
        """
        return strongest(self.table, n)

    def plot(
        self,
        ax: Any = None,
        *,
        x: str | None = None,
        data: bool = True,
        response: Any = None,
        colors: Any = None,
        labels: Mapping[Any, str] | None = None,
    ) -> "Figure":
        """Draw the picture that suits these rows.

        Means over factors are points with intervals. Means and slopes over a number are curves with bands,
        each over the range of its own rows, or over the range given in ``at``. Other slopes and contrasts
        make a forest plot, or a volcano plot across many responses. Contrasts with a reference among levels
        that are numbers or dates run along those, as an event study. Further variables become panels.

        Parameters
        ----------
        ax : Axes, sequence of Axes or Figure, optional
            Where to draw. One Axes gets the response scale alone, and is divided if there are panels.
        x : str, optional
            The variable for the horizontal axis. The default is a number, or else the first factor.
        data : bool
            Whether to draw the data beside means.
        response : optional
            Which of many responses to draw on its own.
        colors : colour, list or dict, optional
            Matplotlib colours, in the order of the legend or by level. A volcano takes two, for up and down.
        labels : dict, optional
            Names to show, keyed by a variable, the response, a level, or ``(variable, level)``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
        >>> figure = gi.means(fit, ["tension", "wool"]).plot(Figure())
        >>> [ax.get_ylabel() for ax in figure.axes]
        ['Log mean of breaks', 'Mean of breaks']
        """
        from glminteract.output.plots.choice import draw
        from glminteract.output.plots.look import Look

        return draw(self._of_response(response), ax, x, Look(colors, labels), data=data)

    def explain(self, *, response: Any = None) -> Prose:
        """Put the rows into plain sentences, with size, direction, reference level, scale and uncertainty.

        An interaction is told as the effect in each group, and then how much those differ, in ratios under a
        log or logit link. A long table is summarised. The sentences point out where the two scales disagree about an
        interaction, and where fitted curves cross.

        Parameters
        ----------
        response : optional
            Which of many responses to explain on its own.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> fit = gi.glm("released ~ colour * age", arrests, family="binomial")
        >>> gi.interaction(fit, "colour", "age").explain()
        With colour = Black, the odds of released = Yes are multiplied by 1.014 per unit of age (95% CI ...
        """
        place = None
        if response is not None:
            place = self._answers[0].model.uncertainty.of_response(response)[0]
        return sentences.explain(self._answers, place, self._cautions)

    def sheets(self) -> list[Sheet]:
        return [sheet_of_estimates(*each, self._cautions) for each in facts.tables(self._answers)]
