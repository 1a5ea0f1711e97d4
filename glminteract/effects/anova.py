"""Tests of whole terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm  # tqdm.auto warns on import in a notebook without ipywidgets

from glminteract.effects.balanced import balanced_hypothesis, curved_numbers
from glminteract.effects.comparisons import Refits, Walds
from glminteract.effects.hypotheses import tabulate_tests
from glminteract.effects.models import describe, read_fit
from glminteract.effects.verdicts import Tests
from glminteract.errors import GlmInteractError, choose, listing
from glminteract.models.model import Fit
from glminteract.output.text import footnotes


def anova(fit: Any, *, type: int = 2, test: str | None = None, df: float | None = None, cov: Any = None) -> Tests:
    """Test each term of the model. The answers do not depend on the coding, and df counts what is estimable.

    Parameters
    ----------
    fit
        A result of `glm`, `fit_many` or ``statsmodels.formula.api``.
    type : {2, 3}
        Type 2 tests each term after all terms that do not contain it. Type 3 tests balanced means, with
        numbers at their means.
    test : {"lr", "f", "wald"}, optional
        The default is ``lr`` where the family fixes the dispersion, ``f`` where it is estimated, and ``wald``
        for a robust covariance or a model without a likelihood. Likelihood-ratio tests stay valid under
        separation.
    df, cov
        As in `means`; they imply a Wald test.

    Returns
    -------
    Tests

    Examples
    --------
    >>> fit = gi.glm("breaks ~ wool * tension", warpbreaks, family="poisson")
    >>> gi.anova(fit).table[["term", "statistic", "df"]].round(2)
               term  statistic  df
    0          wool      16.04   1
    1       tension      70.94   2
    2  wool:tension      28.09   2
    """
    model = read_fit(fit, df, cov)
    type = {"II": 2, "III": 3}.get(str(type), type)
    choose("type", type, (2, 3))
    test = _choose_test(model, test, overridden=df is not None or cov is not None)
    if type == 2 and not model.diagnosis:
        raise GlmInteractError("Type 2 tests need the data, and a stated model has none. Use type=3.")
    refits = test != "wald" and not model.many
    comparison = Refits(model, test) if refits else Walds(model)
    results = []
    for term in tqdm(model.design.terms, "Testing terms", delay=3, leave=False):
        if type == 2:
            assert model.diagnosis
            peers = model.diagnosis.peers(term)
            results.append(comparison.given(frozenset(peers)) - comparison.given(frozenset([*peers, term])))
        else:
            results.append(comparison.of_rows(balanced_hypothesis(model, term)))
    df_resid = model.covariance.df
    if refits:
        assert model.diagnosis
        df_resid = model.diagnosis.df_resid if test == "f" else np.inf
    table = tabulate_tests(model, {"term": [term.label for term in model.design.terms]}, results, df_resid)
    return Tests(
        table,
        f"Type {type} tests of terms for {describe(model).outcome}",
        _notes(model, type, test, refits, comparison),
    )


def _choose_test(fit: Fit, test: str | None, *, overridden: bool) -> str:
    why_wald = fit.no_likelihood
    if overridden:
        why_wald = "df= and cov= describe a Wald test"
    elif fit.covariance.model_root is not None and not why_wald:
        why_wald = f"the covariance is {fit.covariance.label}, which a comparison of deviances ignores"
    if test is None:
        return "wald" if why_wald else "lr" if np.all(np.isinf(fit.covariance.df)) and not fit.many else "f"
    test = str(test).lower()
    choose("test", test, ("lr", "f", "wald"))
    if test == "lr" and fit.many:
        raise GlmInteractError('Many responses are tested by the moderated F, not the likelihood ratio. Use test="f".')
    if test != "wald" and why_wald:
        raise GlmInteractError(f'test="{test}" does not suit this fit: {why_wald}. Use test="wald".')
    return test


def _notes(fit: Fit, type: int, test: str, refits: bool, comparison: Any) -> Sequence[str]:
    model = describe(fit)
    names = {
        "lr": "Likelihood-ratio chi-square",
        "f": "F, from the change in deviance",
        "wald": "Wald chi-square" if model.df == np.inf else "Wald F",
    }
    how = (
        "each term after all terms that do not contain it"
        if type == 2
        else "balanced means, with numbers at their means"
    )
    scale = f"{model.outcome} itself" if model.link == "identity" else f"{model.scale_name('link')} of {model.outcome}"
    notes = [
        f"{'F' if fit.many else names[test]}: {how}; df counts what is estimable.",
        f"Scale: {scale}. These tests have no direction.",
    ]
    if not refits:
        notes.append(footnotes.covariance_note(model))
    elif comparison.dispersion != 1:
        notes.append(f"Dispersion: {comparison.dispersion:.4g}.")
    if type == 3 and (curved := curved_numbers(fit.design)):
        notes.append(
            f"Of the terms in {listing(curved)}, the first tests the slope at the mean; the others, their coefficients."
        )
    if fit.many:
        notes.append("Adjustment: Benjamini-Hochberg across responses, within each term.")
    return [*notes, *(finding.message for finding in fit.faults), *fit.cautions]
