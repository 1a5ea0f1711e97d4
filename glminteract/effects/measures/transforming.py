"""The user's own function of a table's rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glminteract.arrays import Array
from glminteract.effects.answer import Answer
from glminteract.effects.description import Axis
from glminteract.effects.mapping import Differenced, mapped
from glminteract.effects.tabulation import key_columns
from glminteract.errors import GlmInteractError, listing, spell
from glminteract.limits import check_limit


@dataclass(frozen=True, eq=False)
class _OfRows:
    """Call the user's function on values as the table shows them."""

    function: Callable[[pd.Series], Any]
    index: pd.Index
    base: float | None
    scale: str

    def named(self, values: Array) -> dict[Any, float]:
        shown = values if self.base is None else self.base**values
        try:
            result = self.function(pd.Series(shown, self.index, name="estimate", copy=True))
        except (LookupError, ArithmeticError, TypeError, ValueError) as error:
            raise GlmInteractError(
                f"The function failed on the {self.scale} scale, with {error!r}. It gets one Series for each scale, "
                f"with the labels {listing(map(repr, self.index), most=6)}."
            ) from error
        if not isinstance(result, Mapping | pd.Series):
            name = getattr(self.function, "__name__", "")
            result = {name if name.isidentifier() else "value": result}
        named = dict(result.items())
        if not named or not all(isinstance(value, Real) for value in named.values()):
            raise GlmInteractError(f"The function must return a number or a dict of numbers, not {result!r}.")
        return named

    def __call__(self, values: Array) -> Array:
        return np.array(list(self.named(values).values()), dtype=float)


def _name(key: Any) -> Any:
    """Name a quantity. One that keeps the labels of a row is named by them, as the table prints them."""
    return ", ".join(map(spell, key)) if isinstance(key, tuple) else key


def transform(answer: Answer, function: Callable[[pd.Series], Any]) -> Answer:
    if not callable(function):
        raise GlmInteractError(
            f'transform takes a function, such as lambda rows: rows["b"] / rows["a"], not {function!r}.'
        )
    description, count = answer.description, len(answer.functions)
    check_limit("transformed rows", count, "A transform", "Choose fewer rows with at=, or use contrast().")
    keys = key_columns(description.axes, description.columns, ratios=description.base is not None)
    index = pd.DataFrame(keys).set_index(list(keys)).index if keys else pd.RangeIndex(count)
    of_rows, evaluated = _OfRows(function, index, description.base, answer.scale), answer.evaluated
    why_undefined = "the function has no finite value or slope at these estimates"
    functions = mapped(answer.model, answer.functions, Differenced(of_rows, evaluated.error[:, 0]), why_undefined)
    with np.errstate(all="ignore"):
        names = [_name(key) for key in of_rows.named(np.nan_to_num(evaluated.estimate[:, 0]))]
    result = replace(answer, functions=functions, before=None, withheld=None).described(
        quantity="transform",
        axes=[Axis("quantity", names)],
        wrt=(),
        groups=(),
        hypothesis=None,
        base=None,
        origin=replace(description, geometric_over=answer.geometric_over),
        geometric_over=answer.geometric_over,
    )
    return result.adjusted(None, None)
