"""`patterns`: for each response, whether two variables interact, and in what shape."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glminteract.api.estimates import Estimates
from glminteract.api.many.plotting import heat_map
from glminteract.api.questions import At, compare, slopes
from glminteract.api.tests import strongest
from glminteract.arrays import Array
from glminteract.effects.patterns import NO_EVIDENCE, UNTESTED, class_names, classify
from glminteract.effects.query import Query, read_references
from glminteract.errors import GlmInteractError, check_level, listing, spell
from glminteract.formula.values.levels import find_level
from glminteract.models.adapters import as_model
from glminteract.models.model import Model
from glminteract.output.tables.sheets import Prose, Sheet, Shown, by_strength, with_reasons_as_notes
from glminteract.output.text import phrases
from glminteract.output.text.hypothesis_sentences import OPEN

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEST_COLUMNS = ["statistic", "df", "df_resid", "p_value", "p_adjusted"]
_INTERACTS = "interaction"  # the one class, where no shapes are named


class Patterns(Shown):
    """The result of `patterns`.

    Attributes
    ----------
    table : DataFrame
        A row for each response: its simple effects, on the model's own scale; the interaction's F, as ``statistic``,
        with ``p_value`` and ``p_adjusted``; its ``pattern``, if there are two effects; ``status`` and ``reason``.
    counts : Series
        The number of responses in each class.
    effects : Estimates
        The simple effects, with their errors, intervals and tests.

    Examples
    --------
    >>> found = gi.patterns(gi.fit_many("~ mol.biol * sex", samples, expression), "sex", "mol.biol")
    >>> found.table.columns[:3].tolist()
    ['response', 'effect in F', 'effect in M']
    """

    def __init__(
        self, effects: Estimates, names: list[str], alpha: float, options: Mapping[str, Any], first: Any
    ) -> None:
        (answer,) = effects._answers
        self.effects, self._names, self._alpha, self._options = effects, names, alpha, options
        self._model, self._description = answer.model, answer.description
        self._levels = list(self._description.axes[0].levels)
        self._order = list(range(len(self._levels)))
        if first is not None:
            self._order.insert(0, self._order.pop(find_level(self._levels, first, f"level of {names[0]}")))
        self._level_names = _name_levels([self._levels[place] for place in self._order])
        tests = effects.contrast("reference", over=names[0]).joint_test().table
        self._untested_effects = self._why_untested(tests)
        self._classes = self._classify(tests["p_adjusted"].to_numpy())

        uncertainty = self._model.uncertainty
        estimates = dict(zip(self._headings(), self._by_response("estimate"), strict=True))
        frames = [tests[list(uncertainty.response_keys())], pd.DataFrame(estimates), tests[["scale", *_TEST_COLUMNS]]]
        if len(estimates) == 2:
            frames.append(self._classes)
        self.table = pd.concat([*frames, tests[["status", "reason", *uncertainty.response_facts()]]], axis=1)
        self.counts = self._classes.value_counts(sort=False).rename("responses")

    @property
    def _has_shapes(self) -> bool:
        return len(self._headings()) == 2 and not self._untested_effects

    def _why_untested(self, tests: pd.DataFrame) -> str:
        """Give the reason, if the design lets the interaction be tested but not one of the simple effects."""
        is_untested = np.isnan(self._by_response("p_value")).all(axis=1)
        has_test = tests["p_value"].notna().to_numpy()
        if not is_untested.any() or not has_test.any():
            return ""
        return str(self._by_response("reason")[is_untested.argmax(), has_test.argmax()])

    @property
    def _found(self) -> pd.Series:
        """The counts of the classes that claim an interaction, and hold any response."""
        claims = self.counts.drop([NO_EVIDENCE, UNTESTED])
        return claims[claims > 0]

    @property
    def _contrasts(self) -> list[str]:
        """The labels of the second variable's contrasts; a slope has none."""
        return [label for axis in self._description.axes[1:] for label in axis.levels]

    def _headings(self) -> list[str]:
        contrasts = self._contrasts if len(self._contrasts) > 1 else ["effect"]
        place = "in"
        if self._model.rows.is_continuous(self._model.design.variables[self._names[0]]):
            place = f"at {self._names[0]} ="
        return [f"{contrast} {place} {level}" for level in self._level_names for contrast in contrasts]

    def _by_response(self, column: str) -> Array:
        """Return a column of the simple effects, in the order of the headings, by responses."""
        by_level = self.effects.table[column].to_numpy().reshape(len(self._levels), -1)
        return by_level[self._order].reshape(-1, self._model.n_responses)

    def _classify(self, p_interaction: Array) -> pd.Series:
        if self._has_shapes:
            sums = self.effects.contrast({"sum": dict.fromkeys(self._levels, 1)}, over=self._names[0])
            codes = classify(
                self._by_response("estimate"),
                self._by_response("p_adjusted") < self._alpha,
                p_interaction < self._alpha,
                sums.table["p_value"].to_numpy() < self._alpha,
            )
            names = class_names(self._level_names)
        else:
            codes = np.where(p_interaction < self._alpha, 0, 1)
            names = [_INTERACTS, NO_EVIDENCE]
        codes[np.isnan(p_interaction)] = len(names)
        return pd.Series(pd.Categorical.from_codes(codes, [*names, UNTESTED]), name="pattern")

    def top(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows of the table with the smallest p-values for the interaction.

        Parameters
        ----------
        n : int
            How many rows.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> found = gi.patterns(gi.fit_many("~ mol.biol * sex", samples, expression), "sex", "mol.biol")
        >>> found.top(1)["response"].tolist()
        ['35683_at']
        """
        return strongest(self.table, n)

    def plot(self, ax: Any = None, *, n: int = 50) -> "Figure":
        """Draw a heat map of the cell means of the strongest responses in each class.

        The means are centred within each level of `a`, so the colours show the effects of `b` alone.

        Parameters
        ----------
        ax : Axes or Figure, optional
            Where to draw.
        n : int
            About how many responses to show. They are shared equally among the classes.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> fit = gi.fit_many("~ mol.biol * sex", samples, expression)
        >>> gi.patterns(fit, "sex", "mol.biol").plot(Figure()).axes[0].get_xlabel()
        'sex, mol.biol'
        """
        draw = partial(heat_map, self._model, names=self._names, ax=ax, options=self._options, within_first=True)
        n_shown = len(self.top(n))
        found = self._found
        if not len(found):
            places = by_strength(self.table)[:n_shown]
            return draw(places, classes=self._classes.iloc[places].tolist())
        if not self._has_shapes:
            places = by_strength(self.table)[: min(n_shown, found.sum())]
            return draw(places)

        ranked = self._classes.iloc[by_strength(self.table)]
        chosen = ranked[ranked.isin(found.index)].groupby(ranked, observed=True).head(max(n_shown // len(found), 1))
        first, second = self._by_response("estimate")[:, chosen.index]
        chosen = chosen.iloc[np.lexsort([second - first, chosen.cat.codes])]
        classes = [f"{name} ({found[name]:,})" for name in chosen]
        return draw(chosen.index.to_numpy(), classes=classes)

    def _notes(self) -> list[str]:
        a, b = self._names
        unit = self._model.labels.link_scale
        if self._contrasts:
            notes = [f"Effects are differences in {unit}, {', '.join(self._contrasts)}, at each level of {a}."]
        else:
            notes = [f"Effects are slopes of the {unit} on {b}, at each level of {a}."]
        notes.append(f"F tests whether they differ. An interaction needs a false discovery rate below {self._alpha:g}.")
        if self._untested_effects:
            return [
                *notes,
                f"No shape is named, because the effects have no test: {self._untested_effects}.",
                f"If each subject has one level of {b}, ask for gi.patterns(fit, {b!r}, {a!r}).",
            ]
        if not self._has_shapes:
            return [*notes, "Shapes are named for two levels of each variable. Choose two with at=."]

        first, second = self._level_names
        notes.append(
            f"Amplified and dampened: found in both, and larger or smaller in {second} than in {first}. "
            "Only in: found at one level, and smaller at the other, where it is not found but need not be 0."
        )
        n_open = np.sum((self.table["p_adjusted"] < self._alpha) & (self._classes == NO_EVIDENCE))
        if n_open:
            notes.append(f"No evidence includes {n_open:,} that interact, in a shape that the tests leave open.")
        return notes

    def explain(self) -> Prose:
        """Say in plain sentences how many responses interact, and in what shapes.

        Returns
        -------
        str
            It displays as prose in a notebook.

        Examples
        --------
        >>> gi.patterns(gi.fit_many("~ mol.biol * sex", samples, expression), "sex", "mol.biol").explain()
        The effect of mol.biol is found to differ across sex in 0 of the 1,500 responses tested. ...
        """
        a, b = self._names
        adjusted = self.table["p_adjusted"]
        n_found, n_tested = (adjusted < self._alpha).sum(), adjusted.count()
        sentences = [
            f"The effect of {b} is found to differ across {a} in {n_found:,} of the {n_tested:,} responses tested."
        ]
        shapes = [f"{count:,} {name}" for name, count in self._found.items()]
        if self._has_shapes and shapes:
            sentences.append(f"The shapes are: {listing(shapes)}.")
        if self.counts[UNTESTED]:
            sentences.append(f"Responses without a test: {self.counts[UNTESTED]:,}.")
        if n_found < n_tested:
            sentences.append(OPEN.format("interaction"))
        return Prose.of(sentences, context=[*self._notes(), *self._model.cautions])

    def sheets(self) -> list[Sheet]:
        a, b = self._names
        hidden = ["scale", *self._model.uncertainty.response_facts()]
        frame, reasons = with_reasons_as_notes(self.table, hidden, "No test")
        notes = [*reasons, *self._notes(), *self._model.cautions]
        return [
            Sheet(f"Patterns in the effect of {b} across {a}", self.counts.reset_index().astype({"pattern": str})),
            Sheet("Responses", frame, notes, is_ranked=True),
        ]


def patterns(
    fit: Any,
    a: str,
    b: str,
    *,
    alpha: float = 0.05,
    reference: Any = None,
    at: At = None,
    average: str = "balanced",
    inference: str = "auto",
) -> Patterns:
    """For each response, give the effect of `b` at each level of `a`, test that these differ, and name the shape.

    With two levels of each, the effect at the second level of `a` is ``amplified``, ``dampened`` or ``reversed``, or
    there is an effect ``only in`` one level. A class needs a significant interaction, and tests of whatever else its
    name claims; otherwise there is ``no evidence``. Two lists of significant effects are never enough. A response
    whose interaction has no test is ``untested``.

    Parameters
    ----------
    fit : ManyFit
        A result of `fit_many` or `fit_counts`.
    a : str
        The variable that may modify the effect, such as the genotype.
    b : str
        The variable whose effect it is, such as the treatment. A number gives slopes, unless `at` has values for it.
    alpha : float
        The false discovery rate.
    reference : level or dict, optional
        The level of `b` that the others are compared with, if not the first. A dict may also name that of `a`.
    at, average, inference
        As in `means`. ``at={"stage": ["virgin", "lactating"]}`` chooses two of several levels.

    Returns
    -------
    Patterns

    Examples
    --------
    >>> sheet = pd.DataFrame({"genotype": list("aaaaaabbbbbb"), "treated": [False, True] * 6})
    >>> values = np.random.default_rng(0).normal(8, 0.2, (200, 12))
    >>> values[:3, 1:6:2] += [[2], [2], [0]]
    >>> values[:3, 7::2] += [[4], [-2], [2]]
    >>> fit = gi.fit_many("~ genotype * treated", sheet, values)
    >>> gi.patterns(fit, "genotype", "treated").table["pattern"].tolist()[:4]
    ['amplified', 'reversed', 'only in b', 'no evidence']
    """
    model = as_model(fit)
    if not model.is_many:
        raise GlmInteractError("patterns takes a result of gi.fit_many or gi.fit_counts. Use gi.compare with by=.")
    check_level(alpha, "alpha", 0.05)
    names = [model.design.variable(name).name for name in (a, b)]
    if not any(set(names) <= set(term.names) for term in model.design.terms) or names[0] == names[1]:
        raise GlmInteractError(f"The formula has no interaction of {a} with {b}. Write {a} * {b} for two variables.")
    options: dict[str, Any] = {"at": at, "inference": inference}
    if average != "balanced":
        options["average"] = average
    references = {names[1]: reference}
    if isinstance(reference, Mapping):
        references = read_references(model.rows, Query(), names, reference)
    effects = _simple_effects(model, names[0], names[1], references.get(names[1]), options)
    return Patterns(effects, names, alpha, options, references.get(names[0]))


def _name_levels(levels: list[Any]) -> list[str]:
    """Give numbers the few digits that sentences do, unless that would make two of them alike."""
    short = [phrases.level(level) for level in levels]
    return short if len(set(short)) == len(levels) else [spell(level) for level in levels]


def _simple_effects(model: Model, a: str, b: str, reference: Any, options: Mapping[str, Any]) -> Estimates:
    if not model.rows.is_continuous(model.design.variables[b]) or b in (options["at"] or {}):
        return compare(model, b, a, contrast="reference", reference=reference, **options)
    if not all(operand.expression.is_column for operand in model.design.operands if b in operand.names):
        raise GlmInteractError(
            f"The model is curved in {b}, so one slope is not its effect. "
            f"Give values to compare, as in at={{{b!r}: [0, 10]}}, or test the whole term with gi.anova."
        )
    return slopes(model, b, a, **options)
