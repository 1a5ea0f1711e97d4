"""Python expressions of columns, which learn their constants once and replay them on new rows."""

import ast
import copy
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.binding import Binder, Scope, is_quoted, resolve
from glminteract.formula.syntax.dialect import FACTOR_CALLS
from glminteract.formula.table import Column


class Expression:
    """One expression of a formula.

    The first call is on the training rows. It stores each transform's state, and each inner result that
    is not a column, such as ``x.mean()``; later calls reuse both.
    """

    def __init__(self, code: str, scope: Scope, label: str | None = None) -> None:
        binder = Binder(scope)
        tree = binder.visit(ast.parse(code, mode="eval").body)
        self.label = label or scope.aliases.show(code)
        self.inputs = tuple(dict.fromkeys(name for name, _ in binder.columns.values()))
        self.factors = {name for name, as_factor in binder.columns.values() if as_factor}
        self.is_column = isinstance(tree, ast.Name) and tree.id in binder.columns
        wrappers = _wrappers(ast.parse(code, mode="eval").body) if len(self.inputs) == 1 else []
        self.wraps_column = bool(wrappers)
        self.is_coded_column = self.is_column or (self.wraps_column and not any(map(_relabels, wrappers)))
        self.calls_own_code = binder.calls_own_code
        self._source = ast.unparse(tree)
        self._columns, self._values = binder.columns, binder.values
        computed = {key for key, (_, as_factor) in binder.columns.items() if not (as_factor or self.is_column)}
        dtypes = {key: scope.table.series(binder.columns[key][0]).dtype for key in computed}
        self._dtypes = {key: dtype for key, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
        self._learned: dict[int, Any] = binder.states
        self._trained = False

    def __call__(self, columns: Mapping[str, Column]) -> Any:
        n_rows = len(columns[self.inputs[0]]) if self.inputs else 0
        names = {key: resolve(value) for key, value in self._values.items()}
        names |= {
            key: pd.Series(self._input(key, columns[name]), copy=False) for key, (name, _) in self._columns.items()
        }
        names["_call_"] = partial(self._call, n_rows)
        try:
            with np.errstate(all="ignore"):
                result = eval(_compile(self._source), names)
        except Exception as fault:  # the user's own functions may raise anything
            factors = [name for name in self.inputs if isinstance(columns[name], pd.Categorical)]
            hint = f". Note that {factors[0]} is a factor." if factors and type(fault) is TypeError else ""
            raise GlmInteractError(f"Cannot evaluate {self.label}: {fault}{hint}") from fault
        self._trained = True
        return result

    @property
    def has_learned(self) -> bool:
        """Whether it took any constant from the training rows."""
        return (
            any(not isinstance(value, dict) or value for value in self._learned.values()) and not self.is_coded_column
        )

    def named(self, label: str) -> "Expression":
        renamed = copy.copy(self)
        renamed.label = label
        return renamed

    def __getstate__(self) -> dict[str, Any]:
        # A coded column is never evaluated again, and its coding may be a patsy object, which cannot be pickled.
        return self.__dict__ | ({"_values": {}} if self.is_coded_column else {})

    def _input(self, key: str, column: Column) -> Column:
        """Copy a column. Its levels are in the data's order, however another term has ordered them since."""
        if not isinstance(column, pd.Categorical):
            return column.copy()
        if not (self._columns[key][1] or self.is_column) and column.categories.dtype.kind in "biuf":
            return np.asarray(column)  # numbers that are levels elsewhere still compute as themselves
        dtype = self._dtypes.setdefault(key, column.dtype)
        return column.set_categories(dtype.categories.union(column.categories, sort=False), bool(dtype.ordered))

    def _call(self, n_rows: int, place: int, call: Callable[..., Any], stateful: bool) -> Any:
        if stateful:
            return call(self._learned.setdefault(place, {}))
        if place in self._learned:
            return self._learned[place]
        result = call(None)
        summary = np.isscalar(result) or (isinstance(result, np.ndarray | pd.Series) and result.shape[:1] != (n_rows,))
        if summary and not self._trained:
            self._learned[place] = result
        return result


@lru_cache(maxsize=1024)
def _compile(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")


def _wrappers(node: ast.expr) -> list[ast.Call]:
    """Return the calls of ``C(relevel(A, "b"), Sum)``, which wrap a column, and none for ``C(x > 0)``."""
    calls = []
    while isinstance(node, ast.Call) and ast.unparse(node.func) in FACTOR_CALLS and node.args:
        calls.append(node)
        node = node.args[0]
    return calls if isinstance(node, ast.Name) or is_quoted(node) else []


def _relabels(call: ast.Call) -> bool:
    by_position = len(call.args) > 2 and ast.unparse(call.func) != "C"
    return by_position or any(keyword.arg == "labels" for keyword in call.keywords)
