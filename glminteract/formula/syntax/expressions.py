"""Python expressions of columns, which learn their constants once and replay them on new rows."""

import ast
import copy
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.binding import HELPERS, Binder, wrappers
from glminteract.formula.syntax.duals import Dual
from glminteract.formula.syntax.scope import Scope, resolve
from glminteract.formula.syntax.summaries import Counts
from glminteract.formula.values.oddities import refuse_strays
from glminteract.formula.values.table import EXACT_INTEGERS, Column, as_factor


class Expression:
    """One expression of a formula.

    The first call is on the training rows. It stores each transform's state, and each inner result that
    is not a column, such as ``x.mean()``; later calls reuse both.
    """

    def __init__(self, code: str, scope: Scope, label: str | None = None) -> None:
        tree = ast.parse(code, mode="eval").body
        calls = wrappers(tree)
        relabels = any(map(_relabels, calls or ()))
        binder = Binder(scope)
        tree = binder.visit(tree)
        mentions = Counter(use.name for use in binder.columns.values())

        self.label = label or scope.aliases.show(code)
        self.inputs = tuple(mentions)
        self.factors = {use.name for use in binder.columns.values() if use.as_factor}
        self.scored = {name for name in mentions if binder.scored[name] == mentions[name]}  # only in as.numeric()
        self.clocks = binder.clocks
        self.is_column = isinstance(tree, ast.Name) and tree.id in binder.columns
        self.wraps_column = bool(calls) and len(self.inputs) == 1
        self.is_coded_column = self.is_column or (self.wraps_column and not relabels)
        self.is_scored_column = isinstance(tree, ast.Call) and ast.unparse(tree.func) == "_scored_"
        self.calls_own_code = binder.calls_own_code

        self._is_counted = binder.is_counted
        self._source = ast.unparse(tree)
        self._columns, self._values = binder.columns, binder.values
        self._data_places = binder.data_places
        self._learned: dict[int, Any] = binder.states
        self._trained = False
        # An expression sees a Categorical as the data hold it: in its own order, and with its unused levels.
        self._dtypes: dict[str, pd.CategoricalDtype] = {}
        for key, use in binder.columns.items():
            series = scope.table.series(use.name)
            if not (use.as_factor or self.is_column) and isinstance(series.dtype, pd.CategoricalDtype):
                self._dtypes[key] = as_factor(series.iloc[:0]).dtype

    def __call__(
        self, columns: Mapping[str, Any], counts: Counts = None, shifts: Mapping[str, Dual] | None = None
    ) -> Any:
        """Evaluate the expression.

        In training, `counts` says how many observations each row stands for. For a slope, a column is a dual number,
        or else it is a factor with a dual number in `shifts`, which is added to what ``as.numeric`` makes of it.
        """
        n_rows = columns[self.inputs[0]].shape[0] if self.inputs else 0
        names = HELPERS | {key: resolve(value) for key, value in self._values.items()}
        for key, use in self._columns.items():
            names[key] = self._input(key, columns[use.name])
        names["_call_"] = partial(self._call, n_rows)
        names["_scored_"] = partial(_shifted, shifts or {})
        names["_counts_"] = counts
        try:
            with np.errstate(all="ignore"):
                result = eval(_compile(self._source), names)
        except Exception as fault:  # the user's own functions may raise anything
            message = f"Cannot evaluate {self.label}: {fault}"
            factors = [name for name in self.inputs if isinstance(columns[name], pd.Categorical)]
            if factors and type(fault) is TypeError:
                message += f". Note that {factors[0]} is a factor."
                refuse_strays(f"{factors[0]} in {self.label}", columns[factors[0]])
            raise GlmInteractError(message) from fault
        self._trained = True
        return result

    @property
    def needs_repeats(self) -> bool:
        """Whether it has yet to learn, by code that may not know what a row counts for."""
        return not (self._trained or self._is_counted)

    @property
    def has_learned(self) -> bool:
        """Whether it took any constant from the training rows."""
        return bool(self.constants)

    @property
    def constants(self) -> list[Any]:
        """What each of its calls has taken from the training rows so far."""
        if self.is_coded_column:
            return []
        learned = [value for place, value in self._learned.items() if place in self._data_places]
        return [value for value in learned if not isinstance(value, dict) or value]

    def fork(self) -> "Expression":
        """Return a copy that knows what this has learned so far, and learns the rest on its own."""
        forked = copy.copy(self)
        forked._learned, forked._dtypes = copy.deepcopy(self._learned), dict(self._dtypes)
        return forked

    def adopt(self, fork: "Expression") -> None:
        """Take over what a fork has learned."""
        self._learned, self._dtypes, self._trained = fork._learned, fork._dtypes, fork._trained

    def named(self, label: str) -> "Expression":
        renamed = copy.copy(self)
        renamed.label = label
        return renamed

    def __getstate__(self) -> dict[str, Any]:
        # A coded column is never evaluated again, and its coding may be a patsy object, which cannot be pickled.
        if self.is_coded_column:
            return self.__dict__ | {"_values": {}}
        return self.__dict__

    def _input(self, key: str, column: Column | Dual) -> pd.Series | Dual:
        """Copy a column. Its levels are in the data's order, however another term has ordered them since."""
        use = self._columns[key]
        if isinstance(column, Dual):
            return column
        if not isinstance(column, pd.Categorical):
            if use.name in self.clocks:
                return self.clocks[use.name].dates(column)
            return pd.Series(column, copy=True)
        is_computed = not (use.as_factor or self.is_column)
        if is_computed and use.name in self.clocks:  # dates or numbers that are levels elsewhere still compute
            clock = self.clocks[use.name]
            return clock.dates(clock.days(pd.Series(column), use.name))
        if is_computed and column.categories.dtype.kind in "biuf":
            return pd.Series(_level_values(column), name=use.name, copy=False)  # the name marks a summary by group
        dtype = self._dtypes.setdefault(key, column.dtype)
        levels = dtype.categories.union(column.categories, sort=False)
        return pd.Series(column.set_categories(levels, bool(dtype.ordered)), copy=False)

    def _call(self, n_rows: int, place: int, call: Callable[..., Any], stateful: bool) -> Any:
        if stateful:
            return call(self._learned.setdefault(place, {}))
        if place in self._learned:
            return self._learned[place]
        result = call(None)
        if not self._trained and _is_summary(result, n_rows):
            self._learned[place] = result
        return result


def _level_values(column: pd.Categorical) -> Array:
    """Hold numbers as float64, as other columns are, since integers would overflow. Long identifiers stay exact."""
    levels = column.categories.to_numpy()
    if levels.dtype.kind != "b" and np.abs(levels.astype(float)).max(initial=0) < EXACT_INTEGERS:
        return np.asarray(column, dtype=float)
    return np.asarray(column)


def _is_summary(result: Any, n_rows: int) -> bool:
    if isinstance(result, np.ndarray | pd.Series):
        return result.shape[:1] != (n_rows,)
    return bool(pd.api.types.is_scalar(result))


def _shifted(shifts: Mapping[str, Dual], name: str, scores: Any) -> Any:
    return scores + shifts[name] if name in shifts else scores


@lru_cache(maxsize=1024)
def _compile(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")


def _relabels(call: ast.Call) -> bool:
    by_position = len(call.args) > 2 and ast.unparse(call.func) != "C"
    return by_position or any(keyword.arg == "labels" for keyword in call.keywords)
