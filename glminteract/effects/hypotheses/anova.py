"""Tests of whole terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm  # tqdm.auto warns on import in a notebook without ipywidgets

from glminteract.effects.hypotheses.balanced import balanced_hypothesis
from glminteract.effects.hypotheses.margins import Submodels
from glminteract.effects.hypotheses.refits import Refits
from glminteract.effects.hypotheses.restrictions import restrict_to_zero, tabulate_tests
from glminteract.errors import GlmInteractError, choose, unknown
from glminteract.formula.spec import DesignSpec
from glminteract.formula.terms import Term
from glminteract.inference.uncertainty import Joint
from glminteract.models.model import Model

TESTS = ("lr", "f", "wald")


@dataclass(frozen=True)
class TermTests:
    table: pd.DataFrame
    test: str
    dispersion: float | None  # by which a deviance was scaled; None for a test that uses the covariance
    methods: Sequence[str]  # those that the uncertainty named


def find_terms(design: DesignSpec, wanted: Any) -> list[Term]:
    """Find terms by their labels, or by their variables in any order."""
    if wanted is None:
        return design.terms
    found = []
    for label in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
        parts = sorted(part.strip() for part in str(label).split(":"))
        exact = [t for t in design.terms if t.label == label or sorted(each.label for each in t.operands) == parts]
        matches = exact or [term for term in design.terms if sorted(term.names) == parts]
        if not matches:
            raise unknown("term", label, [term.label for term in design.terms])
        found += matches
    return list(dict.fromkeys(found))


def term_tests(model: Model, terms: Sequence[Term], type: int, test: str | None, why_wald: str = "") -> TermTests:
    test = _choose_test(model, test, why_wald)
    if type == 2 and not model.diagnosis:
        raise GlmInteractError("Type 2 tests need the data, and a stated model has none. Use type=3.")
    progress = tqdm(terms, "Testing terms", delay=3, leave=False)
    dispersion = None
    if test == "wald" or model.fit is None:
        results = _by_uncertainty(model, progress, type)
    else:
        dispersion = model.dispersion
        if test == "f" and model.fit.family.fixes_dispersion:
            dispersion = model.fit.pearson_dispersion
        refits = Refits(model.fit, dispersion, model.fit.df_resid if test == "f" else np.inf)
        results = [_by_refits(model, refits, term, type) for term in progress]
    table = tabulate_tests(model, {"term": [term.label for term in terms]}, results)
    return TermTests(table, test, dispersion, list(dict.fromkeys(each.method for each in results if each.method)))


def _by_uncertainty(model: Model, terms: Sequence[Term], type: int) -> list[Joint]:
    if type == 3:
        return [model.uncertainty.test(restrict_to_zero(model, balanced_hypothesis(model, term))) for term in terms]
    assert model.diagnosis
    submodels, results = Submodels(model.diagnosis), []
    for term in terms:
        peers = model.diagnosis.peers(term)
        relatives = submodels.outside([*peers, term])
        given = restrict_to_zero(model, relatives) if len(relatives) else None
        results.append(model.uncertainty.test(restrict_to_zero(model, submodels.outside(peers), given)))
    return results


def _by_refits(model: Model, refits: Refits, term: Term, type: int) -> Joint:
    if type == 3:
        return refits.of_rows(balanced_hypothesis(model, term))
    assert model.diagnosis
    peers = model.diagnosis.peers(term)
    return refits.given(frozenset(peers)) - refits.given(frozenset([*peers, term]))


def _choose_test(model: Model, test: str | None, why_wald: str) -> str:
    if not why_wald and model.fit is None and not model.is_many:
        why_wald = model.no_likelihood
    if not why_wald and model.uncertainty.is_robust:
        why_wald = f"the covariance is {model.uncertainty.label}, which a comparison of deviances ignores"
    if test is None:
        if why_wald:
            return "wald"
        return "f" if model.is_many or np.isfinite(model.uncertainty.df) else "lr"
    test = str(test).lower()
    choose("test", test, TESTS)
    if test == "lr" and model.is_many:
        raise GlmInteractError('Many responses are tested by the moderated F, not the likelihood ratio. Use test="f".')
    if test != "wald" and why_wald:
        raise GlmInteractError(f'test="{test}" does not suit this fit: {why_wald}. Use test="wald".')
    return test
