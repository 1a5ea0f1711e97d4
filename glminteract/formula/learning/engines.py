"""Rebuild a design that patsy or formulaic made. Only this module reads their specs."""

import ast
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from formulaic.transforms import TRANSFORMS

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError, listing
from glminteract.formula.columns.operands import FactorOperand, interpret
from glminteract.formula.columns.terms import Term, lay_out
from glminteract.formula.learning.powers import refuse_lost_curves, refuse_lost_powers
from glminteract.formula.learning.training import learn_operands, read_columns
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.formula.syntax.codings import Coding, from_formulaic
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.syntax.parsing import Aliases, product_parents
from glminteract.formula.syntax.scope import Scope, caller_names
from glminteract.formula.values.levels import factor_of, locate_levels
from glminteract.formula.values.oddities import warn_of_odd_levels
from glminteract.formula.values.table import Column, Table, used_levels

_PATSY_STATE = re.compile(r"_patsy_stobj\d+__(\w+)__\.transform")


class MisreadData(GlmInteractError):
    """The engine read the data as no one meant them, so its fit answers another question."""


@dataclass(frozen=True)
class _Use:
    """One of the engine's factors, as one block uses it."""

    code: str
    names: Mapping[str, Any]
    levels: list[Any] | None = None
    coding: Coding | None = None

    @property
    def parents(self) -> list[str]:
        """The keys of its expressions: its own, or those of the arguments of `product_block`."""
        return [_PATSY_STATE.sub(r"\1", code) for code in product_parents(self.code)]


# For each term: its label, and for each of its blocks the factors multiplied.
_Structure = list[tuple[str, list[list[_Use]]]]


def rebuild(formula: str, spec: Any, table: Table, rows: Array | slice, n_dropped: int) -> Rows:
    """Return the rows of the table that a fit kept, under the design of its engine's spec.

    patsy's spec keeps the names that its formula used. formulaic's forgets them, so the user's functions and constants
    are looked up anew, in the caller's code.
    """
    aliases = Aliases(set(table.names))
    if isinstance(spec, patsy.DesignInfo):
        structure, defaults, states = _from_patsy(spec), {}, {}
    else:
        structure, defaults, states = _from_formulaic(spec, aliases), TRANSFORMS, spec.transform_state
    uses = [use for _, blocks in structure for block in blocks for use in block]
    expressions: dict[str, Expression] = {}
    for use in uses:
        scope = Scope(table, aliases, use.names, defaults, states)
        for key, code in zip(use.parents, product_parents(use.code), strict=True):
            if key in expressions and use.levels is None:
                continue
            if use.levels is not None and code.isidentifier():  # patsy makes a factor of dates, and of objects
                code = f"C({code})"
            expressions[key] = Expression(code, scope, aliases.show(key))
    for use in {use.code: use for use in uses if use.levels}.values():
        _check_levels(use.levels or [], expressions[use.parents[0]], table, rows)

    columns = read_columns(table, list(expressions.values()))
    learned = learn_operands(expressions, columns, rows=rows)
    terms = [[key for use in block for key in use.parents] for _, blocks in structure for block in blocks]
    try:
        refuse_lost_powers(terms, learned, aliases)
        refuse_lost_curves(learned)
    except GlmInteractError as fault:
        raise MisreadData(str(fault)) from None

    specifications, unused = [], {}
    for label, blocks in structure:
        pairs = [[(use, learned.operands[key]) for use in block for key in use.parents] for block in blocks]
        longest_first = sorted(pairs, key=len)[::-1]
        term = Term(label, tuple(dict.fromkeys(operand for block in longest_first for _, operand in block)))
        for block in pairs:
            factors = [(use, operand) for use, operand in block if isinstance(operand, FactorOperand)]
            codings = [_coding(use, operand, columns) for use, operand in factors]
            specifications.append((term, [operand for _, operand in block], codings))
            for use, operand in factors:
                if use.levels is not None and len(use.levels) > len(operand.levels):
                    used = set(locate_levels(use.levels, operand.levels))
                    unused[operand.variable.name] = [each for place, each in enumerate(use.levels) if place not in used]
    design = DesignSpec(formula, learned.variables, lay_out(specifications), list(spec.column_names), unused=unused)
    for name, variable in design.variables.items():
        if variable.is_factor and name in columns and isinstance(columns[name], pd.Categorical):
            warn_of_odd_levels(name, used_levels(columns[name][rows]))
    return Rows(
        design, learned.values, learned.operand_values, table.index[rows], n_dropped, None, table.snapshot(), rows
    )


def _check_levels(levels: list[Any], expression: Expression, table: Table, rows: Array | slice) -> None:
    """Refuse a fit with a coefficient for a blank, or for each spelling of one level."""
    if len(factor_of(np.arange(len(levels)), levels).categories) == len(levels):
        return
    if expression.is_coded_column:  # a Categorical may list levels that have no rows
        levels = table.series(expression.inputs[0]).iloc[rows].unique().tolist()
    codes = factor_of(np.arange(len(levels)), levels).codes
    blanks = [level for level, code in zip(levels, codes, strict=True) if code < 0]
    twins = [level for level, is_twin in zip(levels, pd.Index(codes).duplicated(keep=False), strict=True) if is_twin]
    if blanks:
        fault, remedy = f"the blank {blanks[0]!r} as a level", "Replace blanks by None"
    elif twins:
        fault, remedy = f"{listing(map(repr, twins), most=6)} as different levels", "Spell each level in one way"
    else:
        return
    raise MisreadData(
        f"statsmodels fitted {fault} of {expression.label}. {remedy} and fit again, or use gi.glm, which does that."
    )


def _normal(code: str) -> str:
    return ast.unparse(ast.parse(code.strip(), mode="eval"))


def _coding(use: _Use, operand: FactorOperand, columns: Mapping[str, Column]) -> Coding:
    if use.coding is not None:
        return use.coding.for_levels(use.levels or [], operand.levels)
    if product_parents(use.code) == [use.code]:  # formulaic multiplies booleans as numbers
        if not all(isinstance(level, int | float) for level in operand.levels):
            raise GlmInteractError(f"formulaic read the levels of {operand.label} as numbers.")
        return Coding(np.array(operand.levels, dtype=float)[:, None], [""])
    # product_block chose its levels before the engine dropped any row.
    n_rows = len(columns[operand.inputs[0].name])
    result = interpret(operand.expression(columns), operand.label, n_rows)
    assert isinstance(result, Factor)
    levels = used_levels(result.values).categories.tolist()
    return result.scheme.code(levels, complete=False).for_levels(levels, operand.levels)


def _from_patsy(spec: patsy.DesignInfo) -> _Structure:
    def use(factor: Any, subterm: Any) -> _Use:
        info = spec.factor_infos[factor]
        code = re.sub(r"_patsy_stobj\d+__product_block__\.transform", "product_block", _normal(info.state["eval_code"]))
        names = ChainMap(info.state["transforms"], info.state["eval_env"].namespace)
        if info.type == "numerical":
            return _Use(code, names)
        contrast = subterm.contrast_matrices[factor]
        return _Use(code, names, list(info.categories), Coding(contrast.matrix, contrast.column_suffixes))

    structure = []
    for term, subterms in spec.term_codings.items():
        blocks = [[use(factor, subterm) for factor in subterm.factors] for subterm in subterms]
        structure.append((term.name(), blocks))
    return structure


def _from_formulaic(spec: Any, aliases: Aliases) -> _Structure:
    names = caller_names()

    def use(scoped: Any) -> _Use:
        factor = scoped.factor.factor
        if factor.eval_method.value == "lookup":
            code = aliases.for_column(factor.expr)
        else:
            code = _normal(aliases.hide(factor.expr, r_operators=False))
        _, encoder_state = spec.encoder_state.get(factor.expr, (None, {}))
        state = encoder_state.get("contrasts")
        if state is None:
            return _Use(code, names)
        levels = list(state.levels)
        return _Use(code, names, levels, from_formulaic(state.contrasts, levels, full=not scoped.reduced))

    structure = []
    for term, scoped_terms, _ in spec.structure:
        blocks = [[use(scoped) for scoped in block.factors] for block in scoped_terms]
        structure.append((str(term) if term.degree else "Intercept", blocks))
    return structure
