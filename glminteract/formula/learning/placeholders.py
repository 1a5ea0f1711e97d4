"""A design from a formula and levels alone. It is learned on stand-in rows, and keeps none of them."""

import ast
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, unknown
from glminteract.formula.learning.frame import model_frame
from glminteract.formula.rows import Rows
from glminteract.formula.spec import DesignSpec
from glminteract.formula.syntax.dialect import DEFAULTS, KEYWORDS
from glminteract.formula.syntax.parsing import Aliases, parse
from glminteract.formula.syntax.scope import caller_names
from glminteract.formula.values.levels import spelled_number, tidy

_FEWEST_ROWS = 20  # stand-ins: enough for the thresholds of a number, and the degree of a polynomial
_NEARBY = 1e-6  # a share of a threshold that puts a stand-in on each side of it, and short of the next


def stated_design(
    formula: str, levels: Mapping[str, Sequence[Any]], context: Mapping[str, Any] | None = None
) -> tuple[Rows, str]:
    """Return a design without rows, and the response's name."""
    if not isinstance(levels, Mapping):
        raise GlmInteractError(f'levels must be a dict, such as {{"A": ["a", "b"]}}, not {levels!r}.')
    parsed = parse(formula, list(levels))
    codes = [code for term in parsed.terms for code in term] + parsed.offsets
    names = _variables(codes, parsed.aliases, levels, context)
    for name, values in levels.items():
        if name not in names:
            raise unknown("variable in levels", name, names)
        _check_levels(name, values)

    n_rows = max([_FEWEST_ROWS, *map(len, levels.values())])
    stand_ins: dict[str, Any] = {name: np.linspace(0.01, 0.99, n_rows) for name in names}
    for alias, values in _around_thresholds(codes, context or {}).items():
        name = parsed.aliases.names.get(alias, alias)
        if name in stand_ins:
            stand_ins[name] = np.resize(values, n_rows)
    for name, values in levels.items():
        stand_ins[name] = pd.Categorical.from_codes(np.arange(n_rows) % len(values), list(values), ordered=True)
    rows = model_frame(formula, stand_ins, with_response=False, keep=slice(0), context=context).rows
    _refuse_what_needs_data(rows.design, levels)
    without_offsets = replace(rows.design, offsets=())
    return replace(rows, design=without_offsets, source=None), parsed.aliases.show(parsed.response or "the response")


def _check_levels(name: str, values: Any) -> None:
    if pd.api.types.is_list_like(values):
        spellings = {str(tidy(value)) for value in values if tidy(value) is not None}
        if len(spellings) == len(values) >= 2:
            return
    raise GlmInteractError(f"The levels of {name} must be a list of two or more different values, not {values!r}.")


def _refuse_what_needs_data(design: DesignSpec, levels: Collection[str]) -> None:
    for operand in design.operands:
        for name in operand.expression.factors:
            if name not in levels:
                raise GlmInteractError(
                    f"{operand.label} is a factor. Give its levels, as in levels={{{name!r}: [...]}}."
                )
        if operand.expression.has_learned:
            raise GlmInteractError(
                f"{operand.label} takes constants from data, and a stated model has none. "
                "Write them out, as in I((x - 50) / 10) or I(x^2)."
            )


def _around_thresholds(codes: Sequence[str], context: Mapping[str, Any]) -> dict[str, list[float]]:
    """Give a number that is compared, as in ``I(age > 65)``, values on each side of its thresholds."""
    found: dict[str, list[float]] = {}
    nodes = (node for code in codes for node in ast.walk(ast.parse(code, mode="eval")))
    for node in nodes:
        if not isinstance(node, ast.Compare):
            continue
        for one, other in itertools.permutations([node.left, *node.comparators], 2):
            spelled = ast.unparse(other)
            threshold = context.get(spelled, spelled_number(spelled))
            if isinstance(one, ast.Name) and isinstance(threshold, Real):
                step = _NEARBY * (abs(float(threshold)) or 1)
                found.setdefault(one.id, []).extend(float(threshold) + shift for shift in (-step, 0, step))
    return found


def _variables(
    codes: Sequence[str], aliases: Aliases, levels: Collection[str], context: Mapping[str, Any] | None
) -> list[str]:
    """List the names that stand for variables, not for constants.

    A name is surely a variable if it has levels, or is the only one in some expression. Of the others, those in
    `context` are constants. Without a context, a name that the caller holds as a number could be either.
    """
    mentions = [_names(code, aliases) for code in codes]
    sure = {*levels, *(names[0] for names in mentions if len(names) == 1)}
    caller, variables = caller_names(context), []
    for name in dict.fromkeys(name for names in mentions for name in names):
        if name not in sure and context is None and isinstance(caller.get(name), Real):
            raise GlmInteractError(
                f"{name} could be a variable of the model, or the number that your code holds under that name. "
                f"For the number, pass context={{{name!r}: {name}}}; for a variable, pass context={{}}."
            )
        if name in sure or name not in (context or {}):
            variables.append(name)
    return variables


def _names(code: str, aliases: Aliases) -> list[str]:
    """List an expression's names, other than those of functions, modules, codings and our constants."""
    root = ast.parse(code, mode="eval").body
    if isinstance(root, ast.Name):
        return [aliases.names.get(root.id, root.id)]
    names: list[str] = []
    heads: list[ast.expr] = []
    for node in ast.walk(root):  # which visits a node before its children
        match node:
            case ast.Call(ast.Name("Q") as head, [ast.Name(quoted)]) if quoted in aliases.strings:
                heads.append(head)
                names.append(aliases.strings[quoted])
            case ast.Call(head) | ast.Attribute(head):
                heads.append(head)
            case ast.Name(name) if node not in heads and name not in {*DEFAULTS, *KEYWORDS, *aliases.strings}:
                names.append(aliases.names.get(name, name))
    return list(dict.fromkeys(names))
