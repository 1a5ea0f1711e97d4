"""Things worth a second look in a design whose estimates all stand."""

import itertools
from collections.abc import Iterator

import numpy as np

from glminteract.diagnostics.dependence import find_dependences
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.findings.sparse_cells import sparse_cells
from glminteract.diagnostics.findings.units import Units
from glminteract.errors import listing, spell

_OVERDISPERSED = 1.25  # errors are then over a tenth too small
_SIGNIFICANT = 0.01  # so that one sound fit in a hundred gets the advice, at most
_LARGEST_CODE = 6  # more groups than this are seldom labelled by numbers without anyone noticing
_FIRST_LOOK = 100  # rows in which a measurement nearly always shows that it is no code


def find_advice(diagnosis: Diagnosis) -> list[Finding]:
    searches = (_computed_columns, sparse_cells, _numeric_codes, _missing_margins, overdispersion)
    return [finding for search in searches for finding in search(diagnosis)]


def _advice(kind: str, cause: str, effect: str, remedy: str) -> Finding:
    return Finding(kind, [({}, cause)], effect, remedy, "advice")


def _computed_columns(diagnosis: Diagnosis) -> Iterator[Finding]:
    for dependence in find_dependences(diagnosis.rows):
        effect = (
            f"The formula does not say so, and effects of {listing(dependence.inputs)} that would hold "
            f"{dependence.variable} still are withheld."
        )
        remedy = f"Write {dependence.term} in place of {dependence.variable}."
        yield _advice("computed_column", dependence.phrase, effect, remedy)


def _numeric_codes(diagnosis: Diagnosis) -> Iterator[Finding]:
    products = [term for term in diagnosis.design.terms if len(term.operands) > 1]
    numbers = [operand for term in products for operand in term.numbers if operand.expression.is_column]
    for variable in dict.fromkeys(operand.inputs[0] for operand in numbers):
        values = diagnosis.rows.values[variable]
        if not set(values[:_FIRST_LOOK].tolist()) <= set(range(_LARGEST_CODE + 1)):
            continue
        distinct = np.unique(values).tolist()
        lowest, highest = distinct[0], distinct[-1]
        if lowest in (0, 1) and 2 <= highest <= _LARGEST_CODE and distinct == np.arange(lowest, highest + 1).tolist():
            codes = listing(map(spell, distinct))
            cause = f"{variable.name} takes only the values {codes}, and is multiplied as a number"
            effect = "If these are codes for groups, the products depend on arbitrary labels."
            yield _advice("numeric_codes", cause, effect, f"If so, write factor({variable.name}).")


def _missing_margins(diagnosis: Diagnosis) -> Iterator[Finding]:
    design = diagnosis.design
    units, present = Units(diagnosis), {term.keys for term in design.terms}
    nested = [{nesting.outer, nesting.inner} for nesting in diagnosis.nestings]
    for term in design.terms:
        if len(term.operands) < 2 or term in design.absorbed or any(pair <= term.keys for pair in nested):
            continue
        absent = {}
        for parent in itertools.combinations(term.operands, len(term.operands) - 1):
            keys = frozenset(operand.key for operand in parent)
            if keys not in present and not units.absorb(parent):
                absent[keys] = ":".join(operand.label for operand in parent)
        if not absent:
            continue
        if absent.keys() <= design.spanned.keys():
            effect = (
                "Its columns take in those effects, so the fit is unchanged, "
                "but its test is not one of interaction alone."
            )
        else:
            effect = (
                "That forces those effects to zero at an arbitrary reference, "
                "so results depend on the coding or the origin."
            )
        cause = f"{term.label} is in the model without {listing(absent.values())}"
        remedy = f"Unless that is intended, write {' * '.join(operand.label for operand in term.operands)}."
        yield _advice("missing_margin", cause, effect, remedy)


def overdispersion(diagnosis: Diagnosis) -> Iterator[Finding]:
    if diagnosis.needs_residuals or not diagnosis.is_overdispersed(_OVERDISPERSED, _SIGNIFICANT):
        return  # errors that come from the residuals allow for any dispersion
    outcome = diagnosis.outcome
    assert outcome and outcome.pearson
    dispersion = outcome.pearson() / diagnosis.pearson_df
    cause = f"{outcome.label} is overdispersed: its Pearson dispersion is {dispersion:.2f}, where the family assumes 1"
    effect = (
        f"Classical standard errors, such as the coefficients', are too small by a factor of about "
        f'{np.sqrt(dispersion):.1f}. Tables under inference="auto", the default, widen theirs.'
    )
    options = '"quasibinomial"' if outcome.is_binomial else '"quasipoisson" or "negativebinomial"'
    yield _advice("overdispersion", cause, effect, f"Use family={options}, or a robust cov_type.")
