"""Rebuild a design that patsy or formulaic made. Only this module reads their specs."""

import ast
import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from formulaic.transforms import TRANSFORMS

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.learning import learn_operands, read_columns
from glminteract.formula.operands import FactorOperand, Operand, interpret
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.formula.syntax.binding import Scope, caller_names
from glminteract.formula.syntax.codings import Coding, Factor, from_formulaic
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.parsing import Aliases, product_parents
from glminteract.formula.table import Column, Table, used_levels
from glminteract.formula.terms import Term, lay_out

_PATSY_STATE = re.compile(r"_patsy_stobj\d+__(\w+)__\.transform")


@dataclass(frozen=True)
class _Use:
    """One of the engine's factors, as one block uses it."""

    code: str
    names: Mapping[str, Any]
    levels: list[Any] | None = None
    coding: Coding | None = None


# For each term: its label, and for each of its blocks the factors multiplied.
_Structure = list[tuple[str, list[list[_Use]]]]


def rebuild(formula: str, spec: Any, table: Table, rows: Array | slice, n_dropped: int) -> Rows:
    """Return the rows of the table that a fit kept, under the design of its engine's spec."""
    aliases = Aliases(set(table.names))
    is_patsy = isinstance(spec, patsy.DesignInfo)
    structure = _from_patsy(spec) if is_patsy else _from_formulaic(spec, aliases)
    defaults, states = ({}, {}) if is_patsy else (TRANSFORMS, spec.transform_state)
    expressions: dict[str, Expression] = {}
    for use in (use for _, blocks in structure for block in blocks for use in block):
        scope = Scope(table, aliases, use.names, defaults, states)
        for code in product_parents(use.code):
            if _plain(code) not in expressions or use.levels is not None:
                # The engine decides what is a factor: patsy makes one of numbers stored as objects.
                marked = code if use.levels is None or not code.isidentifier() else f"C({code})"
                expressions[_plain(code)] = Expression(marked, scope, aliases.show(_plain(code)))
    columns = read_columns(table, list(expressions.values()))
    learned = learn_operands(expressions, columns, rows=rows)
    operands = learned.operands

    specifications, unused = [], {}
    for label, blocks in structure:
        parents = [
            [(use, operands[_plain(code)]) for use in block for code in product_parents(use.code)] for block in blocks
        ]
        term = Term(
            label, tuple(dict.fromkeys(operand for block in sorted(parents, key=len)[::-1] for _, operand in block))
        )
        for block in parents:
            codings = [_coding(use, operand, columns) for use, operand in block if isinstance(operand, FactorOperand)]
            specifications.append((term, [operand for _, operand in block], codings))
            for use, operand in block:
                if isinstance(operand, FactorOperand) and len(use.levels or ()) > len(operand.levels):
                    unused[operand.variable.name] = [level for level in use.levels or () if level not in operand.levels]
    design = DesignSpec(formula, learned.variables, lay_out(specifications), list(spec.column_names), unused=unused)
    return Rows(design, learned.values, learned.operand_values, table.index[rows], n_dropped, None, table, rows)


def _plain(code: str) -> str:
    return _PATSY_STATE.sub(r"\1", code)


def _normal(code: str) -> str:
    return ast.unparse(ast.parse(code.strip(), mode="eval"))


def _coding(use: _Use, operand: Operand, columns: Mapping[str, Column]) -> Coding:
    assert isinstance(operand, FactorOperand)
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
    return result.scheme.code(levels).for_levels(levels, operand.levels)


def _from_patsy(spec: patsy.DesignInfo) -> _Structure:
    def use(factor: Any, subterm: Any) -> _Use:
        info = spec.factor_infos[factor]
        code = re.sub(r"_patsy_stobj\d+__product_block__\.transform", "product_block", _normal(info.state["eval_code"]))
        names = ChainMap(info.state["transforms"], info.state["eval_env"].namespace)
        if info.type == "numerical":
            return _Use(code, names)
        contrast = subterm.contrast_matrices[factor]
        return _Use(code, names, list(info.categories), Coding(contrast.matrix, contrast.column_suffixes))

    return [
        (term.name(), [[use(factor, subterm) for factor in subterm.factors] for subterm in subterms])
        for term, subterms in spec.term_codings.items()
    ]


def _from_formulaic(spec: Any, aliases: Aliases) -> _Structure:
    names = caller_names()  # formulaic keeps no context, so the user's functions are looked up anew

    def use(scoped: Any) -> _Use:
        factor = scoped.factor.factor
        is_name = factor.eval_method.value == "lookup"
        code = aliases.for_column(factor.expr) if is_name else _normal(aliases.hide(factor.expr, r_operators=False))
        state = spec.encoder_state.get(factor.expr, (None, {}))[1].get("contrasts")
        if state is None:
            return _Use(code, names)
        levels = list(state.levels)
        return _Use(code, names, levels, from_formulaic(state.contrasts, levels, full=not scoped.reduced))

    return [
        (str(term) if term.degree else "Intercept", [[use(scoped) for scoped in block.factors] for block in blocks])
        for term, blocks, _ in spec.structure
    ]
