"""A report's section on one term: its test, the effect in each subgroup, a plot, and how the effects differ."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from glminteract.api.estimates import Estimates
from glminteract.api.many import ManyFit
from glminteract.api.plot import plot
from glminteract.api.questions import compare, interaction, means, slopes
from glminteract.api.tests import Tests, tests_of_terms
from glminteract.effects.hypotheses.anova import TermTests
from glminteract.effects.query import default_values
from glminteract.effects.steps import typical_of_steps
from glminteract.errors import GlmInteractError, listing
from glminteract.models.model import Model
from glminteract.output.page import Picture, Title
from glminteract.output.tables.sheets import Element, Prose
from glminteract.output.text.sentences import reads_as_ratio

# Levels are compared with the first, and not with each other, where their pairs would make too long a table.
_FEW_PAIRS, _MOST_PAIRS = 6, 45  # that any group or response may have, and that one response's table may
_STRONGEST = 6  # of many responses, which are drawn
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of a number, at which curves are compared
# Budgets that keep a report to seconds. The functions behind it go much further when asked directly.
_MOST_POINTS = 200_000  # to average over, for one table on the response scale
_MOST_ROW_POINTS = 1_000_000  # likewise over the rows, whose points cost less
_POINTS_FOR_A_CURVE = 30
_MOST_ROWS = 2_000_000  # in one table, over all responses
_OTHER_REFERENCE = (
    "Each level is compared with the first. For another, such as the last year before a treatment, "
    'use gi.interaction with contrast="reference" and reference=.'
)


def attempt(part: Callable[[], Sequence[Element]]) -> Sequence[Element]:
    """Build one part, or say why it was refused."""
    try:
        return part()
    except GlmInteractError as error:
        return [left_out(error)]


def left_out(error: GlmInteractError) -> Prose:
    return Prose(f"This part is left out. {error}")


def _sheets(result: Estimates) -> Sequence[Element]:
    """Show a result's tables, with ratios in place of differences of logarithms."""
    first, *others = result._answers
    if not reads_as_ratio(first):
        return result.sheets()
    return [sheet for answer in (first.exp(None), *others) for sheet in Estimates([answer]).sheets()]


def _says_something(result: Estimates) -> bool:
    return bool((result.table["status"] != "not_estimable").any())


class Section:
    """The focal variable is a continuous number if there is one, and otherwise the factor with the fewest levels."""

    def __init__(
        self, model: Model, names: Sequence[str], level: float, tests: TermTests | None, many: ManyFit | None
    ) -> None:
        rows, variables = model.rows, model.design.variables
        self.model, self.names, self.tests, self.many = model, names, tests, many
        self.sizes = {name: len(default_values(rows, variables[name])) for name in names}
        steps = typical_of_steps(model, names) if len(names) > 1 else {}
        self.sizes |= {name: len(values) for name, values in steps.items()}
        self.factors = [name for name in names if rows.has_levels(variables[name]) or name in steps]
        self.numbers = [name for name in names if name not in self.factors]
        self.factors.sort(key=self.sizes.__getitem__)
        self.numbers.sort(key=lambda name: not self._is_bent(name))
        self.is_curved = bool(self.numbers and len(rows)) and self._is_bent(self.numbers[0])
        self.options, self.note = self._averaging()
        self.options |= {"level": level, "inference": model.inference}
        self.options["at"] = {name: variables[name].shown(values) for name, values in steps.items()}

    def _is_bent(self, name: str) -> bool:
        """Tell whether a number enters through a transform, so that one slope says little."""
        operands = self.model.design.operands
        return any(name in operand.names and not operand.expression.is_column for operand in operands)

    def _averaging(self) -> tuple[dict[str, Any], str]:
        """Choose an average that is quick on the response scale, with a note if it is not the default."""
        model = self.model
        if model.outcomes.is_identity or model.outcomes.refusal:
            return {}, ""
        cells = math.prod(self.sizes.values())
        if self.numbers:
            cells *= _POINTS_FOR_A_CURVE // self.sizes[self.numbers[0]]
        others = [each for name, each in model.design.variables.items() if name not in self.names]
        background = math.prod(len(each.levels) for each in others if each.levels)
        if background == 1 or cells * background <= _MOST_POINTS:
            return {}, ""
        why = "The other factors have too many combinations for a quick balanced average on the response scale"
        if 0 < cells * len(model.rows) <= _MOST_ROW_POINTS:
            return {"average": "counterfactual"}, f"{why}, so this section averages over the rows."
        return {"scale": "link"}, f'{why}, so this section gives the link scale. Try average="observed".'

    def elements(self) -> list[Element]:
        if not self.names:
            return [Title("Overall mean"), *attempt(self._means)]
        is_interaction = len(self.names) > 1
        elements: list[Element] = [Title(f"Interaction of {listing(self.names)}" if is_interaction else self.names[0])]
        whole = self._whole_term()
        if whole and (is_interaction or self.is_curved):
            elements += [*whole.sheets(), whole.explain().brief]
        if self.note:
            elements.append(Prose(self.note))
        if self.is_curved:  # the curves say more than any table of them
            elements += [*self._pictures(whole), *attempt(self._along_curves)]
        else:
            elements += [*attempt(self._effects), *self._pictures(whole)]
            if is_interaction:
                elements += attempt(self._differences)
        if not self.numbers and not self.model.is_many:
            elements += attempt(self._means)
        return elements

    def _whole_term(self) -> Tests | None:
        """Keep the tests of the terms in exactly these variables."""
        if self.tests is None:
            return None
        labels = [term.label for term in self.model.design.listed_terms if set(term.names) == set(self.names)]
        return tests_of_terms(self.model, self.tests.of_terms(labels), f"Test of {listing(labels)} as a whole")

    def _method(self, factors: Sequence[str], n_groups: int = 1) -> str:
        """Choose how to contrast some factors, and refuse a table that would be slow."""
        sizes = [self.sizes[name] for name in factors]
        n_rows, method = math.prod(math.comb(size, 2) for size in sizes), "pairwise"
        if n_rows > _FEW_PAIRS and (self.model.is_many or n_rows * n_groups > _MOST_PAIRS):
            n_rows, method = math.prod(size - 1 for size in sizes), "reference"
        self._check_size(n_rows * n_groups)
        return method

    def _check_size(self, n_estimates: int) -> None:
        n_rows = n_estimates * self.model.n_responses
        if n_rows > _MOST_ROWS:
            raise GlmInteractError(f"Its {n_rows:,} rows would be slow. Ask gi.interaction for those you need.")

    def _effects(self) -> Sequence[Element]:
        """Give the focal variable's effect in each combination of the others."""
        names = [*self.numbers[:1], *self.factors, *self.numbers[1:]]
        for focal in names:  # unit effects may absorb one variable's effects, and leave the other's
            by = [name for name in names if name != focal]
            result = self._effects_of(focal, by)
            if _says_something(result):
                break
        if by:  # the sentences on how these differ will tell them
            return _sheets(result) if _says_something(result) else []
        return self._conclusion(result)

    def _effects_of(self, focal: str, by: Sequence[str]) -> Estimates:
        n_groups = math.prod(self.sizes[name] for name in by)
        if focal in self.numbers:
            self._check_size(n_groups)
            return slopes(self.model, focal, by, **self.options)
        return compare(self.model, focal, by, contrast=self._method([focal], n_groups), **self.options)

    def _differences(self) -> Sequence[Element]:
        options = dict(self.options)
        if self.factors:
            options["contrast"] = self._method(self.factors)
        elements = self._conclusion(interaction(self.model, *self.factors, *self.numbers, **options))
        if options.get("contrast") == "reference":
            elements.append(Prose(_OTHER_REFERENCE))
        return elements

    def _along_curves(self) -> Sequence[Element]:
        """Compare the groups' curves at several values of the number; without groups, give the slope at those."""
        if self.model.is_many:
            return []
        x, *others = self.numbers
        variable = self.model.design.variables[x]
        values = np.unique(self.model.rows.quantiles(variable, _QUANTILES))
        options: dict[str, Any] = self.options | {"at": self.options["at"] | {x: variable.shown(values)}}
        if not self.factors:
            return self._conclusion(slopes(self.model, x, [*others, x], **options))
        focal, *by = self.factors
        method = self._method([focal], len(values) * math.prod(self.sizes[name] for name in [*by, *others]))
        return self._conclusion(compare(self.model, focal, [*by, *others, x], contrast=method, **options))

    def _means(self) -> Sequence[Element]:
        if self.model.predictors[0].why_no_level and (self.model.outcomes.refusal or "scale" in self.options):
            return []
        result = means(self.model, self.names, **self.options)
        return result.sheets() if _says_something(result) else []

    def _pictures(self, whole: Tests | None) -> list[Element]:
        if self.numbers:
            x, *by = [self.numbers[0], *self.factors, *self.numbers[1:]]
        else:
            *by, x = sorted(self.factors, key=lambda name: name in self.options["at"])
        options = dict(self.options)
        options["at"] = {name: values for name, values in options["at"].items() if name != x}
        if not self.model.is_many:
            return [Picture(partial(plot, self.model, x, by, **options), f"The fitted model against {x}")]
        if not (whole and self.many):
            return []
        strongest = whole.top(_STRONGEST).drop_duplicates("response")
        draw = partial(self.many.plot_genes, strongest, x, by, **options)
        return [Picture(draw, f"The responses with the strongest evidence, against {x}")]

    def _conclusion(self, result: Estimates) -> list[Element]:
        elements = list(_sheets(result))
        if self.model.is_many:
            elements.append(Picture(result.plot, "Volcano plot"))
        return [*elements, result.explain().brief]
