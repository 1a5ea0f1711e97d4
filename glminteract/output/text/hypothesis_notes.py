"""The titles and footnotes of term tests and joint tests."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.description import Description
from glminteract.effects.hypotheses.anova import TermTests
from glminteract.effects.hypotheses.balanced import curved_numbers
from glminteract.effects.tabulation import describe_method
from glminteract.errors import listing
from glminteract.inference.uncertainty import Joint
from glminteract.models.model import Model
from glminteract.output.text import facts, footnotes
from glminteract.output.text.phrases import capital

_NAMES = {"lr": "Likelihood-ratio chi-square", "f": "F, from the change in deviance", "score": "Score chi-square"}
_FEWEST_USEFUL_DF = 2
_TYPES = {2: "each term after all terms that do not contain it", 3: "balanced means, with numbers at their means"}


def _wald(df_resid: float | None) -> str:
    return "Wald chi-square" if df_resid == np.inf else "Wald F"


def _named_methods(tests: TermTests) -> str:
    """Name the methods that the uncertainty chose. If the default gave only some terms a score test, say which."""
    named = {term: method for term, method in tests.methods.items() if method}
    methods = listing(dict.fromkeys(named.values()))
    if tests.test == "lr" and 0 < len(named) < len(tests.methods):
        return f"{methods} for {listing(named)} (little information), and likelihood-ratio chi-square for the others"
    if tests.test == "wald" and 0 < len(named) < len(tests.methods):
        return f"{methods} for {listing(named)}, and Wald's test for the others"
    return methods


def _curve_notes(model: Model, tests: TermTests) -> list[str]:
    """Say what is tested where a curve is written in several terms, as in ``x + I(x^2)``."""
    tested = {name for term in model.design.terms if term.label in tests.methods for name in term.names}
    curved = [name for name in curved_numbers(model.design) if name in tested]
    if not curved:
        return []
    if tests.type == 3:
        return [
            f"Of the terms in {listing(curved)}, the first tests the slope at the mean; the others, their coefficients."
        ]
    return [
        f"The curve in {name} has several terms, each tested beside the others. Beside a square, {name} itself tests "
        f"the slope at {name} = 0, which changes with its origin. One term, such as poly({name}, 2), is tested whole."
        for name in curved
    ]


def _remark_notes(remarks: Collection[str]) -> list[str]:
    return [f"Some tests were made {remark}." for remark in sorted(remarks)]


def _weakness_notes(model: Model, df_resid: Array) -> list[str]:
    """Say that a large p-value may come from the clusters' number, and not from the effects."""
    if "clusters" not in model.settings or not (df_resid < _FEWEST_USEFUL_DF).any():
        return []
    return [
        f"A test on fewer than {_FEWEST_USEFUL_DF} residual df misses even very large effects: the clusters are too "
        "few for it. If they vary alike, as whole plots do, a mixed model has far more power."
    ]


def describe_term_tests(model: Model, tests: TermTests) -> tuple[str, list[str]]:
    labels, method = model.labels, describe_method(model.uncertainty, tests.table["df_resid"], {})
    name = _named_methods(tests) or _NAMES.get(tests.test) or _wald(method.df)
    if model.is_many:
        name = "F"
    scale = f"{labels.link_scale} of {labels.link_outcome or labels.outcome}"
    if labels.against is not None:
        scale += f" against {labels.against}, for all outcomes together"
    if labels.link_scale == "mean":
        scale = f"{labels.outcome} itself"
    notes = [
        f"{capital(name)}: {_TYPES[tests.type]}; df counts what is estimable.",
        f"Scale: {scale}. These tests have no direction.",
    ]
    if tests.dispersion is None:
        notes.append(footnotes.covariance_note(method))
    elif tests.dispersion != 1:
        notes.append(f"Dispersion: {tests.dispersion:.4g}.")
    notes += [*_remark_notes(tests.remarks), *_curve_notes(model, tests)]
    notes += _weakness_notes(model, tests.table["df_resid"].to_numpy())
    if model.is_many:
        notes.append("Adjustment: Benjamini-Hochberg across responses, within each term.")
    return f"Type {tests.type} tests of terms for {labels.outcome}", notes


def _additive_notes(description: Description) -> list[str]:
    if description.quantity != "additive":
        return []
    if description.across_groups:
        return list(description.notes)
    note = "The rows are those of RERI, which is 0 just where the other measures show no interaction."
    if len(description.axes) > len(description.contrasted) + 1:
        note += " To test whether the groups differ, use contrast().joint_test()."
    return [note, *description.notes]


def describe_joint_test(answers: Sequence[Answer], results: Sequence[Joint]) -> tuple[str, list[str]]:
    description = replace(answers[0].description, scales=[answer.scale for answer in answers])
    description = facts.completed(description, answers)
    if description.scales == ["link"]:
        description = replace(description, base=None, geometric_over=())
    df_resid = np.concatenate([np.ravel(result.df_resid) for result in results])
    method = describe_method(answers[0].model.uncertainty, df_resid, {})
    name = listing(dict.fromkeys(result.method or _wald(method.df) for result in results))
    notes = [
        f"{capital(name)}: a test that every row is {description.null:.6g}; df counts the independent, estimable ones.",
        *_additive_notes(description),
        footnotes.scale_note(description),
        *footnotes.averaging_notes(description),
        footnotes.covariance_note(method),
        *_remark_notes({result.remark for result in results} - {""}),
        *_weakness_notes(answers[0].model, df_resid),
    ]
    return f"Joint test: {footnotes.title(description)}", notes
