"""A design from a formula and levels alone."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, unknown
from glminteract.formula.learning import model_frame
from glminteract.formula.rows import Rows
from glminteract.formula.syntax.binding import caller_names
from glminteract.formula.syntax.dialect import DEFAULTS, KEYWORDS
from glminteract.formula.syntax.parsing import parse


def stated_design(formula: str, levels: Mapping[str, Sequence[Any]], context: Any = None) -> tuple[Rows, str]:
    """Learn a design on stand-in rows, and keep none of them. Also return the response's name."""
    if not isinstance(levels, Mapping):
        raise GlmInteractError(f'levels must be a dict, such as {{"A": ["a", "b"]}}, not {levels!r}.')
    parsed = parse(formula, list(levels))
    codes = [*sum(parsed.terms, ()), *parsed.offsets]
    names = [parsed.aliases.names.get(name, name) for name in _names(codes)]
    for name, values in levels.items():
        if name not in names:
            raise unknown("variable in levels", name, names)
        if not pd.api.types.is_list_like(values) or not 2 <= len(set(map(str, values))) == len(values):
            raise GlmInteractError(
                f"The levels of {name} must be a list of two or more different values, not {values!r}."
            )
    n_rows = max([20, *map(len, levels.values())])
    stand_ins: dict[str, Any] = {name: np.linspace(0.01, 0.99, n_rows) for name in names}
    for alias, values in _around_thresholds(codes).items():
        if (name := parsed.aliases.names.get(alias, alias)) in stand_ins:
            stand_ins[name] = np.resize(values, n_rows)
    for name, values in levels.items():
        stand_ins[name] = pd.Categorical.from_codes(np.arange(n_rows) % len(values), list(values))
    rows = model_frame(formula, stand_ins, with_response=False, keep=slice(0), context=context).rows
    design = rows.design
    for operand in design.operands:
        if unlisted := operand.expression.factors - levels.keys():
            raise GlmInteractError(
                f"{operand.label} is a factor. Give its levels, as in levels={{{unlisted.pop()!r}: [...]}}."
            )
        if operand.expression.has_learned:
            raise GlmInteractError(
                f"{operand.label} takes constants from data, and a stated model has none. "
                "Write them out, as in I((x - 50) / 10) or I(x^2)."
            )
    return replace(rows, design=replace(design, offsets=()), source=None), parsed.aliases.show(
        parsed.response or "the response"
    )


def _around_thresholds(codes: Sequence[str]) -> dict[str, list[float]]:
    """Give a number that is compared, as in ``I(age > 65)``, values on each side of its thresholds."""
    found: dict[str, list[float]] = {}
    for name, number in re.findall(r"(\w+) (?:[<>]=?|[=!]=) (-?\d[\d.]*(?:e[+-]\d+)?)", " ".join(codes)):
        threshold = float(number)
        found.setdefault(name, []).extend(threshold + shift * (abs(threshold) or 1) for shift in (-1e-6, 0, 1e-6))
    return found


def _names(codes: Sequence[str]) -> list[str]:
    """List the names that stand for variables, not for functions, codings or the caller's constants."""
    found: list[str] = []
    for code in codes:
        root = ast.parse(code, mode="eval").body
        nodes = list(ast.walk(root))
        heads = [
            node.func if isinstance(node, ast.Call) else node.value
            for node in nodes
            if isinstance(node, ast.Call | ast.Attribute)
        ]
        names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in heads]
        names = [name for name in names if name not in DEFAULTS | KEYWORDS or isinstance(root, ast.Name)]
        # A term has a variable, even if the caller holds a number of that name.
        found += [n for n in names if n in found or not isinstance(caller_names().get(n), int | float)] or names
    return list(dict.fromkeys(found))
