"""Why a design does not determine all its coefficients, in the user's own names."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import (
    Factors,
    beyond_margins,
    cells_where,
    factor_sets,
    factors_of,
)
from glminteract.diagnostics.finding import OTHERS_STAND, Causes, Finding
from glminteract.diagnostics.findings.absorbed import absorbed_dependency, singletons
from glminteract.diagnostics.findings.separation_causes import explain_separation
from glminteract.diagnostics.findings.units import Units
from glminteract.errors import listing, spell, spell_cell
from glminteract.formula.columns.terms import Term
from glminteract.formula.rows import Rows
from glminteract.formula.values.variables import Variable

_MOST_SHOWN = 6  # columns of an equation, in a message
_SAME_VALUE = 1e-14  # numbers that differ by less, relatively, differ by rounding

Explained = tuple[Finding, list[Term]]  # a finding, with the terms whose dependencies it accounts for


def find_faults(diagnosis: Diagnosis) -> list[Finding]:
    """Explain all that the data leave undetermined: the faults, and then the notes on what is so by intent."""
    findings = _rank_findings(diagnosis) if diagnosis.is_deficient else []
    findings += diagnosis.known_faults
    if diagnosis.separation:
        findings += explain_separation(diagnosis, diagnosis.separation)
    findings += singletons(diagnosis)
    if diagnosis.needs_residuals and diagnosis.df_resid <= 0:
        cause = f"the model has as many parameters as observations ({diagnosis.basis.rank:,})"
        effect = "No residual df are left, so the estimates stand but have no standard error, test or interval."
        remedy = "Leave out the highest interaction, or collect replicates."
        findings.append(Finding("no_residual_df", [({}, cause)], effect, remedy))
    return sorted(findings, key=lambda finding: finding.severity != "fault")


def _rank_findings(diagnosis: Diagnosis) -> list[Finding]:
    units = Units(diagnosis)
    found = [
        *_unused_levels(diagnosis),
        *_nestings(diagnosis, units),
        *_absorbed_numbers(units),
        *_missing_cells(diagnosis, units),
        *_constants(diagnosis),
    ]
    findings = [_about(finding, terms) for finding, terms in found]
    if units.explain_the_rank and findings:
        return findings
    findings += _other_dependencies(diagnosis, {term for _, terms in found for term in terms})
    if not any(finding.severity == "fault" for finding in findings):
        # Something else is amiss within the terms that the notes speak of.
        findings += [each for each in _other_dependencies(diagnosis, set()) if each.severity == "fault"]
    return findings


def _about(finding: Finding, terms: Iterable[Term]) -> Finding:
    return replace(finding, terms=[term.label for term in terms])


def _labels(terms: Iterable[Term]) -> str:
    return listing(term.label for term in terms)


def _unused_levels(diagnosis: Diagnosis) -> Iterator[Explained]:
    for name, levels in diagnosis.design.unused.items():
        causes = [({name: level}, f"no rows with {spell_cell({name: level})}") for level in levels]
        effect = "statsmodels kept the level, so its coefficients mislead. The tables here leave it out, and stand."
        remedy = f"Call remove_unused_categories() on {name} after dropping missing rows, or fit with gi.glm."
        terms = [term for term in diagnosis.tangled if name in term.names]
        yield Finding("missing_cell", causes, effect, remedy), terms


def _to_compare(diagnosis: Diagnosis, between: str, unit: str) -> str:
    """Say how to estimate an effect that lies between units."""
    if diagnosis.has_blocks:
        return f'To compare {between}, take {unit} out of the formula and pass block="{unit}".'
    return (
        f'To compare {between}, take {unit} out of the formula and pass cluster="{unit}" '
        "(block= in gi.fit_many), or fit a mixed model."
    )


def _nestings(diagnosis: Diagnosis, units: Units) -> Iterator[Explained]:
    for nesting in diagnosis.nestings:
        outer, inner = nesting.outer.name, nesting.inner.name
        terms = [term for term in diagnosis.tangled if {nesting.outer, nesting.inner} & set(factors_of(term))]
        if not nesting.is_strict:
            if any(term in diagnosis.design.absorbed for term in terms):
                continue  # what an absorbed factor takes in is noted with the other dependencies
            cause = f"{outer} and {inner} are confounded: each level of one occurs with one level of the other"
            effect = f"Their effects cannot be told apart. {OTHERS_STAND}"
            yield Finding("confounded", [({}, cause)], effect, "Keep one of the two."), terms
            continue
        is_intended = any(absorption.unit is nesting.inner for absorption in units.intended)
        stand = f"Comparisons of {inner} within one level of {outer} stand"
        remedy = _to_compare(diagnosis, outer, inner)
        if nesting.is_declared(diagnosis.design.terms):
            effect = f"{stand}, and means of {outer} average over its own levels of {inner}."
            remedy = f"Nothing is lost. Numbering {inner} 1, 2, ... within each {outer} removes the spare columns."
        elif is_intended:
            effect = f"The effects of {inner} absorb that of {outer}. What varies within each {inner} stands."
            remedy = f"None is needed. {remedy}"
        else:
            effect = f"{stand}; the effect of {outer} cannot be told from the differences between levels of {inner}."
        causes: Causes = [({}, f"{inner} is nested in {outer}")]
        yield Finding("nested", causes, effect, remedy, "note" if is_intended else "fault"), terms


def _absorbed_numbers(units: Units) -> Iterator[Explained]:
    for absorption in units.intended:
        unit, terms = absorption.unit.name, units.terms_of(absorption)
        numbers = [operand for term in terms for operand in term.numbers if operand in absorption.operands]
        labels = dict.fromkeys(operand.label for operand in numbers)
        for label in labels:
            own = [term for term in terms if not _is_of_others(term, label, labels)]
            if label == unit:
                cause, effect = f"the effects of {unit} absorb its trend", "Differences between trends stand."
                yield Finding("absorbed", [({}, cause)], effect, "None is needed.", "note"), own
                continue
            effect = f"The effects of {unit} absorb that of {label}. What varies within each {unit} stands."
            remedy = f"None is needed. {_to_compare(units.diagnosis, f'values of {label}', unit)}"
            yield Finding("absorbed", [({}, f"{label} is constant within each {unit}")], effect, remedy, "note"), own


def _is_of_others(term: Term, label: str, absorbed: Iterable[str]) -> bool:
    """Tell whether a term has some of the absorbed numbers, and not this one."""
    held = {operand.label for operand in term.numbers}.intersection(absorbed)
    return bool(held) and label not in held


def _missing_cells(diagnosis: Diagnosis, units: Units) -> Iterator[Explained]:
    for factors, empty in beyond_margins(diagnosis.missing).items():
        if not empty.any():
            continue
        terms = [term for term in diagnosis.design.terms if set(factors) <= set(factors_of(term))]
        causes = [(cell, f"no rows with {spell_cell(cell)}") for cell in cells_where(factors, empty)]
        which = "such a cell" if len(causes) > 1 else "this cell"
        effect = f"Means and contrasts that need {which} are not estimable. {OTHERS_STAND}"
        if all(term in diagnosis.design.absorbed for term in terms):
            yield Finding("missing_cell", causes, effect, "None is needed.", "note"), terms
        elif factors in units.numbered:
            remedy = "None is needed: the groups only differ in their number of units."
            yield Finding("missing_cell", causes, effect, remedy, "note"), terms
        else:
            remedy = f"Compare only the cells with data, merge levels, or leave out {_labels(terms)}."
            yield Finding("missing_cell", causes, effect, remedy), terms


def _constants(diagnosis: Diagnosis) -> Iterator[Explained]:
    for name, variable in diagnosis.design.variables.items():
        terms = [term for term in diagnosis.tangled if any(name in operand.names for operand in term.numbers)]
        if variable.is_factor or not terms:
            continue
        low, high = diagnosis.rows.summary(variable).bounds
        if low < high:
            yield from _constant_in_levels(diagnosis.rows, variable, terms)
        else:
            cause, effect = f"{name} is {spell(low)} in every row", f"It has no slope. {OTHERS_STAND}"
            yield Finding("collinear", [({}, cause)], effect, f"Leave out {name}."), terms


def _constant_in_levels(rows: Rows, variable: Variable, terms: list[Term]) -> Iterator[Explained]:
    """Find cells in which a number takes too few values for its slope or its curve."""
    name, distinct, scarce = variable.name, {}, {}
    for factors in factor_sets(terms):
        operands = {operand for term in terms if set(factors_of(term)) == set(factors) for operand in term.numbers}
        needed = 1 + sum(len(operand.suffixes) for operand in operands if operand.names == (name,))
        distinct[factors] = _count_distinct(rows, variable, factors, needed)
        scarce[factors] = (distinct[factors] > 0) & (distinct[factors] < needed)
    for factors, mask in beyond_margins(scarce).items():
        if mask.any():
            causes = []
            for cell_levels, count in zip(cells_where(factors, mask), distinct[factors][mask], strict=True):
                state = "is constant" if count == 1 else f"takes only {count} values"
                causes.append((cell_levels, f"{name} {state} where {spell_cell(cell_levels)}"))
            touched = [term for term in terms if set(factors) <= set(factors_of(term))]
            effect = f"There, the slope of {name} and the means at its other values are not estimable."
            remedy = f"Read the other levels' slopes, merge levels, or leave out {_labels(touched)}."
            yield Finding("constant_in_level", causes, f"{effect} {OTHERS_STAND}", remedy), touched


def _count_distinct(rows: Rows, number: Variable, factors: Factors, enough: int) -> Array:
    """Count a number's distinct values in each cell, up to `enough`."""
    if enough > 2:
        cell, shape = rows.cells(factors)
        counts = pd.Series(rows.values[number]).groupby(cell).nunique()
        return counts.reindex(range(math.prod(shape)), fill_value=0).to_numpy().reshape(shape)
    low, high = rows.ranges(number, factors)
    varies = high - low > _SAME_VALUE * np.abs(high)
    return np.isfinite(low).astype(int) + varies


def equation(diagnosis: Diagnosis, column: int, most: int | None = None) -> str:
    """Write what an aliased column equals."""
    items = list(diagnosis.aliased[column].items())
    words = []
    for other, weight in items[:most]:
        words.append("-" if weight < 0 else "+")
        size = f"{abs(weight):.6g}"
        if size != "1":
            words += [size, "*"]
        words.append(diagnosis.design.columns[other])
    if most is not None and len(items) > most:
        words.append("...")
    return " ".join(words).removeprefix("+ ") or "0"


def _other_dependencies(diagnosis: Diagnosis, explained: set[Term]) -> Iterator[Finding]:
    groups: dict[tuple[Term, ...], list[int]] = {}
    term_of_column = diagnosis.term_of_column
    for column, others in diagnosis.aliased.items():
        if term_of_column[column] not in explained:
            involved = {term_of_column[column], *map(term_of_column.__getitem__, others)}
            groups.setdefault(tuple(term for term in diagnosis.design.terms if term in involved), []).append(column)
    for terms, columns in groups.items():
        note = absorbed_dependency(diagnosis, terms, len(columns))
        if note:
            yield _about(note, terms)
            continue
        if len(terms) == 1:
            kind, subject, remedy = "collinear", f"the columns of {_labels(terms)}", "Use fewer columns for it."
        else:
            kind = "collinear" if all(term.numbers for term in terms) else "confounded"
            subject, remedy = _labels(terms), "Leave one of them out."
        relation = f"{diagnosis.design.columns[columns[0]]} = {equation(diagnosis, columns[0], _MOST_SHOWN)}"
        effect = "Their separate effects are not estimable. Fitted values stand, as do estimates that do not need them."
        yield _about(Finding(kind, [({}, f"{subject} are {kind} ({relation})")], effect, remedy), terms)
