"""Rewrite an expression into code that can be run on any rows.

Each name is bound to a column, to the caller's value or to one of our functions. Each operator becomes a call into
`arithmetic`. Each call gets a numbered place, where the expression keeps what that call learned in training. So
``log(x - x.mean())`` becomes, in outline, ``_call_(2, log(_compute_("Sub", x, _call_(1, x.mean()))))``.
"""

import ast
import copy
from collections import Counter
from functools import reduce
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError, unknown
from glminteract.formula.syntax import arithmetic, summaries, transforms
from glminteract.formula.syntax.dialect import COUNTED, DEFAULTS, FACTOR_CALLS, KEYWORDS, SUMMARIES
from glminteract.formula.syntax.scope import ByName, Scope, resolve
from glminteract.formula.values.dates import Clock, clock_of, in_days

# What the rewritten code calls. The expression adds `_call_`, `_scored_` and `_counts_`, which belong to one run.
HELPERS = {
    "_compute_": arithmetic.compute,
    "_compare_": arithmetic.compare_values,
    "_is_in_": arithmetic.is_in,
    "_number_": arithmetic.as_number,
    "_days_": in_days,
    "_objects_": methodcaller("astype", object),
    "_float32_": np.float32,
    "_counted_": summaries.with_counts,
    "_extremes_": summaries.for_extremes,
    "_And_": np.logical_and,
    "_Or_": np.logical_or,
    "_not_": np.logical_not,
}
# Functions of other packages' formulas, and what to write for them.
_WITHIN_UNITS = 'Sort the rows by time, and make a column such as data.groupby("unit")["x"]'
_ELSEWHERE = {
    "Error": "A formula cannot hold aov's Error(). Fit smf.mixedlm, with a random effect for each stratum.",
    "lag": f"A formula cannot lag a variable. {_WITHIN_UNITS}.shift().",
    "diff": f"A formula cannot difference a variable. {_WITHIN_UNITS}.diff().",
    "i": "fixest's i(year, treated) is written factor(year) * treated. Pass its ref= to gi.interaction as reference=.",
}


class Use(NamedTuple):
    """One mention of a column."""

    name: str
    as_factor: bool


def is_quoted(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and len(node.args) == 1


def wrappers(node: ast.expr) -> list[ast.Call] | None:
    """Return the calls around a column, as in ``C(relevel(A, "b"), Sum)``; None if it is no column, as ``C(x > 0)``."""
    calls = []
    while isinstance(node, ast.Call) and ast.unparse(node.func) in FACTOR_CALLS and node.args:
        calls.append(node)
        node = node.args[0]
    return calls if isinstance(node, ast.Name) or is_quoted(node) else None


def _helper(name: str, *arguments: Any) -> ast.Call:
    nodes = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Name(name), nodes, [])


def _is_counted(function: Any) -> bool:
    """Tell a function that works row by row, or that takes the rows' counts."""
    return isinstance(function, np.ufunc) or any(function is known for known in COUNTED)


class Binder(ast.NodeTransformer):
    """Rewrite one expression. A called name is never a column, so the two cannot collide."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.columns: dict[str, Use] = {}
        self.clocks: dict[str, Clock] = {}  # of the columns that hold dates
        self.values: dict[str, Any] = {}
        self.states: dict[int, Any] = {}  # what another engine learned, by place
        self.data_places: set[int] = set()  # the calls that read a column
        self.scored: Counter[str] = Counter()  # the mentions of each column as in as.numeric(visit)
        self.calls_own_code = False
        self.is_counted = True  # whether it calls only functions that take counts, or that need none
        self._places = 0
        self._local: set[str] = set()

    def _column(self, name: str, as_factor: bool) -> ast.Name:
        if name not in self.scope.table:
            raise unknown("column", name, self.scope.table.names)
        clock = clock_of(self.scope.table.series(name))
        if clock is not None:
            self.clocks[name] = clock
        key = f"_column{len(self.columns)}_"
        self.columns[key] = Use(name, as_factor)
        return ast.Name(key)

    def _value(self, name: str, value: Any) -> ast.Name:
        if isinstance(value, dict | set | list | np.ndarray | pd.Series):  # the caller may change it after the fit
            value = copy.copy(value)
        self.values[f"_value_{name}"] = value
        return ast.Name(f"_value_{name}")

    def _names_in(self, node: ast.AST) -> list[str]:
        """List the columns that a rewritten node reads."""
        keys = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return [self.columns[key].name for key in keys if key in self.columns]

    def visit_Name(self, node: ast.Name, as_factor: bool = False) -> ast.expr:
        aliases, table = self.scope.aliases, self.scope.table
        if node.id in aliases.strings:
            return ast.Constant(aliases.strings[node.id])
        if node.id in self._local:
            return node
        name = aliases.names.get(node.id, node.id)
        if name in table:
            return self._column(name, as_factor)
        value = self.scope.lookup(name, called=False)
        if value is None and name in ("int", "float", "str", "bool"):
            return node
        if isinstance(value, pd.Series | pd.Categorical | np.ndarray | list) and np.shape(value) == (len(table),):
            table.add(name, value)
        elif value is not None:
            return self._value(name, value)
        return self._column(name, as_factor)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return self._with_locals(node, {argument.arg for argument in node.args.args})

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        targets = [target for loop in node.generators for target in ast.walk(loop.target)]
        return self._with_locals(node, {target.id for target in targets if isinstance(target, ast.Name)})

    def _with_locals(self, node: ast.expr, names: set[str]) -> ast.AST:
        """Rewrite a function or a loop, whose own names hide the columns inside it only."""
        outer = self._local
        self._local, self.is_counted = outer | names, False
        rewritten = self.generic_visit(node)
        self._local = outer
        return rewritten

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id not in {*self._local, *self.scope.aliases.strings}:
            name, table = node.value.id, self.scope.table
            owner = self.scope.lookup(name, called=False)
            if isinstance(owner, ByName) and hasattr(resolve(owner), node.attr):
                return ast.Attribute(self._value(name, owner), node.attr)
            if owner is None and name not in table and name not in self.scope.aliases.names:
                raise unknown("column", ast.unparse(node), table.names)
            if node.attr == "astype" and name in table and table.series(name).dtype.kind in "Mm":
                return ast.Attribute(self._in_own_unit(node.value), node.attr)
            if node.attr in ("map", "apply") and self._is_plain_text(self.scope.aliases.names.get(name, name)):
                # Text is held as a Categorical, which would stay a factor when its levels are mapped to numbers.
                return ast.Attribute(_helper("_objects_", self.visit(node.value)), node.attr)
        self.is_counted = False
        return self.generic_visit(node)

    def _is_plain_text(self, name: str) -> bool:
        table = self.scope.table
        return name in table and table.series(name).dtype.kind in "OU" and not table.is_categorical(name)

    def _in_own_unit(self, node: ast.Name) -> ast.expr:
        """Give dates the unit that they are stored in, which ``astype(int)`` counts. Ours is the microsecond."""
        unit = self.scope.table.series(node.id).dt.unit
        if unit not in ("ns", "us"):  # too coarse for the steps of a slope
            raise GlmInteractError(f"Write as.numeric({node.id}), which counts days, in place of {node.id}.astype().")
        return ast.Call(ast.Attribute(ast.Attribute(self.visit(node), "dt"), "as_unit"), [ast.Constant(unit)], [])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        compared = [self.visit(each) for each in (node.left, *node.comparators)]
        tests = [self._comparison(sign, *compared[place : place + 2]) for place, sign in enumerate(node.ops)]
        return reduce(lambda left, right: _helper("_And_", left, right), tests)

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> ast.expr:
        if self._local or isinstance(sign, ast.Is | ast.IsNot):  # inside a loop, values are Python's own
            return ast.Compare(left, [sign], [right])
        names = self._names_in(left) + self._names_in(right)
        if len(names) == 1 and self.scope.table.series(names[0]).dtype in (np.float32, pd.Float32Dtype()):
            # Its 0.1 is not the formula's 0.1 until both are rounded alike.
            left, right = _helper("_float32_", left), _helper("_float32_", right)
        clocks = [self.clocks[name] for name in names if name in self.clocks]
        clock = self._value(f"{len(self.values)}_clock", clocks[0]) if clocks else None
        if isinstance(sign, ast.In):
            return _helper("_is_in_", left, right, clock)
        if isinstance(sign, ast.NotIn):
            return _helper("_not_", _helper("_is_in_", left, right, clock))
        return _helper("_compare_", type(sign).__name__, left, right, clock)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        name = f"_{type(node.op).__name__}_"
        return reduce(lambda left, right: _helper(name, left, right), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return _helper("_not_", operand)
        if isinstance(node.op, ast.Invert):
            return ast.UnaryOp(node.op, operand)
        return ast.UnaryOp(node.op, self._as_number(operand))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        sign = type(node.op).__name__
        if sign not in arithmetic.OPERATORS:
            return self.generic_visit(node)
        return _helper("_compute_", sign, self.visit(node.left), self.visit(node.right), self.scope.defaults is None)

    def _as_number(self, node: ast.expr) -> ast.expr:
        """Count dates in days, and booleans as 0 and 1 unless another engine left them to numpy."""
        return _helper("_number_" if self.scope.defaults is None else "_days_", node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._placed(self.generic_visit(node), stateful=False)

    def visit_Call(self, node: ast.Call, as_factor: bool = False) -> ast.AST:
        if is_quoted(node):
            return self._column(self._quoted_name(node.args[0]), as_factor)
        # The visits below rewrite the node, so what depends on its text comes first.
        state = None
        if self.scope.states:
            state = self.scope.states.get(self.scope.aliases.show(ast.unparse(node)))
        wraps = ast.unparse(node.func) in FACTOR_CALLS
        takes_column = bool(node.args) and wrappers(node.args[0]) is not None

        function = self._function(node.func)
        arguments = [self._argument(argument, wraps, place) for place, argument in enumerate(node.args)]
        call = ast.Call(function, arguments, [self.visit(keyword) for keyword in node.keywords])
        called = self._peek(function)
        if not _is_counted(called):
            self.is_counted = False
        stateful = self._adapt(call, called)
        placed = self._placed(call, stateful, state)
        names = self._names_in(arguments[0]) if takes_column else []
        if len(names) == 1 and (called is transforms.as_numeric or called is transforms.as_integer):
            self.scored[names[0]] += 1
            return _helper("_scored_", names[0], placed)
        return placed

    def _adapt(self, call: ast.Call, called: Any) -> bool:
        """Give a call what its function needs, and tell whether that function keeps a state."""
        counts, state = ast.Name("_counts_"), ast.keyword("_state", ast.Name("_state_"))
        if any(called is function for function in transforms.LEARNERS):
            call.keywords += [state, ast.keyword("_counts", counts)]
            return True
        if getattr(called, "__is_stateful_transform__", False):  # formulaic's mark
            call.args[:1] = [_helper("_days_", argument) for argument in call.args[:1]]
            call.keywords.append(state)
            return True
        if isinstance(called, np.ufunc) and not any(kinds[0] == "?" for kinds in called.types):
            call.args = [self._as_number(argument) for argument in call.args]  # or booleans compute in float16
        elif call.args and any(called is function for function in SUMMARIES):
            call.args[0] = _helper("_counted_", _helper("_days_", call.args[0]), counts)
        elif isinstance(call.func, ast.Attribute) and call.func.attr in summaries.METHODS:
            call.func.value = _helper("_counted_", call.func.value, counts)
        elif len(call.args) == 1 and any(called is function for function in summaries.EXTREMES):
            call.args[0] = _helper("_extremes_", call.args[0], counts)
        elif isinstance(call.func, ast.Attribute) and call.func.attr in ("min", "max") and not call.args:
            call.func.value = _helper("_extremes_", call.func.value, counts)
        return False

    def _quoted_name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return str(self.scope.aliases.strings.get(node.id, self.scope.caller.get(node.id)))
        return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)

    def _function(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.Name):
            return self.visit(node)
        function = self.scope.lookup(node.id, called=True)
        if function is None and node.id in _ELSEWHERE:
            raise GlmInteractError(_ELSEWHERE[node.id])
        if function is None:
            error = unknown("function", node.id, [name for name in KEYWORDS | DEFAULTS if "_" not in name])
            remedy = f"Define your own function where you make this call, or pass context={{{node.id!r}: {node.id}}}."
            if self.scope.defaults is not None:
                remedy = (
                    "formulaic forgets your functions. Call gi.as_model(result) where they are defined, and use that."
                )
            raise GlmInteractError(f"{error} {remedy}")
        if not isinstance(function, ByName):
            self.calls_own_code = True
        return self._value(f"{node.id}_function", function)

    def _peek(self, node: ast.expr) -> Any:
        """Return what a rewritten node stands for, if that is known without the data."""
        if isinstance(node, ast.Attribute):
            return getattr(self._peek(node.value), node.attr, None)
        return resolve(self.values.get(node.id)) if isinstance(node, ast.Name) else None

    def _argument(self, node: ast.expr, wraps: bool, place: int) -> Any:
        if not wraps:
            return self.visit(node)
        if place == 0 and isinstance(node, ast.Name):
            return self.visit_Name(node, as_factor=True)
        if place == 0 and isinstance(node, ast.Call):
            return self.visit_Call(node, as_factor=True)
        if isinstance(node, ast.Name):  # a coding or a list of levels, even if a column has its name or its length
            value = self.scope.lookup(node.id, called=False)
            if value is not None:
                return self._value(node.id, value)
        return self.visit(node)

    def _placed(self, node: Any, stateful: bool, state: Any = None) -> ast.expr:
        if self._local:  # inside a loop, one place has many results
            return node
        self._places += 1
        if stateful and state is not None:
            self.states[self._places] = copy.deepcopy(state)
        if self._names_in(node):
            self.data_places.add(self._places)
        parameters = ast.arguments([], [ast.arg("_state_")], None, [], [], None, [])
        return _helper("_call_", self._places, ast.Lambda(parameters, node), stateful)
