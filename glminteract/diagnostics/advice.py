"""Things worth a second look in a design whose estimates all stand."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import special

from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import cells_where, factor_sets
from glminteract.diagnostics.finding import Finding
from glminteract.errors import listing, spell, spell_cell

FEW_ROWS = 3
FEW_EVENTS = 5
OVERDISPERSED = 1.25


def find_advice(diagnosis: Diagnosis) -> list[Finding]:
    searches = (_sparse_cells, _numeric_codes, _missing_margins, overdispersion)
    return [finding for search in searches for finding in search(diagnosis)]


def _sparse_cells(diagnosis: Diagnosis) -> Iterator[Finding]:
    sets = factor_sets(term for term in diagnosis.design.terms if len(term.operands) > 1)
    outcome, tabulate = diagnosis.outcome, diagnosis.cells.tabulate
    for factors in (own for own in sets if not any(set(own) < set(other) for other in sets)):
        counts, unit, few = diagnosis.counts(factors), "row{}", FEW_ROWS
        if outcome and outcome.is_counted:
            counts, unit, few = tabulate(outcome.y * outcome.weights, factors), "event{}", FEW_EVENTS
        if outcome and outcome.is_binomial:
            counts, unit = (
                np.minimum(counts, tabulate(outcome.weights, factors) - counts),
                "case{} of the rarer outcome",
            )
        mask = (counts > 1e-6) & (counts < few - 1e-6)
        amounts = [f"{count:.3g} {unit.format('' if round(count, 3) == 1 else 's')}" for count in counts[mask]]
        cells = zip(cells_where(factors, mask), amounts, strict=True)
        causes = [(cell, f"only {amount} with {spell_cell(cell)}") for cell, amount in cells]
        if causes:
            effect = "Estimates for such a cell are imprecise, and their Wald intervals are rough."
            yield Finding("sparse_cell", causes, effect, "Prefer the tests of gi.anova, or merge levels.")


def _numeric_codes(diagnosis: Diagnosis) -> Iterator[Finding]:
    products = (term for term in diagnosis.design.terms if len(term.operands) > 1)
    for operand in dict.fromkeys(
        operand for term in products for operand in term.numbers if operand.expression.is_column
    ):
        variable = operand.inputs[0]
        if not np.isin(diagnosis.rows.values[variable][:100], np.arange(7)).all():
            continue
        values = np.unique(diagnosis.rows.values[variable]).tolist()
        if values[0] in (0, 1) and 2 <= values[-1] <= 6 and values == list(range(int(values[0]), int(values[-1]) + 1)):
            cause = (
                f"{variable.name} takes only the values {listing(map(spell, values))}, and is multiplied as a number"
            )
            effect = "If these are codes for groups, the products depend on arbitrary labels."
            yield Finding("numeric_codes", [({}, cause)], effect, f"If so, write factor({variable.name}).")


def _missing_margins(diagnosis: Diagnosis) -> Iterator[Finding]:
    design = diagnosis.design
    present = {term.keys for term in design.terms}
    nested = [{nesting.outer, nesting.inner} for nesting in diagnosis.nestings]
    for term in design.terms:
        parents = filter(None, itertools.combinations(term.operands, len(term.operands) - 1))
        labels = {frozenset(p.key for p in parent): ":".join(p.label for p in parent) for parent in parents}
        absent = {keys: label for keys, label in labels.items() if keys not in present}
        if absent and not any(pair <= term.keys for pair in nested):
            effect = (
                "Its columns take in those effects, so the fit is unchanged, "
                "but its test is not one of interaction alone."
                if absent.keys() <= design.spanned.keys()
                else (
                    "That forces those effects to zero at an arbitrary reference, "
                    "so results depend on the coding or the origin."
                )
            )
            remedy = f"Unless that is intended, write {' * '.join(operand.label for operand in term.operands)}."
            yield Finding(
                "missing_margin",
                [({}, f"{term.label} is in the model without {listing(absent.values())}")],
                effect,
                remedy,
            )


def overdispersion(diagnosis: Diagnosis) -> Iterator[Finding]:
    outcome, df = diagnosis.outcome, diagnosis.df_resid
    if outcome and outcome.pearson and df > 0:
        chi2 = outcome.pearson()
        if chi2 > OVERDISPERSED * df and special.chdtrc(df, chi2) < 0.01:
            cause = (
                f"{outcome.label} is overdispersed: its Pearson dispersion is {chi2 / df:.2f}, "
                "where the family assumes 1"
            )
            effect = f"Standard errors are too small by a factor of about {np.sqrt(chi2 / df):.1f}."
            options = '"quasibinomial"' if outcome.is_binomial else '"quasipoisson" or "negativebinomial"'
            yield Finding("overdispersion", [({}, cause)], effect, f"Use family={options}, or a robust cov_type.")
