"""Why a design does not determine all its coefficients, in the user's own names."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glminteract.diagnostics.cells import (
    beyond_margins,
    cell_of_rows,
    cells_where,
    factor_sets,
    factors_of,
    shape_of,
)
from glminteract.diagnostics.diagnosis import Diagnosis
from glminteract.diagnostics.finding import Finding, names_of
from glminteract.errors import listing, spell, spell_cell
from glminteract.formulas.terms import Term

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
        findings += _separations(diagnosis)
    if diagnosis.needs_residuals and diagnosis.df_resid <= 0:
        cause = f"the model has as many parameters as observations ({diagnosis.basis.rank:,})"
        effect = (
            "No residual df are left, so the estimates stand but have no standard error, test or interval."
        )
        findings.append(
            Finding(
                "no_residual_df",
                [({}, cause)],
                effect,
                "Leave out the highest interaction, or collect replicates.",
            )
        )
    return findings


def _unused_levels(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for name, levels in diagnosis.design.unused.items():
        causes = [({name: level}, f"no rows with {spell_cell({name: level})}") for level in levels]
        effect = "statsmodels kept the level, so its coefficients mislead. The tables here leave it out, and stand."
        remedy = f"Call remove_unused_categories() on {name} after dropping missing rows, or fit with gi.glm."
        yield (
            Finding("missing_cell", causes, effect, remedy),
            [t for t in diagnosis.tangled if name in t.names],
        )


def _nestings(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for nesting in diagnosis.nestings:
        outer, inner = nesting.outer.name, nesting.inner.name
        terms = [term for term in diagnosis.tangled if {nesting.outer, nesting.inner} & set(factors_of(term))]
        if not nesting.is_strict:
            cause = (
                f"{outer} and {inner} are confounded: each level of one occurs with one level of the other"
            )
            effect = f"Their effects cannot be told apart. {_OTHERS_STAND}"
            yield Finding("confounded", [({}, cause)], effect, "Keep one of the two."), terms
            continue
        effect = f"Comparisons of {inner} within one level of {outer} stand"
        if is_declared(diagnosis, outer, inner):
            effect += f", and means of {outer} average over its own levels of {inner}."
            remedy = (
                f"Nothing is lost. Numbering {inner} 1, 2, ... within each {outer} removes the spare columns."
            )
        else:
            effect += (
                f"; the effect of {outer} cannot be told from the differences between levels of {inner}."
            )
            how = (
                f'block="{inner}"'
                if diagnosis.has_blocks
                else f'cluster="{inner}" (block= in gi.fit_many), or fit a mixed model'
            )
            remedy = f"To compare {outer}, take {inner} out of the formula and pass {how}."
        yield Finding("nested", [({}, f"{inner} is nested in {outer}")], effect, remedy), terms


def is_declared(diagnosis: Diagnosis, outer: str, inner: str) -> bool:
    """Tell whether the formula says that `inner` is nested, as ``outer / inner`` does."""
    return all(outer in term.names for term in diagnosis.design.terms if inner in term.names)


def _missing_cells(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    for factors, empty in beyond_margins(diagnosis.missing).items():
        if empty.any():
            terms = [term for term in diagnosis.design.terms if set(factors) <= set(factors_of(term))]
            causes = [(cell, f"no rows with {spell_cell(cell)}") for cell in cells_where(factors, empty)]
            effect = f"Means and contrasts that need {'such a' if len(causes) > 1 else 'this'} cell are not estimable. {_OTHERS_STAND}"
            remedy = f"Compare only the cells with data, merge levels, or leave out {names_of(terms)}."
            yield Finding("missing_cell", causes, effect, remedy), terms


def _constants(diagnosis: Diagnosis) -> Iterator[tuple[Finding, list[Term]]]:
    """Find cells in which a number takes too few values for its slope or its curve."""
    for variable in diagnosis.design.variables.values():
        terms = [
            term for term in diagnosis.tangled if any(variable.name in piece.names for piece in term.numbers)
        ]
        if variable.is_factor or not terms:
            continue
        name = variable.name
        if variable.bounds[0] == variable.bounds[1]:
            cause = f"{name} is {spell(variable.bounds[0])} in every row"
            yield (
                Finding(
                    "collinear", [({}, cause)], f"It has no slope. {_OTHERS_STAND}", f"Leave out {name}."
                ),
                terms,
            )
            continue
        distinct, scarce = {}, {}
        for factors in factor_sets(terms):
            own = [term for term in terms if set(factors_of(term)) == set(factors)]
            needed = 1 + sum(
                len(p.suffixes) for p in {p for term in own for p in term.numbers if p.names == (name,)}
            )
            distinct[factors] = _count_distinct(
                variable.values, cell_of_rows(factors), shape_of(factors), needed
            )
            scarce[factors] = (distinct[factors] > 0) & (distinct[factors] < needed)
        for factors, mask in beyond_margins(scarce).items():
            causes = [
                (
                    cell,
                    f"{name} {'is constant' if count == 1 else f'takes only {count} values'} where {spell_cell(cell)}",
                )
                for cell, count in zip(cells_where(factors, mask), distinct[factors][mask], strict=True)
            ]
            if causes:
                touched = [term for term in terms if set(factors) <= set(factors_of(term))]
                effect = f"There, the slope of {name} and the means at its other values are not estimable. {_OTHERS_STAND}"
                remedy = f"Read the other levels' slopes, merge levels, or leave out {names_of(touched)}."
                yield Finding("constant_in_level", causes, effect, remedy), touched


def _count_distinct(values: np.ndarray, cell: np.ndarray, shape: tuple[int, ...], enough: int) -> np.ndarray:
    """Count each cell's distinct values, up to `enough`."""
    size = int(np.prod(shape))
    if enough > 2:
        return (
            pd.Series(values)
            .groupby(cell)
            .nunique()
            .reindex(range(size), fill_value=0)
            .to_numpy()
            .reshape(shape)
        )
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
            groups.setdefault(tuple(term for term in diagnosis.design.terms if term in involved), []).append(
                column
            )
    for terms, columns in groups.items():
        kind = "confounded" if len(terms) > 1 and any(not term.numbers for term in terms) else "collinear"
        relation = f"{diagnosis.design.columns[columns[0]]} = {equation(diagnosis, columns[0], 6)}"
        subject = (
            f"{names_of(terms)} are {kind}"
            if len(terms) > 1
            else f"the columns of {names_of(terms)} are {kind}"
        )
        effect = "Their separate effects are not estimable. Fitted values stand, as do estimates that do not need them."
        remedy = "Leave one of them out." if len(terms) > 1 else "Use fewer columns for it."
        yield Finding(kind, [({}, f"{subject} ({relation})")], effect, remedy)


def _separations(diagnosis: Diagnosis) -> Iterator[Finding]:
    outcome, separation, layout = diagnosis.outcome, diagnosis.separation, diagnosis.layout
    assert outcome and separation
    effect = (
        "The likelihood has no maximum, so estimates that need {} have a limit but no standard error. "
        "All other estimates stand, as do likelihood-ratio tests."
    )
    sides = separation.sides[layout.slot_of_row]
    unexplained, causes = sides != 0, []
    for side in np.unique(sides[unexplained]):
        is_one = outcome.y[np.argmax(separation.sides == side)] == 1
        if outcome.is_binomial:
            value = (
                f"is {'always' if is_one else 'never'} {outcome.event}"
                if outcome.event
                else f"is all {'ones' if is_one else 'zeros'}"
            )
        else:
            value = "is all zeros"
        masks = {
            factors: diagnosis.separated(factors, side) for factors in factor_sets(diagnosis.design.terms)
        }
        for factors, mask in beyond_margins(masks).items():
            causes += [
                (cell, f"{outcome.label} {value} where {spell_cell(cell)}")
                for cell in cells_where(factors, mask)
            ]
            unexplained &= ~mask.ravel()[cell_of_rows(factors)]
        if (sides == side).all():
            causes, unexplained = [({}, f"{outcome.label} {value}")], np.zeros_like(unexplained)
    if causes:
        remedy = "Test with gi.anova, merge levels, or use a penalized (Firth) fit."
        yield Finding(
            "separation", causes, effect.format("such a cell" if len(causes) > 1 else "this cell"), remedy
        )
    if unexplained.any():
        factors = tuple(variable for variable in diagnosis.design.variables.values() if variable.is_factor)
        cell = {
            f.name: (f.levels or [])[f.values[unexplained][0]]
            for f in factors
            if np.ptp(f.values[unexplained]) == 0
        }
        weight = np.abs(separation.span.null) * diagnosis.basis.size[:, None]
        moving = np.flatnonzero((weight > 1e-7 * weight.max(axis=0)).any(axis=1))
        names = dict.fromkeys(name for column in moving for name in diagnosis.term_of_column[column].names)
        by = listing(name for name in names if name not in cell) or "the model"
        cause = f"{outcome.label} is predicted perfectly by {by} in {unexplained.sum():,} rows"
        cause += f" with {spell_cell(cell)}" if cell else ""
        remedy = "Test with gi.anova, simplify the model, or use a penalized (Firth) fit."
        yield Finding("separation", [(cell, cause)], effect.format("those rows"), remedy)
