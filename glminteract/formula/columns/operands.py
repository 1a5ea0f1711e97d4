"""The operands that a term multiplies: each is a coded factor, or one or more numeric columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from formulaic import FactorValues

from glminteract.arrays import Array
from glminteract.errors import GlmInteractError
from glminteract.formula.syntax.codings import Coding, Scheme
from glminteract.formula.syntax.expressions import Expression
from glminteract.formula.syntax.factors import Factor
from glminteract.formula.values.table import Column, as_array, as_column, require_finite
from glminteract.formula.values.variables import Variable

# An expression's value: a factor, or an array with a row for each column, and the columns' suffixes.
Result: TypeAlias = Factor | tuple[Array, list[str]]

SAME_VALUE = 1e-9  # rounding may differ with the length of an array, but by no more than this share of its values
_PROBED_ROWS = 7  # enough that a term which reads the other rows will not agree in all by chance


def interpret(result: Any, label: str, n_rows: int) -> Result:
    """Read an expression's result as a factor, or as columns (one per row of an array) and their suffixes."""
    names = None
    if isinstance(result, FactorValues):
        names, result = result.__formulaic_metadata__.column_names, result.__wrapped__
    if isinstance(result, dict | pd.DataFrame):
        names, result = list(result), np.column_stack([result[name] for name in result])
    if isinstance(result, list | tuple):
        result = as_array(result, label)
    values = result.values if isinstance(result, Factor) else result
    shape = np.shape(values)
    if shape[:1] != (n_rows,) or len(shape) > 2:
        raise GlmInteractError(
            f"{label} does not give one value per row. A term must be a column of the data, or computed from one."
        )
    if isinstance(result, Factor):
        return result
    if len(shape) == 1 and values.dtype != np.float64:
        values = as_column(pd.Series(values, copy=False))
        if isinstance(values, pd.Categorical):
            return Factor(values)
    try:
        columns = np.asarray(values, dtype=float).reshape(n_rows, -1).T
    except (TypeError, ValueError):
        raise GlmInteractError(f"{label} gives several columns that are not all numbers. Make each a term.") from None
    if names:
        return columns, [f"[{name}]" for name in names]
    if len(columns) == 1:
        return columns, [""]
    return columns, [f"[{place}]" for place in range(len(columns))]


@dataclass(frozen=True)
class Extent:
    """The range and SD of an input in training, which set the steps of a derivative."""

    bounds: tuple[float, float]
    sd: float


@dataclass(frozen=True)
class Probe:
    """An operand's inputs and values in a few training rows, to check that it gives the same on its own."""

    inputs: Mapping[str, Array]
    values: Array

    @classmethod
    def of(cls, inputs: Mapping[str, Array], values: Array) -> "Probe | None":
        n_rows = values.shape[-1]
        if not n_rows:
            return None
        # Fewer rows, in another order, give away a term that depends on the other rows.
        rows = np.linspace(0, n_rows - 1, min(max(n_rows // 2, 1), _PROBED_ROWS)).astype(np.intp)[::-1]
        return cls({name: column[rows] for name, column in inputs.items()}, values[..., rows])


@dataclass(frozen=True, eq=False)
class Operand(ABC):
    """An expression of some variables. Its values are codes, or an array with a row for each column."""

    expression: Expression
    inputs: tuple[Variable, ...]
    probe: Probe | None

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

    def columns(self, values: Mapping[str, Array]) -> dict[str, Column]:
        """Return the inputs as the expression takes them."""
        return {variable.name: variable.column(values[variable.name]) for variable in self.inputs}

    def _evaluate(self, values: Mapping[str, Array]) -> Result:
        return interpret(self.expression(self.columns(values)), self.label, len(values[self.inputs[0].name]))

    @abstractmethod
    def _compute(self, values: Mapping[str, Array]) -> Array:
        """Evaluate the expression on columns of its inputs."""

    def _agrees_with_probe(self) -> bool:
        if self.probe is None:
            return True
        try:
            again = self._compute(self.probe.inputs)
        except ValueError:
            return False
        return bool(np.abs(again - self.probe.values).max() <= SAME_VALUE * np.abs(again).max())

    @cached_property
    def _replays(self) -> bool:
        return self._agrees_with_probe()

    def _check_replay(self) -> None:
        # The user's own function is checked each time, since it may read a name that has changed.
        replays = self._agrees_with_probe() if self.expression.calls_own_code else self._replays
        if not replays:
            raise GlmInteractError(
                f"The value of {self.label} in one row depends on the other rows, or on something that has changed "
                "since the fit, so it cannot be evaluated at new points. Write scale() or center() to standardize, "
                "or compute it as a column of the data, and fit again."
            )

    @abstractmethod
    def at(self, values: Mapping[str, Array]) -> Array:
        """Evaluate the operand where the model's variables have these values."""

    def no_values(self) -> Array:
        """Return the values at no points."""
        return np.zeros(0, np.intp)

    def from_inputs(self, values: Mapping[str, Array]) -> Array:
        """Evaluate the operand where its inputs have these values, which broadcast together."""
        arrays = np.broadcast_arrays(*(values[variable.name] for variable in self.inputs))
        flat = {variable.name: array.ravel() for variable, array in zip(self.inputs, arrays, strict=True)}
        self._check_replay()
        result = self._compute(flat)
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
        variables = [self.variable] if self.is_variable else self.inputs
        return tuple(variable.name for variable in variables)

    @property
    def levels(self) -> list[Any]:
        return self.variable.levels or []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"scheme": self.reduced}  # patsy's contrasts cannot be pickled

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
        levels = result.values if isinstance(result, Factor) else result[0][0]
        codes = self.variable.encode(pd.Series(levels))
        if (codes < 0).any():
            raise GlmInteractError(f"{self.label} has no level for some of the values given. Stay within its levels.")
        return codes

    def at(self, values: Mapping[str, Array]) -> Array:
        return values[self.variable.name] if self.is_variable else self.from_inputs(values)


@dataclass(frozen=True, eq=False)
class NumberOperand(Operand):
    """One or more numeric columns, such as x, ``log(x)`` or a spline basis."""

    suffixes: list[str]
    extents: Mapping[str, Extent]  # of the numeric inputs of a transform

    def no_values(self) -> Array:
        return np.zeros((len(self.suffixes), 0))

    def _compute(self, values: Mapping[str, Array]) -> Array:
        result = self._evaluate(values)
        numbers = np.asarray(result.values, dtype=float)[None] if isinstance(result, Factor) else result[0]
        if not np.isfinite(numbers).all():
            source = {variable.name: variable.shown(values[variable.name]) for variable in self.inputs}
            require_finite(numbers, self.label, "Choose values where it is defined, with at=.", source)
        return numbers

    def at(self, values: Mapping[str, Array]) -> Array:
        if self.expression.is_column:
            return values[self.inputs[0].name][None]
        return self.from_inputs(values)
