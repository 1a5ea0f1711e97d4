"""What the factors after a bar cost. The user asked for that, so these findings are notes."""

from collections.abc import Iterator, Sequence

import numpy as np

from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import cell_of_rows, factors_of
from glminteract.diagnostics.finding import OTHERS_STAND, Finding
from glminteract.errors import listing
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows

# With T observations in each unit, a logistic slope is too large by about 1 / T (Hahn and Newey 2004).
_FEW_OBSERVATIONS = 30
# A factor that is not absorbed is taken for matched sets if it has so many levels, with fewer observations in each.
_MANY_SETS, _SMALL_SET = 10, 10


def bar_label(term: Term) -> str:
    """Name an absorbed term as it stands after the bar."""
    return ":".join(factor.name for factor in factors_of(term))


def absorbed_dependency(diagnosis: Diagnosis, terms: Sequence[Term], count: int) -> Finding | None:
    """Explain `count` dependencies among some terms, if they are only the price of absorbing."""
    absorbed = [term for term in terms if term in diagnosis.design.absorbed]
    listed = [term for term in terms if term not in absorbed]
    if not absorbed:
        return None
    names = listing(map(bar_label, absorbed))
    if not listed:
        cause = f"the effects of {names} overlap, as when the rows fall into groups that share no level"
        effect = f"The df allow for it, by {count:,}. Only levels that rows connect can be compared."
        return Finding("absorbed", [({}, cause)], effect, "None is needed.", "note")
    widest = listed[-1]
    if not all(term.keys <= widest.keys for term in listed):
        return None  # separate terms are confounded, once the effects are taken out
    cause = f"the effects of {names} absorb {count:,} df of {widest.label}"
    remedy = f"None is needed. To estimate that part, take {names} out of the formula and pass cluster=."
    return Finding("absorbed", [({}, cause)], OTHERS_STAND, remedy, "note")


def singletons(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Count the levels that have one row."""
    for term in diagnosis.design.absorbed:
        count = np.count_nonzero(diagnosis.counts(factors_of(term)) == 1)
        if count:
            levels = "level has" if count == 1 else "levels have"
            cause = f"{bar_label(term)}: {count:,} {levels} a single row"
            effect = "Such singletons are fitted exactly, so they add nothing to other estimates or to the residual df."
            yield Finding("singleton", [({}, cause)], effect, "None is needed.", "note")


def incidental_bias(rows: Rows) -> Iterator[str]:
    """Caution a binomial model against effects that each rest on few observations (Neyman and Scott 1948)."""
    design = rows.design
    total, terms = rows.total, list(design.absorbed)
    for term in design.listed_terms:
        if len(term.operands) == len(term.factors) == 1:
            is_units = design.units is not None and design.units.term is term
            if is_units or (term.shape[0] >= _MANY_SETS and total < _SMALL_SET * term.shape[0]):
                terms.append(term)
    for term in terms:
        factors = factors_of(term)
        n_levels = term.shape[0] if len(factors) == 1 else len(np.unique(cell_of_rows(rows.witnesses, factors)))
        if total < _FEW_OBSERVATIONS * n_levels:
            yield (
                f"Each {bar_label(term)} has an effect of its own, but only {total / n_levels:.3g} observations on "
                "average. That biases the other coefficients away from 0, by as much as double with two, however "
                "many levels there are (the incidental parameter problem). Risks that are averaged over the rows are "
                "biased far less. For odds ratios, use conditional logit (statsmodels' ConditionalLogit). A linear "
                'probability model (family="gaussian", with cluster=) has no such bias either.'
            )
