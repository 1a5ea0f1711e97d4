"""`Estimates`: the one class that means, slopes and all their contrasts share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.arrays import Matrix
from glminteract.effects import pictures
from glminteract.effects.averaging import Quantities
from glminteract.effects.contrasts import contrast_axis, within_others
from glminteract.effects.curves import find_crossings
from glminteract.effects.description import LOGGED, Description, Hypothesis
from glminteract.effects.evaluation import Locator, Rows
from glminteract.effects.joint import joint_test
from glminteract.effects.tabulation import tabulate
from glminteract.effects.verdicts import Tests, results_sheet, strongest
from glminteract.errors import GlmInteractError, choose, is_number
from glminteract.inference import multiplicity
from glminteract.limits import check_limit
from glminteract.models.model import Fit
from glminteract.output.tables.sheets import Prose, Sheet, Shown
from glminteract.output.text import footnotes, sentences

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

    _fit: Fit
    _quantities: Sequence[Quantities]
    _locate: Locator
    _description: Description
    _weights: Matrix | None = None
    _adjust_is_default: bool = True

    @cached_property
    def _rows(self) -> list[Rows]:
        return [Rows(self._fit, quantities, self._weights, self._locate) for quantities in self._quantities]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The key columns, then ``scale``, ``estimate``, ``std_error``, ``statistic``, ``df``, ``p_value``,
        ``p_adjusted`` (for contrasts), ``conf_low``, ``conf_high``, ``status`` and ``reason``."""
        return tabulate(self._rows, self._description)

    def _with(self, **changes: Any) -> "Estimates":
        return replace(self, _description=replace(self._description, **changes))

    def _places(self, names: Any, what: str) -> list[int]:
        known = {column: place for place, column in enumerate(self._description.columns)}
        known |= {axis.name: place for place, axis in enumerate(self._description.axes)}
        given = list(names) if pd.api.types.is_list_like(names) else [names]
        for name in given:
            choose(f"variable for {what}", name, known)
        return list(dict.fromkeys(known[name] for name in given))

    def contrast(
        self,
        method: str | Mapping[str, Mapping[Any, float]] = "pairwise",
        *,
        over: str | Sequence[str] | None = None,
        adjust: str | None = None,
        reference: Any = None,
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
            The level that ``"reference"`` compares with, if not the first.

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
        axes = list(self._description.axes)
        if self._description.quantity == "additive" or not axes:
            raise GlmInteractError("These rows have no variable to contrast. Ask for means or slopes with by=.")
        plain = [place for place, axis in enumerate(axes) if not axis.method] or list(range(len(axes)))
        places = (self._places(over, "over") if over is not None else None) or plain
        axis, weights = contrast_axis([axes[place] for place in places], method, reference)
        weights = within_others(weights, [len(each.levels) for each in axes], places)
        weights = weights if self._weights is None else weights @ self._weights
        others = [each for place, each in enumerate(axes) if place not in places]
        while axis.name in (each.name for each in others):
            axis = replace(axis, name=axis.name + "_")
        contrasted = replace(self, _weights=weights)._with(
            axes=[*others, axis], groups=[each.name for each in others], hypothesis=None
        )
        return contrasted._adjusted(adjust, "tukey" if method == "pairwise" else "holm")

    def _adjusted(self, adjust: str | None, default: str | None) -> "Estimates":
        description, many = self._description, self._fit.many
        n_rows = math.prod(len(axis.levels) for axis in description.axes) * (len(many.names) if many else 1)
        check_limit("matrix entries", n_rows * 10, "This table", "Ask for fewer rows.")
        if adjust is not None:
            return replace(self._with(adjust=_read_adjustment(adjust, description)), _adjust_is_default=False)
        hypothesis = description.hypothesis or Hypothesis()
        if default == "tukey" and (hypothesis.alternative != "two-sided" or hypothesis.threshold):
            default = "holm"
        return replace(self._with(adjust="bh" if many else default), _adjust_is_default=True)

    def exp(self, *, base: float | None = None) -> "Estimates":
        """Turn link-scale rows into rates, odds, ratios and ratios of ratios. Tests stay on the log scale.

        Parameters
        ----------
        base : float, optional
            The base of the logarithm, if the response was logged beforehand: 2 for log2 expression.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
        >>> gi.interaction(fit, "wool", "tension").exp().table["estimate"].round(2).tolist()
        [1.89, 1.21, 0.64]
        """
        linear = [quantities for quantities in self._quantities if quantities.is_linear]
        if self._description.base is not None or not linear:
            raise GlmInteractError('exp() needs rows on the link scale, and these are not. Ask for scale="link".')
        return replace(self, _quantities=linear)._with(base=_read_base(base, self._fit), scales=[linear[0].scale])

    def test(
        self,
        *,
        null: float = 0,
        threshold: float = 0,
        alternative: str = "two-sided",
        adjust: str | None = None,
    ) -> "Estimates":
        """Test each row against a value, or test that its size exceeds a threshold (McCarthy and Smyth 2009).

        Parameters
        ----------
        null : float
            The value under the null hypothesis. After `exp` it is a ratio, and 1 by default.
        threshold : float
            How far from `null` an estimate must be to matter. After `exp` it is a factor, such as 1.5.
        alternative : {"two-sided", "greater", "less"}
            One-sided tests come with one-sided intervals.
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
        description = self._description
        alternative = str(alternative).replace(".", "-").replace("_", "-")
        choose("alternative", alternative, ("two-sided", "greater", "less"))
        if not (is_number(null) and is_number(threshold)) or threshold < 0:
            raise GlmInteractError(
                f"null must be a number and threshold a number of 0 or more, not {null!r} and {threshold!r}."
            )
        if description.base is not None:
            if null < 0 or 0 < threshold < 1:
                raise GlmInteractError("After exp(), null is a ratio above 0, and threshold a factor of 1 or more.")
            null, threshold = (math.log(value or 1, description.base) for value in (null, threshold))
        tested = self._with(hypothesis=Hypothesis(float(null), float(threshold), alternative))
        return tested._adjusted(adjust or (None if self._adjust_is_default else description.adjust), description.adjust)

    def joint_test(self, *, by: str | Sequence[str] | None = None) -> Tests:
        """Test that all rows are zero, by one Wald test of their estimable part, for each scale and group.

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
        description = self._description
        plain = [
            place for place, axis in enumerate(description.axes) if not axis.method and axis.name in description.groups
        ]
        return joint_test(self._rows, description, plain if by is None else self._places(by, "by"))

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
        many, place = self._fit.many, 0
        check_limit("matrix entries", float(sum(map(len, self._rows))) ** 2, "This covariance", "Ask for fewer rows.")
        spread = np.concatenate([rows.spread() for rows in self._rows])
        if many:
            place = pictures.find_response(self._fit, response)
            root = many.batch.root[..., place % many.batch.root.shape[2]]
            spread = spread @ root * np.sqrt(many.variance[place])
        estimate, error = (
            np.concatenate([getattr(rows.evaluated, name)[:, place] for rows in self._rows])
            for name in ("estimate", "error")
        )
        spread[np.isnan(error)] = np.nan
        if base := self._description.base:
            spread *= (base**estimate * math.log(base))[:, None]
        return pd.DataFrame(spread @ spread.T)

    def top(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows of the table with the smallest p-values.

        Examples
        --------
        >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks)
        >>> gi.interaction(fit, "wool", "tension").top(1)["tension"].tolist()
        ['M - L']
        """
        return strongest(self.table, n)

    def plot(self, ax: Any = None, *, x: str | None = None, data: bool = True, response: Any = None) -> "Figure":
        """Draw the picture that suits these rows.

        Means over factors are points with intervals. Means and slopes over a number are curves with bands,
        each over the range of its own rows, or over the range given in ``at``. Other slopes and contrasts
        make a forest plot, or a volcano plot across many responses. Further variables become panels.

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
        shown = self
        if response is not None:
            fit = pictures.one_response(self._fit, response)
            shown = replace(self, _fit=fit)._with(model=replace(self._description.model, response=fit.response))
        return pictures.draw(shown, ax, None if x is None else self._places([x], "x")[0], data=data)

    def explain(self, *, response: Any = None) -> Prose:
        """Put the rows into plain sentences, with size, direction, reference level, scale and uncertainty.

        A long table is summarised. The sentences point out where the two scales disagree about an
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
        The log-odds slope of age is 0.037 lower for colour = White than for Black (95% CI ...
        """
        fit, table = self._fit, self.table
        if response is not None:
            first = pictures.find_response(fit, response)
            table = table.iloc[first :: len(table) // len(self._rows[0])]
        return sentences.explain(self._description, table, find_crossings(fit, self._description), fit.cautions)

    def sheets(self) -> list[Sheet]:
        description = self._description
        hide = ["df"] * (description.model.df is not None) + ["scale"] * (len(description.scales) == 1)
        if not (description.is_comparison or description.hypothesis):
            hide += ["statistic", "p_value", "p_adjusted"]  # nobody asks whether a mean is zero
        notes = [*footnotes.footnotes(description), *self._fit.cautions]
        is_many = description.model.is_many
        return [results_sheet(footnotes.title(description), self.table, notes, hide, is_many=is_many)]


def _read_adjustment(adjust: Any, description: Description) -> str:
    """Return the adjustment's name, if it is valid for these rows."""
    adjust = {"fdr": "bh"}.get(str(adjust).lower(), str(adjust).lower())
    choose("adjustment", adjust, multiplicity.METHODS)
    is_many, hypothesis = description.model.is_many, description.hypothesis or Hypothesis()
    if adjust in ("tukey", "scheffe", "mvt") and (is_many or hypothesis.threshold):
        where = "across responses" if is_many else "to a threshold test"
        raise GlmInteractError(f'{adjust} does not apply {where}. Use "bh", "holm" or "bonferroni".')
    methods = [a.method for a in description.axes if a.name not in description.groups and len(a.levels) > 1]
    if adjust == "tukey" and methods not in ([], ["pairwise"]):
        raise GlmInteractError(
            "Tukey's adjustment is for all pairs of one set of means, which these rows are not. "
            'Use adjust="mvt" or "holm".'
        )
    return adjust


def _read_base(base: Any, fit: Fit) -> float:
    """Return the base of the logarithms that link-scale rows are, from the model or else from the user."""
    if base is not None and not (is_number(base) and base > 1):
        raise GlmInteractError(f"base must be a number above 1, such as 2, not {base!r}.")
    link = fit.family.link.name
    logged = LOGGED.fullmatch(fit.response) if link == "identity" else None
    if logged or link in ("log", "logit"):
        known = {"2": 2.0, "10": 10.0}.get(logged[1], math.e) if logged else math.e
        if base and not math.isclose(base, known):
            raise GlmInteractError(f"These estimates are logarithms to the base {known:.4g}. Leave out base=.")
        return known
    if base is None or link != "identity":
        raise GlmInteractError(
            f"Estimates under the {link} link are not logarithms, so exp() would mean nothing."
            + " If the response was logged beforehand, give its base=." * (link == "identity")
        )
    return float(base)
