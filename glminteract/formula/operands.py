"""The operands that a term multiplies: each is a coded factor, or one or more numeric columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.codings import Coding, Factor, Scheme
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.table import Column, as_factor, is_numeric, require_finite
from glminteract.formula.variables import Variable


def interpret(result: Any, label: str, n_rows: int) -> Factor | tuple[Array, list[str]]:
    """Read an expression's result as a factor, or as columns (one per row of an array) and their suffixes."""
    metadata = getattr(result, "__formulaic_metadata__", None)
    result = result.__wrapped__ if metadata else result
    names = metadata.column_names if metadata else None
    if isinstance(result, dict | pd.DataFrame):
        names, result = list(result), np.column_stack([result[name] for name in result])
    if isinstance(result, list | tuple):
        result = np.asarray(result)
    values = result.values if isinstance(result, Factor) else result
    if getattr(values, "shape", ())[:1] != (n_rows,) or values.ndim > 2:
        raise GlmInteractError(
            f"{label} does not give one value per row. A term must be a column of the data, or computed from one."
        )
    if isinstance(result, Factor):
        return result
    if values.ndim == 1 and not is_numeric(series := pd.Series(values, copy=False)):
        return Factor(as_factor(series))
    try:
        columns = np.asarray(values, dtype=float).reshape(n_rows, -1).T
    except (TypeError, ValueError):
        raise GlmInteractError(f"{label} gives several columns that are not all numbers. Make each a term.") from None
    single = len(columns) == 1 and not names
    return columns, [""] if single else [f"[{name}]" for name in names or range(len(columns))]


@dataclass(frozen=True, eq=False)
class Operand:
    """An expression with its values on the training rows: codes, or an array with a row per column."""

    expression: Expression
    inputs: tuple[Variable, ...]
    values: Array

    @property
    def label(self) -> str:
        return self.expression.label

    @property
    def key(self) -> Any:
        """What the operand spans: ``A`` and ``C(A, Sum)`` have one key."""
        return self

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The model's variables that the operand depends on."""
        return tuple(variable.name for variable in self.inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_replay"}

    def _columns(self, values: Mapping[str, Array]) -> dict[str, Column]:
        return {variable.name: variable.column(values[variable.name]) for variable in self.inputs}

    def _evaluate(self, values: Mapping[str, Array]) -> Factor | tuple[Array, list[str]]:
        return interpret(self.expression(self._columns(values)), self.label, len(values[self.inputs[0].name]))

    def _compute(self, values: Mapping[str, Array]) -> Array:
        raise NotImplementedError

    def _stand_in(self) -> Callable[[Mapping[str, Array]], Array] | None:
        return None

    @cached_property
    def _replay(self) -> Callable[[Mapping[str, Array]], Array]:
        """Return a function of the inputs that treats each row as training did, whatever rows come with it."""
        n_rows = self.values.shape[-1]
        rows = np.linspace(0, n_rows - 1, min(max(n_rows // 2, 1), 7)).astype(np.intp)[::-1]
        try:
            again = self._compute({variable.name: variable.values[rows] for variable in self.inputs})
            if np.abs(again - self.values[..., rows]).max() <= 1e-9 * np.abs(again).max():
                return self._compute
        except ValueError:
            pass
        if stand_in := self._stand_in():
            return stand_in
        raise GlmInteractError(
            f"The value of {self.label} in one row depends on the other rows, or on something that has changed since "
            "the fit, so it cannot be evaluated at new points. Compute it as a column of the data, and fit again."
        )

    def at(self, values: Mapping[str, Array]) -> Array:
        """Evaluate the operand where the model's variables have these values."""
        return self.from_inputs(values)

    def from_inputs(self, values: Mapping[str, Array]) -> Array:
        """Evaluate the operand where its inputs have these values, which broadcast together."""
        arrays = np.broadcast_arrays(*(values[variable.name] for variable in self.inputs))
        flat = {variable.name: array.ravel() for variable, array in zip(self.inputs, arrays, strict=True)}
        if self.expression.calls_own_code and self.__dict__.get("_replay") == self._compute:
            del self.__dict__["_replay"]  # check it again: the user's function may read a name that has changed
        result = self._replay(flat) if self.values.size else self._compute(flat)
        return result.reshape(*result.shape[:-1], *arrays[0].shape)


@dataclass(frozen=True, eq=False)
class FactorOperand(Operand):
    """A factor.

    Its `variable` is one of the model's for ``A``, ``factor(k)``, or a ``pd.cut(x, bins)`` that is the only
    use of x. For ``I(x > 0)`` beside x it is not, and the operand follows its inputs.
    """

    variable: Variable
    is_variable: bool
    scheme: Scheme | Coding

    @property
    def key(self) -> Any:
        return self.variable

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in ([self.variable] if self.is_variable else self.inputs))

    @property
    def levels(self) -> list[Any]:
        return self.variable.levels or []

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"scheme": self.reduced}  # patsy's contrasts cannot be pickled

    def coding(self, *, full: bool = False) -> Coding:
        if isinstance(self.scheme, Coding):
            return self.scheme
        try:
            return self.scheme.code(self.levels, full=full)
        except Exception as fault:  # a contrast object may be the user's own
            raise GlmInteractError(f"Cannot code {self.label}: {fault}") from fault

    @cached_property
    def reduced(self) -> Coding:
        return self.coding()

    def _compute(self, values: Mapping[str, Array]) -> Array:
        result = self._evaluate(values)
        codes = self.variable.encode(pd.Series(result.values if isinstance(result, Factor) else result[0][0]))
        if (codes < 0).any():
            raise GlmInteractError(f"{self.label} has no level for some of the values given. Stay within its levels.")
        return codes

    def at(self, values: Mapping[str, Array]) -> Array:
        return values[self.variable.name] if self.is_variable else self.from_inputs(values)


@dataclass(frozen=True, eq=False)
class NumberOperand(Operand):
    """One or more numeric columns, such as x, ``log(x)`` or a spline basis."""

    suffixes: list[str]

    def _compute(self, values: Mapping[str, Array]) -> Array:
        result = self._evaluate(values)
        numbers = np.asarray(result.values, dtype=float)[None] if isinstance(result, Factor) else result[0]
        require_finite(numbers, self.label, "Choose values where it is defined, with at=.", self._columns(values))
        return numbers

    def _stand_in(self) -> Callable[[Mapping[str, Array]], Array] | None:
        """A function that standardizes by constants of its own is a straight line, which two rows fix."""
        x = self.inputs[0]
        low, high = np.argmin(x.values), np.argmax(x.values)
        if len(self.inputs) > 1 or x.is_factor or low == high:
            return None
        rise = (self.values[:, [high]] - self.values[:, [low]]) / (x.values[high] - x.values[low])

        def line(values: Mapping[str, Array]) -> Array:
            return self.values[:, [low]] + rise * (values[x.name] - x.values[low])

        straight = np.abs(line({x.name: x.values}) - self.values).max() <= 1e-9 * np.ptp(self.values)
        return line if straight else None

    def at(self, values: Mapping[str, Array]) -> Array:
        return values[self.inputs[0].name][None] if self.expression.is_column else self.from_inputs(values)
