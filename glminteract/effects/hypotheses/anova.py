"""Tests of whole terms."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm  # tqdm.auto warns on import in a notebook without ipywidgets

from glminteract.arrays import Array
from glminteract.effects.hypotheses.balanced import balanced_hypothesis
from glminteract.effects.hypotheses.margins import Submodels
from glminteract.effects.hypotheses.refits import Refits
from glminteract.effects.hypotheses.restrictions import estimable_part, restrict_to_zero, tabulate_tests
from glminteract.effects.query import read_list
from glminteract.errors import GlmInteractError, choose, unknown
from glminteract.formula.columns.terms import Term
from glminteract.formula.spec import DesignSpec
from glminteract.inference.likelihood.constrained import Constrained
from glminteract.inference.likelihood.score import ScoreTests
from glminteract.inference.uncertainty import Joint
from glminteract.models.model import Model

TESTS = ("lr", "f", "score", "wald")


@dataclass(frozen=True)
class TermTests:
    table: pd.DataFrame
    type: int
    test: str
    dispersion: float | None  # by which a deviance was scaled; None for a test that uses the covariance
    methods: Mapping[str, str]  # by each term's label, the method that the uncertainty named, if any
    remarks: Collection[str] = ()  # what was done to the covariance of some tests

    def of_terms(self, labels: Sequence[str]) -> "TermTests":
        table = self.table[self.table["term"].isin(labels)]
        return replace(self, table=table, methods={label: self.methods[label] for label in labels})


def find_terms(design: DesignSpec, wanted: Any) -> list[Term]:
    """Find terms by their labels, or by their variables in any order."""
    if wanted is None:
        return design.listed_terms
    found = []
    for label in read_list(wanted):
        parts = sorted(part.strip() for part in str(label).split(":"))
        exact = [t for t in design.terms if t.label == label or sorted(each.label for each in t.operands) == parts]
        matches = exact or [term for term in design.terms if sorted(term.names) == parts]
        if not matches:
            raise unknown("term", label, [term.label for term in design.terms])
        found += matches
    return list(dict.fromkeys(found))


def term_tests(model: Model, terms: Sequence[Term], type: int, test: str | None, why_wald: str = "") -> TermTests:
    chosen = _choose_test(model, test, why_wald)
    if type == 2 and not model.diagnosis:
        raise GlmInteractError("Type 2 tests need the data, and a stated model has none. Use type=3.")
    progress = tqdm(terms, "Testing terms", delay=3, leave=False)
    dispersion = None
    if chosen == "lr" and model.likelihood_ratios:
        ratios = model.likelihood_ratios
        if test is None and model.inference == "auto" and model.small_sample_ratios:
            ratios = model.small_sample_ratios
        results, dispersion = _by_uncertainty(replace(model, uncertainty=ratios), progress, type), 1.0
    elif chosen == "wald" or model.fit is None:
        results = _by_uncertainty(_with_wald_tests(model), progress, type)
    elif _is_penalised(model):
        results, dispersion = _by_uncertainty(model.under("auto"), progress, type), 1.0
    else:
        refits = _refits(model, chosen, may_switch=test is None)
        results, dispersion = [_by_refits(model, refits, term, type) for term in progress], refits.dispersion
    table = tabulate_tests(model, {"term": [term.label for term in terms]}, results)
    methods = {term.label: result.method for term, result in zip(terms, results, strict=True)}
    if chosen == "f" and isinstance(model.uncertainty, ScoreTests) and model.uncertainty.is_widened:
        methods = dict.fromkeys(methods, f"F, from the change in deviance ({model.uncertainty.label})")
    return TermTests(table, type, chosen, dispersion, methods, {result.remark for result in results} - {""})


def _is_penalised(model: Model) -> bool:
    return model.fit is not None and model.fit.solution.is_penalised


def _with_wald_tests(model: Model) -> Model:
    # A sandwich's own tests of terms are Wald's, except for a separated term, which has no other.
    if isinstance(model.uncertainty, Constrained) and not model.uncertainty.is_robust:
        return replace(model, uncertainty=model.uncertainty.wald)
    return model


def _refits(model: Model, test: str, *, may_switch: bool) -> Refits:
    assert model.fit
    uncertainty, fit, dispersion = model.uncertainty, model.fit, model.dispersion
    statistic = "deviance"
    if isinstance(uncertainty, ScoreTests):
        fit, dispersion = uncertainty.fit, uncertainty.dispersion
        if test == "lr" and may_switch and not uncertainty.thinness.is_ample:
            statistic = "either"
    df_resid = np.inf
    if test == "score":
        statistic, df_resid = "score", float(uncertainty.df)
    if test == "f":
        is_automatic = isinstance(uncertainty, ScoreTests) and fit.regular_df > 0
        df_resid = fit.regular_df if is_automatic else fit.df_resid
        if fit.family.fixes_dispersion and np.isinf(uncertainty.df):
            dispersion = fit.regular_dispersion if is_automatic else fit.pearson_dispersion
    return Refits(fit, dispersion, df_resid, statistic, counts_all_df=model.inference == "classical")


def _by_uncertainty(model: Model, terms: Iterable[Term], type: int) -> list[Joint]:
    if type == 3:
        return [model.uncertainty.test(restrict_to_zero(model, balanced_hypothesis(model, term))) for term in terms]
    assert model.diagnosis
    submodels, results = Submodels(model.diagnosis), []
    for term in terms:
        peers = model.diagnosis.peers(term)
        relatives, given = _estimable(model, submodels.outside([*peers, term])), None
        if len(relatives):
            given = restrict_to_zero(model, relatives)
        whole = _estimable(model, submodels.outside(peers))
        results.append(model.uncertainty.test(restrict_to_zero(model, whole, given)))
    return results


def _estimable(model: Model, rows: Array) -> Array:
    """Drop the part of a hypothesis that is lost to more than the design, as to a Cox model's strata."""
    assert model.diagnosis
    span = model.predictors[0].estimability.span
    if span is None or span is model.diagnosis.basis.span:
        return rows
    return estimable_part(model, rows)


def _by_refits(model: Model, refits: Refits, term: Term, type: int) -> Joint:
    if type == 3:
        return refits.of_rows(balanced_hypothesis(model, term))
    assert model.diagnosis
    return refits.of_term(term, model.diagnosis.peers(term))


def _default_test(model: Model) -> str:
    if _is_penalised(model) and model.inference == "classical":
        return "wald"
    if model.likelihood_ratios:
        return "lr"
    if model.inference == "score":
        return "score"
    if model.is_many or np.isfinite(model.uncertainty.df):
        return "f"
    return "lr"


def _choose_test(model: Model, test: str | None, why_wald: str) -> str:
    if not why_wald and model.fit is None and not (model.is_many or model.likelihood_ratios):
        why_wald = model.no_likelihood
    if not why_wald and model.uncertainty.is_robust:
        why_wald = f"the covariance is {model.uncertainty.label}, which a comparison of deviances ignores"
    if test is None:
        return "wald" if why_wald else _default_test(model)
    test = str(test).lower()
    choose("test", test, TESTS)
    if test in ("lr", "score") and model.is_many:
        name = {"lr": "the likelihood ratio", "score": "the score"}[test]
        raise GlmInteractError(f'Many responses are tested by the moderated F, not {name}. Use test="f".')
    if test != "score" and model.inference == "score":
        raise GlmInteractError(f'test="{test}" and inference="score" ask for different tests. Leave out one.')
    if test != "wald" and why_wald:
        raise GlmInteractError(f'test="{test}" does not suit this fit: {why_wald}. Use test="wald".')
    if test in ("f", "score") and model.likelihood_ratios:
        raise GlmInteractError(f'test="{test}" is for a GLM, which this model is not. Use test="lr".')
    if test in ("f", "score") and _is_penalised(model):
        raise GlmInteractError(f'test="{test}" would ignore the penalty. Use test="lr", for the penalised likelihood.')
    return test
