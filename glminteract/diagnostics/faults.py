"""Why a design does not determine all its coefficients, in the user's own names."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.factors import beyond_margins, cell_of_rows, cells_where, factor_sets, factors_of, shape_of
from glminteract.diagnostics.finding import Finding
from glminteract.diagnostics.separation_causes import explain_separation
from glminteract.errors import listing, spell, spell_cell
from glminteract.formula.rows import Rows
from glminteract.formula.terms import Term
from glminteract.formula.variables import Variable

_OTHERS_STAND = "All other estimates stand."


def find_faults(diagnosis: Diagnosis) -> list[Finding]:
    findings: list[Finding] = []
    if diagnosis.is_deficient:
        explained: set[Term] = set()
        for search in (_unused_levels, _nestings, _missing_cells, _constants):
            for finding, terms in search(diagnosis):
                findings.append(finding)
                explained.update(terms)
        findings += _other_dependencies(diagnosis, explained)
    if diagnosis.separation:
        findings += explain_separation(diagnosis)
    if diagnosis.needs_residuals and diagnosis.df_resid <= 0:
        cause = f"the model has as many parameters as observations ({diagnosis.basis.rank:,})"
        effect = "No residual df are left, so the estimates stand but have no standard error, test or interval."
        findings.append(
            Finding(
                "no_residual_df", [({}, cause)], effect, "Leave out the highest interaction, or collect replicates."
            )
        )
    return findings


def _labels(terms: Iterable[Term]) -> str:
    return listing(term.label for term in terms)


def _unused_levels(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for name, levels in diagnosis.design.unused.items():
        causes = [({name: level}, f"no rows with {spell_cell({name: level})}") for level in levels]
        effect = "statsmodels kept the level, so its coefficients mislead. The tables here leave it out, and stand."
        remedy = f"Call remove_unused_categories() on {name} after dropping missing rows, or fit with gi.glm."
        yield (Finding("missing_cell", causes, effect, remedy), [t for t in diagnosis.tangled if name in t.names])


def _nestings(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for nesting in diagnosis.nestings:
        outer, inner = nesting.outer.name, nesting.inner.name
        terms = [term for term in diagnosis.tangled if {nesting.outer, nesting.inner} & set(factors_of(term))]
        if not nesting.is_strict:
            cause = f"{outer} and {inner} are confounded: each level of one occurs with one level of the other"
            effect = f"Their effects cannot be told apart. {_OTHERS_STAND}"
            yield Finding("confounded", [({}, cause)], effect, "Keep one of the two."), terms
            continue
        effect = f"Comparisons of {inner} within one level of {outer} stand"
        if nesting.is_declared(diagnosis.design.terms):
            effect += f", and means of {outer} average over its own levels of {inner}."
            remedy = f"Nothing is lost. Numbering {inner} 1, 2, ... within each {outer} removes the spare columns."
        else:
            effect += f"; the effect of {outer} cannot be told from the differences between levels of {inner}."
            how = (
                f'block="{inner}"'
                if diagnosis.has_blocks
                else f'cluster="{inner}" (block= in gi.fit_many), or fit a mixed model'
            )
            remedy = f"To compare {outer}, take {inner} out of the formula and pass {how}."
        yield Finding("nested", [({}, f"{inner} is nested in {outer}")], effect, remedy), terms


def _missing_cells(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for factors, empty in beyond_margins(diagnosis.missing).items():
        if empty.any():
            terms = [term for term in diagnosis.design.terms if set(factors) <= set(factors_of(term))]
            causes = [(cell, f"no rows with {spell_cell(cell)}") for cell in cells_where(factors, empty)]
            effect = (
                f"Means and contrasts that need {'such a' if len(causes) > 1 else 'this'} cell are not estimable. "
                f"{_OTHERS_STAND}"
            )
            remedy = f"Compare only the cells with data, merge levels, or leave out {_labels(terms)}."
            yield Finding("missing_cell", causes, effect, remedy), terms


def _constants(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for name, variable in diagnosis.design.variables.items():
        terms = [term for term in diagnosis.tangled if any(name in operand.names for operand in term.numbers)]
        if variable.is_factor or not terms:
            continue
        low, high = diagnosis.rows.summary(variable).bounds
        if low < high:
            yield from _constant_in_levels(diagnosis.rows, variable, terms)
        else:
            cause, effect = (f"{name} is {spell(low)} in every row", f"It has no slope. {_OTHERS_STAND}")
            yield Finding("collinear", [({}, cause)], effect, f"Leave out {name}."), terms


def _constant_in_levels(rows: Rows, variable: Variable, terms: list[Term]) -> Iterator[tuple[Finding, list[Term]]]:
    """Find cells in which a number takes too few values for its slope or its curve."""
    name, distinct, scarce = variable.name, {}, {}
    for factors in factor_sets(terms):
        operands = {operand for term in terms if set(factors_of(term)) == set(factors) for operand in term.numbers}
        needed = 1 + sum(len(operand.suffixes) for operand in operands if operand.names == (name,))
        distinct[factors] = _count_distinct(
            rows.values[variable], cell_of_rows(rows, factors), shape_of(factors), needed
        )
        scarce[factors] = (distinct[factors] > 0) & (distinct[factors] < needed)
    for factors, mask in beyond_margins(scarce).items():
        if mask.any():
            states = ["is constant" if n == 1 else f"takes only {n} values" for n in distinct[factors][mask]]
            cells = zip(cells_where(factors, mask), states, strict=True)
            causes = [(cell, f"{name} {state} where {spell_cell(cell)}") for cell, state in cells]
            touched = [term for term in terms if set(factors) <= set(factors_of(term))]
            effect = f"There, the slope of {name} and the means at its other values are not estimable."
            remedy = f"Read the other levels' slopes, merge levels, or leave out {_labels(touched)}."
            yield Finding("constant_in_level", causes, f"{effect} {_OTHERS_STAND}", remedy), touched


def _count_distinct(values: Array, cell: Array, shape: tuple[int, ...], enough: int) -> Array:
    """Count each cell's distinct values, up to `enough`."""
    size = int(np.prod(shape))
    if enough > 2:
        return pd.Series(values).groupby(cell).nunique().reindex(range(size), fill_value=0).to_numpy().reshape(shape)
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.fmin.at(low, cell, values)
    np.fmax.at(high, cell, values)
    return (np.isfinite(low).astype(int) + (high - low > 1e-14 * np.abs(high))).reshape(shape)


def equation(diagnosis: Diagnosis, column: int, most: int | None = None) -> str:
    """Write what an aliased column equals."""
    items = list(diagnosis.aliased[column].items())
    names = diagnosis.design.columns
    words = [
        f"{'-' if w < 0 else '+'} {'' if f'{abs(w):.6g}' == '1' else f'{abs(w):.6g} * '}{names[c]}"
        for c, w in items[:most]
    ]
    return " ".join(words + ["..."] * (len(words) < len(items))).removeprefix("+ ") or "0"


def _other_dependencies(diagnosis: Diagnosis, explained: set[Term]) -> Iterator[Finding]:
    groups: dict[tuple[Term, ...], list[int]] = {}
    for column, others in diagnosis.aliased.items():
        if diagnosis.term_of_column[column] not in explained:
            involved = {diagnosis.term_of_column[other] for other in (column, *others)}
            groups.setdefault(tuple(term for term in diagnosis.design.terms if term in involved), []).append(column)
    for terms, columns in groups.items():
        kind = "confounded" if len(terms) > 1 and any(not term.numbers for term in terms) else "collinear"
        relation = f"{diagnosis.design.columns[columns[0]]} = {equation(diagnosis, columns[0], 6)}"
        subject = f"{_labels(terms)} are {kind}" if len(terms) > 1 else f"the columns of {_labels(terms)} are {kind}"
        effect = "Their separate effects are not estimable. Fitted values stand, as do estimates that do not need them."
        remedy = "Leave one of them out." if len(terms) > 1 else "Use fewer columns for it."
        yield Finding(kind, [({}, f"{subject} ({relation})")], effect, remedy)
