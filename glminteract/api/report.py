"""`report`: the audit, the term tests and every interaction of a fit, in one call."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from glminteract.api.anova import anova
from glminteract.api.audit import audit
from glminteract.api.estimates import Estimates
from glminteract.api.many import ManyFit
from glminteract.api.options import read_model
from glminteract.api.plot import plot
from glminteract.api.questions import interaction, means, slopes
from glminteract.effects.query import default_values
from glminteract.effects.tabulation import describe_method
from glminteract.errors import GlmInteractError, check_level, listing
from glminteract.models.model import Model
from glminteract.output.page import Heading, Picture
from glminteract.output.tables.sheets import Element, Prose, Shown
from glminteract.output.text import footnotes
from glminteract.output.text.phrases import count

_MOST_SECTIONS = 8
_MOST_PAIRS = 45  # past this, levels are compared with the first instead of with each other
# Budgets that keep a report to seconds. The functions behind it go much further when asked directly.
_MOST_POINTS = 200_000  # to average over, for one table on the response scale
_MOST_REFIT_WORK = 5e7
_MOST_ROWS = 2_000_000  # in one table, over all responses


class Report(Shown):
    """The result of `report`. It shows itself in a notebook, and prints as text without its plots.

    Examples
    --------
    >>> "Audit" in str(gi.report(gi.glm("breaks ~ wool * tension", warpbreaks)))
    True
    """

    _ENDINGS = (".html", ".md", ".docx")

    def __init__(self, title: str, blocks: Sequence[Element]) -> None:
        self._title, self._parts = title, blocks

    def sheets(self) -> list[Element]:
        return [Heading(self._title, 1), *self._parts]


def report(fit: Any, *, level: float = 0.95, inference: str = "auto") -> Report:
    """Audit a fit, test its terms, and give each interaction's estimates, contrasts, plot and sentences.

    A model without interactions gets a section for each variable instead. Where a part would be slow or is
    refused, the report takes a quicker route or leaves it out, and says so.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many`, `from_coefficients` or ``statsmodels.formula.api``.
    level : float
        The confidence level.
    inference : {"auto", "classical", "score"}
        As in `means`.

    Returns
    -------
    Report

    Examples
    --------
    >>> print(gi.report(gi.glm("breaks ~ wool * tension", warpbreaks)))
    Report on breaks ~ wool * tension
    =================================
    ...
    Interaction of wool and tension
    ...
    """
    model, level = read_model(fit, inference), check_level(level)
    blocks: list[Element] = [_summary(model)]
    if model.diagnosis:
        blocks += [Heading("Design"), *_attempt(_audit, model)]
    if isinstance(fit, ManyFit):
        blocks += _checks(fit)
    if model.design.terms:
        blocks += [Heading("Tests of terms"), *_attempt(_tests, model)]
    subjects = _subjects(model)
    for names in subjects[:_MOST_SECTIONS]:
        blocks += _Section(model, names, level).blocks()
    if rest := subjects[_MOST_SECTIONS:]:
        left_out = listing(":".join(names) for names in rest)
        blocks.append(Prose(f"Left out for length: {left_out}. Ask gi.means, gi.slopes or gi.interaction."))
    return Report(f"Report on {model.design.formula}", blocks)


def _attempt(part: Callable[..., Sequence[Element]], *arguments: Any) -> Sequence[Element]:
    """Build one part, or say why it was refused."""
    try:
        return part(*arguments)
    except GlmInteractError as error:
        return [Prose(f"This part is left out. {error}")]


def _summary(fit: Model) -> Prose:
    n_rows = len(fit.rows)
    source = f"fitted to {count(n_rows, 'row')}" if n_rows else "stated by its coefficients, without data"
    if fit.is_many:
        source = f"fitted to {count(fit.n_responses, 'response')} in {count(n_rows, 'sample')}"
    kind = f"A model of {fit.labels.outcome} with {fit.labels.kind}, {source}."
    return Prose.of([kind, footnotes.covariance_note(describe_method(fit.uncertainty, [], {}))])


def _audit(fit: Model) -> list[Element]:
    result = audit(fit)
    names_cells = any(cell for finding in fit.faults for cell, _ in finding.causes)
    return [*result.sheets(), *[Picture(result.plot, "The rows in each cell")] * names_cells]


def _checks(fit: ManyFit) -> list[Element]:
    names = listing(fit.samples.index[fit.samples["stands_out"]])
    verdict = f"Samples whose residuals stand out: {names}." if names else "No sample's residuals stand out."
    pictures = [Picture(partial(fit.plot, kind), f"Check of the {kind}") for kind in ("variance", "samples")]
    return [Heading("Variances and samples"), *pictures, Prose(verdict)]


def _tests(fit: Model) -> list[Element]:
    design = fit.design
    work = len(design.terms) * (len(fit.rows) * len(design.variables) + len(design.columns) ** 3 / 100)
    # Under separation only refits give a valid test, whatever they cost.
    test = "wald" if work > _MOST_REFIT_WORK and not fit.predictors[0].estimability.separation else None
    tests = anova(fit, type=2 if fit.diagnosis else 3, test=test, inference=fit.inference)
    return [*tests.sheets(), tests.explain().brief]


def _subjects(fit: Model) -> list[tuple[str, ...]]:
    """List the variables of each widest interaction; without any, each variable; without any, nothing."""
    sets = {frozenset(term.names): term.names for term in fit.design.terms if term.names}
    crossed = {key: names for key, names in sets.items() if len(key) > 1}
    widest = [names for key, names in crossed.items() if not any(key < other for other in crossed)]
    return widest or list(sets.values()) or [()]


class _Section:
    """The estimates, contrasts, plot and sentences for the variables of one term."""

    def __init__(self, fit: Model, names: tuple[str, ...], level: float) -> None:
        variables = fit.design.variables
        self.fit, self.names = fit, names
        self.factors = [name for name in names if variables[name].is_factor]
        numbers = [name for name in names if name not in self.factors]
        self.numbers = sorted(numbers, key=lambda name: not fit.rows.is_continuous(variables[name]))
        self.sizes = [len(default_values(fit.rows, variables[name])) for name in self.factors]
        # One slope says little of a curve, so that is shown at several values.
        bent = {name for operand in fit.design.operands if not operand.expression.is_column for name in operand.names}
        self.along = [name for name in self.numbers[:1] if name in bent and len(fit.rows) and not fit.is_many]
        self.options, self.note = self._averaging()
        self.options |= {"level": level, "inference": fit.inference}

    def _averaging(self) -> tuple[dict[str, Any], str]:
        """Choose an average that is quick on the response scale, with a note if it is not the default."""
        design = self.fit.design
        cells = math.prod(self.sizes) * 3 ** len(self.numbers[1:]) * (30 if self.numbers else 1)
        others = [each for name, each in design.variables.items() if each.is_factor and name not in self.names]
        background = math.prod(len(default_values(self.fit.rows, each)) for each in others)
        if self.fit.outcomes.is_identity or background == 1 or cells * background <= _MOST_POINTS:
            return {}, ""
        why = "The other factors have too many combinations for a quick balanced average on the response scale"
        if 0 < cells * len(self.fit.rows) <= 5 * _MOST_POINTS:
            return {"average": "counterfactual"}, f"{why}, so this section averages over the rows."
        return {"scale": "link"}, f'{why}, so this section gives the link scale. Try average="observed".'

    def blocks(self) -> list[Element]:
        title = f"Interaction of {listing(self.names)}" if self.names[1:] else "".join(self.names)
        blocks: list[Element] = [Heading(title or "Overall mean"), *[Prose(self.note)] * bool(self.note)]
        has_contrasts = bool(self.factors or self.numbers[1:])
        if not (self.fit.is_many and has_contrasts):
            blocks += _attempt(self._estimates, not has_contrasts)
        if self.names and not self.fit.is_many:
            blocks.append(self._picture())
        return [*blocks, *(_attempt(self._contrasts) if has_contrasts else ())]

    def _estimates(self, is_last: bool) -> list[Element]:
        if self.numbers:
            result = slopes(self.fit, self.numbers[0], [*self.factors, *self.numbers[1:], *self.along], **self.options)
        else:
            result = means(self.fit, self.factors, **self.options)
        return self._conclusion(result) if is_last else [*result.sheets()]

    def _picture(self) -> Picture:
        variables = self.fit.design.variables
        x, *by = self.numbers[:1] + sorted(self.factors, key=lambda name: -len(variables[name].levels or ()))
        by += self.numbers[1:]
        return Picture(partial(plot, self.fit, x, by, **self.options), f"Fitted means against {x}")

    def _contrasts(self) -> list[Element]:
        n_responses = self.fit.n_responses
        n_pairs = math.prod(math.comb(size, 2) for size in self.sizes)
        is_short = n_pairs <= (6 if self.fit.is_many else _MOST_PAIRS)
        method = "pairwise" if is_short else "reference"
        n_rows = n_responses * (n_pairs if is_short else math.prod(size - 1 for size in self.sizes))
        if n_rows > _MOST_ROWS:
            raise GlmInteractError(f"Its {n_rows:,} rows would be slow. Ask gi.interaction for those you need.")
        if self.names[1:]:
            return self._conclusion(
                interaction(self.fit, *self.factors, *self.numbers, by=self.along, contrast=method, **self.options)
            )
        return self._conclusion(means(self.fit, self.factors, **self.options).contrast(method))

    def _conclusion(self, result: Estimates) -> list[Element]:
        has_volcano = bool(self.fit.is_many and self.names)
        return [*result.sheets(), *[Picture(result.plot, "Volcano plot")] * has_volcano, result.explain().brief]
