"""`report`: the audit, every interaction and the term tests of a fit, in one call."""

from collections.abc import Sequence
from typing import Any

from glminteract.api.audit import audit
from glminteract.api.many import ManyFit
from glminteract.api.options import read_model
from glminteract.api.reports.sections import Section, attempt, left_out
from glminteract.api.tests import tests_of_terms
from glminteract.effects.hypotheses.anova import TermTests, term_tests
from glminteract.errors import GlmInteractError, check_level, listing
from glminteract.models.model import Model
from glminteract.output.formats.passages import Passage
from glminteract.output.page import Picture, Title
from glminteract.output.tables.sheets import Element, Prose, Sheet, Shown
from glminteract.output.text.phrases import count

_MOST_SECTIONS = 8
_MOST_REFIT_WORK = 5e7  # keeps the term tests to seconds; `anova` itself goes much further


class Report(Shown):
    """The result of `report`. It shows itself in a notebook, and prints as text without its plots.

    `save` writes it, plots included, as ``.html``, ``.md`` or ``.docx``.

    Examples
    --------
    >>> "Audit" in str(gi.report(gi.glm("breaks ~ wool * tension", warpbreaks)))
    True
    """

    _ENDINGS = (".html", ".md", ".docx")

    def __init__(self, title: str, elements: Sequence[Element]) -> None:
        self._elements = [Title(title, 1), *elements]

    def sheets(self) -> list[Element]:
        return list(self._elements)

    def _document(self) -> list[Passage]:
        passages: list[Passage] = []
        for element in self._elements:
            # A report is read through, so it has only part of a long table, and says so.
            shown = element.excerpt() if isinstance(element, Sheet) else element
            passages.extend(shown.passages())
        return passages


def report(fit: Any, *, level: float = 0.95, inference: str = "auto") -> Report:
    """Audit a fit, and give each interaction's test, its effects in each subgroup, a plot and sentences.

    A model without interactions gets a section for each variable instead. Where a part would be slow or is
    refused, the report takes a quicker route or leaves it out, and says so.

    Parameters
    ----------
    fit
        Any fit that `means` takes.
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
    many = fit if isinstance(fit, ManyFit) else None
    elements: list[Element] = [_summary(model)]
    if many:
        elements += [Title("Checks"), *attempt(many.checks)]
    if model.diagnosis:
        elements += [Title("Design"), *attempt(lambda: _audit(model))]

    tests, all_terms = _tests(model)
    subjects = _subjects(model)
    for names in subjects[:_MOST_SECTIONS]:
        elements += Section(model, names, level, tests, many).elements()
    if len(subjects) > _MOST_SECTIONS:
        others = listing(":".join(names) for names in subjects[_MOST_SECTIONS:])
        elements.append(Prose(f"Left out for length: {others}. Ask gi.compare, gi.slopes or gi.interaction."))
    return Report(f"Report on {model.design.formula}", [*elements, *all_terms])


def _summary(model: Model) -> Prose:
    n_rows = len(model.rows)
    if model.is_many:
        source = f"fitted to {count(model.n_responses, 'response')} in {count(n_rows, 'sample')}"
    elif n_rows:
        source = f"fitted to {count(n_rows, 'row')}"
    else:
        source = "stated by its coefficients, without data"
    return Prose(f"A model of {model.labels.outcome} with {model.labels.kind}, {source}.")


def _audit(model: Model) -> list[Element]:
    result = audit(model)
    elements: list[Element] = list(result.sheets())
    if any(cell for finding in model.faults for cell, _ in finding.causes):
        elements.append(Picture(result.plot, "The rows in each cell"))
    return elements


def _tests(model: Model) -> tuple[TermTests | None, list[Element]]:
    """Test every term once, for the sections and for the table that ends the report."""
    design, title = model.design, Title("Tests of terms")
    if not design.listed_terms:
        return None, []
    work = len(design.terms) * (len(model.rows) * len(design.variables) + len(design.columns) ** 3 / 100)
    # Under separation only refits give a valid test, whatever they cost, and score tests were asked for by name.
    needs_refits = model.predictors[0].estimability.separation or model.inference == "score"
    test = "wald" if work > _MOST_REFIT_WORK and not needs_refits else None
    try:
        tests = term_tests(model, design.listed_terms, 2 if model.diagnosis else 3, test)
    except GlmInteractError as error:
        return None, [title, left_out(error)]
    shown = tests_of_terms(model, tests)
    return tests, [title, *shown.sheets(), shown.explain().brief]


def _subjects(model: Model) -> list[tuple[str, ...]]:
    """List the variables of each widest interaction; without any, each variable; without any, nothing."""
    sets = {frozenset(term.names): term.names for term in model.design.listed_terms if term.names}
    widest = []
    for key, names in sets.items():
        if len(key) > 1 and not any(key < other for other in sets):
            widest.append(names)
    return widest or list(sets.values()) or [()]
