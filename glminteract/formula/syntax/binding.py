"""Decide what each name in an expression stands for: a column, the caller's value, or one of our functions."""

import ast
import builtins
import copy
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, unknown
from glminteract.formula.syntax.dialect import DEFAULTS, FACTOR_CALLS, KEYWORDS
from glminteract.formula.syntax.parsing import Aliases
from glminteract.formula.table import Table


def caller_names() -> Mapping[str, Any]:
    """Return the names in the user's code that called the package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "glminteract":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


@dataclass(frozen=True)
class Scope:
    """Where a formula's names are found: the data, the caller's code, and the formula's own functions."""

    table: Table
    aliases: Aliases
    caller: Mapping[str, Any]
    defaults: Mapping[str, Any] | None = None  # another engine's functions, in place of ours
    states: Mapping[str, Any] = field(default_factory=dict)  # what that engine's transforms learned, by their code


def is_quoted(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and len(node.args) == 1


@dataclass(frozen=True)
class _ByName:
    """A module or one of our functions, stored by name so that a fit can be pickled."""

    name: str
    is_module: bool = False


def resolve(value: Any) -> Any:
    if not isinstance(value, _ByName):
        return value
    return importlib.import_module(value.name) if value.is_module else (DEFAULTS | KEYWORDS)[value.name]


def _counted(values: Any) -> Any:
    """Let booleans compute as 0 and 1."""
    return values * 1 if pd.api.types.is_bool_dtype(getattr(values, "dtype", None)) else values


class Binder(ast.NodeTransformer):
    """Bind each name to a column or a value. A called name is never a column, so the two cannot collide."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.columns: dict[str, tuple[str, bool]] = {}
        self.values: dict[str, Any] = {}
        self.states: dict[int, Any] = {}
        self.calls_own_code = False
        self._places = 0
        self._local: set[str] = set()

    def _column(self, name: str, as_factor: bool) -> ast.Name:
        if name not in self.scope.table:
            raise unknown("column", name, self.scope.table.names)
        key = f"_column{len(self.columns)}_"
        self.columns[key] = (name, as_factor)
        return ast.Name(key)

    def _lookup(self, name: str, called: bool) -> Any:
        own = self.scope.caller.get(name)
        # These libraries' functions have twins among ours that keep state and take columns.
        replaced = str(getattr(own, "__module__", "")).partition(".")[0] in ("patsy", "formulaic", "math")
        usable = callable(own) or isinstance(own, ModuleType) or (own is not None and not called)
        if name in KEYWORDS and (called or own is None or name == "contr"):
            return _ByName(name)
        if usable and not (replaced and name in DEFAULTS and self.scope.defaults is None):
            return _ByName(own.__name__, is_module=True) if isinstance(own, ModuleType) else own
        if name in (self.scope.defaults or ()):
            return (self.scope.defaults or {})[name]
        return _ByName(name) if name in DEFAULTS else getattr(builtins, name, None) if called else None

    def _value(self, name: str, value: Any) -> ast.Name:
        self.values[f"_value_{name}"] = copy.copy(value) if isinstance(value, dict | set | pd.Series) else value
        return ast.Name(f"_value_{name}")

    def visit_Name(self, node: ast.Name, as_factor: bool = False) -> ast.expr:
        aliases, table = self.scope.aliases, self.scope.table
        if node.id in aliases.strings:
            return ast.Constant(aliases.strings[node.id])
        if node.id in self._local:
            return node
        name = aliases.names.get(node.id, node.id)
        value = None if name in table else self._lookup(name, called=False)
        if value is None and name in ("int", "float", "str", "bool"):
            return node
        if isinstance(value, pd.Series | pd.Categorical | np.ndarray | list) and np.shape(value) == (len(table),):
            table.add(name, value)
        return self._column(name, as_factor) if value is None or name in table else self._value(name, value)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self._local |= {argument.arg for argument in node.args.args}
        return self.generic_visit(node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        targets = (name for loop in node.generators for name in ast.walk(loop.target))
        self._local |= {name.id for name in targets if isinstance(name, ast.Name)}
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id not in self._local:
            name, table = node.value.id, self.scope.table
            owner = self._lookup(name, called=False)
            if isinstance(owner, _ByName) and hasattr(resolve(owner), node.attr):
                return ast.Attribute(self._value(name, owner), node.attr)
            if owner is None and name not in table and name not in self.scope.aliases.names:
                raise unknown("column", ast.unparse(node), table.names)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if isinstance(node.ops[0], ast.In) and not self._local:
            return self.visit(ast.Call(ast.Name("is_in"), [node.left, node.comparators[0]], []))
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        function = self._value(
            type(node.op).__name__, np.logical_and if isinstance(node.op, ast.And) else np.logical_or
        )
        return reduce(lambda left, right: ast.Call(function, [left, right], []), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return ast.Call(self._value("Not", np.logical_not), [self.visit(node.operand)], [])
        operand = self.visit(node.operand)
        return ast.UnaryOp(node.op, operand if isinstance(node.op, ast.Invert) else self._as_number(operand))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return ast.BinOp(self._as_number(self.visit(node.left)), node.op, self.visit(node.right))

    def _as_number(self, node: ast.expr) -> ast.expr:
        if self.scope.defaults is not None:  # other engines keep numpy's logic
            return node
        return ast.Call(self._value("Count", _counted), [node], [])

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._remembered(self.generic_visit(node), stateful=False)

    def visit_Call(self, node: ast.Call, as_factor: bool = False) -> ast.AST:
        if is_quoted(node):
            quoted = node.args[0]
            name = quoted.value if isinstance(quoted, ast.Constant) else ast.unparse(quoted)
            if isinstance(quoted, ast.Name):
                name = self.scope.aliases.strings.get(quoted.id, self.scope.caller.get(quoted.id))
            return self._column(str(name), as_factor)
        wraps = ast.unparse(node.func) in FACTOR_CALLS
        states = self.scope.states
        state = states.get(self.scope.aliases.show(ast.unparse(node))) if states else None  # before visits rewrite it
        function = self._function(node.func)
        arguments = [self._argument(argument, wraps, position) for position, argument in enumerate(node.args)]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        called = self._peek(function)
        if isinstance(called, np.ufunc) and not any(kinds[0] == "?" for kinds in called.types):
            arguments = list(map(self._as_number, arguments))  # or numpy computes booleans in float16
        stateful = getattr(called, "__is_stateful_transform__", False)
        if stateful:
            keywords.append(ast.keyword("_state", ast.Name("_state_")))
        return self._remembered(ast.Call(function, arguments, keywords), stateful, state)

    def _function(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Name):
            return self.visit(node)
        function = self._lookup(node.id, called=True)
        if function is None:
            error = unknown("function", node.id, [name for name in KEYWORDS | DEFAULTS if "_" not in name])
            raise GlmInteractError(f"{error} Your own functions must be defined where you make this call.")
        self.calls_own_code |= not isinstance(function, _ByName)
        return self._value(f"{node.id}_function", function)

    def _peek(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._peek(node.value), node.attr, None)
        return resolve(self.values.get(node.id)) if isinstance(node, ast.Name) else None

    def _argument(self, node: ast.expr, wraps: bool, position: int) -> ast.expr:
        if wraps and position == 0 and isinstance(node, ast.Name | ast.Call):
            return getattr(self, f"visit_{type(node).__name__}")(node, as_factor=True)
        # A coding or a list of levels is never a column, even if a column has its name or its length.
        value = self._lookup(node.id, called=False) if wraps and isinstance(node, ast.Name) else None
        return self.visit(node) if value is None else self._value(ast.unparse(node), value)

    def _remembered(self, node: ast.AST, stateful: bool, state: Any = None) -> ast.AST:
        if self._local:  # inside a loop, one place has many results
            return node
        self._places += 1
        if stateful and state is not None:
            self.states[self._places] = copy.deepcopy(state)
        source = f"_call_({self._places}, lambda _state_: {ast.unparse(node)}, {stateful})"
        return ast.parse(source, mode="eval").body
